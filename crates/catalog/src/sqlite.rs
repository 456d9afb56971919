//! A catalog in a SQLite file, in the layout of Iceberg's JDBC catalog.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Namespace, Notify, Result, TableName, names};
use lakemoor_storage::{Storage, join};
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

use crate::{Catalog, Change, CommitOutcome, IcebergMetadata, NewTable, Purpose, TableEntry, pointer, unique_folder};

const LAYOUT: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key));";

/// A namespace exists if it has a property or a table.
const NAMESPACES: &str = "SELECT catalog_name, namespace FROM iceberg_namespace_properties
    UNION SELECT catalog_name, table_namespace FROM iceberg_tables";

pub struct SqliteCatalog {
    file: PathBuf,
    warehouse: String,
    database: Arc<Mutex<Database>>,
    storage: Storage,
}

struct Database {
    connection: Connection,
    catalog: String,
    /// Older files have no `iceberg_type` column, and no views.
    has_types: bool,
}

impl SqliteCatalog {
    /// `path` is the catalog's folder, or the database file of a catalog that another client made.
    pub async fn open(
        path: &Path,
        catalog_name: Option<String>,
        read_only: bool,
        storage: Storage,
        notify: &Notify,
    ) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|error| Error::invalid(error.to_string()))?;
        let file = if path.is_file() { path } else { path.join("catalog.db") };
        let warehouse = file.with_file_name("warehouse");
        if !file.exists() && !read_only {
            std::fs::create_dir_all(&warehouse)
                .map_err(|error| Error::invalid(format!("cannot create {}: {error}", warehouse.display())))?;
        }
        let (connection, has_types, catalogs) = blocking(&file, {
            let file = file.clone();
            move || Database::connect(&file, read_only)
        })
        .await?;
        let catalog = match (catalog_name, catalogs.as_slice()) {
            (Some(name), all @ [_, ..]) if !all.contains(&name) => {
                notify(format!("{} has no catalog named {name} yet, only: {}", file.display(), all.join(", ")));
                name
            }
            (Some(name), _) => name,
            (None, [only]) => only.clone(),
            (None, all) if all.is_empty() || all.iter().any(|name| name == "default") => "default".to_owned(),
            (None, all) => {
                return Err(Error::invalid(format!("{} holds several catalogs: {}", file.display(), all.join(", ")))
                    .hint("Choose one with the option CATALOG_NAME."));
            }
        };
        let database = Arc::new(Mutex::new(Database { connection, catalog, has_types }));
        Ok(Self { file, warehouse: format!("file://{}", warehouse.display()), database, storage })
    }

    /// Runs `work` in one transaction, which takes the write lock at once if `writes` is set.
    async fn run<T: Send + 'static>(
        &self,
        writes: bool,
        work: impl FnOnce(&Database) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        use rusqlite::TransactionBehavior::{Deferred, Immediate};
        let database = self.database.clone();
        blocking(&self.file, move || {
            let database = database.lock().unwrap_or_else(PoisonError::into_inner);
            let transaction =
                rusqlite::Transaction::new_unchecked(&database.connection, if writes { Immediate } else { Deferred })?;
            let value = work(&database)?;
            transaction.commit().map(|()| value)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    file: &Path,
    work: impl FnOnce() -> rusqlite::Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await.map_err(Error::internal)?;
    outcome.map_err(|error| Error::new(ErrorKind::Unavailable, format!("cannot use {}: {error}", file.display())))
}

fn strings(connection: &Connection, sql: &str, parameters: impl rusqlite::Params) -> rusqlite::Result<Vec<String>> {
    connection.prepare_cached(sql)?.query_map(parameters, |row| row.get(0))?.collect()
}

impl Database {
    /// Also returns whether the file has `iceberg_type`, and the names of the catalogs in it.
    fn connect(file: &Path, read_only: bool) -> rusqlite::Result<(Connection, bool, Vec<String>)> {
        let flags = if read_only {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        } else {
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE
        };
        let connection = Connection::open_with_flags(file, flags)?;
        connection.busy_timeout(Duration::from_secs(30))?;
        if !read_only {
            connection.execute_batch(LAYOUT)?;
        }
        let has_types = connection.column_exists(None::<&str>, "iceberg_tables", "iceberg_type")?;
        let catalogs = strings(&connection, &format!("SELECT DISTINCT catalog_name FROM ({NAMESPACES})"), [])?;
        Ok((connection, has_types, catalogs))
    }

    fn only_tables(&self) -> &'static str {
        if self.has_types { "AND coalesce(iceberg_type, 'TABLE') = 'TABLE'" } else { "" }
    }

    /// Every namespace, with the ones that exist only as the parent of another.
    fn namespaces(&self) -> rusqlite::Result<BTreeSet<Namespace>> {
        let sql = format!("SELECT namespace FROM ({NAMESPACES}) WHERE catalog_name = ?");
        let stored = strings(&self.connection, &sql, [&self.catalog])?;
        let with_parents = |full: Namespace| (1..=full.0.len()).map(move |depth| Namespace(full.0[..depth].to_vec()));
        Ok(stored.iter().map(|name| Namespace::parse(name)).flat_map(with_parents).collect())
    }

    fn pointer(&self, name: &TableName) -> rusqlite::Result<Option<String>> {
        let sql = format!(
            "SELECT metadata_location FROM iceberg_tables
             WHERE catalog_name = ? AND table_namespace = ? AND table_name = ? {}",
            self.only_tables()
        );
        let key = params![self.catalog, name.namespace.to_string(), name.name];
        self.connection.prepare_cached(&sql)?.query_row(key, |row| row.get(0)).optional()
    }

    fn namespace_location(&self, namespace: &Namespace) -> rusqlite::Result<Option<String>> {
        let sql = "SELECT property_value FROM iceberg_namespace_properties
                   WHERE catalog_name = ? AND namespace = ? AND property_key = 'location'";
        Ok(strings(&self.connection, sql, params![self.catalog, namespace.to_string()])?.pop())
    }

    fn set_property(&self, namespace: &Namespace, key: &str, value: &str) -> rusqlite::Result<usize> {
        let sql = "INSERT OR REPLACE INTO iceberg_namespace_properties
                   (catalog_name, namespace, property_key, property_value) VALUES (?, ?, ?, ?)";
        self.connection.execute(sql, params![self.catalog, namespace.to_string(), key, value])
    }

    /// Moves the pointer if it is still at `from`. `None` means that the table must not exist.
    fn swap(&self, name: &TableName, from: Option<&str>, to: &str) -> rusqlite::Result<bool> {
        let (column, value) = if self.has_types { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
        let sql = match from {
            Some(_) => "UPDATE iceberg_tables SET metadata_location = ?4, previous_metadata_location = ?5
                 WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3 AND metadata_location = ?5"
                .to_owned(),
            None => format!(
                "INSERT OR IGNORE INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location,
                 previous_metadata_location{column}) VALUES (?1, ?2, ?3, ?4, ?5{value})"
            ),
        };
        Ok(self.connection.execute(&sql, params![self.catalog, name.namespace.to_string(), name.name, to, from])? == 1)
    }
}

#[async_trait]
impl Catalog for SqliteCatalog {
    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        let parent = parent.map_or(&[][..], |parent| &parent.0);
        let all = self.run(false, Database::namespaces).await?;
        Ok(all
            .into_iter()
            .filter(|namespace| namespace.0.split_last().is_some_and(|(_, above)| above == parent))
            .collect())
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Option<Vec<String>>> {
        let namespace = namespace.clone();
        self.run(false, move |database| {
            let sql = "SELECT table_name FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ?";
            let sql = format!("{sql} {}", database.only_tables());
            let tables = strings(&database.connection, &sql, params![database.catalog, namespace.to_string()])?;
            Ok((!tables.is_empty() || database.namespaces()?.contains(&namespace)).then_some(tables))
        })
        .await
    }

    async fn load(&self, name: &TableName, _: Purpose) -> Result<Option<TableEntry>> {
        let name = name.clone();
        let Some(location) = self.run(false, move |database| database.pointer(&name)).await? else { return Ok(None) };
        let metadata = IcebergMetadata::load(&self.storage, &location).await?;
        Ok(Some(TableEntry { metadata, storage: self.storage.clone(), staged: false }))
    }

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()> {
        let (namespace, location) = (namespace.clone(), location.map(str::to_owned));
        self.run(true, move |database| {
            if database.namespaces()?.contains(&namespace) {
                return Ok(Err(Error::already_exists("it already exists")));
            }
            database.set_property(&namespace, "exists", "true")?;
            location.map(|location| database.set_property(&namespace, "location", &location)).transpose()?;
            Ok(Ok(()))
        })
        .await?
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let namespace = namespace.clone();
        self.run(true, move |database| {
            let key = params![database.catalog, namespace.to_string()];
            let sql = "SELECT table_name FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ? LIMIT 1";
            let is_child = |other: &Namespace| other != &namespace && other.0.starts_with(&namespace.0);
            if !strings(&database.connection, sql, key)?.is_empty() || database.namespaces()?.iter().any(is_child) {
                return Ok(Err(Error::invalid("it is not empty")));
            }
            let sql = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = ? AND namespace = ?";
            database.connection.execute(sql, key).map(|_| Ok(()))
        })
        .await?
    }

    async fn create(&self, name: &TableName, table: NewTable) -> Result<()> {
        let staged = self.stage(name, table).await?;
        match self.commit(name, &staged, Change::default()).await? {
            CommitOutcome::Committed => Ok(()),
            CommitOutcome::Conflict => Err(Error::already_exists("it already exists")),
            CommitOutcome::Unknown(error) => Err(error),
        }
    }

    async fn stage(&self, name: &TableName, table: NewTable) -> Result<TableEntry> {
        let namespace = name.namespace.clone();
        let parent = self.run(false, move |database| database.namespace_location(&namespace)).await?;
        let parent = parent.unwrap_or_else(|| join(&self.warehouse, &names::path_segment(&name.namespace.to_string())));
        let location = table.location.clone().unwrap_or_else(|| unique_folder(&parent, &name.name));
        pointer::stage(table, location, self.storage.clone())
    }

    async fn commit(&self, name: &TableName, base: &TableEntry, change: Change) -> Result<CommitOutcome> {
        let Some(next) = pointer::write_next(base, change).await? else { return Ok(CommitOutcome::Conflict) };
        let (name, from, to) = (name.clone(), base.metadata.location.clone(), next.clone());
        Ok(match self.run(true, move |database| database.swap(&name, from.as_deref(), &to)).await {
            Ok(true) => CommitOutcome::Committed,
            Ok(false) => {
                // Nothing points at the file, so it does no harm if it stays.
                base.storage.delete(&next).await.ok();
                CommitOutcome::Conflict
            }
            Err(error) => CommitOutcome::Unknown(error),
        })
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let name = name.clone();
        self.run(true, move |database| {
            let sql = "DELETE FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?";
            let dropped =
                database.connection.execute(sql, params![database.catalog, name.namespace.to_string(), name.name])?;
            Ok(if dropped == 0 { Err(Error::not_found("it does not exist")) } else { Ok(()) })
        })
        .await?
    }
}
