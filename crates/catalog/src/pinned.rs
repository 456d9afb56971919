//! An entry in a form that can be stored, and opened again without its catalog.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_storage::Storage;
use serde::{Deserialize, Serialize};

use crate::{
    Commits, Descriptor, Entry, FolderTable, HiveEntry, HiveTable, IcebergMetadata, KeyCondition, Partition,
    PartitionFilter, Partitions, TableEntry, TableFormat, UnpublishedCommits, View,
};

const MAX_PARTITIONS: usize = 10_000;

/// It holds no credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pinned {
    /// The location of its metadata file.
    Iceberg(String),
    Folder {
        format: TableFormat,
        location: String,
        may_be_managed: bool,
    },
    Hive(Arc<HiveTable>, Arc<PinnedPartitions>),
    View(Arc<View>),
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PinnedPartitions {
    /// Descriptors without a location, since most partitions share theirs.
    shapes: Vec<Descriptor>,
    values: Vec<Vec<String>>,
    /// For each partition, its shape and its location.
    places: Vec<(usize, String)>,
}

impl Pinned {
    /// `None` if only the catalog can say what is in the table.
    pub async fn of(entry: &Entry) -> Result<Option<Self>> {
        Ok(match entry {
            Entry::Iceberg(TableEntry { planner: Some(_), .. }) => None,
            Entry::Iceberg(entry) => entry.metadata.location.clone().map(Self::Iceberg),
            Entry::Folder(FolderTable { format, location, commits, .. }) => Some(Self::Folder {
                format: format.clone(),
                location: location.clone(),
                may_be_managed: commits.is_some(),
            }),
            Entry::Hive(entry) => PinnedPartitions::of(entry)
                .await?
                .map(|partitions| Self::Hive(Arc::new(without_credentials(&entry.table)), Arc::new(partitions))),
            Entry::View(view) => Some(Self::View(view.clone())),
        })
    }

    /// Where its files are, if it has any.
    pub fn location(&self) -> Option<&str> {
        match self {
            Self::Iceberg(location) | Self::Folder { location, .. } => Some(location),
            Self::Hive(table, _) => Some(table.location()),
            Self::View(_) => None,
        }
    }

    pub async fn open(&self, storage: Storage) -> Result<Entry> {
        Ok(match self.clone() {
            Self::Iceberg(location) => {
                Entry::Iceberg(TableEntry::new(Arc::new(IcebergMetadata::read(&storage, &location).await?), storage))
            }
            Self::Folder { format, location, may_be_managed } => Entry::Folder(FolderTable {
                format,
                location,
                storage,
                commits: may_be_managed.then(|| Arc::new(OutOfReach) as _),
            }),
            Self::Hive(table, partitions) => Entry::Hive(HiveEntry { table, partitions, storage }),
            Self::View(view) => Entry::View(view),
        })
    }
}

/// Only its log says whether a Delta table needs its catalog's commits.
#[derive(Debug)]
struct OutOfReach;

#[async_trait]
impl Commits for OutOfReach {
    async fn unpublished(&self) -> Result<UnpublishedCommits> {
        Err(Error::new(
            ErrorKind::Unavailable,
            "its catalog holds its newest commits and cannot be reached, so no snapshot can stand in",
        ))
    }
}

/// People put storage keys among a table's parameters. No reader of ours uses them.
fn without_credentials(table: &HiveTable) -> HiveTable {
    let mut table = HiveTable { descriptor: shape_of(table.descriptor.clone()), ..table.clone() };
    table.parameters.retain(|key, _| !may_be_a_credential(key));
    table
}

fn shape_of(mut descriptor: Descriptor) -> Descriptor {
    descriptor.serde_parameters.retain(|key, _| !may_be_a_credential(key));
    descriptor
}

/// The keys that are spared hold a column's name, which may be `token`.
fn may_be_a_credential(key: &str) -> bool {
    lakemoor_core::is_sensitive_key(key)
        && !["projection.", "mapping."].iter().any(|own| key.to_lowercase().starts_with(own))
}

/// Keeps all of them, or none if there are too many.
struct UnlessTooMany(AtomicUsize);

impl PartitionFilter for UnlessTooMany {
    fn conditions(&self) -> &[KeyCondition] {
        &[]
    }

    fn keep(&self, partitions: &[Vec<String>]) -> Result<Vec<bool>> {
        let seen = self.0.fetch_add(partitions.len(), Relaxed) + partitions.len();
        Ok(vec![seen <= MAX_PARTITIONS; partitions.len()])
    }
}

impl PinnedPartitions {
    async fn of(entry: &HiveEntry) -> Result<Option<Self>> {
        let (mut pinned, filter) = (Self::default(), UnlessTooMany(AtomicUsize::new(0)));
        if entry.table.partition_keys.is_empty() {
            return Ok(Some(pinned));
        }
        for Partition { values, mut descriptor } in entry.partitions.list(&filter).await? {
            let location = std::mem::take(&mut descriptor.location);
            let shape = shape_of(descriptor);
            let known = pinned.shapes.iter().rposition(|known| *known == shape);
            pinned.places.push((known.unwrap_or(pinned.shapes.len()), location));
            pinned.shapes.extend(known.is_none().then_some(shape));
            pinned.values.push(values);
        }
        Ok((filter.0.into_inner() <= MAX_PARTITIONS).then_some(pinned))
    }
}

#[async_trait]
impl Partitions for PinnedPartitions {
    async fn list(&self, filter: &dyn PartitionFilter) -> Result<Vec<Partition>> {
        let all = self.values.iter().zip(&self.places).zip(filter.keep(&self.values)?);
        let partition = |(values, (shape, location)): (&Vec<String>, &(usize, String))| {
            let shape = self.shapes.get(*shape).ok_or_else(|| Error::corrupt("a stored partition is damaged"))?;
            Ok(Partition {
                values: values.clone(),
                descriptor: Descriptor { location: location.clone(), ..shape.clone() },
            })
        };
        all.filter_map(|(stored, keep)| keep.then_some(stored)).map(partition).collect()
    }
}
