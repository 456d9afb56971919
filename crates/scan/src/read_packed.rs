//! Filters packed columns. Each filter sees only the rows that are left, and only the rows that pass are unpacked.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use parking_lot::Mutex;

use crate::Column;
use crate::cache::{Kept, PackedColumn, Rows};
use crate::file::BATCH_ROWS;
use crate::filter::Step;
use crate::part::Part;
use crate::queue::WorkQueue;

/// With so many of its rows left, a cheap filter takes them all rather than pick.
const DENSE_FROM_ONE_IN: usize = 3;

/// Each after its position in the table.
#[derive(Clone)]
pub(crate) struct PackedColumns(pub Vec<(usize, Arc<PackedColumn>)>);

/// Which of the values that a column can have pass a filter, and whether NULL does.
type Verdict = (BooleanBuffer, bool);

/// Those of one part, which its tasks share. `None` for a filter that fails on some value, which no row need have.
#[derive(Default)]
pub(crate) struct Verdicts(Mutex<Vec<(Step, Option<Verdict>)>>);

impl PackedColumns {
    pub fn get(&self, position: usize) -> Option<&PackedColumn> {
        self.0.iter().find(|(at, _)| *at == position).map(|(_, column)| &**column)
    }

    pub fn has_all(&self, positions: &[usize]) -> bool {
        positions.iter().all(|position| self.get(*position).is_some())
    }

    pub fn pick(&self, position: usize, rows: &Rows) -> Result<ArrayRef> {
        Ok(self.get(position).ok_or_else(|| internal_datafusion_err!("a column was not read"))?.pick(rows)?)
    }

    pub fn batch(&self, positions: &[usize], schema: &SchemaRef, rows: &Rows) -> Result<RecordBatch> {
        let arrays = positions.iter().map(|position| self.pick(*position, rows)).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
    }

    /// Narrows `kept` by the steps that it can, and returns the others.
    pub async fn filter(&self, queue: &WorkQueue, part: &Part, steps: Vec<Step>, kept: &mut Kept) -> Result<Vec<Step>> {
        let (table, mut count) = (&queue.output.table, kept.bits.count_set_bits());
        let narrow = |step: &Step, narrowed: BooleanBuffer, kept: &mut Kept, count: &mut usize| {
            let given = std::mem::replace(count, narrowed.count_set_bits());
            step.count(&queue.metrics, given, *count);
            kept.bits = narrowed;
        };
        let (mut by_rows, mut left) = (Vec::new(), Vec::new());
        // Lookups go first, since they are quick and raise no errors.
        for step in steps {
            match (count > 0).then(|| self.by_domain(table, part, &step, kept, count)).flatten() {
                Some(narrowed) => narrow(&step, narrowed, kept, &mut count),
                None => by_rows.push(step),
            }
        }
        // The others keep their order, since one may guard the next against an error.
        for step in by_rows {
            if !self.has_all(&step.positions) || !(step.is_cheap || left.is_empty()) {
                left.push(step);
            } else if count > 0 {
                let narrowed = self.by_rows(table, &step, kept, count).await?;
                narrow(&step, narrowed, kept, &mut count);
            }
        }
        Ok(left)
    }

    /// Tries a filter on each value that its column can have, and then looks the rows up.
    fn by_domain(
        &self,
        table: &[Column],
        part: &Part,
        step: &Step,
        kept: &Kept,
        count: usize,
    ) -> Option<BooleanBuffer> {
        let [position] = step.positions[..] else { return None };
        let column = self.get(position)?;
        let known = part.verdicts.0.lock().iter().find(|(own, _)| own.is(step)).map(|(_, verdict)| verdict.clone());
        let (passes, null_passes) = match known {
            Some(verdict) => verdict?,
            None => {
                let domain = column.domain(count * part.rows / kept.bits.len())?;
                let verdict = verdict(column, domain, step, &Column::schema([&table[position]]));
                part.verdicts.0.lock().push((step.clone(), verdict.clone()));
                verdict?
            }
        };
        Some(column.keep_passing(kept, &passes, null_passes))
    }

    async fn by_rows(&self, table: &[Column], step: &Step, kept: &Kept, count: usize) -> Result<BooleanBuffer> {
        let (positions, schema) = (&step.positions, Column::schema(step.positions.iter().map(|at| &table[*at])));
        let (step, mut narrowed) = (step.bind(positions, &schema)?, BooleanBufferBuilder::new(kept.bits.len()));
        if step.is_cheap && count * DENSE_FROM_ONE_IN >= kept.bits.len() {
            for start in (0..kept.bits.len()).step_by(BATCH_ROWS) {
                let own = kept.bits.slice(start, BATCH_ROWS.min(kept.bits.len() - start));
                let rows = Rows::Range(kept.start + start..kept.start + start + own.len());
                narrowed.append_buffer(&step.apply(&self.batch(positions, &schema, &rows)?, &own)?);
            }
            return Ok(narrowed.finish());
        }
        narrowed.append_n(kept.bits.len(), false);
        for rows in kept.clone().in_batches() {
            let passed = step.apply(&self.batch(positions, &schema, &rows)?, &BooleanBuffer::new_set(rows.len()))?;
            passed.set_indices().for_each(|at| narrowed.set_bit(rows.get(at) - kept.start, true));
            tokio::task::coop::consume_budget().await;
        }
        Ok(narrowed.finish())
    }
}

fn verdict(column: &PackedColumn, domain: ArrayRef, step: &Step, schema: &SchemaRef) -> Option<Verdict> {
    let step = step.bind(&step.positions, schema).ok()?;
    let test = |values: ArrayRef| {
        let all = BooleanBuffer::new_set(values.len());
        step.apply(&RecordBatch::try_new(schema.clone(), vec![values]).ok()?, &all).ok()
    };
    let null_passes = column.has_nulls() && test(new_null_array(domain.data_type(), 1))?.value(0);
    Some((test(domain)?, null_passes))
}
