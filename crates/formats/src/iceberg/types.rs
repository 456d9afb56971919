//! Iceberg's types as Arrow's, and back.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use iceberg::spec::{ListType, MapType, NestedField, PrimitiveType, StructType, Type};
use lakemoor_core::{Error, Result, UUID_MARK};
use lakemoor_scan::Column;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::values::scalar_from_literal;

/// A column as queries see it. `zone` is the session's time zone.
pub fn query_column(field: &NestedField, zone: &str) -> Result<Column> {
    let mut column = column(field, Some(zone), true)?;
    // Views make long strings cheap to filter and join, but DataFusion's nested functions want plain strings.
    if *column.data_type() == DataType::Utf8 {
        let marks: std::collections::HashMap<_, _> =
            column.is_uuid.then(|| (UUID_MARK.to_owned(), String::new())).into_iter().collect();
        column.field = Arc::new(Field::clone(&column.field).with_data_type(DataType::Utf8View).with_metadata(marks));
    }
    Ok(column)
}

/// A column as it is written to Parquet.
pub(super) fn file_column(field: &NestedField) -> Result<Column> {
    column(field, None, true)
}

/// Without a zone it is for a file. Within a query's nested values every field but a map's key may be NULL.
fn column(field: &NestedField, zone: Option<&str>, keeps_required: bool) -> Result<Column> {
    let child = |child: &NestedField| column(child, zone, zone.is_none());
    let (data_type, children) = match &*field.field_type {
        Type::Primitive(PrimitiveType::Uuid) if zone.is_some() => (DataType::Utf8, Vec::new()),
        Type::Primitive(primitive) => (primitive_type(primitive, zone.unwrap_or("UTC"))?, Vec::new()),
        Type::Variant(_) => (DataType::Binary, Vec::new()),
        Type::Struct(members) => {
            let children = members.fields().iter().map(|member| child(member)).collect::<Result<Vec<_>>>()?;
            (DataType::Struct(children.iter().map(|child| child.field.clone()).collect()), children)
        }
        Type::List(list) => {
            let mut element = child(&list.element_field)?;
            if zone.is_some() {
                element.field = Arc::new(Field::clone(&element.field).with_name(Field::LIST_FIELD_DEFAULT_NAME));
            }
            (DataType::List(element.field.clone()), vec![element])
        }
        Type::Map(map) => {
            let (key, value) = (column(&map.key_field, zone, true)?, child(&map.value_field)?);
            let name = if zone.is_some() { "entries" } else { "key_value" };
            let entry = Field::new_struct(name, [key.field.clone(), value.field.clone()], false);
            (DataType::Map(Arc::new(entry), false), vec![key, value])
        }
    };
    let mut arrow_field = Field::new(&field.name, data_type, !(field.required && keeps_required));
    if zone.is_none() {
        arrow_field.set_metadata(HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string())]));
    }
    let mut column = Column::new(Some(field.id), Arc::new(arrow_field), children);
    column.is_uuid = *field.field_type == Type::Primitive(PrimitiveType::Uuid);
    column.unreadable_type = field.field_type.is_variant().then_some("variant");
    column.default = field.initial_default.as_ref().map(|value| scalar_from_literal(value, &column)).transpose()?;
    Ok(column)
}

pub(super) fn primitive_type(primitive: &PrimitiveType, zone: &str) -> Result<DataType> {
    let too_wide = || Error::unsupported(format!("the type {primitive} is not supported"));
    Ok(match primitive {
        PrimitiveType::Boolean => DataType::Boolean,
        PrimitiveType::Int => DataType::Int32,
        PrimitiveType::Long => DataType::Int64,
        PrimitiveType::Float => DataType::Float32,
        PrimitiveType::Double => DataType::Float64,
        PrimitiveType::Decimal { precision: precision @ 1..=38, scale: scale @ 0..=38 } => {
            DataType::Decimal128(*precision as u8, *scale as i8)
        }
        PrimitiveType::Decimal { .. } => return Err(too_wide()),
        PrimitiveType::Date => DataType::Date32,
        PrimitiveType::Time => DataType::Time64(TimeUnit::Microsecond),
        PrimitiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        PrimitiveType::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into())),
        PrimitiveType::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        PrimitiveType::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, Some(zone.into())),
        PrimitiveType::String => DataType::Utf8,
        PrimitiveType::Uuid => DataType::FixedSizeBinary(16),
        PrimitiveType::Fixed(length) => DataType::FixedSizeBinary(i32::try_from(*length).map_err(|_| too_wide())?),
        PrimitiveType::Binary => DataType::Binary,
    })
}

/// An optional field that can hold every value of `field`. Ids are drawn from `last_id`.
/// Only format version 3 has nanoseconds, so `nanos` says whether to keep them.
pub fn field_from_arrow(name: &str, field: &Field, nanos: bool, last_id: &mut i32) -> Result<NestedField> {
    use DataType as Arrow;
    *last_id += 1;
    let id = *last_id;
    let mut child = |name: &str, field: &Field| field_from_arrow(name, field, nanos, last_id);
    let field_type = match field.data_type() {
        Arrow::Utf8View if field.metadata().contains_key(UUID_MARK) => PrimitiveType::Uuid.into(),
        Arrow::Boolean => PrimitiveType::Boolean.into(),
        Arrow::Null | Arrow::Int8 | Arrow::Int16 | Arrow::Int32 | Arrow::UInt8 | Arrow::UInt16 => {
            PrimitiveType::Int.into()
        }
        Arrow::Int64 | Arrow::UInt32 | Arrow::UInt64 => PrimitiveType::Long.into(),
        Arrow::Float16 | Arrow::Float32 => PrimitiveType::Float.into(),
        Arrow::Float64 => PrimitiveType::Double.into(),
        Arrow::Decimal128(precision, scale @ 0..) => {
            PrimitiveType::Decimal { precision: (*precision).into(), scale: scale.cast_unsigned().into() }.into()
        }
        Arrow::Date32 | Arrow::Date64 => PrimitiveType::Date.into(),
        Arrow::Time32(_) | Arrow::Time64(_) => PrimitiveType::Time.into(),
        Arrow::Timestamp(TimeUnit::Nanosecond, None) if nanos => PrimitiveType::TimestampNs.into(),
        Arrow::Timestamp(TimeUnit::Nanosecond, Some(_)) if nanos => PrimitiveType::TimestamptzNs.into(),
        Arrow::Timestamp(_, None) => PrimitiveType::Timestamp.into(),
        Arrow::Timestamp(_, Some(_)) => PrimitiveType::Timestamptz.into(),
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => PrimitiveType::String.into(),
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView => PrimitiveType::Binary.into(),
        Arrow::FixedSizeBinary(length) => PrimitiveType::Fixed(length.cast_unsigned().into()).into(),
        Arrow::Dictionary(_, values) => *child(name, &Field::new(name, *values.clone(), true))?.field_type,
        Arrow::List(element) | Arrow::LargeList(element) | Arrow::FixedSizeList(element, _) => {
            ListType::new(child("element", element)?.into()).into()
        }
        Arrow::Struct(members) => {
            let members = members.iter().map(|member| child(member.name(), member).map(Arc::new));
            StructType::new(members.collect::<Result<_>>()?).into()
        }
        Arrow::Map(entry, _)
            if let Arrow::Struct(pair) = entry.data_type()
                && let [key, value] = &pair[..] =>
        {
            MapType::new(NestedField { required: true, ..child("key", key)? }.into(), child("value", value)?.into())
                .into()
        }
        other => {
            return Err(Error::unsupported(format!(
                "column \"{name}\" has the type {other}, which Iceberg cannot store"
            ))
            .hint("Cast it to another type."));
        }
    };
    Ok(NestedField::optional(id, name, field_type))
}
