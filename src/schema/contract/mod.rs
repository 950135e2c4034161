//! Contracts: what a table's files must look like, in TOML that a person can edit.

mod read;
mod write;

use std::sync::Arc;

use arrow::datatypes::DataType;
use regex::Regex;

/// The version of the format that is written, and the newest that is read.
const VERSION: i64 = 1;

/// What a table's files must look like.
///
/// [`MergedTable::contract`](crate::MergedTable::contract) drafts a contract, `to_string` writes it
/// as TOML, and [`Contract::parse`] reads the TOML back.
#[derive(Debug, Clone, Default)]
pub struct Contract {
    pub(crate) columns: Vec<(String, Terms)>,
    /// Terms for columns that are not listed. The first matching pattern applies.
    pub(crate) patterns: Vec<(Regex, Terms)>,
    pub(crate) renames: Vec<(String, String)>,
    pub(crate) naive_timezone: Option<Arc<str>>,
    pub(crate) partition_keys: Option<Vec<String>>,
    pub(crate) allow_new_columns: bool,
    pub(crate) min_rows_per_partition: u64,
}

/// What is asked of one column.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    /// `None` allows any type.
    pub data_type: Option<DataType>,
    /// Whether every file must have the column.
    pub required: bool,
    pub never_null: bool,
    /// Whether files may hold numbers or dates where the type says string.
    pub allow_non_text: bool,
}
