//! `CREATE EXTERNAL TABLE ... STORED AS PARQUET`.

use std::sync::Arc;

use arrow::compute::SortOptions;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::logical_expr::SortExpr;
use itertools::Itertools;

use crate::table::{LiveTable, TableSpec};

#[derive(Debug)]
pub(in crate::sql) struct ExternalTables(pub TableSpec);

#[async_trait]
impl TableProviderFactory for ExternalTables {
    async fn create(
        &self,
        state: &dyn Session,
        command: &CreateExternalTable,
    ) -> DataFusionResult<Arc<dyn TableProvider>> {
        let mut spec = TableSpec {
            locations: command.locations.clone(),
            ..self.0.with_stores_of(state.runtime_env())
        };
        for (name, value) in command.options.iter().sorted() {
            // DataFusion files every plain name under "format".
            spec.options.set(name.strip_prefix("format.").unwrap_or(name), value)?;
        }
        let columns = command.schema.fields();
        if columns.iter().all(|column| command.table_partition_cols.contains(column.name())) {
            spec.options.set_types(columns)?;
        } else {
            spec.options.declare(columns)?;
        }
        // An order by an expression is of no use here, and neither are the keys that follow it.
        let key = |key: &SortExpr| {
            let direction = SortOptions { descending: !key.asc, nulls_first: key.nulls_first };
            Some((key.expr.try_as_col()?.name.clone(), direction))
        };
        spec.order = command.order_exprs.iter().take(1).flatten().map_while(key).collect();
        Ok(Arc::new(LiveTable::open(spec).await?))
    }
}
