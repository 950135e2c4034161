//! Turns files' statistics into bounds on a slot's merged values. Whatever is in doubt is unknown.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal256Array, Float32Array, Float64Array,
    Int32Array, Int64Array, new_null_array,
};
use arrow::compute::kernels::cmp::gt;
use arrow::compute::{cast, interleave, nullif};
use arrow::datatypes::{DataType, i256};
use itertools::Itertools;
use parquet::basic::Type as Physical;

use crate::footer::RawStatistics;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::layout::SlotLocation;
use crate::scan::plan::predicate::Bounds;
use crate::scan::plan::slots::{SlotDecoding, SlotSource};
use crate::scan::row_group::RowGroupRead;
use crate::schema::OnBadValue;
use crate::schema::{Cast, Fit, Loss, relabel};

/// A row group or a page.
#[derive(Clone, Copy)]
pub(crate) struct Container<'a> {
    pub file: u32,
    pub rows: u64,
    /// Where the file stores the slot, if it does.
    pub location: Option<&'a SlotLocation>,
    pub statistics: Option<&'a RawStatistics>,
}

pub(crate) fn bounds(plan: &ScanPlan, slot: usize, containers: &[Container<'_>]) -> Option<Bounds> {
    const UNKNOWN: (usize, usize) = (0, 0);
    let slot = &plan.slots[slot];
    if matches!(slot.wanted, SlotSource::RowIndex | SlotSource::Search(..)) {
        return None;
    }
    let to = &slot.data_type;
    let mut sources = vec![[new_null_array(to, 1), new_null_array(to, 1)]];
    let constants = slot.path.as_ref().map(|path| &path.values).or(slot.fill.as_ref());
    sources.extend(constants.map(|values| [Arc::clone(values), Arc::clone(values)]));
    let (mut picks, mut nulls) = (vec![UNKNOWN; containers.len()], vec![None; containers.len()]);
    let (mut may_hold_nan, mut exact) = (vec![false; containers.len()], !to.is_floating());

    for (at, container) in
        containers.iter().enumerate().filter(|(_, container)| container.location.is_none())
    {
        let place =
            slot.path.as_ref().map_or(0, |path| path.of_file[container.file as usize] as usize);
        let value = constants.filter(|values| values.is_valid(place));
        (picks[at], nulls[at]) =
            value.map_or((UNKNOWN, Some(container.rows)), |_| ((1, place), Some(0)));
    }
    let described = containers
        .iter()
        .enumerate()
        .filter_map(|(at, container)| Some((container.location?, (at, container.statistics?))));
    for group in described.into_group_map_by(|(location, _)| location.stored_type).into_values() {
        let Some((read, cast)) =
            plan.read(group[0].0).ok().and_then(|read| Some((read, leaf_cast(read)?)))
        else {
            continue;
        };
        let is_strict = plan.input.on_bad_value == OnBadValue::Error;
        let counts_hold = is_strict || cast.adds_no_nulls(to);
        // A path fills in for NULLs, so statistics tell the whole story only where there are none.
        let group = group.into_iter().map(|(_, container)| container).filter(|(_, statistics)| {
            slot.path.is_none() || (counts_hold && statistics.nulls == Some(0))
        });
        let (places, all_statistics): (Vec<usize>, Vec<&RawStatistics>) = group.unzip();
        let physical = read.decoding.leaves[0].physical_type();
        let fitted = cast
            .keeps_order(to)
            .then(|| fitted_bounds(&all_statistics, physical, cast, to))
            .flatten();
        for (row, (&at, statistics)) in places.iter().zip(&all_statistics).enumerate() {
            nulls[at] =
                statistics.nulls.filter(|nulls| counts_hold && *nulls <= containers[at].rows);
            picks[at] = if fitted.is_some() { (sources.len(), row) } else { UNKNOWN };
            may_hold_nan[at] =
                cast.stored.is_floating() && to.is_floating() && statistics.nans != Some(0);
            let may_be_cut = physical == Physical::BYTE_ARRAY
                || matches!(cast.stored, DataType::FixedSizeBinary(_));
            exact &= !cast.stored.is_floating()
                && (statistics.exact || !may_be_cut || statistics.min.is_none());
        }
        sources.extend(fitted);
    }
    let side = |side: usize| {
        interleave(&sources.iter().map(|pair| pair[side].as_ref()).collect_vec(), &picks).ok()
    };
    Some(Bounds {
        min: side(0)?,
        max: side(1)?,
        nulls: nulls.into(),
        may_hold_nan: may_hold_nan.into(),
        exact,
    })
}

/// The cast for a slot that is not nested.
pub(crate) fn leaf_cast(read: &SlotDecoding) -> Option<&Cast> {
    match &read.fit {
        Fit::Leaf(cast) => Some(cast),
        _ => None,
    }
}

fn fitted_bounds(
    all_statistics: &[&RawStatistics],
    physical: Physical,
    cast: &Cast,
    to: &DataType,
) -> Option<[ArrayRef; 2]> {
    // Old statistics compare as signed numbers or signed bytes, whatever the type.
    let is_bytes = matches!(physical, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
    let needs_order = is_bytes || cast.stored.is_unsigned_integer();
    let sound = || {
        all_statistics.iter().map(|statistics| {
            Some(statistics).filter(|statistics| statistics.ordered || !needs_order)
        })
    };
    let min = decode(sound().map(|statistics| statistics?.min.as_deref()), physical, &cast.stored)?;
    let max = decode(sound().map(|statistics| statistics?.max.as_deref()), physical, &cast.stored)?;
    let upside_down = gt(&min, &max).ok()?;
    let doubtful: BooleanArray =
        upside_down.iter().map(|wrong| Some(wrong != Some(false))).collect();
    let fit = |bounds: &ArrayRef| {
        cast.apply(&nullif(bounds, &doubtful).ok()?, to, &mut Loss::under(OnBadValue::Null)).ok()
    };
    Some([fit(&min)?, fit(&max)?])
}

/// Plain-encoded values as the decoder would give them. NaN and wrong lengths are NULL.
fn decode<'a>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    physical: Physical,
    stored: &DataType,
) -> Option<ArrayRef> {
    use DataType::*;
    fn number<T, const N: usize>(bytes: Option<&[u8]>, read: fn([u8; N]) -> T) -> Option<T> {
        bytes?.try_into().ok().map(read)
    }
    if let Decimal128(_, scale) | Decimal256(_, scale) = stored {
        let unscaled = values.map(|bytes| match physical {
            Physical::INT32 => number(bytes, i32::from_le_bytes).map(i256::from),
            Physical::INT64 => number(bytes, i64::from_le_bytes).map(i256::from),
            _ => big_endian(bytes?),
        });
        return cast(
            &unscaled.collect::<Decimal256Array>().with_precision_and_scale(76, *scale).ok()?,
            stored,
        )
        .ok();
    }
    let array: ArrayRef = match (physical, stored) {
        (Physical::BOOLEAN, _) => Arc::new(
            values.map(|bytes| number(bytes, |[byte]| byte != 0)).collect::<BooleanArray>(),
        ),
        (Physical::INT32, _) => {
            Arc::new(values.map(|bytes| number(bytes, i32::from_le_bytes)).collect::<Int32Array>())
        }
        (Physical::INT64, _) => {
            Arc::new(values.map(|bytes| number(bytes, i64::from_le_bytes)).collect::<Int64Array>())
        }
        (Physical::FLOAT, _) => Arc::new(
            values
                .map(|bytes| number(bytes, f32::from_le_bytes).filter(|v| !v.is_nan()))
                .collect::<Float32Array>(),
        ),
        (Physical::DOUBLE, _) => Arc::new(
            values
                .map(|bytes| number(bytes, f64::from_le_bytes).filter(|v| !v.is_nan()))
                .collect::<Float64Array>(),
        ),
        (_, Utf8 | Binary | FixedSizeBinary(_)) => {
            return Some(Arc::new(values.collect::<BinaryArray>()));
        }
        _ => return None,
    };
    match stored {
        Int8 | Int16 | UInt8 | UInt16 => cast(&array, stored).ok(),
        UInt32 | UInt64 => relabel(&array, stored).ok(),
        _ => Some(array),
    }
}

fn big_endian(bytes: &[u8]) -> Option<i256> {
    let mut wide = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 32];
    wide[32usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i256::from_be_bytes(wide))
}

/// Bounds on a slot in each of `row_groups`. Until their chunk metadata is decoded, only row groups
/// that lack the slot have bounds.
pub(crate) fn bounds_in(
    plan: &ScanPlan,
    row_groups: &[RowGroupRead],
    slot: usize,
) -> Option<Bounds> {
    let containers = row_groups.iter().map(|row_group| {
        let location = plan.layout(row_group.meta.file).find(slot);
        let statistics = location.and_then(|location| Some(&row_group.statistics(location)?.raw));
        Container { file: row_group.meta.file, rows: row_group.meta.rows, location, statistics }
    });
    bounds(plan, slot, &containers.collect::<Vec<_>>())
}
