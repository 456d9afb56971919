//! The catalogs that a session sees, and how the parts of a name divide among catalog, schema and table.

use std::sync::Arc;

use lakemoor_catalog::{Detail, ListedTable};
use lakemoor_core::{Error, Namespace, Result, TableName, names};
use lakemoor_registry::{NamedCatalog, Origin};

use crate::Session;
use crate::listing::Listing;
use crate::scratch::SCRATCH_SCHEMA;
use crate::system::{SYSTEM_SCHEMA, SYSTEM_TABLES};

pub(crate) const INFORMATION_SCHEMA: &str = "information_schema";

#[derive(Clone)]
pub(crate) enum Mounted {
    External(Arc<NamedCatalog>),
    System,
    Scratch,
}

impl Mounted {
    pub fn name(&self) -> &str {
        match self {
            Self::External(catalog) => catalog.name(),
            Self::System => "system",
            Self::Scratch => "datafusion",
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::External(catalog) => catalog.definition.kind.name(),
            Self::System => "system",
            Self::Scratch => "memory",
        }
    }

    /// Where a table is looked for if only its catalog is named.
    pub fn default_namespace(&self) -> Namespace {
        Namespace::parse(match self {
            Self::External(_) => "default",
            Self::System => SYSTEM_SCHEMA,
            Self::Scratch => SCRATCH_SCHEMA,
        })
    }
}

fn namespace_of(parts: &[String]) -> Namespace {
    Namespace::parse(&parts.join("."))
}

impl Session {
    pub(crate) fn catalogs(&self) -> Vec<Mounted> {
        let (mut shared, state) = (self.user().catalogs(), self.state.lock());
        let own = || state.attached.iter().chain(state.discovered.iter().map(|found| &found.catalog));
        // A name must not change its meaning in a session because someone registers a catalog.
        shared.retain(|shared| shared.origin != Origin::Registered || own().all(|own| own.id() != shared.id()));
        let external = shared.into_iter().chain(own().cloned()).map(Mounted::External);
        [Mounted::System, Mounted::Scratch].into_iter().chain(external).collect()
    }

    pub(crate) fn find_catalog(&self, name: &str) -> Result<Option<Mounted>> {
        let catalogs = self.catalogs();
        let by_id = || catalogs.iter().find(|catalog| names::catalog_id(catalog.name()) == names::catalog_id(name));
        Ok(names::find("catalog", name, &catalogs, |catalog| catalog.name())?.or_else(by_id).cloned())
    }

    pub(crate) fn catalog(&self, name: &str) -> Result<Mounted> {
        self.find_catalog(name)?.ok_or_else(|| {
            Error::not_found(format!("unknown catalog \"{name}\""))
                .suggest(name, self.catalogs().iter().map(Mounted::name))
                .hint("SHOW CATALOGS lists them.")
        })
    }

    /// Like [`Self::catalog`], but an unknown name may be discovered.
    pub(crate) async fn reach_catalog(&self, name: &str) -> Result<Mounted> {
        self.discover(name, None).await?;
        self.catalog(name)
    }

    pub fn catalog_names(&self) -> Vec<String> {
        self.catalogs().iter().map(|catalog| catalog.name().to_owned()).collect()
    }

    pub(crate) fn current(&self) -> Result<(Mounted, Namespace)> {
        let (catalog, namespace) = {
            let state = self.state.lock();
            (state.catalog.clone(), state.namespace.clone())
        };
        Ok((self.catalog(&catalog)?, namespace))
    }

    /// Splits a schema's name. With several parts, the first is its catalog.
    pub(crate) async fn locate_schema(&self, parts: &[String]) -> Result<(Mounted, Namespace)> {
        match parts {
            [] => self.current(),
            [_] => Ok((self.current()?.0, namespace_of(parts))),
            [catalog, levels @ ..] => Ok((self.reach_catalog(catalog).await?, namespace_of(levels))),
        }
    }

    /// Like [`Self::locate_schema`], but a lone name that is no schema of the current catalog may be a catalog.
    /// The namespace is then `None`.
    pub(crate) async fn locate_schema_or_catalog(&self, parts: &[String]) -> Result<(Mounted, Option<Namespace>)> {
        let located = self.locate_schema(parts).await;
        if let [name] = parts
            && let Some(catalog) = self.find_catalog(name)?
        {
            let Ok((current, namespace)) = &located else { return Ok((catalog, None)) };
            let is_own = matches!(catalog, Mounted::External(_));
            // The current catalog's outage, or its deletion, must not cut the way to another.
            if !is_own || Listing::from(current.clone()).find_namespace(self, namespace).await.is_err() {
                return Ok((catalog, None));
            }
        }
        located.map(|(current, namespace)| (current, Some(namespace)))
    }

    /// Splits a table's name. Schema and table are still as they were typed.
    pub(crate) async fn locate_table(&self, parts: &[String]) -> Result<(Mounted, TableName)> {
        let Some((table, schema)) = parts.split_last() else { return Err(Error::invalid("a table needs a name")) };
        if schema.is_empty() && self.scratch_table(table).is_ok() {
            return Ok((Mounted::Scratch, Mounted::Scratch.default_namespace().table(table)));
        }
        let (catalog, namespace) = match schema {
            [catalog, levels @ ..] if !levels.is_empty() => {
                let without_suffix = table.split('$').next().unwrap_or(table);
                self.discover(catalog, Some(namespace_of(levels).table(without_suffix))).await?;
                (self.catalog(catalog)?, Some(namespace_of(levels)))
            }
            _ => self.locate_schema_or_catalog(schema).await?,
        };
        let namespace = namespace.unwrap_or_else(|| catalog.default_namespace());
        let namespace = if matches!(catalog, Mounted::External(_)) {
            namespace
        } else {
            self.find_namespace(&catalog, &namespace).await?
        };
        Ok((catalog, namespace.table(table)))
    }

    /// This and [`Self::tables`] ask the catalog itself, as a change must. Listings go through [`Listing`].
    pub(crate) async fn find_namespace(&self, catalog: &Mounted, wanted: &Namespace) -> Result<Namespace> {
        match catalog {
            Mounted::External(catalog) => catalog.find_namespace(wanted, &self.notify).await,
            _ if names::same_ignoring_case(&wanted.to_string(), &catalog.default_namespace().to_string()) => {
                Ok(catalog.default_namespace())
            }
            _ => Err(Error::not_found(format!("schema {}.{wanted} not found", catalog.name()))
                .hint(format!("Its only schema is {}.", catalog.default_namespace()))),
        }
    }

    /// `namespace` is exact.
    pub(crate) async fn tables(
        &self,
        catalog: &Mounted,
        namespace: &Namespace,
        detail: Detail,
    ) -> Result<Vec<ListedTable>> {
        let names = match catalog {
            Mounted::External(catalog) => return catalog.tables(namespace, detail, &self.notify).await,
            Mounted::System => SYSTEM_TABLES.map(str::to_owned).to_vec(),
            Mounted::Scratch => self.state.lock().scratch.keys().cloned().collect(),
        };
        Ok(names.into_iter().map(|name| ListedTable::new(name, None)).collect())
    }
}
