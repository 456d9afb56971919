//! Hive Metastore, versions 2 to 4, over plain Thrift.

mod calls;
mod commit;
mod partitions;
mod pool;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{BoxFuture, try_join_all};
use hive_metastore::{Database, FieldSchema, SerDeInfo, StorageDescriptor, Table};
use lakemoor_core::{Error, ErrorKind, Guard, Namespace, Result, TableName};
use lakemoor_storage::Storage;
use pilota::{AHashMap, FastStr};

use self::calls::{Metastore, text};
use self::commit::Commit;
use self::partitions::HmsPartitions;
use self::pool::{Pool, user};
use crate::hive::{self, Descriptor, HiveColumn, HiveTable};
use crate::pointer::{Definition, PointerCatalog, Pointers, Swap, is_loopback, namespace_folder};
use crate::{Catalog, CommitOutcome, Detail, ListedTable, TableFormat, found};

const DEFAULT_PORT: u16 = 9083;
const TABLES_PER_CALL: usize = 200;
/// So many tables in a row are not each broken.
const FAILURES_OF_AN_OUTAGE: usize = 8;

#[derive(Clone, Debug)]
pub struct HmsSettings {
    /// Each is `host:port`.
    addresses: Vec<String>,
    is_framed: bool,
    warehouse: Option<String>,
}

impl HmsSettings {
    pub fn new(location: &str, is_framed: bool, warehouse: Option<String>) -> Result<Self> {
        let address = |given: &str| {
            let given = given.trim();
            let url =
                url::Url::parse(&if given.contains("://") { given.to_owned() } else { format!("thrift://{given}") })
                    .ok()?;
            let is_plain =
                url.scheme() == "thrift" && !given.contains(['@', '?']) && url.path().trim_matches('/').is_empty();
            is_plain.then_some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(DEFAULT_PORT)))
        };
        let addresses = location.split(',').map(address).collect::<Option<_>>().ok_or_else(|| {
            Error::invalid("the location must be host:port or thrift://host:port, with commas between several")
        })?;
        Ok(Self { addresses, is_framed, warehouse })
    }

    /// Connects to nothing.
    pub fn open(self, storage: Storage, guard: Guard) -> impl Catalog {
        let is_on_loopback = self.addresses.iter().all(|address| is_loopback(&format!("thrift://{address}")));
        let metastore = Arc::new(Metastore::new(Pool::new(self.addresses, self.is_framed, guard)));
        PointerCatalog {
            service: Hms { is_on_loopback, metastore, warehouse: self.warehouse.clone() },
            warehouse: self.warehouse,
            storage,
        }
    }
}

struct Hms {
    is_on_loopback: bool,
    metastore: Arc<Metastore>,
    warehouse: Option<String>,
}

fn owned(text: &Option<FastStr>) -> String {
    text.as_ref().map(ToString::to_string).unwrap_or_default()
}

fn parameters(map: &Option<AHashMap<FastStr, FastStr>>) -> hive::Parameters {
    map.iter().flatten().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn columns(fields: &Option<Vec<FieldSchema>>) -> Vec<HiveColumn> {
    fields.iter().flatten().map(|field| HiveColumn { name: owned(&field.name), kind: owned(&field.r#type) }).collect()
}

fn descriptor(stored: Option<&StorageDescriptor>) -> Descriptor {
    let Some(stored) = stored else { return Descriptor::default() };
    Descriptor {
        location: owned(&stored.location),
        input_format: owned(&stored.input_format),
        serde: stored.serde_info.as_ref().map(|serde| owned(&serde.serialization_lib)).unwrap_or_default(),
        serde_parameters: stored.serde_info.as_ref().map(|serde| parameters(&serde.parameters)).unwrap_or_default(),
        columns: columns(&stored.cols),
    }
}

fn describe(table: &Table) -> HiveTable {
    HiveTable {
        name: owned(&table.table_name),
        table_type: owned(&table.table_type),
        parameters: parameters(&table.parameters),
        descriptor: descriptor(table.sd.as_ref()),
        partition_keys: columns(&table.partition_keys),
        view_original: owned(&table.view_original_text),
        view_expanded: owned(&table.view_expanded_text),
        view_dialects: None,
    }
}

fn thrift_map(parameters: hive::Parameters) -> Option<AHashMap<FastStr, FastStr>> {
    Some(parameters.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

/// The server ignores case and spaces around a name, and reads `@catalog#name` as one in another catalog.
fn exact_database(namespace: &Namespace) -> Option<&str> {
    hive::database(namespace).filter(|name| name.trim().to_lowercase() == *name && !name.starts_with('@'))
}

fn new_table(database: &str, name: &str, swap: &Swap<'_>) -> Table {
    // Without this parameter the table would be managed, and a drop in Hive would delete its data.
    let mut parameters = hive::Parameters::from([("EXTERNAL".into(), "TRUE".into())]);
    hive::point_at(&mut parameters, None, &swap.to, &swap.table);
    let column =
        |(name, kind): (&str, String)| FieldSchema { name: Some(text(name)), r#type: Some(kind.into()), comment: None };
    // These formats are abstract, so a reader that does not know Iceberg fails and does not read stray files.
    let descriptor = StorageDescriptor {
        cols: Some(hive::columns(&swap.table).map(column).collect()),
        location: Some(text(swap.table.location())),
        input_format: Some(text("org.apache.hadoop.mapred.FileInputFormat")),
        output_format: Some(text("org.apache.hadoop.mapred.FileOutputFormat")),
        serde_info: Some(SerDeInfo {
            name: None,
            serialization_lib: Some(text("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe")),
            parameters: Some(AHashMap::default()),
        }),
        ..StorageDescriptor::default()
    };
    Table {
        db_name: Some(text(database)),
        table_name: Some(text(name)),
        owner: Some(user().into()),
        table_type: Some(text(hive::EXTERNAL_TABLE)),
        partition_keys: Some(Vec::new()),
        parameters: thrift_map(parameters),
        sd: Some(descriptor),
        ..Table::default()
    }
}

impl Hms {
    fn define(&self, database: &str, table: &Table) -> Definition {
        describe(table).define(|table| {
            Arc::new(HmsPartitions { metastore: self.metastore.clone(), database: database.to_owned(), table })
        })
    }

    /// One table that the server cannot describe fails the whole call, so the halves are asked for in turn.
    fn describe_all<'a>(&'a self, database: &'a str, names: &'a [FastStr]) -> BoxFuture<'a, Result<Vec<Table>>> {
        Box::pin(async move {
            match self.metastore.tables(database, names).await {
                Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Denied) => {
                    let (front, back) = names.split_at(names.len() / 2);
                    if front.is_empty() {
                        return Ok(Vec::new());
                    }
                    let described =
                        [self.describe_all(database, front).await?, self.describe_all(database, back).await?].concat();
                    let is_failing = error.is_outage() && described.is_empty() && names.len() >= FAILURES_OF_AN_OUTAGE;
                    if is_failing { Err(error) } else { Ok(described) }
                }
                described => described,
            }
        })
    }
}

#[async_trait]
impl Pointers for Hms {
    fn may_share_our_disk(&self) -> bool {
        self.is_on_loopback
    }

    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        if parent.is_some() {
            return Ok(Vec::new());
        }
        Ok(self.metastore.database_names().await?.into_iter().map(|name| Namespace(vec![name.into()])).collect())
    }

    async fn tables(&self, namespace: &Namespace, detail: Detail) -> Result<Option<Vec<ListedTable>>> {
        let Some(database) = exact_database(namespace) else { return Ok(None) };
        let names = self.metastore.table_names(database).await?;
        if names.is_empty() {
            return Ok(found(self.metastore.database(database).await)?.map(|_| Vec::new()));
        }
        let batches = names.chunks(TABLES_PER_CALL).filter(|_| detail == Detail::Formats);
        let described = try_join_all(batches.map(|batch| self.describe_all(database, batch))).await?;
        let described = described
            .iter()
            .flatten()
            .map(|table| ListedTable::defined(owned(&table.table_name), self.define(database, table)));
        let mut described: HashMap<_, _> = described.map(|table| (table.name.clone(), table)).collect();
        let listed =
            |name: FastStr| described.remove(name.as_str()).unwrap_or_else(|| ListedTable::new(name.into(), None));
        Ok(Some(names.into_iter().map(listed).collect()))
    }

    async fn definition(&self, name: &TableName) -> Result<Option<Definition>> {
        let Some(database) = exact_database(&name.namespace) else { return Ok(None) };
        let table = found(self.metastore.table(database, &name.name).await)?;
        Ok(table.filter(|table| owned(&table.table_name) == name.name).map(|table| self.define(database, &table)))
    }

    async fn namespace_location(&self, namespace: &Namespace) -> Result<Option<String>> {
        Ok(self.metastore.database(hive::existing_database(namespace)?).await?.location_uri.map(Into::into))
    }

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()> {
        // The server gives every database a location, and its own choice would go before the warehouse.
        let in_warehouse = || Some(format!("{}.db", namespace_folder(self.warehouse.as_ref()?, namespace)).into());
        let database = Database {
            name: Some(text(hive::existing_database(namespace)?)),
            location_uri: location.map(text).or_else(in_warehouse),
            owner_name: Some(user().into()),
            parameters: Some(AHashMap::default()),
            ..Database::default()
        };
        self.metastore.create_database(database).await
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.metastore.drop_database(hive::existing_database(namespace)?).await
    }

    async fn swap(&self, name: &TableName, swap: &Swap<'_>) -> Result<CommitOutcome> {
        let database = hive::existing_database(&name.namespace)?;
        if swap.from.is_some() {
            return Commit { metastore: &self.metastore, database, table: &name.name, swap }.run().await;
        }
        CommitOutcome::of(match self.metastore.create_table(new_table(database, &name.name, swap)).await {
            // The server may have failed after its database took the table.
            Err(error) if error.kind == ErrorKind::Unavailable => match self.definition(name).await {
                Ok(None) => Err(error),
                _ => Err(Error { kind: ErrorKind::UnknownOutcome, ..error }),
            },
            created => created,
        })
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let database = hive::existing_database(&name.namespace)?;
        match describe(&self.metastore.table(database, &name.name).await?).format() {
            TableFormat::Iceberg => self.metastore.drop_table(database, &name.name).await,
            other => Err(other.not_iceberg()),
        }
    }
}
