use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lakemoor_core::{Error, Result, SecretString};
use object_store::aws::{AmazonS3Builder, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};

/// How to reach S3. What is left out comes from the AWS default chain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct S3Settings {
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub path_style: Option<bool>,
    pub access_key: Option<SecretString>,
    pub secret_key: Option<SecretString>,
    pub session_token: Option<SecretString>,
    pub profile: Option<String>,
    pub role_arn: Option<String>,
    pub external_id: Option<SecretString>,
}

impl S3Settings {
    /// The keys count only when both halves are there.
    pub fn key_pair(&self) -> Option<(&SecretString, &SecretString)> {
        self.access_key.as_ref().zip(self.secret_key.as_ref())
    }

    pub fn has_half_a_key_pair(&self) -> bool {
        self.access_key.is_some() != self.secret_key.is_some()
    }

    /// Fills what is missing from `other`. Keys are taken together or not at all.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        let keys = if self.key_pair().is_some() { self } else { other };
        let role = if self.key_pair().is_some() || self.role_arn.is_some() { self } else { other };
        Self {
            region: self.region.as_ref().or(other.region.as_ref()).cloned(),
            endpoint: self.endpoint.as_ref().or(other.endpoint.as_ref()).cloned(),
            path_style: self.path_style.or(other.path_style),
            role_arn: role.role_arn.clone(),
            external_id: role.external_id.clone(),
            ..keys.clone()
        }
    }

    pub(crate) fn scrub(&self, text: String) -> String {
        [&self.access_key, &self.secret_key, &self.session_token, &self.external_id]
            .into_iter()
            .flatten()
            .fold(text, |text, secret| secret.scrub(&text))
    }

    pub(crate) fn effective_region(&self) -> String {
        self.region.clone().or_else(|| variable(["AWS_REGION", "AWS_DEFAULT_REGION"])).unwrap_or("us-east-1".into())
    }

    pub(crate) fn open(
        &self,
        bucket: &str,
        credentials: AwsCredentialProvider,
        connections: Connections,
    ) -> Result<Arc<dyn ObjectStore>> {
        let endpoint = self.endpoint.clone().or_else(|| variable(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]));
        // AWS's wildcard certificate does not cover a bucket name with a dot.
        let path_style = self.path_style.unwrap_or(endpoint.is_some() || bucket.contains('.'));
        let retry = RetryConfig { backoff: BackoffConfig::default(), max_retries: 5, retry_timeout: RETRY_WINDOW };
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(self.effective_region())
            .with_virtual_hosted_style_request(!path_style)
            .with_credentials(credentials)
            .with_http_connector(connections)
            .with_retry(retry);
        if let Some(endpoint) = endpoint {
            lakemoor_core::options::parse_url(&endpoint)
                .map_err(|expected| Error::invalid(format!("the S3 endpoint must be {expected}")))?;
            let hosted = || endpoint.replacen("://", &format!("://{bucket}."), 1);
            builder = builder.with_endpoint(if path_style { endpoint.clone() } else { hosted() });
        }
        Ok(Arc::new(builder.build().map_err(|error| Error::invalid(error.to_string()))?))
    }
}

fn variable(names: [&str; 2]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// Together these turn a store that hangs into an error within a minute.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);
const RETRY_WINDOW: Duration = Duration::from_secs(10);

/// One connection pool for all the stores of a catalog, so that a store per table costs nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Connections(Arc<OnceLock<HttpClient>>);

impl HttpConnector for Connections {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        if let Some(client) = self.0.get() {
            return Ok(client.clone());
        }
        let options = ClientOptions::new().with_allow_http(true).with_timeout(REQUEST_TIMEOUT);
        let client = ReqwestConnector::default().connect(&options)?;
        Ok(self.0.get_or_init(|| client).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_of_key_pairs_are_never_mixed() {
        let half = S3Settings { access_key: Some("a".into()), region: Some("eu".into()), ..Default::default() };
        let whole = S3Settings { access_key: Some("b".into()), secret_key: Some("c".into()), ..Default::default() };
        assert_eq!(half.or(&whole), S3Settings { region: Some("eu".into()), ..whole });
        let other_half = S3Settings { secret_key: Some("d".into()), ..Default::default() };
        assert!(half.or(&other_half).key_pair().is_none());
    }
}
