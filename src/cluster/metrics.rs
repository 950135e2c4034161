//! What a client takes from the metrics of its workers' scans.

use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};

use crate::notice::Notice;
use crate::scan::ScanInput;
use crate::scan::plan::metrics::{BAD_VALUES, FILES_READ};

/// Turns the bad-value metrics of a scan on `worker` into notices of the matching table in
/// `tables`, and adds a metric for the rows that the worker returned.
pub(crate) fn take_in_metrics(metrics: &mut MetricsSet, worker: &str, tables: &[ScanInput]) {
    for metric in metrics.iter() {
        let kind = BAD_VALUES.iter().position(|name| *name == metric.value().name());
        if let (Some(kind), [location, column, file, ..]) = (kind, metric.labels())
            && let Some(table) =
                tables.iter().find(|table| table.inventory.root.name == location.value())
        {
            let (column, file) = (column.value().to_owned(), file.value().to_owned());
            let values = metric.value().as_usize() as u64;
            table.notices.push(Notice::BadValues { column, values, rounded: kind == 1, file });
        }
    }
    if metrics.sum_by_name(FILES_READ).is_some() {
        let added = ExecutionPlanMetricsSet::new();
        let rows = MetricBuilder::new(&added).global_counter(format!("rows_from_{worker}"));
        rows.add(metrics.output_rows().unwrap_or(0));
        added.clone_inner().iter().for_each(|metric| metrics.push(metric.clone()));
    }
}
