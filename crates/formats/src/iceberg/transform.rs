//! Partition transforms, forwards for writing and backwards for pruning.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Decimal128Array, Int32Array, Int64Array, StringArray, new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use arrow::error::ArrowError;
use chrono::{Datelike, NaiveDate};
use iceberg::spec::Transform;

use super::values::{reinterpret, ticks_per_day};

type Result<T> = std::result::Result<T, ArrowError>;

/// `source` is in its file form: a UUID is 16 bytes.
pub(super) fn apply(transform: Transform, source: &ArrayRef) -> Result<ArrayRef> {
    let unsupported = || {
        ArrowError::ComputeError(format!(
            "the partition transform {transform} is not supported on {}",
            source.data_type()
        ))
    };
    match transform {
        Transform::Identity => Ok(source.clone()),
        Transform::Void => Ok(new_null_array(source.data_type(), source.len())),
        Transform::Bucket(count @ 1..) => Ok(Arc::new(
            hashes(source)?.unary::<_, Int32Type>(|hash| ((hash & i32::MAX).cast_unsigned() % count).cast_signed()),
        )),
        Transform::Truncate(width @ 1..) => truncate(source, width),
        Transform::Year | Transform::Month | Transform::Day | Transform::Hour => {
            let per_day = ticks_of(source.data_type()).ok_or_else(unsupported)?;
            let unit = |ticks: i64| {
                let days = ticks.div_euclid(per_day);
                let date = || NaiveDate::from_epoch_days(days.try_into().ok()?);
                match transform {
                    Transform::Year => Some(date()?.year() - 1970),
                    Transform::Month => Some((date()?.year() - 1970) * 12 + date()?.month0().cast_signed()),
                    Transform::Day => days.try_into().ok(),
                    _ => ticks.checked_div_euclid(per_day / 24)?.try_into().ok(),
                }
            };
            let out_of_range =
                || ArrowError::ComputeError(format!("a value is out of range for the partition transform {transform}"));
            Ok(Arc::new(longs(source)?.try_unary::<_, Int32Type, _>(|ticks| unit(ticks).ok_or_else(out_of_range))?))
        }
        _ => Err(unsupported()),
    }
}

fn ticks_of(data_type: &DataType) -> Option<i64> {
    match data_type {
        DataType::Date32 => Some(1),
        DataType::Timestamp(unit, _) => Some(ticks_per_day(*unit)),
        _ => None,
    }
}

fn longs(array: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

fn hashes(source: &ArrayRef) -> Result<Int32Array> {
    let hash = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).unwrap_or_default().cast_signed();
    Ok(match source.data_type() {
        DataType::Decimal128(..) => source.as_primitive::<Decimal128Type>().unary(|value| {
            // The shortest two's complement form.
            let redundant_bits = (if value < 0 { value.leading_ones() } else { value.leading_zeros() }) - 1;
            hash(&value.to_be_bytes()[redundant_bits as usize / 8..])
        }),
        DataType::Timestamp(arrow::datatypes::TimeUnit::Nanosecond, _) => {
            longs(source)?.unary(|nanos| hash(&nanos.div_euclid(1000).to_le_bytes()))
        }
        kind if kind.is_integer() || kind.is_temporal() => longs(source)?.unary(|value| hash(&value.to_le_bytes())),
        _ => cast(source, &DataType::Binary)?.as_binary::<i32>().iter().map(|bytes| bytes.map(hash)).collect(),
    })
}

/// Integers and the unscaled values of decimals.
fn unscaled(array: &ArrayRef) -> Result<Decimal128Array> {
    match array.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => Ok(decimals.clone()),
        None => Ok(longs(array)?.unary(i128::from)),
    }
}

/// With `safe`, a value that does not fit becomes NULL; without, it is an error.
fn from_unscaled(values: Decimal128Array, data_type: &DataType, safe: bool) -> Result<ArrayRef> {
    match data_type {
        DataType::Decimal128(..) => Ok(Arc::new(values.with_data_type(data_type.clone()))),
        _ => cast_with_options(
            &values.with_data_type(DataType::Decimal128(38, 0)),
            data_type,
            &CastOptions { safe, ..Default::default() },
        ),
    }
}

fn truncate(source: &ArrayRef, width: u32) -> Result<ArrayRef> {
    let length = width as usize;
    match source.data_type() {
        DataType::Utf8 => {
            let texts = source.as_string::<i32>().iter();
            Ok(Arc::new(
                texts
                    .map(|text| {
                        text.map(|text| &text[..text.char_indices().nth(length).map_or(text.len(), |(end, _)| end)])
                    })
                    .collect::<StringArray>(),
            ))
        }
        DataType::Binary => Ok(Arc::new(
            source
                .as_binary::<i32>()
                .iter()
                .map(|bytes| bytes.map(|bytes| &bytes[..length.min(bytes.len())]))
                .collect::<BinaryArray>(),
        )),
        // Java wraps just above the least integer, and other readers expect the same value.
        DataType::Int32 => Ok(Arc::new(
            source
                .as_primitive::<Int32Type>()
                .unary::<_, Int32Type>(|value| value.wrapping_sub(i64::from(value).rem_euclid(width.into()) as i32)),
        )),
        DataType::Int64 => Ok(Arc::new(
            longs(source)?.unary::<_, Int64Type>(|value| value.wrapping_sub(value.rem_euclid(width.into()))),
        )),
        kind => from_unscaled(unscaled(source)?.unary(|value| value - value.rem_euclid(width.into())), kind, false),
    }
}

/// Bounds on the source column, given bounds on its partition values. `None` if the transform keeps no order.
pub(super) fn source_bounds(
    transform: Transform,
    low: &ArrayRef,
    high: &ArrayRef,
    source: &DataType,
) -> Result<Option<(ArrayRef, ArrayRef)>> {
    Ok(Some(match (transform, ticks_of(source)) {
        (Transform::Identity, _) => (low.clone(), high.clone()),
        (Transform::Truncate(_), _) if source.is_string() => {
            let past = cast(high, &DataType::Utf8)?
                .as_string::<i32>()
                .iter()
                .map(|prefix| after_prefix(prefix?))
                .collect::<StringArray>();
            (low.clone(), cast(&past, source)?)
        }
        (Transform::Truncate(width @ 1..), _) if source.is_integer() || source.is_decimal() => {
            let max = from_unscaled(
                unscaled(high)?.unary_opt(|start| start.checked_add(i128::from(width) - 1)),
                source,
                true,
            )?;
            // Near the greatest integer, the value may be the least one, wrapped.
            (arrow::compute::nullif(low, &arrow::compute::is_null(&max)?)?, max)
        }
        (Transform::Year | Transform::Month | Transform::Day | Transform::Hour, Some(per_day)) => {
            let start = |unit: i64| {
                let month = |months: i64| {
                    NaiveDate::from_ymd_opt(
                        (1970 + months.div_euclid(12)).try_into().ok()?,
                        months.rem_euclid(12) as u32 + 1,
                        1,
                    )
                };
                match transform {
                    Transform::Year => i64::from(month(unit * 12)?.to_epoch_days()).checked_mul(per_day),
                    Transform::Month => i64::from(month(unit)?.to_epoch_days()).checked_mul(per_day),
                    Transform::Day => unit.checked_mul(per_day),
                    _ => unit.checked_mul(per_day / 24).filter(|_| per_day > 1),
                }
            };
            // Early Java writers rounded times before 1970 up, not down.
            let min = longs(low)?.unary_opt::<_, Int64Type>(|unit| start(if unit <= 0 { unit - 1 } else { unit }));
            let max = longs(high)?.unary_opt::<_, Int64Type>(|unit| start(unit + 1)?.checked_sub(1));
            let physical = if per_day == 1 { DataType::Int32 } else { DataType::Int64 };
            (reinterpret(&cast(&min, &physical)?, source)?, reinterpret(&cast(&max, &physical)?, source)?)
        }
        _ => return Ok(None),
    }))
}

/// A string that is greater than every string that starts with `prefix`.
fn after_prefix(prefix: &str) -> Option<String> {
    prefix.char_indices().rev().find_map(|(at, last)| Some(format!("{}{}", &prefix[..at], (last..=char::MAX).nth(1)?)))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Date32Array, TimestampMicrosecondArray, TimestampNanosecondArray};

    use super::*;

    /// The values are from appendix B of the Iceberg specification.
    #[test]
    fn hashes_are_those_of_the_specification() {
        let cases: [(ArrayRef, i32); 8] = [
            (Arc::new(Int32Array::from(vec![34])), 2017239379),
            (Arc::new(Int64Array::from(vec![34])), 2017239379),
            (Arc::new(Decimal128Array::from(vec![1420])), -500754589),
            (Arc::new(Date32Array::from(vec![17486])), -653330422),
            (Arc::new(TimestampMicrosecondArray::from(vec![1510871468000000])), -2047944441),
            (Arc::new(TimestampNanosecondArray::from(vec![1510871468000001001])), -1207196810),
            (Arc::new(StringArray::from(vec!["iceberg"])), 1210000089),
            (Arc::new(BinaryArray::from_vec(vec![&[0, 1, 2, 3]])), -188683207),
        ];
        for (value, expected) in cases {
            assert_eq!(hashes(&value).unwrap().value(0), expected, "{value:?}");
        }
    }

    #[test]
    fn times_before_1970_round_down() {
        let just_before: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![-1]));
        for transform in [Transform::Year, Transform::Month, Transform::Day, Transform::Hour] {
            assert_eq!(apply(transform, &just_before).unwrap().as_primitive::<Int32Type>().value(0), -1);
        }
    }
}
