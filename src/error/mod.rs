//! What can go wrong. Each message says what, where, and what to do.

mod conflict;

use std::fmt;
use std::sync::Arc;

use datafusion::error::DataFusionError;

pub(crate) use self::conflict::Cause;
pub use self::conflict::Conflict;
use crate::text::{count, few, option, option_name, suggestion};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to open or read a table.
///
/// Inside a DataFusion query it travels as [`DataFusionError::External`], and `Error::from` gets
/// it back out.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows its fields")]
pub enum Error {
    /// An option has an unknown name or a value that cannot be used.
    #[error("option \"{name}\": {problem}")]
    InvalidOption { name: String, problem: String },

    /// A location, or a file in it, cannot be reached.
    #[error("cannot read {location}: {problem}")]
    Location { location: String, problem: String },

    /// A location holds no data.
    #[error(
        "no Parquet files in {location}\n  looked for names ending in .parquet, .parq, .pq or \
         .c000 and the like, and Parquet files without an extension{}", skipped_line(.skipped)
    )]
    NoFiles { location: String, skipped: Vec<String> },

    /// A location belongs to a Delta, Iceberg or Hudi table.
    #[error(
        "{location} is part of a table in {format} format ({log}), whose files include deleted \
         rows\n  hint: use a reader for {format}, name single files, or read every file anyway with \
         ignore_table_log => true"
    )]
    TableLog { location: String, format: &'static str, log: String },

    /// A query needs files whose footers cannot be read.
    #[error(
        "{} in {location} cannot be read\n  {}\n  hint: mend or remove them, or go on without \
         them with on_bad_file => 'skip'", count(.files.len(), "file"), few(.files, "\n  ")
    )]
    BadFiles { location: String, files: Vec<BadFile> },

    /// A file's footer is sound, but the data of a column is not.
    #[error(
        "cannot read column \"{column}\" of {file}: {problem}\n  hint: write the file again or \
         remove it, or leave this column out of the query"
    )]
    BadColumn { file: String, column: String, problem: String },

    /// A file was replaced, edited or deleted after the table was opened.
    #[error(
        "{file} changed while it was being read\n  hint: run the statement again, or refresh the \
         table"
    )]
    Changed { file: String },

    /// A column was read from a file whose type for it does not merge with the table's.
    #[error("{0}")]
    Conflict(Arc<Conflict>),

    /// A value would not survive the change to its column's type.
    #[error(
        "column \"{column}\" of {file} holds {value}, which {target} cannot hold\n  hint: {hint}"
    )]
    BadValue { file: String, column: String, value: String, target: String, hint: String },

    /// A statement orders, or takes as a number, a column that is text in some files only.
    #[error(
        "column \"{column}\" is {stored} in {stored_file} and text in {text_file}, so it has no one \
         order or value as a number\n  hint: read it with {}, or as text with {}",
        types(.column, .stored), types(.column, "VARCHAR")
    )]
    TurnedToText { column: String, stored: String, stored_file: String, text_file: String },

    /// A file's rows are not in the order that was declared for the table.
    #[error(
        "{file} is not sorted by {order}, as the table says\n  hint: sort the file, or declare no \
         order for the table"
    )]
    Unsorted { file: String, order: String },

    /// The exact result of some arithmetic does not fit its type.
    #[error(
        "{operation} overflows {data_type}\n  hint: cast the values to a wider type first, such as \
         BIGINT, DECIMAL(38, 0) or DOUBLE"
    )]
    Overflow { operation: String, data_type: String },

    /// A statement would pass the memory limit in a step that cannot spill.
    #[error(
        "the statement needs more memory than its limit, for a step that cannot spill to disk\n  \
         hint: raise the memory limit (--memory-limit), use fewer threads, or join and group fewer rows"
    )]
    OutOfMemory,

    /// Rows that do not fit in memory cannot be put on disk either.
    #[error(
        "cannot spill to {folder}: {problem}\n  hint: make room there, point TMPDIR at another \
         folder, or raise the memory limit"
    )]
    Spill { folder: String, problem: String },

    /// A statement or option names a column that does not exist.
    #[error("no column named \"{name}\"{}", suggestion(.nearest))]
    UnknownColumn { name: String, nearest: Vec<String> },

    /// A write failed. Unless the message says otherwise, the destination is as it was.
    #[error("cannot write {destination}: {problem}")]
    Write { destination: String, problem: String },

    /// A write to a location was cut off while its files were being swapped.
    #[error(
        "{location} is half published: a write to it is under way, or was cut off\n  hint: wait for that write, or run any write to it, which first settles that one"
    )]
    HalfPublished { location: String },

    /// A contract has a mistake.
    #[error("{file}, line {line}: {problem}")]
    Contract { file: String, line: usize, problem: String },

    /// A statement names a table that does not exist.
    #[error("no table named \"{name}\"{}", suggestion(.nearest))]
    UnknownTable { name: String, nearest: Vec<String> },

    /// A worker cannot be reached, or refuses its client.
    #[error("worker {worker}: {problem}")]
    Worker { worker: String, problem: String },

    /// Workers, or the way to them, are set up wrongly.
    #[error("{problem}")]
    Cluster { problem: String },

    /// Any other failure to plan or run a statement.
    #[error("{}", plain(.0))]
    DataFusion(Arc<DataFusionError>),
}

impl Error {
    pub(crate) fn option(name: &str, problem: impl fmt::Display) -> Self {
        Self::InvalidOption { name: name.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn statement(problem: impl Into<String>) -> Self {
        DataFusionError::Plan(problem.into()).into()
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn cluster(problem: impl Into<String>) -> Self {
        Self::Cluster { problem: problem.into() }
    }

    pub(crate) fn location(location: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Location { location: location.to_string(), problem: problem.to_string() }
    }
}

/// A DataFusion error's cause, without the stages that it came through.
fn plain(error: &DataFusionError) -> String {
    use datafusion::sql::sqlparser::parser::ParserError;
    let text = match error.find_root() {
        DataFusionError::Plan(text) | DataFusionError::Execution(text) => text.clone(),
        DataFusionError::SQL(problem, _) => match &**problem {
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
                format!("syntax: {text}")
            }
            ParserError::RecursionLimitExceeded => "the statement is nested too deeply".to_owned(),
        },
        DataFusionError::ArrowError(problem, _) => problem.to_string(),
        other => other.strip_backtrace(),
    };
    crate::text::redact(&text)
}

fn types(column: &str, data_type: &str) -> String {
    option("types", &format!("{} {data_type}", option_name(column)))
}

fn skipped_line(skipped: &[String]) -> String {
    match skipped {
        [] => String::new(),
        _ => format!("\n  skipped {}", few(skipped, ", ")),
    }
}

/// A data file whose footer cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadFile {
    /// Its path below the table's root.
    pub path: String,
    /// What is wrong with it.
    pub problem: String,
}

impl fmt::Display for BadFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.problem)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::DataFusion(inner) => Arc::try_unwrap(inner).unwrap_or_else(Self::Shared),
            ours => Self::External(Box::new(ours)),
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let DataFusionError::ResourcesExhausted(_) = error.find_root() {
            return Self::OutOfMemory;
        }
        let root: &dyn std::error::Error = error.find_root();
        let ours = std::iter::successors(Some(root), |cause| cause.source()).find_map(|cause| {
            // An I/O error's `source` skips the error that it wraps.
            let wrapped = || cause.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref();
            cause.downcast_ref::<Self>().or_else(wrapped)
        });
        ours.cloned().unwrap_or_else(|| Self::DataFusion(Arc::new(error)))
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}
