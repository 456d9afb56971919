//! From PostgreSQL's dialect to SQLite's. What is not known here passes unchanged, and SQLite refuses it by name.

use std::ops::ControlFlow::{self, Continue};

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArguments, Ident, ObjectName, OrderBy, OrderByKind,
    OrderBySort, Query, Select, SelectItem, SetExpr, Subscript, TableAlias, TableFactor, Value, VisitMut, VisitorMut,
};
use itertools::Itertools;

use super::select::{self, ColumnReader};
use super::{functions, plain_name};
use crate::postgres::parameters::array_items;

#[derive(Default)]
pub struct Translation {
    pub sql: String,
    /// The values of `:s0`, `:s1` and so on. As parameters, strings need no escaping.
    pub strings: Vec<String>,
    /// The positions of the result's columns that are.
    pub booleans: Vec<usize>,
    /// Empty if every table's columns may be needed.
    pub column_readers: Vec<ColumnReader>,
    /// For each open `SELECT`: whether it may be pruned, and the counts of readers and of uses before it.
    open: Vec<(bool, usize, usize)>,
    /// Of `pg_attribute`.
    uses: usize,
}

/// An identifier without quotes is printed as it is.
fn raw(sql: impl Into<String>) -> Ident {
    Ident::new(sql)
}

impl Translation {
    pub fn of(mut query: Query) -> Self {
        let mut translation = Self::default();
        if let SetExpr::Select(select) = &*query.body {
            let items = select.projection.iter().map_while(|item| match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
                _ => None,
            });
            translation.booleans = items.positions(select::is_boolean).collect();
        }
        let Continue(()) = query.visit(&mut translation);
        if translation.column_readers.len() < translation.uses {
            translation.column_readers.clear();
        }
        Self { sql: query.to_string(), ..translation }
    }

    pub fn reads_columns(&self) -> bool {
        // Only columns have comments, and a table's own would have the number 0.
        let asks_for_comments =
            self.sql.contains("pg_description") && self.sql.contains("objsubid") && !self.sql.contains("objsubid = 0");
        self.uses > 0 || self.sql.contains("pg_attrdef") || asks_for_comments
    }

    fn string(&mut self, text: String) -> String {
        self.strings.push(text);
        format!(":s{}", self.strings.len() - 1)
    }

    fn string_in(&self, expr: &Expr) -> Option<&String> {
        self.strings.get(expr.to_string().strip_prefix(":s")?.parse::<usize>().ok()?)
    }

    /// An array may be written as text, as in `'{r,v}'`.
    fn array(&mut self, expr: &Expr) -> String {
        let items = self.string_in(expr).and_then(|text| array_items(text));
        items.map_or_else(|| expr.to_string(), |items| self.string(serde_json::Value::from(items).to_string()))
    }

    fn cast(&mut self, operand: &Expr, type_name: &str) -> Option<String> {
        let is_written = self.string_in(operand).is_some() || operand.to_string().starts_with("CAST(:s");
        Some(match type_name.trim_start_matches("pg_catalog.").trim_matches('"').split('(').next()? {
            array if array.ends_with("[]") => self.array(operand),
            kind @ ("regclass" | "regtype" | "regnamespace") if is_written => {
                call(&format!("to_{kind}"), &[operand.to_string()])
            }
            "regtype" => format!("format_type({operand})"),
            kind @ ("regclass" | "regnamespace") => call(&format!("{kind}_name"), &[operand.to_string()]),
            "regproc" => format!("replace({operand}, 'pg_catalog.', '')"),
            "text" | "name" | "varchar" | "char" | "character varying" | "bpchar" => format!("CAST({operand} AS TEXT)"),
            // SQLite would make 0 of other text.
            "oid" | "int" | "int2" | "int4" | "int8" | "integer" | "smallint" | "bigint"
                if self.string_in(operand).is_none_or(|text| text.trim().parse::<i64>().is_ok()) =>
            {
                format!("CAST({operand} AS INTEGER)")
            }
            "bool" | "boolean" => format!("(lower({operand}) IN ('1', 't', 'true', 'on'))"),
            // SQLite would take an unknown type for a number.
            other => format!("\"cast to {}\"({operand})", other.replace('"', "")),
        })
    }

    /// Its children are translated already.
    fn expression(&mut self, expr: &mut Expr) -> Option<String> {
        use BinaryOperator::*;
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        Some(match expr {
            Expr::Value(literal) => match &mut literal.value {
                Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) => {
                    self.string(std::mem::take(text))
                }
                _ => return None,
            },
            Expr::Identifier(name)
                if name.quote_style.is_none()
                    && ["current_schema", "current_role"].contains(&name.value.to_lowercase().as_str()) =>
            {
                call(&name.value.to_lowercase(), &[])
            }
            Expr::CompoundIdentifier(parts) if parts.len() > 2 && parts[0].value == "pg_catalog" => {
                parts[1..].iter().join(".")
            }
            Expr::Collate { expr, .. } => expr.to_string(),
            Expr::Cast { expr, data_type, .. } => self.cast(expr, &data_type.to_string().to_lowercase())?,
            Expr::Array(array) => format!("json_array({})", array.elem.iter().join(", ")),
            Expr::CompoundFieldAccess { root, access_chain } => match &access_chain[..] {
                [AccessExpr::Subscript(Subscript::Index { index })] => {
                    format!("json_extract({root}, '$[' || ({index} - 1) || ']')")
                }
                _ => return None,
            },
            Expr::AnyOp { left, compare_op: Eq, right, .. } => self.membership(left, "", right),
            Expr::AllOp { left, compare_op: NotEq, right } => self.membership(left, "NOT ", right),
            Expr::Like { negated, expr, pattern, escape_char: None, .. } => {
                format!("({expr} {}LIKE {pattern} ESCAPE '\\')", not(negated))
            }
            Expr::ILike { negated, expr, pattern, escape_char: None, .. } => {
                format!("(lower({expr}) {}LIKE lower({pattern}) ESCAPE '\\')", not(negated))
            }
            Expr::BinaryOp { op: And | Or, .. } => return None,
            Expr::BinaryOp { left, op, right } => {
                let operator =
                    if let PGCustomBinaryOperator(parts) = op { parts.last()?.clone() } else { op.to_string() };
                let negated = not(&operator.starts_with('!'));
                match operator.trim_start_matches('!') {
                    "~" => format!("({negated}matches({left}, {right}))"),
                    "~*" => format!("({negated}matches({left}, '(?i)' || {right}))"),
                    // The two rank their operators differently.
                    _ => format!("({left} {operator} {right})"),
                }
            }
            Expr::Substring { expr, substring_from: Some(start), substring_for, .. } => {
                format!("substr({})", [&*expr, &*start].into_iter().chain(&*substring_for).join(", "))
            }
            Expr::Function(function) => translate_call(function)?,
            _ => return None,
        })
    }

    fn membership(&mut self, value: &Expr, not: &str, among: &Expr) -> String {
        match among {
            Expr::Subquery(query) => format!("({value} {not}IN ({query}))"),
            // Numbers may arrive as text.
            array => format!(
                "(CAST({value} AS TEXT) {not}IN (SELECT CAST(item.value AS TEXT) FROM json_each({}) item))",
                self.array(array)
            ),
        }
    }
}

fn call(name: &str, arguments: &[String]) -> String {
    let Some(template) = functions::template(name) else { return format!("{name}({})", arguments.join(", ")) };
    let mut pieces = template.split('$');
    let filled = |piece: &str| {
        let argument = piece[..1].parse().ok().and_then(|number: usize| arguments.get(number - 1));
        format!("{}{}", argument.map_or("NULL", String::as_str), &piece[1..])
    };
    pieces.next().unwrap_or_default().to_owned() + &pieces.map(filled).join("")
}

fn translate_call(function: &mut Function) -> Option<String> {
    let name = plain_name(&function.name);
    match &function.args {
        FunctionArguments::Subquery(query) if name == "array" => {
            Some(format!("(WITH items(item) AS ({query}) SELECT json_group_array(item) FROM items)"))
        }
        FunctionArguments::None => Some(call(&name, &[])),
        FunctionArguments::List(list) if functions::template(&name).is_some() => {
            Some(call(&name, &list.args.iter().map(ToString::to_string).collect_vec()))
        }
        _ => {
            function.name = ObjectName::from(raw(if name == "array_agg" { "json_group_array" } else { &name }));
            None
        }
    }
}

/// A table with the items of an array as its one column.
fn items_of(array: &str, alias: &Option<TableAlias>, function: &str) -> String {
    let table = alias.as_ref().map_or(function.to_owned(), |alias| alias.name.to_string());
    let column =
        alias.as_ref().and_then(|alias| alias.columns.first()).map_or(table.clone(), |column| column.name.to_string());
    format!("(SELECT item.value AS {column} FROM json_each({array}) item) AS {table}")
}

impl VisitorMut for Translation {
    type Break = std::convert::Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        self.open.push((!select::may_aggregate(select), self.column_readers.len(), self.uses));
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item {
                *item = SelectItem::ExprWithAlias { alias: select::name_of(expr), expr: expr.clone() };
            }
            if let SelectItem::ExprWithAlias { alias: alias @ Ident { quote_style: None, .. }, .. } = item {
                *alias = Ident::with_quote('"', alias.value.to_lowercase());
            }
        }
        Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        match self.open.pop() {
            Some((true, readers, uses)) if select::prune(select) => {
                self.column_readers.truncate(readers);
                self.uses = uses;
            }
            _ => self.column_readers.extend(ColumnReader::all_in(select)),
        }
        Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        query.order_by.take_if(|_| select::has_no_rows(&query.body));
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            for key in keys {
                key.options.nulls_first.get_or_insert(key.options.sort == Some(OrderBySort::Desc));
            }
        }
        Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        let items = match table {
            TableFactor::Table { name, args: None, .. } => {
                *name = ObjectName::from(raw(plain_name(name)));
                self.uses += usize::from(name.to_string() == "pg_attribute");
                return Continue(());
            }
            TableFactor::Table { name, args: Some(arguments), alias, .. } => match plain_name(name).as_str() {
                function @ "generate_series" => {
                    items_of(&format!("series({})", arguments.args.iter().join(", ")), alias, function)
                }
                function @ "unnest" => items_of(&arguments.args.iter().join(", "), alias, function),
                "pg_get_keywords" => "(SELECT NULL AS word WHERE false)".to_owned(),
                _ => return Continue(()),
            },
            TableFactor::UNNEST { array_exprs, alias, with_ordinality: false, .. } => {
                items_of(&array_exprs.iter().join(", "), alias, "unnest")
            }
            _ => return Continue(()),
        };
        *table = TableFactor::Table {
            name: ObjectName::from(raw(items)),
            alias: None,
            args: None,
            with_hints: Vec::new(),
            version: None,
            with_ordinality: false,
            partitions: Vec::new(),
            json_path: None,
            sample: None,
            index_hints: Vec::new(),
        };
        Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if let Some(sql) = self.expression(expr) {
            *expr = Expr::Identifier(raw(sql));
        }
        Continue(())
    }
}
