//! Writes one Parquet file, and describes it for a manifest.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type, SchemaRef};
use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, PrimitiveType, Schema, Struct};
use lakemoor_core::{Error, Result};
use lakemoor_storage::FileWriter;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use super::settings::{MetricsMode, WriteSettings};

/// Less than this waits for the end of the file, so that a small file takes one request.
const UPLOAD_ABOVE_BYTES: usize = 8 << 20;

/// What all the files of one write share.
pub(super) struct Layout {
    pub table_schema: Arc<Schema>,
    pub file_schema: SchemaRef,
    pub spec_id: i32,
    pub settings: WriteSettings,
}

pub(super) struct DataFileWriter {
    layout: Arc<Layout>,
    encoder: ArrowWriter<Vec<u8>>,
    output: FileWriter,
    /// By field id, for top-level columns.
    nan_counts: HashMap<i32, u64>,
}

impl DataFileWriter {
    pub fn new(layout: Arc<Layout>, output: FileWriter) -> Result<Self> {
        let options =
            ArrowWriterOptions::new().with_properties(layout.settings.parquet.clone()).with_skip_arrow_metadata(true);
        let encoder = ArrowWriter::try_new_with_options(Vec::new(), layout.file_schema.clone(), options)
            .map_err(Error::internal)?;
        Ok(Self { layout, encoder, output, nan_counts: HashMap::new() })
    }

    pub fn is_full(&self) -> bool {
        self.encoder.bytes_written() + self.encoder.in_progress_size() >= self.layout.settings.target_file_bytes
    }

    pub fn memory(&self) -> usize {
        self.encoder.memory_size() + self.encoder.inner().len()
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (field, values) in self.layout.table_schema.as_struct().fields().iter().zip(batch.columns()) {
            let nans = match values.data_type() {
                DataType::Float32 => {
                    values.as_primitive::<Float32Type>().iter().flatten().filter(|value| value.is_nan()).count()
                }
                DataType::Float64 => {
                    values.as_primitive::<Float64Type>().iter().flatten().filter(|value| value.is_nan()).count()
                }
                _ => continue,
            };
            *self.nan_counts.entry(field.id).or_default() += nans as u64;
        }
        self.encoder.write(batch).map_err(Error::internal)?;
        if self.encoder.in_progress_size() >= self.layout.settings.row_group_bytes {
            self.encoder.flush().map_err(Error::internal)?;
        }
        if self.encoder.inner().len() >= UPLOAD_ABOVE_BYTES {
            self.output.append(std::mem::take(self.encoder.inner_mut()).into()).await?;
        }
        Ok(())
    }

    pub async fn finish(mut self, partition: Struct) -> Result<DataFile> {
        let footer = self.encoder.finish().map_err(Error::internal)?;
        let mut file = DataFileBuilder::default();
        file.content(DataContentType::Data)
            .file_path(self.output.location().to_owned())
            .file_format(DataFileFormat::Parquet)
            .partition(partition)
            .partition_spec_id(self.layout.spec_id)
            .record_count(footer.file_metadata().num_rows().cast_unsigned())
            .file_size_in_bytes(self.encoder.bytes_written() as u64)
            .split_offsets(Some(
                footer.row_groups().iter().map(|group| group.column(0).byte_range().0.cast_signed()).collect(),
            ));
        self.add_statistics(&mut file, &footer);
        self.output.finish(std::mem::take(self.encoder.inner_mut()).into()).await?;
        file.build().map_err(Error::internal)
    }

    fn add_statistics(&self, file: &mut DataFileBuilder, footer: &ParquetMetaData) {
        let [mut sizes, mut values, mut nulls, mut nans] = Default::default();
        let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
        // The counts of a field within a list or a map would not be counts of rows.
        for (leaf, column) in footer
            .file_metadata()
            .schema_descr()
            .columns()
            .iter()
            .enumerate()
            .filter(|(_, column)| column.max_rep_level() == 0)
        {
            let id = column.self_type().get_basic_info().id();
            let schema = &self.layout.table_schema;
            let Some(kind) = schema.field_by_id(id).and_then(|field| field.field_type.as_primitive_type()) else {
                continue;
            };
            let mode = self.layout.settings.metrics_mode(schema.name_by_field_id(id).unwrap_or_default());
            if mode == MetricsMode::None {
                continue;
            }
            let chunks: Vec<_> = footer.row_groups().iter().map(|group| group.column(leaf)).collect();
            let record =
                |counts: &mut HashMap<i32, u64>, count: Option<u64>| counts.extend(count.map(|count| (id, count)));
            record(&mut sizes, Some(chunks.iter().map(|chunk| chunk.compressed_size().cast_unsigned()).sum()));
            record(&mut values, Some(chunks.iter().map(|chunk| chunk.num_values().cast_unsigned()).sum()));
            record(&mut nulls, chunks.iter().map(|chunk| chunk.statistics()?.null_count_opt()).sum());
            record(&mut nans, self.nan_counts.get(&id).copied());
            if let Some((least, greatest)) = bounds(&chunks, kind).filter(|_| mode == MetricsMode::Bounds) {
                lower.insert(id, least);
                upper.insert(id, greatest);
            }
        }
        file.column_sizes(sizes)
            .value_counts(values)
            .null_value_counts(nulls)
            .nan_value_counts(nans)
            .lower_bounds(lower)
            .upper_bounds(upper);
    }
}

/// `None` unless every row group that has a value has bounds.
fn bounds(chunks: &[&ColumnChunkMetaData], kind: &PrimitiveType) -> Option<(Datum, Datum)> {
    let mut all: Option<(Datum, Datum)> = None;
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == Some(chunk.num_values().cast_unsigned()) {
            continue;
        }
        let decode = |bytes: &[u8]| {
            let mut bytes = bytes.to_vec();
            // Iceberg has decimals big-endian, and Parquet has the small ones as little-endian integers.
            if matches!(
                (kind, statistics),
                (PrimitiveType::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_))
            ) {
                bytes.reverse();
            }
            Datum::try_from_bytes(&bytes, kind.clone()).ok().filter(|bound| !bound.is_nan())
        };
        let (min, max) = (decode(statistics.min_bytes_opt()?)?, decode(statistics.max_bytes_opt()?)?);
        all = Some(match all {
            Some((least, greatest)) => {
                (if min < least { min } else { least }, if max > greatest { max } else { greatest })
            }
            None => (min, max),
        });
    }
    all
}
