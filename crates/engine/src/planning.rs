//! From a bound statement to a stream of batches, through DataFusion.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, ScalarValue, TableReference, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource, WindowUDF, cast,
};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use datafusion::sql::planner::{NullOrdering, ParserOptions, PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast;
use futures::{StreamExt, future};
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_planner::{Rewrites, Types, constant_function, operator_planner, timezone_function};
use lakemoor_scan::ScanSettings;
use parking_lot::Mutex;

use crate::bind::{Binder, shown_name};
use crate::errors::{from_datafusion, from_optimizer};
use crate::listing::Listing;
use crate::query_log::QueryRecord;
use crate::views::Origin;
use crate::{Rows, Session, growth};

type Planned<T> = datafusion::error::Result<T>;

pub(crate) fn initial_state(threads: usize, runtime: Arc<RuntimeEnv>) -> Result<SessionState> {
    let mut config = SessionConfig::new().with_target_partitions(threads).with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.sql_parser.default_null_ordering = "nulls_last".into();
    // A join looks whole-number keys up in an array, unless that would be both large and mostly empty.
    options.execution.perfect_hash_join_small_build_threshold = 1 << 18;
    options.execution.perfect_hash_join_min_key_density = 0.04;
    // Planning a scan waits for its manifests, and uses no core meanwhile.
    options.execution.planning_concurrency = 32;
    // Fields may differ from their logical forms in metadata and nullability alone, which is harmless.
    options.execution.skip_physical_aggregate_schema_check = true;
    let builder = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).with_default_features();
    lakemoor_planner::install(builder).map_err(from_datafusion)
}

/// One statement's view of its session: the settings and the time are fixed, and its tables are loaded once.
pub(crate) struct Planning {
    pub session: Arc<Session>,
    pub time_zone: Arc<str>,
    pub scans: Arc<ScanSettings>,
    pub record: Arc<QueryRecord>,
    /// Set while a view's own query is planned.
    pub origin: Option<Origin>,
    pub listings: Mutex<HashMap<String, Listing>>,
    state: SessionState,
    expr_planners: Vec<Arc<dyn ExprPlanner>>,
    /// By the names that binding gave them.
    sources: HashMap<String, Arc<dyn TableSource>>,
}

impl Planning {
    pub fn new(session: &Arc<Session>, record: &Arc<QueryRecord>) -> Self {
        let (time_zone, shortcuts) = {
            let state = session.state.lock();
            (state.time_zone.clone(), state.shortcuts)
        };
        let mut state = session.engine.datafusion.clone();
        let options = state.config_mut().options_mut();
        options.execution.time_zone = time_zone.parse().ok();
        options.optimizer.join_reordering = shortcuts.join_order;
        options.optimizer.enable_join_dynamic_filter_pushdown = shortcuts.runtime_filters;
        options.extensions.insert(shortcuts.rewrites());
        let cache = shortcuts.column_cache.then(|| session.engine.columns.clone());
        state.mark_start_execution();
        Self {
            session: session.clone(),
            time_zone,
            scans: Arc::new(ScanSettings { pruning: shortcuts.pruning, cache, progress: record.control.scans.clone() }),
            record: record.clone(),
            origin: None,
            listings: Mutex::default(),
            expr_planners: std::iter::once(operator_planner()).chain(state.expr_planners().iter().cloned()).collect(),
            state,
            sources: HashMap::new(),
        }
    }

    fn sql_planner(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::new()
            .with_parse_float_as_decimal(true)
            .with_enable_ident_normalization(false)
            .with_collect_spans(true);
        SqlToRel::new_with_options(self, ParserOptions { default_null_ordering: NullOrdering::NullsLast, ..options })
    }

    /// Makes a table known under a name that binding leaves alone, as the target of an `INSERT` is.
    pub fn add_source(&mut self, name: String, source: Arc<dyn TableSource>) {
        self.sources.insert(name, source);
    }

    /// Loads all the tables of `query` at once, binds its names, and plans the statement that `wrap` makes of it.
    pub async fn plan(
        &mut self,
        query: Box<ast::Query>,
        wrap: impl FnOnce(Box<ast::Query>) -> ast::Statement,
    ) -> Result<LogicalPlan> {
        let mut tables = HashMap::new();
        let (bound, unknown_column) = loop {
            let (mut bound, mut binder) = (query.clone(), Binder::new(&tables, self.state.aggregate_functions()));
            let outcome = binder.bind_query(&mut bound);
            let Binder { missing, unknown_column, sources, .. } = binder;
            if missing.is_empty() {
                self.sources.extend(sources.into_iter().map(|(name, provider)| (name, provider_as_source(provider))));
                break (outcome.map(|_| bound)?, unknown_column);
            }
            let this = &*self;
            let loads = missing.into_iter().map(|(request, position)| async move {
                this.open_table(&request).await.map(|table| (request, table)).map_err(|error| error.at(position))
            });
            tables.extend(future::try_join_all(loads).await?);
        };
        growth::check_query(&bound)?;
        let plan = self.sql_planner().sql_statement_to_plan(wrap(bound)).map_err(|error| {
            let is_about_a_name =
                matches!(error.iter().next().map(DataFusionError::find_root), Some(DataFusionError::SchemaError(..)));
            unknown_column.filter(|_| is_about_a_name).unwrap_or_else(|| from_datafusion(error))
        })?;
        growth::check_filters(&plan).map(|()| plan)
    }

    pub fn data_type(&self, sql_type: ast::DataType) -> Result<DataType> {
        let null = Box::new(ast::Expr::value(ast::Value::Null));
        Ok(self
            .constant(&ast::Expr::Cast { kind: ast::CastKind::Cast, expr: null, data_type: sql_type, format: None })?
            .data_type())
    }

    pub fn constant(&self, expr: &ast::Expr) -> Result<ScalarValue> {
        let evaluate = || {
            let schema = DFSchema::empty();
            let expr = self.sql_planner().sql_to_expr(expr.clone(), &schema, &mut PlannerContext::new())?;
            let one_row = RecordBatch::try_new_with_options(
                Arc::new(Schema::empty()),
                Vec::new(),
                &RecordBatchOptions::new().with_row_count(Some(1)),
            )?;
            ScalarValue::try_from_array(
                &self.state.create_physical_expr(expr, &schema)?.evaluate(&one_row)?.into_array(1)?,
                0,
            )
        };
        evaluate().map_err(from_datafusion)
    }

    /// The columns of a plan's result. Their types are final only once the plan has been analysed.
    pub fn result_schema(&self, plan: &LogicalPlan) -> Result<SchemaRef> {
        let analysed = self.state.analyzer().execute_and_check(plan.clone(), self.state.config_options(), |_, _| {});
        Ok(shown_schema(analysed.map_err(from_datafusion)?.schema().as_arrow()))
    }

    /// Converts a plan's columns, by position, to the types of `target`.
    pub fn cast_to(plan: LogicalPlan, target: &Schema) -> Result<LogicalPlan> {
        let columns = plan.schema().columns().into_iter().zip(target.fields()).enumerate();
        let casts = columns
            .map(|(position, (column, field))| {
                cast(Expr::Column(column), field.data_type().clone()).alias(format!("#{position}"))
            })
            .collect_vec();
        LogicalPlanBuilder::from(plan).project(casts).and_then(LogicalPlanBuilder::build).map_err(from_datafusion)
    }

    pub async fn execute(&self, plan: &LogicalPlan) -> Result<Rows> {
        // Binding admits only queries. This is the second lock on that door.
        let only_reads = |node: &LogicalPlan| match node {
            LogicalPlan::Ddl(_) | LogicalPlan::Dml(_) | LogicalPlan::Copy(_) | LogicalPlan::Statement(_) => {
                Err(plan_datafusion_err!("a query cannot change anything"))
            }
            _ => Ok(TreeNodeRecursion::Continue),
        };
        plan.apply_with_subqueries(only_reads).map_err(from_datafusion)?;
        let mut state = Cow::Borrowed(&self.state);
        if matches!(plan, LogicalPlan::Analyze(_))
            && let Some(rewrites) = state.to_mut().config_mut().options_mut().extensions.get_mut::<Rewrites>()
        {
            rewrites.shows_estimates = true;
        }
        let physical = state.create_physical_plan(plan).await.map_err(from_optimizer)?;
        let schema = shown_schema(&physical.schema());
        let batches = execute_stream(physical, self.state.task_ctx()).map_err(from_datafusion)?;
        let shown = schema.clone();
        let rename = move |batch: RecordBatch| {
            let options =
                RecordBatchOptions::new().with_row_count(Some(batch.num_rows())).with_match_field_names(false);
            RecordBatch::try_new_with_options(shown.clone(), batch.columns().to_vec(), &options)
                .map_err(Error::internal)
        };
        Ok(Rows { schema, batches: batches.map(move |batch| rename(batch.map_err(from_datafusion)?)).boxed() })
    }
}

fn shown_schema(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(
        schema
            .fields()
            .iter()
            .map(|field| Field::clone(field).with_name(shown_name(field.name())).with_nullable(true))
            .collect_vec(),
    ))
}

impl ContextProvider for Planning {
    fn get_table_source(&self, name: TableReference) -> Planned<Arc<dyn TableSource>> {
        self.sources.get(name.table()).cloned().ok_or_else(|| plan_datafusion_err!("table {name} not found"))
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> Planned<Arc<dyn TableSource>> {
        use datafusion::catalog::TableFunctionArgs;
        use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
        let function = self
            .state
            .table_functions()
            .get(name)
            .ok_or_else(|| plan_datafusion_err!("unknown table function {name}"))?;
        let simplifier = ExprSimplifier::new(
            SimplifyContext::builder().with_config_options(self.state.config_options().clone()).build(),
        );
        let fold = |argument| match simplifier.simplify(simplifier.coerce(argument, &DFSchema::empty())?)? {
            Expr::Literal(value, _) if value.data_type().is_integer() => {
                Ok(Expr::Literal(value.cast_to(&DataType::Int64)?, None))
            }
            other => Ok(other),
        };
        let arguments = arguments.into_iter().map(fold).collect::<Planned<Vec<_>>>()?;
        function
            .create_table_provider_with_args(TableFunctionArgs::new(&arguments, &self.state))
            .map(provider_as_source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Planned<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expr_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Types { zone: self.time_zone.clone() }))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let value = match name {
            "now" | "current_timestamp" => ScalarValue::TimestampMicrosecond(
                self.state.execution_props().query_execution_start_time.map(|now| now.timestamp_micros()),
                Some(self.time_zone.clone()),
            ),
            "current_catalog" | "current_database" => self.session.state.lock().catalog.as_str().into(),
            "current_schema" => self.session.state.lock().namespace.to_string().into(),
            "current_user" | "session_user" => self.session.user().caller.name.as_str().into(),
            "timezone" => return Some(timezone_function(self.time_zone.clone())),
            "version" => concat!("Lakemoor ", env!("CARGO_PKG_VERSION")).into(),
            _ => {
                let function = self.state.scalar_functions().get(name)?;
                return Some(
                    function.inner().with_updated_config(self.options()).map_or_else(|| function.clone(), Arc::new),
                );
            }
        };
        Some(constant_function(name, value))
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.state.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
