//! The traces of a write that is being published. Readers look for them, and the writer makes them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The folder that a destination in a bucket holds while it is half published.
pub(crate) const PUBLISHING: &str = "_marquetry_publishing";

/// The hidden folder beside `destination` that holds its lock and its staging.
pub(crate) fn work_folder(destination: &Path) -> PathBuf {
    destination.with_file_name(format!(
        ".{}.marquetry",
        destination.file_name().unwrap_or_default().display()
    ))
}

/// Where a destination's old data waits, on a file system that needs two renames to swap it.
pub(crate) fn set_aside(destination: &Path) -> PathBuf {
    work_folder(destination).join("old")
}

/// The file that records the inode of the new data that replaces what was set aside.
pub(crate) fn successor_note(destination: &Path) -> PathBuf {
    work_folder(destination).join("successor")
}

/// Whether old data was set aside, and the data that was to replace it is not at `destination`.
pub(crate) fn is_half_swapped(destination: &Path) -> bool {
    let is_replaced = || {
        let noted = std::fs::read_to_string(successor_note(destination)).ok();
        destination.metadata().is_ok_and(|found| Some(found.ino().to_string()) == noted)
    };
    set_aside(destination).exists() && !is_replaced()
}
