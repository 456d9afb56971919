//! Catalog definitions and secrets, however they were given; the connections made from them; and the stored state,
//! snapshots and refreshes of those that are shared.

mod capture;
mod config;
mod connection;
mod definition;
mod discovery;
mod exposure;
mod form;
mod kind;
mod outage;
mod overview;
mod refresh;
mod registration;
mod rest;
mod run;
mod schedule;
mod secret;
mod shared;
mod snapshot;
mod state;
mod steps;
mod storage_options;
mod upkeep;

pub use capture::{Describe, is_schemas_own_fault, may_be_tables_own_fault};
pub use config::{AuthConfig, Config, Limits, OidcConfig, UserConfig};
pub use connection::{NamedCatalog, Origin};
pub use definition::CatalogDefinition;
pub use discovery::Discovery;
pub use form::Form;
pub use kind::CatalogKind;
pub use overview::Overview;
pub use registration::Json;
pub use run::{Run, RunStatus, Trigger};
pub use schedule::Schedule;
pub use secret::{PathStorage, Secret, SecretKind};
pub use shared::{Registry, RegistryOptions, Rejection};
pub use snapshot::{ColumnDescription, KnownSchema, KnownTable, Snapshot, time_ago};
pub use steps::{Step, Tested};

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
