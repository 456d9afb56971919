//! What our SQL means where DataFusion's defaults say otherwise. We answer as DuckDB does.

mod arithmetic;
mod conversions;
mod functions;
mod operators;
mod sum;
mod types;
mod yielding;

use std::sync::Arc;

use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::ExprPlanner;

pub use functions::{UUID_FUNCTION, constant_function};
pub use types::{Types, sql_type_name};

/// Puts our functions and rewrites in the place of DataFusion's.
pub fn install(builder: SessionStateBuilder) -> datafusion::error::Result<SessionState> {
    let mut state = builder.with_physical_optimizer_rule(Arc::new(yielding::YieldAfterJoins)).build();
    state.register_udaf(sum::sum())?;
    state.register_udaf(sum::avg())?;
    state.register_udf(functions::uuid())?;
    state.register_function_rewrite(Arc::new(conversions::Conversions))?;
    Ok(state)
}

/// Plans operators. It goes before DataFusion's own planners.
pub fn operator_planner() -> Arc<dyn ExprPlanner> {
    Arc::new(operators::Operators)
}
