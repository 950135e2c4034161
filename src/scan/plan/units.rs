//! Cuts a scan's files into units of work: bundles of small files, and parts of large ones.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::scan::input::ScanInput;

const LEAST_ROWS: u64 = 8 << 10;
const MOST_ROWS: u64 = 256 << 10;
const MOST_FILES: usize = 512;
/// Bounds what a unit may hold in memory of remote and wrapped files, and of chunks' metadata.
const MOST_BYTES: u64 = 32 << 20;

/// One row group of one file.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RowGroupRef {
    pub file: u32,
    pub index: u32,
    pub first_row: u64,
    pub rows: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Unit {
    pub row_groups: Vec<RowGroupRef>,
    pub files: usize,
    pub rows: u64,
    /// The approximate stored size of the unit, over all columns.
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct ScanWork {
    pub units: Arc<[Unit]>,
    /// Files that the scan needs, unless a filter on their names says otherwise, and cannot read.
    pub bad_files: Vec<u32>,
    pub whole: TableCounts,
    /// How many tasks the units are meant for.
    pub tasks: usize,
    pub row_groups: usize,
    pub rows: u64,
    pub is_remote: bool,
}

/// Totals for the table that a scan's work belongs to, for metrics.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct TableCounts {
    pub files: usize,
    pub files_pruned: usize,
    pub row_groups: usize,
    pub footers_read: usize,
}

#[cfg(feature = "cluster")]
impl TableCounts {
    pub fn less(self, parts: impl Iterator<Item = Self>) -> Self {
        parts.fold(self, |rest, part| Self {
            files: rest.files.saturating_sub(part.files),
            row_groups: rest.row_groups.saturating_sub(part.row_groups),
            ..rest
        })
    }
}

#[cfg(feature = "proto")]
impl ScanWork {
    /// One task's units.
    pub fn of(units: Vec<Unit>, is_remote: bool) -> Self {
        use itertools::Itertools;
        let groups = || units.iter().flat_map(|unit| &unit.row_groups);
        let (files, row_groups) =
            (groups().map(|group| group.file).dedup().count(), groups().count());
        Self {
            whole: TableCounts { files, row_groups, ..TableCounts::default() },
            rows: units.iter().map(|unit| unit.rows).sum(),
            units: units.into(),
            bad_files: Vec::new(),
            tasks: 1,
            row_groups,
            is_remote,
        }
    }
}

/// Cuts `files` into enough units to keep `threads` busy in each of `tasks`. Stops once the units
/// cover the first `limit` rows.
pub(crate) fn cut(
    input: &ScanInput,
    files: &[u32],
    threads: usize,
    tasks: usize,
    limit: Option<usize>,
) -> ScanWork {
    let all = &input.inventory.files;
    let whole = TableCounts {
        files: all.len(),
        files_pruned: all.len() - files.len(),
        row_groups: all.iter().filter_map(|file| Some(file.summary().ok()?.rows.len())).sum(),
        footers_read: input.inventory.footers_read,
    };
    let (mut work, threads) = (ScanWork { whole, tasks, ..ScanWork::default() }, threads * tasks);
    let summaries = files.iter().filter_map(|file| all[*file as usize].summary().ok());
    let total_rows: u64 = summaries.map(|summary| summary.total_rows()).sum();
    let most_rows = (total_rows / (threads as u64 * 16)).clamp(LEAST_ROWS, MOST_ROWS);
    let most_files = (files.len() / (threads * 4)).clamp(if tasks > 1 { 1 } else { 4 }, MOST_FILES);

    let mut units = vec![Unit::default()];
    for &file in files {
        let data = &all[file as usize];
        let Ok(summary) = data.summary() else {
            work.bad_files.push(file);
            continue;
        };
        work.is_remote |= data.is_remote();
        let (mut first_row, file_rows) = (0, summary.total_rows());
        for (index, &rows) in summary.rows.iter().enumerate().filter(|(_, rows)| **rows > 0) {
            if limit.is_some_and(|limit| work.rows >= limit as u64) {
                break;
            }
            let bytes =
                (u128::from(summary.start) * u128::from(rows) / u128::from(file_rows)) as u64;
            let is_full = |unit: &Unit| {
                let new_file = first_row == 0;
                // A wrapped file is unwrapped whole by every unit that has a part of it.
                (new_file || data.wrapping().is_none())
                    && (unit.rows + rows > most_rows
                        || unit.bytes + bytes > MOST_BYTES
                        || (new_file && unit.files >= most_files))
            };
            if units.last().is_some_and(|unit| unit.rows > 0 && is_full(unit)) {
                units.push(Unit::default());
            }
            if let Some(unit) = units.last_mut() {
                unit.files +=
                    usize::from(unit.row_groups.last().is_none_or(|last| last.file != file));
                unit.row_groups.push(RowGroupRef { file, index: index as u32, first_row, rows });
                (unit.rows, unit.bytes) = (unit.rows + rows, unit.bytes + bytes);
            }
            first_row += rows;
            (work.rows, work.row_groups) = (work.rows + rows, work.row_groups + 1);
        }
    }
    ScanWork { units: units.into(), ..work }
}
