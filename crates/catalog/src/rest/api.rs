//! One configured REST server: its routes, its settings and its paging.

use std::collections::HashSet;

use lakemoor_core::{Error, ErrorKind, Namespace, Result, SecretString, TableName};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::RestSettings;
use super::auth::Authenticator;
use super::http::{self, Reply};
use super::properties::Properties;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Debug)]
pub struct Api {
    auth: Authenticator,
    /// Up to and including the prefix.
    root: String,
    /// As it goes into a URL.
    separator: String,
    pub properties: Properties,
    endpoints: Vec<String>,
    pub wants_vended_credentials: bool,
}

impl Api {
    pub async fn connect(settings: &RestSettings) -> Result<Self> {
        #[derive(Deserialize)]
        struct Config {
            defaults: Option<Properties>,
            overrides: Option<Properties>,
            endpoints: Option<Vec<String>>,
        }
        let authenticator = |url: &str| {
            let token_url =
                if let super::RestAuth::OAuth2(oauth) = &settings.auth { oauth.token_url.as_deref() } else { None };
            let plain = [Some(&*settings.url), Some(url), token_url]
                .into_iter()
                .flatten()
                .all(|url| url.starts_with("http://"));
            Ok::<_, Error>(Authenticator::new(
                settings.auth.clone(),
                http::client(&settings.tls, plain)?,
                &settings.url,
            ))
        };
        check_scope(settings, &format!("{}/v1", settings.url))?;
        let mut auth = authenticator(&settings.url)?;
        let query = settings.warehouse.as_ref().map(|name| format!("?warehouse={}", encode(name))).unwrap_or_default();
        let reply = auth.send(|client| client.get(format!("{}/v1/config{query}", settings.url)), true).await?;
        if reply.status == 404 {
            return Err(Error { hint: None, ..reply.error() }.hint("Check the catalog's URL and WAREHOUSE."));
        }
        let config: Config = reply.json()?;
        let ours = [("uri", Some(&settings.url)), ("prefix", settings.prefix.as_ref())];
        let ours = ours.into_iter().filter_map(|(key, value)| Some((key, value?.as_str()))).collect();
        let properties = config.defaults.unwrap_or_default().under(&ours).under(&config.overrides.unwrap_or_default());

        let url = properties.get("uri").unwrap_or(&settings.url).trim_end_matches('/');
        lakemoor_core::options::parse_url(url)
            .map_err(|expected| Error::corrupt(format!("the catalog's uri override must be {expected}")))?;
        match (settings.url.starts_with("https://"), url.starts_with("https://")) {
            (true, false) => {
                return Err(Error::invalid(format!("the catalog sends its clients on to {url}, without TLS")));
            }
            (false, true) => auth = authenticator(url)?,
            _ => {}
        }
        // The prefix may hold slashes, and arrives already encoded.
        let root = format!("{url}/v1/{}", properties.get("prefix").unwrap_or_default().trim_matches('/'));
        check_scope(settings, &root)?;
        Ok(Self {
            auth,
            root: root.trim_end_matches('/').to_owned(),
            separator: properties.get("namespace-separator").unwrap_or("%1F").to_owned(),
            endpoints: config.endpoints.unwrap_or_default(),
            wants_vended_credentials: settings.vended_credentials,
            properties,
        })
    }

    pub fn offers(&self, endpoint: &str) -> bool {
        self.endpoints.iter().any(|offered| offered == endpoint)
    }

    pub fn encode_namespace(&self, namespace: &Namespace) -> Result<String> {
        Ok(namespace.0.iter().map(|level| segment(level)).collect::<Result<Vec<_>>>()?.join(&self.separator))
    }

    pub fn namespaces_url(&self) -> String {
        format!("{}/namespaces", self.root)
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

    pub async fn read(&self, request: impl Fn(&Client) -> RequestBuilder) -> Result<Reply> {
        self.auth.send(request, true).await
    }

    pub async fn write(&self, request: impl Fn(&Client) -> RequestBuilder) -> Result<Reply> {
        self.auth.send(request, false).await
    }

    /// With a table's own token in place of the catalog's, if it has one.
    pub async fn send_for_table(
        &self,
        token: Option<&SecretString>,
        request: impl Fn(&Client) -> RequestBuilder,
        repeatable: bool,
    ) -> Result<Reply> {
        match token {
            Some(token) => self.auth.send_as(token, request, repeatable).await,
            None => self.auth.send(request, repeatable).await,
        }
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
        let (mut items, mut seen, mut token) = (Vec::new(), HashSet::new(), String::new());
        loop {
            let reply = self.read(|client| client.get(format!("{url}pageToken={}", encode(&token)))).await?;
            if reply.is_absent() && token.is_empty() && url != format!("{}?", self.namespaces_url()) {
                return Ok(None);
            }
            let page: Page<T> = reply.json()?;
            items.extend(page.identifiers.unwrap_or_default());
            token = page.next.unwrap_or_default();
            if token.is_empty() {
                return Ok(Some(items));
            } else if !seen.insert(token.clone()) {
                return Err(Error::corrupt("the catalog repeats a page token, so its listing would never end"));
            }
        }
    }
}

fn check_scope(settings: &RestSettings, url: &str) -> Result<()> {
    let Some((secret, scope)) = &settings.auth_scope else { return Ok(()) };
    // Parsing resolves dots in the path and default ports.
    let folder = |url: &str| url::Url::parse(url).map(|url| format!("{}/", url.as_str().trim_end_matches('/')));
    match (folder(url), folder(scope)) {
        (Ok(url), Ok(scope)) if url.starts_with(&scope) => Ok(()),
        _ => Err(Error::new(
            ErrorKind::Denied,
            format!("{url} is outside the scope of secret {secret}, which is {scope}"),
        )
        .hint("Use another secret.")),
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn segment(name: &str) -> Result<String> {
    // URLs treat these as steps in the path, however they are encoded.
    if matches!(name, "" | "." | "..") || name.contains('\u{1f}') {
        return Err(Error::invalid(format!("{name:?} cannot be a name in a REST catalog")));
    }
    Ok(encode(name))
}
