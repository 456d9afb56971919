//! Where S3 credentials come from: the catalog, the configured keys, or the AWS default chain.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::provider::ProvideCredentials;
use lakemoor_core::{Error, ErrorKind, Lease, Renewing, Result, describe_causes};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;

use crate::S3Settings;

/// Storage access that a catalog handed out for the locations under `prefix`.
#[derive(Clone, Debug)]
pub struct Grant {
    pub prefix: String,
    pub s3: S3Settings,
    pub expires_at: Option<SystemTime>,
}

impl Grant {
    /// The grant with the longest prefix of `location`. Only keys make a grant beat a shorter one.
    pub(crate) fn best<'a>(grants: &'a [Self], location: &str) -> Option<&'a Self> {
        // Catalogs say s3:// for tables whose files are recorded as s3a://.
        let path = |location: &'_ str| location.split_once("://").map_or("", |(_, path)| path).to_owned();
        let wanted = path(location);
        grants
            .iter()
            .filter(|grant| wanted.starts_with(&path(&grant.prefix)))
            .max_by_key(|grant| (grant.s3.key_pair().is_some(), grant.prefix.len()))
    }
}

/// Asks a catalog for a table's grants again.
#[async_trait]
pub trait Vendor: Debug + Send + Sync {
    async fn vend(&self) -> Result<Vec<Grant>>;
}

#[derive(Debug)]
pub(crate) struct Vended {
    /// As first vended. Renewal changes the keys, and nothing else.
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
}

fn lease(grants: Vec<Grant>) -> Lease<Vec<Grant>> {
    let expires_at = grants.iter().filter_map(|grant| grant.expires_at).min();
    Lease::new(grants, expires_at)
}

#[derive(Debug)]
pub(crate) enum Credentials {
    Vended { vended: Arc<Vended>, location: String },
    Configured { settings: Box<S3Settings>, current: Renewing<Arc<AwsCredential>> },
}

impl Credentials {
    pub fn configured(settings: S3Settings) -> Self {
        Self::Configured { settings: Box::new(settings), current: Renewing::new(None) }
    }

    pub async fn current(&self) -> Result<Arc<AwsCredential>> {
        match self {
            Self::Vended { vended, location } => Grant::best(&vended.lease().await?.value, location)
                .and_then(|grant| static_keys(&grant.s3))
                .ok_or_else(|| Error::new(ErrorKind::Denied, "the catalog has stopped vending credentials for it")),
            Self::Configured { settings, current } => Ok(current.get(resolve(settings)).await?.value.clone()),
        }
    }
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.current().await.map_err(|error| object_store::Error::Generic { store: "S3", source: Box::new(error) })
    }
}

fn static_keys(settings: &S3Settings) -> Option<Arc<AwsCredential>> {
    let (key_id, secret_key) = settings.key_pair()?;
    let token = settings.session_token.as_ref().map(|token| token.expose().to_owned());
    Some(Arc::new(AwsCredential { key_id: key_id.expose().into(), secret_key: secret_key.expose().into(), token }))
}

async fn resolve(settings: &S3Settings) -> Result<Lease<Arc<AwsCredential>>> {
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).region(Region::new(settings.effective_region()));
    if let Some(keys) = static_keys(settings) {
        if settings.role_arn.is_none() {
            return Ok(Lease::new(keys, None));
        }
        let keys = aws_credential_types::Credentials::new(&keys.key_id, &keys.secret_key, keys.token.clone(), None, "");
        loader = loader.credentials_provider(keys);
    }
    if let Some(profile) = &settings.profile {
        loader = loader.profile_name(profile);
    }
    // A store that is not AWS serves its own STS at the same address.
    if let Some(endpoint) = settings.endpoint.as_ref().filter(|endpoint| !endpoint.contains(".amazonaws.")) {
        loader = loader.endpoint_url(endpoint);
    }
    let config = Box::pin(loader.load()).await;
    let provided = if let Some(role) = &settings.role_arn {
        let mut builder = AssumeRoleProvider::builder(role).session_name("lakemoor").configure(&config);
        if let Some(external_id) = &settings.external_id {
            builder = builder.external_id(external_id.expose());
        }
        Box::pin(builder.build()).await.provide_credentials().await
    } else {
        let chain = config.credentials_provider().ok_or_else(|| Error::internal("there is no AWS default chain"))?;
        chain.provide_credentials().await
    };
    let keys = provided.map_err(|error| {
        let cause = settings.scrub(describe_causes(&error));
        Error::new(ErrorKind::Unauthenticated, format!("no S3 credentials: {cause}")).hint(
            "Give the catalog S3_ACCESS_KEY and S3_SECRET_KEY, create an s3 secret, or set up the AWS default chain.",
        )
    })?;
    let credential = AwsCredential {
        key_id: keys.access_key_id().into(),
        secret_key: keys.secret_access_key().into(),
        token: keys.session_token().map(Into::into),
    };
    Ok(Lease::new(Arc::new(credential), keys.expiry()))
}
