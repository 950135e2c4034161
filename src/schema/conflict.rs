//! A column whose types do not merge.

use std::fmt;

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::family::Family;
use super::merge::Input;
use super::type_names::brief_type;
use crate::text::{MOST_NAMES, count, option, option_name};

/// A column, or a field inside one, whose types in different files do not merge.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// The column's name, or the field's path.
    pub column: String,
    /// An option that makes the column readable, as SQL spells it.
    pub fix: String,
    cause: Cause,
    /// Each type, how many files have it, and the first of them. The table's side comes first.
    kinds: Vec<(String, usize, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Cause {
    Zones,
    Scalars,
    Shapes,
    Set(String),
}

impl Conflict {
    /// `inputs` say for each type whether it fits the table's, which `forced` is if the user set it.
    pub(super) fn new(
        column: &str,
        inputs: &[(&Input, Family, bool)],
        forced: Option<&DataType>,
        file_name: &dyn Fn(u32) -> String,
    ) -> Self {
        let typed = || inputs.iter().filter(|(_, family, _)| *family != Family::Null);
        let cause = match forced {
            Some(data_type)
                if Family::of(data_type) == Family::Zoned
                    && typed().all(|(_, family, _)| family.is_moment()) =>
            {
                Cause::Zones
            }
            Some(data_type) => Cause::Set(brief_type(data_type)),
            None if typed().all(|(_, family, _)| family.is_moment()) => Cause::Zones,
            None if typed().any(|(_, family, _)| family.is_nested()) => Cause::Shapes,
            None => Cause::Scalars,
        };
        let fix = match cause {
            Cause::Zones => option("naive_timezone", "UTC"),
            Cause::Scalars => option("types", &format!("{} VARCHAR", option_name(column))),
            Cause::Shapes | Cause::Set(_) => option("on_bad_value", "null"),
        };
        let side = |wanted: bool| {
            let mut kinds = IndexMap::new();
            for (input, ..) in typed().filter(|(.., fits)| *fits == wanted) {
                kinds.entry(brief_type(input.field.data_type())).or_insert((0, input.first)).0 +=
                    input.files;
            }
            kinds.into_iter().map(|(name, (files, first))| (name, files, file_name(first)))
        };
        // A long list is cut, and must still show both sides.
        let mut fitting = side(true);
        let mut kinds: Vec<_> = fitting.by_ref().take(2).collect();
        kinds.extend(side(false).chain(fitting));
        Self { column: column.to_owned(), fix, cause, kinds }
    }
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
