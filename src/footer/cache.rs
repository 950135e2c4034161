//! Caches the summaries of a location's footers, so that the next query need not read them.

use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use etcetera::BaseStrategy;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

use super::{SchemaId, SchemaSet, Summary};
use crate::storage::Wrapping;

/// Seeds the checksum, so that a file of another layout reads as damaged and is rebuilt.
const LAYOUT: &str = concat!("footers 2, marquetry ", env!("CARGO_PKG_VERSION"));
const SUFFIX: &str = ".footers";
const UNFINISHED_SUFFIX: &str = ".footers-part";
const MOST_BYTES: u64 = 1 << 30;
const MOST_LOCATIONS: usize = 500;

/// What a readable file turned out to contain.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Content {
    Data(Summary, Option<Wrapping>),
    /// Not a data file, judging by its name or first bytes. It may still have the Parquet magic.
    Other {
        has_magic: bool,
    },
}

impl Content {
    /// This content with its schema id mapped through `new_id`.
    pub fn renumbered(mut self, new_id: impl FnOnce(SchemaId) -> SchemaId) -> Self {
        if let Self::Data(summary, _) = &mut self {
            summary.schema = new_id(summary.schema);
        }
        self
    }
}

/// The contents of files, each under a hash of its path, size and version.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Known {
    pub set: SchemaSet,
    pub entries: Vec<([u8; 16], Content)>,
}

/// A folder that keeps footer summaries between runs, in one file per location.
///
/// It is only ever a hint: anything damaged, stale or unwritable is passed over in silence. Files
/// are replaced atomically and are private to the user. Beyond 1 GiB or 500 locations, the oldest
/// go.
#[derive(Debug, Clone)]
pub struct FooterCache {
    folder: PathBuf,
}

/// How much a [`FooterCache`] holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CacheUsage {
    /// How many locations are cached.
    pub locations: usize,
    /// The total size of the cache's files.
    pub bytes: u64,
}

impl FooterCache {
    /// A cache in `folder`, which is made when it is first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// The cache that the command line uses: in `MARQUETRY_CACHE_DIR`, or else in the user's cache
    /// folder if there is one.
    pub fn of_user() -> Option<Self> {
        let chosen = std::env::var_os("MARQUETRY_CACHE_DIR").filter(|folder| !folder.is_empty());
        let usual = || Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("marquetry"));
        chosen.map(PathBuf::from).or_else(usual).map(Self::new)
    }

    /// Where the cache is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// How much the cache holds.
    pub fn usage(&self) -> CacheUsage {
        let files = self.files(SUFFIX);
        CacheUsage {
            locations: files.len(),
            bytes: files.iter().map(|(_, metadata)| metadata.len()).sum(),
        }
    }

    /// Deletes the cache's files, and nothing else in its folder.
    pub fn clear(&self) -> io::Result<()> {
        let files = self.files(SUFFIX).into_iter().chain(self.files(UNFINISHED_SUFFIX));
        files.map(|(path, _)| fs::remove_file(path)).try_for_each(|removed| match removed {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        })
    }

    pub(crate) fn load(&self, location: &str) -> Option<Known> {
        let bytes = fs::read(self.path(location)).ok()?;
        let (body, sum) = bytes.split_last_chunk()?;
        (checksum(body) == *sum).then(|| postcard::from_bytes(body).ok())?
    }

    pub(crate) fn save(&self, location: &str, set: &SchemaSet, entries: &[([u8; 16], &Content)]) {
        let Ok(mut bytes) = encode(set, entries) else { return };
        bytes.extend(checksum(&bytes));
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let mut file =
                tempfile::Builder::new().suffix(UNFINISHED_SUFFIX).tempfile_in(&self.folder)?;
            file.write_all(&bytes)?;
            file.persist(self.path(location)).map_err(io::Error::from)
        };
        if bytes.len() as u64 <= MOST_BYTES && write().is_ok() {
            self.evict();
        }
    }

    fn evict(&self) {
        let age =
            |metadata: &Metadata| SystemTime::now().duration_since(metadata.modified().ok()?).ok();
        let abandoned = self.files(UNFINISHED_SUFFIX).into_iter();
        let abandoned =
            abandoned.filter(|(_, metadata)| age(metadata) > Some(Duration::from_secs(600)));
        let newest_first =
            self.files(SUFFIX).into_iter().sorted_by_cached_key(|(_, metadata)| age(metadata));
        let mut bytes = 0;
        let surplus = newest_first.enumerate().filter_map(|(rank, file)| {
            bytes += file.1.len();
            (bytes > MOST_BYTES || rank >= MOST_LOCATIONS).then_some(file)
        });
        // Another process may get there first.
        abandoned.chain(surplus).for_each(|(path, _)| _ = fs::remove_file(path));
    }

    fn path(&self, location: &str) -> PathBuf {
        self.folder.join(format!("{:032x}{SUFFIX}", xxh3_128(location.as_bytes())))
    }

    fn files(&self, suffix: &str) -> Vec<(PathBuf, Metadata)> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let ours = entries.filter(|entry| entry.file_name().to_string_lossy().ends_with(suffix));
        ours.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))).collect()
    }
}

/// Serializes a [`Known`]. Unused schemas are dropped once they are the majority.
fn encode(set: &SchemaSet, entries: &[([u8; 16], &Content)]) -> postcard::Result<Vec<u8>> {
    let schemas = entries.iter().filter_map(|(_, content)| match content {
        Content::Data(summary, _) => Some(summary.schema),
        Content::Other { .. } => None,
    });
    let used: Vec<_> = schemas.dedup().unique().collect();
    if used.len() * 2 >= set.schema_count() {
        return postcard::to_stdvec(&(set, entries));
    }
    let (set, ids) = set.keeping(&used);
    let renumbered = |content: &Content| content.clone().renumbered(|id| ids[&id]);
    let entries = entries.iter().map(|(key, content)| (*key, renumbered(content))).collect();
    postcard::to_stdvec(&Known { set, entries })
}

fn checksum(body: &[u8]) -> [u8; 16] {
    xxh3_128_with_seed(body, xxh3_64(LAYOUT.as_bytes())).to_le_bytes()
}
