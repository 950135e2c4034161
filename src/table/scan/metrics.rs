//! What `EXPLAIN ANALYZE` shows of a scan.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricType,
};

use super::units::{Group, Work};
use crate::table::Snapshot;

#[derive(Debug, Default)]
pub(super) struct Metrics {
    files_read: Count,
    /// Starts at all of them, so that it is right however early the scan stops.
    files_skipped: Gauge,
    row_groups_read: Count,
    row_groups_skipped: Gauge,
    pub pruned_by_statistics: Count,
    pub pruned_by_bloom_filter: Count,
    pub rows_pruned_by_page_index: Count,
    was_read: Vec<AtomicBool>,
}

impl Metrics {
    pub fn new(set: &ExecutionPlanMetricsSet, snapshot: &Snapshot, work: &Work) -> Self {
        let builder = || MetricBuilder::new(set).with_type(MetricType::Summary);
        let files = &snapshot.inventory.files;
        let metrics = Self {
            files_read: builder().global_counter("files_read"),
            files_skipped: builder().global_gauge("files_skipped"),
            row_groups_read: builder().global_counter("row_groups_read"),
            row_groups_skipped: builder().global_gauge("row_groups_skipped"),
            pruned_by_statistics: builder().global_counter("row_groups_pruned_by_statistics"),
            pruned_by_bloom_filter: builder().global_counter("row_groups_pruned_by_bloom_filter"),
            rows_pruned_by_page_index: builder().global_counter("rows_pruned_by_page_index"),
            was_read: files.iter().map(|_| AtomicBool::new(false)).collect(),
        };
        builder().global_counter("files_pruned_by_path").add(work.files_pruned);
        builder().global_counter("footers_skimmed").add(snapshot.inventory.footers_read);
        metrics.files_skipped.set(files.len());
        metrics
            .row_groups_skipped
            .set(files.iter().filter_map(|file| Some(file.summary().ok()?.rows.len())).sum());
        metrics
    }

    pub fn count_read(&self, groups: impl ExactSizeIterator<Item = Group>) {
        // A recursive query runs its scan again and again.
        let take = |gauge: &Gauge, count: usize| gauge.sub(count.min(gauge.value()));
        self.row_groups_read.add(groups.len());
        take(&self.row_groups_skipped, groups.len());
        let is_first = |group: &Group| {
            self.was_read.get(group.file as usize).is_some_and(|read| !read.swap(true, Relaxed))
        };
        let files = groups.filter(is_first).count();
        self.files_read.add(files);
        take(&self.files_skipped, files);
    }
}
