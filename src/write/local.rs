//! A local destination: staged beside it, and swapped in with one rename.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::layout::{BUSY, EXISTS, ONE_FILE, keeps_partitions, may_replace};
use super::{Problem, Staged, problem};

/// The hidden folder beside `destination` that holds its lock and its staging.
fn workshop(destination: &Path) -> PathBuf {
    destination.with_file_name(format!(
        ".{}.marquetry",
        destination.file_name().unwrap_or_default().display()
    ))
}

/// Where a destination's old data waits, on a file system that needs two renames to swap it.
pub(crate) fn set_aside(destination: &Path) -> PathBuf {
    workshop(destination).join("old")
}

/// The sole right to write to a destination. Dropping it clears the staging.
pub(super) struct Claim {
    destination: PathBuf,
    is_file: bool,
    overwrite: bool,
    /// The system lets go of the lock however the process ends.
    _lock: File,
}

impl Claim {
    pub fn take(destination: PathBuf, is_file: bool, overwrite: bool) -> Result<Self, Problem> {
        if destination.file_name().is_none() {
            return Err("it is the root folder".to_owned());
        }
        let claim = Self { _lock: lock(&workshop(&destination))?, destination, is_file, overwrite };
        claim.clear().map_err(problem)?;
        claim.old_files()?;
        fs::DirBuilder::new()
            .mode(claim.staging_mode())
            .create(claim.staging())
            .map_err(problem)?;
        Ok(claim)
    }

    /// Staging is closed to those who cannot read the destination that it is to replace.
    fn staging_mode(&self) -> u32 {
        let Ok(existing) = self.destination.metadata() else { return 0o777 };
        let may_enter = if self.is_file { (existing.mode() & 0o044) >> 2 } else { 0 };
        0o700 | (existing.mode() & 0o077) | may_enter
    }

    pub fn staging(&self) -> PathBuf {
        workshop(&self.destination).join("new")
    }

    /// Removes staging, this writer's or a killed one's, and puts back old data that was set aside.
    fn clear(&self) -> io::Result<()> {
        let aside = set_aside(&self.destination);
        if aside.exists() && !self.destination.exists() {
            fs::rename(&aside, &self.destination)?;
        }
        [aside, self.staging()].iter().try_for_each(|folder| match fs::remove_dir_all(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        })
    }

    /// The paths in the destination, provided that they may be replaced.
    fn old_files(&self) -> Result<Vec<String>, Problem> {
        let mut old = Vec::new();
        match (self.destination.symlink_metadata(), self.is_file) {
            (Err(error), _) if error.kind() == ErrorKind::NotFound => {}
            (Err(error), _) => return Err(problem(error)),
            (Ok(found), true) if !found.is_file() => {
                return Err(
                    "it is not a regular file\n  hint: to write a folder, end its name in a slash"
                        .to_owned(),
                );
            }
            (Ok(_), true) if !self.overwrite => return Err(EXISTS.to_owned()),
            (Ok(_), true) => {}
            (Ok(found), false) if !found.is_dir() => {
                return Err(
                    "it is not a folder\n  hint: to write one file, end its name in .parquet"
                        .to_owned(),
                );
            }
            (Ok(_), false) => list(&self.destination, "", &mut old).map_err(problem)?,
        }
        may_replace(&old, self.overwrite).map(|()| old)
    }

    pub fn publish(self, staged: &Staged) -> Result<(), Problem> {
        // Another program may have put something there meanwhile.
        let old = self.old_files()?;
        keeps_partitions(&old, staged)?;
        let new = if self.is_file { self.staging().join(ONE_FILE) } else { self.staging() };
        let swap = || {
            if let Ok(existing) = self.destination.metadata() {
                fs::set_permissions(&new, existing.permissions())?;
                // Old data goes only once the new would outlast a power cut.
                sync_tree(&new)?;
            }
            match fs::rename(&new, &self.destination) {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists
                    ) && self.overwrite =>
                {
                    self.exchange(&new)
                }
                outcome => outcome,
            }
        };
        swap().map_err(problem)
    }

    fn exchange(&self, new: &Path) -> io::Result<()> {
        if renameat_with(CWD, new, CWD, &self.destination, RenameFlags::EXCHANGE).is_err() {
            fs::rename(&self.destination, set_aside(&self.destination))?;
            fs::rename(new, &self.destination)?;
        }
        self.destination.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
    }
}

impl Drop for Claim {
    /// What cannot be removed now is removed by the next writer.
    fn drop(&mut self) {
        let workshop = workshop(&self.destination);
        _ = self
            .clear()
            .and_then(|()| fs::remove_file(workshop.join("lock")))
            .and_then(|()| fs::remove_dir(workshop));
    }
}

fn lock(workshop: &Path) -> Result<File, Problem> {
    let path = workshop.join("lock");
    let file = fs::create_dir_all(workshop)
        .and_then(|()| File::create(&path))
        .map_err(|error| format!("cannot stage in {}: {error}", workshop.display()))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(BUSY.to_owned()),
        Err(TryLockError::Error(error)) => Err(problem(error)),
        // A writer that was finishing may have deleted the file that was just locked.
        Ok(())
            if path.metadata().ok().map(|now| now.ino())
                != file.metadata().ok().map(|held| held.ino()) =>
        {
            Err(BUSY.to_owned())
        }
        Ok(()) => Ok(file),
    }
}

/// Adds every file below `folder`. A link is marked, so that it counts as foreign.
fn list(folder: &Path, prefix: &str, paths: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (kind, path) = (entry.file_type()?, format!("{prefix}{}", entry.file_name().display()));
        match kind.is_dir() {
            true => list(&entry.path(), &format!("{path}/"), paths)?,
            false => paths.push(if kind.is_file() { path } else { format!("{path} (a link)") }),
        }
    }
    Ok(())
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}
