//! Sessions and statements. Every way in, the shell included, runs its SQL through [`Session::submit`].

mod bind;
mod catalogs;
mod complete;
mod describe;
mod discovery;
mod engine;
mod errors;
mod execute;
mod growth;
mod information_schema;
mod listing;
mod memory;
mod paths;
mod planning;
mod prepare;
mod query_log;
mod scratch;
mod session;
mod shortcuts;
mod sql;
mod system;
mod tables;
mod tree;
mod user;
mod views;

pub use complete::name_before;
pub use describe::of_arrow as describe_columns;
pub use engine::{Engine, EngineOptions};
pub use information_schema::{Depth, Listed, Wanted};
pub use lakemoor_registry::{ColumnDescription, Config};
pub use prepare::Description;
pub use query_log::Control;
pub use session::{Output, Request, Rows, Session};
pub use sql::{
    Parameter, Splitter, count_parameters, parse_query, quote_name, quote_text, redact, tokens, with_parameters,
};
pub use tree::Node;
pub use user::User;
