//! Resolves a location, as the user typed it, to a file, folder or glob.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::glob::{Glob, SPECIAL};
use crate::error::{Error, Result};
use crate::schema::key_value;
use crate::text::few;
use crate::text::redact;

/// Whether a location is a URL of something other than a local file.
pub(crate) fn is_remote(location: &str) -> bool {
    let scheme = location.split_once("://").map_or("", |(scheme, _)| scheme);
    !scheme.is_empty()
        && scheme.chars().all(|c| c.is_ascii_alphanumeric())
        && !scheme.eq_ignore_ascii_case("file")
}

/// One entry of a location's list.
#[derive(Debug, Clone)]
pub(super) enum Target {
    File(String),
    /// The path ends in a slash.
    Folder(String, Option<Glob>),
}

impl Target {
    /// Looks at the file system, because a path that exists is never a glob.
    pub fn local(location: &str) -> Result<Self> {
        let failed = |problem: &dyn std::fmt::Display| Error::location(location, problem);
        if location.is_empty() {
            return Err(Error::location("the location", "it is empty"));
        }
        let path = absolute(location).map_err(|error| failed(&error))?;
        let existing = path
            .ancestors()
            .find(|start| start.symlink_metadata().is_ok())
            .unwrap_or(Path::new("/"));
        let rest = path.strip_prefix(existing).unwrap_or(&path).to_string_lossy();
        // `..` may lead anywhere once links are involved.
        let climbs = existing.components().any(|part| part == Component::ParentDir);
        let start = if climbs {
            existing.canonicalize().map_err(|error| failed(&error))?
        } else {
            existing.to_owned()
        };
        let text = start.to_str().ok_or_else(|| failed(&"its path is not UTF-8"))?;
        let folder = format!("{}/", text.trim_end_matches('/'));
        match rest.is_empty() {
            true if super::is_half_swapped(&start) => {
                Err(Error::HalfPublished { location: location.to_owned() })
            }
            true if start.is_dir() => Ok(Self::Folder(folder, None)),
            true if start.is_file() => Ok(Self::File(text.to_owned())),
            true => Err(failed(&"it is neither a regular file nor a folder")),
            false if path.ancestors().any(super::is_half_swapped) => {
                Err(Error::HalfPublished { location: location.to_owned() })
            }
            false if rest.contains(SPECIAL) => {
                Ok(Self::Folder(folder, Some(Glob::new(&rest).map_err(|why| failed(&why))?)))
            }
            false => Err(match path.try_exists() {
                Err(error) => failed(&error),
                Ok(_) => failed(&"it does not exist"),
            }),
        }
    }

    pub fn path(&self) -> &str {
        match self {
            Self::File(path) | Self::Folder(path, _) => path,
        }
    }

    pub fn folder(&self) -> &str {
        match self {
            Self::File(path) => parent(path),
            Self::Folder(path, _) => path,
        }
    }
}

pub(crate) fn absolute(location: &str) -> std::io::Result<PathBuf> {
    let from_url =
        || url::Url::parse(location).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok();
    let from_home = || Some(std::env::home_dir()?.join(location.strip_prefix("~/")?));
    let path =
        std::path::absolute(from_url().or_else(from_home).unwrap_or_else(|| location.into()))?;
    Ok(path.components().collect())
}

/// The folder that holds a file or folder, with its slash.
pub(super) fn parent(path: &str) -> &str {
    let path = path.strip_suffix('/').unwrap_or(path);
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

/// The last part of a path.
pub(super) fn last_part(path: &str) -> &str {
    path[parent(path).len()..].trim_end_matches('/')
}

/// What to call the table at a location: its last part that is not a pattern, less any extensions.
pub(crate) fn stem(location: &str) -> String {
    let mut path = match is_remote(location) {
        true => redact(location),
        false => Target::local(location)
            .map_or_else(|_| location.to_owned(), |target| target.path().to_owned()),
    };
    while is_remote(&path) && path.contains(SPECIAL) {
        path.truncate(parent(&path).len());
    }
    let name = last_part(&path);
    let has_extension = super::is_data_name(name) || !path.ends_with('/');
    name.split('.').find(|part| has_extension && !part.is_empty()).unwrap_or(name).to_owned()
}

/// The folder that a table's paths are relative to.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Root {
    /// The location as the user gave it, for messages.
    pub name: String,
    /// Ends in a slash, unless the entries have nothing in common.
    pub absolute: String,
    /// The root for display: relative to the working folder if the user's location was.
    shown: String,
    /// Tells this location from every other, for the cache.
    #[serde(skip)]
    pub(super) identity: String,
    #[serde(skip)]
    pub(super) targets: Vec<Target>,
}

impl Root {
    pub(super) fn new(locations: &[String], targets: Vec<Target>) -> Self {
        let mut absolute = targets.first().map_or("", Target::folder);
        while !targets.iter().all(|target| target.folder().starts_with(absolute)) {
            absolute = parent(absolute);
        }
        let relative = locations
            .iter()
            .all(|location| !location.starts_with(['/', '~']) && !location.contains("://"));
        let here =
            std::env::current_dir().map(|here| format!("{}/", here.display())).unwrap_or_default();
        let shown = absolute.strip_prefix(&here).filter(|_| relative).unwrap_or(absolute);
        let safe: Vec<_> = locations.iter().map(|location| redact(location)).collect();
        Self {
            name: few(&safe, ", "),
            absolute: absolute.to_owned(),
            shown: shown.to_owned(),
            identity: format!("{absolute}\n{}", safe.join("\n")),
            targets,
        }
    }

    /// A copy with only the fields that a worker needs.
    #[cfg(feature = "proto")]
    pub fn without_targets(&self) -> Self {
        let Self { name, absolute, shown, .. } = self;
        Self {
            name: name.clone(),
            absolute: absolute.clone(),
            shown: shown.clone(),
            ..Self::default()
        }
    }

    /// A path below the root, as the user would type it.
    pub fn show(&self, path: &str) -> String {
        [&self.shown, path].concat()
    }

    /// The `key=value` folders that the root ends in.
    pub fn partition_suffix(&self) -> &str {
        partition_suffix(&self.absolute)
    }
}

/// The `key=value` folders that the path of a folder ends in.
pub(crate) fn partition_suffix(folder: &str) -> &str {
    let mut above = folder;
    while key_value(last_part(above)).is_some() {
        above = parent(above);
    }
    &folder[above.len()..]
}
