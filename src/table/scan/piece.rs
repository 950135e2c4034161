//! A row group on its way through a scan: its footer is narrowed, and its bytes are fetched.

use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join_all;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::errors::ParquetError;
use parquet::file::page_index::offset_index::PageLocation;

use super::bounds::{Bounds, Zone, bounds};
use super::layout::Held;
use super::plan::Plan;
use super::units::Group;
use crate::decode::{Pages, pages};
use crate::error::{Error, Result};
use crate::footer::{Chunk, ChunkStatistics, Decoding};
use crate::storage::{Blocks, Fault, Handle};

/// A local file's data up to this size is read with its footer, which costs less than opening it again.
const READ_AT_ONCE: u64 = 64 << 10;

#[derive(Clone)]
pub(super) struct Piece {
    pub group: Group,
    /// One for each of its layout's leaves, once its footer is narrowed.
    pub chunks: Vec<Chunk>,
    /// The bytes of all its chunks, if they are at hand.
    pub data: Option<Arc<Blocks>>,
    /// Its file, unless that is local: a unit has too many of those to keep them open.
    handle: Option<Handle>,
    /// The rows in pages that may match, if that is not all of them.
    pub selection: Option<RowSelection>,
    /// Where each chunk's pages are, as far as that was needed and is known.
    pub locations: Vec<Option<Vec<PageLocation>>>,
}

impl Piece {
    pub fn new(group: Group) -> Self {
        Self {
            group,
            chunks: Vec::new(),
            data: None,
            handle: None,
            selection: None,
            locations: Vec::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.selection.as_ref().map_or(self.group.rows as usize, RowSelection::row_count)
    }

    /// Leaves out the rows that are not `kept`, and says how many more that is.
    pub fn keep_rows(&mut self, kept: RowSelection) -> usize {
        let before = self.rows();
        if kept.row_count() < self.group.rows as usize {
            self.selection = Some(match &self.selection {
                Some(earlier) => earlier.intersection(&kept),
                None => kept,
            });
        }
        before - self.rows()
    }

    pub fn statistics(&self, held: &Held) -> Option<&ChunkStatistics> {
        self.chunks.get(held.chunk).filter(|_| held.chunks == 1)?.statistics.as_deref()
    }

    pub async fn open(&self, plan: &Plan) -> Result<Handle, Fault> {
        let inventory = &plan.snapshot.inventory;
        match &self.handle {
            Some(handle) => Ok(handle.clone()),
            None => inventory.files[self.group.file as usize].open(&inventory.root).await,
        }
    }

    /// Reads `ranges` of its file now.
    pub async fn fetch(&self, plan: &Plan, ranges: Vec<Range<u64>>) -> Result<Blocks> {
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
        decoding: &Decoding,
        leaf: usize,
        is_sparse: bool,
    ) -> Result<Pages, ParquetError> {
        let data = self.data.as_ref().or(streamed);
        let data =
            data.ok_or_else(|| ParquetError::General("its bytes were not fetched".into()))?;
        let (chunk, column) = (&self.chunks[first + leaf], &decoding.leaves[leaf]);
        let locations = self.locations.get(first + leaf).cloned().flatten();
        let pages = pages(Arc::clone(data), chunk, column, self.group.rows, locations, is_sparse)?;
        Ok(match &decoding.search {
            Some(search) => search.in_pages(pages),
            None => pages,
        })
    }

    pub fn failed(&self, plan: &Plan, fault: Fault) -> Error {
        fault.of(plan.snapshot.file_name(self.group.file))
    }

    /// The bytes that `slots` need, which leaves out pages before and after the selected rows.
    pub fn ranges(&self, plan: &Plan, slots: &Range<usize>) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        for at in plan
            .layout(self.group.file)
            .within(slots)
            .iter()
            .flat_map(|held| held.chunk..held.chunk + held.chunks)
        {
            let whole = self.chunks[at].bytes.clone();
            let (Some(selection), Some(Some(pages))) = (&self.selection, self.locations.get(at))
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

/// Bounds on a slot in each of `pieces`. Before they are narrowed, only absent slots have any.
pub(super) fn bounds_in(plan: &Plan, pieces: &[Piece], slot: usize) -> Option<Bounds> {
    let zones = pieces.iter().map(|piece| {
        let held = plan.layout(piece.group.file).find(slot);
        let extent = held.and_then(|held| Some(&piece.statistics(held)?.extent));
        Zone { file: piece.group.file, rows: piece.group.rows, held, extent }
    });
    bounds(plan, slot, &zones.collect::<Vec<_>>())
}

/// Does `work` for the pieces of each file: at once for remote files, and in turn for local ones.
pub(super) async fn for_each_file<'a, F>(
    plan: &Plan,
    pieces: &'a mut [Piece],
    work: impl Fn(&'a mut [Piece]) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let mut remote = Vec::new();
    for of_file in pieces.chunk_by_mut(|a, b| a.group.file == b.group.file) {
        match plan.snapshot.inventory.files[of_file[0].group.file as usize].is_remote() {
            true => remote.push(work(of_file)),
            false => work(of_file).await?,
        }
    }
    try_join_all(remote).await.map(drop)
}

/// Narrows the footer of the one file that `pieces` are of. A file with no wanted column stays shut.
pub(super) async fn narrow(plan: &Plan, pieces: &mut [Piece], with_data: bool) -> Result<()> {
    let file = pieces[0].group.file;
    let leaves = &plan.layout(file).leaves;
    let (Ok(summary), false) =
        (plan.snapshot.inventory.files[file as usize].summary(), leaves.is_empty())
    else {
        return Ok(());
    };
    let failed = |fault: Fault| fault.of(plan.snapshot.file_name(file));
    let handle = pieces[0].open(plan).await.map_err(failed)?;
    let is_local = matches!(handle, Handle::Local(_));
    let read = async {
        let ranges: Vec<_> = pieces
            .iter()
            .flat_map(|piece| summary.ranges(piece.group.index as usize, leaves))
            .collect();
        let footer = handle.fetch(ranges).await?;
        for piece in pieces.iter_mut() {
            let chunks =
                summary.narrow(piece.group.index as usize, leaves, |range| footer.get(range));
            piece.chunks = chunks.map_err(|damage| Fault::Unreadable(damage.to_owned()))?;
            piece.handle = (!is_local).then(|| handle.clone());
        }
        let ranges: Vec<_> = pieces
            .iter()
            .flat_map(|piece| &piece.chunks)
            .map(|chunk| chunk.bytes.clone())
            .collect();
        if with_data
            && is_local
            && ranges.iter().map(|range| range.end - range.start).sum::<u64>() <= READ_AT_ONCE
        {
            let data = Arc::new(handle.fetch(ranges).await?);
            pieces.iter_mut().for_each(|piece| piece.data = Some(Arc::clone(&data)));
        }
        Ok(())
    };
    let outcome = read.await;
    handle.verify().and(outcome).map_err(failed)
}

/// Reads all the data of the one file that `pieces` are of, unless it is at hand.
pub(super) async fn load(plan: &Plan, pieces: &mut [Piece]) -> Result<()> {
    if pieces[0].data.is_none() && !pieces[0].chunks.is_empty() {
        let ranges = pieces
            .iter()
            .flat_map(|piece| &piece.chunks)
            .map(|chunk| chunk.bytes.clone())
            .collect();
        let data = Arc::new(pieces[0].fetch(plan, ranges).await?);
        pieces.iter_mut().for_each(|piece| piece.data = Some(Arc::clone(&data)));
    }
    Ok(())
}
