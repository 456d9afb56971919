//! Binds `FROM`: tables, subqueries, table functions and joins.

use datafusion::sql::sqlparser::ast::{
    FunctionArg, Ident, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableAliasColumnDef, TableFactor,
    TableWithJoins,
};
use lakemoor_core::{Error, Result, names};

use super::scope::{self, Relation};
use super::{Binder, exact, refuse};
use crate::errors::position_of;
use crate::sql::{AS_OF_TIMESTAMP, AS_OF_VERSION, name_parts};
use crate::tables::{ICEBERG_SCAN, TableRequest};

const SERIES_FUNCTIONS: [&str; 2] = ["generate_series", "range"];

/// An alias's column list renames the first columns.
pub(super) fn renamed(mut columns: Vec<String>, alias: &TableAlias) -> Vec<String> {
    columns
        .splice(..alias.columns.len().min(columns.len()), alias.columns.iter().map(|column| column.name.value.clone()));
    columns
}

fn alias_of(relation: &Relation, with_columns: bool) -> TableAlias {
    let columns = relation
        .columns
        .iter()
        .filter(|_| with_columns)
        .map(|column| TableAliasColumnDef { name: exact(column), data_type: None });
    TableAlias { explicit: true, name: exact(&relation.name), columns: columns.collect(), at: None }
}

fn is_version(argument: &FunctionArg) -> bool {
    let name = match argument {
        FunctionArg::Named { name, .. }
        | FunctionArg::ExprNamed { name: datafusion::sql::sqlparser::ast::Expr::Identifier(name), .. } => name,
        _ => return false,
    };
    [AS_OF_VERSION, AS_OF_TIMESTAMP].contains(&name.value.as_str())
}

impl Binder<'_> {
    pub(super) fn bind_from(&mut self, from: &mut TableWithJoins) -> Result<()> {
        use JoinOperator::*;
        let first = self.scope().relations.len();
        self.bind_factor(&mut from.relation)?;
        for join in &mut from.joins {
            let right = self.scope().relations.len();
            self.bind_factor(&mut join.relation)?;
            match &mut join.join_operator {
                Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
                | CrossJoin(on) | LeftSemi(on) | RightSemi(on) | LeftAnti(on) | RightAnti(on) => {
                    self.bind_constraint(on, &mut join.relation, first, right)?;
                }
                Semi(on) | Anti(on) => {
                    self.bind_constraint(on, &mut join.relation, first, right)?;
                    let on = on.clone();
                    join.join_operator =
                        if matches!(join.join_operator, Semi(_)) { LeftSemi(on) } else { LeftAnti(on) };
                }
                _ => {
                    return Err(Error::unsupported(format!(
                        "this kind of join is not supported: {}",
                        join.to_string().trim()
                    )));
                }
            }
        }
        Ok(())
    }

    /// The left side is the relations `first..right`, and the right side is the rest.
    fn bind_constraint(
        &mut self,
        constraint: &mut JoinConstraint,
        factor: &mut TableFactor,
        first: usize,
        right: usize,
    ) -> Result<()> {
        let (left, right) = self.scope().relations.split_at_mut(right);
        let left: Vec<_> = left[first..].iter().flat_map(|relation| relation.columns.clone()).collect();
        let shared = match constraint {
            JoinConstraint::On(condition) => return self.bind_exprs(condition),
            JoinConstraint::None => return Ok(()),
            JoinConstraint::Natural => left,
            JoinConstraint::Using(names) => {
                let respelled = names
                    .iter_mut()
                    .filter_map(scope::last_part)
                    .map(|name| scope::respell(name, &left).map(|_| name.value.clone()));
                respelled.collect::<Result<_>>()?
            }
        };
        // DataFusion pairs the two sides by exact name, so the right side takes the left side's spelling.
        let is_single = right.len() == 1;
        for (relation, name) in (0..right.len()).flat_map(|relation| shared.iter().map(move |name| (relation, name))) {
            let relation = &mut right[relation];
            let found = names::find("column", name, relation.columns.iter().enumerate(), |(_, column)| *column)?;
            let Some((position, _)) = found.filter(|(_, column)| !shared.contains(column)) else { continue };
            relation.columns[position].clone_from(name);
            match factor {
                TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } if is_single => {
                    *alias = Some(alias_of(relation, true))
                }
                _ => {
                    return Err(Error::invalid(format!("the two sides of a join spell \"{name}\" differently"))
                        .hint("Join them with ON."));
                }
            }
        }
        Ok(())
    }

    fn bind_factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        let (mut relation, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse([
                    ("TABLESAMPLE", sample.is_some()),
                    ("WITH ORDINALITY", *with_ordinality),
                    ("PARTITION after a table", !partitions.is_empty()),
                    ("this form of time travel", version.is_some()),
                    ("a table hint", !with_hints.is_empty() || !index_hints.is_empty() || json_path.is_some()),
                ])?;
                let arguments = args.as_mut().map(|args| &mut args.args);
                let is_function = arguments
                    .as_ref()
                    .is_some_and(|arguments| arguments.is_empty() || !arguments.iter().all(is_version));
                match (name_parts(name)?.join(".").to_lowercase(), arguments) {
                    (function, Some(arguments)) if is_function && function != ICEBERG_SCAN => {
                        let relation = self.bind_series(name, &function, arguments)?;
                        *alias = Some(match alias.take() {
                            Some(given) if !given.columns.is_empty() => given,
                            given => TableAlias {
                                name: given.map_or(exact(&function), |given| given.name),
                                ..alias_of(&relation, true)
                            },
                        });
                        (relation, alias)
                    }
                    _ => (
                        self.bind_table(name, args.take().map(|args| args.args).unwrap_or_default(), is_function)?,
                        alias,
                    ),
                }
            }
            TableFactor::Derived { subquery, alias, sample, lateral } => {
                refuse([("TABLESAMPLE", sample.is_some())])?;
                let beside = if *lateral { Vec::new() } else { std::mem::take(&mut self.scope().relations) };
                let columns = self.bind_query(subquery)?;
                self.scope().relations.extend(beside);
                (Relation { name: "subquery".into(), path: Vec::new(), columns }, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let first = self.scope().relations.len();
                self.bind_from(table_with_joins)?;
                if alias.is_none() {
                    return Ok(());
                }
                let columns = self.scope().relations.drain(first..).flat_map(|relation| relation.columns).collect();
                (Relation { name: String::new(), path: Vec::new(), columns }, alias)
            }
            TableFactor::UNNEST { array_exprs, alias, .. } => {
                self.bind_exprs(array_exprs)?;
                (Relation { name: "unnest".into(), path: Vec::new(), columns: Vec::new() }, alias)
            }
            _ => return Err(Error::unsupported(format!("this kind of table is not supported: {factor}"))),
        };
        let relations = &mut self.scope().relations;
        let is_taken = |name: &str| relations.iter().any(|other| other.name == name);
        let lists_columns = alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
        if let Some(alias) = alias {
            relation = Relation {
                name: alias.name.value.clone(),
                path: vec![alias.name.value.clone()],
                columns: renamed(relation.columns, alias),
            };
        } else if is_taken(&relation.name) {
            relation.name = format!("{}_{}", relation.name, relations.len());
        }
        *alias = Some(alias_of(&relation, lists_columns));
        relations.push(relation);
        Ok(())
    }

    fn bind_series(
        &mut self,
        name: &mut ObjectName,
        function: &str,
        arguments: &mut Vec<FunctionArg>,
    ) -> Result<Relation> {
        if !SERIES_FUNCTIONS.contains(&function) {
            let error = Error::not_found(format!("unknown table function {name}"))
                .at(scope::last_part(name).and_then(|part| position_of(part.span)));
            return Err(
                error.hint(format!("The table functions are {ICEBERG_SCAN}, {}.", SERIES_FUNCTIONS.join(" and ")))
            );
        }
        *name = ObjectName::from(vec![Ident::new(function)]);
        self.bind_exprs(arguments)?;
        Ok(Relation { name: function.to_owned(), path: vec![function.to_owned()], columns: vec![function.to_owned()] })
    }

    fn bind_table(
        &mut self,
        name: &mut ObjectName,
        arguments: Vec<FunctionArg>,
        is_function: bool,
    ) -> Result<Relation> {
        let position = name.0.first().and_then(|part| position_of(part.as_ident()?.span));
        let request = TableRequest { parts: name_parts(name)?, arguments, is_function };
        if let ([only], []) = (&request.parts[..], &request.arguments[..])
            && let Some((cte, columns)) = names::find("table", only, self.ctes.iter().rev(), |(name, _)| name)?
        {
            *name = ObjectName::from(vec![exact(cte)]);
            return Ok(Relation { name: cte.clone(), path: vec![cte.clone()], columns: columns.clone() });
        }
        let Some(table) = self.tables.get(&request) else {
            let placeholder = Relation { name: String::new(), path: Vec::new(), columns: Vec::new() };
            if !self.missing.iter().any(|(known, _)| *known == request) {
                self.missing.push((request, position));
            }
            return Ok(placeholder);
        };
        // Two versions of one table need two names, and none may be taken for a CTE's.
        let mut source = table.path.join(".");
        while self.sources.get(&source).is_some_and(|other| !std::sync::Arc::ptr_eq(other, &table.provider))
            || self.ctes.iter().any(|(cte, _)| *cte == source)
        {
            source.push('\'');
        }
        self.sources.insert(source.clone(), table.provider.clone());
        *name = ObjectName::from(vec![exact(source)]);
        let columns = table.provider.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok(Relation { name: table.path.last().cloned().unwrap_or_default(), path: table.path.clone(), columns })
    }
}
