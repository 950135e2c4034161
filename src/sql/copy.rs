//! `COPY ... TO`, through the one writer.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::sql::parser::{CopyToSource, CopyToStatement};
use datafusion::sql::sqlparser::ast::{Query, Value};

use super::sugar;
use crate::error::Result;
use crate::table::{Snapshot, Source};
use crate::write::{Job, WriteOptions};

/// The query whose rows are to be written.
pub(super) fn query(copy: &CopyToStatement) -> Result<Box<Query>> {
    match &copy.source {
        CopyToSource::Query(query) => Ok(query.clone()),
        CopyToSource::Relation(name) => sugar::select_all(sugar::table(name.clone())),
    }
}

/// Writes `rows`, and gives their count.
pub(super) async fn write(
    copy: &CopyToStatement,
    rows: SendableRecordBatchStream,
    sources: Vec<Arc<Snapshot>>,
    template: &Source,
) -> Result<RecordBatch> {
    let mut options = WriteOptions { stored_as: copy.stored_as.clone(), ..WriteOptions::default() };
    if !copy.partitioned_by.is_empty() {
        options.set("partition_by", &copy.partitioned_by.join(","))?;
    }
    for (name, value) in &copy.options {
        options.set(
            name,
            &if let Value::Number(number, _) = value {
                number.clone()
            } else {
                value.clone().into_string().unwrap_or_default()
            },
        )?;
    }
    if !options.sort_by.is_empty() {
        return Err(crate::Error::option(
            "sort_by",
            "COPY has no such option\n  hint: give its query an ORDER BY",
        ));
    }
    let written =
        Job { destination: &copy.target, options, sources, expected_rows: None, template }
            .run(rows)
            .await?;
    Ok(RecordBatch::try_from_iter([(
        "count",
        Arc::new(UInt64Array::from(vec![written.rows])) as _,
    )])?)
}
