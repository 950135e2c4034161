//! Reads one unit: rules out what it can, cheapest test first, and cuts the rest into runs.

pub(crate) mod columns;
mod long;
mod run;
pub(crate) mod schedule;
mod sender;

use std::sync::atomic::Ordering::Relaxed;

use crate::error::Result;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::units::Unit;
use crate::scan::prune::{keep_by_bounds, keep_by_indexes};
use crate::scan::read::sender::BatchSender;
use crate::scan::row_group::{self, RowGroupRead, for_each_file};

pub(crate) async fn unit(plan: &ScanPlan, unit: &Unit, sender: &BatchSender) -> Result<()> {
    let mut row_groups: Vec<_> = unit.row_groups.iter().copied().map(RowGroupRead::new).collect();
    plan.keep_by_path(&mut row_groups, |row_group| row_group.meta.file)?;
    let filter = plan.filter.current()?;
    let pruner = filter.pruner();
    // Paths and absent columns may rule a file out before it is opened.
    let is_absent = |slot: &usize| {
        row_groups.iter().any(|row_group| plan.layout(row_group.meta.file).find(*slot).is_none())
    };
    if let Some(pruner) = pruner.filter(|pruner| pruner.slots.iter().any(is_absent)) {
        keep_by_bounds(plan, pruner, &mut row_groups);
    }
    for_each_file(plan, &mut row_groups, |row_groups| row_group::narrow(plan, row_groups, true))
        .await?;
    if let Some(pruner) = pruner {
        keep_by_bounds(plan, pruner, &mut row_groups);
        for_each_file(plan, &mut row_groups, |row_groups| {
            keep_by_indexes(plan, pruner, row_groups)
        })
        .await?;
        row_groups.retain(|row_group| row_group.rows() > 0);
    }

    let mut row_groups = row_groups.into_iter().peekable();
    while let Some(first) = row_groups.next() {
        let (mut rows, mut bytes) = (first.meta.rows, first.decoded_bytes(plan));
        let mut run = vec![first];
        while let Some(next) =
            row_groups.peek().filter(|next| next.selection.is_none() && run[0].selection.is_none())
        {
            let more = (rows + next.meta.rows, bytes.saturating_add(next.decoded_bytes(plan)));
            if more.0 > plan.batch_rows as u64 || more.1 > plan.budget.batch_bytes {
                break;
            }
            (rows, bytes) = more;
            run.extend(row_groups.next());
        }
        if run.len() > 1 {
            for_each_file(plan, &mut run, |row_groups| row_group::load(plan, row_groups)).await?;
        }
        plan.metrics.count_read(run.iter().map(|row_group| row_group.meta));
        let fitting =
            u128::from(rows) * u128::from(plan.budget.batch_bytes) / u128::from(bytes.max(1));
        let batch_rows = fitting.clamp(1, plan.batch_rows as u128) as usize;
        // The operator above may gather a whole batch of these rows, however few are sent at once.
        sender.reserve(bytes / rows.max(1) * plan.gathered_rows)?;
        match &plan.long {
            Some(shape) => long::read(plan, shape, run.into(), batch_rows, sender).await?,
            None => run::read(plan, run.into(), batch_rows, sender).await?,
        }
    }
    plan.input.progress.rows_done.fetch_add(unit.rows, Relaxed);
    Ok(())
}
