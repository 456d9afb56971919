use std::collections::HashMap;
use std::io::{Chain, Cursor, Read};
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{FieldRef, SchemaRef};
use arrow::error::ArrowError;
use arrow_avro::reader::{Reader, ReaderBuilder, read_header_info};
use arrow_avro::schema::AvroSchema;
use bytes::Bytes;
use moka::sync::Cache;
use serde_json::Value;

use super::{BATCH_ROWS, Batches};
use crate::Column;
use crate::column::child_fields;

const SYNC_BYTES: usize = 16;
const PART_BYTES: usize = 4 << 20;
const REMEMBERED_SCHEMAS: u64 = 64;

/// By a writer's schema and the ids that are skipped. A table's manifests share one, which takes longer to
/// understand than a small manifest takes to decode.
static SHAPES: LazyLock<Cache<(String, Vec<i32>), Shape>> = LazyLock::new(|| Cache::new(REMEMBERED_SCHEMAS));

type Shape = (Option<AvroSchema>, SchemaRef, Vec<Column>);

/// An Avro file in memory: a data file, or a table format's own metadata.
pub struct AvroFile {
    bytes: Bytes,
    /// What is read, if that is less than the file has.
    narrowed: Option<AvroSchema>,
    schema: SchemaRef,
    header: OnceLock<HashMap<Vec<u8>, Vec<u8>>>,
    /// Where the sync marker that ends the header starts.
    first_sync: usize,
    pub columns: Vec<Column>,
}

impl AvroFile {
    /// Fields whose ids are in `skipped` are not decoded.
    pub fn open(bytes: Bytes, skipped: &[i32]) -> Result<Self, ArrowError> {
        let truncated = || ArrowError::AvroError("the file is truncated, or is not Avro".into());
        let header = read_header_info(&bytes[..]).map_err(|_| truncated())?;
        // The decoder takes half a block for the end of the file.
        if !bytes.ends_with(&header.sync()) {
            return Err(truncated());
        }
        let key = (header.writer_schema()?.json_string, skipped.to_vec());
        let understand = || {
            let written: Value =
                serde_json::from_str(&key.0).map_err(|error| ArrowError::AvroError(error.to_string()))?;
            let mut wanted = written.clone();
            drop_fields(&mut wanted, skipped);
            let narrowed = (wanted != written).then(|| AvroSchema::new(wanted.to_string()));
            let schema = decoder(builder(narrowed.as_ref()), bytes.clone(), Bytes::new())?.schema();
            let shape = (narrowed, schema.clone(), with_ids(schema.fields(), &wanted));
            SHAPES.insert(key.clone(), shape.clone());
            Ok::<_, ArrowError>(shape)
        };
        let (narrowed, schema, columns) = SHAPES.get(&key).map_or_else(understand, Ok)?;
        Ok(Self {
            bytes,
            narrowed,
            schema,
            first_sync: header.header_len() as usize - SYNC_BYTES,
            columns,
            header: OnceLock::new(),
        })
    }

    fn header(&self) -> &HashMap<Vec<u8>, Vec<u8>> {
        self.header.get_or_init(|| {
            let decoder = decoder(builder(self.narrowed.as_ref()), self.bytes.clone(), Bytes::new());
            let pairs = decoder.iter().flat_map(|decoder| decoder.avro_header().metadata());
            pairs.map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
        })
    }

    /// A value from the header's metadata.
    pub fn header_value(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.header().get(key.as_bytes())?).ok()
    }

    /// The same file with these values in its header's metadata.
    pub fn with_header_values<'a>(self, values: impl IntoIterator<Item = (&'a str, String)>) -> Bytes {
        fn put_length(out: &mut Vec<u8>, length: usize) {
            let mut zigzag = length << 1;
            while zigzag >= 0x80 {
                out.push(zigzag as u8 | 0x80);
                zigzag >>= 7;
            }
            out.push(zigzag as u8);
        }
        let mut header = self.header().clone();
        header.extend(values.into_iter().map(|(key, value)| (key.into(), value.into())));
        let mut out = b"Obj\x01".to_vec();
        put_length(&mut out, header.len());
        for text in header.iter().flat_map(|(key, value)| [key, value]) {
            put_length(&mut out, text.len());
            out.extend_from_slice(text);
        }
        put_length(&mut out, 0);
        out.extend_from_slice(&self.bytes[self.first_sync..]);
        out.into()
    }

    pub fn read_all(&self) -> Result<RecordBatch, ArrowError> {
        let batches = decoder(builder(self.narrowed.as_ref()), self.bytes.clone(), Bytes::new())?;
        concat_batches(&self.schema, &batches.collect::<Result<Vec<_>, _>>()?)
    }

    /// Runs of blocks that can be decoded side by side: the bytes and the number of rows of each.
    pub(super) fn parts(&self) -> Result<Vec<(Range<usize>, u64)>, ArrowError> {
        let (sync, mut at) = (&self.bytes[self.first_sync..][..SYNC_BYTES], self.first_sync + SYNC_BYTES);
        let mut parts = Vec::<(Range<usize>, u64)>::new();
        while at < self.bytes.len() {
            let mut rest = &self.bytes[at..];
            let mut count = || {
                prost::encoding::decode_varint(&mut rest).ok().filter(|zigzag| zigzag % 2 == 0).map(|zigzag| zigzag / 2)
            };
            let block = count()
                .zip(count())
                .and_then(|(rows, size)| Some((rows, rest.get(usize::try_from(size).ok()?..)?.strip_prefix(sync)?)));
            let (rows, after) = block.ok_or_else(|| ArrowError::AvroError("a block is truncated or damaged".into()))?;
            let end = self.bytes.len() - after.len();
            match parts.last_mut().filter(|(bytes, _)| bytes.len() < PART_BYTES) {
                Some(part) => *part = (part.0.start..end, part.1.saturating_add(rows)),
                None => parts.push((at..end, rows)),
            }
            at = end;
        }
        Ok(parts)
    }

    /// `blocks` are those of a part, and `roots` are in order.
    pub(super) fn read(&self, blocks: Range<usize>, roots: &[usize]) -> Result<Batches<ArrowError>, ArrowError> {
        let builder = builder(self.narrowed.as_ref()).with_projection(roots.to_vec());
        Ok(Box::new(decoder(builder, self.bytes.slice(..self.first_sync + SYNC_BYTES), self.bytes.slice(blocks))?))
    }
}

fn builder(narrowed: Option<&AvroSchema>) -> ReaderBuilder {
    narrowed
        .cloned()
        .into_iter()
        .fold(ReaderBuilder::new().with_batch_size(BATCH_ROWS), ReaderBuilder::with_reader_schema)
}

type Joined = Chain<Cursor<Bytes>, Cursor<Bytes>>;

fn decoder(builder: ReaderBuilder, start: Bytes, more: Bytes) -> Result<Reader<Joined>, ArrowError> {
    builder.build(Cursor::new(start).chain(Cursor::new(more)))
}

/// Looks through a union with null.
fn non_null(kind: &Value) -> &Value {
    kind.as_array().and_then(|branches| branches.iter().find(|branch| *branch != "null")).unwrap_or(kind)
}

fn id_of(id: &Value) -> Option<i32> {
    id.as_i64()?.try_into().ok()
}

/// Also drops records without fields, which the decoder cannot build: an unpartitioned manifest has one.
fn drop_fields(record: &mut Value, skipped: &[i32]) {
    let Some(fields) = record.get_mut("fields").and_then(Value::as_array_mut) else { return };
    fields.retain_mut(|field| {
        field.get_mut("type").into_iter().for_each(|kind| drop_fields(kind, skipped));
        let is_empty = non_null(&field["type"])["fields"].as_array().is_some_and(Vec::is_empty);
        !is_empty && id_of(&field["field-id"]).is_none_or(|id| !skipped.contains(&id))
    });
}

/// `fields` are the children of the Avro type `parent`.
fn with_ids(fields: &[FieldRef], parent: &Value) -> Vec<Column> {
    let column = |(position, field): (usize, &FieldRef)| {
        let (id, kind) = match (parent["type"].as_str(), position) {
            (Some("array"), _) => (&parent["element-id"], &parent["items"]),
            (Some("map"), 0) => (&parent["key-id"], &Value::Null),
            (Some("map"), _) => (&parent["value-id"], &parent["values"]),
            _ => (&parent["fields"][position]["field-id"], &parent["fields"][position]["type"]),
        };
        let kind = non_null(kind);
        let mut children = with_ids(&child_fields(field.data_type()), kind);
        if kind["logicalType"] == "map" {
            children = children.pop().map(|pair| pair.children).unwrap_or_default();
        }
        Column { is_uuid: kind["logicalType"] == "uuid", ..Column::new(id_of(id), field.clone(), children) }
    };
    fields.iter().enumerate().map(column).collect()
}
