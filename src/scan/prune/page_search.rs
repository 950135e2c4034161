//! Narrows a row group to the pages that hold a value which the filter requires, where statistics
//! could not. A dictionary that lacks the value rules out all the pages that use it.

use std::sync::Arc;

use parquet::arrow::arrow_reader::RowSelection;

use crate::decode::{PageUse, rows_that_may_hold};
use crate::error::Result;
use crate::guard::guard;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::predicate::Pruner;
use crate::scan::prune::literals::as_stored;
use crate::scan::row_group::RowGroupRead;

/// Each value takes a search of its own.
const MOST_VALUES: usize = 4;

pub(crate) async fn select(
    plan: &ScanPlan,
    pruner: &Pruner,
    row_group: &mut RowGroupRead,
) -> Result<()> {
    let rows = row_group.meta.rows as usize;
    // A remote chunk would be fetched twice, and a small one is decoded together with others.
    if plan.input.inventory.files[row_group.meta.file as usize].is_remote()
        || row_group.data.is_some()
    {
        return Ok(());
    }
    let required: Vec<_> =
        pruner.required_values().filter(|(_, values)| values.len() <= MOST_VALUES).collect();
    for (slot, values) in required {
        let question = || {
            let location = plan
                .layout(row_group.meta.file)
                .find(slot)
                .filter(|_| row_group.rows() > rows / 2)?;
            Some((location, plan.read(location).ok()?, as_stored(plan, location, values)?))
        };
        let Some((location, read, values)) = question() else { continue };
        let chunk = &row_group.chunks[location.chunk];
        let open = async { row_group.open(plan).await?.stream([chunk.bytes.clone()]).await };
        let bytes = Arc::new(open.await.map_err(|fault| row_group.failed(plan, fault))?);
        let kept = guard(|| {
            let pages = row_group.pages(
                Some(&bytes),
                location.chunk,
                read,
                0,
                PageUse { is_sparse: false, is_searched: true },
            )?;
            let physical = read.decoding.leaves[0].physical_type();
            rows_that_may_hold(pages, rows, physical, &values, chunk.is_mostly_dictionary)
        });
        bytes.verify().map_err(|fault| row_group.failed(plan, fault))?;
        // Damage is for the decoder to report.
        let Ok(kept) = kept else { continue };
        let kept = RowSelection::from_consecutive_ranges(kept.into_iter(), rows);
        plan.metrics.rows_pruned_by_search.add(row_group.keep_rows(kept));
    }
    Ok(())
}
