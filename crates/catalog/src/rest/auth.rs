use std::time::{Duration, SystemTime};

use lakemoor_core::{Lease, Renewing, Result, SecretString};
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;

use super::http::{self, Reply};

#[derive(Clone, Debug)]
pub enum RestAuth {
    None,
    /// Forwarded as it is, and never renewed.
    Bearer(SecretString),
    Basic {
        username: String,
        password: SecretString,
    },
    OAuth2(OAuth2),
}

/// The client-credentials grant.
#[derive(Clone, Debug)]
pub struct OAuth2 {
    pub client_id: String,
    pub client_secret: SecretString,
    /// `None` means the catalog's own, deprecated, endpoint.
    pub token_url: Option<String>,
    pub scope: Option<String>,
}

#[derive(Debug)]
pub struct Authenticator {
    auth: RestAuth,
    client: Client,
    built_in_token_url: String,
    token: Renewing<SecretString>,
}

impl Authenticator {
    pub fn new(auth: RestAuth, client: Client, catalog_url: &str) -> Self {
        Self { auth, client, built_in_token_url: format!("{catalog_url}/v1/oauth/tokens"), token: Renewing::new(None) }
    }

    pub async fn send(&self, request: impl Fn(&Client) -> RequestBuilder, repeatable: bool) -> Result<Reply> {
        match &self.auth {
            RestAuth::None => http::send(|| request(&self.client), repeatable).await,
            RestAuth::Bearer(token) => self.send_as(token, &request, repeatable).await,
            RestAuth::Basic { username, password } => {
                let signed = || request(&self.client).basic_auth(username, Some(password.expose()));
                let encoded = signed().build().ok().and_then(|request| {
                    Some(
                        request
                            .headers()
                            .get(reqwest::header::AUTHORIZATION)?
                            .to_str()
                            .ok()?
                            .strip_prefix("Basic ")?
                            .into(),
                    )
                });
                let mut reply = http::send(signed, repeatable).await?;
                reply.sent.extend(encoded.into_iter().chain([password.clone()]));
                Ok(reply)
            }
            RestAuth::OAuth2(oauth) => {
                let token = self.token.get(self.grant(oauth)).await?;
                let reply = self.send_as(&token.value, &request, repeatable).await?;
                if !matches!(reply.status.as_u16(), 401 | 419) {
                    return Ok(reply);
                }
                self.token.reject(&token).await;
                self.send_as(&self.token.get(self.grant(oauth)).await?.value, &request, repeatable).await
            }
        }
    }

    pub async fn send_as(
        &self,
        token: &SecretString,
        request: impl Fn(&Client) -> RequestBuilder,
        repeatable: bool,
    ) -> Result<Reply> {
        let mut reply = http::send(|| request(&self.client).bearer_auth(token.expose()), repeatable).await?;
        reply.sent.push(token.clone());
        Ok(reply)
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
        let url = oauth.token_url.as_ref().unwrap_or(&self.built_in_token_url);
        let asked_at = SystemTime::now();
        let granted = async {
            let mut reply = http::send(|| self.client.post(url).form(&form), true).await?;
            let encoded: String =
                url::form_urlencoded::byte_serialize(oauth.client_secret.expose().as_bytes()).collect();
            reply.sent.extend([oauth.client_secret.clone(), encoded.into()]);
            reply.json::<Granted>()
        };
        let granted = granted
            .await
            .map_err(|error| error.context(format!("cannot get an OAuth2 token for client {}", oauth.client_id)))?;
        let seconds = granted.expires_in.as_u64().or_else(|| granted.expires_in.as_str()?.parse().ok());
        Ok(Lease::new(
            granted.access_token.into(),
            seconds.and_then(|seconds| asked_at.checked_add(Duration::from_secs(seconds))),
        ))
    }
}
