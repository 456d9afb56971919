//! The metadata tables: `"t$snapshots"` and its kin.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int32Array, Int64Array, MapBuilder, RecordBatch, StringArray, StringBuilder, StructArray,
    TimestampMicrosecondArray,
};
use arrow::datatypes::Field;
use datafusion::common::ScalarValue;
use iceberg::spec::{DataContentType, ManifestFile, SnapshotRetention};
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_scan::Pruner;

use super::manifest::Entry;
use super::table::{IcebergTable, LoadedManifest, scalar_at};

type Columns = Vec<(&'static str, ArrayRef)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetadataTable {
    Snapshots,
    History,
    Refs,
    Manifests,
    Files,
    Partitions,
}

fn longs<T>(rows: &[T], value: impl Fn(&T) -> Option<i64>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<Int64Array>())
}

fn ints<T>(rows: &[T], value: impl Fn(&T) -> i32) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<Int32Array>())
}

fn texts<'a, T, S: AsRef<str>>(rows: &'a [T], value: impl Fn(&'a T) -> S) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(rows.iter().map(value)))
}

/// A file, and its partition's values by field name.
struct File<'a> {
    entry: &'a Entry,
    manifest: &'a LoadedManifest,
    partition: Vec<(String, ScalarValue)>,
}

impl MetadataTable {
    pub const ALL: [(&str, Self); 6] = [
        ("snapshots", Self::Snapshots),
        ("history", Self::History),
        ("refs", Self::Refs),
        ("manifests", Self::Manifests),
        ("files", Self::Files),
        ("partitions", Self::Partitions),
    ];

    pub async fn read(self, table: &IcebergTable) -> Result<RecordBatch> {
        let columns = match self {
            Self::Snapshots => snapshots(table)?,
            Self::History => history(table),
            Self::Refs => refs(table),
            Self::Manifests => manifests(&table.manifest_list().await?.0),
            Self::Files | Self::Partitions => {
                let list = table.manifest_list().await?;
                let (chosen, _) = table.choose_manifests(&list.0.iter().collect_vec(), &Pruner::default())?;
                let manifests = table.load_manifests(&chosen).await?;
                let listed = list_files(&manifests)?;
                if self == Self::Files {
                    files(table, &listed.iter().collect_vec())?
                } else {
                    partitions(table, &listed)?
                }
            }
        };
        RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, values)| (name, values, true)))
            .map_err(Error::internal)
    }
}

fn times<T>(table: &IcebergTable, rows: &[T], millis: impl Fn(&T) -> i64) -> ArrayRef {
    let micros = rows.iter().map(|row| millis(row).saturating_mul(1000));
    Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone(&*table.zone))
}

fn snapshots(table: &IcebergTable) -> Result<Columns> {
    let rows = table
        .metadata
        .table
        .snapshots()
        .sorted_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()))
        .collect_vec();
    let mut summaries = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for snapshot in &rows {
        for (key, value) in snapshot.summary().additional_properties.iter().collect::<BTreeMap<_, _>>() {
            summaries.keys().append_value(key);
            summaries.values().append_value(value);
        }
        summaries.append(true).map_err(Error::internal)?;
    }
    Ok(vec![
        ("committed_at", times(table, &rows, |snapshot| snapshot.timestamp_ms())),
        ("snapshot_id", longs(&rows, |snapshot| Some(snapshot.snapshot_id()))),
        ("parent_id", longs(&rows, |snapshot| snapshot.parent_snapshot_id())),
        ("sequence_number", longs(&rows, |snapshot| Some(snapshot.sequence_number()))),
        ("operation", texts(&rows, |snapshot| snapshot.summary().operation.as_str())),
        ("manifest_list", texts(&rows, |snapshot| snapshot.manifest_list())),
        ("summary", Arc::new(summaries.finish())),
    ])
}

fn history(table: &IcebergTable) -> Columns {
    let metadata = &table.metadata.table;
    let parent = |id: &i64| metadata.snapshot_by_id(*id)?.parent_snapshot_id();
    let ancestors: HashSet<_> =
        std::iter::successors(metadata.current_snapshot_id(), parent).take(metadata.snapshots().len()).collect();
    let rows = metadata.history();
    vec![
        ("made_current_at", times(table, rows, |change| change.timestamp_ms)),
        ("snapshot_id", longs(rows, |change| Some(change.snapshot_id))),
        ("parent_id", longs(rows, |change| parent(&change.snapshot_id))),
        (
            "is_current_ancestor",
            Arc::new(rows.iter().map(|change| Some(ancestors.contains(&change.snapshot_id))).collect::<BooleanArray>()),
        ),
    ]
}

fn refs(table: &IcebergTable) -> Columns {
    let mut refs = table.metadata.refs.clone();
    // Old writers record the main branch only as the current snapshot.
    if let Some(current) = table.metadata.table.current_snapshot_id() {
        refs.entry("main".into())
            .or_insert(iceberg::spec::SnapshotReference::new(current, SnapshotRetention::branch(None, None, None)));
    }
    let rows = refs.iter().map(|(name, reference)| match reference.retention {
        SnapshotRetention::Tag { max_ref_age_ms } => (name, "TAG", reference.snapshot_id, [max_ref_age_ms, None, None]),
        SnapshotRetention::Branch { min_snapshots_to_keep, max_snapshot_age_ms, max_ref_age_ms } => (
            name,
            "BRANCH",
            reference.snapshot_id,
            [max_ref_age_ms, min_snapshots_to_keep.map(i64::from), max_snapshot_age_ms],
        ),
    });
    let rows = rows.collect_vec();
    vec![
        ("name", texts(&rows, |row| row.0)),
        ("type", texts(&rows, |row| row.1)),
        ("snapshot_id", longs(&rows, |row| Some(row.2))),
        ("max_reference_age_in_ms", longs(&rows, |row| row.3[0])),
        ("min_snapshots_to_keep", longs(&rows, |row| row.3[1])),
        ("max_snapshot_age_in_ms", longs(&rows, |row| row.3[2])),
    ]
}

fn manifests(rows: &[ManifestFile]) -> Columns {
    vec![
        ("content", ints(rows, |manifest| manifest.content as i32)),
        ("path", texts(rows, |manifest| &manifest.manifest_path)),
        ("length", longs(rows, |manifest| Some(manifest.manifest_length).filter(|length| *length > 0))),
        ("partition_spec_id", ints(rows, |manifest| manifest.partition_spec_id)),
        ("added_snapshot_id", longs(rows, |manifest| Some(manifest.added_snapshot_id))),
        ("added_files_count", longs(rows, |manifest| manifest.added_files_count.map(i64::from))),
        ("existing_files_count", longs(rows, |manifest| manifest.existing_files_count.map(i64::from))),
        ("deleted_files_count", longs(rows, |manifest| manifest.deleted_files_count.map(i64::from))),
        ("added_rows_count", longs(rows, |manifest| manifest.added_rows_count.map(u64::cast_signed))),
        ("existing_rows_count", longs(rows, |manifest| manifest.existing_rows_count.map(u64::cast_signed))),
        ("deleted_rows_count", longs(rows, |manifest| manifest.deleted_rows_count.map(u64::cast_signed))),
    ]
}

fn list_files(manifests: &[LoadedManifest]) -> Result<Vec<File<'_>>> {
    let mut files = Vec::new();
    for manifest in manifests {
        let values = manifest.partition_values()?;
        for (row, entry) in manifest.manifest.entries.iter().enumerate() {
            let named = values.iter().filter_map(|(field, values)| Some((field.values.as_ref()?.field.name(), values)));
            let partition =
                named.map(|(name, values)| Ok((name.clone(), scalar_at(values, row)?))).collect::<Result<_>>()?;
            files.push(File { entry, manifest, partition });
        }
    }
    Ok(files)
}

/// A struct with the fields of every spec, or nothing if the table has never been partitioned.
fn partition_column(table: &IcebergTable, files: &[&File<'_>]) -> Result<Option<(&'static str, ArrayRef)>> {
    let specs: Vec<_> = table
        .metadata
        .table
        .partition_specs_iter()
        .map(|spec| spec.spec_id())
        .sorted()
        .map(|id| table.partition_fields(id))
        .try_collect()?;
    let fields =
        specs.iter().flat_map(|spec| spec.iter()).filter_map(|field| Some(field.values.as_ref()?.field.clone()));
    let member = |field: Arc<Field>| {
        let null = ScalarValue::try_new_null(field.data_type())?;
        let own = |file: &&File<'_>| {
            file.partition
                .iter()
                .find(|(name, value)| name == field.name() && value.data_type() == *field.data_type())
                .map_or(&null, |(_, value)| value)
                .clone()
        };
        // The leading NULL gives a table without files its type.
        let values = ScalarValue::iter_to_array(std::iter::once(null.clone()).chain(files.iter().map(own)))?;
        Ok((field, values.slice(1, files.len())))
    };
    let members = fields
        .unique_by(|field| field.name().clone())
        .map(member)
        .collect::<datafusion::error::Result<Vec<_>>>()
        .map_err(Error::internal)?;
    Ok((!members.is_empty()).then(|| ("partition", Arc::new(StructArray::from(members)) as ArrayRef)))
}

fn files(table: &IcebergTable, rows: &[&File<'_>]) -> Result<Columns> {
    let mut columns = vec![
        ("content", ints(rows, |file| file.entry.content as i32)),
        ("file_path", texts(rows, |file| &file.entry.path)),
        (
            "file_format",
            texts(rows, |file| {
                file.entry.format.map_or("PUFFIN".into(), |format| format!("{format:?}").to_uppercase())
            }),
        ),
        ("spec_id", ints(rows, |file| file.manifest.spec_id)),
    ];
    columns.extend(partition_column(table, rows)?);
    columns.extend([
        ("record_count", longs(rows, |file| Some(file.entry.rows.cast_signed()))),
        ("file_size_in_bytes", longs(rows, |file| Some(file.entry.size.cast_signed()))),
        ("sequence_number", longs(rows, |file| Some(file.manifest.sequence_number(file.entry)))),
    ]);
    Ok(columns)
}

fn partitions(table: &IcebergTable, files: &[File<'_>]) -> Result<Columns> {
    use DataContentType::{Data, EqualityDeletes, PositionDeletes};
    let mut positions = HashMap::new();
    let mut groups: Vec<Vec<&File<'_>>> = Vec::new();
    for file in files {
        let position = *positions.entry((file.manifest.spec_id, &file.partition)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(file);
    }
    let total = |content, measure: fn(&Entry) -> u64| {
        longs(&groups, |group| {
            Some(
                group
                    .iter()
                    .filter(|file| file.entry.content == content)
                    .map(|file| measure(file.entry))
                    .sum::<u64>()
                    .cast_signed(),
            )
        })
    };
    let mut columns = Vec::from_iter(partition_column(table, &groups.iter().map(|group| group[0]).collect_vec())?);
    columns.extend([
        ("spec_id", ints(&groups, |group| group[0].manifest.spec_id)),
        ("record_count", total(Data, |entry| entry.rows)),
        ("file_count", total(Data, |_| 1)),
        ("total_data_file_size_in_bytes", total(Data, |entry| entry.size)),
        ("position_delete_record_count", total(PositionDeletes, |entry| entry.rows)),
        ("position_delete_file_count", total(PositionDeletes, |_| 1)),
        ("equality_delete_record_count", total(EqualityDeletes, |entry| entry.rows)),
        ("equality_delete_file_count", total(EqualityDeletes, |_| 1)),
    ]);
    Ok(columns)
}
