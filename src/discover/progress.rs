//! How far the work has come, and a way to stop it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use futures::channel::oneshot;

use crate::error::{Error, Result};

/// Running totals for a progress bar. They only grow, so compare them with an earlier reading.
#[derive(Debug, Default)]
pub struct Progress {
    pub(crate) files_found: AtomicU64,
    pub(crate) files_seen: AtomicU64,
    pub(crate) rows_planned: AtomicU64,
    pub(crate) rows_done: AtomicU64,
}

impl Progress {
    /// How many files have been looked at, and how many have been found.
    pub fn files(&self) -> (u64, u64) {
        (self.files_seen.load(Relaxed), self.files_found.load(Relaxed))
    }

    /// How many rows have been read or skipped, and how many there are in the scans begun.
    pub fn rows(&self) -> (u64, u64) {
        (self.rows_done.load(Relaxed), self.rows_planned.load(Relaxed))
    }

    pub(crate) fn begin(self: &Arc<Self>) -> DiscoveryGuard {
        DiscoveryGuard(Discovery { progress: Arc::clone(self), cancelled: Arc::default() })
    }
}

/// One discovery, as its threads see it.
#[derive(Clone)]
pub(crate) struct Discovery {
    progress: Arc<Progress>,
    cancelled: Arc<AtomicBool>,
}

/// Stops the discovery's threads when dropped, as happens when the owning future is dropped.
pub(crate) struct DiscoveryGuard(Discovery);

impl Drop for DiscoveryGuard {
    fn drop(&mut self) {
        self.0.cancelled.store(true, Relaxed);
    }
}

impl Deref for DiscoveryGuard {
    type Target = Discovery;

    fn deref(&self) -> &Discovery {
        &self.0
    }
}

impl Discovery {
    pub fn found(&self, files: usize) {
        self.progress.files_found.fetch_add(files as u64, Relaxed);
    }

    pub fn saw_one(&self) {
        self.progress.files_seen.fetch_add(1, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(stopped()) } else { Ok(()) }
    }

    /// Runs blocking `work` on rayon's threads.
    pub async fn on_all_cores<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Waiting on one of the pool's own threads could leave none to do the work.
        if rayon::current_thread_index().is_some() {
            return work();
        }
        let (sender, receiver) = oneshot::channel();
        rayon::spawn(move || _ = sender.send(work()));
        receiver.await.map_err(|_| stopped())?
    }
}

fn stopped() -> Error {
    Error::location("the location", "the search for files was stopped")
}
