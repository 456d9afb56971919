//! What a table format hands to the scan.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use lakemoor_core::{Error, Result};
use lakemoor_storage::{FileInfo, Storage, local_path};

use crate::{Column, Deletes, MappedName, Pruner, TextFormat, Zone};

/// One version of a table, in any format.
#[async_trait]
pub trait FileTable: Debug + Send + Sync {
    fn columns(&self) -> &[Column];

    /// The files that `pruner` cannot rule out, with the zones of the columns at the positions `used`.
    async fn files(&self, pruner: &Pruner, used: &[usize]) -> Result<FileSet>;

    /// Any files that have at least `rows` rows between them, or all. `None` if finding them is no quicker.
    async fn some_files(&self, _rows: u64, _used: &[usize]) -> Result<Option<FileSet>> {
        Ok(None)
    }

    /// If it is known exactly without listing the files.
    async fn rows(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// An estimate that the table's metadata holds, for the column with this id.
    fn distinct_values(&self, _id: i32) -> Option<u64> {
        None
    }
}

#[derive(Debug)]
pub struct FileSet {
    pub storage: Storage,
    pub files: Arc<Vec<DataFile>>,
    /// By column id, with one entry for each file.
    pub zones: HashMap<i32, Zone>,
    pub name_mapping: Option<Vec<MappedName>>,
    pub manifests_pruned: usize,
    pub files_pruned: usize,
}

impl FileSet {
    pub(crate) fn is_remote(&self) -> bool {
        self.files.first().is_some_and(|file| local_path(&file.stored.location).is_none())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileFormat {
    Parquet,
    Orc,
    Avro,
    /// As its [`Layout`] describes.
    Text,
}

/// A file, as the table's metadata or a listing records it.
#[derive(Clone, Debug, Hash)]
pub struct StoredFile {
    pub location: Arc<str>,
    pub format: FileFormat,
    pub size: u64,
    /// `None` if only the file itself can tell.
    pub rows: Option<u64>,
    /// Tells apart the files that have had this location. It is 0 where a format gives each a new one.
    pub version: u64,
}

impl StoredFile {
    pub fn immutable(location: impl Into<Arc<str>>, format: FileFormat, size: u64, rows: Option<u64>) -> Self {
        Self { location: location.into(), format, size, rows, version: 0 }
    }

    /// With its location, what caches know it by.
    pub(crate) fn identity(&self) -> u64 {
        self.size ^ self.version
    }

    /// For progress, and for estimates where nothing better is known.
    pub(crate) fn likely_rows(&self) -> u64 {
        const LIKELY_ROW_BYTES: u64 = 100;
        self.rows.unwrap_or(self.size.div_ceil(LIKELY_ROW_BYTES))
    }

    pub fn listed(file: &FileInfo, format: FileFormat) -> Self {
        Self { version: file.version, ..Self::immutable(file.location.as_str(), format, file.size, None) }
    }
}

/// How to find a table's columns in a file, whatever ids the file has.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub names: Vec<MappedName>,
    /// The file's columns are those of `names` in order, whatever it calls them.
    pub is_by_position: bool,
    /// A file that lacks one of them is an error. Otherwise the column is NULL.
    pub needs_every_column: bool,
    /// Whether an ORC file's word on its calendar holds. Some formats put Gregorian days into any.
    pub trusts_orc_calendar: bool,
    pub text: Option<Arc<TextFormat>>,
}

impl Layout {
    pub(crate) fn check_complete(&self, has: impl Fn(Option<i32>) -> bool) -> Result<()> {
        match self.names.iter().find(|column| self.needs_every_column && !has(column.id)) {
            Some(missing) => Err(Error::invalid(format!("it lacks the column \"{}\"", missing.names.concat()))
                .hint("To read such a column as NULL, add union_by_name => true.")),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct DataFile {
    pub stored: StoredFile,
    /// Partition values by column id, for columns that the file leaves out.
    pub constants: Vec<(i32, ScalarValue)>,
    pub deletes: Deletes,
    /// `None` means that its columns are known by their ids.
    pub layout: Option<Arc<Layout>>,
}
