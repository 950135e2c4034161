//! From locations to files: lists them, and learns what each one holds.

#[cfg(feature = "cluster")]
mod delegate;
mod focus;
mod glob;
mod inspect;
mod listing;
mod location;
mod names;
mod objects;
#[cfg(feature = "cluster")]
mod parcel;
mod progress;
#[cfg(feature = "cluster")]
mod reach;
mod table_log;
mod walk;

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

#[cfg(feature = "cluster")]
pub(crate) use self::delegate::{Delegate, answer};
pub(crate) use self::focus::Focus;
use self::inspect::{Inspector, Seen};
use self::listing::{Address, list};
pub(crate) use self::location::{Root, absolute, is_remote, stem};
pub(crate) use self::names::is_data_name;
#[cfg(feature = "cluster")]
pub(crate) use self::parcel::{DataParcel, Reader};
pub use self::progress::Progress;
#[cfg(feature = "cluster")]
pub(crate) use self::reach::Reach;
use crate::error::{Error, Result};
use crate::footer::{Content, FooterCache, Known, SchemaSet, Summary};
use crate::notice::Notices;
use crate::options::Options;
use crate::storage::{Fault, Handle, LocalFile, Stamp, Stores, Wrapping};

const ATTEMPTS: usize = 3;

/// What the tables of one session or builder share.
#[derive(Debug, Clone, Default)]
pub(crate) struct Environment {
    pub stores: Stores,
    pub cache: Option<FooterCache>,
    pub progress: Arc<Progress>,
    pub notices: Notices,
    /// That of the statement that is opening the table.
    pub focus: Arc<Focus>,
    #[cfg(feature = "cluster")]
    pub workers: Option<Arc<dyn Delegate>>,
}

/// The files of a location at one moment, each list in the order of its paths.
#[derive(Debug)]
pub(crate) struct Inventory {
    pub root: Root,
    pub set: Arc<SchemaSet>,
    /// Data files, sound or not.
    pub files: Vec<DataFile>,
    pub skipped: Vec<SkippedFile>,
    /// How many footers had to be read, as opposed to remembered.
    pub footers_read: usize,
}

#[derive(Debug)]
pub(crate) struct DataFile {
    /// Below the root.
    pub path: Box<str>,
    pub stamp: Stamp,
    address: Address,
    /// [`Content::Data`], or what is wrong with the file.
    content: Result<Content, Box<str>>,
}

#[derive(Debug)]
pub(crate) struct SkippedFile {
    pub path: Box<str>,
    pub stamp: Stamp,
    /// Whether a user might have expected it to be read.
    pub looks_like_data: bool,
    content: Content,
}

impl DataFile {
    /// Its footer's summary, or why there is none.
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

    /// Opens the version that was listed. Reads of any other fail, or [`Handle::verify`] does.
    pub async fn open(&self, root: &Root) -> Result<Handle, Fault> {
        let handle = match &self.address {
            // A copy, so that the bytes go when the reading is done.
            Address::Object(object) if object.is_small() && object.kept() < self.stamp.size => {
                let whole = Arc::new(object.bare());
                Box::pin(whole.keep_from(0)).await?;
                Handle::Remote(whole)
            }
            Address::Object(object) => Handle::Remote(Arc::clone(object)),
            address => Handle::Local(Arc::new(LocalFile::reopen(
                &local_path(root, &self.path, address),
                self.stamp,
            )?)),
        };
        match self.wrapping() {
            Some(wrapping) => Box::pin(handle.unwrapped(wrapping)).await,
            None => Ok(handle),
        }
    }
}

fn local_path(root: &Root, path: &str, address: &Address) -> PathBuf {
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

    /// What `earlier` or the cache knows of a file is not read again.
    async fn take_once(
        locations: &[String],
        options: &Options,
        environment: &Environment,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let job = environment.progress.begin();
        let (root, listed) = list(locations, options, environment, &job).await?;
        let cache = environment.cache.as_ref();
        let known =
            earlier.map(Self::known).or_else(|| cache?.load(&root.identity)).unwrap_or_default();
        let remembered = known.entries.len();
        let focus = Arc::clone(&environment.focus);
        let inspector = Arc::new(Inspector::new(root, known, job.clone(), focus));
        let seen = match environment {
            #[cfg(feature = "cluster")]
            Environment { workers: Some(workers), .. } => {
                delegate::inspect(&inspector, listed, &**workers, options.anonymous).await?
            }
            _ => inspector.all(listed).await?,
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

    /// What may be remembered of each file. What is wrong with a bad one may pass.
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

    /// Whether this found nothing that `earlier` did not.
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
        let is_held = |file: &DataFile| {
            below(&real(&[&self.root.absolute, &*file.path].concat()), destination).is_some()
        };
        self.root.targets.iter().any(is_inside)
            || (may_hold_files && self.files.par_iter().any(is_held))
    }

    /// A file's path as the user would type it.
    pub fn shown(&self, file: &DataFile) -> String {
        self.root.show(&file.path)
    }
}
