//! A catalog in a SQL database, in the layout of Iceberg's JDBC catalog.

mod mysql;
mod postgres;
mod sqlite;
mod tls;
mod url;

use std::collections::BTreeSet;
use std::path::PathBuf;

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Journal, Namespace, Notify, Result, TableName};
use lakemoor_storage::Storage;

pub use self::url::DatabaseUrl;
use crate::pointer::{Definition, PointerCatalog, Pointers, Swap};
use crate::{Catalog, CommitOutcome, Detail, ListedTable, REQUEST_TIMEOUT};

const LAYOUT: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key))",
];

/// A namespace exists if it has a property or a table.
const NAMESPACES: &str = "(SELECT catalog_name, namespace FROM iceberg_namespace_properties
    UNION SELECT catalog_name, table_namespace FROM iceberg_tables) AS namespaces";

/// NULL is the empty string.
type Rows = Vec<Vec<String>>;

/// Statements have `?` for their arguments, and each is its own transaction. A missing table or column is an error of
/// kind `NotFound`, a duplicate key one of `AlreadyExists`, and a lost reply to a change one of `UnknownOutcome`.
#[async_trait]
trait Database: Send + Sync {
    /// For messages. It holds no credential.
    fn name(&self) -> String;

    async fn query(&self, sql: &str, arguments: &[&str]) -> Result<Rows>;

    /// Returns the number of rows changed.
    async fn execute(&self, sql: &str, arguments: &[&str]) -> Result<u64>;

    /// What follows `CREATE TABLE`, so that names keep their case.
    fn table_options(&self) -> &'static str {
        ""
    }
}

/// A database server's failure to answer, after which a change may or may not have been made.
fn no_reply(database: &str, cause: impl std::fmt::Display, is_change: bool) -> Error {
    let kind = if is_change { ErrorKind::UnknownOutcome } else { ErrorKind::Unreachable };
    let hint = match cause.to_string().contains("certificate") {
        true => {
            "For a private certificate authority set CA_CERT. The certificate must name the host, unless sslmode is verify-ca."
        }
        false => "Check the database's address and its sslmode, and that it is running.",
    };
    Error::new(kind, format!("no reply from {database}: {cause}")).hint(hint)
}

async fn in_time<T>(database: &str, is_change: bool, work: impl Future<Output = Result<T>>) -> Result<T> {
    let timed_out = || no_reply(database, format!("timed out after {} seconds", REQUEST_TIMEOUT.as_secs()), is_change);
    tokio::time::timeout(REQUEST_TIMEOUT, work).await.unwrap_or_else(|_| Err(timed_out()))
}

#[derive(Clone, Debug)]
pub struct SqlSettings {
    /// `None` means the only one in the database.
    pub catalog_name: Option<String>,
    pub warehouse: Option<String>,
    pub read_only: bool,
}

impl SqlSettings {
    /// `path` is the catalog's folder, or the database file of a catalog that another client made.
    pub async fn open_sqlite(self, path: PathBuf, storage: Storage, notify: &Notify) -> Result<impl Catalog + use<>> {
        let (database, warehouse) = sqlite::Sqlite::open(&path, self.read_only).await?;
        Self { warehouse: Some(warehouse), ..self }.open(Box::new(database), storage, notify).await
    }

    pub async fn connect(self, url: DatabaseUrl, storage: Storage, notify: &Notify) -> Result<impl Catalog + use<>> {
        url.tls.check(&url.guard)?;
        let database: Box<dyn Database> =
            if url.is_mysql { Box::new(mysql::MySql::new(url)?) } else { Box::new(postgres::Postgres::new(url)?) };
        self.open(database, storage, notify).await
    }

    async fn open(
        self,
        database: Box<dyn Database>,
        storage: Storage,
        notify: &Notify,
    ) -> Result<PointerCatalog<SqlCatalog>> {
        let name = database.name();
        let list = format!("SELECT DISTINCT catalog_name FROM {NAMESPACES} ORDER BY 1");
        // Looking first spares a user who may only read from needing the right to create.
        let catalogs = match database.query(&list, &[]).await {
            Err(error) if error.kind == ErrorKind::NotFound && self.read_only => {
                return Err(Error::invalid(format!("{name} holds no Iceberg catalog: {}", error.message))
                    .hint("Check its name, or leave out READ_ONLY to create one."));
            }
            Err(error) if error.kind == ErrorKind::NotFound => {
                for table in LAYOUT {
                    // Another client may be creating it at this moment.
                    let created = database.execute(&format!("{table}{}", database.table_options()), &[]).await;
                    created.or_else(|error| if error.kind == ErrorKind::AlreadyExists { Ok(0) } else { Err(error) })?;
                }
                database.query(&list, &[]).await?
            }
            listed => listed?,
        };
        let catalog = match (self.catalog_name, &catalogs.concat()[..]) {
            (Some(wanted), all @ [_, ..]) if !all.contains(&wanted) => {
                notify(format!("{name} has no catalog named {wanted} yet, only: {}", all.join(", ")));
                wanted
            }
            (Some(wanted), _) => wanted,
            (None, [only]) => only.clone(),
            (None, all) if all.is_empty() || all.iter().any(|name| name == "default") => "default".to_owned(),
            (None, all) => {
                return Err(Error::invalid(format!("{name} holds several catalogs: {}", all.join(", ")))
                    .hint("Choose one with the option CATALOG_NAME."));
            }
        };
        let has_types =
            crate::found(database.query("SELECT iceberg_type FROM iceberg_tables WHERE 1 = 0", &[]).await)?.is_some();
        Ok(PointerCatalog { service: SqlCatalog { database, catalog, has_types }, warehouse: self.warehouse, storage })
    }
}

struct SqlCatalog {
    database: Box<dyn Database>,
    catalog: String,
    /// Older catalogs have no `iceberg_type` column, and no views.
    has_types: bool,
}

/// Once the catalog is open, a missing table in the database is damage, and not a missing table in the catalog.
fn damage(error: Error) -> Error {
    if error.kind == ErrorKind::NotFound { Error { kind: ErrorKind::Unavailable, ..error } } else { error }
}

impl SqlCatalog {
    /// The columns `wanted` of the catalog's rows in `table` that have these keys.
    async fn select(&self, wanted: &str, table: &str, keys: &[(&str, &str)]) -> Result<Rows> {
        let (columns, values): (Vec<_>, Vec<_>) =
            [&[("catalog_name", &*self.catalog)], keys].concat().into_iter().unzip();
        let sql =
            format!("SELECT {}, {wanted} FROM {table} WHERE {} = ?", columns.join(", "), columns.join(" = ? AND "));
        let started = std::time::Instant::now();
        let rows = self.database.query(&sql, &values).await.map_err(damage);
        Journal::record(started, || {
            (sql, rows.as_ref().map(|rows| format!("{} rows", rows.len())).map_err(Error::clone))
        });
        let rows = rows?;
        // MySQL's usual collations ignore case and accents, and names are exact here.
        let exact = rows.into_iter().filter(|row| row.iter().zip(&values).all(|(stored, wanted)| stored == wanted));
        Ok(exact.map(|mut row| row.split_off(values.len())).collect())
    }

    async fn change(&self, sql: &str, arguments: &[&str]) -> Result<u64> {
        self.database.execute(sql, arguments).await.map_err(damage)
    }

    async fn entries(&self, keys: &[(&str, &str)]) -> Result<Vec<ListedTable>> {
        let kind = if self.has_types { "iceberg_type" } else { "'TABLE'" };
        let rows = self.select(&format!("table_name, metadata_location, {kind}"), "iceberg_tables", keys).await?;
        let entry = |row: Vec<String>| {
            let [name, pointer, kind] = row.try_into().ok()?;
            let is_table = matches!(kind.as_str(), "" | "TABLE");
            Some(ListedTable::defined(
                name,
                if is_table { Definition::Iceberg(pointer) } else { Definition::IcebergView(pointer) },
            ))
        };
        Ok(rows.into_iter().filter_map(entry).collect())
    }

    /// Every namespace, with the ones that exist only as the parent of another.
    async fn all_namespaces(&self) -> Result<BTreeSet<Namespace>> {
        let stored = self.select("namespace", NAMESPACES, &[]).await?.concat();
        let with_parents = |full: Namespace| (1..=full.0.len()).map(move |depth| Namespace(full.0[..depth].to_vec()));
        Ok(stored.iter().map(|name| Namespace::parse(name)).flat_map(with_parents).collect())
    }
}

/// MySQL can be set to cut a value short without an error.
fn check_fits(what: &str, value: &str, limit: usize) -> Result<()> {
    match value.chars().count() > limit {
        true => Err(Error::invalid(format!("the {what} is longer than the {limit} characters that the catalog holds"))),
        false => Ok(()),
    }
}

#[async_trait]
impl Pointers for SqlCatalog {
    /// A database has no warehouse of its own, so every location in it was a client's choice.
    fn may_share_our_disk(&self) -> bool {
        true
    }

    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        let parent = parent.map_or(&[][..], |parent| &parent.0);
        let is_child = |namespace: &Namespace| namespace.0.split_last().is_some_and(|(_, above)| above == parent);
        Ok(self.all_namespaces().await?.into_iter().filter(is_child).collect())
    }

    async fn tables(&self, namespace: &Namespace, _: Detail) -> Result<Option<Vec<ListedTable>>> {
        let tables = self.entries(&[("table_namespace", &namespace.to_string())]).await?;
        Ok((!tables.is_empty() || self.all_namespaces().await?.contains(namespace)).then_some(tables))
    }

    async fn definition(&self, name: &TableName) -> Result<Option<Definition>> {
        let keys = [("table_namespace", &*name.namespace.to_string()), ("table_name", &name.name)];
        Ok(self.entries(&keys).await?.pop().and_then(|entry| entry.definition))
    }

    async fn namespace_location(&self, namespace: &Namespace) -> Result<Option<String>> {
        let keys = [("namespace", &*namespace.to_string()), ("property_key", "location")];
        Ok(self.select("property_value", "iceberg_namespace_properties", &keys).await?.concat().pop())
    }

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()> {
        let name = namespace.to_string();
        check_fits("name", &name, 255).and(check_fits("location", location.unwrap_or_default(), 1000))?;
        let properties = [("exists", "true")].into_iter().chain(location.map(|location| ("location", location)));
        let rows: Vec<_> = properties.map(|(key, value)| [&self.catalog, &name, key, value]).collect();
        let sql = format!(
            "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) VALUES {}",
            vec!["(?, ?, ?, ?)"; rows.len()].join(", ")
        );
        self.change(&sql, &rows.concat()).await.map(drop)
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let name = namespace.to_string();
        if !self.entries(&[("table_namespace", &name)]).await?.is_empty()
            || !self.namespaces(Some(namespace)).await?.is_empty()
        {
            return Err(Error::invalid("it is not empty"));
        }
        let sql = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = ? AND namespace = ?";
        self.change(sql, &[&self.catalog, &name]).await.map(drop)
    }

    async fn swap(&self, name: &TableName, swap: &Swap<'_>) -> Result<CommitOutcome> {
        check_fits("name", &name.name, 255).and(check_fits("location", &swap.to, 1000))?;
        let (catalog, namespace) = (&*self.catalog, &*name.namespace.to_string());
        let changed = if let Some(from) = swap.from {
            let sql = "UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = ?
                WHERE catalog_name = ? AND table_namespace = ? AND table_name = ? AND metadata_location = ?";
            self.change(sql, &[&swap.to, from, catalog, namespace, &name.name, from]).await
        } else {
            let (column, value) = if self.has_types { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
            let sql = format!(
                "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location{column})
                VALUES (?, ?, ?, ?{value})"
            );
            self.change(&sql, &[catalog, namespace, &name.name, &swap.to]).await
        };
        if matches!(changed, Ok(0)) { Ok(CommitOutcome::Conflict) } else { CommitOutcome::of(changed) }
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let sql = "DELETE FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?";
        match self.change(sql, &[&self.catalog, &name.namespace.to_string(), &name.name]).await? {
            0 => Err(Error::not_found("it does not exist")),
            _ => Ok(()),
        }
    }
}
