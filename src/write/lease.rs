//! A lock in a bucket: an object that its owner rewrites every second, with a conditional put that
//! fails if anyone else has written it. Clocks need not agree.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use object_store::path::Path;
use object_store::{Error as StoreError, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::sync::Mutex;

use super::layout::BUSY;
use crate::storage::{Fault, Remote};

const BEAT: Duration = Duration::from_secs(1);
/// A lock that stays the same for this many beats has lost its owner.
const SILENT_BEATS: u32 = 5;

pub(super) struct Lease {
    held: Arc<LockState>,
    heart: SpawnedTask<()>,
}

struct LockState {
    remote: Arc<Remote>,
    key: Path,
    id: String,
    /// How many times the lock was written, and its latest version.
    state: Mutex<(u64, Option<UpdateVersion>)>,
}

impl LockState {
    /// Fails with [`BUSY`] if another writer has the lock.
    async fn renew(&self) -> Result<(), Fault> {
        let mut state = self.state.lock().await;
        state.0 += 1;
        // The ETag changes only if the contents do.
        let (contents, mode) = (
            format!("{} {}", self.id, state.0),
            state.1.clone().map_or(PutMode::Create, PutMode::Update),
        );
        state.1 =
            Some(match self.remote.store.put_opts(&self.key, contents.into(), mode.into()).await {
                Ok(put) => put.into(),
                // A write whose reply was lost has changed the lock too.
                Err(StoreError::AlreadyExists { .. } | StoreError::Precondition { .. }) => {
                    match self.look().await? {
                        Some((version, contents)) if contents.starts_with(self.id.as_bytes()) => {
                            version
                        }
                        _ => return Err(Fault::Failed(BUSY.to_owned())),
                    }
                }
                Err(error) => return Err(Remote::explain(&error)),
            });
        Ok(())
    }

    async fn look(&self) -> Result<Option<(UpdateVersion, bytes::Bytes)>, Fault> {
        let read = async || {
            let found = self.remote.store.get(&self.key).await?;
            let version = UpdateVersion {
                e_tag: found.meta.e_tag.clone(),
                version: found.meta.version.clone(),
            };
            Ok((version, found.bytes().await?))
        };
        match self.remote.send(read).await {
            Err(StoreError::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|error| Remote::explain(&error)),
        }
    }
}

impl Lease {
    pub async fn take(remote: Arc<Remote>, key: Path, id: String) -> Result<Self, Fault> {
        let held = Arc::new(LockState { remote, key, id, state: Mutex::new((0, None)) });
        let first = held.look().await?;
        for _ in first.iter().flat_map(|_| 0..SILENT_BEATS) {
            tokio::time::sleep(BEAT).await;
            if held.look().await? != first {
                return Err(Fault::Failed(BUSY.to_owned()));
            }
        }
        held.state.lock().await.1 = first.map(|(version, _)| version);
        held.renew().await?;
        let beating = Arc::clone(&held);
        let heart = SpawnedTask::spawn(async move {
            loop {
                tokio::time::sleep(BEAT).await;
                // A lost lock is detected by the next `confirm`.
                _ = beating.renew().await;
            }
        });
        Ok(Self { held, heart })
    }

    /// Fails unless the lock is still this writer's.
    pub async fn confirm(&self) -> Result<(), Fault> {
        self.held.renew().await
    }

    pub async fn release(self) -> Result<(), Fault> {
        self.confirm().await?;
        // Holding the state's mutex ensures that no heartbeat in flight recreates the lock.
        let _quiet = self.held.state.lock().await;
        drop(self.heart);
        self.held.remote.store.delete(&self.held.key).await.map_err(|error| Remote::explain(&error))
    }
}
