//! A catalog's definition. TOML and `ATTACH` both build it from the one table of options for its kind.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lakemoor_catalog::{Catalog, RestAuth, RestCatalog, RestSettings, SqliteCatalog, TlsFiles};
use lakemoor_core::options::OptionType::{Duration, Flag, List, Text};
use lakemoor_core::options::{OptionSpec, Options, option, parse_url};
use lakemoor_core::{Error, Notify, Result};
use lakemoor_storage::{MetadataCache, S3Settings, Storage, local_path};

use crate::{Secret, SecretKind, s3_options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CatalogKind {
    IcebergRest,
    Sqlite,
}

impl CatalogKind {
    pub const ALL: &[(&str, Self)] = &[("iceberg_rest", Self::IcebergRest), ("sqlite", Self::Sqlite)];

    pub fn named(name: &str) -> Result<Self> {
        crate::kind_named(
            "catalog",
            name,
            Self::ALL,
            &["polaris", "glue", "s3tables", "hms", "unity", "fabric", "jdbc", "hadoop"],
        )
    }

    pub fn name(self) -> &'static str {
        crate::name_of_kind(self, Self::ALL)
    }

    pub fn options(self) -> Vec<OptionSpec> {
        let own: &[OptionSpec] = match self {
            Self::IcebergRest => &[
                option("warehouse", Text),
                option("prefix", Text),
                option("secret", Text),
                option("auth", Text),
                option("region", Text),
                option("vended_credentials", Flag),
                option("ca_cert", Text),
                option("client_cert", Text),
                option("client_key", Text),
            ],
            Self::Sqlite => &[option("catalog_name", Text)],
        };
        [
            own,
            &[option("schemas", List), option("read_only", Flag), option("max_staleness", Duration)],
            s3_options::FLAT,
        ]
        .concat()
    }
}

#[derive(Debug)]
pub struct CatalogDefinition {
    pub name: String,
    pub kind: CatalogKind,
    pub secret: Option<Arc<Secret>>,
    pub(crate) options: Options,
    location: String,
    service: Service,
}

#[derive(Debug)]
enum Service {
    Rest(Box<RestSettings>),
    Sqlite(PathBuf),
}

impl CatalogDefinition {
    /// Checks all that can be checked without connecting. `secret` is the one that the options name,
    /// and relative paths start at `base`.
    pub fn new(
        name: String,
        kind: CatalogKind,
        location: &str,
        options: Options,
        secret: Option<Arc<Secret>>,
        base: &Path,
    ) -> Result<Self> {
        let service = match kind {
            CatalogKind::IcebergRest => {
                Service::Rest(Box::new(rest_settings(location, &options, secret.as_deref(), base)?))
            }
            CatalogKind::Sqlite => {
                let path = local_path(location).filter(|path| !path.as_os_str().is_empty());
                let path =
                    path.ok_or_else(|| Error::invalid("the location of a sqlite catalog must be a local folder"))?;
                Service::Sqlite(resolve_path(base, &path))
            }
        };
        Ok(Self { name, kind, secret, options, location: location.to_owned(), service })
    }

    /// For a catalog that a session attached, whose paths start at the working folder.
    pub fn with_secret(&self, secret: Arc<Secret>) -> Result<Self> {
        Self::new(self.name.clone(), self.kind, &self.location, self.options.clone(), Some(secret), Path::new(""))
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.options.flag("read_only") == Some(true)
    }

    pub(crate) async fn connect(&self, cache: &MetadataCache, notify: &Notify) -> Result<Arc<dyn Catalog>> {
        let block = s3_options::settings(&self.options, "s3_");
        let from_secret = self.secret.as_ref().map(|secret| secret.s3.clone()).unwrap_or_default();
        for settings in [&block, &from_secret] {
            s3_options::warn_of_half_a_pair(settings, &format!("catalog {}", self.name), notify);
        }
        let s3 = block.or(&from_secret);
        let storage = Storage::new(
            S3Settings { region: s3.region.clone().or(self.options.string("region")), ..s3 },
            cache.clone(),
        );
        Ok(match &self.service {
            Service::Rest(settings) => Arc::new(RestCatalog::connect(settings, storage).await?),
            Service::Sqlite(path) => Arc::new(
                SqliteCatalog::open(path, self.options.string("catalog_name"), self.is_read_only(), storage, notify)
                    .await?,
            ),
        })
    }
}

fn resolve_path(base: &Path, path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map_or_else(|| base.join(path), |(rest, home)| home.join(rest))
}

fn rest_settings(location: &str, options: &Options, secret: Option<&Secret>, base: &Path) -> Result<RestSettings> {
    parse_url(location).map_err(|expected| Error::invalid(format!("the location must be {expected}")))?;
    if let Some(secret) =
        secret.filter(|secret| matches!(secret.kind, SecretKind::Aws | SecretKind::S3) && secret.scope.is_some())
    {
        return Err(Error::invalid(format!(
            "secret {} is limited to a storage scope, so it cannot serve a whole catalog",
            secret.name
        ))
        .hint("Give the catalog its own S3_ACCESS_KEY and S3_SECRET_KEY."));
    }
    let auth = match (options.text("auth").map(str::to_lowercase).as_deref(), secret) {
        (None, secret) => secret.map_or(RestAuth::None, |secret| secret.rest_auth.clone()),
        (Some("session_bearer"), None) => {
            std::env::var("LAKEMOOR_TOKEN").map_or(RestAuth::None, |token| RestAuth::Bearer(token.into()))
        }
        (Some("session_bearer"), Some(_)) => {
            return Err(Error::invalid("option \"auth\" is session_bearer, so there can be no \"secret\""));
        }
        (Some("sigv4"), _) => return Err(Error::unsupported("option \"auth\": sigv4 is not supported yet")),
        (Some(_), _) => return Err(Error::invalid("option \"auth\" must be session_bearer, or be left out")),
    };
    let file = |key| options.text(key).map(|path| resolve_path(base, Path::new(path)));
    if file("client_cert").is_some() != file("client_key").is_some() {
        return Err(Error::invalid("options \"client_cert\" and \"client_key\" go together"));
    }
    Ok(RestSettings {
        url: location.trim().trim_end_matches('/').to_owned(),
        warehouse: options.string("warehouse"),
        prefix: options.string("prefix"),
        auth,
        auth_scope: secret.and_then(|secret| Some((secret.name.clone(), secret.scope.clone()?))),
        vended_credentials: options.flag("vended_credentials").unwrap_or(true),
        tls: TlsFiles { ca_cert: file("ca_cert"), client: file("client_cert").zip(file("client_key")) },
    })
}
