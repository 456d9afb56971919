//! Table formats. Each turns what a catalog says of a table into a set of files, and the one scan reads those.

mod columns;
mod delta;
pub mod encode;
mod file_list;
mod hive;
mod hudi;
pub mod iceberg;
mod paimon;
pub mod plain;
mod types;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use lakemoor_catalog::{Entry, TableFormat};
use lakemoor_core::{Error, Result};
use lakemoor_scan::FileTable;

pub use self::types::parse_type;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Version {
    Current,
    /// A snapshot's id, or a version's number.
    Snapshot(i64),
    /// A branch or a tag.
    Ref(String),
    /// In milliseconds since 1970.
    AsOf(i64),
}

/// Makes a scan of some files. A table whose rows must be merged has more than one.
pub type Scanner<'a> = &'a (dyn Fn(Arc<dyn FileTable>) -> Arc<dyn TableProvider> + Sync);

/// Opens one version of a table. `zone` is the session's time zone.
pub async fn open(entry: Entry, version: &Version, zone: &str, scan: Scanner<'_>) -> Result<Arc<dyn TableProvider>> {
    let format = entry.format();
    Ok(scan(match entry {
        Entry::Iceberg(entry) => Arc::new(iceberg::IcebergTable::new(entry, version, zone)?),
        Entry::Folder(table) if format == TableFormat::Delta => {
            Arc::new(delta::DeltaTable::open(table, version, zone).await?)
        }
        Entry::Folder(table) if format == TableFormat::Paimon => return paimon::open(table, version, zone, scan).await,
        _ if *version != Version::Current => {
            return Err(Error::unsupported(format!("time travel is not supported for its format, {format}")));
        }
        Entry::Folder(table) => Arc::new(hudi::open(table, zone).await?),
        Entry::Hive(entry) => Arc::new(hive::HiveFiles::open(entry, zone).await?),
        Entry::View(_) => return Err(Error::internal("a view has no files")),
    }))
}

/// Parses one of a format's JSON files. The error names it.
fn parse_json<T: serde::de::DeserializeOwned>(location: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::corrupt(format!("cannot read {location}: {error}")))
}
