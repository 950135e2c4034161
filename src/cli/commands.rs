//! The subcommands.

use std::io::{self, Write};

use clap::CommandFactory;

use super::args::{Args, Command, Compact};
use super::failure::Failure;
use super::output::Format;
use super::runner::Runner;
use super::{reports, terminal};
use crate::text::{count, size};
use crate::{Check, Contract, FooterCache, MergedTable, Notice, WriteOptions};

pub(super) fn run(command: &Command, runner: &mut Runner) -> Result<(), Failure> {
    match command {
        Command::Drift { locations } => reports::drift(runner, locations.clone()),
        Command::Schema { locations } => {
            let spec = runner.session.spec(locations.clone());
            let snapshot = runner.work(|_| async move { spec.open(None).await })?;
            let bad = snapshot.inventory.unreadable(0..snapshot.inventory.files.len() as u32);
            if !bad.is_empty() {
                terminal::say(
                    "notice",
                    terminal::YELLOW,
                    &Notice::SkippedBadFiles {
                        location: snapshot.inventory.root.name.clone(),
                        files: bad,
                    }
                    .to_string(),
                );
            }
            snapshot.require_columns()?;
            Ok(io::stdout().write_all(snapshot.contract().to_string().as_bytes())?)
        }
        Command::Check { locations, contract, partitions } => {
            check(runner, locations, contract, partitions.clone())
        }
        Command::Compact(arguments) => compact(runner, arguments),
        #[cfg(feature = "cluster")]
        Command::Worker(_) => Ok(()),
        Command::Cache { clear } => cache(*clear),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "marquetry", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

fn check(
    runner: &mut Runner,
    locations: &[String],
    contract: &std::path::Path,
    partitions: Vec<(String, String)>,
) -> Result<(), Failure> {
    let spec = runner.session.spec(locations.to_vec());
    let check = Contract::read(contract).map_err(Failure::from).and_then(|contract| {
        runner.work(|_| async move { Check::of(spec, contract, &partitions).await })
    });
    // Status 1 is kept for violations.
    let check = check.map_err(|failure| {
        if let Failure::Failed(message) = failure { Failure::Usage(message) } else { failure }
    })?;
    let printed = match runner.format {
        Format::Table => runner.print_text(&check.to_string()),
        _ => runner.print(&check.to_batch()?),
    };
    if check.passed() { printed } else { Err(Failure::Violations) }
}

fn compact(runner: &mut Runner, arguments: &Compact) -> Result<(), Failure> {
    let mut options = WriteOptions {
        overwrite: arguments.overwrite,
        write_metadata: arguments.write_metadata,
        ..WriteOptions::default()
    };
    let texts = [
        ("file_size", &arguments.file_size),
        ("partition_by", &arguments.partition_by),
        ("sort_by", &arguments.sort_by),
        ("codec", &arguments.codec),
    ];
    for (name, value) in texts.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)))
    {
        options.set(name, value).map_err(|error| Failure::Usage(error.to_string()))?;
    }
    let (spec, destination) =
        (runner.session.spec(arguments.sources.clone()), arguments.destination.clone());
    let summary = runner.work(|session| async move {
        let table = MergedTable::whole(spec.open(None).await?)?;
        let written = table.compact_in(&session.context().state(), &destination, options).await?;
        Ok(format!(
            "{written}, to {} from {}",
            crate::text::redact(&destination),
            count(table.file_count(), "file")
        ))
    })?;
    terminal::say("wrote", terminal::BOLD, &summary);
    Ok(())
}

fn cache(clear: bool) -> Result<(), Failure> {
    let cache = FooterCache::of_user().ok_or(Failure::Failed(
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
