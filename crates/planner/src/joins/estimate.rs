//! How many rows a plan gives, from its tables' row counts, bounds, distinct counts and samples.
//! An estimate never decides an answer.

use arrow::datatypes::DataType;
use datafusion::common::{JoinSide, JoinType, ScalarValue, Statistics};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{conjunction, split_conjunction};
use datafusion::physical_plan::StatisticsArgs;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;
use lakemoor_scan::ScanExec;

use crate::shared::SharedExec;
use crate::{Expression, Plan};

const UNKNOWN_ROWS: f64 = 1000.0;
/// What passes a filter of which nothing is known, a pattern, and at least an equality on text.
const UNKNOWN_SHARE: f64 = 0.4;
const PATTERN_SHARE: f64 = 0.1;
const EQUAL_TEXT_SHARE: f64 = 0.04;

/// What is known of a column in its table, before any filter.
#[derive(Clone, Copy, Debug)]
pub struct Values {
    /// At most this many are distinct, where that is known, and else a guess on the low side, which makes a join look large.
    pub distinct: f64,
    is_guess: bool,
    /// How many values a filter on the table leaves it, where that names them.
    named: Option<f64>,
    range: Option<(f64, f64)>,
}

#[derive(Clone, Debug)]
pub struct Estimate {
    pub rows: f64,
    /// Before any filter or join has narrowed it.
    pub unfiltered_rows: f64,
    pub columns: Vec<Values>,
}

fn number(value: &ScalarValue) -> Option<f64> {
    let through = if value.data_type().is_temporal() { value.cast_to(&DataType::Int64).ok()? } else { value.clone() };
    match through.data_type().is_numeric().then(|| through.cast_to(&DataType::Float64))? {
        Ok(ScalarValue::Float64(number)) => number.filter(|number| number.is_finite()),
        _ => None,
    }
}

/// The column of `column = constant` or `column IN (constants)`, and how many constants there are.
fn named_values(condition: &Expression) -> Option<(usize, usize)> {
    let (column, constants) = match condition.downcast_ref::<BinaryExpr>().filter(|binary| *binary.op() == Operator::Eq)
    {
        Some(equality) => (equality.left(), std::slice::from_ref(equality.right())),
        None => condition
            .downcast_ref::<InListExpr>()
            .filter(|list| !list.negated())
            .map(|list| (list.expr(), list.list()))?,
    };
    constants
        .iter()
        .all(|constant| constant.is::<Literal>())
        .then_some((column.downcast_ref::<Column>()?.index(), constants.len()))
}

impl Values {
    fn unknown(rows: f64) -> Self {
        Self { distinct: rows.sqrt().max(25.0).min(rows).max(1.0), is_guess: true, named: None, range: None }
    }

    /// How many distinct values `rows` rows can have.
    pub fn at_most(&self, rows: f64) -> f64 {
        self.named.unwrap_or(if self.is_guess { rows } else { self.distinct }).min(rows)
    }
}

impl Estimate {
    pub fn of_tree(plan: &Plan) -> Self {
        Self::of(plan, &plan.children().into_iter().map(Self::of_tree).collect_vec())
    }

    /// `inputs` are those of its children.
    pub fn of(plan: &Plan, inputs: &[Self]) -> Self {
        let width = plan.schema().fields().len();
        let mut estimate = match inputs {
            _ if let Some(shared) = plan.downcast_ref::<SharedExec>() => shared.estimate().clone(),
            [] if let Some(scan) = plan.downcast_ref::<ScanExec>() => Self::of_scan(scan),
            [] => Self::of_table(plan),
            [left, right] if let Some(join) = plan.downcast_ref::<HashJoinExec>() => Self::of_join(join, left, right),
            [input] if let Some(filter) = plan.downcast_ref::<FilterExec>() => {
                let kept = filter.projection().as_ref().map(|kept| kept.iter().map(|at| input.columns[*at]).collect());
                let is_counted =
                    filter.input().downcast_ref::<ScanExec>().is_some_and(|scan| !scan.conditions().is_empty());
                Self {
                    rows: input.rows * if is_counted { 1.0 } else { input.share(filter.predicate()) },
                    columns: kept.unwrap_or(input.columns.clone()),
                    ..*input
                }
            }
            [input] if let Some(projection) = plan.downcast_ref::<ProjectionExec>() => {
                Self { columns: projection.expr().iter().map(|item| input.values(&item.expr)).collect(), ..*input }
            }
            [input] if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() => {
                let columns = aggregate.group_expr().expr().iter().map(|(key, _)| input.values(key)).collect_vec();
                let groups: f64 = columns.iter().map(|values| values.distinct).product();
                Self { rows: groups.min(input.rows), unfiltered_rows: groups.min(input.unfiltered_rows), columns }
            }
            [first, ..] if plan.is::<UnionExec>() => {
                let sum = |of: fn(&Self) -> f64| inputs.iter().map(of).sum();
                Self {
                    rows: sum(|input| input.rows),
                    unfiltered_rows: sum(|input| input.unfiltered_rows),
                    ..first.clone()
                }
            }
            // Sorts, limits and windows pass their input's columns on first, and so does a join of another kind.
            _ => inputs.iter().max_by(|a, b| a.rows.total_cmp(&b.rows)).map_or_else(
                || Self::of_table(plan),
                |largest| Self { columns: inputs.iter().flat_map(|input| input.columns.clone()).collect(), ..*largest },
            ),
        };
        estimate.rows = estimate.rows.min(plan.fetch().map_or(f64::MAX, |most| most as f64)).max(1.0);
        estimate.columns.resize(width, Values::unknown(estimate.rows));
        estimate
    }

    fn of_table(plan: &Plan) -> Self {
        let statistics = StatisticsContext::new().compute(&**plan, &StatisticsArgs::new()).ok();
        let schema = plan.schema();
        let types = schema.fields().iter().map(|field| field.data_type());
        Self::of_statistics(&statistics.unwrap_or_else(|| Statistics::new_unknown(&schema).into()), types, |_| true)
    }

    fn of_statistics<'a>(
        known: &Statistics,
        types: impl Iterator<Item = &'a DataType>,
        is_used: impl Fn(usize) -> bool,
    ) -> Self {
        let rows = known.num_rows.get_value().map_or(UNKNOWN_ROWS, |rows| (*rows as f64).max(1.0));
        let columns = known.column_statistics.iter().zip(types).enumerate().map(|(at, (column, data_type))| {
            if !is_used(at) {
                return Values::unknown(rows);
            }
            let range =
                column.min_value.get_value().and_then(number).zip(column.max_value.get_value().and_then(number));
            let is_whole = data_type.is_integer() || *data_type == DataType::Date32;
            let in_range = is_whole.then(|| range.map_or(rows, |(least, greatest)| greatest - least + 1.0));
            let counted = column.distinct_count.get_value().map(|count| *count as f64);
            match counted.into_iter().chain(in_range).reduce(f64::min) {
                Some(distinct) => Values { distinct: distinct.clamp(1.0, rows), is_guess: false, named: None, range },
                None => Values { range, ..Values::unknown(rows) },
            }
        });
        Self { rows, unfiltered_rows: rows, columns: columns.collect() }
    }

    /// It counts the conditions on the table, even while a filter above still applies them.
    fn of_scan(scan: &ScanExec) -> Self {
        let ((columns, statistics), sample) = (scan.table(), scan.sample());
        let used = scan
            .conditions()
            .iter()
            .flat_map(super::graph::columns_of)
            .chain(scan.positions().iter().copied())
            .collect_vec();
        let mut table = Self::of_statistics(statistics, columns.iter().map(|column| column.field.data_type()), |at| {
            used.contains(&at)
        });
        for (at, sampled) in sample.iter().flat_map(|sample| &sample.columns) {
            let (distinct, rows) = (sampled.distinct as f64, sampled.rows as f64);
            // Values that repeat much within one row group are likely to be all there are.
            let distinct = if distinct * 8.0 < rows { distinct } else { distinct * table.rows / rows };
            if table.columns[*at].is_guess {
                table.columns[*at] =
                    Values { distinct: distinct.clamp(1.0, table.rows), is_guess: false, ..table.columns[*at] };
            }
        }
        for (at, count) in scan.conditions().iter().filter_map(named_values) {
            table.columns[at].named = Some(count as f64);
        }
        let guess = if scan.conditions().is_empty() {
            1.0
        } else {
            table.share(&conjunction(scan.conditions().iter().cloned()))
        };
        let share = match sample.and_then(|sample| Some((sample.tested?, 1.0 - sample.pruned_share))) {
            Some(((tested, 0), live)) => guess.min(0.5 * live / tested.max(1) as f64),
            Some(((tested, passed), live)) => live * passed as f64 / tested as f64,
            None => guess,
        };
        Self {
            rows: table.rows * share,
            columns: scan.positions().iter().map(|at| table.columns[*at]).collect(),
            ..table
        }
    }

    pub fn of_join(join: &HashJoinExec, left: &Self, right: &Self) -> Self {
        let domains = join.on.iter().map(|(a, b)| left.values(a).distinct.min(right.values(b).distinct)).collect_vec();
        let domain = joint_domain(domains.into_iter(), left.unfiltered_rows.min(right.unfiltered_rows));
        let matched = |own: &Self, other: &Self| own.rows * (other.rows / domain).min(1.0);
        let pairs = left.rows * right.rows / domain;
        let (rows, largest) = match join.join_type {
            JoinType::Inner => (pairs, if left.unfiltered_rows > right.unfiltered_rows { left } else { right }),
            JoinType::Left => (pairs.max(left.rows), left),
            JoinType::Right => (pairs.max(right.rows), right),
            JoinType::Full => (pairs.max(left.rows + right.rows), left),
            JoinType::LeftSemi => (matched(left, right), left),
            JoinType::RightSemi => (matched(right, left), right),
            JoinType::LeftAnti | JoinType::LeftMark => (left.rows, left),
            JoinType::RightAnti | JoinType::RightMark => (right.rows, right),
        };
        let (_, origins) = build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type);
        let values = |at: usize| match origins[at].side {
            JoinSide::Left => left.columns[origins[at].index],
            JoinSide::Right => right.columns[origins[at].index],
            JoinSide::None => Values::unknown(2.0),
        };
        let columns = join.projection.as_ref().map_or_else(|| (0..origins.len()).collect(), |kept| kept.to_vec());
        Self {
            rows,
            unfiltered_rows: largest.unfiltered_rows.max(rows),
            columns: columns.into_iter().map(values).collect(),
        }
    }

    pub fn values(&self, expr: &Expression) -> Values {
        let inner = expr.downcast_ref::<CastExpr>().map_or(expr, CastExpr::expr);
        let known = inner.downcast_ref::<Column>().and_then(|column| self.columns.get(column.index()));
        known.copied().unwrap_or(Values::unknown(self.unfiltered_rows))
    }

    /// The share of the rows that pass.
    fn share(&self, filter: &Expression) -> f64 {
        let (mut share, mut ranges) = (1.0, Vec::<(&Expression, f64)>::new());
        for part in split_conjunction(filter) {
            match self.share_below_or_above(part) {
                Some((column, own)) => match ranges.iter_mut().find(|(other, _)| *other == column) {
                    // The two ends of one range are not independent.
                    Some((_, known)) => *known = (*known + own - 1.0).max(known.min(own) / 1000.0),
                    None => ranges.push((column, own)),
                },
                None => share *= self.share_of_part(part),
            }
        }
        ranges.iter().map(|(_, own)| own).product::<f64>() * share
    }

    fn share_below_or_above<'a>(&self, part: &'a Expression) -> Option<(&'a Expression, f64)> {
        let comparison = part.downcast_ref::<BinaryExpr>()?;
        let (values, bound) =
            (self.values(comparison.left()), number(comparison.right().downcast_ref::<Literal>()?.value())?);
        let (least, greatest) = values.range.filter(|(least, greatest)| least < greatest)?;
        let (below, one_value) = (((bound - least) / (greatest - least)).clamp(0.0, 1.0), 0.5 / values.distinct);
        let share = match comparison.op() {
            Operator::Lt | Operator::LtEq => below,
            Operator::Gt | Operator::GtEq => 1.0 - below,
            _ => return None,
        };
        Some((comparison.left(), (share + one_value).min(1.0)))
    }

    fn share_of_part(&self, part: &Expression) -> f64 {
        let equal = |column: &Expression| match self.values(column) {
            Values { distinct, is_guess: true, .. } => (1.0 / distinct).max(EQUAL_TEXT_SHARE),
            Values { distinct, .. } => 1.0 / distinct,
        };
        let unless = |is_negated: bool, share: f64| if is_negated { (1.0 - share).max(0.5) } else { share.min(1.0) };
        if let Some(binary) = part.downcast_ref::<BinaryExpr>() {
            match binary.op() {
                Operator::Or => (self.share(binary.left()) + self.share(binary.right())).min(1.0),
                Operator::Eq | Operator::NotEq => unless(*binary.op() == Operator::NotEq, equal(binary.left())),
                _ => UNKNOWN_SHARE,
            }
        } else if let Some(list) = part.downcast_ref::<InListExpr>() {
            unless(list.negated(), equal(list.expr()) * list.list().len() as f64)
        } else if let Some(like) = part.downcast_ref::<LikeExpr>() {
            unless(like.negated(), PATTERN_SHARE)
        } else if let Some(not) = part.downcast_ref::<NotExpr>() {
            unless(true, self.share(not.arg()))
        } else if part.is::<IsNullExpr>() || part.is::<IsNotNullExpr>() {
            unless(part.is::<IsNotNullExpr>(), PATTERN_SHARE)
        } else {
            UNKNOWN_SHARE
        }
    }
}

/// How many values several keys have together. Most joins follow a key of one table, which cannot have more than its rows.
pub fn joint_domain(domains: impl Iterator<Item = f64> + Clone, rows_of_a_table_with_all: f64) -> f64 {
    let largest = domains.clone().fold(1.0, f64::max);
    domains.product::<f64>().min(rows_of_a_table_with_all).max(largest)
}
