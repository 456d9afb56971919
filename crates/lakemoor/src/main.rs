//! The `lakemoor` command.

mod allocator;
mod arguments;
mod backend;
mod output;
mod runner;
mod script;
mod serve;
mod shell;

use std::io::IsTerminal;
use std::process::ExitCode;

use lakemoor_core::{Error, Result};
use lakemoor_server::STACK_BYTES;

use crate::arguments::{Arguments, Command};
use crate::runner::Runner;

#[global_allocator]
static ALLOCATOR: allocator::Wiping = allocator::Wiping;

fn main() -> ExitCode {
    let arguments = Arguments::checked();
    // A panic becomes the error of its statement, and its message could quote data.
    if std::env::var_os("LAKEMOOR_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || run(&arguments));
    let outcome = thread
        .map_err(Error::internal)
        .and_then(|thread| thread.join().map_err(|_| Error::internal("an internal error stopped the program")));
    match outcome.and_then(|outcome| outcome) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            output::to_stderr(&format!("Error: {error}"));
            ExitCode::FAILURE
        }
    }
}

/// Returns whether every statement succeeded. The session, with its secrets, is dropped before the program ends.
fn run(arguments: &Arguments) -> Result<bool> {
    match &arguments.command {
        Some(Command::Serve(options)) => return serve::serve(arguments, options).map(|()| true),
        Some(Command::HashPassword) => return serve::hash_password().map(|()| true),
        _ => {}
    }
    let is_interactive = arguments.command.is_none()
        && arguments.sql.is_none()
        && arguments.file.is_none()
        && std::io::stdin().is_terminal();
    let mut runner = Runner::new(arguments, is_interactive)?;
    let succeeded = match (&arguments.command, &arguments.sql, &arguments.file) {
        _ if is_interactive => shell::run(&mut runner, &arguments.home()?).map(|()| true)?,
        (Some(Command::Demo), ..) => script::demo(&mut runner)?,
        (_, Some(sql), _) => script::run(&mut runner, sql.as_bytes(), None)?,
        (_, _, Some(path)) => {
            let file = std::fs::File::open(path)
                .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
            script::run(&mut runner, file, Some(&path.to_string_lossy()))?
        }
        _ => script::run(&mut runner, std::io::stdin(), None)?,
    };
    if succeeded { runner.finish().map(|()| true) } else { Ok(false) }
}
