//! One connection that speaks Thrift's binary protocol, buffered or framed.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const VERSION: u32 = 0x8001_0000;
const CALL: u32 = 1;
const REPLY: u32 = 2;
const EXCEPTION: u32 = 3;
const MAX_REPLY_BYTES: usize = 256 << 20;
const MAX_DEPTH: usize = 32;

pub struct Connection {
    stream: BufReader<TcpStream>,
    is_framed: bool,
    calls: u32,
}

/// Each holds one encoded struct.
pub enum Answer {
    Reply(Bytes),
    /// The call did not get as far as one of its declared exceptions.
    Exception(Bytes),
}

/// A container that is being read.
enum Open {
    Struct,
    /// A map's items alternate between the two types.
    Items {
        types: [u8; 2],
        left: u64,
    },
}

fn garbled(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}

impl Connection {
    pub async fn open(addresses: &[SocketAddr], is_framed: bool) -> io::Result<Self> {
        let stream = TcpStream::connect(addresses).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), is_framed, calls: 0 })
    }

    /// An idle connection has nothing to read, unless the server has closed it.
    pub fn seems_open(&self) -> bool {
        self.stream.get_ref().try_read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// After an error, or if this is dropped half way, the connection is of no further use.
    pub async fn call(&mut self, method: &str, arguments: &[u8]) -> io::Result<Answer> {
        self.calls = self.calls.wrapping_add(1);
        let mut message = Vec::new();
        if self.is_framed {
            message.put_u32((12 + method.len() + arguments.len()) as u32);
        }
        message.put_u32(VERSION | CALL);
        message.put_u32(method.len() as u32);
        message.put_slice(method.as_bytes());
        message.put_u32(self.calls);
        message.put_slice(arguments);
        self.stream.write_all(&message).await?;

        let mut header = self.stream.read_u32().await?;
        if self.calls == 1 {
            recognise_other_protocols(header)?;
        }
        if self.is_framed && header & VERSION != VERSION {
            header = self.stream.read_u32().await?;
        }
        if ![REPLY, EXCEPTION].contains(&(header ^ VERSION)) {
            return Err(garbled("the reply is not Thrift's binary protocol"));
        }
        self.copy_string(&mut Vec::new()).await?;
        if self.stream.read_u32().await? != self.calls {
            return Err(garbled("the reply belongs to another call"));
        }
        let body = self.read_struct().await?;
        Ok(if header ^ VERSION == REPLY { Answer::Reply(body) } else { Answer::Exception(body) })
    }

    /// Only a walk through its values shows where an unframed reply ends. The walk also checks each length,
    /// which the generated decoders take on trust.
    async fn read_struct(&mut self) -> io::Result<Bytes> {
        let (mut bytes, mut open) = (Vec::new(), vec![Open::Struct]);
        while let Some(container) = open.last_mut() {
            let kind = match container {
                Open::Struct => match self.copy(&mut bytes, 1).await?[0] {
                    0 => None,
                    kind => self.copy(&mut bytes, 2).await.map(|_| Some(kind))?,
                },
                Open::Items { types, left } => left.checked_sub(1).map(|rest| {
                    *left = rest;
                    types[(rest % 2) as usize]
                }),
            };
            match kind {
                None => drop(open.pop()),
                Some(_) if open.len() > MAX_DEPTH => return Err(garbled("the reply is nested too deep")),
                Some(kind) => open.extend(self.copy_value(&mut bytes, kind).await?),
            }
        }
        Ok(bytes.into())
    }

    /// Copies a plain value, or the start of a container.
    async fn copy_value(&mut self, bytes: &mut Vec<u8>, kind: u8) -> io::Result<Option<Open>> {
        let width = match kind {
            2 | 3 => 1,
            6 => 2,
            8 => 4,
            4 | 10 => 8,
            11 => return self.copy_string(bytes).await.map(|()| None),
            12 => return Ok(Some(Open::Struct)),
            13..=15 => {
                let per_entry = if kind == 13 { 2 } else { 1 };
                let types = self.copy(bytes, per_entry).await?;
                let types = [types[per_entry - 1], types[0]];
                return Ok(Some(Open::Items { types, left: (self.copy_length(bytes).await? * per_entry) as u64 }));
            }
            _ => return Err(garbled("the reply holds a value of an unknown type")),
        };
        self.copy(bytes, width).await.map(|_| None)
    }

    async fn copy_string(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let length = self.copy_length(bytes).await?;
        // No call of ours returns binary, and the generated decoders take every string for valid.
        str::from_utf8(self.copy(bytes, length).await?)
            .map(drop)
            .map_err(|_| garbled("the reply holds text that is not UTF-8"))
    }

    async fn copy_length(&mut self, bytes: &mut Vec<u8>) -> io::Result<usize> {
        let length = self.stream.read_u32().await?;
        bytes.put_u32(length);
        Some(length as usize).filter(|length| *length <= MAX_REPLY_BYTES).ok_or_else(too_long)
    }

    async fn copy<'a>(&mut self, bytes: &'a mut Vec<u8>, length: usize) -> io::Result<&'a [u8]> {
        let start = bytes.len();
        if start + length > MAX_REPLY_BYTES {
            return Err(too_long());
        }
        bytes.resize(start + length, 0);
        self.stream.read_exact(&mut bytes[start..]).await?;
        Ok(&bytes[start..])
    }
}

fn too_long() -> io::Error {
    garbled(&format!("the reply is damaged, or longer than {} MiB", MAX_REPLY_BYTES >> 20))
}

/// Nothing is negotiated, so the first bytes are all that tells what else a server speaks.
fn recognise_other_protocols(header: u32) -> io::Result<()> {
    let wanted = match &header.to_be_bytes() {
        [1..=5, ..] => "the server seems to want SASL, and Kerberos is not supported yet",
        [0x15 | 0x16, 3, ..] => "the server seems to want TLS, which is not supported for Hive Metastore",
        b"HTTP" => "the server speaks HTTP, not Thrift",
        _ => return Ok(()),
    };
    Err(io::Error::new(ErrorKind::Unsupported, wanted))
}
