//! The one scan. A table format lists its files; everything from there to Arrow batches happens here:
//! pruning, field ids, deletes and filters.

mod cache;
mod calendar;
mod column;
mod conform;
mod counted;
mod deletes;
mod exec;
mod file;
mod file_set;
mod filter;
mod keys;
mod metrics;
mod part;
mod provider;
mod prune;
mod queue;
mod read;
mod read_packed;
mod ready_file;
mod sample;
mod survey;
mod text;

pub use cache::ColumnCache;
pub use column::{Column, MappedName, child_fields};
pub use conform::{conform, retag_timestamps};
pub use deletes::{Deletes, EqualityDeletes, FILE_PATH_ID, PositionDeletes};
pub use exec::ScanExec;
pub use file::avro::AvroFile;
pub use file::{file_columns, read_file};
pub use file_set::{DataFile, FileFormat, FileSet, FileTable, Layout, StoredFile};
pub use keys::PushKeyFilters;
pub use metrics::ScanProgress;
pub use provider::{ScanProvider, ScanSettings};
pub use prune::{Pruner, Zone, Zones};
pub use sample::Sample;
pub use text::{
    Codec, Csv, Delimited, Spelling, Syntax, TextFormat, header_names, sample_text, values_from_json, values_from_text,
};

use datafusion::error::DataFusionError;

/// Call it before long work. A task that this thread has woken waits in a slot from which no idle thread may take it,
/// until a newer task pushes it out.
pub fn release_woken_task() {
    drop(tokio::spawn(async {}));
}

/// Carries our error through DataFusion, so that its kind and hint survive.
pub fn external(error: lakemoor_core::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
