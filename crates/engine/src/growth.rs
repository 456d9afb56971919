//! Refuses a short statement that planning would blow up. Planning does not yield, so nothing could stop it later.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow::{self, Continue};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{self, LogicalPlan};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, ObjectName, Query, Visit, Visitor};
use lakemoor_core::{Error, Result};

/// What planning may add to a statement's own number of terms.
const MAX_ADDED_TERMS: f64 = 1e6;
/// A long statement may grow by this factor besides.
const USUAL_GROWTH: f64 = 16.0;

fn too_large() -> Error {
    Error::invalid("the statement is too deep: with what it repeats written out, it has over a million terms")
        .hint("Nest it less deeply, or keep a part of it in a temporary table.")
}

#[derive(Default)]
struct Terms {
    written: f64,
    last_added: f64,
    /// For each query and expression around the present one, its terms so far.
    open: Vec<f64>,
    /// By the address of their query.
    cte_names: HashMap<*const Query, String>,
    ctes: HashMap<String, f64>,
}

fn is_condition(expr: &Expr) -> bool {
    use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus, StringConcat};
    match expr {
        Expr::Nested(inner) => is_condition(inner),
        Expr::BinaryOp { op, .. } => !matches!(op, Plus | Minus | Multiply | Divide | Modulo | StringConcat),
        other => matches!(other, Expr::Case { .. } | Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..)),
    }
}

/// With the copies that DataFusion makes of an expression's operands, or its repeated visits to them.
fn grown(expr: &Expr, terms: f64, last_operand: f64) -> f64 {
    match expr {
        Expr::Cube(sets) => terms * 2_f64.powf(sets.len() as f64),
        Expr::InList { list, .. } if list.len() <= 3 => terms * list.len().max(2) as f64,
        Expr::Cast { expr, .. } if is_condition(expr) => 2.0 * terms,
        Expr::Between { .. } | Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => 2.0 * terms,
        Expr::Function(call)
            if ["coalesce", "nvl", "ifnull"].contains(&call.name.to_string().to_lowercase().as_str()) =>
        {
            terms + (terms - last_operand).max(0.0)
        }
        _ => terms,
    }
}

impl Terms {
    fn add(&mut self, terms: f64) -> ControlFlow<Infallible> {
        self.last_added = terms;
        self.open.last_mut().into_iter().for_each(|outer| *outer += terms);
        Continue(())
    }

    fn enter(&mut self) -> ControlFlow<Infallible> {
        self.written += 1.0;
        self.open.push(1.0);
        Continue(())
    }
}

impl Visitor for Terms {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.cte_names.extend(ctes.map(|cte| (&raw const *cte.query, cte.alias.name.value.clone())));
        self.enter()
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        let terms = self.open.pop().unwrap_or_default();
        self.ctes.extend(self.cte_names.remove(&(query as *const Query)).map(|name| (name, terms)));
        self.add(terms)
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<Infallible> {
        let cte = name.0.last().and_then(|part| self.ctes.get(&part.as_ident()?.value));
        self.add(cte.copied().unwrap_or(1.0))
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<Infallible> {
        self.enter()
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        let terms = self.open.pop().unwrap_or_default();
        self.add(grown(expr, terms, self.last_added))
    }
}

/// `query` is bound.
pub(crate) fn check_query(query: &Query) -> Result<()> {
    let mut terms = Terms { open: vec![0.0], ..Terms::default() };
    let Continue(()) = query.visit(&mut terms);
    if terms.open[0] <= MAX_ADDED_TERMS + USUAL_GROWTH * terms.written { Ok(()) } else { Err(too_large()) }
}

/// A filter moves down to the tables, and takes each computed column's definition with it.
pub(crate) fn check_filters(plan: &LogicalPlan) -> Result<()> {
    column_terms(plan).map(drop)
}

/// By name, the computed columns that `plan` passes up, with the terms of their definitions.
fn column_terms(plan: &LogicalPlan) -> Result<HashMap<String, f64>> {
    let mut below = HashMap::<String, f64>::new();
    for input in plan.inputs() {
        for (name, terms) in column_terms(input)? {
            below.entry(name).and_modify(|most| *most = most.max(terms)).or_insert(terms);
        }
    }
    // Its own terms, and those that its columns add.
    let terms_of = |expr: &logical_expr::Expr| {
        let (mut own, mut added) = (0.0, 0.0);
        let _ = expr.apply(|part| {
            own += 1.0;
            added += part.try_as_col().and_then(|column| below.get(&column.name)).unwrap_or(&0.0);
            Ok(TreeNodeRecursion::Continue)
        });
        (own, added)
    };
    let filter = match plan {
        LogicalPlan::Projection(projection) => {
            let columns = projection.schema.fields().iter().zip(projection.expr.iter().map(terms_of));
            return Ok(columns.map(|(field, (own, added))| (field.name().clone(), own + added - 1.0)).collect());
        }
        LogicalPlan::Filter(filter) => Some(&filter.predicate),
        LogicalPlan::Join(join) => join.filter.as_ref(),
        _ => None,
    };
    if filter.is_some_and(|filter| terms_of(filter).1 > MAX_ADDED_TERMS) { Err(too_large()) } else { Ok(below) }
}
