//! A scan's share of the memory pool.

use std::sync::Arc;

use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

use crate::error::{Error, Result};

/// What a batch may take in memory, unless one row takes more.
const BATCH_BYTES: std::ops::RangeInclusive<u64> = 1 << 20..=16 << 20;
/// An array costs microseconds whatever its length, so very wide batches may take this per column.
const COLUMN_BYTES: u64 = 2 << 10;
/// Each thread's operators hold several batches that the pool does not count.
const BATCHES_PER_THREAD: u64 = 32;

#[derive(Debug, Clone)]
pub(crate) struct MemoryBudget {
    pool: Arc<dyn MemoryPool>,
    /// Counts only this budget's reservations.
    required: Arc<dyn MemoryPool>,
    pub limit: u64,
    /// The size that batches aim at.
    pub batch_bytes: u64,
}

impl MemoryBudget {
    pub fn new(pool: &Arc<dyn MemoryPool>, threads: usize) -> Self {
        Self::for_columns(pool, threads, 1)
    }

    pub fn for_columns(pool: &Arc<dyn MemoryPool>, threads: usize, columns: usize) -> Self {
        let limit = match pool.memory_limit() {
            MemoryLimit::Finite(bytes) => bytes as u64,
            MemoryLimit::Infinite | MemoryLimit::Unknown => u64::MAX,
        };
        let share = limit / (threads.max(1) as u64 * BATCHES_PER_THREAD);
        Self {
            pool: Arc::clone(pool),
            required: Arc::new(GreedyMemoryPool::new(limit as usize)),
            limit,
            batch_bytes: share.clamp(
                *BATCH_BYTES.start(),
                (columns as u64 * COLUMN_BYTES).max(*BATCH_BYTES.end()),
            ),
        }
    }

    pub fn reservation(&self, name: &str) -> Reservation {
        let register = |pool| MemoryConsumer::new(name).register(pool);
        Reservation { shared: register(&self.pool), required: register(&self.required) }
    }
}

/// Memory that some work cannot do without.
pub(crate) struct Reservation {
    shared: MemoryReservation,
    required: MemoryReservation,
}

impl Reservation {
    /// Sorts and aggregations take all that is free, and give it back only when they are refused more.
    /// So this succeeds even in a full pool, and makes them spill sooner. It fails once the
    /// reservations of one budget pass the limit by themselves.
    pub fn grow_to(&self, bytes: u64) -> Result<()> {
        if bytes as usize > self.shared.size() {
            self.required.try_resize(bytes as usize).map_err(|_| Error::OutOfMemory)?;
            self.shared.resize(bytes as usize);
        }
        Ok(())
    }
}

/// No limit, for reading statistics.
impl Default for MemoryBudget {
    fn default() -> Self {
        Self::new(
            &(Arc::new(datafusion::execution::memory_pool::UnboundedMemoryPool::default()) as _),
            1,
        )
    }
}
