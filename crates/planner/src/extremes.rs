//! `min` and `max` of floats. Within groups, DataFusion's own give an answer that depends on where a NaN comes.

use std::sync::Arc;

use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

/// `stock` is DataFusion's `min` or `max`.
pub(crate) fn of_floats(stock: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(FloatExtreme { stock }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FloatExtreme {
    stock: Arc<AggregateUDF>,
}

impl AggregateUDFImpl for FloatExtreme {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.stock.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.stock.return_type(types)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.stock.accumulator(call)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs<'_>) -> bool {
        matches!(call.return_type(), DataType::Float32 | DataType::Float64)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs<'_>) -> Result<Box<dyn GroupsAccumulator>> {
        let (data_type, is_max) = (call.return_type(), self.name() == "max");
        macro_rules! extreme {
            ($arrow:ty, $float:ty) => {{
                let keep = move |best: &mut $float, value: $float| {
                    let is_greater = value.is_nan() || value > *best;
                    *best = if is_greater == is_max || (best.is_nan() && !is_max) { value } else { *best };
                };
                Box::new(PrimitiveGroupsAccumulator::<$arrow, _>::new(data_type, keep).with_starting_value(if is_max {
                    <$float>::NEG_INFINITY
                } else {
                    <$float>::NAN
                }))
            }};
        }
        Ok(if *data_type == DataType::Float32 { extreme!(Float32Type, f32) } else { extreme!(Float64Type, f64) })
    }
}
