//! An open file of any kind, and how to read ranges of it with few requests.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;

use super::{Blocks, Fault, LocalFile, Object, Wrapping};

/// Local ranges up to this size are read at once. Longer ones go by page, to fit the CPU cache.
const LOCAL_EAGER: u64 = 256 << 10;
/// Remote ranges up to this size are read at once. Longer ones are streamed to save memory.
const REMOTE_EAGER: u64 = 32 << 20;

#[derive(Debug, Clone)]
pub(crate) enum Handle {
    Local(Arc<LocalFile>),
    Remote(Arc<Object>),
    Unwrapped(Bytes),
}

impl Handle {
    pub fn size(&self) -> u64 {
        match self {
            Self::Local(file) => file.stamp.size,
            Self::Remote(object) => object.stamp.size,
            Self::Unwrapped(bytes) => bytes.len() as u64,
        }
    }

    /// Reads `range`. Only a remote file makes this await.
    pub async fn read(&self, range: Range<u64>) -> Result<Bytes, Fault> {
        match self {
            Self::Local(file) => file.read(range),
            Self::Remote(object) => Box::pin(object.read(range)).await,
            Self::Unwrapped(bytes) if range.end > self.size() => {
                Err(Fault::Unreadable(format!("it has only {} bytes", bytes.len())))
            }
            Self::Unwrapped(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
        }
    }

    /// Fails if a local file changed since it was listed. Remote reads check that as they go.
    pub fn verify(&self) -> Result<(), Fault> {
        match self {
            Self::Local(file) => file.verify(),
            Self::Remote(_) | Self::Unwrapped(_) => Ok(()),
        }
    }

    pub async fn unwrapped(self, wrapping: Wrapping) -> Result<Self, Fault> {
        Wrapping::check_size(self.size())?;
        let wrapped = self.read(0..self.size()).await?;
        self.verify()?;
        wrapping.unwrap(wrapped).map(Self::Unwrapped)
    }

    /// Reads all of `ranges` now.
    pub async fn fetch(
        &self,
        ranges: impl IntoIterator<Item = Range<u64>>,
    ) -> Result<Blocks, Fault> {
        let ranges = self.merge(ranges.into_iter().collect());
        let mut parts = Vec::with_capacity(ranges.len());
        if let Self::Remote(_) = self {
            let read =
                async |range: Range<u64>| Ok::<_, Fault>((range.start, self.read(range).await?));
            parts = try_join_all(ranges.into_iter().map(read)).await?;
        } else {
            for range in ranges {
                parts.push((range.start, self.read(range).await?));
            }
        }
        Ok(Blocks::new(parts))
    }

    /// Reads the shorter of `ranges` now, and the longer ones as they are used.
    pub async fn stream(
        &self,
        ranges: impl IntoIterator<Item = Range<u64>>,
    ) -> Result<Blocks, Fault> {
        let eager = if let Self::Remote(_) = self { REMOTE_EAGER } else { LOCAL_EAGER };
        let (now, later): (Vec<_>, Vec<_>) =
            ranges.into_iter().partition(|range| range.end - range.start <= eager);
        Ok(self.fetch(now).await?.with_rest(self.clone(), later))
    }

    /// Joins ranges wherever reading the gap costs less than another request.
    fn merge(&self, mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, joined| {
            let cheap = match self {
                Self::Remote(_) => ((next.end - next.start) / 8).clamp(16 << 10, 1 << 20),
                _ => 4 << 10,
            };
            let join = next.start <= joined.end + cheap;
            if join {
                joined.end = joined.end.max(next.end);
            }
            join
        });
        ranges
    }
}
