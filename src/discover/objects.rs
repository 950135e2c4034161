//! Lists one remote entry of a location.

use std::sync::Arc;

use futures::future::{join, join_all};
use object_store::path::Path;
use object_store::{Error as StoreError, ObjectMeta};

use super::glob::{Glob, SPECIAL};
use super::listing::{Address, Listed, Listing};
use super::location::{Target, last_part, parent};
use super::names::{Role, is_hidden};
use super::table_log::{TableLog, candidates_above};
use crate::storage::{Fault, Object, Remote, Stores, is_web, split_url};
use crate::text::redact;

/// Keys are taken as they are typed, as the clouds' own tools take them: `%20` is three characters.
pub(super) async fn list(
    location: String,
    stores: Stores,
    anonymous: bool,
) -> Result<(Target, Listing), Fault> {
    let (origin, key) = split_url(&location);
    let explain = |error: StoreError| Remote::explain(&error);
    if is_web(&location) {
        let (remote, key) = match stores.registered(&origin) {
            Some(remote) => {
                (remote, Path::from_url_path(key).map_err(|error| explain(error.into()))?)
            }
            None => (stores.client(&location, anonymous).await?, Path::default()),
        };
        let mut object = Object::find_on_web(&remote, &key).await.map_err(explain)?;
        // ETags are unique only within one URL, and the cached path leaves out the URL's query.
        object.stamp.settled &= !location.contains('?');
        return Ok(named(redact(&location), object));
    }
    let (remote, key) = stores.bucket(&location, anonymous).await?;
    let bucket = Bucket { remote, origin: format!("{origin}/") };

    let path = Path::parse(key).map_err(|error| explain(error.into()))?;
    let may_be_file = !key.is_empty() && !key.ends_with('/');
    let file =
        async { if may_be_file { Some(Object::find(&bucket.remote, &path).await) } else { None } };
    let folder = bucket.url(&path) + if path.as_ref().is_empty() { "" } else { "/" };
    let listing = match join(bucket.folder(&folder, None), file).await {
        (Ok(listing), _) if !listing.files.is_empty() => {
            return Ok((Target::Folder(folder, None), listing));
        }
        // An empty object of the same name is how some tools mark a folder.
        (_, Some(Ok(object))) if object.stamp.size > 0 => {
            return Ok(named(bucket.url(&path), object));
        }
        (listing, _) => listing.map_err(explain)?,
    };
    let Some(special) = key.find(SPECIAL) else {
        let is_missing = !listing.found_any && !key.is_empty();
        return if is_missing {
            Err(Fault::Failed("it does not exist".to_owned()))
        } else {
            Ok((Target::Folder(folder, None), listing))
        };
    };
    let fixed = parent(&key[..=special]);
    let glob = Glob::new(&key[fixed.len()..]).map_err(Fault::Failed)?;
    let folder = format!("{}{fixed}", bucket.origin);
    let listing = bucket.folder(&folder, Some(&glob)).await.map_err(explain)?;
    Ok((Target::Folder(folder, Some(glob)), listing))
}

fn named(path: String, object: Object) -> (Target, Listing) {
    let file = Listed {
        path: path.clone(),
        role: Role::Named,
        address: Address::Object(Arc::new(object)),
    };
    (Target::File(path), Listing { files: vec![file], ..Listing::default() })
}

struct Bucket {
    remote: Arc<Remote>,
    /// Such as `s3://bucket/`.
    origin: String,
}

impl Bucket {
    fn url(&self, key: &Path) -> String {
        format!("{}{key}", self.origin)
    }

    fn key(&self, url: &str) -> Result<Path, StoreError> {
        Ok(Path::parse(&url[self.origin.len()..])?)
    }

    async fn folder(&self, folder: &str, glob: Option<&Glob>) -> Result<Listing, StoreError> {
        let above =
            join_all(candidates_above(folder).into_iter().map(|candidate| self.log_in(candidate)));
        let (objects, above) = join(self.remote.list(self.key(folder)?), above).await;
        let mut listing = Listing {
            files: Vec::new(),
            found_any: objects.as_ref().is_ok_and(|objects| !objects.is_empty()),
            logs: above.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect(),
        };
        for meta in objects? {
            let path = self.url(&meta.location);
            let Some(below) = path.strip_prefix(folder) else { continue };
            let log = TableLog::shown_by(&path).filter(|log| log.folder.len() > folder.len());
            listing.logs.extend(
                log.filter(|log| listing.logs.last().is_none_or(|last| last.folder != log.folder)),
            );
            let hidden = parent(below).split('/').any(|name| is_hidden(name, true))
                || is_hidden(last_part(below), false);
            if !hidden && glob.is_none_or(|glob| glob.selects(below)) {
                let address = Address::Object(Arc::new(Object::listed(&self.remote, meta)));
                listing.files.push(Listed { role: Role::of(last_part(&path)), path, address });
            }
        }
        Ok(listing)
    }

    async fn log_in(&self, folder: String) -> Result<Option<TableLog>, StoreError> {
        let shown = |meta: &ObjectMeta| TableLog::shown_by(&self.url(&meta.location));
        match self.remote.peek(self.key(&folder)?).await {
            Ok(objects) => Ok(objects.iter().find_map(shown)),
            // Credentials may not grant access above the location itself.
            Err(error) if Remote::explain(&error).to_string().starts_with("access is denied") => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
