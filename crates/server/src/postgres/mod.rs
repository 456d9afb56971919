//! The PostgreSQL protocol.

mod catalog;
mod commands;
mod extended;
mod parameters;
mod results;
mod startup;
mod types;
mod values;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_engine::{Parameter, Splitter};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::ParameterStatus;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use self::commands::Transaction;
use self::extended::{Portal, Statement};
use self::results::{Cursor, Outcome};
pub use self::startup::Backends;
use self::wire::Wire;
use crate::execution::Call;
use crate::login::Login;
use crate::sessions::Prepared;
use crate::{Peer, Server, shutting_down};

/// Drivers choose their catalog queries by it.
const SERVER_VERSION: &str = "16.0";

struct Connection {
    wire: Wire,
    call: Call,
    login: Login,
    /// With the key, what a cancel request names.
    process: i32,
    /// The catalog and schema that it began in.
    home: Option<(String, Option<String>)>,
    statements: Prepared<Arc<Statement>>,
    portals: Prepared<Portal>,
    transaction: Option<Transaction>,
    is_read_only: bool,
    /// Those that only clients care about.
    settings: BTreeMap<&'static str, String>,
    /// The time zone that the client was last told of.
    reported_zone: Arc<str>,
}

/// Who answers a statement.
enum Route {
    Command(commands::Command),
    Catalog(Box<catalog::Question>),
    Engine,
}

impl Route {
    fn of(sql: &str, parameters: &[Parameter]) -> Result<Self> {
        // Tools send nothing longer, and the engine reads long statements on threads of their own.
        const MAX_BYTES: usize = 64 << 10;
        let tokens = (sql.len() <= MAX_BYTES).then(|| lakemoor_engine::tokens(sql).ok()).flatten();
        let Some(tokens) = tokens else { return Ok(Self::Engine) };
        Ok(match commands::parse(&tokens)? {
            Some(command) => Self::Command(command),
            None => {
                catalog::Question::parse(tokens, parameters)?.map_or(Self::Engine, |asked| Self::Catalog(asked.into()))
            }
        })
    }
}

pub async fn converse(server: Arc<Server>, peer: Peer, stream: TcpStream, tls: Option<TlsAcceptor>) -> Option<()> {
    let mut connection = startup::greet(&server, peer, stream, tls).await?;
    if let Err(error) = connection.serve().await {
        connection.wire.send_error("FATAL", &error, None);
    }
    connection.portals = Prepared::default();
    connection.wire.close().await
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.call.server.backends.remove(self.process);
        self.call.server.sessions.forget(&self.login.user.caller.name, &self.call.lease.id);
    }
}

impl Connection {
    /// An error ends the connection.
    async fn serve(&mut self) -> Result<()> {
        let (server, mut awaits_sync) = (self.call.server.clone(), false);
        let idle = || Error::new(ErrorKind::Cancelled, "the session has expired: it was idle for session_idle_timeout");
        loop {
            let message = tokio::select! {
                read = self.wire.read() => read?,
                () = tokio::time::sleep(server.limits.session_idle_timeout) => return Err(idle()),
                () = server.closing.cancelled() => return Err(shutting_down()),
            };
            self.login.check_current()?;
            match message {
                Frontend::Terminate(_) => return Ok(()),
                Frontend::Sync(_) => awaits_sync = false,
                _ if awaits_sync => continue,
                Frontend::Query(query) => self.simple_query(&query.query).await?,
                extended => {
                    let mut sql = Arc::default();
                    if let Err(error) = self.extended(extended, &mut sql).await {
                        awaits_sync = self.report(error, &sql, 0).map(|()| true)?;
                    }
                    continue;
                }
            }
            self.ready()?;
        }
    }

    /// Sends a statement's error, unless the connection has failed. `sql` follows `offset` characters of its message.
    fn report(&mut self, error: Error, sql: &str, offset: usize) -> Result<()> {
        if self.wire.is_broken() {
            return Err(error);
        }
        self.send_notices();
        // Clients quote the line at the position.
        let position = error.position.filter(|_| !sql.is_empty() && lakemoor_engine::redact(sql) == sql).map(|at| {
            offset
                + at.column
                + sql.split_inclusive('\n').take(at.line - 1).map(|line| line.chars().count()).sum::<usize>()
        });
        self.wire.send_error("ERROR", &error, position);
        Ok(())
    }

    fn send_notices(&mut self) {
        self.call.lease.take_notices().iter().for_each(|notice| self.wire.send_notice(notice));
    }

    fn ready(&mut self) -> Result<()> {
        self.send_notices();
        let zone = self.call.lease.session.time_zone();
        if std::mem::replace(&mut self.reported_zone, zone.clone()) != zone {
            self.wire.send(ParameterStatus::new("TimeZone".into(), zone.to_string()))?;
        }
        let status = if self.transaction.is_some() {
            TransactionStatus::Transaction
        } else {
            self.portals = Prepared::default();
            TransactionStatus::Idle
        };
        self.wire.send(ReadyForQuery::new(status))
    }

    async fn simple_query(&mut self, text: &str) -> Result<()> {
        let statements = split(text);
        if statements.is_empty() {
            return self.wire.send(EmptyQueryResponse::new());
        }
        let mut end = 0;
        for sql in &statements {
            let start = end + text[end..].find(sql).unwrap_or(0);
            end = start + sql.len();
            let run = async {
                match self.start(sql, Vec::new()).await? {
                    Outcome::Tag(tag) => self.complete(tag),
                    Outcome::Rows(source) => {
                        let mut cursor = Cursor::new(source, None, &[])?;
                        self.wire.send(results::row_description(&cursor.columns))?;
                        self.send_rows(&mut cursor, usize::MAX).await.map(drop)
                    }
                }
            };
            if let Err(error) = run.await {
                return self.report(error, sql, text[..start].chars().count());
            }
        }
        Ok(())
    }

    async fn start(&mut self, sql: &str, parameters: Vec<Parameter>) -> Result<Outcome> {
        match Route::of(sql, &parameters)? {
            Route::Command(command) => self.obey(command).await,
            Route::Catalog(question) => self.ask_catalog(*question).await.map(Outcome::from),
            Route::Engine => self.start_in_engine(sql, parameters).await,
        }
    }

    async fn start_in_engine(&mut self, sql: &str, parameters: Vec<Parameter>) -> Result<Outcome> {
        self.call.is_read_only = self.transaction.as_ref().map_or(self.is_read_only, |open| open.is_read_only);
        let execution = self.wire.unless_hung_up(self.call.execute(sql, parameters)).await?;
        if let Some(transaction) = self.transaction.as_mut().filter(|_| execution.job.control.writes()) {
            transaction.writes += 1;
        }
        Ok(execution.into())
    }

    async fn ask_catalog(&mut self, question: catalog::Question) -> Result<arrow::array::RecordBatch> {
        let context = catalog::Context {
            session: self.call.lease.session.clone(),
            settings: self.all_settings(),
            process: self.process,
        };
        self.wire.unless_hung_up(self.call.run(question.answer(context))).await
    }
}

fn split(text: &str) -> Vec<String> {
    let mut splitter = Splitter::default();
    splitter.push(text);
    let whole: Vec<_> = std::iter::from_fn(|| splitter.next_statement()).collect();
    whole.into_iter().chain(splitter.finish()).map(|(sql, _)| sql).collect()
}
