//! The values that `key=value` folders give to their files.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use percent_encoding::percent_decode_str;

pub(crate) const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The key and value of a folder's name, as they are written.
pub(crate) fn key_value(folder: &str) -> Option<(&str, &str)> {
    folder.split_once('=').filter(|(key, _)| !key.is_empty())
}

fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text))
}

/// The `key=value` folders of every file of a table.
#[derive(Debug, Default)]
pub(crate) struct Partitions {
    /// Each distinct spelling of a key.
    pub keys: Vec<String>,
    /// Each distinct sequence of keys.
    pub layouts: Vec<Vec<u32>>,
    /// Each distinct value, after a first entry for NULL.
    values: Vec<String>,
    /// For each file, its layout and where its values start in `cells`.
    files: Vec<(u32, u32)>,
    cells: Vec<u32>,
}

impl Partitions {
    /// Parses the folders in `paths`. The folders in `above` count as a prefix of every path.
    pub fn parse<'a>(above: &'a str, paths: impl Iterator<Item = &'a str>) -> Self {
        let mut keys = IndexSet::<_, RandomState>::default();
        let mut values = IndexSet::<_, RandomState>::from_iter([NULL_FOLDER]);
        let mut layouts = IndexSet::<Vec<u32>, RandomState>::default();
        let (mut files, mut cells, mut layout) = (Vec::new(), Vec::new(), Vec::new());
        let mut last = None;
        for path in paths {
            let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
            if let Some((_, same)) = last.filter(|(before, _)| *before == folders) {
                files.push(same);
                continue;
            }
            let start = cells.len() as u32;
            layout.clear();
            for (key, value) in above.split('/').chain(folders.split('/')).filter_map(key_value) {
                layout.push(keys.insert_full(key).0 as u32);
                cells.push(values.insert_full(value).0 as u32);
            }
            let id = layouts
                .get_index_of(&layout)
                .unwrap_or_else(|| layouts.insert_full(layout.clone()).0);
            files.push((id as u32, start));
            last = Some((folders, (id as u32, start)));
        }
        let decoded = |texts: IndexSet<&str, _>| {
            texts.into_iter().map(|text| decode(text).into_owned()).collect()
        };
        Self {
            keys: decoded(keys),
            layouts: layouts.into_iter().collect(),
            values: decoded(values),
            files,
            cells,
        }
    }

    /// Which of the layouts a file has.
    pub fn layout_of(&self, file: usize) -> Option<usize> {
        self.files.get(file).map(|(layout, _)| *layout as usize)
    }

    /// The keys and values of one file's folders.
    pub fn of_file(&self, file: usize) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.files.get(file).into_iter().flat_map(move |&(layout, start)| {
            let pairs = self.layouts[layout as usize].iter().zip(&self.cells[start as usize..]);
            pairs.map(|(&key, &value)| {
                (&*self.keys[key as usize], (value > 0).then(|| &*self.values[value as usize]))
            })
        })
    }

    /// One column's values as text, given its position in each layout that has it.
    pub(super) fn column(&self, positions: &[Option<usize>]) -> PathValues {
        let mut used = IndexSet::<u32, RandomState>::default();
        let of_file = self.files.iter().map(|&(layout, start)| {
            let value = positions[layout as usize].map_or(0, |at| self.cells[start as usize + at]);
            used.insert_full(value).0 as u32
        });
        let of_file = of_file.collect();
        let values = used.iter().map(|&value| (value > 0).then(|| &self.values[value as usize]));
        PathValues { values: Arc::new(values.collect::<StringArray>()), of_file }
    }
}

/// A value for each file.
#[derive(Debug, Clone)]
pub(crate) struct PathValues {
    pub values: ArrayRef,
    /// For each file, the index of its value in `values`.
    pub of_file: Arc<[u32]>,
}

impl PathValues {
    /// The type in which every value prints back exactly as its folder spells it.
    pub(super) fn natural_type(&self) -> DataType {
        let has_values = self.values.null_count() < self.values.len();
        let typed = [DataType::Int64, DataType::Date32]
            .into_iter()
            .find(|data_type| has_values && reads_back(&self.values, data_type));
        typed.unwrap_or(DataType::Utf8)
    }
}

/// Whether every value of `text` is exactly how `data_type` would print it.
pub(crate) fn reads_back(text: &ArrayRef, data_type: &DataType) -> bool {
    let back = cast(text, data_type).and_then(|typed| cast(&typed, text.data_type()));
    back.is_ok_and(|back| *back == **text)
}
