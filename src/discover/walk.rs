//! Walks local folders on all cores.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rayon::prelude::*;

use super::glob::Glob;
use super::listing::{Address, Listed, Listing};
use super::location::{Target, last_part};
use super::names::{Role, is_hidden};
use super::progress::Discovery;
use super::table_log::{ICEBERG_LOG, TableLog, candidates_above};
use crate::error::{Error, Result};

pub(super) fn list(targets: &[Target], discovery: &Discovery) -> Result<Listing> {
    let mut listing = Listing::default();
    let mut linked = false;
    for target in targets {
        match target {
            Target::File(path) => {
                discovery.found(1);
                listing.files.push(Listed {
                    path: path.clone(),
                    role: Role::Named,
                    address: Address::Local,
                });
            }
            Target::Folder(root, glob) => {
                let walk = Walk {
                    root,
                    glob: glob.as_ref(),
                    discovery,
                    found: Mutex::default(),
                    links: Mutex::default(),
                };
                linked |= walk.all()?;
                listing.absorb(walk.found.into_inner());
                listing
                    .logs
                    .extend(candidates_above(root).iter().filter_map(|folder| log_in(folder)));
            }
        }
    }
    if linked || targets.len() > 1 {
        drop_repeats(&mut listing.files);
    }
    Ok(listing)
}

fn changed(folder: &Path) -> Error {
    Error::Changed { file: folder.display().to_string() }
}

fn log_in(folder: &str) -> Option<TableLog> {
    let mut names = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.file_name());
    TableLog::shown_by(folder).or_else(|| {
        names.find_map(|name| TableLog::shown_by(&format!("{folder}{}", name.display())))
    })
}

/// Keeps only the first path to each file. Hard links count as separate files, as they do for `cp`.
fn drop_repeats(files: &mut Vec<Listed>) {
    files.sort_by_key(|file| file.role != Role::Named);
    let real = |file: &Listed| match &file.address {
        Address::OddlyNamed(path) => path.canonicalize().ok(),
        _ => Path::new(&file.path).canonicalize().ok(),
    };
    let mut real = files.par_iter().map(real).collect::<Vec<_>>().into_iter();
    let mut seen = HashSet::new();
    files.retain(|_| real.next().flatten().is_none_or(|path| seen.insert(path)));
}

struct Walk<'a> {
    root: &'a str,
    glob: Option<&'a Glob>,
    discovery: &'a Discovery,
    found: Mutex<Listing>,
    links: Mutex<Vec<PathBuf>>,
}

impl Walk<'_> {
    /// Walks the root, and returns whether it met any links. Links are followed last and in order,
    /// so that a file is known by its real path where possible.
    fn all(&self) -> Result<bool> {
        let root = Path::new(self.root);
        // A folder that is swapped during the walk would give some of each version.
        let identity = || root.metadata().ok().map(|metadata| metadata.ino());
        let before = identity();
        self.folder(root)?;
        if identity() != before {
            return Err(changed(root));
        }
        let (mut queue, mut visited) = (VecDeque::new(), HashSet::new());
        let mut linked = false;
        loop {
            let mut links = std::mem::take(&mut *self.links.lock());
            links.sort();
            queue.extend(links);
            let Some(link) = queue.pop_front() else { return Ok(linked) };
            linked = true;
            let is_folder = link.is_dir();
            if !self.wants(&link, is_folder) {
                continue;
            }
            match link.canonicalize() {
                Ok(real) if is_folder => {
                    let leads_back = link.ancestors().skip(1).any(|above| {
                        above.canonicalize().is_ok_and(|above| above.starts_with(&real))
                    });
                    if !leads_back && visited.insert(real) {
                        self.folder(&link)?;
                    }
                }
                Ok(real) if !real.is_file() => {}
                Ok(_) => self.add(vec![listed(link)]),
                Err(_) => self.add(vec![Listed { address: Address::BrokenLink, ..listed(link) }]),
            }
        }
    }

    fn folder(&self, folder: &Path) -> Result<()> {
        self.discovery.check()?;
        let failed = |error: std::io::Error| Error::location(folder.display(), error);
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(changed(folder)),
            entries => entries.map_err(failed)?,
        };
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for entry in entries {
            let entry = entry.map_err(failed)?;
            let (kind, path) = (entry.file_type().map_err(failed)?, entry.path());
            if kind.is_symlink() {
                self.links.lock().push(path);
            } else if kind.is_dir() && self.wants(&path, true) {
                folders.push(path);
            } else if kind.is_file() && self.wants(&path, false) {
                files.push(listed(path));
            }
        }
        self.add(files);
        folders.into_par_iter().try_for_each(|folder| self.folder(&folder))
    }

    /// Whether to list a file or enter a folder. Notes any table log on the way.
    fn wants(&self, path: &Path, is_folder: bool) -> bool {
        let path = path.to_string_lossy();
        let (name, below) = (last_part(&path), &path[self.root.len()..]);
        let hidden = is_hidden(name, is_folder);
        if is_folder && (hidden || name == ICEBERG_LOG) {
            self.found.lock().logs.extend(log_in(&format!("{path}/")));
        }
        !hidden
            && self.glob.is_none_or(|glob| {
                if is_folder { glob.may_hold(below) } else { glob.selects(below) }
            })
    }

    fn add(&self, files: Vec<Listed>) {
        self.discovery.found(files.len());
        self.found.lock().files.extend(files);
    }
}

fn listed(path: PathBuf) -> Listed {
    let (path, address) = match path.into_os_string().into_string() {
        Ok(path) => (path, Address::Local),
        Err(odd) => {
            (odd.to_string_lossy().into_owned(), Address::OddlyNamed(PathBuf::from(odd).into()))
        }
    };
    Listed { role: Role::of(last_part(&path)), path, address }
}
