//! Narrows a row group to the pages that hold a value which the filter requires, where statistics
//! could not. A dictionary that lacks the value rules out all the pages that use it.

use std::sync::Arc;

use parquet::arrow::arrow_reader::RowSelection;

use super::literals::as_stored;
use super::piece::Piece;
use super::plan::Plan;
use super::prune::Pruner;
use crate::decode::rows_that_may_hold;
use crate::error::Result;
use crate::guard::guard;

/// Each value takes a search of its own.
const MOST_VALUES: usize = 4;

pub(super) async fn select(plan: &Plan, pruner: &Pruner, piece: &mut Piece) -> Result<()> {
    let rows = piece.group.rows as usize;
    // A remote chunk would be fetched twice, and a small one is decoded together with others.
    if plan.snapshot.inventory.files[piece.group.file as usize].is_remote() || piece.data.is_some()
    {
        return Ok(());
    }
    let required: Vec<_> =
        pruner.required_values().filter(|(_, values)| values.len() <= MOST_VALUES).collect();
    for (slot, values) in required {
        let question = || {
            let held =
                plan.layout(piece.group.file).find(slot).filter(|_| piece.rows() > rows / 2)?;
            Some((held, &plan.read(held).ok()?.decoding, as_stored(plan, held, values)?))
        };
        let Some((held, decoding, values)) = question() else { continue };
        let chunk = &piece.chunks[held.chunk];
        let open = async { piece.open(plan).await?.stream([chunk.bytes.clone()]).await };
        let bytes = Arc::new(open.await.map_err(|fault| piece.failed(plan, fault))?);
        let kept = guard(|| {
            let pages = piece.pages(Some(&bytes), held.chunk, decoding, 0, false)?;
            let physical = decoding.leaves[0].physical_type();
            rows_that_may_hold(pages, rows, physical, &values, chunk.looks_coded)
        });
        bytes.verify().map_err(|fault| piece.failed(plan, fault))?;
        // Damage is for the decoder to report.
        let Ok(kept) = kept else { continue };
        let kept = RowSelection::from_consecutive_ranges(kept.into_iter(), rows);
        plan.metrics.rows_pruned_by_search.add(piece.keep_rows(kept));
    }
    Ok(())
}
