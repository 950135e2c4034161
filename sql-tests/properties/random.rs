//! Seeded choices, and random values of any type.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Int64Array, ListArray, MapArray, RecordBatch, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    /// For a test that may take more seeds than a byte holds.
    pub fn with_long_seed(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn within(&mut self, range: Range<i64>) -> i64 {
        self.0.random_range(range)
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.within(0..end as i64) as usize
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            let other = self.below(last + 1);
            items.swap(last, other);
        }
    }

    pub fn batch(&mut self, fields: Vec<Field>, rows: usize) -> RecordBatch {
        let columns = fields.iter().map(|field| self.array(field, rows)).collect();
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).unwrap()
    }

    /// Its leaves are made of small whole numbers, which survive any merge.
    fn array(&mut self, field: &Field, rows: usize) -> ArrayRef {
        let valid: Vec<bool> =
            (0..rows).map(|_| !(field.is_nullable() && self.one_in(4))).collect();
        let nulls = field.is_nullable().then(|| NullBuffer::from(valid.clone()));
        match field.data_type() {
            DataType::Null => new_null_array(&DataType::Null, rows),
            DataType::Struct(fields) => {
                let columns = fields.iter().map(|inner| self.array(inner, rows)).collect();
                Arc::new(StructArray::new(fields.clone(), columns, nulls))
            }
            DataType::List(item) => {
                let (offsets, items) = self.items(item, &valid, 3);
                Arc::new(ListArray::new(Arc::clone(item), offsets, items, nulls))
            }
            DataType::Map(entry, _) => {
                let (offsets, entries) = self.items(entry, &valid, 1);
                let entries = entries.as_struct().clone();
                Arc::new(MapArray::new(Arc::clone(entry), offsets, entries, nulls, false))
            }
            leaf => {
                let numbers: Int64Array =
                    valid.iter().map(|valid| valid.then(|| self.within(0..100))).collect();
                cast(&numbers, leaf).unwrap()
            }
        }
    }

    /// Up to `most` items for each row that is `valid`.
    fn items(
        &mut self,
        item: &Field,
        valid: &[bool],
        most: usize,
    ) -> (OffsetBuffer<i32>, ArrayRef) {
        let lengths: Vec<usize> =
            valid.iter().map(|valid| if *valid { self.below(most + 1) } else { 0 }).collect();
        let items = self.array(item, lengths.iter().sum());
        (OffsetBuffer::from_lengths(lengths), items)
    }
}
