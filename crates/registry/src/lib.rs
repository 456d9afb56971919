//! Catalog definitions and secrets, however they were given, and the connections made from them.

mod config;
mod connection;
mod definition;
mod discovery;
mod exposure;
mod kind;
mod rest;
mod secret;
mod steps;
mod storage_options;

pub use config::{AuthConfig, Config, Limits, OidcConfig, UserConfig};
pub use connection::{NamedCatalog, Origin};
pub use definition::CatalogDefinition;
pub use discovery::Discovery;
pub use kind::CatalogKind;
pub use secret::{PathStorage, Secret, SecretKind};
pub use steps::Step;

use std::path::{Path, PathBuf};

use lakemoor_core::options::normalize_key;
use lakemoor_core::{Error, Result};

/// Finds a `TYPE` among the `known` ones.
fn kind_named<T: Copy>(what: &str, name: &str, known: &[(&str, T)]) -> Result<T> {
    let name = normalize_key(name);
    known.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
        // The name is not quoted: in a mistyped statement it may be a credential.
        Error::invalid(format!("unknown {what} type"))
            .suggest(&name, &names)
            .hint(format!("The types are: {}.", names.join(", ")))
    })
}

fn name_of_kind<T: PartialEq>(kind: T, known: &[(&'static str, T)]) -> &'static str {
    known.iter().find(|(_, known)| *known == kind).map_or("", |(name, _)| name)
}

/// A relative path starts at `base`, and `~` is the home folder.
fn resolve_path(base: &Path, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    path.strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map_or_else(|| base.join(path), |(rest, home)| home.join(rest))
}
