//! `ROLLUP`, `CUBE` and `GROUPING SETS`. Rows are grouped once, by all the keys, and each set is made from a finer one.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::{AggregateExec, evaluate_group_by};
use itertools::Itertools;

use super::keys::{KeyTable, Layout};

/// Groups, with the state or the result of each aggregate.
pub(super) struct Groups {
    pub keys: Vec<u64>,
    pub values: Vec<Vec<ArrayRef>>,
    pub is_left_out: Vec<bool>,
    /// What tells its grouping set from the others.
    pub id: Option<ScalarValue>,
}

/// The sets, finest first. `row` is any row of the input.
pub(super) fn expand(
    finest: Groups,
    aggregate: Arc<AggregateExec>,
    layout: Layout,
    row: &RecordBatch,
) -> Result<impl Iterator<Item = Result<Arc<Groups>>> + use<>> {
    let keys = evaluate_group_by(aggregate.group_expr(), row)?;
    let ids: Vec<_> =
        keys.iter().flat_map(|set| set.last()).map(|id| ScalarValue::try_from_array(id, 0)).try_collect()?;
    let sets = aggregate.group_expr().groups().iter().cloned().zip(ids);
    let sets = sets.sorted_by_key(|(is_left_out, _)| is_left_out.iter().filter(|is| **is).count());
    let finest = Arc::new(finest);
    let mut last = finest.clone();
    Ok(sets.map(move |(is_left_out, id)| {
        let has_all = last.is_left_out.iter().zip(&is_left_out).all(|(there, here)| *here || !*there);
        let from = if has_all { &last } else { &finest };
        let (keys, values) = match from.is_left_out == is_left_out {
            true => (from.keys.clone(), from.values.clone()),
            false => regroup(from, &layout.mask(&is_left_out), &aggregate)?,
        };
        last = Arc::new(Groups { keys, values, is_left_out, id: Some(id) });
        Ok(last.clone())
    }))
}

fn regroup(finer: &Groups, mask: &[u64], aggregate: &AggregateExec) -> Result<(Vec<u64>, Vec<Vec<ArrayRef>>)> {
    let masked = finer.keys.iter().zip(mask.iter().cycle()).map(|(word, mask)| word & mask).collect_vec();
    let (mut table, mut groups) = (KeyTable::default(), Vec::new());
    table.number(&masked, mask.len(), &mut groups)?;
    let states = aggregate.aggr_expr().iter().zip(&finer.values).map(|(call, state)| {
        let mut accumulator = call.create_groups_accumulator()?;
        accumulator.merge_batch(state, &groups, table.keys.len() / mask.len())?;
        accumulator.state(EmitTo::All)
    });
    let states = states.try_collect()?;
    Ok((table.keys, states))
}
