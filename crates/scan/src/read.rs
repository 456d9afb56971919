//! Reads rows of one part. The columns that decide which rows stay come first; the rest are decoded only for those rows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{BatchCoalescer, filter_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use itertools::Itertools;

use crate::cache::{Kept, Rows};
use crate::file::{BATCH_ROWS, Batches};
use crate::filter::Step;
use crate::part::Part;
use crate::queue::WorkQueue;
use crate::read_packed::PackedColumns;
use crate::{Column, external, release_woken_task};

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

/// `None` if other threads have taken all the part's rows.
pub(crate) async fn read_task(queue: Arc<WorkQueue>, part: Arc<Part>) -> Result<Option<Batches<DataFusionError>>> {
    let Some(rows) = part.take_task() else { return Ok(None) };
    // Another partition may have waited for the same thing as this one.
    let is_long = rows.len() > BATCH_ROWS;
    let let_others_run = move || {
        if is_long {
            release_woken_task()
        }
    };
    let_others_run();
    let (filters, output) = (queue.filters.snapshot()?, queue.output.clone());
    queue.note_progress(&part.ready, rows.len());
    let mut steps = filters.steps.iter().filter(|step| step.is_worthwhile()).cloned().collect_vec();
    if queue.files.is_remote() {
        part.load_all().await;
    }
    let mut packed = part.packed(&positions_of(&steps)).await.map_err(external)?;
    let mut live = part.live_rows(&queue, &rows, &filters.pruner, &packed).await.map_err(external)?;
    let_others_run();
    let count = |live: &Option<BooleanBuffer>| live.as_ref().map_or(rows.len(), BooleanBuffer::count_set_bits);
    let as_kept =
        |live: Option<_>| Kept { start: rows.start, bits: live.unwrap_or_else(|| BooleanBuffer::new_set(rows.len())) };
    let is_counted = !packed.0.is_empty();
    if is_counted {
        queue.settings.progress.rows_read.fetch_add(count(&live) as u64, Relaxed);
        let mut kept = as_kept(live);
        steps = packed.filter(&queue, &part, steps, &mut kept).await?;
        live = Some(kept.bits);
    }
    if count(&live) == 0 {
        return Ok(Some(Box::new(std::iter::empty())));
    }
    packed.0.extend(part.packed(&output.positions).await.map_err(external)?.0);
    let_others_run();
    // Without a packed column, a text file would get here, whose parts count bytes and not rows.
    if steps.is_empty() && !packed.0.is_empty() && packed.has_all(&output.positions) {
        queue.settings.progress.rows_read.fetch_add(if is_counted { 0 } else { count(&live) as u64 }, Relaxed);
        let batches = as_kept(live).in_batches();
        return Ok(Some(Box::new(batches.map(move |rows| packed.batch(&output.positions, &output.schema, &rows)))));
    }
    let selection = within_part(live, &rows, part.rows);
    stream(Sieve { queue, steps, is_counted }, &part, &packed, selection).await.map(Some)
}

fn positions_of(steps: &[Step]) -> Vec<usize> {
    steps.iter().flat_map(|step| &step.positions).copied().unique().collect()
}

async fn stream(
    mut sieve: Sieve,
    part: &Part,
    packed: &PackedColumns,
    selection: Option<BooleanBuffer>,
) -> Result<Batches<DataFusionError>> {
    let (output, rows) =
        (sieve.queue.output.clone(), selection.as_ref().map_or(part.rows, BooleanBuffer::count_set_bits));
    let mut early = positions_of(&sieve.steps);
    let mut late = output.positions.iter().copied().unique().filter(|position| !early.contains(position)).collect_vec();
    if early.is_empty() || !part.ready.file.is_columnar() || part.rows <= BATCH_ROWS {
        early.append(&mut late);
    }
    let schema = Column::schema(&output.columns(&early));
    sieve.steps = sieve.steps.iter().map(|step| step.bind(&early, &schema)).try_collect()?;
    let batches = read_columns(&output, part, packed, &early, selection.as_ref()).await?;

    let returned = early.iter().positions(|position| output.positions.contains(position)).collect_vec();
    let positions = returned.iter().map(|index| early[*index]).chain(late.iter().copied()).collect_vec();
    let early_schema = Column::schema(&output.columns(&positions[..returned.len()]));
    let sieved =
        batches.map(move |batch| batch.and_then(|batch| Ok((sieve.apply(&batch)?, batch.project(&returned)?))));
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
    let late_schema = Column::schema(&output.columns(&late));
    let late = read_columns(&output, part, packed, &late, Some(&passed)).await?;
    let mut early = (!early_schema.fields().is_empty()).then(|| full_batches(Box::new(kept.into_iter()), early_schema));
    // Both sides are cut into full batches, so they line up.
    Ok(Box::new(full_batches(late, late_schema).map(move |late| {
        let late = late?;
        let early = early.as_mut().map(|early| {
            early.next().unwrap_or_else(|| Err(internal_datafusion_err!("a scan's columns differ in length")))
        });
        let arrays = early.transpose()?.iter().chain([&late]).flat_map(RecordBatch::columns).cloned().collect_vec();
        output.assemble(&positions, &arrays, late.num_rows())
    })))
}

/// The selected rows of the table's columns at `positions`. Those that are not packed come from the file.
async fn read_columns(
    output: &Output,
    part: &Part,
    packed: &PackedColumns,
    positions: &[usize],
    selection: Option<&BooleanBuffer>,
) -> Result<Batches<DataFusionError>> {
    let streamed = positions.iter().copied().filter(|position| packed.get(*position).is_none()).collect_vec();
    let batches = part.ready.file.read(part.index, output.columns(&streamed), selection).await.map_err(external)?;
    let batches = batches.map(|batch| batch.map_err(external));
    if streamed.len() == positions.len() {
        return Ok(Box::new(batches));
    }
    let (schema, packed, positions) = (Column::schema(&output.columns(positions)), packed.clone(), positions.to_vec());
    let (selection, mut next) = (selection.filter(|bits| bits.count_set_bits() < bits.len()).cloned(), 0);
    Ok(Box::new(batches.filter_ok(|batch| batch.num_rows() > 0).map(move |batch| {
        let batch = batch?;
        let rows = selection.as_ref().map_or(Rows::Range(next..next + batch.num_rows()), |bits| {
            let rest = bits.slice(next, bits.len() - next);
            Rows::Listed(rest.set_indices_u32().take(batch.num_rows()).map(|row| row + next as u32).collect())
        });
        next = rows.get(rows.len() - 1) + 1;
        let array = |position: &usize| match streamed.iter().position(|at| at == position) {
            Some(at) => Ok(batch.column(at).clone()),
            None => packed.pick(*position, &rows),
        };
        Ok(RecordBatch::try_new(schema.clone(), positions.iter().map(array).collect::<Result<_>>()?)?)
    })))
}

/// Turns a bit for each of `rows` into one for each row of their part. The two differ if a column failed to be packed.
fn within_part(live: Option<BooleanBuffer>, rows: &Range<usize>, part_rows: usize) -> Option<BooleanBuffer> {
    if rows.len() == part_rows {
        return live;
    }
    let own = BooleanBuffer::collect_bool(part_rows, |row| rows.contains(&row));
    Some(spread(&live.unwrap_or_else(|| BooleanBuffer::new_set(rows.len())), Some(&own)))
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
    steps: Vec<Step>,
    /// Its rows have passed other filters, and were counted as read there.
    is_counted: bool,
}

impl Sieve {
    fn apply(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let (mut keep, mut kept) = (BooleanBuffer::new_set(batch.num_rows()), batch.num_rows());
        self.queue.settings.progress.rows_read.fetch_add(if self.is_counted { 0 } else { kept as u64 }, Relaxed);
        for step in self.steps.iter().filter(|step| step.is_worthwhile()) {
            keep = step.apply(batch, &keep)?;
            let before = std::mem::replace(&mut kept, keep.count_set_bits());
            step.count(&self.queue.metrics, before, kept);
        }
        Ok(keep)
    }
}
