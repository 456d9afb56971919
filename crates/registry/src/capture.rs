//! The walk through a catalog that makes a snapshot.

use std::sync::Arc;

use chrono::Utc;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use itertools::Itertools;
use lakemoor_catalog::{Detail, Entry, ListedTable, Pinned, Purpose};
use lakemoor_core::{Error, ErrorKind, Namespace, Notify, Result, TableName, names};

use crate::snapshot::Amendment;
use crate::{ColumnDescription, KnownSchema, KnownTable, NamedCatalog, Run, Snapshot};

const CONCURRENT_LISTINGS: usize = 16;
const CONCURRENT_LOADS: usize = 64;

/// Reads a table's columns, which for most formats takes code that knows of scans.
pub type Describe = fn(Entry) -> BoxFuture<'static, Result<Vec<ColumnDescription>>>;

/// Changes the record of the run under way.
pub(crate) type Report<'a> = &'a (dyn Fn(&dyn Fn(&mut Run)) + Sync);

pub(crate) struct Capture<'a> {
    pub catalog: &'a NamedCatalog,
    pub describe: Describe,
    pub previous: Option<&'a Snapshot>,
    pub notify: &'a Notify,
}

/// Whether a listing may go on without this schema's tables.
pub fn is_schemas_own_fault(error: &Error) -> bool {
    error.kind == ErrorKind::Denied || error.message.contains("resource link") && !error.is_outage()
}

/// Whether a listing may go on without this table's columns, provided that the catalog still answers.
pub fn may_be_tables_own_fault(error: &Error) -> bool {
    !matches!(error.kind, ErrorKind::Unauthenticated | ErrorKind::Throttled)
}

impl Capture<'_> {
    /// `chosen` are the schemas to look into, with those within them. The others stay as they were.
    pub async fn snapshot(&self, chosen: Option<&[String]>, report: Report<'_>) -> Result<Snapshot> {
        let (now, all) = (Utc::now(), self.catalog.namespaces(self.notify).await?);
        let roots = chosen.map(|chosen| self.find_schemas(chosen, &all)).transpose()?;
        let is_chosen = |schema: &Namespace| {
            roots.as_ref().is_none_or(|roots| roots.iter().any(|root| schema.0.starts_with(&root.0)))
        };
        let mut snapshot = match self.previous.filter(|_| chosen.is_some()) {
            Some(previous) => previous.clone(),
            None => Snapshot { listed_at: now, schemas: all.iter().map(|schema| (schema.clone(), None)).collect() },
        };
        snapshot.schemas.retain(|schema, _| !is_chosen(schema));

        let schemas = all.into_iter().filter(is_chosen).collect_vec();
        report(&|run| run.progress.schemas = schemas.len());
        let listings = schemas.iter().map(|schema| self.catalog.tables(schema, Detail::Formats, self.notify));
        let mut listings =
            stream::iter(listings.collect_vec()).buffered(CONCURRENT_LISTINGS).zip(stream::iter(&schemas));
        let mut listed = Vec::new();
        while let Some((tables, schema)) = listings.next().await {
            snapshot.schemas.insert(
                schema.clone(),
                KnownSchema::empty(now, tables.as_ref().err().map(|error| error.message.clone())),
            );
            match tables {
                Ok(tables) => listed.extend(tables.into_iter().map(|table| (schema.table(&table.name), table))),
                Err(error) if is_schemas_own_fault(&error) => {
                    // At once, since the run may yet fail.
                    self.catalog.amend(Amendment::SchemaRefused(schema.clone()));
                    (self.notify)(error.message);
                }
                Err(error) => return Err(error),
            }
            report(&|run| {
                (run.progress.schemas_done, run.progress.tables) = (run.progress.schemas_done + 1, listed.len())
            });
        }
        for (name, table) in self.tables(listed, report).await? {
            if let Some(Some(schema)) = snapshot.schemas.get_mut(&name.namespace) {
                Arc::make_mut(schema).tables.insert(name.name, table);
            }
        }
        Ok(snapshot)
    }

    /// One that has been dropped is still found in the previous snapshot, so that the run removes it.
    fn find_schemas(&self, chosen: &[String], all: &[Namespace]) -> Result<Vec<Namespace>> {
        let mut found = Vec::new();
        for name in chosen {
            let known = all.iter().chain(self.previous.into_iter().flat_map(Snapshot::namespaces));
            match names::find("schema", name, known, ToString::to_string)? {
                Some(schema) => found.push(schema.clone()),
                None => (self.notify)(format!("schema {}.{name} not found", self.catalog.name())),
            }
        }
        let missing = || {
            Error::not_found(format!("catalog {} has none of the schemas {}", self.catalog.name(), chosen.join(", ")))
        };
        if found.is_empty() { Err(missing().hint("Correct the schedule's schemas.")) } else { Ok(found) }
    }

    async fn tables(
        &self,
        listed: Vec<(TableName, ListedTable)>,
        report: Report<'_>,
    ) -> Result<Vec<(TableName, Arc<KnownTable>)>> {
        let loads = listed
            .into_iter()
            .map(|(name, listed)| async move { (self.table(&name, &listed).await, name, listed.format) });
        let mut loads = stream::iter(loads).buffer_unordered(CONCURRENT_LOADS).boxed();
        let (mut tables, mut outage, mut outages_in_a_row, mut has_read_one) = (Vec::new(), None, 0, false);
        while let Some((loaded, name, format)) = loads.next().await {
            report(&|run| run.progress.tables_done += 1);
            outages_in_a_row = if loaded.as_ref().is_err_and(Error::is_outage) { outages_in_a_row + 1 } else { 0 };
            has_read_one |= loaded.is_ok();
            let table = match loaded {
                Ok(table) => table,
                Err(error) if outages_in_a_row == CONCURRENT_LOADS || !may_be_tables_own_fault(&error) => {
                    return Err(error);
                }
                Err(error) => {
                    (self.notify)(error.message.clone());
                    let before = self.previous.and_then(|previous| previous.table(&name)).filter(|_| error.is_outage());
                    let columns = before.map_or(Err(error.message.clone()), |before| before.columns.clone());
                    outage = error.is_outage().then_some(error).or(outage);
                    Some(Arc::new(KnownTable::unpinned(format, columns)))
                }
            };
            tables.extend(table.map(|table| (name, table)));
        }
        // A failing service may be one table's own. It is if the catalog still answers, and served another table.
        match outage {
            Some(error) if !has_read_one || !self.catalog.answers(self.notify).await => Err(error),
            _ => Ok(tables),
        }
    }

    /// `None` if it is gone.
    pub async fn table(&self, name: &TableName, listed: &ListedTable) -> Result<Option<Arc<KnownTable>>> {
        let (catalog, before) = (self.catalog, self.previous.and_then(|previous| previous.table(name)));
        let version = listed.metadata_location().map(str::to_owned);
        let is_current = |before: &Arc<KnownTable>| {
            before.version == version && (before.pinned.is_some() || !catalog.definition.bridges_outages())
        };
        if version.is_some() && before.is_some_and(is_current) {
            return Ok(before.cloned());
        }
        // Only a load for data shows whether the catalog lets the table be read, and on what terms.
        let mut pins = catalog.definition.bridges_outages();
        let is_trusted = listed.is_defined() && before.is_some_and(|before| before.pinned.is_some());
        let for_data = match pins && !is_trusted {
            true => Some(
                catalog
                    .load_exactly(name, Purpose::Data, self.notify)
                    .await
                    .inspect_err(|error| catalog.note_refusal(name, error)),
            ),
            false => None,
        };
        let entry = match for_data {
            Some(Ok(entry)) => entry,
            Some(Err(error)) if error.is_outage() => return Err(error),
            refused => {
                pins &= refused.is_none();
                catalog.describe(name, Some(listed), self.notify).await?
            }
        };
        let Some(mut entry) = entry else { return Ok(None) };
        let label = |error: Error| error.context(format!("table {}.{name}", catalog.name()));
        let pinned = match pins {
            true => catalog.call(self.notify, |_| Box::pin(Pinned::of(&entry))).await,
            false => Ok(None),
        };
        let pinned = pinned.or_else(|error| if error.is_outage() { Err(label(error)) } else { Ok(None) })?;
        let (format, storage) =
            (listed.format.clone().or(Some(entry.format())), entry.storage().filter(|_| pins).cloned());
        let columns = (self.describe)(entry).await.map_err(label)?;
        Ok(Some(Arc::new(KnownTable { format, columns: Ok(columns.into()), version, pinned, storage })))
    }
}
