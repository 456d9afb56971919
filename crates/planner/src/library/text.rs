//! Regular expressions that DataFusion has no function for.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::ScalarUDF;
use regex::Regex;

use super::{LastUsed, as_integer, as_text, kernel};

/// A text, a pattern, and perhaps the number of a group.
fn takes(given: &[DataType]) -> Option<Vec<DataType>> {
    let ([text, pattern], group) = given.split_first_chunk().filter(|(_, group)| group.len() <= 1)?;
    [as_text(text), as_text(pattern)].into_iter().chain(group.iter().map(as_integer)).collect()
}

pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
    let list = |_: &[DataType]| DataType::new_list(DataType::Utf8, true);
    vec![
        kernel("regexp_extract", takes, |_| DataType::Utf8, |values| extract(values, Some(""))),
        kernel("regexp_extract_or_null", takes, |_| DataType::Utf8, |values| extract(values, None)),
        kernel("regexp_extract_all", takes, list, |values| {
            lists(values, |text, pattern, group| {
                pattern.captures_iter(text).map(|found| Some(found.get(group)?.as_str())).collect()
            })
        }),
        kernel(
            "regexp_split",
            |given| takes(given).filter(|taken| taken.len() == 2),
            list,
            |values| {
                lists(values, |text, pattern, _| match pattern.as_str() {
                    "" if !text.is_empty() => text.split_inclusive(|_| true).map(Some).collect(),
                    _ => pattern.split(text).map(Some).collect(),
                })
            },
        ),
    ]
}

/// `None` where an argument is NULL.
fn rows<'a, T>(values: &'a [ArrayRef], mut row: impl FnMut(&'a str, &Regex, usize) -> T) -> Result<Vec<Option<T>>> {
    let (mut patterns, groups) = (LastUsed(None), values.get(2).map(|groups| groups.as_primitive::<Int64Type>()));
    let mut groups = groups.into_iter().flatten().chain(std::iter::repeat(Some(0)));
    let compile =
        |pattern: &str| Regex::new(pattern).map_err(|error| exec_datafusion_err!("the pattern is not valid: {error}"));
    let each = |(text, pattern): (Option<&'a str>, Option<&str>)| {
        let (Some(text), Some(pattern), Some(group)) = (text, pattern, groups.next().flatten()) else {
            return Ok(None);
        };
        let pattern = patterns.get(pattern, compile)?;
        match usize::try_from(group).ok().filter(|group| *group < pattern.captures_len()) {
            Some(group) => Ok(Some(row(text, pattern, group))),
            None => exec_err!("the pattern '{pattern}' has no group {group}"),
        }
    };
    values[0].as_string::<i32>().iter().zip(values[1].as_string::<i32>()).map(each).collect()
}

fn extract(values: &[ArrayRef], unmatched: Option<&'static str>) -> Result<ArrayRef> {
    let found = rows(values, |text, pattern, group| {
        pattern.captures(text).and_then(|found| Some(found.get(group)?.as_str())).or(unmatched)
    })?;
    Ok(Arc::new(found.into_iter().map(Option::flatten).collect::<StringArray>()))
}

fn lists(values: &[ArrayRef], pieces: for<'a> fn(&'a str, &Regex, usize) -> Vec<Option<&'a str>>) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.extend(rows(values, pieces)?);
    Ok(Arc::new(lists.finish()))
}
