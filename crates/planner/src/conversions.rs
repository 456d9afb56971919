//! Casts, mixtures of types, and the functions that mean something else in DataFusion.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::expr_fn::{character_length, replace};
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, Operator, TryCast, binary_expr, cast, lit, when,
};

use lakemoor_core::UUID_MARK;

use crate::arithmetic::Operation;
use crate::functions::{CAST_MARKER, lossy_cast, round_half_even};
use crate::{extremes, time};

/// Their arguments all take one type.
const UNIFYING_FUNCTIONS: [&str; 6] = ["coalesce", "nvl", "nullif", "greatest", "least", "make_array"];

/// Rewrites one node, whose children are already done.
pub(crate) fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is = |expr: &Expr, test: fn(&DataType) -> bool| expr.get_type(schema).is_ok_and(|kind| test(&kind));
    match &mut expr {
        Expr::Cast(Cast { expr: operand, field }) => prepare_cast(operand, field.data_type(), false, schema)?,
        Expr::TryCast(TryCast { expr: operand, field }) => prepare_cast(operand, field.data_type(), true, schema)?,
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
            align_compared(&mut [left, right], schema)?
        }
        Expr::BinaryExpr(BinaryExpr { op: Operator::RegexMatch | Operator::RegexNotMatch, right, .. }) => {
            update(right, |pattern| {
                [pattern, lit(")$")]
                    .into_iter()
                    .fold(lit("^(?:"), |text, more| binary_expr(text, Operator::StringConcat, more))
            })
        }
        // DataFusion merges two lists as plain sets, and forgets that a NULL is in neither.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            if let (Expr::InList(first), Expr::InList(second)) = (&**left, &**right)
                && first.expr == second.expr
            {
                expr = when(first.expr.clone().is_not_null(), expr.clone()).end()?;
            }
        }
        Expr::Between(between) => {
            align_compared(&mut [&mut between.expr, &mut between.low, &mut between.high], schema)?
        }
        Expr::InList(list) => {
            let mut operands: Vec<_> = std::iter::once(&mut *list.expr).chain(&mut list.list).collect();
            align_compared(&mut operands, schema)?;
            if operands.len() > 4 {
                operands.into_iter().for_each(|operand| merge_zeros(operand, schema));
            }
            // DataFusion simplifies lists as plain sets, so a NULL is taken out of its reach.
            let length = list.list.len();
            list.list.retain(|item| !is_null(item));
            if list.list.len() < length {
                let (negated, unknown) = (list.negated, lit(ScalarValue::Boolean(None)));
                expr = if list.list.is_empty() {
                    unknown
                } else if negated {
                    expr.and(unknown)
                } else {
                    expr.or(unknown)
                };
            }
        }
        Expr::Case(case) => align(
            &mut case
                .when_then_expr
                .iter_mut()
                .map(|(_, then)| &mut **then)
                .chain(case.else_expr.as_deref_mut())
                .collect::<Vec<_>>(),
            schema,
        )?,
        // DataFusion's negation wraps on the least integer.
        Expr::Negative(operand) if is(operand, DataType::is_signed_integer) => {
            expr = Operation::Subtract.of(lit(0i8), std::mem::take(operand))
        }
        // DataFusion knows no other escape than the backslash.
        Expr::Like(like)
            if let Some(escape) = like.escape_char.filter(|escape| *escape != '\\')
                && let Some(pattern) = like.pattern.as_literal().and_then(|pattern| pattern.try_as_str()?) =>
        {
            (*like.pattern, like.escape_char) = (lit(with_backslashes(pattern, escape)), Some('\\'));
        }
        // Without ESCAPE, a backslash stands for itself.
        Expr::Like(like) if like.escape_char.is_none() && is(&like.pattern, DataType::is_string) => {
            update(&mut like.pattern, |pattern| replace(pattern, lit("\\"), lit("\\\\")))
        }
        Expr::AggregateFunction(call)
            if ["min", "max"].contains(&call.func.name())
                && call.params.args.iter().all(|value| is(value, DataType::is_floating)) =>
        {
            call.func = extremes::of_floats(call.func.clone());
        }
        Expr::AggregateFunction(call) if call.params.distinct && call.params.order_by.is_empty() => {
            call.params.args.iter_mut().for_each(|value| merge_zeros(value, schema));
        }
        Expr::ScalarFunction(call) => match (call.func.name(), &mut call.args[..]) {
            (CAST_MARKER, [value, _]) => expr = std::mem::take(value),
            (name, arguments) if UNIFYING_FUNCTIONS.contains(&name) => {
                align(&mut arguments.iter_mut().collect::<Vec<_>>(), schema)?
            }
            ("date_trunc", [Expr::Literal(part, _), value])
                if let Some(function) = part
                    .try_as_str()
                    .flatten()
                    .zip(value.get_type(schema).ok())
                    .and_then(|(part, kind)| time::truncate(part, &kind)) =>
            {
                expr = function.call(vec![std::mem::take(value)]);
            }
            ("date_trunc", [_, date]) if is(date, |kind| *kind == DataType::Date32) => {
                update(date, |date| cast(date, DataType::Timestamp(TimeUnit::Microsecond, None)))
            }
            // What `||` makes of lists. DataFusion's leaves a NULL out.
            ("array_concat", lists) => {
                let is_known = lists.iter().map(|list| list.clone().is_not_null()).fold(lit(true), Expr::and);
                expr = when(is_known, expr).end()?;
            }
            // A negative start counts from the end.
            ("substr", [text, start, ..])
                if !matches!(start, Expr::Literal(ScalarValue::Int64(Some(0..)), _))
                    && is(start, DataType::is_integer) =>
            {
                let from_end = character_length(text.clone()) + start.clone() + lit(1i64);
                *start = when(start.clone().lt(lit(0i64)), from_end).otherwise(cast(start.clone(), DataType::Int64))?;
            }
            _ => {}
        },
        Expr::WindowFunction(call) => {
            let order = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            call.params.partition_by.iter_mut().chain(order).for_each(|key| merge_zeros(key, schema));
        }
        _ => return Ok(Transformed::no(expr)),
    }
    Ok(Transformed::yes(expr))
}

fn with_backslashes(pattern: &str, escape: char) -> String {
    let (mut letters, mut respelled) = (pattern.chars(), String::new());
    while let Some(letter) = letters.next() {
        let escaped = if letter == escape { letters.next() } else { None };
        if escaped.is_some_and(|escaped| "%_\\".contains(escaped)) || letter == '\\' {
            respelled.push('\\');
        }
        respelled.push(escaped.unwrap_or(letter));
    }
    respelled
}

/// Sorts, windows, long lists and distinct aggregates compare floats by their bits. Adding zero makes -0.0 into 0.0.
pub(crate) fn merge_zeros(expr: &mut Expr, schema: &DFSchema) {
    if expr.get_type(schema).is_ok_and(|kind| kind.is_floating()) {
        update(expr, |value| Operation::Add.of(value, lit(0i8)));
    }
}

fn update(expr: &mut Expr, change: impl FnOnce(Expr) -> Expr) {
    *expr = change(std::mem::take(expr));
}

fn is_null(expr: &Expr) -> bool {
    match expr {
        Expr::Cast(cast) => is_null(&cast.expr),
        other => other.as_literal().is_some_and(ScalarValue::is_null),
    }
}

fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// Does first the part of a cast that Arrow would do otherwise: it truncates fractions, and it has other rules
/// for zones and for timestamps in text.
fn prepare_cast(operand: &mut Expr, target: &DataType, is_lenient: bool, schema: &DFSchema) -> Result<()> {
    use DataType::*;
    let Ok(source) = operand.get_type(schema) else { return Ok(()) };
    let function = match (&source, target) {
        // DataFusion would undo these casts in a comparison, as if they lost nothing.
        (Decimal128(_, 1..), _) if target.is_integer() => Some(lossy_cast(&source, Decimal128(38, 0), is_lenient)),
        (Decimal128(_, from), Decimal128(_, to)) if from > to => Some(lossy_cast(&source, target.clone(), is_lenient)),
        (Timestamp(from, old), Timestamp(to, new)) if from > to && old.is_some() == new.is_some() => {
            Some(lossy_cast(&source, target.clone(), is_lenient))
        }
        (Float64, Float32) => Some(lossy_cast(&source, Float32, is_lenient)),
        (_, Date32 | Timestamp(..)) if source.is_numeric() => {
            return plan_err!(
                "a number cannot be cast to {}: use to_timestamp_seconds, or add it to a date",
                crate::sql_type_name(target)
            );
        }
        (Float32 | Float64, _) if target.is_integer() => Some(round_half_even()),
        (Timestamp(_, Some(zone)), Timestamp(_, None)) | (Timestamp(_, None) | Date32, Timestamp(_, Some(zone)))
            if &**zone != "UTC" =>
        {
            time::change_zone(&source, target)?
        }
        (Utf8 | Utf8View | LargeUtf8, Timestamp(..)) => Some(time::parse(target, is_lenient)),
        (Timestamp(..), Utf8 | Utf8View | LargeUtf8) => Some(time::format(&source)),
        _ => None,
    };
    function.into_iter().for_each(|function| update(operand, |value| function.call(vec![value])));
    Ok(())
}

/// The type for a mixture, and a test for the types that must be cast to it. `None` leaves it to DataFusion,
/// which would turn floats into decimals, and times into nanoseconds that end in 2262.
pub(crate) fn common_type(types: &[DataType]) -> Option<(DataType, Converts)> {
    let zone = types.iter().find_map(|kind| if let DataType::Timestamp(_, zone) = kind { zone.clone() } else { None });
    match types.iter().filter_map(|kind| if let DataType::Timestamp(unit, _) = kind { Some(*unit) } else { None }).max()
    {
        Some(unit) => Some((DataType::Timestamp(unit.max(TimeUnit::Microsecond), zone), |kind| {
            kind.is_string() || matches!(kind, DataType::Date32 | DataType::Timestamp(..))
        })),
        None => Some((
            types.iter().filter(|kind| kind.is_floating()).max_by_key(|kind| kind.primitive_width())?.clone(),
            DataType::is_decimal,
        )),
    }
}

type Converts = fn(&DataType) -> bool;

fn types_of(operands: &[&mut Expr], schema: &DFSchema) -> Vec<DataType> {
    operands.iter().map(|operand| operand.get_type(schema).unwrap_or(DataType::Null)).collect()
}

fn align(operands: &mut [&mut Expr], schema: &DFSchema) -> Result<()> {
    let types = types_of(operands, schema);
    let Some((target, converts)) = common_type(&types) else { return Ok(()) };
    for (operand, _) in operands.iter_mut().zip(&types).filter(|(_, kind)| **kind != target && converts(kind)) {
        prepare_cast(operand, &target, false, schema)?;
        update(operand, |value| cast(value, target.clone()));
    }
    Ok(())
}

fn align_compared(operands: &mut [&mut Expr], schema: &DFSchema) -> Result<()> {
    let types = types_of(operands, schema);
    let (has_date, has_interval) = (
        types.contains(&DataType::Date32),
        types.iter().any(|kind| matches!(kind, DataType::Interval(_) | DataType::Duration(_))),
    );
    let is_uuid = |operand: &&mut Expr| {
        matches!(operand, Expr::Column(_))
            && operand.metadata(schema).is_ok_and(|marks| marks.inner().contains_key(UUID_MARK))
    };
    let has_uuid = operands.iter().any(is_uuid);
    for (operand, kind) in operands.iter_mut().zip(&types) {
        if has_uuid && kind.is_string() && operand.as_literal().is_some() {
            update(operand, |text| crate::functions::uuid().call(vec![text]));
        } else if has_interval {
            update(operand, |value| time::interval_length(kind).call(vec![value]));
        } else if has_date && let Some(date) = as_date(operand, schema) {
            **operand = date;
        }
    }
    align(operands, schema)
}

/// A date plus whole days or months is a timestamp at midnight. As a date, it spares a cast of the column beside it.
fn as_date(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) = expr else {
        return None;
    };
    match (&**left, &**right) {
        (Expr::Cast(date), Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(interval)), _))
            if interval.nanoseconds == 0
                && matches!(date.field.data_type(), DataType::Timestamp(_, None))
                && date.expr.get_type(schema).ok()? == DataType::Date32 =>
        {
            Some(Expr::BinaryExpr(BinaryExpr::new(date.expr.clone(), *op, right.clone())))
        }
        _ => None,
    }
}
