//! Asks bloom filters whether a row group can hold the values that a filter requires.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal256Type, Field, Int64Type};
use datafusion::common::ScalarValue;
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;
use parquet::schema::types::ColumnDescriptor;

use super::bounds::leaf_cast;
use super::piece::Piece;
use super::plan::Plan;
use super::prune::Pruner;
use crate::error::{Error, Result};
use crate::footer::bloom_filter_length;
use crate::guard::guard;
use crate::options::OnBadValue;
use crate::schema::{Cast, Loss, relabel};

const MOST_VALUES: usize = 1024;
/// A longer range may only be a bound on the filter's length, which its header then gives.
const SURELY_SHORT: u64 = 2 << 20;

/// False if some bloom filter rules the piece out.
pub(super) async fn may_match(plan: &Plan, pruner: &Pruner, piece: &Piece) -> Result<bool> {
    let required: Vec<_> =
        pruner.required_values().filter(|(_, values)| values.len() <= MOST_VALUES).collect();
    for (slot, values) in required {
        let question = || {
            let held = plan.layout(piece.group.file).find(slot)?;
            let range = piece.statistics(held)?.bloom_filter.clone()?;
            let (slot, read) = (&plan.slots[slot], plan.read(held).ok()?);
            // Paths and rounding make values that were never stored.
            let as_stored = slot.path.is_none()
                && plan.snapshot.source.options.on_bad_value != OnBadValue::Round;
            let cast =
                leaf_cast(read).filter(|cast| as_stored && cast.keeps_order(&slot.data_type))?;
            let values = ScalarValue::iter_to_array(values.iter().cloned()).ok()?;
            Some((range, plain_encoded(&values, cast, &read.decoding.leaves[0])?))
        };
        let Some((mut range, values)) = question() else { continue };
        let read = async |range: Range<u64>| {
            Ok::<_, Error>(
                piece.fetch(plan, vec![range.clone()]).await?.get(range).unwrap_or_default(),
            )
        };
        if range.end - range.start > SURELY_SHORT {
            let header = read(range.start..range.start + 64).await?;
            range.end = range.end.min(range.start + bloom_filter_length(&header).unwrap_or(0));
        }
        let bytes = read(range).await?;
        let length = bytes.len().min(bloom_filter_length(&bytes).unwrap_or(0) as usize);
        let holds_any = guard(|| {
            Sbbf::from_bytes(&bytes[..length])
                .map(|filter| values.iter().any(|value| filter.check(&value[..])))
        });
        if holds_any == Ok(false) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The bytes that the file hashed for each of the table's `values`, if that can be told for all.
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
