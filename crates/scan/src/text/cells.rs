//! Turns the text of cells into arrays, one level of nesting at a time.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray,
    StringViewArray, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use base64::Engine;
use itertools::Itertools;
use lakemoor_core::{names, time_patterns, without_exponent};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Delimited, canonical, failure};
use crate::{Column, conform, retag_timestamps};

type Result<T> = std::result::Result<T, ArrowError>;

/// A value as the file spells it. `None` is NULL.
pub(super) type Cell<'a> = Option<&'a str>;

/// How one column departs from the usual spelling of its type.
#[derive(Clone, Debug, PartialEq)]
pub enum Spelling {
    /// A `strftime` pattern.
    Time(String),
    DecimalComma,
    /// The first rows look like numbers. A later `007` or `+49` shows that they are codes, and is an error.
    GuessedNumber,
}

impl Spelling {
    /// `1.234,5` as `1234.5`. `None` if a dot stands elsewhere than between thousands.
    pub fn without_decimal_comma(text: &str) -> Option<String> {
        let (whole, fraction) = text.trim().split_once(',').unwrap_or((text.trim(), ""));
        let is_grouped =
            whole.split('.').skip(1).all(|group| group.len() == 3) && !whole.trim_start_matches('-').starts_with("0.");
        let point = if text.contains(',') { "." } else { "" };
        is_grouped.then(|| format!("{}{point}{fraction}", whole.replace('.', "")))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Nesting<'a> {
    /// Plain values stand as they are, and nested ones are JSON.
    Flat,
    Json {
        refuses_other_keys: bool,
    },
    Delimited(&'a Delimited),
}

#[derive(Clone, Copy)]
pub(super) struct Builder<'a> {
    pub nesting: Nesting<'a>,
    pub is_strict: bool,
    pub spelling: Option<&'a Spelling>,
}

/// Values that are not valid are NULL. A timestamp without an offset is in UTC.
pub fn values_from_text(texts: &[Option<&str>], column: &Column, spelling: Option<&Spelling>) -> Result<ArrayRef> {
    Builder { nesting: Nesting::Flat, is_strict: false, spelling }.build(texts, column, 0)
}

/// Plain values that are not valid are NULL.
pub fn values_from_json(texts: &[Option<&str>], column: &Column) -> Result<ArrayRef> {
    Builder { nesting: Nesting::Json { refuses_other_keys: false }, is_strict: false, spelling: None }
        .build(texts, column, 0)
}

impl Builder<'_> {
    /// `depth` is that of the separator within these cells.
    pub fn build(self, cells: &[Cell<'_>], column: &Column, depth: usize) -> Result<ArrayRef> {
        let nulls = || Some(cells.iter().map(Option::is_some).collect::<NullBuffer>());
        let inner = match self.nesting {
            Nesting::Flat => Self { nesting: Nesting::Json { refuses_other_keys: false }, ..self },
            _ => self,
        };
        Ok(match (column.data_type(), &column.children[..]) {
            (DataType::List(field), [element]) => {
                let lists: Vec<_> = cells
                    .iter()
                    .map(|cell| cell.map_or(Ok(Vec::new()), |text| self.items(text, depth)))
                    .try_collect()?;
                let values = inner.build(&lists.concat(), element, depth + 1)?;
                Arc::new(ListArray::try_new(
                    field.clone(),
                    OffsetBuffer::from_lengths(lists.iter().map(Vec::len)),
                    values,
                    nulls(),
                )?)
            }
            (DataType::Map(field, _), [key, value]) => {
                let maps: Vec<_> = cells
                    .iter()
                    .map(|cell| cell.map_or(Ok(Vec::new()), |text| self.entries(text, depth)))
                    .try_collect()?;
                let (keys, values): (Vec<_>, Vec<_>) =
                    maps.iter().flatten().map(|(key, value)| (Some(&**key), *value)).unzip();
                let of_keys = if let Nesting::Delimited(_) = self.nesting {
                    self
                } else {
                    Self { nesting: Nesting::Flat, ..self }
                };
                let pairs = vec![of_keys.build(&keys, key, depth + 2)?, inner.build(&values, value, depth + 2)?];
                let pairs = StructArray::try_new([key.field.clone(), value.field.clone()].into(), pairs, None)?;
                Arc::new(MapArray::try_new(
                    field.clone(),
                    OffsetBuffer::from_lengths(maps.iter().map(Vec::len)),
                    pairs,
                    nulls(),
                    false,
                )?)
            }
            (DataType::Struct(fields), members) => {
                let by_member = self.members(cells, members, depth)?;
                let arrays = by_member.iter().zip(members).map(|(cells, member)| inner.build(cells, member, depth + 1));
                Arc::new(StructArray::try_new_with_length(fields.clone(), arrays.try_collect()?, nulls(), cells.len())?)
            }
            _ => self.plain(cells, column)?,
        })
    }

    fn items<'a>(self, text: &'a str, depth: usize) -> Result<Vec<Cell<'a>>> {
        match self.nesting {
            Nesting::Delimited(_) if text.is_empty() => Ok(Vec::new()),
            Nesting::Delimited(syntax) => {
                Ok(syntax.split(text, depth, usize::MAX).map(|item| syntax.cell(item)).collect())
            }
            _ => json_items(text),
        }
    }

    fn entries<'a>(self, text: &'a str, depth: usize) -> Result<Vec<(Cow<'a, str>, Cell<'a>)>> {
        let mut entries = match self.nesting {
            Nesting::Delimited(syntax) => {
                let pairs =
                    self.items(text, depth)?.into_iter().flatten().map(|entry| syntax.split(entry, depth + 1, 2));
                let cells = pairs.map(|mut pair| [pair.next(), pair.next()].map(|half| syntax.cell(half?)));
                cells.filter_map(|[key, value]| Some((key?.into(), value))).collect()
            }
            _ => parse_json::<Pairs<'_>>(text, "an object")?.0,
        };
        let mut seen = HashSet::new();
        entries.retain(|(key, _)| seen.insert(key.clone()));
        Ok(entries)
    }

    /// For each member, its cell in each struct.
    fn members<'a>(self, cells: &[Cell<'a>], members: &[Column], depth: usize) -> Result<Vec<Vec<Cell<'a>>>> {
        let keys = members.iter().map(|member| member.field.name().as_str()).collect_vec();
        let (mut all, mut own) = (vec![Vec::with_capacity(cells.len()); keys.len()], vec![None; keys.len()]);
        for cell in cells {
            own.fill(None);
            match (cell, self.nesting) {
                (None, _) => {}
                (Some(text), Nesting::Delimited(syntax)) => {
                    own.iter_mut()
                        .zip(syntax.split(text, depth, usize::MAX))
                        .for_each(|(own, text)| *own = syntax.cell(text));
                }
                (Some(text), nesting) => {
                    if let (Some(key), Nesting::Json { refuses_other_keys: true }) =
                        (json_members(text, &keys, &mut own)?, nesting)
                    {
                        return Err(failure(format!(
                            "it has the nested key \"{key}\", which its first rows do not; give the type with the option types"
                        )));
                    }
                }
            }
            all.iter_mut().zip(&own).for_each(|(all, cell)| all.push(*cell));
        }
        Ok(all)
    }

    /// Without quotes or escapes.
    fn text<'a>(self, cell: &'a str) -> Cow<'a, str> {
        match self.nesting {
            Nesting::Json { .. } if cell.starts_with('"') => {
                serde_json::from_str::<Key<'_>>(cell).map_or(cell.into(), |key| key.0)
            }
            Nesting::Delimited(Delimited { escape: Some(escape), .. }) if cell.as_bytes().contains(escape) => {
                let mut characters = cell.chars();
                let next = || match characters.next()? {
                    mark if mark == char::from(*escape) => Some(match characters.next() {
                        Some('n') => '\n',
                        Some('r') => '\r',
                        other => other.unwrap_or(mark),
                    }),
                    plain => Some(plain),
                };
                std::iter::from_fn(next).collect::<String>().into()
            }
            _ if self.spelling == Some(&Spelling::DecimalComma) => {
                Spelling::without_decimal_comma(cell).unwrap_or_default().into()
            }
            _ if self.spelling == Some(&Spelling::GuessedNumber)
                && matches!(cell.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..]) =>
            {
                "".into()
            }
            _ => cell.into(),
        }
    }

    fn each<T: ArrowPrimitiveType>(self, cells: &[Cell<'_>], parse: impl Fn(&str) -> Option<T::Native>) -> ArrayRef {
        let trimmed =
            |text: &str| if let Nesting::Delimited(_) = self.nesting { parse(text) } else { parse(text.trim()) };
        Arc::new(cells.iter().map(|cell| trimmed(&self.text((*cell)?))).collect::<PrimitiveArray<T>>())
    }

    /// Hive drops a fraction. Otherwise only one of zeros may go.
    fn integer<N: std::str::FromStr>(self, text: &str) -> Option<N> {
        text.parse().ok().or_else(|| {
            let (whole, fraction) = text.split_once('.')?;
            let may_go =
                |digit: u8| digit == b'0' || (digit.is_ascii_digit() && matches!(self.nesting, Nesting::Delimited(_)));
            fraction.bytes().all(may_go).then(|| whole.parse().ok())?
        })
    }

    fn plain(self, cells: &[Cell<'_>], column: &Column) -> Result<ArrayRef> {
        let is_verbatim =
            self.spelling.is_none() && !matches!(self.nesting, Nesting::Delimited(Delimited { escape: Some(_), .. }));
        if is_verbatim && let Some(values) = canonical::parse(cells, column.data_type()) {
            return Ok(values);
        }
        let texts = || cells.iter().map(|cell| cell.map(|text| self.text(text)));
        let views = || match is_verbatim && !matches!(self.nesting, Nesting::Json { .. }) {
            true => Arc::new(cells.iter().collect::<StringViewArray>()) as ArrayRef,
            false => Arc::new(texts().collect::<StringViewArray>()),
        };
        let trimmed = || match self.nesting {
            Nesting::Flat => {
                Arc::new(cells.iter().map(|cell| cell.map(|text| self.text(text.trim()))).collect::<StringViewArray>())
            }
            // Trino leaves out the zeros before an early year.
            Nesting::Delimited(_) if column.data_type().is_temporal() => {
                let padded = |text: Cow<'_, str>| {
                    "000"
                        .get(text.find('-').filter(|digits| *digits > 0).map_or(3, |digits| digits - 1)..)
                        .unwrap_or_default()
                        .to_owned()
                        + &text
                };
                Arc::new(texts().map(|text| text.map(padded)).collect::<StringViewArray>())
            }
            _ => views(),
        };
        let values = match (column.data_type(), self.spelling) {
            (DataType::Int8, _) => self.each::<Int8Type>(cells, |text| self.integer(text)),
            (DataType::Int16, _) => self.each::<Int16Type>(cells, |text| self.integer(text)),
            (DataType::Int32, _) => self.each::<Int32Type>(cells, |text| self.integer(text)),
            (DataType::Int64, _) => self.each::<Int64Type>(cells, |text| self.integer(text)),
            (DataType::Float32, _) => self.each::<Float32Type>(cells, |text| text.trim().parse().ok()),
            (DataType::Float64, _) => self.each::<Float64Type>(cells, |text| text.trim().parse().ok()),
            (DataType::Boolean, _) => {
                Arc::new(texts().map(|text| text?.trim().to_ascii_lowercase().parse().ok()).collect::<BooleanArray>())
            }
            (DataType::Date32, Some(Spelling::Time(pattern))) => self.each::<Date32Type>(cells, |text| {
                Some(Date32Type::from_naive_date(time_patterns::parse(text, pattern)?.date()))
            }),
            (DataType::Timestamp(..), Some(Spelling::Time(pattern))) => self
                .each::<TimestampMicrosecondType>(cells, |text| {
                    Some(time_patterns::parse(text, pattern)?.and_utc().timestamp_micros())
                }),
            (DataType::Timestamp(unit, zone), _) => {
                retag_timestamps(&cast(&trimmed(), &DataType::Timestamp(*unit, None))?, zone.clone())?
            }
            (DataType::Binary, _) => {
                let is_base64 = |_: &Vec<u8>| !matches!(self.nesting, Nesting::Flat);
                let decode = |text: &str| base64::engine::general_purpose::STANDARD.decode(text).ok().filter(is_base64);
                Arc::new(
                    texts()
                        .map(|text| text.map(|text| decode(&text).unwrap_or_else(|| text.as_bytes().to_vec())))
                        .collect::<BinaryArray>(),
                )
            }
            (decimal, _) if decimal.is_decimal() && cells.iter().flatten().any(|text| text.contains(['e', 'E'])) => {
                let plain = texts().map(|text| text.and_then(|text| without_exponent(text.trim())));
                cast(&plain.collect::<StringViewArray>(), decimal)?
            }
            (text, _)
                if text.is_string()
                    && let (Some(most), Nesting::Delimited(_)) = (column.max_characters, self.nesting) =>
            {
                let cut = |text: Cow<'_, str>| text.chars().take(most).collect::<String>();
                cast(&texts().map(|text| text.map(cut)).collect::<StringViewArray>(), text)?
            }
            (DataType::Null, _) => return Ok(new_null_array(&DataType::Null, cells.len())),
            (other, _) if other.is_string() => cast(&views(), other)?,
            (other, _) => cast(&trimmed(), other)?,
        };
        let misfit = || {
            cells
                .iter()
                .enumerate()
                .find_map(|(row, cell)| cell.filter(|text| values.is_null(row) && !text.trim().is_empty()))
        };
        if let Some(text) = (self.is_strict && values.null_count() > 0).then(misfit).flatten() {
            let (name, text): (_, String) = (column.field.name(), text.chars().take(60).collect());
            return Err(failure(format!(
                "column \"{name}\" has the value {text:?}, which does not fit its type; give another, as in types => {{'{name}': 'VARCHAR'}}"
            )));
        }
        conform(&values, column, column, &[])
    }
}

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members, with their values still as text.
struct Pairs<'a>(Vec<(Cow<'a, str>, Cell<'a>)>);

impl<'a> Deserialize<'a> for Pairs<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Pairs(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Pairs<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> std::result::Result<Self, M::Error> {
        while let Some((key, value)) = map.next_entry::<Key<'a>, Option<&'a RawValue>>()? {
            self.0.push((key.0, value.map(RawValue::get)));
        }
        Ok(self)
    }
}

fn parse_json<'a, T: Deserialize<'a>>(text: &'a str, wanted: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let start: String = text.chars().take(40).collect();
        failure(format!("{start:?} is not {wanted} in JSON: {error}"))
    })
}

pub(super) fn json_items(text: &str) -> Result<Vec<Cell<'_>>> {
    Ok(parse_json::<Vec<Option<&RawValue>>>(text, "an array")?
        .into_iter()
        .map(|item| item.map(RawValue::get))
        .collect())
}

/// Fills `cells` with an object's members, in the order of `keys`. Returns a key that is not among those, if it has one.
pub(super) fn json_members<'a>(text: &'a str, keys: &[&str], cells: &mut [Cell<'a>]) -> Result<Option<Cow<'a, str>>> {
    cells.fill(None);
    let (mut other, mut likely) = (None, 0);
    for (key, value) in parse_json::<Pairs<'_>>(text, "an object")?.0 {
        let exact = || keys.iter().position(|known| *known == key);
        let loose = || keys.iter().position(|known| names::same_ignoring_case(known, &key));
        match Some(likely).filter(|at| keys.get(*at) == Some(&&*key)).or_else(exact).or_else(loose) {
            Some(at) => (cells[at], likely) = (value, at + 1),
            None if value.is_some() => other = Some(key),
            None => {}
        }
    }
    Ok(other)
}
