//! The plan node that notes a build side's keys as they pass.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, apply_expression_roots};
use futures::{StreamExt, stream};
use itertools::Itertools;
use tokio::sync::SetOnce;

use super::KeySet;

/// A filter of more keys removes too little for what it costs.
const MAX_KEYS: usize = 4 << 20;

#[derive(Debug)]
pub(crate) struct KeyFilter {
    /// Its number in the plan.
    pub number: usize,
    keys: SetOnce<Option<Arc<KeySet>>>,
}

impl KeyFilter {
    pub fn new(number: usize) -> Self {
        Self { number, keys: SetOnce::new() }
    }

    /// Waits for the end of the build side. `None` if the keys were too many, or did not all come.
    pub async fn keys(&self) -> Option<Arc<KeySet>> {
        self.keys.wait().await.clone()
    }
}

type Tap = (Arc<dyn PhysicalExpr>, Arc<KeyFilter>);

/// Its input has one partition.
#[derive(Debug)]
pub(super) struct KeyTapExec {
    input: Arc<dyn ExecutionPlan>,
    taps: Vec<Tap>,
}

impl KeyTapExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, taps: Vec<Tap>) -> Self {
        Self { input, taps }
    }
}

impl DisplayAs for KeyTapExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if format == DisplayFormatType::TreeRender { "" } else { "KeyTapExec: " };
        write!(f, "{name}{}", self.taps.iter().map(|(key, filter)| format!("keys_{}={key}", filter.number)).join(", "))
    }
}

impl ExecutionPlan for KeyTapExec {
    fn name(&self) -> &str {
        "KeyTapExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.taps.iter().map(|(key, _)| key), f)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(children.swap_remove(0), self.taps.clone())))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let collector = |tap: &Tap| Collector {
            tap: tap.clone(),
            keys: Some(Vec::new()),
            memory: MemoryConsumer::new("KeyTap").register(context.memory_pool()),
        };
        let mut collectors = self.taps.iter().map(collector).collect_vec();
        let mut input = self.input.execute(partition, context)?;
        let tapped = stream::poll_fn(move |task| {
            let polled = input.poll_next_unpin(task);
            match &polled {
                Poll::Ready(Some(Ok(batch))) => collectors.iter_mut().for_each(|collector| collector.add(batch)),
                Poll::Ready(Some(Err(_))) => collectors.clear(),
                Poll::Ready(None) => collectors.drain(..).for_each(Collector::finish),
                Poll::Pending => {}
            }
            polled
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), tapped)))
    }
}

struct Collector {
    tap: Tap,
    keys: Option<Vec<i64>>,
    memory: MemoryReservation,
}

impl Collector {
    fn add(&mut self, batch: &arrow::array::RecordBatch) {
        self.keys = self.keys.take().filter(|keys| keys.len() < MAX_KEYS).and_then(|mut keys| {
            self.memory.try_grow(2 * size_of::<i64>() * batch.num_rows()).ok()?;
            let values = self.tap.0.evaluate(batch).ok()?.into_array(batch.num_rows()).ok()?;
            KeySet::append(&mut keys, &values).map(|()| keys)
        });
        if self.keys.is_none() {
            self.memory.free();
        }
    }

    fn finish(mut self) {
        self.tap.1.keys.set(self.keys.take().map(|keys| Arc::new(KeySet::new(&keys)))).ok();
    }
}

/// No scan may be left waiting.
impl Drop for Collector {
    fn drop(&mut self) {
        self.tap.1.keys.set(None).ok();
    }
}
