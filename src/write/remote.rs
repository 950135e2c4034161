//! A destination in a bucket, where no folder can be swapped at once.
//!
//! Files are uploaded under a hidden prefix. Then a journal is written, which commits the write:
//! while it is there readers refuse the folder, and any writer finishes what it lists.

use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error as StoreError, ObjectStoreExt, WriteMultipart};
use serde::{Deserialize, Serialize};

use super::layout::{EXISTS, ONE_FILE, keeps_partitions, may_replace};
use super::lease::Lease;
use super::scratch::Scratch;
use super::{Problem, Staged, WriteOptions, problem};
use crate::discover::PUBLISHING;
use crate::storage::{Fault, Remote, spawn};
use crate::table::TableSpec;

const OURS: &str = "_marquetry_";
const STAGING: &str = "_marquetry_staging";
const LOCK: &str = "_marquetry_lock";
const PART: usize = 16 << 20;
const CONCURRENT_FILES: usize = 4;

#[derive(Serialize, Deserialize)]
struct Journal {
    /// The staging folder.
    from: String,
    new: Vec<String>,
    old: Vec<String>,
}

#[derive(Clone)]
struct RemoteFolder {
    remote: Arc<Remote>,
    prefix: Path,
}

fn explain(error: impl Into<StoreError>) -> Fault {
    Remote::explain(&error.into())
}

/// The sole right to write to a destination. Dropping it cleans up in the background.
pub(super) struct Claim {
    folder: RemoteFolder,
    /// `None` for a single file, whose upload is atomic.
    lease: Option<Lease>,
    overwrite: bool,
    id: String,
    local: Scratch,
}

impl Claim {
    pub async fn take(
        url: &str,
        is_file: bool,
        options: &WriteOptions,
        template: &TableSpec,
    ) -> Result<Self, Problem> {
        let (url, stores, overwrite) =
            (url.to_owned(), template.environment.stores.clone(), options.overwrite);
        let local = Scratch::create().map_err(problem)?;
        let take = async move {
            let (remote, key) = stores.bucket(&url, false).await?;
            let folder = RemoteFolder { remote, prefix: Path::parse(key).map_err(explain)? };
            let mut claim = Self {
                folder: folder.clone(),
                lease: None,
                overwrite,
                id: super::file::unique_id(),
                local,
            };
            if is_file {
                return claim.file_may_be_written().await.map(|()| claim);
            }
            claim.lease = Some(
                Lease::take(Arc::clone(&folder.remote), folder.key(LOCK)?, claim.id.clone())
                    .await?,
            );
            let had_journal = claim.finish_journal().await?;
            folder
                .delete(folder.list().await?.iter().filter(|path| path.starts_with(STAGING)))
                .await?;
            // The journal may be another writer's, so its files count as existing data.
            if had_journal && !overwrite {
                return Err(Fault::Failed(format!(
                    "an earlier write to it was cut off, and has now been completed, so {EXISTS}"
                )));
            }
            claim.old_files().await.map(|_| claim)
        };
        spawn(take).await.map_err(problem)
    }

    pub fn staging(&self) -> PathBuf {
        self.local.path()
    }

    async fn file_may_be_written(&self) -> Result<(), Fault> {
        match self.folder.remote.store.head(&self.folder.prefix).await {
            Ok(_) if !self.overwrite => Err(Fault::Failed(EXISTS.to_owned())),
            Ok(_) | Err(StoreError::NotFound { .. }) => Ok(()),
            Err(error) => Err(explain(error)),
        }
    }

    async fn old_files(&self) -> Result<Vec<String>, Fault> {
        let mut old = self.folder.list().await?;
        old.retain(|path| !path.starts_with(OURS));
        may_replace(&old, self.overwrite).map(|()| old).map_err(Fault::Failed)
    }

    pub async fn publish(self, staged: Staged) -> Result<(), Problem> {
        spawn(async move { self.upload_and_commit(&staged).await }).await.map_err(problem)
    }

    async fn upload_and_commit(&self, staged: &Staged) -> Result<(), Fault> {
        let folder = &self.folder;
        let Some(lease) = &self.lease else {
            self.file_may_be_written().await?;
            return folder.upload(self.staging().join(ONE_FILE), folder.prefix.clone()).await;
        };
        keeps_partitions(&self.old_files().await?, staged).map_err(Fault::Failed)?;
        let from = format!("{STAGING}/{}", self.id);
        let uploads: Vec<_> = staged
            .paths
            .iter()
            .map(|path| async {
                folder
                    .upload(
                        self.staging().join(&**path),
                        folder.key(&format!("{from}/{}", &**path))?,
                    )
                    .await
            })
            .collect();
        stream::iter(uploads).buffer_unordered(CONCURRENT_FILES).try_collect::<()>().await?;

        let mut old = self.old_files().await?;
        keeps_partitions(&old, staged).map_err(Fault::Failed)?;
        let new: foldhash::HashSet<_> = staged.paths.iter().collect();
        old.retain(|path| !new.contains(path));
        let journal = serde_json::to_vec(&Journal { from, new: staged.paths.clone(), old })
            .map_err(|error| Fault::Failed(error.to_string()))?;
        lease.confirm().await?;
        let finish = async {
            folder.remote.store.put(&folder.journal()?, journal.into()).await.map_err(explain)?;
            self.finish_journal().await
        };
        finish.await.map(drop).map_err(|fault| Fault::Failed(format!("{fault}\n  hint: it may be half published, so run the same write again to complete it")))
    }

    /// Carries out the journal, and returns whether there was one. Every step is idempotent.
    async fn finish_journal(&self) -> Result<bool, Fault> {
        let (folder, store, key) =
            (&self.folder, &self.folder.remote.store, self.folder.journal()?);
        let journal =
            match folder.remote.send(|| async { store.get(&key).await?.bytes().await }).await {
                Err(StoreError::NotFound { .. }) => return Ok(false),
                bytes => bytes.map_err(explain)?,
            };
        let journal: Journal = serde_json::from_slice(&journal)
            .map_err(|error| Fault::Failed(format!("{key} is damaged: {error}")))?;
        let copy = async |path: String| {
            let (from, to) = (folder.key(&format!("{}/{path}", journal.from))?, folder.key(&path)?);
            folder.remote.send(|| store.copy(&from, &to)).await.map_err(explain)
        };
        stream::iter(journal.new.clone())
            .map(copy)
            .buffer_unordered(32)
            .try_collect::<()>()
            .await?;
        if let Some(lease) = &self.lease {
            lease.confirm().await?;
        }
        folder.delete(&journal.old).await?;
        folder.remote.send(|| store.delete(&key)).await.map_err(explain)?;
        Ok(true)
    }
}

impl Drop for Claim {
    /// Removes staging unless a journal still needs it. The next writer removes any leftovers.
    fn drop(&mut self) {
        let (Some(lease), folder, own) =
            (self.lease.take(), self.folder.clone(), format!("{STAGING}/"))
        else {
            return;
        };
        let clear = async move {
            lease.confirm().await?;
            let paths = folder.list().await?;
            if !paths.iter().any(|path| path.starts_with(PUBLISHING)) {
                folder.delete(paths.iter().filter(|path| path.starts_with(&own))).await?;
            }
            lease.release().await
        };
        crate::storage::finish_in_background(clear);
    }
}

impl RemoteFolder {
    fn key(&self, path: &str) -> Result<Path, Fault> {
        Path::parse(format!("{}/{path}", self.prefix)).map_err(explain)
    }

    fn journal(&self) -> Result<Path, Fault> {
        self.key(&format!("{PUBLISHING}/journal.json"))
    }

    /// The paths below the prefix, except for the empty objects that mark folders.
    async fn list(&self) -> Result<Vec<String>, Fault> {
        let objects = self.remote.list(self.prefix.clone()).await.map_err(explain)?;
        let below = |key: &Path| {
            Some(itertools::Itertools::join(
                &mut key.prefix_match(&self.prefix)?.map(|part| part.as_ref().to_owned()),
                "/",
            ))
        };
        let is_folder = |path: &str| {
            path.rsplit('/').next().is_none_or(|name| name.is_empty() || name.contains('='))
        };
        Ok(objects
            .iter()
            .filter_map(|object| {
                below(&object.location).filter(|path| object.size > 0 || !is_folder(path))
            })
            .collect())
    }

    async fn delete(&self, paths: impl IntoIterator<Item = &String>) -> Result<(), Fault> {
        let keys = paths.into_iter().map(|path| self.key(path)).collect::<Result<Vec<_>, _>>()?;
        let delete = || {
            let outcomes =
                self.remote.store.delete_stream(stream::iter(keys.clone()).map(Ok).boxed());
            outcomes
                .filter(|outcome| {
                    std::future::ready(!matches!(outcome, Err(StoreError::NotFound { .. })))
                })
                .try_for_each(|_| async { Ok(()) })
        };
        self.remote.send(delete).await.map_err(explain)
    }

    async fn upload(&self, from: PathBuf, to: Path) -> Result<(), Fault> {
        let file = crate::storage::LocalFile::open(&from)?;
        let (size, store) = (file.stamp.size, &self.remote.store);
        if size <= PART as u64 {
            let bytes = file.read(0..size)?;
            return self
                .remote
                .send(|| store.put(&to, bytes.clone().into()))
                .await
                .map(drop)
                .map_err(explain);
        }
        // S3 takes at most 10,000 parts.
        let part = PART.max(size.div_ceil(10_000) as usize);
        let mut upload = WriteMultipart::new_with_chunk_size(
            store.put_multipart(&to).await.map_err(explain)?,
            part,
        );
        for start in (0..size).step_by(part) {
            match upload
                .wait_for_capacity(2)
                .await
                .map_err(explain)
                .and_then(|()| file.read(start..size.min(start + part as u64)))
            {
                Ok(bytes) => upload.put(bytes),
                Err(fault) => return upload.abort().await.map_err(explain).and(Err(fault)),
            }
        }
        upload.finish().await.map(drop).map_err(explain)
    }
}
