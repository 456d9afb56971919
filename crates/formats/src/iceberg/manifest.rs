//! Manifest lists and manifests, decoded to Arrow and read by field id.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array, ListArray, StringArray, StructArray, UInt32Array,
    new_null_array,
};
use arrow::compute::{cast, filter, take};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use arrow::error::ArrowError;
use bytes::Bytes;
use iceberg::spec::{DataContentType, FieldSummary, ManifestContentType, ManifestFile, Snapshot};
use lakemoor_core::{Error, Result};
use lakemoor_scan::{AvroFile, Column, FileFormat, conform};
use lakemoor_storage::{Storage, Weighed, fingerprint};

/// Column sizes, value counts, distinct counts and split offsets: large, and of no use to a scan.
const UNUSED_FIELDS: [i32; 4] = [108, 109, 111, 132];
const STATUS_DELETED: i64 = 2;

type Decoded<T> = Result<T, ArrowError>;

/// Avro records whose fields are looked up by id. A field that the writer left out is all NULL.
struct Records {
    rows: StructArray,
    columns: Vec<Column>,
}

impl Records {
    fn decode(file: AvroFile) -> Decoded<Self> {
        Ok(Self { rows: file.read_all()?.into(), columns: file.columns })
    }

    fn field(&self, id: i32) -> Option<(&ArrayRef, &Column)> {
        self.rows.columns().iter().zip(&self.columns).find(|(_, column)| column.id == Some(id))
    }

    fn typed(&self, id: i32, data_type: &DataType) -> Decoded<ArrayRef> {
        self.field(id)
            .map_or_else(|| Ok(new_null_array(data_type, self.rows.len())), |(array, _)| cast(array, data_type))
    }

    fn longs(&self, id: i32) -> Decoded<Int64Array> {
        Ok(self.typed(id, &DataType::Int64)?.as_primitive().clone())
    }

    fn texts(&self, id: i32) -> Decoded<StringArray> {
        Ok(self.typed(id, &DataType::Utf8)?.as_string().clone())
    }

    fn bytes(&self, id: i32) -> Decoded<BinaryArray> {
        Ok(self.typed(id, &DataType::Binary)?.as_binary().clone())
    }

    fn flags(&self, id: i32) -> Decoded<BooleanArray> {
        Ok(self.typed(id, &DataType::Boolean)?.as_boolean().clone())
    }

    fn list(&self, id: i32) -> Option<&ListArray> {
        self.field(id)?.0.as_list_opt()
    }

    fn record(&self, id: i32) -> Option<Self> {
        let (array, column) = self.field(id)?;
        Some(Self { rows: array.as_struct_opt()?.clone(), columns: column.children.clone() })
    }

    fn require(&self, ids: &[i32]) -> Decoded<()> {
        match ids.iter().find(|id| self.field(**id).is_none_or(|(array, _)| array.null_count() > 0)) {
            Some(id) => Err(ArrowError::ParseError(format!("it lacks the required field {id}"))),
            None => Ok(()),
        }
    }
}

fn at<A: arrow::array::ArrayAccessor>(array: A, row: usize) -> Option<A::Item> {
    array.is_valid(row).then(|| array.value(row))
}

pub(super) struct ManifestList(pub Vec<ManifestFile>);

impl Weighed for ManifestList {
    fn weight(&self) -> usize {
        self.0.len() * 512
    }
}

impl ManifestList {
    pub async fn load(storage: &Storage, location: &str, snapshot: &Snapshot) -> Result<Arc<Self>> {
        let load = async {
            let list = Self::decode(storage.read(location).await?).and_then(|list| list.check_against(snapshot));
            list.map_err(|error| Error::corrupt(format!("cannot read the manifest list {location}: {error}")))
        };
        storage.cached(location, snapshot.snapshot_id().cast_unsigned(), load).await
    }

    fn decode(bytes: Bytes) -> Decoded<Self> {
        let records = Records::decode(AvroFile::open(bytes, &[])?)?;
        records.require(&[500, 501, 502])?;
        let [length, spec, content, sequence, min_sequence, snapshot] =
            [501, 502, 517, 515, 516, 503].map(|id| records.longs(id));
        let (length, spec, content, sequence, min_sequence, snapshot) =
            (length?, spec?, content?, sequence?, min_sequence?, snapshot?);
        let counts =
            [504, 505, 506, 512, 513, 514, 520].iter().map(|id| records.longs(*id)).collect::<Decoded<Vec<_>>>()?;
        let (paths, keys, summaries) = (records.texts(500)?, records.bytes(519)?, summaries(&records)?);
        let manifest = |row: usize| {
            let count = |index: usize| at(&counts[index], row).and_then(|count| u64::try_from(count).ok());
            let files = |index| count(index).and_then(|count| u32::try_from(count).ok());
            let range = records
                .list(507)
                .filter(|list| list.is_valid(row))
                .map(|list| list.value_offsets()[row] as usize..list.value_offsets()[row + 1] as usize);
            ManifestFile {
                manifest_path: paths.value(row).to_owned(),
                manifest_length: length.value(row),
                partition_spec_id: spec.value(row) as i32,
                content: if at(&content, row) == Some(1) {
                    ManifestContentType::Deletes
                } else {
                    ManifestContentType::Data
                },
                sequence_number: at(&sequence, row).unwrap_or(0),
                min_sequence_number: at(&min_sequence, row).unwrap_or(0),
                added_snapshot_id: at(&snapshot, row).unwrap_or(0),
                added_files_count: files(0),
                existing_files_count: files(1),
                deleted_files_count: files(2),
                added_rows_count: count(3),
                existing_rows_count: count(4),
                deleted_rows_count: count(5),
                partitions: range.and_then(|range| summaries.get(range)).map(<[_]>::to_vec),
                key_metadata: at(&keys, row).map(<[u8]>::to_vec),
                first_row_id: count(6),
            }
        };
        Ok(Self((0..records.rows.len()).map(manifest).collect()))
    }

    /// A file that was cut between two blocks is still valid Avro.
    fn check_against(self, snapshot: &Snapshot) -> Decoded<Self> {
        let recorded = |key: &str| snapshot.summary().additional_properties.get(key)?.parse::<u64>().ok();
        let falls_short = |listed: Option<u64>, keys: &[&str]| {
            listed.is_some_and(|listed| listed < keys.iter().filter_map(|key| recorded(key)).sum())
        };
        let files = self.0.iter().map(live_files).sum();
        let data = self.0.iter().filter(|manifest| manifest.content == ManifestContentType::Data);
        let rows = data.map(live_rows).sum();
        // Some writers miscount one total or the other. Delete manifests come last, and are the first to be lost.
        let lacks_deletes = self.0.iter().all(|manifest| manifest.content == ManifestContentType::Data)
            && recorded("total-delete-files") > Some(0)
            && ["total-position-deletes", "total-equality-deletes"].iter().any(|key| recorded(key) > Some(0));
        if lacks_deletes
            || falls_short(files, &["total-data-files", "total-delete-files"]) && falls_short(rows, &["total-records"])
        {
            return Err(ArrowError::ParseError(
                "it is truncated: it lists fewer files and rows than its snapshot has".into(),
            ));
        }
        Ok(self)
    }
}

pub(super) fn live_files(manifest: &ManifestFile) -> Option<u64> {
    Some(u64::from(manifest.added_files_count?) + u64::from(manifest.existing_files_count?))
}

pub(super) fn live_rows(manifest: &ManifestFile) -> Option<u64> {
    manifest.added_rows_count?.checked_add(manifest.existing_rows_count?)
}

/// The partition summaries of all the manifests, end to end.
fn summaries(manifests: &Records) -> Decoded<Vec<FieldSummary>> {
    let Some((rows, element)) = manifests.field(507).and_then(|(list, column)| {
        Some((list.as_list_opt::<i32>()?.values().as_struct_opt()?, column.children.first()?))
    }) else {
        return Ok(Vec::new());
    };
    let records = Records { rows: rows.clone(), columns: element.children.clone() };
    let (nulls, nans, lower, upper) =
        (records.flags(509)?, records.flags(518)?, records.bytes(510)?, records.bytes(511)?);
    let summary = |row| FieldSummary {
        contains_null: at(&nulls, row).unwrap_or(true),
        contains_nan: at(&nans, row),
        lower_bound: at(&lower, row).map(|bytes| bytes.to_vec().into()),
        upper_bound: at(&upper, row).map(|bytes| bytes.to_vec().into()),
    };
    Ok((0..rows.len()).map(summary).collect())
}

pub(super) fn file_format(name: &str) -> Option<FileFormat> {
    let known = [("parquet", FileFormat::Parquet), ("orc", FileFormat::Orc), ("avro", FileFormat::Avro)];
    known.into_iter().find(|(known, _)| name.eq_ignore_ascii_case(known)).map(|(_, format)| format)
}

/// A live file in a manifest.
#[derive(Debug)]
pub(super) struct Entry {
    pub content: DataContentType,
    pub path: Arc<str>,
    /// `None` for Puffin.
    pub format: Option<FileFormat>,
    pub rows: u64,
    pub size: u64,
    /// `None` means that of the manifest.
    pub sequence_number: Option<i64>,
    /// Of the snapshot that added it.
    pub snapshot_id: Option<i64>,
    pub equality_ids: Vec<i32>,
    pub referenced_file: Option<String>,
    pub blob: Option<std::ops::Range<u64>>,
    pub is_encrypted: bool,
}

/// A map of statistics by column id.
#[derive(Clone, Copy)]
pub(super) enum Metric {
    NullCounts = 110,
    NanCounts = 137,
    LowerBounds = 125,
    UpperBounds = 128,
}

pub(super) struct Manifest {
    pub entries: Vec<Entry>,
    /// Only a snapshot without a manifest list needs it.
    spec_id: i32,
    files: Records,
}

impl Weighed for Manifest {
    fn weight(&self) -> usize {
        self.files.rows.get_array_memory_size() + self.entries.len() * 256
    }
}

impl Manifest {
    /// `listed` is what the manifest list says of it, if there is a list.
    pub async fn load(storage: &Storage, location: &str, listed: Option<&ManifestFile>) -> Result<Arc<Self>> {
        let length = listed.map_or(0, |listed| listed.manifest_length.cast_unsigned());
        let version = fingerprint(&(length, listed.map(|listed| listed.added_snapshot_id)));
        let damaged = |cause: &dyn std::fmt::Display| {
            storage.distrust(location, version);
            Error::corrupt(format!("cannot read the manifest {location}: {cause}"))
        };
        if listed.is_some_and(|listed| listed.key_metadata.is_some()) {
            return Err(Error::unsupported(format!(
                "the manifest {location} is encrypted, and encryption is not supported"
            )));
        }
        let load = async {
            let bytes = match listed {
                Some(_) => storage.read_immutable(location, version).await?,
                None => storage.read(location).await?,
            };
            let is_short = (bytes.len() as u64) < length;
            let manifest = Self::decode(bytes, listed).map_err(|error| damaged(&error))?;
            // A file that was cut between two blocks is still valid Avro. Tools that rewrite paths leave stale lengths.
            if is_short && listed.and_then(live_files).is_none_or(|files| (manifest.entries.len() as u64) < files) {
                return Err(damaged(&format!("it is truncated: it should have {length} bytes")));
            }
            Ok(manifest)
        };
        storage.cached(location, version, load).await
    }

    fn decode(bytes: Bytes, listed: Option<&ManifestFile>) -> Decoded<Self> {
        let file = AvroFile::open(bytes, &UNUSED_FIELDS)?;
        let in_header = || file.header_value("partition-spec-id")?.parse().ok();
        let spec_id = listed.map(|listed| listed.partition_spec_id).or_else(in_header).unwrap_or(0);
        let mut records = Records::decode(file)?;
        records.require(&[0, 2])?;
        let is_live = BooleanArray::from_unary(&records.longs(0)?, |status| status != STATUS_DELETED);
        records.rows = filter(&records.rows, &is_live)?.as_struct().clone();
        let files = records.record(2).ok_or_else(|| ArrowError::ParseError("its entries have no data_file".into()))?;
        files.require(&[100, 101, 103, 104])?;
        let (sequence, content, rows, size) =
            (records.longs(3)?, files.longs(134)?, files.longs(103)?, files.longs(104)?);
        let (paths, formats, referenced, keys) =
            (files.texts(100)?, files.texts(101)?, files.texts(143)?, files.bytes(131)?);
        let (blob_start, blob_size, snapshots) = (files.longs(144)?, files.longs(145)?, records.longs(1)?);
        let entry = |row: usize| {
            let bad = |what: &str| ArrowError::ParseError(format!("{} has {what}", paths.value(row)));
            let unsigned = |value: i64| u64::try_from(value).map_err(|_| bad("a negative size or count"));
            let ids =
                files.list(135).and_then(|list| at(list, row)).map(|ids| cast(&ids, &DataType::Int32)).transpose()?;
            let blob = at(&blob_start, row).zip(at(&blob_size, row));
            Ok(Entry {
                content: DataContentType::try_from(at(&content, row).unwrap_or(0) as i32)
                    .map_err(|_| bad("an unknown kind of content"))?,
                path: paths.value(row).into(),
                format: match formats.value(row) {
                    name if name.eq_ignore_ascii_case("puffin") => None,
                    name => Some(
                        file_format(name)
                            .ok_or_else(|| bad(&format!("the file format {name}, which is not supported")))?,
                    ),
                },
                rows: unsigned(rows.value(row))?,
                size: unsigned(size.value(row))?,
                sequence_number: at(&sequence, row),
                snapshot_id: at(&snapshots, row).or(listed.map(|listed| listed.added_snapshot_id)),
                equality_ids: ids.map(|ids| ids.as_primitive::<Int32Type>().values().to_vec()).unwrap_or_default(),
                referenced_file: at(&referenced, row).map(str::to_owned),
                blob: blob
                    .map(|(start, size)| Ok::<_, ArrowError>(unsigned(start)?..unsigned(start)? + unsigned(size)?))
                    .transpose()?,
                is_encrypted: at(&keys, row).is_some_and(|key| !key.is_empty()),
            })
        };
        Ok(Self { entries: (0..files.rows.len()).map(entry).collect::<Decoded<_>>()?, spec_id, files })
    }

    /// What a manifest list would say of it, for a snapshot that has none.
    pub fn unlisted(&self, path: String, snapshot_id: i64) -> ManifestFile {
        ManifestFile {
            manifest_path: path,
            manifest_length: 0,
            partition_spec_id: self.spec_id,
            content: ManifestContentType::Data,
            sequence_number: 0,
            min_sequence_number: 0,
            added_snapshot_id: snapshot_id,
            added_files_count: None,
            existing_files_count: None,
            deleted_files_count: None,
            added_rows_count: None,
            existing_rows_count: None,
            deleted_rows_count: None,
            partitions: None,
            key_metadata: None,
            first_row_id: None,
        }
    }

    /// The values of the spec's field at `position`, in the type of `column`.
    pub fn partition_values(&self, position: usize, column: &Column) -> Decoded<ArrayRef> {
        let partition = self.files.record(102);
        let stored = partition
            .as_ref()
            .and_then(|partition| partition.rows.columns().get(position).zip(partition.columns.get(position)));
        let (values, stored) = stored
            .ok_or_else(|| ArrowError::ParseError(format!("it lacks the partition field {}", column.field.name())))?;
        conform(values, stored, column, &[])
    }

    /// For each file, the metric's value for one column.
    fn metric(&self, metric: Metric, column_id: i32, data_type: &DataType) -> Decoded<ArrayRef> {
        let map = self.files.list(metric as i32).and_then(|map| match map.values().as_struct_opt()?.columns() {
            [keys, values] => Some((map, keys.as_primitive_opt::<Int32Type>()?.values(), values)),
            _ => None,
        });
        let Some((map, keys, values)) = map else { return Ok(new_null_array(data_type, self.entries.len())) };
        // Files mostly list their columns in one order, so try the last file's position first.
        let mut guess = 0;
        let found = map.value_offsets().windows(2).map(|span| {
            let own = &keys[span[0] as usize..span[1] as usize];
            if own.get(guess) != Some(&column_id) {
                guess = own.iter().position(|key| *key == column_id)?;
            }
            Some(span[0].cast_unsigned() + guess as u32)
        });
        cast(&take(values, &found.collect::<UInt32Array>(), None)?, data_type)
    }

    pub fn counts(&self, metric: Metric, column_id: i32) -> Decoded<Int64Array> {
        Ok(self.metric(metric, column_id, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
    }

    pub fn bounds(&self, metric: Metric, column_id: i32) -> Decoded<BinaryArray> {
        Ok(self.metric(metric, column_id, &DataType::Binary)?.as_binary().clone())
    }
}
