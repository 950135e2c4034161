//! Runs units: in place when their turn comes, or ahead of it to hide latency or to keep order.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::plan::Plan;
use super::read;
use super::units::Unit;
use crate::error::Result;

/// The stored bytes of the units that may run ahead, all together.
const AHEAD_BYTES: u64 = 192 << 20;
/// The decoded kilobytes that a unit may have waiting, when it runs ahead.
const WAITING_KILOBYTES: u32 = 16 << 10;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Where a unit puts its batches. It waits while too many have not been taken.
pub(super) struct Outlet {
    sender: UnboundedSender<(RecordBatch, Option<OwnedSemaphorePermit>)>,
    room: Arc<Semaphore>,
    capacity: u32,
}

impl Outlet {
    pub async fn send(&self, batch: RecordBatch) {
        let bytes = if self.capacity > 1 { batch.get_array_memory_size() as u64 } else { 0 };
        let permit = Arc::clone(&self.room)
            .acquire_many_owned((bytes >> 10).clamp(1, self.capacity.into()) as u32)
            .await;
        // If nobody listens any more, this future is about to be dropped.
        _ = self.sender.unbounded_send((batch, permit.ok()));
        // Waiting until the batch is taken keeps it in the CPU's cache, and lets it tighten a top-k.
        drop(self.room.acquire().await);
    }
}

pub(super) struct Schedule {
    plan: Arc<Plan>,
    units: Arc<[Unit]>,
    /// The unit for each turn.
    order: Vec<usize>,
    /// How many turns may be started before they come.
    ahead: usize,
    turns: Mutex<Vec<Turn>>,
}

enum Turn {
    Waiting,
    Started(Batches),
    Taken,
}

impl Schedule {
    pub fn new(plan: Arc<Plan>, units: Arc<[Unit]>, order: Vec<usize>, ahead: usize) -> Self {
        let turns = Mutex::new(order.iter().map(|_| Turn::Waiting).collect());
        Self { plan, units, order, ahead, turns }
    }

    /// The batches of one turn.
    pub fn take(&self, turn: usize) -> Batches {
        let mut turns = self.turns.lock();
        let own = match std::mem::replace(&mut turns[turn], Turn::Taken) {
            Turn::Started(batches) => batches,
            Turn::Waiting | Turn::Taken => self.start(turn, self.ahead > 0),
        };
        let mut bytes = 0;
        for (next, state) in turns.iter_mut().enumerate().skip(turn + 1).take(self.ahead) {
            bytes += self.units[self.order[next]].bytes;
            if bytes > AHEAD_BYTES && next > turn + 1 {
                break;
            } else if let Turn::Waiting = state {
                *state = Turn::Started(self.start(next, true));
            }
        }
        own
    }

    fn start(&self, turn: usize, is_ahead: bool) -> Batches {
        let (plan, units, unit) =
            (Arc::clone(&self.plan), Arc::clone(&self.units), self.order[turn]);
        let (sender, receiver) = unbounded();
        let capacity = if is_ahead { WAITING_KILOBYTES } else { 1 };
        let outlet = Outlet { sender, room: Arc::new(Semaphore::new(capacity as usize)), capacity };
        let work = async move { read::unit(&plan, &units[unit], &outlet).await };
        let work = if is_ahead { in_task(work) } else { work.boxed() };
        let failure =
            work.into_stream().filter_map(|outcome| std::future::ready(outcome.err().map(Err)));
        let batches = receiver.map(|(batch, _room)| Ok(batch));
        // Batches come first, so that the rows before a failure are the same in every run.
        stream::select_with_strategy(batches, failure, |(): &mut ()| stream::PollNext::Left).boxed()
    }
}

/// Starts `work` on any thread. Dropping the result stops it.
pub(super) fn in_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> futures::future::BoxFuture<'static, Result<T>> {
    SpawnedTask::spawn(work)
        .join_unwind()
        .map(|done| done.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?)
        .boxed()
}
