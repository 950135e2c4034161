//! A guess at which files a statement will read, made before their table is open.

use foldhash::{HashMap, HashSet};

/// The values that a statement compares names with. It decides only how much of a remote file comes
/// with its footer, so a wrong guess costs a request or some bytes, and never a row.
#[derive(Debug, Default)]
pub(crate) struct Focus(HashMap<String, HashSet<String>>);

/// So that `month = 1` is like `month=01`.
fn loosely(value: &str) -> &str {
    value.trim_start_matches('0')
}

impl Focus {
    pub fn add(&mut self, name: &str, value: &str) {
        self.0.entry(name.to_lowercase()).or_default().insert(loosely(value).to_owned());
    }

    /// Whether `path` has a `key=value` folder whose key is compared only with other values.
    pub(super) fn misses(&self, path: &str) -> bool {
        let differs = |(key, value): (&str, &str)| {
            let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
            self.0.get(&key.to_lowercase()).is_some_and(|values| !values.contains(loosely(&value)))
        };
        path.split('/').filter_map(|folder| folder.split_once('=')).any(differs)
    }
}
