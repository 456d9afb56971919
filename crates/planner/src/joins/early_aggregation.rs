//! Where a join feeds an aggregate and its probe side has few distinct keys, that side is aggregated first. The join then
//! carries states, and a state that it repeats counts as often as its rows would have.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{CastExpr, Column, Literal};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use super::estimate::Estimate;
use super::graph::{columns_of, renumbered};
use super::merging::merging;
use crate::{Expression, Plan, Rewrites};

const MIN_ROWS_PER_GROUP: f64 = 8.0;
/// Where the join would carry text to group by.
const MIN_ROWS_PER_GROUP_OF_TEXT: f64 = 3.0;
const MIN_ROWS: f64 = 10_000.0;
/// No sum of such decimals overflows 128 bits, so rows that the join would have dropped cannot cause an error.
const MAX_DIGITS: u8 = 28;

#[derive(Debug)]
pub(crate) struct AggregateEarly;

impl PhysicalOptimizerRule for AggregateEarly {
    fn name(&self) -> &str {
        "aggregate_early"
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !Rewrites::of(config).early_aggregation {
            return Ok(plan);
        }
        plan.transform_up(|node| match Candidate::of(&node).filter(Candidate::pays) {
            Some(candidate) => candidate.rewritten().map(Transformed::yes),
            None => Ok(Transformed::no(node)),
        })
        .data()
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Its expressions are over the build side's columns and then the probe side's.
struct Candidate<'a> {
    aggregate: &'a AggregateExec,
    join: &'a HashJoinExec,
    keys: Vec<Expression>,
    arguments: Vec<Expression>,
    /// Those of the probe side that the join or the keys read.
    probe_keys: Vec<usize>,
}

/// The join below some projections, and `expressions` over its two sides.
fn through_projections(plan: &Plan, expressions: Vec<Expression>) -> Option<(&HashJoinExec, Vec<Expression>)> {
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else {
        let join = plan.downcast_ref::<HashJoinExec>()?;
        let column = |at: usize| Ok(Column::new("", join.projection.as_ref().map_or(at, |kept| kept[at])));
        return Some((join, expressions.iter().map(|expr| renumbered(expr, column)).try_collect().ok()?));
    };
    // Copying anything larger could make the expressions grow with each level.
    let source = |at: usize| Some(&projection.expr()[at].expr).filter(|expr| uncast(expr).children().is_empty());
    let inline = |part: Expression| match part.downcast_ref::<Column>() {
        Some(column) => {
            source(column.index()).cloned().map(Transformed::yes).ok_or_else(|| internal_datafusion_err!("computed"))
        }
        None => Ok(Transformed::no(part)),
    };
    let inlined = expressions.into_iter().map(|expr| expr.transform_up(inline).data()).try_collect().ok()?;
    through_projections(projection.input(), inlined)
}

fn uncast(expr: &Expression) -> &Expression {
    expr.downcast_ref::<CastExpr>().map_or(expr, CastExpr::expr)
}

/// Its type, if it reads only the probe side and cannot fail. It is evaluated on rows that the join would have dropped.
fn safe_type(expr: &Expression, built: usize, probe: &Schema) -> Option<DataType> {
    let operands: Vec<_> =
        expr.children().into_iter().map(|operand| safe_type(operand, built, probe)).collect::<Option<_>>()?;
    let data_type = if let Some(column) = expr.downcast_ref::<Column>() {
        probe.field(column.index().checked_sub(built)?).data_type().clone()
    } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        let widens = match cast.cast_type() {
            DataType::Int64 => operands[0].is_signed_integer(),
            to => *to == DataType::Float64 && operands[0].is_numeric(),
        };
        widens.then(|| cast.cast_type().clone())?
    } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
        // A decimal result has digits for any operands, and floats do not overflow.
        let is_arithmetic = matches!(call.name(), "add" | "subtract" | "multiply" | "divide");
        Some(call.return_type().clone())
            .filter(|result| is_arithmetic && (result.is_decimal() || result.is_floating()))?
    } else {
        expr.downcast_ref::<Literal>()?.value().data_type()
    };
    let is_plain = match &data_type {
        DataType::Decimal128(digits, _) => *digits <= MAX_DIGITS,
        other => other.is_integer() || other.is_floating() || other.is_string() || *other == DataType::Date32,
    };
    is_plain.then_some(data_type)
}

impl<'a> Candidate<'a> {
    fn of(plan: &'a Plan) -> Option<Self> {
        let aggregate = plan.downcast_ref::<AggregateExec>()?;
        let is_simple = |call: &Arc<AggregateFunctionExpr>| {
            matches!(call.fun().name(), "sum" | "avg" | "count" | "min" | "max")
                && call.expressions().len() == 1
                && !call.is_distinct()
                && call.order_bys().is_empty()
                && call.groups_accumulator_supported()
        };
        let is_plain = *aggregate.mode() == AggregateMode::Partial
            && aggregate.limit_options().is_none()
            && aggregate.filter_expr().iter().all(Option::is_none)
            && aggregate.aggr_expr().iter().all(is_simple);
        let mut expressions = is_plain.then(|| aggregate.group_expr().input_exprs())?;
        expressions.extend(aggregate.aggr_expr().iter().flat_map(|call| call.expressions()));
        let (join, mut keys) = through_projections(aggregate.input(), expressions)?;
        let arguments = keys.split_off(aggregate.group_expr().expr().len());
        let (built, probe) = (join.left.schema().fields().len(), join.right.schema());
        let grouped = keys.iter().flat_map(columns_of).filter_map(|at| at.checked_sub(built));
        let probe_keys =
            join.on.iter().flat_map(|(_, key)| columns_of(key)).chain(grouped).sorted().dedup().collect_vec();
        let is_exact =
            |at: &usize| !probe.field(*at).data_type().is_floating() && !probe.field(*at).data_type().is_nested();
        let is_sound = (join.join_type, join.filter.is_none(), join.fetch()) == (JoinType::Inner, true, None)
            && !keys.iter().chain(join.on.iter().map(|(_, key)| key)).any(is_volatile)
            && arguments.iter().all(|argument| safe_type(argument, built, &probe).is_some())
            && !probe_keys.is_empty()
            && probe_keys.iter().all(is_exact);
        is_sound.then_some(Self { aggregate, join, keys, arguments, probe_keys })
    }

    fn pays(&self) -> bool {
        let (build, probe) = (Estimate::of_tree(&self.join.left), Estimate::of_tree(&self.join.right));
        let (rows, schema) =
            (Estimate::of_join(self.join, &build, &probe).rows.min(probe.rows), self.join.right.schema());
        // The rows of other whole-number keys are already dropped in the scan.
        let is_filtered = self.join.on.iter().all(|(_, key)| key.data_type(&schema).is_ok_and(|key| key.is_integer()));
        let groups: f64 = self.probe_keys.iter().map(|at| probe.columns[*at].at_most(probe.rows)).product();
        let built = self.join.left.schema();
        let has_text = self
            .keys
            .iter()
            .flat_map(columns_of)
            .any(|at| built.fields().get(at).is_some_and(|field| field.data_type().is_string()));
        let least = if has_text { MIN_ROWS_PER_GROUP_OF_TEXT } else { MIN_ROWS_PER_GROUP };
        rows >= MIN_ROWS && groups * least <= probe.rows && (is_filtered || 2.0 * rows >= probe.rows)
    }

    fn rewritten(&self) -> Result<Plan> {
        let (build, probe, calls) = (&self.join.left, self.join.right.schema(), self.aggregate.aggr_expr());
        let built = build.schema().fields().len();
        let in_probe = |at: usize| Column::new(probe.field(at).name(), at);
        let lower_calls = calls.iter().zip(&self.arguments).map(|(call, argument)| {
            let argument = renumbered(argument, |at| Ok(in_probe(at - built)))?;
            let builder = AggregateExprBuilder::new(Arc::new(call.fun().clone()), vec![argument]);
            builder.schema(probe.clone()).alias(call.name()).build().map(Arc::new)
        });
        let lower_keys =
            self.probe_keys.iter().map(|at| (Arc::new(in_probe(*at)) as _, probe.field(*at).name().clone()));
        let lower = partial(
            PhysicalGroupBy::new_single(lower_keys.collect()),
            lower_calls.try_collect()?,
            self.join.right.clone(),
        )?;

        let among_keys = |at: usize| self.probe_keys.partition_point(|key| *key < at);
        let in_lower = |at: usize| Ok(Column::new(probe.field(at).name(), among_keys(at)));
        let on = self.join.on.iter().map(|(left, right)| Ok((left.clone(), renumbered(right, in_lower)?)));
        let in_both = |at: usize| if at < built { at } else { built + among_keys(at - built) };
        let mut kept = self.keys.iter().flat_map(columns_of).map(in_both).sorted().dedup().collect_vec();
        let mut next_state = kept.len();
        kept.extend(built + self.probe_keys.len()..built + lower.schema().fields().len());
        let join = HashJoinExecBuilder::new(build.clone(), lower, on.collect::<Result<_>>()?, JoinType::Inner)
            .with_partition_mode(self.join.mode)
            .with_null_equality(self.join.null_equality)
            .with_projection(Some(kept.clone()))
            .build_exec()?;

        let schema = join.schema();
        let in_join = |at: usize| Column::new(schema.field(at).name(), at);
        let groups = self.aggregate.group_expr();
        let keys = self.keys.iter().zip(groups.expr()).map(|(key, (_, name))| {
            let key = renumbered(key, |at| Ok(in_join(kept.partition_point(|own| *own < in_both(at)))))?;
            Ok((key, name.clone()))
        });
        let keys = keys.collect::<Result<_>>()?;
        let upper_calls = calls.iter().map(|call| {
            let first = next_state;
            next_state += call.state_fields()?.len();
            let state = (first..next_state).map(|at| Arc::new(in_join(at)) as _).collect();
            AggregateExprBuilder::new(merging(call.clone()), state)
                .schema(schema.clone())
                .alias(call.name())
                .build()
                .map(Arc::new)
        });
        let groups = PhysicalGroupBy::new(
            keys,
            groups.null_expr().to_vec(),
            groups.groups().to_vec(),
            groups.has_grouping_set(),
        );
        partial(groups, upper_calls.try_collect()?, join)
    }
}

fn partial(groups: PhysicalGroupBy, calls: Vec<Arc<AggregateFunctionExpr>>, input: Plan) -> Result<Plan> {
    let (filters, schema) = (vec![None; calls.len()], input.schema());
    Ok(Arc::new(AggregateExec::try_new(AggregateMode::Partial, groups, calls, filters, input, schema)?))
}
