//! What one caller has of the engine, across their sessions.

use std::sync::Arc;

use lakemoor_core::{Caller, Guard, Notify};
use lakemoor_registry::{NamedCatalog, PathStorage, Secret};

use crate::query_log::QueryLog;
use crate::{Engine, Session};

pub struct User {
    pub caller: Caller,
    pub(crate) engine: Arc<Engine>,
    /// For whatever they name themselves: attachments, table functions and `COPY`.
    pub(crate) guard: Guard,
    /// The shared ones. One with `session_bearer` is their own connection to it.
    pub(crate) catalogs: Vec<Arc<NamedCatalog>>,
    /// The shared ones that they may use.
    pub(crate) secrets: Vec<Arc<Secret>>,
    /// Serves the paths that no secret covers.
    pub(crate) default_storage: PathStorage,
    pub(crate) queries: Arc<QueryLog>,
}

impl Engine {
    /// Connects to nothing. Keep the result for as long as the login lasts, since it holds connections and caches.
    pub fn admit(self: &Arc<Self>, caller: Caller) -> Arc<User> {
        let own = |shared: &Arc<NamedCatalog>| match shared.definition.uses_session_bearer() {
            true => {
                Arc::new(NamedCatalog::new(shared.definition.as_caller(&caller), shared.origin, self.cache.clone()))
            }
            false => shared.clone(),
        };
        let secrets = self.secrets.iter().filter(|secret| secret.serves(&caller));
        Arc::new(User {
            engine: self.clone(),
            guard: Guard::of(&caller, &self.allowances),
            catalogs: self.catalogs.iter().map(own).collect(),
            secrets: secrets.map(|secret| Arc::new(Secret::clone(secret))).collect(),
            default_storage: if caller.is_admin() { self.default_storage.clone() } else { PathStorage::default() },
            queries: self.query_log(&caller.name),
            caller,
        })
    }

    fn query_log(&self, user: &str) -> Arc<QueryLog> {
        let mut logs = self.query_logs.lock();
        logs.retain(|_, log| log.strong_count() > 0);
        let log = logs.get(user).and_then(std::sync::Weak::upgrade).unwrap_or_default();
        logs.insert(user.to_owned(), Arc::downgrade(&log));
        log
    }
}

impl User {
    /// `notify` receives the session's notices as they arise.
    pub fn session(self: &Arc<Self>, notify: Notify) -> Arc<Session> {
        Arc::new(Session::new(self.clone(), notify))
    }
}
