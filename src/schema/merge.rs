//! Merges the types that one column has in different files, and plans the cast from each.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use itertools::Itertools;

use super::family::{Family, common_type};
use super::names::Matching;
use super::rules::Rules;
use super::type_names::{brief_type, children, map, type_name};
use super::{Cast, Conflict, Fit};
use crate::error::Error;
use crate::footer::INT96_MARK;
use crate::schema::OnBadValue;

/// One of a column's types, and the files that have it.
#[derive(Debug, Clone)]
pub(super) struct Input {
    pub field: FieldRef,
    pub files: usize,
    /// The first of those files, by its position among the sorted paths.
    pub first: u32,
}

impl Input {
    fn inner(&self, field: &FieldRef) -> Self {
        Self { field: Arc::clone(field), ..*self }
    }
}

/// A problem with a merged column that the user should be told about.
#[derive(Debug, Clone)]
pub(crate) enum Finding {
    Conflict(Arc<Conflict>),
    TurnedToText(Arc<TurnedToText>),
}

/// A column or field that is text in some files, and a number, boolean, date or time in others.
#[derive(Debug)]
pub(crate) struct TurnedToText {
    pub path: String,
    /// The type that the other files' values would merge into without the text.
    pub stored: DataType,
    /// A file of each kind.
    pub stored_file: String,
    pub text_file: String,
}

impl TurnedToText {
    /// The error for ordering this column, or for using it as a number.
    pub fn misused(&self) -> Error {
        Error::TurnedToText {
            column: self.path.clone(),
            stored: brief_type(&self.stored),
            stored_file: self.stored_file.clone(),
            text_file: self.text_file.clone(),
        }
    }
}

/// Where a field stands in the table.
#[derive(Clone, Copy)]
pub(super) struct FieldPosition<'a> {
    pub name: &'a str,
    /// `geo.alt` for a struct field, `tags[]` for list items, `m.key` and `m.value` for a map.
    pub path: &'a str,
    pub sometimes_absent: bool,
    /// The field's type, if the user set it by setting the type of its parent.
    pub inherited: Option<&'a DataType>,
}

pub(super) struct Merger<'a> {
    pub rules: &'a Rules,
    pub file_name: &'a dyn Fn(u32) -> String,
    pub findings: Vec<Finding>,
}

impl Merger<'_> {
    /// The table's field, and a fit for each of `inputs`, which are ordered by their first files.
    pub fn merge(&mut self, position: FieldPosition<'_>, inputs: &[Input]) -> (Field, Vec<Fit>) {
        let options = &self.rules.options;
        let forced = self
            .rules
            .forced(position.path, false)
            .or(position.inherited)
            .filter(|set| **set != DataType::Null);
        let zone = options.naive_timezone.as_ref();
        let families: Vec<_> =
            inputs.iter().map(|input| Family::of_stored(&input.field, zone)).collect();
        let family = forced.map_or_else(|| elect(inputs, &families), Family::of);
        let fits = |of: Family| {
            if forced.is_some() { family.can_be_set_over(of) } else { family.admits(of) }
        };
        let sides: Vec<_> =
            inputs.iter().zip(families).map(|(input, of)| (input, of, fits(of))).collect();
        let members: Vec<&Input> = sides
            .iter()
            .filter(|(_, of, fits)| *fits && *of != Family::Null)
            .map(|side| side.0)
            .collect();

        let (data_type, member_fits) = match family {
            Family::Struct => self.merge_structs(position, forced, &members),
            Family::List => self.merge_lists(position, forced, &members),
            Family::Map => self.merge_maps(position, forced, &members),
            _ => self.merge_leaves(position, forced, family, &members),
        };
        let conflict = sides.iter().any(|(.., fits)| !fits).then(|| {
            let conflict = Arc::new(Conflict::new(position.path, &sides, forced, self.file_name));
            self.findings.push(Finding::Conflict(Arc::clone(&conflict)));
            conflict
        });
        let mut member_fits = member_fits.into_iter();
        let all_fits = sides.iter().map(|(_, of, fits)| match (&conflict, of) {
            (Some(conflict), _) if !fits => Fit::Conflict(Arc::clone(conflict)),
            (_, Family::Null) => Fit::Nulls,
            _ => member_fits.next().unwrap_or(Fit::Nulls),
        });
        let lenient = options.on_bad_value != OnBadValue::Error;
        let nullable = position.sometimes_absent
            || lenient
            || members.len() < inputs.len().max(1)
            || inputs.iter().any(|input| input.field.is_nullable());
        let metadata = agreed_metadata(&members, &data_type);
        (Field::new(position.name, data_type, nullable).with_metadata(metadata), all_fits.collect())
    }

    fn merge_leaves(
        &mut self,
        position: FieldPosition<'_>,
        forced: Option<&DataType>,
        family: Family,
        members: &[&Input],
    ) -> (DataType, Vec<Fit>) {
        let zone = self.rules.options.naive_timezone.as_ref();
        let types: Vec<_> = members.iter().map(|input| input.field.data_type()).collect();
        let data_type = forced.cloned().unwrap_or_else(|| family.unite(&types, zone));
        let is_text = |input: &&Input| {
            matches!(Family::of(input.field.data_type()), Family::Text | Family::Binary)
        };
        let (texts, others): (Vec<_>, Vec<_>) = members.iter().copied().partition(is_text);
        if let (Family::Text, None, [text, ..], [other, ..]) =
            (family, forced, &texts[..], &others[..])
        {
            let types = others.iter().map(|input| input.field.data_type()).collect_vec();
            // A partition key's folders join the merge as a file that does not exist.
            let name = |input: &Input| {
                (self.file_name)(if input.first == u32::MAX { 0 } else { input.first })
            };
            self.findings.push(Finding::TurnedToText(Arc::new(TurnedToText {
                path: position.path.to_owned(),
                stored: common_type(&types).unwrap_or_else(|| types[0].clone()),
                stored_file: name(other),
                text_file: name(text),
            })));
        }
        let casts = members.iter().map(|input| Fit::Leaf(Cast::new(&input.field, zone)));
        (data_type, casts.collect())
    }

    fn merge_structs(
        &mut self,
        position: FieldPosition<'_>,
        forced: Option<&DataType>,
        members: &[&Input],
    ) -> (DataType, Vec<Fit>) {
        // Fields that the user set come first, so that they decide the order and the spelling.
        let set = forced.map_or(&[][..], children);
        let lists: Vec<_> = [set]
            .into_iter()
            .chain(members.iter().map(|input| children(input.field.data_type())))
            .collect();
        let spellings: Vec<&str> =
            lists.iter().copied().flatten().map(|field| field.name().as_str()).collect();
        let mut next = 0..;
        let items: Vec<Vec<u32>> =
            lists.iter().map(|list| next.by_ref().take(list.len()).collect()).collect();
        let rules = self.rules;
        let matching = Matching::new(
            &spellings,
            &items.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            |name| rules.renamed(Some(position.path), name),
            rules.options.case_sensitive,
        );
        let mut occurrences = vec![Vec::new(); matching.len()];
        for (member, list) in items.iter().skip(1).enumerate() {
            for (at, column) in matching.columns(member + 1, list).enumerate() {
                occurrences[column].push((member, at));
            }
        }
        let mut sources = vec![Vec::new(); members.len()];
        let mut fields = Vec::with_capacity(occurrences.len());
        for (column, occurrences) in occurrences.iter().enumerate() {
            let name = matching.name(column);
            let inputs: Vec<_> = occurrences
                .iter()
                .map(|&(member, at)| members[member].inner(&lists[member + 1][at]))
                .collect();
            let path = format!("{}.{name}", position.path);
            let inherited = set.get(column).map(|field| field.data_type());
            let sometimes_absent = occurrences.len() < members.len();
            let (field, fits) = self
                .merge(FieldPosition { name, path: &path, sometimes_absent, inherited }, &inputs);
            fields.push(field);
            for (&(member, at), fit) in occurrences.iter().zip(fits) {
                sources[member].push((column, at, fit));
            }
        }
        (DataType::Struct(fields.into()), sources.into_iter().map(Fit::Struct).collect())
    }

    fn merge_lists(
        &mut self,
        position: FieldPosition<'_>,
        forced: Option<&DataType>,
        members: &[&Input],
    ) -> (DataType, Vec<Fit>) {
        let parts = || {
            members.iter().filter_map(|input| Some((input, list_parts(input.field.data_type())?)))
        };
        let inputs: Vec<_> = parts().map(|(input, (item, _))| input.inner(item)).collect();
        let set = forced.and_then(list_parts);
        let path = format!("{}[]", position.path);
        let inherited = set.map(|(item, _)| item.data_type());
        let (item, fits) = self.merge(
            FieldPosition { name: "item", path: &path, sometimes_absent: false, inherited },
            &inputs,
        );
        let size = set.map_or_else(
            || parts().map(|(_, (_, size))| size).all_equal_value().ok()?,
            |(_, size)| size,
        );
        let data_type = match size {
            // A NULL list of fixed size holds NULL items.
            Some(size) => DataType::FixedSizeList(Arc::new(item.with_nullable(true)), size),
            None => DataType::List(Arc::new(item)),
        };
        (data_type, fits.into_iter().map(|item| Fit::List(Box::new(item))).collect())
    }

    fn merge_maps(
        &mut self,
        position: FieldPosition<'_>,
        forced: Option<&DataType>,
        members: &[&Input],
    ) -> (DataType, Vec<Fit>) {
        let [(key, key_fits), (value, value_fits)] =
            [(0, "key"), (1, "value")].map(|(side, name)| {
                let of =
                    |input: &&Input| Some(input.inner(map_side(input.field.data_type(), side)?));
                let inputs: Vec<_> = members.iter().filter_map(of).collect();
                let path = format!("{}.{name}", position.path);
                let inherited =
                    forced.and_then(|set| map_side(set, side)).map(|field| field.data_type());
                self.merge(
                    FieldPosition { name, path: &path, sometimes_absent: false, inherited },
                    &inputs,
                )
            });
        let fits = key_fits
            .into_iter()
            .zip(value_fits)
            .map(|(key, value)| Fit::Map(Box::new([key, value])));
        (map(&key, &value), fits.collect())
    }
}

/// The family that admits the most files. A tie goes to the family that admits the earliest path.
fn elect(inputs: &[Input], families: &[Family]) -> Family {
    let support = |candidate: &Family| {
        let admitted = || {
            inputs
                .iter()
                .zip(families)
                .filter(|(_, of)| **of != Family::Null && candidate.admits(**of))
        };
        let firsts: Vec<_> = admitted().map(|(input, _)| input.first).collect();
        (admitted().map(|(input, _)| input.files).sum::<usize>(), std::cmp::Reverse(firsts))
    };
    match families.iter().all_equal_value() {
        Ok(only) => *only,
        Err(_) => families.iter().copied().unique().max_by_key(support).unwrap_or(Family::Null),
    }
}

/// The field metadata that all files share.
fn agreed_metadata(members: &[&Input], merged: &DataType) -> HashMap<String, String> {
    let Some((first, rest)) =
        members.split_first().filter(|(first, _)| !first.field.metadata().is_empty())
    else {
        return HashMap::new();
    };
    let agree = |key: &str| {
        rest.iter().all(|input| input.field.metadata().get(key) == first.field.metadata().get(key))
    };
    // An extension type is its name, its parameters and its storage type together.
    let same_extension = agree("ARROW:extension:name")
        && agree("ARROW:extension:metadata")
        && members.iter().all(|input| type_name(input.field.data_type()) == type_name(merged));
    let mut metadata = first.field.metadata().clone();
    metadata.retain(|key, _| {
        key != INT96_MARK && agree(key) && (same_extension || !key.starts_with("ARROW:extension:"))
    });
    metadata
}

/// A list's item, and its size if that is fixed.
pub(super) fn list_parts(data_type: &DataType) -> Option<(&FieldRef, Option<i32>)> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => Some((item, None)),
        DataType::FixedSizeList(item, size) => Some((item, Some(*size))),
        _ => None,
    }
}

/// A map's key (0) or value (1).
pub(super) fn map_side(data_type: &DataType, side: usize) -> Option<&FieldRef> {
    match data_type {
        DataType::Map(entries, _) => children(entries.data_type()).get(side),
        _ => None,
    }
}
