//! A catalog as sessions use it: connected on first use, and with names matched.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;

use lakemoor_catalog::{Catalog, Detail, Entry, ListedTable, Purpose};
use lakemoor_core::{Error, ErrorKind, Namespace, Notify, Result, TableName, names};
use lakemoor_storage::{MetadataCache, Storage};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::CatalogDefinition;
use crate::upkeep::Upkeep;

const RECENT_TABLES: u64 = 4096;
/// A load that took longer to fail met an outage, and a listing would only double the wait.
const QUICK_FAILURE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `home`, which always has the schema `default`.
    BuiltIn,
    Config,
    Registered,
    Attached,
    Discovered,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::BuiltIn => "builtin",
            Self::Config => "toml",
            Self::Registered => "registered",
            Self::Attached => "attached",
            Self::Discovered => "discovered",
        }
    }
}

pub struct NamedCatalog {
    pub definition: CatalogDefinition,
    pub origin: Origin,
    pub(crate) cache: MetadataCache,
    /// Only a configured or registered catalog has one, and not a caller's own connection to it.
    pub(crate) upkeep: Option<Arc<Upkeep>>,
    /// For reading without the catalog's help.
    pub(crate) own_storage: OnceLock<Storage>,
    client: OnceCell<Arc<dyn Catalog>>,
    /// Whether it answered when it was last used.
    health: Mutex<Option<Result<()>>>,
    /// By the name as it was asked for. It is there only with `max_staleness`.
    recent: Option<moka::sync::Cache<(TableName, Purpose), (TableName, Entry)>>,
}

impl NamedCatalog {
    pub fn new(definition: CatalogDefinition, origin: Origin, cache: MetadataCache) -> Self {
        let staleness = definition.options.duration("max_staleness").filter(|staleness| !staleness.is_zero());
        let recent = staleness.map(|staleness| {
            let a_year = Duration::from_secs(365 * 86_400);
            moka::sync::Cache::builder().max_capacity(RECENT_TABLES).time_to_live(staleness.min(a_year)).build()
        });
        let (health, (upkeep, own_storage, client)) =
            (Mutex::new(definition.defect().cloned().map(Err)), Default::default());
        Self { definition, origin, cache, upkeep, own_storage, client, health, recent }
    }

    pub(crate) fn kept_by(self, upkeep: Option<Arc<Upkeep>>) -> Self {
        Self { upkeep, ..self }
    }

    pub fn id(&self) -> String {
        names::catalog_id(self.name())
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// `None` until it is first used.
    pub(crate) fn health(&self) -> Option<Result<()>> {
        self.health.lock().clone()
    }

    /// The same catalog with nothing remembered.
    pub(crate) fn reconnected(&self) -> Self {
        Self::new(self.definition.clone(), self.origin, self.cache.clone()).kept_by(self.upkeep.clone())
    }

    pub(crate) fn set_health(&self, health: Result<()>) {
        *self.health.lock() = Some(health);
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.client.initialized()
    }

    /// A schema's or a table's name as the service would store it.
    pub fn spelling(&self, name: &str) -> String {
        self.definition.kind.spelling(name)
    }

    /// Does now what the first request would do.
    pub async fn connect(&self, notify: &Notify) -> Result<()> {
        let connected = self.call(notify, |_| Box::pin(async { Ok(()) })).await;
        connected.map_err(|error| error.context(self.listing_failure()))
    }

    pub(crate) async fn call<'a, T>(
        &'a self,
        notify: &Notify,
        request: impl FnOnce(&'a dyn Catalog) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        let connect = async || {
            let client = self.definition.connect(&self.cache, notify).await?;
            let default = Namespace::parse("default");
            if self.origin == Origin::BuiltIn && client.tables(&default, Detail::Names).await?.is_none() {
                client
                    .create_namespace(&default, None)
                    .await
                    .or_else(|error| if error.kind == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
            }
            Ok(client)
        };
        let work = async { request(&**self.client.get_or_try_init(connect).await?).await };
        let outcome = match &self.upkeep {
            Some(upkeep) => {
                upkeep.journal.keep(Box::pin(work)).await.inspect_err(|error| upkeep.journal.add_failure(error))
            }
            None => work.await,
        };
        let is_unwell =
            |error: &&Error| error.is_outage() || error.kind == ErrorKind::Unauthenticated || !self.is_connected();
        self.set_health(outcome.as_ref().err().filter(is_unwell).cloned().map_or(Ok(()), Err));
        outcome
    }

    /// The client, for changing something in `namespace`. Call [`NamedCatalog::forget_recent`] afterwards.
    pub async fn writer(&self, namespace: &Namespace, notify: &Notify) -> Result<&dyn Catalog> {
        if self.definition.is_read_only() {
            return Err(Error::new(ErrorKind::Denied, format!("catalog {} is read-only", self.name()))
                .hint("Leave out its option READ_ONLY."));
        } else if !self.exposes(namespace, notify).await? {
            return Err(Error::new(
                ErrorKind::Denied,
                format!("catalog {} does not expose the schema {namespace}", self.name()),
            )
            .hint("Add it to SCHEMAS."));
        }
        self.forget_recent();
        let writable =
            self.call(notify, |client| Box::pin(async move { client.check_writable().await.map(|()| client) })).await;
        writable.map_err(|error| error.context(format!("cannot change catalog {}", self.name())))
    }

    pub fn forget_recent(&self) {
        self.recent.iter().for_each(moka::sync::Cache::invalidate_all);
    }

    /// `namespace` is exact. One that is missing or not exposed is empty.
    pub async fn tables(&self, namespace: &Namespace, detail: Detail, notify: &Notify) -> Result<Vec<ListedTable>> {
        if !self.exposes(namespace, notify).await? {
            return Ok(Vec::new());
        }
        let listed = self.call(notify, |client| client.tables(namespace, detail)).await;
        let mut tables = listed
            .map_err(|error| error.context(format!("cannot list the tables of {}.{namespace}", self.name())))?
            .unwrap_or_default();
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tables)
    }

    /// Matches the name against listings, without loading the table.
    pub async fn find_table(
        &self,
        wanted: &TableName,
        detail: Detail,
        notify: &Notify,
    ) -> Result<(TableName, ListedTable)> {
        let missing = format!("table {}.{wanted} not found", self.name());
        let namespace = self
            .find_namespace(&wanted.namespace, notify)
            .await
            .map_err(|error| if error.kind == ErrorKind::NotFound { error.context(&missing) } else { error })?;
        let tables = self.tables(&namespace, detail, notify).await?;
        match names::find("table", &wanted.name, &tables, |table| &table.name)? {
            Some(table) => Ok((namespace.table(&table.name), table.clone())),
            None => Err(Error::not_found(missing)
                .suggest(&wanted.name, tables.iter().map(|table| &table.name))
                .hint(format!("SHOW TABLES FROM {}.{namespace} lists them.", self.name()))),
        }
    }

    /// `name` is exact.
    pub async fn load_exactly(&self, name: &TableName, purpose: Purpose, notify: &Notify) -> Result<Option<Entry>> {
        self.fetch(name, notify, |client| client.load(name, purpose)).await
    }

    /// `name` is exact, and `listed` is what a listing has just said of it.
    pub async fn describe(
        &self,
        name: &TableName,
        listed: Option<&ListedTable>,
        notify: &Notify,
    ) -> Result<Option<Entry>> {
        match listed {
            Some(listed) => self.fetch(name, notify, |client| client.describe(name, listed)).await,
            None => self.load_exactly(name, Purpose::Describe, notify).await,
        }
    }

    async fn fetch<'a>(
        &'a self,
        name: &TableName,
        notify: &Notify,
        request: impl FnOnce(&'a dyn Catalog) -> BoxFuture<'a, Result<Option<Entry>>>,
    ) -> Result<Option<Entry>> {
        if !self.exposes(&name.namespace, notify).await? {
            return Ok(None);
        }
        self.call(notify, request)
            .await
            .map_err(|error| error.context(format!("cannot load table {}.{name}", self.name())))
    }

    /// Loads a table and returns its exact name. An exact match takes one request and no listing.
    pub async fn load(&self, wanted: &TableName, purpose: Purpose, notify: &Notify) -> Result<(TableName, Entry)> {
        let key = (wanted.clone(), purpose);
        if let Some(found) = self.recent.as_ref().and_then(|recent| recent.get(&key)) {
            return Ok(found);
        }
        let found =
            self.load_afresh(wanted, purpose, notify).await.inspect_err(|error| self.note_refusal(wanted, error))?;
        self.recent.iter().for_each(|recent| recent.insert(key.clone(), found.clone()));
        Ok(found)
    }

    async fn load_afresh(&self, wanted: &TableName, purpose: Purpose, notify: &Notify) -> Result<(TableName, Entry)> {
        let started = Instant::now();
        let levels = wanted.namespace.0.iter().map(|level| self.spelling(level));
        let likely = Namespace(levels.collect()).table(self.spelling(&wanted.name));
        let (name, entry) = match self.load_exactly(&likely, purpose, notify).await {
            Ok(Some(entry)) => (likely, Some(entry)),
            Err(error)
                if started.elapsed() > QUICK_FAILURE || likely.to_string() == likely.to_string().to_lowercase() =>
            {
                return Err(error);
            }
            // Some catalogs answer a name in capitals with an error, not with "no such table".
            first => match (self.find_table(wanted, Detail::Names, notify).await, first) {
                (Ok((name, _)), _) if name != likely => {
                    (name.clone(), self.load_exactly(&name, purpose, notify).await?)
                }
                (Err(error), _) if error.kind == ErrorKind::NotFound => return Err(error),
                (_, Err(error)) | (Err(error), _) => return Err(error),
                (Ok((name, _)), Ok(_)) => (name, None),
            },
        };
        let entry = entry.ok_or_else(|| Error::not_found(format!("table {}.{name} not found", self.name())))?;
        Ok((name, entry))
    }
}
