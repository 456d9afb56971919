//! Our own operators, for the cases in which they beat DataFusion's. Each stands in for a node of the finished plan, so
//! that every rule sees the nodes it knows.

mod aggregate;
mod grouping_sets;
mod keys;
mod slots;
mod sort;
mod stand_in;
mod texts;
mod window;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryReservation};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use lakemoor_scan::ScanExec;

use self::stand_in::{Operator, StandIn};
use crate::joins::Estimate;
use crate::{Plan, Rewrites};

/// Under `EXPLAIN ANALYZE` it also notes each node's estimate.
#[derive(Debug)]
pub(crate) struct UseOwnOperators;

impl PhysicalOptimizerRule for UseOwnOperators {
    fn name(&self) -> &str {
        "use_own_operators"
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let rewrites = Rewrites::of(config);
        Ok(replaced(plan, rewrites.operators, rewrites.shows_estimates)?.0)
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn replaced(plan: Plan, is_on: bool, is_analyzed: bool) -> Result<(Plan, Option<Estimate>)> {
    // It resets the nodes below it for each round.
    if plan.is::<RecursiveQueryExec>() {
        return Ok((plan.clone(), is_analyzed.then(|| Estimate::of(&plan, &[]))));
    }
    let children = plan.children().into_iter().map(|child| replaced(child.clone(), is_on, is_analyzed));
    let (children, inputs): (Vec<_>, Vec<_>) = children.collect::<Result<_>>()?;
    let estimate = is_analyzed.then(|| Estimate::of(&plan, &inputs.into_iter().flatten().collect::<Vec<_>>()));
    let is_shown = plan.is::<ScanExec>() || plan.is::<HashJoinExec>() || plan.is::<AggregateExec>();
    let rows = estimate.as_ref().filter(|_| is_shown).map(|estimate| estimate.rows);
    let operator = match is_on {
        true if aggregate::serves(&plan) => Some(aggregate::execute as Operator),
        true if sort::serves(&plan) => Some(sort::execute as Operator),
        true if window::serves(&plan) => Some(window::execute as Operator),
        _ => None,
    };
    Ok((StandIn::around(replace_children_if_necessary(plan, children)?, operator, rows), estimate))
}

/// Whether `memory` now holds `bytes`. What can go to disk takes at most an eighth of a limit, and leaves the rest to
/// operators that cannot.
pub(crate) fn reserve(memory: &MemoryReservation, bytes: usize, context: &TaskContext) -> bool {
    let is_fair = !matches!(context.memory_pool().memory_limit(), MemoryLimit::Finite(limit) if bytes > limit / 8);
    is_fair && memory.try_resize(bytes).is_ok()
}

/// An empty stream that keeps `value` until it is read.
pub(crate) fn holding<T>(value: impl Send) -> impl futures::Stream<Item = T> + Send {
    let mut value = Some(value);
    futures::stream::poll_fn(move |_| {
        value.take();
        std::task::Poll::Ready(None)
    })
}
