//! JSON text: paths such as `$.a[0].b`, and making and checking it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Int64Type};
use arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::functions::expr_fn::{left, named_struct, nullif};
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit, when};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::kernel;
use super::typed::{constant_text, typed};

/// The keys and indexes along a path. A text that is no path is one key.
fn steps(path: &str) -> Option<Vec<Expr>> {
    let Some(mut rest) = path.strip_prefix('$') else { return (!path.starts_with('/')).then(|| vec![lit(path)]) };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let quoted = [(".\"", "\""), ("[\"", "\"]"), ("['", "']")]
            .iter()
            .find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close));
        let (step, after) = match (quoted, rest.strip_prefix('['), rest.strip_prefix('.')) {
            (Some((key, after)), ..) => (lit(key), after),
            (_, Some(index), _) => index
                .split_once(']')
                .and_then(|(index, after)| Some((lit(i64::from(index.parse::<u32>().ok()?)), after)))?,
            (_, _, Some(key)) => {
                let (key, after) = key.split_at(key.find(['.', '[']).unwrap_or(key.len()));
                (lit(Some(key).filter(|key| !key.is_empty() && !key.contains('*'))?), after)
            }
            _ => return None,
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// An object's members in their order, with any key that comes twice.
fn members(json: &str) -> Option<Vec<(String, &RawValue)>> {
    struct Members;
    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(String, &'a RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    serde_json::Deserializer::from_str(json).deserialize_map(Members).ok()
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

/// Without the spaces between its parts, as other engines give it.
fn compact(json: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_kept = |letter: &char| {
        is_quoted ^= *letter == '"' && !is_escaped;
        is_escaped = *letter == '\\' && !is_escaped;
        is_quoted || !letter.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

/// The first argument has documents, and the others the steps of a path. A negative index counts from the end.
fn follow(values: &[ArrayRef]) -> Result<ArrayRef> {
    let find = |(row, document): (usize, Option<&str>)| {
        let mut json = serde_json::from_str::<&RawValue>(document?).ok()?.get();
        for step in &values[1..] {
            json = match step.as_string_opt::<i32>() {
                _ if step.is_null(row) => return None,
                Some(keys) => members(json)?.into_iter().find(|(key, _)| key == keys.value(row))?.1.get(),
                None => {
                    let (items, index) = (items(json)?, step.as_primitive::<Int64Type>().value(row));
                    items.get(usize::try_from(if index < 0 { items.len() as i64 + index } else { index }).ok()?)?.get()
                }
            };
        }
        Some(compact(json))
    };
    Ok(Arc::new(values[0].as_string::<i32>().iter().enumerate().map(find).collect::<StringArray>()))
}

/// The JSON at a path, which may be left out.
fn as_json(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let path = match (arguments, types) {
        ([_], _) => Vec::new(),
        ([_, index], [_, kind]) if kind.is_integer() => vec![cast(index.clone(), DataType::Int64)],
        ([_, path], _) => match constant_text(path).and_then(steps) {
            Some(steps) => steps,
            None => return plan_err!("a JSON path must be a constant such as '$.a[0].b', without wildcards"),
        },
        _ => return Ok(None),
    };
    let document = (types[0].is_string() || types[0].is_null()).then(|| cast(arguments[0].clone(), DataType::Utf8));
    let function = kernel("json_at", |given| Some(given.to_vec()), |_| DataType::Utf8, follow);
    Ok(document.map(|document| function.call(std::iter::once(document).chain(path).collect())))
}

fn one_text(given: &[DataType]) -> Option<Vec<DataType>> {
    (given.len() == 1).then(|| vec![DataType::Utf8])
}

fn unquote(values: &[ArrayRef]) -> Result<ArrayRef> {
    let text = |json: &str| serde_json::from_str::<Option<String>>(json).unwrap_or_else(|_| Some(json.into()));
    Ok(Arc::new(values[0].as_string::<i32>().iter().map(|json| text(json?)).collect::<StringArray>()))
}

fn as_text(json: Expr) -> Expr {
    kernel("json_text", one_text, |_| DataType::Utf8, unquote).call(vec![json])
}

fn extract_text(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    Ok(as_json(arguments, types)?.map(as_text))
}

fn count_items(values: &[ArrayRef]) -> Result<ArrayRef> {
    let count = |json: Option<&str>| Some(items(json?).map_or(0, |items| items.len() as i64));
    Ok(Arc::new(values[0].as_string::<i32>().iter().map(count).collect::<Int64Array>()))
}

fn list_keys(values: &[ArrayRef]) -> Result<ArrayRef> {
    let keys = |json| members(json).into_iter().flatten().map(|(key, _)| Some(key));
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.extend(values[0].as_string::<i32>().iter().map(|json| json.map(keys)));
    Ok(Arc::new(lists.finish()))
}

fn encode(values: &[ArrayRef]) -> Result<ArrayRef> {
    let (values, options) = (&values[0], EncoderOptions::default().with_explicit_nulls(true));
    let field = Arc::new(Field::new("", values.data_type().clone(), true));
    let mut encoder = make_encoder(&field, values, &options)?;
    let row = |row| {
        let mut json = Vec::new();
        (!encoder.is_null(row)).then(|| {
            encoder.encode(row, &mut json);
            String::from_utf8_lossy(&json).into_owned()
        })
    };
    Ok(Arc::new((0..values.len()).map(row).collect::<StringArray>()))
}

fn to_json() -> Arc<ScalarUDF> {
    kernel("to_json", |given| (given.len() == 1).then(|| given.to_vec()), |_| DataType::Utf8, encode)
}

fn validate(values: &[ArrayRef]) -> Result<ArrayRef> {
    let is_valid = |text| serde_json::from_str::<&RawValue>(text).is_ok();
    Ok(Arc::new(BooleanArray::from_unary(values[0].as_string::<i32>(), is_valid)))
}

/// NULL in place of an object or an array.
fn scalar(json: Expr) -> Result<Expr> {
    when(left(json.clone(), lit(1i64)).in_list(vec![lit("{"), lit("[")], true), json).end()
}

pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        typed("json_extract", as_json),
        typed("json_extract_string", extract_text),
        typed("get_json_object", extract_text),
        typed("json_extract_scalar", |arguments, types| {
            as_json(arguments, types)?.map(|json| scalar(json).map(as_text)).transpose()
        }),
        typed("json_value", |arguments, types| {
            as_json(arguments, types)?.map(|json| scalar(nullif(json, lit("null")))).transpose()
        }),
        typed("json_array_length", |arguments, types| {
            let count = kernel("json_item_count", one_text, |_| DataType::Int64, count_items);
            Ok(as_json(arguments, types)?.map(|json| count.call(vec![json])))
        }),
        typed("json_keys", |arguments, types| {
            let keys = kernel("json_key_list", one_text, |_| DataType::new_list(DataType::Utf8, true), list_keys);
            Ok(as_json(arguments, types)?.map(|json| keys.call(vec![json])))
        }),
        to_json(),
        typed("json_object", |arguments, _| Ok(Some(to_json().call(vec![named_struct(arguments.to_vec())])))),
        kernel("json_valid", one_text, |_| DataType::Boolean, validate),
        typed("json_exists", |arguments, types| {
            as_json(arguments, types)?
                .map(|json| when(arguments[0].clone().is_not_null(), json.is_not_null()).end())
                .transpose()
        }),
    ]
}
