//! Storage access that a catalog hands out for one table.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Lease, Renewing, Result};
use object_store::CredentialProvider;

use crate::errors::carried;
use crate::{Cloud, Signer, StorageSettings};

/// Access to the locations under `prefix`.
#[derive(Clone, Debug)]
pub struct Grant {
    pub prefix: String,
    pub settings: StorageSettings,
    /// Signs each S3 request, in place of keys.
    pub signer: Option<Arc<dyn Signer>>,
    pub expires_at: Option<SystemTime>,
}

impl Grant {
    /// The grant with the longest prefix of `location`. Only credentials make a grant beat a shorter one.
    pub(crate) fn best<'a>(grants: &'a [Self], cloud: Cloud, location: &str) -> Option<&'a Self> {
        // Catalogs say s3:// for tables whose files are recorded as s3a://, and abfss:// for abfs://.
        fn path(location: &str) -> &str {
            location.split_once("://").map_or("", |(_, path)| path)
        }
        grants
            .iter()
            .filter(|grant| Cloud::of(&grant.prefix).is_none_or(|own| own == cloud))
            .filter(|grant| path(location).starts_with(path(&grant.prefix)))
            .max_by_key(|grant| (grant.settings.has_credentials(cloud), grant.prefix.len()))
    }
}

/// Asks a catalog for a table's grants again.
#[async_trait]
pub trait Vendor: Debug + Send + Sync {
    async fn vend(&self) -> Result<Vec<Grant>>;
}

#[derive(Debug)]
pub(crate) struct Vended {
    /// As first vended. Renewal changes the credentials, and nothing else.
    pub grants: Vec<Grant>,
    pub current: Renewing<Vec<Grant>>,
    vendor: Arc<dyn Vendor>,
}

impl Vended {
    pub fn new(grants: Vec<Grant>, vendor: Arc<dyn Vendor>) -> Self {
        Self { current: Renewing::new(Some(lease(grants.clone()))), grants, vendor }
    }

    pub async fn lease(&self) -> Result<Arc<Lease<Vec<Grant>>>> {
        let renewal = async { self.vendor.vend().await.map(lease) };
        self.current.get(renewal).await.map_err(|error| error.context("cannot renew the vended credentials"))
    }

    /// The current credential for `location`, in the form that `pick` gives it.
    pub fn provider<K: Send + Sync + 'static>(
        self: &Arc<Self>,
        cloud: Cloud,
        location: &str,
        pick: impl Fn(&StorageSettings) -> Option<K> + Send + Sync + 'static,
    ) -> Arc<dyn CredentialProvider<Credential = K>> {
        Arc::new(Provider { vended: self.clone(), cloud, location: location.to_owned(), pick })
    }
}

fn lease(grants: Vec<Grant>) -> Lease<Vec<Grant>> {
    let expires_at = grants.iter().filter_map(|grant| grant.expires_at).min();
    Lease::new(grants, expires_at)
}

struct Provider<F> {
    vended: Arc<Vended>,
    cloud: Cloud,
    location: String,
    pick: F,
}

impl<F> Debug for Provider<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.vended.fmt(f)
    }
}

#[async_trait]
impl<K: Send + Sync, F: Fn(&StorageSettings) -> Option<K> + Send + Sync> CredentialProvider for Provider<F> {
    type Credential = K;

    async fn get_credential(&self) -> object_store::Result<Arc<K>> {
        let lease = self.vended.lease().await.map_err(carried)?;
        let key = Grant::best(&lease.value, self.cloud, &self.location).and_then(|grant| (self.pick)(&grant.settings));
        key.map(Arc::new)
            .ok_or_else(|| carried(Error::new(ErrorKind::Denied, "the catalog vends no credentials for it")))
    }
}
