//! What a table format hands to the scan.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use lakemoor_core::Result;
use lakemoor_storage::Storage;

use crate::{Column, Deletes, MappedName, Pruner, Zone};

/// One version of a table, in any format.
#[async_trait]
pub trait FileTable: Debug + Send + Sync {
    fn columns(&self) -> &[Column];

    /// The files that `pruner` cannot rule out, with the zones of the columns at the positions `used`.
    async fn files(&self, pruner: &Pruner, used: &[usize]) -> Result<FileSet>;
}

#[derive(Debug)]
pub struct FileSet {
    pub storage: Storage,
    pub files: Vec<DataFile>,
    /// By column id, with one entry for each file.
    pub zones: HashMap<i32, Zone>,
    pub name_mapping: Option<Vec<MappedName>>,
    pub manifests_pruned: usize,
    pub files_pruned: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    Parquet,
    Orc,
    Avro,
}

/// An immutable file, as the table's metadata records it.
#[derive(Clone, Debug)]
pub struct StoredFile {
    pub location: Arc<str>,
    pub format: FileFormat,
    pub size: u64,
    pub rows: u64,
}

#[derive(Clone, Debug)]
pub struct DataFile {
    pub stored: StoredFile,
    /// Partition values by column id, for columns that the file leaves out.
    pub constants: Vec<(i32, ScalarValue)>,
    pub deletes: Deletes,
}
