//! The scan as a node in DataFusion's physical plan.

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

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
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs, apply_expression_roots,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::filter::Filters;
use crate::keys::KeyFilter;
use crate::metrics::ScanMetrics;
use crate::queue::WorkQueue;
use crate::read::{Output, read_task};
use crate::{Column, FileSet, FileTable, Pruner, Sample, ScanSettings};

/// Fewer rows than this are read by one thread, which also keeps them in order.
const ROWS_PER_PARTITION: u64 = 64 * 1024;
/// Remote row groups are fetched ahead, for each partition, up to about this many bytes of file.
const READ_AHEAD_BYTES: u64 = 64 << 20;
const MIN_PARTS_AHEAD: u64 = 3;
const MAX_PARTS_AHEAD: u64 = 16;

/// One run of a scan.
#[derive(Clone)]
struct Run {
    queue: Arc<WorkQueue>,
    /// It ends before the first part is taken.
    prefetch: Shared<BoxFuture<'static, Result<(), Arc<DataFusionError>>>>,
    joined_partitions: HashSet<usize>,
}

/// What is settled once a scan's files are listed.
pub(crate) struct Planned {
    pub name: String,
    pub table: Arc<dyn FileTable>,
    pub files: Arc<FileSet>,
    /// What they were chosen with.
    pub pruner: Pruner,
    /// For all the table's columns, before any filter.
    pub statistics: Statistics,
    pub sample: OnceLock<Sample>,
    pub settings: Arc<ScanSettings>,
}

#[derive(Clone)]
pub struct ScanExec {
    planned: Arc<Planned>,
    output: Arc<Output>,
    /// Over the whole table's columns, not the output's.
    filters: Vec<Arc<dyn PhysicalExpr>>,
    /// Each after the position in the table of the column that it tests.
    key_filters: Vec<(usize, Arc<KeyFilter>)>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    run: Arc<Mutex<Option<Run>>>,
}

impl ScanExec {
    pub(crate) fn new(planned: Planned, output: Output, threads: usize) -> Self {
        let rows = planned.statistics.num_rows.get_value().copied().unwrap_or_default() as u64;
        let partitions = if rows >= ROWS_PER_PARTITION || planned.files.files.len() >= 64 { threads } else { 1 };
        Self {
            planned: Arc::new(planned),
            properties: properties(output.schema.clone(), Partitioning::UnknownPartitioning(partitions)),
            output: Arc::new(output),
            filters: Vec::new(),
            key_filters: Vec::new(),
            metrics: ExecutionPlanMetricsSet::new(),
            run: Arc::default(),
        }
    }

    /// The table's columns, with their statistics.
    pub fn table(&self) -> (&[Column], &Statistics) {
        (&self.output.table, &self.planned.statistics)
    }

    /// In the table, of the columns that it returns.
    pub fn positions(&self) -> &[usize] {
        &self.output.positions
    }

    /// The query's filters on the table's columns, whether the scan applies them yet or a node above does.
    pub fn conditions(&self) -> &[Arc<dyn PhysicalExpr>] {
        self.planned.pruner.conjuncts()
    }

    pub fn sample(&self) -> Option<&Sample> {
        let Planned { files, pruner, sample, settings, .. } = &*self.planned;
        let cache = settings.cache.as_ref()?;
        Some(sample.get_or_init(|| Sample::take(files, cache, &self.output, self.conditions(), pruner)))
    }

    /// Equal for scans of one statement that have the same table, files and columns. `None` once it has filters.
    pub fn identity(&self) -> Option<(usize, Vec<usize>, Vec<Arc<str>>)> {
        let files = self.planned.files.files.iter().map(|file| file.stored.location.clone());
        let is_plain = self.filters.is_empty() && self.key_filters.is_empty();
        is_plain.then(|| (Arc::as_ptr(&self.planned.table).addr(), self.output.positions.clone(), files.collect()))
    }

    /// A copy that has not run.
    fn fresh(&self) -> Self {
        Self { run: Arc::default(), metrics: ExecutionPlanMetricsSet::new(), ..self.clone() }
    }

    /// `column` is one of the output's.
    pub(crate) fn with_key_filter(&self, column: usize, filter: Arc<KeyFilter>) -> Self {
        let mut scan = self.fresh();
        scan.key_filters.push((self.output.positions[column], filter));
        scan
    }

    fn join_run(&self, partition: usize) -> Run {
        let (mut run, Planned { files, settings, .. }) = (self.run.lock(), &*self.planned);
        // A partition that comes a second time is starting another run.
        if let Some(run) = run.as_mut()
            && run.joined_partitions.insert(partition)
        {
            return run.clone();
        }
        settings
            .progress
            .rows_planned
            .fetch_add(files.files.iter().map(|file| file.stored.likely_rows()).sum(), Relaxed);
        let filters = Filters::new(self.output.table.clone(), &self.filters, settings.pruning);
        let metrics = ScanMetrics::new(&self.metrics);
        let queue = Arc::new(WorkQueue::new(files.clone(), self.output.clone(), filters, metrics, settings.clone()));
        let (early, parts) = (queue.clone(), self.parts_ahead() * self.properties.partitioning.partition_count());
        let prefetch = in_background(files.is_remote(), async move { early.prefetch(parts).await });
        let prefetch = prefetch.map_err(Arc::new).boxed().shared();
        run.insert(Run { queue, prefetch, joined_partitions: HashSet::from([partition]) }).clone()
    }

    fn parts_ahead(&self) -> usize {
        let files = &self.planned.files;
        if !files.is_remote() {
            return 1;
        }
        let mean_size = files.files.iter().map(|file| file.stored.size).sum::<u64>() / files.files.len() as u64;
        (READ_AHEAD_BYTES / mean_size.max(1)).clamp(MIN_PARTS_AHEAD, MAX_PARTS_AHEAD) as usize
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

/// Starts `work` now if it is wanted in the background, and else when it is awaited.
fn in_background<T: Send + 'static>(
    is_wanted: bool,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> BoxFuture<'static, Result<T>> {
    match is_wanted {
        true => SpawnedTask::spawn(work)
            .map(|done| done.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?)
            .boxed(),
        false => work.boxed(),
    }
}

pub(crate) fn properties(schema: SchemaRef, partitioning: Partitioning) -> Arc<PlanProperties> {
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
            format!("table={}", self.planned.name),
            format!("columns=[{}]", self.output.schema.fields().iter().map(|field| field.name()).join(", ")),
            format!("files={}", self.planned.files.files.len()),
            format!("files_pruned={}", self.planned.files.files_pruned),
            format!("manifests_pruned={}", self.planned.files.manifests_pruned),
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
        let (metrics, counts) =
            (ExecutionPlanMetricsSet::from(self.metrics.clone_inner()), self.planned.files.storage.counts());
        for (name, count) in [("storage_requests", &counts.requests), ("bytes_read", &counts.bytes_read)] {
            MetricBuilder::new(&metrics).global_counter(name).add(count.load(Relaxed) as usize);
        }
        Some(metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let column_statistics =
            self.output.positions.iter().map(|position| self.planned.statistics.column_statistics[*position].clone());
        let row_bytes: usize =
            self.output.schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(32)).sum();
        let partitions = args.partition().map_or(1, |_| self.properties.partitioning.partition_count());
        let num_rows = match self.planned.statistics.num_rows {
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
        let (Run { queue, prefetch, .. }, ahead) = (self.join_run(partition), self.parts_ahead());
        let (waiting, key_filters, metrics) = (queue.clone(), self.key_filters.clone(), self.metrics.clone());
        let parts = async move {
            waiting.filters.wait_for_keys(&key_filters, &metrics).await;
            prefetch.await.map_err(DataFusionError::Shared)?;
            Result::<_>::Ok(stream::try_unfold(waiting, async |queue| {
                Result::<_>::Ok(queue.next().await?.map(|part| (part, queue)))
            }))
        };
        let reads = parts.try_flatten_stream().map_ok(move |part| {
            let (queue, first) = (queue.clone(), in_background(ahead > 1, read_task(queue.clone(), part.clone())));
            let others = stream::repeat((queue, part)).then(|(queue, part)| read_task(queue, part));
            let others = others.map(Result::transpose).take_while(|task| std::future::ready(task.is_some()));
            first.map_ok(|first| stream::iter(first.map(Ok)).chain(others.filter_map(std::future::ready)))
        });
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let mut batches = reads.try_buffered(ahead).try_flatten().map_ok(stream::iter).try_flatten().boxed();
        let timed = stream::poll_fn(move |context| {
            let _timer = baseline.elapsed_compute().timer();
            baseline.record_poll(batches.poll_next_unpin(context))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), timed)))
    }
}
