//! The plan node for each use of a shared subquery. Whichever is read first runs it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SpillFile, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, SpillMetrics};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, SpillManager, StatisticsArgs,
    execute_stream,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use crate::exec::{holding, reserve};
use crate::joins::Estimate;
use crate::{Expression, Plan};

/// A subquery's rows.
enum Kept {
    InMemory { batches: Vec<RecordBatch>, _memory: MemoryReservation },
    OnDisk(SpillManager, Option<Arc<dyn SpillFile>>),
}

type Outcome = Shared<BoxFuture<'static, Result<Arc<Kept>, Arc<DataFusionError>>>>;

pub(super) struct Source {
    number: usize,
    estimate: Estimate,
    plan: OnceLock<(Plan, ExecutionPlanMetricsSet)>,
    outcome: OnceLock<Outcome>,
}

impl Source {
    pub fn new(number: usize, estimate: Estimate) -> Self {
        Self { number, estimate, plan: OnceLock::new(), outcome: OnceLock::new() }
    }
}

async fn keep(plan: Plan, metrics: ExecutionPlanMetricsSet, context: Arc<TaskContext>) -> Result<Arc<Kept>> {
    let memory = MemoryConsumer::new("SharedSubquery").with_can_spill(true).register(context.memory_pool());
    let (mut input, mut batches) = (execute_stream(plan, context.clone())?, Vec::new());
    let mut counter = RecordBatchMemoryCounter::new();
    while let Some(batch) = input.try_next().await? {
        let fits = reserve(&memory, memory.size() + counter.count_batch(&batch), &context);
        batches.push(batch);
        if !fits {
            let spills = SpillManager::new(context.runtime_env(), SpillMetrics::new(&metrics, 0), input.schema());
            let mut file = spills.create_in_progress_file("a shared subquery")?;
            batches.into_iter().try_for_each(|batch| file.append_batch(&batch).map(drop))?;
            drop((counter, memory));
            while let Some(batch) = input.try_next().await? {
                file.append_batch(&batch)?;
            }
            return Ok(Arc::new(Kept::OnDisk(spills, file.finish()?)));
        }
    }
    Ok(Arc::new(Kept::InMemory { batches, _memory: memory }))
}

pub(crate) struct SharedExec {
    source: Arc<Source>,
    /// Only the first use has the subquery as its child, so that the rules see it once.
    input: Option<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedExec {
    pub(super) fn new(source: Arc<Source>, schema: SchemaRef, input: Option<Plan>, partitions: usize) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Self { source, input, properties, metrics: ExecutionPlanMetricsSet::new() }
    }

    pub fn estimate(&self) -> &Estimate {
        &self.source.estimate
    }

    pub(super) fn link(&self) {
        if let Some(input) = &self.input {
            self.source.plan.get_or_init(|| (input.clone(), self.metrics.clone()));
        }
    }
}

impl fmt::Debug for SharedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "subquery={}", self.source.number),
            _ => write!(f, "{}: subquery={}", self.name(), self.source.number),
        }
    }
}

impl ExecutionPlan for SharedExec {
    fn name(&self) -> &str {
        if self.input.is_some() { "SharedExec" } else { "ReuseExec" }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.input.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Expression) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let partitions = self.properties.partitioning.partition_count();
        Ok(Arc::new(Self::new(self.source.clone(), self.schema(), children.pop(), partitions)))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = Precision::Inexact(self.source.estimate.rows as usize);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (plan, metrics) =
            self.source.plan.get().cloned().ok_or_else(|| internal_datafusion_err!("a shared subquery has no plan"))?;
        let outcome =
            self.source.outcome.get_or_init(|| keep(plan, metrics, context).map_err(Arc::new).boxed().shared());
        let partitions = self.properties.partitioning.partition_count();
        let batches = outcome.clone().map(move |kept| {
            lakemoor_scan::release_woken_task();
            let kept = kept.map_err(DataFusionError::Shared)?;
            Result::<_>::Ok(match &*kept {
                Kept::InMemory { batches, .. } => {
                    let own: Vec<_> = batches.iter().skip(partition).step_by(partitions).cloned().map(Ok).collect();
                    stream::iter(own).chain(holding(kept)).boxed()
                }
                Kept::OnDisk(spills, Some(file)) if partition == 0 => {
                    spills.read_spill_as_stream_unbuffered(file.clone(), None)?.boxed()
                }
                Kept::OnDisk(..) => stream::empty().boxed(),
            })
        });
        let (schema, baseline) = (self.schema(), BaselineMetrics::new(&self.metrics, partition));
        let renamed = batches.try_flatten_stream().map(move |batch| {
            let batch = batch?;
            let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            baseline.record_output(batch.num_rows());
            Ok(RecordBatch::try_new_with_options(schema.clone(), batch.columns().to_vec(), &options)?)
        });
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), renamed.boxed()))))
    }
}
