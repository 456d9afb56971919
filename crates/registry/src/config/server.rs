//! The sections that only a server reads: `[auth]`, `[attach]` and `[server]`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use lakemoor_core::options::OptionType::{self, Count, Credential, List, Size, Text, Url};
use lakemoor_core::options::{Options, option};
use lakemoor_core::{Allowances, Caller, Result, SecretString};

use super::document::Entry;
use super::{options_in, required};
use crate::resolve_path;

#[derive(Clone, Debug, Default)]
pub struct AuthConfig {
    pub users: Vec<UserConfig>,
    pub oidc: Option<OidcConfig>,
}

#[derive(Clone, Debug)]
pub struct UserConfig {
    pub caller: Caller,
    pub token: Option<SecretString>,
    pub password_hash: Option<SecretString>,
}

#[derive(Clone, Debug)]
pub struct OidcConfig {
    pub issuer: String,
    pub audience: String,
    pub user_claim: String,
    pub roles_claim: String,
    pub ca_cert: Option<PathBuf>,
}

impl AuthConfig {
    pub(super) fn read(section: &Entry<'_>, base: &Path) -> Result<Self> {
        let mut auth = Self::default();
        for entry in section.table()? {
            match entry.key.as_str() {
                "users" => {
                    let blocks = entry.blocks().ok_or_else(|| entry.invalid("each user is an [[auth.users]] block"))?;
                    blocks.iter().try_for_each(|user| auth.add_user(user))?;
                }
                "oidc" => auth.oidc = Some(OidcConfig::read(&entry, base)?),
                key => {
                    let error = entry.invalid("unknown option").suggest(key, ["users", "oidc"]);
                    return Err(error.hint("The options are: users, oidc."));
                }
            }
        }
        Ok(auth)
    }

    fn add_user(&mut self, at: &Entry<'_>) -> Result<()> {
        let table = [
            option("name", Text),
            option("token", Credential),
            option("password_hash", Credential),
            option("roles", List),
            option("catalog_token", Credential),
        ];
        let options = options_in(at, &table)?;
        let name = required(at, &at.table()?, &["name"])?.text()?;
        let (token, password_hash) = (options.credential("token"), options.credential("password_hash"));
        if name.is_empty() || self.users.iter().any(|other| other.caller.name == name) {
            return Err(at.invalid(format!("the name \"{name}\" is empty, or another user's")));
        } else if token.is_none() && password_hash.is_none() {
            return Err(at.invalid(format!("user {name} needs a token or a password_hash")));
        } else if password_hash.as_ref().is_some_and(|hash| !hash.expose().starts_with("$argon2")) {
            let error = required(at, &at.table()?, &["password_hash"])?.invalid("it is not an Argon2 hash");
            return Err(error.hint("Make one with lakemoor hash-password."));
        } else if let Some(other) = self.users.iter().find(|other| token.is_some() && other.token == token) {
            return Err(at.invalid(format!("users {} and {name} have the same token", other.caller.name)));
        }
        let roles = options.list("roles").unwrap_or_default().to_vec();
        let caller = Caller { name, roles, bearer: options.credential("catalog_token"), is_local: false };
        self.users.push(UserConfig { caller, token, password_hash });
        Ok(())
    }
}

impl OidcConfig {
    fn read(at: &Entry<'_>, base: &Path) -> Result<Self> {
        let texts = ["audience", "user_claim", "roles_claim", "ca_cert"].map(|key| option(key, Text));
        let (options, entries) = (options_in(at, &[&[option("issuer", Url)], &texts[..]].concat())?, at.table()?);
        Ok(Self {
            // As it was typed, since a token must name it to the last slash.
            issuer: required(at, &entries, &["issuer"])?.text()?,
            audience: required(at, &entries, &["audience"])?.text()?,
            user_claim: options.string("user_claim").unwrap_or("sub".into()),
            roles_claim: options.string("roles_claim").unwrap_or("roles".into()),
            ca_cert: options.text("ca_cert").map(|path| resolve_path(base, path)),
        })
    }
}

pub(super) fn read_allowances(at: &Entry<'_>, base: &Path) -> Result<Allowances> {
    let options = options_in(at, &["allow_hosts", "server_credentials", "local_paths"].map(|key| option(key, List)))?;
    let (list, entries) = (|key| options.list(key).unwrap_or_default(), at.table()?);
    let entry = |key| required(at, &entries, &[key]).unwrap_or(at);
    let folder = |path: &String| {
        if path.trim().is_empty() {
            return Err(entry("local_paths").invalid("a folder's name is empty"));
        }
        let real = resolve_path(base, path).canonicalize();
        real.map_err(|error| entry("local_paths").invalid(format!("cannot use the folder {path}: {error}")))
    };
    let hosts = list("allow_hosts").iter().map(|host| host.parse()).collect::<Result<_>>();
    Ok(Allowances {
        hosts: hosts.map_err(|error| entry("allow_hosts").locate(error))?,
        server_credentials: list("server_credentials").to_vec(),
        local_paths: list("local_paths").iter().map(folder).collect::<Result<_>>()?,
    })
}

/// `[server]`.
#[derive(Clone, Debug)]
pub struct Limits {
    pub max_running: usize,
    pub max_running_per_user: usize,
    pub max_queued_per_user: usize,
    pub max_sessions_per_user: usize,
    pub max_connections: usize,
    pub max_result_rows: usize,
    pub max_statement_size: usize,
    pub max_scratch_size: usize,
    pub statement_timeout: Duration,
    pub client_timeout: Duration,
    pub session_idle_timeout: Duration,
    pub shutdown_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self::from_options(&Options::default())
    }
}

impl Limits {
    pub(super) fn read(at: &Entry<'_>) -> Result<Self> {
        let table = [
            option("max_running", Count),
            option("max_running_per_user", Count),
            option("max_queued_per_user", Count),
            option("max_sessions_per_user", Count),
            option("max_connections", Count),
            option("max_result_rows", Count),
            option("max_statement_size", Size),
            option("max_scratch_size", Size),
            option("statement_timeout", OptionType::Duration),
            option("client_timeout", OptionType::Duration),
            option("session_idle_timeout", OptionType::Duration),
            option("shutdown_timeout", OptionType::Duration),
        ];
        let options = options_in(at, &table)?;
        let is_zero = |entry: &&Entry<'_>| {
            entry.key != "shutdown_timeout" && options.duration(&entry.key) == Some(Duration::ZERO)
        };
        match at.table()?.iter().find(is_zero) {
            Some(entry) => Err(entry.invalid("it must be longer than 0").hint("For no limit, write \"1year\".")),
            None => Ok(Self::from_options(&options)),
        }
    }

    fn from_options(options: &Options) -> Self {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        let number = |key, default| options.number(key).unwrap_or(default);
        let time = |key, seconds| options.duration(key).unwrap_or(Duration::from_secs(seconds)).min(CENTURY);
        Self {
            max_running: number("max_running", 32),
            max_running_per_user: number("max_running_per_user", 8),
            max_queued_per_user: number("max_queued_per_user", 1000),
            max_sessions_per_user: number("max_sessions_per_user", 256),
            max_connections: number("max_connections", 4096),
            max_result_rows: number("max_result_rows", 1_000_000_000),
            max_statement_size: number("max_statement_size", 4 << 20),
            max_scratch_size: number("max_scratch_size", 1 << 30),
            statement_timeout: time("statement_timeout", 3600),
            client_timeout: time("client_timeout", 60),
            session_idle_timeout: time("session_idle_timeout", 3600),
            shutdown_timeout: time("shutdown_timeout", 30),
        }
    }
}
