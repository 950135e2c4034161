//! A local destination: staged beside it, and swapped in with one rename.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::layout::{BUSY, EXISTS, ONE_FILE, keeps_partitions, may_replace};
use super::{Problem, Staged, problem};
use crate::discover::{is_half_swapped, set_aside, successor_note, work_folder};

/// Beyond this many files, flushing their whole file system once is quicker than flushing each.
const MANY_FILES: usize = 64;

/// The sole right to write to a destination. Dropping it clears the staging.
pub(super) struct Claim {
    destination: PathBuf,
    is_file: bool,
    overwrite: bool,
    /// How many of the destination's ancestors did not exist.
    new_folders: usize,
    /// The system lets go of the lock however the process ends.
    _lock: File,
}

impl Claim {
    pub fn take(destination: PathBuf, is_file: bool, overwrite: bool) -> Result<Self, Problem> {
        if destination.file_name().is_none() {
            return Err("it is the root folder".to_owned());
        }
        let new_folders =
            destination.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        let claim = Self {
            _lock: lock(&work_folder(&destination))?,
            destination,
            is_file,
            overwrite,
            new_folders,
        };
        claim.clear().map_err(problem)?;
        claim.old_files()?;
        fs::DirBuilder::new()
            .mode(claim.staging_mode())
            .create(claim.staging())
            .map_err(problem)?;
        Ok(claim)
    }

    /// The staging folder's mode, which shuts out users who cannot read the existing destination.
    fn staging_mode(&self) -> u32 {
        let Ok(existing) = self.destination.metadata() else { return 0o777 };
        let may_enter = if self.is_file { (existing.mode() & 0o044) >> 2 } else { 0 };
        0o700 | (existing.mode() & 0o077) | may_enter
    }

    pub fn staging(&self) -> PathBuf {
        work_folder(&self.destination).join("new")
    }

    /// Removes staging, this writer's or a killed one's, and puts back old data that was set aside.
    fn clear(&self) -> io::Result<()> {
        let (aside, destination) = (set_aside(&self.destination), &self.destination);
        // A rename replaces an empty folder, and fails on one that has been written to since.
        if is_half_swapped(destination) {
            fs::rename(&aside, destination).map_err(|error| {
                io::Error::other(format!(
                    "a write to it was cut off, and its earlier files wait in {} ({error})\n  hint: move them back, or delete them",
                    aside.display()
                ))
            })?;
        }
        let removed = [
            fs::remove_dir_all(aside),
            fs::remove_dir_all(self.staging()),
            fs::remove_file(successor_note(destination)),
        ];
        removed
            .into_iter()
            .filter(|outcome| {
                !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
            })
            .collect()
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
        let publish = || {
            if let Ok(existing) = self.destination.metadata() {
                fs::set_permissions(&new, existing.permissions())?;
            }
            // The user may delete the source next, so the files must outlast a power cut.
            if staged.paths.len() > MANY_FILES { sync_file_system(&new) } else { sync_tree(&new) }?;
            self.rename(&new)?;
            // The destination's ancestors may have been created for this write too.
            self.destination
                .ancestors()
                .skip(1)
                .take(1 + self.new_folders)
                .try_for_each(|folder| File::open(folder)?.sync_all())
        };
        publish().map_err(problem)
    }

    fn rename(&self, new: &Path) -> io::Result<()> {
        // A plain rename would replace a file that has appeared since the last look.
        if self.is_file && !self.overwrite {
            match renameat_with(CWD, new, CWD, &self.destination, RenameFlags::NOREPLACE) {
                Err(Errno::EXIST) => return Err(io::Error::other(EXISTS)),
                Ok(()) => return Ok(()),
                Err(_not_supported) => {}
            }
        }
        match fs::rename(new, &self.destination) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists
                ) && self.overwrite =>
            {
                self.exchange(new)
            }
            outcome => outcome,
        }
    }

    fn exchange(&self, new: &Path) -> io::Result<()> {
        if renameat_with(CWD, new, CWD, &self.destination, RenameFlags::EXCHANGE).is_err() {
            let mut note = File::create(successor_note(&self.destination))?;
            note.write_all(new.metadata()?.ino().to_string().as_bytes())?;
            note.sync_all()?;
            fs::rename(&self.destination, set_aside(&self.destination))?;
            fs::rename(new, &self.destination)?;
        }
        Ok(())
    }
}

impl Drop for Claim {
    /// What cannot be removed now is removed by the next writer.
    fn drop(&mut self) {
        let work_folder = work_folder(&self.destination);
        _ = self
            .clear()
            .and_then(|()| fs::remove_file(work_folder.join("lock")))
            .and_then(|()| fs::remove_dir(work_folder));
    }
}

fn lock(work_folder: &Path) -> Result<File, Problem> {
    let path = work_folder.join("lock");
    let file = fs::create_dir_all(work_folder)
        .and_then(|()| File::create(&path))
        .map_err(|error| format!("cannot stage in {}: {error}", work_folder.display()))?;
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

fn sync_file_system(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::syncfs(File::open(path)?)?);
    #[cfg(not(target_os = "linux"))]
    sync_tree(path)
}
