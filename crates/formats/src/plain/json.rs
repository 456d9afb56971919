//! Works out a JSON file's columns from its first objects.

use arrow::datatypes::{DataType, Field};
use itertools::Itertools;
use lakemoor_core::{Error, Result, names};
use lakemoor_scan::{Syntax, TextFormat};
use serde_json::{Deserializer, Value};

use super::{PlainRead, Shape, guess};

/// Objects with more keys than this among them are maps.
const MAX_MEMBERS: usize = 200;
const MAX_COLUMNS: usize = 10_000;

pub(super) fn shape(read: &PlainRead, sample: &str, is_whole: bool) -> Result<Shape> {
    let mut lines = sample.lines().map(str::trim).filter(|line| !line.is_empty()).take(20);
    let is_one_object =
        |line: &str| line.starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
    let syntax =
        if lines.all(is_one_object) { Syntax::JsonLines { ignores_malformed: false } } else { Syntax::JsonDocuments };
    let fields = match &read.columns {
        Some(columns) => columns.clone(),
        None => {
            let objects = objects(sample, is_whole)?;
            members(&objects.iter().collect_vec(), MAX_COLUMNS)
                .ok_or_else(|| Error::invalid(format!("it has over {MAX_COLUMNS} keys")))?
        }
    };
    let text = TextFormat { refuses_other_keys: read.columns.is_none(), ..TextFormat::new(syntax, true) };
    Ok(Shape { fields, text: Some(text), ..Shape::default() })
}

/// A sample may end in the middle of an array or an object, so they are taken one by one.
fn objects(sample: &str, is_whole: bool) -> Result<Vec<Value>> {
    let (mut objects, mut rest) = (Vec::new(), sample);
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "[],".contains(c));
        let mut values = Deserializer::from_str(rest).into_iter::<Value>();
        match values.next() {
            Some(Ok(object @ Value::Object(_))) => objects.push(object),
            Some(Ok(Value::Null)) => {}
            Some(Ok(_)) => return Err(Error::invalid("it holds a value that is not an object, so it has no columns")),
            Some(Err(error)) if is_whole || !error.is_eof() || objects.is_empty() => {
                let line = sample[..sample.len() - rest.len()].matches('\n').count() + error.line();
                return Err(Error::corrupt(format!(
                    "it is not valid JSON at line {line}, or its first object is too long to guess from"
                )));
            }
            _ => return Ok(objects),
        }
        rest = &rest[values.byte_offset()..];
    }
}

/// `None` if there are more than `limit` keys. Keys that differ only in case are one.
fn members(objects: &[&Value], limit: usize) -> Option<Vec<Field>> {
    let (mut all, mut positions) = (Vec::<(&str, Vec<&Value>)>::new(), std::collections::HashMap::new());
    for object in objects.iter().filter_map(|object| object.as_object()) {
        for (key, value) in object {
            let has_twin = || object.keys().filter(|other| names::same_ignoring_case(other, key)).count() > 1;
            let position = *positions.entry(key).or_insert_with(|| {
                let alike =
                    all.iter().position(|(known, _)| names::same_ignoring_case(known, key)).filter(|_| !has_twin());
                all.extend(alike.is_none().then_some((key.as_str(), Vec::new())));
                alike.unwrap_or(all.len() - 1)
            });
            all[position].1.push(value);
            (all.len() <= limit).then_some(())?;
        }
    }
    Some(all.into_iter().map(|(key, values)| Field::new(key, kind_of(values, limit == MAX_COLUMNS), true)).collect())
}

/// Values of mixed kinds stay JSON text. A column that is all null may still get its type from another file.
fn kind_of(mut values: Vec<&Value>, is_column: bool) -> DataType {
    values.retain(|value| !value.is_null());
    let all = |test: fn(&Value) -> bool| values.iter().all(|value| test(value));
    let inner = |values| Field::new("", kind_of(values, false), true);
    // A double would round a long whole number.
    let is_exact_as_double =
        |value: &Value| value.as_f64().is_some_and(|number| value.is_f64() || number.abs() <= 2f64.powi(53));
    if values.is_empty() {
        if is_column { DataType::Null } else { DataType::Utf8 }
    } else if all(Value::is_boolean) {
        DataType::Boolean
    } else if all(Value::is_i64) {
        DataType::Int64
    } else if all(is_exact_as_double) {
        DataType::Float64
    } else if all(Value::is_string) {
        guess::iso_type(&values.iter().filter_map(|value| value.as_str()).collect_vec()).unwrap_or(DataType::Utf8)
    } else if all(Value::is_array) {
        DataType::List(inner(values.iter().filter_map(|value| value.as_array()).flatten().collect()).into())
    } else if all(Value::is_object) {
        match members(&values, MAX_MEMBERS).filter(|members| !members.is_empty()) {
            Some(members) => DataType::Struct(members.into()),
            None => {
                let values = inner(
                    values.iter().filter_map(|value| value.as_object()).flat_map(|object| object.values()).collect(),
                );
                Field::new_map("", "entries", Field::new("", DataType::Utf8, false), values, false, true)
                    .data_type()
                    .clone()
            }
        }
    } else {
        DataType::Utf8
    }
}
