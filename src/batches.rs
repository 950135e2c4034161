//! Short ways to build arrays and batches.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, ListBuilder, RecordBatch, RecordBatchOptions,
    StringArray, StringBuilder,
};
use arrow::datatypes::SchemaRef;

use crate::error::Result;

pub(crate) fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.map(|(name, values)| (name, values, true)),
    )?)
}

pub(crate) fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

pub(crate) fn numbers(values: impl Iterator<Item = Option<u64>>) -> ArrayRef {
    Arc::new(values.map(|number| number.map(|number| number as i64)).collect::<Int64Array>())
}

pub(crate) fn text_lists<L: IntoIterator<Item = String>>(
    lists: impl Iterator<Item = L>,
) -> ArrayRef {
    let mut builder = ListBuilder::new(StringBuilder::new());
    lists.for_each(|list| builder.append_value(list.into_iter().map(Some)));
    Arc::new(builder.finish())
}

/// Copies text and bytes out of buffers that they use little of, so that those can be freed.
pub(crate) fn shrunk(array: ArrayRef) -> ArrayRef {
    let is_wasteful = |used: usize| used * 2 < array.get_buffer_memory_size();
    match (array.as_string_view_opt(), array.as_binary_view_opt()) {
        (Some(text), _) if is_wasteful(text.total_buffer_bytes_used()) => Arc::new(text.gc()),
        (_, Some(bytes)) if is_wasteful(bytes.total_buffer_bytes_used()) => Arc::new(bytes.gc()),
        _ => array,
    }
}

/// A batch that may have no columns.
pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}
