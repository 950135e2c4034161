//! Opens a file from inside a folder, so that no link can lead out of it.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::io::Errno;

#[derive(Debug)]
pub(crate) struct ConfinedPath {
    pub folder: PathBuf,
    /// Plain names only, none of which was a link when the path was checked.
    pub below: PathBuf,
}

impl ConfinedPath {
    /// Opens the file. A link in the path appeared after the check, so the file counts as gone.
    pub fn open(&self) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = openat(CWD, &self.folder, flags, Mode::empty()).and_then(|folder| {
            self.below.iter().try_fold(folder, |at, name| openat(at, name, flags, Mode::empty()))
        });
        match opened {
            Err(Errno::LOOP | Errno::NOTDIR) => Err(io::ErrorKind::NotFound.into()),
            opened => Ok(opened?.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_that_is_swapped_in_leads_nowhere() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for folder in ["allowed/day", "secret"] {
            fs::create_dir_all(at(folder)).unwrap();
            fs::write(at(folder).join("a"), folder).unwrap();
        }
        let path = ConfinedPath { folder: at("allowed"), below: "day/a".into() };
        assert_eq!(io::read_to_string(path.open().unwrap()).unwrap(), "allowed/day");

        fs::remove_file(at("allowed/day/a")).unwrap();
        symlink(at("secret/a"), at("allowed/day/a")).unwrap();
        assert_eq!(path.open().unwrap_err().kind(), io::ErrorKind::NotFound);

        fs::remove_dir_all(at("allowed/day")).unwrap();
        symlink(at("secret"), at("allowed/day")).unwrap();
        assert_eq!(path.open().unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
