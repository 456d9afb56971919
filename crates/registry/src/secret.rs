use std::path::Path;
use std::sync::OnceLock;

use lakemoor_catalog::{Auth, OAuth2};
use lakemoor_core::options::OptionType::{Credential, List, Text, Url};
use lakemoor_core::options::{OptionSpec, Options, option};
use lakemoor_core::{Caller, Error, Guard, Notify, Result, Scope};
use lakemoor_storage::{Cloud, MetadataCache, Source, Storage, StorageSettings};

use crate::storage_options::{self, Block, Reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretKind {
    Bearer,
    Basic,
    OAuth2,
    Aws,
    Azure,
    S3,
    Oss,
    Adls,
    Gcs,
}

impl SecretKind {
    pub const ALL: &[(&str, Self)] = &[
        ("bearer", Self::Bearer),
        ("basic", Self::Basic),
        ("oauth2", Self::OAuth2),
        ("aws", Self::Aws),
        ("azure", Self::Azure),
        ("s3", Self::S3),
        ("oss", Self::Oss),
        ("adls", Self::Adls),
        ("gcs", Self::Gcs),
    ];

    pub fn named(name: &str) -> Result<Self> {
        crate::kind_named("secret", name, Self::ALL)
    }

    pub fn name(self) -> &'static str {
        crate::name_of_kind(self, Self::ALL)
    }

    pub fn options(self) -> Vec<OptionSpec> {
        let own: &[OptionSpec] = match self {
            Self::Bearer => &[option("token", Credential)],
            Self::Basic => &[option("username", Text), option("password", Credential)],
            Self::OAuth2 => &[
                option("client_id", Text),
                option("client_secret", Credential),
                option("token_url", Url),
                option("oauth2_scope", Text),
            ],
            Self::Aws => &[
                option("access_key_id", Credential),
                option("secret_access_key", Credential),
                option("session_token", Credential),
                option("region", Text),
                option("profile", Text),
                option("role_arn", Text),
                option("external_id", Credential),
            ],
            Self::Azure => &[option("tenant_id", Text), option("client_id", Text), option("client_secret", Credential)],
            Self::S3 | Self::Oss | Self::Adls | Self::Gcs => &[option("scope", List)],
        };
        [self.block().map_or(&[][..], |block| block.keys), own].concat()
    }

    /// A catalog's own secret needs no scope.
    pub(crate) fn inline_options(self) -> impl Iterator<Item = OptionSpec> {
        self.options().into_iter().filter(|spec| spec.key != "scope")
    }

    pub(crate) fn required_keys(self) -> &'static [&'static str] {
        match self {
            Self::Bearer => &["token"],
            Self::Basic => &["username", "password"],
            Self::OAuth2 => &["client_id", "client_secret"],
            Self::Azure => &["tenant_id", "client_id", "client_secret"],
            _ => &[],
        }
    }

    /// A storage secret has the keys of a storage block.
    fn block(self) -> Option<Block> {
        match self {
            Self::S3 => Some(storage_options::S3),
            Self::Oss => Some(storage_options::OSS),
            Self::Adls => Some(storage_options::AZURE),
            Self::Gcs => Some(storage_options::GCS),
            _ => None,
        }
    }

    /// The storage that it opens.
    pub(crate) fn cloud(self) -> Option<Cloud> {
        match self {
            Self::Aws => Some(Cloud::S3),
            Self::Azure => Some(Cloud::Azure),
            _ => self.block().map(|block| block.cloud),
        }
    }
}

/// A named credential. Its bytes are zeroized when the last user drops it.
#[derive(Clone, Debug)]
pub struct Secret {
    pub name: String,
    pub kind: SecretKind,
    /// Where it may be used. `None` means anywhere.
    pub(crate) scope: Option<Scope>,
    /// It comes from the configuration, and its users cannot read it.
    pub(crate) is_shared: bool,
    /// Those that may use a shared one. `None` means all.
    roles: Option<Vec<String>>,
    pub(crate) options: Options,
    pub(crate) auth: Auth,
    pub storage: PathStorage,
}

/// Storage for paths outside any catalog.
#[derive(Debug, Default)]
pub struct PathStorage {
    owner: String,
    pub(crate) settings: StorageSettings,
    opened: OnceLock<Storage>,
}

/// A copy shares no client or cache entry, so that each caller has their own under their own guard.
impl Clone for PathStorage {
    fn clone(&self) -> Self {
        Self::new(self.owner.clone(), self.settings.clone())
    }
}

impl PathStorage {
    pub(crate) fn new(owner: String, settings: StorageSettings) -> Self {
        Self { owner, settings, opened: OnceLock::new() }
    }

    pub fn open(&self, cache: &MetadataCache, guard: &Guard, notify: &Notify) -> &Storage {
        self.opened.get_or_init(|| {
            storage_options::warn_of_half_pairs(&self.settings, &self.owner, notify);
            let (shown, secrets) = (format!("{:?}", self.settings), self.settings.secrets().collect::<Vec<_>>());
            let cache = cache.on_behalf_of(secrets.iter().map(|secret| secret.expose()).chain([&*shown]));
            Storage::new(self.settings.clone(), cache, guard.clone())
        })
    }
}

impl Secret {
    /// `config_folder` is `None` for a session's own secret.
    pub fn new(name: String, kind: SecretKind, options: &Options, config_folder: Option<&Path>) -> Result<Self> {
        let required = |key: &str| {
            let missing = || Error::invalid(format!("a secret of type {} needs {}", kind.name(), key.to_uppercase()));
            options.credential(key).ok_or_else(missing)
        };
        kind.required_keys().iter().try_for_each(|key| required(key).map(drop))?;
        let auth = match kind {
            SecretKind::Bearer => Auth::Bearer(required("token")?),
            SecretKind::Basic => {
                Auth::Basic { username: required("username")?.expose().into(), password: required("password")? }
            }
            SecretKind::OAuth2 => Auth::OAuth2(OAuth2 {
                client_id: required("client_id")?.expose().into(),
                client_secret: required("client_secret")?,
                token_url: options.string("token_url"),
                scope: options.string("oauth2_scope"),
            }),
            _ => Auth::None,
        };
        let scope = options.list("scope").map(|entries| Scope::new(&name, entries)).transpose()?;
        if let (Some(scope), Some(block)) = (&scope, kind.block())
            && !scope.entries().iter().any(|entry| entry.starts_with("arn:") || Cloud::of(entry) == Some(block.cloud))
        {
            return Err(Error::invalid(format!("option \"scope\" names no path in {}", block.cloud.name())));
        }
        let source =
            Source { name: format!("secret {name}"), scope: scope.clone(), is_shared: config_folder.is_some() };
        let reader = Reader { options, source: &source, base: config_folder.unwrap_or(Path::new("")) };
        let settings = kind.cloud().map(|cloud| reader.one_block(cloud)).transpose()?.unwrap_or_default();
        Ok(Self {
            name,
            kind,
            scope,
            is_shared: config_folder.is_some(),
            roles: options.list("roles").map(<[_]>::to_vec),
            options: options.clone(),
            auth,
            storage: PathStorage::new(source.name, settings),
        })
    }

    pub fn serves(&self, caller: &Caller) -> bool {
        caller.is_admin() || self.roles.as_ref().is_none_or(|roles| roles.iter().any(|role| caller.has_role(role)))
    }

    /// For a path outside any catalog: how much of it this secret's scope covers, if it does.
    pub fn covers(&self, location: &str) -> Option<usize> {
        self.kind.block().filter(|block| Cloud::of(location) == Some(block.cloud))?;
        self.scope.as_ref().map_or(Some(0), |scope| scope.covers(location))
    }
}
