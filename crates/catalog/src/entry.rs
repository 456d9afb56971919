//! What a name in a catalog stands for.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use lakemoor_core::{Error, Result};
use lakemoor_storage::Storage;
use serde::Deserialize;

use crate::{HiveTable, Partitions, TableEntry, TableFormat, View};

#[derive(Clone, Debug)]
pub enum Entry {
    Iceberg(TableEntry),
    Folder(FolderTable),
    Hive(HiveEntry),
    View(Arc<View>),
}

/// A Delta, Paimon or Hudi table, whose folder says all about it.
#[derive(Clone, Debug)]
pub struct FolderTable {
    pub format: TableFormat,
    pub location: String,
    pub storage: Storage,
    /// Where a Delta table that its catalog manages has its newest commits.
    pub commits: Option<Arc<dyn Commits>>,
}

#[derive(Clone, Debug)]
pub struct HiveEntry {
    pub table: Arc<HiveTable>,
    pub partitions: Arc<dyn Partitions>,
    pub storage: Storage,
}

#[async_trait]
pub trait Commits: Debug + Send + Sync {
    async fn unpublished(&self) -> Result<UnpublishedCommits>;
}

#[derive(Clone, Debug, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct UnpublishedCommits {
    pub latest_table_version: u64,
    pub commits: Option<Vec<StagedCommit>>,
}

#[derive(Clone, Debug, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StagedCommit {
    pub version: u64,
    pub file_name: String,
    pub file_size: u64,
    pub file_modification_timestamp: i64,
}

impl Entry {
    /// A format that we cannot read from a folder is an error.
    pub fn folder(format: TableFormat, location: &str, storage: Storage) -> Result<Self> {
        if !matches!(format, TableFormat::Delta | TableFormat::Paimon | TableFormat::Hudi) {
            return Err(format.refusal());
        } else if location.is_empty() {
            return Err(Error::corrupt(format!("its format is {format}, but the catalog gives it no location")));
        }
        Ok(Self::Folder(FolderTable {
            format,
            location: location.trim_end_matches('/').to_owned(),
            storage,
            commits: None,
        }))
    }

    pub fn format(&self) -> TableFormat {
        match self {
            Self::Iceberg(_) => TableFormat::Iceberg,
            Self::Folder(table) => table.format.clone(),
            Self::Hive(_) => TableFormat::Hive,
            Self::View(_) => TableFormat::View,
        }
    }

    /// For what only an Iceberg table can do.
    pub fn into_iceberg(self) -> Result<TableEntry> {
        match self {
            Self::Iceberg(entry) => Ok(entry),
            other => Err(other.format().not_iceberg()),
        }
    }

    /// `None` for a view.
    pub fn storage(&mut self) -> Option<&mut Storage> {
        match self {
            Self::Iceberg(TableEntry { storage, .. })
            | Self::Folder(FolderTable { storage, .. })
            | Self::Hive(HiveEntry { storage, .. }) => Some(storage),
            Self::View(_) => None,
        }
    }
}
