//! What our SQL means where DataFusion's defaults say otherwise. We answer as DuckDB does.

mod arithmetic;
mod chain;
mod conversions;
mod extremes;
mod functions;
mod library;
mod operators;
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
use datafusion::optimizer::Analyzer;

pub use functions::{CAST_MARKER, UUID_FUNCTION, constant_function};
pub use time::timezone_function;
pub use types::{Types, sql_type_name};

/// Puts our functions and rewrites in the place of DataFusion's.
pub fn install(builder: SessionStateBuilder) -> datafusion::error::Result<SessionState> {
    let rules = std::iter::once(Arc::new(rewrite::Semantics) as _).chain(Analyzer::new().rules).collect();
    let mut state =
        builder.with_analyzer_rules(rules).with_physical_optimizer_rule(Arc::new(yielding::YieldAfterJoins)).build();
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
