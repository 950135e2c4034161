//! A scan's share of the memory pool.

use std::sync::Arc;

use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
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
            limit,
            batch_bytes: share.clamp(
                *BATCH_BYTES.start(),
                (columns as u64 * COLUMN_BYTES).max(*BATCH_BYTES.end()),
            ),
        }
    }

    pub fn reservation(&self, name: &str) -> MemoryReservation {
        MemoryConsumer::new(name).register(&self.pool)
    }

    /// Grows `reservation` to `bytes` that the work cannot do without.
    ///
    /// Sorts and aggregations take all that is free, and give it back only when they are refused
    /// more. So this succeeds even in a full pool, and makes them spill sooner. It fails past the
    /// limit itself.
    pub fn require(&self, reservation: &MemoryReservation, bytes: u64) -> Result<()> {
        if bytes > self.limit {
            return Err(Error::OutOfMemory);
        } else if bytes as usize > reservation.size() {
            reservation.resize(bytes as usize);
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
