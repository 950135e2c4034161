//! Hands a unit's batches to the stream that DataFusion reads, and counts their memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{Stream, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::batches::{batch_of, shrunk};
use crate::error::Result;
use crate::scan::memory::{MemoryBudget, Reservation};
use crate::scan::plan::has_varying_width;

/// Sending waits while too many batches have not been taken.
pub(crate) struct BatchSender {
    channel: UnboundedSender<(RecordBatch, Option<OwnedSemaphorePermit>)>,
    /// One permit for each kilobyte that may wait.
    room: Arc<Semaphore>,
    capacity: u32,
    batch_bytes: u64,
    reservation: Reservation,
}

impl BatchSender {
    /// A unit that runs ahead of its turn may queue batches; others wait until each is taken.
    pub fn new(
        budget: &MemoryBudget,
        is_ahead: bool,
    ) -> (Self, impl Stream<Item = RecordBatch> + use<>) {
        let (channel, receiver) = unbounded();
        let capacity = if is_ahead { (budget.batch_bytes >> 10) as u32 } else { 1 };
        let sender = Self {
            channel,
            room: Arc::new(Semaphore::new(capacity as usize)),
            capacity,
            batch_bytes: budget.batch_bytes,
            reservation: budget.reservation("marquetry scan"),
        };
        (sender, receiver.map(|(batch, _room)| batch))
    }

    /// Counts at least `bytes` against the memory limit until the unit ends.
    pub fn reserve(&self, bytes: u64) -> Result<()> {
        self.reservation.grow_to(bytes)
    }

    pub async fn send(&self, mut batch: RecordBatch) -> Result<()> {
        // Text is a view of its page, so this counts the pages being decoded too.
        let mut bytes = buffer_bytes(&batch);
        self.reserve(bytes)?;
        if bytes > 2 * self.batch_bytes {
            // A decoder still holds its page while it decompresses the next.
            let views = batch.columns().iter().filter(|array| has_varying_width(array.data_type()));
            let pages =
                views.filter_map(|array| array.to_data().buffers().iter().map(Buffer::len).max());
            self.reserve(2 * pages.max().unwrap_or(0) as u64)?;
            // Operators that keep the batch would keep, and be charged for, the whole of each page.
            let columns = batch.columns().iter().cloned().map(shrunk).collect();
            batch = batch_of(batch.schema_ref(), columns, batch.num_rows())?;
            bytes = buffer_bytes(&batch);
        }
        let kilobytes = (bytes >> 10).clamp(1, self.capacity.into()) as u32;
        let permit = Arc::clone(&self.room).acquire_many_owned(kilobytes).await;
        // If nobody listens any more, this future is about to be dropped.
        _ = self.channel.unbounded_send((batch, permit.ok()));
        // Waiting until the batch is taken keeps it in the CPU cache, and lets it tighten a top-k.
        drop(self.room.acquire().await);
        Ok(())
    }
}

/// Absent columns share one array of NULLs, which is left out so that it does not count many times.
fn buffer_bytes(batch: &RecordBatch) -> u64 {
    let stored = batch.columns().iter().filter(|array| array.null_count() < array.len());
    stored.map(|array| array.get_buffer_memory_size() as u64).sum()
}
