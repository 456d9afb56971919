//! Tokens that an OpenID provider signed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use jsonwebtoken::errors::ErrorKind as Flaw;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use lakemoor_core::{Caller, Error, ErrorKind, Result, SecretString, describe_causes};
use lakemoor_registry::OidcConfig;
use parking_lot::Mutex;
use serde_json::Value;
use url::{Host, Url};

use super::refused;

pub const KEYS_LAST: Duration = Duration::from_secs(600);
/// Anyone can send a token with an unknown key.
const LEAST_PAUSE: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// For `nbf`. An expiry has none.
const LEEWAY_SECONDS: u64 = 60;

/// Each with its id.
type Keys = Arc<Vec<(Option<String>, DecodingKey)>>;

pub struct Provider {
    config: OidcConfig,
    client: reqwest::Client,
    keys: Mutex<Option<(Instant, Keys)>>,
    withdrawals: AtomicU64,
    last_attempt: tokio::sync::Mutex<Option<(Instant, Result<Keys>)>>,
}

fn check_is_secure(url: &str) -> Result<()> {
    let is_secure = |url: Url| match url.host() {
        _ if url.scheme() == "https" => true,
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    match Url::parse(url).is_ok_and(is_secure) {
        true => Ok(()),
        false => {
            Err(Error::invalid(format!("the OIDC address {url} must use https, or anyone on the way could log in")))
        }
    }
}

/// A dot leads into an object, unless the claim's own name holds it.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |within, step| &within[step]))
}

impl Provider {
    pub fn new(config: OidcConfig) -> Result<Self> {
        check_is_secure(&config.issuer)?;
        let mut client =
            reqwest::Client::builder().timeout(REQUEST_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        if let Some(path) = &config.ca_cert {
            let authorities = std::fs::read(path).ok().and_then(|pem| reqwest::Certificate::from_pem_bundle(&pem).ok());
            let missing = || Error::invalid(format!("{} is missing, or holds no PEM certificate", path.display()));
            client = client.tls_certs_merge(authorities.filter(|all| !all.is_empty()).ok_or_else(missing)?);
        }
        let client = client.build().map_err(Error::internal)?;
        Ok(Self {
            config,
            client,
            keys: Mutex::default(),
            withdrawals: AtomicU64::new(0),
            last_attempt: Default::default(),
        })
    }

    /// Changes when the issuer withdraws a key, so that what was verified before is verified again.
    pub fn epoch(&self) -> u64 {
        self.withdrawals.load(Relaxed)
    }

    /// The caller and the token's expiry. `None` if it is not a signed JWT.
    pub async fn verify(&self, token: &SecretString) -> Option<Result<(Caller, SystemTime)>> {
        let header = jsonwebtoken::decode_header(token.expose()).ok()?;
        let invalid = |why: &str| refused(format!("login failed: the token {why}"));
        let verified = async {
            let mut validation = Validation::new(header.alg);
            validation.set_issuer(&[&self.config.issuer]);
            validation.set_audience(&[&self.config.audience]);
            validation.set_required_spec_claims(&["exp", "iss", "aud"]);
            (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
            let keys = self.keys(&header.kid).await?;
            let attempts = keys.iter().filter(|(id, _)| header.kid.is_none() || *id == header.kid);
            let mut attempts = attempts.map(|(_, key)| jsonwebtoken::decode::<Value>(token.expose(), key, &validation));
            let claims = attempts.find_map(|attempt| match attempt.map_err(jsonwebtoken::errors::Error::into_kind) {
                Ok(decoded) => Some(Ok(decoded.claims)),
                Err(Flaw::ExpiredSignature) => Some(Err(invalid("has expired").hint("Get a new one."))),
                Err(Flaw::ImmatureSignature) => Some(Err(invalid("is not valid yet"))),
                Err(Flaw::InvalidAudience) => Some(Err(invalid("is for another audience"))),
                Err(Flaw::InvalidIssuer) => Some(Err(invalid("is from another issuer"))),
                Err(Flaw::MissingRequiredClaim(name)) => Some(Err(invalid(&format!("lacks the claim {name}")))),
                Err(_) => None,
            });
            let claims = claims.unwrap_or_else(|| Err(invalid("is not signed by a key of the issuer")))?;
            let name = claim(&claims, &self.config.user_claim).as_str().filter(|name| !name.is_empty());
            let name = name.ok_or_else(|| invalid(&format!("lacks the claim {}", self.config.user_claim)))?.to_owned();
            let roles = claim(&claims, &self.config.roles_claim);
            let roles = roles.as_array().map_or(std::slice::from_ref(roles), Vec::as_slice);
            let roles = roles.iter().filter_map(|role| role.as_str().map(str::to_owned)).collect();
            let expiry = claims["exp"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let expiry = expiry.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
            let caller = Caller { name, roles, bearer: Some(token.clone()), is_local: false };
            Ok((caller, expiry.ok_or_else(|| invalid("has no valid expiry"))?))
        };
        Some(verified.await)
    }

    async fn keys(&self, wanted: &Option<String>) -> Result<Keys> {
        let held = self.keys.lock().clone().filter(|(fetched, _)| fetched.elapsed() < KEYS_LAST);
        if let Some((_, keys)) = held.filter(|(_, keys)| wanted.is_none() || keys.iter().any(|(id, _)| id == wanted)) {
            return Ok(keys);
        }
        let mut last = self.last_attempt.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(at, _)| at.elapsed() < LEAST_PAUSE) {
            return outcome.clone();
        }
        let fetched = self.fetch().await.map_err(|error| {
            tracing::error!(issuer = self.config.issuer, cause = error.message, "cannot fetch the issuer's keys");
            Error::new(ErrorKind::Unavailable, "the token cannot be checked, since its issuer's keys cannot be fetched")
                .hint("The server's log says why.")
        });
        if let Ok(keys) = &fetched
            && let Some((_, old)) = self.keys.lock().replace((Instant::now(), keys.clone()))
            && !old.iter().all(|(id, _)| keys.iter().any(|(other, _)| other == id))
        {
            self.withdrawals.fetch_add(1, Relaxed);
        }
        last.insert((Instant::now(), fetched)).1.clone()
    }

    async fn fetch(&self) -> Result<Keys> {
        let issuer = self.config.issuer.trim_end_matches('/');
        let discovery = self.get(&format!("{issuer}/.well-known/openid-configuration")).await?;
        let url = discovery["jwks_uri"].as_str().ok_or_else(|| Error::corrupt("its configuration has no jwks_uri"))?;
        let usable = |key: &Value| {
            let key: Jwk = serde_json::from_value(key.clone()).ok()?;
            let signs = key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature);
            // Whoever can read a published HMAC key can sign with it.
            let decoding =
                DecodingKey::from_jwk(&key).ok().filter(|key| signs && key.family() != AlgorithmFamily::Hmac)?;
            Some((key.common.key_id, decoding))
        };
        Ok(Arc::new(self.get(url).await?["keys"].as_array().into_iter().flatten().filter_map(usable).collect()))
    }

    async fn get(&self, url: &str) -> Result<Value> {
        check_is_secure(url)?;
        let reply = async { self.client.get(url).send().await?.error_for_status()?.json().await };
        reply.await.map_err(|error: reqwest::Error| Error::new(ErrorKind::Unreachable, describe_causes(&error)))
    }
}
