//! The drift report for a person in a hurry.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Change, ChangeKind, Drift};
use crate::text::{MOST_NAMES, count};

const TIMELINE_COLUMNS: usize = 10;
const TIMELINE_WIDTH: usize = 48;
/// Longer cells push the rest of their line aside, and no other line.
const WIDEST_CELL: usize = 28;

/// Writes `rows` with their cells aligned.
pub(super) fn aligned<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    rows: &[[String; N]],
) -> fmt::Result {
    let width = |at: usize| {
        rows.iter()
            .map(|row| row[at].chars().count())
            .filter(|width| *width <= WIDEST_CELL)
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    rows.iter().try_for_each(|row| {
        let line = row
            .iter()
            .zip(widths)
            .filter(|(cell, width)| *width > 0 || !cell.is_empty())
            .map(|(cell, width)| format!("{cell:width$}"))
            .join("  ");
        write!(f, "\n  {}", line.trim_end())
    })
}

/// `a`, `a, b`, or `a and 9 more`.
pub(super) fn names(paths: &[&str]) -> String {
    match paths {
        [first, _, _, ..] => {
            format!("{first} and {} more", crate::text::thousands(paths.len() as u64 - 1))
        }
        few => few.join(", "),
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = &self.history.snapshot;
        write!(f, "{}: {}", snapshot.inventory.root.name, snapshot.totals())?;
        if self.changes().is_empty() {
            return write!(f, "\n  no drift");
        }
        let (mut rows, mut fixes, mut drawn) = (Vec::new(), Vec::new(), Vec::new());
        for of_kind in self.changes().chunk_by(|a, b| a.kind == b.kind) {
            let label = match of_kind[0].kind {
                ChangeKind::LikelyRename => "renamed?".to_owned(),
                kind => kind.name().replace('_', " "),
            };
            // Columns that changed alike in the same files share a line.
            let mut lines: IndexMap<_, Vec<&Change>, foldhash::fast::RandomState> =
                IndexMap::default();
            of_kind.iter().for_each(|change| {
                lines.entry((&change.detail, &change.places)).or_default().push(change)
            });
            let shown = if lines.len() > MOST_NAMES { 3 } else { lines.len() };
            for ((detail, places), alike) in lines.iter().take(shown) {
                let paths =
                    alike.iter().filter_map(|change| change.column_path.as_deref()).collect_vec();
                rows.push([
                    label.clone(),
                    names(&paths),
                    (*detail).clone(),
                    self.history.counted_span(places),
                ]);
                fixes.extend(alike.iter().filter_map(|change| change.fix.as_deref()));
                drawn.extend(paths.first().copied());
            }
            let rest = lines.values().skip(shown).flatten().collect_vec();
            if let Some((least, most)) =
                rest.iter().map(|change| change.file_count()).minmax().into_option()
            {
                let files = if least == most {
                    count(most, "file")
                } else {
                    format!("{least} to {}", count(most, "file"))
                };
                rows.push([
                    label,
                    count(rest.len(), "more change"),
                    String::new(),
                    format!("in {files} each"),
                ]);
            }
        }
        aligned(f, &rows)?;
        self.timeline(f, &drawn.into_iter().unique().take(TIMELINE_COLUMNS).collect_vec())?;
        if !fixes.is_empty() {
            write!(f, "\n\nTo mend these when reading:")?;
            fixes
                .into_iter()
                .unique()
                .take(2 * MOST_NAMES)
                .try_for_each(|fix| write!(f, "\n  {fix}"))?;
        }
        Ok(())
    }
}

impl Drift {
    /// A line for each of `paths`, in which a mark stands for an equal share of the files.
    fn timeline(&self, f: &mut fmt::Formatter<'_>, paths: &[&str]) -> fmt::Result {
        const MARKS: [char; 4] = ['█', '▒', '·', '░'];
        let (history, sound) = (&self.history, &self.history.sound);
        let (Some(&first), Some(&last), false) = (sound.first(), sound.last(), paths.is_empty())
        else {
            return Ok(());
        };
        let width = if sound.len() < TIMELINE_WIDTH {
            TIMELINE_WIDTH / sound.len().max(8) * sound.len()
        } else {
            TIMELINE_WIDTH
        };
        let line = |path: &&str| {
            let mut states = vec![0; history.files.len()];
            for change in
                self.changes().iter().filter(|change| change.column_path.as_deref() == Some(path))
            {
                let listed = |place: usize| change.places.binary_search(&(place as u32)).is_ok();
                for (place, state) in states.iter_mut().enumerate() {
                    *state = (*state).max(match change.kind {
                        ChangeKind::Added | ChangeKind::Intermittent | ChangeKind::LikelyRename => {
                            2 * usize::from(!listed(place))
                        }
                        ChangeKind::Removed => 2 * usize::from(listed(place)),
                        _ => usize::from(listed(place)),
                    });
                }
            }
            let marks = (0..width).map(|mark| {
                let start = mark * sound.len() / width;
                let share = sound[start..((mark + 1) * sound.len() / width).max(start + 1)]
                    .iter()
                    .map(|place| states[*place as usize]);
                MARKS[{ share }.all_equal_value().unwrap_or(3)]
            });
            [(*path).to_owned(), marks.collect()]
        };
        let (from, to) = (history.label(first, None), history.label(last, None));
        write!(f, "\n\nFrom {from} to {to} (█ as at first, ▒ changed, · absent, ░ mixed):")?;
        aligned(f, &paths.iter().map(line).collect_vec())
    }
}
