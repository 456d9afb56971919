//! Sorts in memory, with each row's keys and position packed into one number. What does not fit goes to DataFusion's
//! operator.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, cast, concat_batches, sort_to_indices, take_record_batch};
use arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::internal_datafusion_err;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;

use super::keys::can_pack;
use super::stand_in::{Batches, Run};
use super::texts::Texts;
use super::{holding, reserve};
use crate::Plan;

/// Sorting more in one step would keep a cancelled query running for long.
const MAX_ROWS: usize = 8 << 20;
const MAX_BYTES: usize = 1 << 30;
/// For a row's number, while it is made and sorted.
const BYTES_PER_ROW: usize = 32;

pub(super) fn serves(plan: &Plan) -> bool {
    plan.downcast_ref::<SortExec>().is_some_and(|sort| {
        let schema = sort.input().schema();
        sort.fetch().is_none()
            && sort.expr().iter().all(|key| key.expr.data_type(&schema).is_ok_and(|key| can_pack(&key)))
    })
}

pub(super) fn execute(run: Run) -> Result<Batches> {
    let mut input = run.stock.children()[0].execute(run.partition, run.context.clone())?;
    let sorted = async move {
        let memory = MemoryConsumer::new("Sort").with_can_spill(true).register(run.context.memory_pool());
        let (mut batches, mut counter, mut rows) = (Vec::new(), RecordBatchMemoryCounter::new(), 0);
        let unsorted = |batches: Vec<RecordBatch>| stream::iter(batches).map(Ok);
        while let Some(batch) = input.try_next().await? {
            // The rows are copied once before they are sorted.
            let bytes = memory.size() + 2 * counter.count_batch(&batch) + BYTES_PER_ROW * batch.num_rows();
            rows += batch.num_rows();
            batches.push(batch);
            if rows > MAX_ROWS || bytes > MAX_BYTES || !reserve(&memory, bytes, &run.context) {
                return run.stock_over(unsorted(batches).chain(input).boxed());
            }
        }
        let _timer = run.busy.timer();
        let sort = run.stock.downcast_ref::<SortExec>().ok_or_else(|| internal_datafusion_err!("not a sort"))?;
        let Some(all) = concat_batches(&input.schema(), &batches).ok().filter(|_| rows > 0) else {
            return run.stock_over(unsorted(batches).boxed());
        };
        let Some(order) = order_of(&all, sort)? else { return run.stock_over(unsorted(batches).boxed()) };
        let size = run.context.session_config().batch_size();
        let piece = move |first: usize| Ok(take_record_batch(&all, &order.slice(first, size.min(rows - first)))?);
        Ok(stream::iter((0..rows).step_by(size).map(piece)).chain(holding(memory)).boxed())
    };
    Ok(sorted.try_flatten_stream().boxed())
}

/// `None` if the keys need more than 128 bits.
fn order_of(rows: &RecordBatch, sort: &SortExec) -> Result<Option<UInt32Array>> {
    let position_bits = bits_for(rows.num_rows() as u64);
    let (mut numbers, mut used) = (vec![0u128; rows.num_rows()], position_bits);
    for key in sort.expr() {
        let Some((ranks, greatest)) = ranks_of(&key.expr.evaluate(rows)?.into_array(rows.num_rows())?, key.options)?
        else {
            return Ok(None);
        };
        let bits = bits_for(greatest);
        used += bits;
        if used > u128::BITS {
            return Ok(None);
        }
        numbers.iter_mut().zip(ranks).for_each(|(number, rank)| *number = *number << bits | u128::from(rank));
    }
    let numbers = numbers.into_iter().zip(0..).map(|(keys, position)| keys << position_bits | position);
    let mask = (1 << position_bits) - 1;
    Ok(Some(match used <= u64::BITS {
        true => UInt32Array::from_iter_values(
            numbers.map(|number| number as u64).sorted_unstable().map(|number| number as u32 & mask),
        ),
        false => UInt32Array::from_iter_values(numbers.sorted_unstable().map(|number| number as u32 & mask)),
    }))
}

fn bits_for(greatest: u64) -> u32 {
    u64::BITS - greatest.leading_zeros()
}

/// For each value a number that sorts as it does, and a bound of these. `None` if they lie too far apart.
fn ranks_of(values: &ArrayRef, options: SortOptions) -> Result<Option<(Vec<u64>, u64)>> {
    let as_type = |data_type| ranks_of(&cast(values, &data_type)?, options);
    match (values.data_type(), values.data_type().primitive_width()) {
        (DataType::Utf8View, _) => {
            let (mut texts, mut ranks) = (Texts::default(), vec![0; values.len()]);
            texts.number(values.as_string_view(), |row, number| ranks[row] = number as u64)?;
            let order = sort_to_indices(&texts.finish()?, Some(options), None)?;
            let mut by_number = vec![0; order.len()];
            order.values().iter().zip(0..).for_each(|(number, rank)| by_number[*number as usize] = rank);
            ranks.iter_mut().for_each(|rank| *rank = by_number[*rank as usize]);
            Ok(Some((ranks, order.len() as u64 - 1)))
        }
        (text, _) if text.is_string() => as_type(DataType::Utf8View),
        (DataType::UInt32 | DataType::UInt64, _) => as_type(DataType::Decimal128(20, 0)),
        (_, Some(4)) => Ok(distances::<i32>(values, options)),
        (_, Some(8)) => Ok(distances::<i64>(values, options)),
        (_, Some(16)) => Ok(distances::<i128>(values, options)),
        _ => as_type(DataType::Int32),
    }
}

fn distances<T: ArrowNativeType + Ord + Into<i128>>(
    values: &ArrayRef,
    options: SortOptions,
) -> Option<(Vec<u64>, u64)> {
    let data = values.to_data();
    let numbers = &data.buffer::<T>(0)[..data.len()];
    let bounds = match data.nulls() {
        None => numbers.iter().copied().min().zip(numbers.iter().copied().max()),
        Some(nulls) => nulls.valid_indices().map(|row| numbers[row]).minmax().into_option(),
    };
    let (least, greatest): (i128, i128) = bounds.map_or((0, 0), |(least, greatest)| (least.into(), greatest.into()));
    // One place more is for NULL.
    let last = u64::try_from(greatest.checked_sub(least)?).ok()?.checked_add(1)?;
    let distance =
        |number: i128| if options.descending { greatest.wrapping_sub(number) } else { number.wrapping_sub(least) };
    let mut ranks = numbers
        .iter()
        .map(|number| (distance((*number).into()) as u64).wrapping_add(options.nulls_first.into()))
        .collect_vec();
    if let Some(nulls) = data.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| ranks[row] = if options.nulls_first { 0 } else { last });
    }
    Some((ranks, last))
}
