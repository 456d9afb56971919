//! Parameters from PostgreSQL's text and binary forms.

use std::sync::LazyLock;

use bytes::Buf;
use chrono::{DateTime, NaiveDate, NaiveTime};
use lakemoor_core::{Error, Result};
use lakemoor_engine::Parameter;
use regex::Regex;

use super::types::{Base, EPOCH_DAYS, EPOCH_MICROS, Type};

/// A date, a time or both, and an offset. JDBC sends every date and time like this, and without a type.
static ZONED: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^(\d{4,}-\d\d-\d\d[ T])?(\d\d:[\d:.]+)?([+-]\d\d(?::\d\d)*)$").ok());

pub fn has_zone(value: &[u8]) -> bool {
    str::from_utf8(value).ok().zip(ZONED.as_ref()).is_some_and(|(text, zoned)| text.len() > 3 && zoned.is_match(text))
}

/// Without a `kind` it reads as a literal in quotes does.
pub fn decode(kind: Option<Type>, value: Option<&[u8]>, is_binary: bool) -> Result<Parameter> {
    let Some(value) = value else { return Ok(kind.map_or(Parameter::Null, Type::null)) };
    let kind = kind.unwrap_or(Type::TEXT);
    let decoded = match (kind.is_array, is_binary) {
        (false, false) => str::from_utf8(value).ok().and_then(|text| from_text(kind.base, text)),
        (false, true) => from_binary(kind.base, value),
        (true, false) => str::from_utf8(value).ok().and_then(|text| array_from_text(kind.base, text)),
        (true, true) => array_from_binary(kind.base, value),
    };
    decoded.ok_or_else(|| Error::invalid(format!("it is not a valid {}, or is out of range", kind.sql_name(-1))))
}

fn from_text(base: Base, text: &str) -> Option<Parameter> {
    let is_temporal = matches!(base, Base::Date | Base::Time | Base::Timestamp | Base::Timestamptz);
    let zoned = ZONED.as_ref().filter(|_| is_temporal).and_then(|zoned| zoned.captures(text));
    let part = |number, default| {
        zoned
            .as_ref()
            .and_then(|parts| parts.get(number))
            .map_or(default, |part| part.as_str().trim_end_matches([' ', 'T']))
    };
    let text = match base {
        Base::Bytea => {
            return text
                .strip_prefix("\\x")
                .map_or((!text.contains('\\')).then(|| text.into()), |digits| hex::decode(digits).ok())
                .map(Parameter::Bytes);
        }
        Base::Uuid => uuid::Uuid::parse_str(text).ok()?.to_string(),
        Base::Interval
            if let Some((days, clock)) = format!(" {text}").rsplit_once(' ').filter(|(_, last)| last.contains(':')) =>
        {
            let (sign, clock) = clock.strip_prefix('-').map_or(("", clock), |clock| ("-", clock));
            let parts = clock.trim_start_matches('+').splitn(3, ':').zip(["hours", "minutes", "seconds"]);
            parts.fold(days.to_owned(), |all, (count, unit)| format!("{all} {sign}{count} {unit}")).trim().to_owned()
        }
        // PostgreSQL ignores an offset where the type has no zone.
        Base::Date if zoned.is_some() => part(1, "").to_owned(),
        Base::Time if zoned.is_some() => part(2, "00:00:00").to_owned(),
        Base::Timestamp if zoned.is_some() => format!("{} {}", part(1, ""), part(2, "00:00:00")),
        Base::Timestamptz if zoned.is_some() => format!("{} {}{}", part(1, ""), part(2, "00:00:00"), part(3, "")),
        _ => text.to_owned(),
    };
    Some(Parameter::typed(Some(text), &base.data_type()))
}

fn from_binary(base: Base, mut bytes: &[u8]) -> Option<Parameter> {
    let length = base.facts().length;
    if length > 0 && base != Base::Name && bytes.len() != length as usize {
        return None;
    }
    let text = match base {
        Base::Bytea => return Some(Parameter::Bytes(bytes.to_vec())),
        Base::Text | Base::Varchar | Base::Bpchar | Base::Name | Base::Json => str::from_utf8(bytes).ok()?.to_owned(),
        Base::Bool => (bytes[0] != 0).to_string(),
        Base::Int2 | Base::Int4 | Base::Int8 => bytes.get_int(length as usize).to_string(),
        Base::Oid => bytes.get_u32().to_string(),
        Base::Float4 => format!("{:?}", bytes.get_f32()),
        Base::Float8 => format!("{:?}", bytes.get_f64()),
        Base::Numeric => numeric_text(bytes)?,
        Base::Uuid => uuid::Uuid::from_slice(bytes).ok()?.to_string(),
        Base::Date => NaiveDate::from_epoch_days(bytes.get_i32().checked_add(EPOCH_DAYS)?)?.to_string(),
        Base::Time => {
            let micros = bytes.get_u64();
            NaiveTime::from_num_seconds_from_midnight_opt(
                (micros / 1_000_000).try_into().ok()?,
                (micros % 1_000_000) as u32 * 1000,
            )?
            .to_string()
        }
        Base::Timestamp | Base::Timestamptz => {
            let time = DateTime::from_timestamp_micros(bytes.get_i64().checked_add(EPOCH_MICROS)?)?.naive_utc();
            format!("{time}{}", if base == Base::Timestamptz { "+00:00" } else { "" })
        }
        Base::Interval => {
            let (micros, days, months) = (bytes.get_i64(), bytes.get_i32(), bytes.get_i32());
            format!("{months} months {days} days {micros} microseconds")
        }
    };
    Some(Parameter::typed(Some(text), &base.data_type()))
}

fn numeric_text(mut bytes: &[u8]) -> Option<String> {
    /// Far beyond a double, so that a few bytes cannot ask for a long text.
    const MAX_DIGITS: i32 = 1000;
    let [count, power, sign, scale] = [(); 4].map(|()| bytes.try_get_i16().ok().map(i32::from));
    let (power, scale) =
        (power.filter(|power| power.abs() < MAX_DIGITS / 4)?, scale.filter(|scale| (0..MAX_DIGITS).contains(scale))?);
    let digits =
        (0..count?).map(|_| bytes.try_get_u16().ok().filter(|digit| *digit < 10_000)).collect::<Option<Vec<_>>>()?;
    let sign = match sign? as u16 {
        0 => "",
        0x4000 => "-",
        0xC000 => return Some("NaN".into()),
        0xD000 => return Some("inf".into()),
        0xF000 => return Some("-inf".into()),
        _ => return None,
    };
    let group = |at: i32| format!("{:04}", usize::try_from(at).ok().and_then(|at| digits.get(at)).unwrap_or(&0));
    let whole: String = (0..=power).map(group).collect();
    let fraction: String = (power + 1..=power + 1 + scale / 4).map(group).collect();
    Some(format!("{sign}0{whole}.{}", &fraction[..scale as usize]).trim_end_matches('.').to_owned())
}

fn list(base: Base, items: Vec<Parameter>) -> Parameter {
    match items.is_empty() {
        true => Parameter::Cast(
            Box::new(Parameter::List(items)),
            arrow::datatypes::DataType::new_list(base.data_type(), true),
        ),
        false => Parameter::List(items),
    }
}

fn array_from_binary(base: Base, mut bytes: &[u8]) -> Option<Parameter> {
    let [dimensions, _, _] = [(); 3].map(|()| bytes.try_get_i32().ok());
    let count = match dimensions? {
        0 => 0,
        1 => [(); 2].map(|()| bytes.try_get_i32().ok())[0]?,
        _ => return None,
    };
    let item = |_| match usize::try_from(bytes.try_get_i32().ok()?) {
        Ok(length) => from_binary(base, bytes.split_off(..length)?),
        Err(_) => Some(Parameter::Null),
    };
    Some(list(base, (0..count).map(item).collect::<Option<_>>()?))
}

fn array_from_text(base: Base, text: &str) -> Option<Parameter> {
    let items =
        array_items(text)?.into_iter().map(|item| item.map_or(Some(Parameter::Null), |text| from_text(base, &text)));
    Some(list(base, items.collect::<Option<_>>()?))
}

/// Of an array with one dimension, written as `{a,"b c",NULL}`.
pub fn array_items(text: &str) -> Option<Vec<Option<String>>> {
    let inner = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut items, mut item, mut is_quoted, mut was_quoted) = (Vec::new(), String::new(), false, false);
    let mut letters = inner.chars().chain((!inner.is_empty()).then_some(','));
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => item.push(letters.next()?),
            '"' => (is_quoted, was_quoted) = (!is_quoted, true),
            _ if is_quoted => item.push(letter),
            '{' | '}' => return None,
            ',' => {
                let (text, was_quoted) = (std::mem::take(&mut item), std::mem::take(&mut was_quoted));
                let text = if was_quoted { &text } else { text.trim() };
                items.push((was_quoted || !text.eq_ignore_ascii_case("null")).then(|| text.to_owned()));
            }
            _ if letter.is_whitespace() && (item.is_empty() || was_quoted) => {}
            _ => item.push(letter),
        }
    }
    (!is_quoted).then_some(items)
}
