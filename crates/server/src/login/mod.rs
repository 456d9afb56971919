//! From a token or a password to a user.

mod oidc;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use lakemoor_core::{Caller, Error, ErrorKind, Result, SecretString};
use lakemoor_engine::{Engine, User};
use lakemoor_registry::{AuthConfig, Limits, UserConfig};
use moka::sync::Cache;
use sha2::{Digest as _, Sha256};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

use self::oidc::Provider;
use crate::{Peer, Server};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MOST_DOUBLINGS: u32 = 4;
const FAILURES_COUNT_FOR: Duration = Duration::from_secs(60);
const LONGEST_WAIT_FOR_A_TURN: Duration = Duration::from_secs(10);
const REMEMBERED: u64 = 10_000;
/// Each takes 19 MiB and a core.
const HASHES_AT_ONCE: usize = 2;
const SHORT_TOKEN: usize = 16;

/// Looking a secret up by its digest takes no time that depends on how much of it was right.
type Digest = [u8; 32];

fn digest(parts: &[&str]) -> Digest {
    let add = |hash: Sha256, part: &&str| hash.chain_update(part.len().to_le_bytes()).chain_update(part);
    parts.iter().fold(Sha256::new(), add).finalize().into()
}

pub fn hash_password(password: &SecretString) -> Result<String> {
    Argon2::default().hash_password(password.expose().as_bytes()).map(|hash| hash.to_string()).map_err(Error::internal)
}

fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unauthenticated, message)
}

pub struct Credential {
    /// A token needs none.
    pub name: Option<String>,
    pub secret: SecretString,
}

impl Credential {
    pub fn of(headers: &http::HeaderMap) -> Result<Self> {
        let parse = || {
            let (scheme, value) = headers.get(http::header::AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
            if scheme.eq_ignore_ascii_case("bearer") {
                return Some(Self { name: None, secret: value.trim().into() });
            }
            let pair =
                String::from_utf8(BASE64_STANDARD_NO_PAD.decode(value.trim().trim_end_matches('=')).ok()?).ok()?;
            let (name, password) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
            Some(Self { name: Some(name.to_owned()), secret: password.into() })
        };
        parse().ok_or_else(|| refused("the request has no token").hint("Send the header Authorization: Bearer TOKEN."))
    }
}

#[derive(Clone)]
pub struct Login {
    pub user: Arc<User>,
    expires_at: Option<SystemTime>,
}

impl Login {
    pub fn check_current(&self) -> Result<()> {
        match self.expires_at.is_some_and(|end| end <= SystemTime::now()) {
            true => Err(refused("login failed: the token has expired").hint("Get a new one.")),
            false => Ok(()),
        }
    }
}

pub struct Logins {
    engine: Arc<Engine>,
    /// The configured users, each with their password's hash.
    users: HashMap<String, (Login, Option<SecretString>)>,
    tokens: HashMap<Digest, Login>,
    provider: Option<Provider>,
    /// OIDC tokens and passwords that were found good, since checking them is slow.
    verified: Cache<Digest, Login>,
    /// The tokens that Flight's handshake gave out.
    issued: Cache<Digest, Login>,
    failures: Cache<IpAddr, Arc<AtomicU32>>,
    turns: Cache<Digest, Arc<Mutex<()>>>,
    hashing: Semaphore,
}

impl Logins {
    pub fn new(
        engine: Arc<Engine>,
        auth: AuthConfig,
        admin_token: Option<SecretString>,
        limits: &Limits,
    ) -> Result<Self> {
        let admin = Caller { bearer: None, is_local: false, ..Caller::local() };
        let admin = admin_token.map(|token| UserConfig { caller: admin, token: Some(token), password_hash: None });
        let (mut users, mut tokens) = (HashMap::new(), HashMap::new());
        for UserConfig { caller, token, password_hash } in auth.users.into_iter().chain(admin) {
            let (name, login) = (caller.name.clone(), Login { user: engine.admit(caller), expires_at: None });
            let is_argon2 = |hash: &SecretString| {
                PasswordHash::new(hash.expose())
                    .is_ok_and(|hash| hash.algorithm.starts_with("argon2") && hash.hash.is_some())
            };
            if !password_hash.iter().all(is_argon2) {
                return Err(Error::invalid(format!("the password_hash of user {name} is not an Argon2 hash"))
                    .hint("Make one with lakemoor hash-password."));
            } else if token.as_ref().is_some_and(|token| token.expose().len() < SHORT_TOKEN) {
                tracing::warn!(user = name, "a token of fewer than {SHORT_TOKEN} characters can be guessed");
            }
            let is_repeated =
                token.is_some_and(|token| tokens.insert(digest(&[token.expose()]), login.clone()).is_some());
            if users.insert(name, (login, password_hash)).is_some() || is_repeated {
                return Err(Error::invalid(
                    "LAKEMOOR_ADMIN_TOKEN is set, and [[auth.users]] has that token or a user admin",
                )
                .hint("Keep one of them."));
            }
        }
        Ok(Self {
            engine,
            users,
            tokens,
            provider: auth.oidc.map(Provider::new).transpose()?,
            verified: Cache::builder().max_capacity(REMEMBERED).time_to_live(oidc::KEYS_LAST).build(),
            issued: Cache::builder().time_to_idle(limits.session_idle_timeout).max_capacity(10 * REMEMBERED).build(),
            failures: Cache::builder().max_capacity(REMEMBERED).time_to_idle(FAILURES_COUNT_FOR).build(),
            turns: Cache::builder().max_capacity(REMEMBERED).time_to_idle(FAILURES_COUNT_FOR).build(),
            hashing: Semaphore::new(HASHES_AT_ONCE),
        })
    }

    /// A token that stands for this login, for as long as it is used. An OIDC token stands for itself.
    pub fn issue(&self, login: Login) -> String {
        if let Some(own) = login.expires_at.and(login.user.caller.bearer.as_ref()) {
            return own.expose().to_owned();
        }
        let token = crate::random_id();
        self.issued.insert(digest(&[&token]), login);
        token
    }

    /// The caches drop what has expired only when they are asked to.
    pub fn sweep(&self) {
        self.verified.run_pending_tasks();
        self.issued.run_pending_tasks();
    }

    /// `None` if it is no token at all.
    async fn by_token(&self, Credential { name, secret }: &Credential) -> Option<Result<Login>> {
        let key = digest(&[secret.expose()]);
        let is_theirs = |login: &Login| name.as_ref().is_none_or(|name| *name == login.user.caller.name);
        let known = self.tokens.get(&key).cloned().or_else(|| self.issued.get(&key)).filter(is_theirs);
        let epoch = self.provider.as_ref().map_or(0, Provider::epoch);
        let key = digest(&[secret.expose(), &epoch.to_string()]);
        let login = match known.or_else(|| self.verified.get(&key)) {
            Some(login) => Ok(login),
            None => self.provider.as_ref()?.verify(secret).await?.and_then(|(caller, expires_at)| {
                if self.users.contains_key(&caller.name) {
                    return Err(refused(format!(
                        "login failed: the token names {}, who is a configured user",
                        caller.name
                    )));
                }
                Ok(self
                    .verified
                    .get_with(key, || Login { user: self.engine.admit(caller), expires_at: Some(expires_at) }))
            }),
        };
        Some(login.and_then(|login| login.check_current().map(|()| login)))
    }

    async fn by_password(&self, name: &str, password: &SecretString) -> Option<Login> {
        let (login, Some(hash)) = self.users.get(name)?.clone() else { return None };
        let (_permit, password) = (self.hashing.acquire().await.ok()?, password.clone());
        let verify = move || {
            let hash = PasswordHash::new(hash.expose()).ok()?;
            Argon2::default().verify_password(password.expose().as_bytes(), &hash).ok()
        };
        tokio::task::spawn_blocking(verify).await.ok()?.map(|()| login)
    }
}

impl Server {
    pub(crate) async fn log_in(self: &Arc<Self>, peer: Peer, credential: Credential) -> Result<Login> {
        let (logins, started) = (&self.logins, Instant::now());
        let wrong = || refused("login failed: the token, the user or the password is wrong");
        let (name, password) = match (logins.by_token(&credential).await, credential) {
            (Some(Err(error)), _) if error.kind == ErrorKind::Unauthenticated => {
                return self.fail(peer, error, started).await;
            }
            (Some(outcome), _) => return outcome,
            (None, Credential { name: None, .. }) => return self.fail(peer, wrong(), started).await,
            (None, Credential { name: Some(name), secret }) => (name, secret),
        };
        let address = peer.address.ip().to_string();
        let key = digest(&[&address, &name, password.expose()]);
        // Even a remembered password waits its turn, or a quick answer would mark a right guess.
        let turn = logins.turns.get_with(digest(&[&address, &name]), Arc::default).lock_owned();
        let turn = timeout(LONGEST_WAIT_FOR_A_TURN, turn).await.map_err(|_| {
            Error::new(ErrorKind::Throttled, "too many logins for this user have failed").hint("Try again in a minute.")
        })?;
        // In a task, so that hanging up does not end the delay.
        let server = self.clone();
        let attempt = tokio::spawn(async move {
            let (_turn, started, logins) = (turn, Instant::now(), &server.logins);
            if let Some(login) = logins.verified.get(&key) {
                return Ok(login);
            }
            match logins.by_password(&name, &password).await {
                Some(login) => Ok(logins.verified.get_with(key, || login)),
                None => server.fail(peer, wrong(), started).await,
            }
        });
        attempt.await.map_err(Error::internal)?
    }

    /// The delay counts from `started`, which hides how long the check took. No name is logged: it may be a password.
    async fn fail(&self, peer: Peer, error: Error, started: Instant) -> Result<Login> {
        let earlier = self.logins.failures.get_with(peer.address.ip(), Arc::default).fetch_add(1, Relaxed);
        self.metrics.failed_logins.inc();
        tracing::warn!(client = %peer.address, protocol = peer.protocol.name(), "{}", error.message);
        sleep_until(started + FIRST_DELAY * (1 << earlier.min(MOST_DOUBLINGS))).await;
        Err(error)
    }
}
