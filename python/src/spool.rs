//! Keeps the batches of a result, so that every reader gets the same rows.

use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

/// Batches beyond this go to a file in `TMPDIR`, unless their reader keeps them in memory anyway.
const MEMORY_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Spool {
    batches: Vec<Kept>,
    memory_bytes: usize,
    /// It has no name, so it goes however the process ends.
    file: Option<File>,
    /// Why batches could not be written. The reader in front goes on without that.
    failure: Option<String>,
}

enum Kept {
    InMemory(RecordBatch),
    OnDisk(Range<u64>),
    Lost,
}

impl Spool {
    pub fn push(&mut self, batch: &RecordBatch, stays_in_memory: bool) {
        self.memory_bytes += batch.get_array_memory_size();
        let kept = if stays_in_memory || self.memory_bytes <= MEMORY_BYTES {
            Kept::InMemory(batch.clone())
        } else if self.failure.is_some() {
            Kept::Lost
        } else {
            self.write(batch).map(Kept::OnDisk).unwrap_or_else(|error| {
                (self.file, self.failure) = (None, Some(error.to_string()));
                Kept::Lost
            })
        };
        self.batches.push(kept);
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<Range<u64>, ArrowError> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        let start = file.stream_position()?;
        let mut writer = StreamWriter::try_new(BufWriter::new(&*file), batch.schema_ref())?;
        writer.write(batch)?;
        writer.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(start..file.stream_position()?)
    }

    /// The batch at `number`, if it has been pushed.
    pub fn get(&self, number: usize) -> Result<Option<RecordBatch>, ArrowError> {
        match (self.batches.get(number), &self.file) {
            (None, _) => Ok(None),
            (Some(Kept::InMemory(batch)), _) => Ok(Some(batch.clone())),
            (Some(Kept::OnDisk(range)), Some(file)) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.read_exact_at(&mut bytes, range.start)?;
                StreamReader::try_new(&bytes[..], None)?.next().transpose()
            }
            _ => Err(ArrowError::ExternalError(
                format!(
                    "the result could not be kept in {} for a second reading: {}\n  hint: run the statement again",
                    std::env::temp_dir().display(),
                    self.failure.as_deref().unwrap_or_default()
                )
                .into(),
            )),
        }
    }
}
