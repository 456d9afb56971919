//! `COPY ... TO`: one file, which appears whole or not at all.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{Stream, TryStreamExt};
use lakemoor_core::options::OptionType::{Flag, Text};
use lakemoor_core::options::{OptionSpec, Options, option};
use lakemoor_core::{Error, Result};
use lakemoor_scan::Codec;
use lakemoor_storage::Storage;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::PlainFormat;
use crate::encode::{CsvStyle, JsonRows};

pub const COPY_OPTIONS: &[OptionSpec] = &[
    option("format", Text),
    option("compression", Text).or("codec"),
    option("header", Flag),
    option("delimiter", Text).or("delim"),
    option("escape_formulas", Flag),
    option("array", Flag),
];

const UPLOAD_BYTES: usize = 8 << 20;
const ROW_GROUP_ROWS: usize = 122_880;

pub struct Export {
    location: String,
    encoding: Encoding,
}

enum Encoding {
    Parquet(Compression),
    Csv { style: CsvStyle, has_header: bool, codec: Codec },
    Json { is_array: bool, codec: Codec },
}

/// Both codecs allow several compressed pieces one after the other.
fn append(codec: Codec, text: &[u8], out: &mut Vec<u8>) -> std::io::Result<()> {
    match codec {
        Codec::Zstd => zstd::stream::copy_encode(text, out, 0),
        Codec::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
            encoder.write_all(text).and_then(|()| encoder.try_finish())
        }
        _ => out.write_all(text),
    }
}

impl Export {
    pub fn new(location: String, options: &Options) -> Result<Self> {
        let lower = |key| options.text(key).map(str::to_lowercase);
        let format = lower("format")
            .map_or(PlainFormat::of(&location).or(Some(PlainFormat::Csv)), |name| PlainFormat::of(&format!(".{name}")));
        let own: &[&str] = match format {
            Some(PlainFormat::Parquet) => &[],
            Some(PlainFormat::Csv) => &["header", "delimiter", "escape_formulas"],
            Some(PlainFormat::Json) => &["array"],
            _ => return Err(Error::unsupported("COPY writes the formats parquet, csv and json")),
        };
        let is_given = |key: &&str| options.flag(key).is_some() || options.text(key).is_some();
        if let Some(key) = COPY_OPTIONS[2..].iter().map(|spec| spec.key).filter(is_given).find(|key| !own.contains(key))
        {
            return Err(Error::invalid(format!("option \"{key}\" does not apply to this format")));
        }
        let codec = || match (lower("compression").as_deref(), Codec::of(&location)) {
            (None, codec @ (Codec::None | Codec::Gzip | Codec::Zstd))
            | (Some("gzip"), codec @ Codec::Gzip)
            | (Some("zstd"), codec @ Codec::Zstd)
            | (Some("none" | "uncompressed"), codec @ Codec::None) => Ok(codec),
            _ => Err(Error::invalid(
                "a text file's compression must be gzip, zstd or none, and the one that its name tells",
            )
            .hint("End the name in .gz for gzip, or in .zst for zstd.")),
        };
        let encoding = match format {
            Some(PlainFormat::Parquet) => Encoding::Parquet(match lower("compression").as_deref() {
                None | Some("snappy") => Compression::SNAPPY,
                Some("zstd") => Compression::ZSTD(Default::default()),
                Some("gzip") => Compression::GZIP(Default::default()),
                Some("lz4") => Compression::LZ4_RAW,
                Some("none" | "uncompressed") => Compression::UNCOMPRESSED,
                Some(_) => {
                    return Err(Error::invalid("option \"compression\" must be snappy, zstd, gzip, lz4 or none"));
                }
            }),
            Some(PlainFormat::Json) => {
                Encoding::Json { is_array: options.flag("array") == Some(true), codec: codec()? }
            }
            _ => {
                let delimiter = match options.text("delimiter").map(str::as_bytes) {
                    None if location.rsplit('/').next().is_some_and(|name| name.contains(".tsv")) => b'\t',
                    None => b',',
                    Some(b"\\t") => b'\t',
                    Some([byte]) if !b"\"\r\n".contains(byte) => *byte,
                    Some(_) => return Err(Error::invalid("option \"delimiter\" must be one ASCII character")),
                };
                let style = CsvStyle {
                    delimiter,
                    escapes_formulas: options.flag("escape_formulas") == Some(true),
                    fills_empty_lines: true,
                };
                Encoding::Csv { style, has_header: options.flag("header") != Some(false), codec: codec()? }
            }
        };
        Ok(Self { location, encoding })
    }

    /// Returns the number of rows. `before_finish` is the last chance to call it off.
    pub async fn write(
        self,
        storage: &Storage,
        schema: SchemaRef,
        mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
        before_finish: impl FnOnce() -> Result<()>,
    ) -> Result<u64> {
        let failed =
            |cause: Box<dyn std::error::Error>| Error::invalid(format!("cannot write {}: {cause}", self.location));
        let mut names = std::collections::HashSet::new();
        if let Some(field) = schema.fields().iter().find(|field| !names.insert(field.name().to_lowercase())) {
            return Err(Error::invalid(format!("the result has two columns named \"{}\"", field.name()))
                .hint("Rename one with AS."));
        }
        let (mut file, mut rows) = (storage.writer(self.location.clone()), 0);
        let mut encoder = Encoder::new(self.encoding, schema).map_err(failed)?;
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows() as u64;
            let ready = encoder.write(&batch).map_err(failed)?;
            if ready.len() >= UPLOAD_BYTES {
                file.append(std::mem::take(ready).into()).await?;
            }
        }
        let last = encoder.finish().map_err(failed)?;
        before_finish()?;
        file.finish(last.into()).await.map(|()| rows)
    }
}

type Encoded<T> = Result<T, Box<dyn std::error::Error>>;

enum Encoder {
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Text { rows: TextRows, codec: Codec, text: Vec<u8>, ready: Vec<u8> },
}

enum TextRows {
    Csv(CsvStyle),
    Json(JsonRows, bool),
}

impl Encoder {
    fn new(encoding: Encoding, schema: SchemaRef) -> Encoded<Self> {
        let mut text = Vec::new();
        let (rows, codec) = match encoding {
            Encoding::Parquet(compression) => {
                let properties = WriterProperties::builder()
                    .set_compression(compression)
                    .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
                // Arrow's own copy of the schema would make other readers ask for string views.
                let options = parquet::arrow::arrow_writer::ArrowWriterOptions::new()
                    .with_properties(properties.build())
                    .with_skip_arrow_metadata(true);
                return Ok(Self::Parquet(Box::new(ArrowWriter::try_new_with_options(Vec::new(), schema, options)?)));
            }
            Encoding::Csv { style, has_header, codec } => {
                has_header.then(|| style.write_header(&mut text, &schema)).transpose()?;
                (TextRows::Csv(style), codec)
            }
            Encoding::Json { is_array, codec } => {
                text.extend(if is_array { &b"[\n"[..] } else { b"" });
                (TextRows::Json(JsonRows::divided_by(if is_array { ",\n" } else { "\n" }), is_array), codec)
            }
        };
        Ok(Self::Text { rows, codec, text, ready: Vec::new() })
    }

    /// Returns the bytes that are final, which the caller may take.
    fn write(&mut self, batch: &RecordBatch) -> Encoded<&mut Vec<u8>> {
        match self {
            Self::Parquet(writer) => Ok(writer.write(batch).map(|()| writer.inner_mut())?),
            Self::Text { rows, codec, text, ready } => {
                match rows {
                    TextRows::Csv(style) => style.write_rows(text, batch)?,
                    TextRows::Json(rows, _) => rows.write(text, batch)?,
                }
                if text.len() >= UPLOAD_BYTES {
                    append(*codec, &std::mem::take(text), ready)?;
                }
                Ok(ready)
            }
        }
    }

    fn finish(self) -> Encoded<Vec<u8>> {
        match self {
            Self::Parquet(writer) => Ok(writer.into_inner()?),
            Self::Text { rows, codec, mut text, mut ready } => {
                match rows {
                    TextRows::Json(_, true) => text.extend(b"\n]\n"),
                    TextRows::Json(rows, false) if rows.has_written() => text.push(b'\n'),
                    _ => {}
                }
                Ok(append(codec, &text, &mut ready).map(|()| ready)?)
            }
        }
    }
}
