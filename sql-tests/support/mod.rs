//! What the tests share.

pub mod command;
pub mod files;
pub mod place;
pub mod server;
pub mod totals;
#[cfg(feature = "cluster")]
pub mod worker;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use marquetry::{Error, Session};

pub async fn run(session: &Session, sql: &str) -> Result<Vec<RecordBatch>, Error> {
    Ok(session.sql(sql).await?.try_collect().await?)
}

/// Each row's values as text.
pub fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
            .collect();
        rows.extend(
            (0..batch.num_rows())
                .map(|row| columns.iter().map(|column| column.value(row).to_string()).collect()),
        );
    }
    rows
}
