//! The part of a location that comes after its fixed start.

use globset::{GlobBuilder, GlobMatcher};

pub(super) const SPECIAL: [char; 4] = ['*', '?', '[', '{'];

#[derive(Debug, Clone)]
pub(super) struct Glob {
    whole: GlobMatcher,
    /// The leading parts that each match exactly one folder.
    steps: Vec<GlobMatcher>,
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let compile = |pattern: &str| {
            Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
        };
        let pattern = pattern.trim_end_matches('/');
        let whole = compile(pattern).map_err(|error: globset::Error| {
            format!("it does not exist, and is not a glob ({})", error.kind())
        })?;
        let steps = pattern
            .split('/')
            .take_while(|step| !step.contains("**"))
            .map_while(|step| compile(step).ok());
        Ok(Self { whole, steps: steps.collect() })
    }

    /// Whether anything below `folder` may match.
    pub fn may_hold(&self, folder: &str) -> bool {
        self.steps.iter().zip(folder.split('/')).all(|(step, name)| step.is_match(name))
    }

    /// Whether the file at `path` matches, or lies in a folder that does.
    pub fn selects(&self, path: &str) -> bool {
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        [path].into_iter().chain(folders).any(|start| self.whole.is_match(start))
    }
}
