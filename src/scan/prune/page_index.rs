//! Narrows a row group to the pages that their statistics do not rule out.

use parquet::arrow::arrow_reader::RowSelection;
use parquet::file::page_index::offset_index::PageLocation;

use crate::error::Result;
use crate::footer::{RawStatistics, page_locations, page_statistics, pages_by_headers};
use crate::scan::plan::ScanPlan;
use crate::scan::plan::layout::SlotLocation;
use crate::scan::plan::predicate::Pruner;
use crate::scan::row_group::RowGroupRead;
use crate::scan::statistics::bounds::{Container, bounds};
use crate::storage::Handle;

/// A smaller row group is decoded faster than its index is fetched.
const LEAST_ROWS: u64 = 1000;
/// A smaller chunk is decoded about as fast as the headers of its pages are read.
const LEAST_BYTES_FOR_HEADERS: u64 = 256 << 10;
const HEADER_BYTES: u64 = 512;

/// A chunk's data pages, and the statistics of each page.
type PageStatistics = (Vec<PageLocation>, Vec<RawStatistics>);

/// Sets the row group's selection, and the page locations that let the decoder skip the rest.
pub(crate) async fn select(
    plan: &ScanPlan,
    pruner: &Pruner,
    row_group: &mut RowGroupRead,
) -> Result<()> {
    let (layout, rows) = (plan.layout(row_group.meta.file), row_group.meta.rows);
    for slot in pruner.slots.iter().filter(|_| rows >= LEAST_ROWS) {
        let Some(location) = layout.find(*slot) else { continue };
        if let Some(pages) = describe(plan, row_group, location).await? {
            let kept = by_one_slot(plan, pruner, row_group, location, &pages);
            plan.metrics.rows_pruned_by_page_index.add(row_group.keep_rows(kept));
        }
    }
    if row_group.selection.as_ref().is_some_and(RowSelection::selects_any) {
        let ranges =
            row_group.chunks.iter().filter_map(|chunk| chunk.offset_index.clone()).collect();
        let fetched = row_group.fetch(plan, ranges).await?;
        let locations = row_group
            .chunks
            .iter()
            .map(|chunk| page_locations(&fetched.get(chunk.offset_index.clone()?)?, chunk, rows));
        row_group.page_locations = locations.collect();
    }
    Ok(())
}

/// The pages of one slot: from the page index, or else in a local file from their headers.
async fn describe(
    plan: &ScanPlan,
    row_group: &RowGroupRead,
    location: &SlotLocation,
) -> Result<Option<PageStatistics>> {
    let Some(statistics) = row_group.statistics(location) else { return Ok(None) };
    let (chunk, rows) = (&row_group.chunks[location.chunk], row_group.meta.rows);
    if let Some((column_index, offset_index)) =
        statistics.column_index.clone().zip(chunk.offset_index.clone())
    {
        let fetched =
            row_group.fetch(plan, vec![column_index.clone(), offset_index.clone()]).await?;
        let pages = fetched.get(offset_index).and_then(|index| page_locations(&index, chunk, rows));
        return Ok(pages.and_then(|pages| {
            page_statistics(&fetched.get(column_index)?, pages.len())
                .map(|all_statistics| (pages, all_statistics))
        }));
    } else if chunk.values != rows || chunk.bytes.end - chunk.bytes.start < LEAST_BYTES_FOR_HEADERS
    {
        return Ok(None);
    }
    let failed = |fault| row_group.failed(plan, fault);
    let Handle::Local(file) = row_group.open(plan).await.map_err(failed)? else { return Ok(None) };
    let pages = pages_by_headers(chunk, rows, |offset| {
        file.read(offset..chunk.bytes.end.min(offset + HEADER_BYTES)).ok()
    });
    file.verify().map(|()| pages).map_err(failed)
}

fn by_one_slot(
    plan: &ScanPlan,
    pruner: &Pruner,
    row_group: &RowGroupRead,
    location: &SlotLocation,
    (pages, all_statistics): &PageStatistics,
) -> RowSelection {
    let rows = row_group.meta.rows as usize;
    let starts: Vec<usize> =
        pages.iter().map(|page| page.first_row_index as usize).chain([rows]).collect();
    let containers =
        all_statistics.iter().zip(starts.windows(2)).map(|(statistics, span)| Container {
            file: row_group.meta.file,
            rows: (span[1] - span[0]) as u64,
            location: Some(location),
            statistics: Some(statistics),
        });
    let containers: Vec<_> = containers.collect();
    let keep = pruner.may_match(containers.iter().map(|container| container.rows), |slot| {
        (slot == location.slot).then(|| bounds(plan, slot, &containers))?
    });
    let kept =
        starts.windows(2).zip(keep).filter(|(_, keep)| *keep).map(|(span, _)| span[0]..span[1]);
    RowSelection::from_consecutive_ranges(kept, rows)
}
