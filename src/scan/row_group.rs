//! A row group on its way through a scan, with its chunk metadata and fetched bytes.

use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join_all;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::errors::ParquetError;
use parquet::file::page_index::offset_index::PageLocation;

use crate::decode::{BoxedPageReader, PageUse, pages};
use crate::error::{Error, Result};
use crate::footer::{Chunk, ChunkStatistics, dictionary_entry_bytes};
use crate::scan::plan::ScanPlan;
use crate::scan::plan::layout::SlotLocation;
use crate::scan::plan::slots::SlotDecoding;
use crate::scan::plan::units::RowGroupRef;
use crate::storage::{Blocks, Fault, Handle, LocalFile};

/// A local file's data up to this size is read with its footer, to save opening the file again.
const READ_AT_ONCE: u64 = 64 << 10;
/// Enough for the header of a dictionary page.
const HEADER_BYTES: u64 = 64;
const LIST_ITEM_BYTES: u64 = 8;

#[derive(Clone)]
pub(crate) struct RowGroupRead {
    pub meta: RowGroupRef,
    /// One per leaf of the file's layout. Empty until [`narrow`] decodes the metadata.
    pub chunks: Vec<Chunk>,
    /// The bytes of all the chunks, if already loaded.
    pub data: Option<Arc<Blocks>>,
    /// The open file, unless it is local: a unit has too many local files to keep them open.
    handle: Option<Handle>,
    /// The rows in pages that may match, if that is not all of them.
    pub selection: Option<RowSelection>,
    /// Where each chunk's pages are, as far as that was needed and is known.
    pub page_locations: Vec<Option<Vec<PageLocation>>>,
}

impl RowGroupRead {
    pub fn new(meta: RowGroupRef) -> Self {
        Self {
            meta,
            chunks: Vec::new(),
            data: None,
            handle: None,
            selection: None,
            page_locations: Vec::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.selection.as_ref().map_or(self.meta.rows as usize, RowSelection::row_count)
    }

    /// Drops the rows that are not `kept`, and returns how many were newly dropped.
    pub fn keep_rows(&mut self, kept: RowSelection) -> usize {
        let before = self.rows();
        if kept.row_count() < self.meta.rows as usize {
            self.selection = Some(match &self.selection {
                Some(earlier) => earlier.intersection(&kept),
                None => kept,
            });
        }
        before - self.rows()
    }

    /// The approximate size in memory once decoded.
    pub fn decoded_bytes(&self, plan: &ScanPlan) -> u64 {
        let varying = self.chunks.iter().map(|chunk| {
            let items = (chunk.values - self.meta.rows).saturating_mul(LIST_ITEM_BYTES);
            chunk.decoded_size.saturating_add(items)
        });
        varying.fold(self.meta.rows.saturating_mul(plan.row_bytes), u64::saturating_add)
    }

    pub fn statistics(&self, location: &SlotLocation) -> Option<&ChunkStatistics> {
        self.chunks.get(location.chunk).filter(|_| location.chunks == 1)?.statistics.as_deref()
    }

    pub async fn open(&self, plan: &ScanPlan) -> Result<Handle, Fault> {
        let inventory = &plan.input.inventory;
        match &self.handle {
            Some(handle) => Ok(handle.clone()),
            None => inventory.files[self.meta.file as usize].open(&inventory.root).await,
        }
    }

    /// Reads `ranges` of the row group's file.
    pub async fn fetch(&self, plan: &ScanPlan, ranges: Vec<Range<u64>>) -> Result<Blocks> {
        let fetch = async {
            let handle = self.open(plan).await?;
            let blocks = handle.fetch(ranges).await;
            handle.verify().and(blocks)
        };
        fetch.await.map_err(|fault| self.failed(plan, fault))
    }

    /// The pages of one leaf of the slot whose chunks start at `first`.
    pub fn pages(
        &self,
        streamed: Option<&Arc<Blocks>>,
        first: usize,
        SlotDecoding { decoding, search, .. }: &SlotDecoding,
        leaf: usize,
        usage: PageUse,
    ) -> Result<BoxedPageReader, ParquetError> {
        let data = self.data.as_ref().or(streamed);
        let data =
            data.ok_or_else(|| ParquetError::General("its bytes were not fetched".into()))?;
        let (chunk, column) = (&self.chunks[first + leaf], &decoding.leaves[leaf]);
        let locations = self.page_locations.get(first + leaf).cloned().flatten();
        let usage = PageUse { is_searched: usage.is_searched || search.is_some(), ..usage };
        let pages = pages(Arc::clone(data), chunk, column, self.meta.rows, locations, usage)?;
        Ok(match search {
            Some(search) => search.in_pages(pages),
            None => pages,
        })
    }

    pub fn failed(&self, plan: &ScanPlan, fault: Fault) -> Error {
        fault.of(plan.input.inventory.file_name(self.meta.file))
    }

    /// The bytes that `slots` need, which leaves out pages before and after the selected rows.
    pub fn ranges(&self, plan: &ScanPlan, slots: &Range<usize>) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        for at in plan
            .layout(self.meta.file)
            .within(slots)
            .iter()
            .flat_map(|location| location.chunk..location.chunk + location.chunks)
        {
            let whole = self.chunks[at].bytes.clone();
            let (Some(selection), Some(Some(pages))) =
                (&self.selection, self.page_locations.get(at))
            else {
                ranges.push(whole);
                continue;
            };
            let selected = selection.scan_ranges(pages);
            ranges.extend(
                pages
                    .first()
                    .map(|first| whole.start..first.offset as u64)
                    .filter(|dictionary| !dictionary.is_empty()),
            );
            ranges.extend(
                selected.first().zip(selected.last()).map(|(first, last)| first.start..last.end),
            );
        }
        ranges
    }
}

/// Runs `work` on each file's row groups: concurrently for remote files, in turn for local ones.
pub(crate) async fn for_each_file<'a, F>(
    plan: &ScanPlan,
    row_groups: &'a mut [RowGroupRead],
    work: impl Fn(&'a mut [RowGroupRead]) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let mut remote = Vec::new();
    for of_file in row_groups.chunk_by_mut(|a, b| a.meta.file == b.meta.file) {
        match plan.input.inventory.files[of_file[0].meta.file as usize].is_remote() {
            true => remote.push(work(of_file)),
            false => work(of_file).await?,
        }
    }
    try_join_all(remote).await.map(drop)
}

/// Decodes the chunk metadata of `row_groups`, which are all from one file. A file with no wanted
/// column is not opened.
pub(crate) async fn narrow(
    plan: &ScanPlan,
    row_groups: &mut [RowGroupRead],
    with_data: bool,
) -> Result<()> {
    let file = row_groups[0].meta.file;
    let leaves = &plan.layout(file).leaves;
    let (Ok(summary), false) =
        (plan.input.inventory.files[file as usize].summary(), leaves.is_empty())
    else {
        return Ok(());
    };
    let failed = |fault: Fault| fault.of(plan.input.inventory.file_name(file));
    let handle = row_groups[0].open(plan).await.map_err(failed)?;
    let is_local = matches!(handle, Handle::Local(_));
    let read = async {
        let ranges: Vec<_> = row_groups
            .iter()
            .flat_map(|row_group| summary.ranges(row_group.meta.index as usize, leaves))
            .collect();
        let footer = handle.fetch(ranges).await?;
        for row_group in row_groups.iter_mut() {
            let chunks =
                summary.narrow(row_group.meta.index as usize, leaves, |range| footer.get(range));
            row_group.chunks = chunks.map_err(|damage| Fault::Unreadable(damage.to_owned()))?;
            row_group.handle = (!is_local).then(|| handle.clone());
        }
        if let Handle::Local(file) = &handle {
            let chunks = row_groups.iter_mut().flat_map(|row_group| &mut row_group.chunks);
            chunks.for_each(|chunk| measure_dictionary(plan, file, chunk));
        }
        let ranges: Vec<_> = row_groups
            .iter()
            .flat_map(|row_group| &row_group.chunks)
            .map(|chunk| chunk.bytes.clone())
            .collect();
        if with_data
            && is_local
            && ranges.iter().map(|range| range.end - range.start).sum::<u64>() <= READ_AT_ONCE
        {
            let data = Arc::new(handle.fetch(ranges).await?);
            row_groups.iter_mut().for_each(|row_group| row_group.data = Some(Arc::clone(&data)));
        }
        Ok(())
    };
    let outcome = read.await;
    handle.verify().and(outcome).map_err(failed)
}

/// Corrects the size estimate of a chunk whose dictionary could expand beyond a batch's budget.
fn measure_dictionary(plan: &ScanPlan, file: &LocalFile, chunk: &mut Chunk) {
    if !chunk.is_size_known
        && chunk.decoded_size.saturating_mul(chunk.values) > plan.budget.batch_bytes
    {
        let header =
            file.read(chunk.bytes.start..chunk.bytes.end.min(chunk.bytes.start + HEADER_BYTES));
        let entry = header.ok().and_then(|header| dictionary_entry_bytes(&header));
        // Shorter entries are numbers, or fit in the view that each row has anyway.
        let entry = entry.filter(|bytes| *bytes > 32).unwrap_or(0);
        chunk.decoded_size = chunk.decoded_size.max(entry.saturating_mul(chunk.values));
    }
}

/// Reads the chunks of `row_groups`, which are all from one file, unless already loaded.
pub(crate) async fn load(plan: &ScanPlan, row_groups: &mut [RowGroupRead]) -> Result<()> {
    if row_groups[0].data.is_none() && !row_groups[0].chunks.is_empty() {
        let ranges = row_groups
            .iter()
            .flat_map(|row_group| &row_group.chunks)
            .map(|chunk| chunk.bytes.clone())
            .collect();
        let data = Arc::new(row_groups[0].fetch(plan, ranges).await?);
        row_groups.iter_mut().for_each(|row_group| row_group.data = Some(Arc::clone(&data)));
    }
    Ok(())
}
