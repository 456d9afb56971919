//! Apache Iceberg, format versions 1 to 3. The `iceberg` crate supplies the metadata types and the manifest writers;
//! no value of its Arrow version is used.

mod deletes;
mod inspect;
mod listing;
mod manifest;
mod planned;
mod predicate;
mod relocation;
mod table;
mod transform;
mod types;
mod values;
mod write;
mod zones;

pub use inspect::MetadataTable;
pub use table::IcebergTable;
pub use types::{field_from_arrow, query_column};
pub use values::{literal_from_value, scalar_from_literal};
pub use write::{TableWriter, check_properties};

use lakemoor_catalog::invalid;
