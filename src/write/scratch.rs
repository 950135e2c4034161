//! Where a remote write waits in `TMPDIR` until it is uploaded.

use std::fs::{self, DirEntry, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use tempfile::TempDir;

const PREFIX: &str = "marquetry-staging-";
const LOCK: &str = "lock";
const FILES: &str = "new";

/// A folder that only this user can read. Dropping it removes it.
pub(super) struct Scratch {
    folder: TempDir,
    /// The system lets go of the lock however the process ends.
    _lock: File,
}

impl Scratch {
    /// Creates a scratch folder, and removes any that this user's killed writers left.
    pub fn create() -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir()?;
        let lock = File::create(folder.path().join(LOCK))?;
        lock.lock()?;
        fs::create_dir(folder.path().join(FILES))?;

        let user = lock.metadata()?.uid();
        let neighbours = fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten();
        for abandoned in neighbours.filter(|entry| is_abandoned(entry, user)) {
            _ = fs::remove_dir_all(abandoned.path());
        }
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(FILES)
    }
}

fn is_abandoned(entry: &DirEntry, user: u32) -> bool {
    let lock = || File::options().write(true).open(entry.path().join(LOCK));
    entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
        && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
        // A writer creates `FILES` only once it holds the lock, so a starting writer is left alone.
        && entry.path().join(FILES).exists()
        && lock().is_ok_and(|lock| lock.try_lock().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_at_work_keep_their_folders_and_others_cannot_read_them() {
        let (first, second) = (Scratch::create().unwrap(), Scratch::create().unwrap());
        for scratch in [first, second] {
            assert!(scratch.path().is_dir());
            assert_eq!(scratch.folder.path().metadata().unwrap().mode() & 0o777, 0o700);
        }
    }
}
