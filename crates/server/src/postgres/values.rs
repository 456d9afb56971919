//! Rows in PostgreSQL's text and binary forms.

use std::fmt::Write;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow::error::ArrowError;
use bytes::{BufMut, BytesMut};
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone, Timelike};
use lakemoor_core::{Error, Result};
use lakemoor_formats::encode::Encoder;

use super::results::Column;
use super::types::{Base, EPOCH_DAYS, EPOCH_MICROS, Type};

const MICROS_A_DAY: i64 = 86_400_000_000;

/// Writes the value of a row that is not NULL. `None` if it is out of the type's range.
type Writer<'a> = Box<dyn Fn(usize, &mut BytesMut) -> Option<()> + 'a>;

/// On an error it has written nothing.
pub fn write_rows(batch: &RecordBatch, columns: &[Column], out: &mut BytesMut) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot send the result as PostgreSQL's types: {cause}"))
    };
    let arrays = batch.columns().iter().zip(columns).map(|(array, column)| canonical(array, column.kind));
    let arrays = arrays.collect::<Result<Vec<_>, _>>().map_err(|error| failed(&error))?;
    let writers = arrays
        .iter()
        .zip(columns)
        .map(|(array, column)| Ok((array.logical_nulls(), writer(array, column.kind, column.is_binary)?)));
    let (writers, start) =
        (writers.collect::<Result<Vec<_>, ArrowError>>().map_err(|error| failed(&error))?, out.len());
    let written = (0..batch.num_rows()).try_for_each(|row| {
        out.put_u8(b'D');
        with_length(out, 4, |out| {
            out.put_i16(writers.len() as i16);
            writers.iter().try_for_each(|(nulls, write)| {
                cell(nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)), row, write, out)
            })
        })
    });
    written.ok_or_else(|| {
        out.truncate(start);
        failed(&"a value is out of their range")
    })
}

/// Puts the length of what `write` writes, and `extra`, in front of it.
fn with_length(out: &mut BytesMut, extra: usize, write: impl FnOnce(&mut BytesMut) -> Option<()>) -> Option<()> {
    out.put_i32(0);
    let start = out.len();
    write(out)?;
    let length = i32::try_from(out.len() - start + extra).ok()?;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Some(())
}

fn cell(is_null: bool, row: usize, write: &Writer<'_>, out: &mut BytesMut) -> Option<()> {
    if is_null {
        out.put_i32(-1);
        return Some(());
    }
    with_length(out, 0, |out| write(row, out))
}

/// In the one Arrow type that [`writer`] takes for `kind`.
fn canonical(array: &ArrayRef, kind: Type) -> Result<ArrayRef, ArrowError> {
    let cast = |to: &DataType| cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() });
    match (array.data_type(), kind.base) {
        (DataType::Dictionary(_, values), _) => canonical(&cast(values)?, kind),
        (DataType::List(_), base) if kind.is_array => {
            let (field, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            let values = canonical(&values, Type { base, is_array: false })?;
            let field = field.as_ref().clone().with_data_type(values.data_type().clone()).into();
            Ok(std::sync::Arc::new(arrow::array::ListArray::try_new(field, offsets, values, nulls)?))
        }
        (_, base) if kind.is_array => cast(&DataType::new_list(base.data_type(), true)),
        // A cast would round towards 1970.
        (DataType::Timestamp(TimeUnit::Nanosecond, zone), Base::Timestamp | Base::Timestamptz) => {
            let micros = array
                .as_primitive::<TimestampNanosecondType>()
                .unary::<_, TimestampMicrosecondType>(|nanos| nanos.div_euclid(1000));
            Ok(std::sync::Arc::new(micros.with_timezone_opt(zone.clone())))
        }
        (DataType::Timestamp(_, zone), Base::Timestamptz) => {
            cast(&DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        (DataType::Duration(_), Base::Interval) => cast(&DataType::Duration(TimeUnit::Microsecond)),
        (_, Base::Numeric) => Ok(array.clone()),
        (_, base) if base.data_type() == DataType::Utf8 => Ok(array.clone()),
        (_, base) => cast(&base.data_type()),
    }
}

fn writer<'a>(array: &'a ArrayRef, kind: Type, is_binary: bool) -> Result<Writer<'a>, ArrowError> {
    if kind.is_array {
        return array_writer(array.as_list(), kind.base, is_binary);
    }
    macro_rules! values {
        ($arrow:ty, |$value:ident, $out:ident| $write:expr) => {{
            let values = array.as_primitive::<$arrow>();
            Box::new(move |row, $out: &mut BytesMut| {
                let $value = values.value(row);
                $write;
                Some(())
            })
        }};
    }
    Ok(match (kind.base, is_binary) {
        (Base::Bool, _) => {
            let letters = if is_binary { [0, 1] } else { *b"ft" };
            Box::new(move |row, out| out.write_char(letters[usize::from(array.as_boolean().value(row))].into()).ok())
        }
        (Base::Bytea, true) => Box::new(|row, out| {
            out.put(array.as_binary::<i32>().value(row));
            Some(())
        }),
        (Base::Bytea, false) => {
            Box::new(|row, out| write!(out, "\\x{}", hex::encode(array.as_binary::<i32>().value(row))).ok())
        }
        (Base::Int2 | Base::Int4 | Base::Int8 | Base::Oid, true) => {
            values!(Int64Type, |value, out| out.put_int(value, kind.length() as usize))
        }
        (Base::Float4, true) => values!(Float32Type, |value, out| out.put_f32(value)),
        (Base::Float8, true) => values!(Float64Type, |value, out| out.put_f64(value)),
        (Base::Date, true) => values!(Date32Type, |days, out| out.put_i32(days.checked_sub(EPOCH_DAYS)?)),
        (Base::Date, false) => {
            values!(Date32Type, |days, out| write_date(NaiveDate::from_epoch_days(days)?, |_| Some(()), out)?)
        }
        (Base::Time, true) => values!(Time64MicrosecondType, |micros, out| out.put_i64(micros)),
        (Base::Time, false) => values!(Time64MicrosecondType, |micros, out| write_time(micros, out)?),
        (Base::Timestamp | Base::Timestamptz, true) => {
            values!(TimestampMicrosecondType, |micros, out| out.put_i64(micros.checked_sub(EPOCH_MICROS)?))
        }
        (Base::Timestamp | Base::Timestamptz, false) => {
            let zone = array.as_primitive::<TimestampMicrosecondType>().timezone().map(str::parse).transpose()?;
            values!(TimestampMicrosecondType, |micros, out| write_timestamp(micros, zone, out)?)
        }
        (Base::Interval, _) if matches!(array.data_type(), DataType::Duration(_)) => {
            values!(DurationMicrosecondType, |micros, out| {
                write_interval(0, (micros / MICROS_A_DAY) as i32, micros % MICROS_A_DAY, is_binary, out)?
            })
        }
        (Base::Interval, _) => values!(IntervalMonthDayNanoType, |value, out| {
            write_interval(value.months, value.days, value.nanoseconds / 1000, is_binary, out)?
        }),
        (base, _) => {
            let (encoder, scratch) = (Encoder::new(array)?, std::cell::RefCell::new(String::new()));
            Box::new(move |row, out| {
                match (base, encoder.plain(row, &mut scratch.borrow_mut()).ok()??) {
                    (Base::Numeric, digits) if is_binary => write_numeric(digits, out)?,
                    (Base::Uuid, text) if is_binary => out.put(&uuid::Uuid::parse_str(text).ok()?.as_bytes()[..]),
                    (Base::Float4 | Base::Float8, text) => write_float(text, out)?,
                    (_, text) => out.put(text.as_bytes()),
                }
                Some(())
            })
        }
    })
}

fn array_writer<'a>(list: &'a arrow::array::ListArray, base: Base, is_binary: bool) -> Result<Writer<'a>, ArrowError> {
    let (write, nulls) =
        (writer(list.values(), Type { base, is_array: false }, is_binary)?, list.values().logical_nulls());
    let is_null = move |item: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(item));
    Ok(Box::new(move |row, out| {
        let mut items = list.value_offsets()[row] as usize..list.value_offsets()[row + 1] as usize;
        if is_binary {
            // Dimensions, whether there are NULLs, the items' type, and each dimension's length and first index.
            let header = [
                i32::from(!items.is_empty()),
                i32::from(items.clone().any(&is_null)),
                base.facts().oid as i32,
                items.len() as i32,
                1,
            ];
            header[..if items.is_empty() { 3 } else { 5 }].iter().for_each(|number| out.put_i32(*number));
            return items.try_for_each(|item| cell(is_null(item), item, &write, out));
        }
        let mut text = BytesMut::new();
        out.put_u8(b'{');
        for item in items.clone() {
            out.extend((item > items.start).then_some(b','));
            if is_null(item) {
                out.put(&b"NULL"[..]);
                continue;
            }
            text.clear();
            write(item, &mut text)?;
            let is_special = |byte: &u8| b"{},\"\\\x0b".contains(byte) || byte.is_ascii_whitespace();
            let quote =
                (text.is_empty() || text.eq_ignore_ascii_case(b"null") || text.iter().any(is_special)).then_some(b'"');
            let escaped =
                text.iter().flat_map(|byte| b"\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
            out.extend(quote.into_iter().chain(escaped).chain(quote));
        }
        out.write_char('}').ok()
    }))
}

fn write_float(text: &str, out: &mut BytesMut) -> Option<()> {
    match text.split_once('e') {
        Some((digits, exponent)) => write!(out, "{digits}e{:+03}", exponent.parse::<i16>().ok()?).ok(),
        None if text.ends_with("inf") => out.write_str(&text.replace("inf", "Infinity")).ok(),
        None => out.write_str(text.strip_suffix(".0").unwrap_or(text)).ok(),
    }
}

/// `middle` writes what stands between the date and its era.
fn write_date(date: NaiveDate, middle: impl FnOnce(&mut BytesMut) -> Option<()>, out: &mut BytesMut) -> Option<()> {
    let (is_ours, year) = date.year_ce();
    write!(out, "{year:04}-{:02}-{:02}", date.month(), date.day()).ok()?;
    middle(out)?;
    out.write_str(if is_ours { "" } else { " BC" }).ok()
}

fn write_time(micros: i64, out: &mut BytesMut) -> Option<()> {
    let (sign, seconds, fraction) =
        (if micros < 0 { "-" } else { "" }, micros.unsigned_abs() / 1_000_000, micros.unsigned_abs() % 1_000_000);
    write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60).ok()?;
    if fraction > 0 {
        out.write_str(format!(".{fraction:06}").trim_end_matches('0')).ok()?;
    }
    Some(())
}

fn write_timestamp(micros: i64, zone: Option<Tz>, out: &mut BytesMut) -> Option<()> {
    let utc = DateTime::from_timestamp_micros(micros)?.naive_utc();
    let offset = zone.map(|zone| zone.offset_from_utc_datetime(&utc).fix());
    let local = offset.map_or(Some(utc), |offset| utc.checked_add_offset(offset))?;
    let time = |out: &mut BytesMut| {
        out.put_u8(b' ');
        write_time(i64::from(local.num_seconds_from_midnight()) * 1_000_000 + micros.rem_euclid(1_000_000), out)?;
        offset.iter().try_for_each(|offset| out.write_str(offset.to_string().trim_end_matches(":00")).ok())
    };
    write_date(local.date(), time, out)
}

fn write_interval(months: i32, days: i32, micros: i64, is_binary: bool, out: &mut BytesMut) -> Option<()> {
    if is_binary {
        out.put_i64(micros);
        out.put_i32(days);
        out.put_i32(months);
        return Some(());
    }
    for (count, unit) in
        [(months / 12, "year"), (months % 12, "mon"), (days, "day")].into_iter().filter(|(count, _)| *count != 0)
    {
        write!(out, "{count} {unit}{} ", if count == 1 { "" } else { "s" }).ok()?;
    }
    if micros == 0 && (months, days) != (0, 0) {
        out.truncate(out.len() - 1);
        return Some(());
    }
    write_time(micros, out)
}

/// Digits to the base 10,000, after their count, the first one's power, the sign and the scale.
fn write_numeric(text: &str, out: &mut BytesMut) -> Option<()> {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (left, right) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let padded = format!("{whole:0>left$}{fraction:0<right$}");
    let digits =
        (0..padded.len()).step_by(4).map(|at| padded[at..at + 4].parse().ok()).collect::<Option<Vec<i16>>>()?;
    let (first, last) = (digits.iter().position(|digit| *digit != 0), digits.iter().rposition(|digit| *digit != 0));
    let (power, digits) = first
        .zip(last)
        .map_or((0, &[][..]), |(first, last)| ((left / 4) as i16 - 1 - first as i16, &digits[first..=last]));
    let header = [digits.len() as i16, power, if text.starts_with('-') { 0x4000 } else { 0 }, fraction.len() as i16];
    header.iter().chain(digits).for_each(|number| out.put_i16(*number));
    Some(())
}
