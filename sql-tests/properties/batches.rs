//! No batch is empty, and large values make batches shorter instead of larger.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use datafusion::prelude::SessionConfig;

use super::random::Dice;
use super::{context_of, query};
use crate::support::files;
use crate::support::place::Place;

/// 40 MiB in all, in far fewer rows than a batch may have.
const ROWS: usize = 640;
const ROW_BYTES: usize = 64 << 10;
/// The scan aims at 16 MiB.
const MOST_BYTES: usize = 24 << 20;

/// `rows` values of `ROW_BYTES` each: strings, or else lists of that many `items`.
fn large_values(rows: usize, items: Option<usize>) -> ArrayRef {
    let each = items.unwrap_or(1);
    let text = "x".repeat(ROW_BYTES / each);
    let strings: ArrayRef = Arc::new(StringArray::from(vec![text.as_str(); rows * each]));
    if items.is_none() {
        return strings;
    }
    let item = Arc::new(Field::new("item", DataType::Utf8, true));
    Arc::new(ListArray::new(item, OffsetBuffer::from_lengths(vec![each; rows]), strings, None))
}

/// The bytes of text in a column, with each repeat counted.
fn text_bytes(array: &ArrayRef) -> usize {
    if let Some(lists) = array.as_list_opt::<i32>() {
        text_bytes(lists.values())
    } else if let Some(views) = array.as_string_view_opt() {
        views.total_buffer_bytes_used()
    } else {
        let strings = array.as_string::<i32>();
        (strings.value_offsets()[strings.len()] - strings.value_offsets()[0]) as usize
    }
}

#[tokio::test]
async fn batches_are_bounded_in_bytes_and_never_empty() {
    let mut dice = Dice::new(0);
    let layouts =
        [(1, None, "plain"), (1, None, ""), (4, None, "group_rows=50"), (1, Some(256), "")];
    for (count, items, how) in layouts {
        let (place, rows) = (Place::local(), ROWS / count);
        let values = large_values(rows, items);
        for at in 0..count {
            let ids = (at * rows..(at + 1) * rows).map(|id| id as i64);
            let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
            let batch = RecordBatch::try_from_iter([("id", ids), ("v", Arc::clone(&values))]);
            place.write(&format!("part-{at}.parquet"), files::parquet(&batch.unwrap(), how));
        }
        let context = context_of(&place, SessionConfig::new().with_target_partitions(1)).await;

        // Most rows pass, then so few that most batches have none, then none at all.
        let (few, many) = (5 + dice.below(20), 300 + dice.below(100));
        let filters = [
            (format!("id % {few} <> 0"), ROWS - ROWS.div_ceil(few)),
            (format!("id % {many} = 0"), ROWS.div_ceil(many)),
            ("id * id = 2".to_owned(), 0),
        ];
        for (filter, expected) in filters {
            let case = format!("{count} files, {items:?} items, {how:?}, {filter}");
            let batches = query(&context, &format!("SELECT v FROM t WHERE {filter}")).await;
            assert_eq!(
                batches.iter().map(RecordBatch::num_rows).sum::<usize>(),
                expected,
                "{case}"
            );
            for batch in &batches {
                let bytes = text_bytes(batch.column(0));
                assert!(batch.num_rows() > 0, "{case}: an empty batch");
                assert!(bytes <= MOST_BYTES, "{case}: a batch of {bytes} bytes");
            }
        }
    }
}
