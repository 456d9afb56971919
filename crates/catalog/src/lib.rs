//! A catalog says where a table is and swaps its pointer. It knows nothing of SQL or of scans.

mod entry;
mod format;
mod glue;
mod hadoop;
mod hive;
mod hms;
mod http;
mod locate;
mod metadata;
mod pinned;
mod pointer;
mod rest;
mod sql;
mod unity;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use iceberg::spec::{FormatVersion, Schema, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};
use lakemoor_core::{Error, ErrorKind, Namespace, Result, TableName, found, names};
use lakemoor_storage::Storage;

pub use self::entry::{Commits, Entry, FolderTable, HiveEntry, StagedCommit, UnpublishedCommits};
pub use self::format::TableFormat;
pub use self::glue::{GlueSettings, aws_endpoint};
pub use self::hadoop::HadoopCatalog;
pub use self::hive::{
    Descriptor, HiveColumn, HiveTable, KeyCondition, KeyTest, Partition, PartitionFilter, Partitions, parameter,
    partition_pairs,
};
pub use self::hms::HmsSettings;
pub use self::http::{Auth, ClientSettings, OAuth2, SigV4, TlsFiles};
pub use self::locate::metadata_file;
pub use self::metadata::IcebergMetadata;
pub use self::pinned::Pinned;
pub use self::rest::{ContentFile, Plan, PlanRequest, PlannedTask, Profile, RestCatalog, RestSettings, ScanPlanner};
pub use self::sql::{DatabaseUrl, SqlSettings};
pub use self::unity::UnityCatalog;
pub use self::view::{Dialect, View};

/// For one request to any kind of catalog.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// For a listing that needs a request for each thing that it names.
const CONCURRENT_LOOKUPS: usize = 16;

/// Names are exact here. An outage is always an `Err`, never an empty list or a `None`.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// The namespaces directly under `parent`, or at the top, each with its full path.
    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>>;

    /// Lists names without loading any table. `None` if there is no such namespace.
    async fn tables(&self, namespace: &Namespace, detail: Detail) -> Result<Option<Vec<ListedTable>>>;

    /// The table's current version. `None` if the catalog answered and has no such table.
    async fn load(&self, name: &TableName, purpose: Purpose) -> Result<Option<Entry>>;

    /// Like a load for [`Purpose::Describe`], but it does not ask again for what the listing said.
    async fn describe(&self, name: &TableName, _listed: &ListedTable) -> Result<Option<Entry>> {
        self.load(name, Purpose::Describe).await
    }

    /// Fails if the service takes no changes at all, so that no file is written in vain.
    async fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()>;

    /// Whether it only points at another namespace, whose tables stay when it is dropped.
    async fn is_link(&self, _: &Namespace) -> Result<bool> {
        Ok(false)
    }

    /// Fails unless it is empty.
    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;

    async fn create(&self, name: &TableName, table: NewTable) -> Result<()>;

    /// Prepares a table that nobody sees until its first [`Catalog::commit`]. `None` if the service cannot.
    async fn stage(&self, name: &TableName, table: NewTable) -> Result<Option<TableEntry>>;

    /// Applies the change if its requirements hold. It is sent once; an `Err` means that nothing changed.
    async fn commit(&self, name: &TableName, base: &TableEntry, change: Change) -> Result<CommitOutcome>;

    /// Forgets the table. Its files stay, unless `purge` asks the service to delete them.
    async fn drop_table(&self, name: &TableName, purge: bool) -> Result<()>;
}

/// How much a listing must say. Some catalogs need further requests to tell formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Names,
    Formats,
}

#[derive(Clone, Debug, Default)]
pub struct ListedTable {
    pub name: String,
    /// `None` if it was not asked for, or the service would not say.
    pub format: Option<TableFormat>,
    /// Where the listing gave it.
    definition: Option<pointer::Definition>,
}

impl ListedTable {
    pub fn new(name: String, format: Option<TableFormat>) -> Self {
        Self { name, format, definition: None }
    }

    /// The metadata file of an Iceberg table, where the listing gave it.
    pub fn metadata_location(&self) -> Option<&str> {
        if let pointer::Definition::Iceberg(location) = self.definition.as_ref()? { Some(location) } else { None }
    }

    /// Whether the listing said all that a load would.
    pub fn is_defined(&self) -> bool {
        self.definition.is_some()
    }

    /// Its format, if that is known to be another than Iceberg.
    pub fn foreign_format(&self) -> Option<&TableFormat> {
        self.format.as_ref().filter(|format| **format != TableFormat::Iceberg)
    }
}

/// Some catalogs demand a further privilege before they vend credentials, so browsing asks for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Describe,
    Data,
}

/// One version of a table, and the access to its files.
#[derive(Clone, Debug)]
pub struct TableEntry {
    pub metadata: Arc<IcebergMetadata>,
    pub storage: Storage,
    /// It comes from [`Catalog::stage`], and does not exist yet.
    pub staged: bool,
    /// Set if the catalog must plan each scan. The table's manifests are then never read.
    pub planner: Option<Arc<ScanPlanner>>,
}

impl TableEntry {
    pub fn new(metadata: Arc<IcebergMetadata>, storage: Storage) -> Self {
        Self { metadata, storage, staged: false, planner: None }
    }
}

#[derive(Clone, Debug)]
pub struct NewTable {
    pub schema: Schema,
    pub partitioning: UnboundPartitionSpec,
    /// `None` leaves it to the catalog.
    pub format_version: Option<FormatVersion>,
    pub location: Option<String>,
    pub properties: HashMap<String, String>,
}

#[derive(Clone, Debug, Default)]
pub struct Change {
    pub requirements: Vec<TableRequirement>,
    pub updates: Vec<TableUpdate>,
}

#[must_use]
#[derive(Debug)]
pub enum CommitOutcome {
    Committed {
        /// What went wrong afterwards, if the user should know.
        notice: Option<String>,
    },
    /// Nothing changed. Validate against the new state before trying again.
    Conflict,
    /// It may have landed, so every file written must stay.
    Unknown(Error),
}

impl CommitOutcome {
    /// From the reply to the request that commits.
    fn of<T>(reply: Result<T>) -> Result<Self> {
        match reply.map_err(|error| (error.kind, error)) {
            Ok(_) => Ok(Self::Committed { notice: None }),
            Err((ErrorKind::AlreadyExists | ErrorKind::Conflict, _)) => Ok(Self::Conflict),
            Err((ErrorKind::UnknownOutcome, error)) => Ok(Self::Unknown(error)),
            Err((_, error)) => Err(error),
        }
    }
}

/// What the `iceberg` library rejected, as our error.
pub fn invalid(error: iceberg::Error) -> Error {
    Error::invalid(error.message())
}

/// A folder that no other table has, even one that once had this name.
fn unique_folder(parent: &str, table: &str) -> String {
    lakemoor_storage::join(parent, &format!("{}-{}", names::path_segment(table), uuid::Uuid::new_v4().simple()))
}
