//! Gives equal numbers to plans that have the same rows, whatever they call their columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::Volatility;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;
use lakemoor_scan::ScanExec;

use crate::joins::renumbered;
use crate::{Expression, Plan};

pub(super) struct Numbered {
    pub plan: Plan,
    pub children: Vec<Numbered>,
    /// `None` unless all that decides its rows is known.
    number: Option<usize>,
    has_aggregate: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct Signature {
    kind: String,
    /// All but its expressions.
    settings: String,
    expressions: Vec<Expression>,
    types: Vec<(DataType, bool)>,
    children: Vec<usize>,
}

pub(super) fn is_final_aggregate(plan: &Plan) -> bool {
    plan.downcast_ref::<AggregateExec>()
        .is_some_and(|aggregate| aggregate.mode().output_mode() == AggregateOutputMode::Final)
}

impl Numbered {
    pub fn of(plan: &Plan) -> Result<Self> {
        Self::among(plan, &mut HashMap::new())
    }

    fn among(plan: &Plan, known: &mut HashMap<Signature, usize>) -> Result<Self> {
        // What lies below a recursive query runs many times.
        let children = if plan.is::<RecursiveQueryExec>() { Vec::new() } else { plan.children() };
        let children: Vec<_> = children.into_iter().map(|child| Self::among(child, known)).try_collect()?;
        let numbers = children.iter().map(|child| child.number).collect::<Option<Vec<_>>>();
        let number = match numbers.and_then(|numbers| Some((numbers, parts_of(plan)?))) {
            Some((children, (settings, expressions))) if !expressions.iter().any(is_volatile) => {
                let unnamed = expressions.iter().map(|expr| renumbered(expr, |at| Ok(Column::new("", at))));
                let signature = Signature {
                    kind: plan.name().into(),
                    settings,
                    expressions: unnamed.try_collect()?,
                    types: plan
                        .schema()
                        .fields()
                        .iter()
                        .map(|field| (field.data_type().clone(), field.is_nullable()))
                        .collect(),
                    children,
                };
                let next = known.len();
                Some(*known.entry(signature).or_insert(next))
            }
            _ => None,
        };
        let has_aggregate = is_final_aggregate(plan) || children.iter().any(|child| child.has_aggregate);
        Ok(Self { plan: Arc::clone(plan), children, number, has_aggregate })
    }

    /// Without an aggregate, keeping the rows may cost more than making them again.
    pub fn shareable_number(&self) -> Option<usize> {
        let is_half_done = self.plan.is::<AggregateExec>() && !is_final_aggregate(&self.plan);
        self.number.filter(|_| self.has_aggregate && !is_half_done)
    }
}

fn parts_of(plan: &Plan) -> Option<(String, Vec<Expression>)> {
    if plan.fetch().is_some() {
        None
    } else if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        // The conditions also prune within the files.
        Some((format!("{:?}", scan.identity()?), scan.conditions().to_vec()))
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Some((format!("{:?}", filter.projection()), vec![filter.predicate().clone()]))
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        Some((String::new(), projection.expr().iter().map(|item| item.expr.clone()).collect()))
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        let filtered = join.filter.as_ref().map(|filter| filter.column_indices());
        let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
        Some((
            format!(
                "{:?}",
                (
                    join.join_type,
                    join.null_equality,
                    join.null_aware,
                    join.null_aware_value_keys,
                    &join.projection,
                    filtered
                )
            ),
            keys.chain(join.filter.as_ref().map(|filter| filter.expression())).cloned().collect(),
        ))
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        parts_of_aggregate(aggregate)
    } else {
        (plan.is::<UnionExec>() || plan.is::<CrossJoinExec>()).then(Default::default)
    }
}

fn parts_of_aggregate(aggregate: &AggregateExec) -> Option<(String, Vec<Expression>)> {
    let mut expressions = aggregate.group_expr().input_exprs();
    let mut settings = format!("{:?}", (aggregate.mode(), expressions.len(), aggregate.group_expr().groups()));
    for (call, filter) in aggregate.aggr_expr().iter().zip(aggregate.filter_expr()) {
        if !call.order_bys().is_empty() || call.fun().signature().volatility == Volatility::Volatile {
            return None;
        }
        let arguments = call.expressions();
        settings += &format!(
            "{:?}",
            (call.fun().name(), call.is_distinct(), call.ignore_nulls(), arguments.len(), filter.is_some())
        );
        expressions.extend(arguments.into_iter().chain(filter.clone()));
    }
    aggregate.limit_options().is_none().then_some((settings, expressions))
}
