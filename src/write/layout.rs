//! What a destination may hold if it is to be replaced.

use std::path::Path;

use foldhash::HashSet;
use itertools::Itertools;

use super::{Problem, Staged, problem};
use crate::discover::{absolute, is_data_name, is_remote};
use crate::text::few;

/// The name of a single file while it is staged.
pub(super) const ONE_FILE: &str = "file";

pub(super) const EXISTS: &str =
    "it exists\n  hint: replace it with --overwrite, or in SQL with OPTIONS (overwrite true)";
pub(super) const BUSY: &str =
    "another writer is at work on it\n  hint: wait until that one is done";

/// A destination's URL, or its path with every link resolved, without a slash at the end.
pub(super) fn address(destination: &str) -> Result<String, Problem> {
    if is_remote(destination) {
        return Ok(destination.trim_end_matches('/').to_owned());
    }
    let path = absolute(destination).map_err(problem)?;
    let existing = path.ancestors().find(|start| start.exists()).unwrap_or(Path::new("/"));
    let rest = path.strip_prefix(existing).map_err(problem)?;
    if rest.components().any(|part| part == std::path::Component::ParentDir) {
        return Err("its path has \"..\" after a folder that does not exist".to_owned());
    }
    let real: std::path::PathBuf =
        existing.canonicalize().map_err(problem)?.join(rest).components().collect();
    real.into_os_string().into_string().map_err(|_| "its path is not UTF-8".to_owned())
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn is_marker(name: &str) -> bool {
    ["_SUCCESS", "_metadata", "_common_metadata", ".DS_Store"].contains(&name)
        || ["_started_", "_committed_"].iter().any(|start| name.starts_with(start))
        || (name.starts_with('.') && name.ends_with(".crc"))
}

/// Refuses to replace the paths `old` in a destination, unless that is both safe and asked for.
pub(super) fn may_replace(old: &[String], overwrite: bool) -> Result<(), Problem> {
    let is_plain = |path: &&String| {
        let (folder, name) = split(path);
        let is_hidden =
            folder.split('/').any(|part| part.starts_with(['.', '_']) && !part.contains('='));
        !is_hidden && (is_data_name(name) || is_marker(name))
    };
    let foreign = old.iter().filter(|path| !is_plain(path)).sorted().collect_vec();
    match (old.is_empty() || overwrite, foreign.is_empty()) {
        (false, _) => Err(EXISTS.to_owned()),
        (true, false) => Err(format!(
            "it holds more than Parquet and marker files: {}\n  hint: move those away, or write to another place",
            few(foreign, ", ")
        )),
        (true, true) => Ok(()),
    }
}

/// Refuses to drop partitions, as writing one day over a year's folder would.
pub(super) fn keeps_partitions(old: &[String], new: &Staged) -> Result<(), Problem> {
    let decoded = |folder: &str| {
        percent_encoding::percent_decode_str(folder).decode_utf8_lossy().into_owned()
    };
    let with_parents = |folder: &str| {
        folder
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([0, folder.len()])
            .map(|end| decoded(&folder[..end]))
            .collect_vec()
    };
    let kept: HashSet<String> =
        new.paths.iter().flat_map(|path| with_parents(split(path).0)).collect();
    let folders = old
        .iter()
        .map(|path| split(path))
        .filter(|(_, name)| is_data_name(name))
        .map(|(folder, _)| folder);
    let lost =
        folders.unique().filter(|folder| !kept.contains(&decoded(folder))).sorted().collect_vec();
    match lost.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "it has partitions that the new data lacks, and that would be lost: {}\n  hint: write into one partition's own folder, or delete the old data first",
            few(lost, ", ")
        )),
    }
}
