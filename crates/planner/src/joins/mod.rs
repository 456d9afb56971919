//! Chooses the order of inner joins, and which side of every hash join is built.

mod early_aggregation;
mod estimate;
mod graph;
mod merging;
mod null_keys;
mod order;

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;

pub(crate) use self::early_aggregation::AggregateEarly;
pub(crate) use self::estimate::Estimate;
use self::graph::JoinGraph;
pub(crate) use self::graph::renumbered;
pub(crate) use self::null_keys::minding_null_keys;
use crate::Plan;

/// One shared hash table is faster than repartitioning both sides, until building it on one thread takes too long.
const MAX_SHARED_ROWS: f64 = 4e6;

/// It follows DataFusion's own choice of sides, which stays for the other kinds of join.
#[derive(Debug)]
pub(crate) struct OrderJoins;

impl PhysicalOptimizerRule for OrderJoins {
    fn name(&self) -> &str {
        "order_joins"
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let is_wanted = config.optimizer.join_reordering && plan.exists(|node| Ok(node.is::<HashJoinExec>()))?;
        if is_wanted { Ok(ordered(plan)?.0) } else { Ok(plan) }
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn mode_for(build_rows: f64) -> PartitionMode {
    if build_rows <= MAX_SHARED_ROWS { PartitionMode::CollectLeft } else { PartitionMode::Partitioned }
}

fn ordered(plan: Plan) -> Result<(Plan, Estimate)> {
    // Nothing is known of the table that it feeds back to itself.
    if plan.is::<RecursiveQueryExec>() {
        return Ok((plan.clone(), Estimate::of(&plan, &[])));
    } else if let Some(graph) = JoinGraph::of(&plan) {
        let (joined, estimate) = graph.ordered(ordered)?;
        // A projection between the joins may have given a column metadata of its own.
        return Ok((if joined.schema().fields() == plan.schema().fields() { joined } else { plan }, estimate));
    }
    let children = plan.children().into_iter().cloned().map(ordered).collect::<Result<Vec<_>>>()?;
    let (children, inputs): (Vec<_>, Vec<_>) = children.into_iter().unzip();
    let plan = replace_children_if_necessary(plan, children)?;
    let estimate = Estimate::of(&plan, &inputs);
    let sided = match (plan.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware), &inputs[..]) {
        (Some(join), [left, right]) if right.rows < left.rows && join.join_type.supports_swap() => {
            join.swap_inputs(mode_for(right.rows))?
        }
        (Some(join), [left, _]) => Arc::new(join.builder().with_partition_mode(mode_for(left.rows)).build()?),
        _ => plan,
    };
    Ok((sided, estimate))
}
