//! A difference between files, as a value.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use rayon::prelude::*;

use super::history::History;
use super::{detect, renames};
use crate::batches::{batch, numbers, text_lists, texts};
use crate::error::Result;
use crate::scan::contradictions;
use crate::table::Snapshot;

/// The kinds of drift, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ChangeKind {
    /// Files whose footers cannot be read.
    BadFile,
    /// Files whose type for a column does not merge with the first file's.
    Conflict,
    /// Files that store other values for a partition key than their paths give.
    ContradictsPath,
    /// Files with text where the first file has none, or the other way round.
    TurnedToText,
    /// Files that have a new column in place of one that ended just before.
    LikelyRename,
    /// The last files, which lack a column that all earlier ones have.
    Removed,
    /// Files under other `key=value` folders than the first.
    PartitionLayout,
    /// Files with another type than the first file's, which merges with it.
    Widened,
    /// The files that have a column that comes and goes.
    Intermittent,
    /// One unbroken run of files, not from the first, that has a column.
    Added,
    /// Files that spell a name in another letter case than the first.
    LetterCase,
    /// Files in which a column may be NULL though it may not in the first, or the other way round.
    Nullability,
}

impl ChangeKind {
    /// The kind's name in `parquet_drift` and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::BadFile => "bad_file",
            Self::Conflict => "conflict",
            Self::ContradictsPath => "contradicts_path",
            Self::TurnedToText => "turned_to_text",
            Self::LikelyRename => "likely_rename",
            Self::Removed => "removed",
            Self::PartitionLayout => "partition_layout",
            Self::Widened => "widened",
            Self::Intermittent => "intermittent",
            Self::Added => "added",
            Self::LetterCase => "letter_case",
            Self::Nullability => "nullability",
        }
    }
}

/// One way in which some files differ from the first that has the column.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Change {
    /// The column's name, or a field's path such as `geo.alt`. Bad files and layouts have none.
    pub column_path: Option<String>,
    /// What kind of change it is.
    pub kind: ChangeKind,
    /// What changed, such as `int32 -> int64`.
    pub detail: String,
    /// The option that fixes the change, as SQL spells it.
    pub fix: Option<String>,
    pub(super) places: Vec<u32>,
}

impl Change {
    pub(super) fn new(
        kind: ChangeKind,
        path: Option<&str>,
        detail: String,
        places: Vec<u32>,
    ) -> Self {
        Self { column_path: path.map(str::to_owned), kind, detail, fix: None, places }
    }

    /// How many files the change affects.
    pub fn file_count(&self) -> usize {
        self.places.len()
    }
}

/// What changed between a table's files, taken in natural order: `month=9` before `month=10`.
///
/// It displays as a report that fits a screen.
#[derive(Debug)]
pub struct Drift {
    pub(super) history: History,
    changes: Vec<Change>,
}

impl Drift {
    pub(crate) async fn of(snapshot: Arc<Snapshot>) -> Result<Self> {
        let history = History::new(Arc::clone(&snapshot), |_| true);
        let columns = snapshot.merge(snapshot.model.columns());
        let found = columns.par_iter().zip(history.places_by_type(&columns)).flat_map_iter(
            |(column, places_by_type)| detect::in_column(&history, column, places_by_type),
        );
        let mut changes = renames::pair_up(found.collect(), &history);
        changes.extend(detect::in_files(&history));
        for key in
            columns.iter().filter(|column| column.path.is_some() && !column.stored_types.is_empty())
        {
            let is_by_day = snapshot.model.path_type(key.id) == Some(DataType::Date32);
            let merged = snapshot.merge(&[key.id]).remove(0);
            let files = contradictions(&snapshot.scan_input(), merged, is_by_day).await;
            let places = history.places(|file| files.binary_search(&file).is_ok());
            let detail = "stored values differ from the folder's".to_owned();
            changes.extend((!places.is_empty()).then(|| {
                Change::new(ChangeKind::ContradictsPath, Some(key.field.name()), detail, places)
            }));
        }
        changes.sort_by_key(|change| (change.kind, change.places.first().copied()));
        Ok(Self { history, changes })
    }

    /// Every change, worst first and then earliest first.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The files that `change` affects.
    pub fn files<'a>(&'a self, change: &'a Change) -> impl Iterator<Item = String> + 'a {
        self.history.shown(&change.places)
    }

    /// Where `change` is among the files, such as `from day=2024-06-01 on`.
    pub fn span(&self, change: &Change) -> String {
        self.history.span(&change.places)
    }

    /// The rows of `parquet_drift`.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let changes = || self.changes.iter();
        batch([
            ("column_path", texts(changes().map(|change| change.column_path.as_ref()))),
            ("kind", texts(changes().map(|change| Some(change.kind.name())))),
            ("detail", texts(changes().map(|change| Some(&change.detail)))),
            ("file_count", numbers(changes().map(|change| Some(change.file_count() as u64)))),
            ("span", texts(changes().map(|change| Some(self.span(change))))),
            ("files", text_lists(changes().map(|change| self.files(change)))),
            ("fix", texts(changes().map(|change| change.fix.as_ref()))),
        ])
    }
}
