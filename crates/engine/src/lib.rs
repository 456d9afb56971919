//! Sessions and statements. Every way in, the shell included, runs its SQL through [`Session::execute`].

mod bind;
mod catalogs;
mod complete;
mod describe;
mod engine;
mod errors;
mod execute;
mod information_schema;
mod paths;
mod planning;
mod query_log;
mod scratch;
mod session;
mod sql;
mod system;
mod tables;
mod views;

pub use engine::{Engine, EngineOptions};
pub use lakemoor_registry::Config;
pub use session::{Output, Rows, Session};
pub use sql::{Splitter, quote_name, redact};
