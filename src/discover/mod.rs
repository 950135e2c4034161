//! From locations to files: lists them, and reads what each file contains.

mod entries;
mod glob;
mod inspect;
mod listing;
mod location;
mod names;
mod objects;
mod prefetch;
mod progress;
mod publishing;
mod table_log;
mod walk;

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

pub(crate) use self::entries::entries_of;
pub(crate) use self::inspect::{FooterReader, Inspector, Seen};
pub(crate) use self::listing::Address;
#[cfg(feature = "cluster")]
pub(crate) use self::listing::Listed;
use self::listing::list;
pub(crate) use self::location::{Root, absolute, is_remote, partition_suffix, stem};
#[cfg(feature = "cluster")]
pub(crate) use self::names::Role;
pub(crate) use self::names::{is_data_name, is_text_file, text_extension};
pub(crate) use self::prefetch::PrefetchHint;
pub use self::progress::Progress;
pub(crate) use self::publishing::{
    PUBLISHING, is_half_swapped, set_aside, successor_note, work_folder,
};
use crate::error::{BadFile, Error, Result};
use crate::footer::{Content, FooterCache, Known, SchemaSet, Summary};
use crate::notice::Notices;
use crate::schema::Options;
use crate::storage::{Fault, Handle, LocalFile, Stamp, Stores, Wrapping};

const ATTEMPTS: usize = 3;

/// What the tables of one session or builder share.
#[derive(Debug, Clone, Default)]
pub(crate) struct Environment {
    pub stores: Stores,
    pub cache: Option<FooterCache>,
    pub progress: Arc<Progress>,
    pub notices: Notices,
    /// The partitions that the current statement asks for. It guides prefetching only.
    pub prefetch: Arc<PrefetchHint>,
    /// The workers that read footers instead of this process.
    pub workers: Option<Arc<dyn FooterReader>>,
}

/// The files of a location at one moment, each list in the order of its paths.
#[derive(Debug)]
pub(crate) struct Inventory {
    pub root: Root,
    pub set: Arc<SchemaSet>,
    /// Data files, readable or not.
    pub files: Vec<DataFile>,
    pub skipped: Vec<SkippedFile>,
    /// How many footers had to be read, as opposed to remembered.
    pub footers_read: usize,
}

#[derive(Debug)]
pub(crate) struct DataFile {
    /// Relative to the root.
    pub path: Box<str>,
    pub stamp: Stamp,
    pub address: Address,
    /// [`Content::Data`], or what is wrong with the file.
    pub content: Result<Content, Box<str>>,
}

#[derive(Debug)]
pub(crate) struct SkippedFile {
    pub path: Box<str>,
    pub stamp: Stamp,
    /// Whether a user might have expected the file to be read.
    pub looks_like_data: bool,
    content: Content,
}

impl DataFile {
    /// The summary of the file's footer, or why there is none.
    pub fn summary(&self) -> Result<&Summary, &str> {
        match &self.content {
            Ok(Content::Data(summary, _)) => Ok(summary),
            Ok(Content::Other { .. }) => Err("it is not Parquet"),
            Err(problem) => Err(problem),
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.address, Address::Object(_))
    }

    pub fn wrapping(&self) -> Option<Wrapping> {
        match self.content {
            Ok(Content::Data(_, wrapping)) => wrapping,
            _ => None,
        }
    }

    /// Opens the version that was listed. If the file changed, a read or [`Handle::verify`] fails.
    pub async fn open(&self, root: &Root) -> Result<Handle, Fault> {
        let handle = match &self.address {
            // Fetch into a copy, so that the bytes are freed when the reading is done.
            Address::Object(object) if object.is_small() && object.kept() < self.stamp.size => {
                let whole = Arc::new(object.bare());
                Box::pin(whole.keep_from(0)).await?;
                Handle::Remote(whole)
            }
            Address::Object(object) => Handle::Remote(Arc::clone(object)),
            address => Handle::Local(Arc::new(LocalFile::seen_before(
                open_local(root, &self.path, address)?,
                self.stamp,
            ))),
        };
        match self.wrapping() {
            Some(wrapping) => Box::pin(handle.unwrapped(wrapping)).await,
            None => Ok(handle),
        }
    }
}

fn open_local(root: &Root, path: &str, address: &Address) -> io::Result<File> {
    match address {
        Address::Beneath(confined) => confined.open(),
        _ => File::open(local_path(root, path, address)),
    }
}

pub(crate) fn local_path(root: &Root, path: &str, address: &Address) -> PathBuf {
    match address {
        Address::OddlyNamed(real) => real.to_path_buf(),
        _ => [&root.absolute, path].concat().into(),
    }
}

impl Inventory {
    /// Finds the files of `locations`, looking again if they change meanwhile, as they do when a
    /// folder is replaced.
    pub async fn take(
        locations: &[String],
        options: &Options,
        environment: &Environment,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        for _ in 1..ATTEMPTS {
            match Self::take_once(locations, options, environment, earlier).await {
                Err(Error::Changed { .. }) => {}
                outcome => return outcome,
            }
        }
        Self::take_once(locations, options, environment, earlier).await
    }

    /// Lists the files once, and reads only the footers that `earlier` or the cache lacks.
    async fn take_once(
        locations: &[String],
        options: &Options,
        environment: &Environment,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let discovery = environment.progress.begin();
        let (root, listed) = list(locations, options, environment, &discovery).await?;
        let cache = environment.cache.as_ref();
        let known =
            earlier.map(Self::known).or_else(|| cache?.load(&root.identity)).unwrap_or_default();
        let remembered = known.entries.len();
        let prefetch = Arc::clone(&environment.prefetch);
        let inspector = Arc::new(Inspector::new(root, known, discovery.clone(), prefetch));
        let seen = match &environment.workers {
            Some(workers) => workers.inspect(&inspector, listed, options.anonymous).await?,
            None => inspector.all(listed).await?,
        };
        let (root, set, footers_read) = inspector.finish();
        let mut inventory = Self {
            root,
            set: Arc::new(set),
            files: Vec::with_capacity(seen.len()),
            skipped: Vec::new(),
            footers_read,
        };
        seen.into_iter().for_each(|seen| inventory.add(seen));
        if inventory.files.is_empty() {
            let skipped = inventory.skipped.iter().map(|file| file.path.to_string()).collect();
            return Err(Error::NoFiles { location: inventory.root.name, skipped });
        }
        if let Some(cache) =
            cache.filter(|_| footers_read > 0 || inventory.entries().count() != remembered)
        {
            cache.save(
                &inventory.root.identity,
                &inventory.set,
                &inventory.entries().collect::<Vec<_>>(),
            );
        }
        Ok(inventory)
    }

    fn add(&mut self, Seen { path, role, stamp, address, content }: Seen) {
        match content {
            Ok(content @ Content::Other { has_magic }) => {
                self.skipped.push(SkippedFile {
                    path,
                    stamp,
                    looks_like_data: has_magic || role.is_named_like_data(),
                    content,
                });
            }
            content => self.files.push(DataFile { path, stamp, address, content }),
        }
    }

    /// The cache entries for the files. Bad files are left out, as their problem may be transient.
    fn entries(&self) -> impl Iterator<Item = ([u8; 16], &Content)> {
        let data = self
            .files
            .iter()
            .filter_map(|file| Some((&file.path, file.stamp, file.content.as_ref().ok()?)));
        let all =
            data.chain(self.skipped.iter().map(|file| (&file.path, file.stamp, &file.content)));
        all.filter(|(_, stamp, _)| stamp.settled)
            .map(|(path, stamp, content)| (inspect::key(path, stamp), content))
    }

    fn known(&self) -> Known {
        Known {
            set: (*self.set).clone(),
            entries: self.entries().map(|(key, content)| (key, content.clone())).collect(),
        }
    }

    /// Whether this inventory has the same files and contents as `earlier`.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let same = |(a, b): (&DataFile, &DataFile)| {
            a.path == b.path && a.stamp == b.stamp && a.content == b.content
        };
        (self.files.len(), self.skipped.len()) == (earlier.files.len(), earlier.skipped.len())
            && self.footers_read == 0
            && self.files.iter().zip(&earlier.files).all(same)
    }

    /// Whether writing at `destination`, a URL or a path without links, would change this table.
    pub fn overlaps(&self, destination: &str) -> bool {
        let real = |path: &str| {
            std::fs::canonicalize(path).map_or(path.trim_end_matches('/').to_owned(), |real| {
                real.to_string_lossy().into_owned()
            })
        };
        let below = |inner: &str, outer: &str| {
            inner
                .strip_prefix(outer)
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))
                .map(|rest| rest.trim_start_matches('/').to_owned())
        };
        let is_inside =
            |target: &location::Target| match (target, below(destination, &real(target.path()))) {
                (location::Target::Folder(_, Some(glob)), Some(rest)) => {
                    glob.selects(&rest) || glob.selects(&format!("{rest}/part-0.parquet"))
                }
                (_, rest) => rest.is_some(),
            };
        // Links may lead from anywhere into a destination, but only into one that exists.
        let may_hold_files = is_remote(destination) || std::path::Path::new(destination).exists();
        let is_in_destination = |file: &DataFile| {
            below(&real(&[&self.root.absolute, &*file.path].concat()), destination).is_some()
        };
        self.root.targets.iter().any(is_inside)
            || (may_hold_files && self.files.par_iter().any(is_in_destination))
    }

    pub fn is_remote(&self) -> bool {
        self.files.first().is_some_and(DataFile::is_remote)
    }

    /// A file's path as the user would type it.
    pub fn file_name(&self, file: u32) -> String {
        self.files.get(file as usize).map(|file| self.root.show(&file.path)).unwrap_or_default()
    }

    /// The files among `files` whose footers cannot be read.
    pub fn unreadable(&self, files: impl IntoIterator<Item = u32>) -> Vec<BadFile> {
        let files = files.into_iter().map(|file| &self.files[file as usize]);
        let bad = files.filter_map(|file| Some((file, file.summary().err()?)));
        bad.map(|(file, problem)| BadFile {
            path: file.path.to_string(),
            problem: problem.to_owned(),
        })
        .collect()
    }

    /// The error for a query that needs `files`, some of which are bad.
    pub fn bad_files(&self, files: impl IntoIterator<Item = u32>) -> Error {
        Error::BadFiles { location: self.root.name.clone(), files: self.unreadable(files) }
    }
}
