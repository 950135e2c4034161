//! Stages one file of CSV or of JSON lines.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::layout::ONE_FILE;
use super::{FileKind, Problem, Staged, Written, problem};
use crate::print::{Format, Text};

pub(super) fn write(
    staging: &Path,
    kind: FileKind,
    schema: &Schema,
    batches: &mut dyn Iterator<Item = Result<RecordBatch, Problem>>,
) -> Result<Staged, Problem> {
    let mut file = BufWriter::new(File::create(staging.join(ONE_FILE)).map_err(problem)?);
    let mut text =
        Text::new(if kind == FileKind::Csv { Format::Csv } else { Format::Jsonl }, schema);
    let mut written = Written { files: 1, ..Written::default() };
    let mut put = |lines: String, rows: usize| {
        (written.rows, written.bytes) =
            (written.rows + rows as u64, written.bytes + lines.len() as u64);
        file.write_all(lines.as_bytes()).and_then(|()| file.flush()).map_err(problem)
    };
    for batch in batches {
        let batch = batch?;
        put(text.rows(&batch).map_err(problem)?, batch.num_rows())?;
    }
    put(text.end(), 0)?;
    Ok(Staged { paths: vec![ONE_FILE.to_owned()], written })
}
