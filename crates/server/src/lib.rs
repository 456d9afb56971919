//! The server: logins, sessions and admission, under Flight SQL, the PostgreSQL protocol and HTTP.

mod execution;
mod flight;
mod http;
mod lanes;
mod listen;
mod login;
mod metrics;
mod postgres;
mod sessions;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lakemoor_core::{Error, ErrorKind, Result, SecretString};
use lakemoor_engine::{Engine, EngineOptions};
use lakemoor_registry::{Limits, Registry};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::flight::Remote;
use self::lanes::Lanes;
pub use self::lanes::{STACK_BYTES, runtime};
use self::login::Logins;
pub use self::login::hash_password;
use self::metrics::Metrics;
use self::sessions::Sessions;

const SWEEP_EVERY: Duration = Duration::from_millis(500);
/// A commit with all its retries, against a catalog that answers.
const LONGEST_COMMIT: Duration = Duration::from_secs(120);
/// For last replies, once every statement has ended.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Flight,
    Postgres,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Flight => "flight",
            Self::Postgres => "postgres",
        }
    }

    fn scheme(self, has_tls: bool) -> &'static str {
        match (self, has_tls) {
            (Self::Http, false) => "http",
            (Self::Http, true) => "https",
            (Self::Flight, false) => "grpc",
            (Self::Flight, true) => "grpc+tls",
            (Self::Postgres, _) => "postgresql",
        }
    }
}

/// The other end of a connection.
#[derive(Clone, Copy)]
struct Peer {
    protocol: Protocol,
    address: SocketAddr,
}

pub struct ServerOptions {
    pub engine: EngineOptions,
    pub host: String,
    pub ports: [(Protocol, u16); 3],
    /// The certificate and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub allows_plaintext: bool,
    pub admin_token: Option<SecretString>,
}

/// What every connection shares.
struct Server {
    limits: Limits,
    registry: Arc<Registry>,
    logins: Logins,
    sessions: Sessions,
    lanes: Lanes,
    metrics: Metrics,
    tickets: flight::Tickets,
    backends: postgres::Backends,
    /// Statements, until their results have been read.
    statements: TaskTracker,
    connections: TaskTracker,
    /// The steps of a shutdown: no new work, then no statements, then no connections.
    draining: CancellationToken,
    stopping: CancellationToken,
    closing: CancellationToken,
}

/// A server whose ports are open.
pub struct Listening {
    server: Arc<Server>,
    listeners: Vec<(Protocol, TcpListener, Option<TlsAcceptor>)>,
    pub urls: Vec<(Protocol, String)>,
    /// Made because there was no other way to log in.
    pub new_admin_token: Option<SecretString>,
}

impl Listening {
    pub async fn open(options: ServerOptions) -> Result<Self> {
        let ServerOptions { engine, host, ports, tls, allows_plaintext, admin_token } = options;
        let (auth, limits, threads) = (engine.config.auth.clone(), engine.config.limits.clone(), engine.threads);
        let has_no_login = admin_token.is_none() && auth.users.is_empty() && auth.oidc.is_none();
        let new_admin_token = has_no_login.then(|| SecretString::from(random_id()));
        let engine = Engine::new(engine)?;
        let registry = engine.registry.clone();
        let logins = Logins::new(engine, auth, admin_token.or(new_admin_token.clone()), &limits)?;
        let address = listen::address_of(&host, tls.is_some() || allows_plaintext).await?;
        let (mut listeners, mut urls) = (Vec::new(), Vec::new());
        for (protocol, port) in ports {
            let acceptor = tls.as_ref().map(|(cert, key)| listen::acceptor(cert, key, protocol)).transpose()?;
            let (listener, bound) = listen::bind(SocketAddr::new(address, port), protocol).await?;
            urls.push((protocol, format!("{}://{bound}", protocol.scheme(tls.is_some()))));
            listeners.push((protocol, listener, acceptor));
        }
        let (metrics, tickets, backends, statements, connections, draining, stopping, closing) = Default::default();
        let (sessions, lanes) = (Sessions::new(&limits), Lanes::new(limits.max_running, threads));
        let server = Server {
            limits,
            registry,
            logins,
            sessions,
            lanes,
            metrics,
            tickets,
            backends,
            statements,
            connections,
            draining,
            stopping,
            closing,
        };
        Ok(Self { server: Arc::new(server), listeners, urls, new_admin_token })
    }

    /// Apart from the generic [`Self::run`], or the whole server would be compiled in its caller's crate.
    #[inline(never)]
    fn start(self) -> Arc<Server> {
        for (protocol, listener, tls) in self.listeners {
            tokio::spawn(listen::accept(self.server.clone(), protocol, listener, tls));
        }
        tokio::spawn(sweep(self.server.clone()));
        self.server
    }

    /// Serves until `shutdown`, and then drains.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let server = self.start();
        tracing::info!("listening");
        shutdown.await;
        tracing::info!(statements = server.statements.len(), "shutting down");
        server.draining.cancel();
        server.statements.close();
        if tokio::time::timeout(server.limits.shutdown_timeout, server.statements.wait()).await.is_err() {
            server.stopping.cancel();
            tokio::time::timeout(LONGEST_COMMIT, server.lanes.commits_finished()).await.ok();
        }
        server.closing.cancel();
        server.connections.close();
        tokio::time::timeout(FAREWELL, server.connections.wait()).await.ok();
    }
}

async fn sweep(server: Arc<Server>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        server.tickets.sweep(if server.draining.is_cancelled() { FAREWELL } else { server.limits.client_timeout });
        server.sessions.sweep();
        server.logins.sweep();
        if !server.draining.is_cancelled() {
            server.registry.start_due_refreshes(chrono::Utc::now());
        }
    }
}

/// Too long to guess.
fn random_id() -> String {
    hex::encode(rand::random::<[u8; 20]>())
}

fn shutting_down() -> Error {
    Error::new(ErrorKind::Unavailable, "the server is shutting down").hint("Connect again in a moment.")
}

/// `key` is the limit's, under `[server]`.
fn over_limit(kind: ErrorKind, what: &str, key: &str, limit: usize) -> Error {
    Error::new(kind, format!("{what}: the server's {key} is {limit}"))
}

/// An error as HTTP and Flight SQL carry it.
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
struct Problem {
    kind: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<Place>,
}

/// Both count from 1.
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
struct Place {
    line: usize,
    column: usize,
}

impl From<Error> for Problem {
    fn from(Error { kind, message, hint, position }: Error) -> Self {
        let position = position.map(|at| Place { line: at.line, column: at.column });
        Self { kind: kind.name().to_owned(), message, hint, position }
    }
}

impl From<Problem> for Error {
    fn from(Problem { kind, message, hint, position }: Problem) -> Self {
        let position = position.map(|at| lakemoor_core::Position { line: at.line.max(1), column: at.column.max(1) });
        Self { kind: ErrorKind::named(&kind), message, hint, position }
    }
}
