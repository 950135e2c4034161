//! Reads one run: the filter's slots first, and the other slots only for rows that pass.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, NullArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, concat};
use itertools::Itertools;
use parquet::arrow::arrow_reader::{RowSelection, RowSelector};

use crate::batches::shrunk;
use crate::error::Result;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::dictionary::decoded;
use crate::scan::plan::filter::FilterCache;
use crate::scan::read::columns::SlotReader;
use crate::scan::read::sender::BatchSender;
use crate::scan::row_group::RowGroupRead;

/// Where at least one row in this many passes, decoding all rows beats skipping some.
const DENSE: usize = 16;

struct Run<'a> {
    plan: &'a ScanPlan,
    row_groups: Arc<[RowGroupRead]>,
    /// How many rows page pruning left. Row numbers in the run count only these rows.
    rows: usize,
    batch_rows: usize,
    late_slots: Range<usize>,
    sender: &'a BatchSender,
}

/// Rows that passed the filter, and whose other slots are still to be read.
struct Waiting {
    /// One bit per row, counted from the start of the run.
    passed: BooleanBufferBuilder,
    early: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: u64,
}

impl Waiting {
    fn new() -> Self {
        Self { passed: BooleanBufferBuilder::new(0), early: Vec::new(), rows: 0, bytes: 0 }
    }
}

pub(crate) async fn read(
    plan: &ScanPlan,
    row_groups: Arc<[RowGroupRead]>,
    batch_rows: usize,
    sender: &BatchSender,
) -> Result<()> {
    let rows = row_groups.iter().map(RowGroupRead::rows).sum();
    let run = Run {
        plan,
        row_groups,
        rows,
        batch_rows,
        late_slots: plan.passed_on.len()..plan.slots.len(),
        sender,
    };
    let mut early = run.open(0..run.late_slots.start, None).await?;
    // While most rows pass, the other slots are decoded in step. That happens once, as starting a
    // decoder in the middle of a chunk decodes its dictionary again.
    let (mut in_step, mut was_in_step) = (None, false);
    let mut waiting = Waiting::new();
    let mut cache = FilterCache::default();

    for start in (0..rows).step_by(batch_rows) {
        tokio::task::consume_budget().await;
        let length = batch_rows.min(rows - start);
        let arrays = early.next()?;
        let passed = plan.filter.test(&arrays, length, &mut cache)?;
        let passed = passed.unwrap_or_else(|| BooleanBuffer::new_set(length));
        let count = passed.count_set_bits();
        let is_dense = count * DENSE >= length || (count > 0 && run.row_groups.len() > 1);
        let arrays = arrays.into_iter().zip(&plan.passed_on);
        let mut arrays = arrays
            .map(|(array, kept)| if *kept { array } else { Arc::new(NullArray::new(length)) as _ })
            .collect_vec();

        if is_dense && !was_in_step && waiting.rows == 0 {
            let rest = (start > 0)
                .then(|| vec![RowSelector::skip(start), RowSelector::select(rows - start)].into());
            (in_step, was_in_step) = (Some(run.open(run.late_slots.clone(), rest).await?), true);
        }
        if let Some(late) = in_step.as_mut().filter(|_| is_dense) {
            arrays.extend(late.next()?);
            sender.send(plan.project(keep(arrays, &passed, count)?, count)?).await?;
            continue;
        }
        in_step = None;
        if count > 0 {
            let kept = keep(arrays, &passed, count)?;
            let kept = kept.iter().zip(&plan.slots);
            let kept = kept.map(|(array, slot)| decoded(array, &slot.data_type).map(shrunk));
            let kept: Vec<_> = kept.try_collect()?;
            waiting.passed.append_n(start - waiting.passed.len(), false);
            waiting.passed.append_buffer(&passed);
            waiting.rows += count;
            waiting.bytes +=
                kept.iter().map(|array| array.get_buffer_memory_size() as u64).sum::<u64>();
            waiting.early.push(kept);
        }
        if waiting.bytes > plan.budget.batch_bytes {
            run.finish(std::mem::replace(&mut waiting, Waiting::new())).await?;
        }
    }
    run.finish(waiting).await
}

impl<'a> Run<'a> {
    /// A reader of `slots` for the `wanted` rows of the run, or for all its rows.
    async fn open(
        &self,
        slots: Range<usize>,
        wanted: Option<RowSelection>,
    ) -> Result<SlotReader<'a>> {
        let selection = match (&self.row_groups[0].selection, wanted) {
            (Some(pages), Some(wanted)) => Some(pages.and_then(&wanted)),
            (pages, wanted) => wanted.or_else(|| pages.clone()),
        };
        SlotReader::open(self.plan, &self.row_groups, slots, selection, self.batch_rows).await
    }

    async fn finish(&self, mut waiting: Waiting) -> Result<()> {
        if waiting.rows == 0 {
            return Ok(());
        }
        let joined = |slot: usize| {
            concat(&waiting.early.iter().map(|arrays| arrays[slot].as_ref()).collect_vec())
        };
        let mut early: Vec<_> = (0..self.late_slots.start).map(joined).try_collect()?;
        let (mut late, mut rows) = (None, waiting.rows);
        if !self.late_slots.is_empty() {
            let selection = |rows| RowSelection::from_filters(&[BooleanArray::new(rows, None)]);
            waiting.passed.append_n(self.rows - waiting.passed.len(), false);
            let mut wanted = selection(waiting.passed.finish());
            if let Some(best) = self.plan.best_of(&early, rows) {
                rows = best.count_set_bits();
                early = keep(early, &best, rows)?;
                wanted = wanted.and_then(&selection(best));
            }
            late = Some(self.open(self.late_slots.clone(), Some(wanted)).await?);
        }
        for start in (0..rows).step_by(self.batch_rows) {
            let length = self.batch_rows.min(rows - start);
            let mut arrays = early.iter().map(|array| array.slice(start, length)).collect_vec();
            arrays.extend(
                late.as_mut().map(SlotReader::next).transpose()?.into_iter().flatten().map(shrunk),
            );
            self.sender.send(self.plan.project(arrays, length)?).await?;
        }
        Ok(())
    }
}

/// The `count` rows of `arrays` that `passed`.
fn keep(arrays: Vec<ArrayRef>, passed: &BooleanBuffer, count: usize) -> Result<Vec<ArrayRef>> {
    if count == passed.len() {
        return Ok(arrays);
    }
    // Arrow would take the slow, general way to filter an array of the null type.
    let is_unread = |array: &&ArrayRef| array.data_type().is_null();
    let read = arrays.len() - arrays.iter().filter(is_unread).count();
    let filter = FilterBuilder::new(&BooleanArray::new(passed.clone(), None));
    let filter = if read > 1 { filter.optimize() } else { filter }.build();
    let kept = |array: &ArrayRef| match is_unread(&array) {
        true => Ok(Arc::new(NullArray::new(count)) as _),
        false => filter.filter(array),
    };
    Ok(arrays.iter().map(kept).try_collect()?)
}
