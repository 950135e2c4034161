//! Guesses which columns that end and start at the same file are one column renamed.

use std::ops::Range;

use arrow::datatypes::DataType;
use foldhash::HashMap;
use itertools::Itertools;

use super::history::History;
use super::{Change, ChangeKind};
use crate::schema::{are_akin, fold};
use crate::text::{option, option_name};

/// Where more columns than this come and go at once, the files are sparse and not renamed.
const MOST_CANDIDATES: usize = 20;

pub(super) struct Found {
    pub change: Change,
    /// For a field that one unbroken run of files has: its parent, the run, and its type.
    pub run: Option<(Option<String>, Range<usize>, DataType)>,
}

impl From<Change> for Found {
    fn from(change: Change) -> Self {
        Self { change, run: None }
    }
}

/// The changes, with a likely rename in place of each removal and addition that look like one.
pub(super) fn pair_up(found: Vec<Found>, history: &History) -> Vec<Change> {
    // By parent and boundary: the fields that end there, and those that start there.
    let mut boundaries: HashMap<_, [Vec<usize>; 2]> = HashMap::default();
    for (at, (parent, run, _)) in
        found.iter().enumerate().filter_map(|(at, found)| Some((at, found.run.as_ref()?)))
    {
        boundaries.entry((parent, run.end)).or_default()[0].push(at);
        boundaries.entry((parent, run.start)).or_default()[1].push(at);
    }
    let path = |at: usize| found[at].change.column_path.as_deref().unwrap_or_default();
    let mut pairs = Vec::new();
    for ((parent, _), [old, new]) in boundaries
        .iter()
        .filter(|(_, sides)| sides.iter().all(|side| side.len() <= MOST_CANDIDATES))
    {
        let name = |at: usize| &path(at)[parent.as_ref().map_or(0, |parent| parent.len() + 1)..];
        let types = |old: usize, new: usize| {
            found[old].run.as_ref().zip(found[new].run.as_ref()).map(|(old, new)| (&old.2, &new.2))
        };
        let is_only_pair = old.len() == 1 && new.len() == 1;
        let scored = old.iter().cartesian_product(new).filter_map(|(&old, &new)| {
            let (before, after) =
                types(old, new).filter(|(before, after)| are_akin(before, after))?;
            let likeness = likeness(name(old), name(new))?;
            let in_its_stead = || {
                is_only_pair
                    && before == after
                    && (parent.is_some() || takes_its_place(history, &found[new].change, name(old)))
            };
            (likeness >= 0.8 || in_its_stead()).then_some((likeness, old, new))
        });
        let mut taken = Vec::new();
        for (_, old, new) in scored.sorted_by(|a, b| b.0.total_cmp(&a.0)) {
            if !taken.contains(&old) && !taken.contains(&new) {
                taken.extend([old, new]);
                pairs.push((old, new, path(old).to_owned(), path(new).to_owned()));
            }
        }
    }
    let mut changes = found.into_iter().map(|found| Some(found.change)).collect_vec();
    for (old, new, before, after) in pairs {
        changes[old].take_if(|change| change.kind == ChangeKind::Removed);
        if let Some(change) = &mut changes[new] {
            (change.kind, change.detail) =
                (ChangeKind::LikelyRename, format!("{before} -> {after}"));
            change.fix = Some(option(
                "rename",
                &format!("{}={}", option_name(&before), option_name(&after)),
            ));
        }
    }
    changes.into_iter().flatten().collect()
}

/// How alike two names are, from 0 to 1. `None` for members of a series, such as `m_1` and `m_2`.
fn likeness(a: &str, b: &str) -> Option<f64> {
    let letters = |name: &str| fold(name).chars().filter(|c| c.is_alphabetic()).collect::<String>();
    let digits = |name: &str| name.chars().filter(char::is_ascii_digit).collect::<String>();
    let (short, long) = (letters(a), letters(b));
    let is_series =
        short == long && digits(a) != digits(b) && !digits(a).is_empty() && !digits(b).is_empty();
    let is_part =
        short.len().min(long.len()) > 1 && (long.contains(&short) || short.contains(&long));
    (!is_series).then(|| strsim::jaro_winkler(&short, &long).max(if is_part { 0.8 } else { 0.0 }))
}

/// Whether the added column stands where `old` stood in the file before.
fn takes_its_place(history: &History, added: &Change, old: &str) -> bool {
    let position = |place: u32, name: &str| {
        let snapshot = &history.snapshot;
        let summary =
            snapshot.inventory.files[history.files[place as usize] as usize].summary().ok()?;
        snapshot
            .model
            .set
            .schema(summary.schema)
            .iter()
            .position(|def| fold(snapshot.model.set.name(*def)) == fold(name))
    };
    let positions = || {
        let first = *added.places.first()?;
        let before = *history.sound.iter().take_while(|place| **place < first).last()?;
        position(before, old).zip(position(first, added.column_path.as_deref()?))
    };
    positions().is_some_and(|(old, new)| old == new)
}
