//! `information_schema`. Filters on catalog, schema and table are applied before anything is listed or loaded.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session as PlanningSession, TableProvider};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakemoor_catalog::Purpose;
use lakemoor_core::{Error, ErrorKind, Namespace, Result, names};
use lakemoor_scan::external;

use crate::Session;
use crate::catalogs::Mounted;
use crate::describe::ColumnDescription;
use crate::scratch::memory_table;
use crate::system::{batch_of, texts};

const CONCURRENT_REQUESTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum View {
    Schemata,
    Tables,
    Columns,
}

const VIEWS: [(&str, View); 3] = [("schemata", View::Schemata), ("tables", View::Tables), ("columns", View::Columns)];

/// A catalog, a schema, a table or a column, depending on how far it is filled in.
#[derive(Clone)]
struct Item {
    catalog: Mounted,
    namespace: Namespace,
    table: String,
    column: Option<(usize, ColumnDescription)>,
}

pub(crate) struct InformationSchema {
    session: Arc<Session>,
    catalogs: Vec<Mounted>,
    view: View,
    schema: SchemaRef,
}

impl fmt::Debug for InformationSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}

impl View {
    fn batch(self, items: &[Item]) -> Result<RecordBatch> {
        let (catalog, schema) =
            if self == Self::Schemata { ("catalog_name", "schema_name") } else { ("table_catalog", "table_schema") };
        let mut columns = vec![
            (catalog, texts(items.iter().map(|item| item.catalog.name()))),
            (schema, texts(items.iter().map(|item| item.namespace.to_string()))),
        ];
        let described = |text: fn(&ColumnDescription) -> Option<&str>| -> ArrayRef {
            Arc::new(items.iter().map(|item| text(&item.column.as_ref()?.1)).collect::<StringArray>())
        };
        columns.extend((self != Self::Schemata).then(|| ("table_name", texts(items.iter().map(|item| &item.table)))));
        match self {
            Self::Schemata => {}
            Self::Tables => {
                let kind = |item: &Item| match item.catalog {
                    Mounted::External(_) => "BASE TABLE",
                    Mounted::Scratch => "LOCAL TEMPORARY",
                    Mounted::System => "VIEW",
                };
                columns.push(("table_type", texts(items.iter().map(kind))));
            }
            Self::Columns => columns.extend([
                ("column_name", described(|column| Some(&column.name))),
                (
                    "ordinal_position",
                    Arc::new(items.iter().map(|item| Some(item.column.as_ref()?.0 as i64 + 1)).collect::<Int64Array>()),
                ),
                ("column_default", described(|column| column.default.as_deref())),
                ("is_nullable", described(|column| Some(column.nullable_word()))),
                ("data_type", described(|column| Some(&column.data_type))),
                ("comment", described(|column| column.comment.as_deref())),
            ]),
        }
        batch_of(columns)
    }
}

impl InformationSchema {
    pub fn new(session: Arc<Session>, catalogs: Vec<Mounted>, wanted: &str) -> Result<Self> {
        let Some((_, view)) = names::find("table", wanted, VIEWS, |(name, _)| *name)? else {
            return Err(Error::not_found(format!("table information_schema.{wanted} not found"))
                .hint("It has schemata, tables and columns."));
        };
        Ok(Self { session, catalogs, view, schema: view.batch(&[])?.schema() })
    }

    /// Applies the filters that read only the first `known` columns.
    fn narrow(
        &self,
        mut items: Vec<Item>,
        known: usize,
        filters: &[Expr],
        state: &dyn PlanningSession,
    ) -> Result<Vec<Item>> {
        let is_known = |filter: &&Expr| {
            filter
                .column_refs()
                .iter()
                .all(|column| self.schema.index_of(&column.name).is_ok_and(|position| position < known))
        };
        for filter in filters.iter().filter(is_known) {
            let batch = self.view.batch(&items)?;
            let evaluate = || {
                state
                    .create_physical_expr(filter.clone(), &DFSchema::try_from(self.schema.clone())?)?
                    .evaluate(&batch)?
                    .into_array(items.len())
            };
            // The plan applies every filter again, so one that cannot be evaluated here is left to it.
            if let Some(passed) = evaluate().ok().as_ref().and_then(|passed| passed.as_boolean_opt()) {
                items = items
                    .into_iter()
                    .zip(passed)
                    .filter(|(_, passed)| *passed == Some(true))
                    .map(|(item, _)| item)
                    .collect();
            }
        }
        Ok(items)
    }

    async fn children(&self, parent: Item, depth: usize) -> Result<Vec<Item>> {
        let (session, catalog) = (&self.session, &parent.catalog);
        let children = match depth {
            1 => session
                .namespaces(catalog)
                .await
                .map(|all| all.into_iter().map(|namespace| Item { namespace, ..parent.clone() }).collect()),
            2 => session
                .table_names(catalog, &parent.namespace)
                .await
                .map(|all| all.into_iter().map(|table| Item { table, ..parent.clone() }).collect()),
            _ => self.columns(&parent).await.map(|all| {
                all.into_iter().enumerate().map(|column| Item { column: Some(column), ..parent.clone() }).collect()
            }),
        };
        match children {
            // One denied schema or broken table does not hide the rest. An outage is never an empty list.
            Err(error)
                if (depth == 2 && error.kind == ErrorKind::Denied)
                    || (depth == 3 && self.is_own_fault(&parent, &error).await) =>
            {
                (session.notify)(format!("left out of information_schema: {}", error.message));
                Ok(Vec::new())
            }
            Err(error) if self.catalogs.len() > 1 => Err(Error { hint: None, ..error }
                .hint(format!("To leave that catalog out, filter on {}.", self.schema.field(0).name()))),
            children => children,
        }
    }

    /// A server error may be the table's own. It is if the catalog still answers.
    async fn is_own_fault(&self, table: &Item, error: &Error) -> bool {
        match error.kind {
            ErrorKind::Unavailable => self.session.table_names(&table.catalog, &table.namespace).await.is_ok(),
            kind => !matches!(kind, ErrorKind::Unauthenticated | ErrorKind::Throttled),
        }
    }

    async fn columns(&self, item: &Item) -> Result<Vec<ColumnDescription>> {
        match &item.catalog {
            Mounted::External(catalog) => {
                let entry = catalog
                    .load_exactly(&item.namespace.table(&item.table), Purpose::Describe, &self.session.notify)
                    .await?;
                entry.map_or(Ok(Vec::new()), |entry| ColumnDescription::all_of(entry.metadata.table.current_schema()))
            }
            Mounted::System => Ok(ColumnDescription::from_arrow(&self.session.system_table(&item.table)?.schema())),
            Mounted::Scratch => ColumnDescription::all_of(&self.session.scratch_table(&item.table)?.1.definition),
        }
    }

    async fn rows(&self, filters: &[Expr], state: &dyn PlanningSession) -> Result<RecordBatch> {
        let catalog = |catalog: &Mounted| Item {
            catalog: catalog.clone(),
            namespace: Namespace(Vec::new()),
            table: String::new(),
            column: None,
        };
        let mut items = self.catalogs.iter().map(catalog).collect_vec();
        for depth in 1..=self.view as usize + 1 {
            let requests = self
                .narrow(items, depth, filters, state)?
                .into_iter()
                .map(|parent| self.children(parent, depth))
                .collect_vec();
            items = stream::iter(requests).buffered(CONCURRENT_REQUESTS).try_concat().await?;
        }
        self.view.batch(&items)
    }
}

#[async_trait]
impl TableProvider for InformationSchema {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn PlanningSession,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let rows = self.rows(filters, state).await.map_err(external)?;
        memory_table(rows.schema(), vec![rows]).map_err(external)?.scan(state, projection, &[], None).await
    }
}
