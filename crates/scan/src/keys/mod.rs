//! Runtime filters on whole-number join keys. A join notes the keys of its build side, and every scan whose rows could
//! only reach the join by one of those keys waits for them: through other joins, their equalities, and aggregates.

mod set;
mod tap;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, Column as ColumnExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;

pub(crate) use self::set::KeySet;
pub(crate) use self::tap::KeyFilter;
use self::tap::KeyTapExec;
use crate::exec::ScanExec;

type Plan = Arc<dyn ExecutionPlan>;

/// It runs last, when no rule will move a join or a scan again.
#[derive(Debug)]
pub struct PushKeyFilters;

impl PhysicalOptimizerRule for PushKeyFilters {
    fn name(&self) -> &str {
        "push_key_filters"
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !config.optimizer.enable_join_dynamic_filter_pushdown {
            return Ok(plan);
        }
        let mut filters = 0;
        plan.transform_down(|node| match node.downcast_ref::<HashJoinExec>() {
            // Its joins run many times, with other keys each time.
            _ if node.is::<RecursiveQueryExec>() => Ok(Transformed::new(node, false, TreeNodeRecursion::Jump)),
            Some(join) if needs_only_matches(join) => {
                let children = tapped(join, &mut filters)?;
                replace_children_if_necessary(node, children).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        })
        .data()
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether a probe row without a match has no effect on the result.
fn needs_only_matches(join: &HashJoinExec) -> bool {
    use JoinType::*;
    matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi)
        && (join.mode, join.null_equality, join.null_aware)
            == (PartitionMode::CollectLeft, NullEquality::NullEqualsNothing, false)
}

/// The join's two inputs, with a filter for each key that reaches a scan.
fn tapped(join: &HashJoinExec, filters: &mut usize) -> Result<Vec<Plan>> {
    let (mut probe, mut taps) = (join.right.clone(), Vec::new());
    for (build_key, probe_key) in &join.on {
        let filter = Arc::new(KeyFilter::new(*filters + 1));
        if let Some(column) = source_of(probe_key, &probe)
            && let Some(filtered) = push(&probe, column, &filter)?
        {
            (probe, *filters) = (filtered, *filters + 1);
            taps.push((build_key.clone(), filter));
        }
    }
    Ok(vec![
        if taps.is_empty() { join.left.clone() } else { Arc::new(KeyTapExec::new(join.left.clone(), taps)) },
        probe,
    ])
}

/// The whole-number column of `input` that `expr` repeats, perhaps in a wider type.
fn source_of(expr: &Arc<dyn PhysicalExpr>, input: &Plan) -> Option<usize> {
    let (schema, cast) = (input.schema(), expr.downcast_ref::<CastExpr>());
    let column = cast.map_or(expr, CastExpr::expr).downcast_ref::<ColumnExpr>()?.index();
    let (from, to) = (schema.field(column).data_type(), expr.data_type(&schema).ok()?);
    let only_widens =
        from.is_signed_integer() && to.is_signed_integer() && from.primitive_width() <= to.primitive_width();
    (KeySet::holds(from) && (*from == to || only_widens)).then_some(column)
}

/// `plan` without some of the rows whose `column` is not among the filter's keys. `None` if it reaches no scan.
fn push(plan: &Plan, column: usize, filter: &Arc<KeyFilter>) -> Result<Option<Plan>> {
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        return Ok(Some(Arc::new(scan.with_key_filter(column, filter.clone()))));
    }
    let (mut children, mut has_arrived) = (plan.children().into_iter().cloned().collect::<Vec<_>>(), false);
    for (child, column) in sources(plan, column).unwrap_or_default() {
        if let Some(filtered) = push(&children[child], column, filter)? {
            (children[child], has_arrived) = (filtered, true);
        }
    }
    has_arrived.then(|| replace_children_if_necessary(plan.clone(), children)).transpose()
}

/// The children and their columns whose other values can only give rows with other values of `column`.
fn sources(plan: &Plan, column: usize) -> Option<Vec<(usize, usize)>> {
    let is_plain = plan.is::<CooperativeExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<RepartitionExec>()
        || plan.is::<KeyTapExec>()
        || plan.is::<UnionExec>();
    let source = if plan.fetch().is_some() {
        return None;
    } else if is_plain {
        return Some((0..plan.children().len()).map(|child| (child, column)).collect());
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        return sources_in_join(join, column);
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        filter.projection().as_ref().map_or(column, |projection| projection[column])
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        source_of(&projection.expr()[column].expr, projection.input())?
    } else {
        let aggregate = plan.downcast_ref::<AggregateExec>().filter(|aggregate| aggregate.limit_options().is_none())?;
        let groups = Some(aggregate.group_expr()).filter(|groups| groups.is_single())?;
        source_of(&groups.expr().get(column)?.0, aggregate.input())?
    };
    Some(vec![(0, source)])
}

fn sources_in_join(join: &HashJoinExec, column: usize) -> Option<Vec<(usize, usize)>> {
    use JoinType::*;
    let (_, origins) = build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type);
    let origin = &origins[join.projection.as_ref().map_or(column, |projection| projection[column])];
    let side = match (origin.side, join.join_type) {
        _ if join.null_aware => return None,
        (JoinSide::Left, Inner | Left | LeftSemi | LeftAnti | LeftMark) => 0,
        (JoinSide::Right, Inner | Right | RightSemi | RightAnti | RightMark) => 1,
        _ => return None,
    };
    let inputs = [&join.left, &join.right];
    let pairs = join
        .on
        .iter()
        .map(|(left, right)| [left, right])
        .filter(|_| matches!(join.join_type, Inner | LeftSemi | RightSemi));
    let equal = pairs.filter(|pair| source_of(pair[side], inputs[side]) == Some(origin.index));
    let across = equal.filter_map(|pair| Some((1 - side, source_of(pair[1 - side], inputs[1 - side])?)));
    Some(std::iter::once((side, origin.index)).chain(across.take(1)).collect())
}
