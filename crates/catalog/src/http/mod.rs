//! HTTP for catalogs: connections, time limits, retries, credentials and paging.

mod auth;
mod reply;
mod sigv4;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use lakemoor_core::{Error, ErrorKind, Guard, Result, describe_causes};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::dns::{Name, Resolve, Resolving};
use reqwest::header::HeaderMap;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Request};

pub use self::auth::{Auth, ClientSettings, OAuth2, Service};
pub use self::reply::Reply;
pub use self::sigv4::SigV4;
use crate::REQUEST_TIMEOUT;

/// With the time limit of a request, this turns a catalog that hangs into an error well within a minute.
const RETRY_WINDOW: Duration = Duration::from_secs(15);
const MAX_PAGES: usize = 100_000;
const RETRIES: usize = 4;
const RETRIES_WHEN_THROTTLED: usize = 8;

/// PEM files for a private certificate authority and for mutual TLS.
#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    pub ca_cert: Option<PathBuf>,
    /// The certificate and its key.
    pub client: Option<(PathBuf, PathBuf)>,
}

impl TlsFiles {
    pub fn check(&self, guard: &Guard) -> Result<()> {
        let client = self.client.iter().flat_map(|(certificate, key)| [certificate, key]);
        self.ca_cert.iter().chain(client).try_for_each(|path| guard.check_path(path))
    }
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))
}

/// Reading the system's certificates takes long, so the client for TLS is made only when it is needed.
#[derive(Debug)]
struct Clients {
    plain: Client,
    secure: OnceLock<Client>,
    tls: TlsFiles,
    headers: HeaderMap,
    guard: Guard,
}

impl Clients {
    fn new(tls: TlsFiles, headers: HeaderMap, guard: Guard) -> Result<Self> {
        tls.check(&guard)?;
        let plain = builder(&headers, &guard).tls_certs_only([]).build().map_err(tls_error)?;
        let clients = Self { plain, secure: OnceLock::new(), tls, headers, guard };
        if clients.tls.ca_cert.is_some() || clients.tls.client.is_some() {
            clients.secure()?;
        }
        Ok(clients)
    }

    fn secure(&self) -> Result<&Client> {
        if let Some(client) = self.secure.get() {
            return Ok(client);
        }
        let mut builder = builder(&self.headers, &self.guard);
        if let Some(path) = &self.tls.ca_cert {
            let certificates = Certificate::from_pem_bundle(&read_file(path)?).unwrap_or_default();
            if certificates.is_empty() {
                return Err(Error::invalid(format!("{} holds no PEM certificate", path.display())));
            }
            builder = builder.tls_certs_merge(certificates);
        }
        if let Some((certificate, key)) = &self.tls.client {
            let identity = Identity::from_pem(&[read_file(certificate)?, read_file(key)?].join(&b'\n'));
            builder = builder.identity(identity.map_err(tls_error)?);
        }
        let client = builder.build().map_err(tls_error)?;
        Ok(self.secure.get_or_init(|| client))
    }

    /// A request that is not `repeatable` is sent again only if it was certainly not carried out,
    /// and if its reply is lost the error's kind is `UnknownOutcome`.
    async fn send(&self, request: &Request, repeatable: bool) -> Result<Reply> {
        self.guard.check_url(request.url().as_str())?;
        let client = if request.url().scheme() == "https" { self.secure()? } else { &self.plain };
        let started = Instant::now();
        let pauses =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(Duration::from_secs(1));
        let mut pauses = pauses.with_max_times(RETRIES_WHEN_THROTTLED).with_jitter().build().enumerate();
        loop {
            let outcome = Reply::fetch(client, copy_of(request)?).await;
            let retries = match &outcome {
                Err(error) if let Some(refusal) = Guard::refusal_in(error) => return Err(refusal),
                Ok(reply) if reply.is_throttled() => RETRIES_WHEN_THROTTLED,
                Ok(reply) if repeatable && reply.is_inconclusive() => RETRIES,
                Err(error) if (repeatable || error.is_connect()) && !is_tls_failure(error) => RETRIES,
                _ => 0,
            };
            let pause = pauses.next().filter(|(done, _)| *done < retries);
            match pause.map(|(_, pause)| outcome.as_ref().ok().and_then(Reply::retry_after).unwrap_or(pause)) {
                Some(pause) if started.elapsed() + pause < RETRY_WINDOW => tokio::time::sleep(pause).await,
                _ => return outcome.map_err(|error| transport_error(error, repeatable)),
            }
        }
    }
}

struct Resolver(Guard);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.0.clone();
        Box::pin(async move { Ok(Box::new(guard.resolve(name.as_str(), None).await?.into_iter()) as _) })
    }
}

fn builder(headers: &HeaderMap, guard: &Guard) -> ClientBuilder {
    let mut builder = Client::builder();
    if guard.is_limited() {
        // A proxy would resolve names out of the guard's sight.
        builder = builder.no_proxy().dns_resolver(Arc::new(Resolver(guard.clone())));
    }
    // A redirect could carry a credential out of its scope.
    builder
        .user_agent(concat!("lakemoor/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers.clone())
        .timeout(REQUEST_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
}

fn copy_of(request: &Request) -> Result<Request> {
    request.try_clone().ok_or_else(|| Error::internal("a request with a streamed body cannot be sent"))
}

fn tls_error(error: reqwest::Error) -> Error {
    Error::invalid(format!("cannot set up TLS: {}", describe_causes(&error)))
        .hint("CA_CERT, CLIENT_CERT and CLIENT_KEY name PEM files, and the key must not be encrypted.")
}

fn is_tls_failure(error: &reqwest::Error) -> bool {
    let causes = describe_causes(error);
    causes.contains("peer certificate") || causes.contains("fatal alert")
}

fn transport_error(error: reqwest::Error, repeatable: bool) -> Error {
    let address = error.url().map_or("the catalog".into(), |url| url.origin().ascii_serialization());
    let kind = if repeatable || error.is_connect() { ErrorKind::Unreachable } else { ErrorKind::UnknownOutcome };
    let hint = match is_tls_failure(&error) {
        true => "For a private certificate authority set CA_CERT, and for mutual TLS, CLIENT_CERT and CLIENT_KEY.",
        false => "Check the catalog's address, and that it is running.",
    };
    let message = if error.is_timeout() {
        format!("{address} timed out: no reply in {} seconds", REQUEST_TIMEOUT.as_secs())
    } else {
        format!("no reply from {address}: {}", describe_causes(&error.without_url()))
    };
    Error::new(kind, message).hint(hint)
}

/// Follows a listing's tokens, past empty pages.
#[derive(Default)]
pub struct Pages {
    /// Empty on the first page.
    pub token: String,
    seen: HashSet<String>,
}

impl Pages {
    /// Takes a page's token, and says whether another page follows.
    pub fn follow(&mut self, next: Option<&str>) -> Result<bool> {
        self.token = next.unwrap_or_default().to_owned();
        if !self.seen.insert(self.token.clone()) {
            return Err(Error::corrupt("the catalog repeats a page token, so its listing would never end"));
        } else if self.seen.len() > MAX_PAGES {
            return Err(Error::new(ErrorKind::TooLarge, format!("the listing has more than {MAX_PAGES} pages")));
        }
        Ok(!self.token.is_empty())
    }
}

pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A name as one step of a URL's path.
pub fn segment(name: &str) -> Result<String> {
    // URLs treat these as steps in the path, however they are encoded.
    if matches!(name, "" | "." | "..") || name.contains('\u{1f}') {
        return Err(Error::invalid(format!("{name:?} cannot be a name in a REST catalog")));
    }
    Ok(encode(name))
}
