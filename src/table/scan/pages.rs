//! Narrows a row group to the pages that their statistics do not rule out.

use parquet::arrow::arrow_reader::RowSelection;
use parquet::file::page_index::offset_index::PageLocation;

use super::bounds::{Zone, bounds};
use super::layout::Held;
use super::piece::Piece;
use super::plan::Plan;
use super::prune::Pruner;
use crate::error::Result;
use crate::footer::{Extent, page_extents, page_locations, pages_by_headers};
use crate::storage::Handle;

/// A smaller row group is decoded faster than its index is fetched.
const LEAST_ROWS: u64 = 1000;
/// A smaller chunk is decoded about as fast as the headers of its pages are read.
const LEAST_BYTES_FOR_HEADERS: u64 = 256 << 10;
const HEADER_BYTES: u64 = 512;

/// A chunk's data pages, and the statistics of each.
type Pages = (Vec<PageLocation>, Vec<Extent>);

/// Sets the piece's selection, and the locations that let the decoder jump over the other pages.
pub(super) async fn select(plan: &Plan, pruner: &Pruner, piece: &mut Piece) -> Result<()> {
    let (layout, rows) = (plan.layout(piece.group.file), piece.group.rows);
    for slot in pruner.slots.iter().filter(|_| rows >= LEAST_ROWS) {
        let Some(held) = layout.find(*slot) else { continue };
        if let Some(pages) = describe(plan, piece, held).await? {
            let kept = by_one_slot(plan, pruner, piece, held, &pages);
            plan.metrics.rows_pruned_by_page_index.add(piece.keep_rows(kept));
        }
    }
    if piece.selection.as_ref().is_some_and(RowSelection::selects_any) {
        let ranges = piece.chunks.iter().filter_map(|chunk| chunk.offset_index.clone()).collect();
        let fetched = piece.fetch(plan, ranges).await?;
        let locations = piece
            .chunks
            .iter()
            .map(|chunk| page_locations(&fetched.get(chunk.offset_index.clone()?)?, chunk, rows));
        piece.locations = locations.collect();
    }
    Ok(())
}

/// The pages of one slot: from the page index, or else in a local file from their headers.
async fn describe(plan: &Plan, piece: &Piece, held: &Held) -> Result<Option<Pages>> {
    let Some(statistics) = piece.statistics(held) else { return Ok(None) };
    let (chunk, rows) = (&piece.chunks[held.chunk], piece.group.rows);
    if let Some((column_index, offset_index)) =
        statistics.column_index.clone().zip(chunk.offset_index.clone())
    {
        let fetched = piece.fetch(plan, vec![column_index.clone(), offset_index.clone()]).await?;
        let pages = fetched.get(offset_index).and_then(|index| page_locations(&index, chunk, rows));
        return Ok(pages.and_then(|pages| {
            page_extents(&fetched.get(column_index)?, pages.len()).map(|extents| (pages, extents))
        }));
    } else if chunk.values != rows || chunk.bytes.end - chunk.bytes.start < LEAST_BYTES_FOR_HEADERS
    {
        return Ok(None);
    }
    let failed = |fault| piece.failed(plan, fault);
    let Handle::Local(file) = piece.open(plan).await.map_err(failed)? else { return Ok(None) };
    let pages = pages_by_headers(chunk, rows, |offset| {
        file.read(offset..chunk.bytes.end.min(offset + HEADER_BYTES)).ok()
    });
    file.verify().map(|()| pages).map_err(failed)
}

fn by_one_slot(
    plan: &Plan,
    pruner: &Pruner,
    piece: &Piece,
    held: &Held,
    (pages, extents): &Pages,
) -> RowSelection {
    let rows = piece.group.rows as usize;
    let starts: Vec<usize> =
        pages.iter().map(|page| page.first_row_index as usize).chain([rows]).collect();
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
    RowSelection::from_consecutive_ranges(kept, rows)
}
