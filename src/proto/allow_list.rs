//! The places that a worker may read.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use crate::discover::{absolute, is_remote};
use crate::error::{Error, Result};
use crate::storage::{ConfinedPath, is_web, split_url};
use crate::text::redact;

/// The locations that a worker may read. An empty list allows everything.
#[derive(Debug, Clone, Default)]
pub(crate) struct AllowList {
    /// Canonical paths, with links resolved.
    folders: Vec<PathBuf>,
    /// Each ends in a slash.
    prefixes: Vec<String>,
}

impl AllowList {
    #[cfg_attr(
        not(feature = "cluster"),
        allow(dead_code, reason = "only our own workers are confined")
    )]
    pub fn allow(&mut self, location: &str) -> Result<()> {
        if is_remote(location) {
            if location.contains(['*', '?']) || is_web(location) {
                let problem = "only a folder, file, bucket or prefix can be allowed";
                return Err(Error::location(redact(location), problem));
            }
            self.prefixes.push(as_prefix(location));
        } else {
            let real = absolute(location).and_then(|path| path.canonicalize());
            self.folders.push(real.map_err(|error| Error::location(location, error))?);
        }
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        self.folders.is_empty() && self.prefixes.is_empty()
    }

    /// Resolves `path`, if it leads inside an allowed folder. Missing parts are taken as written.
    pub fn confine(&self, path: &Path) -> Option<ConfinedPath> {
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let mut starts = path.ancestors().map(|start| (start, start.canonicalize()));
        let (start, real) = starts
            .find(|(_, real)| !real.as_ref().is_err_and(|why| why.kind() == ErrorKind::NotFound))?;
        let real = real.ok()?.join(path.strip_prefix(start).ok()?);
        self.folders.iter().find_map(|folder| {
            Some(ConfinedPath {
                folder: folder.clone(),
                below: real.strip_prefix(folder).ok()?.to_owned(),
            })
        })
    }

    /// A key cannot climb out of a prefix, as object_store refuses `..` in it.
    pub fn has_url(&self, url: &str) -> bool {
        self.is_open() || self.prefixes.iter().any(|prefix| as_prefix(url).starts_with(prefix))
    }
}

fn as_prefix(url: &str) -> String {
    let (origin, key) = split_url(url);
    format!("{}/", format!("{origin}/{key}").trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_where_a_name_does() {
        let mut allow_list = AllowList::default();
        allow_list.allow("S3://logs/day=1").unwrap();
        allow_list.allow("gs://all/").unwrap();
        for inside in ["s3://logs/day=1/a.parquet", "s3://logs/day=1", "gs://all/x/y"] {
            assert!(allow_list.has_url(inside), "{inside}");
        }
        for outside in
            ["s3://logs/day=10/a.parquet", "s3://logs/a", "gs://allx/y", "az://logs/day=1/a"]
        {
            assert!(!allow_list.has_url(outside), "{outside}");
        }
        assert!(allow_list.confine(Path::new("/etc/hostname")).is_none());
    }
}
