//! DataFusion moves a filter from a node to its input by the names of its columns. Where the input has a name twice, as
//! after most joins, the filter can land on the wrong column. So no filter is moved into such an input.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use itertools::Itertools;

use crate::PhysicalRule;

/// A limit that is never reached, which no filter passes, marks such an input while filters move.
const BARRIER: usize = usize::MAX;

#[derive(Debug)]
struct BehindBarriers(PhysicalRule);

/// `rule` itself, unless it moves filters.
pub(crate) fn minding_repeated_names(rule: PhysicalRule) -> PhysicalRule {
    if rule.name().starts_with(FilterPushdown::new().name()) { Arc::new(BehindBarriers(rule)) } else { rule }
}

impl PhysicalOptimizerRule for BehindBarriers {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let bar =
            |node: Arc<dyn ExecutionPlan>| match node.schema().fields().iter().map(|field| field.name()).all_unique() {
                true => Ok(Transformed::no(node)),
                false => Ok(Transformed::yes(Arc::new(LocalLimitExec::new(node, BARRIER)) as _)),
            };
        let unbar = |node: Arc<dyn ExecutionPlan>| match node.downcast_ref::<LocalLimitExec>() {
            Some(limit) if limit.fetch() == BARRIER => Ok(Transformed::yes(limit.input().clone())),
            _ => Ok(Transformed::no(node)),
        };
        self.0.optimize(plan.transform_up(bar)?.data, config)?.transform_up(unbar).data()
    }

    fn schema_check(&self) -> bool {
        true
    }
}
