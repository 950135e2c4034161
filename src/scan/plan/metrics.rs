//! What `EXPLAIN ANALYZE` shows of a scan.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricType,
};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::notice::Notice;
use crate::scan::input::ScanInput;
use crate::scan::plan::units::{RowGroupRef, ScanWork};

pub(crate) const FILES_READ: &str = "files_read";
pub(crate) const BAD_VALUES: [&str; 2] = ["values_nulled", "values_rounded"];

#[derive(Debug, Default)]
pub(crate) struct ScanMetrics {
    files_read: Count,
    /// Starts at the total and counts down, so that it is right however early the scan stops.
    files_skipped: Gauge,
    row_groups_read: Count,
    row_groups_skipped: Gauge,
    pub pruned_by_statistics: Count,
    pub pruned_by_bloom_filter: Count,
    pub rows_pruned_by_page_index: Count,
    pub rows_pruned_by_search: Count,
    was_read: Vec<AtomicBool>,
    set: ExecutionPlanMetricsSet,
    /// Keyed by column, and by whether the values were rounded rather than nulled.
    bad_values: Mutex<HashMap<(String, bool), Count>>,
}

impl ScanMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet, input: &ScanInput, work: &ScanWork) -> Self {
        let builder = || MetricBuilder::new(set).with_type(MetricType::Summary);
        let files = &input.inventory.files;
        let metrics = Self {
            files_read: builder().global_counter(FILES_READ),
            files_skipped: builder().global_gauge("files_skipped"),
            row_groups_read: builder().global_counter("row_groups_read"),
            row_groups_skipped: builder().global_gauge("row_groups_skipped"),
            pruned_by_statistics: builder().global_counter("row_groups_pruned_by_statistics"),
            pruned_by_bloom_filter: builder().global_counter("row_groups_pruned_by_bloom_filter"),
            rows_pruned_by_page_index: builder().global_counter("rows_pruned_by_page_index"),
            rows_pruned_by_search: builder().global_counter("rows_pruned_by_search"),
            was_read: files.iter().map(|_| AtomicBool::new(false)).collect(),
            set: set.clone(),
            bad_values: Mutex::default(),
        };
        builder().global_counter("files_pruned_by_path").add(work.whole.files_pruned);
        builder().global_counter("footers_skimmed").add(work.whole.footers_read);
        metrics.files_skipped.set(work.whole.files);
        metrics.row_groups_skipped.set(work.whole.row_groups);
        metrics
    }

    /// Reports values that `on_bad_value` changed, in a notice and in a metric. Only the metric
    /// reaches a worker's client.
    pub fn count_bad_values(
        &self,
        input: &ScanInput,
        column: &str,
        file: String,
        values: usize,
        rounded: bool,
    ) {
        let counter = || {
            MetricBuilder::new(&self.set)
                .with_type(MetricType::Summary)
                .with_new_label("location", input.inventory.root.name.clone())
                .with_new_label("column", column.to_owned())
                .with_new_label("file", file.clone())
                .global_counter(BAD_VALUES[usize::from(rounded)])
        };
        self.bad_values
            .lock()
            .entry((column.to_owned(), rounded))
            .or_insert_with(counter)
            .add(values);
        let (column, values) = (column.to_owned(), values as u64);
        input.notices.push(Notice::BadValues { column, values, rounded, file });
    }

    pub fn count_read(&self, groups: impl ExactSizeIterator<Item = RowGroupRef>) {
        // A recursive query runs its scan again and again.
        let take = |gauge: &Gauge, count: usize| gauge.sub(count.min(gauge.value()));
        self.row_groups_read.add(groups.len());
        take(&self.row_groups_skipped, groups.len());
        let is_first = |group: &RowGroupRef| {
            self.was_read.get(group.file as usize).is_some_and(|read| !read.swap(true, Relaxed))
        };
        let files = groups.filter(is_first).count();
        self.files_read.add(files);
        take(&self.files_skipped, files);
    }
}
