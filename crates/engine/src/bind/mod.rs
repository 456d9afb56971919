//! Binds the names in a query. DataFusion matches names only exactly, so each one is looked up here, scope by scope,
//! and rewritten to its exact spelling. Clauses that DataFusion would silently ignore are refused here too.

mod expr;
mod from;
mod functions;
mod scope;
mod set_operations;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::AggregateUDF;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, GroupByExpr, Ident, LimitClause, ObjectName, ObjectNamePart, OrderBy, OrderByKind, Query,
    Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier, Value,
    WildcardAdditionalOptions,
};
use lakemoor_core::{Error, Position, Result, names};

use self::scope::Scope;
use crate::tables::{OpenTable, TableRequest};

/// DataFusion wants the columns of a result to have distinct names. A repeated one gets this, and a number.
const REPEAT_MARK: char = '\u{2063}';

/// A result column's name as the user sees it.
pub(crate) fn shown_name(name: &str) -> &str {
    name.split_once(REPEAT_MARK).map_or(name, |(shown, _)| shown)
}

fn exact(name: impl Into<String>) -> Ident {
    Ident::with_quote('"', name)
}

fn refuse<const N: usize>(clauses: [(&str, bool); N]) -> Result<()> {
    clauses
        .iter()
        .find(|(_, is_present)| *is_present)
        .map_or(Ok(()), |(name, _)| Err(Error::unsupported(format!("{name} is not supported"))))
}

pub(crate) struct Binder<'a> {
    tables: &'a HashMap<TableRequest, OpenTable>,
    aggregates: &'a HashMap<String, Arc<AggregateUDF>>,
    /// Innermost last, as are `scopes`. Each has its name and its columns.
    ctes: Vec<(String, Vec<String>)>,
    scopes: Vec<Scope>,
    /// Tables that are not loaded yet. If there are any, load them and bind a fresh copy of the query.
    pub missing: Vec<(TableRequest, Option<Position>)>,
    /// The tables, by the names that the bound query has for them.
    pub sources: HashMap<String, Arc<dyn TableProvider>>,
    /// The first name that matched nothing. DataFusion has the last word, as it knows some columns that we do not.
    pub unknown_column: Option<Error>,
}

impl<'a> Binder<'a> {
    pub fn new(
        tables: &'a HashMap<TableRequest, OpenTable>,
        aggregates: &'a HashMap<String, Arc<AggregateUDF>>,
    ) -> Self {
        Self {
            tables,
            aggregates,
            ctes: Vec::new(),
            scopes: Vec::new(),
            missing: Vec::new(),
            sources: HashMap::new(),
            unknown_column: None,
        }
    }

    /// Returns the names of the query's columns.
    pub fn bind_query(&mut self, query: &mut Query) -> Result<Vec<String>> {
        refuse([
            ("FOR UPDATE", !query.locks.is_empty()),
            ("FOR XML or FOR JSON", query.for_clause.is_some()),
            ("SETTINGS", query.settings.is_some()),
            ("FORMAT", query.format_clause.is_some()),
            ("the pipe operator", !query.pipe_operators.is_empty()),
        ])?;
        fetch_to_limit(query)?;
        let outer_ctes = self.ctes.len();
        if let Some(with) = &mut query.with {
            for cte in &mut with.cte_tables {
                let renamed = |columns| from::renamed(columns, &cte.alias);
                let name = cte.alias.name.value.clone();
                // A recursive query's columns are those of its first branch.
                if let (true, SetExpr::SetOperation { left, .. }) = (with.recursive, &*cte.query.body) {
                    let columns = self.bind_body(&mut left.clone()).map(|scope| scope.outputs)?;
                    self.ctes.push((name.clone(), renamed(columns)));
                }
                let columns = self.bind_query(&mut cte.query)?;
                self.ctes.push((name, renamed(columns)));
            }
        }
        let scope = self.bind_body(&mut query.body)?;
        self.scopes.push(scope);
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            keys.iter_mut().try_for_each(|key| self.bind_sort_key(&mut key.expr))?;
        }
        self.bind_exprs(&mut query.limit_clause)?;
        self.ctes.truncate(outer_ctes);
        Ok(self.scopes.pop().unwrap_or_default().outputs)
    }

    /// A bare name means a result column before a table's. Within an expression it is the other way round.
    fn bind_sort_key(&mut self, key: &mut Expr) -> Result<()> {
        if let Expr::Identifier(name) = key
            && scope::respell(name, &self.scope().outputs)?
        {
            return Ok(());
        }
        // DataFusion loses track of an aggregate that is repeated here if its alias has capitals or hides a column.
        let (mut as_in_select_list, outputs) = (key.clone(), std::mem::take(&mut self.scope().outputs));
        let known = self.unknown_column.clone();
        let repeated = self
            .bind_exprs(&mut as_in_select_list)
            .ok()
            .and_then(|()| self.scope().computed.iter().find(|(expr, _)| *expr == as_in_select_list).cloned());
        (self.scope().outputs, self.unknown_column) = (outputs, known);
        match repeated.filter(|_| !matches!(key, Expr::Value(_))) {
            Some((_, name)) => *key = Expr::Identifier(exact(name)),
            None => self.bind_exprs(key)?,
        }
        Ok(())
    }

    /// Returns the scope that `ORDER BY` sees.
    fn bind_body(&mut self, body: &mut SetExpr) -> Result<Scope> {
        let outputs = match body {
            SetExpr::Select(select) => return self.bind_select(select),
            SetExpr::Query(query) => self.bind_query(query)?,
            SetExpr::SetOperation { left, right, set_quantifier, op } => {
                let (mut outputs, others) = (self.bind_body(left)?.outputs, self.bind_body(right)?.outputs);
                if matches!(
                    set_quantifier,
                    SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName
                ) {
                    for other in others {
                        match names::find("column", &other, &outputs, |name| *name)? {
                            Some(known) if *known != other => {
                                return Err(Error::invalid(format!(
                                    "UNION BY NAME has both \"{known}\" and \"{other}\""
                                ))
                                .hint("Give them one spelling with AS."));
                            }
                            Some(_) => {}
                            None => outputs.push(other),
                        }
                    }
                }
                if *set_quantifier == SetQuantifier::All && *op != SetOperator::Union && self.missing.is_empty() {
                    *body = set_operations::counting(*op, [*left.clone(), *right.clone()], &outputs)?;
                }
                outputs
            }
            SetExpr::Values(values) => {
                self.bind_exprs(values)?;
                expr::align_numbers(values);
                (1..=values.rows.first().map_or(0, |row| row.len()))
                    .map(|position| format!("column{position}"))
                    .collect()
            }
            _ => return Err(Error::unsupported("only SELECT and VALUES are supported within a query")),
        };
        Ok(Scope { outputs, ..Scope::default() })
    }

    fn bind_select(&mut self, select: &mut Select) -> Result<Scope> {
        refuse([
            ("SELECT INTO", select.into.is_some()),
            ("PREWHERE", select.prewhere.is_some()),
            ("CONNECT BY", !select.connect_by.is_empty()),
            ("EXCLUDE after the select list", select.exclude.is_some()),
            ("SELECT AS STRUCT or AS VALUE", select.value_table_mode.is_some()),
        ])?;
        if select.projection.is_empty() && !select.from.is_empty() {
            select.projection.push(SelectItem::Wildcard(WildcardAdditionalOptions::default()));
        }
        self.scopes.push(Scope::default());
        select.from.iter_mut().try_for_each(|from| self.bind_from(from))?;
        self.expand_merged_wildcards(&mut select.projection)?;
        let outputs = self.bind_projection(&mut select.projection)?;
        select.named_window.iter_mut().for_each(|window| window.0.value = window.0.value.to_lowercase());
        self.bind_exprs(&mut select.selection)?;
        self.scope().outputs = outputs;
        self.bind_exprs(&mut select.group_by)?;
        self.bind_exprs(&mut select.having)?;
        self.bind_exprs(&mut select.named_window)?;
        self.bind_exprs(&mut select.qualify)?;
        self.bind_exprs(&mut select.distinct)?;
        self.scope().is_ungrouped = select.distinct.is_none()
            && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        Ok(self.scopes.pop().unwrap_or_default())
    }

    fn scope(&mut self) -> &mut Scope {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost]
    }

    /// DataFusion's `*` would have both columns of a `USING` pair, so it is written out.
    fn expand_merged_wildcards(&mut self, items: &mut Vec<SelectItem>) -> Result<()> {
        if !self.scope().visible.iter().any(|column| column.is_merged) {
            return Ok(());
        }
        for mut item in std::mem::take(items) {
            let SelectItem::Wildcard(options) = &item else {
                items.push(item);
                continue;
            };
            refuse([(
                "REPLACE or RENAME after * on a join with USING",
                options.opt_replace.is_some() || options.opt_rename.is_some(),
            )])?;
            let kept = self.bind_wildcard(&mut item)?.unwrap_or_default();
            let columns = self.scope().visible.iter().filter(|column| kept.contains(&column.name));
            items.extend(
                columns
                    .map(|column| SelectItem::ExprWithAlias { expr: column.value.clone(), alias: exact(&column.name) }),
            );
        }
        Ok(())
    }

    /// Names every item: an expression without an alias is named by its text.
    fn bind_projection(&mut self, items: &mut [SelectItem]) -> Result<Vec<String>> {
        let mut expansions = items.iter_mut().map(|item| self.bind_wildcard(item)).collect::<Result<Vec<_>>>()?;
        let mut taken: HashSet<_> = expansions.iter().flatten().flatten().cloned().collect();
        for (position, (item, expansion)) in
            items.iter_mut().zip(&mut expansions).enumerate().filter(|(_, (_, expansion))| expansion.is_none())
        {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.value.clone())),
                _ => return Err(Error::unsupported(format!("{item} is not supported"))),
            };
            let text = match (&alias, &mut *expr) {
                (Some(alias), _) => alias.clone(),
                (None, Expr::Identifier(column)) => self.scope().column(column).map(|_| column.value.clone())?,
                (None, other) => other.to_string(),
            };
            self.bind_exprs(expr)?;
            let (mut name, mut needs_alias) = match (&*expr, alias) {
                (Expr::Identifier(column), None) => (column.value.clone(), false),
                (Expr::CompoundIdentifier(parts), None) => (parts[parts.len() - 1].value.clone(), parts.len() > 2),
                // A struct unnests into several columns, which bring their own names.
                (Expr::Function(call), None) if call.name.to_string().eq_ignore_ascii_case("unnest") => (text, false),
                _ => (text, true),
            };
            if !taken.insert(name.clone()) {
                (name, needs_alias) = (format!("{name}{REPEAT_MARK}{position}"), true);
            }
            if needs_alias {
                self.scope().computed.push((expr.clone(), name.clone()));
                *item = SelectItem::ExprWithAlias {
                    expr: std::mem::replace(expr, Expr::value(Value::Null)),
                    alias: exact(&name),
                };
            }
            *expansion = Some(vec![name]);
        }
        Ok(expansions.into_iter().flatten().flatten().collect())
    }

    /// The columns of `*` or `t.*`, or `None` for any other item.
    fn bind_wildcard(&mut self, item: &mut SelectItem) -> Result<Option<Vec<String>>> {
        let (mut columns, options) = match item {
            SelectItem::Wildcard(options) => (self.scope().columns().cloned().collect(), options),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                let parts: Vec<_> = name.0.iter().filter_map(ObjectNamePart::as_ident).cloned().collect();
                let Some(relation) = self.scope().relation(&parts)? else { return Ok(Some(Vec::new())) };
                *name = ObjectName::from(vec![exact(&relation.name)]);
                (relation.columns.clone(), options)
            }
            _ => return Ok(None),
        };
        refuse([("ILIKE after *", options.opt_ilike.is_some()), ("an alias for *", options.opt_alias.is_some())])?;
        let mut excluded: Vec<&mut Ident> = match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => scope::last_part(name).into_iter().collect(),
            Some(ExcludeSelectItem::Multiple(names)) => names.iter_mut().filter_map(scope::last_part).collect(),
            None => Vec::new(),
        };
        excluded.extend(
            options
                .opt_except
                .iter_mut()
                .flat_map(|except| std::iter::once(&mut except.first_element).chain(&mut except.additional_elements)),
        );
        for name in excluded {
            scope::respell(name, &columns)?;
            columns.retain(|column| *column != name.value);
        }
        for replaced in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items) {
            scope::respell(&mut replaced.column_name, &columns)?;
            self.bind_exprs(&mut replaced.expr)?;
        }
        Ok(Some(columns))
    }
}

fn fetch_to_limit(query: &mut Query) -> Result<()> {
    let Some(fetch) = query.fetch.take() else { return Ok(()) };
    refuse([("FETCH with PERCENT or WITH TIES", fetch.percent || fetch.with_ties)])?;
    match query.limit_clause.get_or_insert(LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() })
    {
        LimitClause::LimitOffset { limit: limit @ None, .. } => {
            *limit = Some(fetch.quantity.unwrap_or(Expr::value(Value::Number("1".into(), false))))
        }
        _ => return Err(Error::invalid("a query cannot have both LIMIT and FETCH")),
    }
    Ok(())
}
