//! Turns files' statistics into bounds on a slot's merged values. Whatever is in doubt is unknown.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal256Array, Float32Array, Float64Array,
    Int32Array, Int64Array, UInt64Array, new_null_array,
};
use arrow::compute::kernels::cmp::gt;
use arrow::compute::{cast, interleave, nullif};
use arrow::datatypes::{DataType, i256};
use itertools::Itertools;
use parquet::basic::Type as Physical;

use super::layout::Held;
use super::plan::Plan;
use super::slots::{Read, Wanted};
use crate::footer::Extent;
use crate::options::OnBadValue;
use crate::schema::{Cast, Fit, Loss, relabel};

/// A row group or a page.
#[derive(Clone, Copy)]
pub(super) struct Zone<'a> {
    pub file: u32,
    pub rows: u64,
    /// Where its file holds the slot, if it does.
    pub held: Option<&'a Held>,
    pub extent: Option<&'a Extent>,
}

/// For each zone, or NULL where unknown.
#[derive(Clone)]
pub(super) struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
    /// Writers leave NaN out of bounds, and seldom count it.
    pub may_hold_nan: BooleanArray,
    /// Whether the bounds that are known are values, and not merely beyond them.
    pub exact: bool,
}

pub(super) fn bounds(plan: &Plan, slot: usize, zones: &[Zone<'_>]) -> Option<Bounds> {
    const UNKNOWN: (usize, usize) = (0, 0);
    let slot = &plan.slots[slot];
    if matches!(slot.wanted, Wanted::RowIndex | Wanted::Search(..)) {
        return None;
    }
    let to = &slot.data_type;
    let mut sources = vec![[new_null_array(to, 1), new_null_array(to, 1)]];
    let constants = slot.path.as_ref().map(|path| &path.values).or(slot.fill.as_ref());
    sources.extend(constants.map(|values| [Arc::clone(values), Arc::clone(values)]));
    let (mut picks, mut nulls) = (vec![UNKNOWN; zones.len()], vec![None; zones.len()]);
    let (mut may_hold_nan, mut exact) = (vec![false; zones.len()], !to.is_floating());

    for (at, zone) in zones.iter().enumerate().filter(|(_, zone)| zone.held.is_none()) {
        let place = slot.path.as_ref().map_or(0, |path| path.of_file[zone.file as usize] as usize);
        let value = constants.filter(|values| values.is_valid(place));
        (picks[at], nulls[at]) =
            value.map_or((UNKNOWN, Some(zone.rows)), |_| ((1, place), Some(0)));
    }
    let described =
        zones.iter().enumerate().filter_map(|(at, zone)| Some((zone.held?, (at, zone.extent?))));
    for group in described.into_group_map_by(|(held, _)| held.form).into_values() {
        let Some((read, cast)) =
            plan.read(group[0].0).ok().and_then(|read| Some((read, leaf_cast(read)?)))
        else {
            continue;
        };
        let is_strict = plan.snapshot.source.options.on_bad_value == OnBadValue::Error;
        let counts_hold =
            is_strict || crate::schema::brief_type(&cast.stored) == crate::schema::brief_type(to);
        // A path fills in for NULLs, so statistics tell the whole story only where there are none.
        let group = group
            .into_iter()
            .map(|(_, zone)| zone)
            .filter(|(_, extent)| slot.path.is_none() || (counts_hold && extent.nulls == Some(0)));
        let (places, extents): (Vec<usize>, Vec<&Extent>) = group.unzip();
        let physical = read.decoding.leaves[0].physical_type();
        let fitted =
            cast.keeps_order(to).then(|| fitted_bounds(&extents, physical, cast, to)).flatten();
        for (row, (&at, extent)) in places.iter().zip(&extents).enumerate() {
            nulls[at] = extent.nulls.filter(|nulls| counts_hold && *nulls <= zones[at].rows);
            picks[at] = if fitted.is_some() { (sources.len(), row) } else { UNKNOWN };
            may_hold_nan[at] =
                cast.stored.is_floating() && to.is_floating() && extent.nans != Some(0);
            let may_be_cut = physical == Physical::BYTE_ARRAY
                || matches!(cast.stored, DataType::FixedSizeBinary(_));
            exact &=
                !cast.stored.is_floating() && (extent.exact || !may_be_cut || extent.min.is_none());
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

/// The cast of a slot that is one value in each row.
pub(super) fn leaf_cast(read: &Read) -> Option<&Cast> {
    match &read.fit {
        Fit::Leaf(cast) => Some(cast),
        _ => None,
    }
}

fn fitted_bounds(
    extents: &[&Extent],
    physical: Physical,
    cast: &Cast,
    to: &DataType,
) -> Option<[ArrayRef; 2]> {
    // Old statistics compare as signed numbers or signed bytes, whatever the type.
    let is_bytes = matches!(physical, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
    let needs_order = is_bytes || cast.stored.is_unsigned_integer();
    let sound = || {
        extents.iter().map(|extent| Some(extent).filter(|extent| extent.ordered || !needs_order))
    };
    let min = decode(sound().map(|extent| extent?.min.as_deref()), physical, &cast.stored)?;
    let max = decode(sound().map(|extent| extent?.max.as_deref()), physical, &cast.stored)?;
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
