//! The record of a session's statements, which `system.queries` shows.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use lakemoor_core::{Error, Result};
use lakemoor_scan::ScanProgress;
use lakemoor_storage::IoCounts;

pub(crate) struct QueryRecord {
    pub id: u64,
    /// Without credentials.
    pub sql: String,
    pub started_at: DateTime<Utc>,
    pub scans: Arc<ScanProgress>,
    pub io: Arc<IoCounts>,
    views: AtomicU64,
    /// Returned or written.
    pub rows: AtomicU64,
    pub ending: OnceLock<Ending>,
    /// Whichever comes first sets it: true for a commit, and false for a cancellation.
    will_commit: OnceLock<bool>,
    clock: Instant,
    /// An error about a statement that held a credential may quote a part of it.
    is_redacted: bool,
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

    pub fn new(id: u64, sql: String, is_redacted: bool) -> Self {
        let (scans, io, views, rows, ending, will_commit) = Default::default();
        Self {
            id,
            sql,
            started_at: Utc::now(),
            scans,
            io,
            views,
            rows,
            ending,
            will_commit,
            clock: Instant::now(),
            is_redacted,
        }
    }

    /// Passes the point after which the statement cannot be cancelled.
    pub fn begin_commit(&self) -> Result<()> {
        if *self.will_commit.get_or_init(|| true) { Ok(()) } else { Err(Error::cancelled()) }
    }

    /// Returns false if it is too late.
    pub fn cancel(&self) -> bool {
        !*self.will_commit.get_or_init(|| false)
    }

    pub fn duration(&self) -> Duration {
        self.ending.get().map_or_else(|| self.clock.elapsed(), |ending| ending.took)
    }

    fn end(&self, state: &'static str, error: Option<String>) {
        self.ending.get_or_init(|| Ending { state, error, took: self.clock.elapsed() });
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
        let message = if self.0.is_redacted { format!("{:?}", error.kind) } else { error.message.clone() };
        self.0.end("failed", Some(message));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.end("cancelled", None);
    }
}
