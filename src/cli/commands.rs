//! The subcommands.

use std::io::{self, Write};

use clap::CommandFactory;

use super::args::{Args, Command};
use super::failure::Failure;
use super::runner::Runner;
use super::setup;
use crate::text::{count, size};

pub(super) fn run(command: &Command, _runner: &mut Runner) -> Result<(), Failure> {
    match command {
        Command::Cache { clear } => cache(*clear),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "marquetry", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

fn cache(clear: bool) -> Result<(), Failure> {
    let cache = setup::cache().ok_or(Failure::Failed(
        "there is no home folder for a cache: set MARQUETRY_CACHE_DIR".to_owned(),
    ))?;
    let folder = cache.folder().display();
    if clear {
        cache
            .clear()
            .map_err(|error| Failure::Failed(format!("cannot clear {folder}: {error}")))?;
    }
    let usage = cache.usage();
    Ok(writeln!(
        io::stdout(),
        "{folder}: {}, {}",
        count(usage.locations, "location"),
        size(usage.bytes)
    )?)
}
