//! `CREATE EXTERNAL TABLE ... STORED AS PARQUET`.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::CreateExternalTable;
use itertools::Itertools;

use crate::error::Error;
use crate::schema::{Words, type_name};
use crate::table::{LiveTable, Source};

#[derive(Debug)]
pub(super) struct ExternalTables(pub Source);

#[async_trait]
impl TableProviderFactory for ExternalTables {
    async fn create(
        &self,
        _: &dyn Session,
        command: &CreateExternalTable,
    ) -> DataFusionResult<Arc<dyn TableProvider>> {
        let mut source = Source { locations: command.locations.clone(), ..self.0.clone() };
        for (name, value) in command.options.iter().sorted() {
            // DataFusion files every plain name under "format".
            source.options.set(name.strip_prefix("format.").unwrap_or(name), value)?;
        }
        // By way of its name, a type loses its encoding.
        let plain = |field: &FieldRef| {
            let types = Words::list(&type_name(field.data_type()), Words::data_type);
            types.map(|types| {
                types.into_iter().map(|data_type| (field.name().clone(), data_type)).collect_vec()
            })
        };
        let columns: Vec<_> = command
            .schema
            .fields()
            .iter()
            .map(plain)
            .flatten_ok()
            .try_collect()
            .map_err(|problem| Error::option("types", problem))?;
        if columns.iter().all(|(name, _)| command.table_partition_cols.contains(name)) {
            source.options.types.extend(columns);
        } else {
            (source.options.declared, source.options.only_declared) = (columns, true);
        }
        let table = LiveTable::new(source);
        table.look().await?.require_columns()?;
        Ok(Arc::new(table))
    }
}
