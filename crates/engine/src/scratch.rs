//! The `datafusion` catalog: a session's tables in memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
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
    pub batches: Vec<RecordBatch>,
}

impl ScratchTable {
    pub fn new(definition: Schema, zone: &str) -> Result<Self> {
        let columns = definition
            .as_struct()
            .fields()
            .iter()
            .map(|field| query_column(field, zone))
            .collect::<Result<Vec<_>>>()?;
        Ok(Self { definition: Arc::new(definition), schema: Column::schema(&columns), batches: Vec::new() })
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
