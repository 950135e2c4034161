//! Changes that are planted in a history are reported, exactly, with exactly their files.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field};
use marquetry::MergedTable;

use super::random::Dice;
use crate::support::files::parquet;
use crate::support::place::Place;

/// Too unlike each other to look like renames.
const NAMES: [&str; 8] = ["price", "zone", "flux", "mark", "depth", "quay", "wig", "jobs"];
const KINDS: [&str; 9] = [
    "added",
    "removed",
    "intermittent",
    "widened",
    "turned_to_text",
    "conflict",
    "letter_case",
    "nullability",
    "likely_rename",
];

/// One change to one column or field, from the file numbered `at` on.
struct Plant {
    kind: &'static str,
    name: &'static str,
    is_nested: bool,
    at: usize,
}

impl Plant {
    fn field(&self, file: usize) -> Option<Field> {
        let plain = Field::new(self.name, DataType::Int32, false);
        match (self.kind, file >= self.at) {
            ("added", false) | ("removed", true) => None,
            ("intermittent", _) if file == self.at => None,
            ("widened", true) => Some(plain.with_data_type(DataType::Int64)),
            ("turned_to_text", true) => Some(plain.with_data_type(DataType::Utf8)),
            ("conflict", true) => {
                Some(plain.with_data_type(DataType::new_list(DataType::Int32, true)))
            }
            ("letter_case", true) => Some(plain.with_name(self.name.to_uppercase())),
            ("nullability", true) => Some(plain.with_nullable(true)),
            ("likely_rename", true) => Some(plain.with_name(format!("{}_id", self.name))),
            _ => Some(plain),
        }
    }

    fn path(&self) -> String {
        let parent = if self.is_nested { "geo." } else { "" };
        format!("{parent}{}{}", self.name, if self.kind == "likely_rename" { "_id" } else { "" })
    }

    fn is_about(&self, file: usize) -> bool {
        if self.kind == "intermittent" { file != self.at } else { file >= self.at }
    }
}

#[tokio::test]
async fn planted_changes_are_found_exactly() {
    for seed in 0..60 {
        let (mut dice, place) = (Dice::new(seed), Place::local());
        let count = 13 + dice.below(6);
        // Each change has a file to itself: a removal and an addition at once may be a rename.
        let mut moments: Vec<usize> = (2..count - 1).collect();
        dice.shuffle(&mut moments);
        let bad = moments.pop().filter(|_| dice.one_in(3));
        moments.retain(|at| bad != Some(at - 1));
        let new_layout = dice.one_in(3).then(|| 1 + dice.below(count - 1));
        let plants: Vec<Plant> = (NAMES.into_iter().zip(moments).take(dice.below(9)))
            .map(|(name, at)| Plant {
                kind: dice.pick(&KINDS),
                name,
                is_nested: dice.one_in(3),
                at,
            })
            .collect();

        let is_moved = |file: usize| new_layout.is_some_and(|at| file >= at);
        let path = |file: usize| {
            format!("month={file}/{}a.parquet", if is_moved(file) { "site=x/" } else { "" })
        };
        for file in 0..count {
            let fields = |is_nested: bool| {
                let planted = plants.iter().filter(move |plant| plant.is_nested == is_nested);
                let steady = Field::new("steady", DataType::Int64, false);
                [steady].into_iter().chain(planted.filter_map(move |plant| plant.field(file)))
            };
            let geo = Field::new_struct("geo", fields(true).collect::<Vec<_>>(), true);
            let mut bytes = parquet(&dice.batch(fields(false).chain([geo]).collect(), 3), "");
            bytes.truncate(if bad == Some(file) { 50 } else { bytes.len() });
            place.write(&path(file), bytes);
        }

        let files = |is_about: &dyn Fn(usize) -> bool| -> Vec<String> {
            (0..count)
                .filter(|file| is_about(*file))
                .map(|file| format!("{}/{}", place.root(), path(file)))
                .collect()
        };
        let planted = plants.iter().map(|plant| {
            (plant.kind, plant.path(), files(&|file| plant.is_about(file) && bad != Some(file)))
        });
        let expected: BTreeSet<_> = planted
            .chain(bad.map(|bad| ("bad_file", String::new(), files(&|file| file == bad))))
            .chain(new_layout.map(|_| ("partition_layout", String::new(), files(&is_moved))))
            .collect();

        let table = MergedTable::builder(place.root()).build().await.unwrap();
        let drift = table.drift().await.unwrap();
        let reported = drift.changes().iter().map(|change| {
            (
                change.kind.name(),
                change.column_path.clone().unwrap_or_default(),
                drift.files(change).collect(),
            )
        });
        assert_eq!(reported.collect::<BTreeSet<_>>(), expected, "seed {seed}");
    }
}
