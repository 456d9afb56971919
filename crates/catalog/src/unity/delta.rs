//! Unity's Delta tables: the credentials that open them, and the commits that only the catalog knows.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use lakemoor_core::{Error, Result, SecretString};
use lakemoor_storage::{Grant, Source, StorageSettings, Vendor};
use serde_json::{Value, json};

use crate::http::{Service, encode};
use crate::{Commits, UnpublishedCommits};

#[derive(Debug)]
pub struct DeltaAccess {
    pub service: Arc<Service>,
    /// Of Unity's API.
    pub url: String,
    pub catalog: String,
    /// From `/catalogs` on, encoded.
    pub path: String,
    pub table_id: String,
}

#[async_trait]
impl Vendor for DeltaAccess {
    async fn vend(&self) -> Result<Vec<Grant>> {
        let body = json!({ "table_id": self.table_id, "operation": "READ" });
        let ask = |url: &str| {
            self.service
                .send(self.service.client().post(format!("{url}/temporary-table-credentials")).json(&body), true)
        };
        let mut reply = ask(&self.url).await?;
        // Databricks has this call under the older version of the API.
        if reply.status == 404 && !reply.is_absent() {
            reply = ask(&self.url.replace("/api/2.1/", "/api/2.0/")).await?;
        }
        let vended: Value = reply.json()?;
        let secret = |block: &str, key: &str| vended[block][key].as_str().map(SecretString::from);
        let (mut settings, source) = (StorageSettings::default(), Source::named("vended by the catalog"));
        let aws = |key| secret("aws_temp_credentials", key).or_else(|| secret("r2_temp_credentials", key));
        let keys = &mut settings.s3.aws;
        (keys.access_key, keys.secret_key, keys.session_token) =
            (aws("access_key_id"), aws("secret_access_key"), aws("session_token"));
        settings.azure.sas_token = secret("azure_user_delegation_sas", "sas_token");
        settings.azure.bearer_token = secret("azure_aad", "aad_token");
        settings.gcs.token = secret("gcp_oauth_token", "oauth_token");
        (settings.s3.aws.source, settings.azure.source, settings.gcs.source) = (source.clone(), source.clone(), source);
        let expires_at = vended["expiration_time"]
            .as_u64()
            .and_then(|ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
        // With no prefix, a file of the table that lies elsewhere is not read with the user's own keys either.
        Ok(vec![Grant { prefix: String::new(), settings, signer: None, expires_at }])
    }
}

#[async_trait]
impl Commits for DeltaAccess {
    async fn unpublished(&self) -> Result<UnpublishedCommits> {
        let config = format!("{}/delta/v1/config?catalog={}&protocol-versions=1.0", self.url, encode(&self.catalog));
        let table = format!("{}/delta/v1{}", self.url, self.path);
        let (config, table) = futures::try_join!(self.service.get(&config), self.service.get(&table))?;
        match config.json::<Value>()?["protocol-version"].as_str() {
            Some(version) if version.split('.').next() == Some("1") => table.json(),
            _ => Err(Error::unsupported("Unity does not offer version 1 of its Delta API")),
        }
    }
}
