//! Table formats. Each turns a catalog's table entry into a file set for the one scan.

pub mod iceberg;
