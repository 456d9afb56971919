//! Azure Blob Storage, Data Lake Storage and OneLake, all through the Blob API.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Guard, Result, SecretString, environment};
use object_store::azure::{AzureAccessKey, AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder};
use object_store::{CredentialProvider, ObjectStore, StaticCredentialProvider};
use percent_encoding::percent_decode_str;

use crate::Source;
use crate::errors::{carried, classify, invalid};
use crate::location::Container;
use crate::transport::{Transport, retries};

/// A location names its host, and a token must not go to whichever host a table names.
const DOMAINS: [&str; 4] =
    [".core.windows.net", ".fabric.microsoft.com", ".core.chinacloudapi.cn", ".core.usgovcloudapi.net"];

/// Gives a current Entra ID token for storage.
#[async_trait]
pub trait TokenSource: Debug + Send + Sync {
    async fn token(&self) -> Result<SecretString>;
}

/// What is left out comes from the `AZURE_` variables, a workload identity or a managed identity.
#[derive(Clone, Debug, Default)]
pub struct AzureSettings {
    pub account: Option<String>,
    pub endpoint: Option<String>,
    pub access_key: Option<SecretString>,
    pub sas_token: Option<SecretString>,
    /// These two are as catalogs vend them.
    pub bearer_token: Option<SecretString>,
    pub sas_by_account: BTreeMap<String, SecretString>,
    pub tenant_id: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<SecretString>,
    pub tokens: Option<Arc<dyn TokenSource>>,
    pub source: Source,
}

impl AzureSettings {
    pub fn has_credentials(&self) -> bool {
        self.secrets().next().is_some() || self.tokens.is_some() || self.client_id.is_some()
    }

    /// Fills what is missing from `other`. Credentials are taken together or not at all.
    #[must_use]
    pub fn or(&self, other: &Self) -> Self {
        Self {
            account: self.account.clone().or(other.account.clone()),
            endpoint: self.endpoint.clone().or(other.endpoint.clone()),
            ..if self.has_credentials() { self } else { other }.clone()
        }
    }

    /// Where Entra ID gives out the tenant's tokens.
    pub fn token_url(tenant: &str) -> String {
        format!("{}/{tenant}/oauth2/v2.0/token", authority_host())
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = SecretString> {
        let single = [&self.access_key, &self.sas_token, &self.bearer_token, &self.client_secret].into_iter().flatten();
        single.chain(self.sas_by_account.values()).cloned()
    }

    /// The key or the signature for `account`.
    pub(crate) fn fixed_credential(&self, account: &str) -> Result<Option<AzureCredential>> {
        if let Some(key) = &self.access_key {
            let key = AzureAccessKey::try_new(key.expose().trim());
            let key = key.map_err(|_| Error::invalid("the Azure access key is not valid base64"))?;
            return Ok(Some(AzureCredential::AccessKey(key)));
        }
        if let Some(token) = &self.bearer_token {
            return header_safe(token).map(|token| Some(AzureCredential::BearerToken(token)));
        }
        // A plus in a signature is base64, and not a space.
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(self.sas_by_account.get(account).or(self.sas_token.as_ref()).map(|token| {
            let pairs =
                token.expose().trim().trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
            AzureCredential::SASToken(pairs.map(|(key, value)| (decode(key), decode(value))).collect())
        }))
    }

    pub(crate) fn is_for_other_accounts(&self, container: &Container) -> bool {
        let lacks = |account: String| !self.sas_by_account.contains_key(&account);
        self.sas_token.is_none() && !self.sas_by_account.is_empty() && self.account_of(container).is_ok_and(lacks)
    }

    pub(crate) fn account_of(&self, container: &Container) -> Result<String> {
        // OneLake's regional hosts are all of one account.
        let named = container.host.as_deref().and_then(|host| host.split('.').next());
        let named = named.map(|account| if account.ends_with("-onelake") { "onelake" } else { account });
        match (named, &self.account) {
            (Some(named), Some(own)) if named != own && (self.access_key.is_some() || self.sas_token.is_some()) => Err(
                Error::new(ErrorKind::Denied, format!("the Azure credentials are for the account {own}, not {named}"))
                    .hint("Give credentials for that account."),
            ),
            _ => named
                .map(str::to_owned)
                .or(self.account.clone())
                .or_else(|| environment(&["AZURE_STORAGE_ACCOUNT_NAME"]))
                .ok_or_else(|| Error::invalid("the location names no Azure account").hint("Set AZURE_ACCOUNT.")),
        }
    }

    fn endpoint_of(&self, container: &Container, account: &str) -> Result<String> {
        if let Some(endpoint) = &self.endpoint {
            return Ok(endpoint.clone());
        }
        let host = container.host.clone().filter(|host| host.contains('.'));
        let host = host.unwrap_or_else(|| format!("{account}.blob.core.windows.net")).replacen(".dfs.", ".blob.", 1);
        if crate::location::is_plain_name(&host) && DOMAINS.iter().any(|domain| host.ends_with(domain)) {
            return Ok(format!("https://{host}"));
        }
        Err(Error::new(ErrorKind::Denied, format!("{host} is not one of Azure's hosts"))
            .hint("If you trust it with your credentials, name it in AZURE_ENDPOINT."))
    }

    fn builder(&self, transport: Transport) -> MicrosoftAzureBuilder {
        let builder = match (&self.tenant_id, &self.client_id, &self.client_secret) {
            (Some(tenant), Some(client), Some(secret)) => MicrosoftAzureBuilder::new()
                .with_client_secret_authorization(client, secret.expose(), tenant)
                .with_authority_host(authority_host()),
            // A client without a secret is a managed or a workload identity.
            (tenant, client, _) => {
                let builder = client.iter().fold(MicrosoftAzureBuilder::from_env(), |all, id| all.with_client_id(id));
                tenant.iter().fold(builder, |all, id| all.with_tenant_id(id))
            }
        };
        builder.with_http_connector(transport).with_retry(retries())
    }

    pub(crate) fn open(
        &self,
        container: &Container,
        vended: Option<AzureCredentialProvider>,
        transport: Transport,
    ) -> Result<Arc<dyn ObjectStore>> {
        let account = self.account_of(container)?;
        let builder = self.builder(transport).with_endpoint(self.endpoint_of(container, &account)?);
        let builder = match (vended, self.fixed_credential(&account)?, &self.tokens) {
            (Some(vended), ..) => builder.with_credentials(vended),
            (_, Some(fixed), _) => builder.with_credentials(Arc::new(StaticCredentialProvider::new(fixed))),
            (_, _, Some(tokens)) => builder.with_credentials(Arc::new(Bearer(tokens.clone()))),
            _ => builder,
        };
        Ok(Arc::new(builder.with_account(account).with_container_name(&container.name).build().map_err(invalid)?))
    }
}

fn authority_host() -> String {
    let host = environment(&["AZURE_AUTHORITY_HOST"]).unwrap_or("https://login.microsoftonline.com".into());
    host.trim_end_matches('/').to_owned()
}

#[derive(Debug)]
struct Bearer(Arc<dyn TokenSource>);

#[async_trait]
impl CredentialProvider for Bearer {
    type Credential = AzureCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AzureCredential>> {
        let token = header_safe(&self.0.token().await.map_err(carried)?).map_err(carried)?;
        Ok(Arc::new(AzureCredential::BearerToken(token)))
    }
}

/// The object store's clients panic on a token that a header cannot carry.
pub(crate) fn header_safe(token: &SecretString) -> Result<String> {
    http::HeaderValue::from_str(token.expose())
        .map(|_| token.expose().to_owned())
        .map_err(|_| Error::invalid("the token holds a character that an HTTP header cannot carry"))
}

/// The tokens of the identity in the settings, or else of Azure's default chain.
pub struct EntraTokens(AzureCredentialProvider);

impl EntraTokens {
    pub fn new(settings: &AzureSettings, guard: &Guard) -> Result<Self> {
        // With a key or a signature instead, the builder would take the environment's identity.
        if settings.client_secret.is_none() {
            guard.check_identity("Azure credentials")?;
        }
        let store = settings.builder(Transport::default()).with_account("onelake").with_container_name("any").build();
        Ok(Self(store.map_err(invalid)?.credentials().clone()))
    }
}

impl Debug for EntraTokens {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EntraTokens").finish_non_exhaustive()
    }
}

#[async_trait]
impl TokenSource for EntraTokens {
    async fn token(&self) -> Result<SecretString> {
        let cause = match self.0.get_credential().await.as_deref() {
            Ok(AzureCredential::BearerToken(token)) => return Ok(token.into()),
            Ok(_) => "the environment holds a storage key, not an identity".to_owned(),
            Err(error) => classify(error).message,
        };
        Err(Error::new(ErrorKind::Unauthenticated, format!("no Entra ID token: {cause}"))
            .hint("Give the catalog a secret of type azure."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_azures_own_hosts_are_reached_without_an_endpoint() {
        let endpoint = |host: &str| {
            let container = Container { name: "c".into(), host: Some(host.into()) };
            AzureSettings::default().endpoint_of(&container, "a").ok()
        };
        assert_eq!(endpoint("a.dfs.core.windows.net").unwrap(), "https://a.blob.core.windows.net");
        assert_eq!(endpoint("onelake.dfs.fabric.microsoft.com").unwrap(), "https://onelake.blob.fabric.microsoft.com");
        assert_eq!(endpoint("a.dfs.core.windows.net.example"), None);
        assert_eq!(endpoint("example.com#.core.windows.net"), None);
    }
}
