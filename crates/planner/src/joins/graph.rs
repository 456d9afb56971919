//! Adjoining inner joins as one graph, which is joined again in a better order.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use super::estimate::Estimate;
use super::mode_for;
use super::order::Sizes;
use crate::{Expression, Plan};

/// A set of inputs is a bit mask. Beyond this many, the joins below are ordered by themselves.
const MAX_INPUTS: usize = 64;
/// What passes a condition between tables that is no equality.
const CONDITION_SHARE: f64 = 0.5;

/// Its expressions are over the columns of all its inputs, numbered in turn.
#[derive(Default)]
pub struct JoinGraph {
    inputs: Vec<Plan>,
    /// Each with the input that it comes from.
    columns: Vec<(usize, FieldRef)>,
    /// Expressions that are all equal, each over one input.
    classes: Vec<Vec<Expression>>,
    conditions: Vec<Expression>,
    output: Vec<(usize, String)>,
}

/// Some inputs, joined.
struct Part {
    plan: Plan,
    rows: f64,
    inputs: u64,
    columns: Vec<usize>,
    /// For each class, its members here that no join has yet compared with each other.
    keys: Vec<Vec<Expression>>,
}

fn as_inner_join(plan: &Plan) -> Option<&HashJoinExec> {
    plan.downcast_ref::<HashJoinExec>().filter(|join| {
        let (keys, filter) = (join.on.iter().flat_map(|(left, right)| [left, right]), join.filter.as_ref());
        (join.join_type, join.null_equality, plan.fetch()) == (JoinType::Inner, NullEquality::NullEqualsNothing, None)
            && !keys.chain(filter.map(JoinFilter::expression)).any(is_volatile)
    })
}

/// The input and the columns of a projection that only picks from an inner join.
fn as_selection_from_join(plan: &Plan) -> Option<(&Plan, Vec<usize>)> {
    let projection = plan.downcast_ref::<ProjectionExec>()?;
    let (input, kept) =
        (projection.input(), projection.expr().iter().map(|item| Some(item.expr.downcast_ref::<Column>()?.index())));
    (as_inner_join(input).is_some() || as_selection_from_join(input).is_some())
        .then_some((input, kept.collect::<Option<_>>()?))
}

pub fn columns_of(expr: &Expression) -> impl Iterator<Item = usize> + use<> {
    collect_columns(expr).into_iter().map(|column| column.index())
}

pub fn renumbered(expr: &Expression, column: impl Fn(usize) -> Result<Column>) -> Result<Expression> {
    let renumber = |part: Expression| match part.downcast_ref::<Column>() {
        Some(old) => Ok(Transformed::yes(Arc::new(column(old.index())?) as _)),
        None => Ok(Transformed::no(part)),
    };
    expr.clone().transform_up(renumber).data()
}

impl JoinGraph {
    /// `None` unless `plan` is an inner join, and each of the keys below it is over one input.
    pub fn of(plan: &Plan) -> Option<Self> {
        as_inner_join(plan)?;
        let mut graph = Self::default();
        let columns = graph.add(plan).ok()?;
        graph.output =
            columns.into_iter().zip(plan.schema().fields()).map(|(at, field)| (at, field.name().clone())).collect();
        let is_plain = graph.classes.iter().flatten().all(|key| graph.inputs_of(key).count_ones() == 1);
        (graph.inputs.len() <= MAX_INPUTS && is_plain).then_some(graph)
    }

    /// Returns the columns that `plan` gives.
    fn add(&mut self, plan: &Plan) -> Result<Vec<usize>> {
        if let Some((input, kept)) = as_selection_from_join(plan) {
            let below = self.add(input)?;
            return Ok(kept.into_iter().map(|at| below[at]).collect());
        }
        let Some(join) = as_inner_join(plan) else {
            let first = self.columns.len();
            self.columns.extend(plan.schema().fields().iter().map(|field| (self.inputs.len(), field.clone())));
            self.inputs.push(plan.clone());
            return Ok((first..self.columns.len()).collect());
        };
        let (left, right) = (self.add(&join.left)?, self.add(&join.right)?);
        let numbered = |expr: &Expression, columns: &[usize]| renumbered(expr, |at| Ok(Column::new("", columns[at])));
        for (a, b) in &join.on {
            let pair = [numbered(a, &left)?, numbered(b, &right)?];
            let related =
                self.classes.extract_if(.., |class| pair.iter().any(|key| class.contains(key))).flatten().collect_vec();
            self.classes.push(related.into_iter().chain(pair).unique().collect());
        }
        if let Some(filter) = &join.filter {
            let column = |at: &ColumnIndex| if at.side == JoinSide::Left { left[at.index] } else { right[at.index] };
            let condition = numbered(filter.expression(), &filter.column_indices().iter().map(column).collect_vec())?;
            self.conditions.extend(split_conjunction(&condition).into_iter().cloned());
        }
        let all = [left, right].concat();
        Ok(join.projection.as_ref().map_or(all.clone(), |kept| kept.iter().map(|at| all[*at]).collect()))
    }

    fn inputs_of(&self, expr: &Expression) -> u64 {
        columns_of(expr).fold(0, |inputs, column| inputs | 1 << (self.columns[column].0 % MAX_INPUTS))
    }

    /// `order_input` orders the joins within an input.
    pub fn ordered(mut self, order_input: fn(Plan) -> Result<(Plan, Estimate)>) -> Result<(Plan, Estimate)> {
        let inputs = std::mem::take(&mut self.inputs).into_iter().map(order_input).collect::<Result<Vec<_>>>()?;
        let sizes = inputs.iter().map(|(_, estimate)| estimate.unfiltered_rows).collect_vec();
        let (columns, largest) = (
            inputs.iter().flat_map(|(_, own)| own.columns.clone()).collect(),
            sizes.iter().copied().fold(1.0, f64::max),
        );
        let all = Estimate { rows: largest, unfiltered_rows: largest, columns };
        let classes = self.classes.iter().map(|class| {
            let domain = class.iter().map(|key| all.values(key).distinct).fold(f64::MAX, f64::min);
            (domain, class.iter().fold(0, |inputs, key| inputs | self.inputs_of(key)))
        });
        let sizes = Sizes { classes: classes.collect(), tables: sizes };
        let mut parts =
            inputs.into_iter().enumerate().map(|(at, (plan, own))| self.part_of(at, plan, own.rows)).collect_vec();
        while parts.len() > 1 {
            let steps = sizes.next_steps(&parts.iter().map(|part| (part.inputs, part.rows)).collect_vec());
            let unconnected = || internal_datafusion_err!("the joins are not connected");
            steps.first().ok_or_else(unconnected)?;
            for (a, b) in steps {
                let pair = parts.extract_if(.., |part| part.inputs == a || part.inputs == b);
                let (build, probe) =
                    pair.sorted_by(|x, y| x.rows.total_cmp(&y.rows)).collect_tuple().ok_or_else(unconnected)?;
                let rows =
                    sizes.rows((build.inputs, build.rows), (probe.inputs, probe.rows)).ok_or_else(unconnected)?;
                parts.push(self.join(build, probe, rows, &sizes.classes)?);
            }
        }
        let whole = parts.pop().ok_or_else(|| internal_datafusion_err!("a join has no inputs"))?;
        let output = self
            .output
            .iter()
            .map(|(column, name)| Ok((Arc::new(self.column_in(&whole.columns, *column)?) as _, name.clone())));
        let plan =
            Arc::new(ProjectionExec::try_new(output.collect::<Result<Vec<(Expression, String)>>>()?, whole.plan)?);
        let columns = self.output.iter().map(|(column, _)| all.columns[*column]).collect();
        Ok((plan, Estimate { rows: whole.rows, unfiltered_rows: largest.max(whole.rows), columns }))
    }

    fn part_of(&self, input: usize, plan: Plan, rows: f64) -> Part {
        let columns = self.columns.iter().positions(|(own, _)| *own == input).collect();
        let members =
            |class: &Vec<Expression>| class.iter().filter(|key| self.inputs_of(key) == 1 << input).cloned().collect();
        Part { plan, rows, inputs: 1 << input, columns, keys: self.classes.iter().map(members).collect() }
    }

    fn column_in(&self, available: &[usize], column: usize) -> Result<Column> {
        let at = available
            .iter()
            .position(|own| *own == column)
            .ok_or_else(|| internal_datafusion_err!("a join lost a column"))?;
        Ok(Column::new(self.columns[column].1.name(), at))
    }

    /// Uses up the conditions that the two parts can decide. `classes` have the inputs that each class is in.
    fn join(&mut self, build: Part, probe: Part, rows: f64, classes: &[(f64, u64)]) -> Result<Part> {
        let (inputs, both) = (build.inputs | probe.inputs, [&build.columns[..], &probe.columns].concat());
        let (due, later): (Vec<_>, _) = std::mem::take(&mut self.conditions)
            .into_iter()
            .partition(|condition| self.inputs_of(condition) & !inputs == 0);
        self.conditions = later;
        let over =
            |expr: &Expression, available: &[usize]| renumbered(expr, |column| self.column_in(available, column));
        let (mut on, mut keys) = (Vec::new(), Vec::new());
        for ((left, right), (_, class_inputs)) in build.keys.iter().zip(&probe.keys).zip(classes) {
            let pairs = left
                .iter()
                .take(1)
                .cartesian_product(right)
                .chain(left.iter().skip(1).cartesian_product(right.iter().take(1)));
            for (a, b) in pairs {
                on.push((over(a, &build.columns)?, over(b, &probe.columns)?));
            }
            let members =
                if left.is_empty() || right.is_empty() { [&left[..], right].concat() } else { right[..1].to_vec() };
            keys.push(if class_inputs & !inputs == 0 { Vec::new() } else { members });
        }
        let rows = if due.is_empty() { rows } else { rows * CONDITION_SHARE };
        let filter = conjunction_opt(due).map(|condition| {
            let used = columns_of(&condition).sorted().collect_vec();
            let origin = |column: &usize| match self.column_in(&build.columns, *column) {
                Ok(found) => Ok(ColumnIndex { index: found.index(), side: JoinSide::Left }),
                Err(_) => {
                    Ok(ColumnIndex { index: self.column_in(&probe.columns, *column)?.index(), side: JoinSide::Right })
                }
            };
            let schema = Schema::new(used.iter().map(|column| self.columns[*column].1.clone()).collect_vec());
            Result::<_>::Ok(JoinFilter::new(
                over(&condition, &used)?,
                used.iter().map(origin).collect::<Result<_>>()?,
                Arc::new(schema),
            ))
        });
        let still_read = keys.iter().flatten().chain(&self.conditions).flat_map(columns_of);
        let needed: BTreeSet<_> = still_read.chain(self.output.iter().map(|(column, _)| *column)).collect();
        let kept = both.iter().positions(|column| needed.contains(column)).collect_vec();
        let columns = kept.iter().map(|at| both[*at]).collect();
        let join = HashJoinExecBuilder::new(build.plan, probe.plan, on, JoinType::Inner)
            .with_partition_mode(mode_for(build.rows));
        let plan = join.with_filter(filter.transpose()?).with_projection(Some(kept)).build_exec()?;
        Ok(Part { plan, rows: rows.max(1.0), inputs, columns, keys })
    }
}
