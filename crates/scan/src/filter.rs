//! The filters that a scan applies: the query's own, and those that joins and top-k set while it runs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column as ColumnExpr, DynamicFilterPhysicalExpr, InListExpr, Literal,
};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_plan::joins::HashTableLookupExpr;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::future;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::keys::KeyFilter;
use crate::metrics::ScanMetrics;
use crate::{Column, Pruner};

/// A runtime filter is dropped if it passes more than this share of its first rows: the join repeats its work anyway.
const USELESS_ABOVE: f64 = 0.6;
const TRIAL_ROWS: u64 = 32 * 1024;

/// The positions of the columns that `expr` reads, in order.
pub(crate) fn positions_in(expr: &Arc<dyn PhysicalExpr>) -> Vec<usize> {
    collect_columns(expr).iter().map(|column| column.index()).sorted().dedup().collect()
}

fn is_cheap(expr: &Arc<dyn PhysicalExpr>, table: &[Column]) -> bool {
    let is_plain = |operand: &Arc<dyn PhysicalExpr>| {
        operand.is::<Literal>()
            || operand
                .downcast_ref::<ColumnExpr>()
                .is_some_and(|column| table[column.index()].data_type().is_primitive())
    };
    expr.downcast_ref::<BinaryExpr>()
        .is_some_and(|binary| binary.op().negate().is_some() && is_plain(binary.left()) && is_plain(binary.right()))
}

/// All the filters of one run of a scan.
pub(crate) struct Filters {
    table: Arc<[Column]>,
    required: Vec<Arc<dyn PhysicalExpr>>,
    runtime: Vec<Arc<dyn PhysicalExpr>>,
    keys: OnceLock<KeyFilters>,
    prunes: bool,
    latest: Mutex<Option<(Vec<u64>, Arc<FilterSnapshot>)>>,
}

#[derive(Default)]
struct KeyFilters {
    steps: Vec<Step>,
    /// Of their keys, to prune with.
    ranges: Vec<Arc<dyn PhysicalExpr>>,
}

/// The filters as they stand now.
pub(crate) struct FilterSnapshot {
    pub pruner: Pruner,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub(crate) struct Step {
    expr: Arc<dyn PhysicalExpr>,
    /// The positions in the table of the columns that it reads.
    pub positions: Vec<usize>,
    /// Only a runtime filter has one, since only it may be left out.
    pub trial: Option<Arc<Trial>>,
    /// It compares fixed-width values and cannot fail, so picking out the rows that are left would cost more.
    pub is_cheap: bool,
}

#[derive(Default)]
pub(crate) struct Trial {
    seen: AtomicU64,
    passed: AtomicU64,
    removed: Count,
}

impl Filters {
    pub fn new(table: Arc<[Column]>, filters: &[Arc<dyn PhysicalExpr>], prunes: bool) -> Self {
        let (runtime, required): (Vec<_>, Vec<_>) =
            filters.iter().cloned().partition(|filter| filter.is::<DynamicFilterPhysicalExpr>());
        Self { table, required, runtime, keys: OnceLock::new(), prunes, latest: Mutex::default() }
    }

    /// Of the columns that all but the key filters read.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.required.iter().chain(&self.runtime).flat_map(positions_in)
    }

    /// Of the first column of the first filter that an operator above tightens while the scan runs.
    pub fn watched_position(&self) -> Option<usize> {
        let columns = self.runtime.iter().flat_map(|filter| filter.children().into_iter().take(1));
        columns.filter_map(|column| column.downcast_ref::<ColumnExpr>()).map(ColumnExpr::index).next()
    }

    pub async fn wait_for_keys(&self, filters: &[(usize, Arc<KeyFilter>)], metrics: &ExecutionPlanMetricsSet) {
        let sets = future::join_all(filters.iter().map(|(_, filter)| filter.keys())).await;
        self.keys.get_or_init(|| {
            let (mut steps, mut ranges) = (Vec::new(), Vec::new());
            for ((position, filter), keys) in
                filters.iter().zip(sets).filter_map(|(filter, keys)| Some((filter, keys?)))
            {
                let field = &self.table[*position].field;
                let column: Arc<dyn PhysicalExpr> = Arc::new(ColumnExpr::new(field.name(), *position));
                ranges.extend(keys.range(&column, field.data_type()));
                let removed =
                    MetricBuilder::new(metrics).global_counter(format!("rows_removed_by_keys_{}", filter.number));
                let trial = Some(Arc::new(Trial { removed, ..Trial::default() }));
                steps.push(Step { expr: keys.filter(column), positions: vec![*position], trial, is_cheap: true });
            }
            KeyFilters { steps, ranges }
        });
    }

    /// Rebuilding a runtime filter is slow, so it is done only when one has changed, and never per batch.
    pub fn snapshot(&self) -> Result<Arc<FilterSnapshot>> {
        let (keys, no_keys) = (self.keys.get(), KeyFilters::default());
        let generations = self.runtime.iter().map(|filter| filter.snapshot_generation());
        let generations =
            generations.chain(keys.map(|keys| keys.steps.len() as u64).filter(|count| *count > 0)).collect_vec();
        let mut latest = self.latest.lock();
        if let Some((_, snapshot)) = latest.as_ref().filter(|(known, _)| *known == generations) {
            return Ok(snapshot.clone());
        }
        let step = |expr: Arc<dyn PhysicalExpr>, trial| Step {
            positions: positions_in(&expr),
            is_cheap: is_cheap(&expr, &self.table),
            expr,
            trial,
        };
        let KeyFilters { steps: keys, ranges } = keys.unwrap_or(&no_keys);
        let mut steps = self
            .required
            .iter()
            .map(|expr| step(expr.clone(), None))
            .chain(keys.iter().cloned())
            .sorted_by_key(|step| !step.is_cheap)
            .collect_vec();
        for filter in self.runtime.iter().filter_map(|filter| filter.downcast_ref::<DynamicFilterPhysicalExpr>()) {
            let current = filter.current()?;
            let is_unset = current.downcast_ref::<Literal>().is_some_and(|literal| *literal.value() == true.into());
            // A join's set of keys matches floats by their bits, and would drop -0.0 where it holds 0.0.
            let has_floats =
                positions_in(&current).iter().any(|position| self.table[*position].data_type().is_floating());
            let has_key_set = current.exists(|part| Ok(part.is::<InListExpr>() || part.is::<HashTableLookupExpr>()))?;
            if !(is_unset || has_floats && has_key_set) {
                steps.push(step(current, Some(Arc::default())));
            }
        }
        let conditions = steps.iter().map(|step| step.expr.clone()).chain(ranges.iter().cloned());
        let pruner = Pruner::new(&self.table, conditions.filter(|_| self.prunes));
        Ok(latest.insert((generations, Arc::new(FilterSnapshot { pruner, steps }))).1.clone())
    }
}

impl Step {
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.expr, &other.expr)
    }

    pub fn is_worthwhile(&self) -> bool {
        self.trial.as_ref().is_none_or(|trial| {
            let seen = trial.seen.load(Relaxed);
            seen < TRIAL_ROWS || (trial.passed.load(Relaxed) as f64) < USELESS_ABOVE * seen as f64
        })
    }

    /// For batches of the table's columns at `available`, which must include this step's.
    pub fn bind(&self, available: &[usize], schema: &Schema) -> Result<Self> {
        let positions =
            self.positions.iter().filter_map(|wanted| available.iter().position(|at| at == wanted)).collect_vec();
        Ok(Self {
            expr: reassign_expr_columns(self.expr.clone(), &schema.project(&positions)?)?,
            positions,
            trial: self.trial.clone(),
            is_cheap: self.is_cheap,
        })
    }

    /// Narrows `keep`. Rows that are already out cannot raise an error.
    pub fn apply(&self, batch: &RecordBatch, keep: &BooleanBuffer) -> Result<BooleanBuffer> {
        let columns = batch.project(&self.positions)?;
        let passed = if self.is_cheap {
            self.expr.evaluate(&columns)?
        } else {
            self.expr.evaluate_selection(&columns, &BooleanArray::new(keep.clone(), None))?
        };
        let passed = passed.into_array(batch.num_rows())?;
        let Some(passed) = passed.as_boolean_opt() else { return Ok(BooleanBuffer::new_unset(keep.len())) };
        let narrowed = keep & passed.values();
        let narrowed =
            arrow::array::Array::nulls(passed).map_or_else(|| narrowed.clone(), |valid| &narrowed & valid.inner());
        Ok(narrowed)
    }

    /// Takes note of how many rows it was given, and how many it kept.
    pub fn count(&self, metrics: &ScanMetrics, given: usize, kept: usize) {
        let Some(trial) = &self.trial else { return metrics.rows_removed_by_filter.add(given - kept) };
        trial.seen.fetch_add(given as u64, Relaxed);
        trial.passed.fetch_add(kept as u64, Relaxed);
        [&trial.removed, &metrics.rows_removed_by_runtime_filters].iter().for_each(|count| count.add(given - kept));
    }
}
