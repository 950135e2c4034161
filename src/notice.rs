//! Things that a user should know, but that stop nothing.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::text::{count, few, option, option_name};

/// Something that was skipped or changed on the way to a result.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows its fields")]
pub enum Notice {
    /// Files that look like data were left out, being empty or having another extension.
    SkippedFiles { location: String, files: Vec<String> },
    /// `on_bad_file => 'skip'` left out files that a statement needed.
    SkippedBadFiles { location: String, files: Vec<crate::error::BadFile> },
    /// A statement read a column that is text in some files and `stored` in others, such as `file`.
    TurnedToText { column: String, stored: String, file: String },
    /// A column of a CSV file looks like numbers, but is text since a number would not keep `value`.
    KeptAsText { column: String, file: String, value: String },
    /// `on_bad_value` rounded values, or read them as NULL.
    BadValues { column: String, values: u64, rounded: bool, file: String },
    /// A `rename` did not apply to every file.
    NotRenamed { old: String, reason: String },
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SkippedFiles { location, files } => {
                let skipped = count(files.len(), "file");
                write!(f, "skipped {skipped} in {location}: {}", few(files, ", "))
            }
            Self::SkippedBadFiles { location, files } => {
                let skipped = count(files.len(), "unreadable file");
                write!(f, "skipped {skipped} in {location}\n  {}", few(files, "\n  "))
            }
            Self::TurnedToText { column, stored, file } => write!(
                f,
                "column \"{column}\" is text in some files, so all of it is read as text, \
                 though it is {stored} in {file}\n  hint: choose its type, such as {}",
                option("types", &format!("{} {stored}", option_name(column)))
            ),
            Self::KeptAsText { column, file, value } => write!(
                f,
                "column \"{column}\" of {file} is read as text, and sorts so, since a float would not keep \
                 {value}\n  hint: cast it to DOUBLE or DECIMAL to take it as a number"
            ),
            Self::BadValues { column, values, rounded, file } => {
                let fate = if *rounded { "rounded" } else { "read as NULL" };
                write!(
                    f,
                    "{} of column \"{column}\" {fate}, such as in {file}",
                    count(*values, "value")
                )
            }
            Self::NotRenamed { old, reason } => write!(f, "\"{old}\" was not renamed: {reason}"),
        }
    }
}

/// A shared inbox of [`Notice`]s. Clones refer to the same inbox.
#[derive(Debug, Clone, Default)]
pub struct Notices(Arc<Mutex<Vec<Notice>>>);

impl Notices {
    /// The most notices kept, so that an inbox that nobody empties stays small.
    const CAPACITY: usize = 1000;

    /// Empties the inbox. Counts of bad values are complete once a result has been read to its end.
    pub fn take(&self) -> Vec<Notice> {
        std::mem::take(&mut self.0.lock())
    }

    pub(crate) fn push(&self, notice: Notice) {
        let mut inbox = self.0.lock();
        let known = inbox.iter_mut().any(|earlier| absorb(earlier, &notice));
        if !known && inbox.len() < Self::CAPACITY {
            inbox.push(notice);
        }
    }
}

/// Folds `new` into `earlier` if both are about the same thing.
fn absorb(earlier: &mut Notice, new: &Notice) -> bool {
    use Notice::BadValues;
    match (earlier, new) {
        (
            BadValues { column, values, rounded, .. },
            BadValues { column: other, values: more, rounded: alike, .. },
        ) if column == other && rounded == alike => {
            *values += more;
            true
        }
        (earlier, new) => earlier == new,
    }
}
