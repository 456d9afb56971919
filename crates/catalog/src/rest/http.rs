//! HTTP for the REST catalog: time limits, retries, and replies turned into errors.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use lakemoor_core::{Error, ErrorKind, Result, SecretString, describe_causes};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, Client, Identity, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Together these turn a catalog that hangs into an error well within a minute.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_WINDOW: Duration = Duration::from_secs(15);
const MAX_MESSAGE_CHARS: usize = 500;

/// PEM files for a private certificate authority and for mutual TLS.
#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    pub ca_cert: Option<PathBuf>,
    /// The certificate and its key.
    pub client: Option<(PathBuf, PathBuf)>,
}

/// `plain` says that every address is `http://`, which spares reading the system's certificates.
pub fn client(tls: &TlsFiles, plain: bool) -> Result<Client> {
    let read = |path: &PathBuf| {
        std::fs::read(path).map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))
    };
    let invalid = |error: reqwest::Error| Error::invalid(format!("cannot set up TLS: {}", describe_causes(&error)));
    // A redirect could carry a credential out of its scope.
    let mut builder = Client::builder()
        .user_agent(concat!("lakemoor/", env!("CARGO_PKG_VERSION")))
        .timeout(REQUEST_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    if let Some(path) = &tls.ca_cert {
        builder = builder.tls_certs_merge(Certificate::from_pem_bundle(&read(path)?).map_err(invalid)?);
    } else if plain {
        builder = builder.tls_certs_only([]);
    }
    if let Some((certificate, key)) = &tls.client {
        builder =
            builder.identity(Identity::from_pem(&[read(certificate)?, read(key)?].join(&b'\n')).map_err(invalid)?);
    }
    builder.build().map_err(invalid)
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    url: Url,
    /// What the request carried, for the case that the reply quotes it.
    pub sent: Vec<SecretString>,
}

/// Sends a request. One that is not `repeatable` is sent again only if it was certainly not carried out,
/// and if its reply is lost the error's kind is `UnknownOutcome`.
pub async fn send(request: impl Fn() -> RequestBuilder, repeatable: bool) -> Result<Reply> {
    let started = Instant::now();
    let mut pauses =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(4).with_jitter().build();
    loop {
        let outcome = exchange(request()).await;
        let asked_pause = outcome.as_ref().ok().and_then(Reply::retry_after);
        let transient = match &outcome {
            Ok(reply) => reply.status == 429 || (repeatable && matches!(reply.status.as_u16(), 408 | 500 | 502..=504)),
            Err(error) => repeatable && !error.is_builder() || error.is_connect(),
        };
        match pauses.next().map(|pause| asked_pause.unwrap_or(pause)) {
            Some(pause) if transient && started.elapsed() + pause < RETRY_WINDOW => tokio::time::sleep(pause).await,
            _ => return outcome.map_err(|error| transport_error(error, repeatable)),
        }
    }
}

async fn exchange(request: RequestBuilder) -> reqwest::Result<Reply> {
    let response = request.send().await?;
    let (status, headers, url) = (response.status(), response.headers().clone(), response.url().clone());
    Ok(Reply { status, headers, url, body: response.bytes().await?, sent: Vec::new() })
}

fn transport_error(error: reqwest::Error, repeatable: bool) -> Error {
    if error.is_builder() {
        return Error::invalid("the token holds a character that an HTTP header cannot carry")
            .hint("Look for a line break in it.");
    }
    let address = error.url().map_or("the catalog".into(), |url| url.origin().ascii_serialization());
    let kind = if repeatable || error.is_connect() { ErrorKind::Unavailable } else { ErrorKind::UnknownOutcome };
    let message = if error.is_timeout() {
        format!("{address} timed out: no reply in {} seconds", REQUEST_TIMEOUT.as_secs())
    } else {
        format!("no reply from {address}: {}", describe_causes(&error.without_url()))
    };
    Error::new(kind, message).hint("Check the catalog's address, and that it is running.")
}

impl Reply {
    fn retry_after(&self) -> Option<Duration> {
        let value = self.headers.get(RETRY_AFTER)?.to_str().ok()?;
        let until = || (chrono::DateTime::parse_from_rfc2822(value).ok()?.to_utc() - chrono::Utc::now()).to_std().ok();
        value.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(until)
    }

    pub fn success(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(self.error()) }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.error());
        }
        // The parser's own message may quote a value, and the reply may hold credentials.
        serde_json::from_slice(&self.body).map_err(|error| {
            let (path, line, column) = (self.url.path(), error.line(), error.column());
            Error::corrupt(format!("the reply to {path} is not the expected JSON (line {line}, column {column})"))
                .hint("Check that the address is that of an Iceberg REST catalog.")
        })
    }

    /// A 404 from the catalog itself, rather than from a proxy or a wrong address. A bare `NotFoundException`
    /// is about something else, such as a missing metadata file.
    pub fn is_absent(&self) -> bool {
        self.status == 404
            && serde_json::from_slice::<Value>(&self.body).is_ok_and(|body| {
                body["error"].is_object()
                    && body["error"]["type"].as_str().is_none_or(|kind| {
                        kind.contains("NoSuch") || (kind.contains("NotFound") && kind != "NotFoundException")
                    })
            })
    }

    /// The reply to a write that may have been carried out although it was not confirmed.
    pub fn is_inconclusive(&self) -> bool {
        self.status.is_server_error() && self.status != 501 || self.status == 408
    }

    pub fn error(&self) -> Error {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let known = [
            &body["error"]["type"],
            &body["error"]["message"],
            &body["error"],
            &body["error_description"],
            &body["message"],
        ];
        let known: Vec<_> = known.into_iter().filter_map(Value::as_str).collect();
        let said = if known.is_empty() { String::from_utf8_lossy(&self.body).into_owned() } else { known.join(": ") };
        let said = self.sent.iter().fold(said, |said, secret| secret.scrub(&said));
        let said: String =
            said.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_MESSAGE_CHARS).collect();
        let message =
            format!("{} from {}{}: {said}", self.status, self.url.origin().ascii_serialization(), self.url.path());
        match self.status.as_u16() {
            401 | 419 => Error::new(ErrorKind::Unauthenticated, message).hint("Check the catalog's SECRET."),
            403 => {
                Error::new(ErrorKind::Denied, message).hint("Check the catalog's SECRET, and what it has been granted.")
            }
            404 if self.is_absent() => Error::not_found(message),
            300..=399 | 404 => Error::new(ErrorKind::Unavailable, message).hint("Check the catalog's URL and PREFIX."),
            405 | 406 | 501 => Error::unsupported(message),
            409 => Error::already_exists(message),
            429 => Error::new(ErrorKind::Throttled, message).hint("Try again later."),
            400..=499 => Error::invalid(message),
            _ => Error::new(ErrorKind::Unavailable, message).hint("The catalog is failing; try again later."),
        }
    }
}
