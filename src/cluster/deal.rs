//! What distributed planning asks of a scan, and how its units are dealt out to tasks, by bytes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use arrow::datatypes::Schema;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::physical_expr::PhysicalExprRef;
use itertools::Itertools;

use crate::error::Result;
use crate::exec::ExecRef;
use crate::scan::ScanInput;
use crate::scan::ScanSource;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::metrics::ScanMetrics;
use crate::scan::plan::units::{ScanWork, Unit};

/// A node of a plan that is one of our scans.
#[derive(Clone, Copy)]
pub(crate) struct Scan<'a> {
    pub(crate) config: &'a FileScanConfig,
    pub(crate) source: &'a ScanSource,
}

impl<'a> Scan<'a> {
    pub fn of(plan: &'a ExecRef) -> Option<Self> {
        ScanSource::of(plan).map(|(config, source)| Self { config, source })
    }

    pub fn input(self) -> &'a ScanInput {
        &self.source.request.input
    }

    /// Whether the plan relies on getting all the scan's rows in one stream.
    pub fn is_one_stream(self) -> bool {
        self.config.file_groups.len() <= 1
    }

    pub fn units(self) -> usize {
        self.source.work.units.len()
    }

    /// The most rows that each of the scan's streams gives.
    pub fn limit(self) -> Option<usize> {
        self.config.limit
    }

    /// The columns that the scan reads.
    pub fn columns(self) -> &'a Schema {
        &self.source.request.schema
    }

    pub fn expressions(self) -> impl Iterator<Item = &'a PhysicalExprRef> {
        let request = &self.source.request;
        let outputs = request.projection.iter().flat_map(|outputs| outputs.iter());
        let sorts = request.order.iter().map(|sort| &sort.expr);
        request.filters.iter().chain(outputs.map(|output| &output.expr)).chain(sorts)
    }

    /// Splits the scan into one scan per task. If it is one stream, tasks get consecutive rows.
    pub fn deal(self, tasks: usize) -> Result<Vec<ExecRef>> {
        let ScanSource { request, work, .. } = self.source;
        // Bad files are reported here, as they are never sent to a worker.
        if !work.bad_files.is_empty() {
            ScanPlan::new(request, ScanMetrics::default())?.settle_bad_files(&work.bad_files)?;
        }
        let mut hands = vec![Vec::new(); tasks];
        let turns = match self.is_one_stream() {
            true => in_runs(&work.units, tasks),
            false => to_the_least_loaded(&work.units, tasks),
        };
        work.units.iter().zip(turns).for_each(|(unit, task)| hands[task].push(unit.clone()));
        let mut shares =
            hands.into_iter().map(|units| ScanWork::of(units, work.is_remote)).collect_vec();
        // Adjust the first task's totals, so that the tasks' metrics add up to the whole scan's.
        if let Some((first, others)) = shares.split_first_mut() {
            first.whole = work.whole.less(others.iter().map(|share| share.whole));
        }
        let partitions = self.config.file_groups.len();
        let scan = |share| self.source.for_work(share).into_task(partitions, self.limit());
        Ok(shares.into_iter().map(scan).collect())
    }
}

/// Opening a file costs about as much as reading this many bytes.
const BYTES_PER_FILE: u64 = 16 << 10;

fn cost(unit: &Unit) -> u64 {
    unit.bytes + unit.files as u64 * BYTES_PER_FILE
}

fn in_runs(units: &[Unit], tasks: usize) -> Vec<usize> {
    let (each, mut before) = (units.iter().map(cost).sum::<u64>() / tasks as u64 + 1, 0);
    let task = |unit: &Unit| {
        let middle = before + cost(unit) / 2;
        before += cost(unit);
        (middle / each) as usize
    };
    units.iter().map(task).collect()
}

/// Neighbours go to different tasks, so that a filter on a range leaves work for all of them.
fn to_the_least_loaded(units: &[Unit], tasks: usize) -> Vec<usize> {
    let mut loads: BinaryHeap<_> = (0..tasks).map(|task| Reverse((0, task))).collect();
    let task = |unit: &Unit| {
        let Reverse((load, task)) = &mut *loads.peek_mut()?;
        *load += cost(unit);
        Some(*task)
    };
    units.iter().filter_map(task).collect()
}
