use std::sync::OnceLock;

use lakemoor_catalog::{OAuth2, RestAuth};
use lakemoor_core::options::OptionType::{Credential, Text, Url};
use lakemoor_core::options::{OptionSpec, Options, option};
use lakemoor_core::{Error, Notify, Result};
use lakemoor_storage::{MetadataCache, S3Settings, Storage};

use crate::s3_options;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretKind {
    Bearer,
    Basic,
    OAuth2,
    Aws,
    S3,
}

impl SecretKind {
    pub const ALL: &[(&str, Self)] = &[
        ("bearer", Self::Bearer),
        ("basic", Self::Basic),
        ("oauth2", Self::OAuth2),
        ("aws", Self::Aws),
        ("s3", Self::S3),
    ];

    pub fn named(name: &str) -> Result<Self> {
        crate::kind_named("secret", name, Self::ALL, &["azure", "oss", "adls", "gcs"])
    }

    pub fn name(self) -> &'static str {
        crate::name_of_kind(self, Self::ALL)
    }

    pub fn options(self) -> Vec<OptionSpec> {
        match self {
            Self::Bearer => vec![option("token", Credential)],
            Self::Basic => vec![option("username", Text), option("password", Credential)],
            Self::OAuth2 => vec![
                option("client_id", Text),
                option("client_secret", Credential),
                option("token_url", Url),
                option("oauth2_scope", Text),
            ],
            Self::Aws => vec![
                option("access_key_id", Credential),
                option("secret_access_key", Credential),
                option("session_token", Credential),
                option("region", Text),
                option("profile", Text),
                option("role_arn", Text),
                option("external_id", Credential),
            ],
            Self::S3 => [s3_options::BLOCK, &[option("scope", Text)]].concat(),
        }
    }
}

/// A named credential. Its bytes are zeroized when the last user drops it.
#[derive(Debug)]
pub struct Secret {
    pub name: String,
    pub kind: SecretKind,
    /// Where it may be sent, or for storage, the paths that it serves.
    pub scope: Option<String>,
    pub(crate) rest_auth: RestAuth,
    pub(crate) s3: S3Settings,
    storage: OnceLock<Storage>,
}

impl Secret {
    pub fn new(name: String, kind: SecretKind, options: &Options) -> Result<Self> {
        let required = |key: &str| {
            let value = options.secret(key).filter(|value| !value.expose().is_empty()).cloned();
            value
                .ok_or_else(|| Error::invalid(format!("a secret of type {} needs {}", kind.name(), key.to_uppercase())))
        };
        let rest_auth = match kind {
            SecretKind::Bearer => RestAuth::Bearer(required("token")?),
            SecretKind::Basic => {
                RestAuth::Basic { username: required("username")?.expose().into(), password: required("password")? }
            }
            SecretKind::OAuth2 => RestAuth::OAuth2(OAuth2 {
                client_id: required("client_id")?.expose().into(),
                client_secret: required("client_secret")?,
                token_url: options.string("token_url"),
                scope: options.string("oauth2_scope"),
            }),
            SecretKind::Aws | SecretKind::S3 => RestAuth::None,
        };
        let s3 = match kind {
            SecretKind::Aws => S3Settings {
                access_key: options.secret("access_key_id").cloned(),
                secret_key: options.secret("secret_access_key").cloned(),
                profile: options.string("profile"),
                ..s3_options::settings(options, "")
            },
            _ => s3_options::settings(options, ""),
        };
        Ok(Self { name, kind, scope: options.string("scope"), rest_auth, s3, storage: OnceLock::new() })
    }

    /// For a path outside any catalog: how much of it this secret's scope covers, if it does.
    pub fn covers(&self, location: &str) -> Option<usize> {
        let path = |location: &'_ str| {
            location
                .split_once("://")
                .filter(|(scheme, _)| scheme.starts_with("s3"))
                .map(|(_, path)| format!("{}/", path.trim_end_matches('/')))
        };
        let location = path(location).filter(|_| self.kind == SecretKind::S3)?;
        let Some(scope) = &self.scope else { return Some(0) };
        // A scope ends at a slash, so that s3://lake does not cover s3://lake-other.
        path(scope).filter(|scope| scope == "/" || location.starts_with(scope)).map(|scope| scope.len())
    }

    pub fn storage(&self, cache: &MetadataCache, notify: &Notify) -> &Storage {
        self.storage.get_or_init(|| {
            s3_options::warn_of_half_a_pair(&self.s3, &format!("secret {}", self.name), notify);
            Storage::new(self.s3.clone(), cache.clone())
        })
    }
}
