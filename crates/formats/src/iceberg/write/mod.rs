//! Appending rows to a table.

mod commit;
mod data_file;
mod manifest;
mod partitions;
mod settings;

use arrow::array::RecordBatch;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakemoor_catalog::{Catalog, TableEntry};
use lakemoor_core::{Error, ErrorKind, Result, TableName};
use lakemoor_scan::{Column, conform};
use lakemoor_storage::join;

use self::commit::Append;
use self::data_file::Layout;
use self::partitions::PartitionedWriter;
use self::settings::WriteSettings;
pub use self::settings::check_properties;
use super::types::{file_column, query_column};

const CONCURRENT_DELETES: usize = 16;

/// Writes data files, and then commits them all or none.
pub struct TableWriter {
    entry: TableEntry,
    query_columns: Vec<Column>,
    file_columns: Vec<Column>,
    files: PartitionedWriter,
}

fn check_writable(entry: &TableEntry) -> Result<()> {
    let table = &entry.metadata.table;
    let is_encrypted = table.encryption_keys_iter().len() > 0 || table.properties().contains_key("encryption.key-id");
    let has_variant = table.current_schema().field_id_to_fields().values().any(|field| field.field_type.is_variant());
    let reason = entry
        .metadata
        .unwritable_because
        .or(entry.planner.as_ref().map(|_| "server-side scan planning"))
        .or(is_encrypted.then_some("encryption"))
        .or(has_variant.then_some("a column of type variant"));
    reason
        .map_or(Ok(()), |reason| Err(Error::unsupported(format!("writing to a table with {reason} is not supported"))))
}

impl TableWriter {
    /// It holds at most about `memory_limit` bytes. `zone` is the session's time zone.
    pub fn new(entry: TableEntry, zone: &str, memory_limit: usize) -> Result<Self> {
        check_writable(&entry)?;
        let table = &entry.metadata.table;
        let fields = table.current_schema().as_struct().fields();
        let query_columns = fields.iter().map(|field| query_column(field, zone)).try_collect()?;
        let file_columns: Vec<_> = fields.iter().map(|field| file_column(field)).try_collect()?;
        let layout = Layout {
            table_schema: table.current_schema().clone(),
            file_schema: Column::schema(&file_columns),
            spec_id: table.default_partition_spec_id(),
            settings: WriteSettings::new(table.properties())?,
        };
        let folder =
            table.properties().get("write.data.path").cloned().unwrap_or_else(|| join(table.location(), "data"));
        let spec = table.default_partition_spec().clone();
        let files =
            PartitionedWriter::new(layout, file_columns.clone(), spec, entry.storage.clone(), folder, memory_limit);
        Ok(Self { entry, query_columns, file_columns, files })
    }

    /// The columns that the rows must have.
    pub fn columns(&self) -> &[Column] {
        &self.query_columns
    }

    /// Returns the number of rows. `before_commit` is the last chance to call it off.
    /// If it fails, its files are deleted, unless the commit may have landed.
    pub async fn append(
        mut self,
        rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
        catalog: &dyn Catalog,
        name: &TableName,
        before_commit: impl FnOnce() -> Result<()>,
        notify: impl Fn(String),
    ) -> Result<u64> {
        let mut append = Append::new(catalog, name);
        let outcome = self.write_and_commit(rows, &mut append, before_commit).await;
        append.notice.into_iter().for_each(notify);
        if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::UnknownOutcome) {
            // Nothing names these files, so one that stays does no harm.
            self.files.wait_for_files(0).await.ok();
            let (storage, written) = (&self.entry.storage, self.files.locations.into_iter().chain(append.locations));
            stream::iter(written)
                .for_each_concurrent(CONCURRENT_DELETES, |location| async move {
                    storage.delete(&location).await.unwrap_or_default()
                })
                .await;
        }
        outcome
    }

    async fn write_and_commit(
        &mut self,
        mut rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
        append: &mut Append<'_>,
        before_commit: impl FnOnce() -> Result<()>,
    ) -> Result<u64> {
        let mut count = 0;
        while let Some(batch) = rows.try_next().await? {
            if batch.num_rows() > 0 {
                count += batch.num_rows() as u64;
                let batch = self.in_file_form(&batch)?;
                self.files.write(batch).await?;
            }
        }
        let files = self.files.finish().await?;
        if count > 0 || self.entry.staged {
            before_commit()?;
            append.commit(self.entry.clone(), files).await?;
        }
        Ok(count)
    }

    fn in_file_form(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let arrays =
            batch.columns().iter().zip(&self.query_columns).zip(&self.file_columns).map(|((values, from), to)| {
                let name = to.field.name();
                if !to.field.is_nullable() && values.null_count() > 0 {
                    return Err(Error::invalid(format!(
                        "column \"{name}\" is NOT NULL, but a row has no value for it"
                    )));
                }
                conform(values, from, to, &[]).map_err(|error| Error::invalid(format!("column \"{name}\": {error}")))
            });
        RecordBatch::try_new(Column::schema(&self.file_columns), arrays.try_collect()?).map_err(Error::internal)
    }
}
