//! A filter's values as the bytes that a file would store for them.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal256Type, Field, Int64Type};
use datafusion::common::ScalarValue;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

use crate::scan::plan::ScanPlan;
use crate::scan::plan::layout::SlotLocation;
use crate::scan::statistics::bounds::leaf_cast;
use crate::schema::OnBadValue;
use crate::schema::{Cast, Loss, relabel};

/// The bytes that a file stores at `location` for each of `values`, if all can be determined.
#[allow(clippy::mutable_key_type, reason = "DataFusion's own set")]
pub(crate) fn as_stored(
    plan: &ScanPlan,
    location: &SlotLocation,
    values: &HashSet<ScalarValue>,
) -> Option<Vec<Vec<u8>>> {
    let (slot, read) = (&plan.slots[location.slot], plan.read(location).ok()?);
    // Paths and rounding make values that were never stored.
    let is_faithful = slot.path.is_none() && plan.input.on_bad_value != OnBadValue::Round;
    let cast = leaf_cast(read).filter(|cast| is_faithful && cast.keeps_order(&slot.data_type))?;
    let values = ScalarValue::iter_to_array(values.iter().cloned()).ok()?;
    plain_encoded(&values, cast, &read.decoding.leaves[0])
}

fn plain_encoded(
    values: &ArrayRef,
    forward: &Cast,
    column: &ColumnDescriptor,
) -> Option<Vec<Vec<u8>>> {
    use DataType::*;
    let stored = &forward.stored;
    // Floats have two zeros, and a zone that is added moves every value.
    let same_zone = matches!(stored, Timestamp(_, Some(_)))
        == matches!(values.data_type(), Timestamp(_, Some(_)));
    if values.null_count() > 0
        || stored.is_floating()
        || values.data_type().is_floating()
        || !same_zone
    {
        return None;
    }
    let back = Cast::new(&Field::new("", values.data_type().clone(), true), None);
    let values = back.apply(values, stored, &mut Loss::default()).ok()?;
    let numbers: Vec<[u8; 32]> = match stored {
        Utf8 | Binary | FixedSizeBinary(_) => {
            return Some(
                cast(&values, &Binary)
                    .ok()?
                    .as_binary::<i32>()
                    .iter()
                    .flatten()
                    .map(Vec::from)
                    .collect(),
            );
        }
        Decimal128(_, scale) | Decimal256(_, scale) => {
            let wide = cast(&values, &Decimal256(76, *scale)).ok()?;
            wide.as_primitive::<Decimal256Type>()
                .values()
                .iter()
                .map(|value| value.to_le_bytes())
                .collect()
        }
        _ => {
            let wide =
                if *stored == UInt64 { relabel(&values, &Int64) } else { cast(&values, &Int64) }
                    .ok()?;
            wide.as_primitive::<Int64Type>()
                .values()
                .iter()
                .map(|value| arrow::datatypes::i256::from(*value).to_le_bytes())
                .collect()
        }
    };
    let encode = |number: &[u8; 32]| match column.physical_type() {
        Physical::INT32 => Some(number[..4].to_vec()),
        Physical::INT64 => Some(number[..8].to_vec()),
        Physical::FIXED_LEN_BYTE_ARRAY => {
            Some(number.get(..column.type_length() as usize)?.iter().rev().copied().collect())
        }
        _ => None,
    };
    numbers.iter().map(encode).collect()
}
