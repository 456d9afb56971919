//! Tests through the engine's public interface. They share one binary, since each one takes long to link.

#![allow(clippy::unwrap_used, clippy::panic)]

mod io_counts;
mod lake;
mod pruning;
mod sql_files;
