//! Rules out the row groups and pages that cannot hold a row which passes the filter.

mod bloom;
mod literals;
mod page_index;
mod page_search;

use crate::error::Result;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::predicate::Pruner;
use crate::scan::row_group::RowGroupRead;
use crate::scan::statistics::bounds::bounds_in;

/// Keeps the row groups whose statistics allow a match.
pub(crate) fn keep_by_bounds(plan: &ScanPlan, pruner: &Pruner, row_groups: &mut Vec<RowGroupRead>) {
    if row_groups.is_empty() {
        return;
    }
    let keep = pruner.may_match(row_groups.iter().map(|row_group| row_group.meta.rows), |slot| {
        bounds_in(plan, row_groups, slot)
    });
    plan.metrics.pruned_by_statistics.add(keep.iter().filter(|keep| !**keep).count());
    let mut keep = keep.into_iter();
    row_groups.retain(|_| keep.next() != Some(false));
}

/// Narrows each row group to the rows that its bloom filters and pages allow, which may be none.
pub(crate) async fn keep_by_indexes(
    plan: &ScanPlan,
    pruner: &Pruner,
    row_groups: &mut [RowGroupRead],
) -> Result<()> {
    for row_group in row_groups {
        if bloom::may_match(plan, pruner, row_group).await? {
            page_index::select(plan, pruner, row_group).await?;
            page_search::select(plan, pruner, row_group).await?;
        } else {
            plan.metrics.pruned_by_bloom_filter.add(1);
            row_group.selection = Some(Default::default());
        }
    }
    Ok(())
}
