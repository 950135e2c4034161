//! Gives decoded bytes and integers the meaning that their file declares.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, Int64Array, IntervalMonthDayNanoArray,
    make_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Float32Type, Float64Type, IntervalMonthDayNano, TimeUnit};
use arrow::error::ArrowError;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
pub(crate) const NANOS_PER_DAY: i128 = 86_400_000_000_000;

pub(crate) fn nanos_per(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// `array` under another type of the same layout.
pub(crate) fn relabel(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    array.to_data().into_builder().data_type(to.clone()).build().map(make_array)
}

/// A struct's field, with the struct's NULLs applied. A required field has no NULLs of its own.
pub(crate) fn null_under(parent: &dyn Array, field: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match parent.null_count() > 0 && !field.data_type().is_null() {
        true => arrow::compute::nullif(field, &arrow::compute::is_null(parent)?),
        false => Ok(Arc::clone(field)),
    }
}

/// An INT96 is the nanosecond of its day, then its Julian day.
fn int96_nanos(bytes: &[u8]) -> Option<i128> {
    let (nanos, day) = bytes.split_first_chunk()?;
    let day = i128::from(i32::from_le_bytes(*day.first_chunk()?)) - JULIAN_DAY_OF_1970;
    Some(day * NANOS_PER_DAY + i128::from(i64::from_le_bytes(*nanos)))
}

/// INT96 values in `unit`, NULL where out of range, and which of them lost digits.
pub(super) fn int96(values: &FixedSizeBinaryArray, unit: TimeUnit) -> (Int64Array, BooleanBuffer) {
    let step = nanos_per(unit);
    let nanos: Vec<_> = values.iter().map(|bytes| int96_nanos(bytes?)).collect();
    let ticks = nanos.iter().map(|nanos| i64::try_from((*nanos)?.div_euclid(step)).ok()).collect();
    (ticks, nanos.iter().map(|nanos| nanos.is_some_and(|nanos| nanos % step != 0)).collect())
}

pub(super) fn show_int96(bytes: &[u8]) -> String {
    let second = nanos_per(TimeUnit::Second);
    let moment = int96_nanos(bytes).and_then(|nanos| {
        chrono::DateTime::from_timestamp(
            nanos.div_euclid(second).try_into().ok()?,
            nanos.rem_euclid(second) as u32,
        )
    });
    moment.map_or("a time beyond any calendar".to_owned(), |moment| moment.naive_utc().to_string())
}

/// An INTERVAL is months, days and milliseconds.
pub(super) fn intervals(values: &FixedSizeBinaryArray) -> ArrayRef {
    let interval = |bytes: Option<&[u8]>| {
        let [months, days, millis] = bytes?.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
        Some(IntervalMonthDayNano::new(months as i32, days as i32, i64::from(millis) * 1_000_000))
    };
    Arc::new(values.iter().map(interval).collect::<IntervalMonthDayNanoArray>())
}

/// Clears the sign of every NaN. Arrow would sort a NaN that has one, as `0.0 / 0.0` does on x86,
/// below every number and apart from the other NaNs.
pub(crate) fn unsigned_nans(array: ArrayRef) -> ArrayRef {
    macro_rules! clear {
        ($arrow:ty, $float:ty) => {{
            let floats = array.as_primitive::<$arrow>();
            let odd =
                |value: &$float| value.is_nan() & (value.to_bits() != <$float>::NAN.to_bits());
            // No early exit, so that the loop is vectorised.
            if floats.values().iter().fold(false, |found, value| found | odd(value)) {
                return Arc::new(floats.unary::<_, $arrow>(|value| {
                    if value.is_nan() { <$float>::NAN } else { value }
                }));
            }
        }};
    }
    match array.data_type() {
        DataType::Float32 => clear!(Float32Type, f32),
        DataType::Float64 => clear!(Float64Type, f64),
        _ => {}
    }
    array
}
