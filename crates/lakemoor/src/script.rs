//! Statements from `-c`, a file or a pipe, and the demo.

use std::io::Read;

use lakemoor_core::{Error, Result};
use lakemoor_engine::Splitter;

use crate::output;
use crate::runner::{Runner, Source};

/// At least the size of standard input's own buffer, which is then bypassed and keeps no copy of a credential.
const READ_BYTES: usize = 16 * 1024;

/// Runs each statement as its semicolon arrives, and stops at the first that fails.
pub fn run(runner: &mut Runner, input: impl Read, file: Option<&str>) -> Result<bool> {
    for_each_statement(input, file, |sql, line| runner.run(sql, &Source { file, line }))
}

pub fn demo(runner: &mut Runner) -> Result<bool> {
    let succeeded = for_each_statement(include_str!("demo.sql").as_bytes(), None, |sql, line| {
        output::to_stderr(&format!("\n{sql};"));
        runner.run(sql, &Source { file: None, line })
    })?;
    output::to_stderr(
        "\nThe tables stay in home.demo. Run lakemoor without arguments for the shell, and try: USE home.demo; SHOW TABLES;",
    );
    Ok(succeeded)
}

fn for_each_statement(
    mut input: impl Read,
    file: Option<&str>,
    mut run: impl FnMut(&str, usize) -> bool,
) -> Result<bool> {
    let unreadable =
        |cause: &dyn std::fmt::Display| Error::invalid(format!("cannot read {}: {cause}", file.unwrap_or("the input")));
    let (mut splitter, mut pending, mut is_first) = (Splitter::default(), Vec::new(), true);
    loop {
        let mut piece = vec![0; READ_BYTES];
        let length = input.read(&mut piece).map_err(|error| unreadable(&error))?;
        pending.extend_from_slice(&piece[..length]);
        // A read may end within a character.
        let text = pending.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        splitter.push(if std::mem::take(&mut is_first) { text.trim_start_matches('\u{feff}') } else { text });
        pending = pending[text.len()..].to_vec();
        drop(piece);
        while let Some((sql, line)) = splitter.next_statement() {
            if !run(&sql, line) {
                return Ok(false);
            }
        }
        if str::from_utf8(&pending).is_err_and(|error| error.error_len().is_some() || length == 0) {
            return Err(unreadable(&"it is not UTF-8 text").hint("Save it as UTF-8."));
        } else if length == 0 {
            return Ok(splitter.finish().is_none_or(|(sql, line)| run(&sql, line)));
        }
    }
}
