//! Binds the names within expressions, and gives some literals their types.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, ObjectName, Query, Value, VisitMut, VisitorMut, WindowType,
};
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_planner::UUID_FUNCTION;

use super::{Binder, exact, scope, shown_name};
use crate::errors::position_of;
use crate::sql::{IS_DISTINCT, IS_NOT_DISTINCT};

const SESSION_FUNCTIONS: [&str; 2] = ["current_catalog", "current_schema"];

struct ExprVisitor<'b, 'a> {
    binder: &'b mut Binder<'a>,
    /// A subquery is bound as a whole, so the walk must pass over its inside.
    subquery_depth: usize,
}

impl VisitorMut for ExprVisitor<'_, '_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.subquery_depth += 1;
        let failure = (self.subquery_depth == 1).then(|| self.binder.bind_query(query).err()).flatten();
        failure.map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.subquery_depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let (0, Expr::CompoundFieldAccess { root, access_chain }) = (self.subquery_depth, expr) {
            separate_fields(root, access_chain);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let failure = (self.subquery_depth == 0).then(|| self.binder.bind_node(expr).err()).flatten();
        failure.map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }
}

/// In `t.c[1].f`, makes `t.c` one name and `f` a string, so that neither `c` nor `f` is bound as a column by itself.
fn separate_fields(root: &mut Expr, chain: &mut Vec<AccessExpr>) {
    if let Expr::Identifier(first) = root {
        let dotted = chain.iter().map_while(|access| {
            if let AccessExpr::Dot(Expr::Identifier(part)) = access { Some(part.clone()) } else { None }
        });
        let parts = std::iter::once(first.clone()).chain(dotted).collect_vec();
        if parts.len() > 1 {
            chain.drain(..parts.len() - 1);
            *root = Expr::CompoundIdentifier(parts);
        }
    }
    for access in chain {
        if let AccessExpr::Dot(Expr::Identifier(field)) = access {
            *access = AccessExpr::Dot(Expr::value(Value::SingleQuotedString(field.value.clone())));
        }
    }
}

fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(function)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// `1e3` is a double, and so is a number with more digits than a decimal holds.
fn type_of_number(text: &str) -> Option<DataType> {
    if text.contains(['e', 'E']) || text.trim_start_matches('0').chars().filter(char::is_ascii_digit).count() > 38 {
        return Some(DataType::Double(ExactNumberInfo::None));
    }
    // DataFusion would make it unsigned. The least BIGINT is written as the negation of the first of these.
    text.parse::<u64>().is_ok_and(|number| number > i64::MIN.unsigned_abs()).then_some(DataType::HugeInt)
}

impl Binder<'_> {
    pub(super) fn bind_exprs(&mut self, node: &mut impl VisitMut) -> Result<()> {
        node.visit(&mut ExprVisitor { binder: self, subquery_depth: 0 }).break_value().map_or(Ok(()), Err)
    }

    fn bind_node(&mut self, expr: &mut Expr) -> Result<()> {
        match expr {
            Expr::Identifier(name) => {
                if self.bind_column(name)? {
                    return Ok(());
                }
                match SESSION_FUNCTIONS
                    .iter()
                    .find(|function| name.quote_style.is_none() && name.value.eq_ignore_ascii_case(function))
                {
                    Some(function) => *expr = call(function, []),
                    None => self.note_unknown(std::slice::from_ref(name), None),
                }
            }
            Expr::CompoundIdentifier(parts) => self.bind_qualified(parts)?,
            Expr::BinaryOp { left, op: BinaryOperator::Custom(operator), right } => match operator.as_str() {
                IS_DISTINCT => *expr = Expr::IsDistinctFrom(left.clone(), right.clone()),
                IS_NOT_DISTINCT => *expr = Expr::IsNotDistinctFrom(left.clone(), right.clone()),
                _ => {}
            },
            Expr::Value(literal) => {
                if let Value::Number(text, _) = &literal.value
                    && let Some(data_type) = type_of_number(text)
                {
                    let text = Box::new(Expr::value(Value::SingleQuotedString(text.replace('_', ""))));
                    *expr = Expr::Cast { kind: CastKind::Cast, expr: text, data_type, array: false, format: None };
                }
            }
            Expr::Cast { data_type: DataType::Uuid, kind: CastKind::TryCast | CastKind::SafeCast, .. } => {
                return Err(Error::unsupported("TRY_CAST to UUID is not supported"));
            }
            Expr::Cast { data_type: DataType::Uuid, .. } => *expr = call(UUID_FUNCTION, [expr.clone()]),
            Expr::TypedString(typed) if typed.data_type == DataType::Uuid => {
                *expr = call(UUID_FUNCTION, [expr.clone()])
            }
            Expr::Function(Function { over: Some(WindowType::NamedWindow(window)), .. }) => {
                window.value = window.value.to_lowercase()
            }
            Expr::Function(Function { over: Some(WindowType::WindowSpec(spec)), .. }) if spec.window_name.is_some() => {
                return Err(
                    Error::unsupported("extending a named window is not supported").hint("Write the whole window out.")
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// The innermost scope that has the name decides, whatever its case.
    fn bind_column(&self, name: &mut Ident) -> Result<bool> {
        for (distance, scope) in self.scopes.iter().rev().enumerate() {
            if scope.respell(name, distance == 0)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Rewrites `[[catalog.]schema.]table.column[.field...]` and `column.field...` to `table.column[.field...]`.
    fn bind_qualified(&mut self, parts: &mut Vec<Ident>) -> Result<()> {
        let mut named_columns = None;
        for scope in self.scopes.iter().rev() {
            for length in (1..parts.len()).rev() {
                let Some(relation) = scope.relation(&parts[..length])? else { continue };
                if scope::respell(&mut parts[length], &relation.columns)? || relation.columns.is_empty() {
                    let qualifier = Ident { span: parts[0].span, ..exact(&relation.name) };
                    parts.splice(..length, [qualifier]);
                    return Ok(());
                }
                named_columns.get_or_insert_with(|| relation.columns.clone());
            }
            if scope.respell(&mut parts[0], false)? {
                if let Ok(relation) =
                    scope.relations.iter().filter(|relation| relation.columns.contains(&parts[0].value)).exactly_one()
                {
                    parts.insert(0, exact(&relation.name));
                }
                return Ok(());
            }
        }
        self.note_unknown(parts, named_columns);
        Ok(())
    }

    /// `named_columns` are those of the table that qualifies the name, if there is such a table.
    fn note_unknown(&mut self, parts: &[Ident], named_columns: Option<Vec<String>>) {
        if self.unknown_column.is_some() {
            return;
        }
        let (first, last) = (&parts[0], &parts[parts.len() - 1]);
        let error =
            Error::not_found(format!("column \"{}\" not found", parts.iter().map(|part| &part.value).join(".")))
                .at(position_of(first.span));
        let visible = || self.scopes.iter().rev();
        self.unknown_column = Some(if parts.len() > 1 && named_columns.is_none() {
            let tables = visible().flat_map(|scope| &scope.relations).map(|relation| &relation.name);
            error.suggest(&first.value, tables).hint(format!("No table in FROM is called \"{}\".", first.value))
        } else {
            let columns = named_columns.unwrap_or_else(|| {
                visible().flat_map(|scope| scope.columns().chain(&scope.outputs)).cloned().collect()
            });
            let listed = columns.iter().map(|column| shown_name(column)).unique().take(12).join(", ");
            error.suggest(&last.value, &columns).hint(if listed.is_empty() {
                "Text goes in single quotes.".into()
            } else {
                format!("The columns include: {listed}.")
            })
        });
    }
}
