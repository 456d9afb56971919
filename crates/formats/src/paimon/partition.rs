//! A partition's values, out of Paimon's binary row.

use arrow::datatypes::{DataType, Date32Type};
use lakemoor_scan::Column;

pub fn is_decodable(key: &Column) -> bool {
    key.data_type().is_integer()
        || key.data_type().is_string()
        || matches!(key.data_type(), DataType::Date32 | DataType::Boolean)
}

/// The text of the value at `position` among `width`. The inner `None` is NULL, and the outer one a damaged row.
pub fn value(row: &[u8], position: usize, width: usize, kind: &DataType) -> Option<Option<String>> {
    // After the number of fields come a header byte and a bit for each NULL, and then eight bytes for each field.
    let (row, bit) = (row.get(4..)?, position + 8);
    if row.get(bit / 8)? & (1 << (bit % 8)) != 0 {
        return Some(None);
    }
    let slot: [u8; 8] = *row.get((width + 8).div_ceil(64) * 8 + position * 8..)?.first_chunk()?;
    let word = i64::from_le_bytes(slot);
    Some(Some(match kind {
        DataType::Boolean => (slot[0] != 0).to_string(),
        DataType::Int8 => (word as i8).to_string(),
        DataType::Int16 => (word as i16).to_string(),
        DataType::Int32 => (word as i32).to_string(),
        DataType::Int64 => word.to_string(),
        DataType::Date32 => Date32Type::to_naive_date_opt(word as i32)?.to_string(),
        // Short text stands in the slot itself. For longer text the slot has its offset and its length.
        _ if word < 0 => String::from_utf8(slot.get(..usize::from(slot[7] & 0x7f))?.to_vec()).ok()?,
        _ => String::from_utf8(row.get((word >> 32) as usize..)?.get(..word as u32 as usize)?.to_vec()).ok()?,
    }))
}
