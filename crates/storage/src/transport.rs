//! HTTP under the object stores: one pool for each catalog, remote signing, and S3's word on a bucket's region.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use lakemoor_core::{Error, Guard, Result};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use rand::seq::SliceRandom;
use reqwest::dns::{Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client};

use crate::errors::invalid;

/// Together these turn a store that hangs into an error within a minute.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_WINDOW: Duration = Duration::from_secs(10);

pub(crate) fn retries() -> RetryConfig {
    RetryConfig { backoff: BackoffConfig::default(), max_retries: 5, retry_timeout: RETRY_WINDOW }
}

pub struct UnsignedRequest<'a> {
    pub region: &'a str,
    pub method: &'a str,
    pub uri: String,
    pub headers: &'a HeaderMap,
    /// Only that of a bulk delete, which names its files there.
    pub body: Option<&'a str>,
}

#[derive(Clone)]
pub struct SignedRequest {
    pub uri: http::Uri,
    pub headers: HeaderMap,
}

/// A catalog that keeps the keys, and signs each request that it allows.
#[async_trait]
pub trait Signer: Debug + Send + Sync {
    async fn sign(&self, request: UnsignedRequest<'_>) -> Result<SignedRequest>;
}

/// Clones share their connections, so that a store for each table costs nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Transport {
    /// For plain HTTP, and for TLS.
    pools: Arc<[OnceLock<HttpClient>; 2]>,
    guard: Guard,
    ca_cert: Option<PathBuf>,
    /// With the region that it signs for.
    signer: Option<(Arc<dyn Signer>, String)>,
    /// The region that a failed reply named as the bucket's.
    pub named_region: Arc<OnceLock<String>>,
}

impl Transport {
    pub fn new(ca_cert: Option<PathBuf>, guard: Guard) -> Self {
        Self { ca_cert, guard, ..Self::default() }
    }

    pub fn for_store(&self, signer: Option<(Arc<dyn Signer>, String)>) -> Self {
        Self { signer, named_region: Arc::default(), ..self.clone() }
    }

    fn client(&self, is_secure: bool) -> Result<HttpClient> {
        let pool = &self.pools[usize::from(is_secure)];
        if let Some(client) = pool.get() {
            return Ok(client.clone());
        }
        // A redirect could lead past a guard or out of a scope.
        let mut builder = Client::builder()
            .user_agent(concat!("lakemoor/", env!("CARGO_PKG_VERSION")))
            .timeout(REQUEST_TIMEOUT)
            .connect_timeout(CONNECT_TIMEOUT)
            .http1_only()
            .redirect(Policy::none())
            .dns_resolver(Arc::new(Resolver(self.guard.clone())))
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate();
        if !is_secure {
            // Reading the system's certificates takes long.
            builder = builder.tls_certs_only([]);
        }
        if self.guard.is_limited() {
            builder = builder.no_proxy();
        }
        if let Some(path) = &self.ca_cert {
            let unreadable = |error| Error::invalid(format!("cannot read {}: {error}", path.display()));
            let certificates = Certificate::from_pem_bundle(&std::fs::read(path).map_err(unreadable)?);
            builder = builder.tls_certs_merge(certificates.map_err(invalid)?);
        }
        let client = HttpClient::new(builder.build().map_err(invalid)?);
        Ok(pool.get_or_init(|| client).clone())
    }
}

/// Spreads connections over a store's addresses.
struct Resolver(Guard);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.0.clone();
        Box::pin(async move {
            let mut addresses = guard.resolve(name.as_str(), None).await?;
            addresses.shuffle(&mut rand::rng());
            Ok(Box::new(addresses.into_iter()) as _)
        })
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// A failure of this kind is not retried.
fn for_good(error: Error) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some((signer, region)) = &self.signer {
            let body = request.body().as_bytes().filter(|_| request.uri().query() == Some("delete"));
            let unsigned = UnsignedRequest {
                region,
                method: request.method().as_str(),
                uri: request.uri().to_string(),
                headers: request.headers(),
                body: body.and_then(|body| str::from_utf8(body).ok()),
            };
            let signed = signer.sign(unsigned).await.map_err(for_good)?;
            *request.uri_mut() = signed.uri;
            request.headers_mut().extend(signed.headers);
        }
        self.guard.check_url(&request.uri().to_string()).map_err(for_good)?;
        let client = self.client(request.uri().scheme_str() == Some("https")).map_err(for_good)?;
        let response =
            client.execute(request).await.map_err(|error| Guard::refusal_in(&error).map_or(error, for_good))?;
        let region = response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        if let Some(region) = region.filter(|_| matches!(response.status().as_u16(), 301 | 400)) {
            self.named_region.get_or_init(|| region.to_owned());
        }
        Ok(response)
    }
}
