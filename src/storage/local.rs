//! Local files. They are read with `pread`, since a mapped file that shrinks kills the process.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use arrow::datatypes::ToByteSlice;
use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Fault;

/// One version of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub size: u64,
    pub version: u64,
    /// Whether any later change is sure to give another stamp, so that this stamp may be cached.
    pub settled: bool,
}

impl Stamp {
    /// Includes the change time, which unlike the modification time cannot be set back.
    pub fn of(metadata: &Metadata) -> Self {
        let (size, inode) = (metadata.len() as i64, metadata.ino() as i64);
        let facts = [
            size,
            inode,
            metadata.mtime(),
            metadata.mtime_nsec(),
            metadata.ctime(),
            metadata.ctime_nsec(),
        ];
        // Two changes within one tick of the file system's clock get the same time.
        let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 20 });
        let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        let settled =
            SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(changed) > tick);
        Self { size: metadata.len(), version: xxh3_64(facts.to_byte_slice()), settled }
    }
}

/// An open file, and the version that it should be.
#[derive(Debug)]
pub(crate) struct LocalFile {
    file: File,
    pub stamp: Stamp,
}

impl LocalFile {
    /// Opens whatever version is there.
    pub fn open(path: &Path) -> Result<Self, Fault> {
        Self::new(File::open(path)?)
    }

    pub fn new(file: File) -> Result<Self, Fault> {
        Ok(Self { stamp: Stamp::of(&file.metadata()?), file })
    }

    /// Wraps a file that should match `stamp`. One [`Self::verify`] afterwards covers all reads.
    pub fn seen_before(file: File, stamp: Stamp) -> Self {
        Self { file, stamp }
    }

    pub fn verify(&self) -> Result<(), Fault> {
        let same = Stamp::of(&self.file.metadata()?).version == self.stamp.version;
        if same { Ok(()) } else { Err(Fault::Changed) }
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes, Fault> {
        if range.end > self.stamp.size {
            return Err(Fault::Unreadable("it is cut short".to_owned()));
        }
        let length = range.end.saturating_sub(range.start) as usize;
        // Unlike `read_exact_at`, this needs no zeros to be written first.
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let offset = range.start + bytes.len() as u64;
            let read = retry_on_intr(|| pread(&self.file, spare_capacity(&mut bytes), offset));
            if read.map_err(std::io::Error::from)? == 0 {
                return Err(Fault::Changed);
            }
        }
        bytes.truncate(length);
        Ok(bytes.into())
    }
}
