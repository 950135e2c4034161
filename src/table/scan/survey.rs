//! Reads the statistics of a whole scan ahead of it: to answer `min`, `max` and `count` without any
//! data, and to start a top-k with the most promising units.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::SortOptions;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::bounds::Bounds;
use super::piece::{Piece, bounds_in, for_each_file, narrow};
use super::plan::Plan;
use super::schedule::in_task;
use super::units::Unit;
use crate::error::Result;

/// Up to this many row groups are surveyed faster than tasks are started.
const FEW_ROW_GROUPS: usize = 256;

/// What is known of one slot in one unit.
struct Surveyed {
    min: ScalarValue,
    max: ScalarValue,
    /// Whether those two are its least and greatest values.
    exact: bool,
    nulls: Option<usize>,
}

/// For each unit, for each slot.
async fn survey(
    plan: &Arc<Plan>,
    units: &Arc<[Unit]>,
    threads: usize,
) -> Result<Vec<Vec<Option<Surveyed>>>> {
    let is_remote = plan.snapshot.inventory.files.first().is_some_and(|file| file.is_remote());
    let in_tasks = units.iter().map(|unit| unit.groups.len()).sum::<usize>() > FEW_ROW_GROUPS;
    let one = |at: usize| {
        let (plan, units) = (Arc::clone(plan), Arc::clone(units));
        let work = async move {
            let mut pieces = units[at].groups.iter().copied().map(Piece::new).collect_vec();
            for_each_file(&plan, &mut pieces, |pieces| narrow(&plan, pieces, false)).await?;
            Ok((0..plan.slots.len())
                .map(|slot| condense(&bounds_in(&plan, &pieces, slot)?, &pieces))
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

fn condense(bounds: &Bounds, pieces: &[Piece]) -> Option<Surveyed> {
    let is_told = |(at, piece): (usize, &Piece)| {
        (bounds.min.is_valid(at) && bounds.max.is_valid(at))
            || (bounds.nulls.is_valid(at) && bounds.nulls.value(at) == piece.group.rows)
    };
    let (min, max) = extremes(&bounds.min, &bounds.max)?;
    let nulls = bounds.nulls.iter().map(|nulls| nulls.map(|nulls| nulls as usize)).sum();
    Some(Surveyed {
        min,
        max,
        exact: bounds.exact && pieces.iter().enumerate().all(is_told),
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
pub(super) async fn statistics(
    plan: &Arc<Plan>,
    units: &Arc<[Unit]>,
    threads: usize,
) -> Result<Vec<ColumnStatistics>> {
    let surveyed = survey(plan, units, threads).await?;
    let of_slot = |slot: usize| {
        let all: Vec<&Surveyed> =
            surveyed.iter().map(|unit| unit[slot].as_ref()).collect::<Option<_>>()?;
        let side = |side: fn(&Surveyed) -> &ScalarValue| {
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
pub(super) async fn best_first(
    plan: &Arc<Plan>,
    units: &Arc<[Unit]>,
    sort: SortOptions,
    threads: usize,
) -> Option<Vec<usize>> {
    let surveyed = survey(plan, units, threads).await.ok()?;
    let best = surveyed.iter().map(|unit| {
        unit.first()?
            .as_ref()
            .map(|slot| if sort.descending { slot.max.clone() } else { slot.min.clone() })
    });
    let best = ScalarValue::iter_to_array(best.collect::<Option<Vec<_>>>()?).ok()?;
    let order = arrow::compute::sort_to_indices(&best, Some(sort), None).ok()?;
    Some(order.values().iter().map(|at| *at as usize).collect())
}
