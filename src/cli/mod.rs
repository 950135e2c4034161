//! The command line: parse the arguments, resolve them, run, and pick the exit status.

mod args;
mod commands;
mod failure;
mod output;
mod runner;
mod script;
mod setup;
mod terminal;

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use clap::Parser;

use self::args::Args;
use self::failure::Failure;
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
    let tables = setup::tables(&args)?;
    let mut runner = Runner::new(&args)?;
    for (name, locations) in &tables {
        runner.session.add_table(name, locations)?;
    }
    if let Some(command) = &args.command {
        return commands::run(command, &mut runner);
    }
    if args.sql.is_empty() && args.file.is_none() {
        if std::io::stdin().is_terminal() {
            return Err(Failure::Usage("give a statement with -c, or a script with -f".to_owned()));
        }
        let mut script = String::new();
        std::io::stdin()
            .read_to_string(&mut script)
            .map_err(|error| Failure::Failed(format!("cannot read standard input: {error}")))?;
        return script::run(&mut runner, &script, Some("standard input"));
    }
    // A script sets things up for the statements that follow it.
    args.file.iter().try_for_each(|path| script::run_file(&mut runner, path))?;
    args.sql.iter().try_for_each(|sql| script::run(&mut runner, sql, None))
}
