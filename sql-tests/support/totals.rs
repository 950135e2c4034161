//! Files whose totals are known, and a way to ask the binary for them.

use std::ops::Range;
use std::process::Command;

use super::files::{batch, parquet};

/// A query of [`tall`] for each of its columns in order, and the answer.
pub const TALL_TOTALS: [(&str, &str); 3] = [
    ("sum(id)", "4999950000"),
    ("sum(length(name))", "888890"),
    ("sum(length(array_to_string(genres, '')))", "1450000"),
];

/// A file of one column, `id`. Its size depends only on how many rows it has.
pub async fn ids(Range { start, end }: Range<u64>) -> Vec<u8> {
    parquet(&batch(&format!("SELECT value AS id FROM range({start}, {end})")).await, "plain")
}

/// A file of integers, strings and lists of strings, too large to be fetched whole.
pub async fn tall() -> Vec<u8> {
    let sql = "SELECT value AS id, 'val_' || value AS name, \
               ['genre_' || (value % 20), 'genre_' || (value % 7)] AS genres FROM range(100000)";
    parquet(&batch(sql).await, "plain group_rows=25000")
}

/// `command`, set to run `sql` with `location` as the table `t`.
pub fn ask(mut command: Command, location: &str, sql: &str) -> Command {
    command.args(["--format", "csv", "--table", &format!("t={location}"), "-c", sql]);
    command
}

/// `command`, set to print one expression over all of `location`.
pub fn total(command: Command, location: &str, expression: &str) -> Command {
    ask(command, location, &format!("SELECT {expression} AS total FROM t"))
}

/// What [`total`] prints for `value`.
pub fn printed(value: impl std::fmt::Display) -> String {
    format!("total\n{value}\n")
}
