//! A few connections to whichever of the metastore's addresses answers.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use hive_metastore::{MetaException, ThriftHiveMetastoreSetUgiArgsSend};
use lakemoor_core::{Error, ErrorKind, Guard, Journal, Result, environment};
use parking_lot::Mutex;
use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{ApplicationException, ApplicationExceptionKind, Message, TInputProtocol, TType};
use tokio::sync::Semaphore;

use super::wire::{Answer, Connection};
use crate::REQUEST_TIMEOUT;

const CONNECTIONS: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_MESSAGE_CHARS: usize = 500;

/// How to make one kind of call.
pub struct Method {
    pub name: &'static str,
    /// Whether it may be sent again after its reply was lost.
    pub is_repeatable: bool,
    /// What its declared exceptions mean, by their number in the interface. The others are the server's failures.
    pub exceptions: &'static [(i16, ErrorKind)],
}

pub struct Pool {
    addresses: Vec<String>,
    is_framed: bool,
    guard: Guard,
    /// The address that answered last.
    preferred: AtomicUsize,
    /// Each with its address.
    idle: Mutex<Vec<(usize, Connection)>>,
    permits: Semaphore,
}

/// The name that we give. The metastore takes it on trust.
pub fn user() -> String {
    environment(&["HADOOP_USER_NAME", "USER", "USERNAME"]).unwrap_or("lakemoor".into())
}

pub fn encode(message: &impl Message) -> Result<BytesMut> {
    let mut bytes = BytesMut::new();
    message.encode(&mut TBinaryProtocol::new(&mut bytes, false)).map_err(Error::internal)?;
    Ok(bytes)
}

pub fn decode<T: Message>(mut bytes: Bytes) -> Result<T> {
    T::decode(&mut TBinaryProtocol::new(&mut bytes, false))
        .map_err(|error| Error::corrupt(format!("the metastore's reply is not valid: {error}")))
}

/// The fields of an encoded struct: the number of each, and its bytes with their header.
pub fn fields(mut rest: Bytes) -> Result<Vec<(i16, Bytes)>> {
    let mut all = Vec::new();
    loop {
        let (start, mut protocol) = (rest.clone(), TBinaryProtocol::new(&mut rest, false));
        let field = protocol.read_field_begin().map_err(Error::corrupt)?;
        if field.field_type == TType::Stop {
            return Ok(all);
        }
        protocol.skip(field.field_type).map_err(Error::corrupt)?;
        all.push((field.id.unwrap_or_default(), start.slice(..start.len() - rest.len())));
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, format!("timed out after {} seconds", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(timed_out)?
}

impl Pool {
    pub fn new(addresses: Vec<String>, is_framed: bool, guard: Guard) -> Self {
        Self {
            addresses,
            is_framed,
            guard,
            preferred: AtomicUsize::new(0),
            idle: Mutex::default(),
            permits: Semaphore::new(CONNECTIONS),
        }
    }

    /// An unknown method is an error of kind `Unsupported`, and a lost reply to a change one of `UnknownOutcome`.
    pub async fn call(&self, method: &Method, arguments: &[u8]) -> Result<Bytes> {
        let started = Instant::now();
        let reply = self.result_of(method, arguments).await;
        Journal::record(started, || (method.name.into(), reply.clone().map(|reply| format!("{} bytes", reply.len()))));
        reply
    }

    async fn result_of(&self, method: &Method, arguments: &[u8]) -> Result<Bytes> {
        let (kind, message) = match self.exchange(method, arguments).await? {
            // The reply has one field: number 0 is the result, and every exception has just a message.
            Answer::Reply(reply) => match reply.get(1..3).map_or(0, |mut number| number.get_i16()) {
                0 => return Ok(reply),
                number => (
                    method.exceptions.iter().find(|(known, _)| *known == number).map(|(_, kind)| *kind),
                    decode::<MetaException>(reply.slice(3..))?.message.unwrap_or_default(),
                ),
            },
            Answer::Exception(exception) => {
                let exception: ApplicationException = decode(exception)?;
                let is_unknown = exception.kind() == ApplicationExceptionKind::UNKNOWN_METHOD;
                (is_unknown.then_some(ErrorKind::Unsupported), exception.message().clone())
            }
        };
        let message: String = message.lines().next().unwrap_or_default().chars().take(MAX_MESSAGE_CHARS).collect();
        let error = |kind| Error::new(kind, format!("the metastore answered {} with: {message}", method.name));
        Err(match kind {
            _ if ["AccessControl", "Permission denied", "not authorized"]
                .iter()
                .any(|words| message.contains(words)) =>
            {
                error(ErrorKind::Denied)
                    .hint(format!("Lakemoor gave its name as {}; HADOOP_USER_NAME sets it.", user()))
            }
            Some(kind) => error(kind),
            None => error(ErrorKind::Unavailable).hint("The metastore's log may say more."),
        })
    }

    async fn exchange(&self, method: &Method, arguments: &[u8]) -> Result<Answer> {
        let _permit = self.permits.acquire().await.map_err(Error::internal)?;
        let (started, mut retries) = (Instant::now(), self.addresses.len());
        loop {
            let (at, mut connection) = match self.take_idle() {
                Some(idle) => idle,
                None => self.connect().await?,
            };
            let error = match within(REQUEST_TIMEOUT, connection.call(method.name, arguments)).await {
                Ok(answer) => {
                    self.idle.lock().push((at, connection));
                    return Ok(answer);
                }
                Err(error) => error,
            };
            self.idle.lock().retain(|(other, _)| *other != at);
            self.preferred.store(at + 1, Relaxed);
            // After a time-out, only another server is worth a second wait.
            let patience = REQUEST_TIMEOUT * self.addresses.len().min(2) as u32;
            if !method.is_repeatable || retries == 0 || started.elapsed() >= patience {
                let kind = if method.is_repeatable { ErrorKind::Unreachable } else { ErrorKind::UnknownOutcome };
                return Err(Error::new(
                    kind,
                    format!("no reply to {} from {}: {error}", method.name, self.addresses[at]),
                )
                .hint("Check that the metastore is running."));
            }
            retries -= 1;
        }
    }

    fn take_idle(&self) -> Option<(usize, Connection)> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop()).find(|(_, connection)| connection.seems_open())
    }

    async fn connect(&self) -> Result<(usize, Connection)> {
        let greeting =
            encode(&ThriftHiveMetastoreSetUgiArgsSend { user_name: user().into(), group_names: Vec::new() })?;
        let (first, mut failures, mut hint) = (self.preferred.load(Relaxed), Vec::new(), None);
        for at in (0..self.addresses.len()).map(|step| (first + step) % self.addresses.len()) {
            let address = &self.addresses[at];
            let (host, port) = address.rsplit_once(':').unwrap_or_default();
            let open = async {
                let found = self.guard.resolve(host, port.parse().ok()).await.map_err(io::Error::other)?;
                Connection::open(&found, self.is_framed).await
            };
            let opened = within(CONNECT_TIMEOUT, open).await;
            if let Some(refusal) = opened.as_ref().err().and_then(|error| Guard::refusal_in(error.get_ref()?)) {
                return Err(refusal);
            }
            let error = match opened {
                Err(error) => error,
                // Any answer shows that we speak the same protocol, before a change depends on that.
                Ok(mut connection) => match within(CONNECT_TIMEOUT, connection.call("set_ugi", &greeting)).await {
                    Ok(_) => {
                        self.preferred.store(at, Relaxed);
                        return Ok((at, connection));
                    }
                    Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                        hint = Some("Give the address of a metastore that takes plain Thrift.".to_owned());
                        error
                    }
                    Err(error) => {
                        let other = if self.is_framed { "buffered" } else { "framed" };
                        hint = Some(format!(
                            "Try TRANSPORT {other}. A server that wants SASL (Kerberos) or TLS fails like this too, and is not supported yet."
                        ));
                        io::Error::other(format!("it took the connection, but did not answer in Thrift ({error})"))
                    }
                },
            };
            failures.push(format!("{address}: {error}"));
        }
        Err(Error::new(ErrorKind::Unreachable, format!("cannot reach the metastore at {}", failures.join("; ")))
            .hint(hint.unwrap_or("Check the metastore's address, and that it is running.".into())))
    }
}
