//! What the drift report and the contract check need to know about values in files.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::kernels::cmp::{gt, lt, neq};
use arrow::compute::{cast, or, take};
use arrow::datatypes::{DataType, Schema};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::columns::Columns;
use super::piece::{Piece, bounds_in, for_each_file, narrow};
use super::plan::Plan;
use super::request::Request;
use super::schedule::in_task;
use super::units;
use crate::error::Result;
use crate::schema::{Fit, MergedColumn, PathValues};
use crate::table::Snapshot;

const BATCH_ROWS: usize = 8192;

/// The pairs of a column's number and a file that `look` finds in each unit's narrowed pieces.
async fn examine<F>(
    snapshot: &Arc<Snapshot>,
    columns: Vec<MergedColumn>,
    files: &[u32],
    look: impl Fn(Arc<Plan>, Vec<Piece>) -> F + Clone + Send + 'static,
) -> Result<Vec<(usize, u32)>>
where
    F: Future<Output = Result<Vec<(usize, u32)>>> + Send,
{
    let schema =
        Arc::new(Schema::new(columns.iter().map(|column| Arc::clone(&column.field)).collect_vec()));
    let columns = columns.into_iter().map(Arc::new).collect();
    let request = Request::all(Arc::clone(snapshot), columns, schema, BATCH_ROWS);
    let (plan, threads) =
        (Arc::new(Plan::for_survey(&request, None)?), rayon::current_num_threads());
    let work = units::cut(snapshot, files, threads, 1, None);
    let of_unit = |unit: usize| {
        let (plan, look) = (Arc::clone(&plan), look.clone());
        let mut pieces = work.units[unit].groups.iter().copied().map(Piece::new).collect_vec();
        in_task(async move {
            for_each_file(&plan, &mut pieces, |pieces| narrow(&plan, pieces, false)).await?;
            look(plan, pieces).await
        })
    };
    let mut found: Vec<_> =
        stream::iter(0..work.units.len()).map(of_unit).buffered(threads).try_concat().await?;
    found.dedup();
    Ok(found)
}

/// For each of `columns`, those of `files` that hold a NULL in it: by their null counts, and by
/// their data where they have none.
pub(crate) async fn files_with_nulls(
    snapshot: &Arc<Snapshot>,
    columns: &[u32],
    files: &[u32],
) -> Result<Vec<Vec<u32>>> {
    let look = |plan: Arc<Plan>, pieces: Vec<Piece>| async move {
        let mut found = Vec::new();
        for slot in 0..plan.slots.len() {
            let counts = bounds_in(&plan, &pieces, slot).map(|bounds| bounds.nulls);
            for (at, piece) in pieces.iter().enumerate() {
                let read =
                    plan.layout(piece.group.file).find(slot).and_then(|held| plan.read(held).ok());
                let has_nulls = match (
                    read.map(|read| &read.fit),
                    counts.as_ref().filter(|counts| counts.is_valid(at)),
                ) {
                    (None | Some(Fit::Conflict(_)), _) => false,
                    (_, Some(counts)) => counts.value(at) > 0,
                    (_, None) => data_has_nulls(&plan, piece, slot).await?,
                };
                found.extend(has_nulls.then_some((slot, piece.group.file)));
            }
        }
        Ok(found)
    };
    let mut by_column = vec![Vec::new(); columns.len()];
    examine(snapshot, snapshot.merge(columns), files, look)
        .await?
        .into_iter()
        .for_each(|(column, file)| by_column[column].push(file));
    Ok(by_column)
}

async fn data_has_nulls(plan: &Plan, piece: &Piece, slot: usize) -> Result<bool> {
    let mut values =
        Columns::open(plan, &Arc::from([piece.clone()]), slot..slot + 1, None, BATCH_ROWS).await?;
    for _ in (0..piece.rows()).step_by(BATCH_ROWS) {
        match values.next() {
            Ok(arrays) if arrays.iter().any(|array| array.logical_null_count() > 0) => {
                return Ok(true);
            }
            // A value of the wrong type is reported as that.
            Err(crate::Error::Conflict(_) | crate::Error::BadValue { .. }) => return Ok(false),
            other => _ = other?,
        }
    }
    Ok(false)
}

/// The files whose statistics show other values for a partition key than their paths give. A report
/// must work on any folder, so where statistics cannot be read, nothing is shown.
pub(crate) async fn contradictions(snapshot: &Arc<Snapshot>, key: u32) -> Vec<u32> {
    let mut columns = snapshot.merge(&[key]);
    let Some(Ok(path)) = columns[0].path.take() else { return Vec::new() };
    let is_by_day = snapshot.model.path_type(key) == Some(DataType::Date32);
    let look = move |plan: Arc<Plan>, pieces: Vec<Piece>| {
        let differs = differs_from_path(&plan, &pieces, &path, is_by_day).unwrap_or_default();
        std::future::ready(Ok(differs.into_iter().map(|at| (0, pieces[at].group.file)).collect()))
    };
    let files = (0..snapshot.inventory.files.len() as u32).collect_vec();
    examine(snapshot, columns, &files, look)
        .await
        .into_iter()
        .flatten()
        .map(|(_, file)| file)
        .collect()
}

/// Any time of a day agrees with that day's folder.
fn differs_from_path(
    plan: &Plan,
    pieces: &[Piece],
    path: &PathValues,
    is_by_day: bool,
) -> Option<Vec<usize>> {
    let bounds = bounds_in(plan, pieces, 0)?;
    let places = UInt32Array::from_iter_values(
        pieces.iter().map(|piece| path.of_file[piece.group.file as usize]),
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
    // Bounds on text may be cut short, which shows in their being that long.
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
