use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::{Expression, Plan};

pub(super) type Batches = BoxStream<'static, Result<arrow::array::RecordBatch>>;
pub(super) type Operator = fn(Run) -> Result<Batches>;

/// What an operator needs to run one partition.
pub(super) struct Run {
    pub stock: Plan,
    pub partition: usize,
    pub context: Arc<TaskContext>,
    pub metrics: ExecutionPlanMetricsSet,
    pub busy: datafusion::physical_plan::metrics::Time,
}

impl Run {
    /// Runs DataFusion's operator on `input` in place of its child.
    pub fn stock_over(&self, input: Batches) -> Result<Batches> {
        let schema = self.stock.children()[0].schema();
        let partition = Arc::new(Started { schema: schema.clone(), input: Mutex::new(Some(input)) });
        let source = StreamingTableExec::try_new(schema, vec![partition], None, [], false, None)?;
        let stock = replace_children_if_necessary(self.stock.clone(), vec![Arc::new(source)])?;
        let batches = stock.execute(0, self.context.clone())?;
        let metrics = stock.metrics().unwrap_or_default();
        let spills = metrics.iter().filter(|metric| metric.value().name().starts_with("spill"));
        spills.for_each(|metric| self.metrics.register(metric.clone()));
        Ok(batches.boxed())
    }
}

/// A stream that can be read once.
struct Started {
    schema: SchemaRef,
    input: Mutex<Option<Batches>>,
}

impl std::fmt::Debug for Started {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Started")
    }
}

impl PartitionStream for Started {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), stream::iter(self.input.lock().take()).flatten()))
    }
}

/// One of DataFusion's nodes, with another way to run it or with more to show.
#[derive(Debug)]
pub(super) struct StandIn {
    stock: Plan,
    operator: Option<Operator>,
    estimated_rows: Option<f64>,
    metrics: ExecutionPlanMetricsSet,
}

impl StandIn {
    pub fn around(stock: Plan, operator: Option<Operator>, estimated_rows: Option<f64>) -> Plan {
        match (operator, estimated_rows) {
            (None, None) => stock,
            _ => Arc::new(Self { stock, operator, estimated_rows, metrics: ExecutionPlanMetricsSet::new() }),
        }
    }
}

impl DisplayAs for StandIn {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stock.fmt_as(format, f)?;
        let separator = if format == DisplayFormatType::TreeRender { "\n" } else { ", " };
        self.operator.map_or(Ok(()), |_| write!(f, "{separator}operator=lakemoor"))?;
        self.estimated_rows.map_or(Ok(()), |rows| write!(f, "{separator}estimated_rows={rows:.0}"))
    }
}

impl ExecutionPlan for StandIn {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.stock.children()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Expression) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(f)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let stock = replace_children_if_necessary(self.stock.clone(), children)?;
        Ok(Self::around(stock, self.operator, self.estimated_rows))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.map_or_else(|| self.stock.metrics(), |_| Some(self.metrics.clone_inner()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Some(operator) = self.operator else { return self.stock.execute(partition, context) };
        let (baseline, metrics) = (BaselineMetrics::new(&self.metrics, partition), self.metrics.clone());
        let busy = baseline.elapsed_compute().clone();
        let mut batches = operator(Run { stock: self.stock.clone(), partition, context, metrics, busy })?;
        let counted = stream::poll_fn(move |task| baseline.record_poll(batches.poll_next_unpin(task)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), counted)))
    }
}
