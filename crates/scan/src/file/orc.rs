use std::error::Error;
use std::io::{self, Cursor, Read};
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::FieldRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use bytes::Bytes;
use lakemoor_core::Result;
use lakemoor_storage::Weighed;
use orc_arrow::ipc::writer::StreamWriter;
use orc_prost::Message;
use orc_rust::compression::Decompressor;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;
use orc_rust::{ArrowReaderBuilder, TimestampPrecision, proto};

use super::source::Source;
use super::{BATCH_ROWS, Batches};
use crate::Column;
use crate::column::child_fields;

/// An ORC file's tail: its stripe statistics, footer and postscript.
pub(super) struct OrcFile {
    tail: Fetched,
    /// The bytes and the number of rows of each stripe.
    stripes: Vec<(Range<u64>, u64)>,
    precision: TimestampPrecision,
    pub columns: Vec<Column>,
    pub is_hybrid: bool,
}

impl Weighed for OrcFile {
    fn weight(&self) -> usize {
        self.tail.pieces.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() + self.columns.len() * 512
    }
}

impl OrcFile {
    pub async fn open(source: &Source) -> Result<Self> {
        let mut tail = source.tail(0).await?;
        let (script, script_bytes) = postscript(&tail).ok_or_else(|| source.damaged("it is not an ORC file"))?;
        let needed =
            script.footer_length().saturating_add(script.metadata_length()).saturating_add(script_bytes as u64);
        if needed > source.size() {
            return Err(source.damaged("its footer is longer than the file"));
        } else if needed > tail.len() as u64 {
            tail = source.tail(needed).await?;
        }
        let footer_end = tail.len() - script_bytes;
        let footer = tail.slice(footer_end - script.footer_length() as usize..footer_end);
        let tail = Fetched {
            size: source.size(),
            pieces: vec![(source.size() - tail.len() as u64, Bytes::copy_from_slice(&tail))],
        };
        Self::from_tail(tail, footer).map_err(|error| source.damaged(error))
    }

    fn from_tail(tail: Fetched, footer: Bytes) -> Result<Self, Box<dyn Error>> {
        let builder = ArrowReaderBuilder::try_new(tail.clone())?;
        let metadata = builder.file_metadata();
        let stripes = metadata.stripe_metadatas().iter();
        let stripes = stripes
            .map(|stripe| (stripe.offset()..stripe.footer_offset() + stripe.footer_length(), stripe.number_of_rows()))
            .collect();
        // The library drops the type attributes that hold the field ids, so read the footer again.
        let mut plain = Vec::new();
        Decompressor::new(footer, metadata.compression(), Vec::new()).read_to_end(&mut plain)?;
        let footer = proto::Footer::decode(&plain[..])?;
        // Java's library, which is writer 0, used the hybrid calendar before it began to say so.
        let is_hybrid = footer.calendar() == proto::CalendarKind::JulianGregorian
            || (footer.calendar.is_none() && footer.writer == Some(0));
        let types = footer.types;
        let has_nanos = types.iter().any(|kind| attribute(kind, "iceberg.timestamp-unit") == Some("NANOS"));
        let precision = if has_nanos { TimestampPrecision::Nanosecond } else { TimestampPrecision::Microsecond };
        let empty = orc_arrow::array::RecordBatch::new_empty(builder.with_timestamp_precision(precision).schema());
        let columns = with_ids(in_our_arrow(Ok(empty))?.schema().fields(), types.first(), &types);
        Ok(Self { tail, stripes, precision, columns, is_hybrid })
    }

    pub fn part_rows(&self) -> Vec<u64> {
        self.stripes.iter().map(|(_, rows)| *rows).collect()
    }

    pub async fn read(&self, source: &Source, stripe: usize, roots: &[usize]) -> Result<Batches<ArrowError>> {
        let range = self.stripes[stripe].0.clone();
        let mut fetched = self.tail.clone();
        fetched.pieces.push((range.start, source.read(range.clone()).await?));
        let builder = ArrowReaderBuilder::try_new(fetched).map_err(|error| source.damaged(error))?;
        let root = builder.file_metadata().root_data_type();
        let projection = ProjectionMask::roots(
            root,
            roots.iter().map(|position| root.children()[*position].data_type().column_index()),
        );
        let builder =
            builder.with_projection(projection).with_batch_size(BATCH_ROWS).with_timestamp_precision(self.precision);
        Ok(Box::new(
            builder.with_file_byte_range(range.start as usize..range.start as usize + 1).build().map(in_our_arrow),
        ))
    }
}

/// orc-rust is built on another version of Arrow, so its batches cross over in the format that both can read.
fn in_our_arrow(batch: orc_arrow::error::Result<orc_arrow::array::RecordBatch>) -> Result<RecordBatch, ArrowError> {
    let write = |batch: orc_arrow::array::RecordBatch| {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&batch)?;
        writer.into_inner()
    };
    let bytes = batch.and_then(write).map_err(|error| ArrowError::ExternalError(error.into()))?;
    StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?.ok_or_else(|| ArrowError::IpcError("no batch".into()))
}

/// The postscript, and its size with the length byte that ends the file.
fn postscript(tail: &[u8]) -> Option<(proto::PostScript, usize)> {
    let (length, rest) = tail.split_last()?;
    let script = proto::PostScript::decode(rest.get(rest.len().checked_sub((*length).into())?..)?).ok()?;
    Some((script, usize::from(*length) + 1))
}

fn attribute<'a>(kind: &'a proto::Type, key: &str) -> Option<&'a str> {
    kind.attributes.iter().find(|pair| pair.key() == key).map(|pair| pair.value())
}

fn with_ids(fields: &[FieldRef], parent: Option<&proto::Type>, types: &[proto::Type]) -> Vec<Column> {
    let column = |(position, field): (usize, &FieldRef)| {
        let kind = parent.and_then(|parent| types.get(*parent.subtypes.get(position)? as usize));
        let id = kind.and_then(|kind| attribute(kind, "iceberg.id")?.parse().ok());
        Column::new(id, field.clone(), with_ids(&child_fields(field.data_type()), kind, types))
    };
    fields.iter().enumerate().map(column).collect()
}

/// The pieces of a file that have been fetched, by offset.
#[derive(Clone)]
struct Fetched {
    size: u64,
    pieces: Vec<(u64, Bytes)>,
}

impl ChunkReader for Fetched {
    type T = Cursor<Bytes>;

    fn len(&self) -> u64 {
        self.size
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        let from_offset = |(start, bytes): &(u64, Bytes)| {
            let skip = usize::try_from(offset.checked_sub(*start)?).ok()?;
            (skip <= bytes.len()).then(|| bytes.slice(skip..))
        };
        let longest = self.pieces.iter().filter_map(from_offset).max_by_key(Bytes::len);
        longest.map(Cursor::new).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}
