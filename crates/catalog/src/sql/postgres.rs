use std::sync::Arc;

use async_trait::async_trait;
use lakemoor_core::{Error, ErrorKind, Result, describe_causes};
use tokio::sync::Mutex;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, TlsMode};
use super::{Database, DatabaseUrl, Rows, in_time, no_reply};

/// One connection is enough: it takes many statements at once. None is prepared, which suits PgBouncer.
pub struct Postgres {
    url: DatabaseUrl,
    tls: MakeRustlsConnect,
    client: Mutex<Option<Arc<Client>>>,
}

impl Postgres {
    pub fn new(url: DatabaseUrl) -> Result<Self> {
        Ok(Self { tls: MakeRustlsConnect::new(tls::client_config(&url)?), url, client: Mutex::default() })
    }

    async fn client(&self) -> Result<Arc<Client>> {
        let mut held = self.client.lock().await;
        if let Some(client) = held.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let (url, mut config) = (&self.url, Config::new());
        for address in url.resolve().await? {
            config.host(&url.host).hostaddr(address);
        }
        config.port(url.port).dbname(&url.database).user(&url.user).application_name(&url.application);
        config.channel_binding(if url.binds_channel { ChannelBinding::Require } else { ChannelBinding::Prefer });
        config.password(url.password.as_ref().map_or("", |password| password.expose()));
        config.ssl_mode(match url.tls_mode {
            TlsMode::Disable => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        });
        if let Some(schema) = &url.schema {
            config.options(format!("-c search_path={}", schema.replace('\\', "\\\\").replace(' ', "\\ ")));
        }
        let (client, connection) =
            config.connect(self.tls.clone()).await.map_err(|error| self.explain(&error, false))?;
        tokio::spawn(connection);
        Ok(held.insert(Arc::new(client)).clone())
    }

    /// Gives up the connection if the statement got no answer.
    async fn run<T, F>(&self, is_change: bool, statement: impl FnOnce(Arc<Client>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, tokio_postgres::Error>>,
    {
        let name = self.name();
        let client = in_time(&name, false, self.client()).await?;
        let answered = async { statement(client).await.map_err(|error| self.explain(&error, is_change)) };
        let outcome = in_time(&name, is_change, answered).await;
        if outcome.as_ref().is_err_and(|error| matches!(error.kind, ErrorKind::Unreachable | ErrorKind::UnknownOutcome))
        {
            self.client.lock().await.take();
        }
        outcome
    }

    fn explain(&self, error: &tokio_postgres::Error, is_change: bool) -> Error {
        // Classes 57P and 08 are the last word before the connection is closed.
        let Some(said) =
            error.as_db_error().filter(|said| !["57P", "08"].iter().any(|class| said.code().code().starts_with(class)))
        else {
            return no_reply(&self.name(), describe_causes(error), is_change);
        };
        let kind = match said.code().code() {
            "28000" | "28P01" => ErrorKind::Unauthenticated,
            "42501" | "25006" => ErrorKind::Denied,
            "42P01" | "42703" => ErrorKind::NotFound,
            "23505" | "42P07" | "42710" => ErrorKind::AlreadyExists,
            "40001" | "40P01" => ErrorKind::Conflict,
            "3D000" | "3F000" => ErrorKind::Invalid,
            // Bad data, a broken rule, or a cancelled statement: it was rolled back.
            code if ["22", "23", "42", "53", "55", "57"].iter().any(|class| code.starts_with(class)) => {
                ErrorKind::Unavailable
            }
            // A pooler reports a lost server as an error, also after the change was made.
            _ if is_change => ErrorKind::UnknownOutcome,
            _ => ErrorKind::Unavailable,
        };
        self.url.refusal(kind, said.message())
    }
}

fn numbered(sql: &str) -> String {
    let pieces = sql.split('?').enumerate();
    pieces.map(|(number, piece)| if number == 0 { piece.to_owned() } else { format!("${number}{piece}") }).collect()
}

fn typed<'a>(arguments: &'a [&'a str]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    arguments.iter().map(|argument| (argument as _, Type::TEXT)).collect()
}

#[async_trait]
impl Database for Postgres {
    fn name(&self) -> String {
        self.url.address()
    }

    async fn query(&self, sql: &str, arguments: &[&str]) -> Result<Rows> {
        let query = |client: Arc<Client>| async move {
            let texts = |row: &tokio_postgres::Row| {
                (0..row.len()).map(|at| row.try_get::<_, Option<String>>(at).map(Option::unwrap_or_default)).collect()
            };
            client.query_typed(&numbered(sql), &typed(arguments)).await?.iter().map(texts).collect()
        };
        let was_connected = self.client.try_lock().is_ok_and(|client| client.is_some());
        match self.run(false, query).await {
            // A firewall may have dropped the idle connection without a word.
            Err(error) if was_connected && error.kind == ErrorKind::Unreachable => self.run(false, query).await,
            outcome => outcome,
        }
    }

    async fn execute(&self, sql: &str, arguments: &[&str]) -> Result<u64> {
        self.run(true, |client| async move { client.execute_typed(&numbered(sql), &typed(arguments)).await }).await
    }
}
