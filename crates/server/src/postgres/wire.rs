//! Messages on a socket, within the server's limits of size and time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use lakemoor_core::{Error, ErrorKind, Result};
use pgwire::messages::extendedquery::MESSAGE_TYPE_BYTE_EXECUTE;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage as Frontend, ProtocolVersion};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::Server;
use crate::listen::Socket;

const READ_BYTES: usize = 16 << 10;
/// Room for an OIDC token as the password.
const MAX_BYTES_BEFORE_LOGIN: usize = 64 << 10;
const MAX_TEXT_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Messages have no type byte yet.
    Startup,
    Login,
    Open,
}

pub struct Wire {
    server: Arc<Server>,
    socket: Box<dyn Socket>,
    pub phase: Phase,
    input: BytesMut,
    pub output: BytesMut,
    is_broken: bool,
}

pub fn violation(what: &str) -> Error {
    Error::invalid(format!("the client broke the PostgreSQL protocol: {what}"))
}

/// Text in a message ends at a zero byte.
pub fn c_string(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace('\0', "\u{fffd}")
}

fn sql_state(error: &Error) -> &'static str {
    use ErrorKind::*;
    let is_about = |what| error.message.starts_with(what);
    match error.kind {
        Invalid if is_about("syntax error") => "42601",
        Invalid if is_about("the client broke") => "08P01",
        Invalid => "22000",
        NotFound if is_about("table") => "42P01",
        NotFound if is_about("column") => "42703",
        NotFound if is_about("schema") => "3F000",
        NotFound if is_about("unknown catalog") => "3D000",
        NotFound if is_about("prepared statement") => "26000",
        NotFound => "42704",
        AlreadyExists if is_about("table") => "42P07",
        AlreadyExists => "42710",
        Unauthenticated => "28P01",
        Denied => "42501",
        Throttled => "53000",
        TooLarge => "54000",
        Unreachable | Unavailable => "58000",
        Corrupt => "XX001",
        Unsupported => "0A000",
        Conflict => "40001",
        UnknownOutcome => "40003",
        Cancelled => "57014",
        Internal => "XX000",
    }
}

fn fields(severity: &str, state: &str, message: &str) -> Vec<(u8, String)> {
    [(b'S', severity), (b'V', severity), (b'C', state), (b'M', message)]
        .map(|(code, text)| (code, c_string(text)))
        .into()
}

impl Wire {
    pub fn new(server: &Arc<Server>, socket: Box<dyn Socket>) -> Self {
        let (input, output, is_broken) = Default::default();
        Self { server: server.clone(), socket, phase: Phase::Startup, input, output, is_broken }
    }

    /// For TLS. Whatever was sent ahead of the handshake could have been put there by someone else.
    pub fn into_socket(self) -> Option<Box<dyn Socket>> {
        self.input.is_empty().then_some(self.socket)
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    fn broken(&mut self) -> Error {
        self.is_broken = true;
        Error::new(ErrorKind::Cancelled, "the client has gone")
    }

    /// The length of the message that the input starts with, if all of it is there.
    fn whole_message(&self) -> Result<Option<usize>> {
        let start = usize::from(self.phase != Phase::Startup);
        let Some(length) = self.input.get(start..start + 4).map(|mut length| length.get_u32() as usize) else {
            return Ok(None);
        };
        match self.phase {
            _ if length < if self.phase == Phase::Startup { 8 } else { 4 } => {
                return Err(violation("a length is too short"));
            }
            Phase::Open => self.server.check_size(length)?,
            _ if length > MAX_BYTES_BEFORE_LOGIN => return Err(violation("a message before the login is too long")),
            _ => {}
        }
        Ok((self.input.len() >= start + length).then_some(start + length))
    }

    async fn receive(&mut self) -> Result<()> {
        self.input.reserve(READ_BYTES);
        match self.socket.read_buf(&mut self.input).await {
            Ok(1..) => Ok(()),
            _ => Err(self.broken()),
        }
    }

    /// Sends what is pending before it waits.
    pub async fn read(&mut self) -> Result<Frontend> {
        let mut message = loop {
            if let Some(length) = self.whole_message()? {
                break self.take(length);
            }
            self.flush().await?;
            self.receive().await?;
        };
        if self.output.len() > READ_BYTES {
            self.flush().await?;
        }
        let strings = match (self.phase, message[0]) {
            (Phase::Open, b'Q') => 1,
            (Phase::Open, b'P') => 2,
            _ => 0,
        };
        // The library would replace such bytes, and the statement would mean something else.
        if !message[5..].split(|byte| *byte == 0).take(strings).all(|text| str::from_utf8(text).is_ok()) {
            return Err(violation("the statement is not UTF-8"));
        } else if strings > 0 && message[5..].iter().filter(|byte| **byte == 0).count() < strings {
            return Err(violation("the statement has no end"));
        }
        let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        context.awaiting_frontend_startup = self.phase == Phase::Startup;
        // Requests for encryption have this in place of a version, as does one to cancel, which is longer.
        context.awaiting_frontend_ssl = self.phase == Phase::Startup && message.len() == 8;
        // The library trusts the counts within a message.
        let decoded = catch_unwind(AssertUnwindSafe(|| Frontend::decode(&mut message, &context).ok().flatten()));
        decoded.ok().flatten().ok_or_else(|| violation("a message is malformed, or of an unknown type"))
    }

    /// Leaves no copy behind, since a message may hold a credential.
    fn take(&mut self, length: usize) -> BytesMut {
        let message = BytesMut::from(&self.input[..length]);
        self.input[..length].fill(0);
        self.input.advance(length);
        message
    }

    /// Whether the next message has arrived, and executes this portal.
    pub fn will_execute(&self, portal: &str) -> bool {
        let name = self.input.get(5..).and_then(|rest| rest.strip_prefix(portal.as_bytes()));
        self.input.first() == Some(&MESSAGE_TYPE_BYTE_EXECUTE) && name.is_some_and(|rest| rest.first() == Some(&0))
    }

    /// Drops the work if the client hangs up meanwhile.
    pub async fn unless_hung_up<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        while self.input.len() < self.server.limits.max_statement_size {
            tokio::select! {
                biased;
                outcome = &mut work => return outcome,
                received = self.receive() => received?,
            }
        }
        work.await
    }

    pub fn send(&mut self, message: impl Message) -> Result<()> {
        let start = self.output.len();
        message.encode(&mut self.output).map_err(|error| {
            self.output.truncate(start);
            Error::new(ErrorKind::TooLarge, error.to_string())
        })
    }

    pub fn send_notice(&mut self, notice: &str) {
        self.send(NoticeResponse::new(fields("NOTICE", "00000", notice))).ok();
    }

    /// `position` counts characters from 1.
    pub fn send_error(&mut self, severity: &str, error: &Error, position: Option<usize>) {
        let mut fields = fields(severity, sql_state(error), &error.message);
        fields.extend(error.hint.as_deref().map(|hint| (b'H', c_string(hint))));
        fields.extend(position.map(|position| (b'P', position.to_string())));
        self.send(ErrorResponse::new(fields)).ok();
    }

    /// Clients take the end of TLS without its closing message for an error.
    pub async fn close(&mut self) -> Option<()> {
        self.flush().await.ok()?;
        tokio::time::timeout(self.server.limits.client_timeout, self.socket.shutdown()).await.ok()?.ok()
    }

    pub async fn flush(&mut self) -> Result<()> {
        while !self.output.is_empty() && !self.is_broken {
            let patience = self.server.limits.client_timeout;
            match tokio::time::timeout(patience, self.socket.write_buf(&mut self.output)).await {
                Ok(Ok(1..)) => {}
                _ => return Err(self.broken()),
            }
        }
        match tokio::time::timeout(self.server.limits.client_timeout, self.socket.flush()).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(self.broken()),
        }
    }
}
