//! Arithmetic on numbers. Overflow is an error, and `/` is never integer division.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int32Array, PrimitiveArray, Scalar};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::{cmp, numeric};
use arrow::compute::{binary, cast, nullif, try_binary};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Field, FieldRef, Float32Type, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::sql_type_name;

const MAX_PRECISION: u8 = 38;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Modulo,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Arithmetic {
    operation: Operation,
    signature: Signature,
}

impl Arithmetic {
    pub fn new(operation: Operation) -> Self {
        Self { operation, signature: Signature::user_defined(Volatility::Immutable) }
    }
}

impl Operation {
    pub fn of(self, left: Expr, right: Expr) -> Expr {
        ScalarUDF::from(Arithmetic::new(self)).call(vec![left, right])
    }

    fn gives_null_for_zero(self) -> bool {
        matches!(self, Self::IntegerDivide | Self::Modulo)
    }
}

/// The precision and scale that hold every value of an integer or a decimal type.
fn digits(data_type: &DataType) -> (u8, i8) {
    match data_type {
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => (
            (i16::from(*precision) - i16::from(*scale).min(0)).min(MAX_PRECISION.into()) as u8,
            (*scale).clamp(0, MAX_PRECISION as i8),
        ),
        DataType::Null | DataType::Int8 | DataType::UInt8 => (3, 0),
        DataType::Int16 | DataType::UInt16 => (5, 0),
        DataType::Int32 | DataType::UInt32 => (10, 0),
        DataType::Int64 => (19, 0),
        _ => (20, 0),
    }
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        match self.operation {
            Operation::Add => "add",
            Operation::Subtract => "subtract",
            Operation::Multiply => "multiply",
            Operation::Divide => "divide",
            Operation::IntegerDivide => "integer_divide",
            Operation::Modulo => "modulo",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        use DataType::*;
        if let Some(other) = types.iter().find(|kind| !kind.is_numeric() && !kind.is_null()) {
            return plan_err!("cannot {} a value of type {}", self.name(), sql_type_name(other));
        }
        let any = |test: fn(&DataType) -> bool| types.iter().any(test);
        let divides = self.operation == Operation::Divide
            || (self.operation == Operation::IntegerDivide && any(DataType::is_decimal));
        let common = match () {
            () if any(|kind| *kind == Float64) => Float64,
            () if any(DataType::is_floating) => Float32,
            () if divides => Float64,
            () if any(DataType::is_decimal) => {
                return Ok(types.iter().map(digits).map(|(precision, scale)| Decimal128(precision, scale)).collect());
            }
            () if any(|kind| matches!(kind, Int64 | UInt64 | UInt32)) => Int64,
            () if any(|kind| matches!(kind, Int32 | UInt16 | Null)) => Int32,
            () if any(|kind| matches!(kind, Int16 | UInt8)) => Int16,
            () => Int8,
        };
        Ok(vec![common; types.len()])
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [DataType::Decimal128(p1, s1), DataType::Decimal128(p2, s2)] = *types else { return Ok(types[0].clone()) };
        let widest = (p1 - s1 as u8).max(p2 - s2 as u8) + s1.max(s2) as u8;
        let (precision, scale) = match self.operation {
            Operation::Multiply => (p1 + p2, s1 + s2),
            Operation::Modulo => (widest, s1.max(s2)),
            _ => (widest + 1, s1.max(s2)),
        };
        if scale as u8 > MAX_PRECISION {
            return plan_err!(
                "this product needs {scale} decimal places, and the most is {MAX_PRECISION}: cast a factor to DOUBLE"
            );
        }
        Ok(DataType::Decimal128(precision.min(MAX_PRECISION), scale))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let types: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let is_nullable =
            self.operation.gives_null_for_zero() || call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), self.return_type(&types)?, is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = ColumnarValue::values_to_arrays(&call.args)?;
        let result =
            compute(self.operation, &operands[0], &operands[1], call.return_type()).map_err(|error| match error {
                ArrowError::ArithmeticOverflow(detail) => {
                    let (kind, detail) =
                        (sql_type_name(call.return_type()), detail.trim_start_matches("Overflow happened on: "));
                    exec_datafusion_err!("overflow: {detail} does not fit in {kind}; cast an operand to a wider type")
                }
                other => other.into(),
            })?;
        match call.args.iter().all(|operand| matches!(operand, ColumnarValue::Scalar(_))) {
            true => datafusion::common::ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(result)),
        }
    }
}

fn compute(operation: Operation, left: &ArrayRef, right: &ArrayRef, result: &DataType) -> Result<ArrayRef, ArrowError> {
    let mut right = right.clone();
    if operation.gives_null_for_zero() && !(operation == Operation::Modulo && result.is_floating()) {
        let zero = Scalar::new(
            cast(&Int32Array::from(vec![0]), right.data_type())
                .or_else(|_| cast(&Int32Array::from(vec![0]), result))?,
        );
        right = nullif(&right, &cmp::eq(&right, &zero)?)?;
    }
    // The processor's NaN is negative, and Arrow would sort it below every number.
    macro_rules! floats {
        ($float:ty, $nan:expr, $($operation:pat => $operator:tt),*) => {
            match operation {
                $($operation => Ok(Arc::new(binary::<_, _, _, $float>(left.as_primitive::<$float>(), right.as_primitive::<$float>(), |a, b| {
                    let value = a $operator b;
                    if value.is_nan() { $nan } else { value }
                })?) as ArrayRef),)*
            }
        };
        ($float:ty, $nan:expr) => {
            floats!($float, $nan, Operation::Add => +, Operation::Subtract => -, Operation::Multiply => *, Operation::Divide | Operation::IntegerDivide => /, Operation::Modulo => %)
        };
    }
    match (result, operation) {
        (DataType::Float32, _) => floats!(Float32Type, f32::NAN),
        (DataType::Float64, _) => floats!(Float64Type, f64::NAN),
        (DataType::Decimal128(_, scale), _) => Ok(Arc::new(
            decimals(operation, left.as_primitive(), right.as_primitive(), *scale)?.with_data_type(result.clone()),
        )),
        (_, Operation::Add) => numeric::add(left, &right),
        (_, Operation::Subtract) => numeric::sub(left, &right),
        (_, Operation::Multiply) => numeric::mul(left, &right),
        (_, Operation::Divide | Operation::IntegerDivide) => numeric::div(left, &right),
        (_, Operation::Modulo) => numeric::rem(left, &right),
    }
}

fn decimals(
    operation: Operation,
    left: &Decimal128Array,
    right: &Decimal128Array,
    scale: i8,
) -> Result<Decimal128Array, ArrowError> {
    let factor = |operand: &Decimal128Array| {
        if operation == Operation::Multiply { 1 } else { 10i128.pow((scale - operand.scale()) as u32) }
    };
    let (left_factor, right_factor) = (factor(left), factor(right));
    if let (Ok(left_factor), Ok(right_factor)) = (i64::try_from(left_factor), i64::try_from(right_factor)) {
        let times = |a: i64, b: i64| i128::from(a) * i128::from(b);
        let quick = match operation {
            Operation::Add => narrow(left, right, |a, b| times(a, left_factor) + times(b, right_factor)),
            Operation::Subtract => narrow(left, right, |a, b| times(a, left_factor) - times(b, right_factor)),
            Operation::Multiply => narrow(left, right, times),
            _ => None,
        };
        if let Some(values) = quick {
            return Ok(values);
        }
    }
    try_binary(left, right, |a, b| {
        let value = a.checked_mul(left_factor).zip(b.checked_mul(right_factor)).and_then(|(a, b)| match operation {
            Operation::Add => a.checked_add(b),
            Operation::Subtract => a.checked_sub(b),
            Operation::Multiply => a.checked_mul(b),
            _ => a.checked_rem(b),
        });
        let show =
            |value, operand: &Decimal128Array| Decimal128Type::format_decimal(value, MAX_PRECISION, operand.scale());
        let value = value.filter(|value| Decimal128Type::is_valid_decimal_precision(*value, MAX_PRECISION));
        value.ok_or_else(|| {
            ArrowError::ArithmeticOverflow(format!("the result for {} and {}", show(a, left), show(b, right)))
        })
    })
}

/// Nearly all decimals fit in 64 bits. Then the result fits in 38 digits, and needs no check. `None` if one does not.
fn narrow(
    left: &Decimal128Array,
    right: &Decimal128Array,
    kernel: impl Fn(i64, i64) -> i128,
) -> Option<Decimal128Array> {
    let mut all_fit = true;
    let values = left.values().iter().zip(right.values()).map(|(a, b)| {
        all_fit &= (i128::from(*a as i64) == *a) & (i128::from(*b as i64) == *b);
        kernel(*a as i64, *b as i64)
    });
    let values = values.collect::<Vec<_>>();
    all_fit.then(|| PrimitiveArray::new(values.into(), NullBuffer::union(left.nulls(), right.nulls())))
}
