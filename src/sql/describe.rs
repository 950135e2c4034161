//! `DESCRIBE`, with types named as the `types` option takes them.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use crate::batches::{batch, texts};
use crate::error::Result;
use crate::schema::type_name;

pub(super) fn describe(schema: &Schema) -> Result<RecordBatch> {
    let fields = || schema.fields().iter();
    batch([
        ("column_name", texts(fields().map(|field| Some(field.name())))),
        ("data_type", texts(fields().map(|field| Some(type_name(field.data_type()))))),
        (
            "is_nullable",
            texts(fields().map(|field| Some(if field.is_nullable() { "YES" } else { "NO" }))),
        ),
    ])
}
