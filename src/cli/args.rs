//! The arguments, and their help.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::output::Format;

const EXAMPLES: &str = "\
Examples:
  marquetry events/                                  Open the shell on a folder
  marquetry events/ -c 'SELECT count(*) FROM events'
  marquetry --table t='s3://logs/2024-*' --format csv -c 'FROM t LIMIT 100'
  marquetry events/ --option rename=user=user_id --option on_bad_file=skip -f report.sql
  marquetry drift events/
  marquetry schema events/ > events.toml && marquetry check events/ --contract events.toml
  marquetry compact events/ clean/ --file-size 128MB

Options for --option, read_parquet(...) and OPTIONS (...):
  rename='old=new, ...'    types='qty BIGINT, ...'     naive_timezone=UTC
  columns=REGEX            exclude=REGEX               on_bad_value=error|null|round
  on_bad_file=error|skip   case_sensitive=true         hive_partitioning=false
  ignore_table_log=true    fill_missing=0              contract=FILE      anonymous=true

Exit status: 0 done, 1 failed, 2 wrong usage, 130 interrupted.";

/// Query a folder or bucket of Parquet files as one table, however much the files disagree
#[derive(Debug, Parser)]
#[command(name = "marquetry", version, after_help = EXAMPLES, disable_help_subcommand = true)]
pub(super) struct Args {
    /// A file, folder, glob or URL, as a table named after its last part
    #[arg(value_name = "LOCATION", value_hint = clap::ValueHint::AnyPath)]
    pub locations: Vec<String>,

    /// A table with a name of your choice. Repeat a name to give it several locations
    #[arg(long = "table", value_name = "NAME=LOCATION", value_parser = pair)]
    pub tables: Vec<(String, String)>,

    /// An option for reading every table
    #[arg(long = "option", value_name = "NAME=VALUE", value_parser = pair, global = true)]
    pub options: Vec<(String, String)>,

    /// Run these statements and exit
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    pub sql: Vec<String>,

    /// Run this script, before any -c, and exit
    #[arg(short = 'f', long, value_name = "FILE")]
    pub file: Option<PathBuf>,

    /// Run this script first [default: marquetry/init.sql in the user's config folder, for the shell]
    #[arg(long, value_name = "FILE")]
    pub init: Option<PathBuf>,

    /// How to print results. Only `table` ever shortens them
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Table, global = true)]
    pub format: Format,

    /// The memory that a statement may use, such as 500MB. Past it, sorts and aggregations spill to
    /// disk, and a hash join fails [default: 70% of the machine's or container's]
    #[arg(long, value_name = "SIZE", value_parser = crate::text::parse_size, global = true)]
    pub memory_limit: Option<u64>,

    /// Neither read nor write the footer cache
    #[arg(long, global = true)]
    pub no_cache: bool,

    /// How many threads compute [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads, global = true)]
    pub threads: Option<NonZeroUsize>,

    /// Read footers and run statements on these workers. Needs MARQUETRY_CLUSTER_TOKEN
    #[cfg(feature = "cluster")]
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',', global = true)]
    pub workers: Vec<String>,

    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Say what changed between a table's files, and where. --format json gives all of it
    Drift {
        #[arg(value_name = "LOCATION", required = true)]
        locations: Vec<String>,
    },
    /// Print a contract that the table's files keep to now, to edit and to check against
    Schema {
        #[arg(value_name = "LOCATION", required = true)]
        locations: Vec<String>,
    },
    /// Check files against a contract. Exits 1 for a violation, and 2 if it cannot check
    Check {
        #[arg(value_name = "LOCATION", required = true)]
        locations: Vec<String>,
        /// The contract, as `marquetry schema` writes it
        #[arg(long, value_name = "FILE")]
        contract: PathBuf,
        /// Check only this partition, such as day=2024-06-01. May be repeated
        #[arg(long = "partition", value_name = "KEY=VALUE", value_parser = pair)]
        partitions: Vec<(String, String)>,
    },
    /// Write a copy of a table with one schema, all or nothing
    Compact(Compact),
    /// Read files and compute for the clients that have the token in MARQUETRY_CLUSTER_TOKEN
    #[cfg(feature = "cluster")]
    Worker(super::worker::Arguments),
    /// Show where the footer cache is and what it holds
    Cache {
        /// Empty it
        #[arg(long)]
        clear: bool,
    },
    /// Print a script that makes your shell complete marquetry's arguments
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, clap::Args)]
pub(super) struct Compact {
    #[arg(value_name = "SOURCE", required = true)]
    pub sources: Vec<String>,
    /// A folder, or one file if it ends in .parquet
    pub destination: String,
    /// The size that files aim at [default: 256MB]
    #[arg(long, value_name = "SIZE")]
    pub file_size: Option<String>,
    /// The columns that become folders, such as 'day,country', or '' for none [default: the source's]
    #[arg(long, value_name = "KEYS")]
    pub partition_by: Option<String>,
    /// Sort the rows of each partition, such as 'user_id, amount desc'
    #[arg(long, value_name = "COLUMNS")]
    pub sort_by: Option<String>,
    /// snappy, zstd, gzip, brotli, lz4 or none, with any level as in zstd(9) [default: snappy]
    #[arg(long)]
    pub codec: Option<String>,
    /// Replace the destination if it exists
    #[arg(long)]
    pub overwrite: bool,
    /// Add _metadata and _common_metadata
    #[arg(long)]
    pub write_metadata: bool,
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.trim().is_empty())
        .ok_or("expected a name, \"=\" and a value")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse::<NonZeroUsize>().ok().filter(|count| count.get() <= 1024);
    count.ok_or("expected a number from 1 to 1024".to_owned())
}
