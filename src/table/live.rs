//! A named table that each SQL statement sees afresh.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;

use super::{MergedTable, Snapshot, Source};
use crate::discover::Focus;
use crate::error::Result;
use crate::storage::block_on;

/// The SQL planner swaps this for a new snapshot. Whatever reaches it directly, such as the
/// DataFrame API, gets one snapshot for good, since a provider's schema must not change.
#[derive(Debug)]
pub(crate) struct LiveTable {
    pub source: Source,
    latest: Mutex<Option<Arc<Snapshot>>>,
    pinned: OnceLock<Result<MergedTable>>,
}

impl LiveTable {
    pub fn new(source: Source) -> Self {
        Self { source, latest: Mutex::default(), pinned: OnceLock::new() }
    }

    /// The location as it is now.
    pub async fn look(&self) -> Result<Arc<Snapshot>> {
        self.look_with(&Arc::default()).await
    }

    /// The same, for a statement with this focus.
    pub async fn look_with(&self, focus: &Arc<Focus>) -> Result<Arc<Snapshot>> {
        let mut source = self.source.clone();
        source.environment.focus = Arc::clone(focus);
        let snapshot = source.open(self.latest().as_ref()).await?;
        *self.latest.lock() = Some(Arc::clone(&snapshot));
        Ok(snapshot)
    }

    /// The location as it was last seen.
    pub fn latest(&self) -> Option<Arc<Snapshot>> {
        self.latest.lock().clone()
    }

    fn pinned(&self) -> Result<&MergedTable> {
        let open = || MergedTable::whole(self.latest().map_or_else(|| block_on(self.look()), Ok)?);
        self.pinned.get_or_init(open).as_ref().map_err(Clone::clone)
    }
}

#[async_trait]
impl TableProvider for LiveTable {
    /// A table that cannot be opened has no columns here, and its error comes with the scan.
    fn schema(&self) -> SchemaRef {
        self.pinned().map_or_else(|_| Arc::new(Schema::empty()), MergedTable::schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        self.pinned()?.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        self.pinned()?.scan(state, projection, filters, limit).await
    }
}
