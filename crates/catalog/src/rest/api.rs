//! One configured REST server: its routes and its settings.

use std::sync::Arc;

use lakemoor_core::{Error, ErrorKind, Namespace, Result, TableName};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::RestSettings;
use super::properties::Properties;
use crate::http::{Pages, Service, encode, segment};

#[derive(Debug)]
pub struct Api {
    pub service: Arc<Service>,
    /// Without `/v1`.
    pub url: String,
    /// It may be empty or hold slashes, and arrives already encoded.
    prefix: String,
    /// As it goes into a URL.
    separator: String,
    pub properties: Properties,
    endpoints: Vec<String>,
    pub wants_vended_credentials: bool,
}

impl Api {
    /// Takes the first of the settings' URLs that knows the protocol.
    pub async fn connect(settings: &RestSettings, service_at: impl Fn(&str) -> Result<Arc<Service>>) -> Result<Self> {
        let mut first_refusal = None;
        for url in &settings.urls {
            match Self::configure(settings, url, service_at(url)?).await {
                Err(error) if error.kind == ErrorKind::Invalid && first_refusal.is_none() => {
                    first_refusal.insert(error)
                }
                // The likeliest address has the likeliest reason.
                Err(_) if first_refusal.is_some() => break,
                outcome => return outcome,
            };
        }
        Err(first_refusal.unwrap_or_else(|| Error::internal("the catalog has no address")))
    }

    async fn configure(settings: &RestSettings, url: &str, service: Arc<Service>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Config {
            defaults: Option<Properties>,
            overrides: Option<Properties>,
            endpoints: Option<Vec<String>>,
        }
        let query = settings.warehouse.as_ref().map(|name| format!("?warehouse={}", encode(name))).unwrap_or_default();
        let reply = service.get(&format!("{url}/v1/config{query}")).await?;
        if matches!(reply.status.as_u16(), 400 | 404) {
            return Err(Error::invalid(reply.error().message).hint(settings.profile.address_hint()));
        }
        let config: Config = reply.json()?;
        let ours = [("uri", Some(url)), ("prefix", settings.prefix.as_deref())];
        let ours = ours.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        let properties = config.defaults.unwrap_or_default().under(&ours).under(&config.overrides.unwrap_or_default());

        let url = properties.get("uri").unwrap_or(url).trim_end_matches('/').to_owned();
        lakemoor_core::options::parse_url(&url)
            .map_err(|expected| Error::corrupt(format!("the catalog's uri override must be {expected}")))?;
        let prefix = properties.get("prefix").unwrap_or_default().trim_matches('/');
        Ok(Self {
            service,
            url,
            prefix: if prefix.is_empty() { String::new() } else { format!("/{prefix}") },
            separator: properties.get("namespace-separator").unwrap_or("%1F").to_owned(),
            endpoints: config.endpoints.unwrap_or_default(),
            wants_vended_credentials: settings.vended_credentials,
            properties,
        })
    }

    /// Whether the server lists an endpoint with this method whose path ends so.
    pub fn offers(&self, method: &str, ending: &str) -> bool {
        self.endpoints.iter().any(|offered| offered.starts_with(method) && offered.ends_with(ending))
    }

    pub fn lists_its_endpoints(&self) -> bool {
        !self.endpoints.is_empty()
    }

    /// An address that the server gave, which may be relative to `base`.
    pub fn resolve(&self, base: Option<&str>, address: &str) -> String {
        match address.contains("://") {
            true => address.to_owned(),
            false => lakemoor_storage::join(base.unwrap_or(&self.url), address.trim_start_matches('/')),
        }
    }

    pub fn encode_namespace(&self, namespace: &Namespace) -> Result<String> {
        Ok(namespace.0.iter().map(|level| segment(level)).collect::<Result<Vec<_>>>()?.join(&self.separator))
    }

    pub fn namespaces_url(&self) -> String {
        format!("{}/v1{}/namespaces", self.url, self.prefix)
    }

    pub fn namespace_url(&self, namespace: &Namespace) -> Result<String> {
        Ok(format!("{}/{}", self.namespaces_url(), self.encode_namespace(namespace)?))
    }

    pub fn tables_url(&self, namespace: &Namespace) -> Result<String> {
        Ok(format!("{}/tables", self.namespace_url(namespace)?))
    }

    pub fn table_url(&self, name: &TableName) -> Result<String> {
        Ok(format!("{}/{}", self.tables_url(&name.namespace)?, segment(&name.name)?))
    }

    /// Where Polaris keeps the tables that are not Iceberg's.
    pub fn generic_tables_url(&self, namespace: &Namespace) -> Result<String> {
        let namespace = self.encode_namespace(namespace)?;
        Ok(format!("{}/polaris/v1{}/namespaces/{namespace}/generic-tables", self.url, self.prefix))
    }

    /// Follows every page. `url` ends in `?` or `&`. `None` if the namespace does not exist.
    pub async fn list<T: DeserializeOwned>(&self, url: &str) -> Result<Option<Vec<T>>> {
        #[derive(Deserialize)]
        struct Page<T> {
            #[serde(alias = "namespaces")]
            identifiers: Option<Vec<T>>,
            #[serde(rename = "next-page-token")]
            next: Option<String>,
        }
        let (mut items, mut pages) = (Vec::new(), Pages::default());
        loop {
            let reply = self.service.get(&format!("{url}pageToken={}", encode(&pages.token))).await?;
            if reply.is_absent() && pages.token.is_empty() && url != format!("{}?", self.namespaces_url()) {
                return Ok(None);
            }
            let page: Page<T> = reply.json()?;
            items.extend(page.identifiers.unwrap_or_default());
            if !pages.follow(page.next.as_deref())? {
                return Ok(Some(items));
            }
        }
    }

    pub async fn list_names(&self, url: String) -> Result<Option<Vec<String>>> {
        #[derive(Deserialize)]
        struct Identifier {
            name: String,
        }
        let listed: Option<Vec<Identifier>> = self.list(&format!("{url}?")).await?;
        Ok(listed.map(|identifiers| identifiers.into_iter().map(|identifier| identifier.name).collect()))
    }
}
