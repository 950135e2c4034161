//! Sorts rows into `key=value` folders.

use arrow::compute::kernels::cmp::distinct;
use arrow::util::display::array_value_to_string;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, Scalar, StringArray, UInt32Array};
use arrow::compute::{cast, partition, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema};
use indexmap::IndexMap;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::options::column;
use super::{Problem, problem};
use crate::discover::partition_suffix;
use crate::error::{Error, Result};
use crate::schema::{Cast, Loss, NULL_FOLDER, Partitions, brief_type, fold, reads_back};

/// Everything that could mean something to a path, a URL or a glob is escaped.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// pyarrow refuses a path in `_metadata` that has two dots together anywhere.
fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string().replace("..", "%2E%2E")
}

pub(super) struct Keys {
    /// Each key's column, and how its folders' names start.
    keys: Vec<(usize, String)>,
    /// The columns that go into the files.
    pub stored: Vec<usize>,
    /// The columns whose value is fixed by `key=value` folders in the destination's own path.
    fixed: Vec<FixedKey>,
}

impl Keys {
    /// Resolves the keys called `names`, for a write into `folder`. A key that `folder` already
    /// ends in gets no second folder.
    pub fn find(schema: &Schema, names: &Option<Vec<String>>, folder: &str) -> Result<Self> {
        let named: Vec<usize> =
            names.iter().flatten().map(|name| column(schema, name)).try_collect()?;
        let stored = (0..schema.fields().len()).filter(|at| !named.contains(at)).collect_vec();
        let name_of = |at: &usize| schema.field(*at).name();
        // A reader would take a key and a like-named column for one, and keep the stored values.
        let hides = |(key, other): &(&usize, &usize)| fold(name_of(key)) == fold(name_of(other));
        if let Some((key, other)) = named.iter().cartesian_product(&stored).find(hides) {
            let (key, other) = (name_of(key), name_of(other));
            return Err(Error::option(
                "partition_by",
                format!(
                    "the key \"{key}\" and the column \"{other}\" would be read as one\n  hint: give one of them another name"
                ),
            ));
        }
        let fixed = FixedKey::all(schema, folder);
        let columns =
            named.into_iter().unique().filter(|at| !fixed.iter().any(|key| key.column == *at));
        let key = |at: usize| {
            let field = schema.field(at);
            if field.data_type().is_nested()
                || field.data_type().is_binary()
                || field.name().is_empty()
            {
                return Err(Error::option(
                    "partition_by",
                    format!(
                        "\"{}\" is {}, which cannot name a folder",
                        field.name(),
                        brief_type(field.data_type())
                    ),
                ));
            }
            // Readers skip folders whose names start with `.` or `_`, so escape that character.
            let name = escaped(field.name());
            Ok((
                at,
                match name.strip_prefix(['.', '_']) {
                    Some(rest) => format!("%{:X}{rest}=", name.as_bytes()[0]),
                    None => format!("{name}="),
                },
            ))
        };
        match stored.is_empty() {
            true => Err(Error::option("partition_by", "it leaves no column for the files")),
            false => Ok(Self { keys: columns.map(key).try_collect()?, stored, fixed }),
        }
    }

    /// Splits the stored columns of `batch` by folder. Each folder's path ends in a slash.
    pub fn split(&self, batch: &RecordBatch) -> Result<Vec<(String, RecordBatch)>, Problem> {
        self.fixed.iter().try_for_each(|key| key.check(batch))?;
        if self.keys.is_empty() {
            let stored = if self.stored.len() < batch.num_columns() {
                batch.project(&self.stored).map_err(problem)?
            } else {
                batch.clone()
            };
            return Ok(vec![(String::new(), stored)]);
        }
        let texts: Vec<ArrayRef> = self
            .keys
            .iter()
            .map(|(at, _)| cast(batch.column(*at), &DataType::Utf8))
            .try_collect()
            .map_err(problem)?;
        let mut folders: IndexMap<String, Vec<std::ops::Range<usize>>> = IndexMap::new();
        for run in partition(&texts).map_err(problem)?.ranges() {
            let mut folder = String::new();
            for ((_, start), text) in self.keys.iter().zip(&texts) {
                folder.push_str(start);
                match text.is_valid(run.start).then(|| text.as_string::<i32>().value(run.start)) {
                    None => folder.push_str(NULL_FOLDER),
                    Some(NULL_FOLDER) => folder.extend(["%5F", &NULL_FOLDER[1..]]),
                    Some(value) => folder.push_str(&escaped(value)),
                }
                folder.push('/');
            }
            folders.entry(folder).or_default().push(run);
        }
        let stored = batch.project(&self.stored).map_err(problem)?;
        let rows = |runs: Vec<std::ops::Range<usize>>| match &runs[..] {
            [all] if all.len() == stored.num_rows() => Ok(stored.clone()),
            [only] => Ok(stored.slice(only.start, only.len())),
            _ => take_record_batch(
                &stored,
                &runs.into_iter().flatten().map(|row| row as u32).collect::<UInt32Array>(),
            )
            .map_err(problem),
        };
        folders.into_iter().map(|(folder, runs)| Ok((folder, rows(runs)?))).collect()
    }
}

/// A column whose value is fixed by a `key=value` folder at the end of the destination.
struct FixedKey {
    column: usize,
    value: Option<String>,
}

impl FixedKey {
    fn all(schema: &Schema, folder: &str) -> Vec<Self> {
        let folder = format!("{folder}/");
        let partitions = Partitions::parse(partition_suffix(&folder), [""].into_iter());
        let of_key = |(key, value): (&str, Option<&str>)| {
            let columns = schema.fields().iter().positions(|field| fold(field.name()) == fold(key));
            columns.map(|column| Self { column, value: value.map(str::to_owned) }).collect_vec()
        };
        partitions.of_file(0).flat_map(of_key).collect()
    }

    /// Refuses a row whose value differs from the folder's. Any time of a day agrees with that day.
    fn check(&self, batch: &RecordBatch) -> Result<(), Problem> {
        let text: ArrayRef = Arc::new(StringArray::from(vec![self.value.clone()]));
        let mut values = Arc::clone(batch.column(self.column));
        if matches!(values.data_type(), DataType::Timestamp(..))
            && reads_back(&text, &DataType::Date32)
        {
            values = cast(&values, &DataType::Date32).map_err(problem)?;
        }
        let parse = Cast::new(&Field::new("", DataType::Utf8, true), None);
        let wanted = parse.apply(&text, values.data_type(), &mut Loss::default()).ok();
        let differs = wanted.and_then(|wanted| distinct(&values, &Scalar::new(wanted)).ok());
        // If the folder's value does not parse as the column's type, every row differs from it.
        let row = differs
            .map_or((0..values.len()).next(), |differs| differs.values().set_indices().next());
        let Some(row) = row else { return Ok(()) };
        let name = batch.schema_ref().field(self.column).name();
        let found = if values.is_null(row) {
            "NULL".to_owned()
        } else {
            array_value_to_string(&values, row).map_err(problem)?
        };
        Err(format!(
            "its folder says that \"{name}\" is {}, and a row has {found}\n  hint: filter the rows, leave the column out, or write to the folder above",
            self.value.as_deref().unwrap_or("NULL")
        ))
    }
}
