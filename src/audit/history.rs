//! A table's files in natural order, and descriptions of ranges of them.

use std::sync::Arc;

use crate::table::Snapshot;
use crate::text::count;

/// The files in natural order. A file's *place* is its position in that order.
#[derive(Debug)]
pub(super) struct History {
    pub snapshot: Arc<Snapshot>,
    /// The file at each place.
    pub files: Vec<u32>,
    /// For each of the model's schemas, the places of its files.
    pub of_schema: Vec<Vec<u32>>,
    /// The places of the files whose footers can be read.
    pub sound: Vec<u32>,
}

/// Bytes that sort as `path` does when its numbers count by value: `month=9` before `month=10`.
fn natural(path: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(path.len() + 8);
    for run in path.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
            key.extend([b'0', digits.len().min(255) as u8]);
            key.extend(digits);
        } else {
            key.extend(run);
        }
    }
    key
}

impl History {
    /// The history of the files that `keeps` accepts.
    pub fn new(snapshot: Arc<Snapshot>, keeps: impl Fn(u32) -> bool) -> Self {
        let (all, model) = (&snapshot.inventory.files, &snapshot.model);
        let mut files: Vec<u32> = (0..all.len() as u32).filter(|file| keeps(*file)).collect();
        files.sort_by_cached_key(|file| natural(&all[*file as usize].path));
        let mut by_id = vec![Vec::new(); model.set.schema_count()];
        let mut sound = Vec::new();
        for (place, summary) in (0..)
            .zip(&files)
            .filter_map(|(place, file)| Some((place, all[*file as usize].summary().ok()?)))
        {
            by_id[summary.schema as usize].push(place);
            sound.push(place);
        }
        let of_schema =
            model.schemas.iter().map(|used| std::mem::take(&mut by_id[used.id as usize])).collect();
        Self { snapshot, files, of_schema, sound }
    }

    /// The places of the files, for each of `columns` and each of its stored types.
    pub fn places_by_type(&self, columns: &[crate::schema::MergedColumn]) -> Vec<Vec<Vec<u32>>> {
        let room = |column: &crate::schema::MergedColumn| {
            column
                .stored_types
                .iter()
                .map(|stored_type| Vec::with_capacity(stored_type.files))
                .collect()
        };
        let mut places: Vec<Vec<Vec<u32>>> = columns.iter().map(room).collect();
        let ids: Vec<u32> = columns.iter().map(|column| column.id).collect();
        for (locations, of_schema) in self.snapshot.model.locations(&ids).zip(&self.of_schema) {
            for location in locations {
                let by_type = &mut places[location.wanted];
                let stored_type = if by_type.len() == 1 {
                    Some(0)
                } else {
                    columns[location.wanted]
                        .stored_types
                        .iter()
                        .position(|stored_type| stored_type.def == location.def)
                };
                by_type[stored_type.unwrap_or(0)].extend_from_slice(of_schema);
            }
        }
        places.iter_mut().flatten().for_each(|places| places.sort_unstable());
        places
    }

    /// The places of those files for which `is_wanted` holds.
    pub fn places(&self, is_wanted: impl Fn(u32) -> bool) -> Vec<u32> {
        (0..)
            .zip(&self.files)
            .filter(|(_, file)| is_wanted(**file))
            .map(|(place, _)| place)
            .collect()
    }

    /// The places of the files that cannot be read, by what is wrong with them.
    pub fn bad_files(&self) -> indexmap::IndexMap<&str, Vec<u32>> {
        let mut bad = indexmap::IndexMap::<_, Vec<u32>>::new();
        for (place, file) in (0..).zip(&self.files) {
            self.snapshot.inventory.files[*file as usize]
                .summary()
                .err()
                .into_iter()
                .for_each(|problem| bad.entry(problem).or_default().push(place));
        }
        bad
    }

    /// The path below the root of the file at `place`.
    pub fn path(&self, place: u32) -> &str {
        &self.snapshot.inventory.files[self.files[place as usize] as usize].path
    }

    /// The paths at `places`, as the user would type them.
    pub fn shown<'a>(&'a self, places: &'a [u32]) -> impl Iterator<Item = String> + 'a {
        places.iter().map(|place| self.snapshot.inventory.root.show(self.path(*place)))
    }

    /// The widest folder that holds the file at `place` but not its `neighbour`, or else the file.
    pub fn label(&self, place: u32, neighbour: Option<u32>) -> &str {
        let path = self.path(place);
        let other = neighbour
            .filter(|other| (*other as usize) < self.files.len())
            .map_or("", |other| self.path(other));
        let end = path
            .match_indices('/')
            .map(|(slash, _)| slash)
            .find(|slash| !other.starts_with(&path[..=*slash]));
        &path[..end.unwrap_or(path.len())]
    }

    /// Describes the range of files at `places`, which must ascend.
    pub fn span(&self, places: &[u32]) -> String {
        let (Some(&first), Some(&last)) = (places.first(), places.last()) else {
            return String::new();
        };
        let (from, to) =
            (self.label(first, first.checked_sub(1)), self.label(last, Some(last + 1)));
        let between = self.sound.partition_point(|place| *place <= last)
            - self.sound.partition_point(|place| *place < first);
        let is_unbroken =
            between <= places.len() && (between > 0 || (last - first) as usize + 1 == places.len());
        match places.len() {
            1 => self.path(first).to_owned(),
            _ if !is_unbroken => format!("between {from} and {to}"),
            _ if from == to => from.to_owned(),
            _ if self.sound.last() == Some(&last) && self.sound.first() == Some(&first) => {
                "everywhere".to_owned()
            }
            _ if self.sound.last() == Some(&last) => format!("from {from} on"),
            _ => format!("{from} to {to}"),
        }
    }

    /// [`Self::span`], with the number of files.
    pub fn counted_span(&self, places: &[u32]) -> String {
        if places.len() < 2 {
            self.span(places)
        } else {
            format!("{} ({})", self.span(places), count(places.len(), "file"))
        }
    }
}

/// The items of `all` that are not in `some`. Both must ascend.
pub(super) fn without(all: &[u32], some: &[u32]) -> Vec<u32> {
    let mut some = some.iter().peekable();
    let is_left = |place: &u32| {
        while some.next_if(|next| *next < place).is_some() {}
        some.peek() != Some(&place)
    };
    all.iter().copied().filter(is_left).collect()
}
