//! What a table's load reply says about reaching its files, and how that is renewed.

use std::sync::Arc;

use async_trait::async_trait;
use lakemoor_core::{Result, SecretString};
use lakemoor_storage::{Grant, Vendor};
use reqwest::RequestBuilder;
use serde::Deserialize;

use super::api::Api;
use super::properties::Properties;

const CREDENTIALS_ENDPOINT: &str = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials";

#[derive(Debug, Deserialize)]
pub struct Access {
    config: Option<Properties>,
    #[serde(rename = "storage-credentials")]
    credentials: Option<Vec<StorageCredential>>,
}

#[derive(Debug, Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Properties,
}

impl Access {
    /// The table's settings over the catalog's.
    pub fn properties(&self, api: &Api) -> Properties {
        api.properties.under(self.config.as_ref().unwrap_or(&Properties::default()))
    }

    pub fn token(&self) -> Option<SecretString> {
        self.config.as_ref()?.secret("token")
    }

    pub fn grants(&self, api: &Api) -> Vec<Grant> {
        let shared = self.properties(api);
        let everywhere = shared.grant("", api.wants_vended_credentials);
        let scoped = self.credentials.iter().flatten().filter(|credential| credential.prefix.starts_with("s3")).map(
            |credential| {
                let mut grant = credential.config.grant(&credential.prefix, api.wants_vended_credentials);
                grant.s3 = grant.s3.or(&shared.grant("", false).s3);
                grant
            },
        );
        // Of two equal matches the later wins, and that must be the scoped one.
        std::iter::once(everywhere).chain(scoped).collect()
    }
}

pub fn asking_for_credentials(request: RequestBuilder, ask: bool) -> RequestBuilder {
    if ask { request.header("X-Iceberg-Access-Delegation", "vended-credentials") } else { request }
}

#[derive(Debug)]
pub struct TableVendor {
    pub api: Arc<Api>,
    pub table_url: String,
    pub token: Option<SecretString>,
}

#[async_trait]
impl Vendor for TableVendor {
    async fn vend(&self) -> Result<Vec<Grant>> {
        // Without the endpoint, load the table again and take only its credentials: a query keeps its snapshot.
        let suffix = if self.api.offers(CREDENTIALS_ENDPOINT) { "/credentials" } else { "?snapshots=refs" };
        let request =
            |client: &reqwest::Client| asking_for_credentials(client.get(format!("{}{suffix}", self.table_url)), true);
        let access: Access = self.api.send_for_table(self.token.as_ref(), request, true).await?.json()?;
        Ok(access.grants(&self.api))
    }
}
