//! AWS credentials, for catalogs and for storage alike: given keys, a profile or the default chain, and then a role.

use std::sync::Arc;

use aws_config::default_provider::region::DefaultRegionChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use lakemoor_core::{
    Error, ErrorKind, Guard, Lease, Renewing, Result, Scope, SecretString, describe_causes, environment,
};

use crate::Source;

/// Who we are to AWS. What is left out comes from the default chain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AwsSettings {
    pub region: Option<String>,
    pub access_key: Option<SecretString>,
    pub secret_key: Option<SecretString>,
    pub session_token: Option<SecretString>,
    pub profile: Option<String>,
    pub role_arn: Option<String>,
    pub external_id: Option<SecretString>,
    pub source: Source,
}

impl AwsSettings {
    pub const DEFAULT_REGION: &str = "us-east-1";

    /// The keys count only when both halves are there.
    pub fn key_pair(&self) -> Option<(&SecretString, &SecretString)> {
        self.access_key.as_ref().zip(self.secret_key.as_ref())
    }

    pub fn has_half_a_key_pair(&self) -> bool {
        self.access_key.is_some() != self.secret_key.is_some()
    }

    pub fn has_identity(&self) -> bool {
        self.key_pair().is_some() || self.profile.is_some()
    }

    /// Fills what is missing from `other`. Keys are taken together or not at all, and so is a role.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        let identity = if self.has_identity() { self } else { other };
        let role = if self.has_identity() || self.role_arn.is_some() { self } else { other };
        Self {
            region: self.region.clone().or(other.region.clone()),
            role_arn: role.role_arn.clone(),
            external_id: role.external_id.clone(),
            ..identity.clone()
        }
    }

    /// The region that is set, or else that of the environment, the profile or the instance.
    pub async fn find_region(&self) -> Option<String> {
        if self.region.is_some() {
            return self.region.clone();
        }
        let chain = self.profile.iter().fold(DefaultRegionChain::builder(), |chain, name| chain.profile_name(name));
        chain.build().region().await.map(|region| region.to_string())
    }

    /// Where the credentials come from, in words.
    pub fn origin(&self) -> String {
        let keys = match (self.key_pair(), &self.profile) {
            (Some(_), _) => self.source.name.clone(),
            (None, Some(profile)) => format!("the AWS profile {profile}"),
            (None, None) => "the AWS default chain".to_owned(),
        };
        self.role_arn.as_ref().map_or(keys.clone(), |role| format!("the role {role}, assumed with {keys}"))
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = SecretString> {
        [&self.access_key, &self.secret_key, &self.session_token, &self.external_id].into_iter().flatten().cloned()
    }

    pub fn region_or_default(&self) -> String {
        let region = self.region.clone().or_else(|| environment(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
        region.unwrap_or(Self::DEFAULT_REGION.into())
    }

    pub(crate) fn given_keys(&self) -> Option<Credentials> {
        let (key, secret) = self.key_pair()?;
        let token = self.session_token.as_ref().map(|token| token.expose().to_owned());
        Some(Credentials::new(key.expose(), secret.expose(), token, None, "given"))
    }
}

/// Anyone can own a host under amazonaws.com, through an instance or a gateway, so the service's name must lead.
pub fn is_aws_endpoint(endpoint: &str) -> bool {
    let url = url::Url::parse(endpoint).ok().filter(|url| url.scheme() == "https");
    let host = url.as_ref().and_then(url::Url::host_str).unwrap_or_default();
    let Some(labels) =
        [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"].iter().find_map(|end| host.strip_suffix(end))
    else {
        return false;
    };
    let labels = labels
        .strip_suffix(".vpce")
        .and_then(|labels| Some(labels.split_once("vpce-")?.1.split_once('.')?.1))
        .unwrap_or(labels);
    let (service, mut rest) = (labels.split(['.', '-']).next(), labels.split('.').skip(1));
    let is_region =
        |label: &str| label.contains('-') && label.ends_with(|c: char| c.is_ascii_digit()) && !label.starts_with("s3");
    service.is_some_and(|service| ["s3", "s3tables", "glue"].contains(&service))
        && rest.all(|label| label == "dualstack" || is_region(label))
}

/// For a storage endpoint that someone else than the secret's owner chose. A path in it would come before the bucket's name.
pub fn check_endpoint(scope: &Scope, endpoint: &str) -> Result<()> {
    let is_bare = lakemoor_core::options::parse_url(endpoint).is_ok_and(|url| url.path() == "/");
    if scope.entries().iter().any(|entry| entry.trim_end_matches('/') == endpoint)
        || is_bare && is_aws_endpoint(endpoint)
    {
        return Ok(());
    }
    scope.check(endpoint)?;
    let message = "an endpoint with a path is outside the scope of the secret, unless the scope names it exactly";
    if is_bare { Ok(()) } else { Err(Error::new(ErrorKind::Denied, message)) }
}

/// Whether the process's own settings put AWS there.
fn is_configured_endpoint(url: &str) -> bool {
    let origin = |url: &str| url::Url::parse(url).ok().map(|url| url.origin());
    let mut configured = ["", "_S3", "_GLUE", "_S3TABLES"]
        .into_iter()
        .filter_map(|service| origin(&environment(&[&format!("AWS_ENDPOINT_URL{service}")])?));
    configured.any(|own| Some(own) == origin(url))
}

/// Credentials that renew themselves.
#[derive(Debug)]
pub struct AwsCredentials {
    pub settings: AwsSettings,
    /// Of the service that they are for.
    endpoint: Option<String>,
    guard: Guard,
    current: Renewing<Credentials>,
}

impl AwsCredentials {
    pub fn new(settings: AwsSettings, endpoint: Option<String>, guard: Guard) -> Self {
        Self { settings, endpoint, guard, current: Renewing::new(None) }
    }

    /// Whether they may sign for `url`, where `None` is the service's usual endpoint. Ask before the first lease.
    pub fn check_target(&self, url: Option<&str>) -> Result<()> {
        if !self.guard.is_limited() || self.settings.key_pair().is_some() || self.settings.source.is_shared {
            return Ok(());
        } else if self.settings.profile.is_some() {
            return self.guard.check_identity("AWS profiles");
        }
        let is_at_aws = |url: &str| is_aws_endpoint(url) || is_configured_endpoint(url);
        self.guard.check_aws_chain(url.into_iter().chain(self.endpoint.as_deref()).all(is_at_aws))
    }

    pub async fn lease(&self) -> Result<Arc<Lease<Credentials>>> {
        self.current.get(Box::pin(self.fetch())).await
    }

    /// Forgets credentials that a service called expired. The result says whether others can be had.
    pub async fn reject(&self, refused: &Arc<Lease<Credentials>>) -> bool {
        self.current.reject(refused).await;
        self.settings.key_pair().is_none() || self.settings.role_arn.is_some()
    }

    /// What a service's reply must not show.
    pub fn secrets_of(keys: &Credentials) -> impl Iterator<Item = SecretString> {
        [keys.access_key_id(), keys.secret_access_key()].into_iter().chain(keys.session_token()).map(Into::into)
    }

    async fn fetch(&self) -> Result<Lease<Credentials>> {
        let settings = &self.settings;
        let region = Region::new(settings.region_or_default());
        if !crate::is_region(region.as_ref()) {
            return Err(Error::invalid("the AWS region must be a name such as eu-west-1"));
        }
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).region(region.clone());
        match (settings.given_keys(), &settings.profile) {
            (Some(keys), _) if settings.role_arn.is_none() => return Ok(Lease::new(keys, None)),
            (Some(keys), _) => loader = loader.credentials_provider(keys),
            // The default chain would put the environment's keys before a named profile.
            (None, Some(profile)) => {
                let config = ProviderConfig::without_region().with_region(Some(region));
                let provider = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(profile);
                loader = loader.credentials_provider(provider.build());
            }
            (None, None) => {}
        }
        // A service that is not AWS serves its own STS at the same address.
        if let Some(endpoint) = self.endpoint.as_ref().filter(|endpoint| !is_aws_endpoint(endpoint))
            && environment(&["AWS_ENDPOINT_URL_STS"]).is_none()
        {
            if !is_configured_endpoint(endpoint) {
                self.guard.check_listed(endpoint)?;
            }
            loader = loader.endpoint_url(endpoint);
        }
        let config = loader.load().await;
        let provided = if let Some(role) = &settings.role_arn {
            let builder = AssumeRoleProvider::builder(role).session_name("lakemoor").configure(&config);
            let builder = settings.external_id.iter().fold(builder, |builder, id| builder.external_id(id.expose()));
            builder.build().await.provide_credentials().await
        } else {
            let chain =
                config.credentials_provider().ok_or_else(|| Error::internal("there is no AWS default chain"))?;
            chain.provide_credentials().await
        };
        let keys = provided.map_err(|error| {
            let cause = settings.secrets().fold(describe_causes(&error), |text, secret| secret.scrub(&text));
            Error::new(ErrorKind::Unauthenticated, format!("no AWS credentials from {}: {cause}", settings.origin()))
                .hint(match settings.role_arn {
                    Some(_) => "Check the role's trust policy, and the external id.",
                    None => "Give both keys, in a secret or in the options, or set up the AWS default chain.",
                })
        })?;
        let expiry = keys.expiry();
        Ok(Lease::new(keys, expiry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_of_key_pairs_are_never_mixed() {
        let half = AwsSettings { access_key: Some("a".into()), region: Some("eu".into()), ..Default::default() };
        let whole = AwsSettings { access_key: Some("b".into()), secret_key: Some("c".into()), ..Default::default() };
        assert_eq!(half.or(&whole), AwsSettings { region: Some("eu".into()), ..whole });
        let other_half = AwsSettings { secret_key: Some("d".into()), ..Default::default() };
        assert!(half.or(&other_half).key_pair().is_none());
    }

    #[test]
    fn only_the_services_own_hosts_are_aws() {
        let is_aws = |host: &str| is_aws_endpoint(&format!("https://{host}"));
        assert!(
            ["glue.eu-west-1.amazonaws.com", "bucket.vpce-1a.s3.us-east-1.vpce.amazonaws.com"].map(is_aws) == [true; 2]
        );
        let others = [
            "glue.amazonaws.com.example",
            "ec2-1-2-3-4.compute.amazonaws.com",
            "s3-1.us-east-1.elb.amazonaws.com",
            "s3-x.elb.us-east-1.amazonaws.com",
            "s3-bucket.s3.amazonaws.com",
        ];
        assert!(others.map(is_aws) == [false; 5]);
    }

    #[test]
    fn a_path_in_an_endpoint_does_not_lead_out_of_a_scope() {
        let scope = Scope::new("s", &["s3://lake", "http://store", "http://blobs/account"].map(str::to_owned)).unwrap();
        for endpoint in ["http://store", "http://blobs/account", "https://s3.eu-west-1.amazonaws.com"] {
            assert!(check_endpoint(&scope, endpoint).is_ok(), "{endpoint}");
        }
        for endpoint in
            ["http://store/payroll", "http://store/#", "http://blobs/account/c", "https://s3.amazonaws.com/payroll"]
        {
            assert!(check_endpoint(&scope, endpoint).is_err(), "{endpoint}");
        }
    }
}
