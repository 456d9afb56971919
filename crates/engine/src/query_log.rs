//! The record of a user's statements, which `system.queries` shows and the audit log repeats.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_scan::ScanProgress;
use lakemoor_storage::IoCounts;
use parking_lot::Mutex;

use crate::Request;
use crate::sql::{self, Statement};

const REMEMBERED_QUERIES: usize = 1000;
const MAX_LOGGED_BYTES: usize = 16 * 1024;

/// The hold that whoever submits a statement has on it.
#[derive(Default)]
pub struct Control {
    /// Whichever comes first sets it: a commit, or a stop with its reason.
    verdict: OnceLock<Result<()>>,
    /// Its kind, and whether it writes.
    statement: OnceLock<(&'static str, bool)>,
    pub(crate) scans: Arc<ScanProgress>,
}

impl Control {
    /// Whether it can still be stopped without effect. If so, it will commit nothing from now on.
    pub fn stop(&self, reason: Error) -> bool {
        self.verdict.get_or_init(|| Err(reason)).is_err()
    }

    pub fn reason_to_stop(&self) -> Option<&Error> {
        self.verdict.get()?.as_ref().err()
    }

    /// The rows that its scans have got through, and the rows that they have in all.
    pub fn progress(&self) -> (u64, u64) {
        (self.scans.rows_done.load(Ordering::Relaxed), self.scans.rows_planned.load(Ordering::Relaxed))
    }

    /// Such as `select` or `create_secret`, once it has been parsed.
    pub fn statement_kind(&self) -> &'static str {
        self.statement.get().map_or("unknown", |(kind, _)| kind)
    }

    pub fn writes(&self) -> bool {
        self.statement.get().is_some_and(|(_, writes)| *writes)
    }
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct QueryLog(pub Mutex<VecDeque<Arc<QueryRecord>>>);

impl QueryLog {
    pub fn add(&self, mut record: QueryRecord) -> Arc<QueryRecord> {
        let mut queries = self.0.lock();
        record.id = queries.back().map_or(1, |last| last.id + 1);
        if queries.len() == REMEMBERED_QUERIES {
            queries.pop_front();
        }
        queries.push_back_mut(Arc::new(record)).clone()
    }
}

pub(crate) struct QueryRecord {
    pub id: u64,
    user: String,
    client: String,
    /// Without credentials.
    pub sql: String,
    pub started_at: DateTime<Utc>,
    pub control: Arc<Control>,
    pub io: Arc<IoCounts>,
    views: AtomicU64,
    /// Returned or written.
    pub rows: AtomicU64,
    pub ending: OnceLock<Ending>,
    clock: Instant,
    /// An error may quote a part of a credential, or of a parameter.
    hides_errors: bool,
}

pub(crate) struct Ending {
    pub state: &'static str,
    pub error: Option<String>,
    took: Duration,
}

impl QueryRecord {
    /// Counts the opening of a view, and returns how many there have been.
    pub fn count_view(&self) -> usize {
        self.views.fetch_add(1, std::sync::atomic::Ordering::Relaxed) as usize + 1
    }

    pub fn new(user: &str, request: &Request, statement: Option<&Statement>) -> Self {
        let text = request.sql[..request.sql.floor_char_boundary(MAX_LOGGED_BYTES)].trim();
        // These would be shown as they were parsed, which is with their parameters' values.
        let shown = statement.filter(|statement| {
            request.parameters.is_empty() || !matches!(statement.kind(), "attach" | "create_secret")
        });
        let sql = sql::redact_parsed(text, shown);
        statement.map(|statement| request.control.statement.set((statement.kind(), statement.writes())));
        Self {
            user: user.to_owned(),
            client: request.client.clone(),
            hides_errors: sql != text || !request.parameters.is_empty(),
            sql,
            ..Self::unlogged(request.control.clone())
        }
    }

    pub fn unlogged(control: Arc<Control>) -> Self {
        let (id, user, client, sql, io, views, rows, ending, hides_errors) = Default::default();
        let (started_at, clock) = (Utc::now(), Instant::now());
        Self { id, user, client, sql, started_at, control, io, views, rows, ending, clock, hides_errors }
    }

    /// Passes the point after which the statement cannot be cancelled.
    pub fn begin_commit(&self) -> Result<()> {
        self.control.verdict.get_or_init(|| Ok(())).clone()
    }

    pub fn duration(&self) -> Duration {
        self.ending.get().map_or_else(|| self.clock.elapsed(), |ending| ending.took)
    }

    fn end(&self, state: &'static str, error: Option<String>) {
        self.ending.get_or_init(|| {
            let took = self.clock.elapsed();
            tracing::info!(
                target: "audit",
                user = self.user,
                client = self.client,
                statement_kind = self.control.statement_kind(),
                sql = self.sql,
                state,
                rows = self.rows.load(Ordering::Relaxed),
                duration_ms = took.as_micros() as f64 / 1e3,
                error,
            );
            Ending { state, error, took }
        });
    }
}

/// A statement in progress. If this is dropped before it has ended, the statement was cancelled.
pub(crate) struct Running(pub Arc<QueryRecord>);

impl Running {
    pub fn add_rows(&self, rows: u64) {
        self.0.rows.fetch_add(rows, Ordering::Relaxed);
    }

    pub fn finish(&self) {
        self.0.end("finished", None);
    }

    pub fn fail(&self, error: &Error) {
        let message = if self.0.hides_errors { format!("{:?}", error.kind) } else { error.message.clone() };
        self.0.end("failed", Some(message));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let reason = self.0.control.reason_to_stop();
        let is_failure = std::thread::panicking() || reason.is_some_and(|reason| reason.kind != ErrorKind::Cancelled);
        self.0.end(if is_failure { "failed" } else { "cancelled" }, reason.map(|reason| reason.message.clone()));
    }
}
