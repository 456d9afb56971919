//! A catalog's latest requests and their outcomes, for its support log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use chrono::{SecondsFormat, Utc};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::{Error, ErrorKind, mask_urls};

const LINES_OF_EACH_KIND: usize = 200;

tokio::task_local! {
    static CURRENT: Journal;
}

#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Lines>>);

/// Apart, so that thousands of good replies do not push out the one that failed.
#[derive(Default)]
struct Lines {
    ordinary: VecDeque<String>,
    failures: VecDeque<String>,
}

impl Journal {
    /// Takes what [`Journal::record`] is told during `work`.
    pub fn keep<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    /// `entry` gives the request and its outcome, without credentials. It is not called unless a journal is kept.
    pub fn record(started: Instant, entry: impl FnOnce() -> (String, Result<String, Error>)) {
        let add = |journal: &Self| {
            let (request, outcome) = entry();
            let is_failure = outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::NotFound);
            let outcome = outcome.unwrap_or_else(|error| error.message);
            journal.add(is_failure, &format!("{request} ({} ms): {outcome}", started.elapsed().as_millis()));
        };
        CURRENT.try_with(add).ok();
    }

    /// For a failure that may have no request of its own here, such as one of the storage.
    pub fn add_failure(&self, error: &Error) {
        let is_known = self.0.lock().failures.back().is_some_and(|last| last.ends_with(&error.message));
        if !is_known {
            self.add(true, &error.message);
        }
    }

    fn add(&self, is_failure: bool, text: &str) {
        let (time, level) =
            (Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true), if is_failure { "ERROR" } else { "ok   " });
        let line = format!("{time} {level} {}", mask_urls(text).replace(char::is_control, " "));
        let mut all = self.0.lock();
        let lines = if is_failure { &mut all.failures } else { &mut all.ordinary };
        if lines.len() == LINES_OF_EACH_KIND {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    /// Oldest first.
    pub fn text(&self) -> String {
        let lines = self.0.lock();
        lines.ordinary.iter().merge(&lines.failures).join("\n")
    }
}
