//! What a reply says about reaching a table's files, and how that is renewed.

use std::sync::Arc;

use async_trait::async_trait;
use lakemoor_core::{Result, SecretString};
use lakemoor_storage::{Cloud, Grant, Signer, Storage, Vendor};
use reqwest::RequestBuilder;
use serde::Deserialize;

use super::api::Api;
use super::properties::Properties;
use super::signer::{RemoteSigner, SigningConfig};
use crate::http::Reply;

#[derive(Debug, Deserialize)]
pub struct Access {
    config: Option<Properties>,
    #[serde(rename = "storage-credentials")]
    credentials: Option<Vec<StorageCredential>>,
    #[serde(rename = "remote-signing-config")]
    signing: Option<SigningConfig>,
}

#[derive(Debug, Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Properties,
}

/// One table's routes.
#[derive(Clone, Debug)]
pub struct TableApi {
    pub api: Arc<Api>,
    pub url: String,
    /// The table's settings over the catalog's.
    pub properties: Properties,
    /// Takes the place of the catalog's credentials.
    pub token: Option<SecretString>,
}

impl TableApi {
    pub fn new(api: Arc<Api>, url: String, access: &Access) -> Self {
        let config = access.config.clone().unwrap_or_default();
        Self { properties: api.properties.under(&config), token: config.secret("token"), api, url }
    }

    pub async fn send(
        &self,
        request: impl FnOnce(&reqwest::Client) -> RequestBuilder,
        repeatable: bool,
    ) -> Result<Reply> {
        let service = &self.api.service;
        service.send_as(self.token.as_ref(), request(service.client()), repeatable).await
    }

    /// `base` with the access that a reply gave. `plan` is the id of the scan plan that it came with.
    pub fn storage(&self, base: &Storage, access: &Access, plan: Option<&str>) -> Storage {
        let is_enabled = access.signing.is_some() || self.properties.is_true("s3.remote-signing-enabled");
        let is_wanted = self.api.wants_vended_credentials || !base.settings().has_credentials(Cloud::S3);
        let signer = (is_enabled && is_wanted).then(|| Arc::new(RemoteSigner::new(self, access.signing.clone())) as _);
        let vendor = TableVendor { url: self.credentials_url(access, plan), table: self.clone() };
        base.with_grants(self.grants(access, signer), Arc::new(vendor))
    }

    fn credentials_url(&self, access: &Access, plan: Option<&str>) -> String {
        let configs =
            access.credentials.iter().flatten().map(|credential| &credential.config).chain([&self.properties]);
        let named = configs.flat_map(|config| {
            ["client", "adls", "gcs.oauth2"].map(|owner| config.get(&format!("{owner}.refresh-credentials-endpoint")))
        });
        match (named.flatten().next(), plan) {
            (_, Some(plan)) => format!("{}/credentials?planId={}", self.url, crate::http::encode(plan)),
            (Some(address), _) => self.api.resolve(None, address),
            _ if self.api.offers("GET", "{table}/credentials") => format!("{}/credentials", self.url),
            // Load the table again and take only its credentials: a query keeps its snapshot.
            _ => format!("{}?snapshots=refs", self.url),
        }
    }

    fn grants(&self, access: &Access, signer: Option<Arc<dyn Signer>>) -> Vec<Grant> {
        let with_keys = self.api.wants_vended_credentials;
        let shared = access.config.as_ref().map_or(self.properties.clone(), |config| self.properties.under(config));
        let addresses = shared.grant("", false).settings;
        let scoped = access.credentials.iter().flatten().map(|credential| {
            let grant = credential.config.grant(&credential.prefix, with_keys);
            Grant { settings: grant.settings.or(&addresses), ..grant }
        });
        // Of two equal matches the later wins, and that must be the scoped one.
        let all = std::iter::once(shared.grant("", with_keys)).chain(scoped);
        all.map(|grant| Grant { signer: signer.clone(), ..grant }).collect()
    }
}

impl Access {
    /// Whether it gives keys for S3, or a signer.
    pub fn opens_s3(&self, api: &Api) -> bool {
        let all = api.properties.under(self.config.as_ref().unwrap_or(&Properties::default()));
        self.has_credentials()
            || self.signing.is_some()
            || all.is_true("s3.remote-signing-enabled")
            || all.get("s3.access-key-id").is_some()
    }

    pub fn has_credentials(&self) -> bool {
        self.credentials.as_ref().is_some_and(|credentials| !credentials.is_empty())
    }
}

/// Some servers take only one way in this header, though the specification allows a list.
pub const DELEGATION: &str = "X-Iceberg-Access-Delegation";
pub const VENDED_CREDENTIALS: &str = "vended-credentials";
pub const REMOTE_SIGNING: &str = "remote-signing";

pub fn asking_for_access(request: RequestBuilder, ask: bool) -> RequestBuilder {
    if ask { request.header(DELEGATION, VENDED_CREDENTIALS) } else { request }
}

#[derive(Debug)]
struct TableVendor {
    table: TableApi,
    url: String,
}

#[async_trait]
impl Vendor for TableVendor {
    async fn vend(&self) -> Result<Vec<Grant>> {
        let access = self.table.send(|client| asking_for_access(client.get(&self.url), true), true).await?.json()?;
        // The keys that came with the table are the ones that are lapsing, and must not show through.
        let table = TableApi { properties: self.table.api.properties.clone(), ..self.table.clone() };
        Ok(table.grants(&access, None))
    }
}
