//! Lists the tables that a folder holds side by side.

use std::collections::BTreeMap;

use object_store::path::Path;

use super::names::{is_data_name, is_hidden};
use super::{absolute, is_remote};
use crate::error::{Error, Result};
use crate::storage::{Remote, Stores, spawn};
use crate::text::redact;

/// The locations of the folders and Parquet files directly in `folder`, by their names as tables.
pub(crate) async fn entries_of(
    folder: &str,
    stores: &Stores,
    anonymous: bool,
) -> Result<BTreeMap<String, String>> {
    let entries = match is_remote(folder) {
        true => in_bucket(folder.to_owned(), stores.clone(), anonymous).await?,
        false => on_disk(folder).map_err(|error| Error::location(folder, error))?,
    };
    let folder = folder.trim_end_matches('/');
    let mut tables = BTreeMap::new();
    for (name, is_folder) in entries.iter().filter(|(name, is_folder)| !is_hidden(name, *is_folder))
    {
        if *is_folder {
            tables.insert(name.clone(), format!("{folder}/{name}/"));
        } else if is_data_name(name) {
            // If a folder and a file give the same table name, the folder wins.
            let stem = name.split('.').next().unwrap_or(name);
            tables.entry(stem.to_owned()).or_insert(format!("{folder}/{name}"));
        }
    }
    Ok(tables)
}

/// Each entry's name, and whether it is a folder.
fn on_disk(folder: &str) -> std::io::Result<Vec<(String, bool)>> {
    let entries = std::fs::read_dir(absolute(folder)?)?.collect::<Result<Vec<_>, _>>()?;
    let describe = |entry: std::fs::DirEntry| {
        Some((entry.file_name().into_string().ok()?, entry.path().is_dir()))
    };
    Ok(entries.into_iter().filter_map(describe).collect())
}

async fn in_bucket(url: String, stores: Stores, anonymous: bool) -> Result<Vec<(String, bool)>> {
    let shown = redact(&url);
    let list = spawn(async move {
        let (remote, key) = stores.bucket(&url, anonymous).await?;
        let prefix = Path::parse(key).map_err(|error| Remote::explain(&error.into()))?;
        let listed = remote.send(|| remote.store.list_with_delimiter(Some(&prefix))).await;
        let listed = listed.map_err(|error| Remote::explain(&error))?;
        let folders = listed.common_prefixes.iter().map(|key| (key, true));
        let all = folders.chain(listed.objects.iter().map(|object| (&object.location, false)));
        Ok(all
            .filter_map(|(key, is_folder)| Some((key.filename()?.to_owned(), is_folder)))
            .collect())
    });
    list.await.map_err(|fault| fault.of(shown))
}
