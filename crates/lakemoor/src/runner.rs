//! Runs one statement at a time for the terminal: its output, its progress, Ctrl-C, and its error.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_engine::{Control, Output, Request, redact};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use unicode_width::UnicodeWidthStr;

use crate::arguments::Arguments;
use crate::backend::Backend;
use crate::output::{self, Printer};

const PROGRESS_AFTER: Duration = Duration::from_millis(500);
const PROGRESS_EVERY: Duration = Duration::from_millis(100);
const BATCHES_AHEAD: usize = 4;
const SNIPPET_CHARS: usize = 100;

/// What a statement hands to the thread that prints.
pub enum Event {
    Done,
    Count(u64),
    Schema(SchemaRef),
    Batch(RecordBatch),
    EndOfRows,
}

pub struct Runner {
    pub backend: Backend,
    pub timing: bool,
    pub printer: Printer,
    pub runtime: Runtime,
    /// For Ctrl-C and progress, which must work while every thread of the other is busy.
    terminal: Runtime,
}

/// Where a statement's text starts in its input.
pub struct Source<'a> {
    pub file: Option<&'a str>,
    pub line: usize,
}

impl Runner {
    pub fn new(arguments: &Arguments, is_interactive: bool) -> Result<Self> {
        let runtime = lakemoor_server::runtime(arguments.threads())?;
        Ok(Self {
            backend: runtime.block_on(Backend::open(arguments))?,
            timing: arguments.timing,
            printer: Printer::new(arguments.format, is_interactive),
            runtime,
            terminal: tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?,
        })
    }

    /// Reports any error itself, and returns whether the statement succeeded.
    pub fn run(&mut self, sql: &str, source: &Source<'_>) -> bool {
        let started = Instant::now();
        let outcome = self.execute(sql, started);
        match &outcome {
            Ok(()) if self.timing => output::to_stderr(&format!("Time: {:.3} s", started.elapsed().as_secs_f64())),
            Ok(()) => {}
            Err(error) => {
                self.printer.abandon();
                output::to_stderr(&describe(error, sql, source));
            }
        }
        outcome.is_ok()
    }

    pub fn finish(&mut self) -> Result<()> {
        self.printer.finish()
    }

    fn execute(&mut self, sql: &str, started: Instant) -> Result<()> {
        let (sender, mut events) = mpsc::channel(BATCHES_AHEAD);
        let request = Request::new(sql);
        let control = request.control.clone();
        // On the runtime's threads, so that --threads holds and this one stays free for Ctrl-C.
        let mut task = self.runtime.spawn(produce(self.backend.clone(), request, sender));
        let (printer, backend, mut bar) = (&mut self.printer, &self.backend, None);
        let outcome = self.terminal.block_on(async {
            let mut ticks = tokio::time::interval_at((started + PROGRESS_AFTER).into(), PROGRESS_EVERY);
            let mut interrupt = std::pin::pin!(tokio::signal::ctrl_c());
            loop {
                tokio::select! {
                    biased;
                    // Outside the shell, Ctrl-C ends the program as usual.
                    _ = &mut interrupt, if printer.is_interactive => {
                        if backend.cancel(&control).await {
                            return Err(Error::cancelled());
                        }
                        output::to_stderr("Notice: the statement is committing, so it cannot be cancelled; waiting for the outcome");
                        interrupt.set(tokio::signal::ctrl_c());
                    }
                    _ = ticks.tick(), if std::io::stderr().is_terminal() && !printer.is_streaming_to_terminal() => {
                        show_progress(bar.get_or_insert_with(ProgressBar::no_length), &control, started);
                    }
                    event = events.recv() => match event {
                        Some(event) => {
                            if !matches!(event, Event::Batch(_)) || printer.is_streaming_to_terminal() {
                                bar.take().iter().for_each(ProgressBar::finish_and_clear);
                            }
                            printer.print(event)?;
                        }
                        None => return (&mut task).await.unwrap_or_else(|_| Err(Error::crashed())),
                    },
                }
            }
        });
        task.abort();
        bar.iter().for_each(ProgressBar::finish_and_clear);
        outcome
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if let Backend::Remote(remote) = &self.backend {
            self.runtime.block_on(remote.close());
        }
    }
}

async fn produce(backend: Backend, request: Request, events: mpsc::Sender<Event>) -> Result<()> {
    let send = async |event| {
        events.send(event).await.map_err(|_| Error::new(ErrorKind::Cancelled, "nobody is reading the result"))
    };
    match backend.submit(&request).await? {
        Output::Done => send(Event::Done).await,
        Output::Count(rows) => send(Event::Count(rows)).await,
        Output::Rows(mut rows) => {
            // A query that fails before its first row prints nothing.
            let mut next = rows.batches.next().await.transpose()?;
            send(Event::Schema(rows.schema)).await?;
            while let Some(batch) = next {
                send(Event::Batch(batch)).await?;
                next = rows.batches.next().await.transpose()?;
            }
            send(Event::EndOfRows).await
        }
    }
}

fn show_progress(bar: &ProgressBar, control: &Control, started: Instant) {
    let (done, planned) = control.progress();
    let template =
        if planned > 0 { "{spinner} {msg} {bar:30} {percent}% of {human_len} rows" } else { "{spinner} {msg}" };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style);
    }
    bar.set_length(planned);
    bar.set_position(done);
    bar.set_message(format!("{:.1} s", started.elapsed().as_secs_f64()));
    bar.tick();
}

/// The error, and the line that it points at. A statement that may hold a credential is not quoted.
fn describe(error: &Error, sql: &str, source: &Source<'_>) -> String {
    let mut text = format!("Error: {}", error.message);
    if let Some(position) = error.position {
        let file = source.file.map(|file| format!("{file}, ")).unwrap_or_default();
        text += &format!("\n  at {file}line {}, column {}", source.line + position.line - 1, position.column);
        if let Some(line) = sql.lines().nth(position.line - 1).filter(|_| redact(sql) == sql) {
            let skipped = position.column.saturating_sub(SNIPPET_CHARS / 2 + 1);
            let shown: String =
                line.chars().skip(skipped).take(SNIPPET_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
            let before: String = shown.chars().take(position.column - 1 - skipped).collect();
            text += &format!("\n  | {shown}\n  | {}^", " ".repeat(before.width()));
        }
    } else if let Some(file) = source.file {
        text += &format!("\n  at {file}, line {}", source.line);
    }
    error.hint.iter().fold(text, |text, hint| format!("{text}\nHint: {hint}"))
}
