//! A column whose types do not merge.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{MOST_NAMES, count};

/// A column, or a field inside one, whose types in different files do not merge.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// The column's name, or the field's path.
    pub column: String,
    /// An option that makes the column readable, as SQL spells it.
    pub fix: String,
    pub(crate) cause: Cause,
    /// Each type, how many files have it, and the first of them. The table's side comes first.
    pub(crate) kinds: Vec<(String, usize, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    Zones,
    Scalars,
    Shapes,
    Set(String),
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column \"{}\" ", self.column)?;
        match &self.cause {
            Cause::Zones => write!(f, "has a time zone in some files and none in others")?,
            Cause::Scalars | Cause::Shapes => write!(f, "has types that do not merge")?,
            Cause::Set(name) => write!(f, "is set to {name}, which some files cannot be read as")?,
        }
        let shown = &self.kinds[..self.kinds.len().min(MOST_NAMES)];
        let width = shown.iter().map(|(name, ..)| name.chars().count()).max().unwrap_or(0).min(40);
        for (name, files, first) in shown {
            let lead = if *files == 1 { ":" } else { ", such as" };
            write!(f, "\n  {name:width$}  {}{lead} {first}", count(*files, "file"))?;
        }
        if self.kinds.len() > shown.len() {
            write!(f, "\n  and {}", count(self.kinds.len() - shown.len(), "more type"))?;
        }
        let advice = match self.cause {
            Cause::Zones => "say which zone the plain ones are in, such as",
            Cause::Scalars => "read it as text, with",
            Cause::Shapes | Cause::Set(_) => {
                "leave it out, or read what does not fit as NULL, with"
            }
        };
        write!(f, "\n  hint: {advice} {}", self.fix)
    }
}
