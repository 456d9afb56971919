//! A table as DataFusion's planner sees it.

use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, DFSchema, ScalarValue, Statistics};
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lakemoor_core::Error;

use crate::counted::CountedExec;
use crate::exec::{Planned, ScanExec};
use crate::read::Output;
use crate::survey::{Survey, survey};
use crate::{Column, ColumnCache, FileSet, FileTable, Pruner, ScanProgress, Zone, external};

/// What one statement's scans share.
#[derive(Debug)]
pub struct ScanSettings {
    /// Whether bounds may rule out data, and metadata may answer `count(*)`. The rows are the same either way.
    pub pruning: bool,
    pub cache: Option<Arc<ColumnCache>>,
    pub progress: Arc<ScanProgress>,
}

#[derive(Debug)]
pub struct ScanProvider {
    name: String,
    table: Arc<dyn FileTable>,
    schema: SchemaRef,
    settings: Arc<ScanSettings>,
}

impl ScanProvider {
    pub fn new(name: String, table: Arc<dyn FileTable>, settings: Arc<ScanSettings>) -> Self {
        Self { name, schema: Column::schema(table.columns()), table, settings }
    }

    /// With a `limit`, any so many rows will do.
    async fn plan_files(
        &self,
        pruner: &Pruner,
        positions: &[usize],
        limit: Option<usize>,
    ) -> lakemoor_core::Result<FileSet> {
        for column in positions.iter().map(|position| &self.table.columns()[*position]) {
            if let Some(kind) =
                column.find(&|inner| inner.unreadable_type.is_some()).and_then(|inner| inner.unreadable_type)
            {
                return Err(Error::unsupported(format!(
                    "column \"{}\" has the type {kind}, which is not supported",
                    column.field.name()
                ))
                .hint("Select the other columns by name."));
            }
        }
        if let Some(rows) = limit
            && let Some(files) = self.table.some_files(rows as u64, positions).await?
        {
            return Ok(files);
        }
        self.table.files(pruner, positions).await
    }

    fn statistics_of(&self, files: &FileSet, survey: &Survey) -> Statistics {
        let rows = survey.rows as usize;
        let is_exact = self.settings.pruning
            && files.files.iter().all(|file| file.deletes.is_empty() && file.stored.rows.is_some());
        let zone = |id| files.zones.get(&id).or(survey.zones.get(&id));
        let of_column = |column: &Column| {
            let distinct = column.id.and_then(|id| self.table.distinct_values(id));
            let known = column.id.and_then(zone).map(column_statistics).unwrap_or_default();
            known.with_distinct_count(distinct.map_or(Precision::Absent, |count| Precision::Inexact(count as usize)))
        };
        Statistics {
            num_rows: if is_exact { Precision::Exact(rows) } else { Precision::Inexact(rows) },
            total_byte_size: Precision::Absent,
            column_statistics: self.table.columns().iter().map(of_column).collect(),
        }
    }
}

/// Bounds may be truncated or cover deleted rows, so they serve estimates and never answers.
fn column_statistics(zone: &Zone) -> ColumnStatistics {
    fn extreme(bounds: &arrow::array::ArrayRef, accumulator: Result<impl Accumulator>) -> Option<ScalarValue> {
        let mut accumulator = accumulator.ok().filter(|_| bounds.null_count() == 0)?;
        accumulator.update_batch(std::slice::from_ref(bounds)).ok()?;
        accumulator.evaluate().ok().filter(|value| !value.is_null())
    }
    let min = extreme(&zone.min, MinAccumulator::try_new(zone.min.data_type()));
    let max = extreme(&zone.max, MaxAccumulator::try_new(zone.max.data_type()));
    let (min, max) = min.zip(max).filter(|(min, max)| min <= max).unzip();
    let nulls = (zone.nulls.null_count() == 0).then(|| zone.nulls.values().iter().map(|nulls| *nulls as usize).sum());
    ColumnStatistics {
        min_value: min.map_or(Precision::Absent, Precision::Inexact),
        max_value: max.map_or(Precision::Absent, Precision::Inexact),
        null_count: nulls.map_or(Precision::Absent, Precision::Inexact),
        ..ColumnStatistics::new_unknown()
    }
}

#[async_trait]
impl TableProvider for ScanProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Here filters only prune. The scan takes them over later, once the planner has estimated their effect.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = self.table.columns();
        let positions = projection.map_or_else(|| (0..columns.len()).collect(), <[usize]>::to_vec);
        let about_table = |error: Error| external(error.context(format!("table {}", self.name)));
        let is_unfiltered = filters.is_empty() && self.settings.pruning;
        if is_unfiltered
            && positions.is_empty()
            && let Some(rows) = self.table.rows().await.map_err(about_table)?
        {
            return Ok(Arc::new(CountedExec::new(self.name.clone(), rows as usize)));
        }
        let schema = DFSchema::try_from(self.schema.clone())?;
        // A filter with a subquery has no value yet. It prunes when the scan runs.
        let conditions = filters
            .iter()
            .filter(|_| self.settings.pruning)
            .filter_map(|filter| state.create_physical_expr(filter.clone(), &schema).ok());
        let pruner = Pruner::new(columns, conditions);
        let mut files =
            self.plan_files(&pruner, &positions, limit.filter(|_| is_unfiltered)).await.map_err(about_table)?;
        files.storage = files.storage.counted_apart();
        let survey =
            survey(&mut files, &positions.iter().map(|position| &columns[*position]).collect::<Vec<_>>()).await;
        let statistics = self.statistics_of(&files, &survey);
        let schema = Arc::new(self.schema.project(&positions)?);
        let output = Output { table: columns.into(), schema, positions, stops_early: limit.is_some() };
        let planned = Planned {
            name: self.name.clone(),
            table: self.table.clone(),
            files: Arc::new(files),
            pruner,
            statistics,
            sample: Default::default(),
            settings: self.settings.clone(),
        };
        Ok(Arc::new(ScanExec::new(planned, output, state.config().target_partitions())))
    }
}
