//! JSON paths such as `$.a[0].b`, over the functions of `datafusion-functions-json`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use arrow::datatypes::{DataType, Field};
use arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::functions::expr_fn::{left, named_struct, nullif};
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit, when};
use datafusion_functions_json::udfs::{
    json_as_text_udf, json_contains_udf, json_get_json_udf, json_length_udf, json_object_keys_udf,
};

use super::kernel;
use super::typed::{constant_text, no_items, typed};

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

/// Calls `function` on a document and the steps of a path, which may be left out.
fn at_path(function: Arc<ScalarUDF>, arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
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
    Ok(document.map(|document| function.call(std::iter::once(document).chain(path).collect())))
}

/// Without the spaces between its parts, as other engines give it.
fn compact(json: Expr) -> Expr {
    let without_spaces = |values: &[ArrayRef]| -> Result<ArrayRef> {
        let compact = |json: &str| {
            let (mut is_quoted, mut is_escaped) = (false, false);
            json.chars()
                .filter(|letter| {
                    is_quoted ^= *letter == '"' && !is_escaped;
                    is_escaped = *letter == '\\' && !is_escaped;
                    is_quoted || !letter.is_ascii_whitespace()
                })
                .collect::<String>()
        };
        Ok(Arc::new(values[0].as_string::<i32>().iter().map(|json| json.map(compact)).collect::<StringArray>()))
    };
    kernel("compact_json", |_| Some(vec![DataType::Utf8]), |_| DataType::Utf8, without_spaces).call(vec![json])
}

fn as_json(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    Ok(at_path(json_get_json_udf(), arguments, types)?.map(compact))
}

fn as_text(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let Some((text, json)) = at_path(json_as_text_udf(), arguments, types)?.zip(as_json(arguments, types)?) else {
        return Ok(None);
    };
    let is_nested = |value: &Expr| left(value.clone(), lit(1i64)).in_list(vec![lit("{"), lit("[")], false);
    // The document is read again only for the values that look nested.
    let nested = when(is_nested(&json), json).otherwise(text.clone())?;
    when(is_nested(&text), nested).otherwise(text).map(Some)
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
    let is_valid = |text| serde_json::from_str::<serde_json::Value>(text).is_ok();
    Ok(Arc::new(BooleanArray::from_unary(values[0].as_string::<i32>(), is_valid)))
}

/// `value` where the JSON at the path starts with one of `starts`, or with none of them, and otherwise `other`.
fn depending_on_start(
    json: Option<Expr>,
    starts: &[&str],
    is_wanted: bool,
    value: Option<Expr>,
    other: Option<Expr>,
) -> Result<Option<Expr>> {
    let Some((json, value)) = json.zip(value) else { return Ok(None) };
    let mut case = when(
        left(json.clone(), lit(1i64)).in_list(starts.iter().map(|start| lit(*start)).collect(), !is_wanted),
        value,
    );
    other.map_or(case.end(), |other| case.when(json.is_not_null(), other).end()).map(Some)
}

pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        typed("json_extract", as_json),
        typed("json_extract_string", as_text),
        typed("get_json_object", as_text),
        typed("json_extract_scalar", |arguments, types| {
            depending_on_start(as_json(arguments, types)?, &["{", "["], false, as_text(arguments, types)?, None)
        }),
        typed("json_value", |arguments, types| {
            let json = as_json(arguments, types)?;
            depending_on_start(json.clone(), &["{", "["], false, json.map(|json| nullif(json, lit("null"))), None)
        }),
        typed("json_array_length", |arguments, types| {
            let length = at_path(json_length_udf(), arguments, types)?.map(|length| cast(length, DataType::Int64));
            depending_on_start(as_json(arguments, types)?, &["["], true, length, Some(lit(0i64)))
        }),
        typed("json_keys", |arguments, types| {
            let keys = at_path(json_object_keys_udf(), arguments, types)?;
            depending_on_start(as_json(arguments, types)?, &["{"], true, keys, Some(no_items(&DataType::Utf8)))
        }),
        to_json(),
        typed("json_object", |arguments, _| Ok(Some(to_json().call(vec![named_struct(arguments.to_vec())])))),
        kernel("json_valid", |given| (given.len() == 1).then(|| vec![DataType::Utf8]), |_| DataType::Boolean, validate),
        typed("json_exists", |arguments, types| at_path(json_contains_udf(), arguments, types)),
    ]
}
