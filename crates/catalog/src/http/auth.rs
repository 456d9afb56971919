//! Requests with credentials: each kind of them, their renewal and their scope.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Guard, Journal, Lease, Renewing, Result, Scope, SecretString};
use lakemoor_storage::{AwsCredentials, TokenSource};
use reqwest::header::{AUTHORIZATION, HeaderName};
use reqwest::{Client, Request, RequestBuilder};
use serde::Deserialize;

use super::{Clients, Reply, SigV4, TlsFiles, copy_of};

#[derive(Clone, Debug, Default)]
pub enum Auth {
    #[default]
    None,
    /// Forwarded as it is, and never renewed.
    Bearer(SecretString),
    Basic {
        username: String,
        password: SecretString,
    },
    OAuth2(OAuth2),
    /// Bearer tokens that something else renews.
    Tokens(Arc<dyn TokenSource>),
    SigV4(SigV4),
}

/// The client-credentials grant.
#[derive(Clone, Debug)]
pub struct OAuth2 {
    pub client_id: String,
    pub client_secret: SecretString,
    /// `None` means an Iceberg REST catalog's own, deprecated, endpoint.
    pub token_url: Option<String>,
    pub scope: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ClientSettings {
    pub auth: Auth,
    /// Where the credentials come from, in words.
    pub origin: String,
    /// Where they may be sent. `None` means anywhere.
    pub scope: Option<Scope>,
    pub tls: TlsFiles,
    pub guard: Guard,
    /// For every request, a token's too.
    pub headers: Vec<(&'static str, String)>,
}

/// A service, and who we are to it.
#[derive(Debug)]
pub struct Service {
    settings: ClientSettings,
    clients: Clients,
    url: String,
    token: Renewing<SecretString>,
}

pub(super) fn unsendable() -> Error {
    Error::invalid("the token holds a character that an HTTP header cannot carry").hint("Look for a line break in it.")
}

fn build(request: RequestBuilder) -> Result<Request> {
    request.build().map_err(|error| match std::error::Error::source(&error) {
        Some(cause) if cause.is::<url::ParseError>() => Error::invalid(format!("an address is not valid: {cause}")),
        _ => unsendable(),
    })
}

/// `origin` says where the credentials came from. Of a reply that succeeds, the journal gets only the size.
async fn recorded(request: &Request, origin: String, sent: impl Future<Output = Result<Reply>>) -> Result<Reply> {
    let started = Instant::now();
    let outcome = sent.await.map(|reply| Reply { origin, ..reply });
    Journal::record(started, || {
        let action = request.headers().get("x-amz-target").and_then(|action| action.to_str().ok());
        let said = outcome.as_ref().map_err(Error::clone).and_then(|reply| match reply.status.as_u16() {
            200..300 | 304 => Ok(format!("{}, {} bytes", reply.status, reply.body.len())),
            _ => Err(reply.error()),
        });
        (format!("{} {}", action.unwrap_or(request.method().as_str()), request.url()), said)
    });
    outcome
}

impl Service {
    pub fn new(settings: &ClientSettings, url: &str) -> Result<Arc<Self>> {
        let header = |(name, value): &(&'static str, String)| {
            let value =
                value.parse().map_err(|_| Error::invalid(format!("the value for the header {name} is not valid")))?;
            Ok((HeaderName::from_static(name), value))
        };
        let headers = settings.headers.iter().map(header).collect::<Result<_>>()?;
        let clients = Clients::new(settings.tls.clone(), headers, settings.guard.clone())?;
        Ok(Arc::new(Self { settings: settings.clone(), clients, url: url.to_owned(), token: Renewing::new(None) }))
    }

    /// Only for building requests.
    pub fn client(&self) -> &Client {
        &self.clients.plain
    }

    pub async fn get(&self, url: &str) -> Result<Reply> {
        self.send(self.client().get(url), true).await
    }

    /// A request that is not `repeatable` is sent again only if it was certainly not carried out.
    pub async fn send(&self, request: RequestBuilder, repeatable: bool) -> Result<Reply> {
        self.send_as(None, request, repeatable).await
    }

    /// With `token` in place of the service's own credentials, for as long as it is accepted.
    pub async fn send_as(
        &self,
        token: Option<&SecretString>,
        request: RequestBuilder,
        repeatable: bool,
    ) -> Result<Reply> {
        self.dispatch(&self.settings.auth, token, &build(request)?, repeatable).await
    }

    /// Signed for another region than the service's own.
    pub async fn send_to_region(&self, region: &str, request: RequestBuilder, repeatable: bool) -> Result<Reply> {
        let auth = match &self.settings.auth {
            Auth::SigV4(signer) => Auth::SigV4(SigV4 { region: region.to_owned(), ..signer.clone() }),
            other => other.clone(),
        };
        self.dispatch(&auth, None, &build(request)?, repeatable).await
    }

    async fn dispatch(
        &self,
        auth: &Auth,
        token: Option<&SecretString>,
        request: &Request,
        repeatable: bool,
    ) -> Result<Reply> {
        let url = request.url();
        self.settings.scope.iter().try_for_each(|scope| scope.check(url.as_str()))?;
        if self.url.starts_with("https://") && url.scheme() != "https" {
            let origin = url.origin().ascii_serialization();
            return Err(Error::invalid(format!("the catalog sends its clients on to {origin}, without TLS")));
        }
        if let Some(token) = token {
            let sent = Box::pin(self.with_bearer(token, request, repeatable));
            let reply = recorded(request, "the table's own token".into(), sent).await?;
            if !reply.asks_for_new_credentials() {
                return Ok(reply);
            }
        }
        let region =
            if let Auth::SigV4(signer) = auth { format!(", in region {}", signer.region) } else { String::new() };
        let origin = format!("{}{region}", self.settings.origin);
        recorded(request, origin, Box::pin(self.authenticated(auth, request, repeatable))).await
    }

    async fn authenticated(&self, auth: &Auth, request: &Request, repeatable: bool) -> Result<Reply> {
        match auth {
            Auth::None => self.clients.send(request, repeatable).await,
            Auth::Bearer(token) => self.with_bearer(token, request, repeatable).await,
            Auth::Tokens(tokens) => self.with_bearer(&tokens.token().await?, request, repeatable).await,
            Auth::Basic { username, password } => {
                let request = build(self.rebuild(request)?.basic_auth(username, Some(password.expose())))?;
                let header = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok());
                let encoded = header.unwrap_or_default().trim_start_matches("Basic ").into();
                Ok(self.clients.send(&request, repeatable).await?.hiding([encoded, password.clone()]))
            }
            Auth::OAuth2(oauth) => {
                let token = self.token.get(self.grant(oauth)).await?;
                let reply = self.with_bearer(&token.value, request, repeatable).await?;
                if !reply.asks_for_new_credentials() {
                    return Ok(reply);
                }
                self.token.reject(&token).await;
                self.with_bearer(&self.token.get(self.grant(oauth)).await?.value, request, repeatable).await
            }
            Auth::SigV4(signer) => {
                signer.credentials.check_target(Some(request.url().as_str()))?;
                let mut may_renew = true;
                loop {
                    let (keys, mut signed) = (signer.credentials.lease().await?, copy_of(request)?);
                    signer.sign(&mut signed, &keys.value)?;
                    let reply = self.clients.send(&signed, repeatable).await?;
                    if !(may_renew && reply.asks_for_new_credentials() && signer.credentials.reject(&keys).await) {
                        return Ok(reply.hiding(AwsCredentials::secrets_of(&keys.value)));
                    }
                    may_renew = false;
                }
            }
        }
    }

    fn rebuild(&self, request: &Request) -> Result<RequestBuilder> {
        Ok(RequestBuilder::from_parts(self.client().clone(), copy_of(request)?))
    }

    async fn with_bearer(&self, token: &SecretString, request: &Request, repeatable: bool) -> Result<Reply> {
        let request = build(self.rebuild(request)?.bearer_auth(token.expose()))?;
        Ok(self.clients.send(&request, repeatable).await?.hiding([token.clone()]))
    }

    async fn grant(&self, oauth: &OAuth2) -> Result<Lease<SecretString>> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: String,
            /// A number, or from some providers a string.
            #[serde(default)]
            expires_in: serde_json::Value,
        }
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", &oauth.client_id),
            ("client_secret", oauth.client_secret.expose()),
            ("scope", oauth.scope.as_deref().unwrap_or("catalog")),
        ];
        let url = oauth.token_url.clone().unwrap_or_else(|| format!("{}/v1/oauth/tokens", self.url));
        let asked_at = SystemTime::now();
        let granted = async {
            let encoded: String =
                url::form_urlencoded::byte_serialize(oauth.client_secret.expose().as_bytes()).collect();
            let reply = self.clients.send(&build(self.client().post(url).form(&form))?, true).await?;
            let reply = Reply {
                origin: self.settings.origin.clone(),
                ..reply.hiding([oauth.client_secret.clone(), encoded.into()])
            };
            reply.json::<Granted>().map_err(|error| match reply.status.as_u16() {
                400 | 401 | 403 => Error::new(ErrorKind::Unauthenticated, error.message)
                    .hint("Check the secret's CLIENT_ID, CLIENT_SECRET and OAUTH2_SCOPE."),
                404 => {
                    Error::invalid(error.message).hint("Check the catalog's URL and REALM, or the secret's TOKEN_URL.")
                }
                _ => error,
            })
        };
        let granted = granted
            .await
            .map_err(|error| error.context(format!("cannot get an OAuth2 token for client {}", oauth.client_id)))?;
        let seconds = granted.expires_in.as_u64().or_else(|| granted.expires_in.as_str()?.parse().ok());
        let expires_at = seconds.and_then(|seconds| asked_at.checked_add(Duration::from_secs(seconds)));
        Ok(Lease::new(granted.access_token.into(), expires_at))
    }
}

/// For a service whose token also opens its files.
#[async_trait]
impl TokenSource for Service {
    async fn token(&self) -> Result<SecretString> {
        match &self.settings.auth {
            Auth::Bearer(token) => Ok(token.clone()),
            Auth::Tokens(tokens) => tokens.token().await,
            Auth::OAuth2(oauth) => Ok(self.token.get(self.grant(oauth)).await?.value.clone()),
            _ => Err(Error::invalid("the catalog's secret gives no token")),
        }
    }
}
