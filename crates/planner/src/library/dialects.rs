//! What a view's operators mean in the engine that made it, where that depends on types. The rest is refused.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast as convert;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{exec_err, not_impl_err};
use datafusion::error::Result;
use datafusion::functions::expr_fn::{abs, nullif, round, translate, trunc};
use datafusion::functions_nested::expr_fn::{array_element, array_has, array_length, map_keys};
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit, when};

use super::kernel;
use super::typed::{typed, value_in_map};
use crate::arithmetic::Operation;
use crate::chain;

/// Each engine and version gives the quotient of decimals another number of digits.
fn check_division(types: &[DataType]) -> Result<()> {
    if types.iter().any(DataType::is_decimal) && !types.iter().any(DataType::is_floating) {
        return not_impl_err!("division of decimals, whose digits depend on the engine, is not supported in a view");
    } else if !types.iter().all(|kind| kind.is_numeric() || kind.is_null()) {
        return not_impl_err!("division of anything but numbers is not supported in a view");
    }
    Ok(())
}

fn nonzero(divisor: &Expr) -> Expr {
    let check = kernel(
        "nonzero",
        |given| Some(given.to_vec()),
        |taken| taken[0].clone(),
        |values| {
            let has_zero = convert(&values[0], &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .iter()
                .any(|value| value == Some(0.0));
            if has_zero { exec_err!("division by zero") } else { Ok(values[0].clone()) }
        },
    );
    check.call(vec![divisor.clone()])
}

fn trino_divide(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let [left, right] = arguments else { return Ok(None) };
    check_division(types)?;
    Ok(Some(match types.iter().any(DataType::is_floating) {
        true => chain::append(left.clone(), Operation::Divide, right.clone()),
        false => chain::append(left.clone(), Operation::IntegerDivide, nonzero(right)),
    }))
}

fn spark_divide(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let [left, right] = arguments else { return Ok(None) };
    check_division(types)?;
    let [left, right] = [left, right].map(|side| cast(side.clone(), DataType::Float64));
    Ok(Some(chain::append(left, Operation::Divide, nullif(right, lit(0.0)))))
}

/// Trino fails where there is no such item, and we would give NULL.
fn trino_subscript(arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
    let (value, is_there) = match (arguments, types.first()) {
        ([map, key], Some(DataType::Map(..))) => {
            (value_in_map(map, key), array_has(map_keys(map.clone()), key.clone()))
        }
        ([list, index], Some(kind)) if kind.is_list() => return item(list, index.clone(), index.clone()),
        _ => return Ok(None),
    };
    Ok(Some(existing(value, is_there)))
}

/// Spark in its ANSI mode fails only for a list. `element_at` counts from 1 or from the end, and a subscript from 0.
fn ansi_item(arguments: &[Expr], types: &[DataType], is_subscript: bool) -> Result<Option<Expr>> {
    match (arguments, types.first()) {
        ([map, key], Some(DataType::Map(..))) => Ok(Some(value_in_map(map, key))),
        ([list, index], Some(kind)) if kind.is_list() => {
            let index = cast(index.clone(), DataType::Int64) + lit(i64::from(is_subscript));
            item(list, index.clone(), if is_subscript { index } else { abs(index) })
        }
        _ => Ok(None),
    }
}

/// It fails unless `position` is from 1 to the list's length.
fn item(list: &Expr, index: Expr, position: Expr) -> Result<Option<Expr>> {
    let length = cast(array_length(list.clone()), DataType::Int64);
    let is_there = when(length.clone().is_not_null(), position.between(lit(1i64), length)).end()?;
    Ok(Some(existing(array_element(list.clone(), index), is_there)))
}

fn existing(value: Expr, is_there: Expr) -> Expr {
    let check = kernel(
        "existing_item",
        |given| Some(given.to_vec()),
        |taken| taken[0].clone(),
        |values| {
            if values[1].as_boolean().has_false() {
                exec_err!("a subscript is out of bounds, or a key is not in its map")
            } else {
                Ok(values[0].clone())
            }
        },
    );
    check.call(vec![value, is_there])
}

/// What is cast to a number, once `drop_fraction` has dealt with its fraction.
fn whole(arguments: &[Expr], types: &[DataType], drop_fraction: fn(Vec<Expr>) -> Expr) -> Result<Option<Expr>> {
    match (arguments, types) {
        ([_], [kind]) if kind.is_floating() || kind.is_decimal() => Ok(Some(drop_fraction(arguments.to_vec()))),
        ([_], [kind]) if kind.is_temporal() => {
            not_impl_err!("a cast from a date or a time to a number is not supported in a view")
        }
        _ => Ok(arguments.first().cloned()),
    }
}

pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        typed("trino_divide", trino_divide),
        typed("spark_divide", spark_divide),
        typed("trino_divisor", |arguments, types| {
            Ok(arguments.first().map(|divisor| if types[0].is_floating() { divisor.clone() } else { nonzero(divisor) }))
        }),
        typed("view_nonzero", |arguments, _| Ok(arguments.first().map(nonzero))),
        typed("view_rounded", |arguments, types| match (arguments, types) {
            // Trino takes no spaces around an integer, and our cast does.
            ([text], [kind]) if kind.is_string() => Ok(Some(translate(text.clone(), lit(" \t\n\r"), lit("____")))),
            _ => whole(arguments, types, round),
        }),
        typed("view_truncated", |arguments, types| whole(arguments, types, trunc)),
        typed("view_number", |arguments, types| whole(arguments, types, |mut value| value.swap_remove(0))),
        typed("view_averaged", |arguments, types| match types.iter().any(DataType::is_decimal) {
            true => not_impl_err!("avg of decimals, whose digits depend on the engine, is not supported in a view"),
            false => Ok(arguments.first().cloned()),
        }),
        typed("view_text", |arguments, types| {
            let is_spelled_alike = |kind: &DataType| {
                !(kind.is_floating() || kind.is_nested() || kind.is_temporal() && *kind != DataType::Date32)
            };
            match types.iter().all(is_spelled_alike) {
                true => Ok(arguments.first().map(|value| cast(value.clone(), DataType::Utf8))),
                false => not_impl_err!(
                    "a float, a time or a nested value as text, whose spelling depends on the engine, is not supported in a view"
                ),
            }
        }),
        // Rounding an integer must leave an integer, or a division that follows would change its meaning.
        typed("view_unless_integer", |arguments, types| {
            Ok(arguments.get(usize::from(!types.first().is_some_and(DataType::is_integer))).cloned())
        }),
        typed("ansi_subscript", |arguments, types| ansi_item(arguments, types, true)),
        typed("ansi_element", |arguments, types| ansi_item(arguments, types, false)),
        typed("trino_subscript", trino_subscript),
        typed("spark_subscript", |arguments, types| match (arguments, types.first()) {
            ([map, key], Some(DataType::Map(..))) => Ok(Some(value_in_map(map, key))),
            ([list, index], Some(kind)) if kind.is_list() => {
                let index = cast(index.clone(), DataType::Int64);
                Ok(Some(array_element(list.clone(), when(index.clone().gt_eq(lit(0i64)), index + lit(1i64)).end()?)))
            }
            _ => Ok(None),
        }),
    ]
}
