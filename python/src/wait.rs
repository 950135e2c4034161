//! Work runs on threads of its own, while the caller waits without the GIL and hears Ctrl-C.

use std::ffi::CString;
use std::sync::LazyLock;
use std::time::Duration;

use datafusion::common::runtime::SpawnedTask;
use marquetry::{Notices, Resources};
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::{Error, Notice, raise};

const SIGNAL_CHECKS: Duration = Duration::from_millis(50);

/// The threads, and the process that has them.
static THREADS: LazyLock<(marquetry::Result<Runtime>, u32)> =
    LazyLock::new(|| (Resources::default().start_threads(), std::process::id()));

pub fn runtime() -> PyResult<&'static Runtime> {
    match &*THREADS {
        (runtime, process) if *process == std::process::id() => {
            runtime.as_ref().map_err(|error| raise(error.clone()))
        }
        _ => Err(Error::new_err(
            "this process was forked from one that had used marquetry, and lacks its threads\n  \
             hint: start processes with multiprocessing.get_context('spawn')",
        )),
    }
}

/// Dropping the task stops it.
pub fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> PyResult<SpawnedTask<T>> {
    let _inside = runtime()?.enter();
    Ok(SpawnedTask::spawn(work))
}

pub fn wait<T: Send>(py: Python<'_>, outcome: impl Future<Output = T> + Send) -> PyResult<T> {
    // A runtime of this thread's own keeps time however busy the others are.
    let clock = Builder::new_current_thread().enable_time().build()?;
    let mut outcome = std::pin::pin!(runtime().map(|_| outcome)?);
    loop {
        let a_while = async { tokio::time::timeout(SIGNAL_CHECKS, &mut outcome).await };
        match py.detach(|| clock.block_on(a_while)) {
            Ok(outcome) => return Ok(outcome),
            Err(_) => py.check_signals()?,
        }
    }
}

pub fn run<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = marquetry::Result<T>> + Send + 'static,
) -> PyResult<T> {
    wait(py, spawn(work)?.join())?.map_err(|_| bug())?.map_err(raise)
}

/// A task panicked, and the panic's message has been printed.
pub fn bug() -> PyErr {
    Error::new_err("the work ended unexpectedly, which is a bug in marquetry")
}

/// Empties `inbox` into warnings, which point at the package's caller.
pub fn warn(py: Python<'_>, inbox: &Notices) -> PyResult<()> {
    inbox.take().iter().try_for_each(|notice| {
        let text = CString::new(notice.to_string().replace('\0', "\\0"))?;
        let level = py.import("marquetry")?.call_method0("_stack_level")?.extract()?;
        PyErr::warn(py, &py.get_type::<Notice>(), &text, level)
    })
}
