//! Narrows a row group to the pages that its page index does not rule out.

use std::ops::Range;

use parquet::arrow::arrow_reader::RowSelection;

use super::bounds::{Zone, bounds};
use super::piece::Piece;
use super::plan::{Held, Plan};
use super::prune::Pruner;
use crate::error::Result;
use crate::footer::{page_extents, page_locations};
use crate::storage::Blocks;

/// A smaller row group is decoded faster than its index is fetched.
const LEAST_ROWS: u64 = 1000;

/// Sets the piece's selection, and the locations that let the decoder jump over the other pages.
pub(super) async fn select(plan: &Plan, pruner: &Pruner, piece: &mut Piece) -> Result<()> {
    let (layout, rows) = (plan.layout(piece.group.file), piece.group.rows);
    let indexes = |held: &Held| {
        Some([
            piece.statistics(held)?.column_index.clone()?,
            piece.chunks[held.chunk].offset_index.clone()?,
        ])
    };
    let indexed =
        pruner.slots.iter().filter(|_| rows >= LEAST_ROWS).filter_map(|slot| layout.find(*slot));
    let indexed: Vec<_> = indexed.filter_map(|held| Some((held, indexes(held)?))).collect();
    if indexed.is_empty() {
        return Ok(());
    }
    let ranges = indexed.iter().flat_map(|(_, ranges)| ranges.clone()).collect();
    let fetched = piece.fetch(plan, ranges).await?;
    let selections = indexed
        .iter()
        .filter_map(|(held, ranges)| by_one_slot(plan, pruner, piece, held, ranges, &fetched));
    let Some(selection) = selections
        .reduce(|a, b| a.intersection(&b))
        .filter(|kept| kept.row_count() < rows as usize)
    else {
        return Ok(());
    };
    plan.metrics.rows_pruned_by_page_index.add(rows as usize - selection.row_count());
    if selection.selects_any() {
        let ranges = piece.chunks.iter().filter_map(|chunk| chunk.offset_index.clone()).collect();
        let fetched = piece.fetch(plan, ranges).await?;
        let locations = piece
            .chunks
            .iter()
            .map(|chunk| page_locations(&fetched.get(chunk.offset_index.clone()?)?, chunk, rows));
        piece.locations = locations.collect();
    }
    piece.selection = Some(selection);
    Ok(())
}

fn by_one_slot(
    plan: &Plan,
    pruner: &Pruner,
    piece: &Piece,
    held: &Held,
    [column_index, offset_index]: &[Range<u64>; 2],
    fetched: &Blocks,
) -> Option<RowSelection> {
    let rows = piece.group.rows;
    let pages =
        page_locations(&fetched.get(offset_index.clone())?, &piece.chunks[held.chunk], rows)?;
    let extents = page_extents(&fetched.get(column_index.clone())?, pages.len())?;
    let starts: Vec<usize> =
        pages.iter().map(|page| page.first_row_index as usize).chain([rows as usize]).collect();
    let zones = extents.iter().zip(starts.windows(2)).map(|(extent, span)| Zone {
        file: piece.group.file,
        rows: (span[1] - span[0]) as u64,
        held: Some(held),
        extent: Some(extent),
    });
    let zones: Vec<_> = zones.collect();
    let keep = pruner.may_match(zones.iter().map(|zone| zone.rows), |slot| {
        (slot == held.slot).then(|| bounds(plan, slot, &zones))?
    });
    let kept =
        starts.windows(2).zip(keep).filter(|(_, keep)| *keep).map(|(span, _)| span[0]..span[1]);
    Some(RowSelection::from_consecutive_ranges(kept, rows as usize))
}
