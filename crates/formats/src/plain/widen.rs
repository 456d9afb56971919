//! The type of a column that differs from file to file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use lakemoor_core::names;

/// A type that holds the values of both. Where there is none, reading the file that does not fit is an error.
pub fn wider(first: &DataType, second: &DataType) -> DataType {
    match (first, second) {
        (DataType::Null, other) | (other, DataType::Null) => other.clone(),
        _ if first == second => first.clone(),
        _ if first.is_signed_integer() && second.is_signed_integer() => DataType::Int64,
        _ if let (Some(first), Some(second)) = (digits(first), digits(second)) => {
            let scale = first.1.max(second.1);
            DataType::Decimal128(first.0.max(second.0).saturating_add_signed(scale).min(38), scale)
        }
        _ if first.is_numeric() && second.is_numeric() => DataType::Float64,
        (DataType::Date32, other @ DataType::Timestamp(..)) | (other @ DataType::Timestamp(..), DataType::Date32) => {
            other.clone()
        }
        (DataType::Timestamp(_, zone), DataType::Timestamp(_, other)) if zone.is_some() == other.is_some() => {
            DataType::Timestamp(arrow::datatypes::TimeUnit::Microsecond, zone.clone())
        }
        (DataType::List(first), DataType::List(second)) => DataType::List(wider_field(first, second)),
        (DataType::Map(first, is_sorted), DataType::Map(second, _)) => {
            DataType::Map(wider_field(first, second), *is_sorted)
        }
        (DataType::Struct(first), DataType::Struct(second)) => {
            let mut members = first.to_vec();
            for member in second {
                match members.iter_mut().find(|known| names::same_ignoring_case(known.name(), member.name())) {
                    Some(known) => *known = wider_field(known, member),
                    None => members.push(member.clone()),
                }
            }
            DataType::Struct(members.into())
        }
        _ if first.is_nested() || second.is_nested() => first.clone(),
        _ => DataType::Utf8,
    }
}

fn wider_field(first: &Field, second: &Field) -> FieldRef {
    Arc::new(first.clone().with_data_type(wider(first.data_type(), second.data_type())))
}

/// Before and after the point, for an exact number.
fn digits(kind: &DataType) -> Option<(u8, i8)> {
    match kind {
        DataType::Decimal128(precision, scale) => Some((precision.saturating_sub_signed(*scale), *scale)),
        _ => kind.is_integer().then_some((20, 0)),
    }
}
