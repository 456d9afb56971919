//! Chooses what an operator means, while SQL is planned.

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use lakemoor_core::names;

use crate::arithmetic::Operation;
use crate::chain;

#[derive(Debug)]
pub(crate) struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operation = match expr.op {
            BinaryOperator::Plus => Operation::Add,
            BinaryOperator::Minus => Operation::Subtract,
            BinaryOperator::Multiply => Operation::Multiply,
            BinaryOperator::Divide => Operation::Divide,
            BinaryOperator::DuckIntegerDivide => Operation::IntegerDivide,
            BinaryOperator::Modulo => Operation::Modulo,
            // It is a power in DuckDB, but the parser gives it the precedence of an exclusive or.
            BinaryOperator::BitwiseXor => return plan_err!("the operator ^ is not supported: use power(a, b)"),
            _ => return Ok(PlannerResult::Original(expr)),
        };
        let RawBinaryExpr { op, left, right } = expr;
        let (left_type, right_type) = (type_of(&left, schema), type_of(&right, schema));
        // A name that is not known yet, such as an alias in HAVING, is a number unless the other side says otherwise.
        let is_number = |kind: &Option<DataType>| kind.as_ref().is_none_or(|kind| kind.is_numeric() || kind.is_null());
        if is_number(&left_type) && is_number(&right_type) {
            return Ok(PlannerResult::Planned(chain::append(
                narrowed(left, right_type.as_ref()),
                operation,
                narrowed(right, left_type.as_ref()),
            )));
        }
        // An interval may hold hours, which a date would lose.
        let widened = |expr, own: &Option<DataType>, other: &Option<DataType>| match (own, other) {
            (Some(DataType::Date32), Some(DataType::Interval(_))) => {
                cast(expr, DataType::Timestamp(TimeUnit::Microsecond, None))
            }
            _ => expr,
        };
        Ok(PlannerResult::Original(RawBinaryExpr {
            op,
            left: widened(left, &left_type, &right_type),
            right: widened(right, &right_type, &left_type),
        }))
    }

    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        if let (GetFieldAccess::NamedStructField { name: ScalarValue::Utf8(Some(name)) }, Some(data_type)) =
            (&mut access.field_access, type_of(&access.expr, schema))
            && let Some(member) = member_of(&data_type, name)?
        {
            name.clone_from(member.name());
        }
        Ok(PlannerResult::Original(access))
    }

    /// A struct's fields follow the name-matching rule, as columns do.
    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        path: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut expr, mut data_type) =
            (Expr::Column(Column::new(qualifier.cloned(), field.name())), field.data_type());
        for mut name in path {
            if let Some(member) = member_of(data_type, name)? {
                (name, data_type) = (member.name(), member.data_type());
            }
            expr = get_field(expr, name.as_str());
        }
        Ok(PlannerResult::Planned(expr))
    }
}

fn member_of<'a>(data_type: &'a DataType, name: &str) -> Result<Option<&'a FieldRef>> {
    let DataType::Struct(members) = data_type else { return Ok(None) };
    names::find("field", name, members, |member| member.name()).map_err(|error| DataFusionError::External(error.into()))
}

fn type_of(expr: &Expr, schema: &DFSchema) -> Option<DataType> {
    match expr {
        // Deriving the type at each link would make a long chain slow, and any number will do here.
        _ if chain::is_arithmetic(expr) => Some(DataType::Int32),
        _ => expr.get_type(schema).ok(),
    }
}

/// A literal does not widen the other operand: `integer + 1` is an INTEGER.
fn narrowed(expr: Expr, other: Option<&DataType>) -> Expr {
    let Expr::Literal(ScalarValue::Int64(Some(value)), _) = expr else { return expr };
    let as_other = match other {
        Some(DataType::Int8) => i8::try_from(value).ok().map(lit),
        Some(DataType::Int16) => i16::try_from(value).ok().map(lit),
        _ => None,
    };
    as_other.or(i32::try_from(value).ok().map(lit)).unwrap_or(expr)
}
