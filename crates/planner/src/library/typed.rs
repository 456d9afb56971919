//! Functions that stand for other expressions, depending on the types of their arguments.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, internal_err, plan_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::functions::expr_fn::{character_length, contains, date_part, floor};
use datafusion::functions_nested::expr_fn::{
    array_concat, array_element, array_has, array_length, array_slice, map_extract, map_keys,
};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, binary_expr, cast, ident, lit, when,
};
use itertools::Itertools;

use crate::sql_type_name;

/// `Ok(None)` if it cannot take such arguments.
type Expand = fn(&[Expr], &[DataType]) -> Result<Option<Expr>>;

#[derive(Debug)]
struct Typed {
    name: &'static str,
    signature: Signature,
    expand: Expand,
}

pub(super) fn typed(name: &'static str, expand: Expand) -> Arc<ScalarUDF> {
    Arc::new(Typed { name, signature: Signature::variadic_any(Volatility::Immutable), expand }.into())
}

pub(super) fn wrong_arguments(name: &str, given: &[DataType]) -> DataFusionError {
    plan_datafusion_err!("{name} cannot take the arguments ({})", given.iter().map(sql_type_name).join(", "))
}

impl Typed {
    fn apply(&self, arguments: &[Expr], types: &[DataType]) -> Result<Expr> {
        (self.expand)(arguments, types)?.ok_or_else(|| wrong_arguments(self.name, types))
    }
}

impl PartialEq for Typed {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Typed {}

impl std::hash::Hash for Typed {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Typed {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} depends on its constants", self.name)
    }

    /// That of what it would stand for, with a column in the place of each argument that is not a constant.
    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types = call.arg_fields.iter().map(|field| field.data_type().clone()).collect_vec();
        let fields =
            types.iter().enumerate().map(|(at, kind)| Field::new(at.to_string(), kind.clone(), true)).collect_vec();
        let argument = |(at, constant): (usize, &Option<&ScalarValue>)| {
            constant.map_or(ident(at.to_string()), |value| lit(value.clone()))
        };
        let expanded = self.apply(&call.scalar_arguments.iter().enumerate().map(argument).collect_vec(), &types)?;
        Ok(Arc::new(Field::new(self.name, expanded.get_type(&DFSchema::try_from(Schema::new(fields))?)?, true)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Err(plan_datafusion_err!("{} cannot be used here", self.name))
    }
}

/// Replaces a call of such a function. Any other expression stays.
pub(crate) fn expand(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &expr else { return Ok(Transformed::no(expr)) };
    let Some(function) = call.func.inner().downcast_ref::<Typed>() else { return Ok(Transformed::no(expr)) };
    let types: Vec<_> = call.args.iter().map(|argument| argument.get_type(schema)).try_collect()?;
    function.apply(&call.args, &types).map(Transformed::yes)
}

pub(super) fn constant_text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

pub(super) fn value_in_map(map: &Expr, key: &Expr) -> Expr {
    array_element(map_extract(map.clone(), key.clone()), lit(1i64))
}

fn size(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let length = match (arguments, types) {
        ([list], [kind]) if kind.is_list() => array_length(list.clone()),
        ([map], [DataType::Map(..)]) => array_length(map_keys(map.clone())),
        ([text], [kind]) if kind.is_string() || kind.is_null() => character_length(text.clone()),
        _ => return Ok(None),
    };
    Ok(Some(cast(length, DataType::Int64)))
}

fn date_function(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    Some(
        super::dates::functions()
            .into_iter()
            .find(|function| function.name() == name)?
            .call(arguments.into_iter().collect()),
    )
}

/// A date stays a date, unless hours or less are added.
fn add_units(unit: &Expr, count: Expr, time: &Expr, kind: &DataType) -> Option<Expr> {
    let is_whole_days = constant_text(unit).is_some_and(|unit| {
        ["day", "week", "month", "quarter", "year"].iter().any(|long| unit.to_lowercase().starts_with(long))
    });
    let sum = date_function("add_units", [unit.clone(), count, time.clone()])?;
    Some(if *kind == DataType::Date32 && is_whole_days { cast(sum, DataType::Date32) } else { sum })
}

fn as_date(value: &Expr) -> Expr {
    cast(value.clone(), DataType::Date32)
}

fn date_add(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let timestamp = DataType::Timestamp(TimeUnit::Microsecond, None);
    Ok(match (arguments, types) {
        ([unit, count, time], [_, _, kind]) => add_units(unit, count.clone(), time, kind),
        ([date, interval], [DataType::Date32, DataType::Interval(_)]) => {
            Some(cast(date.clone(), timestamp) + interval.clone())
        }
        ([time, interval], [_, DataType::Interval(_)]) => Some(time.clone() + interval.clone()),
        ([date, days], _) => add_units(&lit("day"), days.clone(), &as_date(date), &DataType::Date32),
        _ => None,
    })
}

fn date_sub(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    match arguments {
        [date, days] => date_add(&[date.clone(), -days.clone()], types),
        _ => Ok(date_function("units_between", arguments.to_vec())),
    }
}

fn date_diff(arguments: &[Expr], _: &[DataType]) -> Result<Option<Expr>> {
    Ok(match arguments {
        [end, start] => date_function("boundaries_between", [lit("day"), as_date(start), as_date(end)]),
        _ => date_function("boundaries_between", arguments.to_vec()),
    })
}

/// From a time to the number of `unit`s since 1970, or from that number to the time.
fn epoch(arguments: &[Expr], types: &[DataType], unit: TimeUnit) -> Result<Option<Expr>> {
    let name = if unit == TimeUnit::Millisecond { "millisecond" } else { "microsecond" };
    let start = lit(ScalarValue::TimestampMicrosecond(Some(0), None));
    Ok(match (arguments, types) {
        ([number], [kind]) if kind.is_integer() => date_function("add_units", [lit(name), number.clone(), start]),
        ([time], _) => date_function("boundaries_between", [lit(name), start, time.clone()]),
        _ => None,
    })
}

pub(super) fn no_items(item: &DataType) -> Expr {
    lit(ScalarValue::List(ScalarValue::new_list_nullable(&[], item)))
}

/// A NULL counts as an empty list.
fn list_concat(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let lists = arguments.iter().zip(types).filter(|(_, kind)| !kind.is_null()).map(|(list, kind)| match kind {
        DataType::List(item) => {
            when(list.clone().is_null(), cast(no_items(item.data_type()), kind.clone())).otherwise(list.clone())
        }
        _ => Ok(list.clone()),
    });
    Ok(Some(array_concat(lists.try_collect()?)))
}

/// The value as a list of one, which is empty if the key is missing.
fn values_in_map(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let ([map, key], [DataType::Map(..), _]) = (arguments, types) else { return Ok(None) };
    let count = when(array_has(map_keys(map.clone()), key.clone()), lit(1i64)).otherwise(lit(0i64))?;
    when(map.clone().is_not_null(), array_slice(map_extract(map.clone(), key.clone()), lit(1i64), count, None))
        .end()
        .map(Some)
}

fn printf(arguments: &[Expr], _: &[DataType]) -> Result<Option<Expr>> {
    let is_known = arguments.iter().map(|argument| argument.clone().is_not_null()).fold(lit(true), Expr::and);
    when(is_known, datafusion_spark::function::string::format_string().call(arguments.to_vec())).end().map(Some)
}

/// DuckDB's marks are `{}`, and Trino's are those of `printf`.
fn format(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let Some((pattern, values)) = arguments.split_first().and_then(|(first, rest)| Some((constant_text(first)?, rest)))
    else {
        return Ok(None);
    };
    if !pattern.contains('{') {
        return printf(arguments, types);
    }
    let pieces = pattern.split("{}").collect_vec();
    if pieces.len() != values.len() + 1 || pieces.concat().contains(['{', '}']) {
        return plan_err!("the pattern of format needs a plain {{}} for each value; for widths and digits, use printf");
    }
    let texts = values.iter().map(|value| cast(value.clone(), DataType::Utf8));
    Ok(pieces
        .into_iter()
        .map(lit)
        .interleave(texts)
        .reduce(|left, right| binary_expr(left, Operator::StringConcat, right)))
}

pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
    let sizes = ["length", "len", "size", "array_size", "cardinality"].map(|name| typed(name, size));
    let others = [
        typed("list_concat", list_concat),
        typed("map_extract", values_in_map),
        typed("printf", printf),
        typed("format", format),
        typed("date_add", date_add),
        typed("dateadd", date_add),
        typed("date_sub", date_sub),
        typed("date_diff", date_diff),
        typed("datediff", date_diff),
        typed("epoch_ms", |arguments, types| epoch(arguments, types, TimeUnit::Millisecond)),
        typed("epoch_us", |arguments, types| epoch(arguments, types, TimeUnit::Microsecond)),
        typed("unix_timestamp", |arguments, _| {
            Ok(arguments
                .iter()
                .exactly_one()
                .ok()
                .map(|time| cast(floor(date_part(lit("epoch"), time.clone())), DataType::Int64)))
        }),
        typed("contains", |arguments, types| {
            Ok(match (arguments, types.first()) {
                ([list, item], Some(kind)) if kind.is_list() => Some(array_has(list.clone(), item.clone())),
                ([map, key], Some(DataType::Map(..))) => Some(array_has(map_keys(map.clone()), key.clone())),
                ([text, part], _) => Some(contains(text.clone(), part.clone())),
                _ => None,
            })
        }),
        typed("element_at", |arguments, types| {
            Ok(match (arguments, types.first()) {
                ([map, key], Some(DataType::Map(..))) => Some(value_in_map(map, key)),
                ([list, position], _) => Some(array_element(list.clone(), position.clone())),
                _ => None,
            })
        }),
    ];
    sizes.into_iter().chain(others).collect()
}
