//! `IN` and `EXISTS`, in the cases where DataFusion's joins would give another answer or none.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Subquery, exists, lit,
    scalar_subquery, when,
};

/// Where an expression stands, which decides what DataFusion gets right.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A whole filter, or a part of it that is joined by `AND`.
    Conjunct,
    /// Also under `OR`. NULL and false still come to the same.
    Disjunct,
    /// Anywhere else in a filter.
    Operand,
    OutsideFilter,
}

pub(crate) fn rewrite(expr: Expr, is_filter: bool, schema: &DFSchema) -> Result<Expr> {
    if !expr.exists(|part| Ok(matches!(part, Expr::InSubquery(_) | Expr::Exists(_))))? {
        return Ok(expr);
    }
    rewrite_at(expr, if is_filter { Place::Conjunct } else { Place::OutsideFilter }, schema)
}

fn rewrite_at(expr: Expr, place: Place, schema: &DFSchema) -> Result<Expr> {
    let negate = |expr: Expr, negated| if negated { !expr } else { expr };
    let inner_place = match (&expr, place) {
        (_, Place::OutsideFilter) | (Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }), _) => place,
        (Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }), Place::Conjunct | Place::Disjunct) => Place::Disjunct,
        _ => Place::Operand,
    };
    match expr.map_children(|child| rewrite_at(child, inner_place, schema).map(Transformed::yes))?.data {
        Expr::Exists(Exists { subquery, negated }) if is_one_row(&subquery)? => Ok(lit(!negated)),
        Expr::Exists(Exists { subquery, negated }) if place == Place::OutsideFilter => {
            Ok(negate(has_rows(subquery.subquery, place)?, negated))
        }
        Expr::InSubquery(test) if test.subquery.subquery.schema().fields().len() > 1 => {
            not_impl_err!("IN with a subquery of several columns; write it with EXISTS")
        }
        Expr::InSubquery(InSubquery { expr, subquery, negated }) if is_one_row(&subquery)? => {
            Ok(negate((*expr).eq(Expr::ScalarSubquery(subquery)), negated))
        }
        Expr::InSubquery(test) => {
            let has_nulls = test.expr.nullable(schema)? || test.subquery.subquery.schema().field(0).is_nullable();
            let is_right = match (place, test.negated) {
                (Place::OutsideFilter, _) => false,
                (Place::Conjunct | Place::Disjunct, false) => true,
                (Place::Conjunct, true) if test.subquery.outer_ref_columns.is_empty() => true,
                _ => !has_nulls,
            };
            if is_right {
                Ok(Expr::InSubquery(test))
            } else {
                Ok(negate(three_valued_in(*test.expr, &test.subquery.subquery, place, schema)?, test.negated))
            }
        }
        other => Ok(other),
    }
}

/// Whether it is a correlated aggregate without groups. That has a row even where a join finds no match.
fn is_one_row(subquery: &Subquery) -> Result<bool> {
    let (mut plan, mut is_filtered) = (&*subquery.subquery, false);
    while !subquery.outer_ref_columns.is_empty() {
        match (plan, &plan.inputs()[..]) {
            (LogicalPlan::Aggregate(aggregate), _) if aggregate.group_expr.is_empty() && is_filtered => {
                return not_impl_err!("a correlated subquery that filters an aggregate without GROUP BY");
            }
            (LogicalPlan::Aggregate(aggregate), _) => return Ok(aggregate.group_expr.is_empty()),
            (_, [input]) => {
                (is_filtered, plan) =
                    (is_filtered || matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Limit(_)), input)
            }
            _ => break,
        }
    }
    Ok(false)
}

/// DataFusion has `EXISTS` only in filters. Elsewhere it is a count.
fn has_rows(plan: Arc<LogicalPlan>, place: Place) -> Result<Expr> {
    if place != Place::OutsideFilter {
        return Ok(exists(plan));
    }
    let count =
        LogicalPlanBuilder::new_from_arc(plan).aggregate(Vec::<Expr>::new(), [count_all().unalias()])?.build()?;
    Ok(scalar_subquery(Arc::new(count)).gt(lit(0i64)))
}

/// True on a match; else NULL if the set has a NULL, or if the value is NULL and the set is not empty; else false.
fn three_valued_in(value: Expr, set: &Arc<LogicalPlan>, place: Place, schema: &DFSchema) -> Result<Expr> {
    let as_outer = |expr: Expr| match expr {
        Expr::Column(column) => Ok(Transformed::yes(Expr::OuterReferenceColumn(
            schema.qualified_field_from_column(&column)?.1.clone(),
            column,
        ))),
        other => Ok(Transformed::no(other)),
    };
    let (set, member) = match &**set {
        // Its own qualifier keeps the set's column apart from an outer one of the same name.
        _ if set.all_out_ref_exprs().is_empty() => {
            let set = LogicalPlanBuilder::new_from_arc(set.clone()).alias("set of in")?;
            (set.clone(), Expr::Column(set.schema().columns().swap_remove(0)))
        }
        // DataFusion cannot pull a correlation up through an alias.
        LogicalPlan::Projection(Projection { input, expr, .. })
            if !value.column_refs().iter().any(|column| input.schema().has_column(column)) =>
        {
            (LogicalPlanBuilder::new_from_arc(input.clone()), expr[0].clone().unalias())
        }
        _ => return not_impl_err!("this correlated IN; write it with EXISTS"),
    };
    let any = |condition: Expr| {
        // Nor through a second filter.
        let filtered = match set.plan() {
            LogicalPlan::Filter(own) => {
                LogicalPlanBuilder::new_from_arc(own.input.clone()).filter(own.predicate.clone().and(condition))
            }
            _ => set.clone().filter(condition),
        };
        has_rows(Arc::new(filtered?.build()?), place)
    };
    let matches =
        crate::conversions::rewrite(member.clone().eq(value.clone().transform_up(as_outer).data()?), set.schema())?
            .data;
    let is_unknown = any(member.is_null())?.or(value.is_null().and(has_rows(Arc::new(set.clone().build()?), place)?));
    when(any(matches)?, lit(true)).when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(false))
}
