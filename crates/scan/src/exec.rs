//! The scan as a node in DataFusion's physical plan.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Statistics, stats::Precision};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{Column as ColumnExpr, DynamicFilterPhysicalExpr};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterPushdownResult, ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation, PushedDown,
};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs, apply_expression_roots,
};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakemoor_storage::local_path;
use parking_lot::Mutex;

use crate::filter::{Filters, positions_in};
use crate::keys::KeyFilter;
use crate::metrics::ScanMetrics;
use crate::queue::WorkQueue;
use crate::read::{Output, read_part};
use crate::{FileSet, ScanSettings};

/// Fewer rows than this are read by one thread, which also keeps them in order.
const ROWS_PER_PARTITION: u64 = 64 * 1024;
/// Remote row groups are fetched ahead, for each partition, up to about this many bytes of file.
const READ_AHEAD_BYTES: u64 = 64 << 20;
const MAX_PARTS_AHEAD: u64 = 16;

/// The queue of the run in progress, and the partitions that have joined it.
type Run = Option<(Arc<WorkQueue>, HashSet<usize>)>;

#[derive(Clone)]
pub(crate) struct ScanExec {
    table_name: String,
    files: Arc<FileSet>,
    output: Arc<Output>,
    /// Over the whole table's columns, not the output's.
    filters: Vec<Arc<dyn PhysicalExpr>>,
    /// Each after the position in the table of the column that it tests.
    key_filters: Vec<(usize, Arc<KeyFilter>)>,
    /// For all the table's columns, before any filter.
    statistics: Arc<Statistics>,
    settings: Arc<ScanSettings>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    run: Arc<Mutex<Run>>,
}

impl ScanExec {
    pub fn new(
        table_name: String,
        files: FileSet,
        output: Output,
        statistics: Statistics,
        settings: Arc<ScanSettings>,
        threads: usize,
    ) -> Self {
        let rows = statistics.num_rows.get_value().copied().unwrap_or_default() as u64;
        let partitions = if rows >= ROWS_PER_PARTITION || files.files.len() >= 64 { threads } else { 1 };
        Self {
            table_name,
            files: Arc::new(files),
            properties: properties(output.schema.clone(), Partitioning::UnknownPartitioning(partitions)),
            output: Arc::new(output),
            filters: Vec::new(),
            key_filters: Vec::new(),
            statistics: Arc::new(statistics),
            settings,
            metrics: ExecutionPlanMetricsSet::new(),
            run: Arc::default(),
        }
    }

    /// A copy that has not run.
    fn fresh(&self) -> Self {
        Self { run: Arc::default(), metrics: ExecutionPlanMetricsSet::new(), ..self.clone() }
    }

    /// `column` is one of the output's.
    pub fn with_key_filter(&self, column: usize, filter: Arc<KeyFilter>) -> Self {
        let mut scan = self.fresh();
        scan.key_filters.push((self.output.positions[column], filter));
        scan
    }

    fn join_run(&self, partition: usize) -> Arc<WorkQueue> {
        let mut run = self.run.lock();
        // A partition that comes a second time is starting another run.
        if let Some((queue, joined)) = run.as_mut()
            && joined.insert(partition)
        {
            return queue.clone();
        }
        let progress = &self.settings.progress;
        progress.rows_planned.fetch_add(self.files.files.iter().map(|file| file.stored.likely_rows()).sum(), Relaxed);
        let filters = Filters::new(self.output.table.clone(), &self.filters, self.settings.pruning);
        let read = self.filters.iter().flat_map(positions_in).chain(self.output.positions.iter().copied()).unique();
        let columns = read.map(|position| self.output.table[position].clone()).collect();
        let queue = WorkQueue::new(
            self.files.clone(),
            columns,
            filters,
            ScanMetrics::new(&self.metrics),
            self.settings.clone(),
        );
        run.insert((Arc::new(queue), HashSet::from([partition]))).0.clone()
    }

    fn parts_ahead(&self) -> usize {
        let files = &self.files.files;
        if files.first().is_none_or(|file| local_path(&file.stored.location).is_some()) {
            return 1;
        }
        let mean_size = files.iter().map(|file| file.stored.size).sum::<u64>() / files.len() as u64;
        (READ_AHEAD_BYTES / mean_size.max(1)).clamp(2, MAX_PARTS_AHEAD) as usize
    }

    fn over_table(&self, filter: Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
        let rebind = |expr: Arc<dyn PhysicalExpr>| {
            let Some(column) = expr.downcast_ref::<ColumnExpr>() else { return Ok(Transformed::no(expr)) };
            let position = self.output.positions[column.index()];
            Ok(Transformed::yes(Arc::new(ColumnExpr::new(self.output.table[position].field.name(), position)) as _))
        };
        filter.transform_up(rebind).data()
    }
}

fn properties(schema: SchemaRef, partitioning: Partitioning) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut details = vec![
            format!("table={}", self.table_name),
            format!("columns=[{}]", self.output.schema.fields().iter().map(|field| field.name()).join(", ")),
            format!("files={}", self.files.files.len()),
            format!("files_pruned={}", self.files.files_pruned),
            format!("manifests_pruned={}", self.files.manifests_pruned),
        ];
        if !self.filters.is_empty() {
            details.push(format!("filter={}", self.filters.iter().join(" AND ")));
        }
        let keys = |(position, filter): &(usize, Arc<KeyFilter>)| {
            format!("keys_{}={}", filter.number, self.output.table[*position].field.name())
        };
        details.extend(self.key_filters.iter().map(keys));
        match format {
            DisplayFormatType::TreeRender => f.write_str(&details.join("\n")),
            _ => write!(f, "ScanExec: {}", details.join(", ")),
        }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.filters.iter(), f)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        // A runtime filter from the last run would drop rows that the next one needs.
        let mut scan = self.fresh();
        scan.filters.retain(|filter| !filter.is::<DynamicFilterPhysicalExpr>());
        Ok(Arc::new(scan))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let column_statistics =
            self.output.positions.iter().map(|position| self.statistics.column_statistics[*position].clone());
        let row_bytes: usize =
            self.output.schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(32)).sum();
        let partitions = args.partition().map_or(1, |_| self.properties.partitioning.partition_count());
        let num_rows = match self.statistics.num_rows {
            rows if self.filters.is_empty() && partitions == 1 => rows,
            rows => rows.map(|rows| rows.div_ceil(partitions)).to_inexact(),
        };
        let total_byte_size = num_rows.multiply(&Precision::Inexact(row_bytes));
        Ok(Arc::new(Statistics { num_rows, total_byte_size, column_statistics: column_statistics.collect() }))
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let position =
            |expr: &Arc<dyn PhysicalExpr>| Some(self.output.positions[expr.downcast_ref::<ColumnExpr>()?.index()]);
        let Some(positions) = projection.expr().iter().map(|item| position(&item.expr)).collect() else {
            return Ok(None);
        };
        Ok(Some(Arc::new(Self {
            output: Arc::new(Output { positions, schema: projection.schema(), ..Output::clone(&self.output) }),
            properties: properties(projection.schema(), self.properties.partitioning.clone()),
            ..self.fresh()
        })))
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        // A volatile expression from a projection above would be drawn once here and again there.
        let is_accepted = |offer: &&ChildFilterPushdownResult| !is_volatile(&offer.filter);
        let mut scan = self.fresh();
        for filter in
            offered.parent_filters.iter().filter(is_accepted).flat_map(|offer| split_conjunction(&offer.filter))
        {
            scan.filters.push(self.over_table(filter.clone())?);
        }
        let answers = offered
            .parent_filters
            .iter()
            .map(|offer| if is_accepted(&offer) { PushedDown::Yes } else { PushedDown::No });
        let answers = FilterPushdownPropagation::with_parent_pushdown_result(answers.collect());
        Ok(if scan.filters.len() == self.filters.len() { answers } else { answers.with_updated_node(Arc::new(scan)) })
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (queue, output, ahead) = (self.join_run(partition), self.output.clone(), self.parts_ahead());
        let (waiting, key_filters, metrics) = (queue.clone(), self.key_filters.clone(), self.metrics.clone());
        let parts = async move {
            waiting.filters.wait_for_keys(&key_filters, &metrics).await;
            stream::try_unfold(waiting, async |queue| {
                Ok::<_, DataFusionError>(queue.next().await?.map(|part| (part, queue)))
            })
        };
        let parts = parts.flatten_stream();
        let reads = parts.map_ok(move |(file, task)| {
            let read = read_part(queue.clone(), output.clone(), file, task);
            async move {
                match ahead {
                    1 => read.await,
                    _ => {
                        SpawnedTask::spawn(read).await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
                    }
                }
            }
        });
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let mut batches = reads.try_buffered(ahead).map_ok(stream::iter).try_flatten().boxed();
        let timed = stream::poll_fn(move |context| {
            let _timer = baseline.elapsed_compute().timer();
            baseline.record_poll(batches.poll_next_unpin(context))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), timed)))
    }
}
