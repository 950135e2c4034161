//! Where sorts and aggregations spill.
//!
//! All spill files are blocks of one file that has no name. So they take one descriptor however
//! many they are, and the system reclaims their space even after `kill -9`.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, stream};
use parking_lot::Mutex;

use crate::error::Error;

const BLOCK_BYTES: u64 = 256 << 10;

/// Creates the shared file at the first spill, and closes it when the last spill is dropped.
#[derive(Default)]
pub(crate) struct SpillSpace(Mutex<Weak<BlockFile>>);

struct BlockFile {
    file: File,
    end: AtomicU64,
    /// The offsets of blocks that are no longer in use.
    free: Mutex<Vec<u64>>,
}

#[derive(Clone)]
struct Spill(Arc<Mutex<Blocks>>);

struct Blocks {
    within: Arc<BlockFile>,
    offsets: Vec<u64>,
    length: u64,
}

fn failed(error: io::Error) -> Error {
    Error::Spill { folder: std::env::temp_dir().display().to_string(), problem: error.to_string() }
}

impl TempFileFactory for SpillSpace {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let mut shared = self.0.lock();
        let create = || {
            let file = tempfile::tempfile().map_err(failed)?;
            Ok::<_, Error>(Arc::new(BlockFile { file, end: 0.into(), free: Mutex::default() }))
        };
        let within = shared.upgrade().map_or_else(create, Ok)?;
        *shared = Arc::downgrade(&within);
        Ok(Arc::new(Spill(Arc::new(Mutex::new(Blocks { within, offsets: Vec::new(), length: 0 })))))
    }
}

impl Blocks {
    /// The offset in the file of the byte at `position`, and how many more fit in its block.
    fn locate(&self, position: u64) -> (u64, u64) {
        let inside = position % BLOCK_BYTES;
        (self.offsets[(position / BLOCK_BYTES) as usize] + inside, BLOCK_BYTES - inside)
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        self.within.free.lock().append(&mut self.offsets);
    }
}

impl SpillFile for Spill {
    fn size(&self) -> Option<u64> {
        Some(self.0.lock().length)
    }

    /// A repartition reads its spill while it is still being written, so the end is not fixed here.
    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let (spill, mut position) = (self.clone(), 0);
        Ok(Box::pin(stream::iter(std::iter::from_fn(move || {
            let blocks = spill.0.lock();
            let (offset, room) = (position < blocks.length).then(|| blocks.locate(position))?;
            let mut bytes = vec![0; room.min(blocks.length - position) as usize];
            position += bytes.len() as u64;
            let read = blocks.within.file.read_exact_at(&mut bytes, offset);
            Some(read.map(|()| bytes.into()).map_err(|error| failed(error).into()))
        }))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Spill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut blocks = self.0.lock();
        if blocks.length == blocks.offsets.len() as u64 * BLOCK_BYTES {
            let free = blocks.within.free.lock().pop();
            let block = free.unwrap_or_else(|| blocks.within.end.fetch_add(BLOCK_BYTES, Relaxed));
            blocks.offsets.push(block);
        }
        let (offset, room) = blocks.locate(blocks.length);
        let bytes = &bytes[..bytes.len().min(room as usize)];
        let written = blocks.within.file.write_all_at(bytes, offset);
        written.map_err(|error| io::Error::other(failed(error)))?;
        blocks.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Spill {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
