//! The quick way for a column whose values are all spelled as programs write them.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int32Type, Int64Type};
use chrono::NaiveDate;

use super::cells::Cell;

/// So many always fit 63 bits.
const MAX_DIGITS: usize = 18;

/// `None` if any value needs a closer look.
pub(super) fn parse(cells: &[Cell<'_>], data_type: &DataType) -> Option<ArrayRef> {
    match *data_type {
        DataType::Int32 => all::<Int32Type>(cells, data_type, |text| scaled(text, 0)?.try_into().ok()),
        DataType::Int64 => all::<Int64Type>(cells, data_type, |text| scaled(text, 0)),
        DataType::Date32 => all::<Date32Type>(cells, data_type, date),
        DataType::Decimal128(precision, scale) => {
            let (scale, limit) = (usize::try_from(scale).ok()?, 10_u64.saturating_pow(precision.into()));
            all::<Decimal128Type>(cells, data_type, |text| {
                scaled(text, scale).filter(|value| value.unsigned_abs() < limit).map(i128::from)
            })
        }
        _ => None,
    }
}

fn all<T: ArrowPrimitiveType>(
    cells: &[Cell<'_>],
    data_type: &DataType,
    parse: impl Fn(&[u8]) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let mut values = vec![T::Native::default(); cells.len()];
    for (value, cell) in values.iter_mut().zip(cells) {
        if let Some(text) = cell {
            *value = parse(text.as_bytes())?;
        }
    }
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(cells.len(), |row| cells[row].is_some()));
    let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone())))
}

/// `start` with the digits after it.
fn digits(start: i64, text: &[u8]) -> Option<i64> {
    text.iter().try_fold(start, |value, digit| digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0')))
}

/// A number with no fraction, or with one of exactly `scale` digits, times ten to the power `scale`.
fn scaled(text: &[u8], scale: usize) -> Option<i64> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let point = text.len().checked_sub(scale + 1).filter(|at| text[*at] == b'.' && scale > 0);
    let whole = &text[..point.unwrap_or(text.len())];
    if whole.is_empty() || whole.len() + scale > MAX_DIGITS {
        return None;
    }
    let whole = digits(0, whole)?;
    Some(sign * point.map_or(Some(whole * 10_i64.pow(scale as u32)), |at| digits(whole, &text[at + 1..]))?)
}

fn date(text: &[u8]) -> Option<i32> {
    let [year @ .., b'-', m1, m2, b'-', d1, d2]: [u8; 10] = text.try_into().ok()? else { return None };
    let (year, month, day) = (digits(0, &year)?, digits(0, &[m1, m2])?, digits(0, &[d1, d2])?);
    Some(NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?.to_epoch_days())
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;
    use arrow::compute::cast;

    use super::*;

    #[test]
    fn what_it_takes_reads_as_a_cast_reads_it() {
        let texts = "0 -0 7 -12 007 1.50 -0.05 99.99 100.00 100 1.5 1. .50 - +1 1e2 2147483648 999999999999999999 \
                     9999999999999999999 2024-02-29 2023-02-29 0001-01-01 2024-1-01 2024-13-01";
        let mut taken = 0;
        for data_type in [
            DataType::Int32,
            DataType::Int64,
            DataType::Date32,
            DataType::Decimal128(4, 2),
            DataType::Decimal128(38, 0),
        ] {
            for cells in texts.split(' ').map(|text| vec![Some(text), None]) {
                if let Some(values) = parse(&cells, &data_type) {
                    assert_eq!(&values, &cast(&StringArray::from(cells.clone()), &data_type).unwrap(), "{cells:?}");
                    taken += 1;
                }
            }
        }
        assert_eq!(taken, 32);
    }
}
