//! The command line: parse the arguments, resolve them, run, and pick the exit status.

mod args;
mod commands;
mod dot;
mod excerpt;
mod failure;
mod output;
mod progress;
mod reports;
mod runner;
mod script;
mod setup;
mod shell;
mod sink;
mod terminal;
#[cfg(feature = "cluster")]
mod worker;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;

use self::args::Args;
use self::failure::Failure;
pub use self::output::Preview;
use self::runner::Runner;

/// Runs the `marquetry` command with the process's arguments.
pub fn main() -> ExitCode {
    crate::silence_caught_panics();
    let failure = match run(Args::parse()) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(failure) => failure,
    };
    failure.report();
    ExitCode::from(failure.status())
}

fn run(args: Args) -> Result<(), Failure> {
    #[cfg(feature = "cluster")]
    if let Some(args::Command::Worker(arguments)) = &args.command {
        if !args.options.is_empty() || !args.workers.is_empty() {
            return Err(Failure::Usage(
                "--option and --workers are for a worker's clients".to_owned(),
            ));
        }
        return worker::run(arguments, setup::resources(&args));
    }
    let tables = setup::tables(&args)?;
    let is_told_what_to_do = args.command.is_some() || !args.sql.is_empty() || args.file.is_some();
    // This comes before Ctrl-C is caught, so that Ctrl-C still ends the wait.
    let piped = (!is_told_what_to_do && !std::io::stdin().is_terminal())
        .then(|| std::io::read_to_string(std::io::stdin()));
    let piped = piped
        .transpose()
        .map_err(|error| Failure::Failed(format!("cannot read standard input: {error}")))?;
    let mut runner = Runner::new(&args)?;
    for (name, locations) in &tables {
        runner.session.add_table(name, locations)?;
    }
    if !is_told_what_to_do && piped.is_none() {
        return shell::run(&mut runner, args.init.as_deref());
    }
    // A script sets things up for the statements that follow it.
    args.init.iter().chain(&args.file).try_for_each(|path| script::run_file(&mut runner, path))?;
    piped.iter().try_for_each(|script| script::run(&mut runner, script, Some("standard input")))?;
    args.sql.iter().try_for_each(|sql| script::run(&mut runner, sql, None))?;
    args.command.iter().try_for_each(|command| commands::run(command, &mut runner))
}
