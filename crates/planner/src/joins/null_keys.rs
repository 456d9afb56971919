//! A join has one rule for NULLs in all its keys. Two of DataFusion's rewrites move keys between joins without regard to
//! that, which gives wrong rows where `=` stands beside `IS NOT DISTINCT FROM`.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{Join, LogicalPlan};
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

#[derive(Debug)]
struct Unless {
    rule: Rule,
    is_unsafe: fn(&LogicalPlan) -> bool,
}

/// `rule` itself, if it is neither of the two.
pub(crate) fn minding_null_keys(rule: Rule) -> Rule {
    let is_unsafe = match rule.name() {
        name if name == ExtractEquijoinPredicate::new().name() => |plan: &LogicalPlan| matching_nulls(plan).is_some(),
        name if name == EliminateCrossJoin::new().name() => has_inner_join_matching_nulls,
        _ => return rule,
    };
    Arc::new(Unless { rule, is_unsafe })
}

fn matching_nulls(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull => Some(join),
        _ => None,
    }
}

fn has_inner_join_matching_nulls(plan: &LogicalPlan) -> bool {
    let search = plan.apply_with_subqueries(|node| match matching_nulls(node) {
        Some(Join { join_type: JoinType::Inner, .. }) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    });
    !matches!(search, Ok(TreeNodeRecursion::Continue))
}

impl OptimizerRule for Unless {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if (self.is_unsafe)(&plan) { Ok(Transformed::no(plan)) } else { self.rule.rewrite(plan, config) }
    }
}
