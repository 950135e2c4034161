//! `COPY ... TO`, through the one writer.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::sql::parser::{CopyToSource, CopyToStatement};
use datafusion::sql::sqlparser::ast::{Query, Value};

use crate::error::{Error, Result};
use crate::scan::MemoryBudget;
use crate::sql::parse::select_all;
use crate::table::{Snapshot, TableSpec};
use crate::write::{WriteJob, WriteOptions};

/// The query whose rows are to be written.
pub(in crate::sql) fn query(copy: &CopyToStatement) -> Result<Box<Query>> {
    match &copy.source {
        CopyToSource::Query(query) => Ok(query.clone()),
        CopyToSource::Relation(name) => select_all(name.clone()),
    }
}

/// Writes `rows`, and gives their count.
pub(in crate::sql) async fn write(
    copy: &CopyToStatement,
    rows: SendableRecordBatchStream,
    sources: Vec<Arc<Snapshot>>,
    template: &TableSpec,
    budget: MemoryBudget,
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
        return Err(Error::option(
            "sort_by",
            "COPY has no such option\n  hint: give its query an ORDER BY",
        ));
    }
    let written = WriteJob {
        destination: &copy.target,
        options,
        sources,
        expected_rows: None,
        template,
        budget,
    }
    .run(rows)
    .await?;
    Ok(RecordBatch::try_from_iter([(
        "count",
        Arc::new(UInt64Array::from(vec![written.rows])) as _,
    )])?)
}
