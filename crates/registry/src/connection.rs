//! A catalog as sessions use it: connected on first use, limited to its schemas, and with names matched.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use lakemoor_catalog::{Catalog, Purpose, TableEntry};
use lakemoor_core::{Error, ErrorKind, Namespace, Notify, Result, TableName, names};
use lakemoor_storage::MetadataCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::CatalogDefinition;

const CONCURRENT_LISTINGS: usize = 16;
const MAX_NAMESPACE_DEPTH: usize = 16;
const RECENT_TABLES: u64 = 4096;
/// A load that took longer to fail met an outage, and a listing would only double the wait.
const QUICK_FAILURE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `home`, which always has the schema `default`.
    BuiltIn,
    Config,
    Attached,
}

pub struct NamedCatalog {
    pub definition: CatalogDefinition,
    pub origin: Origin,
    cache: MetadataCache,
    client: OnceCell<Arc<dyn Catalog>>,
    /// Whether it answered when it was last used.
    is_reachable: Mutex<Option<bool>>,
    /// By the name as it was asked for. It is there only with `max_staleness`.
    recent: Option<moka::sync::Cache<(TableName, Purpose), (TableName, TableEntry)>>,
}

impl NamedCatalog {
    pub fn new(definition: CatalogDefinition, origin: Origin, cache: MetadataCache) -> Self {
        let staleness = definition.options.duration("max_staleness").filter(|staleness| !staleness.is_zero());
        let recent = staleness.map(|staleness| {
            let a_year = Duration::from_secs(365 * 86_400);
            moka::sync::Cache::builder().max_capacity(RECENT_TABLES).time_to_live(staleness.min(a_year)).build()
        });
        Self { definition, origin, cache, client: OnceCell::new(), is_reachable: Mutex::default(), recent }
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn status(&self) -> &'static str {
        match *self.is_reachable.lock() {
            None => "not connected",
            Some(true) => "ready",
            Some(false) => "error",
        }
    }

    async fn call<'a, T>(
        &'a self,
        notify: &Notify,
        request: impl FnOnce(&'a dyn Catalog) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        let connect = async || {
            let client = self.definition.connect(&self.cache, notify).await?;
            let default = Namespace::parse("default");
            if self.origin == Origin::BuiltIn && client.tables(&default).await?.is_none() {
                client
                    .create_namespace(&default, None)
                    .await
                    .or_else(|error| if error.kind == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
            }
            Ok(client)
        };
        let outcome = match self.client.get_or_try_init(connect).await {
            Ok(client) => request(&**client).await,
            Err(error) => Err(error),
        };
        let is_outage = outcome
            .as_ref()
            .is_err_and(|error: &Error| matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unauthenticated));
        *self.is_reachable.lock() = Some(self.client.initialized() && !is_outage);
        outcome
    }

    /// The client, for changing something in `namespace`. Call [`NamedCatalog::forget_recent`] afterwards.
    pub async fn writer(&self, namespace: &Namespace, notify: &Notify) -> Result<&dyn Catalog> {
        if self.definition.is_read_only() {
            return Err(Error::new(ErrorKind::Denied, format!("catalog {} is read-only", self.name()))
                .hint("Attach it without READ_ONLY."));
        } else if !self.exposes(namespace) {
            return Err(Error::new(
                ErrorKind::Denied,
                format!("catalog {} does not expose the schema {namespace}", self.name()),
            )
            .hint("Add it to SCHEMAS."));
        }
        self.forget_recent();
        self.call(notify, |client| Box::pin(async move { Ok(client) })).await
    }

    pub fn forget_recent(&self) {
        self.recent.iter().for_each(moka::sync::Cache::invalidate_all);
    }

    fn exposes(&self, namespace: &Namespace) -> bool {
        let name = namespace.to_string().to_lowercase();
        let covers = |listed: &String| {
            name.strip_prefix(&listed.to_lowercase()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.definition.options.list("schemas").is_none_or(|listed| listed.iter().any(covers))
    }

    /// One level, whether exposed or not.
    pub async fn child_namespaces(&self, parent: Option<&Namespace>, notify: &Notify) -> Result<Vec<Namespace>> {
        let listed = self.call(notify, |client| client.namespaces(parent)).await;
        listed.map_err(|error| error.context(format!("Failed to list namespaces of catalog {}", self.name())))
    }

    /// Every exposed namespace, at every depth, in order.
    pub async fn namespaces(&self, notify: &Notify) -> Result<Vec<Namespace>> {
        let mut all = Vec::new();
        let mut level = self.child_namespaces(None, notify).await?;
        for _ in 0..MAX_NAMESPACE_DEPTH {
            let below = level.iter().map(async |parent| match self.child_namespaces(Some(parent), notify).await {
                // A catalog with a single level rejects the question.
                Err(error) if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Unsupported) => Ok(Vec::new()),
                Err(error) if error.kind == ErrorKind::Denied => {
                    notify(format!("schemas within {}.{parent} are left out: {}", self.name(), error.message));
                    Ok(Vec::new())
                }
                listed => listed,
            });
            let below = stream::iter(below.collect::<Vec<_>>()).buffered(CONCURRENT_LISTINGS).try_concat().await?;
            all.extend(std::mem::replace(&mut level, below));
        }
        if let Some(deep) = level.first() {
            return Err(Error::unsupported(format!(
                "schema {}.{deep} is nested more than {MAX_NAMESPACE_DEPTH} deep",
                self.name()
            )));
        }
        all.retain(|namespace| self.exposes(namespace));
        all.sort();
        Ok(all)
    }

    /// Applies the name-matching rule level by level. A level may itself hold a dot.
    pub async fn find_namespace(&self, wanted: &Namespace, notify: &Notify) -> Result<Namespace> {
        let missing = || Error::not_found(format!("schema {}.{wanted} not found", self.name()));
        let (mut found, mut rest) = (None, &wanted.0[..]);
        while !rest.is_empty() {
            let children = self.child_namespaces(found.as_ref(), notify).await?;
            let last = |child: &&Namespace| child.0.last().cloned().unwrap_or_default();
            let mut matches = (1..=rest.len()).filter_map(|levels| {
                Some((levels, names::find("schema", &rest[..levels].join("."), &children, last).transpose()?))
            });
            let Some((levels, child)) = matches.next() else {
                let near = children.iter().filter(|child| self.exposes(child)).map(|child| last(&child));
                return Err(missing()
                    .suggest(&rest[0], near)
                    .hint(format!("SHOW SCHEMAS FROM {} lists them.", self.name())));
            };
            (found, rest) = (Some(child?.clone()), &rest[levels..]);
        }
        found.filter(|found| self.exposes(found)).ok_or_else(missing)
    }

    /// `namespace` is exact.
    pub async fn tables(&self, namespace: &Namespace, notify: &Notify) -> Result<Vec<String>> {
        let listed = self.call(notify, |client| client.tables(namespace)).await;
        let mut tables = listed
            .map_err(|error| error.context(format!("cannot list the tables of {}.{namespace}", self.name())))?
            .unwrap_or_default();
        tables.sort();
        Ok(tables)
    }

    /// Matches the name against listings, without loading the table.
    pub async fn find_table(&self, wanted: &TableName, notify: &Notify) -> Result<TableName> {
        let missing = format!("table {}.{wanted} not found", self.name());
        let namespace = self
            .find_namespace(&wanted.namespace, notify)
            .await
            .map_err(|error| if error.kind == ErrorKind::NotFound { error.context(&missing) } else { error })?;
        let tables = self.tables(&namespace, notify).await?;
        match names::find("table", &wanted.name, &tables, |table| *table)? {
            Some(table) => Ok(namespace.table(table)),
            None => Err(Error::not_found(missing)
                .suggest(&wanted.name, &tables)
                .hint(format!("SHOW TABLES FROM {}.{namespace} lists them.", self.name()))),
        }
    }

    /// `name` is exact.
    pub async fn load_exactly(
        &self,
        name: &TableName,
        purpose: Purpose,
        notify: &Notify,
    ) -> Result<Option<TableEntry>> {
        if !self.exposes(&name.namespace) {
            return Ok(None);
        }
        self.call(notify, |client| client.load(name, purpose))
            .await
            .map_err(|error| error.context(format!("cannot load table {}.{name}", self.name())))
    }

    /// Loads a table and returns its exact name. An exact match takes one request and no listing.
    pub async fn load(&self, wanted: &TableName, purpose: Purpose, notify: &Notify) -> Result<(TableName, TableEntry)> {
        let key = (wanted.clone(), purpose);
        if let Some(found) = self.recent.as_ref().and_then(|recent| recent.get(&key)) {
            return Ok(found);
        }
        let started = Instant::now();
        let (name, entry) = match self.load_exactly(wanted, purpose, notify).await {
            Ok(Some(entry)) => (wanted.clone(), Some(entry)),
            Err(error)
                if started.elapsed() > QUICK_FAILURE || wanted.to_string() == wanted.to_string().to_lowercase() =>
            {
                return Err(error);
            }
            // Some catalogs answer a name in capitals with an error, not with "no such table".
            first => match (self.find_table(wanted, notify).await, first) {
                (Ok(name), _) if name != *wanted => (name.clone(), self.load_exactly(&name, purpose, notify).await?),
                (Err(error), _) if error.kind == ErrorKind::NotFound => return Err(error),
                (_, Err(error)) | (Err(error), _) => return Err(error),
                (Ok(name), Ok(_)) => (name, None),
            },
        };
        let entry = entry.ok_or_else(|| Error::not_found(format!("table {}.{name} not found", self.name())))?;
        self.recent.iter().for_each(|recent| recent.insert(key.clone(), (name.clone(), entry.clone())));
        Ok((name, entry))
    }
}
