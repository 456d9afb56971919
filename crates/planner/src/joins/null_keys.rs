//! A join has one rule for NULLs in all its keys. One of DataFusion's rewrites adds keys without regard to that, which
//! gives wrong rows where `=` stands beside `IS NOT DISTINCT FROM`.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

#[derive(Debug)]
struct UnlessNullsMatch(Rule);

/// `rule` itself, unless it is that one.
pub(crate) fn minding_null_keys(rule: Rule) -> Rule {
    if rule.name() == ExtractEquijoinPredicate::new().name() { Arc::new(UnlessNullsMatch(rule)) } else { rule }
}

impl OptimizerRule for UnlessNullsMatch {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        match &plan {
            LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull => Ok(Transformed::no(plan)),
            _ => self.0.rewrite(plan, config),
        }
    }
}
