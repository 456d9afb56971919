//! Views that other engines made. Each is planned as a query of its own, from its own catalog and schema.

mod functions;
mod translate;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::sql::sqlparser::ast;
use futures::future::BoxFuture;
use lakemoor_catalog::View;
use lakemoor_core::{Error, Namespace, Result, TableName, names};
use lakemoor_formats::parse_type;
use lakemoor_registry::NamedCatalog;

use crate::bind::shown_name;
use crate::catalogs::Mounted;
use crate::errors::from_datafusion;
use crate::planning::Planning;
use crate::{Session, sql};

const MAX_DEPTH: usize = 32;
/// Views that each name the next twice would otherwise double the work at every level.
const MAX_VIEWS_IN_A_STATEMENT: usize = 2000;
/// What other engines usually call a catalog over the metastore that holds the view.
const USUAL_CATALOGS: [&str; 11] = [
    "hive",
    "iceberg",
    "delta",
    "delta_lake",
    "hudi",
    "paimon",
    "glue",
    "lakehouse",
    "spark_catalog",
    "awsdatacatalog",
    "hive_metastore",
];

/// The view whose query is being planned.
pub(crate) struct Origin {
    catalog: Arc<NamedCatalog>,
    namespace: Namespace,
    view: Arc<View>,
    /// It and the views around it, outermost first.
    chain: Vec<String>,
}

impl Origin {
    /// Where a name in the view's text leads.
    pub fn locate(&self, session: &Session, parts: &[String]) -> Result<(Arc<NamedCatalog>, TableName)> {
        let (named, namespace, table) = match parts {
            [table] => (None, self.view.namespace.clone().unwrap_or(self.namespace.clone()), table),
            [schema, table] => (None, Namespace(vec![schema.clone()]), table),
            [catalog, levels @ .., table] => (Some(catalog), Namespace(levels.to_vec()), table),
            [] => return Err(Error::invalid("a table needs a name")),
        };
        let is_recorded =
            |name: &String| self.view.catalog.as_ref().is_some_and(|own| names::same_ignoring_case(own, name));
        let is_usual = |name: &String| USUAL_CATALOGS.contains(&&*name.to_lowercase());
        // A session may have another metastore under a usual name, so the view's own goes first for those.
        let catalog = match named.or(self.view.catalog.as_ref()).filter(|name| !(is_usual(name) && is_recorded(name))) {
            None => self.catalog.clone(),
            Some(name) => match session.catalog(name) {
                Ok(Mounted::External(catalog)) => catalog,
                _ if is_recorded(name) || is_usual(name) => self.catalog.clone(),
                _ => {
                    return Err(
                        Error::not_found(format!("unknown catalog \"{name}\"")).hint("Attach it under that name.")
                    );
                }
            },
        };
        Ok((catalog, namespace.table(table)))
    }
}

impl Planning {
    pub(crate) fn open_view<'a>(
        &'a self,
        catalog: &'a Arc<NamedCatalog>,
        name: &'a TableName,
        view: Arc<View>,
    ) -> BoxFuture<'a, Result<Arc<dyn TableProvider>>> {
        Box::pin(async move {
            let label = format!("{}.{name}", catalog.name());
            let mut chain = self.origin.as_ref().map(|origin| origin.chain.clone()).unwrap_or_default();
            if chain.contains(&label) {
                return Err(Error::invalid(format!("it refers to itself, through {}", chain.join(", "))));
            } else if chain.len() >= MAX_DEPTH || self.record.count_view() > MAX_VIEWS_IN_A_STATEMENT {
                return Err(Error::invalid(format!(
                    "views are nested over {MAX_DEPTH} deep, or used over {MAX_VIEWS_IN_A_STATEMENT} times"
                )));
            }
            chain.push(label);
            let mut query = sql::parse_view(&view.sql, view.dialect)?;
            translate::translate(&mut query, &view)?;
            let mut planning = Self::new(&self.session, &self.record);
            planning.origin =
                Some(Origin { catalog: catalog.clone(), namespace: name.namespace.clone(), view: view.clone(), chain });
            // A place in the view's text is no place in the user's.
            let plan =
                planning.plan(query, ast::Statement::Query).await.map_err(|error| Error { position: None, ..error })?;
            self.check_zone(&plan, &view)?;
            Ok(Arc::new(ViewTable::new(as_declared(plan, &view)?, None)) as _)
        })
    }

    fn check_zone(&self, plan: &LogicalPlan, view: &View) -> Result<()> {
        let is_utc = |zone: &str| ["UTC", "Etc/UTC", "GMT", "Z", "+00:00"].contains(&zone);
        let Some(zone) = view.time_zone.as_ref().filter(|zone| !(is_utc(zone) && is_utc(&self.time_zone))) else {
            return Ok(());
        };
        let computes_with_times = |node: &LogicalPlan| {
            let schema = merge_schema(&node.inputs());
            let is_time = |part: &Expr| Ok(matches!(part.get_type(&schema), Ok(DataType::Timestamp(..))));
            let computes =
                |expr: Expr| !matches!(expr.clone().unalias(), Expr::Column(_)) && expr.exists(is_time).unwrap_or(true);
            Ok(if node.expressions().into_iter().any(computes) {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        };
        match plan.apply_with_subqueries(computes_with_times).map_err(from_datafusion)? {
            TreeNodeRecursion::Stop => Err(Error::unsupported(format!(
                "it works out times in the zone {zone}, which is supported only if that and the session's are UTC"
            ))),
            _ => Ok(()),
        }
    }
}

/// Gives the query's columns the names and the types that the view was made with.
fn as_declared(plan: LogicalPlan, view: &View) -> Result<LogicalPlan> {
    let (schema, stale) = (plan.schema().clone(), |cause: String| {
        Error::invalid(format!("it is stale: {cause}")).hint("Create it again.")
    });
    let own: Vec<_> = schema.fields().iter().map(|field| shown_name(field.name())).collect();
    let is_named = |at: usize, name: &String| names::same_ignoring_case(own[at], name);
    let positions: Vec<_> = match &view.query_columns {
        // Spark's `*` stands for the columns of that day. It names other expressions in its own way.
        Some(wanted)
            if wanted.len() != own.len()
                || wanted
                    .iter()
                    .enumerate()
                    .any(|(at, name)| !is_named(at, name) && (0..own.len()).any(|at| is_named(at, name))) =>
        {
            let find = |name: &String| {
                (0..own.len())
                    .find(|at| is_named(*at, name))
                    .ok_or_else(|| stale(format!("its query no longer has the column \"{name}\"")))
            };
            wanted.iter().map(find).collect::<Result<_>>()?
        }
        _ => (0..own.len()).collect(),
    };
    let is_moved = |(at, (name, _)): (usize, &(String, String))| {
        !is_named(at, name) && (0..own.len()).any(|at| is_named(at, name))
    };
    if view.columns.is_empty() {
        return Ok(plan);
    } else if positions.len() != view.columns.len()
        || view.dialect == lakemoor_catalog::Dialect::Trino && view.columns.iter().enumerate().any(is_moved)
    {
        return Err(stale(format!("its query now gives the columns {}", own.join(", "))));
    }
    let column = |(position, (name, kind)): (usize, &(String, String))| {
        let (value, actual) =
            (Expr::Column(schema.qualified_field(position).into()), schema.field(position).data_type());
        let declared = parse_type(kind).data_type().clone();
        if kind.starts_with("interval") {
            return Err(Error::unsupported(format!(
                "its column \"{name}\" is an interval, which is not supported in a view"
            )));
        }
        let is_cast = declared.is_numeric() && (actual.is_numeric() || actual.is_null())
            || declared == DataType::Date32
            || declared.is_temporal() && *actual == DataType::Date32;
        Ok(if is_cast { cast(value, declared) } else { value }.alias(name))
    };
    let columns = positions.into_iter().zip(&view.columns).map(column).collect::<Result<Vec<_>>>()?;
    LogicalPlanBuilder::from(plan).project(columns).and_then(LogicalPlanBuilder::build).map_err(from_datafusion)
}
