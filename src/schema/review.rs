//! Checks the user's options against the columns that the files have.

use arrow::datatypes::DataType;
use foldhash::HashSet;

use super::merge::{list_parts, map_side};
use super::model::{FileName, Model};
use super::names::key;
use super::type_names::children;
use crate::error::{Error, Result};
use crate::footer::DefId;
use crate::notice::Notice;
use crate::schema::Options;
use crate::text::nearest;

impl Model {
    /// Checks that `types` names real columns, and says which renames had no effect.
    pub fn review_options(&self, file_name: FileName<'_>) -> Result<Vec<Notice>> {
        let options = &self.rules.options;
        let key = |name: &str| key(name, options.case_sensitive).into_owned();
        let mut notices = Vec::new();
        if self.columns().is_empty() && self.matching.len() > 0 {
            return Err(Error::option(
                if options.columns.is_some() { "columns" } else { "exclude" },
                "it leaves no column in the table",
            ));
        }
        for (old, list) in self.matching.kept.iter().take(1) {
            let file = self.schemas.get(list.wrapping_sub(1)).map_or(0, |used| used.first);
            let reason = format!("{} holds both it and its new name", file_name(file));
            notices.push(Notice::NotRenamed { old: old.clone(), reason });
        }
        if options.types.is_empty() && options.rename.is_empty() {
            return Ok(notices);
        }
        let all: foldhash::HashMap<String, u32> =
            (0..self.matching.len() as u32).map(|id| (key(self.name(id)), id)).collect();
        let exists = |path: &str| {
            let mut roots =
                path.match_indices(['.', '[']).filter_map(|(end, _)| all.get(&key(&path[..end])));
            let holds = |id: &u32| {
                self.merge(&[*id], file_name)
                    .iter()
                    .any(|c| declares(c.field.name(), c.field.data_type(), path, options))
            };
            all.contains_key(&key(path)) || roots.any(holds)
        };
        if let Some((name, _)) = options.types.iter().find(|(name, _)| !exists(name)) {
            return Err(Error::option(
                "types",
                Error::UnknownColumn { name: name.clone(), nearest: nearest(name, self.names()) },
            ));
        }
        let stored = (0..self.set.def_count() as DefId).map(|def| self.set.name(def));
        let spelled: HashSet<String> =
            stored.chain(self.partitions.keys.iter().map(String::as_str)).map(key).collect();
        for (old, _) in options
            .rename
            .iter()
            .filter(|(old, _)| !old.contains('.') && !spelled.contains(&key(old)))
        {
            notices
                .push(Notice::NotRenamed { old: old.clone(), reason: "no file has it".to_owned() });
        }
        Ok(notices)
    }
}

/// Whether `wanted` is `path`, or the path of a field inside its type.
pub(crate) fn declares(path: &str, data_type: &DataType, wanted: &str, options: &Options) -> bool {
    let mut fields =
        children(data_type).iter().chain((0..2).filter_map(|side| map_side(data_type, side)));
    options.same_name(path, wanted)
        || list_parts(data_type).is_some_and(|(item, _)| {
            declares(&format!("{path}[]"), item.data_type(), wanted, options)
        })
        || fields.any(|field| {
            declares(&format!("{path}.{}", field.name()), field.data_type(), wanted, options)
        })
}
