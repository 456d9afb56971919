//! Creating and dropping schemas and tables.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast;
use lakemoor_catalog::{Catalog, Detail, NewTable, Purpose, TableEntry};
use lakemoor_core::{Error, ErrorKind, Namespace, Result, TableName};
use lakemoor_registry::NamedCatalog;

use super::definition::absolute_location;
use super::unless;
use crate::catalogs::{INFORMATION_SCHEMA, Mounted};
use crate::planning::Planning;
use crate::query_log::QueryRecord;
use crate::scratch::ScratchTable;
use crate::sql::CreateTable;
use crate::{Output, Session};

/// Whether a lookup found something. Any failure but "not found" stays an error.
fn exists<T>(lookup: Result<T>) -> Result<bool> {
    unless(true, ErrorKind::NotFound, lookup.map(|_| true))
}

/// Settles a change whose reply was lost, by looking at whether it has happened.
async fn settled(outcome: Result<()>, has_happened: impl Future<Output = Result<bool>>) -> Result<()> {
    match outcome {
        Err(error) if error.kind == ErrorKind::UnknownOutcome => match has_happened.await {
            Ok(true) => Ok(()),
            _ => Err(Error { hint: None, ..error }
                .context("the outcome is unknown")
                .hint("Look at the catalog before you try again.")),
        },
        known => known,
    }
}

impl Session {
    pub(super) async fn create_schema(
        &self,
        name: &[String],
        location: Option<String>,
        record: &QueryRecord,
    ) -> Result<()> {
        let (catalog, mut namespace) = self.locate_schema(name).await?;
        let catalog = self.writable(catalog)?;
        namespace.0.iter_mut().for_each(|level| *level = catalog.spelling(level));
        let label = format!("schema {}.{namespace}", catalog.name());
        if namespace.0.iter().any(String::is_empty) || namespace.to_string().eq_ignore_ascii_case(INFORMATION_SCHEMA) {
            return Err(Error::invalid(format!("{label} cannot have that name")));
        } else if exists(catalog.find_namespace(&namespace, &self.notify).await)? {
            return Err(Error::already_exists(format!("{label} already exists")));
        }
        if let Some((last, above @ [_, ..])) = namespace.0.split_last()
            && let Ok(parent) = catalog.find_namespace(&Namespace(above.to_vec()), &self.notify).await
        {
            namespace = Namespace([&parent.0[..], std::slice::from_ref(last)].concat());
        }
        let location = location.as_deref().map(absolute_location).transpose()?;
        let client = catalog.writer(&namespace, &self.notify).await?;
        record.begin_commit()?;
        let outcome = client.create_namespace(&namespace, location.as_deref()).await;
        settled(outcome, async { exists(catalog.find_namespace(&namespace, &self.notify).await) })
            .await
            .map(|()| catalog.note_schema_created(&namespace))
            .map_err(|error| error.context(format!("cannot create {label}")))
    }

    pub(super) async fn drop_schema(&self, name: &[String], cascade: bool, record: &QueryRecord) -> Result<()> {
        let (catalog, wanted) = self.locate_schema(name).await?;
        let catalog = self.writable(catalog)?;
        let namespace = catalog.find_namespace(&wanted, &self.notify).await?;
        let (client, label) =
            (catalog.writer(&namespace, &self.notify).await?, format!("schema {}.{namespace}", catalog.name()));
        if let Some(child) = unless(true, ErrorKind::Invalid, client.namespaces(Some(&namespace)).await)?.first() {
            return Err(
                Error::invalid(format!("{label} is not empty: it holds the schema {child}")).hint("Drop that first.")
            );
        }
        let tables = match client.is_link(&namespace).await? {
            true => Vec::new(),
            false => catalog.tables(&namespace, Detail::Formats, &self.notify).await?,
        };
        if let Some(table) = tables.first().filter(|_| !cascade) {
            return Err(Error::invalid(format!("{label} is not empty: it holds the table {}", table.name))
                .hint("Drop its tables first, or add CASCADE."));
        } else if let Some((table, format)) =
            tables.iter().find_map(|table| Some((&table.name, table.foreign_format()?)))
        {
            return Err(format.not_iceberg().context(format!("cannot drop {label}, which holds {table}")));
        }
        for table in tables {
            self.drop_exactly(&catalog, &namespace.table(table.name), false, record).await?;
        }
        record.begin_commit()?;
        let outcome = client.drop_namespace(&namespace).await;
        let is_gone = async { exists(catalog.find_namespace(&namespace, &self.notify).await).map(|exists| !exists) };
        settled(outcome, is_gone)
            .await
            .map(|()| catalog.note_schema_dropped(&namespace))
            .map_err(|error| error.context(format!("cannot drop {label}")))
    }

    pub(super) async fn drop_table(&self, name: &[String], purge: bool, record: &QueryRecord) -> Result<()> {
        match self.locate_table(name).await? {
            (Mounted::Scratch, name) => {
                record.begin_commit()?;
                self.scratch_table(&name.name).map(|(exact, _)| drop(self.state.lock().scratch.remove(&exact)))
            }
            (catalog, name) => {
                let catalog = self.writable(catalog)?;
                // By listing, not loading, so that a table with damaged metadata can be dropped.
                let (name, listed) = catalog
                    .find_table(&name, Detail::Formats, &self.notify)
                    .await
                    .inspect_err(|error| catalog.note_refusal(&name, error))?;
                match listed.foreign_format() {
                    Some(format) => {
                        Err(format.not_iceberg().context(format!("cannot drop table {}.{name}", catalog.name())))
                    }
                    None => self.drop_exactly(&catalog, &name, purge, record).await,
                }
            }
        }
    }

    async fn drop_exactly(
        &self,
        catalog: &NamedCatalog,
        name: &TableName,
        purge: bool,
        record: &QueryRecord,
    ) -> Result<()> {
        let client = catalog.writer(&name.namespace, &self.notify).await?;
        record.begin_commit()?;
        let outcome = client.drop_table(name, purge).await;
        let is_gone = async { Ok(catalog.load_exactly(name, Purpose::Describe, &self.notify).await?.is_none()) };
        settled(outcome, is_gone)
            .await
            .map(|()| catalog.note_table_dropped(name))
            .map_err(|error| error.context(format!("cannot drop table {}.{name}", catalog.name())))
    }
}

impl Planning {
    pub(super) async fn create_table(self, create: CreateTable) -> Result<Output> {
        let (if_not_exists, outcome) = (create.if_not_exists, self.create(create).await);
        unless(if_not_exists, ErrorKind::AlreadyExists, outcome)
            .map(|written| written.map_or(Output::Done, Output::Count))
    }

    /// Returns the number of rows written, if there is a query.
    async fn create(mut self, mut create: CreateTable) -> Result<Option<u64>> {
        let session = self.session.clone();
        let (catalog, name) = match &create.name[..] {
            [name] if create.temporary => (Mounted::Scratch, Mounted::Scratch.default_namespace().table(name)),
            [name] => session.current().map(|(catalog, namespace)| (catalog, namespace.table(name)))?,
            parts => session.locate_table(parts).await?,
        };
        if !matches!(catalog, Mounted::Scratch) {
            session.writable(catalog.clone())?;
        }
        let spelled = if let Mounted::External(catalog) = &catalog { catalog.spelling(&name.name) } else { name.name };
        let name = session.find_namespace(&catalog, &name.namespace).await?.table(spelled);
        let (label, is_scratch) = (format!("table {}.{name}", catalog.name()), matches!(catalog, Mounted::Scratch));
        let is_taken = session
            .tables(&catalog, &name.namespace, Detail::Names)
            .await?
            .iter()
            .any(|other| lakemoor_core::names::same_ignoring_case(&other.name, &name.name));
        if !is_scratch && create.temporary {
            return Err(Error::invalid("a temporary table cannot be in another catalog than datafusion"));
        } else if is_taken && !create.or_replace {
            return Err(Error::already_exists(format!("{label} already exists")));
        } else if is_taken && !is_scratch {
            return Err(Error::unsupported(format!("{label} exists, and replacing a table is not supported"))
                .hint("DROP it first."));
        } else if is_scratch && !(create.partitioning.is_empty() && create.properties.is_empty()) {
            return Err(Error::invalid("a table in memory has no partitions or properties"));
        }

        let plan = match create.query.take() {
            Some(query) => Some(self.plan(query, ast::Statement::Query).await?),
            None => None,
        };
        let result = plan.as_ref().map(|plan| self.result_schema(plan)).transpose()?;
        let created = async {
            let table = self.define_table(&create, result.as_deref())?;
            if is_scratch {
                self.create_scratch(name.name, table, plan).await
            } else {
                let catalog = session.writable(catalog)?;
                let written = self.create_in(&catalog, &name, table, plan).await?;
                catalog.note_table_defined(&name, &session.notify).await;
                Ok(written)
            }
        };
        created.await.map_err(|error| error.context(format!("cannot create {label}")))
    }

    async fn create_scratch(&self, name: String, table: NewTable, plan: Option<LogicalPlan>) -> Result<Option<u64>> {
        let mut table = ScratchTable::new(table.schema, &self.time_zone)?;
        let mut written = None;
        if let Some(plan) = plan {
            let batches = self.collect(plan, &table.schema).await?;
            written = Some(table.append(batches));
        }
        let name = self.session.scratch_table(&name).map_or(name, |(replaced, _)| replaced);
        self.session.state.lock().scratch.insert(name, table);
        Ok(written)
    }

    async fn create_in(
        &self,
        catalog: &Arc<NamedCatalog>,
        name: &TableName,
        table: NewTable,
        plan: Option<LogicalPlan>,
    ) -> Result<Option<u64>> {
        let notify = &self.session.notify;
        let client = catalog.writer(&name.namespace, notify).await?;
        let create = async |table| {
            let is_there = async { Ok(catalog.load_exactly(name, Purpose::Describe, notify).await?.is_some()) };
            settled(client.create(name, table).await, is_there).await
        };
        let Some(plan) = plan else {
            self.record.begin_commit()?;
            return create(table).await.map(|()| None);
        };
        if let Some(staged) = client.stage(name, table.clone()).await? {
            let entry = TableEntry { storage: staged.storage.counted_in(self.record.io.clone()), ..staged };
            return self.write(catalog, name, entry, plan).await.map(Some);
        }
        create(table).await?;
        let written =
            async { self.write(catalog, name, self.load(catalog, name).await?.1.into_iceberg()?, plan).await }.await;
        if written.as_ref().is_err_and(|error| error.kind != ErrorKind::UnknownOutcome)
            && let Err(error) = drop_if_empty(client, name).await
        {
            notify(format!("the empty table {}.{name} stays: {}", catalog.name(), error.message));
        }
        catalog.forget_recent();
        written.map(Some)
    }
}

/// Undoes the creation of a table that could not be staged, unless someone has written to it meanwhile.
async fn drop_if_empty(client: &dyn Catalog, name: &TableName) -> Result<()> {
    if client
        .load(name, Purpose::Describe)
        .await?
        .is_none_or(|entry| !entry.into_iceberg().is_ok_and(|entry| entry.metadata.table.snapshots().len() == 0))
    {
        return Ok(());
    }
    match client.drop_table(name, false).await {
        Err(error) if error.kind == ErrorKind::Unsupported => client.drop_table(name, true).await,
        dropped => dropped,
    }
}
