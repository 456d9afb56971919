//! What one caller has of the engine, across their sessions.

use std::sync::{Arc, Weak};

use lakemoor_core::{Caller, Guard, Notify};
use lakemoor_registry::{NamedCatalog, PathStorage, Secret};
use parking_lot::Mutex;

use crate::query_log::QueryLog;
use crate::{Engine, Session};

pub struct User {
    pub caller: Caller,
    pub(crate) engine: Arc<Engine>,
    /// For whatever they name themselves: attachments, table functions and `COPY`.
    pub(crate) guard: Guard,
    /// Their own connections to the shared catalogs with `session_bearer`, each after the catalog that it stands for.
    connections: Mutex<Vec<(Weak<NamedCatalog>, Arc<NamedCatalog>)>>,
    /// The shared ones that they may use.
    pub(crate) secrets: Vec<Arc<Secret>>,
    /// Serves the paths that no secret covers.
    pub(crate) default_storage: PathStorage,
    pub(crate) queries: Arc<QueryLog>,
}

impl Engine {
    /// Connects to nothing. Keep the result for as long as the login lasts, since it holds connections and caches.
    pub fn admit(self: &Arc<Self>, caller: Caller) -> Arc<User> {
        let secrets = self.secrets.iter().filter(|secret| secret.serves(&caller));
        Arc::new(User {
            engine: self.clone(),
            guard: Guard::of(&caller, &self.allowances),
            connections: Mutex::default(),
            secrets: secrets.map(|secret| Arc::new(Secret::clone(secret))).collect(),
            default_storage: if caller.is_admin() { self.default_storage.clone() } else { PathStorage::default() },
            queries: self.query_log(&caller.name),
            caller,
        })
    }

    fn query_log(&self, user: &str) -> Arc<QueryLog> {
        let mut logs = self.query_logs.lock();
        logs.retain(|_, log| log.strong_count() > 0);
        let log = logs.get(user).and_then(Weak::upgrade).unwrap_or_default();
        logs.insert(user.to_owned(), Arc::downgrade(&log));
        log
    }
}

impl User {
    /// The shared ones, as they are now.
    pub(crate) fn catalogs(&self) -> Vec<Arc<NamedCatalog>> {
        let mut connections = self.connections.lock();
        connections.retain(|(shared, _)| shared.strong_count() > 0);
        let own = |shared: &Arc<NamedCatalog>| {
            if !shared.definition.uses_session_bearer() {
                return shared.clone();
            } else if let Some((_, own)) = connections.iter().find(|(other, _)| other.as_ptr() == Arc::as_ptr(shared)) {
                return own.clone();
            }
            let own =
                NamedCatalog::new(shared.definition.as_caller(&self.caller), shared.origin, self.engine.cache.clone());
            connections.push_mut((Arc::downgrade(shared), Arc::new(own))).1.clone()
        };
        self.engine.registry.catalogs().iter().map(own).collect()
    }

    /// `notify` receives the session's notices as they arise.
    pub fn session(self: &Arc<Self>, notify: Notify) -> Arc<Session> {
        Arc::new(Session::new(self.clone(), notify))
    }
}
