use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};

use super::{Database, Rows};

pub struct Sqlite {
    file: PathBuf,
    connection: Arc<Mutex<Connection>>,
}

impl Sqlite {
    /// Also returns the location of the warehouse beside it.
    pub async fn open(path: &Path, read_only: bool) -> Result<(Self, String)> {
        let path = std::path::absolute(path).map_err(|error| Error::invalid(error.to_string()))?;
        let file = if path.is_file() { path } else { path.join("catalog.db") };
        let warehouse = file.with_file_name("warehouse");
        if !file.exists() && !read_only {
            std::fs::create_dir_all(&warehouse)
                .map_err(|error| Error::invalid(format!("cannot create {}: {error}", warehouse.display())))?;
        }
        let flags = match read_only {
            true => OpenFlags::SQLITE_OPEN_READ_ONLY,
            false => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        };
        let opened = file.clone();
        let connection = blocking(&file, false, move || {
            let connection = Connection::open_with_flags(opened, flags)?;
            connection.busy_timeout(Duration::from_secs(30)).map(|()| connection)
        });
        let connection = Arc::new(Mutex::new(connection.await?));
        Ok((Self { file, connection }, format!("file://{}", warehouse.display())))
    }

    fn owned(&self, sql: &str, arguments: &[&str]) -> (Arc<Mutex<Connection>>, String, Vec<String>) {
        (self.connection.clone(), sql.to_owned(), arguments.iter().map(|argument| (*argument).to_owned()).collect())
    }
}

async fn blocking<T: Send + 'static>(
    file: &Path,
    is_change: bool,
    work: impl FnOnce() -> rusqlite::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?.map_err(|error| {
        let kind = match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation) => ErrorKind::AlreadyExists,
            Some(ErrorCode::SystemIoFailure) if is_change => ErrorKind::UnknownOutcome,
            _ if error.to_string().starts_with("no such ") => ErrorKind::NotFound,
            _ => ErrorKind::Unavailable,
        };
        Error::new(kind, format!("cannot use {}: {error}", file.display()))
    })
}

#[async_trait]
impl Database for Sqlite {
    fn name(&self) -> String {
        self.file.display().to_string()
    }

    async fn query(&self, sql: &str, arguments: &[&str]) -> Result<Rows> {
        let (connection, sql, arguments) = self.owned(sql, arguments);
        let query = move || {
            let connection = connection.lock();
            let mut statement = connection.prepare_cached(&sql)?;
            let width = statement.column_count();
            let texts = |row: &rusqlite::Row<'_>| {
                (0..width).map(|at| row.get::<_, Option<String>>(at).map(Option::unwrap_or_default)).collect()
            };
            statement.query_map(params_from_iter(arguments), texts)?.collect()
        };
        blocking(&self.file, false, query).await
    }

    async fn execute(&self, sql: &str, arguments: &[&str]) -> Result<u64> {
        let (connection, sql, arguments) = self.owned(sql, arguments);
        let execute = move || connection.lock().execute(&sql, params_from_iter(arguments));
        Ok(blocking(&self.file, true, execute).await? as u64)
    }
}
