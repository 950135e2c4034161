//! `parquet_long` as a table.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::Snapshot;
use crate::error::{Error, Result};
use crate::scan::{self, LongForm};
use crate::schema::{MergedColumn, brief_type, common_type};
use crate::text::{few, option, option_name};

/// Keys, `name` and `value`: a row for each cell that is not NULL.
pub(crate) struct LongTable {
    pub snapshot: Arc<Snapshot>,
    /// The key columns, then the other columns in the type of `value`.
    pub columns: Arc<[Arc<MergedColumn>]>,
    pub long: LongForm,
}

impl LongTable {
    /// Partition keys are added to `keys`, as they are not cells of any file.
    pub fn new(snapshot: Arc<Snapshot>, keys: &[String]) -> Result<Self> {
        snapshot.require_columns()?;
        let (model, names) = (&snapshot.model, snapshot.model.name_index());
        let find = |key: &String| {
            names
                .require(key)
                .map(|at| model.columns()[at])
                .map_err(|error| Error::option("keys", error))
        };
        let keys: Vec<u32> = keys
            .iter()
            .map(find)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .chain(model.partition_columns())
            .unique()
            .collect();
        let others = model.columns().iter().copied().filter(|column| !keys.contains(column));
        let mut columns = snapshot.merge(&keys.iter().copied().chain(others).collect_vec());
        let (key_columns, cells) = columns.split_at_mut(keys.len());
        if let Some(taken) = key_columns
            .iter()
            .map(|key| key.field.name())
            .find(|name| ["name", "value"].contains(&name.as_str()))
        {
            let fix = option("rename", &format!("{taken}={taken}_key"));
            return Err(Error::option(
                "keys",
                format!(
                    "the long form has a column \"{taken}\" of its own\n  hint: rename the key, with {fix}"
                ),
            ));
        }

        let types = cells.iter().map(|cell| cell.field.data_type()).dedup().unique().collect_vec();
        let value_type = common_type(&types).ok_or_else(|| mixed(key_columns, cells))?;
        for cell in cells.iter_mut() {
            cell.field = Arc::new(Field::new(cell.field.name(), value_type.clone(), true));
            cell.fill = None;
        }
        let own =
            [Field::new("name", DataType::Utf8View, false), Field::new("value", value_type, true)];
        drop(names);
        let schema = Schema::new(
            key_columns
                .iter()
                .map(|key| Arc::clone(&key.field))
                .chain(own.map(Arc::new))
                .collect_vec(),
        );
        let columns: Arc<[_]> = columns.into_iter().map(Arc::new).collect();
        Ok(Self { snapshot, long: LongForm::new(keys.len(), &columns, Arc::new(schema)), columns })
    }
}

/// The error for cells whose types do not fit one column. The most common type is assumed right.
fn mixed(keys: &[MergedColumn], cells: &[MergedColumn]) -> Error {
    let counts = cells.iter().map(|cell| cell.field.data_type()).counts();
    let usual = counts
        .into_iter()
        .max_by_key(|(data_type, count)| (*count, data_type.is_numeric()))
        .map_or(&DataType::Null, |(data_type, _)| data_type);
    let odd = cells
        .iter()
        .filter(|cell| common_type(&[usual, cell.field.data_type()]).is_none())
        .collect_vec();
    let described = odd
        .iter()
        .map(|cell| format!("\"{}\" ({})", cell.field.name(), brief_type(cell.field.data_type())));
    let names = keys
        .iter()
        .chain(odd.iter().copied().take(crate::text::MOST_NAMES))
        .map(|column| option_name(column.field.name()))
        .join(", ");
    Error::statement(format!(
        "the long form's value column cannot hold both {} and {}\n  hint: make those columns keys, with {}, or leave them out with exclude",
        brief_type(usual),
        few(described, ", "),
        option("keys", &names)
    ))
}

impl std::fmt::Debug for LongTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("LongTable").field(&self.snapshot).finish()
    }
}

#[async_trait]
impl TableProvider for LongTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.long.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters on partition keys skip files. DataFusion applies all filters to the rows as well.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let is_key = |name: &str| {
            self.columns[..self.long.keys]
                .iter()
                .any(|key| key.path.is_some() && key.field.name() == name)
        };
        let support =
            |filter: &&Expr| match filter.column_refs().iter().all(|column| is_key(&column.name))
                && scan::is_evaluable(filter)
            {
                true => TableProviderFilterPushDown::Inexact,
                false => TableProviderFilterPushDown::Unsupported,
            };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(scan::plan_long(
            self.snapshot.scan_input(),
            (&self.columns, &self.long),
            state,
            projection,
            filters,
        )?)
    }
}
