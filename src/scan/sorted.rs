//! Scans of files that are declared to be sorted, as streams that DataFusion need only merge.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::kernels::sort::LexicographicalComparator;
use arrow::compute::{SortOptions, concat_batches};
use datafusion::common::{ScalarValue, Statistics};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::functions::core::input_file_name;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr, ScalarFunctionExpr};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{DisplayFormatType, PlanProperties};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::exec::{ExecRef, UnaryOperator, bare_properties, map_batches};
use crate::scan::plan::ScanPlan;
use crate::scan::plan::units::{self, Unit};
use crate::scan::{ScanSource, hints, statistics};

/// Each stream decodes ahead, so beyond this many a sort takes less memory.
const MOST_STREAMS: usize = 16;

/// A column, by its id, and its direction.
pub(crate) type SortKey = (u32, SortOptions);

/// Plans `source` as sorted streams, if it outputs the first key of `order` and a few suffice.
pub(super) async fn plan(
    source: &ScanSource,
    files: &[u32],
    order: &[SortKey],
) -> Result<Option<ExecRef>> {
    let ScanSource { request, work, threads, .. } = source;
    let all = || {
        ProjectionExprs::from_indices(&Vec::from_iter(0..request.columns.len()), &request.schema)
    };
    if order.is_empty() || work.tasks > 1 || !work.bad_files.is_empty() {
        return Ok(None);
    }
    let mut outputs = request.projection.clone().unwrap_or_else(all).iter().cloned().collect_vec();
    let key = |(id, options): &SortKey| {
        let is_key = |column: &Column| request.columns[column.index()].id == *id;
        let at =
            outputs.iter().position(|output| output.expr.downcast_ref().is_some_and(is_key))?;
        Some((at, PhysicalSortExpr::new(Arc::new(Column::new(&outputs[at].alias, at)), *options)))
    };
    let (places, keys): (Vec<_>, Vec<_>) = order.iter().map_while(key).unzip();
    let Some(first) = places.first() else { return Ok(None) };

    let of_file = |file: &u32| {
        let work = units::cut(&request.input, &[*file], 1, 1, None);
        Unit {
            row_groups: work.units.iter().flat_map(|unit| unit.row_groups.clone()).collect(),
            ..Unit::default()
        }
    };
    let units: Arc<[_]> =
        files.iter().map(of_file).filter(|unit| !unit.row_groups.is_empty()).collect();
    let by_key = Arc::new(ScanPlan::for_statistics(request, Some(&outputs[*first].expr))?);
    let ranges = statistics::ranges(&by_key, &units, *threads).await?;
    let files = units.iter().map(|unit| unit.row_groups[0].file).zip(ranges).collect();
    let Some(chains) = chains(files, keys[0].options, keys.len() == 1) else { return Ok(None) };

    let name = ScalarFunctionExpr::try_new(
        input_file_name(),
        Vec::new(),
        &request.schema,
        Arc::default(),
    )?;
    outputs.push((Arc::new(name) as _, String::new()).into());
    let mut request = request.clone();
    request.projection = Some(ProjectionExprs::new(outputs));
    let stream = |files: Vec<u32>| {
        let work = units::cut(&request.input, &files, *threads, 1, None);
        let mut chain = ScanSource::new(request.clone(), work, *threads);
        chain.row_bytes = source.row_bytes;
        let scan = chain.into_plan(Statistics::new_unknown(&request.schema), None);
        CheckOrder(keys.clone()).over(hints::in_file_order(&scan).unwrap_or(scan))
    };
    Ok(Some(UnionExec::try_new(chains.into_iter().map(stream).collect())?))
}

/// Chains files whose ranges do not overlap. A file with no known range is a chain by itself.
fn chains(
    mut files: Vec<(u32, Option<(ScalarValue, ScalarValue)>)>,
    direction: SortOptions,
    may_touch: bool,
) -> Option<Vec<Vec<u32>>> {
    files.sort_by(|a, b| a.1.partial_cmp(&b.1).unwrap_or(std::cmp::Ordering::Equal));
    let mut chains: Vec<(Vec<u32>, Option<ScalarValue>)> = Vec::new();
    for (file, range) in files {
        let (min, max) = range.unzip();
        let ends_before = |end: &Option<ScalarValue>| {
            end.as_ref()
                .zip(min.as_ref())
                .is_some_and(|(end, min)| end < min || (may_touch && end == min))
        };
        match chains.iter().position(|(_, end)| ends_before(end)) {
            Some(at) => {
                chains[at].0.push(file);
                chains[at].1 = max;
            }
            None if chains.len() == MOST_STREAMS => return None,
            None => chains.push((vec![file], max)),
        }
    }
    let in_direction = |(mut files, _): (Vec<u32>, _)| {
        if direction.descending {
            files.reverse();
        }
        files
    };
    Some(chains.into_iter().map(in_direction).collect_vec()).filter(|chains| !chains.is_empty())
}

/// Declares an order, and fails if the rows break it. The input's last column is the file name.
#[derive(Debug, Clone)]
struct CheckOrder(Vec<PhysicalSortExpr>);

impl CheckOrder {
    fn check(&self, batch: &RecordBatch) -> DataFusionResult<()> {
        let keys: Vec<_> =
            self.0.iter().map(|key| key.evaluate_to_sort_column(batch)).try_collect()?;
        let order = LexicographicalComparator::try_new(&keys)?;
        let Some(row) = (1..batch.num_rows()).find(|row| order.compare(row - 1, *row).is_gt())
        else {
            return Ok(());
        };
        let file = batch.column(batch.num_columns() - 1).as_string::<i32>().value(row).to_owned();
        let name = |key: &PhysicalSortExpr| {
            format!("{} {}", key.expr.downcast_ref().map_or("", Column::name), key.options)
        };
        Err(Error::Unsorted { file, order: self.0.iter().map(name).join(", ") }.into())
    }
}

impl UnaryOperator for CheckOrder {
    const NAME: &str = "CheckOrder";

    fn properties(&self, input: &ExecRef) -> Arc<PlanProperties> {
        let fields = input.schema().fields().to_vec();
        let schema = Arc::new(arrow::datatypes::Schema::new(&fields[..fields.len() - 1]));
        let sorted =
            EquivalenceProperties::new_with_orderings(Arc::clone(&schema), [self.0.clone()]);
        Arc::new(bare_properties(input, schema).with_eq_properties(sorted))
    }

    fn show(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: [{}]", Self::NAME, self.0.iter().format(", "))
    }

    fn run(
        &self,
        input: &ExecRef,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let schema = Arc::clone(self.properties(input).eq_properties.schema());
        let (this, shown) = (self.clone(), Vec::from_iter(0..schema.fields().len()));
        let mut last_row: Option<RecordBatch> = None;
        Ok(map_batches(input.execute(partition, context)?, schema, move |batch| {
            if let Some(last) = batch.num_rows().checked_sub(1) {
                if let Some(before) = last_row.replace(batch.slice(last, 1)) {
                    this.check(&concat_batches(
                        batch.schema_ref(),
                        [&before, &batch.slice(0, 1)],
                    )?)?;
                }
                this.check(&batch)?;
            }
            Ok(batch.project(&shown)?)
        }))
    }
}
