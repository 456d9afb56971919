//! Iceberg's single values as Arrow's: defaults, bounds and partition values.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    ListArray, MapArray, StringArray, StructArray, make_array, new_empty_array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use iceberg::spec::{Literal, NestedField, PrimitiveLiteral};
use lakemoor_core::{Error, Result};
use lakemoor_scan::{Column, conform};

use super::types::file_column;

/// Gives integers the type that they stand for, such as a date or a timestamp.
pub(super) fn reinterpret(integers: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    Ok(make_array(integers.to_data().into_builder().data_type(data_type.clone()).build()?))
}

pub(super) fn ticks_per_day(unit: TimeUnit) -> i64 {
    if unit == TimeUnit::Nanosecond { 86_400_000_000_000 } else { 86_400_000_000 }
}

/// A default value, in the type of `column`.
pub fn scalar_from_literal(literal: &Literal, column: &Column) -> Result<ScalarValue> {
    let scalar = one_row(Some(literal), column).and_then(|row| Ok(ScalarValue::try_from_array(&row, 0)?));
    scalar.map_err(|error| {
        Error::corrupt(format!("the default value of column \"{}\" is not valid: {error}", column.field.name()))
    })
}

fn one_row(literal: Option<&Literal>, column: &Column) -> Result<ArrayRef, ArrowError> {
    let data_type = column.data_type();
    let rows = |items: Vec<Option<&Literal>>, column: &Column| {
        let rows = items.into_iter().map(|item| one_row(item, column)).collect::<Result<Vec<_>, _>>()?;
        if rows.is_empty() {
            Ok(new_empty_array(column.data_type()))
        } else {
            arrow::compute::concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())
        }
    };
    Ok(match (literal, data_type, &column.children[..]) {
        (None, ..) => new_null_array(data_type, 1),
        (Some(Literal::Primitive(primitive)), ..) => primitive_row(primitive, data_type)?,
        (Some(Literal::Struct(values)), DataType::Struct(fields), children) => {
            // A struct's default leaves its fields to their own defaults.
            let member = |(value, child): (Option<&Literal>, &Column)| match (value, &child.default) {
                (None, Some(default)) => Ok(default.to_array()?),
                _ => one_row(value, child),
            };
            let members = values.iter().zip(children).map(member).collect::<Result<_, ArrowError>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), members, None, 1)?)
        }
        (Some(Literal::List(items)), DataType::List(field), [element]) => {
            let values = rows(items.iter().map(Option::as_ref).collect(), element)?;
            Arc::new(ListArray::try_new(field.clone(), OffsetBuffer::from_lengths([items.len()]), values, None)?)
        }
        (Some(Literal::Map(map)), DataType::Map(entry, _), [key, value]) => {
            let pairs: Vec<_> = map.clone().into_iter().collect();
            let keys = rows(pairs.iter().map(|(key, _)| Some(key)).collect(), key)?;
            let values = rows(pairs.iter().map(|(_, value)| value.as_ref()).collect(), value)?;
            let entries =
                StructArray::try_new([key.field.clone(), value.field.clone()].into(), vec![keys, values], None)?;
            Arc::new(MapArray::try_new(entry.clone(), OffsetBuffer::from_lengths([pairs.len()]), entries, None, false)?)
        }
        _ => return Err(ArrowError::CastError(format!("it is not a {data_type}"))),
    })
}

fn primitive_row(literal: &PrimitiveLiteral, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    let row = |scalar: ScalarValue| Ok::<_, ArrowError>(scalar.to_array()?);
    match literal {
        PrimitiveLiteral::Boolean(value) => row((*value).into()),
        PrimitiveLiteral::Int(value) => reinterpret(&row((*value).into())?, data_type),
        PrimitiveLiteral::Long(value) => reinterpret(&row((*value).into())?, data_type),
        PrimitiveLiteral::Float(value) => row(value.0.into()),
        PrimitiveLiteral::Double(value) => row(value.0.into()),
        PrimitiveLiteral::Int128(value) => reinterpret(&row(ScalarValue::Decimal128(Some(*value), 38, 0))?, data_type),
        PrimitiveLiteral::String(text) => cast(&row(text.as_str().into())?, data_type),
        PrimitiveLiteral::Binary(bytes) => cast(&row(ScalarValue::Binary(Some(bytes.clone())))?, data_type),
        PrimitiveLiteral::UInt128(uuid) if data_type.is_string() => {
            cast(&row(uuid::Uuid::from_u128(*uuid).to_string().into())?, data_type)
        }
        PrimitiveLiteral::UInt128(uuid) => row(ScalarValue::FixedSizeBinary(16, Some(uuid.to_be_bytes().to_vec()))),
        PrimitiveLiteral::AboveMax | PrimitiveLiteral::BelowMin => {
            Err(ArrowError::CastError("it is out of range".into()))
        }
    }
}

/// A default value for `field`, from a value of the type that queries see.
pub fn literal_from_value(value: &ScalarValue, field: &NestedField) -> Result<Option<Literal>> {
    let stored = file_column(field)?;
    let converted =
        value.to_array().and_then(|row| ScalarValue::try_from_array(&conform(&row, &stored, &stored, &[])?, 0));
    literal_from_scalar(converted.map_err(|error| Error::invalid(error.message()))?, stored.is_uuid)
}

/// A partition value, from a column in its file form.
pub(super) fn literal_from_scalar(scalar: ScalarValue, is_uuid: bool) -> Result<Option<Literal>> {
    use ScalarValue as Scalar;
    Ok(match scalar {
        Scalar::Boolean(value) => value.map(Literal::bool),
        Scalar::Int32(value) | Scalar::Date32(value) => value.map(Literal::int),
        Scalar::Int64(value)
        | Scalar::Time64Microsecond(value)
        | Scalar::TimestampMicrosecond(value, _)
        | Scalar::TimestampNanosecond(value, _) => value.map(Literal::long),
        Scalar::Float32(value) => value.map(Literal::float),
        Scalar::Float64(value) => value.map(Literal::double),
        Scalar::Decimal128(value, ..) => value.map(Literal::decimal),
        Scalar::Utf8(value) => value.map(Literal::string),
        Scalar::FixedSizeBinary(_, Some(bytes)) if is_uuid => {
            Some(Literal::uuid(uuid::Uuid::from_slice(&bytes).map_err(Error::internal)?))
        }
        Scalar::Binary(value) | Scalar::FixedSizeBinary(_, value) => value.map(Literal::binary),
        other => return Err(Error::unsupported(format!("a table cannot be partitioned by {}", other.data_type()))),
    })
}

/// Decodes bounds, which may have been written before the column was widened. One that does not decode is unknown.
pub(super) fn decode_bounds(bounds: &BinaryArray, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    fn each<T, A: FromIterator<Option<T>> + arrow::array::Array + 'static>(
        bounds: &BinaryArray,
        decode: impl Fn(&[u8]) -> Option<T>,
    ) -> ArrayRef {
        Arc::new(bounds.iter().map(|bytes| decode(bytes?)).collect::<A>())
    }
    let int = |bytes: &[u8]| bytes.try_into().ok().map(i32::from_le_bytes);
    let long = |bytes: &[u8]| bytes.try_into().ok().map(i64::from_le_bytes);
    let float = |bytes: &[u8]| bytes.try_into().ok().map(f32::from_le_bytes);
    let decoded = match data_type {
        DataType::Boolean => each::<_, BooleanArray>(bounds, |bytes| bytes.first().map(|byte| *byte != 0)),
        DataType::Int32 | DataType::Date32 => each::<_, Int32Array>(bounds, int),
        DataType::Int64 | DataType::Time64(_) => {
            each::<_, Int64Array>(bounds, |bytes| long(bytes).or(int(bytes).map(i64::from)))
        }
        DataType::Timestamp(unit, _) => each::<_, Int64Array>(bounds, |bytes| {
            long(bytes).or_else(|| i64::from(int(bytes)?).checked_mul(ticks_per_day(*unit)))
        }),
        DataType::Float32 => each::<_, Float32Array>(bounds, float),
        DataType::Float64 => each::<_, Float64Array>(bounds, |bytes| {
            bytes.try_into().ok().map(f64::from_le_bytes).or(float(bytes).map(f64::from))
        }),
        DataType::Decimal128(..) => each::<_, Decimal128Array>(bounds, |bytes| {
            let sign = i128::from(bytes.first().filter(|_| bytes.len() <= 16)?.cast_signed());
            Some(bytes[1..].iter().fold(sign, |value, byte| (value << 8) | i128::from(*byte)))
        }),
        DataType::Utf8 | DataType::Utf8View => {
            return cast(&bounds.iter().map(|bytes| str::from_utf8(bytes?).ok()).collect::<StringArray>(), data_type);
        }
        // A truncated bound has another length, and the cast makes it NULL.
        DataType::Binary | DataType::FixedSizeBinary(_) => return cast(bounds, data_type),
        _ => return Ok(new_null_array(data_type, arrow::array::Array::len(bounds))),
    };
    reinterpret(&decoded, data_type)
}
