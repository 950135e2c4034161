//! Sorts rows into `key=value` folders.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, partition, take_record_batch};
use arrow::datatypes::{DataType, Schema};
use indexmap::IndexMap;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::options::column;
use super::{Problem, problem};
use crate::error::{Error, Result};
use crate::schema::{NULL_FOLDER, brief_type};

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
}

impl Keys {
    pub fn find(schema: &Schema, names: &Option<Vec<String>>) -> Result<Self> {
        let columns: Vec<usize> = names
            .iter()
            .flatten()
            .map(|name| column(schema, name))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .unique()
            .collect();
        let stored = (0..schema.fields().len()).filter(|at| !columns.contains(at)).collect_vec();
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
            // Readers pass over a folder whose name starts with one of these.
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
            false => Ok(Self { keys: columns.into_iter().map(key).try_collect()?, stored }),
        }
    }

    /// The stored columns of `batch` by folder, each with a slash at its end.
    pub fn split(&self, batch: &RecordBatch) -> Result<Vec<(String, RecordBatch)>, Problem> {
        if self.keys.is_empty() {
            return Ok(vec![(String::new(), batch.clone())]);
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
