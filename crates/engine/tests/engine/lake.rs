//! A session in a new home.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use lakemoor_core::{Caller, Result};
use lakemoor_engine::{Config, Engine, EngineOptions, Output, Request, Session};
use tempfile::TempDir;
use tokio::runtime::Runtime;

const STACK_BYTES: usize = 64 << 20;

pub type Rows = Vec<Vec<String>>;

pub enum Answer {
    Count(u64),
    Rows { columns: usize, rows: Rows },
}

pub struct Lake {
    session: Arc<Session>,
    runtime: Runtime,
    pub home: TempDir,
}

impl Lake {
    pub fn new() -> Self {
        let home = TempDir::new().unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
            .unwrap();
        Self { session: session_in(&home), runtime, home }
    }

    /// Starts again with empty caches.
    pub fn restart(&mut self) {
        self.session = session_in(&self.home);
    }

    pub fn try_run(&self, sql: &str) -> Result<Answer> {
        let (session, sql) = (self.session.clone(), sql.to_owned());
        let answer = async move {
            Ok(match session.submit(&Request::new(sql)).await? {
                Output::Done => Answer::Count(0),
                Output::Count(rows) => Answer::Count(rows),
                Output::Rows(result) => {
                    let batches: Vec<_> = result.batches.try_collect().await?;
                    Answer::Rows {
                        columns: result.schema.fields().len(),
                        rows: batches.iter().flat_map(as_text).collect(),
                    }
                }
            })
        };
        self.runtime.block_on(self.runtime.spawn(answer)).unwrap()
    }

    pub fn run(&self, sql: &str) -> Rows {
        match self.try_run(sql).unwrap_or_else(|error| panic!("{sql}: {error}")) {
            Answer::Count(_) => Vec::new(),
            Answer::Rows { rows, .. } => rows,
        }
    }

    /// Columns of `system.queries` for the statement that ran last.
    pub fn last_query<const N: usize>(&self, columns: [&str; N]) -> [u64; N] {
        let rows = self.run(&format!(
            "SELECT {} FROM system.queries WHERE state <> 'running' ORDER BY id DESC LIMIT 1",
            columns.join(", ")
        ));
        std::array::from_fn(|position| rows[0][position].parse().unwrap())
    }
}

fn session_in(home: &TempDir) -> Arc<Session> {
    let engine = Engine::new(EngineOptions {
        is_server: false,
        home: home.path().into(),
        config: Config::default(),
        threads: 2,
        memory_limit: None,
    });
    engine.unwrap().admit(Caller::local()).session(Arc::new(drop))
}

fn as_text(batch: &RecordBatch) -> Rows {
    let options = FormatOptions::new().with_null("NULL");
    let formatters: Vec<_> =
        batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
    let cell = |text: String| if text.is_empty() { "(empty)".to_owned() } else { text };
    (0..batch.num_rows())
        .map(|row| formatters.iter().map(|formatter| cell(formatter.value(row).to_string())).collect())
        .collect()
}
