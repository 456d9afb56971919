//! What the line editor asks of us: whether the input is finished, and how a name may go on.

use std::time::Duration;

use lakemoor_engine::Splitter;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};
use tokio::runtime::Handle;

use crate::backend::Backend;

/// A slow catalog must not freeze the line.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(2);

pub struct SqlHelper {
    pub backend: Backend,
    pub runtime: Handle,
}

impl Helper for SqlHelper {}

impl Highlighter for SqlHelper {}

impl Hinter for SqlHelper {
    type Hint = String;
}

impl Validator for SqlHelper {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let mut splitter = Splitter::default();
        splitter.push(context.input());
        while splitter.next_statement().is_some() {}
        let is_finished = !splitter.is_unfinished() || super::command_in(context.input()).is_some();
        Ok(if is_finished { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for SqlHelper {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let (start, qualifier, prefix) = lakemoor_engine::name_before(&line[..cursor]);
        let candidates =
            async { tokio::time::timeout(COMPLETION_TIMEOUT, self.backend.complete(line, &qualifier, &prefix)).await };
        Ok((start, self.runtime.block_on(candidates).unwrap_or_default()))
    }
}
