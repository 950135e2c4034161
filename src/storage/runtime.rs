//! The threads that network I/O runs on, and how to wait for them.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use datafusion::common::runtime::SpawnedTask;
use futures::task::ArcWake;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use super::Fault;

/// Network I/O has threads of its own, so that it goes on while the query's threads compute, and
/// so that synchronous planners can wait for it.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("marquetry-io")
        .enable_all()
        .build()
});

/// Starts `work` on the I/O threads. Dropping the result cancels it.
pub(crate) fn spawn<T, W>(work: W) -> impl Future<Output = Result<T, Fault>> + Send + use<T, W>
where
    T: Send + 'static,
    W: Future<Output = Result<T, Fault>> + Send + 'static,
{
    let task = RUNTIME.as_ref().map(|runtime| {
        let _inside = runtime.enter();
        SpawnedTask::spawn(work)
    });
    async move {
        let failed = |error: &dyn std::error::Error| Fault::Failed(error.to_string());
        task.map_err(|error| failed(error))?.join_unwind().await.map_err(|error| failed(&error))?
    }
}

/// Clean-ups that are still running.
static BACKGROUND: Mutex<Vec<tokio::task::JoinHandle<()>>> = Mutex::new(Vec::new());

/// Runs a clean-up that nobody awaits. If it fails, the next writer removes the leftovers.
pub(crate) fn finish_in_background(work: impl Future<Output = Result<(), Fault>> + Send + 'static) {
    let mut running = BACKGROUND.lock();
    running.retain(|task| !task.is_finished());
    running.extend(RUNTIME.as_ref().ok().map(|runtime| runtime.spawn(async { _ = work.await })));
}

/// Gives clean-ups a few seconds to finish.
pub(crate) async fn wait_for_background() {
    let running = std::mem::take(&mut *BACKGROUND.lock());
    if !running.is_empty() {
        let all = async {
            Ok(tokio::time::timeout(
                std::time::Duration::from_secs(10),
                futures::future::join_all(running),
            )
            .await
            .is_ok())
        };
        _ = spawn(all).await;
    }
}

/// Blocks this thread on work that runs on other threads. Unlike a runtime's own `block_on`, this
/// may be called from inside any runtime.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    // Tasks that `work` starts must not go to the caller's runtime, whose only thread this may be.
    let _inside = RUNTIME.as_ref().ok().map(Runtime::enter);
    let thread = std::thread::current();
    let waker = futures::task::waker(Arc::new(Unpark(thread)));
    // A task that has used up its tokio coop budget would otherwise never see the result.
    let mut work = std::pin::pin!(tokio::task::unconstrained(work));
    loop {
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return result,
            Poll::Pending => std::thread::park(),
        }
    }
}

struct Unpark(std::thread::Thread);

impl ArcWake for Unpark {
    fn wake_by_ref(this: &Arc<Self>) {
        this.0.unpark();
    }
}
