//! What our SQL means where DataFusion's defaults say otherwise. We answer as DuckDB does.

mod arithmetic;
mod chain;
mod conversions;
mod extremes;
mod functions;
mod joins;
mod library;
mod operators;
mod repeated_names;
mod rewrite;
mod sliding;
mod subqueries;
mod sum;
mod time;
mod types;
mod yielding;

use std::sync::Arc;

use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::optimizer::{Analyzer, Optimizer};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

pub use functions::{CAST_MARKER, UUID_FUNCTION, constant_function};
pub use time::timezone_function;
pub use types::{Types, sql_type_name};

type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Puts our functions and rewrites in the place of DataFusion's. `last_rule` sees the finished physical plan.
pub fn install(builder: SessionStateBuilder, last_rule: PhysicalRule) -> datafusion::error::Result<SessionState> {
    let rules = std::iter::once(Arc::new(rewrite::Semantics) as _).chain(Analyzer::new().rules).collect();
    let logical = Optimizer::new().rules.into_iter().map(joins::minding_null_keys).collect();
    let mut physical: Vec<_> =
        PhysicalOptimizer::new().rules.into_iter().map(repeated_names::minding_repeated_names).collect();
    let after_sides =
        physical.iter().position(|rule| rule.name() == JoinSelection::new().name()).map_or(0, |at| at + 1);
    physical.insert(after_sides, Arc::new(joins::OrderJoins));
    physical.extend([Arc::new(yielding::YieldAfterJoins), last_rule]);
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
