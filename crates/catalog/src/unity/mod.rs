//! Unity Catalog and Microsoft Fabric. Their own API knows every table, and their Iceberg endpoint serves some.

mod api;
mod delta;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Namespace, Result, TableName};
use lakemoor_storage::{AzureSettings, MetadataCache, Source, Storage, StorageSettings, Vendor, local_path};
use tokio::sync::OnceCell;

use self::api::{API_PATH, UnityApi, UnityTable};
use self::delta::DeltaAccess;
use crate::http::{Service, segment};
use crate::rest::drop_would_delete_data;
use crate::{
    Catalog, Change, CommitOutcome, Detail, Entry, ListedTable, NewTable, Purpose, RestCatalog, RestSettings,
    TableEntry, TableFormat, hive,
};

pub struct UnityCatalog {
    api: UnityApi,
    settings: RestSettings,
    storage: Storage,
    /// Browsing Unity works without it, and it may be closed to the caller.
    iceberg: OnceCell<RestCatalog>,
}

impl UnityCatalog {
    /// The settings' URL is the workspace's, and their warehouse is the catalog.
    pub async fn connect(mut settings: RestSettings, storage: Storage) -> Result<Self> {
        let url = format!("{}/{API_PATH}", settings.urls.concat());
        let service = Service::new(&settings.client, &url)?;
        settings.urls = vec![format!("{url}/iceberg-rest"), format!("{url}/iceberg")];
        let mut api =
            UnityApi { service, url, catalog: settings.warehouse.clone().unwrap_or_default(), is_fabric: false };
        if api.catalog.is_empty() {
            [api.catalog] = api.catalogs().await?.try_into().map_err(|all: Vec<_>| {
                Error::invalid(format!("the workspace has {} catalogs: {}", all.len(), all.join(", ")))
                    .hint("Choose one with the option CATALOG.")
            })?;
            settings.warehouse = Some(api.catalog.clone());
        }
        Ok(Self { api, settings, storage, iceberg: OnceCell::new() })
    }

    /// The settings' URL is that of OneLake's table APIs, and their warehouse is `workspace/item`.
    pub fn fabric(mut settings: RestSettings, mut storage: StorageSettings, cache: MetadataCache) -> Result<Self> {
        let host = settings.urls.concat();
        let (workspace, item) = settings.warehouse.as_deref().and_then(|both| both.split_once('/')).unwrap_or_default();
        let url = format!("{host}/delta/{}/{}/{API_PATH}", segment(workspace)?, segment(item)?);
        let service = Service::new(&settings.client, &host)?;
        // One token serves the tables and their files.
        let source = Source::named(&settings.client.origin);
        storage.azure =
            storage.azure.or(&AzureSettings { tokens: Some(service.clone()), source, ..Default::default() });
        let api = UnityApi { service, url, catalog: item.to_owned(), is_fabric: true };
        settings.urls = vec![format!("{host}/iceberg")];
        let storage = Storage::new(storage, cache, settings.client.guard.clone());
        Ok(Self { api, settings, storage, iceberg: OnceCell::new() })
    }

    async fn iceberg(&self) -> Result<&RestCatalog> {
        let connect = || RestCatalog::connect_within(&self.api.service, &self.settings, self.storage.clone());
        self.iceberg.get_or_try_init(connect).await
    }

    async fn load_iceberg(&self, name: &TableName, purpose: Purpose) -> Result<Option<TableEntry>> {
        self.iceberg().await?.load(name, purpose).await?.map(Entry::into_iceberg).transpose()
    }

    async fn load_from_unity(&self, name: &TableName, purpose: Purpose) -> Result<Option<Entry>> {
        let Some(table) = self.api.table(name).await? else { return Ok(None) };
        match (table.format(), table.policy()) {
            (TableFormat::View, _) => return Ok(Some(Entry::View(table.view()?.into()))),
            // Unity enforces a policy only through its Iceberg endpoint.
            (TableFormat::Iceberg, _) | (_, Some(_)) => {}
            (TableFormat::Delta, None) => return self.open_delta(name, &table).await.map(Some),
            (other, None) => return Err(other.refusal()),
        }
        let unserved = || Error::unsupported("Unity's Iceberg endpoint does not serve it");
        let entry = self.load_iceberg(name, purpose).await.and_then(|entry| entry.ok_or_else(unserved));
        let entry = entry.map_err(|error| {
            table.policy().into_iter().fold(error, |error, policy| error.context(format!("it has {policy}")))
        })?;
        if purpose == Purpose::Data {
            check_policy(&table, &entry)?;
        }
        Ok(Some(Entry::Iceberg(entry)))
    }

    /// By its own log: the Iceberg copy that some have can lag behind it.
    async fn open_delta(&self, name: &TableName, table: &UnityTable) -> Result<Entry> {
        let [catalog, schema, own] =
            [&self.api.catalog, &name.namespace.to_string(), &name.name].map(|part| segment(part));
        let access = Arc::new(DeltaAccess {
            service: self.api.service.clone(),
            url: self.api.url.clone(),
            catalog: self.api.catalog.clone(),
            path: format!("/catalogs/{}/schemas/{}/tables/{}", catalog?, schema?, own?),
            table_id: table.text("table_id").to_owned(),
        });
        let storage = match self.settings.vended_credentials && local_path(&table.location()).is_none() {
            true => self.storage.with_grants(access.vend().await?, access.clone()),
            false => self.storage.clone(),
        };
        let mut entry = Entry::folder(TableFormat::Delta, &table.location(), storage)?;
        if let Entry::Folder(folder) = &mut entry {
            folder.commits = Some(access);
        }
        Ok(entry)
    }

    /// Fabric shows most tables in both formats, and the one that it converted to can lag.
    async fn load_from_fabric(&self, name: &TableName, purpose: Purpose) -> Result<Option<Entry>> {
        let delta = |location: &str| Entry::folder(TableFormat::Delta, location, self.storage.clone());
        match absent_if_no_route(self.load_iceberg(name, purpose).await)? {
            Some(entry) if is_converted(&entry) => delta(entry.metadata.table.location()).map(Some),
            Some(entry) => Ok(Some(Entry::Iceberg(entry))),
            None => absent_if_no_route(self.api.table(name).await)?.map(|table| delta(&table.location())).transpose(),
        }
    }
}

fn is_converted(entry: &TableEntry) -> bool {
    entry.metadata.table.properties().get("XTABLE_METADATA").is_some_and(|source| source.contains("\"DELTA\""))
}

fn is_missing_route(error: &Error) -> bool {
    error.message.starts_with("404")
}

fn absent_if_no_route<T>(loaded: Result<Option<T>>) -> Result<Option<T>> {
    loaded.or_else(|error| if is_missing_route(&error) { Ok(None) } else { Err(error) })
}

/// An item in Fabric may lack one of the two APIs. Any other failure of either would hide tables.
fn either_or_both<T>(listings: (Result<T>, Result<T>)) -> Result<Vec<T>> {
    match listings {
        (Ok(one), Err(error)) | (Err(error), Ok(one)) if is_missing_route(&error) => Ok(vec![one]),
        (delta, iceberg) => Ok(vec![delta?, iceberg?]),
    }
}

fn check_policy(table: &UnityTable, entry: &TableEntry) -> Result<()> {
    // Under a policy that the table does not show, Databricks blanks the manifest list.
    let is_withheld =
        entry.metadata.table.current_snapshot().is_some_and(|snapshot| snapshot.manifest_list().is_empty());
    match table.policy().or(is_withheld.then_some("an access policy")).filter(|_| entry.planner.is_none()) {
        Some(policy) => Err(Error::new(ErrorKind::Denied, format!("it has {policy}, which only Unity can enforce"))
            .hint("Such a table can be read only where Unity offers server-side scan planning for it.")),
        None => Ok(()),
    }
}

#[async_trait]
impl Catalog for UnityCatalog {
    async fn namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        if parent.is_some() {
            return Ok(Vec::new());
        }
        let own = async { Ok(self.api.schemas().await?.into_iter().map(|name| Namespace(vec![name])).collect()) };
        if !self.api.is_fabric {
            return own.await;
        }
        let lists = either_or_both(futures::join!(own, async { self.iceberg().await?.namespaces(None).await }))?;
        Ok(lists.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect())
    }

    async fn tables(&self, namespace: &Namespace, detail: Detail) -> Result<Option<Vec<ListedTable>>> {
        let Some(schema) = hive::database(namespace) else { return Ok(None) };
        let own = async { Ok(self.api.tables(schema).await?.map(|all| all.iter().map(UnityTable::listed).collect())) };
        if !self.api.is_fabric {
            return own.await;
        }
        // Fabric shows every table as Delta, and in its Iceberg listing those that can be read as Iceberg.
        let lists =
            either_or_both(futures::join!(own, async { self.iceberg().await?.tables(namespace, detail).await }))?;
        let exists = lists.iter().any(Option::is_some);
        let by_name: BTreeMap<_, _> =
            lists.into_iter().flatten().flatten().map(|table| (table.name.clone(), table)).collect();
        Ok(exists.then(|| by_name.into_values().collect()))
    }

    async fn load(&self, name: &TableName, purpose: Purpose) -> Result<Option<Entry>> {
        if self.api.is_fabric {
            return self.load_from_fabric(name, purpose).await;
        }
        self.load_from_unity(name, purpose).await.map_err(|error| match error.kind {
            ErrorKind::Denied if error.message.contains("403") => Error { hint: None, ..error }
                .hint("Databricks needs external data access enabled on the metastore, and EXTERNAL USE SCHEMA on the schema."),
            _ => error,
        })
    }

    async fn describe(&self, name: &TableName, listed: &ListedTable) -> Result<Option<Entry>> {
        match listed.format {
            Some(TableFormat::Iceberg) => self.iceberg().await?.load(name, Purpose::Describe).await,
            _ => self.load(name, Purpose::Describe).await,
        }
    }

    async fn check_writable(&self) -> Result<()> {
        self.iceberg().await?.check_writable().await
    }

    async fn create_namespace(&self, namespace: &Namespace, location: Option<&str>) -> Result<()> {
        self.iceberg().await?.create_namespace(namespace, location).await
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.iceberg().await?.drop_namespace(namespace).await
    }

    async fn create(&self, name: &TableName, table: NewTable) -> Result<()> {
        self.iceberg().await?.create(name, table).await
    }

    async fn stage(&self, name: &TableName, table: NewTable) -> Result<Option<TableEntry>> {
        self.iceberg().await?.stage(name, table).await
    }

    async fn commit(&self, name: &TableName, base: &TableEntry, change: Change) -> Result<CommitOutcome> {
        self.iceberg().await?.commit(name, base, change).await
    }

    async fn drop_table(&self, name: &TableName, purge: bool) -> Result<()> {
        if !purge && !self.api.is_fabric && self.api.table(name).await?.is_some_and(|table| !table.is_external()) {
            return Err(drop_would_delete_data());
        }
        self.iceberg().await?.drop_table(name, purge).await
    }
}
