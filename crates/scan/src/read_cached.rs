//! Reads one row group whose columns are all in the cache. Each filter sees only the rows that are left, and only the
//! rows that pass them all are unpacked.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result};
use futures::future;

use crate::cache::{Kept, PackedColumn, Rows};
use crate::file::{BATCH_ROWS, Batches, CacheEntry, OpenFile};
use crate::filter::Step;
use crate::queue::WorkQueue;
use crate::read::{Output, full_batches};
use crate::{Column, external};

/// With so many of its rows left, a cheap filter takes them all rather than pick.
const DENSE_FROM_ONE_IN: usize = 3;

pub(crate) struct CachedPart {
    /// Each after its position in the table.
    columns: Vec<(usize, Arc<PackedColumn>)>,
}

impl CachedPart {
    /// With the table's columns at `positions`, if each is in the cache or is worth putting there now.
    pub async fn find(
        queue: &WorkQueue,
        output: &Output,
        file: &OpenFile,
        part: usize,
        positions: Vec<usize>,
    ) -> Result<Option<Self>> {
        let entries =
            positions.into_iter().map(|position| Some((position, file.cache_entry(part, &output.table[position])?)));
        // Without a column to refuse it, a text file would get here, whose parts count bytes and not rows.
        let entries: Option<Vec<_>> = entries.collect();
        let (Some(cache), Some(entries)) = (&queue.settings.cache, entries.filter(|all| !all.is_empty())) else {
            return Ok(None);
        };
        let (rows, mut columns, mut missing, mut hits) =
            (file.parts[part].end - file.parts[part].start, Vec::new(), Vec::new(), 0);
        for (position, entry) in entries {
            match entry {
                CacheEntry::Constant(value) => columns.push((position, Arc::new(PackedColumn::constant(value)))),
                CacheEntry::Stored { key, likely_bytes } => match cache.get(&key).inspect(|_| hits += 1) {
                    Some(column) => columns.push((position, column)),
                    None => missing.push((position, key, likely_bytes)),
                },
            }
        }
        if !missing.is_empty() {
            let may_pack = !output.stops_early && missing.iter().all(|(.., bytes)| cache.has_room_for(rows, *bytes));
            // Each is asked about, so that the cache has seen it.
            if !may_pack || missing.iter().filter(|(_, key, bytes)| cache.wants(key, *bytes)).count() + hits == 0 {
                return Ok(None);
            }
        }
        let fetches = missing.iter().map(|(position, ..)| file.read(part, vec![output.table[*position].clone()], None));
        let fetched = future::try_join_all(fetches).await.map_err(external)?;
        for ((position, key, _), batches) in missing.into_iter().zip(fetched) {
            // The damage may be in rows that this scan does not want. If it is not, the plain read reports it.
            let Ok(column) = pack(&output.table[position], batches).await else { return Ok(None) };
            cache.insert(key, column.clone());
            columns.push((position, column));
        }
        queue.metrics.columns_from_cache.add(hits);
        Ok(Some(Self { columns }))
    }

    fn column(&self, position: usize) -> Result<&PackedColumn> {
        let found = self.columns.iter().find(|(at, _)| *at == position);
        found
            .map(|(_, column)| &**column)
            .ok_or_else(|| external(lakemoor_core::Error::internal("a column was not read")))
    }

    fn batch(&self, positions: &[usize], schema: &SchemaRef, rows: &Rows) -> Result<RecordBatch> {
        let arrays = positions.iter().map(|position| Ok(self.column(*position)?.pick(rows)?)).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(rows.len())),
        )?)
    }

    pub async fn read(
        self,
        queue: &WorkQueue,
        output: Arc<Output>,
        steps: &[&Step],
        mut kept: Kept,
    ) -> Result<Batches<DataFusionError>> {
        let mut count = kept.bits.count_set_bits();
        queue.settings.progress.rows_read.fetch_add(count as u64, Relaxed);
        // Lookups go first, since they are quick and raise no errors. The other filters keep their order.
        let mut pending: VecDeque<_> = steps.iter().map(|step| (*step, false)).collect();
        while let Some((step, is_by_rows)) = pending.pop_front().filter(|_| count > 0) {
            let schema = Column::schema(step.positions.iter().map(|position| &output.table[*position]));
            let bound = || step.bind(&step.positions, &schema);
            let narrowed = match &step.positions[..] {
                positions if is_by_rows => Some(self.by_rows(positions, &bound()?, &schema, &kept).await?),
                [position] => match self.column(*position).map(|column| (column, column.domain(count)))? {
                    (column, Some(domain)) => by_domain(column, domain, &bound()?, &schema, &kept),
                    _ => None,
                },
                _ => None,
            };
            let Some(narrowed) = narrowed else {
                pending.push_back((step, true));
                continue;
            };
            let given = std::mem::replace(&mut count, narrowed.count_set_bits());
            step.count(&queue.metrics, given, count);
            kept.bits = narrowed;
        }
        Ok(Box::new(in_batches(kept).map(move |rows| self.batch(&output.positions, &output.schema, &rows))))
    }

    async fn by_rows(
        &self,
        positions: &[usize],
        step: &Step,
        schema: &SchemaRef,
        kept: &Kept,
    ) -> Result<BooleanBuffer> {
        let (mut narrowed, count) = (BooleanBufferBuilder::new(kept.bits.len()), kept.bits.count_set_bits());
        if step.is_cheap && count * DENSE_FROM_ONE_IN >= kept.bits.len() {
            for start in (0..kept.bits.len()).step_by(BATCH_ROWS) {
                let own = kept.bits.slice(start, BATCH_ROWS.min(kept.bits.len() - start));
                let rows = Rows::Range(kept.start + start..kept.start + start + own.len());
                narrowed.append_buffer(&step.apply(&self.batch(positions, schema, &rows)?, &own)?);
            }
            return Ok(narrowed.finish());
        }
        narrowed.append_n(kept.bits.len(), false);
        for rows in in_batches(kept.clone()) {
            let passed = step.apply(&self.batch(positions, schema, &rows)?, &BooleanBuffer::new_set(rows.len()))?;
            passed.set_indices().for_each(|at| narrowed.set_bit(rows.get(at) - kept.start, true));
            tokio::task::coop::consume_budget().await;
        }
        Ok(narrowed.finish())
    }
}

/// Tries a filter on each value that the column can have, and then looks the rows up. `None` if it fails on one, which
/// no row that is left need have.
fn by_domain(
    column: &PackedColumn,
    domain: ArrayRef,
    step: &Step,
    schema: &SchemaRef,
    kept: &Kept,
) -> Option<BooleanBuffer> {
    let test = |values: ArrayRef| {
        let all = BooleanBuffer::new_set(values.len());
        step.apply(&RecordBatch::try_new(schema.clone(), vec![values]).ok()?, &all).ok()
    };
    let null_passes = column.has_nulls() && test(new_null_array(domain.data_type(), 1))?.value(0);
    Some(column.keep_passing(kept, &test(domain)?, null_passes))
}

async fn pack(column: &Column, batches: Batches) -> Result<Arc<PackedColumn>> {
    let mut pieces = Vec::new();
    for batch in full_batches(Box::new(batches.map(|batch| batch.map_err(external))), Column::schema([column])) {
        pieces.push(batch?.column(0).clone());
        tokio::task::coop::consume_budget().await;
    }
    Ok(Arc::new(PackedColumn::new(column.data_type().clone(), pieces)))
}

/// The rows that are kept, about a batch at a time.
fn in_batches(Kept { start: offset, bits: keep }: Kept) -> impl Iterator<Item = Rows> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let mut rows = Vec::new();
        while start < keep.len() {
            let own = keep.slice(start, BATCH_ROWS.min(keep.len() - start));
            let (kept, first) = (own.count_set_bits(), offset + start);
            if rows.len() + kept > BATCH_ROWS {
                break;
            }
            start += own.len();
            if rows.is_empty() && kept == own.len() {
                return Some(Rows::Range(first..first + kept));
            }
            rows.reserve(kept);
            rows.extend(own.set_indices_u32().map(|row| row + first as u32));
        }
        (!rows.is_empty()).then_some(Rows::Listed(rows))
    })
}
