//! Inspects listed files: reuses the cached summary of an unchanged file, or reads its footer.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use async_trait::async_trait;
use foldhash::HashMap;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::listing::{Address, Listed};
use super::names::{Role, has_codec_suffix};
use super::progress::Discovery;
use super::{PrefetchHint, Root, local_path, open_local};
use crate::error::Result;
use crate::footer::{Content, Interner, Known, SchemaSet, Summary, footer_range, skim};
use crate::storage::{Fault, Handle, LocalFile, Stamp, Wrapping, spawn};

/// Footers fetched at once. The store's throttle decides how many are really in flight.
const CONCURRENT_FOOTERS: usize = 256;
/// How many fetched bytes a table keeps, so that its scan need not ask for them again.
const KEPT_BYTES: u64 = 128 << 20;
/// How much of a large object's end to fetch, in the hope that it holds the footer.
const REMOTE_TAIL: u64 = 64 << 10;
/// The tail to fetch of a small object whose rows are not wanted, until a longer footer is seen.
const SHORT_TAIL: u64 = 12 << 10;
/// A bound on the footer bytes being fetched at once, in units of [`REMOTE_TAIL`].
const TAILS_IN_FLIGHT: u32 = 2048;

thread_local! {
    /// Neighbouring files have footers of about one length, so one read is usually enough.
    static LAST_FOOTER: Cell<u64> = const { Cell::new(0) };
}

/// A file's cache key.
pub(super) fn key(path: &str, stamp: Stamp) -> [u8; 16] {
    xxh3_128_with_seed(path.as_bytes(), stamp.version).to_le_bytes()
}

pub(crate) struct Seen {
    pub path: Box<str>,
    pub role: Role,
    pub stamp: Stamp,
    pub address: Address,
    pub content: Result<Content, Box<str>>,
}

/// Reads footers outside this process, on workers.
#[async_trait]
pub(crate) trait FooterReader: std::fmt::Debug + Send + Sync {
    /// Inspects `files`, and returns the results in path order.
    async fn inspect(
        &self,
        inspector: &Arc<Inspector>,
        files: Vec<Listed>,
        anonymous: bool,
    ) -> Result<Vec<Seen>>;
}

pub(crate) struct Inspector {
    pub root: Root,
    pub interner: Interner,
    known: HashMap<[u8; 16], Content>,
    pub discovery: Discovery,
    prefetch: Arc<PrefetchHint>,
    longest_footer: AtomicU64,
    pub footers_read: AtomicUsize,
    kept_bytes: AtomicU64,
    long_footers: tokio::sync::Semaphore,
}

impl Inspector {
    pub fn new(
        root: Root,
        known: Known,
        discovery: Discovery,
        prefetch: Arc<PrefetchHint>,
    ) -> Self {
        let long_footers = tokio::sync::Semaphore::new(TAILS_IN_FLIGHT as usize);
        Self {
            root,
            interner: Interner::extending(known.set),
            known: HashMap::from_iter(known.entries),
            discovery,
            prefetch,
            longest_footer: 0.into(),
            footers_read: 0.into(),
            kept_bytes: 0.into(),
            long_footers,
        }
    }

    pub fn finish(&self) -> (Root, SchemaSet, usize) {
        (self.root.clone(), self.interner.take(), self.footers_read.load(Relaxed))
    }

    /// Inspects `files`, and returns the results in path order.
    pub async fn all(self: &Arc<Self>, files: Vec<Listed>) -> Result<Vec<Seen>> {
        let (remote, local): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| matches!(file.address, Address::Object(_)));
        let this = Arc::clone(self);
        let on_disk = move || local.into_par_iter().map(|file| this.local(file)).collect();
        let mut seen: Vec<Seen> = self.discovery.on_all_cores(on_disk).await?;
        if !remote.is_empty() {
            let inspect = |file: Listed| {
                let this = Arc::clone(self);
                let task = spawn(async move { Ok(this.remote(file).await) });
                async { task.await.map_err(|fault| fault.of(self.root.name.clone()))? }
            };
            let fetched = stream::iter(remote).map(inspect).buffer_unordered(CONCURRENT_FOOTERS);
            seen.extend(fetched.try_collect::<Vec<_>>().await?);
            seen.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        }
        Ok(seen)
    }

    /// The cached content of `file`, if its current version is known.
    pub fn remembered(&self, file: &Listed) -> Option<(Stamp, &Content)> {
        let stamp = match &file.address {
            _ if self.known.is_empty() => return None,
            Address::Object(object) => object.stamp,
            address => Stamp::of(&local_path(&self.root, &file.path, address).metadata().ok()?),
        };
        Some((stamp, self.known.get(&key(&file.path, stamp))?))
    }

    fn local(&self, file: Listed) -> Result<Seen> {
        self.discovery.check()?;
        if let Some((stamp, content)) = self.remembered(&file) {
            return self.conclude(file, stamp, Ok(content.clone()));
        }
        let mut stamp = Stamp { size: 0, version: 0, settled: false };
        let mut look = || {
            let open = LocalFile::new(open_local(&self.root, &file.path, &file.address)?)?;
            stamp = open.stamp;
            self.read(Handle::Local(Arc::new(open)), &file)
                .now_or_never()
                .unwrap_or(Err(Fault::Changed))
        };
        let content = match (look(), &file.address) {
            (Err(_), Address::BrokenLink) => {
                Err(Fault::Unreadable("it is a link to nothing".to_owned()))
            }
            (content, _) => content,
        };
        self.conclude(file, stamp, content)
    }

    async fn remote(&self, mut file: Listed) -> Result<Seen> {
        let Address::Object(object) = file.address.clone() else {
            return Err(Fault::Changed.of(file.path));
        };
        let content = match self.remembered(&file) {
            Some((_, content)) => Ok(content.clone()),
            None => self.read(Handle::Remote(Arc::clone(&object)), &file).await,
        };
        if self.prefetch.misses(&file.path)
            || self.kept_bytes.fetch_add(object.kept(), Relaxed) > KEPT_BYTES
        {
            file.address = Address::Object(Arc::new(object.bare()));
        }
        self.conclude(file, object.stamp, content)
    }

    /// Records a file's outcome. A transient failure is an error, never a skippable bad file.
    fn conclude(
        &self,
        Listed { path, role, address }: Listed,
        stamp: Stamp,
        content: Result<Content, Fault>,
    ) -> Result<Seen> {
        self.discovery.saw_one();
        let content = match content {
            Err(Fault::Unreadable(_)) if role > Role::Unnamed => {
                Ok(Content::Other { has_magic: false })
            }
            Err(Fault::Unreadable(problem)) => Err(problem.into()),
            Err(fault) => return Err(fault.of(self.root.show(&path))),
            Ok(content) => Ok(content),
        };
        Ok(Seen { path: path.into(), role, stamp, address, content })
    }

    async fn read(&self, handle: Handle, file: &Listed) -> Result<Content, Fault> {
        let (size, role) = (handle.size(), file.role);
        if (size == 0 && role != Role::Named) || role == Role::NearlyData {
            return Ok(Content::Other { has_magic: false });
        }
        if let (Handle::Remote(object), true) = (&handle, role != Role::Other) {
            let tail = match (object.is_small(), self.prefetch.misses(&file.path)) {
                (true, false) => size,
                (true, true) => SHORT_TAIL.max(self.longest_footer.load(Relaxed) / 4 * 5),
                (false, _) => REMOTE_TAIL,
            };
            Box::pin(object.keep_from(size.saturating_sub(tail))).await?;
        }
        let start = || handle.read(0..size.min(Wrapping::MAGIC_BYTES));
        if role > Role::Data {
            // PARE starts an encrypted file, which is data that cannot be read.
            let has_magic = matches!(start().await?.first_chunk(), Some(b"PAR1" | b"PARE"));
            if role == Role::Other || !has_magic {
                return Ok(Content::Other { has_magic });
            }
        }
        self.footers_read.fetch_add(1, Relaxed);
        let plain = self.summarise(&handle).await;
        // A wrapper that stores bytes uncompressed may end in a valid footer with wrong offsets.
        let suspect = plain.is_err() || has_codec_suffix(&file.path);
        if let Some(wrapping) = if suspect { Wrapping::of(&start().await?) } else { None } {
            let inside = Box::pin(handle.unwrapped(wrapping)).await?;
            return Ok(Content::Data(self.summarise(&inside).await?, Some(wrapping)));
        }
        Ok(Content::Data(plain?, None))
    }

    async fn summarise(&self, handle: &Handle) -> Result<Summary, Fault> {
        let unreadable = |damage: &str| Fault::Unreadable(damage.to_owned());
        let size = handle.size();
        let guess = match handle {
            Handle::Local(_) => {
                Some(LAST_FOOTER.get() + 512).filter(|guess| *guess <= 32 << 10).unwrap_or(512)
            }
            _ => 512,
        };
        let tail_start = size.saturating_sub(guess);
        let tail = handle.read(tail_start..size).await?;
        let range = footer_range(&tail, size).map_err(unreadable)?;
        LAST_FOOTER.set(size - range.start);
        let mut _room = None;
        if let Handle::Remote(object) = handle {
            self.longest_footer.fetch_max(size - range.start, Relaxed);
            let tails = ((size - range.start) / REMOTE_TAIL).min(TAILS_IN_FLIGHT.into());
            _room = Box::pin(self.long_footers.acquire_many(tails as u32)).await.ok();
            Box::pin(object.keep_from(range.start)).await?;
        }
        let footer = match range.start.checked_sub(tail_start) {
            Some(skip) => tail.slice(skip as usize..(range.end - tail_start) as usize),
            None => handle.read(range.clone()).await?,
        };
        skim(&footer, range.start, &self.interner).map_err(unreadable)
    }
}
