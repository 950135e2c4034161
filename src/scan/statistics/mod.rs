//! Reads the statistics of a whole scan ahead of it: to answer `min`, `max` and `count` without any
//! data, and to start a top-k with the most promising units.

pub(crate) mod bounds;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::SortOptions;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::error::Result;
use crate::exec::in_task;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::predicate::Bounds;
use crate::scan::plan::request::ScanRequest;
use crate::scan::plan::units::{RowGroupRef, Unit};
use crate::scan::row_group::{RowGroupRead, for_each_file, narrow};
use crate::scan::statistics::bounds::bounds_in;

/// Up to this many row groups, gathering statistics in place is faster than spawning tasks.
const FEW_ROW_GROUPS: usize = 256;
const SAMPLED_ROW_GROUPS: usize = 4;

/// What is known of one slot in one unit.
struct UnitStatistics {
    min: ScalarValue,
    max: ScalarValue,
    /// Whether `min` and `max` are actual values, rather than just bounds.
    exact: bool,
    nulls: Option<usize>,
}

/// Gathers statistics, indexed by unit and then by slot.
async fn gather(
    plan: &Arc<ScanPlan>,
    units: &Arc<[Unit]>,
    threads: usize,
) -> Result<Vec<Vec<Option<UnitStatistics>>>> {
    let is_remote = plan.input.inventory.is_remote();
    let in_tasks = units.iter().map(|unit| unit.row_groups.len()).sum::<usize>() > FEW_ROW_GROUPS;
    let one = |at: usize| {
        let (plan, units) = (Arc::clone(plan), Arc::clone(units));
        let work = async move {
            let mut row_groups =
                units[at].row_groups.iter().copied().map(RowGroupRead::new).collect_vec();
            for_each_file(&plan, &mut row_groups, |row_groups| narrow(&plan, row_groups, false))
                .await?;
            Ok((0..plan.slots.len())
                .map(|slot| condense(&bounds_in(&plan, &row_groups, slot)?, &row_groups))
                .collect())
        };
        if in_tasks { in_task(work) } else { work.boxed() }
    };
    stream::iter(0..units.len())
        .map(one)
        .buffered(if is_remote { 16.max(threads) } else { threads })
        .try_collect()
        .await
}

fn condense(bounds: &Bounds, row_groups: &[RowGroupRead]) -> Option<UnitStatistics> {
    let is_told = |(at, row_group): (usize, &RowGroupRead)| {
        (bounds.min.is_valid(at) && bounds.max.is_valid(at))
            || (bounds.nulls.is_valid(at) && bounds.nulls.value(at) == row_group.meta.rows)
    };
    let (min, max) = extremes(&bounds.min, &bounds.max)?;
    let nulls = bounds.nulls.iter().map(|nulls| nulls.map(|nulls| nulls as usize)).sum();
    Some(UnitStatistics {
        min,
        max,
        exact: bounds.exact && row_groups.iter().enumerate().all(is_told),
        nulls,
    })
}

/// The least of `mins` and the greatest of `maxes`.
fn extremes(mins: &ArrayRef, maxes: &ArrayRef) -> Option<(ScalarValue, ScalarValue)> {
    let (mut min, mut max) = (
        MinAccumulator::try_new(mins.data_type()).ok()?,
        MaxAccumulator::try_new(maxes.data_type()).ok()?,
    );
    min.update_batch(std::slice::from_ref(mins)).ok()?;
    max.update_batch(std::slice::from_ref(maxes)).ok()?;
    min.evaluate().ok().zip(max.evaluate().ok())
}

/// The statistics of each slot, as far as they are exact.
pub(crate) async fn statistics(
    plan: &Arc<ScanPlan>,
    units: &Arc<[Unit]>,
    threads: usize,
) -> Result<Vec<ColumnStatistics>> {
    let gathered = gather(plan, units, threads).await?;
    let of_slot = |slot: usize| {
        let all: Vec<&UnitStatistics> =
            gathered.iter().map(|unit| unit[slot].as_ref()).collect::<Option<_>>()?;
        let side = |side: fn(&UnitStatistics) -> &ScalarValue| {
            ScalarValue::iter_to_array(all.iter().map(|unit| side(unit).clone())).ok()
        };
        let exact = all
            .iter()
            .all(|unit| unit.exact)
            .then(|| extremes(&side(|unit| &unit.min)?, &side(|unit| &unit.max)?))
            .flatten();
        let (min, max) = exact.filter(|(min, _)| !min.is_null()).unzip();
        Some(ColumnStatistics {
            min_value: min.map_or(Precision::Absent, Precision::Exact),
            max_value: max.map_or(Precision::Absent, Precision::Exact),
            null_count: all
                .iter()
                .map(|unit| unit.nulls)
                .sum::<Option<usize>>()
                .map_or(Precision::Absent, Precision::Exact),
            ..ColumnStatistics::new_unknown()
        })
    };
    Ok((0..plan.slots.len())
        .map(|slot| of_slot(slot).unwrap_or_else(ColumnStatistics::new_unknown))
        .collect())
}

/// The units in the order of their best values in the plan's one slot.
pub(crate) async fn best_first(
    plan: &Arc<ScanPlan>,
    units: &Arc<[Unit]>,
    sort: SortOptions,
    threads: usize,
) -> Option<Vec<usize>> {
    let gathered = gather(plan, units, threads).await.ok()?;
    let best = gathered.iter().map(|unit| {
        unit.first()?
            .as_ref()
            .map(|slot| if sort.descending { slot.max.clone() } else { slot.min.clone() })
    });
    let best = ScalarValue::iter_to_array(best.collect::<Option<Vec<_>>>()?).ok()?;
    let order = arrow::compute::sort_to_indices(&best, Some(sort), None).ok()?;
    Some(order.values().iter().map(|at| *at as usize).collect())
}

/// The decoded bytes of a row, in the widest of a few of the row groups of `units`.
///
/// Only files that could hold a value of `least_bytes` are sampled, so most scans read nothing.
pub(crate) async fn sample_row_bytes(
    request: &ScanRequest,
    units: &[Unit],
    least_bytes: u64,
) -> Result<u64> {
    let files = &request.input.inventory.files;
    let largest = |group: &&RowGroupRef| {
        files[group.file as usize].summary().map_or(0, |file| file.largest_row_group)
    };
    let large = units
        .iter()
        .flat_map(|unit| &unit.row_groups)
        .filter(|group| largest(group) >= least_bytes)
        .collect_vec();
    let Some(densest) = large.iter().max_by_key(|group| largest(group) / group.rows.max(1)) else {
        return Ok(0);
    };
    let spread = large.iter().step_by(large.len().div_ceil(SAMPLED_ROW_GROUPS));
    let mut sample = spread.chain([densest]).map(|group| RowGroupRead::new(**group)).collect_vec();
    let plan = ScanPlan::without_filters(request, None)?;
    for_each_file(&plan, &mut sample, |row_groups| narrow(&plan, row_groups, false)).await?;
    Ok(sample
        .iter()
        .map(|read| read.decoded_bytes(&plan) / read.meta.rows.max(1))
        .max()
        .unwrap_or(0))
}

/// The least and greatest value of the plan's one slot in each of `units`, where it has no NULLs.
pub(crate) async fn ranges(
    plan: &Arc<ScanPlan>,
    units: &Arc<[Unit]>,
    threads: usize,
) -> Result<Vec<Option<(ScalarValue, ScalarValue)>>> {
    let range = |slots: Vec<Option<UnitStatistics>>| {
        let slot = slots.into_iter().next()??;
        (slot.exact && slot.nulls == Some(0)).then_some((slot.min, slot.max))
    };
    Ok(gather(plan, units, threads).await?.into_iter().map(range).collect())
}
