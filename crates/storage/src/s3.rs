//! S3, and Alibaba Cloud OSS through its S3 interface.

use std::sync::Arc;

use async_trait::async_trait;
use aws_credential_types::Credentials;
use lakemoor_core::{Error, ErrorKind, Result, environment};
use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use object_store::{CredentialProvider, ObjectStore};

use crate::errors::{carried, invalid};
use crate::transport::{Transport, retries};
use crate::{AwsCredentials, AwsSettings, Source};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct S3Settings {
    pub endpoint: Option<String>,
    pub path_style: Option<bool>,
    pub aws: AwsSettings,
}

impl S3Settings {
    /// Fills what is missing from `other`.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        Self {
            endpoint: self.endpoint.clone().or(other.endpoint.clone()),
            path_style: self.path_style.or(other.path_style),
            aws: self.aws.or(&other.aws),
        }
    }

    /// The S3 settings that these OSS settings stand for. AWS's variables and keys play no part in them.
    pub(crate) fn for_oss(&self) -> Result<Self> {
        let variable = |name: &str| environment(&[&format!("OSS_{name}"), &format!("ALIBABA_CLOUD_{name}")]);
        let aws = self.aws.or(&AwsSettings {
            access_key: variable("ACCESS_KEY_ID").map(Into::into),
            secret_key: variable("ACCESS_KEY_SECRET").map(Into::into),
            session_token: variable("SESSION_TOKEN").or_else(|| variable("SECURITY_TOKEN")).map(Into::into),
            source: Source::named("the environment"),
            ..AwsSettings::default()
        });
        let endpoint = self.endpoint.clone().or_else(|| variable("ENDPOINT"));
        let endpoint =
            endpoint.ok_or_else(|| Error::invalid("OSS needs an endpoint").hint("Give the option OSS_ENDPOINT."))?;
        if aws.key_pair().is_none() {
            return Err(Error::new(ErrorKind::Unauthenticated, "no OSS credentials")
                .hint("Give the options OSS_ACCESS_KEY and OSS_SECRET_KEY, or create an oss secret."));
        }
        let mut url = parse_endpoint(&if endpoint.contains("://") { endpoint } else { format!("https://{endpoint}") })?;
        let host = url.domain().unwrap_or_default().trim_start_matches("s3.").to_owned();
        let region = host.strip_suffix(".aliyuncs.com").and_then(|name| name.strip_prefix("oss-"));
        if region.is_some() {
            url.set_host(Some(&format!("s3.{host}"))).map_err(invalid)?;
        }
        let region = region.map_or(AwsSettings::DEFAULT_REGION, |region| region.trim_end_matches("-internal"));
        Ok(Self {
            path_style: self.path_style.or(Some(url.domain().is_none_or(|host| host == "localhost"))),
            endpoint: Some(url.as_str().trim_end_matches('/').to_owned()),
            aws: AwsSettings { region: Some(region.to_owned()), ..aws },
        })
    }

    /// Without `credentials`, the transport signs.
    pub(crate) fn open(
        &self,
        bucket: &str,
        credentials: Option<AwsCredentialProvider>,
        transport: Transport,
    ) -> Result<Arc<dyn ObjectStore>> {
        let endpoint = self.endpoint.clone().or_else(|| environment(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]));
        // AWS's wildcard certificate does not cover a bucket name with a dot.
        let path_style = self.path_style.unwrap_or(endpoint.is_some() || bucket.contains('.'));
        let region = self.aws.region_or_default();
        if !is_region(&region) {
            return Err(Error::invalid("the S3 region must be a name such as eu-west-1"));
        }
        let in_china = || region.starts_with("cn-").then(|| format!("https://s3.{region}.amazonaws.com.cn"));
        let endpoint = endpoint.or_else(in_china);
        let builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(region)
            .with_virtual_hosted_style_request(!path_style)
            .with_http_connector(transport)
            .with_retry(retries());
        let mut builder = match credentials {
            Some(credentials) => builder.with_credentials(credentials),
            None => builder.with_skip_signature(true),
        };
        if let Some(endpoint) = endpoint {
            parse_endpoint(&endpoint)?;
            let hosted = || endpoint.replacen("://", &format!("://{bucket}."), 1);
            builder = builder.with_endpoint(if path_style { endpoint.clone() } else { hosted() });
        }
        Ok(Arc::new(builder.build().map_err(invalid)?))
    }
}

/// A region becomes part of a host's name.
pub fn is_region(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

fn parse_endpoint(endpoint: &str) -> Result<url::Url> {
    lakemoor_core::options::parse_url(endpoint)
        .map_err(|expected| Error::invalid(format!("the storage endpoint must be {expected}")))
}

pub(crate) fn store_keys(keys: &Credentials) -> AwsCredential {
    AwsCredential {
        key_id: keys.access_key_id().into(),
        secret_key: keys.secret_access_key().into(),
        token: keys.session_token().map(Into::into),
    }
}

#[async_trait]
impl CredentialProvider for AwsCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        Ok(Arc::new(store_keys(&self.lease().await.map_err(carried)?.value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oss_endpoint_becomes_its_s3_form() {
        let aws = AwsSettings { access_key: Some("a".into()), secret_key: Some("b".into()), ..Default::default() };
        let endpoint = Some("oss-cn-hangzhou-internal.aliyuncs.com".into());
        let s3 = S3Settings { endpoint, path_style: None, aws }.for_oss().unwrap();
        assert_eq!(s3.endpoint.as_deref(), Some("https://s3.oss-cn-hangzhou-internal.aliyuncs.com"));
        assert_eq!((s3.path_style, s3.aws.region.as_deref()), (Some(false), Some("cn-hangzhou")));
    }
}
