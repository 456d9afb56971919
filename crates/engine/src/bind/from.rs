//! Binds `FROM`: tables, subqueries, table functions and joins.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, Ident, JoinConstraint, JoinOperator, ObjectName, TableAlias,
    TableAliasColumnDef, TableFactor, TableWithJoins,
};
use lakemoor_core::{Error, Result, names};

use super::expr::call;
use super::scope::{self, Relation, Scope};
use super::{Binder, exact, refuse};
use crate::errors::position_of;
use crate::paths::path_functions;
use crate::sql::{AS_OF_TIMESTAMP, AS_OF_VERSION, name_parts};
use crate::tables::TableRequest;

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
        FunctionArg::Named { name, .. } | FunctionArg::ExprNamed { name: Expr::Identifier(name), .. } => name,
        _ => return false,
    };
    [AS_OF_VERSION, AS_OF_TIMESTAMP].contains(&name.value.as_str())
}

impl Binder<'_> {
    pub(super) fn bind_from(&mut self, from: &mut TableWithJoins) -> Result<()> {
        use JoinOperator::*;
        let first = self.scope().visible.len();
        self.bind_factor(&mut from.relation)?;
        for join in &mut from.joins {
            let right = self.scope().visible.len();
            self.bind_factor(&mut join.relation)?;
            match &mut join.join_operator {
                Join(on) | Inner(on) | Left(on) | LeftOuter(on) | CrossJoin(on) => {
                    self.bind_constraint(on, first, right, |left, _| left)?
                }
                Right(on) | RightOuter(on) => self.bind_constraint(on, first, right, |_, right| right)?,
                FullOuter(on) => {
                    self.bind_constraint(on, first, right, |left, right| call("coalesce", [left, right]))?
                }
                Semi(on) | LeftSemi(on) | Anti(on) | LeftAnti(on) => {
                    self.bind_constraint(on, first, right, |left, _| left)?;
                    self.scope().visible.truncate(right);
                    let on = on.clone();
                    join.join_operator =
                        if matches!(join.join_operator, Semi(_) | LeftSemi(_)) { LeftSemi(on) } else { LeftAnti(on) };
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

    /// The left side has the visible columns `first..right`, and the right side has the rest. `USING` and `NATURAL`
    /// become `ON`, and each pair of their columns becomes one, whose value `merge` gives.
    fn bind_constraint(
        &mut self,
        constraint: &mut JoinConstraint,
        first: usize,
        right: usize,
        merge: fn(Expr, Expr) -> Expr,
    ) -> Result<()> {
        let shared: Vec<_> = match constraint {
            JoinConstraint::On(condition) => return self.bind_exprs(condition),
            // The columns are not known until the tables are loaded.
            _ if !self.missing.is_empty() => return Ok(()),
            JoinConstraint::None => return Ok(()),
            JoinConstraint::Natural => {
                let (left, right) = self.scope().visible.split_at(right);
                let is_shared = |name: &&String| right.iter().any(|other| names::same_ignoring_case(&other.name, name));
                left[first..].iter().map(|column| &column.name).filter(is_shared).map(exact).collect()
            }
            JoinConstraint::Using(names) => {
                names.iter_mut().filter_map(scope::last_part).map(|name| name.clone()).collect()
            }
        };
        let (visible, mut conditions) = (&mut self.scope().visible, Vec::new());
        for name in shared {
            let position_in = |side: std::ops::Range<usize>| {
                let columns = Scope { visible: visible[side.clone()].to_vec(), ..Scope::default() };
                let missing = || {
                    Error::not_found(format!("column \"{}\" of USING not found on both sides", name.value))
                        .suggest(&name.value, columns.columns())
                };
                let found = columns
                    .column(&mut name.clone())?
                    .ok_or_else(missing)
                    .map_err(|error| error.at(position_of(name.span)))?;
                side.into_iter().find(|position| visible[*position].name == found.name).ok_or_else(missing)
            };
            let (on_left, on_right) = (position_in(first..right)?, position_in(right..visible.len())?);
            let (left, right) = (visible[on_left].value.clone(), visible.remove(on_right).value);
            conditions.push(Expr::BinaryOp {
                left: left.clone().into(),
                op: BinaryOperator::Eq,
                right: right.clone().into(),
            });
            (visible[on_left].value, visible[on_left].is_merged) = (merge(left, right), true);
        }
        let both = |left: Expr, right: Expr| Expr::BinaryOp {
            left: left.into(),
            op: BinaryOperator::And,
            right: right.into(),
        };
        *constraint = JoinConstraint::On(
            conditions
                .into_iter()
                .reduce(both)
                .ok_or_else(|| Error::invalid("the two sides of a NATURAL join have no column in common"))?,
        );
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
                    (function, Some(arguments)) if is_function && path_functions().all(|known| known != function) => {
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
                let beside = (!*lateral).then(|| std::mem::take(self.scope()));
                let columns = self.bind_query(subquery)?;
                beside.into_iter().for_each(|beside| *self.scope() = beside);
                (Relation { name: "subquery".into(), path: Vec::new(), columns }, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let (first, first_column) = (self.scope().relations.len(), self.scope().visible.len());
                self.bind_from(table_with_joins)?;
                if alias.is_none() {
                    return Ok(());
                }
                self.scope().relations.truncate(first);
                refuse([(
                    "an alias for a join with USING",
                    self.scope().visible[first_column..].iter().any(|column| column.is_merged),
                )])?;
                let columns = self.scope().visible.drain(first_column..).map(|column| column.name).collect();
                (Relation { name: String::new(), path: Vec::new(), columns }, alias)
            }
            TableFactor::UNNEST { array_exprs, alias, .. } => {
                self.bind_exprs(array_exprs)?;
                (Relation { name: "unnest".into(), path: Vec::new(), columns: Vec::new() }, alias)
            }
            _ => return Err(Error::unsupported(format!("this kind of table is not supported: {factor}"))),
        };
        let relations = &self.scope().relations;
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
        self.scope().add(relation);
        Ok(())
    }

    fn bind_series(
        &mut self,
        name: &mut ObjectName,
        function: &str,
        arguments: &mut Vec<FunctionArg>,
    ) -> Result<Relation> {
        if !SERIES_FUNCTIONS.contains(&function) {
            let error = Error::unsupported(format!("the table function {name} is not supported"))
                .at(scope::last_part(name).and_then(|part| position_of(part.span)));
            return Err(error.suggest(function, path_functions()).hint(format!(
                "The table functions are: {}.",
                path_functions().chain(SERIES_FUNCTIONS).collect::<Vec<_>>().join(", ")
            )));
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
