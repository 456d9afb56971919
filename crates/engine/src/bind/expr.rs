//! Binds the names within expressions, and gives some literals their types.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, CastKind, DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, ObjectName, Query, Value, Values, VisitMut, VisitorMut, WindowType,
};
use itertools::Itertools;
use lakemoor_core::{Error, Result, names};
use lakemoor_planner::{CAST_MARKER, UUID_FUNCTION};

use super::{Binder, exact, functions, scope, shown_name};
use crate::errors::position_of;

/// Each is also a function.
const DATE_PARTS: [&str; 7] = ["year", "quarter", "month", "week", "day", "hour", "minute"];
const SESSION_FUNCTIONS: [&str; 4] = ["current_catalog", "current_schema", "current_user", "session_user"];

struct ExprVisitor<'b, 'a> {
    binder: &'b mut Binder<'a>,
    /// A subquery is bound as a whole, so the walk must pass over its inside.
    subquery_depth: usize,
    aggregate_depth: usize,
    /// Those of the lambdas around the expression. They hide columns.
    parameters: Vec<Ident>,
}

impl ExprVisitor<'_, '_> {
    fn is_aggregate(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Function(call) if call.over.is_none() && functions::is_aggregate(call, |name| self.binder.aggregates.contains_key(name)))
    }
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
        self.aggregate_depth += usize::from(self.is_aggregate(expr));
        if self.subquery_depth == 0 {
            functions::bind_arrow(expr);
            match expr {
                Expr::CompoundFieldAccess { root, access_chain } => separate_fields(root, access_chain),
                Expr::Function(function) => self.parameters.extend(functions::find_lambda(function)),
                _ => {}
            }
            functions::bind_operator(expr);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.aggregate_depth -= usize::from(self.is_aggregate(expr));
        let first = match expr {
            Expr::Lambda(_) if self.subquery_depth == 0 => self.parameters.pop().and(None),
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(parts) => parts.first_mut(),
            _ => None,
        };
        if let Some(name) = first
            && let Some(parameter) =
                self.parameters.iter().rfind(|own| names::same_ignoring_case(&own.value, &name.value))
        {
            *name = parameter.clone();
            return ControlFlow::Continue(());
        }
        let failure =
            (self.subquery_depth == 0).then(|| self.binder.bind_node(expr, self.aggregate_depth > 0).err()).flatten();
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
            *access = AccessExpr::Dot(text(&field.value));
        }
    }
}

pub(super) fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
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

fn bind_call(function: &mut Function) -> Result<()> {
    match &mut function.over {
        Some(WindowType::NamedWindow(window)) => window.value = window.value.to_lowercase(),
        Some(WindowType::WindowSpec(spec)) if spec.window_name.is_some() => {
            return Err(
                Error::unsupported("extending a named window is not supported").hint("Write the whole window out.")
            );
        }
        _ => {}
    }
    let FunctionArguments::List(list) = &mut function.args else { return Ok(()) };
    for argument in &mut list.args {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument
            && let Expr::Cast { expr, data_type, .. } = &*argument
            && !matches!(**expr, Expr::Value(_))
        {
            *argument = call(CAST_MARKER, [argument.clone(), text(data_type)]);
        }
    }
    let name = function.name.to_string().to_lowercase();
    if DATE_PARTS.contains(&name.as_str()) {
        list.args.insert(0, FunctionArg::Unnamed(FunctionArgExpr::Expr(text(name))));
        function.name = ObjectName::from(vec![Ident::new("date_part")]);
    }
    Ok(())
}

/// It must have the same value each time, and be short: aliases of aliases double in size at each step.
fn can_be_repeated(expr: &Expr) -> bool {
    const MAX_BYTES: usize = 4096;
    let text = expr.to_string().to_lowercase();
    text.len() <= MAX_BYTES && !["random(", "rand(", "uuid()"].iter().any(|call| text.contains(call))
}

fn text(value: impl ToString) -> Expr {
    Expr::value(Value::SingleQuotedString(value.to_string()))
}

fn cast(value: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(value), data_type, format: None }
}

/// In a column of `VALUES` that has a double, DataFusion would turn it into a decimal to match the other numbers.
pub(super) fn align_numbers(values: &mut Values) {
    let is_double = |cell: &Expr| match cell {
        Expr::UnaryOp { expr, .. } => matches!(**expr, Expr::Cast { data_type: DataType::Double(_), .. }),
        cell => matches!(
            cell,
            Expr::Cast { data_type: DataType::Double(_) | DataType::DoublePrecision | DataType::Float8, .. }
        ),
    };
    for column in 0..values.rows.first().map_or(0, |row| row.len()) {
        if values.rows.iter().any(|row| row.get(column).is_some_and(is_double)) {
            for cell in values.rows.iter_mut().filter_map(|row| row.get_mut(column)).filter(|cell| !is_double(cell)) {
                *cell = cast(cell.clone(), DataType::DoublePrecision);
            }
        }
    }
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
        node.visit(&mut ExprVisitor { binder: self, subquery_depth: 0, aggregate_depth: 0, parameters: Vec::new() })
            .break_value()
            .map_or(Ok(()), Err)
    }

    fn bind_node(&mut self, expr: &mut Expr, in_aggregate: bool) -> Result<()> {
        match expr {
            Expr::Identifier(name) => {
                if let Some(bound) = self.bind_column(name, in_aggregate)? {
                    *expr = bound;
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
            Expr::Value(literal) => {
                if let Value::Number(digits, _) = &literal.value
                    && let Some(data_type) = type_of_number(digits)
                {
                    *expr = cast(text(digits.replace('_', "")), data_type);
                }
            }
            // PostgreSQL's drivers write bytes like this.
            Expr::Cast { data_type: DataType::Bytea, expr: operand, .. }
                if let Expr::Value(literal) = &**operand
                    && let Value::SingleQuotedString(spelled) = &literal.value
                    && let Some(digits) = spelled.strip_prefix("\\x") =>
            {
                *expr = Expr::value(Value::HexStringLiteral(digits.to_owned()))
            }
            Expr::Cast { data_type: DataType::Uuid, kind: CastKind::TryCast | CastKind::SafeCast, .. } => {
                return Err(Error::unsupported("TRY_CAST to UUID is not supported"));
            }
            Expr::Cast { data_type: DataType::Uuid, .. } => *expr = call(UUID_FUNCTION, [expr.clone()]),
            Expr::TypedString(typed) if typed.data_type == DataType::Uuid => {
                *expr = call(UUID_FUNCTION, [expr.clone()])
            }
            Expr::AtTimeZone { timestamp, time_zone } => {
                *expr = call("timezone", [*time_zone.clone(), *timestamp.clone()])
            }
            Expr::Function(function) => match functions::respell(function)? {
                Some(meaning) => *expr = meaning,
                None => bind_call(function)?,
            },
            _ => {}
        }
        Ok(())
    }

    /// The innermost scope that has the name decides, whatever its case.
    fn bind_column(&self, name: &mut Ident, in_aggregate: bool) -> Result<Option<Expr>> {
        for (distance, scope) in self.scopes.iter().rev().enumerate() {
            let is_output = |name: &Ident| distance == 0 && scope.outputs.contains(&name.value);
            match scope.column(name) {
                // With its table in front, DataFusion cannot take it for a result column of the same name.
                Ok(Some(column)) if column.is_merged || ((scope.is_ungrouped || in_aggregate) && is_output(name)) => {
                    return Ok(Some(column.value.clone()));
                }
                // The rest of the select list, and WHERE, may use an alias.
                Ok(None) if distance == 0 && scope.outputs.is_empty() => {
                    let aliased = names::find("column", &name.value, &scope.computed, |(_, alias)| alias)?;
                    if let Some((value, _)) = aliased.filter(|(value, _)| can_be_repeated(value)) {
                        return Ok(Some(Expr::Nested(Box::new(value.clone()))));
                    }
                }
                Ok(None) if distance > 0 || !scope::respell(name, &scope.outputs)? => {}
                Err(error) if !is_output(name) => return Err(error),
                _ => return Ok(Some(Expr::Identifier(name.clone()))),
            }
        }
        Ok(None)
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
            if let Some(column) = scope.column(&mut parts[0])? {
                if let Expr::CompoundIdentifier(qualified) = &column.value {
                    parts.splice(..1, qualified.iter().cloned());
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
