//! Google Cloud Storage.

use std::path::PathBuf;
use std::sync::Arc;

use lakemoor_core::{Error, Result, SecretString};
use object_store::ObjectStore;
use object_store::gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder};

use crate::Source;
use crate::errors::invalid;
use crate::transport::{Transport, retries};

/// Without a service account, the application default credentials or the instance's apply.
#[derive(Clone, Debug, Default)]
pub struct GcsSettings {
    pub endpoint: Option<String>,
    pub service_account: Option<PathBuf>,
    /// As catalogs vend it.
    pub token: Option<SecretString>,
    pub source: Source,
}

impl GcsSettings {
    pub(crate) fn has_credentials(&self) -> bool {
        self.service_account.is_some() || self.token.is_some()
    }

    /// Fills what is missing from `other`.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        let endpoint = self.endpoint.clone().or(other.endpoint.clone());
        Self { endpoint, ..if self.has_credentials() { self } else { other }.clone() }
    }

    pub(crate) fn open(
        &self,
        bucket: &str,
        vended: Option<GcpCredentialProvider>,
        transport: Transport,
    ) -> Result<Arc<dyn ObjectStore>> {
        let builder = match (vended, &self.service_account) {
            (Some(vended), _) => GoogleCloudStorageBuilder::new().with_credentials(vended),
            (_, Some(path)) => GoogleCloudStorageBuilder::new().with_service_account_path(path.to_string_lossy()),
            _ => GoogleCloudStorageBuilder::from_env(),
        };
        let builder = self.endpoint.iter().fold(builder, |builder, endpoint| builder.with_base_url(endpoint));
        let store = builder.with_bucket_name(bucket).with_http_connector(transport).with_retry(retries()).build();
        Ok(Arc::new(store.map_err(|error| {
            match &self.service_account {
                // The parser's message may quote the key.
                Some(path) => {
                    Error::invalid(format!("{} is missing, or is not a service account's key", path.display()))
                        .hint("Name the JSON file that Google Cloud gave out.")
                }
                None => invalid(error),
            }
        })?))
    }
}
