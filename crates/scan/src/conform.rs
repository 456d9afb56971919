//! Gives an array the shape that its column has now, matching fields by id at every depth.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, FixedSizeBinaryArray, ListArray, MapArray, StringViewArray,
    StructArray, make_array, new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{ArrowNativeTypeOp, DataType, Float32Type, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use uuid::Uuid;

use crate::Column;

type Result<T> = std::result::Result<T, ArrowError>;

/// `array` has the shape `from`. `constants` are values, by id, for fields that `from` lacks.
pub fn conform(array: &ArrayRef, from: &Column, to: &Column, constants: &[(i32, ScalarValue)]) -> Result<ArrayRef> {
    let nested = |array: &ArrayRef, position: usize| match (from.children.get(position), to.children.get(position)) {
        (Some(from), Some(to)) => conform(array, from, to, constants),
        _ => Err(mismatch(array, to)),
    };
    Ok(match (array.data_type(), to.data_type()) {
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let source = array.as_struct();
            let children =
                to.children.iter().map(|child| match from.children.iter().position(|old| old.id == child.id) {
                    Some(position) => conform(source.column(position), &from.children[position], child, constants),
                    None => absent(child, constants, source.len()),
                });
            let children = children.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, source.nulls().cloned(), source.len())?)
        }
        (DataType::List(_), DataType::List(element)) => {
            let list = array.as_list::<i32>();
            Arc::new(ListArray::try_new(
                element.clone(),
                list.offsets().clone(),
                nested(list.values(), 0)?,
                list.nulls().cloned(),
            )?)
        }
        (DataType::Map(..) | DataType::List(_), DataType::Map(entry, sorted)) => {
            // Avro has only string keys, and stores other maps as lists of pairs.
            let (offsets, pairs) = match array.as_map_opt() {
                Some(map) => (map.offsets(), Some(map.entries())),
                None => (array.as_list::<i32>().offsets(), array.as_list::<i32>().values().as_struct_opt()),
            };
            let (Some([keys, values]), DataType::Struct(fields)) = (pairs.map(StructArray::columns), entry.data_type())
            else {
                return Err(mismatch(array, to));
            };
            let pairs = StructArray::try_new(fields.clone(), vec![nested(keys, 0)?, nested(values, 1)?], None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets.clone(), pairs, array.nulls().cloned(), *sorted)?)
        }
        _ if from.is_hybrid => convert(&crate::calendar::to_gregorian(array)?, to)?,
        _ if to.is_padded => without_padding(&convert(array, to)?)?,
        _ => convert(array, to)?,
    })
}

/// The values of a column that a file does not have.
pub(crate) fn absent(column: &Column, constants: &[(i32, ScalarValue)], rows: usize) -> Result<ArrayRef> {
    let constant = constants.iter().find(|(id, _)| Some(*id) == column.id).map(|(_, value)| value);
    match constant.or(column.default.as_ref()) {
        Some(value) if value.data_type() == *column.data_type() => Ok(value.to_array_of_size(rows)?),
        Some(value) => convert(&value.to_array_of_size(rows)?, column),
        None => Ok(new_null_array(column.data_type(), rows)),
    }
}

/// Changes the zone of timestamps without moving them. Arrow's cast would read them as local times.
pub fn retag_timestamps(array: &ArrayRef, zone: Option<Arc<str>>) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, _) = array.data_type() else { return Ok(array.clone()) };
    Ok(make_array(array.to_data().into_builder().data_type(DataType::Timestamp(*unit, zone)).build()?))
}

fn convert(array: &ArrayRef, to: &Column) -> Result<ArrayRef> {
    use DataType::*;
    let strictly =
        |array: &ArrayRef| cast_with_options(array, to.data_type(), &CastOptions { safe: false, ..Default::default() });
    let is_bytes =
        |kind: &DataType| matches!(kind, Utf8 | Utf8View | LargeUtf8 | Binary | BinaryView | FixedSizeBinary(_));
    match (array.data_type(), to.data_type()) {
        (Float32, Float32) => Ok(one_nan::<Float32Type>(array, f32::NAN)),
        (Float32 | Float64, Float64) => Ok(one_nan::<Float64Type>(&strictly(array)?, f64::NAN)),
        (from, to) if from == to => Ok(array.clone()),
        (Utf8 | Utf8View, FixedSizeBinary(_)) if to.is_uuid => parse_uuids(array),
        (Binary | FixedSizeBinary(_), _) if to.is_uuid => strictly(&format_uuids(array)?),
        (Timestamp(..), Timestamp(_, zone)) => strictly(&retag_timestamps(array, zone.clone())?),
        (Date32 | Int64, Timestamp(unit, zone)) => {
            retag_timestamps(&cast(array, &Timestamp(*unit, None))?, zone.clone())
        }
        (FixedSizeBinary(_), Utf8 | Utf8View) | (Utf8 | Utf8View, FixedSizeBinary(_)) => {
            strictly(&cast(array, &Binary)?)
        }
        (Decimal128(_, old_scale), Decimal128(_, scale)) if old_scale <= scale => strictly(array),
        (_, Null) => Ok(new_null_array(&Null, array.len())),
        (Dictionary(_, values), _) => convert(&cast(array, values)?, to),
        // The changes of type that Hive, Delta and Paimon allow. Each keeps every value, or fails.
        (UInt64, Decimal128(..))
        | (Boolean, Utf8 | Utf8View)
        | (Int8 | Int16 | Int32 | Int64, Float32 | Float64 | Decimal128(..) | Utf8 | Utf8View)
        | (Decimal128(..), Float64 | Utf8 | Utf8View)
        | (Decimal32(..) | Decimal64(..), Decimal128(..))
        | (Date32, Utf8 | Utf8View) => strictly(array),
        (Int32, Time64(_)) => strictly(&cast(array, &Time32(arrow::datatypes::TimeUnit::Millisecond))?),
        (Null, _) | (Int32, Date32) | (Date32, Int32) | (Int64 | Time32(_) | Time64(_), Time64(_)) => strictly(array),
        (from, to) if from.is_integer() && to.is_integer() || is_bytes(from) && is_bytes(to) => strictly(array),
        _ => Err(mismatch(array, to)),
    }
}

fn without_padding(texts: &ArrayRef) -> Result<ArrayRef> {
    let views = cast(texts, &DataType::Utf8View)?;
    let trimmed: StringViewArray =
        views.as_string_view().iter().map(|text| Some(text?.trim_end_matches(' '))).collect();
    cast(&trimmed, texts.data_type())
}

fn mismatch(array: &ArrayRef, to: &Column) -> ArrowError {
    ArrowError::CastError(format!(
        "column \"{}\" is {} here but {} in the table",
        to.field.name(),
        array.data_type(),
        to.data_type()
    ))
}

/// Arrow orders NaNs by their bits, and puts the negative ones below every number. In SQL there is one NaN, above all.
fn one_nan<T: ArrowPrimitiveType>(array: &ArrayRef, nan: T::Native) -> ArrayRef {
    let values = array.as_primitive::<T>();
    let is_nan = |value: T::Native| value.partial_cmp(&value).is_none();
    if !values.values().iter().fold(false, |found, value| found | (is_nan(*value) & !value.is_eq(nan))) {
        return array.clone();
    }
    Arc::new(values.unary::<_, T>(|value| if is_nan(value) { nan } else { value }))
}

fn format_uuids(array: &ArrayRef) -> Result<ArrayRef> {
    let text = |bytes| {
        Uuid::from_slice(bytes).map(|uuid| uuid.to_string()).map_err(|error| ArrowError::CastError(error.to_string()))
    };
    let bytes = cast(array, &DataType::Binary)?;
    Ok(Arc::new(
        bytes
            .as_binary::<i32>()
            .iter()
            .map(|bytes| bytes.map(text).transpose())
            .collect::<Result<StringViewArray>>()?,
    ))
}

fn parse_uuids(array: &ArrayRef) -> Result<ArrayRef> {
    let parse = |text| {
        Uuid::try_parse(text)
            .map(Uuid::into_bytes)
            .map_err(|_| ArrowError::CastError(format!("'{text}' is not a UUID")))
    };
    let texts = cast(array, &DataType::Utf8View)?;
    let uuids = texts.as_string_view().iter().map(|text| text.map(parse).transpose()).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)?))
}
