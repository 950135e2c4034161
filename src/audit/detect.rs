//! Finds the changes in one column, and those of whole files.

use std::hash::Hash;

use indexmap::IndexMap;
use itertools::Itertools;

use super::history::{History, without};
use super::renames::Found;
use super::{Change, ChangeKind};
use crate::schema::{FieldNode, Fit, MergedColumn, brief_type, fold};
use crate::text::{option, option_name};

/// A field as one stored type has it, its name there, and the places of the files with that type.
type Sighting<'a> = (FieldNode<'a>, &'a str, &'a [u32]);

pub(super) fn in_column(
    history: &History,
    column: &MergedColumn,
    places_by_type: Vec<Vec<u32>>,
) -> Vec<Found> {
    let mut fields: IndexMap<String, Vec<Sighting<'_>>> = IndexMap::new();
    let mut found = Vec::new();
    let model = &history.snapshot.model;
    for (at, (stored_type, places)) in column
        .stored_types
        .iter()
        .zip(&places_by_type)
        .enumerate()
        .sorted_by_key(|(_, (_, places))| places.first())
    {
        if let Err(problem) = &stored_type.typed {
            let detail = format!("its type cannot be read: {problem}");
            found.push(
                Change::new(
                    ChangeKind::Conflict,
                    Some(column.field.name()),
                    detail,
                    places.clone(),
                )
                .into(),
            );
        }
        for node in column.nodes(at) {
            let name = if node.parent.is_none() {
                model.set.name(stored_type.def)
            } else {
                node.stored.name()
            };
            fields.entry(node.path.clone()).or_default().push((node, name, places));
        }
    }
    for (path, sightings) in &fields {
        let first = &sightings[0].0;
        if first.is_named && column.path.is_none() {
            let parents = first.parent.as_ref().map(|parent| {
                joined(
                    fields[parent].iter().filter(|(node, ..)| matches!(node.fit, Fit::Struct(_))),
                )
            });
            found.extend(presence(
                first,
                joined(sightings.iter()),
                parents.as_deref().unwrap_or(&history.sound),
            ));
        }
        if sightings.len() > 1 {
            let is_set = model.rules.forced(path, first.parent.is_none()).is_some();
            found.extend(differences(sightings, is_set).into_iter().map(Found::from));
        }
    }
    found
}

fn joined<'a>(sightings: impl Iterator<Item = &'a Sighting<'a>>) -> Vec<u32> {
    let mut places = sightings.map(|(.., places)| *places).collect_vec().concat();
    places.sort();
    places
}

/// How a field comes and goes among the files at `eligible`, which could have it.
fn presence(node: &FieldNode<'_>, present: Vec<u32>, eligible: &[u32]) -> Option<Found> {
    let rank = |place: &u32| eligible.partition_point(|other| other < place);
    let (start, end) = (rank(present.first()?), rank(present.last()?) + 1);
    let is_unbroken = end - start == present.len();
    let (kind, places) = match (is_unbroken, start) {
        _ if present.len() == eligible.len() => return None,
        (true, 0) => (ChangeKind::Removed, without(eligible, &present)),
        (true, _) => (ChangeKind::Added, present),
        (false, _) => (ChangeKind::Intermittent, present),
    };
    let change = Change::new(kind, Some(&node.path), brief_type(node.table.data_type()), places);
    let run =
        is_unbroken.then(|| (node.parent.clone(), start..end, node.table.data_type().clone()));
    Some(Found { change, run })
}

/// Groups sightings by `aspect`. For each group but the first, gives the first group's first
/// sighting, its own first sighting, and its files.
fn departures<'a, T: Hash + Eq>(
    sightings: &'a [Sighting<'a>],
    aspect: impl Fn(&'a Sighting<'a>) -> Option<T>,
) -> Vec<(&'a Sighting<'a>, &'a Sighting<'a>, Vec<u32>)> {
    let mut groups: IndexMap<T, Vec<&Sighting<'_>>> = IndexMap::new();
    for (sighting, value) in
        sightings.iter().filter_map(|sighting| Some((sighting, aspect(sighting)?)))
    {
        groups.entry(value).or_default().push(sighting);
    }
    groups
        .values()
        .skip(1)
        .map(|group| (groups[0][0], group[0], joined(group.iter().copied())))
        .collect()
}

/// How a field's definitions differ. `is_set` says that the user chose the type, which fixes every
/// type change except conflicts.
fn differences(sightings: &[Sighting<'_>], is_set: bool) -> Vec<Change> {
    let change = |kind, node: &FieldNode<'_>, detail, places| {
        Change::new(kind, Some(&node.path), detail, places)
    };
    let mut changes = Vec::new();
    // A column of nothing but NULLs has no type to differ from, unless all the others agree.
    let has_one_type = sightings
        .iter()
        .filter(|(node, ..)| !matches!(node.fit, Fit::Nulls))
        .map(|(node, ..)| node.shape())
        .all_equal();
    let shape = |(node, ..): &Sighting<'_>| {
        (has_one_type || !matches!(node.fit, Fit::Nulls)).then(|| node.shape())
    };
    for ((before, ..), (after, ..), places) in departures(sightings, shape) {
        let detail = format!("{} -> {}", before.shape(), after.shape());
        let conflict = [after, before].into_iter().find_map(|node| {
            if let Fit::Conflict(conflict) = node.fit { Some(conflict) } else { None }
        });
        let other =
            [before, after].into_iter().filter(|node| node.turns_to_text()).exactly_one().ok();
        changes.extend(match (conflict, other) {
            (Some(conflict), _) => Some(Change {
                fix: Some(conflict.fix.clone()),
                ..change(ChangeKind::Conflict, after, detail, places)
            }),
            _ if is_set => None,
            (_, Some(other)) => {
                let fix = Some(option(
                    "types",
                    &format!("{} {}", option_name(&after.path), other.shape()),
                ));
                Some(Change { fix, ..change(ChangeKind::TurnedToText, after, detail, places) })
            }
            (None, None) => Some(change(ChangeKind::Widened, after, detail, places)),
        });
    }
    // Tensors of two shapes, say, are stored alike, and merge into a plain list.
    let extension = |(node, ..): &Sighting<'_>| {
        let name = node.stored.extension_type_name().unwrap_or("no extension type");
        format!("{name} {}", node.stored.extension_type_metadata().unwrap_or_default())
            .trim_end()
            .to_owned()
    };
    if changes.is_empty() && has_one_type {
        for (before, after, places) in departures(sightings, |sighting| Some(extension(sighting))) {
            let detail = format!("{} -> {}", extension(before), extension(after));
            changes.push(change(ChangeKind::Widened, &after.0, detail, places));
        }
    }
    let spelling = |&(ref node, name, _): &'_ Sighting<'_>| {
        (node.is_named && fold(name) == fold(node.table.name())).then(|| name.to_owned())
    };
    for ((_, before, _), (node, after, _), places) in departures(sightings, spelling) {
        changes.push(change(ChangeKind::LetterCase, node, format!("{before} -> {after}"), places));
    }
    let nullable = |(node, ..): &Sighting<'_>| {
        (!matches!(node.fit, Fit::Nulls)).then(|| node.stored.is_nullable())
    };
    for (_, (node, ..), places) in departures(sightings, nullable) {
        let detail =
            if node.stored.is_nullable() { "required -> nullable" } else { "nullable -> required" };
        changes.push(change(ChangeKind::Nullability, node, detail.to_owned(), places));
    }
    changes
}

/// Bad files, and changes of partition layout.
pub(super) fn in_files(history: &History) -> Vec<Change> {
    let bad = history.bad_files().into_iter().map(|(problem, places)| Change {
        fix: Some(option("on_bad_file", "skip")),
        ..Change::new(ChangeKind::BadFile, None, problem.to_owned(), places)
    });
    let model = &history.snapshot.model;
    let names = model
        .layout_keys()
        .map(|keys| if keys.is_empty() { "no keys".to_owned() } else { keys.join("/") })
        .collect_vec();
    let mut layouts: IndexMap<&str, Vec<u32>> = IndexMap::new();
    for (place, layout) in (0..)
        .zip(&history.files)
        .filter_map(|(place, file)| Some((place, model.partitions.layout_of(*file as usize)?)))
    {
        layouts.entry(&names[layout]).or_default().push(place);
    }
    let first = layouts.keys().next().copied().unwrap_or_default();
    let moved = layouts.into_iter().skip(1).map(|(keys, places)| {
        Change::new(ChangeKind::PartitionLayout, None, format!("{first} -> {keys}"), places)
    });
    bad.chain(moved).collect()
}
