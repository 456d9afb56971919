//! One snapshot of an Iceberg table, planned into a file set.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use async_trait::async_trait;
use datafusion::common::ScalarValue;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{
    ManifestContentType, ManifestFile, MappedField, NameMapping, NestedFieldRef, SchemaRef, SnapshotRef, TableMetadata,
    Transform,
};
use itertools::Itertools;
use lakemoor_catalog::{IcebergMetadata, ScanPlanner, TableEntry, metadata_file};
use lakemoor_core::{Error, Result};
use lakemoor_scan::{Column, FileSet, FileTable, MappedName, Pruner, StoredFile};
use lakemoor_storage::{Storage, fingerprint};

use super::deletes::Scope;
use super::manifest::{Entry, Manifest, ManifestList, live_files, live_rows};
use super::relocation::Relocation;
use super::types::query_column;
use super::zones::{ManifestZones, PartitionField};

use crate::Version;

const CONCURRENT_MANIFESTS: usize = 64;

#[derive(Debug)]
pub struct IcebergTable {
    pub(super) metadata: Arc<IcebergMetadata>,
    pub(super) storage: Storage,
    planner: Option<Arc<ScanPlanner>>,
    pub(super) snapshot: Option<SnapshotRef>,
    schema: SchemaRef,
    columns: Vec<Column>,
    pub(super) zone: String,
    relocation: Option<Relocation>,
}

/// A manifest and the fields of its partition spec.
pub(super) type Chosen<'a> = (&'a ManifestFile, Arc<[PartitionField]>);

/// A manifest, with what its snapshot says of it.
pub(super) struct LoadedManifest {
    pub manifest: Arc<Manifest>,
    pub spec_id: i32,
    pub spec: Arc<[PartitionField]>,
    location: String,
    sequence_number: i64,
}

impl IcebergTable {
    /// `zone` is the session's time zone.
    pub fn new(entry: TableEntry, version: &Version, zone: &str) -> Result<Self> {
        let (snapshot, schema) = choose_version(&entry.metadata, version)?;
        let columns = schema.as_struct().fields().iter().map(|field| query_column(field, zone)).try_collect()?;
        Ok(Self {
            metadata: entry.metadata,
            storage: entry.storage,
            planner: entry.planner,
            snapshot,
            schema,
            columns,
            zone: zone.to_owned(),
            relocation: None,
        })
    }

    /// Opens a table by its folder or its metadata file. `relocate` says that it was copied from its recorded location.
    pub async fn at(storage: Storage, location: &str, relocate: bool, version: &Version, zone: &str) -> Result<Self> {
        let file = metadata_file(&storage, location).await?;
        // Names such as v1.metadata.json are used again when a table is re-created, so this one is not cached.
        let metadata = Arc::new(IcebergMetadata::read(&storage, &file).await?);
        let relocation = relocate.then(|| Relocation::new(metadata.table.location(), &file));
        Ok(Self { relocation, ..Self::new(TableEntry::new(metadata, storage), version, zone)? })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(super) fn is_relocated(&self) -> bool {
        self.relocation.is_some()
    }

    fn locate(&self, path: &str) -> Result<String> {
        self.relocation.as_ref().map_or_else(|| Ok(path.to_owned()), |relocation| relocation.apply(path))
    }

    pub(super) fn locate_entry(&self, entry: &Entry) -> Result<Arc<str>> {
        if entry.is_encrypted {
            return Err(Error::unsupported(format!("{} is encrypted, and encryption is not supported", entry.path)));
        }
        if self.is_relocated() { Ok(self.locate(&entry.path)?.into()) } else { Ok(entry.path.clone()) }
    }

    pub(super) fn stored_file(&self, entry: &Entry) -> Result<StoredFile> {
        let format = entry
            .format
            .ok_or_else(|| Error::corrupt(format!("{} is a Puffin file, which holds no rows", entry.path)))?;
        let file = StoredFile::immutable(self.locate_entry(entry)?, format, entry.size, Some(entry.rows));
        Ok(StoredFile { version: self.file_version(entry.snapshot_id), ..file })
    }

    /// A file that was added from outside may have the path of one that this table, or a dropped one, had before.
    pub(super) fn file_version(&self, snapshot_id: Option<i64>) -> u64 {
        fingerprint(&(self.metadata.table.uuid(), snapshot_id))
    }

    /// The schema being read and then the others, newest first: deletes and partitions may name dropped columns.
    fn schemas(&self) -> impl Iterator<Item = &SchemaRef> {
        std::iter::once(&self.schema)
            .chain(self.metadata.table.schemas_iter().sorted_by_key(|schema| -schema.schema_id()))
    }

    /// The column to read for a key of an equality delete.
    pub(super) fn key_column(&self, id: i32) -> Result<Column> {
        let schema = self.schemas().find(|schema| schema.field_by_id(id).is_some());
        let columns = schema
            .into_iter()
            .flat_map(|schema| schema.as_struct().fields())
            .map(|field| query_column(field, &self.zone));
        let key = columns.filter_map_ok(|column| column.path_to(id)).next().transpose()?;
        let mut key = key
            .filter(|key| key.find(&|inner| inner.id == Some(id) && inner.children.is_empty()).is_some())
            .ok_or_else(|| {
                Error::unsupported(format!(
                    "an equality delete has the key field {id}, which is not a primitive column"
                ))
            })?;
        key.field = Arc::new(Field::clone(&key.field).with_nullable(true));
        Ok(key)
    }

    pub(super) fn partition_fields(&self, spec_id: i32) -> Result<Arc<[PartitionField]>> {
        let spec = self.metadata.table.partition_spec_by_id(spec_id);
        let spec = spec.ok_or_else(|| {
            Error::corrupt(format!("a manifest has the partition spec {spec_id}, which the table does not"))
        })?;
        let describe = |field: &iceberg::spec::PartitionField| {
            let plain = |data_type| Column::new(None, Arc::new(Field::new(&field.name, data_type, true)), Vec::new());
            let source: Option<&NestedFieldRef> = self.schemas().find_map(|schema| schema.field_by_id(field.source_id));
            let values = match field.transform {
                Transform::Identity | Transform::Truncate(_) => source
                    .map(|source| query_column(source, &self.zone))
                    .transpose()?
                    .map(|source| Column { is_uuid: source.is_uuid, ..plain(source.data_type().clone()) }),
                Transform::Day => Some(plain(DataType::Date32)),
                Transform::Bucket(_) | Transform::Year | Transform::Month | Transform::Hour => {
                    Some(plain(DataType::Int32))
                }
                Transform::Void | Transform::Unknown => None,
            };
            Ok(PartitionField { source_id: field.source_id, transform: field.transform, values })
        };
        spec.fields().iter().map(describe).collect()
    }

    pub(super) async fn manifest_list(&self) -> Result<Arc<ManifestList>> {
        if self.planner.is_some() {
            return Err(Error::unsupported(
                "its catalog demands server-side scan planning, so its manifests are not read",
            ));
        }
        let Some(snapshot) = &self.snapshot else { return Ok(Arc::new(ManifestList(Vec::new()))) };
        if snapshot.encryption_key_id().is_some() {
            return Err(Error::unsupported("the table is encrypted, and encryption is not supported"));
        }
        let Some(paths) = self.metadata.inline_manifests.get(&snapshot.snapshot_id()) else {
            return ManifestList::load(&self.storage, &self.locate(snapshot.manifest_list())?, snapshot).await;
        };
        let describe = async |path: &String| {
            let manifest = Manifest::load(&self.storage, &self.locate(path)?, None).await?;
            Ok::<_, Error>(manifest.unlisted(path.clone(), snapshot.snapshot_id()))
        };
        Ok(Arc::new(ManifestList(futures::future::try_join_all(paths.iter().map(describe)).await?)))
    }

    /// The manifests that may hold matching rows, oldest first. Also returns how many were ruled out.
    pub(super) fn choose_manifests<'a>(
        &self,
        listed: &[&'a ManifestFile],
        pruner: &Pruner,
    ) -> Result<(Vec<Chosen<'a>>, usize)> {
        let live = listed.iter().rev().copied().filter(|manifest| live_files(manifest) != Some(0)).collect_vec();
        let mut kept = Vec::new();
        for (spec_id, manifests) in live
            .iter()
            .copied()
            .into_group_map_by(|manifest| manifest.partition_spec_id)
            .into_iter()
            .sorted_by_key(|(id, _)| *id)
        {
            let spec = self.partition_fields(spec_id)?;
            let keep = pruner.keep(&ManifestZones { spec: &spec, manifests: &manifests });
            kept.extend(
                manifests.into_iter().zip(keep).filter(|(_, keep)| *keep).map(|(manifest, _)| (manifest, spec.clone())),
            );
        }
        let pruned = live.len() - kept.len();
        Ok((kept, pruned))
    }

    pub(super) async fn load_manifests(&self, chosen: &[Chosen<'_>]) -> Result<Vec<LoadedManifest>> {
        let mut owned = Vec::new();
        for (listed, spec) in chosen {
            owned.push((self.storage.clone(), self.locate(&listed.manifest_path)?, (*listed).clone(), spec.clone()));
        }
        let loads = stream::iter(owned).map(|(storage, location, listed, spec)| async move {
            let damaged = Error::corrupt(format!("cannot read the manifest {location}: its contents are damaged"));
            let load = SpawnedTask::spawn(async move {
                let manifest = Manifest::load(&storage, &location, Some(&listed)).await?;
                Ok(LoadedManifest {
                    manifest,
                    spec_id: listed.partition_spec_id,
                    spec,
                    location,
                    sequence_number: listed.sequence_number,
                })
            });
            load.await.unwrap_or(Err(damaged))
        });
        loads.buffered(CONCURRENT_MANIFESTS).try_collect().await
    }

    pub(super) fn name_mapping(&self) -> Result<Option<Vec<MappedName>>> {
        fn convert(field: &MappedField) -> MappedName {
            MappedName {
                id: field.field_id(),
                names: field.names().to_vec(),
                children: field.fields().iter().map(|child| convert(child)).collect(),
            }
        }
        let Some(json) = self.metadata.table.properties().get("schema.name-mapping.default") else { return Ok(None) };
        let mapping: NameMapping =
            json.parse().map_err(|error| Error::corrupt(format!("its name mapping is not valid: {error}")))?;
        Ok(Some(mapping.fields().iter().map(convert).collect()))
    }
}

#[async_trait]
impl FileTable for IcebergTable {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    async fn files(&self, pruner: &Pruner, used: &[usize]) -> Result<FileSet> {
        if let Some(planner) = &self.planner {
            return self.planned_files(planner, pruner, used).await;
        }
        let listed = self.manifest_list().await?;
        let snapshot = self
            .snapshot
            .as_ref()
            .filter(|snapshot| !self.metadata.inline_manifests.contains_key(&snapshot.snapshot_id()));
        let list = snapshot.map(|snapshot| self.locate(snapshot.manifest_list())).transpose()?;
        self.files_in(&listed.0, list.as_deref(), pruner, used).await
    }

    async fn some_files(&self, rows: u64, used: &[usize]) -> Result<Option<FileSet>> {
        let Some(list) = self.list_without_deletes().await? else { return Ok(None) };
        let mut sums = list.0.iter().rev().scan(0u64, |sum, manifest| {
            *sum = sum.saturating_add(live_rows(manifest)?);
            Some(*sum)
        });
        let Some(last) = sums.position(|sum| sum >= rows) else { return Ok(None) };
        let files = self.files_in(&list.0[list.0.len() - 1 - last..], None, &Pruner::default(), used).await?;
        Ok(Some(files)
            .filter(|set| set.files.iter().filter_map(|file| file.stored.rows).fold(0, u64::saturating_add) >= rows))
    }

    /// The manifest list and the snapshot's summary must agree.
    async fn rows(&self) -> Result<Option<u64>> {
        let summary = self.snapshot.as_ref().map(|snapshot| &snapshot.summary().additional_properties);
        let Some(total) = summary.and_then(|summary| summary.get("total-records")?.parse::<u64>().ok()) else {
            return Ok(None);
        };
        let list = self.list_without_deletes().await?;
        let listed =
            list.and_then(|list| list.0.iter().try_fold(0u64, |sum, manifest| sum.checked_add(live_rows(manifest)?)));
        Ok(listed.filter(|listed| *listed == total))
    }

    /// From the footer of the newest Puffin file, which the table's metadata repeats.
    fn distinct_values(&self, id: i32) -> Option<u64> {
        let blobs = self.metadata.table.statistics_iter().flat_map(|file| &file.blob_metadata);
        let counts = blobs
            .filter(|blob| blob.fields == [id])
            .filter_map(|blob| Some((blob.sequence_number, blob.properties.get("ndv")?)));
        counts.max()?.1.parse().ok()
    }
}

impl IcebergTable {
    async fn list_without_deletes(&self) -> Result<Option<Arc<ManifestList>>> {
        if self.planner.is_some() {
            return Ok(None);
        }
        let is_plain =
            |manifest: &ManifestFile| manifest.content == ManifestContentType::Data && manifest.key_metadata.is_none();
        Ok(Some(self.manifest_list().await?).filter(|list| list.0.iter().all(is_plain)))
    }
}

pub(super) fn scalar_at(values: &ArrayRef, row: usize) -> Result<ScalarValue> {
    ScalarValue::try_from_array(values, row).map_err(Error::internal)
}

impl LoadedManifest {
    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::corrupt(format!("cannot read the manifest {}: {cause}", self.location))
    }

    pub fn sequence_number(&self, entry: &Entry) -> i64 {
        entry.sequence_number.unwrap_or(self.sequence_number)
    }

    /// For each partition field whose values we understand, its value for each file.
    pub fn partition_values(&self) -> Result<Vec<(&PartitionField, ArrayRef)>> {
        let known = self
            .spec
            .iter()
            .enumerate()
            .filter_map(|(position, field)| Some((position, field, field.values.as_ref()?)));
        known
            .map(|(position, field, column)| {
                Ok((field, self.manifest.partition_values(position, column).map_err(|error| self.damaged(error))?))
            })
            .collect()
    }

    /// For each file, the partition within which deletes apply.
    pub fn scopes(&self) -> Result<Vec<Scope>> {
        if self.spec.iter().any(|field| field.values.is_none() && field.transform != Transform::Void) {
            return Err(Error::unsupported(
                "the table has deletes in partitions with an unknown transform, which is not supported",
            ));
        }
        let values = self.partition_values()?;
        let scope = |row| {
            Ok(Some((self.spec_id, values.iter().map(|(_, values)| scalar_at(values, row)).collect::<Result<_>>()?)))
        };
        (0..self.manifest.entries.len()).map(|row| if values.is_empty() { Ok(None) } else { scope(row) }).collect()
    }
}

/// A branch is read with the table's schema, and anything else with its snapshot's.
fn choose_version(metadata: &IcebergMetadata, version: &Version) -> Result<(Option<SnapshotRef>, SchemaRef)> {
    let table: &TableMetadata = &metadata.table;
    let current_schema = table.current_schema().clone();
    let id = match version {
        Version::Current => return Ok((table.current_snapshot().cloned(), current_schema)),
        Version::Snapshot(id) => *id,
        Version::Ref(name) => match metadata.refs.get(name) {
            Some(tag) if !tag.is_branch() => tag.snapshot_id,
            _ if name == "main" => return Ok((table.current_snapshot().cloned(), current_schema)),
            Some(branch) => return Ok((table.snapshot_by_id(branch.snapshot_id).cloned(), current_schema)),
            None => name.parse().map_err(|_| {
                Error::not_found(format!("it has no branch or tag \"{name}\""))
                    .suggest(name, metadata.refs.keys())
                    .hint("Its $refs table lists them.")
            })?,
        },
        Version::AsOf(millis) => {
            let then = table.history().iter().rfind(|change| change.timestamp_ms <= *millis);
            then.ok_or_else(|| {
                Error::not_found("it has no snapshot as old as that").hint("Its $history table lists the times.")
            })?
            .snapshot_id
        }
    };
    let snapshot = table
        .snapshot_by_id(id)
        .ok_or_else(|| Error::not_found(format!("it has no snapshot {id}")).hint("Its $snapshots table lists them."))?;
    Ok((Some(snapshot.clone()), snapshot.schema(table).map_err(super::invalid)?))
}
