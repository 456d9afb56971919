//! A version's live files, with their partitions and deletion vectors.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int32Type, Int64Type};
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::{Engine, KernelResult};
use itertools::Itertools;
use lakemoor_catalog::FolderTable;
use lakemoor_core::{Error, Result};
use lakemoor_scan::{DataFile, Deletes, FileFormat, PositionDeletes, StoredFile};
use lakemoor_storage::{fingerprint, join, local_path};
use percent_encoding::percent_decode_str;

use super::store::ROOT;
use super::{Log, kernel, statistics};
use crate::file_list::{FileList, partition_values, refuse_local_target};

/// A vector's length stands before it, and its checksum after it.
const VECTOR_FRAME_BYTES: u64 = 8;

struct AddedFile {
    location: String,
    size: u64,
    /// Tells it from an earlier file of the same name.
    modified: i64,
    statistics: Option<String>,
    /// By the keys' names in files.
    partition: HashMap<String, String>,
    vector: Option<PositionDeletes>,
}

pub async fn list(table: &FolderTable, log: Arc<Log>) -> Result<FileList> {
    let (snapshot, root) = (log.snapshot.clone(), table.location.clone());
    let replay = move |engine: &dyn Engine| {
        let mut added = Vec::new();
        for found in snapshot.scan_builder().without_row_transforms().build()?.scan_metadata(engine)? {
            let (rows, mut is_live) = found?.scan_files.into_parts();
            let rows = RecordBatch::from(ArrowEngineData::try_from_engine_data(rows)?);
            is_live.resize(rows.num_rows(), true);
            let rows = StructArray::from(filter_record_batch(&rows, &BooleanArray::from(is_live))?);
            added.extend(
                (0..rows.len())
                    .map(|row| AddedFile::read(&rows, row, &root, engine))
                    .collect::<KernelResult<Vec<_>>>()?,
            );
        }
        // The log is replayed from its end.
        added.reverse();
        Ok(added)
    };
    let added: Option<Vec<_>> = kernel::run(table, replay).await?.into_iter().collect();
    let added = added.ok_or_else(|| {
        Error::corrupt(format!("the Delta log in {} adds a file without its path or size", table.location))
    })?;

    added.iter().try_for_each(|file| refuse_local_target(&table.location, &file.location))?;
    let mut statistics = statistics::read(&log, &added.iter().map(|file| file.statistics.as_deref()).collect_vec());
    let layout = (!log.is_mapped_by_id).then(|| Arc::new(log.columns.layout(&log.partition_keys)));
    let file = |(added, rows): (&AddedFile, Option<u64>)| DataFile {
        stored: StoredFile {
            version: fingerprint(&added.modified),
            ..StoredFile::immutable(added.location.as_str(), FileFormat::Parquet, added.size, rows)
        },
        constants: Vec::new(),
        deletes: Deletes { positions: added.vector.iter().cloned().collect(), ..Deletes::default() },
        layout: layout.clone(),
    };
    let files = added.iter().zip(std::mem::take(&mut statistics.rows)).map(file).collect_vec();

    let names = log.partition_keys.iter().map(|key| &log.columns.names[*key].names[0]).collect_vec();
    let texts = added
        .iter()
        .map(|file| names.iter().map(|name| file.partition.get(*name).filter(|text| !text.is_empty())).collect_vec());
    let (texts, keys) = (texts.collect_vec(), log.columns.at(&log.partition_keys));
    let partitions = partition_values(&keys, &texts)?;
    for (at, (key, values)) in keys.iter().zip(partitions.columns()).enumerate() {
        if let Some(row) = (0..texts.len()).find(|row| values.is_null(*row) && texts[*row][at].is_some()) {
            return Err(Error::corrupt(format!(
                "{} has a value for \"{}\" that is not of its type",
                added[row].location,
                key.field.name()
            )));
        }
    }
    let zones = statistics.zones(&files);
    let mut list = FileList::new(files, keys, partitions);
    list.zones.extend(zones);
    Ok(list)
}

fn member<'a>(parent: &'a StructArray, name: &str, row: usize) -> Option<&'a ArrayRef> {
    parent.column_by_name(name).filter(|values| values.is_valid(row))
}

fn text<'a>(parent: &'a StructArray, name: &str, row: usize) -> Option<&'a str> {
    Some(member(parent, name, row)?.as_string_opt::<i32>()?.value(row))
}

fn number(parent: &StructArray, name: &str, row: usize) -> Option<i64> {
    let values = member(parent, name, row)?;
    let narrow = || Some(values.as_primitive_opt::<Int32Type>()?.value(row).into());
    values.as_primitive_opt::<Int64Type>().map(|values| values.value(row)).or_else(narrow)
}

/// A path in the log is a URI, so it is decoded, exactly once.
fn locate(root: &str, uri: &str) -> String {
    let path = percent_decode_str(uri.strip_prefix(ROOT).unwrap_or(uri)).decode_utf8_lossy();
    let is_absolute = path.starts_with("file:") || local_path(&path).is_none_or(|path| path.is_absolute());
    if is_absolute { path.into_owned() } else { join(root, &path) }
}

impl AddedFile {
    fn read(rows: &StructArray, row: usize, root: &str, engine: &dyn Engine) -> KernelResult<Option<Self>> {
        let (Some(path), Some(size)) = (text(rows, "path", row), number(rows, "size", row)) else { return Ok(None) };
        let pairs = || {
            let pairs = member(member(rows, "fileConstantValues", row)?.as_struct_opt()?, "partitionValues", row)?
                .as_map_opt()?
                .value(row);
            let [keys, values] = [0, 1].map(|side| pairs.column(side).as_string_opt::<i32>());
            Some(
                keys?
                    .iter()
                    .zip(values?)
                    .filter_map(|(key, value)| Some((key?.to_owned(), value?.to_owned())))
                    .collect(),
            )
        };
        let vector =
            member(rows, "deletionVector", row).map(|vector| read_vector(vector.as_struct(), row, root, engine));
        Ok(Some(Self {
            location: locate(root, path),
            size: size.cast_unsigned(),
            modified: number(rows, "modificationTime", row).unwrap_or_default(),
            statistics: text(rows, "stats", row).map(str::to_owned),
            partition: pairs().unwrap_or_default(),
            vector: vector.transpose()?,
        }))
    }
}

fn read_vector(vectors: &StructArray, row: usize, root: &str, engine: &dyn Engine) -> KernelResult<PositionDeletes> {
    let (offset, size) = (number(vectors, "offset", row), number(vectors, "sizeInBytes", row).unwrap_or_default());
    let descriptor = DeletionVectorDescriptor::try_new(
        text(vectors, "storageType", row).unwrap_or_default().parse()?,
        text(vectors, "pathOrInlineDv", row).unwrap_or_default(),
        offset.map(|offset| offset as i32),
        size as i32,
        number(vectors, "cardinality", row).unwrap_or_default(),
    )?;
    let kernel_root = ROOT.parse()?;
    Ok(match descriptor.absolute_path(&kernel_root)? {
        None => PositionDeletes::Inline(Arc::new(
            descriptor.row_indexes(engine.storage_handler(), &kernel_root)?.into_iter().collect(),
        )),
        Some(url) => {
            // The file starts with one byte for its version.
            let start = offset.unwrap_or(1).unsigned_abs();
            PositionDeletes::Vector {
                location: locate(root, url.as_str()).into(),
                bytes: start..start + size.unsigned_abs() + VECTOR_FRAME_BYTES,
            }
        }
    })
}
