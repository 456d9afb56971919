//! HTTP under the object stores: one pool for each catalog, remote signing, and S3's word on a bucket's region.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use lakemoor_core::{Error, Result};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};

use crate::errors::carried;

/// Together these turn a store that hangs into an error within a minute.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);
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
    pool: Arc<OnceLock<HttpClient>>,
    ca_cert: Option<PathBuf>,
    /// With the region that it signs for.
    signer: Option<(Arc<dyn Signer>, String)>,
    /// The region that a failed reply named as the bucket's.
    pub named_region: Arc<OnceLock<String>>,
}

impl Transport {
    pub fn new(ca_cert: Option<PathBuf>) -> Self {
        Self { ca_cert, ..Self::default() }
    }

    pub fn for_store(&self, signer: Option<(Arc<dyn Signer>, String)>) -> Self {
        Self { signer, named_region: Arc::default(), ..self.clone() }
    }

    fn client(&self) -> object_store::Result<HttpClient> {
        if let Some(client) = self.pool.get() {
            return Ok(client.clone());
        }
        let mut options = ClientOptions::new().with_allow_http(true).with_timeout(REQUEST_TIMEOUT);
        if let Some(path) = &self.ca_cert {
            let unreadable = |error| carried(Error::invalid(format!("cannot read {}: {error}", path.display())));
            let certificates = Certificate::from_pem_bundle(&std::fs::read(path).map_err(unreadable)?)?;
            options = certificates.into_iter().fold(options, ClientOptions::with_root_certificate);
        }
        let client = ReqwestConnector::default().connect(&options)?;
        Ok(self.pool.get_or_init(|| client).clone())
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Connected { client: self.client()?, transport: self.clone() }))
    }
}

#[derive(Debug)]
struct Connected {
    client: HttpClient,
    transport: Transport,
}

#[async_trait]
impl HttpService for Connected {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some((signer, region)) = &self.transport.signer {
            let body = request.body().as_bytes().filter(|_| request.uri().query() == Some("delete"));
            let unsigned = UnsignedRequest {
                region,
                method: request.method().as_str(),
                uri: request.uri().to_string(),
                headers: request.headers(),
                body: body.and_then(|body| str::from_utf8(body).ok()),
            };
            let signed = signer.sign(unsigned).await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
            *request.uri_mut() = signed.uri;
            request.headers_mut().extend(signed.headers);
        }
        let response = self.client.execute(request).await?;
        let region = response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        if let Some(region) = region.filter(|_| matches!(response.status().as_u16(), 301 | 400)) {
            self.transport.named_region.get_or_init(|| region.to_owned());
        }
        Ok(response)
    }
}
