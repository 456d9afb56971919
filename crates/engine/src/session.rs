use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use lakemoor_core::{Namespace, Notify, Result};
use lakemoor_registry::{NamedCatalog, Secret};
use parking_lot::Mutex;

use crate::query_log::{QueryRecord, Running};
use crate::scratch::ScratchTable;
use crate::{Engine, planning, sql};

const REMEMBERED_QUERIES: usize = 1000;

pub enum Output {
    /// The statement has no result.
    Done,
    /// The number of rows written.
    Count(u64),
    Rows(Rows),
}

/// A result that is computed as it is read. Dropping it cancels the query.
pub struct Rows {
    /// Its names may repeat.
    pub schema: SchemaRef,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

impl From<RecordBatch> for Output {
    fn from(batch: RecordBatch) -> Self {
        Self::Rows(Rows { schema: batch.schema(), batches: stream::iter([Ok(batch)]).boxed() })
    }
}

/// One user's attachments, secrets, settings and scratch tables.
pub struct Session {
    pub(crate) engine: Arc<Engine>,
    pub(crate) notify: Notify,
    /// The functions and rules, which each statement starts from.
    pub(crate) datafusion: SessionState,
    pub(crate) state: Mutex<State>,
}

pub(crate) struct State {
    pub catalog: String,
    pub namespace: Namespace,
    pub time_zone: Arc<str>,
    pub pruning: bool,
    pub attached: Vec<Arc<NamedCatalog>>,
    pub secrets: Vec<Arc<Secret>>,
    pub scratch: BTreeMap<String, ScratchTable>,
    pub queries: VecDeque<Arc<QueryRecord>>,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, notify: Notify) -> Result<Self> {
        let (attached, secrets, scratch, queries) = Default::default();
        let (catalog, namespace) = (engine.default_catalog.clone(), Namespace::parse("default"));
        let state =
            State { catalog, namespace, time_zone: "UTC".into(), pruning: true, attached, secrets, scratch, queries };
        Ok(Self { datafusion: planning::initial_state(&engine)?, engine, notify, state: Mutex::new(state) })
    }

    /// Runs one statement. To cancel it, ask [`Self::may_cancel`] and drop the future.
    pub async fn execute(self: &Arc<Self>, text: &str) -> Result<Output> {
        let parsed = sql::parse(text);
        let running = self.log(text, parsed.as_ref().ok());
        let outcome = async { Box::pin(self.run(parsed?, &running.0)).await }.await;
        match outcome.inspect_err(|error| running.fail(error))? {
            Output::Rows(Rows { schema, mut batches }) => {
                let logged = stream::poll_fn(move |context| {
                    let polled = batches.poll_next_unpin(context);
                    match &polled {
                        Poll::Ready(Some(Ok(batch))) => running.add_rows(batch.num_rows() as u64),
                        Poll::Ready(Some(Err(error))) => running.fail(error),
                        Poll::Ready(None) => running.finish(),
                        Poll::Pending => {}
                    }
                    polled
                });
                Ok(Output::Rows(Rows { schema, batches: logged.boxed() }))
            }
            output => {
                running.add_rows(if let Output::Count(rows) = output { rows } else { 0 });
                running.finish();
                Ok(output)
            }
        }
    }

    fn log(&self, text: &str, statement: Option<&sql::Statement>) -> Running {
        const MAX_LOGGED_BYTES: usize = 16 * 1024;
        let text = text[..text.floor_char_boundary(MAX_LOGGED_BYTES)].trim();
        let redacted = sql::redact_parsed(text, statement);
        let queries = &mut self.state.lock().queries;
        let is_redacted = redacted != text;
        let record = Arc::new(QueryRecord::new(queries.back().map_or(1, |last| last.id + 1), redacted, is_redacted));
        queries.drain(..(queries.len() + 1).saturating_sub(REMEMBERED_QUERIES));
        queries.push_back(record.clone());
        Running(record)
    }

    /// Whether the latest statement can still be stopped without effect. If so, it will commit nothing from now on.
    pub fn may_cancel(&self) -> bool {
        self.state.lock().queries.back().is_none_or(|query| query.cancel())
    }

    /// The rows that the latest statement's scans have got through, and the rows that they have in all.
    pub fn progress(&self) -> (u64, u64) {
        self.state
            .lock()
            .queries
            .back()
            .map_or((0, 0), |query| (query.scans.rows_done.load(Relaxed), query.scans.rows_planned.load(Relaxed)))
    }

    /// The current catalog and schema, as `home.default`.
    pub fn current_schema(&self) -> String {
        let state = self.state.lock();
        format!("{}.{}", state.catalog, state.namespace)
    }
}
