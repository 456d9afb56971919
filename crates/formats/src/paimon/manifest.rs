//! Paimon's manifests: which data files a snapshot has, and which deletion vectors.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Field, Int64Type};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakemoor_catalog::FolderTable;
use lakemoor_core::{Error, Result};
use lakemoor_scan::{FileFormat, StoredFile, read_file};
use lakemoor_storage::{Weighed, join};

use super::metadata::Snapshot;
use crate::columns::TableColumns;
use crate::types::parse_type;

const CONCURRENT_MANIFESTS: usize = 64;
const ADDED: i64 = 0;

const LIST: &[(&str, &str)] = &[("_FILE_NAME", "string"), ("_FILE_SIZE", "bigint")];
const ENTRIES: &[(&str, &str)] = &[
    ("_KIND", "bigint"),
    ("_PARTITION", "binary"),
    ("_BUCKET", "bigint"),
    (
        "_FILE",
        "struct<_FILE_NAME:string,_FILE_SIZE:bigint,_ROW_COUNT:bigint,_SCHEMA_ID:bigint,_LEVEL:bigint,_DELETE_ROW_COUNT:bigint,_EXTERNAL_PATH:string>",
    ),
];
const INDEXES: &[(&str, &str)] = &[
    ("_KIND", "bigint"),
    ("_FILE_NAME", "string"),
    ("_FILE_SIZE", "bigint"),
    ("_EXTERNAL_PATH", "string"),
    ("_DELETIONS_VECTORS_RANGES", "array<struct<f0:string,f1:bigint,f2:bigint>>"),
];

#[derive(Clone, Debug)]
pub struct FileEntry {
    /// A row in Paimon's binary form.
    pub partition: Vec<u8>,
    pub bucket: i64,
    pub name: String,
    pub size: u64,
    pub rows: u64,
    pub schema_id: i64,
    pub level: i64,
    /// Rows that retract an earlier one. Old writers did not count them.
    pub retractions: Option<i64>,
    pub external_path: Option<String>,
}

#[derive(Clone, Debug)]
pub struct VectorEntry {
    pub name: String,
    pub external_path: Option<String>,
    pub bytes: std::ops::Range<u64>,
}

pub struct Contents {
    pub files: Vec<FileEntry>,
    /// By the name of their data file.
    pub vectors: HashMap<String, VectorEntry>,
}

impl Weighed for Contents {
    fn weight(&self) -> usize {
        (self.files.len() + self.vectors.len()) * 256
    }
}

fn number(values: &ArrayRef, row: usize) -> Option<i64> {
    values.is_valid(row).then(|| values.as_primitive::<Int64Type>().value(row))
}

fn size(values: &ArrayRef, row: usize) -> Option<u64> {
    number(values, row)?.try_into().ok()
}

fn text(values: &ArrayRef, row: usize) -> Option<String> {
    let value =
        || values.as_string_view_opt().map_or_else(|| values.as_string::<i32>().value(row), |views| views.value(row));
    values.is_valid(row).then(|| value().to_owned())
}

/// Each row of a manifest as `convert` makes it. Its format is not in its name.
async fn read<T>(
    table: &FolderTable,
    (name, recorded_size): (&str, Option<u64>),
    fields: &[(&str, &str)],
    convert: impl Fn(&[ArrayRef], usize) -> Option<T>,
) -> Result<Vec<T>> {
    let location = join(&table.location, &format!("manifest/{name}"));
    let size = match recorded_size {
        Some(size) => size,
        None => table.storage.file_info(&location).await?.size,
    };
    let fields: Vec<Field> = fields.iter().map(|(name, kind)| parse_type(kind).with_name(*name)).collect();
    let columns = TableColumns::new(&fields, "UTC")?;
    let in_format = async |format| -> Result<RecordBatch> {
        read_file(
            &table.storage,
            &StoredFile::immutable(location.as_str(), format, size, None),
            &columns.layout(&[]),
            &columns.columns,
        )
        .await
    };
    let rows = match in_format(FileFormat::Avro).await {
        Err(error) if size >= 3 => match &table.storage.read_range(&location, 0..3).await?[..] {
            b"ORC" => in_format(FileFormat::Orc).await?,
            b"PAR" => in_format(FileFormat::Parquet).await?,
            _ => return Err(error),
        },
        rows => rows?,
    };
    let converted: Option<_> = (0..rows.num_rows()).map(|row| convert(rows.columns(), row)).collect();
    converted.ok_or_else(|| Error::corrupt(format!("cannot read {location}: an entry lacks a required field")))
}

fn file_entry(columns: &[ArrayRef], row: usize) -> Option<(bool, FileEntry)> {
    let [kind, partition, bucket, file] = columns else { return None };
    let [name, bytes, rows, schema, level, retractions, external] = file.as_struct().columns() else { return None };
    let entry = FileEntry {
        partition: partition.as_binary::<i32>().value(row).to_vec(),
        bucket: number(bucket, row)?,
        name: text(name, row)?,
        size: size(bytes, row)?,
        rows: size(rows, row)?,
        schema_id: number(schema, row)?,
        level: number(level, row)?,
        retractions: number(retractions, row),
        external_path: text(external, row),
    };
    Some((number(kind, row)? == ADDED, entry))
}

fn vector_entries(columns: &[ArrayRef], row: usize) -> Option<Vec<(String, VectorEntry)>> {
    let [kind, name, file_size, external, ranges] = columns else { return None };
    if number(kind, row)? != ADDED || ranges.is_null(row) {
        return Some(Vec::new());
    }
    let ranges = ranges.as_list::<i32>().value(row);
    let [target, offset, length] = ranges.as_struct().columns() else { return None };
    let entry = |at| {
        // For one kind of bitmap the length leaves out the frame around it, and for the other it does not.
        let end = size(offset, at)?.checked_add(size(length, at)?)?.saturating_add(8).min(size(file_size, row)?);
        let bytes = Some(size(offset, at)?..end).filter(|bytes| !bytes.is_empty())?;
        Some((text(target, at)?, VectorEntry { name: text(name, row)?, external_path: text(external, row), bytes }))
    };
    (0..ranges.len()).map(entry).collect()
}

impl Contents {
    pub async fn load(table: &FolderTable, snapshot: &Snapshot) -> Result<Self> {
        let listed = |name, recorded| {
            read(table, (name, recorded), LIST, |columns, row| Some((text(&columns[0], row)?, size(&columns[1], row)?)))
        };
        let indexes = futures::future::try_join_all(
            snapshot.index_manifest.iter().map(|name| read(table, (name, None), INDEXES, vector_entries)),
        );
        let (base, delta, indexes) = futures::try_join!(
            listed(&snapshot.base_manifest_list, snapshot.base_manifest_list_size),
            listed(&snapshot.delta_manifest_list, snapshot.delta_manifest_list_size),
            indexes
        )?;
        let reads = base
            .iter()
            .chain(&delta)
            .map(|(name, size)| read(table, (name, Some(*size)), ENTRIES, file_entry))
            .collect_vec();
        let mut live = HashMap::new();
        for (order, (is_added, file)) in
            stream::iter(reads).buffered(CONCURRENT_MANIFESTS).try_concat().await?.into_iter().enumerate()
        {
            // Compaction may move a file up a level without rewriting it.
            let key = (file.partition.clone(), file.bucket, file.level, file.name.clone());
            if is_added {
                live.insert(key, (order, file))
            } else {
                live.remove(&key)
            };
        }
        let files = live.into_values().sorted_by_key(|(order, _)| *order).map(|(_, file)| file).collect_vec();
        // A list that was cut between two blocks is still valid Avro, and not every writer records its size.
        let (total, added) = (snapshot.total_record_count.unwrap_or(0), snapshot.delta_record_count);
        if files.is_empty() && total > 0
            || base.is_empty() && added.is_some_and(|added| total > added)
            || delta.is_empty() && added > Some(0)
        {
            let lists = [&snapshot.base_manifest_list, &snapshot.delta_manifest_list]
                .map(|name| join(&table.location, &format!("manifest/{name}")));
            return Err(Error::corrupt(format!("its snapshot has more rows than {} list", lists.join(" and "))));
        }
        Ok(Self { files, vectors: indexes.into_iter().flatten().flatten().collect() })
    }
}
