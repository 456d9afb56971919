//! Catalogs that hold only a pointer to each table's metadata file, which the client writes itself.

use std::sync::Arc;

use async_trait::async_trait;
use iceberg::TableUpdate;
use iceberg::spec::{FormatVersion, SortOrder, TableMetadata, TableMetadataBuilder};
use lakemoor_core::{Error, ErrorKind, Namespace, Result, TableName, names};
use lakemoor_storage::{Storage, join, local_path};

use crate::{
    Catalog, Change, CommitOutcome, Detail, Entry, HiveEntry, HiveTable, IcebergMetadata, ListedTable, NewTable,
    Partitions, Purpose, TableEntry, TableFormat, View, invalid, unique_folder,
};

/// One move of a table's pointer.
pub struct Swap<'a> {
    /// `None` means that the table must not exist.
    pub from: Option<&'a str>,
    pub to: String,
    pub table: TableMetadata,
}

/// What the service holds under a name.
#[derive(Clone, Debug)]
pub enum Definition {
    /// These two have the location of their metadata file.
    Iceberg(String),
    IcebergView(String),
    Hive(Arc<HiveTable>, Arc<dyn Partitions>),
}

impl Definition {
    pub fn format(&self) -> TableFormat {
        match self {
            Self::Iceberg(_) => TableFormat::Iceberg,
            Self::IcebergView(_) => TableFormat::View,
            Self::Hive(table, _) => table.format(),
        }
    }
}

/// The service's part. Where [`Catalog`] has a method of the same name, it means the same.
#[async_trait]
pub trait Pointers: Send + Sync {
    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>>;

    async fn tables(&self, namespace: &Namespace, detail: Detail) -> Result<Option<Vec<ListedTable>>>;

    async fn definition(&self, name: &TableName) -> Result<Option<Definition>>;

    async fn namespace_location(&self, namespace: &Namespace) -> Result<Option<String>>;

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()>;

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;

    /// Moves the pointer, atomically, if it has not moved. An `Err` means that nothing changed.
    async fn swap(&self, name: &TableName, swap: &Swap<'_>) -> Result<CommitOutcome>;

    async fn drop_table(&self, name: &TableName) -> Result<()>;

    /// Whether a local path that it names can be meant for this machine.
    fn may_share_our_disk(&self) -> bool;

    async fn is_link(&self, _: &Namespace) -> Result<bool> {
        Ok(false)
    }
}

pub struct PointerCatalog<P> {
    pub(crate) service: P,
    pub(crate) warehouse: Option<String>,
    pub(crate) storage: Storage,
}

pub fn is_loopback(url: &str) -> bool {
    let url = url::Url::parse(url).ok();
    let host = url.as_ref().and_then(url::Url::host_str).unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

pub fn namespace_folder(warehouse: &str, namespace: &Namespace) -> String {
    join(warehouse, &names::path_segment(&namespace.to_string()))
}

impl<P: Pointers> PointerCatalog<P> {
    async fn open(&self, definition: Definition) -> Result<Entry> {
        let storage = self.storage.clone();
        Ok(match definition {
            Definition::Iceberg(location) | Definition::IcebergView(location) if location.is_empty() => {
                return Err(Error::corrupt("it is marked as Iceberg, but has no metadata_location"));
            }
            Definition::Iceberg(location) => {
                Entry::Iceberg(TableEntry::new(IcebergMetadata::load(&storage, &location).await?, storage))
            }
            Definition::IcebergView(location) => {
                let json = crate::metadata::read_json(&storage, &location).await?;
                let metadata = serde_json::from_slice(&json)
                    .map_err(|error| Error::corrupt(format!("cannot read {location}: {error}")))?;
                Entry::View(View::from_iceberg(&metadata)?.into())
            }
            Definition::Hive(table, partitions) => match table.format() {
                TableFormat::Hive => Entry::Hive(HiveEntry { table, partitions, storage }),
                TableFormat::View => Entry::View(View::from_hive(&table)?.into()),
                format => Entry::folder(format, table.location(), storage)?,
            },
        })
    }

    async fn prepare(&self, name: &TableName, table: NewTable) -> Result<TableEntry> {
        let location = match table.location {
            Some(location) => location,
            None => self.new_location(name).await?,
        };
        let (version, order) = (table.format_version.unwrap_or(FormatVersion::V2), SortOrder::unsorted_order());
        let built =
            TableMetadataBuilder::new(table.schema, table.partitioning, order, location, version, table.properties)
                .and_then(TableMetadataBuilder::build)
                .map_err(invalid)?;
        Ok(TableEntry {
            staged: true,
            ..TableEntry::new(Arc::new(IcebergMetadata::staged(built.metadata)), self.storage.clone())
        })
    }

    async fn new_location(&self, name: &TableName) -> Result<String> {
        let in_warehouse = self.warehouse.as_ref().map(|warehouse| namespace_folder(warehouse, &name.namespace));
        // A metastore that was never given a warehouse names a folder on its own disk, which is not ours.
        let is_shared = |folder: &String| local_path(folder).is_none();
        let may_be_local = self.service.may_share_our_disk() && !in_warehouse.as_ref().is_some_and(is_shared);
        let own = self.service.namespace_location(&name.namespace).await?;
        let own = own.filter(|folder| !folder.is_empty() && (may_be_local || is_shared(folder)));
        own.or(in_warehouse).map(|parent| unique_folder(&parent, &name.name)).ok_or_else(|| {
            Error::invalid(format!(
                "schema {} has no location in shared storage, and the catalog has no WAREHOUSE",
                name.namespace
            ))
            .hint("Give the catalog a WAREHOUSE, or the table WITH (location = '...').")
        })
    }
}

#[async_trait]
impl<P: Pointers> Catalog for PointerCatalog<P> {
    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        self.service.namespaces(parent).await
    }

    async fn tables(&self, namespace: &Namespace, detail: Detail) -> Result<Option<Vec<ListedTable>>> {
        self.service.tables(namespace, detail).await
    }

    async fn load(&self, name: &TableName, _: Purpose) -> Result<Option<Entry>> {
        let Some(definition) = self.service.definition(name).await? else { return Ok(None) };
        self.open(definition).await.map(Some)
    }

    async fn describe(&self, name: &TableName, listed: &ListedTable) -> Result<Option<Entry>> {
        match listed.definition.clone() {
            Some(definition) => self.open(definition).await.map(Some),
            None => self.load(name, Purpose::Describe).await,
        }
    }

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()> {
        self.service.create_namespace(namespace, location).await
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.service.drop_namespace(namespace).await
    }

    async fn is_link(&self, namespace: &Namespace) -> Result<bool> {
        self.service.is_link(namespace).await
    }

    async fn create(&self, name: &TableName, table: NewTable) -> Result<()> {
        let staged = self.prepare(name, table).await?;
        match self.commit(name, &staged, Change::default()).await? {
            CommitOutcome::Committed { .. } => Ok(()),
            CommitOutcome::Conflict => Err(Error::already_exists("it already exists")),
            CommitOutcome::Unknown(error) => Err(Error { kind: ErrorKind::UnknownOutcome, ..error }),
        }
    }

    async fn stage(&self, name: &TableName, table: NewTable) -> Result<Option<TableEntry>> {
        self.prepare(name, table).await.map(Some)
    }

    async fn commit(&self, name: &TableName, base: &TableEntry, change: Change) -> Result<CommitOutcome> {
        let Some(swap) = write_next(base, change).await? else { return Ok(CommitOutcome::Conflict) };
        let outcome = self.service.swap(name, &swap).await;
        if let Ok(CommitOutcome::Committed { .. } | CommitOutcome::Unknown(_)) = outcome {
            return outcome;
        }
        // A proxy may have sent the request twice, or lost the true answer. Look before anything is deleted.
        match self.service.definition(name).await {
            Ok(Some(Definition::Iceberg(current))) if current == swap.to => {
                return Ok(CommitOutcome::Committed { notice: None });
            }
            // Nothing points at the file, so it does no harm if it stays.
            Ok(_) => base.storage.delete(&swap.to).await.unwrap_or_default(),
            Err(_) => {}
        }
        outcome
    }

    async fn drop_table(&self, name: &TableName, purge: bool) -> Result<()> {
        if purge {
            return Err(Error::unsupported("DROP TABLE ... PURGE is not supported by this kind of catalog")
                .hint("Leave out PURGE, and delete the table's folder afterwards."));
        }
        self.service.drop_table(name).await
    }
}

/// Writes the file that follows `current`. `None` if a requirement fails.
async fn write_next(current: &TableEntry, change: Change) -> Result<Option<Swap<'_>>> {
    let IcebergMetadata { table, location, .. } = &*current.metadata;
    if !current.staged && change.requirements.iter().any(|requirement| requirement.check(Some(table)).is_err()) {
        return Ok(None);
    }
    let mut refs = current.metadata.refs.clone();
    for update in &change.updates {
        match update {
            TableUpdate::SetSnapshotRef { ref_name, reference } => refs.insert(ref_name.clone(), reference.clone()),
            TableUpdate::RemoveSnapshotRef { ref_name } => refs.remove(ref_name),
            _ => None,
        };
    }
    let builder = table.clone().into_builder(location.clone());
    let next = change.updates.into_iter().try_fold(builder, |builder, update| update.apply(builder));
    let next = next.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata;
    let file = next_location(&next, location.as_deref())?;
    let mut document = serde_json::to_value(&next).map_err(Error::internal)?;
    // The library leaves branches and tags out of version 1.
    if next.format_version() == FormatVersion::V1 {
        document["refs"] = serde_json::json!(refs);
    }
    current.storage.write(&file, document.to_string().into()).await?;
    Ok(Some(Swap { from: location.as_deref(), to: file, table: next }))
}

fn next_location(table: &TableMetadata, previous: Option<&str>) -> Result<String> {
    let number = |location: &str| location.rsplit('/').next()?.split('-').next()?.parse::<u32>().ok();
    let version = previous.and_then(number).map_or(0, |version| version.saturating_add(1));
    let folder = table.metadata_location().map_err(invalid)?;
    Ok(join(&folder, &format!("{version:05}-{}.metadata.json", uuid::Uuid::new_v4())))
}
