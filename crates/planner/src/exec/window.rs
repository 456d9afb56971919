//! Ranks and running aggregates over sorted rows, a whole batch at a time. DataFusion's operator works a partition at a
//! time, which is slow where partitions are short.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, RecordBatch, UInt64Array, make_comparator,
    new_null_array,
};
use arrow::compute::{SortOptions, cast, concat, concat_batches, partition, take};
use arrow::datatypes::{ArrowNativeTypeOp, DataType, Decimal128Type, Int64Type, SchemaRef};
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{EmitTo, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, StandardWindowExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{InputOrderMode, WindowExpr};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::keys::can_pack;
use super::stand_in::{Batches, Run};
use crate::{Expression, Plan};

enum Function {
    RowNumber,
    Rank,
    DenseRank,
    /// An aggregate whose state is a few whole numbers that add up.
    Total(Box<AggregateFunctionExpr>),
    Extreme {
        of: Expression,
        is_greatest: bool,
    },
}

struct Call {
    function: Function,
    /// Whether its frame ends with the row's last peer, and not with the row.
    includes_peers: bool,
    /// Its state at the last row so far, in arrays of one value.
    carried: Vec<ArrayRef>,
}

impl Call {
    fn of(call: &Arc<dyn WindowExpr>, input: &SchemaRef) -> Option<Self> {
        let new = |function, includes_peers| Some(Self { function, includes_peers, carried: Vec::new() });
        if let Some(standard) = call.as_any().downcast_ref::<StandardWindowExpr>() {
            return match standard.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>()?.fun().name() {
                "row_number" => new(Function::RowNumber, false),
                "rank" => new(Function::Rank, false),
                "dense_rank" => new(Function::DenseRank, false),
                _ => None,
            };
        }
        let (plain, frame) = (call.as_any().downcast_ref::<PlainAggregateWindowExpr>()?, call.get_window_frame());
        let aggregate = plain.get_aggregate_expr();
        let argument = aggregate.expressions().into_iter().exactly_one().ok()?;
        // DataFusion shows a FILTER clause in no other way.
        let is_plain = format!("{plain:?}").ends_with("filter: None }") && !aggregate.is_distinct();
        if !is_plain || !frame.start_bound.is_unbounded() || frame.end_bound != WindowFrameBound::CurrentRow {
            return None;
        }
        let function = match (aggregate.fun().name(), argument.data_type(input).ok()?) {
            ("count", _) | ("sum" | "avg", DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..)) => {
                Function::Total(aggregate.clone().into())
            }
            (name @ ("min" | "max"), values) if can_pack(&values) => {
                Function::Extreme { of: argument, is_greatest: name == "max" }
            }
            _ => return None,
        };
        new(function, frame.units != WindowFrameUnits::Rows)
    }
}

struct Windows {
    calls: Vec<Call>,
    /// Those of `PARTITION BY`, and then those of `ORDER BY`.
    keys: Vec<Expression>,
    partition_keys: usize,
    schema: SchemaRef,
    /// Of the last row so far: its keys, and its number, rank and dense rank.
    last_keys: Vec<ArrayRef>,
    counts: [u64; 3],
}

pub(super) fn serves(plan: &Plan) -> bool {
    Windows::of(plan).is_some()
}

pub(super) fn execute(run: Run) -> Result<Batches> {
    let mut windows = Windows::of(&run.stock).ok_or_else(|| internal_datafusion_err!("not a running window"))?;
    let mut input = run.stock.children()[0].execute(run.partition, run.context.clone())?.boxed();
    input = input.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed();
    if windows.calls.iter().any(|call| call.includes_peers) {
        input = with_whole_peers(
            input,
            windows.keys.clone(),
            MemoryConsumer::new("Window").register(run.context.memory_pool()),
        );
    }
    Ok(input
        .map(move |batch| {
            let _timer = run.busy.timer();
            windows.extend(&batch?)
        })
        .boxed())
}

/// Whether each row's `keys` differ from those of the row before. `last` has those before the first row, if any.
fn changes(keys: &[ArrayRef], last: Option<&[ArrayRef]>, rows: usize) -> Result<Vec<bool>> {
    let mut changes = vec![false; rows];
    if !keys.is_empty() {
        partition(keys)?.ranges().into_iter().for_each(|range| changes[range.start] = true);
    }
    changes[0] = last.is_none_or(|last| keys.iter().zip(last).any(|(key, last)| *key.slice(0, 1) != **last));
    Ok(changes)
}

fn last_of(columns: &[ArrayRef]) -> Vec<ArrayRef> {
    columns.iter().map(|column| column.slice(column.len() - 1, 1)).collect()
}

/// The same rows, in batches that part no peers.
fn with_whole_peers(input: Batches, keys: Vec<Expression>, memory: MemoryReservation) -> Batches {
    let (mut held, mut last) = (Vec::<RecordBatch>::new(), None::<Vec<ArrayRef>>);
    let mut cut = move |batch: Option<RecordBatch>| -> Result<Option<RecordBatch>> {
        let mut rest = None;
        if let Some(batch) = batch {
            let values = evaluate_expressions_to_arrays(&keys, &batch)?;
            let start = changes(&values, last.as_deref(), batch.num_rows())?.iter().rposition(|changes| *changes);
            last = Some(last_of(&values));
            let Some(start) = start else {
                memory.try_grow(
                    batch.columns().iter().flat_map(|column| column.to_data().get_slice_memory_size()).sum(),
                )?;
                held.push(batch);
                return Ok(None);
            };
            held.push(batch.slice(0, start));
            rest = Some(batch.slice(start, batch.num_rows() - start));
        }
        let whole = std::mem::replace(&mut held, Vec::from_iter(rest));
        memory.free();
        let joined = whole.first().map(|first| concat_batches(first.schema_ref(), &whole)).transpose()?;
        Ok(joined.filter(|batch| batch.num_rows() > 0))
    };
    let ended = input.map_ok(Some).chain(stream::iter([Ok(None)]));
    ended.try_filter_map(move |batch| std::future::ready(cut(batch))).boxed()
}

impl Windows {
    fn of(plan: &Plan) -> Option<Self> {
        let window = plan.downcast_ref::<BoundedWindowAggExec>()?;
        let (first, input) = (window.window_expr().first()?, window.input().schema());
        let keys =
            first.partition_by().iter().chain(first.order_by().iter().map(|key| &key.expr)).cloned().collect_vec();
        let is_alike = |call: &Arc<dyn WindowExpr>| {
            call.partition_by() == first.partition_by() && call.order_by() == first.order_by()
        };
        let is_served = window.input_order_mode == InputOrderMode::Sorted
            && window.window_expr().iter().all(is_alike)
            && keys.iter().all(|key| key.data_type(&input).is_ok_and(|key| can_pack(&key)));
        let calls = window.window_expr().iter().map(|call| Call::of(call, &input)).collect::<Option<_>>();
        let (partition_keys, schema) = (first.partition_by().len(), plan.schema());
        is_served.then_some(Self { calls: calls?, keys, partition_keys, schema, last_keys: Vec::new(), counts: [0; 3] })
    }

    /// `batch` with a column for each call.
    fn extend(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (keys, rows, split) =
            (evaluate_expressions_to_arrays(&self.keys, batch)?, batch.num_rows(), self.partition_keys);
        let last = (self.counts[0] > 0).then_some(&self.last_keys);
        let starts = changes(&keys[..split], last.map(|last| &last[..split]), rows)?;
        let mut new_peers = changes(&keys[split..], last.map(|last| &last[split..]), rows)?;
        new_peers.iter_mut().zip(&starts).for_each(|(is_new, starts)| *is_new |= starts);
        self.last_keys = last_of(&keys);
        let count = |(starts, is_new): (&bool, &bool)| {
            let [number, rank, dense] = if *starts { [0; 3] } else { self.counts };
            self.counts = [number + 1, if *is_new { number + 1 } else { rank }, dense + u64::from(*is_new)];
            self.counts
        };
        let counts = starts.iter().zip(&new_peers).map(count).collect_vec();
        let counted =
            |which: usize| Arc::new(UInt64Array::from_iter_values(counts.iter().map(|row| row[which]))) as ArrayRef;
        let mut columns = batch.columns().to_vec();
        for Call { function, includes_peers, carried } in &mut self.calls {
            let mut values = match function {
                Function::RowNumber => counted(0),
                Function::Rank => counted(1),
                Function::DenseRank => counted(2),
                Function::Total(aggregate) => {
                    running_total(aggregate, batch, &starts, carried, includes_peers.then_some(&new_peers))?
                }
                Function::Extreme { of, is_greatest } => {
                    running_extreme(&of.evaluate(batch)?.into_array(rows)?, *is_greatest, &starts, carried)?
                }
            };
            if *includes_peers && !matches!(function, Function::Total(_)) {
                values = take(&values, &last_peers(&new_peers), None)?;
            }
            columns.push(cast(&values, self.schema.field(columns.len()).data_type())?);
        }
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

fn last_peers(new_peers: &[bool]) -> UInt64Array {
    let mut last = vec![new_peers.len() as u64 - 1; new_peers.len()];
    for row in (1..new_peers.len()).rev() {
        last[row - 1] = if new_peers[row] { row as u64 - 1 } else { last[row] };
    }
    last.into()
}

/// With `new_peers`, a row gets the total at its last peer. The totals before that one may not even fit the result.
fn running_total(
    aggregate: &AggregateFunctionExpr,
    batch: &RecordBatch,
    starts: &[bool],
    carried: &mut Vec<ArrayRef>,
    new_peers: Option<&Vec<bool>>,
) -> Result<ArrayRef> {
    fn add_up<T: ArrowPrimitiveType>(
        parts: &ArrayRef,
        starts: &[bool],
        carried: Option<&ArrayRef>,
    ) -> Result<ArrayRef> {
        let mut total = carried.map_or(T::Native::ZERO, |carried| carried.as_primitive::<T>().value(0));
        let totals = parts.as_primitive::<T>().values().iter().zip(starts).map(|(part, starts)| {
            total = if *starts { *part } else { total.add_checked(*part).ok()? };
            Some(total)
        });
        let totals: Vec<_> = totals.collect::<Option<_>>().ok_or_else(|| {
            exec_datafusion_err!("overflow: a running sum does not fit in 38 digits; cast its argument to DOUBLE")
        })?;
        Ok(Arc::new(PrimitiveArray::<T>::new(totals.into(), None).with_data_type(parts.data_type().clone())))
    }
    let mut accumulator = aggregate.create_groups_accumulator()?;
    let parts =
        accumulator.convert_to_state(&evaluate_expressions_to_arrays(&aggregate.expressions(), batch)?, None)?;
    let totals = parts.iter().enumerate().map(|(at, parts)| match parts.data_type() {
        DataType::Int64 => add_up::<Int64Type>(parts, starts, carried.get(at)),
        _ => add_up::<Decimal128Type>(parts, starts, carried.get(at)),
    });
    let mut totals: Vec<_> = totals.try_collect()?;
    *carried = last_of(&totals);
    if let Some(last) = new_peers.map(|new_peers| last_peers(new_peers)) {
        totals = totals.iter().map(|totals| take(totals, &last, None)).try_collect()?;
    }
    accumulator.merge_batch(&totals, &(0..starts.len()).collect_vec(), starts.len())?;
    accumulator.evaluate(EmitTo::All)
}

fn running_extreme(
    values: &ArrayRef,
    is_greatest: bool,
    starts: &[bool],
    carried: &mut Vec<ArrayRef>,
) -> Result<ArrayRef> {
    let before = carried.pop().unwrap_or_else(|| new_null_array(values.data_type(), 1));
    let values = concat(&[&before, values])?;
    let compare = make_comparator(&values, &values, SortOptions { descending: is_greatest, nulls_first: false })?;
    let mut best = 0;
    let rows = (1..).zip(starts).map(|(row, starts)| {
        best = if *starts || compare(row, best).is_lt() { row } else { best };
        best as u64
    });
    let mut extremes = take(&values, &UInt64Array::from_iter_values(rows), None)?;
    // Or each batch would hold on to the texts of all the batches before it.
    if let Some(texts) = extremes.as_string_view_opt() {
        *carried = vec![Arc::new(texts.slice(texts.len() - 1, 1).gc())];
        extremes = Arc::new(texts.clone());
    } else {
        *carried = last_of(std::slice::from_ref(&extremes));
    }
    Ok(extremes)
}
