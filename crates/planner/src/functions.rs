//! Small scalar functions that the other rewrites, and the engine, put into plans.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

/// What a cast to `UUID` becomes.
pub const UUID_FUNCTION: &str = "to_uuid";

fn unary(
    name: &str,
    input: DataType,
    output: DataType,
    kernel: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let invoke = move |arguments: &[ColumnarValue]| match &arguments[0] {
        ColumnarValue::Array(values) => kernel(values).map(ColumnarValue::Array),
        ColumnarValue::Scalar(value) => {
            ScalarValue::try_from_array(&kernel(&value.to_array()?)?, 0).map(ColumnarValue::Scalar)
        }
    };
    Arc::new(create_udf(name, vec![input], output, Volatility::Immutable, Arc::new(invoke)))
}

/// A function without arguments whose value is fixed for a statement, such as `now()`.
pub fn constant_function(name: &str, value: ScalarValue) -> Arc<ScalarUDF> {
    let data_type = value.data_type();
    Arc::new(create_udf(
        name,
        Vec::new(),
        data_type,
        Volatility::Stable,
        Arc::new(move |_| Ok(ColumnarValue::Scalar(value.clone()))),
    ))
}

/// UUIDs are text in queries, so equal ones must be spelled alike.
pub(crate) fn uuid() -> Arc<ScalarUDF> {
    unary(UUID_FUNCTION, DataType::Utf8View, DataType::Utf8View, |texts| {
        let canonical = |text| {
            uuid::Uuid::try_parse(text)
                .map(|uuid| uuid.to_string())
                .map_err(|_| exec_datafusion_err!("'{text}' is not a UUID"))
        };
        Ok(Arc::new(
            texts
                .as_string_view()
                .iter()
                .map(|text| text.map(canonical).transpose())
                .collect::<Result<StringViewArray>>()?,
        ))
    })
}

pub(crate) fn round_half_even() -> Arc<ScalarUDF> {
    unary("round_half_even", DataType::Float64, DataType::Float64, |values| {
        Ok(Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even)))
    })
}
