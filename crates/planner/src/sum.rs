//! `sum` and `avg` of integers and decimals: added up in 128 bits, and checked once at the end.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Field, FieldRef, Int64Type, UInt64Type};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::functions_aggregate::{average::avg_udaf, sum::sum_udaf};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};

use crate::sliding::SlidingFloatSum;
use crate::sql_type_name;

/// Carries a whole number, or a decimal without its scale.
const UNSCALED: DataType = DataType::Decimal128(38, 0);

pub(crate) fn sum() -> Arc<AggregateUDF> {
    Arc::new(Exact { stock: sum_udaf(), is_average: false }.into())
}

pub(crate) fn avg() -> Arc<AggregateUDF> {
    Arc::new(Exact { stock: avg_udaf(), is_average: true }.into())
}

/// Floats and intervals go to DataFusion's own function.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Exact {
    stock: Arc<AggregateUDF>,
    is_average: bool,
}

fn is_exact(fields: &[FieldRef]) -> bool {
    matches!(fields[0].data_type(), DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..))
}

impl Exact {
    fn totals(&self, call: &AccumulatorArgs<'_>) -> Totals {
        let scale = if let DataType::Decimal128(_, scale) = call.expr_fields[0].data_type() { *scale } else { 0 };
        Totals { groups: Vec::new(), result: call.return_type().clone(), scale }
    }
}

impl AggregateUDFImpl for Exact {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn aliases(&self) -> &[String] {
        self.stock.aliases()
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types[0] {
            DataType::Decimal128(..) if self.is_average => Ok(DataType::Float64),
            DataType::Decimal128(_, scale) => Ok(DataType::Decimal128(38, scale)),
            _ => self.stock.return_type(types),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let field = |part, data_type| Arc::new(Field::new(format_state_name(call.name, part), data_type, true));
        match (is_exact(call.input_fields), call.is_distinct) {
            (false, _) => self.stock.state_fields(call),
            (true, false) => Ok(vec![field("sum", UNSCALED), field("count", DataType::Int64)]),
            (true, true) => Ok(vec![field("values", DataType::new_list(UNSCALED, true))]),
        }
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        if !is_exact(call.expr_fields) {
            return self.stock.accumulator(call);
        }
        Ok(Box::new(Single {
            total: Total::default(),
            distinct: call.is_distinct.then(HashMap::new),
            totals: self.totals(&call),
        }))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        match call.expr_fields[0].data_type() {
            DataType::Float64 if !call.is_distinct => Ok(Box::new(SlidingFloatSum::new(self.is_average))),
            _ if is_exact(call.expr_fields) => self.accumulator(call),
            _ => self.stock.create_sliding_accumulator(call),
        }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs<'_>) -> bool {
        if is_exact(call.expr_fields) { !call.is_distinct } else { self.stock.groups_accumulator_supported(call) }
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn GroupsAccumulator>> {
        if is_exact(call.expr_fields) {
            Ok(Box::new(self.totals(&call)))
        } else {
            self.stock.create_groups_accumulator(call)
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// Packed, because there is one for each group.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(8))]
struct Total {
    sum: i128,
    count: i64,
}

impl Total {
    /// Returns whether the sum overflowed.
    #[must_use]
    fn add(&mut self, sum: i128, count: i64) -> bool {
        let overflowed;
        (self.sum, overflowed) = { self.sum }.overflowing_add(sum);
        self.count += count;
        overflowed
    }
}

/// Calls `add` with the row and the value of each row that counts, and returns whether any call overflowed.
fn for_each_value(values: &ArrayRef, filter: Option<&BooleanArray>, add: impl FnMut(usize, i128) -> bool) -> bool {
    fn each<T: Copy + Into<i128>>(
        values: &[T],
        counted: Option<arrow::buffer::BooleanBuffer>,
        mut add: impl FnMut(usize, i128) -> bool,
    ) -> bool {
        match counted {
            None => {
                values.iter().enumerate().fold(false, |overflowed, (row, value)| overflowed | add(row, (*value).into()))
            }
            Some(counted) => {
                counted.set_indices().fold(false, |overflowed, row| overflowed | add(row, values[row].into()))
            }
        }
    }
    let valid = [values.nulls(), filter.and_then(Array::nulls)]
        .into_iter()
        .flatten()
        .filter(|nulls| nulls.null_count() > 0)
        .map(|nulls| nulls.inner().clone());
    let counted = valid.chain(filter.map(|filter| filter.values().clone())).reduce(|a, b| &a & &b);
    match values.data_type() {
        DataType::Int64 => each(values.as_primitive::<Int64Type>().values(), counted, add),
        DataType::UInt64 => each(values.as_primitive::<UInt64Type>().values(), counted, add),
        _ => each(values.as_primitive::<Decimal128Type>().values(), counted, add),
    }
}

#[derive(Debug)]
struct Totals {
    groups: Vec<Total>,
    result: DataType,
    scale: i8,
}

impl Totals {
    fn overflow(&self) -> DataFusionError {
        exec_datafusion_err!(
            "overflow: a sum does not fit in {}; cast its argument to a wider type",
            sql_type_name(&self.result)
        )
    }

    fn check(&self, overflowed: bool) -> Result<()> {
        if overflowed { Err(self.overflow()) } else { Ok(()) }
    }

    fn finish(&self, totals: &[Total]) -> Result<ArrayRef> {
        let nulls =
            totals.iter().any(|total| total.count == 0).then(|| totals.iter().map(|total| total.count > 0).collect());
        if self.result == DataType::Float64 {
            let unit = 10f64.powi(self.scale.into());
            return Ok(Arc::new(Float64Array::new(
                totals.iter().map(|total| total.sum as f64 / (total.count as f64 * unit)).collect(),
                nulls,
            )));
        }
        self.check(totals.iter().any(|total| !Decimal128Type::is_valid_decimal_precision(total.sum, 38)))?;
        let sums = Decimal128Array::new(totals.iter().map(|total| total.sum).collect(), nulls)
            .with_data_type(DataType::Decimal128(38, self.scale));
        cast_with_options(&sums, &self.result, &CastOptions { safe: false, ..Default::default() })
            .map_err(|_| self.overflow())
    }
}

fn state_of(totals: &[Total]) -> Vec<ArrayRef> {
    let sums = Decimal128Array::from_iter_values(totals.iter().map(|total| total.sum)).with_data_type(UNSCALED);
    vec![Arc::new(sums), Arc::new(Int64Array::from_iter_values(totals.iter().map(|total| total.count)))]
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.groups.resize(group_count, Total::default());
        let totals = &mut self.groups[..];
        let overflowed = for_each_value(&values[0], filter, |row, value| totals[groups[row]].add(value, 1));
        self.check(overflowed)
    }

    fn merge_batch(&mut self, state: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.groups.resize(group_count, Total::default());
        let (totals, counts) = (&mut self.groups[..], state[1].as_primitive::<Int64Type>().values());
        let overflowed = for_each_value(&state[0], None, |row, sum| totals[groups[row]].add(sum, counts[row]));
        self.check(overflowed)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let totals = emit.take_needed(&mut self.groups);
        self.finish(&totals)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(state_of(&emit.take_needed(&mut self.groups)))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let mut totals = vec![Total::default(); values[0].len()];
        self.check(for_each_value(&values[0], filter, |row, value| totals[row].add(value, 1)))?;
        Ok(state_of(&totals))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Total>()
    }
}

/// For one group, or a window.
#[derive(Debug)]
struct Single {
    total: Total,
    /// With `DISTINCT`, how often each value has come.
    distinct: Option<HashMap<i128, i64>>,
    totals: Totals,
}

impl Single {
    /// `sign` is 1 for rows that enter and -1 for rows that leave.
    fn apply(&mut self, values: &ArrayRef, sign: i64) -> Result<()> {
        let mut total = self.total;
        let overflowed = match &mut self.distinct {
            None if sign > 0 => for_each_value(values, None, |_, value| total.add(value, 1)),
            None => for_each_value(values, None, |_, value| total.add(value.wrapping_neg(), -1)),
            Some(seen) => for_each_value(values, None, |_, value| {
                let times = seen.entry(value).or_default();
                *times += sign;
                *times == sign.max(0) && total.add(value.wrapping_mul(sign.into()), sign)
            }),
        };
        self.total = total;
        self.totals.check(overflowed)
    }
}

impl Accumulator for Single {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.apply(&values[0], 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.apply(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, state: &[ArrayRef]) -> Result<()> {
        if self.distinct.is_some() {
            return state[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.apply(&values, 1));
        }
        let counts = state[1].as_primitive::<Int64Type>();
        let overflowed = for_each_value(&state[0], None, |row, sum| self.total.add(sum, counts.value(row)));
        self.totals.check(overflowed)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        match &self.distinct {
            None => state_of(&[self.total]).iter().map(|part| ScalarValue::try_from_array(part, 0)).collect(),
            Some(seen) => {
                let values = Decimal128Array::from_iter_values(seen.keys().copied()).with_data_type(UNSCALED);
                Ok(vec![
                    datafusion::common::utils::SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar(),
                ])
            }
        }
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.totals.finish(&[self.total])?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.distinct.as_ref().map_or(0, |seen| seen.capacity() * size_of::<(i128, i64)>())
    }
}
