//! Recognises Delta, Iceberg and Hudi tables, whose files cannot be read without their logs.

use super::location::{last_part, parent};
use crate::schema::key_value;

/// The folders in which each format keeps its log.
pub(super) const LOG_FOLDERS: [(&str, &str); 4] = [
    ("_delta_log", "Delta"),
    (".hoodie", "Hudi"),
    (ICEBERG_LOG, "Iceberg"),
    (super::PUBLISHING, HALF_PUBLISHED),
];
/// Marquetry's publishing journal makes a folder just as unreadable as a table log does.
pub(super) const HALF_PUBLISHED: &str = "half published";
pub(super) const ICEBERG_LOG: &str = "metadata";

#[derive(Debug, Clone)]
pub(super) struct TableLog {
    /// The log's folder, with its slash.
    pub folder: String,
    pub format: &'static str,
}

impl TableLog {
    /// The table log that `path` is part of, if any.
    pub fn shown_by(path: &str) -> Option<Self> {
        let folders = std::iter::successors(Some(path), |path| {
            Some(parent(path)).filter(|above| !above.is_empty())
        });
        let iceberg_file = path.contains(".metadata.json");
        folders.filter(|folder| folder.ends_with('/')).find_map(|folder| {
            let (name, format) =
                LOG_FOLDERS.into_iter().find(|(name, _)| *name == last_part(folder))?;
            // Anyone may have a folder called metadata.
            (name != ICEBERG_LOG || (iceberg_file && folder == parent(path)))
                .then(|| Self { folder: folder.to_owned(), format })
        })
    }

    /// Whether the file at `path` belongs to this log's table.
    pub fn covers(&self, path: &str) -> bool {
        path.starts_with(parent(&self.folder))
    }
}

/// Where the log would be if `root` were a partition or the data folder of a table.
pub(super) fn candidates_above(root: &str) -> Vec<String> {
    let mut candidates = Vec::new();
    let mut folder = root;
    loop {
        let (name, above) = (last_part(folder), parent(folder));
        let is_table_part = name == "data" || key_value(name).is_some();
        if above.is_empty() || above.ends_with("//") || !(is_table_part || folder == root) {
            return candidates;
        }
        let logs = LOG_FOLDERS.iter().filter(|(log, _)| *log != ICEBERG_LOG || name == "data");
        candidates.extend(logs.map(|(log, _)| format!("{above}{log}/")));
        if !is_table_part {
            return candidates;
        }
        folder = above;
    }
}
