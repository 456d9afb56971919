//! The `datafusion` catalog: a session's tables in memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::datasource::MemTable;
use iceberg::spec::Schema;
use lakemoor_core::{Error, Result, names};
use lakemoor_formats::iceberg::query_column;
use lakemoor_scan::Column;

use crate::Session;
use crate::errors::from_datafusion;

pub(crate) const SCRATCH_SCHEMA: &str = "public";

#[derive(Clone)]
pub(crate) struct ScratchTable {
    pub definition: Arc<Schema>,
    pub schema: SchemaRef,
    batches: Vec<RecordBatch>,
    pub bytes: usize,
}

impl ScratchTable {
    pub fn new(definition: Schema, zone: &str) -> Result<Self> {
        let columns = definition
            .as_struct()
            .fields()
            .iter()
            .map(|field| query_column(field, zone))
            .collect::<Result<Vec<_>>>()?;
        Ok(Self { definition: Arc::new(definition), schema: Column::schema(&columns), batches: Vec::new(), bytes: 0 })
    }

    /// Returns the number of rows.
    pub fn append(&mut self, batches: Vec<RecordBatch>) -> u64 {
        let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        self.bytes += batches.iter().map(get_record_batch_memory_size).sum::<usize>();
        self.batches.extend(batches);
        rows
    }

    pub fn provider(&self) -> Result<Arc<dyn TableProvider>> {
        memory_table(self.schema.clone(), self.batches.clone())
    }
}

pub(crate) fn memory_table(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(schema, vec![batches]).map_err(from_datafusion)?))
}

impl Session {
    /// The table and its exact name.
    pub(crate) fn scratch_table(&self, wanted: &str) -> Result<(String, ScratchTable)> {
        let tables = &self.state.lock().scratch;
        let found =
            names::find("table", wanted, tables, |(name, _)| *name)?.map(|(name, table)| (name.clone(), table.clone()));
        found.ok_or_else(|| {
            Error::not_found(format!("table datafusion.{SCRATCH_SCHEMA}.{wanted} not found"))
                .suggest(wanted, tables.keys())
        })
    }
}
