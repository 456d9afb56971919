//! A subquery that occurs several times, and holds an aggregate, is computed once.

mod exec;
mod signature;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;

pub(crate) use self::exec::SharedExec;
use self::exec::Source;
use self::signature::{Numbered, is_final_aggregate};
use crate::joins::Estimate;
use crate::{Plan, Rewrites};

/// It runs while equal subqueries still have equal plans, and after the rules that drop parts of a plan.
#[derive(Debug)]
pub(crate) struct ShareSubqueries;

impl PhysicalOptimizerRule for ShareSubqueries {
    fn name(&self) -> &str {
        "share_subqueries"
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let mut aggregates = 0;
        let has_two = plan.exists(|node| {
            aggregates += usize::from(is_final_aggregate(node));
            Ok(aggregates > 1)
        })?;
        if !has_two || !Rewrites::of(config).shared_subqueries {
            return Ok(plan);
        }
        let tree = Numbered::of(&plan)?;
        let mut sharing = Sharing { partitions: config.execution.target_partitions, ..Sharing::default() };
        sharing.count(&tree);
        sharing.rewrite(&tree)
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Default)]
struct Sharing {
    partitions: usize,
    uses: HashMap<usize, usize>,
    sources: HashMap<usize, Arc<Source>>,
}

impl Sharing {
    /// What lies within a repeat is not counted again.
    fn count(&mut self, node: &Numbered) {
        let uses = node
            .shareable_number()
            .map_or(1, |number| *self.uses.entry(number).and_modify(|uses| *uses += 1).or_insert(1));
        if uses == 1 {
            node.children.iter().for_each(|child| self.count(child));
        }
    }

    fn rewrite(&mut self, node: &Numbered) -> Result<Plan> {
        let number = node.shareable_number().filter(|number| self.uses[number] > 1);
        if let Some(source) = number.and_then(|number| self.sources.get(&number)) {
            return Ok(Arc::new(SharedExec::new(source.clone(), node.plan.schema(), None, self.partitions)));
        } else if node.children.is_empty() {
            return Ok(node.plan.clone());
        }
        let children = node.children.iter().map(|child| self.rewrite(child)).collect::<Result<_>>()?;
        let plan = replace_children_if_necessary(node.plan.clone(), children)?;
        let Some(number) = number else { return Ok(plan) };
        let source = Arc::new(Source::new(self.sources.len() + 1, Estimate::of_tree(&plan)));
        self.sources.insert(number, source.clone());
        Ok(Arc::new(SharedExec::new(source, plan.schema(), Some(plan), self.partitions)))
    }
}

/// Tells each use the finished plan of its subquery. No rule may follow.
#[derive(Debug)]
pub(crate) struct LinkSubqueries;

impl PhysicalOptimizerRule for LinkSubqueries {
    fn name(&self) -> &str {
        "link_subqueries"
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.apply(|node| {
            if let Some(shared) = node.downcast_ref::<SharedExec>() {
                shared.link();
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(plan)
    }

    fn schema_check(&self) -> bool {
        true
    }
}
