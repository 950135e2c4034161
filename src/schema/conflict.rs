//! Works out why a column's types do not merge, and which option would mend that.

use arrow::datatypes::DataType;
use indexmap::IndexMap;

use super::family::Family;
use super::merge::Input;
use super::type_names::brief_type;
use crate::error::{Cause, Conflict};
use crate::text::{option, option_name};

impl Conflict {
    /// Each of `inputs` says whether it fits the table's type. `forced` is that type if the user
    /// set it.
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
