//! The AWS Glue Data Catalog.

mod api;
mod partitions;

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lakemoor_core::{Error, ErrorKind, Namespace, Result, Scope, TableName};
use lakemoor_storage::Storage;
use serde_json::{Value, json};

pub use self::api::aws_endpoint;
use self::api::{GlueApi, Place};
use self::partitions::GluePartitions;
use crate::hive::{self, Descriptor, HiveColumn, HiveTable};
use crate::http::{ClientSettings, Service};
use crate::pointer::{Definition, PointerCatalog, Pointers, Swap, is_loopback};
use crate::{CONCURRENT_LOOKUPS, Catalog, CommitOutcome, Detail, ListedTable, found};

const MAX_LINKS: usize = 8;
/// An update replaces the whole definition, and takes only these of the members that a read gives.
const INPUT_MEMBERS: [&str; 12] = [
    "Name",
    "Description",
    "Owner",
    "LastAccessTime",
    "LastAnalyzedTime",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "ViewOriginalText",
    "ViewExpandedText",
    "TableType",
    "Parameters",
];

pub struct GlueSettings {
    pub region: String,
    pub endpoint: Option<String>,
    pub catalog_id: Option<String>,
    pub warehouse: Option<String>,
    /// The catalogs, by ARN, or the endpoint that the credentials may be used for.
    pub scope: Option<Scope>,
    pub client: ClientSettings,
}

impl GlueSettings {
    pub fn open(self, storage: Storage) -> Result<impl Catalog> {
        let url = self.endpoint.clone().map_or_else(|| aws_endpoint("glue", &self.region), Ok)?;
        // A call that names no account cannot be checked against a scope.
        let scoped_account = self.scope.iter().flat_map(Scope::entries).find_map(|entry| {
            let parts: Vec<_> = entry.split(':').collect();
            (parts.get(2..4)? == ["glue", &self.region]).then(|| parts.get(4).map(|id| (*id).to_owned()))?
        });
        let home =
            Place { region: self.region, catalog_id: self.catalog_id.or(scoped_account), database: String::new() };
        let api = GlueApi { service: Service::new(&self.client, &url)?, endpoint: self.endpoint, scope: self.scope };
        Ok(PointerCatalog { service: Glue { api: api.into(), home }, warehouse: self.warehouse, storage })
    }
}

struct Glue {
    api: Arc<GlueApi>,
    home: Place,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn parameters(map: &Value) -> hive::Parameters {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
}

fn columns(list: &Value) -> Vec<HiveColumn> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|column| HiveColumn { name: text(&column["Name"]), kind: text(&column["Type"]) })
        .collect()
}

fn descriptor(stored: &Value) -> Descriptor {
    Descriptor {
        location: text(&stored["Location"]),
        input_format: text(&stored["InputFormat"]),
        serde: text(&stored["SerdeInfo"]["SerializationLibrary"]),
        serde_parameters: parameters(&stored["SerdeInfo"]["Parameters"]),
        columns: columns(&stored["Columns"]),
    }
}

fn describe(table: &Value) -> HiveTable {
    let view_dialects =
        (table["IsMultiDialectView"] == true).then(|| table["ViewDefinition"]["Representations"].clone());
    HiveTable {
        name: text(&table["Name"]),
        table_type: if view_dialects.is_some() { "VIRTUAL_VIEW".into() } else { text(&table["TableType"]) },
        parameters: parameters(&table["Parameters"]),
        descriptor: descriptor(&table["StorageDescriptor"]),
        partition_keys: columns(&table["PartitionKeys"]),
        view_original: text(&table["ViewOriginalText"]),
        view_expanded: text(&table["ViewExpandedText"]),
        view_dialects,
    }
}

fn too_many_links() -> Error {
    Error::corrupt(format!("its resource links lead in a circle, or more than {MAX_LINKS} deep"))
}

fn broken_link(error: Error) -> Error {
    let kind = if error.kind == ErrorKind::NotFound { ErrorKind::Corrupt } else { error.kind };
    Error { kind, ..error }.context("cannot follow its resource link")
}

impl Glue {
    fn define(&self, (place, table): (Place, Value)) -> Definition {
        describe(&table).define(|table| Arc::new(GluePartitions { api: self.api.clone(), place, table }))
    }

    fn place(&self, namespace: &Namespace) -> Result<Place> {
        Ok(Place { database: hive::existing_database(namespace)?.to_owned(), ..self.home.clone() })
    }

    async fn get_database(&self, place: &Place) -> Result<Value> {
        self.api.get(place, "GetDatabase", json!({ "Name": place.database }), "Database").await
    }

    /// The database at the end of any links.
    async fn database(&self, namespace: &Namespace) -> Result<Option<(Place, Value)>> {
        let Ok(mut place) = self.place(namespace) else { return Ok(None) };
        let Some(mut database) =
            found(self.get_database(&place).await)?.filter(|database| database["Name"] == *place.database)
        else {
            return Ok(None);
        };
        for _ in 0..MAX_LINKS {
            if !database["TargetDatabase"].is_object() {
                return Ok(Some((place, database)));
            }
            place = place.follow(&database["TargetDatabase"]);
            database = self.get_database(&place).await.map_err(broken_link)?;
        }
        Err(too_many_links())
    }

    async fn existing_database(&self, namespace: &Namespace) -> Result<Place> {
        let database = self.database(namespace).await?;
        database.map(|(place, _)| place).ok_or_else(|| Error::not_found(format!("schema {namespace} does not exist")))
    }

    async fn get_table(&self, place: &Place, name: &Value) -> Result<Value> {
        self.api.get(place, "GetTable", json!({ "DatabaseName": place.database, "Name": name }), "Table").await
    }

    /// The table at the end of any links.
    async fn follow(&self, mut place: Place, mut table: Value) -> Result<(Place, Value)> {
        for _ in 0..MAX_LINKS {
            let link = &table["TargetTable"];
            if !link.is_object() {
                return Ok((place, table));
            }
            place = place.follow(link);
            table = self.get_table(&place, &link["Name"]).await.map_err(broken_link)?;
        }
        Err(too_many_links())
    }

    async fn table_in(&self, place: Place, name: &str) -> Result<Option<(Place, Value)>> {
        // Glue ignores case, and names are exact here.
        match found(self.get_table(&place, &name.into()).await)?.filter(|table| table["Name"] == name) {
            Some(table) => self.follow(place, table).await.map(Some),
            None => Ok(None),
        }
    }

    async fn create_table(&self, place: &Place, name: &str, swap: &Swap<'_>) -> Result<()> {
        let mut parameters = hive::Parameters::new();
        hive::point_at(&mut parameters, None, &swap.to, &swap.table);
        let columns: Vec<_> =
            hive::columns(&swap.table).map(|(name, kind)| json!({ "Name": name, "Type": kind })).collect();
        let input = json!({
            "Name": name,
            "TableType": hive::EXTERNAL_TABLE,
            "Parameters": parameters,
            "StorageDescriptor": { "Location": swap.table.location(), "Columns": columns },
        });
        self.api.write(place, "CreateTable", json!({ "DatabaseName": place.database, "TableInput": input })).await
    }

    async fn update_table(&self, place: &Place, table: &Value, swap: &Swap<'_>) -> Result<()> {
        // Without it the last writer would silently win.
        let version = table.get("VersionId").filter(|version| !version.is_null());
        let version =
            version.ok_or_else(|| Error::unsupported("Glue gave no VersionId, so a commit would not be safe"))?;
        let mut parameters = describe(table).parameters;
        hive::point_at(&mut parameters, swap.from, &swap.to, &swap.table);
        let kept = INPUT_MEMBERS
            .iter()
            .filter_map(|key| Some((*key, table.get(key).filter(|value| !value.is_null())?.clone())));
        let mut input: Value = kept.collect();
        input["Parameters"] = json!(parameters);
        let body =
            json!({ "DatabaseName": place.database, "TableInput": input, "VersionId": version, "SkipArchive": true });
        self.api.write(place, "UpdateTable", body).await
    }
}

#[async_trait]
impl Pointers for Glue {
    fn may_share_our_disk(&self) -> bool {
        self.api.endpoint.as_deref().is_some_and(is_loopback)
    }

    async fn is_link(&self, namespace: &Namespace) -> Result<bool> {
        Ok(self.get_database(&self.place(namespace)?).await?["TargetDatabase"].is_object())
    }

    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        if parent.is_some() {
            return Ok(Vec::new());
        }
        let databases = self.api.list(&self.home, "GetDatabases", json!({}), "DatabaseList").await;
        let databases = databases.map_err(|error| match error.kind {
            ErrorKind::NotFound => Error::invalid(error.message).hint("Check CATALOG_ID and REGION."),
            _ => error,
        })?;
        Ok(databases
            .iter()
            .filter_map(|database| Some(Namespace(vec![database["Name"].as_str()?.to_owned()])))
            .collect())
    }

    async fn tables(&self, namespace: &Namespace, detail: Detail) -> Result<Option<Vec<ListedTable>>> {
        let Some((place, _)) = self.database(namespace).await? else { return Ok(None) };
        let tables = self.api.list(&place, "GetTables", json!({ "DatabaseName": place.database }), "TableList").await?;
        let place = &place;
        let list = |table: Value| async move {
            let name = table["Name"].as_str().unwrap_or_default().to_owned();
            if detail == Detail::Names {
                return Ok(ListedTable::new(name, None));
            }
            match self.follow(place.clone(), table).await {
                Ok(target) => Ok(ListedTable::defined(name, self.define(target))),
                Err(error) if error.is_outage() => Err(error),
                // A link that leads nowhere fails when it is queried.
                Err(_) => Ok(ListedTable::new(name, None)),
            }
        };
        stream::iter(tables).map(list).buffered(CONCURRENT_LOOKUPS).try_collect().await.map(Some)
    }

    async fn definition(&self, name: &TableName) -> Result<Option<Definition>> {
        let Ok(place) = self.place(&name.namespace) else { return Ok(None) };
        // Most databases are no links, so one request is mostly enough.
        let table = match self.table_in(place.clone(), &name.name).await? {
            None => match self.database(&name.namespace).await? {
                Some((target, _)) if target != place => self.table_in(target, &name.name).await?,
                _ => None,
            },
            direct => direct,
        };
        Ok(table.map(|table| self.define(table)))
    }

    async fn namespace_location(&self, namespace: &Namespace) -> Result<Option<String>> {
        Ok(self.database(namespace).await?.and_then(|(_, database)| Some(database["LocationUri"].as_str()?.to_owned())))
    }

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()> {
        let place = self.place(namespace)?;
        let mut input = json!({ "Name": place.database });
        if let Some(location) = location {
            input["LocationUri"] = location.into();
        }
        self.api.write(&place, "CreateDatabase", json!({ "DatabaseInput": input })).await
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        // Glue would drop the tables with it.
        if !self.is_link(namespace).await?
            && self.tables(namespace, Detail::Names).await?.is_some_and(|tables| !tables.is_empty())
        {
            return Err(Error::invalid("it is not empty"));
        }
        let place = self.place(namespace)?;
        self.api.write(&place, "DeleteDatabase", json!({ "Name": place.database })).await
    }

    async fn swap(&self, name: &TableName, swap: &Swap<'_>) -> Result<CommitOutcome> {
        let place = self.existing_database(&name.namespace).await?;
        if swap.from.is_none() {
            return CommitOutcome::of(self.create_table(&place, &name.name, swap).await);
        }
        match self.table_in(place, &name.name).await? {
            Some((place, table)) if describe(&table).parameter(hive::POINTER) == swap.from => {
                CommitOutcome::of(self.update_table(&place, &table, swap).await)
            }
            _ => Ok(CommitOutcome::Conflict),
        }
    }

    /// Of a table that is a link, only the link goes.
    async fn drop_table(&self, name: &TableName) -> Result<()> {
        let place = self.existing_database(&name.namespace).await?;
        self.api.write(&place, "DeleteTable", json!({ "DatabaseName": place.database, "Name": name.name })).await
    }
}
