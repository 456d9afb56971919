//! Remote signing: the catalog keeps the keys, and signs each S3 request.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use lakemoor_core::{Error, Result};
use lakemoor_storage::{SignedRequest, Signer, UnsignedRequest};
use reqwest::header::{CACHE_CONTROL, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::json;

use super::access::TableApi;

const REUSED_FOR: Duration = Duration::from_secs(30);
const REUSED_SIGNATURES: u64 = 1024;

type Headers = BTreeMap<String, Vec<String>>;

/// What every request to the signer must carry.
#[derive(Clone, Default, Deserialize)]
pub struct SigningConfig {
    properties: Option<BTreeMap<String, String>>,
    headers: Option<Headers>,
}

impl fmt::Debug for SigningConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningConfig").finish_non_exhaustive()
    }
}

pub struct RemoteSigner {
    table: TableApi,
    url: String,
    config: SigningConfig,
    /// By address and range, which the server may have signed too.
    reusable: moka::sync::Cache<String, SignedRequest>,
}

impl fmt::Debug for RemoteSigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteSigner").finish_non_exhaustive()
    }
}

impl RemoteSigner {
    pub fn new(table: &TableApi, config: Option<SigningConfig>) -> Self {
        let setting = |key: &str| table.properties.get(key).or(table.properties.get(&format!("s3.{key}")));
        let url = match (setting("signer.uri"), setting("signer.endpoint")) {
            (base, Some(endpoint)) => table.api.resolve(base, endpoint),
            (None, None) if config.is_some() || table.api.offers("POST", "/sign") => {
                format!("{}/sign", table.url)
            }
            (base, None) => table.api.resolve(base, "v1/aws/s3/sign"),
        };
        let reusable = moka::sync::Cache::builder().max_capacity(REUSED_SIGNATURES).time_to_live(REUSED_FOR).build();
        Self { table: table.clone(), url, config: config.unwrap_or_default(), reusable }
    }

    async fn ask(&self, request: &UnsignedRequest<'_>, headers: Headers) -> Result<(SignedRequest, bool)> {
        #[derive(Deserialize)]
        struct Signed {
            uri: String,
            headers: Headers,
        }
        let mut body =
            json!({ "region": request.region, "method": request.method, "uri": request.uri, "headers": headers });
        if let Some(properties) = &self.config.properties {
            body["properties"] = json!(properties);
        }
        if let Some(text) = request.body {
            body["body"] = text.into();
        }
        let own_headers = header_map(self.config.headers.iter().flatten())?;
        let reply = self.table.send(|client| client.post(&self.url).headers(own_headers).json(&body), true).await?;
        let signed: Signed = reply.json()?;
        let uri = signed.uri.parse().map_err(|_| Error::corrupt("it gave an address that is not valid"))?;
        let is_reusable = reply.headers.get(CACHE_CONTROL).is_some_and(|value| value == "private");
        Ok((SignedRequest { uri, headers: header_map(&signed.headers)? }, is_reusable))
    }
}

fn header_map<'a>(headers: impl IntoIterator<Item = (&'a String, &'a Vec<String>)>) -> Result<HeaderMap> {
    let pairs = headers.into_iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
    let parsed = pairs.map(|(name, value)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()));
    parsed.collect::<Option<_>>().ok_or_else(|| Error::corrupt("it gave a header that is not valid"))
}

#[async_trait]
impl Signer for RemoteSigner {
    async fn sign(&self, request: UnsignedRequest<'_>) -> Result<SignedRequest> {
        let mut headers = Headers::new();
        for (name, value) in request.headers {
            headers.entry(name.to_string()).or_default().extend(value.to_str().ok().map(str::to_owned));
        }
        let key = (request.method == "GET").then(|| format!("{} {} {headers:?}", request.region, request.uri));
        if let Some(signed) = key.as_ref().and_then(|key| self.reusable.get(key)) {
            return Ok(signed);
        }
        let (signed, is_reusable) =
            self.ask(&request, headers).await.map_err(|error| error.context("the catalog's signer failed"))?;
        if let Some(key) = key.filter(|_| is_reusable) {
            self.reusable.insert(key, signed.clone());
        }
        Ok(signed)
    }
}
