//! `state.db`. Every change is one transaction.

mod key;
mod shelf;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lakemoor_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};

pub use self::key::Key;
pub use self::shelf::{KEPT_RUNS, Memory, Shelf};

/// The file's version is the number of these that it has had. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("1.sql")];
const LONGEST_WAIT_FOR_A_LOCK: Duration = Duration::from_secs(30);

/// What SQLite or a decoder says.
type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

pub struct Store {
    path: PathBuf,
    connection: Mutex<Connection>,
    /// The system releases it when the process ends, however that happens.
    _ownership: Option<File>,
}

/// A catalog's definition.
pub struct Row {
    pub id: String,
    pub is_registered: bool,
    pub settings: String,
    pub credentials: Option<Vec<u8>>,
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Internal, format!("cannot use the state in {}: {cause}", path.display()))
}

fn create_for_owner(path: &Path) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)
}

impl Store {
    /// The right to change the state, which one process has at a time.
    pub fn claim(home: &Path) -> Result<File> {
        let lock = std::fs::create_dir_all(home).and_then(|()| create_for_owner(&home.join("state.lock")));
        let lock = lock.map_err(|error| failure(home, error))?;
        match lock.try_lock() {
            Ok(()) => Ok(lock),
            Err(TryLockError::Error(error)) => Err(failure(home, error)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::new(ErrorKind::Conflict, format!("another server owns the state in {}", home.display()))
                    .hint("Make the change there, or give each server its own LAKEMOOR_HOME."))
            }
        }
    }

    /// `None` if there is no file, and this process is not to make it.
    pub fn open(home: &Path, ownership: Option<File>) -> Result<Option<Arc<Self>>> {
        let path = home.join("state.db");
        if !path.exists() {
            let Some(_) = ownership else { return Ok(None) };
            create_for_owner(&path).map_err(|error| failure(&path, error))?;
        }
        let connection = connect(&path).map_err(|error| {
            failure(&path, error)
                .hint("Restore it from a backup, or move it away to start without registered catalogs.")
        })?;
        let store = Self { path, connection: Mutex::new(connection), _ownership: ownership };
        store.migrate(MIGRATIONS).map(|()| Some(Arc::new(store)))
    }

    fn migrate(&self, migrations: &[&str]) -> Result<()> {
        let version =
            |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        let (found, newest) = (self.read(|connection| Ok(version(connection)?))?, migrations.len() as u32);
        if found > newest {
            return Err(failure(
                &self.path,
                format!("it has version {found}, and this Lakemoor knows {newest} at most"),
            )
            .hint("Use the newer Lakemoor that wrote it."));
        } else if found == newest {
            return Ok(());
        }
        self.write(|change| {
            migrations.iter().skip(version(change)? as usize).try_for_each(|sql| change.execute_batch(sql))?;
            Ok(change.pragma_update(None, "user_version", newest)?)
        })
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> Fallible<T>) -> Result<T> {
        work(&self.connection.lock()).map_err(|error| failure(&self.path, error))
    }

    fn write<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Fallible<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        let attempt = || -> Fallible<T> {
            let change = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let outcome = work(&change)?;
            Ok(change.commit().map(|()| outcome)?)
        };
        attempt().map_err(|error| failure(&self.path, error))
    }

    pub fn rows(self: &Arc<Self>) -> Result<Vec<(Shelf, Row)>> {
        self.read(|connection| {
            let mut query = connection
                .prepare("SELECT key, id, is_registered, settings, credentials FROM catalogs ORDER BY key")?;
            let rows = query.query_map([], |row| {
                let (key, id, is_registered, settings, credentials) = row.try_into()?;
                Ok((Shelf::new(self, key), Row { id, is_registered, settings, credentials }))
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    pub fn add(self: &Arc<Self>, row: &Row) -> Result<Shelf> {
        self.write(|change| {
            let sql = "INSERT INTO catalogs (id, is_registered, settings, credentials) VALUES (?, ?, ?, ?)";
            change.execute(sql, params![row.id, row.is_registered, row.settings, row.credentials])?;
            Ok(Shelf::new(self, change.last_insert_rowid()))
        })
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(LONGEST_WAIT_FOR_A_LOCK)?;
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA")?;
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn migrations_keep_what_is_stored_and_apply_whole_or_not_at_all() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), Some(Store::claim(home.path()).unwrap())).unwrap().unwrap();
        store.add(&Row { id: "a".into(), is_registered: true, settings: "{}".into(), credentials: None }).unwrap();
        let next = [MIGRATIONS, &["ALTER TABLE catalogs ADD COLUMN note TEXT"]].concat();
        assert!(store.migrate(&[&next[..], &["nonsense"]].concat()).is_err());
        store.migrate(&next).unwrap();
        assert_eq!(store.rows().unwrap()[0].1.id, "a");
        assert!(store.migrate(MIGRATIONS).unwrap_err().message.contains("it has version"));
    }
}
