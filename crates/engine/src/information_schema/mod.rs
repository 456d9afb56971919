//! `information_schema`: its views and their columns.

mod walk;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session as PlanningSession, TableProvider};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lakemoor_catalog::{Detail, ListedTable, TableFormat};
use lakemoor_core::{Error, Namespace, Result, names};
use lakemoor_scan::external;

use self::walk::Walk;
use crate::ColumnDescription;
use crate::Session;
use crate::catalogs::Mounted;
use crate::listing::Listing;
use crate::scratch::memory_table;
use crate::system::{batch_of, texts};

/// How far down a listing goes. Each is one of the views.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Schemata,
    Tables,
    Columns,
}

const VIEWS: [(&str, Depth); 3] =
    [("schemata", Depth::Schemata), ("tables", Depth::Tables), ("columns", Depth::Columns)];

/// A catalog, a schema, a table or a column, depending on how far it is filled in.
#[derive(Clone)]
struct Item {
    catalog: Listing,
    namespace: Arc<Namespace>,
    table: Arc<ListedTable>,
    /// A position, and all the table's columns.
    column: Option<(usize, Arc<[ColumnDescription]>)>,
    /// Its name comes from a filter and not from a listing, so it may not exist.
    is_guess: bool,
}

impl Item {
    fn of_catalog(catalog: &Listing) -> Self {
        Self {
            catalog: catalog.clone(),
            namespace: Namespace(Vec::new()).into(),
            table: Arc::default(),
            column: None,
            is_guess: false,
        }
    }

    fn column(&self) -> Option<&ColumnDescription> {
        self.column.as_ref().and_then(|(position, all)| all.get(*position))
    }

    fn table_type(&self) -> &'static str {
        match self.catalog.catalog {
            Mounted::External(_) if self.table.format == Some(TableFormat::View) => "VIEW",
            Mounted::External(_) => "BASE TABLE",
            Mounted::Scratch => "LOCAL TEMPORARY",
            Mounted::System => "VIEW",
        }
    }
}

/// Says of a catalog's name, of that and a schema's, and of those and a table's, whether to go on with it.
pub type Wanted<'a> = &'a (dyn Fn(&[&str]) -> bool + Sync);

/// A schema, or a table, as a protocol's own listings need it.
pub struct Listed {
    pub catalog: String,
    pub schema: String,
    pub table: String,
    /// As in `information_schema.tables`.
    pub table_type: &'static str,
    pub columns: Vec<ColumnDescription>,
}

impl Session {
    /// What `information_schema` holds, in order.
    pub async fn browse(&self, view: Depth, wanted: Wanted<'_>) -> Result<Vec<Listed>> {
        self.recheck_discovered().await;
        let schema = &view.batch(&[])?.schema();
        let walk = Walk { session: self, view, schema, filters: Vec::new(), wanted, detail: Detail::Formats };
        let mut all = Vec::<Listed>::new();
        for item in walk.items(&self.catalogs().into_iter().map(Listing::from).collect::<Vec<_>>()).await? {
            if item.column.as_ref().is_none_or(|(position, _)| *position == 0) {
                all.push(Listed {
                    catalog: item.catalog.name().to_owned(),
                    schema: item.namespace.to_string(),
                    table_type: item.table_type(),
                    table: item.table.name.clone(),
                    columns: item.column.map_or(Vec::new(), |(_, all)| all.to_vec()),
                });
            }
        }
        Ok(all)
    }
}

pub(crate) struct InformationSchema {
    session: Arc<Session>,
    catalogs: Vec<Listing>,
    view: Depth,
    schema: SchemaRef,
}

impl fmt::Debug for InformationSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}

impl Depth {
    fn batch(self, items: &[Item]) -> Result<RecordBatch> {
        let (catalog, schema) =
            if self == Self::Schemata { ("catalog_name", "schema_name") } else { ("table_catalog", "table_schema") };
        let mut columns = vec![
            (catalog, texts(items.iter().map(|item| item.catalog.name()))),
            (schema, texts(items.iter().map(|item| item.namespace.to_string()))),
        ];
        let described = |text: fn(&ColumnDescription) -> Option<&str>| -> ArrayRef {
            Arc::new(items.iter().map(|item| text(item.column()?)).collect::<StringArray>())
        };
        columns
            .extend((self != Self::Schemata).then(|| ("table_name", texts(items.iter().map(|item| &item.table.name)))));
        match self {
            Self::Schemata => {}
            Self::Tables => {
                let formats = items.iter().map(|item| item.table.format.as_ref().map(TableFormat::name));
                columns.extend([
                    ("table_type", texts(items.iter().map(Item::table_type))),
                    ("table_format", Arc::new(formats.collect::<StringArray>())),
                ]);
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
    pub fn new(session: Arc<Session>, catalogs: Vec<Listing>, wanted: &str) -> Result<Self> {
        let Some((_, view)) = names::find("table", wanted, VIEWS, |(name, _)| *name)? else {
            return Err(Error::not_found(format!("table information_schema.{wanted} not found"))
                .hint("It has schemata, tables and columns."));
        };
        Ok(Self { session, catalogs, view, schema: view.batch(&[])?.schema() })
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
        projection: Option<&[usize]>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        const NAME_COLUMNS: usize = 3;
        let schema = DFSchema::try_from(self.schema.clone())?;
        let filters = filters.iter().filter_map(|filter| state.create_physical_expr(filter.clone(), &schema).ok());
        let only_names =
            self.view == Depth::Tables && projection.is_some_and(|used| used.iter().all(|at| *at < NAME_COLUMNS));
        let detail = if only_names { Detail::Names } else { Detail::Formats };
        let walk = Walk {
            session: &self.session,
            view: self.view,
            schema: &self.schema,
            filters: filters.collect(),
            wanted: &|_| true,
            detail,
        };
        let rows = walk.items(&self.catalogs).await.and_then(|items| self.view.batch(&items)).map_err(external)?;
        memory_table(rows.schema(), vec![rows]).map_err(external)?.scan(state, projection, &[], None).await
    }
}
