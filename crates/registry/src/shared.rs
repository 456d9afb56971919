//! The catalogs that every session has, and the changes that administrators make to them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use lakemoor_core::options::Options;
use lakemoor_core::{Caller, Error, ErrorKind, Journal, Namespace, Notify, Result, names};
use lakemoor_storage::MetadataCache;
use parking_lot::{Mutex, RwLock};

use crate::registration::{Json, Registration};
use crate::state::{Key, Memory, Row, Shelf, Store};
use crate::upkeep::{Upkeep, log_if_failed};
use crate::{
    CatalogDefinition, CatalogKind, Config, Describe, NamedCatalog, Origin, Run, Secret, Snapshot, Tested, Trigger,
};

/// A reply waits this long for the refresh that follows a change, so that a small catalog comes back ready.
const SHORT_REFRESH: Duration = Duration::from_secs(2);
/// A change of schemas needs no test, so it does not wait for a catalog that is down.
const LISTING_TIME: Duration = Duration::from_secs(5);

pub struct RegistryOptions {
    pub home: PathBuf,
    pub configured: Vec<CatalogDefinition>,
    pub secrets: Vec<Arc<Secret>>,
    pub cache: MetadataCache,
    pub describe: Describe,
    /// A server takes charge of the state. A shell only reads which catalogs are registered.
    pub is_server: bool,
}

pub struct Registry {
    options: RegistryOptions,
    key: Key,
    /// Or why this process cannot change the state.
    store: Result<Arc<Store>>,
    catalogs: RwLock<Arc<[Arc<NamedCatalog>]>>,
    changing: Mutex<()>,
}

/// Why a catalog was not saved.
#[derive(Debug)]
pub enum Rejection {
    FailedTest(Error),
    Other(Error),
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

fn silent() -> Notify {
    Arc::new(drop)
}

impl Registry {
    /// Connects to nothing.
    pub fn open(mut options: RegistryOptions) -> Result<Arc<Self>> {
        let claim =
            if options.is_server { Store::claim(&options.home) } else { Err(Error::unsupported("this is no server")) };
        let refusal = claim.as_ref().err().cloned();
        let file = Store::open(&options.home, claim.ok())?;
        let (mut rows, configured) =
            (file.as_ref().map_or(Ok(Vec::new()), Store::rows)?, std::mem::take(&mut options.configured));
        let store = refusal.map_or_else(|| file.ok_or_else(|| Error::internal("the state was not made")), Err);
        if let (Err(error), true) = (&store, options.is_server) {
            tracing::warn!(%error, "catalogs cannot be registered or changed on this server");
        }
        if store.is_err() {
            rows.iter_mut().for_each(|(shelf, _)| *shelf = Shelf::default());
        }
        let (key, catalogs, changing) = (Key::of(&options.home)?, RwLock::default(), Mutex::default());
        let registry = Self { options, key, store, catalogs, changing };

        let (registered, mut remembered): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(_, row)| row.is_registered);
        let registered =
            registered.into_iter().map(|(shelf, row)| registry.restore(shelf, &row)).collect::<Result<Vec<_>>>()?;
        let taken = |definition: &&CatalogDefinition| {
            registered.iter().any(|other| other.id() == names::catalog_id(&definition.name))
        };
        if let Some(definition) = configured.iter().find(taken) {
            return Err(Error::already_exists(format!(
                "catalog \"{}\" is in the configuration file, and one is registered under that name",
                definition.name
            ))
            .hint("Rename it in the file. Once the server runs, the registered one can be deleted."));
        }
        let mut all = vec![registry.home_catalog()?];
        for definition in configured {
            all.push(registry.configure(definition, &mut remembered)?);
        }
        remembered.iter().try_for_each(|(shelf, _)| shelf.remove())?;
        *registry.catalogs.write() = all.into_iter().chain(registered).collect();
        Ok(Arc::new(registry))
    }

    fn home_catalog(&self) -> Result<Arc<NamedCatalog>> {
        let folder = self.options.home.join("home");
        let home = CatalogDefinition::new(
            "home".into(),
            CatalogKind::Sqlite,
            &folder.to_string_lossy(),
            Options::default(),
            None,
            None,
        )?;
        Ok(Arc::new(NamedCatalog::new(home, Origin::BuiltIn, self.options.cache.clone())))
    }

    /// It takes its row out of `remembered`, and keeps its snapshot if its settings are still the same.
    fn configure(
        &self,
        definition: CatalogDefinition,
        remembered: &mut Vec<(Shelf, Row)>,
    ) -> Result<Arc<NamedCatalog>> {
        let shown = Registration::describing(&definition);
        let row = Row { is_registered: false, ..shown.to_row(&self.key)? };
        let digest = definition.credentials_digest(&shown).filter(|_| self.store.is_ok());
        let stored_digest = |old: &Row| Some(self.key.open(old.credentials.as_ref()?, &old.settings).ok()?.to_vec());
        let stored = remembered.extract_if(.., |(_, old)| old.id == row.id).next();
        let shelf = match stored {
            Some((shelf, old)) if old.settings == row.settings && stored_digest(&old) == digest.map(Vec::from) => shelf,
            outdated => {
                outdated.iter().try_for_each(|(shelf, _)| shelf.remove())?;
                // Encrypted, since a plain digest would let a password be guessed.
                let credentials = digest.map(|digest| self.key.seal(&digest, &row.settings)).transpose()?;
                self.store.as_ref().map_or(Ok(Shelf::default()), |store| store.add(&Row { credentials, ..row }))?
            }
        };
        self.resume(definition, Origin::Config, shown, shelf)
    }

    /// One that cannot be used is kept, and says why when it is asked.
    fn restore(&self, shelf: Shelf, row: &Row) -> Result<Arc<NamedCatalog>> {
        let mut registration = Registration::from_row(row)?;
        let definition = match registration.decrypt(row, &self.key).and_then(|()| self.define(&registration)) {
            Ok(definition) => definition,
            Err(error) => CatalogDefinition::unusable(&registration, error)?,
        };
        self.resume(definition, Origin::Registered, registration, shelf)
    }

    fn resume(
        &self,
        definition: CatalogDefinition,
        origin: Origin,
        registration: Registration,
        shelf: Shelf,
    ) -> Result<Arc<NamedCatalog>> {
        let memory = shelf.load()?;
        let last = memory
            .runs
            .iter()
            .find(|run| run.trigger == Trigger::Scheduled || origin == Origin::Registered && run.schemas.is_none());
        let next_at = definition.schedule.as_ref().and_then(|schedule| match last {
            Some(last) => schedule.next_after(last.started_at.min(Utc::now())),
            None => Some(Utc::now()),
        });
        let upkeep = Upkeep::new(registration, shelf, memory, next_at, self.options.describe, Journal::default());
        Ok(self.mount(definition, origin, Arc::new(upkeep)))
    }

    fn mount(&self, definition: CatalogDefinition, origin: Origin, upkeep: Arc<Upkeep>) -> Arc<NamedCatalog> {
        Arc::new(NamedCatalog::new(definition, origin, self.options.cache.clone()).kept_by(Some(upkeep)))
    }

    fn define(&self, registration: &Registration) -> Result<CatalogDefinition> {
        registration.define(&self.options.secrets, &self.options.home)
    }

    /// With `home`.
    pub fn catalogs(&self) -> Arc<[Arc<NamedCatalog>]> {
        self.catalogs.read().clone()
    }

    /// A registered or a configured one.
    pub fn find(&self, id: &str) -> Result<Arc<NamedCatalog>> {
        let all = self.catalogs();
        let managed = || all.iter().filter(|catalog| catalog.origin != Origin::BuiltIn);
        managed().find(|catalog| catalog.id() == names::catalog_id(id)).cloned().ok_or_else(|| {
            Error::not_found(format!("unknown catalog \"{id}\"")).suggest(id, managed().map(|catalog| catalog.id()))
        })
    }

    /// Call it at least once a second. The clock is an argument, so that tests can turn it.
    pub fn start_due_refreshes(&self, now: DateTime<Utc>) {
        for catalog in self.catalogs().iter() {
            catalog.upkeep.iter().for_each(|upkeep| log_if_failed(upkeep.start_if_due(catalog, now)));
        }
    }

    /// Tests a new catalog, or an existing one with `changes`. It finds all schemas, whichever are chosen.
    pub async fn test(&self, existing: Option<&NamedCatalog>, changes: &Json, caller: &Caller) -> Result<Tested> {
        let definition = match existing {
            Some(catalog) if changes.is_empty() => catalog.definition.clone(),
            Some(catalog) => self.define(&editable(catalog)?.registration.changed_by(changes)?)?,
            None => {
                let mut registration = Registration::default().changed_by(changes)?;
                registration.name =
                    Some(registration.name).filter(|name| !name.is_empty()).unwrap_or("under test".into());
                self.define(&registration)?
            }
        };
        Ok(self.trial(definition.exposing_all(), caller).test(&silent()).await)
    }

    fn trial(&self, definition: CatalogDefinition, caller: &Caller) -> NamedCatalog {
        let definition = if definition.uses_session_bearer() { definition.as_caller(caller) } else { definition };
        NamedCatalog::new(definition, Origin::Registered, self.options.cache.clone())
    }

    pub async fn create(self: &Arc<Self>, fields: &Json, caller: &Caller) -> Result<Arc<NamedCatalog>, Rejection> {
        self.save(None, Registration::default().changed_by(fields)?, caller).await
    }

    pub async fn edit(
        self: &Arc<Self>,
        old: Arc<NamedCatalog>,
        changes: &Json,
        caller: &Caller,
    ) -> Result<Arc<NamedCatalog>, Rejection> {
        let registration = editable(&old)?.registration.changed_by(changes)?;
        self.save(Some(old), registration, caller).await
    }

    async fn save(
        self: &Arc<Self>,
        old: Option<Arc<NamedCatalog>>,
        new: Registration,
        caller: &Caller,
    ) -> Result<Arc<NamedCatalog>, Rejection> {
        self.store.clone()?;
        new.check_name()?;
        let definition = self.define(&new)?;
        self.check_free(old.as_ref(), &new)?;
        let before = old.as_ref().and_then(|old| Some(&old.upkeep.as_ref()?.registration));
        let (trial, notify) = (self.trial(definition.clone(), caller), silent());
        let schemas = match before.filter(|before| before.connects_like(&new)) {
            None => Some(trial.test(&notify).await.passed().map_err(Rejection::FailedTest)?),
            Some(before) if before.schemas == new.schemas => None,
            Some(_) => tokio::time::timeout(LISTING_TIME, trial.namespaces(&notify)).await.ok().and_then(Result::ok),
        };
        let known = before.and_then(|before| before.schemas.as_deref()).unwrap_or_default();
        if let Some(listed) = &schemas {
            let scheduled = definition
                .schedule
                .iter()
                .filter(|_| old.is_none())
                .flat_map(|schedule| schedule.schemas.iter().flatten());
            let chosen = new.schemas.iter().flatten().filter(|name| !known.contains(name));
            chosen.chain(scheduled).try_for_each(|name| check_listed(name, listed))?;
        }
        let (registry, user) = (self.clone(), caller.name.clone());
        // Once begun, it ends even if the caller goes away, so that the file and the sessions agree.
        let saving = tokio::task::spawn_blocking(move || registry.commit(old, new, definition, schemas, &user));
        let (catalog, run) = saving.await.map_err(Error::internal)??;
        if let Some((upkeep, run)) = catalog.upkeep.as_ref().zip(run) {
            tokio::time::timeout(SHORT_REFRESH, upkeep.outcome_of(run)).await.ok();
        }
        Ok(catalog)
    }

    /// Whether `old` is still the current catalog, and no other has the id of `new`.
    fn check_free(&self, old: Option<&Arc<NamedCatalog>>, new: &Registration) -> Result<()> {
        let (all, id) = (self.catalogs(), new.id());
        let others = all.iter().filter(|catalog| old.is_none_or(|old| !Arc::ptr_eq(old, catalog)));
        if old.is_some() && others.clone().count() == all.len() {
            return Err(Error::new(ErrorKind::Conflict, "the catalog was changed or deleted meanwhile")
                .hint("Look at it again."));
        }
        match others
            .map(|other| other.name())
            .chain(Config::BUILT_IN_CATALOGS)
            .find(|name| names::catalog_id(name) == id)
        {
            Some(other) => Err(Error::already_exists(format!("the id \"{id}\" is taken by the catalog \"{other}\""))
                .hint("Choose another name.")),
            None => Ok(()),
        }
    }

    /// `listed` are the schemas that it exposes, if it has been asked. Returns the id of the refresh that follows, if one does.
    fn commit(
        &self,
        old: Option<Arc<NamedCatalog>>,
        new: Registration,
        definition: CatalogDefinition,
        listed: Option<Vec<Namespace>>,
        user: &str,
    ) -> Result<(Arc<NamedCatalog>, Option<u32>)> {
        let _alone = self.changing.lock();
        self.check_free(old.as_ref(), &new)?;
        let row = new.to_row(&self.key)?;
        let next_at = definition.schedule.as_ref().and_then(|schedule| schedule.next_after(Utc::now()));
        let upkeep_of = |shelf, memory, journal| {
            Arc::new(Upkeep::new(new.clone(), shelf, memory, next_at, self.options.describe, journal))
        };
        let (upkeep, trigger) = match &old {
            None => (
                upkeep_of(self.store.clone()?.add(&row)?, Memory::default(), Journal::default()),
                Some(Trigger::Create),
            ),
            Some(old) => {
                let before = editable(old)?;
                let (keeps_connection, keeps_schemas) =
                    (before.registration.connects_like(&new), before.registration.schemas == new.schemas);
                let gains_a_schedule = definition.bridges_outages() && !old.definition.bridges_outages();
                before.retire(|shelf, mut memory, was_running| {
                    let older = memory.snapshot.take();
                    let kept = older.clone().filter(|_| keeps_connection);
                    memory.snapshot = kept
                        .map(|kept| if keeps_schemas { kept } else { Arc::new(narrowed(&kept, &definition, listed)) });
                    shelf.replace(&row, older.as_deref(), &memory)?;
                    let (upkeep, is_same) =
                        (upkeep_of(shelf.clone(), memory, before.journal.clone()), keeps_connection && keeps_schemas);
                    let trigger = (was_running || gains_a_schedule || !is_same).then_some(Trigger::Edit);
                    Ok(((upkeep.clone(), trigger), is_same.then_some(upkeep)))
                })?
            }
        };
        let catalog = self.mount(definition, Origin::Registered, upkeep);
        audit(user, if old.is_some() { "edit_catalog" } else { "create_catalog" }, &catalog);
        let run = catalog
            .upkeep
            .as_ref()
            .zip(trigger)
            .map(|(upkeep, trigger)| upkeep.request(&catalog, Run::new(trigger, Some(user), None), Utc::now()));
        self.publish(old.as_ref(), Some(catalog.clone()));
        Ok((catalog, run.transpose()?))
    }

    pub async fn delete(self: &Arc<Self>, catalog: Arc<NamedCatalog>, caller: &Caller) -> Result<()> {
        self.store.clone()?;
        let (registry, user) = (self.clone(), caller.name.clone());
        let deleting = tokio::task::spawn_blocking(move || {
            let (_alone, upkeep) = (registry.changing.lock(), editable(&catalog)?);
            registry.check_free(Some(&catalog), &upkeep.registration)?;
            upkeep.retire(|shelf, _, _| Ok((shelf.remove()?, None)))?;
            registry.publish(Some(&catalog), None);
            audit(&user, "delete_catalog", &catalog);
            Ok(())
        });
        deleting.await.map_err(Error::internal)?
    }

    fn publish(&self, old: Option<&Arc<NamedCatalog>>, new: Option<Arc<NamedCatalog>>) {
        let mut all = self.catalogs.write();
        *all =
            all.iter().filter(|catalog| old.is_none_or(|old| !Arc::ptr_eq(old, catalog))).cloned().chain(new).collect();
    }
}

pub(crate) fn audit(user: &str, action: &str, catalog: &NamedCatalog) {
    tracing::info!(target: "audit", user, action, catalog = catalog.name());
}

fn editable(catalog: &NamedCatalog) -> Result<&Upkeep> {
    catalog.upkeep.as_deref().filter(|_| catalog.origin == Origin::Registered).ok_or_else(|| {
        Error::new(ErrorKind::Conflict, format!("catalog {} comes from the configuration file", catalog.name()))
            .hint("Change it there, and restart the server.")
    })
}

fn check_listed(name: &str, listed: &[Namespace]) -> Result<()> {
    let missing = || {
        Error::invalid(format!("\"schemas\" names {name}, which the catalog does not have"))
            .hint("The connection test lists its schemas.")
    };
    names::find("schema", name, listed, ToString::to_string)?.map(drop).ok_or_else(missing)
}

/// Without the schemas that are no longer exposed. Those that are new are listed live until the next refresh.
fn narrowed(snapshot: &Snapshot, definition: &CatalogDefinition, listed: Option<Vec<Namespace>>) -> Snapshot {
    let exposed = listed
        .unwrap_or_else(|| snapshot.namespaces().filter(|name| definition.surely_exposes(name)).cloned().collect());
    let schemas = exposed.into_iter().map(|name| (snapshot.schemas.get(&name).cloned().flatten(), name));
    Snapshot { listed_at: snapshot.listed_at, schemas: schemas.map(|(known, name)| (name, known)).collect() }
}
