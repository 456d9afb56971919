//! The open sessions, by user, so that no id leads to another's.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_engine::{Session, User};
use lakemoor_registry::Limits;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::execution::Job;
use crate::metrics::Level;
use crate::{flight, over_limit};

const MAX_CLOSED: u64 = 20_000;
const MAX_NOTICES: usize = 100;
const MAX_PREPARED: usize = 1000;
const MAX_PREPARED_BYTES: usize = 64 << 20;

/// One user's part of the server.
pub struct Share {
    pub running: Semaphore,
    pub queued: Level,
}

pub struct Held {
    pub id: String,
    pub session: Arc<Session>,
    pub share: Arc<Share>,
    /// Those of Flight SQL. A PostgreSQL connection keeps its own.
    pub prepared: Mutex<Prepared<flight::Statement>>,
    notices: Arc<Mutex<Vec<String>>>,
    latest: Mutex<Weak<Job>>,
    used_at: Mutex<Instant>,
}

impl Held {
    pub fn notices(&self) -> Vec<String> {
        self.notices.lock().clone()
    }

    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock())
    }

    pub fn set_latest(&self, job: &Arc<Job>) {
        *self.latest.lock() = Arc::downgrade(job);
    }

    /// False if its latest statement has begun to commit.
    pub fn cancel(&self) -> bool {
        self.latest.lock().upgrade().is_none_or(|job| job.stop(Error::cancelled()))
    }
}

/// A session does not expire while there is one of these.
#[derive(Clone)]
pub struct Lease(Arc<Held>);

impl Deref for Lease {
    type Target = Held;

    fn deref(&self) -> &Held {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *self.used_at.lock() = Instant::now();
    }
}

struct Seats {
    share: Arc<Share>,
    sessions: HashMap<String, Arc<Held>>,
}

pub struct Sessions {
    by_user: Mutex<HashMap<String, Seats>>,
    closed: moka::sync::Cache<String, ()>,
    limits: Limits,
    started: Instant,
    key: RandomState,
}

fn is_in_use(held: &Arc<Held>) -> bool {
    Arc::strong_count(held) > 1
}

impl Sessions {
    pub fn new(limits: &Limits) -> Self {
        let closed =
            moka::sync::Cache::builder().max_capacity(MAX_CLOSED).time_to_live(limits.session_idle_timeout).build();
        Self {
            by_user: Mutex::default(),
            closed,
            limits: limits.clone(),
            started: Instant::now(),
            key: RandomState::new(),
        }
    }

    pub fn open(&self, user: &Arc<User>) -> Result<Lease> {
        let stem = format!("{}-{:x}", crate::random_id(), self.started.elapsed().as_millis());
        self.insert(user, self.sealed(user, &stem))
    }

    /// An id says when it was made and for whom.
    fn sealed(&self, user: &User, stem: &str) -> String {
        format!("{stem}-{:x}", self.key.hash_one((&user.caller.name, stem)))
    }

    pub fn resume(&self, user: &Arc<User>, id: &str) -> Result<Lease> {
        let held = self.by_user.lock().get(&user.caller.name).and_then(|seats| seats.sessions.get(id).cloned());
        match held {
            Some(held) => held.session.renew(user).map(|()| Lease(held)),
            None if self.gave_way(user, id) => self.insert(user, id.to_owned()),
            None => Err(Error::not_found("the session has expired, or is unknown")
                .hint("Start a new one. Its attachments, secrets and scratch tables are gone.")),
        }
    }

    /// A session too young to have expired is missing only if it was blank and made room for another, which is
    /// what becomes of those of clients that never send theirs back.
    fn gave_way(&self, user: &User, id: &str) -> bool {
        let made_at = || {
            let (stem, _) = id.rsplit_once('-').filter(|(stem, _)| self.sealed(user, stem) == id)?;
            u64::from_str_radix(stem.rsplit_once('-')?.1, 16).ok().map(Duration::from_millis)
        };
        made_at().is_some_and(|at| self.started.elapsed() < at + self.limits.session_idle_timeout)
            && !self.closed.contains_key(id)
    }

    fn insert(&self, user: &Arc<User>, id: String) -> Result<Lease> {
        let (mut by_user, most) = (self.by_user.lock(), self.limits.max_sessions_per_user);
        let Seats { share, sessions } = by_user.entry(user.caller.name.clone()).or_insert_with(|| Seats {
            share: Arc::new(Share {
                running: Semaphore::new(self.limits.max_running_per_user),
                queued: Level::default(),
            }),
            sessions: HashMap::new(),
        });
        if sessions.len() >= most {
            let is_spare =
                |held: &&Arc<Held>| !is_in_use(held) && held.session.is_blank() && held.prepared.lock().is_empty();
            let spare =
                sessions.values().filter(is_spare).min_by_key(|held| *held.used_at.lock()).map(|held| held.id.clone());
            sessions.remove(&spare.ok_or_else(|| {
                over_limit(ErrorKind::Throttled, "too many sessions", "max_sessions_per_user", most)
                    .hint("Close some of yours, or wait for them to expire.")
            })?);
        }
        let held = sessions.entry(id.clone()).or_insert_with(|| {
            let notices = Arc::<Mutex<Vec<String>>>::default();
            let kept = notices.clone();
            let notify = move |notice| {
                let mut kept = kept.lock();
                // Preparing a statement and running it give the same ones.
                if kept.len() < MAX_NOTICES && !kept.contains(&notice) {
                    kept.push(notice);
                }
            };
            let (session, used_at) = (user.session(Arc::new(notify)), Mutex::new(Instant::now()));
            let (prepared, latest) = Default::default();
            Arc::new(Held { id, session, share: share.clone(), prepared, notices, latest, used_at })
        });
        Ok(Lease(held.clone()))
    }

    /// For one whose id no client was given.
    pub fn forget(&self, user: &str, id: &str) {
        self.by_user.lock().get_mut(user).and_then(|seats| seats.sessions.remove(id));
    }

    pub fn close(&self, user: &str, id: &str) {
        self.closed.insert(id.to_owned(), ());
        self.forget(user, id);
    }

    pub fn sweep(&self) {
        let is_alive =
            |held: &Arc<Held>| is_in_use(held) || held.used_at.lock().elapsed() < self.limits.session_idle_timeout;
        self.by_user.lock().retain(|_, seats| {
            seats.sessions.retain(|_, held| is_alive(held));
            !seats.sessions.is_empty() || Arc::strong_count(&seats.share) > 1
        });
    }

    pub fn count(&self) -> usize {
        self.by_user.lock().values().map(|seats| seats.sessions.len()).sum()
    }
}

/// A session's prepared statements, or its portals, by name.
pub struct Prepared<T> {
    /// Each with its size.
    all: HashMap<String, (T, usize)>,
}

impl<T> Default for Prepared<T> {
    fn default() -> Self {
        Self { all: HashMap::new() }
    }
}

impl<T> Prepared<T> {
    pub fn insert(&mut self, name: String, value: T, bytes: usize) -> Result<()> {
        let others =
            || self.all.iter().filter(|(other, _)| **other != name).map(|(other, (_, bytes))| other.len() + bytes);
        if others().count() >= MAX_PREPARED || others().sum::<usize>() > MAX_PREPARED_BYTES {
            let message = format!("a session holds at most {MAX_PREPARED} prepared statements, of 64 MiB in all");
            return Err(Error::new(ErrorKind::TooLarge, message).hint("Close those that you no longer need."));
        }
        self.all.insert(name, (value, bytes));
        Ok(())
    }

    pub fn get(&mut self, name: &str) -> Option<&mut T> {
        self.all.get_mut(name).map(|(value, _)| value)
    }

    pub fn remove(&mut self, name: &str) -> Option<(T, usize)> {
        self.all.remove(name)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}
