//! Reads one row group. The columns that decide which rows stay come first; the rest are decoded only for those rows.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{BatchCoalescer, filter_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use itertools::Itertools;

use crate::cache::Kept;
use crate::file::{BATCH_ROWS, Batches};
use crate::filter::Step;
use crate::queue::{ReadyFile, Task, WorkQueue};
use crate::read_cached::CachedPart;
use crate::{Column, external};

/// What a scan returns.
#[derive(Clone)]
pub(crate) struct Output {
    pub table: Arc<[Column]>,
    /// Positions in the table. One may come twice.
    pub positions: Vec<usize>,
    pub schema: SchemaRef,
    /// A `LIMIT` wants only its first rows.
    pub stops_early: bool,
}

impl Output {
    fn columns(&self, positions: &[usize]) -> Vec<Column> {
        positions.iter().map(|position| self.table[*position].clone()).collect()
    }

    /// `arrays` are the table's columns at `positions`.
    fn assemble(&self, positions: &[usize], arrays: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
        let arrays = self
            .positions
            .iter()
            .filter_map(|wanted| Some(arrays[positions.iter().position(|at| at == wanted)?].clone()));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays.collect(),
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?)
    }
}

pub(crate) async fn read_part(
    queue: Arc<WorkQueue>,
    output: Arc<Output>,
    ready: Arc<ReadyFile>,
    task: Task,
) -> Result<Batches<DataFusionError>> {
    let (filters, part) = (queue.filters.snapshot()?, task.part);
    let live = live_rows(&queue, &ready, &task, ready.file.prune_pages(&filters.pruner, part));
    let rows = live.as_ref().map_or(task.rows.len(), BooleanBuffer::count_set_bits);

    let steps = filters.steps.iter().filter(|step| step.is_worthwhile()).collect_vec();
    let equalities = &queue.files.files[ready.index].deletes.equalities;
    let mut early = steps.iter().flat_map(|step| &step.positions).copied().unique().collect_vec();
    let mut late = output.positions.iter().copied().unique().filter(|position| !early.contains(position)).collect_vec();
    // A filter must not see a row that an equality delete removes, since it might fail on it.
    if equalities.is_empty()
        && rows > 0
        && let Some(cached) = CachedPart::find(&queue, &output, &ready.file, part, [&early[..], &late].concat()).await?
    {
        let keep = Kept { start: task.rows.start, bits: live.unwrap_or_else(|| BooleanBuffer::new_set(rows)) };
        return cached.read(&queue, output, &steps, keep).await;
    }
    let selection = within_part(live, &task, (ready.file.parts[part].end - ready.file.parts[part].start) as usize);
    if steps.is_empty() || !ready.file.is_columnar() || rows <= BATCH_ROWS {
        early.append(&mut late);
    }
    let mut columns = output.columns(&early);
    let steps = steps.iter().map(|step| step.bind(&early, &Column::schema(&columns))).try_collect()?;
    columns.extend(equalities.iter().flat_map(|deletes| deletes.keys.iter().cloned()));
    let batches = ready.file.read(part, columns, selection.as_ref()).await.map_err(external)?;

    let returned = early.iter().positions(|position| output.positions.contains(position)).collect_vec();
    let positions = returned.iter().map(|index| early[*index]).chain(late.iter().copied()).collect_vec();
    let early_schema = Column::schema(&output.columns(&positions[..returned.len()]));
    let sieve = Sieve { queue, ready: ready.clone(), steps, first_key: early.len() };
    let sieved = batches.map(move |batch| {
        let batch = batch.map_err(external)?;
        Ok((sieve.apply(&batch)?, batch.project(&returned)?))
    });
    let kept_rows =
        |(keep, batch): (BooleanBuffer, RecordBatch)| Ok(filter_record_batch(&batch, &BooleanArray::new(keep, None))?);
    if late.is_empty() {
        let kept = full_batches(Box::new(sieved.map(move |sieved| sieved.and_then(kept_rows))), early_schema);
        return Ok(Box::new(kept.map(move |batch| {
            batch.and_then(|batch| output.assemble(&positions, batch.columns(), batch.num_rows()))
        })));
    }

    let mut passed = BooleanBufferBuilder::new(rows);
    let mut kept = Vec::new();
    for sieved in sieved {
        let sieved = sieved?;
        passed.append_buffer(&sieved.0);
        kept.push(kept_rows(sieved));
        tokio::task::coop::consume_budget().await;
    }
    let passed = spread(&passed.finish(), selection.as_ref());
    if passed.count_set_bits() == 0 {
        return Ok(Box::new(std::iter::empty()));
    }
    let late_columns = output.columns(&late);
    let late_schema = Column::schema(&late_columns);
    let late = ready.file.read(part, late_columns, Some(&passed)).await.map_err(external)?;
    let mut early = (!early_schema.fields().is_empty()).then(|| full_batches(Box::new(kept.into_iter()), early_schema));
    // Both sides are cut into full batches, so they line up.
    Ok(Box::new(full_batches(Box::new(late.map(|batch| batch.map_err(external))), late_schema).map(move |late| {
        let late = late?;
        let early = early.as_mut().map(|early| {
            early.next().unwrap_or_else(|| Err(internal_datafusion_err!("a scan's columns differ in length")))
        });
        let arrays = early.transpose()?.iter().chain([&late]).flat_map(RecordBatch::columns).cloned().collect_vec();
        output.assemble(&positions, &arrays, late.num_rows())
    })))
}

/// The rows of a task that are in a matching page and not deleted by position. `None` means all.
fn live_rows(
    queue: &WorkQueue,
    ready: &ReadyFile,
    task: &Task,
    in_pages: Option<BooleanBuffer>,
) -> Option<BooleanBuffer> {
    let (start, rows) = (ready.file.parts[task.part].start + task.rows.start as u64, task.rows.len());
    let (range, in_pages) = (start..start + rows as u64, in_pages.map(|all| all.slice(task.rows.start, rows)));
    let before = in_pages.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
    queue.metrics.rows_pruned_by_pages.add(rows - before);
    if ready.deleted_positions.is_empty() {
        return in_pages;
    }
    let mut live = BooleanBufferBuilder::new(rows);
    live.append_buffer(&in_pages.unwrap_or_else(|| BooleanBuffer::new_set(rows)));
    let mut deleted = ready.deleted_positions.iter();
    deleted.advance_to(range.start);
    deleted
        .take_while(|position| *position < range.end)
        .for_each(|position| live.set_bit((position - range.start) as usize, false));
    let live = live.finish();
    queue.metrics.rows_deleted.add(before - live.count_set_bits());
    Some(live)
}

/// Turns a bit for each row of a task into one for each row of its part. The two differ if the cache has lost a column.
fn within_part(live: Option<BooleanBuffer>, task: &Task, part_rows: usize) -> Option<BooleanBuffer> {
    if task.rows.len() == part_rows {
        return live;
    }
    let own = BooleanBuffer::collect_bool(part_rows, |row| task.rows.contains(&row));
    Some(spread(&live.unwrap_or_else(|| BooleanBuffer::new_set(task.rows.len())), Some(&own)))
}

/// Turns one bit for each selected row into one bit for each row.
fn spread(bits: &BooleanBuffer, selection: Option<&BooleanBuffer>) -> BooleanBuffer {
    let Some(selection) = selection else { return bits.clone() };
    let mut spread = BooleanBufferBuilder::new(selection.len());
    let mut used = 0;
    for (start, end) in selection.set_slices() {
        spread.append_n(start - spread.len(), false);
        spread.append_buffer(&bits.slice(used, end - start));
        used += end - start;
    }
    spread.append_n(selection.len() - spread.len(), false);
    spread.finish()
}

/// Regroups rows so that every batch but the last has [`BATCH_ROWS`].
pub(crate) fn full_batches(mut batches: Batches<DataFusionError>, schema: SchemaRef) -> Batches<DataFusionError> {
    if schema.fields().is_empty() {
        return Box::new(batches.filter_ok(|batch| batch.num_rows() > 0));
    }
    let mut coalescer = BatchCoalescer::new(schema, BATCH_ROWS);
    let mut ready = VecDeque::new();
    Box::new(std::iter::from_fn(move || {
        while ready.is_empty() {
            let pushed = match batches.next() {
                Some(Ok(batch)) if batch.num_rows() == BATCH_ROWS && coalescer.is_empty() => return Some(Ok(batch)),
                Some(Ok(batch)) => coalescer.push_batch(batch),
                Some(Err(error)) => return Some(Err(error)),
                None if coalescer.is_empty() => return None,
                None => coalescer.finish_buffered_batch(),
            };
            ready.extend(pushed.err().map(|error| Err(error.into())));
            ready.extend(std::iter::from_fn(|| coalescer.next_completed_batch()).map(Ok));
        }
        ready.pop_front()
    }))
}

/// Decides which rows of a batch stay.
struct Sieve {
    queue: Arc<WorkQueue>,
    ready: Arc<ReadyFile>,
    steps: Vec<Step>,
    /// Where the keys of the equality deletes start in a batch.
    first_key: usize,
}

impl Sieve {
    fn apply(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        self.queue.settings.progress.rows_read.fetch_add(batch.num_rows() as u64, Relaxed);
        let metrics = &self.queue.metrics;
        let deletes = &self.queue.files.files[self.ready.index].deletes;
        let mut keep = BooleanBuffer::new_set(batch.num_rows());
        let mut keys = &batch.columns()[self.first_key..];
        for (equality, deleted) in deletes.equalities.iter().zip(&self.ready.deleted_keys) {
            let (own, rest) = keys.split_at(equality.keys.len());
            (keep, keys) = (&keep & &deleted.survivors(own, deletes.sequence_number)?, rest);
        }
        let mut kept = keep.count_set_bits();
        metrics.rows_deleted.add(batch.num_rows() - kept);
        for step in self.steps.iter().filter(|step| step.is_worthwhile()) {
            keep = step.apply(batch, &keep)?;
            let before = std::mem::replace(&mut kept, keep.count_set_bits());
            step.count(metrics, before, kept);
        }
        Ok(keep)
    }
}
