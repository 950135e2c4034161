//! Rewrites a planned scan to suit the operators above it.

use std::sync::Arc;

use crate::exec::ExecRef;
use crate::scan::plan::dictionary::dictionary_of;
use crate::scan::plan::has_varying_width;
use crate::scan::source::ScanSource;
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};

/// Smaller row groups are decoded several at a time, and so not as dictionaries.
const LEAST_DICTIONARY_ROWS: u64 = 8 << 10;

fn with_source(config: &FileScanConfig, source: Arc<dyn FileSource>) -> FileScanConfigBuilder {
    FileScanConfigBuilder::from(config.clone()).with_source(source)
}

/// `plan`, if it is a scan, as one stream in the order of its files. All threads still decode.
pub(crate) fn in_file_order(plan: &ExecRef) -> Option<ExecRef> {
    let (config, source) = ScanSource::of(plan)?;
    let ordered = with_source(config, source.with(|source| source.in_order = source.threads > 1));
    Some(DataSourceExec::from_data_source(ordered.with_file_groups(source.turns(1)).build()))
}

/// `plan`, if it is a scan, told that an operator above gathers up to `rows` rows into one batch.
pub(crate) fn for_gathering(plan: &ExecRef, rows: usize) -> Option<ExecRef> {
    let (config, source) = ScanSource::of(plan)?;
    let mut types = source.request.schema.fields().iter().map(|field| field.data_type());
    if source.request.long.is_some() || !types.any(has_varying_width) {
        return None;
    }
    let rows = source.work.rows.min(rows as u64);
    let source = source.with(|source| source.request.gathered_rows = rows);
    Some(DataSourceExec::from_data_source(with_source(config, source).build()))
}

/// `plan` with its text `columns` as dictionaries, if it is a scan whose row groups are large
/// enough to repeat their entries.
pub(crate) fn with_dictionaries(plan: &ExecRef, columns: &[usize]) -> Option<ExecRef> {
    let (config, source) = ScanSource::of(plan)?;
    if source.work.rows / LEAST_DICTIONARY_ROWS < source.work.row_groups as u64 {
        return None;
    }
    let schema = plan.schema();
    let outputs = schema.fields().iter().enumerate().map(|(at, field)| {
        let mut output: PhysicalExprRef = Arc::new(Column::new(field.name(), at));
        if columns.contains(&at) {
            output = Arc::new(CastExpr::new(output, dictionary_of(field.data_type()), None));
        }
        (output, field.name().clone()).into()
    });
    let source = source.try_pushdown_projection(&ProjectionExprs::new(outputs)).ok()??;
    Some(DataSourceExec::from_data_source(with_source(config, source).build()))
}

/// `plan`, if it is a scan, told that only its first `rows` in this `order` are wanted.
pub(crate) fn for_top(plan: &ExecRef, order: &[PhysicalSortExpr], rows: usize) -> Option<ExecRef> {
    let (config, source) = ScanSource::of(plan).filter(|(config, _)| config.limit.is_none())?;
    let is_told_the_order = source.unprojected(order).ok()? == source.request.order;
    let source =
        is_told_the_order.then(|| source.with(|source| source.request.top = Some(rows)))?;
    Some(DataSourceExec::from_data_source(with_source(config, source).build()))
}

/// `plan`, if it is a scan, told that only the validity of `columns` matters, not their values.
pub(crate) fn for_counting(plan: &ExecRef, columns: Vec<usize>) -> Option<ExecRef> {
    let (config, source) = ScanSource::of(plan)?;
    if columns.is_empty() || source.request.long.is_some() {
        return None;
    }
    let source = source.with(|source| source.request.counted = columns);
    Some(DataSourceExec::from_data_source(with_source(config, source).build()))
}
