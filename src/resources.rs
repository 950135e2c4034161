//! The threads and memory that statements may use.

use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::{FairSpillPool, TrackConsumersPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};
use crate::optimizer::Rules;
use crate::storage::SpillSpace;

/// Deeply nested columns and long expressions are handled by recursion.
const STACK_BYTES: usize = 32 << 20;
/// Up to a quarter of the memory limit is left for what the pool does not count: the program, and the
/// batches between operators.
const MOST_UNCOUNTED: usize = 128 << 20;

/// What statements may use of the machine.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Resources {
    /// How many parts a statement runs in at once. By default, one for each core.
    pub threads: Option<NonZeroUsize>,
    /// The bytes that a statement may use. Past them, sorts and aggregations spill to disk, and a
    /// hash join fails. By default, 70% of the machine's or container's memory.
    pub memory_limit: Option<u64>,
}

impl Resources {
    /// Sets the memory limit from text such as `500MB`.
    pub fn set_memory_limit(&mut self, size: &str) -> Result<()> {
        let bytes = crate::text::parse_size(size).map_err(|why| Error::option("memory_limit", why));
        self.memory_limit = Some(bytes?);
        Ok(())
    }

    /// Starts the threads for a whole process, with stacks for the deepest nesting that a file may
    /// have: a runtime to run statements on, and rayon's global pool, which must not exist yet.
    pub fn start_threads(&self) -> Result<Runtime> {
        computing_threads(self.start_pool()?)
    }

    /// Starts rayon's global pool, and gives its size.
    pub(crate) fn start_pool(&self) -> Result<usize> {
        let threads = self.threads.or_else(|| std::thread::available_parallelism().ok());
        let threads = threads.map_or(1, NonZeroUsize::get);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
        pool.build_global().map(|()| threads).map_err(|error| not_started(threads, &error))
    }

    /// A new context within these limits, with the configuration of [`Session::config`](crate::Session::config).
    pub fn context(&self) -> Result<SessionContext> {
        let limit = self.memory_limit.unwrap_or_else(default_memory_limit) as usize;
        let counted = limit - (limit / 4).min(MOST_UNCOUNTED);
        let pool = TrackConsumersPool::new(FairSpillPool::new(counted), NonZeroUsize::MIN);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(pool))
            .with_disk_manager_builder(
                DiskManagerBuilder::default()
                    .with_temp_file_factory(Arc::new(SpillSpace::default())),
            )
            .build_arc()?;
        let mut config = session_config();
        if let Some(threads) = self.threads {
            config = config.with_target_partitions(threads.get());
        }
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            .with_default_features();
        Ok(SessionContext::new_with_state(Rules::add_to(state).build()))
    }
}

pub(crate) fn session_config() -> SessionConfig {
    // Larger batches than DataFusion's own spread the cost of each over more rows.
    let config = SessionConfig::new().with_information_schema(true).with_batch_size(16 << 10);
    // Enough for a path into a struct that is nested as deep as a file may be.
    config.set_usize("datafusion.sql_parser.recursion_limit", 200)
}

pub(crate) fn computing_threads(threads: usize) -> Result<Runtime> {
    let mut runtime = Builder::new_multi_thread();
    let runtime = runtime.worker_threads(threads).thread_stack_size(STACK_BYTES).enable_time();
    runtime.build().map_err(|error| not_started(threads, &error))
}

fn not_started(threads: usize, error: &dyn std::error::Error) -> Error {
    Error::statement(format!("cannot start {threads} threads: {error}"))
}

/// The rest is for footers and the system.
fn default_memory_limit() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let of_container = (system.total_memory() > 0)
        .then(|| system.cgroup_limits())
        .flatten()
        .map(|limits| limits.total_memory);
    of_container
        .into_iter()
        .chain([system.total_memory()])
        .filter(|bytes| *bytes > 0)
        .min()
        .map_or(u64::MAX >> 1, |bytes| bytes / 10 * 7)
}
