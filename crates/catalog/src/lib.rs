//! A catalog says where a table is and swaps its pointer. It knows nothing of SQL or of scans.

mod metadata;
mod pointer;
mod rest;
mod sqlite;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::{FormatVersion, Schema, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};
use lakemoor_core::{Error, Namespace, Result, TableName, names};
use lakemoor_storage::Storage;

pub use metadata::IcebergMetadata;
pub use rest::{OAuth2, RestAuth, RestCatalog, RestSettings, TlsFiles};
pub use sqlite::SqliteCatalog;

/// Names are exact here. An outage is always an `Err`, never an empty list or a `None`.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// The namespaces directly under `parent`, or at the top, each with its full path.
    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>>;

    /// Lists names without loading any table. `None` if there is no such namespace.
    async fn tables(&self, namespace: &Namespace) -> Result<Option<Vec<String>>>;

    /// The table's current version. `None` if the catalog answered and has no such table.
    async fn load(&self, name: &TableName, purpose: Purpose) -> Result<Option<TableEntry>>;

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()>;

    /// Fails unless it is empty.
    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;

    async fn create(&self, name: &TableName, table: NewTable) -> Result<()>;

    /// Prepares a table that nobody sees until its first [`Catalog::commit`].
    async fn stage(&self, name: &TableName, table: NewTable) -> Result<TableEntry>;

    /// Applies the change if its requirements hold. It is sent once; an `Err` means that nothing changed.
    async fn commit(&self, name: &TableName, base: &TableEntry, change: Change) -> Result<CommitOutcome>;

    /// Forgets the table. Its files stay.
    async fn drop_table(&self, name: &TableName) -> Result<()>;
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
    Committed,
    /// Nothing changed. Validate against the new state before trying again.
    Conflict,
    /// It may have landed, so every file written must stay.
    Unknown(Error),
}

/// What the `iceberg` library rejected, as our error.
pub fn invalid(error: iceberg::Error) -> Error {
    Error::invalid(error.message())
}

/// A folder that no other table has, even one that once had this name.
fn unique_folder(parent: &str, table: &str) -> String {
    lakemoor_storage::join(parent, &format!("{}-{}", names::path_segment(table), uuid::Uuid::new_v4().simple()))
}
