//! What sessions ask of a catalog's snapshot, and tell it.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use lakemoor_catalog::{ListedTable, TableFormat};
use lakemoor_core::{Error, ErrorKind, Namespace, Notify, Result, TableName};

use crate::capture::Capture;
use crate::shared::audit;
use crate::snapshot::Amendment;
use crate::{KnownTable, NamedCatalog, Run, Snapshot, Trigger};

/// A catalog that takes longer to say whether a schema exists is left to the run.
const LOOKUP_TIME: Duration = Duration::from_secs(3);

impl NamedCatalog {
    pub fn snapshot(&self) -> Option<Arc<Snapshot>> {
        self.upkeep.as_ref()?.state().memory.snapshot.clone()
    }

    /// Starts a run, or joins the one that follows the run under way. Returns its id.
    pub async fn start_refresh(self: &Arc<Self>, user: &str, schemas: &[String], notify: &Notify) -> Result<u32> {
        let upkeep = self.upkeep()?;
        let snapshot = self.snapshot();
        let check = async {
            for wanted in schemas.iter().map(|name| Namespace::parse(name)) {
                if snapshot.as_ref().map(|snapshot| snapshot.find_namespace(&wanted)).transpose()?.flatten().is_none() {
                    self.find_namespace(&wanted, notify).await?;
                }
            }
            Ok::<_, Error>(())
        };
        match tokio::time::timeout(LOOKUP_TIME, check).await {
            Ok(Err(error)) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Invalid) => Err(error),
            _ => {
                audit(user, "refresh_catalog", self);
                let schemas = (!schemas.is_empty()).then(|| schemas.to_vec());
                upkeep.request(self, Run::new(Trigger::Manual, Some(user), schemas), Utc::now())
            }
        }
    }

    /// `REFRESH CATALOG`. One that keeps no snapshot drops what `max_staleness` holds, and is checked.
    pub async fn refresh(self: &Arc<Self>, user: &str, schemas: &[String], notify: &Notify) -> Result<()> {
        let Some(upkeep) = &self.upkeep else {
            self.forget_recent();
            for schema in schemas {
                self.find_namespace(&Namespace::parse(schema), notify).await?;
            }
            return self.check(notify).await;
        };
        let run = upkeep.outcome_of(self.start_refresh(user, schemas, notify).await?).await;
        let run =
            run.ok_or_else(|| Error::new(ErrorKind::Conflict, "the catalog was changed before the refresh began"))?;
        run.warnings.into_iter().for_each(&**notify);
        run.failure.map_or(Ok(()), Err)
    }

    pub(crate) fn amend(&self, amendment: Amendment) {
        self.upkeep.iter().for_each(|upkeep| upkeep.amend(amendment.clone()));
    }

    pub fn note_schema_created(&self, namespace: &Namespace) {
        self.amend(Amendment::SchemaCreated(namespace.clone()));
    }

    pub fn note_schema_dropped(&self, namespace: &Namespace) {
        self.amend(Amendment::SchemaDropped(namespace.clone()));
    }

    pub fn note_table_dropped(&self, name: &TableName) {
        self.amend(Amendment::Table(name.clone(), None));
    }

    /// So that an outage does not go back to before the write.
    pub async fn note_rows_written(&self, name: &TableName, notify: &Notify) {
        if self.definition.bridges_outages() {
            self.note_table_defined(name, notify).await;
        }
    }

    /// Loads an Iceberg table that has just been created or altered.
    pub async fn note_table_defined(&self, name: &TableName, notify: &Notify) {
        let Some(upkeep) = self.upkeep.as_ref().filter(|upkeep| upkeep.is_in_use()) else { return };
        let capture = Capture { catalog: self, describe: upkeep.describe, previous: None, notify };
        let listed = ListedTable::new(name.name.clone(), Some(TableFormat::Iceberg));
        let table = Box::pin(capture.table(name, &listed)).await.unwrap_or_else(|error| {
            let before = self.snapshot().and_then(|snapshot| Some(snapshot.table(name)?.columns.clone()));
            let columns = before.unwrap_or(Err(error.message));
            Some(Arc::new(KnownTable::unpinned(listed.format, columns)))
        });
        upkeep.amend(Amendment::Table(name.clone(), table));
    }
}
