//! One version of a remote object.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error as StoreError, GetOptions, ObjectMeta, ObjectStoreExt};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Fault, Remote, Stamp, spawn};

/// An object up to this size costs about the same to fetch whole as in part.
const SMALL: u64 = 256 << 10;
/// Long ranges are fetched in parts, which is faster and keeps each request inside its time limit.
const PART: u64 = 8 << 20;

#[derive(Debug)]
pub(crate) struct Object {
    remote: Arc<Remote>,
    /// The listed path, since parsing it again would escape it twice.
    key: Path,
    etag: Option<String>,
    pub stamp: Stamp,
    /// The object's last bytes, if they were kept.
    tail: Mutex<Bytes>,
    /// Whether the server can send only the whole object, which is then all kept.
    whole_only: bool,
}

impl Object {
    pub fn listed(remote: &Arc<Remote>, meta: ObjectMeta) -> Self {
        let stamp = stamp(&meta);
        Self::known(remote, meta.location, meta.e_tag, stamp)
    }

    pub fn known(remote: &Arc<Remote>, key: Path, etag: Option<String>, stamp: Stamp) -> Self {
        let remote = Arc::clone(remote);
        Self { remote, key, etag, stamp, tail: Mutex::default(), whole_only: false }
    }

    #[cfg(feature = "proto")]
    pub fn etag(&self) -> Option<String> {
        self.etag.clone()
    }

    /// Asks a store about one object.
    pub async fn find(remote: &Arc<Remote>, key: &Path) -> Result<Self, StoreError> {
        Ok(Self::listed(remote, remote.send(|| remote.store.head(key)).await?))
    }

    /// Asks a web server about its one file. A signed URL allows GET and not HEAD.
    pub async fn find_on_web(remote: &Arc<Remote>, key: &Path) -> Result<Self, StoreError> {
        match remote
            .send(|| remote.store.get_opts(key, GetOptions::new().with_range(Some(0..1))))
            .await
        {
            // The server cannot send ranges, so the file is kept whole.
            Err(StoreError::NotSupported { .. }) => {
                let download = || async {
                    let response = remote.store.get(key).await?;
                    Ok((response.meta.clone(), response.bytes().await?))
                };
                let (meta, bytes) = remote.send(download).await?;
                Ok(Self { tail: Mutex::new(bytes), whole_only: true, ..Self::listed(remote, meta) })
            }
            response => Ok(Self::listed(remote, response?.meta)),
        }
    }

    pub fn is_small(&self) -> bool {
        self.stamp.size <= SMALL
    }

    /// Fetches the object from `start` on, unless it is kept already, and keeps it for later reads.
    pub async fn keep_from(self: &Arc<Self>, start: u64) -> Result<(), Fault> {
        let (kept, size) = (self.tail.lock().clone(), self.stamp.size);
        let missing = start..size.saturating_sub(kept.len() as u64);
        if !missing.is_empty() {
            let before = self.read(missing).await?;
            *self.tail.lock() =
                if kept.is_empty() { before } else { [before, kept].concat().into() };
        }
        Ok(())
    }

    /// How many bytes are kept.
    pub fn kept(&self) -> u64 {
        self.tail.lock().len() as u64
    }

    /// The same version of the object, without the kept bytes that can be fetched again.
    pub fn bare(&self) -> Self {
        let (remote, key, etag) = (Arc::clone(&self.remote), self.key.clone(), self.etag.clone());
        let tail = if self.whole_only { self.tail.lock().clone() } else { Bytes::new() };
        Self { remote, key, etag, tail: Mutex::new(tail), ..*self }
    }

    pub async fn read(self: &Arc<Self>, range: Range<u64>) -> Result<Bytes, Fault> {
        let tail = self.tail.lock().clone();
        let kept_from = self.stamp.size.saturating_sub(tail.len() as u64);
        if range.end > self.stamp.size {
            return Err(Fault::Unreadable("it is cut short".to_owned()));
        } else if range.is_empty() {
            return Ok(Bytes::new());
        } else if range.start >= kept_from {
            return Ok(
                tail.slice((range.start - kept_from) as usize..(range.end - kept_from) as usize)
            );
        }
        let object = Arc::clone(self);
        spawn(async move {
            if range.end - range.start <= PART {
                return object.get(range).await;
            }
            let mut whole = Vec::with_capacity((range.end - range.start) as usize);
            let starts = stream::iter(range.clone().step_by(PART as usize));
            let mut parts =
                starts.map(|start| object.get(start..range.end.min(start + PART))).buffered(4);
            while let Some(part) = parts.try_next().await? {
                whole.extend_from_slice(&part);
            }
            Ok(whole.into())
        })
        .await
    }

    async fn get(&self, range: Range<u64>) -> Result<Bytes, Fault> {
        // A weak ETag never satisfies `If-Match`, so only the version check below applies to it.
        let if_match = self.etag.clone().filter(|tag| !tag.starts_with("W/"));
        let options = GetOptions::new().with_if_match(if_match).with_range(Some(range.clone()));
        let response = self.remote.send(|| async {
            let response = self.remote.store.get_opts(&self.key, options.clone()).await?;
            Ok((response.meta.clone(), response.bytes().await?))
        });
        match response.await {
            Ok((meta, _)) if !self.is_version(&meta) => Err(Fault::Changed),
            Ok((_, bytes)) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Ok(_) => {
                Err(Fault::Failed("the store sent other bytes than it was asked for".to_owned()))
            }
            Err(StoreError::Precondition { .. } | StoreError::NotFound { .. }) => {
                Err(Fault::Changed)
            }
            // A change mid-response, or to a shorter object, shows as some other error.
            Err(error) => match self.remote.store.head(&self.key).await {
                Ok(meta) if !self.is_version(&meta) => Err(Fault::Changed),
                Err(StoreError::NotFound { .. }) => Err(Fault::Changed),
                _ => Err(Remote::explain(&error)),
            },
        }
    }

    fn is_version(&self, meta: &ObjectMeta) -> bool {
        // Some stores give tags in responses but not in listings.
        let e_tag = self.etag.as_ref().and(meta.e_tag.clone());
        stamp(&ObjectMeta { e_tag, ..meta.clone() }).version == self.stamp.version
    }
}

fn stamp(meta: &ObjectMeta) -> Stamp {
    // Azure quotes tags in responses and not in listings. Responses give times in whole seconds.
    let seconds = meta.last_modified.timestamp().to_le_bytes();
    let tag = meta.e_tag.as_ref().map_or(&seconds[..], |tag| tag.trim_matches('"').as_bytes());
    Stamp {
        size: meta.size,
        version: xxh3_64_with_seed(tag, meta.size),
        settled: meta.e_tag.is_some(),
    }
}
