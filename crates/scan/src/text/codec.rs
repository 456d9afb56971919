//! The compression of a text file, which its name tells.

use std::io::{self, Cursor, Read};

use bytes::{Buf, Bytes};
use flate2::bufread::ZlibDecoder;

/// Hadoop's buffers are far smaller.
const MAX_BLOCK_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Deflate,
    Bzip2,
    Zstd,
    Snappy,
    Lz4,
    Unsupported(&'static str),
}

impl Codec {
    pub fn of(location: &str) -> Self {
        match location.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
            "gz" | "gzip" => Self::Gzip,
            "deflate" => Self::Deflate,
            "bz2" => Self::Bzip2,
            "zst" | "zstd" => Self::Zstd,
            "snappy" => Self::Snappy,
            "lz4" => Self::Lz4,
            other => ["lzo", "lzo_deflate", "xz", "zip", "br"]
                .into_iter()
                .find(|name| *name == other)
                .map_or(Self::None, Self::Unsupported),
        }
    }

    pub fn reader(self, bytes: Bytes) -> io::Result<Box<dyn Read + Send>> {
        let stored = Cursor::new(bytes.clone());
        let blocks = |decode| {
            Box::new(HadoopBlocks { rest: bytes.clone(), left_in_block: 0, decoded: Cursor::default(), decode })
        };
        Ok(match self {
            Self::None => Box::new(stored),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            Self::Deflate => Box::new(ZlibStreams(ZlibDecoder::new(stored))),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stored)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(stored)?),
            // These two have a framing of their own, and Hadoop's.
            Self::Snappy if bytes.starts_with(b"\xff\x06\0\0sNaPpY") => Box::new(snap::read::FrameDecoder::new(stored)),
            Self::Lz4 if bytes.starts_with(b"\x04\x22\x4d\x18") => {
                // The decoder does not miss the mark at the end, which stands before a checksum if the flags announce one.
                let checksum = bytes.get(4).map_or(0, |flags| usize::from(flags & 4));
                let has_end = bytes[..bytes.len() - checksum].ends_with(&[0; 4]);
                Box::new(lz4_flex::frame::FrameDecoder::new(stored).chain(Ending { is_whole: has_end }))
            }
            Self::Snappy => blocks(|chunk, most| {
                let mut decoded = vec![0; snap::raw::decompress_len(chunk).ok().filter(|length| *length <= most)?];
                snap::raw::Decoder::new().decompress(chunk, &mut decoded).ok().map(|_| decoded)
            }),
            Self::Lz4 => blocks(|chunk, most| lz4_flex::block::decompress(chunk, most).ok()),
            Self::Unsupported(name) => {
                return Err(io::Error::other(format!("its compression, {name}, is not supported")));
            }
        })
    }
}

struct Ending {
    is_whole: bool,
}

impl Read for Ending {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        if self.is_whole { Ok(0) } else { Err(io::Error::other("it is truncated")) }
    }
}

/// One after another, as in files that were joined.
struct ZlibStreams(ZlibDecoder<Cursor<Bytes>>);

impl Read for ZlibStreams {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer)? {
                0 if !buffer.is_empty() && self.0.get_ref().has_remaining() => {
                    self.0 = ZlibDecoder::new(self.0.get_ref().clone())
                }
                count => return Ok(count),
            }
        }
    }
}

/// Each block is its plain length and then compressed chunks, each after its own length.
struct HadoopBlocks {
    rest: Bytes,
    left_in_block: usize,
    decoded: Cursor<Vec<u8>>,
    /// Takes a chunk, and the most that it may hold.
    decode: fn(&[u8], usize) -> Option<Vec<u8>>,
}

impl HadoopBlocks {
    fn advance(&mut self) -> Option<()> {
        let length = Some(self.rest.try_get_u32().ok()? as usize).filter(|length| *length <= MAX_BLOCK_BYTES)?;
        if self.left_in_block == 0 {
            self.left_in_block = length;
            return Some(());
        }
        let decoded = (self.decode)(self.rest.get(..length)?, self.left_in_block)?;
        self.rest.advance(length);
        self.left_in_block = self.left_in_block.checked_sub(decoded.len())?;
        self.decoded = Cursor::new(decoded);
        Some(())
    }
}

impl Read for HadoopBlocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.decoded.has_remaining() && (!self.rest.is_empty() || self.left_in_block > 0) {
            self.advance().ok_or_else(|| io::Error::other("its compressed blocks are truncated or damaged"))?;
        }
        self.decoded.read(buffer)
    }
}
