//! What the drift report and the contract check need to know about values in files.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::kernels::cmp::{gt, lt, neq};
use arrow::compute::{cast, or, take};
use arrow::datatypes::{DataType, Schema};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::exec::in_task;
use crate::scan::input::ScanInput;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::request::ScanRequest;
use crate::scan::plan::units;
use crate::scan::read::columns::SlotReader;
use crate::scan::row_group::{RowGroupRead, for_each_file, narrow};
use crate::scan::statistics::bounds::bounds_in;
use crate::schema::{Fit, MergedColumn, PathValues};

const BATCH_ROWS: usize = 8192;

/// Runs `look` on each unit's row groups, with their chunk metadata decoded, and collects the
/// (column index, file) pairs that it reports.
async fn examine<F>(
    input: &ScanInput,
    columns: Vec<MergedColumn>,
    files: &[u32],
    look: impl Fn(Arc<ScanPlan>, Vec<RowGroupRead>) -> F + Clone + Send + 'static,
) -> Result<Vec<(usize, u32)>>
where
    F: Future<Output = Result<Vec<(usize, u32)>>> + Send,
{
    let schema =
        Arc::new(Schema::new(columns.iter().map(|column| Arc::clone(&column.field)).collect_vec()));
    let columns = columns.into_iter().map(Arc::new).collect();
    let request = ScanRequest::all(input.clone(), columns, schema, BATCH_ROWS);
    let (plan, threads) =
        (Arc::new(ScanPlan::for_statistics(&request, None)?), rayon::current_num_threads());
    let work = units::cut(input, files, threads, 1, None);
    let of_unit = |unit: usize| {
        let (plan, look) = (Arc::clone(&plan), look.clone());
        let mut row_groups =
            work.units[unit].row_groups.iter().copied().map(RowGroupRead::new).collect_vec();
        in_task(async move {
            for_each_file(&plan, &mut row_groups, |row_groups| narrow(&plan, row_groups, false))
                .await?;
            look(plan, row_groups).await
        })
    };
    let mut found: Vec<_> =
        stream::iter(0..work.units.len()).map(of_unit).buffered(threads).try_concat().await?;
    found.dedup();
    Ok(found)
}

/// For each of `columns`, the `files` in which it has a NULL. Uses null counts, and reads the data
/// only where a count is missing.
pub(crate) async fn files_with_nulls(
    input: &ScanInput,
    columns: Vec<MergedColumn>,
    files: &[u32],
) -> Result<Vec<Vec<u32>>> {
    let look = |plan: Arc<ScanPlan>, row_groups: Vec<RowGroupRead>| async move {
        let mut found = Vec::new();
        for slot in 0..plan.slots.len() {
            let counts = bounds_in(&plan, &row_groups, slot).map(|bounds| bounds.nulls);
            for (at, row_group) in row_groups.iter().enumerate() {
                let read = plan
                    .layout(row_group.meta.file)
                    .find(slot)
                    .and_then(|location| plan.read(location).ok());
                let has_nulls = match (
                    read.map(|read| &read.fit),
                    counts.as_ref().filter(|counts| counts.is_valid(at)),
                ) {
                    (None | Some(Fit::Conflict(_)), _) => false,
                    (_, Some(counts)) => counts.value(at) > 0,
                    (_, None) => data_has_nulls(&plan, row_group, slot).await?,
                };
                found.extend(has_nulls.then_some((slot, row_group.meta.file)));
            }
        }
        Ok(found)
    };
    let mut by_column = vec![Vec::new(); columns.len()];
    examine(input, columns, files, look)
        .await?
        .into_iter()
        .for_each(|(column, file)| by_column[column].push(file));
    Ok(by_column)
}

async fn data_has_nulls(plan: &ScanPlan, row_group: &RowGroupRead, slot: usize) -> Result<bool> {
    let mut values =
        SlotReader::open(plan, &Arc::from([row_group.clone()]), slot..slot + 1, None, BATCH_ROWS)
            .await?;
    for _ in (0..row_group.rows()).step_by(BATCH_ROWS) {
        match values.next() {
            Ok(arrays) if arrays.iter().any(|array| array.logical_null_count() > 0) => {
                return Ok(true);
            }
            // A value of the wrong type gets its own report, and is not a NULL.
            Err(Error::Conflict(_) | Error::BadValue { .. }) => return Ok(false),
            other => _ = other?,
        }
    }
    Ok(false)
}

/// The files whose statistics show other values for a partition key than their paths give. A report
/// must work on any folder, so where statistics cannot be read, nothing is shown.
pub(crate) async fn contradictions(
    input: &ScanInput,
    mut key: MergedColumn,
    is_by_day: bool,
) -> Vec<u32> {
    let Some(Ok(path)) = key.path.take() else { return Vec::new() };
    let columns = vec![key];
    let look = move |plan: Arc<ScanPlan>, row_groups: Vec<RowGroupRead>| {
        let differs = differs_from_path(&plan, &row_groups, &path, is_by_day).unwrap_or_default();
        std::future::ready(Ok(differs
            .into_iter()
            .map(|at| (0, row_groups[at].meta.file))
            .collect()))
    };
    let files = (0..input.inventory.files.len() as u32).collect_vec();
    examine(input, columns, &files, look)
        .await
        .into_iter()
        .flatten()
        .map(|(_, file)| file)
        .collect()
}

/// The positions of the row groups whose bounds disagree with their path's partition value. With
/// `is_by_day`, any time of a day agrees with that day's folder.
fn differs_from_path(
    plan: &ScanPlan,
    row_groups: &[RowGroupRead],
    path: &PathValues,
    is_by_day: bool,
) -> Option<Vec<usize>> {
    let bounds = bounds_in(plan, row_groups, 0)?;
    let places = UInt32Array::from_iter_values(
        row_groups.iter().map(|row_group| path.of_file[row_group.meta.file as usize]),
    );
    let coarse = |values: ArrayRef| {
        if is_by_day && values.data_type().is_temporal() {
            cast(&values, &DataType::Date32).ok()
        } else {
            Some(values)
        }
    };
    let (folder, min, max) = (
        coarse(take(&path.values, &places, None).ok()?)?,
        coarse(bounds.min)?,
        coarse(bounds.max)?,
    );
    // Writers may truncate bounds on long text, so a long value need only lie between them.
    let may_be_cut = !bounds.exact
        && folder.data_type().is_string()
        && arrow::compute::max(arrow::array::AsArray::as_primitive_opt::<
            arrow::datatypes::Int32Type,
        >(&arrow::compute::kernels::length::length(&folder).ok()?)?)?
            >= 16;
    let differs = match may_be_cut {
        true => or(&gt(&min, &folder).ok()?, &lt(&max, &folder).ok()?),
        false => or(&neq(&min, &folder).ok()?, &neq(&max, &folder).ok()?),
    };
    Some(differs.ok()?.iter().positions(|differs| differs == Some(true)).collect())
}
