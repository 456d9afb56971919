//! Rewrites a view's query so that it means here what it meant in its own engine. What is not known to is refused.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, CeilFloorKind, CharacterLength, DataType, DateTimeField, ExactNumberInfo,
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident, ObjectName,
    OrderByExpr, OrderByKind, OrderBySort, Query, SelectItem, SetExpr, Subscript, TableFactor, TrimWhereField,
    UnaryOperator, Value, VisitMut, VisitorMut, WindowType,
};
use lakemoor_catalog::{Dialect, View};
use lakemoor_core::{Error, Result};

use super::functions::{Meaning, meaning};
use crate::sql::template::{fill, plain_arguments};

pub(super) fn translate(query: &mut Query, view: &View) -> Result<()> {
    query.visit(&mut Translator { dialect: view.dialect, is_ansi: view.is_ansi }).break_value().map_or(Ok(()), Err)
}

struct Translator {
    dialect: Dialect,
    is_ansi: bool,
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

impl VisitorMut for Translator {
    type Break = Error;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(match query.order_by.as_mut().map(|order| &mut order.kind) {
            Some(OrderByKind::Expressions(keys)) => self.order(keys),
            Some(OrderByKind::All(_)) => Err(self.refusal("ORDER BY ALL")),
            None => Ok(()),
        })
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let (Dialect::Hive, TableFactor::Derived { subquery, .. }) = (self.dialect, &mut *factor) {
            name_as_hive_does(&mut subquery.body);
        }
        let is_plain = matches!(
            factor,
            TableFactor::Table { args: None, .. } | TableFactor::Derived { .. } | TableFactor::NestedJoin { .. }
        );
        flow(if is_plain { Ok(()) } else { Err(self.refusal(factor)) })
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(self.expr(expr).map(|translated| translated.into_iter().for_each(|translated| *expr = translated)))
    }
}

/// An expression without an alias is called `_c` and its position.
fn name_as_hive_does(query: &mut SetExpr) {
    match query {
        SetExpr::SetOperation { left, .. } => name_as_hive_does(left),
        SetExpr::Select(select) => {
            for (position, item) in select.projection.iter_mut().enumerate() {
                if let SelectItem::UnnamedExpr(expr) = item
                    && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                {
                    *item =
                        SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::new(format!("_c{position}")) };
                }
            }
        }
        _ => {}
    }
}

fn text_of(expr: &Expr) -> Option<&str> {
    let Expr::Value(literal) = expr else { return None };
    if let Value::SingleQuotedString(text) = &literal.value { Some(text) } else { None }
}

impl Translator {
    fn refusal(&self, what: impl std::fmt::Display) -> Error {
        let what: String = what.to_string().chars().take(120).collect();
        Error::unsupported(format!(
            "{what} may mean something else in {:?} than here, and is not supported in a view",
            self.dialect
        ))
        .hint("Query the view's tables directly.")
    }

    fn is_trino(&self) -> bool {
        self.dialect == Dialect::Trino
    }

    /// Trino puts NULLs last, as we do. To Spark they are least, and Hive changed its mind in version 4.
    fn order(&self, keys: &mut [OrderByExpr]) -> Result<()> {
        for key in keys.iter_mut().filter(|key| key.options.nulls_first.is_none() && !self.is_trino()) {
            if self.dialect == Dialect::Hive {
                return Err(self.refusal(format!("ORDER BY {key} without NULLS FIRST or NULLS LAST")));
            }
            key.options.nulls_first = Some(key.options.sort != Some(OrderBySort::Desc));
        }
        Ok(())
    }

    /// Its operands are already translated. `None` means that it stays.
    fn expr(&self, expr: &mut Expr) -> Result<Option<Expr>> {
        let with = |template: &str, operands: &[&Expr]| {
            fill(template, &operands.iter().copied().cloned().collect::<Vec<_>>()).map(Some)
        };
        match expr {
            Expr::Identifier(name)
                if name.quote_style.is_none()
                    && ["current_user", "current_schema", "current_catalog"].contains(&&*name.value.to_lowercase()) => {
            }
            Expr::Identifier(_)
            | Expr::CompoundIdentifier(_)
            | Expr::Nested(_)
            | Expr::Case { .. }
            | Expr::Between { .. }
            | Expr::InList { .. }
            | Expr::InSubquery { .. }
            | Expr::Exists { .. }
            | Expr::Subquery(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsTrue(_)
            | Expr::IsNotTrue(_)
            | Expr::IsDistinctFrom(..)
            | Expr::IsNotDistinctFrom(..)
            | Expr::IsFalse(_)
            | Expr::IsNotFalse(_)
            | Expr::Array(_)
            | Expr::Interval(_)
            | Expr::Position { .. }
            | Expr::GroupingSets(_)
            | Expr::Cube(_)
            | Expr::Rollup(_)
            | Expr::UnaryOp { op: UnaryOperator::Not | UnaryOperator::Minus | UnaryOperator::Plus, .. } => {
                return Ok(None);
            }
            Expr::Value(literal) => match &literal.value {
                Value::Number(digits, _) => return Ok(Some(Expr::value(Value::Number(digits.clone(), false)))),
                Value::SingleQuotedString(_) | Value::Boolean(_) | Value::Null => return Ok(None),
                _ => {}
            },
            Expr::TypedString(typed) => match (&typed.data_type, typed.value.clone().into_string().unwrap_or_default())
            {
                (DataType::Decimal(_), digits) if digits.contains('.') && digits.parse::<f64>().is_ok() => {
                    return Ok(Some(Expr::value(Value::Number(digits, false))));
                }
                // With a zone it would be another type.
                (DataType::Date | DataType::Timestamp(..), text)
                    if !text
                        .get(10..)
                        .unwrap_or_default()
                        .contains(|c: char| c.is_alphabetic() || "+-".contains(c)) =>
                {
                    return Ok(None);
                }
                _ => {}
            },
            Expr::BinaryOp { left, op, right } => {
                return self.operator(op)?.map_or(Ok(None), |template| with(template, &[left, right]));
            }
            // The backslash is an escape in Spark, and itself in Trino and here.
            Expr::Like { any: false, pattern, escape_char, .. }
            | Expr::ILike { any: false, pattern, escape_char, .. }
                if self.is_trino()
                    || escape_char.is_some()
                    || text_of(pattern).is_some_and(|pattern| !pattern.contains('\\')) =>
            {
                return Ok(None);
            }
            Expr::RLike { negated, expr, pattern, .. } => {
                return with(
                    if *negated { "NOT regexp_like($1, $2)" } else { "regexp_like($1, $2)" },
                    &[expr, pattern],
                );
            }
            Expr::Cast { kind, expr: value, data_type, format: None } => {
                if let Some(template) = self.cast(kind, data_type) {
                    return with(&template, &[value]);
                }
            }
            Expr::CompoundFieldAccess { root, access_chain } => return self.access(root, access_chain).map(Some),
            Expr::Extract { field, expr, .. } => {
                use DateTimeField::{Day, Hour, Minute, Month, Quarter, Week, Year};
                if matches!(field, Year | Quarter | Month | Week(None) | Day | Hour | Minute) {
                    return with(&format!("date_part('{field}', $1)"), &[expr]);
                }
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                return self.named("floor", &[expr]);
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                return self.named("ceil", &[expr]);
            }
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                return self
                    .named("substr", &[&**expr, from].into_iter().chain(substring_for.as_deref()).collect::<Vec<_>>());
            }
            Expr::Trim {
                expr,
                trim_where: None | Some(TrimWhereField::Both),
                trim_what: None,
                trim_characters: None,
            } => return self.named("trim", &[expr]),
            Expr::Function(call) => return self.call(call),
            _ => {}
        }
        Err(self.refusal(expr))
    }

    fn operator(&self, operator: &BinaryOperator) -> Result<Option<&'static str>> {
        use BinaryOperator::*;
        Ok(match operator {
            Modulo if self.is_trino() => Some("$1 % trino_divisor($2)"),
            Modulo if self.is_ansi => Some("$1 % view_nonzero($2)"),
            Divide if self.is_ansi => Some("spark_divide($1, view_nonzero($2))"),
            MyIntegerDivide if self.is_ansi => Some("CAST(trino_divide($1, $2) AS BIGINT)"),
            Plus | Minus | Multiply | Modulo | Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or => None,
            StringConcat if self.is_trino() => None,
            StringConcat => Some("view_text($1) || view_text($2)"),
            Divide if self.is_trino() => Some("trino_divide($1, $2)"),
            Divide => Some("spark_divide($1, $2)"),
            MyIntegerDivide => Some("CAST(trino_divide($1, nullif($2, 0)) AS BIGINT)"),
            Spaceship => Some("$1 IS NOT DISTINCT FROM $2"),
            other => return Err(self.refusal(format!("the operator {other}"))),
        })
    }

    fn cast(&self, kind: &CastKind, target: &DataType) -> Option<String> {
        let cast = if matches!(kind, CastKind::TryCast | CastKind::SafeCast) { "TRY_CAST" } else { "CAST" };
        let field = lakemoor_formats::parse_type(&target.to_string());
        Some(match target {
            DataType::Varchar(Some(CharacterLength::IntegerLength { length, .. })) if self.is_trino() => {
                format!("left(view_text($1), {length})")
            }
            DataType::Varchar(None) | DataType::String(None) => "view_text($1)".to_owned(),
            DataType::Decimal(ExactNumberInfo::None) => {
                format!("{cast}($1 AS DECIMAL({}, 0))", if self.is_trino() { 38 } else { 10 })
            }
            DataType::Timestamp(None, zone) if !zone.to_string().contains("WITH ") && !self.is_trino() => {
                format!("{cast}($1 AS TIMESTAMP)")
            }
            // Trino rounds to the millisecond.
            DataType::Timestamp(None | Some(3), zone) if zone.to_string().is_empty() => {
                format!("date_trunc('millisecond', {cast}($1 AS TIMESTAMP) + INTERVAL '500 microseconds')")
            }
            DataType::Timestamp(Some(6), zone) if zone.to_string().is_empty() => format!("{cast}($1 AS TIMESTAMP)"),
            _ => {
                let (kind, name) = (field.data_type(), lakemoor_planner::sql_type_name(field.data_type()));
                let value = match kind.is_integer() {
                    true if self.is_trino() => "view_rounded($1)",
                    true => "view_truncated($1)",
                    false if kind.is_numeric() => "view_number($1)",
                    false => "$1",
                };
                let is_plain = kind.is_numeric() || ["DATE", "BOOLEAN"].contains(&name.as_str());
                is_plain.then(|| format!("{cast}({value} AS {name})"))?
            }
        })
    }

    fn access(&self, root: &Expr, chain: &[AccessExpr]) -> Result<Expr> {
        chain.iter().try_fold(root.clone(), |value, access| match (access, value) {
            (AccessExpr::Dot(Expr::Identifier(part)), Expr::Identifier(first)) => {
                Ok(Expr::CompoundIdentifier(vec![first, part.clone()]))
            }
            (AccessExpr::Dot(Expr::Identifier(part)), Expr::CompoundIdentifier(parts)) => {
                Ok(Expr::CompoundIdentifier([&parts[..], std::slice::from_ref(part)].concat()))
            }
            (AccessExpr::Dot(Expr::Identifier(_)), value) => Ok(Expr::CompoundFieldAccess {
                root: Box::new(Expr::Nested(Box::new(value))),
                access_chain: vec![access.clone()],
            }),
            (AccessExpr::Subscript(Subscript::Index { index }), value) => fill(
                match (self.is_trino(), self.is_ansi) {
                    (true, _) => "trino_subscript($1, $2)",
                    (_, true) => "ansi_subscript($1, $2)",
                    _ => "spark_subscript($1, $2)",
                },
                &[value, index.clone()],
            ),
            _ => Err(self.refusal(format!("{root}{access}"))),
        })
    }

    /// For a function that has a syntax of its own.
    fn named(&self, name: &str, arguments: &[&Expr]) -> Result<Option<Expr>> {
        let Some(Meaning::Template(template)) = meaning(self.dialect, name, arguments.len()) else {
            return Err(self.refusal(name));
        };
        fill(template, &arguments.iter().copied().cloned().collect::<Vec<_>>()).map(Some)
    }

    fn call(&self, call: &mut Function) -> Result<Option<Expr>> {
        match &mut call.over {
            Some(WindowType::WindowSpec(window)) => self.order(&mut window.order_by)?,
            Some(WindowType::NamedWindow(name)) if !self.is_trino() => {
                return Err(self.refusal(format!("the named window {name}")));
            }
            _ => {}
        }
        // Trino and Hive write the names of functions in quotes.
        let name = crate::sql::name_parts(&call.name)?.join(".").to_lowercase();
        call.name = ObjectName::from(vec![Ident::new(&name)]);
        if let FunctionArguments::List(list) = &mut call.args {
            for clause in &mut list.clauses {
                let FunctionArgumentClause::OrderBy(keys) = clause else { continue };
                self.order(keys)?;
            }
            if let ("avg", [FunctionArg::Unnamed(FunctionArgExpr::Expr(value))]) = (name.as_str(), &mut list.args[..]) {
                *value = fill("view_averaged($1)", std::slice::from_ref(value))?;
                return Ok(None);
            }
        }
        let arguments = plain_arguments(call);
        let joined = |joint: &str, each: &str, from: usize, count: usize| {
            (from..=count).map(|number| each.replace('#', &number.to_string())).collect::<Vec<_>>().join(joint)
        };
        let template = match (name.as_str(), arguments.as_deref().unwrap_or_default()) {
            ("concat", all @ [_, ..]) => {
                joined(" || ", if self.is_trino() { "$#" } else { "view_text($#)" }, 1, all.len())
            }
            ("concat_ws", all @ [_, _, ..]) => format!("concat_ws({})", joined(", ", "view_text($#)", 1, all.len())),
            ("greatest" | "least", all @ [_, ..]) if self.is_trino() => {
                format!(
                    "CASE WHEN {} THEN {name}({}) END",
                    joined(" AND ", "$# IS NOT NULL", 1, all.len()),
                    joined(", ", "$#", 1, all.len())
                )
            }
            ("mod", [_, _]) if self.is_ansi => "$1 % view_nonzero($2)".to_owned(),
            ("element_at", [_, _]) if self.is_ansi => "ansi_element($1, $2)".to_owned(),
            ("round", [_, Expr::Value(_)]) => "view_unless_integer($1, round($1, $2))".to_owned(),
            ("regexp_replace", [_, _, replacement])
                if text_of(replacement).is_some_and(|text| !text.contains(['$', '\\'])) =>
            {
                "regexp_replace($1, $2, $3, 'g')".to_owned()
            }
            (_, all) => match meaning(self.dialect, &name, all.len()) {
                Some(Meaning::Alike) => return Ok(None),
                Some(Meaning::Template(template)) => template.to_owned(),
                None => return Err(self.refusal(format!("the function {name}"))),
            },
        };
        fill(&template, &arguments.unwrap_or_default()).map(Some)
    }
}
