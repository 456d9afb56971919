//! A reply, and what it means in the error shapes of Iceberg, OAuth2, AWS and Unity.

use std::time::Duration;

use bytes::Bytes;
use lakemoor_core::{Error, ErrorKind, Result, SecretString};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Request, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

const MAX_BODY_BYTES: usize = 512 << 20;
const MAX_MESSAGE_CHARS: usize = 500;

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) url: Url,
    /// What the request carried, for the case that the reply quotes it.
    pub(super) sent: Vec<SecretString>,
    /// Where its credentials came from, in words.
    pub(super) origin: String,
}

impl Reply {
    pub(super) async fn fetch(client: &Client, request: Request) -> reqwest::Result<Self> {
        let mut response = client.execute(request).await?;
        let (status, headers, url) = (response.status(), response.headers().clone(), response.url().clone());
        let mut body = Vec::new();
        while body.len() <= MAX_BODY_BYTES
            && let Some(piece) = response.chunk().await?
        {
            body.extend_from_slice(&piece);
        }
        Ok(Self { status, headers, url, body: body.into(), sent: Vec::new(), origin: String::new() })
    }

    pub(super) fn hiding(mut self, secrets: impl IntoIterator<Item = SecretString>) -> Self {
        self.sent.extend(secrets);
        self
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        let value = self.headers.get(RETRY_AFTER)?.to_str().ok()?;
        let until = || (chrono::DateTime::parse_from_rfc2822(value).ok()?.to_utc() - chrono::Utc::now()).to_std().ok();
        value.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(until)
    }

    pub fn success(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(self.error()) }
    }

    /// Fails unless the write succeeded, and tells "refused" from "not known".
    pub fn conclusive(self) -> Result<Self> {
        if self.is_inconclusive() {
            Err(Error { kind: ErrorKind::UnknownOutcome, ..self.error() })
        } else {
            self.success()
        }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.error());
        }
        if self.body.len() > MAX_BODY_BYTES {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("the reply to {} is larger than 512 MiB", self.url.path()),
            ));
        }
        // The parser's own message may quote a value, and the reply may hold credentials.
        serde_json::from_slice(&self.body).map_err(|error| {
            let (path, line, column) = (self.url.path(), error.line(), error.column());
            Error::corrupt(format!("the reply to {path} is not the expected JSON (line {line}, column {column})"))
                .hint("Check that the address is that of the catalog's API.")
        })
    }

    fn error_body(&self) -> Value {
        if self.status.is_success() { Value::Null } else { serde_json::from_slice(&self.body).unwrap_or_default() }
    }

    /// AWS tells its errors apart by type, and not by status.
    fn aws_type(&self) -> Option<String> {
        let body = self.error_body();
        let header = self.headers.get("x-amzn-errortype").and_then(|header| header.to_str().ok()?.split(':').next());
        Some(body["__type"].as_str().or(header)?.rsplit('#').next()?.trim_end_matches("Exception").to_owned())
    }

    fn aws_kind(&self) -> Option<ErrorKind> {
        Some(match self.aws_type()?.as_str() {
            "EntityNotFound" => ErrorKind::NotFound,
            "AlreadyExists" => ErrorKind::AlreadyExists,
            "ConcurrentModification" | "VersionMismatch" => ErrorKind::Conflict,
            "AccessDenied" => ErrorKind::Denied,
            "ExpiredToken"
            | "UnrecognizedClient"
            | "InvalidClientTokenId"
            | "InvalidSignature"
            | "IncompleteSignature"
            | "MissingAuthenticationToken" => ErrorKind::Unauthenticated,
            "Throttling" | "TooManyRequests" | "RequestLimitExceeded" => ErrorKind::Throttled,
            "OperationTimeout" | "InternalService" | "FederationSourceRetryable" => ErrorKind::Unavailable,
            _ => return None,
        })
    }

    /// A 404 about the schema or the table, rather than from a proxy or a wrong address. A bare `NotFoundException`
    /// is about something else, such as a missing metadata file.
    pub fn is_absent(&self) -> bool {
        if self.status != 404 {
            return self.aws_kind() == Some(ErrorKind::NotFound);
        }
        let body = self.error_body();
        let Some(kind) = body["error"]["type"].as_str().or(body["error_code"].as_str()) else {
            return body["error"].is_object();
        };
        let kind = kind.to_lowercase().replace('_', "");
        ["nosuch", "notfound", "doesnotexist"].iter().any(|words| kind.contains(words))
            && !["notfoundexception", "endpoint", "catalog", "metastore"].iter().any(|other| kind.starts_with(other))
            && !kind.contains("warehouse")
    }

    pub(super) fn is_throttled(&self) -> bool {
        self.status == 429 || self.aws_kind() == Some(ErrorKind::Throttled)
    }

    pub(super) fn asks_for_new_credentials(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 419) || self.aws_type().is_some_and(|kind| kind == "ExpiredToken")
    }

    /// The request may or may not have been carried out.
    pub(super) fn is_inconclusive(&self) -> bool {
        match self.aws_kind() {
            Some(kind) => kind == ErrorKind::Unavailable,
            None => self.status.is_server_error() && self.status != 501 || self.status == 408,
        }
    }

    /// The service's own words, on one line and without the credentials.
    pub fn quote(&self, said: &str) -> String {
        let said = self.sent.iter().fold(said.to_owned(), |said, secret| secret.scrub(&said));
        said.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_MESSAGE_CHARS).collect()
    }

    fn kind(&self) -> ErrorKind {
        self.aws_kind().unwrap_or(match self.status.as_u16() {
            401 | 419 => ErrorKind::Unauthenticated,
            403 => ErrorKind::Denied,
            404 if self.is_absent() => ErrorKind::NotFound,
            405 | 406 | 501 => ErrorKind::Unsupported,
            409 => ErrorKind::AlreadyExists,
            429 => ErrorKind::Throttled,
            400..=403 | 405..=499 => ErrorKind::Invalid,
            _ => ErrorKind::Unavailable,
        })
    }

    pub fn error(&self) -> Error {
        let (body, aws_type) = (self.error_body(), self.aws_type().map(|kind| format!("{kind}Exception")));
        let nested = ["type", "message"].map(|key| &body["error"][key]);
        let flat = ["error", "error_code", "error_description", "message", "Message"].map(|key| &body[key]);
        let known = nested.into_iter().chain(flat).filter_map(Value::as_str);
        let known: Vec<_> = aws_type.as_deref().into_iter().chain(known).collect();
        let said = if known.is_empty() { String::from_utf8_lossy(&self.body).into_owned() } else { known.join(": ") };
        let (address, path) = (self.url.origin().ascii_serialization(), self.url.path());
        let mut error = Error::new(self.kind(), format!("{} from {address}{path}: {}", self.status, self.quote(&said)));
        if matches!(error.kind, ErrorKind::Unauthenticated | ErrorKind::Denied) {
            error.message += &format!(" (credentials: {})", self.origin);
        }
        match error.kind {
            _ if said.contains("MissingOrInvalidRealm") => error.hint("Check the catalog's REALM."),
            ErrorKind::Unauthenticated => error.hint("Check the catalog's SECRET."),
            ErrorKind::Denied => error.hint("Check the catalog's SECRET, and what it has been granted."),
            ErrorKind::Throttled => error.hint("Try again later."),
            ErrorKind::Unavailable if self.is_inconclusive() => error.hint("The catalog is failing; try again later."),
            ErrorKind::Unavailable => error.hint("Check the catalog's address."),
            _ => error,
        }
    }
}
