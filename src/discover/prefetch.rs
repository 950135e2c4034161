//! A guess at which files a statement will read, made before their table is open.

use foldhash::{HashMap, HashSet};

/// The values that a statement compares each column with. They decide only how much of a remote
/// file is fetched with its footer, so a wrong guess costs a request or some bytes, never a row.
#[derive(Debug, Default)]
pub(crate) struct PrefetchHint {
    values: HashMap<String, HashSet<String>>,
    misses_all: bool,
}

/// Drops leading zeros, so that `month = 1` matches `month=01`.
fn loosely(value: &str) -> &str {
    value.trim_start_matches('0')
}

impl PrefetchHint {
    #[cfg(feature = "cluster")]
    pub fn footers_only() -> Self {
        Self { misses_all: true, ..Self::default() }
    }

    pub fn add(&mut self, name: &str, value: &str) {
        self.values.entry(name.to_lowercase()).or_default().insert(loosely(value).to_owned());
    }

    /// Whether `path` has a `key=value` folder whose key is compared only with other values.
    pub(super) fn misses(&self, path: &str) -> bool {
        let differs = |(key, value): (&str, &str)| {
            let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
            self.values
                .get(&key.to_lowercase())
                .is_some_and(|values| !values.contains(loosely(&value)))
        };
        self.misses_all || path.split('/').filter_map(|folder| folder.split_once('=')).any(differs)
    }
}
