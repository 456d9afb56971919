//! Catalog definitions and secrets, however they were given, and the connections made from them.

mod config;
mod connection;
mod definition;
mod s3_options;
mod secret;

pub use config::Config;
pub use connection::{NamedCatalog, Origin};
pub use definition::{CatalogDefinition, CatalogKind};
pub use secret::{Secret, SecretKind};

use lakemoor_core::options::normalize_key;
use lakemoor_core::{Error, Result};

/// Finds a `TYPE` among the `known` ones. The `planned` ones are refused by name.
fn kind_named<T: Copy>(what: &str, name: &str, known: &[(&str, T)], planned: &[&str]) -> Result<T> {
    let name = normalize_key(name);
    let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
    let error = match known.iter().find(|(known, _)| *known == name) {
        Some((_, kind)) => return Ok(*kind),
        None if planned.contains(&name.as_str()) => {
            Error::unsupported(format!("the {what} type {name} is not supported yet"))
        }
        // The name is not quoted: in a mistyped statement it may be a credential.
        None => Error::invalid(format!("unknown {what} type")).suggest(&name, names.iter().chain(planned)),
    };
    Err(error.hint(format!("The types are: {}.", names.join(", "))))
}

fn name_of_kind<T: PartialEq>(kind: T, known: &[(&'static str, T)]) -> &'static str {
    known.iter().find(|(_, known)| *known == kind).map_or("", |(name, _)| name)
}
