//! Runs units: in place when their turn comes, or ahead of it to hide latency or to keep order.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;

use crate::error::Result;
use crate::exec::in_task;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::units::Unit;
use crate::scan::read;
use crate::scan::read::sender::BatchSender;

/// The stored bytes of the units that may run ahead, all together.
const AHEAD_BYTES: u64 = 192 << 20;

type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(crate) struct Schedule {
    plan: Arc<ScanPlan>,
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
    pub fn new(plan: Arc<ScanPlan>, units: Arc<[Unit]>, order: Vec<usize>, ahead: usize) -> Self {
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
        let (mut bytes, budget) = (0, &self.plan.budget);
        let most_bytes = AHEAD_BYTES.min(budget.limit / 4);
        for (next, state) in turns.iter_mut().enumerate().skip(turn + 1).take(self.ahead) {
            bytes += self.units[self.order[next]].bytes;
            let waiting = (next - turn) as u64 * budget.batch_bytes;
            if (bytes > most_bytes || waiting > budget.limit / 4) && next > turn + 1 {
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
        let (sender, batches) = BatchSender::new(&plan.budget, is_ahead);
        let work = async move {
            // A remote unit's bytes are fetched before they are decoded.
            let fetched = if plan.input.inventory.is_remote() { units[unit].bytes } else { 0 };
            sender.reserve(fetched.min(plan.budget.limit / 4))?;
            read::unit(&plan, &units[unit], &sender).await
        };
        let work = if is_ahead { in_task(work) } else { work.boxed() };
        let failure =
            work.into_stream().filter_map(|outcome| std::future::ready(outcome.err().map(Err)));
        let batches = batches.map(Ok);
        // Batches come first, so that the rows before a failure are the same in every run.
        stream::select_with_strategy(batches, failure, |(): &mut ()| stream::PollNext::Left).boxed()
    }
}
