//! From a new socket to a session: TLS, the login, the first settings. A request to cancel comes this way too.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lakemoor_core::{Error, ErrorKind, Result, names};
use parking_lot::Mutex;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, ParameterStatus, SecretKey, Startup,
};
use pgwire::messages::{PgWireFrontendMessage as Frontend, SslNegotiationMetaMessage as Negotiation};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::wire::{Phase, Wire, c_string, violation};
use super::{Connection, commands};
use crate::execution::Call;
use crate::login::{Credential, Login};
use crate::sessions::Lease;
use crate::{Peer, Server};

/// Each connection's key and session, by its number. Both are random, so that they tell nothing of other users.
#[derive(Default)]
pub struct Backends(Mutex<HashMap<i32, (i32, Lease)>>);

impl Backends {
    fn add(&self, lease: &Lease) -> (i32, i32) {
        let (mut all, key) = (self.0.lock(), rand::random());
        let mut free =
            std::iter::repeat_with(|| rand::random_range(1..=i32::MAX)).filter(|process| !all.contains_key(process));
        let process = free.next().unwrap_or_default();
        all.insert(process, (key, lease.clone()));
        (process, key)
    }

    pub(super) fn remove(&self, process: i32) {
        self.0.lock().remove(&process);
    }

    fn cancel(&self, process: i32, key: Option<i32>) {
        self.0.lock().get(&process).filter(|(own, _)| Some(*own) == key).map(|(_, lease)| lease.cancel());
    }
}

pub(super) async fn greet(
    server: &Arc<Server>,
    peer: Peer,
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
) -> Option<Connection> {
    let patience = server.limits.client_timeout;
    let (mut wire, startup) = timeout(patience, negotiate(server, stream, tls)).await.ok()??;
    let entered = async {
        let startup = startup?;
        let late = |_| Error::new(ErrorKind::Cancelled, "the login did not end within client_timeout");
        let login = timeout(patience, log_in(server, peer, &mut wire, &startup)).await.map_err(late)??;
        Ok((server.sessions.open(&login.user)?, login, startup))
    };
    let (lease, login, startup) = match entered.await {
        Ok(entered) => entered,
        Err(error) => return refuse(&mut wire, &error).await,
    };
    let (process, key) = server.backends.add(&lease);
    let (home, statements, portals, transaction, is_read_only, reported_zone) = Default::default();
    let (call, settings) = (Call::new(server, lease, peer), commands::default_settings());
    let mut connection = Connection {
        wire,
        call,
        login,
        process,
        home,
        statements,
        portals,
        transaction,
        is_read_only,
        settings,
        reported_zone,
    };
    match connection.begin(startup.parameters, key).await {
        Ok(()) => Some(connection),
        Err(error) => refuse(&mut connection.wire, &error).await,
    }
}

async fn refuse(wire: &mut Wire, error: &Error) -> Option<Connection> {
    wire.send_error("FATAL", error, None);
    wire.close().await.and(None)
}

/// `None` if there is nothing more to say.
async fn negotiate(
    server: &Arc<Server>,
    stream: TcpStream,
    mut tls: Option<TlsAcceptor>,
) -> Option<(Wire, Result<Startup>)> {
    const TLS_HANDSHAKE: u8 = 0x16;
    let mut first = [0];
    stream.peek(&mut first).await.ok()?;
    let mut wire = match tls.take_if(|_| first == [TLS_HANDSHAKE]) {
        Some(tls) => Wire::new(server, Box::new(tls.accept(stream).await.ok()?)),
        None => Wire::new(server, Box::new(stream)),
    };
    let startup = loop {
        match wire.read().await {
            Ok(Frontend::SslNegotiation(Negotiation::PostgresSsl(_))) if let Some(tls) = tls.take() => {
                wire.output.extend(b"S");
                wire.flush().await.ok()?;
                wire = Wire::new(server, Box::new(tls.accept(wire.into_socket()?).await.ok()?));
            }
            Ok(Frontend::SslNegotiation(Negotiation::PostgresSsl(_) | Negotiation::PostgresGss(_))) => {
                wire.output.extend(b"N")
            }
            // Many clients send this without TLS, whatever their connection uses.
            Ok(Frontend::CancelRequest(request)) => {
                server.backends.cancel(request.pid, request.secret_key.as_i32());
                return wire.close().await.and(None);
            }
            Ok(Frontend::Startup(_)) if tls.is_some() => {
                break Err(
                    Error::new(ErrorKind::Denied, "this server takes only TLS").hint("Set sslmode to verify-full.")
                );
            }
            Ok(Frontend::Startup(startup)) => break Ok(startup),
            other => break other.and(Err(violation("it did not begin with a startup message"))),
        }
    };
    Some((wire, startup))
}

async fn log_in(server: &Arc<Server>, peer: Peer, wire: &mut Wire, startup: &Startup) -> Result<Login> {
    const VERSION_3_0: i32 = 3 << 16;
    let extensions: Vec<_> = startup.parameters.keys().filter(|key| key.starts_with("_pq_.")).cloned().collect();
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        wire.send(NegotiateProtocolVersion::new(VERSION_3_0, extensions))?;
    }
    // SCRAM would need the secret itself stored, and could not carry an OIDC token.
    wire.send(Authentication::CleartextPassword)?;
    wire.phase = Phase::Login;
    let Frontend::PasswordMessageFamily(reply) = wire.read().await? else {
        return Err(violation("it sent no password"));
    };
    let secret = reply.into_password().map_err(|_| violation("it sent no password"))?.password.into();
    wire.phase = Phase::Open;
    server
        .log_in(peer, Credential { name: Some(startup.parameters.get("user").cloned().unwrap_or_default()), secret })
        .await
}

impl Connection {
    async fn begin(&mut self, mut parameters: BTreeMap<String, String>, key: i32) -> Result<()> {
        self.wire.send(Authentication::Ok)?;
        let (user, database) = (parameters.remove("user"), parameters.remove("database"));
        let catalogs = self.call.lease.session.catalog_names();
        let is_catalog =
            |name: &str| catalogs.iter().any(|catalog| names::catalog_id(catalog) == names::catalog_id(name));
        self.home = database.and_then(|name| match name.split_once('.').filter(|_| !is_catalog(&name)) {
            Some((catalog, schema)) => Some((catalog.to_owned(), Some(schema.to_owned()))),
            None if !is_catalog(&name)
                && ["", "postgres", "lakemoor", user.as_deref().unwrap_or("")].contains(&name.as_str()) =>
            {
                None
            }
            None => Some((name, None)),
        });
        self.go_home().await?;
        // As `-c name=value` or `--name=value`.
        let options = parameters.remove("options").unwrap_or_default();
        for option in options.split_whitespace().filter(|word| *word != "-c") {
            let setting = option.trim_start_matches("-c").trim_start_matches("--").split_once('=');
            let (name, value) = setting.ok_or_else(|| Error::invalid("each of the options must be -c name=value"))?;
            parameters.insert(name.replace('-', "_"), value.to_owned());
        }
        for (name, value) in parameters.into_iter().filter(|(name, _)| !name.starts_with("_pq_.")) {
            self.set(&name.to_lowercase(), Some(value)).await?;
        }
        for (name, value) in self.all_settings().into_iter().filter(|(name, _)| commands::is_reported(name)) {
            self.wire.send(ParameterStatus::new(name.to_owned(), c_string(&value)))?;
        }
        self.wire.send(BackendKeyData::new(self.process, SecretKey::I32(key)))?;
        self.ready()
    }

    pub(super) async fn go_home(&self) -> Result<()> {
        match &self.home {
            Some((catalog, schema)) => self.call.lease.session.go_to(catalog, schema.as_deref()).await,
            None => Ok(()),
        }
    }
}
