//! The dot commands, in the shell and in scripts.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use clap::ValueEnum;
use itertools::Itertools;
use regex::RegexBuilder;

use super::failure::Failure;
use super::output::Format;
use super::runner::Runner;
use super::{reports, script};
use crate::text::{nearest, suggestion};

/// Each command, its argument, and what it does.
pub(super) const COMMANDS: &[(&str, &str, &str)] = &[
    (".tables", "", "List the tables, with their files, rows and columns"),
    (".schema", "[TABLE]", "Show columns and their types"),
    (".columns", "PATTERN", "Find columns by a regular expression, or with * or % for any text"),
    (".files", "[TABLE]", "List files, with their status and rows"),
    (".drift", "[TABLE]", "Say what changed between files, and where"),
    (".mode", "[FORMAT]", "Print as table, line, csv, tsv, json, jsonl, markdown or arrow"),
    (".maxrows", "N", "Show at most N rows of a table"),
    (".output", "[FILE]", "Send results to a file, or back to the screen"),
    (".read", "FILE", "Run a script"),
    (".timer", "on|off", "Say how long each statement takes"),
    (".help", "", "Show this"),
    (".quit", "", "Leave, as Ctrl-D does"),
];

pub(super) fn run(runner: &mut Runner, line: &str) -> Result<(), Failure> {
    let line = line.trim().trim_end_matches(';');
    let (command, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let (command, argument) = (command.to_lowercase(), argument.trim());
    let argument = ['\'', '"']
        .iter()
        .find_map(|quote| argument.strip_prefix(*quote)?.strip_suffix(*quote))
        .unwrap_or(argument);
    let usage = || match COMMANDS.iter().find(|(name, ..)| *name == command) {
        Some((name, argument, purpose)) => {
            Failure::Failed(format!("usage: {name} {argument}\n  {purpose}"))
        }
        None => {
            let hint = suggestion(&nearest(&command, COMMANDS.iter().map(|(name, ..)| *name)));
            Failure::Failed(format!("there is no command {command}, and .help lists them{hint}"))
        }
    };
    let tables = || {
        if argument.is_empty() { runner.session.table_names() } else { vec![argument.to_owned()] }
    };
    match (&*command, argument) {
        (".quit" | ".exit" | ".q", _) => return Err(Failure::Quit),
        (".help", _) => {
            let line = |(name, argument, purpose): &(&str, &str, &str)| {
                format!("{:18} {purpose}", format!("{name} {argument}"))
            };
            let more = "A statement ends with a semicolon. Try FROM t; DESCRIBE t; or SUMMARIZE t;\nTab completes, Ctrl-R searches the history, and Ctrl-C stops a statement.";
            runner.print_text(&format!("{}\n\n{more}", COMMANDS.iter().map(line).join("\n")))?;
        }
        (".tables", _) => reports::tables(runner)?,
        (".schema", _) => tables().iter().try_for_each(|table| {
            runner.statement(&format!("DESCRIBE '{}'", table.replace('\'', "''")))
        })?,
        (".files", _) => tables().iter().try_for_each(|table| {
            runner.statement(&format!("FROM parquet_files('{}')", table.replace('\'', "''")))
        })?,
        (".drift", _) => {
            tables().into_iter().try_for_each(|table| reports::drift(runner, vec![table]))?
        }
        (".columns", _) => {
            let wildcards =
                format!("^{}$", argument.split(['*', '%']).map(regex::escape).join(".*"));
            let is_plain = argument.contains(['*', '%'])
                && !argument.contains(['.', '^', '$', '[', '(', '\\', '|']);
            let pattern = RegexBuilder::new(if is_plain { &wildcards } else { argument })
                .case_insensitive(true)
                .build();
            reports::columns(runner, pattern.map_err(|error| Failure::Failed(error.to_string()))?)?;
        }
        (".mode", "") => runner.print_text(&format!("{:?}", runner.format).to_lowercase())?,
        (".mode", name) => runner.format = Format::from_str(name, true).map_err(|_| usage())?,
        (".maxrows", number) => {
            let rows: i64 = number.parse().map_err(|_| usage())?;
            runner.max_rows =
                usize::try_from(rows).ok().filter(|rows| *rows > 0).unwrap_or(usize::MAX);
        }
        (".timer", switch) => {
            runner.timer = ["off", "on"]
                .iter()
                .position(|word| word.eq_ignore_ascii_case(switch))
                .ok_or_else(usage)?
                == 1
        }
        (".output", "" | "stdout") => runner.sink.file = None,
        (".output", path) => {
            let file = File::create(path)
                .map_err(|error| Failure::Failed(format!("cannot write {path}: {error}")))?;
            runner.sink.file = Some(Arc::new(file));
        }
        (".read", path) if !path.is_empty() => script::run_file(runner, Path::new(path))?,
        _ => return Err(usage()),
    }
    Ok(())
}
