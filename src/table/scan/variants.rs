//! A planned scan, changed to suit what is above it.

use std::sync::Arc;

use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;

use super::coded::coded;
use super::source::ScanSource;
use crate::table::step::Node;

/// Smaller row groups are decoded several at a time, and so not as dictionaries.
const LEAST_CODED_ROWS: u64 = 8 << 10;

fn with_source(config: &FileScanConfig, source: Arc<dyn FileSource>) -> FileScanConfigBuilder {
    FileScanConfigBuilder::from(config.clone()).with_source(source)
}

/// `plan` with its rows in the order of their files, if it only passes on the rows of one scan.
/// All threads still decode.
pub(crate) fn in_file_order(plan: &Node) -> Option<Node> {
    if plan.is::<CoalescePartitionsExec>()
        || plan.is::<GlobalLimitExec>()
        || plan.is::<ProjectionExec>()
    {
        let input = in_file_order(plan.children().first()?)?;
        return replace_children_if_necessary(Arc::clone(plan), vec![input]).ok();
    }
    let (config, source) = ScanSource::of(plan).filter(|(_, source)| source.threads > 1)?;
    let ordered = with_source(config, source.with(|source| source.in_order = true));
    Some(DataSourceExec::from_data_source(ordered.with_file_groups(source.turns(1)).build()))
}

/// `plan` with its text `columns` as dictionaries, if it is a scan whose row groups are large enough
/// to repeat their entries.
pub(in crate::table) fn with_codes(plan: &Node, columns: &[usize]) -> Option<Node> {
    let (config, source) = ScanSource::of(plan)?;
    if source.work.rows / LEAST_CODED_ROWS < source.work.row_groups as u64 {
        return None;
    }
    let schema = plan.schema();
    let outputs = schema.fields().iter().enumerate().map(|(at, field)| {
        let mut output: PhysicalExprRef = Arc::new(Column::new(field.name(), at));
        if columns.contains(&at) {
            output = Arc::new(CastExpr::new(output, coded(field.data_type()), None));
        }
        (output, field.name().clone()).into()
    });
    let source = source.try_pushdown_projection(&ProjectionExprs::new(outputs)).ok()??;
    Some(DataSourceExec::from_data_source(with_source(config, source).build()))
}

/// `plan`, if it is a scan, told that only its first `rows` in this `order` are wanted.
pub(in crate::table) fn for_top(
    plan: &Node,
    order: &[PhysicalSortExpr],
    rows: usize,
) -> Option<Node> {
    let (config, source) = ScanSource::of(plan).filter(|(config, _)| config.limit.is_none())?;
    let is_told_the_order = source.unprojected(order).ok()? == source.request.order;
    let source =
        is_told_the_order.then(|| source.with(|source| source.request.top = Some(rows)))?;
    Some(DataSourceExec::from_data_source(with_source(config, source).build()))
}

/// `plan`, if it is a scan, told that of these `columns` it only matters where they are NULL.
pub(in crate::table) fn for_counting(plan: &Node, columns: Vec<usize>) -> Option<Node> {
    let (config, source) = ScanSource::of(plan)?;
    if columns.is_empty() || source.request.long.is_some() {
        return None;
    }
    let source = source.with(|source| source.request.counted = columns);
    Some(DataSourceExec::from_data_source(with_source(config, source).build()))
}
