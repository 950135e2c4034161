//! What a file's name says about it.

use serde::{Deserialize, Serialize};

use crate::schema::key_value;

const EXTENSIONS: [&str; 3] = ["parquet", "parq", "pq"];
const TEXT_EXTENSIONS: [&str; 5] = ["csv", "tsv", "json", "jsonl", "ndjson"];
const TEXT_CODECS: [&str; 7] = ["gz", "gzip", "zst", "zstd", "bz2", "bzip2", "xz"];
const CODECS: [&str; 13] = [
    "gz", "gzip", "zst", "zstd", "bz2", "bzip2", "xz", "snappy", "lz4", "lz4_raw", "br", "brotli",
    "lzo",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Role {
    /// The user named the file, so it must be Parquet.
    Named,
    Data,
    /// The file has no extension, and is data if it starts with the Parquet magic.
    Unnamed,
    /// Such as `part-0.parquet.tmp`.
    NearlyData,
    Other,
}

impl Role {
    pub fn of(name: &str) -> Self {
        let Some((_, extensions)) = name.split_once('.') else {
            return Self::Unnamed;
        };
        let last = extensions.rsplit('.').find(|part| !is_one_of(part, &CODECS));
        if last.is_some_and(|last| is_one_of(last, &EXTENSIONS) || is_file_counter(last)) {
            Self::Data
        } else if extensions.split('.').any(|part| is_one_of(part, &EXTENSIONS)) {
            Self::NearlyData
        } else {
            Self::Other
        }
    }

    pub fn is_named_like_data(self) -> bool {
        matches!(self, Self::Data | Self::NearlyData)
    }
}

/// Whether a name ends as a Parquet file's does.
pub(crate) fn is_data_name(name: &str) -> bool {
    Role::of(name) == Role::Data
}

/// Spark ends the names of one task's files in `c000`, `c001` and so on.
fn is_file_counter(extension: &str) -> bool {
    let digits = extension.strip_prefix('c').unwrap_or_default();
    digits.len() >= 3 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a location is named as CSV, TSV or JSON is, compressed or not.
pub(crate) fn is_text_file(location: &str) -> bool {
    text_extension(location).is_some()
}

/// The lower-case extension of a CSV, TSV or JSON location, and its codec suffix if any.
pub(crate) fn text_extension(location: &str) -> Option<(String, Option<String>)> {
    let name = location.to_ascii_lowercase();
    let (rest, last) = name.rsplit_once('.')?;
    let codec = Some(last).filter(|last| is_one_of(last, &TEXT_CODECS));
    let extension = if codec.is_some() { rest.rsplit_once('.')?.1 } else { last };
    is_one_of(extension, &TEXT_EXTENSIONS).then(|| (extension.to_owned(), codec.map(str::to_owned)))
}

/// Whether a name is hidden. Writers use such names for their own files and unfinished work.
pub(super) fn is_hidden(name: &str, is_folder: bool) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !(is_folder && key_value(name).is_some()))
}

pub(super) fn has_codec_suffix(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, suffix)| is_one_of(suffix, &CODECS))
}

fn is_one_of(part: &str, known: &[&str]) -> bool {
    known.iter().any(|word| word.eq_ignore_ascii_case(part))
}
