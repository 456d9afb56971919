//! What our SQL means where DataFusion's defaults say otherwise. We answer as DuckDB does.

mod arithmetic;
mod chain;
mod conversions;
mod exec;
mod extremes;
mod functions;
mod joins;
mod library;
mod operators;
mod rewrite;
mod shared;
mod sliding;
mod subqueries;
mod sum;
mod time;
mod types;
mod yielding;

use std::sync::Arc;

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::optimizer::{Analyzer, Optimizer};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;

pub use functions::{CAST_MARKER, UUID_FUNCTION, constant_function};
pub use time::timezone_function;
pub use types::{Types, sql_type_name};

type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
type Plan = Arc<dyn ExecutionPlan>;
type Expression = Arc<dyn PhysicalExpr>;

extensions_options! {
    /// The switches of those of our rules for which DataFusion has none.
    pub struct Rewrites {
        pub shared_subqueries: bool, default = true
        pub early_aggregation: bool, default = true
        pub operators: bool, default = true
        /// Whether nodes show their estimated rows.
        pub shows_estimates: bool, default = false
    }
}

impl ConfigExtension for Rewrites {
    const PREFIX: &'static str = "lakemoor";
}

impl Rewrites {
    fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }
}

/// Puts our functions and rewrites in the place of DataFusion's.
pub fn install(builder: SessionStateBuilder) -> datafusion::error::Result<SessionState> {
    let rules = std::iter::once(Arc::new(rewrite::Semantics) as _).chain(Analyzer::new().rules).collect();
    let logical = Optimizer::new().rules.into_iter().map(joins::minding_null_keys).collect();
    let mut physical = PhysicalOptimizer::new().rules;
    let sides = physical.iter().position(|rule| rule.name() == JoinSelection::new().name()).unwrap_or_default();
    physical
        .splice(sides + 1..sides + 1, [Arc::new(joins::OrderJoins) as PhysicalRule, Arc::new(joins::AggregateEarly)]);
    physical.insert(sides, Arc::new(shared::ShareSubqueries));
    physical.extend([
        Arc::new(yielding::YieldAfterJoins) as PhysicalRule,
        Arc::new(lakemoor_scan::PushKeyFilters),
        Arc::new(exec::UseOwnOperators),
        Arc::new(shared::LinkSubqueries),
    ]);
    let mut state = builder
        .with_analyzer_rules(rules)
        .with_optimizer_rules(logical)
        .with_physical_optimizer_rules(physical)
        .build();
    state.register_udaf(sum::sum())?;
    state.register_udaf(sum::avg())?;
    state.register_udf(functions::uuid())?;
    state.register_udf(functions::cast_marker())?;
    library::register(&mut state)?;
    Ok(state)
}

/// Plans operators. It goes before DataFusion's own planners.
pub fn operator_planner() -> Arc<dyn ExprPlanner> {
    Arc::new(operators::Operators)
}
