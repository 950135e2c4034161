//! One staged Parquet file.

use std::fs::{self, File, OpenOptions};
use std::hash::BuildHasher;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::writer::SerializedFileWriter;

use super::buffer::Buffer;
use super::encode::Encoder;

/// Tells one write's files from another's, so that a reader never takes a new file for an old one.
pub(super) fn unique_id() -> String {
    format!("{:08x}", std::hash::RandomState::new().hash_one(std::time::SystemTime::now()) as u32)
}

/// Holds no file handle between flushes, as thousands of files may be unfinished at once.
struct Appender {
    path: PathBuf,
    open: Option<BufWriter<File>>,
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = match self.open.take() {
            Some(file) => file,
            None => BufWriter::with_capacity(
                256 << 10,
                OpenOptions::new().create(true).append(true).open(&self.path)?,
            ),
        };
        self.open.insert(file).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |mut file| file.flush())
    }
}

pub(super) struct OpenFile {
    /// Relative to the staging folder.
    pub path: String,
    writer: SerializedFileWriter<Appender>,
}

impl OpenFile {
    pub fn create(staging: &Path, path: String, encoder: &Encoder) -> Result<Self> {
        let appender = Appender { path: staging.join(&path), open: None };
        fs::create_dir_all(appender.path.parent().unwrap_or(staging))?;
        Ok(Self {
            path,
            writer: SerializedFileWriter::new(
                appender,
                encoder.parquet.root_schema_ptr(),
                Arc::clone(&encoder.properties),
            )?,
        })
    }

    pub fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub fn row_groups(&self) -> usize {
        self.writer.flushed_row_groups().len()
    }

    pub fn append(&mut self, buffer: Buffer, encoder: &Encoder) -> Result<()> {
        encoder.append(buffer, &mut self.writer)?;
        Ok(self.writer.flush()?)
    }

    pub fn close(mut self) -> Result<ParquetMetaData> {
        let metadata = self.writer.finish()?;
        self.writer.inner_mut().flush()?;
        Ok(metadata)
    }
}
