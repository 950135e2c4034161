//! The outcome of checking files against a contract.

use std::fmt;

use arrow::array::{BooleanArray, RecordBatch};
use itertools::Itertools;

use super::history::History;
use super::report::aligned;
use crate::batches::{batch, numbers, text_lists, texts};
use crate::error::Result;
use crate::text::count;

/// A report lists this many of each kind, and counts the rest.
const MOST_LINES: usize = 20;

/// The ways to depart from a contract. All but the last break readers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ViolationKind {
    /// Files that cannot be read.
    BadFile,
    /// Files whose type for a column does not widen to the contract's, or conflicts with others'.
    WrongType,
    /// Files that lack a required column.
    MissingColumn,
    /// Files that hold NULL in a column that is never null.
    Nulls,
    /// Files under other `key=value` folders than the contract's.
    PartitionKeys,
    /// A partition with too few rows, or none at all.
    TooFewRows,
    /// Files that have a column or field that the contract does not describe.
    NewColumn,
}

impl ViolationKind {
    /// The kind's name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::BadFile => "bad_file",
            Self::WrongType => "wrong_type",
            Self::MissingColumn => "missing_column",
            Self::Nulls => "nulls",
            Self::PartitionKeys => "partition_keys",
            Self::TooFewRows => "too_few_rows",
            Self::NewColumn => "new_column",
        }
    }

    /// Whether this kind breaks readers, as opposed to only adding something.
    pub fn is_breaking(self) -> bool {
        self != Self::NewColumn
    }
}

/// One way in which some files depart from a contract.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Violation {
    /// The column's name or the field's path, if the violation concerns one.
    pub column_path: Option<String>,
    /// What kind of departure it is.
    pub kind: ViolationKind,
    /// What was found, and what was expected.
    pub detail: String,
    /// Whether this is a new column, and the contract allows new columns.
    pub is_allowed: bool,
    pub(super) places: Vec<u32>,
}

/// How a table's files compare with a contract. It displays as a report.
#[derive(Debug)]
pub struct Check {
    pub(super) history: History,
    pub(super) violations: Vec<Violation>,
}

impl Check {
    /// Whether the contract allows every violation that was found.
    pub fn passed(&self) -> bool {
        self.violations.iter().all(|violation| violation.is_allowed)
    }

    /// Every departure, the breaking ones first.
    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }

    /// The files that `violation` affects.
    pub fn files<'a>(&'a self, violation: &'a Violation) -> impl Iterator<Item = String> + 'a {
        self.history.shown(&violation.places)
    }

    /// A row for each violation.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let all = || self.violations.iter();
        batch([
            ("column_path", texts(all().map(|violation| violation.column_path.as_ref()))),
            ("kind", texts(all().map(|violation| Some(violation.kind.name())))),
            (
                "severity",
                texts(all().map(|violation| {
                    Some(if violation.kind.is_breaking() { "breaking" } else { "additive" })
                })),
            ),
            (
                "allowed",
                std::sync::Arc::new(
                    all().map(|violation| Some(violation.is_allowed)).collect::<BooleanArray>(),
                ),
            ),
            ("detail", texts(all().map(|violation| Some(&violation.detail)))),
            ("file_count", numbers(all().map(|violation| Some(violation.places.len() as u64)))),
            ("span", texts(all().map(|violation| Some(self.history.span(&violation.places))))),
            ("files", text_lists(all().map(|violation| self.files(violation)))),
        ])
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let broken = self.violations.iter().filter(|violation| !violation.is_allowed).count();
        let verdict =
            if broken == 0 { "no violations".to_owned() } else { count(broken, "violation") };
        write!(
            f,
            "{}: {verdict} in {}",
            self.history.snapshot.inventory.root.name,
            count(self.history.files.len(), "file")
        )?;
        for section in self.violations.chunk_by(|a, b| a.kind.is_breaking() == b.kind.is_breaking())
        {
            write!(
                f,
                "\n{}",
                match &section[0] {
                    violation if violation.kind.is_breaking() => "breaking:",
                    violation if violation.is_allowed => "additive, which the contract allows:",
                    _ => "additive:",
                }
            )?;
            let rows = section.chunk_by(|a, b| a.kind == b.kind).flat_map(|of_kind| {
                let label = || of_kind[0].kind.name().replace('_', " ");
                let row = move |violation: &Violation| {
                    [
                        label(),
                        violation.column_path.clone().unwrap_or_default(),
                        violation.detail.clone(),
                        self.history.counted_span(&violation.places),
                    ]
                };
                let rest = of_kind.len().saturating_sub(MOST_LINES);
                let more = (rest > 0).then(|| {
                    [
                        label(),
                        String::new(),
                        format!("and {rest} more, which --format json lists"),
                        String::new(),
                    ]
                });
                of_kind.iter().take(MOST_LINES).map(row).chain(more)
            });
            aligned(f, &rows.collect_vec())?;
        }
        Ok(())
    }
}
