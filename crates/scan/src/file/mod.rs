//! Parquet, ORC and Avro files behind one interface: parts, which are read by column id.

pub mod avro;
mod orc;
mod parquet;
mod source;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_storage::Storage;

use self::avro::AvroFile;
use self::orc::OrcFile;
use self::parquet::ParquetFile;
use self::source::Source;
use crate::conform::absent;
use crate::{Column, FileFormat, MappedName, Pruner, StoredFile, conform};

pub(crate) const BATCH_ROWS: usize = 8192;

pub(crate) type Batches<E = Error> = Box<dyn Iterator<Item = Result<RecordBatch, E>> + Send>;

pub(crate) struct OpenFile {
    source: Source,
    reader: Reader,
    /// As the file has them.
    columns: Vec<Column>,
    constants: Arc<[(i32, ScalarValue)]>,
    /// The rows of each row group or stripe.
    pub parts: Vec<Range<u64>>,
}

enum Reader {
    Parquet(Arc<ParquetFile>),
    Orc(Arc<OrcFile>),
    Avro(AvroFile),
}

impl OpenFile {
    pub async fn open(
        storage: &Storage,
        file: &StoredFile,
        mapping: Option<&[MappedName]>,
        constants: &[(i32, ScalarValue)],
    ) -> Result<Self> {
        let source = Source::new(storage.clone(), file.clone());
        let (mut columns, part_rows, reader) = match file.format {
            FileFormat::Parquet => {
                let file = storage.cached(&file.location, file.size, ParquetFile::open(&source)).await?;
                (file.columns.clone(), file.part_rows(), Reader::Parquet(file))
            }
            FileFormat::Orc => {
                let file = storage.cached(&file.location, file.size, OrcFile::open(&source)).await?;
                (file.columns.clone(), file.part_rows(), Reader::Orc(file))
            }
            FileFormat::Avro => {
                let avro =
                    AvroFile::open(source.read(0..file.size).await?, &[]).map_err(|error| source.damaged(error))?;
                (avro.columns.clone(), vec![file.rows], Reader::Avro(avro))
            }
        };
        if columns.iter().all(|column| column.id.is_none()) {
            let mapping = mapping.ok_or_else(|| {
                Error::unsupported(format!(
                    "cannot read {}: it has no field ids, and the table has no name mapping",
                    file.location
                ))
                .hint("Set the table property schema.name-mapping.default.")
            })?;
            Column::apply_mapping(&mut columns, mapping);
        }
        let parts = part_rows.iter().scan(0, |end, rows| Some(std::mem::replace(end, *end + rows)..*end)).collect();
        Ok(Self { source, reader, columns, constants: constants.into(), parts })
    }

    /// `count(*)` trusts the recorded number, so a data file must agree with it. Some writers miscount delete files.
    pub fn check_rows(self, recorded: u64) -> Result<Self> {
        match self.parts.last().map_or(0, |part| part.end) {
            rows if rows == recorded => Ok(self),
            rows => Err(self.source.damaged(format!("it has {rows} rows, but the table's metadata says {recorded}"))),
        }
    }

    /// For each part, whether it may hold a matching row.
    pub fn prune_parts(&self, pruner: &Pruner, parts: Range<usize>) -> Vec<bool> {
        match &self.reader {
            Reader::Parquet(file) => file.prune_row_groups(pruner, &self.columns, parts),
            Reader::Orc(_) | Reader::Avro(_) => vec![true; parts.len()],
        }
    }

    /// The rows of a part that lie in pages that may match. `None` means all.
    pub fn prune_pages(&self, pruner: &Pruner, part: usize) -> Option<BooleanBuffer> {
        let Reader::Parquet(file) = &self.reader else { return None };
        file.prune_pages(pruner, &self.columns, part)
    }

    /// Whether reading two sets of columns costs no more than reading them together.
    pub fn is_columnar(&self) -> bool {
        matches!(self.reader, Reader::Parquet(_))
    }

    /// Fetches what is needed, and then decodes the selected rows of `wanted` batch by batch.
    pub async fn read(&self, part: usize, wanted: Vec<Column>, selection: Option<&BooleanBuffer>) -> Result<Batches> {
        let stored_at = |column: &Column| self.columns.iter().position(|stored| stored.id == column.id);
        let roots = wanted.iter().filter_map(stored_at).sorted().dedup().collect_vec();
        let part_rows = (self.parts[part].end - self.parts[part].start) as usize;
        let rows = selection.map_or(part_rows, BooleanBuffer::count_set_bits);
        let selection = selection.filter(|_| rows < part_rows);
        let decoded = match &self.reader {
            _ if roots.is_empty() => rows_without_columns(rows),
            Reader::Parquet(file) => file.read(&self.source, part, &roots, selection).await?,
            Reader::Orc(file) => select(file.read(&self.source, part, &roots).await?, selection),
            Reader::Avro(file) => {
                select(file.read(Some(&roots)).map_err(|error| self.source.damaged(error))?, selection)
            }
        };

        let origins = wanted.iter().map(|column| {
            let root = stored_at(column)?;
            Some((roots.binary_search(&root).ok()?, self.columns[root].clone()))
        });
        let (origins, schema, constants) = (origins.collect_vec(), Column::schema(&wanted), self.constants.clone());
        let shape = move |batch: RecordBatch| {
            let arrays = wanted.iter().zip(&origins).map(|(column, origin)| match origin {
                Some((position, stored)) => conform(batch.column(*position), stored, column, &constants),
                None => absent(column, &constants, batch.num_rows()),
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            RecordBatch::try_new_with_options(schema.clone(), arrays.try_collect()?, &options)
        };
        Ok(checked(Box::new(decoded.map(move |batch| shape(batch?))), rows, self.source.clone()))
    }
}

/// Names the file in every failure, a decoder's panic included, and fails unless exactly `rows` rows arrive.
fn checked(mut batches: Batches<ArrowError>, mut rows: usize, source: Source) -> Batches {
    Box::new(std::iter::from_fn(move || {
        let failure = match catch_unwind(AssertUnwindSafe(|| batches.next())) {
            Ok(Some(Ok(batch))) if batch.num_rows() <= rows => {
                rows -= batch.num_rows();
                return Some(Ok(batch));
            }
            Ok(None) if rows == 0 => return None,
            Ok(None | Some(Ok(_))) => "it does not have the recorded number of rows".to_owned(),
            Ok(Some(Err(error))) => error.to_string(),
            Err(_) => "its contents are damaged".to_owned(),
        };
        (batches, rows) = (Box::new(std::iter::empty()), 0);
        Some(Err(source.damaged(failure)))
    }))
}

fn rows_without_columns(rows: usize) -> Batches<ArrowError> {
    Box::new((0..rows).step_by(BATCH_ROWS).map(move |start| {
        let options = RecordBatchOptions::new().with_row_count(Some(BATCH_ROWS.min(rows - start)));
        RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)
    }))
}

/// Drops rows after decoding, where the decoder cannot skip them or is slower when it does.
fn select(batches: Batches<ArrowError>, selection: Option<&BooleanBuffer>) -> Batches<ArrowError> {
    let Some(selection) = selection.cloned() else { return batches };
    let mut start = 0;
    Box::new(batches.map(move |batch| {
        let batch = batch?;
        let offset = start;
        start += batch.num_rows();
        if start > selection.len() {
            return Err(ArrowError::ParseError("it has more rows than are recorded".into()));
        }
        filter_record_batch(&batch, &BooleanArray::new(selection.slice(offset, batch.num_rows()), None))
    }))
}

/// Reads a delete file. Every one of `columns` must be in it: a missing key would read as NULL, and delete other rows.
pub(crate) async fn read_whole(
    storage: &Storage,
    file: &StoredFile,
    columns: &[Column],
    mut accept: impl FnMut(RecordBatch) -> Result<(), ArrowError>,
) -> Result<()> {
    let mapping = columns.iter().map(|column| MappedName {
        id: column.id,
        names: vec![column.field.name().clone()],
        children: Vec::new(),
    });
    let open = OpenFile::open(storage, file, Some(&mapping.collect_vec()), &[]).await?;
    for key in columns.iter().map(Column::leaf) {
        if !open.columns.iter().any(|stored| stored.find(&|inner| inner.id == key.id).is_some()) {
            return Err(open.source.damaged(format!("it lacks the column \"{}\"", key.field.name())));
        }
    }
    for part in 0..open.parts.len() {
        for batch in open.read(part, columns.to_vec(), None).await? {
            accept(batch?).map_err(|error| open.source.damaged(error))?;
        }
    }
    Ok(())
}
