//! `DESCRIBE`, with types named as the `types` option takes them.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Query};

use crate::batches::{batch, texts};
use crate::error::Result;
use crate::schema::type_name;
use crate::sql::parse::select_all;

pub(in crate::sql) fn describe(schema: &Schema) -> Result<RecordBatch> {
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

/// The query whose columns a `DESCRIBE` asks for.
pub(in crate::sql) fn described(statement: &Statement) -> Result<Option<Box<Query>>> {
    let Statement::Statement(inner) = statement else { return Ok(None) };
    Ok(match &**inner {
        ast::Statement::ExplainTable { table_name, .. } => Some(select_all(table_name.clone())?),
        ast::Statement::Explain {
            describe_alias: ast::DescribeAlias::Describe | ast::DescribeAlias::Desc,
            statement,
            ..
        } => match &**statement {
            ast::Statement::Query(query) => Some(query.clone()),
            _ => None,
        },
        _ => None,
    })
}
