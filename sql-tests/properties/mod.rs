//! What must hold for any files and any query. Inputs come from fixed seeds, so a failure repeats.

mod batches;
mod codes;
mod damage;
mod drift;
mod narrowing;
mod order;
mod packing;
mod pruning;
mod random;
mod statements;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::prelude::{SessionConfig, SessionContext};
use marquetry::MergedTable;

use crate::support::cells;
use crate::support::place::Place;

/// A context in which `t` is the table at `place`.
async fn context_of(place: &Place, config: SessionConfig) -> SessionContext {
    context_with(place, config, &[]).await
}

async fn context_with(
    place: &Place,
    config: SessionConfig,
    options: &[(&str, &str)],
) -> SessionContext {
    let context = SessionContext::new_with_config(config);
    marquetry::register(&context).unwrap();
    let table = MergedTable::builder(place.root());
    let table = options
        .iter()
        .fold(table, |table, (name, value)| table.option(name, value))
        .build()
        .await
        .unwrap();
    context.register_table("t", Arc::new(table)).unwrap();
    context
}

async fn query(context: &SessionContext, sql: &str) -> Vec<RecordBatch> {
    let frame = context.sql(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    frame.collect().await.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

/// Fails unless both hold the same rows, in any order.
#[track_caller]
fn assert_same_rows(got: &[RecordBatch], expected: &[RecordBatch], case: &str) {
    let (mut got, mut expected) = (cells(got), cells(expected));
    got.sort();
    expected.sort();
    assert_eq!(got.len(), expected.len(), "the number of rows of {case}");
    for (got, expected) in got.iter().zip(&expected) {
        assert_eq!(got, expected, "a row of {case}");
    }
}
