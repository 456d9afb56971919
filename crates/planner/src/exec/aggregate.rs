//! Hash aggregation on packed keys. The accumulators are DataFusion's, and so is the spilling of a final stage.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, GroupClusteringMode, aggregate_expressions, evaluate_many,
};
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::grouping_sets::{self, Groups};
use super::keys::{GroupKeys, Layout, Unpacker, can_pack};
use super::stand_in::{Batches, Run};
use super::{holding, reserve};
use crate::{Expression, Plan};

/// From this size on, a partial stage gives up its groups once hardly any row belongs to an earlier batch's group.
const JUDGED_GROUPS: usize = 1 << 17;
const MIN_SHARE_IN_OLD_GROUPS: f64 = 0.05;
/// If they had fewer rows each than this, it stops grouping.
const MIN_ROWS_PER_GROUP: f64 = 1.25;

pub(super) fn serves(plan: &Plan) -> bool {
    plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        let (groups, schema, mode) = (aggregate.group_expr(), aggregate.input().schema(), *aggregate.mode());
        !groups.expr().is_empty()
            && groups.expr().iter().all(|(key, _)| key.data_type(&schema).is_ok_and(|key| can_pack(&key)))
            && (mode == AggregateMode::Partial || groups.is_single() && mode != AggregateMode::PartialReduce)
            && matches!(aggregate.group_clustering_mode(), GroupClusteringMode::None)
            && aggregate.limit_options().is_none()
            && aggregate.filter_expr().iter().all(Option::is_none)
            && aggregate
                .aggr_expr()
                .iter()
                .all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty())
    })
}

pub(super) fn execute(run: Run) -> Result<Batches> {
    let aggregate: Arc<AggregateExec> = Arc::downcast(run.stock.clone() as Arc<dyn std::any::Any + Send + Sync>)
        .map_err(|_| internal_datafusion_err!("not an aggregate"))?;
    let is_limited = matches!(run.context.memory_pool().memory_limit(), MemoryLimit::Finite(_));
    let mut input = aggregate.input().execute(run.partition, run.context.clone())?;
    // Its state could not be handed over, since its input holds rows.
    if is_limited && matches!(aggregate.mode(), AggregateMode::Single | AggregateMode::SinglePartitioned) {
        return run.stock_over(input.boxed());
    }
    input = Box::pin(RecordBatchStreamAdapter::new(
        input.schema(),
        input.try_filter(|batch| std::future::ready(batch.num_rows() > 0)),
    ));
    let (keys, schema) = (aggregate.group_expr().input_exprs(), input.schema());
    let types: Vec<_> = keys.iter().map(|key| key.data_type(&schema)).try_collect()?;
    let grouping = Grouping {
        table: Table::new(&aggregate, Layout::new(types.into_iter()))?,
        arguments: aggregate_expressions(aggregate.aggr_expr(), aggregate.mode(), keys.len())?,
        memory: MemoryConsumer::new("Aggregate").with_can_spill(true).register(run.context.memory_pool()),
        input: Some(input),
        groups: Vec::new(),
        first_row: None,
        keys,
        aggregate,
        run,
    };
    let stretches = stream::try_unfold(grouping, async |mut grouping| {
        Result::<_>::Ok(grouping.next_stretch().await?.map(|batches| (batches, grouping)))
    });
    Ok(stretches.try_flatten().boxed())
}

struct Table {
    keys: GroupKeys,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    rows: usize,
}

impl Table {
    fn new(aggregate: &AggregateExec, layout: Layout) -> Result<Self> {
        let accumulators = aggregate.aggr_expr().iter().map(|call| call.create_groups_accumulator()).try_collect()?;
        Ok(Self { keys: GroupKeys::new(layout), accumulators, rows: 0 })
    }

    fn size(&self) -> usize {
        self.keys.size() + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>()
    }
}

struct Grouping {
    run: Run,
    aggregate: Arc<AggregateExec>,
    keys: Vec<Expression>,
    arguments: Vec<Vec<Expression>>,
    /// Until it has ended, or has been handed on.
    input: Option<SendableRecordBatchStream>,
    table: Table,
    memory: MemoryReservation,
    /// Of the last batch's rows.
    groups: Vec<usize>,
    first_row: Option<RecordBatch>,
}

impl Grouping {
    /// Reads on until there is something to give.
    async fn next_stretch(&mut self) -> Result<Option<Batches>> {
        let Some(mut input) = self.input.take() else { return Ok(None) };
        let is_partial = *self.aggregate.mode() == AggregateMode::Partial;
        while let Some(batch) = input.try_next().await? {
            let old_groups = self.table.keys.count();
            self.add(&batch)?;
            let fits = reserve(&self.memory, self.table.size(), &self.run.context);
            if !fits && !is_partial {
                return self.hand_over(input).map(Some);
            }
            let in_old_groups = || self.groups.iter().filter(|group| **group < old_groups).count() as f64;
            let is_idle = is_partial
                && old_groups >= JUDGED_GROUPS
                && self.aggregate.group_expr().is_single()
                && in_old_groups() < MIN_SHARE_IN_OLD_GROUPS * batch.num_rows() as f64;
            if is_idle && (self.table.rows as f64) < MIN_ROWS_PER_GROUP * self.table.keys.count() as f64 {
                return Ok(Some(self.drain(true, self.run.stock.schema())?.chain(self.ungrouped(input)?).boxed()));
            } else if is_idle || !fits {
                self.input = Some(input);
                return self.drain(true, self.run.stock.schema()).map(Some);
            }
        }
        match self.first_row {
            // The grouping set without keys has a row even so.
            None if !self.aggregate.group_expr().is_single() => self.run.stock_over(stream::empty().boxed()).map(Some),
            _ if self.table.rows == 0 => Ok(None),
            _ => self.drain(is_partial, self.run.stock.schema()).map(Some),
        }
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let _timer = self.run.busy.timer();
        self.first_row.get_or_insert_with(|| batch.slice(0, 1));
        self.table.rows += batch.num_rows();
        self.table.keys.number(&evaluate_expressions_to_arrays(&self.keys, batch)?, &mut self.groups)?;
        let count = self.table.keys.count();
        for (accumulator, arguments) in self.table.accumulators.iter_mut().zip(&self.arguments) {
            let values = evaluate_expressions_to_arrays(arguments, batch)?;
            match self.aggregate.mode().input_mode() {
                AggregateInputMode::Raw => accumulator.update_batch(&values, &self.groups, None, count)?,
                AggregateInputMode::Partial => accumulator.merge_batch(&values, &self.groups, count)?,
            }
        }
        Ok(())
    }

    /// Gives the groups so far, and starts afresh.
    fn drain(&mut self, as_state: bool, schema: SchemaRef) -> Result<Batches> {
        let batches = self.take_groups(as_state, schema)?;
        let memory = self.memory.take();
        Ok(stream::iter(batches).chain(holding(memory)).boxed())
    }

    fn take_groups(
        &mut self,
        as_state: bool,
        schema: SchemaRef,
    ) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
        let _timer = self.run.busy.timer();
        let fresh = Table::new(&self.aggregate, self.table.keys.layout.clone())?;
        let Table { keys, accumulators, .. } = std::mem::replace(&mut self.table, fresh);
        let (keys, unpacker) = keys.finish()?;
        let values = accumulators.into_iter().map(|mut accumulator| match as_state {
            true => accumulator.state(EmitTo::All),
            false => accumulator.evaluate(EmitTo::All).map(|result| vec![result]),
        });
        let groups =
            Groups { keys, values: values.try_collect()?, is_left_out: vec![false; self.keys.len()], id: None };
        let sets: Box<dyn Iterator<Item = Result<Arc<Groups>>> + Send> = match &self.first_row {
            Some(row) if !self.aggregate.group_expr().is_single() => {
                Box::new(grouping_sets::expand(groups, self.aggregate.clone(), unpacker.layout.clone(), row)?)
            }
            _ => Box::new(std::iter::once(Ok(Arc::new(groups)))),
        };
        let (width, rows) = (unpacker.layout.width, self.run.context.session_config().batch_size());
        let pieces = sets.map_ok(move |set| (0..set.keys.len() / width).step_by(rows).map(move |at| (set.clone(), at)));
        Ok(Box::new(
            pieces
                .flatten_ok()
                .map(move |piece| piece.and_then(|(set, first)| batch_of(&set, first, rows, &unpacker, &schema))),
        ))
    }

    /// Each row as a group of its own.
    fn ungrouped(&self, input: SendableRecordBatchStream) -> Result<Batches> {
        let (keys, arguments, schema) = (self.keys.clone(), self.arguments.clone(), self.run.stock.schema());
        let accumulators = Table::new(&self.aggregate, self.table.keys.layout.clone())?.accumulators;
        let convert = move |batch: RecordBatch| {
            let mut columns = evaluate_expressions_to_arrays(&keys, &batch)?;
            for (accumulator, values) in accumulators.iter().zip(evaluate_many(&arguments, &batch)?) {
                columns.extend(accumulator.convert_to_state(&values, None)?);
            }
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        };
        Ok(input.map(move |batch| convert(batch?)).boxed())
    }

    /// Writes the groups so far to disk, and lets DataFusion's operator read them and then the rest.
    fn hand_over(&mut self, input: SendableRecordBatchStream) -> Result<Batches> {
        let metrics = SpillMetrics::new(&self.run.metrics, self.run.partition);
        let spills = SpillManager::new(self.run.context.runtime_env(), metrics, input.schema());
        let mut file = spills.create_in_progress_file("groups")?;
        self.take_groups(true, input.schema())?.try_for_each(|batch| file.append_batch(&batch?).map(drop))?;
        self.memory.free();
        let spilled = file.finish()?.map(|file| spills.read_spill_as_stream_unbuffered(file, None)).transpose()?;
        self.run.stock_over(stream::iter(spilled).flatten().chain(input).boxed())
    }
}

fn batch_of(set: &Groups, first: usize, most: usize, unpacker: &Unpacker, schema: &SchemaRef) -> Result<RecordBatch> {
    let width = unpacker.layout.width;
    let rows = most.min(set.keys.len() / width - first);
    let keys = set.is_left_out.iter().enumerate().map(|(column, is_left_out)| match is_left_out {
        true => Ok(new_null_array(schema.field(column).data_type(), rows)),
        false => unpacker.column(column, &set.keys[first * width..][..rows * width]),
    });
    let mut columns: Vec<ArrayRef> = keys.chain(set.id.iter().map(|id| id.to_array_of_size(rows))).try_collect()?;
    columns.extend(set.values.iter().flatten().map(|values| values.slice(first, rows)));
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}
