use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use lakemoor_core::Result;
use lakemoor_storage::Weighed;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::basic::{ColumnOrder, SortOrder, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};

use super::pages::Packing;
use super::source::Source;
use super::{BATCH_ROWS, Batches, select};
use crate::cache::PackedColumn;
use crate::calendar::Hybrid;
use crate::prune::ZonesFrom;
use crate::{Column, Pruner, Zone, conform};

/// Skipping pays when the selected rows come in runs, or singly, with at least this many rows to each.
const SKIP_ABOVE_ROWS_PER_RUN: usize = 48;

/// A Parquet file's footer and page index.
pub(super) struct ParquetFile {
    metadata: ArrowReaderMetadata,
    pub columns: Vec<Column>,
}

impl Weighed for ParquetFile {
    fn weight(&self) -> usize {
        self.metadata.metadata().memory_size() + self.columns.len() * 512
    }
}

impl ParquetFile {
    pub async fn open(source: &Source) -> Result<Self> {
        let mut needed = 0;
        let footer = loop {
            let mut reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
            match reader.try_parse_sized(&source.tail(needed).await?, source.size()) {
                Err(ParquetError::NeedMoreData(more)) if more as u64 > needed => needed = more as u64,
                outcome => break outcome.and_then(|()| reader.finish()),
            }
        };
        footer.and_then(Self::from_footer).map_err(|error| source.damaged(error))
    }

    fn from_footer(footer: ParquetMetaData) -> Result<Self, ParquetError> {
        // A writer's own Arrow schema may lack the ids, and may ask for dictionaries or large types.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let plain = ArrowReaderMetadata::try_new(Arc::new(footer), options.clone())?;
        // Nanoseconds would overflow in the year 2262.
        let int96 = Int96Coercer::new(plain.parquet_schema(), plain.schema(), &TimeUnit::Microsecond).coerce();
        let fields = int96.as_ref().unwrap_or(plain.schema()).fields().iter().map(|field| match field.data_type() {
            DataType::Utf8 => Arc::new(Field::clone(field).with_data_type(DataType::Utf8View)),
            _ => field.clone(),
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let metadata = ArrowReaderMetadata::try_new(plain.metadata().clone(), options.with_schema(schema.clone()))?;
        let column = |(plain, field): (_, &Arc<Field>)| Column { field: field.clone(), ..Column::from_field(plain) };
        let mut columns: Vec<_> = plain.schema().fields().iter().zip(schema.fields()).map(column).collect();
        for (column, stored) in columns.iter_mut().zip(plain.parquet_schema().root_schema().get_fields()) {
            column.is_uuid = stored.get_basic_info().logical_type_ref() == Some(&parquet::basic::LogicalType::Uuid);
        }
        let notes = plain.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let note = |key: &str| {
            notes.clone().find(|note| note.key == key).map(|note| note.value.as_deref().unwrap_or_default())
        };
        Hybrid::noted(note, int96.is_some()).mark(&mut columns);
        Ok(Self { metadata, columns })
    }

    pub fn part_rows(&self) -> Vec<u64> {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows().max(0).cast_unsigned()).collect()
    }

    /// Uncompressed.
    pub fn column_bytes(&self, group: usize, root: usize) -> u64 {
        let (schema, chunks) = (self.metadata.parquet_schema(), self.metadata.metadata().row_group(group).columns());
        let own = chunks.iter().enumerate().filter(|(leaf, _)| schema.get_column_root_idx(*leaf) == root);
        own.map(|(_, chunk)| chunk.uncompressed_size().max(0).cast_unsigned()).sum()
    }

    /// The first, if the column is nested.
    pub fn chunk(&self, group: usize, root: usize) -> Option<&ColumnChunkMetaData> {
        let schema = self.metadata.parquet_schema();
        let leaf = (root..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == root)?;
        self.metadata.metadata().row_group(group).columns().get(leaf)
    }

    /// `None` if its pages are not as `packing` expects.
    pub async fn read_packed(
        &self,
        source: &Source,
        (group, root): (usize, usize),
        packing: Packing,
        data_type: &DataType,
    ) -> Result<Option<PackedColumn>> {
        let Some(chunk) = self.chunk(group, root) else { return Ok(None) };
        let Ok((start, length)) = catch_unwind(AssertUnwindSafe(|| chunk.byte_range())) else { return Ok(None) };
        let bytes = source.read(start..start.saturating_add(length)).await?;
        let rows = self.metadata.metadata().row_group(group).num_rows() as usize;
        if rows > BATCH_ROWS {
            crate::release_woken_task();
        }
        Ok(catch_unwind(AssertUnwindSafe(|| packing.decode(bytes, chunk, rows, data_type))).ok().flatten())
    }

    pub async fn read(
        &self,
        source: &Source,
        group: usize,
        roots: &[usize],
        selection: Option<&BooleanBuffer>,
    ) -> Result<Batches<arrow::error::ArrowError>> {
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(self.metadata.clone())
            .with_row_groups(vec![group])
            .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), roots.iter().copied()))
            .with_batch_size(BATCH_ROWS);
        let skips = selection.filter(|rows| rows.set_slices().nth(rows.len() / SKIP_ABOVE_ROWS_PER_RUN).is_none());
        if let Some(rows) = skips {
            let runs = rows.set_slices().map(|(start, end)| start..end);
            builder = builder.with_row_selection(RowSelection::from_consecutive_ranges(runs, rows.len()));
        }
        let mut decoder = builder.build().map_err(|error| source.damaged(error))?;
        loop {
            match decoder.try_next_reader().map_err(|error| source.damaged(error))? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = source.read_ranges(&ranges).await?;
                    decoder.push_ranges(ranges, bytes).map_err(|error| source.damaged(error))?;
                }
                DecodeResult::Data(reader) => {
                    return Ok(select(Box::new(reader), selection.filter(|_| skips.is_none())));
                }
                DecodeResult::Finished => return Ok(Box::new(std::iter::empty())),
            }
        }
    }

    /// `stored` are this file's columns, with any name mapping applied.
    pub fn prune_row_groups(&self, pruner: &Pruner, stored: &[Column], groups: Range<usize>) -> Vec<bool> {
        let rows =
            self.metadata.metadata().row_groups()[groups.clone()].iter().map(|group| group.num_rows().cast_unsigned());
        pruner.keep(&ZonesFrom(rows.collect(), |column: &Column| self.zone(column, stored, groups.clone())))
    }

    pub fn zone(&self, column: &Column, stored: &[Column], groups: Range<usize>) -> Option<Zone> {
        let (groups, (stored, converter)) =
            (&self.metadata.metadata().row_groups()[groups], self.statistics_of(column, stored)?);
        let (min, max) = (converter.row_group_mins(groups).ok()?, converter.row_group_maxes(groups).ok()?);
        zone(stored, column, &min, &max, converter.row_group_null_counts(groups).ok()?)
    }

    pub fn prune_pages(&self, pruner: &Pruner, stored: &[Column], group: usize) -> Option<BooleanBuffer> {
        let footer = self.metadata.metadata();
        let index = &**footer.page_index()?;
        // Each column has its own page boundaries, so each is tested alone.
        let by_column = pruner.columns().iter().filter_map(|column| {
            let (stored, converter) = self.statistics_of(column, stored)?;
            let leaf = converter.parquet_column_index()?;
            let pages = index.offset_index(group, leaf)?.page_locations().len();
            index.column_index(group, leaf).filter(|bounds| pages > 1 && bounds.num_pages() as usize == pages)?;
            let rows = converter.data_page_row_counts(index, footer.row_groups(), [&group]).ok()??;
            let min = converter.data_page_mins(index, [&group]).ok()?;
            let max = converter.data_page_maxes(index, [&group]).ok()?;
            let zone = zone(stored, column, &min, &max, converter.data_page_null_counts(index, [&group]).ok()?)?;
            let keep =
                pruner.keep(&ZonesFrom(rows.clone(), |asked: &Column| (asked.id == column.id).then(|| zone.clone())));
            let group_rows = footer.row_group(group).num_rows() as usize;
            let covers_group =
                rows.values().iter().try_fold(0u64, |sum, rows| sum.checked_add(*rows)) == Some(group_rows as u64);
            (covers_group && keep.contains(&false)).then(|| {
                let mut selected = BooleanBufferBuilder::new(group_rows);
                keep.iter().zip(rows.values()).for_each(|(keep, rows)| selected.append_n(*rows as usize, *keep));
                selected.finish()
            })
        });
        by_column.reduce(|a, b| &a & &b)
    }

    /// `None` unless the file has `column` as a plain top-level column whose statistics can be trusted.
    fn statistics_of<'a>(
        &'a self,
        column: &Column,
        stored: &'a [Column],
    ) -> Option<(&'a Column, StatisticsConverter<'a>)> {
        let schema = self.metadata.parquet_schema();
        let root = stored.iter().position(|stored| stored.id == column.id && stored.children.is_empty())?;
        let leaf = (0..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == root)?;
        // Old writers compared everything as signed, which misorders text and decimals.
        let is_number = !matches!(
            schema.column(leaf).physical_type(),
            PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY | PhysicalType::INT96
        );
        let trusted = match self.metadata.metadata().file_metadata().column_order(leaf) {
            ColumnOrder::TYPE_DEFINED_ORDER(order) => order != SortOrder::UNDEFINED,
            _ => is_number && schema.column(leaf).sort_order() == SortOrder::SIGNED,
        };
        let converter =
            StatisticsConverter::from_column_index(leaf, &stored[root].field, schema).ok().filter(|_| trusted)?;
        Some((&stored[root], converter.with_missing_null_counts_as_zero(false)))
    }
}

fn zone(stored: &Column, column: &Column, min: &ArrayRef, max: &ArrayRef, nulls: UInt64Array) -> Option<Zone> {
    // As text, numbers and dates have another order.
    if column.data_type().is_string() && (column.is_padded || !stored.data_type().is_string()) && !column.is_uuid {
        return None;
    }
    let may_hold_nan = BooleanArray::new(BooleanBuffer::new_set(nulls.len()), None);
    let zone =
        Zone { min: conform(min, stored, column, &[]).ok()?, max: conform(max, stored, column, &[]).ok()?, nulls };
    zone.allowing_for_nan(&may_hold_nan).ok()
}
