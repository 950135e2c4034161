//! A table that each query sees afresh.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;

use super::{MergedTable, Snapshot, TableSpec};
use crate::discover::PrefetchHint;
use crate::error::{Error, Result};
use crate::notice::Notices;
use crate::storage::block_on;

/// A [`MergedTable`] that lists its location again for each query, so new files and columns appear.
///
/// DataFusion plans synchronously, so planning waits while the files are listed.
///
/// ```
/// use std::sync::Arc;
///
/// use datafusion::prelude::SessionContext;
/// use marquetry::MergedTable;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let context = SessionContext::new();
/// let events = MergedTable::builder("sample/events").build_live().await?;
/// context.register_table("events", Arc::new(events))?;
/// assert_eq!(context.table("events").await?.count().await?, 600);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct LiveTable {
    pub(crate) spec: TableSpec,
    /// Distinguishes this table's scans from those of other tables at the same location.
    id: usize,
    latest: Mutex<Option<MergedTable>>,
}

impl LiveTable {
    /// A table whose location is not listed until first use.
    pub(crate) fn new(spec: TableSpec) -> Self {
        static CREATED: AtomicUsize = AtomicUsize::new(0);
        Self { spec, id: CREATED.fetch_add(1, Relaxed), latest: Mutex::default() }
    }

    pub(crate) async fn open(spec: TableSpec) -> Result<Self> {
        let table = Self::new(spec);
        table.current().await.map(|_| table)
    }

    /// The table as its location is now. Only new and changed footers are read.
    pub async fn current(&self) -> Result<MergedTable> {
        let table = self.look(&Arc::default()).await?;
        table.snapshot.require_columns().map(|()| table)
    }

    /// What opening and scanning this table have skipped or changed.
    pub fn notices(&self) -> &Notices {
        &self.spec.environment.notices
    }

    /// A fresh snapshot of the location, even if none of its files is readable.
    pub(crate) async fn snapshot(&self, prefetch: &Arc<PrefetchHint>) -> Result<Arc<Snapshot>> {
        Ok(self.look(prefetch).await?.snapshot)
    }

    /// The location as it was last seen.
    pub(crate) fn latest(&self) -> Option<MergedTable> {
        self.latest.lock().clone()
    }

    async fn look(&self, prefetch: &Arc<PrefetchHint>) -> Result<MergedTable> {
        let (mut spec, earlier) = (self.spec.clone(), self.latest());
        spec.environment.prefetch = Arc::clone(prefetch);
        let snapshot = spec.open(earlier.as_ref().map(|table| &table.snapshot)).await?;
        let unchanged = earlier.filter(|table| Arc::ptr_eq(&table.snapshot, &snapshot));
        Ok(self
            .latest
            .lock()
            .insert(unchanged.unwrap_or_else(|| MergedTable::of_moment(snapshot)))
            .clone())
    }
}

#[async_trait]
impl TableProvider for LiveTable {
    /// The columns as they were last seen. A table that cannot be opened has none.
    fn schema(&self) -> SchemaRef {
        let table = self.latest().or_else(|| block_on(self.current()).ok());
        table.map_or_else(|| Arc::new(Schema::empty()), |table| table.schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// DataFusion inlines this plan in place of the table, as it does for a view. If this returns
    /// `None`, DataFusion calls `scan` instead, which reports the failure.
    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        let table = block_on(self.current()).ok()?;
        let name =
            TableReference::bare(format!("{} #{}", table.snapshot.inventory.root.name, self.id));
        let scan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(table)), None);
        scan.and_then(LogicalPlanBuilder::build).ok().map(Cow::Owned)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let (planned, table) = (self.latest().map(|table| table.schema()), self.current().await?);
        if planned != Some(table.schema()) {
            return Err(Error::Changed { file: table.snapshot.inventory.root.name.clone() }.into());
        }
        table.scan(state, projection, filters, limit).await
    }
}
