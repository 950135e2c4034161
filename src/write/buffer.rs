//! Buffers a row group until it is written. Memory grows with the values, not with the NULLs.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, MutableArrayData, RecordBatch, make_array,
    new_null_array,
};
use arrow::compute::{concat, filter};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use itertools::Itertools;

use crate::batches::shrunk;

/// What an array takes besides its values.
const ARRAY_BYTES: usize = 200;
/// Arrays shorter than this are joined once there are a few of them.
const SHORT: usize = 256;

#[derive(Default)]
pub(super) struct Buffer {
    pub columns: Vec<Column>,
    pub rows: usize,
    /// The size of the values; `memory` adds the overhead of holding them.
    pub bytes: usize,
    pub memory: usize,
}

/// The values of the rows in `runs`, end to end. All other rows are NULL.
#[derive(Default)]
pub(super) struct Column {
    parts: Vec<ArrayRef>,
    /// Each run's first row and length.
    runs: Vec<(u32, u32)>,
}

/// About what the values of `array` take in a file, before compression.
pub(super) fn value_bytes(array: &dyn Array) -> usize {
    let values = array.len() - array.logical_null_count();
    let of_views = |views: &[u128]| views.iter().map(|view| *view as u32 as usize + 4).sum();
    match (
        array.data_type().primitive_width(),
        array.as_string_view_opt(),
        array.as_binary_view_opt(),
    ) {
        _ if values == 0 => 0,
        (Some(width), ..) => values * width,
        (_, Some(text), _) => of_views(text.views()),
        (.., Some(bytes)) => of_views(bytes.views()),
        _ => array
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| array.get_buffer_memory_size()),
    }
}

impl Buffer {
    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), ArrowError> {
        self.columns.resize_with(batch.num_columns(), Column::default);
        for (column, array) in self
            .columns
            .iter_mut()
            .zip(batch.columns())
            .filter(|(_, array)| array.logical_null_count() < array.len())
        {
            let (bytes, arrays, runs) = (value_bytes(array), column.parts.len(), column.runs.len());
            column.add(array, self.rows)?;
            self.bytes += bytes;
            self.memory = (self.memory
                + bytes
                + column.parts.len() * ARRAY_BYTES
                + (column.runs.len() - runs) * 8)
                .saturating_sub(arrays * ARRAY_BYTES);
        }
        self.rows += batch.num_rows();
        Ok(())
    }
}

impl Column {
    fn add(&mut self, array: &ArrayRef, first_row: usize) -> Result<(), ArrowError> {
        match array.nulls().filter(|nulls| nulls.null_count() * 2 > nulls.len()) {
            Some(nulls) => {
                nulls
                    .valid_slices()
                    .for_each(|(start, end)| self.cover(first_row + start, end - start));
                self.parts
                    .push(shrunk(filter(array, &BooleanArray::new(nulls.inner().clone(), None))?));
            }
            None => {
                self.cover(first_row, array.len());
                self.parts.push(shrunk(Arc::clone(array)));
            }
        }
        let short = self.parts.iter().rev().take_while(|part| part.len() < SHORT).count();
        if short >= 4 {
            let parts = self.parts.split_off(self.parts.len() - short);
            self.parts.push(shrunk(concat(&parts.iter().map(|part| part.as_ref()).collect_vec())?));
        }
        Ok(())
    }

    fn cover(&mut self, start: usize, length: usize) {
        match self.runs.last_mut() {
            Some((first, covered)) if (*first + *covered) as usize == start => {
                *covered += length as u32
            }
            _ => self.runs.push((start as u32, length as u32)),
        }
    }

    /// Arrays that hold all `rows` of the column, NULLs and all.
    pub fn into_arrays(
        self,
        data_type: &DataType,
        rows: usize,
    ) -> Result<Vec<ArrayRef>, ArrowError> {
        if self.runs == [(0, rows as u32)] {
            return Ok(self.parts);
        } else if self.parts.is_empty() {
            return Ok(vec![new_null_array(data_type, rows)]);
        }
        let values = concat(&self.parts.iter().map(|part| part.as_ref()).collect_vec())?.to_data();
        let (mut whole, mut used) = (MutableArrayData::new(vec![&values], true, rows), 0);
        for (start, length) in
            self.runs.into_iter().map(|(start, length)| (start as usize, length as usize))
        {
            whole.try_extend_nulls(start - whole.len())?;
            whole.try_extend(0, used, used + length)?;
            used += length;
        }
        whole.try_extend_nulls(rows - whole.len())?;
        Ok(vec![make_array(whole.freeze())])
    }
}
