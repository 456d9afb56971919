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
        let (start, qualifier, prefix) = name_before(&line[..cursor]);
        let candidates =
            async { tokio::time::timeout(COMPLETION_TIMEOUT, self.backend.complete(line, &qualifier, &prefix)).await };
        Ok((start, self.runtime.block_on(candidates).unwrap_or_default()))
    }
}

/// The dotted name at the end of `text`: where its last part starts, the parts before that, and the last part.
fn name_before(text: &str) -> (usize, Vec<String>, String) {
    let (mut start, mut qualifier, mut part, mut is_quoted) = (0, Vec::new(), String::new(), false);
    for (at, c) in text.char_indices() {
        match c {
            '"' => is_quoted = !is_quoted,
            _ if is_quoted || c.is_alphanumeric() || c == '_' || c == '$' => part.push(c),
            _ => {
                qualifier.push(std::mem::take(&mut part));
                qualifier.retain(|_| c == '.');
                start = at + c.len_utf8();
            }
        }
    }
    (start, qualifier, part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_have_quoted_parts() {
        assert_eq!(name_before("FROM lake.\"a b\".\"Or"), (16, vec!["lake".into(), "a b".into()], "Or".into()));
        assert_eq!(name_before("SELECT t.a, "), (12, Vec::new(), String::new()));
    }
}
