//! Ports, TLS, and the connections of the two protocols that run on HTTP.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::service::Service;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use lakemoor_core::{Error, Guard, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::{Peer, Protocol, Server, flight, http, postgres};

/// Out of file descriptors, most likely, which trying again at once does not cure.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for S {}

pub async fn address_of(host: &str, may_leave_loopback: bool) -> Result<IpAddr> {
    let found = Guard::default().resolve(host, None).await?;
    match found.iter().map(SocketAddr::ip).min() {
        Some(address) if may_leave_loopback || address.is_loopback() => Ok(address),
        _ => Err(Error::invalid(format!("listening on {host} without TLS would send tokens and data in plain text"))
            .hint("Give --tls-cert and --tls-key, or --allow-plaintext if something else encrypts.")),
    }
}

pub async fn bind(address: SocketAddr, protocol: Protocol) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound.map(|(address, listener)| (listener, address)).map_err(|error| {
        let flag = if protocol == Protocol::Postgres { "pg" } else { protocol.name() };
        Error::invalid(format!("cannot listen on {address}: {error}")).hint(format!("Choose another --{flag}-port."))
    })
}

pub fn acceptor(certificate: &Path, key: &Path, protocol: Protocol) -> Result<TlsAcceptor> {
    let unusable = |path: &Path, cause: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot use {} for TLS: {cause}", path.display()))
            .hint("--tls-cert and --tls-key name PEM files that belong together, and the key must not be encrypted.")
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| unusable(certificate, &error))?;
    // The parser's message may quote the key.
    let key = PrivateKeyDer::from_pem_file(key).map_err(|_| unusable(key, &"it is missing, or holds no key"))?;
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(Error::internal)?;
    let config = builder.with_no_client_auth().with_single_cert(chain, key);
    let mut config = config.map_err(|error| unusable(certificate, &error))?;
    config.alpn_protocols = match protocol {
        Protocol::Http => vec!["h2".into(), "http/1.1".into()],
        Protocol::Flight => vec!["h2".into()],
        Protocol::Postgres => vec!["postgresql".into()],
    };
    Ok(Arc::new(config).into())
}

pub async fn accept(server: Arc<Server>, protocol: Protocol, listener: TcpListener, tls: Option<TlsAcceptor>) {
    let (room, open) = (Arc::new(Semaphore::new(server.limits.max_connections)), server.metrics.connections(protocol));
    while let Some(accepted) = server.draining.run_until_cancelled(listener.accept()).await {
        let Ok((stream, address)) = accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept")) else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        let Ok(permit) = room.clone().try_acquire_owned() else {
            tracing::warn!(client = %address, protocol = protocol.name(), "refused a connection past max_connections");
            continue;
        };
        let (counted, peer) = (open.count(), Peer { protocol, address });
        let connection = converse(server.clone(), peer, stream, tls.clone());
        server.connections.spawn(async move {
            let _held = (permit, counted);
            connection.await
        });
    }
}

/// `None` is a connection that failed, which concerns only its client.
async fn converse(server: Arc<Server>, peer: Peer, stream: TcpStream, tls: Option<TlsAcceptor>) -> Option<()> {
    let patience = server.limits.client_timeout;
    stream.set_nodelay(true).ok()?;
    // Drops a client that has vanished, or that takes none of what is sent to it.
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60))).ok();
    #[cfg(target_os = "linux")]
    SockRef::from(&stream).set_tcp_user_timeout(Some(patience)).ok();
    let socket: Box<dyn Socket> = match tls {
        tls if peer.protocol == Protocol::Postgres => return postgres::converse(server, peer, stream, tls).await,
        Some(tls) => Box::new(timeout(patience, tls.accept(stream)).await.ok()?.ok()?),
        None => Box::new(stream),
    };
    let visitor = Arc::new(Visitor { server, peer, has_logged_in: AtomicBool::new(false) });
    match peer.protocol {
        Protocol::Flight => visitor.serve(socket, TowerToHyperService::new(flight::service(visitor.clone()))).await,
        _ => visitor.serve(socket, http::service(visitor.clone())).await,
    }
}

/// One HTTP or gRPC connection. Each of its requests logs in by itself.
pub struct Visitor {
    pub server: Arc<Server>,
    pub peer: Peer,
    has_logged_in: AtomicBool,
}

impl Visitor {
    pub async fn log_in(&self, headers: &::http::HeaderMap) -> Result<crate::login::Login> {
        let login = self.server.log_in(self.peer, crate::login::Credential::of(headers)?).await?;
        self.has_logged_in.store(true, Relaxed);
        Ok(login)
    }

    async fn serve<S, B>(&self, socket: Box<dyn Socket>, service: S) -> Option<()>
    where
        S: Service<
                ::http::Request<Incoming>,
                Response = ::http::Response<B>,
                Error = Infallible,
                Future: Send + 'static,
            >,
        B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        let (mut builder, patience) = (auto::Builder::new(TokioExecutor::new()), self.server.limits.client_timeout);
        builder.http1().timer(TokioTimer::new()).header_read_timeout(patience);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(socket), service));
        let stranger = async {
            tokio::time::sleep(patience).await;
            if self.has_logged_in.load(Relaxed) {
                std::future::pending().await
            }
        };
        tokio::select! {
            ended = connection.as_mut() => return ended.ok(),
            () = stranger => {}
            () = self.server.closing.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        timeout(patience, connection).await.ok()?.ok()
    }
}
