//! The places that a worker may read.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::{absolute, is_remote};
use crate::error::{Error, Result};
use crate::storage::{is_web, redact, split_url};

/// Anywhere, until a first place is allowed.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reach {
    /// Without links.
    folders: Vec<PathBuf>,
    /// Each ends in a slash.
    prefixes: Vec<String>,
}

impl Reach {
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

    fn is_open(&self) -> bool {
        self.folders.is_empty() && self.prefixes.is_empty()
    }

    /// Goes by where links lead. A path that leads nowhere goes by its nearest folder that exists.
    pub fn has_path(&self, path: &Path) -> bool {
        let is_inside = |real: PathBuf| self.folders.iter().any(|folder| real.starts_with(folder));
        let is_plain =
            || path.is_absolute() && !path.components().any(|part| part == Component::ParentDir);
        let real = || {
            let mut starts = path.ancestors().map(Path::canonicalize);
            starts
                .find(|real| !real.as_ref().is_err_and(|why| why.kind() == ErrorKind::NotFound))?
                .ok()
        };
        self.is_open() || (is_plain() && real().is_some_and(is_inside))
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
        let mut reach = Reach::default();
        reach.allow("S3://logs/day=1").unwrap();
        reach.allow("gs://all/").unwrap();
        for inside in ["s3://logs/day=1/a.parquet", "s3://logs/day=1", "gs://all/x/y"] {
            assert!(reach.has_url(inside), "{inside}");
        }
        for outside in
            ["s3://logs/day=10/a.parquet", "s3://logs/a", "gs://allx/y", "az://logs/day=1/a"]
        {
            assert!(!reach.has_url(outside), "{outside}");
        }
        assert!(!reach.has_path(Path::new("/etc/hostname")));
    }
}
