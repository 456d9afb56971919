//! Delta Lake. The kernel replays the log; pruning, deletion vectors and the data are the scan's.

mod files;
mod kernel;
mod statistics;
mod store;

use std::sync::Arc;

use async_trait::async_trait;
use delta_kernel::Snapshot;
use delta_kernel::table_features::ColumnMappingMode;
use itertools::Itertools;
use lakemoor_catalog::{FolderTable, UnpublishedCommits};
use lakemoor_core::{Error, ErrorKind, Result, found};
use lakemoor_scan::{Column, FileSet, FileTable, Pruner};
use lakemoor_storage::{Weighed, fingerprint, join};
use serde_json::Value;

use crate::columns::TableColumns;
use crate::types::spark_fields;
use crate::{Version, parse_json};

/// One version's protocol and metadata.
#[derive(Debug)]
struct Log {
    snapshot: Arc<Snapshot>,
    schema: Value,
    columns: TableColumns,
    /// Positions among the columns.
    partition_keys: Vec<usize>,
    is_mapped_by_id: bool,
}

/// `None` stands for a table that cannot be read without its catalog's commits.
struct CachedLog(Option<Arc<Log>>);

impl Weighed for CachedLog {
    fn weight(&self) -> usize {
        self.0.as_ref().map_or(0, |log| log.snapshot.estimated_owned_heap_size_bytes() * 3)
    }
}

#[derive(Debug)]
pub struct DeltaTable {
    table: FolderTable,
    log: Arc<Log>,
    /// Stands for the log's files and the version chosen.
    key: u64,
}

impl DeltaTable {
    pub async fn open(table: FolderTable, version: &Version, zone: &str) -> Result<Self> {
        if matches!(version, Version::Ref(_) | Version::Snapshot(..0)) {
            return Err(Error::invalid("a Delta table's versions are numbers from 0, and it has no branches or tags"));
        }
        let mut managed = None;
        loop {
            let key = fingerprint(&(state_of_log(&table).await?, &managed, version, zone));
            let load = Log::load(&table, version, zone, managed.clone());
            match (&table.storage.cached(&table.location, key, load).await?.0, &table.commits) {
                (Some(log), _) => return Ok(Self { log: log.clone(), table, key }),
                (None, Some(commits)) => managed = Some(commits.unpublished().await?),
                (None, None) => {
                    return Err(Error::unsupported(
                        "it has the feature catalogManaged: its catalog holds its newest commits",
                    )
                    .hint("Attach that catalog, and read the table through it."));
                }
            }
        }
    }
}

/// Changes with every commit, and when the table is made anew.
async fn state_of_log(table: &FolderTable) -> Result<u64> {
    let folder = join(&table.location, "_delta_log");
    let hint = found(table.storage.read(&join(&folder, "_last_checkpoint")).await)?;
    let checkpoint = hint.and_then(|hint| serde_json::from_slice::<Value>(&hint).ok()?["version"].as_u64());
    let mut files =
        table.storage.list_files(&folder, checkpoint.map(|version| format!("{version:020}")).as_deref()).await?;
    files.retain(|file| !file.name.contains('/'));
    if files.is_empty() {
        return Err(Error::not_found(format!("there is no Delta log in {folder}")).hint("Give the table's folder."));
    }
    // Every commit has an action, so this one was cut off, and the kernel would pass over it.
    match files.iter().find(|file| file.size == 0 && file.name.ends_with(".json")) {
        Some(empty) => Err(Error::corrupt(format!("cannot read {}: it is empty", empty.location))),
        None => Ok(fingerprint(&files)),
    }
}

impl Log {
    async fn load(
        table: &FolderTable,
        version: &Version,
        zone: &str,
        managed: Option<UnpublishedCommits>,
    ) -> Result<CachedLog> {
        let (wanted, is_managed) = (version.clone(), managed.is_some());
        let snapshot = match kernel::run(table, move |engine| kernel::snapshot(engine, &wanted, managed.as_ref())).await
        {
            Err(error)
                if !is_managed && error.message.to_lowercase().replace(['-', '_'], " ").contains("catalog managed") =>
            {
                return Ok(CachedLog(None));
            }
            // The version may be one that only the catalog has yet.
            Err(_)
                if *version != Version::Current
                    && !is_managed
                    && table.commits.is_some()
                    && Box::pin(Self::load(table, &Version::Current, zone, None)).await?.0.is_none() =>
            {
                return Ok(CachedLog(None));
            }
            Err(error) if *version != Version::Current && error.kind == ErrorKind::Corrupt => {
                let wanted =
                    if let Version::Snapshot(number) = version { number.to_string() } else { "as old as that".into() };
                return Err(error.context(format!("it has no version {wanted}, or that version cannot be read")));
            }
            snapshot => snapshot?,
        };
        let configuration = snapshot.table_configuration();
        let (schema, mode) = (configuration.metadata().schema_string(), configuration.column_mapping_mode());
        let schema: Value = parse_json(&format!("the schema of {}", table.location), schema.as_bytes())?;
        let columns = TableColumns::new(&spark_fields(&schema, "timestamptz", mode != ColumnMappingMode::None), zone)?;
        let partition_keys =
            configuration.metadata().partition_columns().iter().map(|name| columns.position(name)).try_collect()?;
        Ok(CachedLog(Some(Arc::new(Self {
            is_mapped_by_id: mode == ColumnMappingMode::Id,
            snapshot,
            schema,
            columns,
            partition_keys,
        }))))
    }
}

#[async_trait]
impl FileTable for DeltaTable {
    fn columns(&self) -> &[Column] {
        &self.log.columns.columns
    }

    async fn files(&self, pruner: &Pruner, used: &[usize]) -> Result<FileSet> {
        let (table, columns) = (&self.table, self.columns());
        let list = table.storage.cached(&table.location, self.key, files::list(table, self.log.clone())).await?;
        let files = list.select(&table.storage, pruner, used.iter().map(|position| &columns[*position]))?;
        Ok(FileSet { name_mapping: self.log.is_mapped_by_id.then(|| self.log.columns.names.clone()), ..files })
    }
}
