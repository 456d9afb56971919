//! What can be told about one `SELECT` from its text.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Ident, JoinConstraint, JoinOperator, Select, SelectItem, SetExpr, TableFactor,
    TableWithJoins, UnaryOperator, Value,
};
use itertools::Itertools;

use super::database::is_always_empty;
use super::plain_name;

/// As PostgreSQL names a column without an alias.
pub fn name_of(expr: &Expr) -> Ident {
    match expr {
        Expr::Identifier(name) => name.clone(),
        Expr::CompoundIdentifier(parts) if let Some(name) = parts.last() => name.clone(),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => name_of(expr),
        Expr::Function(call) => Ident::with_quote('"', plain_name(&call.name)),
        _ => Ident::with_quote('"', "?column?"),
    }
}

/// SQLite has only numbers for these.
pub fn is_boolean(expr: &Expr) -> bool {
    use BinaryOperator::*;
    match expr {
        Expr::Nested(inner) => is_boolean(inner),
        Expr::Value(literal) => matches!(literal.value, Value::Boolean(_)),
        Expr::Cast { data_type, .. } => data_type.to_string().to_lowercase().contains("bool"),
        Expr::BinaryOp { op, .. } => {
            matches!(op, And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | PGRegexMatch | PGRegexNotMatch)
        }
        Expr::Case { conditions, .. } => conditions.iter().any(|when| is_boolean(&when.result)),
        Expr::Function(call) => ["_is_", "has_"].iter().any(|part| plain_name(&call.name).contains(part)),
        Expr::UnaryOp { op, .. } => *op == UnaryOperator::Not,
        other => matches!(
            other,
            Expr::Exists { .. }
                | Expr::IsNull(_)
                | Expr::IsTrue(_)
                | Expr::IsNotTrue(_)
                | Expr::IsFalse(_)
                | Expr::IsNotFalse(_)
                | Expr::IsDistinctFrom(..)
                | Expr::IsNotDistinctFrom(..)
                | Expr::Between { .. }
                | Expr::ILike { .. }
                | Expr::AllOp { .. }
                | Expr::IsNotNull(_)
                | Expr::InList { .. }
                | Expr::InSubquery { .. }
                | Expr::AnyOp { .. }
                | Expr::Like { .. }
        ),
    }
}

/// Whether it gives a row even from none.
pub fn may_aggregate(select: &Select) -> bool {
    let is_aggregate =
        |text: String| ["count(", "sum(", "min(", "max(", "agg(", "bool_"].iter().any(|call| text.contains(call));
    let mut items = select.projection.iter().filter(|item| !item.to_string().contains("SELECT"));
    matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && items.any(|item| is_aggregate(item.to_string().to_lowercase()))
}

pub fn has_no_rows(body: &SetExpr) -> bool {
    matches!(body, SetExpr::Select(select) if select.from.is_empty() && select.selection == Some(Expr::value(Value::Boolean(false))))
}

/// Each table with its condition, and whether every row of the result has a row of it.
fn joined(from: &TableWithJoins) -> Option<Vec<(&TableFactor, Option<&Expr>, bool)>> {
    let rest = from.joins.iter().map(|join| {
        let (constraint, is_required) = match &join.join_operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) | JoinOperator::CrossJoin(on) => (on, true),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (on, false),
            _ => return None,
        };
        Some((&join.relation, if let JoinConstraint::On(on) = constraint { Some(on) } else { None }, is_required))
    });
    std::iter::once(Some((&from.relation, None, true))).chain(rest).collect()
}

fn needs_an_empty_table(from: &TableWithJoins) -> bool {
    joined(from).into_iter().flatten().filter(|(.., is_required)| *is_required).any(|(table, ..)| match table {
        TableFactor::Table { name, .. } => is_always_empty(&plain_name(name)),
        TableFactor::Derived { subquery, .. } => has_no_rows(&subquery.body),
        TableFactor::NestedJoin { table_with_joins, .. } => needs_an_empty_table(table_with_joins),
        _ => false,
    })
}

/// Leaves only the names of its columns, if it can have no rows. Tools keep their hardest SQL for keys and indexes.
pub fn prune(select: &mut Select) -> bool {
    let is_named = |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { .. });
    if !select.from.iter().any(needs_an_empty_table) || !select.projection.iter().all(is_named) {
        return false;
    }
    for item in &mut select.projection {
        if let SelectItem::ExprWithAlias { expr, .. } = item {
            *expr = Expr::value(Value::Null);
        }
    }
    (select.from, select.having, select.distinct) = Default::default();
    (select.selection, select.group_by) =
        (Some(Expr::value(Value::Boolean(false))), GroupByExpr::Expressions(Vec::new(), Vec::new()));
    true
}

/// A use of `pg_attribute`, as a query for the tables whose columns can reach the result.
pub struct ColumnReader {
    pub name: String,
    /// With one row for each table in place of `pg_attribute`.
    pub from: String,
    /// Leaving out any of them only lets more tables pass.
    pub conditions: Vec<String>,
}

impl ColumnReader {
    pub fn all_in(select: &Select) -> Vec<Self> {
        let tables = select.from.iter().map(joined).collect::<Option<Vec<_>>>().unwrap_or_default().concat();
        let named = |table: &TableFactor, wanted: &[&str]| match table {
            TableFactor::Table { name, alias, .. } if wanted.contains(&plain_name(name).as_str()) => {
                Some(alias.as_ref().map_or(name.to_string(), |alias| alias.name.to_string()))
            }
            _ => None,
        };
        let required = || tables.iter().filter(|(.., is_required)| *is_required);
        let reader = |(table, own_condition, _): &(&TableFactor, Option<&Expr>, bool)| {
            let name = named(table, &["pg_attribute"])?;
            let others = required()
                .filter(|(table, ..)| named(table, &["pg_class", "pg_namespace"]).is_some())
                .map(|(table, ..)| table.to_string());
            let from = others.chain([format!("(SELECT oid AS attrelid FROM pg_class) AS {name}")]).join(", ");
            let all = required().filter_map(|(_, on, _)| *on).chain(*own_condition).chain(&select.selection);
            // These may hold precisely because columns are missing.
            let is_safe = |text: &String| !text.contains("IS NULL") && !text.contains("SELECT");
            Some(Self {
                name,
                from,
                conditions: all.flat_map(conjuncts).map(|part| format!("({part})")).filter(is_safe).collect(),
            })
        };
        tables.iter().filter_map(reader).collect()
    }
}

fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match condition {
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => [conjuncts(left), conjuncts(right)].concat(),
        Expr::Nested(inner) => conjuncts(inner),
        other => vec![other],
    }
}
