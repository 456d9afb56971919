//! All of a table's files, held in memory and pruned for each scan.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt64Array};
use async_trait::async_trait;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_scan::{
    Column, DataFile, Deletes, FileSet, FileTable, Layout, Pruner, StoredFile, Zone, Zones, values_from_text,
};
use lakemoor_storage::{FileInfo, Storage, Weighed, local_path};

pub const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Debug)]
pub struct FileList {
    pub files: Vec<DataFile>,
    /// By column id, with one entry for each file.
    pub zones: HashMap<i32, Zone>,
    keys: Vec<Column>,
    /// One row for each file.
    partitions: RecordBatch,
}

impl Weighed for FileList {
    fn weight(&self) -> usize {
        self.files.len() * (400 + 64 * (self.zones.len() + self.keys.len()))
    }
}

pub fn data_file(stored: StoredFile, layout: &Arc<Layout>) -> DataFile {
    DataFile { stored, constants: Vec::new(), deletes: Deletes::default(), layout: Some(layout.clone()) }
}

/// `rows` have the text of each key's value. Text that is no value of the key's type is NULL, as it is in Hive.
pub fn partition_values<S: AsRef<str>>(keys: &[Column], rows: &[Vec<Option<S>>]) -> Result<RecordBatch> {
    let values = keys.iter().enumerate().map(|(position, key)| {
        values_from_text(&rows.iter().map(|row| Some(row.get(position)?.as_ref()?.as_ref())).collect_vec(), key, None)
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    let batch = values
        .try_collect()
        .and_then(|values| RecordBatch::try_new_with_options(Column::schema(keys), values, &options));
    batch.map_err(|error| Error::corrupt(format!("a partition's values are not valid: {error}")))
}

impl FileList {
    /// `partitions` has the values of `keys` for each file.
    pub fn new(files: Vec<DataFile>, keys: Vec<Column>, partitions: RecordBatch) -> Self {
        let zone = |values: &ArrayRef| {
            let nulls =
                files.iter().enumerate().map(|(at, file)| if values.is_null(at) { file.stored.rows } else { Some(0) });
            Zone { min: values.clone(), max: values.clone(), nulls: nulls.collect() }
        };
        let zones =
            keys.iter().zip(partitions.columns()).filter_map(|(key, values)| Some((key.id?, zone(values)))).collect();
        Self { files, zones, keys, partitions }
    }

    /// The files that `pruner` cannot rule out, with the zones of the columns `used`.
    pub fn select<'a>(
        &self,
        storage: &Storage,
        pruner: &Pruner,
        used: impl Iterator<Item = &'a Column>,
    ) -> Result<FileSet> {
        let keep = pruner.keep_partitions(&self.partitions).values() & BooleanArray::from(pruner.keep(self)).values();
        let file = |at: usize| {
            let values = self.keys.iter().zip(self.partitions.columns());
            let constants =
                values.map(|(key, values)| Ok((key.id.unwrap_or_default(), ScalarValue::try_from_array(values, at)?)));
            constants
                .collect::<datafusion::error::Result<_>>()
                .map(|constants| DataFile { constants, ..self.files[at].clone() })
        };
        let files: Vec<_> = keep.set_indices().map(file).try_collect().map_err(Error::internal)?;
        let keep = BooleanArray::new(keep, None);
        Ok(FileSet {
            storage: storage.clone(),
            zones: used
                .filter_map(|column| Some((column.id?, self.zones.get(&column.id?)?.filter(&keep).ok()?)))
                .collect(),
            name_mapping: None,
            manifests_pruned: 0,
            files_pruned: self.files.len() - files.len(),
            files: Arc::new(files),
        })
    }
}

impl Zones for FileList {
    fn rows(&self) -> UInt64Array {
        self.files.iter().map(|file| file.stored.rows).collect()
    }

    fn zone(&self, column: &Column) -> Option<Zone> {
        self.zones.get(&column.id?).cloned()
    }
}

/// A table whose files were all listed when it was opened.
#[derive(Debug)]
pub struct ListedFiles {
    pub columns: Vec<Column>,
    pub list: Arc<FileList>,
    pub storage: Storage,
}

#[async_trait]
impl FileTable for ListedFiles {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    async fn files(&self, pruner: &Pruner, used: &[usize]) -> Result<FileSet> {
        self.list.select(&self.storage, pruner, used.iter().map(|position| &self.columns[*position]))
    }
}

/// Only its log tells the files of finished batches from those of failed ones.
pub fn refuse_streaming_sink(folder: &str, files: &[FileInfo]) -> Result<()> {
    if files.iter().any(|file| file.name.starts_with("_spark_metadata/")) {
        return Err(Error::unsupported(format!(
            "{folder} is the sink of a Spark stream (it has _spark_metadata), which is not supported"
        )));
    }
    Ok(())
}

/// Whoever can write a remote table's files must not read this machine's through them.
pub fn refuse_local_target(table: &str, target: &str) -> Result<()> {
    if local_path(table).is_none() && local_path(target).is_some() {
        return Err(Error::unsupported(format!("it is not on this machine, but names the local file {target}")));
    }
    Ok(())
}
