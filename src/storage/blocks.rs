//! Parts of a file, served synchronously to the Parquet decoder, which cannot await.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::{Fault, Handle, block_on, spawn};

/// Enough for a page's header, unless it has long statistics.
const HEADER: u64 = 512;
/// How much of a long remote range is fetched at a time. The next window is fetched meanwhile.
const WINDOW: u64 = 8 << 20;

/// Some byte ranges of a file, fetched already or read on demand. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Blocks {
    /// Bytes at hand, in the order of their offsets.
    parts: Arc<[(u64, Bytes)]>,
    rest: Option<Arc<Rest>>,
}

/// Reads the bytes that were not fetched up front.
struct Rest {
    handle: Handle,
    streams: Vec<(Range<u64>, Mutex<Vec<Window>>)>,
    /// The first failure, kept here because the decoder turns errors into text.
    fault: Mutex<Option<Fault>>,
}

type Window = (u64, Shared<BoxFuture<'static, Result<Bytes, Fault>>>);

impl Blocks {
    pub(super) fn new(parts: Vec<(u64, Bytes)>) -> Self {
        Self { parts: parts.into(), rest: None }
    }

    pub(super) fn with_rest(self, handle: Handle, ranges: Vec<Range<u64>>) -> Self {
        let streams = ranges.into_iter().map(|range| (range, Mutex::default())).collect();
        Self { rest: Some(Arc::new(Rest { handle, streams, fault: Mutex::default() })), ..self }
    }

    /// The bytes of `range`, if they are at hand.
    pub fn get(&self, range: Range<u64>) -> Option<Bytes> {
        let (part, skip) = self.part_at(range.start)?;
        let end = skip.checked_add(range.end.checked_sub(range.start)? as usize)?;
        (end <= part.len()).then(|| part.slice(skip..end))
    }

    /// Fails if a read failed, or if the file changed while it was being read.
    pub fn verify(&self) -> Result<(), Fault> {
        let Some(rest) = &self.rest else { return Ok(()) };
        rest.handle.verify()?;
        rest.fault.lock().clone().map_or(Ok(()), Err)
    }

    fn part_at(&self, offset: u64) -> Option<(&Bytes, usize)> {
        let after = self.parts.partition_point(|(start, _)| *start <= offset);
        let (start, part) = &self.parts[after.checked_sub(1)?];
        let skip = (offset - start) as usize;
        (skip < part.len()).then_some((part, skip))
    }

    fn read_rest(&self, range: Range<u64>) -> io::Result<Bytes> {
        let rest = self.rest.as_ref().filter(|rest| range.end <= rest.handle.size());
        let rest =
            rest.ok_or_else(|| io::Error::other("a page runs past the end of its column"))?;
        rest.read(range)
            .map_err(|fault| io::Error::other(rest.fault.lock().get_or_insert(fault).clone()))
    }
}

impl Rest {
    fn read(&self, range: Range<u64>) -> Result<Bytes, Fault> {
        let stream = self
            .streams
            .iter()
            .find(|(whole, _)| whole.start <= range.start && range.start < whole.end);
        let (whole, windows) = match (&self.handle, stream) {
            (Handle::Local(file), _) => return file.read(range),
            (Handle::Remote(_), Some((whole, windows))) if range.end <= whole.end => {
                (whole, windows)
            }
            _ => return block_on(self.handle.read(range)),
        };
        let mut windows = windows.lock();
        let first = range.start - (range.start - whole.start) % WINDOW;
        windows.retain(|(start, _)| *start >= first);
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        for start in (first..whole.end.min(range.end + WINDOW)).step_by(WINDOW as usize) {
            let at = windows.iter().position(|window| window.0 == start).unwrap_or_else(|| {
                let (handle, end) = (self.handle.clone(), whole.end.min(start + WINDOW));
                windows.push((
                    start,
                    spawn(async move { handle.read(start..end).await }).boxed().shared(),
                ));
                windows.len() - 1
            });
            if start < range.end {
                let window = block_on(windows[at].1.clone())?;
                let wanted = range.start.saturating_sub(start) as usize
                    ..window.len().min((range.end - start) as usize);
                bytes.extend_from_slice(&window[wanted]);
            }
        }
        Ok(bytes.into())
    }
}

impl Length for Blocks {
    /// Only footer readers ask for the length, so any value will do.
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Blocks {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        let buffer = self.part_at(start).map(|(part, skip)| part.slice(skip..)).unwrap_or_default();
        let more = self.rest.is_some().then(|| self.clone());
        Ok(Cursor { next: start + buffer.len() as u64, buffer, more })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let range = start..start.saturating_add(length as u64);
        match self.get(range.clone()) {
            Some(bytes) => Ok(bytes),
            None if length == 0 => Ok(Bytes::new()),
            None => Ok(self.read_rest(range)?),
        }
    }
}

/// Reads onward from an offset, to parse a page's header.
pub(crate) struct Cursor {
    buffer: Bytes,
    next: u64,
    more: Option<Blocks>,
}

impl Read for Cursor {
    #[inline]
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffer.is_empty() {
            self.refill()?;
        }
        let length = self.buffer.as_ref().read(out)?;
        self.buffer.advance(length);
        Ok(length)
    }
}

impl Cursor {
    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        if let Some((blocks, rest)) =
            self.more.as_ref().and_then(|blocks| Some((blocks, blocks.rest.as_ref()?)))
        {
            self.buffer =
                blocks.read_rest(self.next..rest.handle.size().min(self.next + HEADER))?;
            self.next += self.buffer.len() as u64;
        }
        Ok(())
    }
}
