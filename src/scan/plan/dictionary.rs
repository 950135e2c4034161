//! Text that stays a dictionary, so that filters and groups do their work once for each entry.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, DictionaryArray, Int32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DataType, Int32Type, SchemaRef};
use arrow::error::ArrowError;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column};

use crate::batches::batch_of;
use crate::error::Result;
use crate::scan::plan::filter::passing;
use crate::scan::plan::slots::Slot;

/// The types that a table's columns and their fields have for text.
pub(crate) fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::Utf8)
}

pub(crate) fn dictionary_of(text: &DataType) -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(text.clone()))
}

/// The text slot that `output` casts to a dictionary, if `output` is only that cast.
pub(crate) fn asked_for(output: &PhysicalExprRef, slots: &[Slot]) -> Option<usize> {
    let cast = output.downcast_ref::<CastExpr>()?;
    let slot = cast.expr().downcast_ref::<Column>()?.index();
    let text = &slots[slot].data_type;
    (is_text(text) && *cast.cast_type() == dictionary_of(text)).then_some(slot)
}

/// Unpacks a dictionary `array` to the type `plain`. Other arrays are returned unchanged.
pub(crate) fn decoded(array: &ArrayRef, plain: &DataType) -> Result<ArrayRef, ArrowError> {
    match array.as_dictionary_opt::<Int32Type>().filter(|_| array.data_type() != plain) {
        Some(dictionary) if dictionary.values().is_empty() => {
            Ok(new_null_array(plain, array.len()))
        }
        Some(dictionary) => take(dictionary.values(), dictionary.keys(), None),
        None => Ok(Arc::clone(array)),
    }
}

/// `text` as a dictionary. Plain text gets one entry per row, which avoids hashing.
pub(crate) fn encoded(text: &ArrayRef) -> Result<ArrayRef> {
    if !is_text(text.data_type()) {
        return Ok(Arc::clone(text));
    }
    let rows = Int32Array::new((0..text.len() as i32).collect(), text.nulls().cloned());
    Ok(Arc::new(DictionaryArray::try_new(rows, Arc::clone(text))?))
}

/// Caches a result for the latest dictionary, since all batches of a chunk share one.
pub(crate) struct DictionaryMemo<T>(Option<(ArrayData, T)>);

impl<T> Default for DictionaryMemo<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> DictionaryMemo<T> {
    fn get(&mut self, entries: &ArrayRef, work: impl FnOnce() -> Result<T>) -> Result<&T> {
        let entries = entries.to_data();
        let known = self.0.take().filter(|(known, _)| known.ptr_eq(&entries));
        Ok(&self.0.insert(known.map_or_else(|| work().map(|done| (entries, done)), Ok)?).1)
    }
}

/// Casts the entries of a dictionary from the decoder to the type `text`.
pub(crate) fn with_entries(
    array: &ArrayRef,
    text: &DataType,
    memo: &mut DictionaryMemo<ArrayRef>,
) -> Result<ArrayRef> {
    let dictionary = array.as_dictionary::<Int32Type>();
    let entries = memo.get(dictionary.values(), || Ok(cast(dictionary.values(), text)?))?;
    Ok(Arc::new(dictionary.with_values(Arc::clone(entries))))
}

/// The rows of a dictionary that pass `filter`, which reads only the one column of `schema`.
pub(crate) fn passing_by_entry(
    filter: &PhysicalExprRef,
    schema: &SchemaRef,
    dictionary: &DictionaryArray<Int32Type>,
    memo: &mut DictionaryMemo<Vec<bool>>,
) -> Result<BooleanBuffer> {
    let verdicts = memo.get(dictionary.values(), || {
        let entries =
            concat(&[dictionary.values(), &new_null_array(dictionary.values().data_type(), 1)])?;
        let rows = entries.len();
        Ok(passing(filter, &batch_of(schema, vec![entries], rows)?)?.iter().collect())
    })?;
    let (keys, null) = (dictionary.keys().values(), verdicts.len() - 1);
    let passed = match verdicts[..null].contains(&true) {
        true => {
            BooleanBuffer::collect_bool(keys.len(), |row| verdicts[null.min(keys[row] as usize)])
        }
        false => BooleanBuffer::new_unset(keys.len()),
    };
    Ok(match dictionary.nulls() {
        Some(nulls) if verdicts[null] => &passed | &!nulls.inner(),
        Some(nulls) => &passed & nulls.inner(),
        None => passed,
    })
}
