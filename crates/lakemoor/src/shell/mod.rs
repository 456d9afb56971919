//! The interactive shell.

mod editor;

use std::path::Path;

use clap::ValueEnum;
use lakemoor_core::{Error, Result};
use lakemoor_engine::{Splitter, redact};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use self::editor::SqlHelper;
use crate::output::{Format, to_stderr};
use crate::runner::{Runner, Source};

const HISTORY_ENTRIES: usize = 2000;
const HELP: &str = "\
End each statement with a semicolon. Tab completes names, Ctrl-C cancels, and Ctrl-D leaves.

  ATTACH 'URL' AS name (TYPE iceberg_rest, ...);   SHOW CATALOGS;   SHOW SCHEMAS;   SHOW TABLES;
  USE catalog.schema;   DESCRIBE table;

  .format table|csv|json   choose the output format
  .timing [on|off]         report how long each statement takes
  .all [on|off]            show every row of a long result
  .quit                    leave";

pub fn run(runner: &mut Runner, home: &Path) -> Result<()> {
    let failed = |error: ReadlineError| Error::invalid(format!("cannot use the terminal: {error}"));
    let config = Config::builder()
        .completion_type(CompletionType::List)
        .max_history_size(HISTORY_ENTRIES)
        .map_err(failed)?
        .build();
    let mut editor: Editor<SqlHelper, FileHistory> = Editor::with_config(config).map_err(failed)?;
    editor.set_helper(Some(SqlHelper { backend: runner.backend.clone(), runtime: runner.runtime.handle().clone() }));
    let mut history = Some(home.join("history"));
    // There is none on the first run, and any other trouble shows when it is written.
    std::fs::create_dir_all(home).ok().and(history.as_ref().and_then(|path| editor.load_history(path).ok()));
    to_stderr(concat!("Lakemoor ", env!("CARGO_PKG_VERSION"), ". Type .help for help."));
    loop {
        let input = match editor.readline(&format!("{}> ", runner.backend.current_schema().escape_debug())) {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        match command_in(&input).as_deref() {
            Some(["quit" | "exit" | "q"]) => return Ok(()),
            Some(words) => run_command(runner, words),
            None => {
                let mut splitter = Splitter::default();
                splitter.push(&input);
                let statements: Vec<_> = std::iter::from_fn(|| splitter.next_statement()).collect();
                editor.add_history_entry(history_entry(&statements)).map_err(failed)?;
                if let Some(Err(error)) = history.as_ref().map(|path| editor.append_history(path)) {
                    to_stderr(&format!("Notice: the history cannot be saved in {}: {error}", home.display()));
                    history = None;
                }
                statements.iter().all(|(sql, line)| runner.run(sql, &Source { file: None, line: *line }));
            }
        }
    }
}

fn history_entry(statements: &[(String, usize)]) -> String {
    statements.iter().map(|(sql, _)| format!("{};", redact(sql))).collect::<Vec<_>>().join("\n")
}

/// The words of a shell command, which needs no semicolon.
fn command_in(input: &str) -> Option<Vec<&str>> {
    let input = input.trim().trim_end_matches(';');
    let command = input.strip_prefix(['.', '\\']).or(["quit", "exit", "help"].contains(&input).then_some(input))?;
    Some(command.split_whitespace().collect())
}

fn run_command(runner: &mut Runner, words: &[&str]) {
    match words {
        ["help" | "h" | "?"] => to_stderr(HELP),
        ["timing"] | ["timing", "on"] => runner.timing = true,
        ["timing", "off"] => runner.timing = false,
        ["all"] | ["all", "on"] => runner.printer.shortens = false,
        ["all", "off"] => runner.printer.shortens = true,
        ["format", name]
            if let Ok(format @ (Format::Table | Format::Csv | Format::Json)) = Format::from_str(name, true) =>
        {
            runner.printer.format = format
        }
        _ => to_stderr("Error: unknown command\nHint: Type .help for the commands."),
    }
}
