//! Parquet, ORC, Avro and text files behind one interface: parts, which are read by column id.

pub mod avro;
mod orc;
mod pages;
mod parquet;
mod runs;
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
use futures::FutureExt;
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_storage::Storage;

use self::avro::AvroFile;
use self::orc::OrcFile;
pub(crate) use self::pages::Packing;
use self::parquet::ParquetFile;
pub(crate) use self::source::Source;
use crate::cache::{Key, PackedColumn};
use crate::calendar::Hybrid;
use crate::conform::absent;
use crate::text::TextFile;
use crate::{Column, DataFile, FileFormat, FileSet, Layout, MappedName, Pruner, StoredFile, Zone, conform};

pub(crate) const BATCH_ROWS: usize = 8192;

pub(crate) type Batches<E = Error> = Box<dyn Iterator<Item = Result<RecordBatch, E>> + Send>;

pub(crate) struct OpenFile {
    source: Source,
    reader: Reader,
    /// As the file has them.
    columns: Vec<Column>,
    constants: Arc<[(i32, ScalarValue)]>,
    /// The rows of each row group, stripe or run of blocks. A text file's are not known, and it has bytes here.
    pub parts: Vec<Range<u64>>,
}

pub(crate) enum CacheEntry {
    Stored(StoredColumn),
    Constant(ScalarValue),
}

pub(crate) struct StoredColumn {
    pub key: Key,
    pub likely_bytes: u64,
    /// Set if its pages can be decoded straight into the packed form.
    pub packing: Option<Packing>,
}

enum Reader {
    Parquet(Arc<ParquetFile>),
    Orc(Arc<OrcFile>),
    Avro(AvroFile, Vec<Range<usize>>),
    Text(Arc<TextFile>),
}

impl OpenFile {
    /// With its columns as the file has them. A text file needs its layout for that.
    async fn open(storage: &Storage, file: &StoredFile, layout: Option<&Arc<Layout>>) -> Result<Self> {
        let (source, version) = (Source::new(storage.clone(), file.clone()), file.identity());
        let (columns, part_rows, reader) = match file.format {
            FileFormat::Parquet => {
                let file = storage.cached(&file.location, version, ParquetFile::open(&source)).await?;
                (file.columns.clone(), file.part_rows(), Reader::Parquet(file))
            }
            FileFormat::Orc => {
                let file = storage.cached(&file.location, version, OrcFile::open(&source)).await?;
                let (mut columns, is_hybrid) =
                    (file.columns.clone(), file.is_hybrid && layout.is_some_and(|layout| layout.trusts_orc_calendar));
                Hybrid { dates: is_hybrid, timestamps: is_hybrid }.mark(&mut columns);
                (columns, file.part_rows(), Reader::Orc(file))
            }
            FileFormat::Avro => {
                let avro =
                    AvroFile::open(source.read(0..file.size).await?, &[]).map_err(|error| source.damaged(error))?;
                let (blocks, rows) = avro.parts().map_err(|error| source.damaged(error))?.into_iter().unzip();
                let mut columns = avro.columns.clone();
                Hybrid::noted(|key| avro.header_value(key), false).mark(&mut columns);
                (columns, rows, Reader::Avro(avro, blocks))
            }
            FileFormat::Text => {
                let described = layout.and_then(|layout| Some((layout.clone(), layout.text.clone()?)));
                let (layout, format) = described.ok_or_else(|| Error::internal("a text file has no layout"))?;
                let text = TextFile::open(&source, layout, format).await?;
                (
                    Vec::new(),
                    text.parts(&source).iter().map(|bytes| bytes.end - bytes.start).collect(),
                    Reader::Text(Arc::new(text)),
                )
            }
        };
        let parts = part_rows.iter().scan(0, |end, rows| Some(std::mem::replace(end, *end + rows)..*end)).collect();
        Ok(Self { source, reader, columns, constants: Arc::new([]), parts })
    }

    pub async fn open_data(set: &FileSet, data: &DataFile) -> Result<Self> {
        let mut file = Self::open(&set.storage, &data.stored, data.layout.as_ref()).await?;
        file.constants = data.constants[..].into();
        match &data.layout {
            Some(layout) if layout.text.is_none() => file.follow(layout)?,
            Some(_) => {}
            None => file.ensure_ids(set.name_mapping.as_deref())?,
        }
        // `count(*)` trusts the recorded number, so the file must agree with it.
        match file.rows().zip(data.stored.rows).filter(|(rows, recorded)| rows != recorded) {
            Some((rows, recorded)) => {
                Err(file.source.damaged(format!("it has {rows} rows, but the table's metadata says {recorded}")))
            }
            None => Ok(file),
        }
    }

    /// Without a request: `None` unless it is a Parquet file whose footer is in memory.
    pub fn open_if_cached(set: &FileSet, data: &DataFile) -> Option<Self> {
        Self::is_cached(set, &data.stored).then(|| Self::open_data(set, data).now_or_never())??.ok()
    }

    /// Whether opening it needs no request.
    pub fn is_cached(set: &FileSet, file: &StoredFile) -> bool {
        set.storage.has_cached::<ParquetFile>(&file.location, file.identity())
    }

    fn ensure_ids(&mut self, mapping: Option<&[MappedName]>) -> Result<()> {
        if self.columns.iter().all(|column| column.id.is_none()) {
            let unmapped = || {
                Error::unsupported("it has no field ids, and the table has no name mapping")
                    .hint("Set the table property schema.name-mapping.default.")
            };
            Column::apply_mapping(&mut self.columns, mapping.ok_or_else(|| self.source.about(unmapped()))?);
        }
        Ok(())
    }

    fn follow(&mut self, layout: &Layout) -> Result<()> {
        Column::forget_ids(&mut self.columns);
        // Older Hive gives the columns of an ORC file no names of their own.
        let is_nameless = |(position, column): (usize, &Column)| *column.field.name() == format!("_col{position}");
        if layout.is_by_position || self.columns.iter().enumerate().all(is_nameless) {
            self.columns.iter_mut().zip(&layout.names).for_each(|(column, name)| column.adopt(name));
        } else {
            Column::apply_mapping(&mut self.columns, &layout.names);
        }
        layout
            .check_complete(|id| self.columns.iter().any(|column| column.id == id))
            .map_err(|error| self.source.about(error))
    }

    /// `None` for a text file.
    pub fn rows(&self) -> Option<u64> {
        (!matches!(self.reader, Reader::Text(_))).then(|| self.parts.last().map_or(0, |part| part.end))
    }

    /// A column's bounds in each part.
    pub fn zone(&self, column: &Column) -> Option<Zone> {
        let Reader::Parquet(file) = &self.reader else { return None };
        file.zone(column, &self.columns, 0..self.parts.len())
    }

    /// For each part, whether it may hold a matching row.
    pub fn prune_parts(&self, pruner: &Pruner, parts: Range<usize>) -> Vec<bool> {
        match &self.reader {
            Reader::Parquet(file) => file.prune_row_groups(pruner, &self.columns, parts),
            _ => vec![true; parts.len()],
        }
    }

    /// The rows of a part that lie in pages that may match. `None` means all.
    pub fn prune_pages(&self, pruner: &Pruner, part: usize) -> Option<BooleanBuffer> {
        let Reader::Parquet(file) = &self.reader else { return None };
        file.prune_pages(pruner, &self.columns, part)
    }

    /// `None` if the cache does not take such a column, or such a file.
    pub fn cache_entry(&self, part: usize, column: &Column) -> Option<CacheEntry> {
        let is_columnar = matches!(self.reader, Reader::Parquet(_) | Reader::Orc(_));
        if !is_columnar || column.data_type().is_nested() {
            return None;
        }
        let Some((root, stored)) = self.columns.iter().find_position(|stored| stored.id == column.id) else {
            let value = absent(column, &self.constants, 1).ok()?;
            return ScalarValue::try_from_array(&value, 0).ok().map(CacheEntry::Constant);
        };
        let ((owner, location, version), rows) =
            (self.source.identity(), self.parts[part].end - self.parts[part].start);
        let packing = match &self.reader {
            Reader::Parquet(file) if stored.children.is_empty() => Packing::of(file.chunk(part, root)?, stored, column),
            _ => None,
        };
        let likely_bytes = match &self.reader {
            _ if let Some(width) = column.data_type().primitive_width() => {
                packing.as_ref().map_or(width as u64, |_| 4) * rows
            }
            Reader::Parquet(file) => file.column_bytes(part, root).max(2 * rows),
            _ => self.source.size() / self.parts.len() as u64,
        };
        let shape = (column.data_type().clone(), [column.is_uuid, column.is_padded, stored.is_hybrid]);
        let key = Key { owner, location, version, part, column: root, shape };
        Some(CacheEntry::Stored(StoredColumn { key, likely_bytes, packing }))
    }

    /// `None` unless the column has a packing, and its pages bear that out.
    pub async fn read_packed(&self, StoredColumn { key, packing, .. }: &StoredColumn) -> Result<Option<PackedColumn>> {
        let (Reader::Parquet(file), Some(packing)) = (&self.reader, packing) else { return Ok(None) };
        file.read_packed(&self.source, (key.part, key.column), *packing, &key.shape.0).await
    }

    /// What its columns are known by, which a name mapping can change.
    pub fn ids(&self) -> Vec<Option<i32>> {
        self.columns.iter().map(|column| column.id).collect()
    }

    /// Whether reading two sets of columns costs no more than reading them together.
    pub fn is_columnar(&self) -> bool {
        matches!(self.reader, Reader::Parquet(_))
    }

    /// Fetches what is needed, and then decodes the selected rows of `wanted` batch by batch.
    pub async fn read(&self, part: usize, wanted: Vec<Column>, selection: Option<&BooleanBuffer>) -> Result<Batches> {
        if let Reader::Text(file) = &self.reader {
            return self.read_text(file, part, wanted).await;
        }
        let stored_at = |column: &Column| self.columns.iter().position(|stored| stored.id == column.id);
        let roots = wanted.iter().filter_map(stored_at).sorted().dedup().collect_vec();
        let part_rows = (self.parts[part].end - self.parts[part].start) as usize;
        let rows = selection.map_or(part_rows, BooleanBuffer::count_set_bits);
        let selection = selection.filter(|_| rows < part_rows);
        let decoded = match &self.reader {
            _ if roots.is_empty() => rows_without_columns(rows),
            Reader::Parquet(file) => file.read(&self.source, part, &roots, selection).await?,
            Reader::Orc(file) => select(file.read(&self.source, part, &roots).await?, selection),
            Reader::Avro(file, blocks) => {
                select(file.read(blocks[part].clone(), &roots).map_err(|error| self.source.damaged(error))?, selection)
            }
            Reader::Text(_) => return Err(Error::internal("a text file has no rows to select")),
        };

        let origins = wanted.iter().map(|column| {
            let root = stored_at(column)?;
            Some((roots.binary_search(&root).ok()?, self.columns[root].clone()))
        });
        let origins = origins.collect();
        Ok(self.shaped(decoded, wanted, origins, Some(rows)))
    }

    async fn read_text(&self, file: &Arc<TextFile>, part: usize, wanted: Vec<Column>) -> Result<Batches> {
        let stored = wanted.iter().filter(|column| file.has(column)).cloned().collect_vec();
        let origins =
            wanted.iter().map(|column| stored.iter().cloned().find_position(|stored| stored.id == column.id)).collect();
        Ok(self.shaped(file.read(&self.source, self.parts[part].clone(), stored).await?, wanted, origins, None))
    }

    /// `origins` say where in a decoded batch each of `wanted` is, and in what shape.
    fn shaped(
        &self,
        decoded: Batches<ArrowError>,
        wanted: Vec<Column>,
        origins: Vec<Option<(usize, Column)>>,
        rows: Option<usize>,
    ) -> Batches {
        let (schema, constants) = (Column::schema(&wanted), self.constants.clone());
        let shape = move |batch: RecordBatch| {
            let arrays = wanted.iter().zip(&origins).map(|(column, origin)| match origin {
                Some((position, stored)) => conform(batch.column(*position), stored, column, &constants),
                None => absent(column, &constants, batch.num_rows()),
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            RecordBatch::try_new_with_options(schema.clone(), arrays.try_collect()?, &options)
        };
        checked(Box::new(decoded.map(move |batch| shape(batch?))), rows, self.source.clone())
    }
}

/// Names the file in every failure, a decoder's panic included, and fails unless exactly `rows` rows arrive.
fn checked(mut batches: Batches<ArrowError>, mut rows: Option<usize>, source: Source) -> Batches {
    Box::new(std::iter::from_fn(move || {
        let failure = match catch_unwind(AssertUnwindSafe(|| batches.next())) {
            Ok(Some(Ok(batch))) if rows.is_none_or(|rows| batch.num_rows() <= rows) => {
                rows = rows.map(|rows| rows - batch.num_rows());
                return Some(Ok(batch));
            }
            Ok(None) if rows.unwrap_or(0) == 0 => return None,
            Ok(None | Some(Ok(_))) => "it does not have the recorded number of rows".to_owned(),
            Ok(Some(Err(error))) => error.to_string(),
            Err(_) => "its contents are damaged".to_owned(),
        };
        (batches, rows) = (Box::new(std::iter::empty()), None);
        Some(Err(source.damaged(failure)))
    }))
}

pub(crate) fn rows_without_columns(rows: usize) -> Batches<ArrowError> {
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
    let mut open = OpenFile::open(storage, file, None).await?;
    open.ensure_ids(Some(&mapping.collect_vec()))?;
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

/// The columns that a Parquet, ORC or Avro file itself has.
pub async fn file_columns(storage: &Storage, file: &StoredFile) -> Result<Vec<Column>> {
    Ok(OpenFile::open(storage, file, None).await?.columns)
}

/// All the rows of a small file, such as a table format's own metadata, whose columns `layout` finds.
pub async fn read_file(
    storage: &Storage,
    file: &StoredFile,
    layout: &Layout,
    columns: &[Column],
) -> Result<RecordBatch> {
    let (mut open, mut batches) = (OpenFile::open(storage, file, None).await?, Vec::new());
    open.follow(layout)?;
    for part in 0..open.parts.len() {
        batches.extend(open.read(part, columns.to_vec(), None).await?.collect::<Result<Vec<_>>>()?);
    }
    arrow::compute::concat_batches(&Column::schema(columns), &batches).map_err(|error| open.source.damaged(error))
}
