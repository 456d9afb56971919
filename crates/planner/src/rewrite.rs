//! The pass that gives a plan our semantics. It runs before DataFusion coerces types, so it gets to choose first.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, cast};
use datafusion::optimizer::AnalyzerRule;

use crate::{conversions, library, subqueries};

#[derive(Debug)]
pub(crate) struct Semantics;

impl AnalyzerRule for Semantics {
    fn name(&self) -> &str {
        "semantics"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|plan| rewrite(plan).map(Transformed::yes)).data()
    }
}

fn rewrite(mut plan: LogicalPlan) -> Result<LogicalPlan> {
    if let LogicalPlan::Union(union) = plan {
        return align_branches(union);
    }
    let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
    if let LogicalPlan::Sort(sort) = &mut plan {
        // Only a later key can tell that two rows tie.
        sort.expr.iter_mut().rev().skip(1).for_each(|key| conversions::merge_zeros(&mut key.expr, &schema));
    }
    let is_filter = matches!(plan, LogicalPlan::Filter(_));
    let rewritten = plan.map_expressions(|expr| {
        let name = names.save(&expr);
        let expr = expr.transform_up(|expr| library::expand(expr, &schema))?.data;
        let expr = expr.transform_up(|expr| conversions::rewrite(expr, &schema))?.data;
        Ok(Transformed::yes(name.restore(subqueries::rewrite(expr, is_filter, &schema)?)))
    });
    rewritten?.data.recompute_schema()
}

/// Gives each column of a union the type that a comparison of its branches would have.
fn align_branches(mut union: Union) -> Result<LogicalPlan> {
    for position in 0..union.schema.fields().len() {
        let types: Vec<_> =
            union.inputs.iter().map(|input| input.schema().field(position).data_type().clone()).collect();
        let Some((target, converts)) = conversions::common_type(&types) else { continue };
        for (input, _) in union.inputs.iter_mut().zip(&types).filter(|(_, kind)| **kind != target && converts(kind)) {
            let mut columns: Vec<_> = input.schema().columns().into_iter().map(Expr::Column).collect();
            let (qualifier, field) = input.schema().qualified_field(position);
            let converted = conversions::rewrite(cast(columns[position].clone(), target.clone()), input.schema())?.data;
            columns[position] = converted.alias_qualified(qualifier.cloned(), field.name());
            *input = Arc::new(LogicalPlanBuilder::new_from_arc(input.clone()).project(columns)?.build()?);
        }
    }
    // Its columns get their final types from DataFusion, which is why they are not derived again here.
    datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter::coerce_union(union)
}
