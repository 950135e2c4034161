//! What `EXPLAIN ANALYZE` shows of a scan.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricType,
};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::units::{Group, Work};
use crate::notice::Notice;
use crate::table::Snapshot;

const FILES_READ: &str = "files_read";
const BAD_VALUES: [&str; 2] = ["values_nulled", "values_rounded"];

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
    pub rows_pruned_by_search: Count,
    was_read: Vec<AtomicBool>,
    set: ExecutionPlanMetricsSet,
    /// By column, and by whether they were rounded.
    bad_values: Mutex<HashMap<(String, bool), Count>>,
}

impl Metrics {
    pub fn new(set: &ExecutionPlanMetricsSet, snapshot: &Snapshot, work: &Work) -> Self {
        let builder = || MetricBuilder::new(set).with_type(MetricType::Summary);
        let files = &snapshot.inventory.files;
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

    /// Tells of values that `on_bad_value` changed: in a notice, and in a metric, which is what
    /// reaches a worker's client.
    pub fn count_bad_values(
        &self,
        table: &Snapshot,
        column: &str,
        file: String,
        values: usize,
        rounded: bool,
    ) {
        let counter = || {
            MetricBuilder::new(&self.set)
                .with_type(MetricType::Summary)
                .with_new_label("location", table.inventory.root.name.clone())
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
        table.notify(Notice::BadValues { column, values, rounded, file });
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

/// If `metrics` are those of a scan on `worker`, of one of `tables`: gives that table's notices,
/// and adds how many rows the worker gave.
#[cfg(feature = "cluster")]
pub(crate) fn take_in_metrics(
    metrics: &mut datafusion::physical_plan::metrics::MetricsSet,
    worker: &str,
    tables: &[std::sync::Arc<Snapshot>],
) {
    for metric in metrics.iter() {
        let kind = BAD_VALUES.iter().position(|name| *name == metric.value().name());
        if let (Some(kind), [location, column, file, ..]) = (kind, metric.labels())
            && let Some(table) =
                tables.iter().find(|table| table.inventory.root.name == location.value())
        {
            let (column, file) = (column.value().to_owned(), file.value().to_owned());
            let values = metric.value().as_usize() as u64;
            table.notify(Notice::BadValues { column, values, rounded: kind == 1, file });
        }
    }
    if metrics.sum_by_name(FILES_READ).is_some() {
        let added = ExecutionPlanMetricsSet::new();
        let rows = MetricBuilder::new(&added).global_counter(format!("rows_from_{worker}"));
        rows.add(metrics.output_rows().unwrap_or(0));
        added.clone_inner().iter().for_each(|metric| metrics.push(metric.clone()));
    }
}
