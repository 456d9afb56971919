//! The catalogs that a session has found by `polaris-auto`.

use std::sync::Arc;
use std::time::Instant;

use futures::future;
use lakemoor_core::{Result, TableName};
use lakemoor_registry::{NamedCatalog, Origin};

use crate::Session;
use crate::catalogs::Mounted;

#[derive(Clone)]
pub(crate) struct Discovered {
    pub catalog: Arc<NamedCatalog>,
    /// The one that was named with it, for a caller who may not list.
    table: Option<TableName>,
    checked_at: Instant,
}

impl Session {
    /// Looks for a warehouse of this name, unless the session knows the name. Finding none is no error.
    pub(crate) async fn discover(&self, name: &str, table: Option<TableName>) -> Result<()> {
        let Some(discovery) = &self.engine.discovery else { return Ok(()) };
        // Warehouses may differ by case alone, so a discovered one answers only for its exact name.
        let is_known = || match self.find_catalog(name) {
            Ok(Some(Mounted::External(known))) => known.origin != Origin::Discovered || known.name() == name,
            found => !matches!(found, Ok(None)),
        };
        if is_known() {
            return Ok(());
        }
        let _alone = self.probing.lock().await;
        let catalog = discovery.catalog(name, &self.user().caller, &self.engine.cache);
        if !is_known() && catalog.probe(table.as_ref(), &self.notify).await? {
            let found = Discovered { catalog: Arc::new(catalog), table, checked_at: Instant::now() };
            self.state.lock().discovered.push(found);
        }
        Ok(())
    }

    /// Forgets those that are due for a check and fail it. An outage decides nothing.
    pub(crate) async fn recheck_discovered(&self) {
        let Some(discovery) = &self.engine.discovery else { return };
        let mut due = Vec::new();
        for found in self.state.lock().discovered.iter_mut() {
            if found.checked_at.elapsed() >= discovery.ttl {
                found.checked_at = Instant::now();
                due.push(found.clone());
            }
        }
        let check = async |found: Discovered| {
            if let Ok(false) = found.catalog.probe(found.table.as_ref(), &self.notify).await {
                self.state.lock().discovered.retain(|other| other.catalog.name() != found.catalog.name());
            }
        };
        future::join_all(due.into_iter().map(check).collect::<Vec<_>>()).await;
    }
}
