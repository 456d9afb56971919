//! Small scalar functions that the other rewrites, and the engine, put into plans.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StringViewArray};
use arrow::compute::{CastOptions, cast_with_options, nullif};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, create_udf,
};

/// What a cast to `UUID` becomes.
pub const UUID_FUNCTION: &str = "to_uuid";

pub(crate) fn unary(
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

/// DataFusion leaves casts out of names, and would take `sum(x)` and `sum(x::DOUBLE)` for one aggregate.
/// This goes round such a cast, with the type's name, until the plan is rewritten.
pub const CAST_MARKER: &str = "cast_to";

#[derive(Debug, PartialEq, Eq, Hash)]
struct CastMarker(Signature);

impl ScalarUDFImpl for CastMarker {
    fn name(&self) -> &str {
        CAST_MARKER
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}

pub(crate) fn cast_marker() -> Arc<ScalarUDF> {
    Arc::new(CastMarker(Signature::any(2, Volatility::Immutable)).into())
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

/// Arrow's cast, except that a double too large for a float is an error and not infinity.
pub(crate) fn lossy_cast(source: &DataType, target: DataType, is_lenient: bool) -> Arc<ScalarUDF> {
    unary("lossy_cast", source.clone(), target.clone(), move |values| {
        let mut values = values.clone();
        if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
            let overflows =
                BooleanArray::from_unary(doubles, |value| value.is_finite() && (value as f32).is_infinite());
            if overflows.has_true() && !is_lenient {
                return Err(exec_datafusion_err!("overflow: a value does not fit in FLOAT"));
            }
            values = nullif(&values, &overflows)?;
        }
        Ok(cast_with_options(&values, &target, &CastOptions { safe: is_lenient, ..Default::default() })?)
    })
}

pub(crate) fn round_half_even() -> Arc<ScalarUDF> {
    unary("round_half_even", DataType::Float64, DataType::Float64, |values| {
        Ok(Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even)))
    })
}
