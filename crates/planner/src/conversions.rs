//! Casts, comparisons across types and negation. These rewrites keep each expression's type.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, TryCast, cast, lit};

use crate::arithmetic::Operation;
use crate::functions::round_half_even;

#[derive(Debug)]
pub(crate) struct Conversions;

impl FunctionRewrite for Conversions {
    fn name(&self) -> &str {
        "conversions"
    }

    fn rewrite(&self, mut expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        let changed = match &mut expr {
            Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field }) => {
                prepare_cast(operand, field.data_type(), schema)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => align(&mut [left, right], schema),
            Expr::Between(between) => align(&mut [&mut between.expr, &mut between.low, &mut between.high], schema),
            Expr::InList(list) => {
                align(&mut std::iter::once(&mut *list.expr).chain(&mut list.list).collect::<Vec<_>>(), schema)
            }
            // DataFusion's negation wraps on the least integer.
            Expr::Negative(operand) if operand.get_type(schema).is_ok_and(|kind| kind.is_signed_integer()) => {
                expr = Operation::Subtract.of(lit(0i8), std::mem::take(operand));
                true
            }
            _ => false,
        };
        Ok(Transformed::new_transformed(expr, changed))
    }
}

fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// Arrow truncates fractions, and drops a zone without moving to its local time.
fn prepare_cast(operand: &mut Expr, target: &DataType, schema: &DFSchema) -> bool {
    let Ok(source) = operand.get_type(schema) else { return false };
    let prepare: fn(Expr) -> Expr = match (&source, target) {
        (DataType::Decimal128(_, 1..), _) if target.is_integer() => {
            |operand| cast(operand, DataType::Decimal128(38, 0))
        }
        (DataType::Float32 | DataType::Float64, _) if target.is_integer() => {
            |operand| round_half_even().call(vec![operand])
        }
        (DataType::Timestamp(_, Some(zone)), DataType::Timestamp(_, None)) if &**zone != "UTC" => {
            |operand| to_local_time(vec![operand])
        }
        _ => return false,
    };
    *operand = prepare(std::mem::take(operand));
    true
}

/// Gives the operands of a comparison one type, where DataFusion's choice would lose values: it compares times
/// in nanoseconds, which end in 2262, and may turn floats into decimals.
fn align(operands: &mut [&mut Expr], schema: &DFSchema) -> bool {
    let Ok(mut types) = operands.iter().map(|operand| operand.get_type(schema)).collect::<Result<Vec<_>>>() else {
        return false;
    };
    let mut changed = false;
    if types.contains(&DataType::Date32) {
        for (operand, kind) in operands.iter_mut().zip(&mut types) {
            if let Some(date) = as_date(operand, schema) {
                (**operand, *kind, changed) = (date, DataType::Date32, true);
            }
        }
    }
    let rank = |kind: &&DataType| match kind {
        DataType::Timestamp(unit, zone) => Some((*unit == TimeUnit::Nanosecond, zone.is_some())),
        _ => None,
    };
    let (target, converts): (_, fn(&DataType) -> bool) =
        match types.iter().filter(|kind| rank(kind).is_some()).max_by_key(rank) {
            Some(timestamp) => (Some(timestamp), |kind| kind.is_string() || *kind == DataType::Date32),
            None => (
                types.iter().filter(|kind| kind.is_floating()).max_by_key(|kind| kind.primitive_width()),
                DataType::is_decimal,
            ),
        };
    for (operand, target) in operands
        .iter_mut()
        .zip(&types)
        .filter(|(_, kind)| converts(kind))
        .filter_map(|(operand, _)| Some((operand, target?)))
    {
        let target = match target {
            DataType::Timestamp(TimeUnit::Second | TimeUnit::Millisecond, zone) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            other => other.clone(),
        };
        (**operand, changed) = (cast(std::mem::take(*operand), target), true);
    }
    changed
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
