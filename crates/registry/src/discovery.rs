//! `polaris-auto`: other warehouses of one REST server, as catalogs.

use std::time::Duration;

use lakemoor_catalog::Purpose;
use lakemoor_core::{Caller, ErrorKind, Notify, Result, TableName};
use lakemoor_storage::MetadataCache;

use crate::{CatalogDefinition, NamedCatalog, Origin};

#[derive(Clone, Debug)]
pub struct Discovery {
    /// The catalog whose server is asked, and whose options the others take.
    pub(crate) template: CatalogDefinition,
    pub ttl: Duration,
}

impl Discovery {
    /// Connects to nothing.
    pub fn catalog(&self, warehouse: &str, caller: &Caller, cache: &MetadataCache) -> NamedCatalog {
        NamedCatalog::new(self.template.for_warehouse(warehouse).as_caller(caller), Origin::Discovered, cache.clone())
    }
}

impl NamedCatalog {
    /// Whether the warehouse exists, and the caller may list it or load `table`. Polaris gives its configuration to anyone.
    pub async fn probe(&self, table: Option<&TableName>, notify: &Notify) -> Result<bool> {
        let mut outcome = self.call(notify, |client| client.namespaces(None)).await.map(|_| true);
        let is_denied = outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Denied);
        if let Some(table) = table.filter(|_| is_denied && self.is_connected()) {
            outcome = self.load_exactly(table, Purpose::Describe, notify).await.map(|entry| entry.is_some());
        }
        outcome.or_else(|error| match error.kind {
            ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Invalid
                if !error.message.contains("MissingOrInvalidRealm") =>
            {
                Ok(false)
            }
            // Once connected, a warehouse that was dropped is a 404 that names no schema or table.
            ErrorKind::Unavailable if error.message.starts_with("404 ") => Ok(false),
            _ => Err(error.context(format!("cannot look for the catalog \"{}\"", self.name()))),
        })
    }
}
