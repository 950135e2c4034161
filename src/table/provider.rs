//! The `TableProvider`.

use std::ffi::OsStr;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{ScanArgs, ScanResult, Session, TableProvider};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::{LongTable, PackedTable, Snapshot, TableBuilder};
use crate::error::Result;
use crate::notice::Notices;
use crate::scan;
use crate::schema::MergedColumn;
use crate::schema::Options;

/// Parquet files as one table, however much they disagree.
///
/// It is a snapshot: it reads the files that were there when it was built, and fails if one of
/// them has changed since. [`Self::refresh`] looks again. Clones are cheap.
///
/// ```
/// use std::sync::Arc;
///
/// use datafusion::prelude::SessionContext;
/// use marquetry::MergedTable;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let events = MergedTable::builder("sample/events").option("rename", "user=user_id").build().await?;
/// let context = SessionContext::new();
/// context.register_table("events", Arc::new(events))?;
/// let users = context.sql("SELECT user_id FROM events WHERE user_id IS NOT NULL").await?;
/// assert_eq!(users.count().await?, 600);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct MergedTable {
    pub(crate) snapshot: Arc<Snapshot>,
    /// Computed on first use, since a `Session` merges only the columns that a statement names.
    merged: Arc<OnceLock<Merged>>,
    /// Whether the snapshot was taken for one statement, rather than built and kept by the user.
    pub(crate) is_of_moment: bool,
    /// Whether scans make use of the snapshot's order.
    pub(crate) uses_order: bool,
}

struct Merged {
    columns: Vec<Arc<MergedColumn>>,
    schema: SchemaRef,
}

impl Merged {
    fn new<'a>(
        snapshot: &Snapshot,
        columns: &[u32],
        spelling: impl Fn(&str) -> Option<&'a str>,
    ) -> Self {
        let columns: Vec<_> = snapshot.merge(columns).into_iter().map(Arc::new).collect();
        let respell = |field: &FieldRef| match spelling(field.name()) {
            Some(name) if name != field.name() => Arc::new(field.as_ref().clone().with_name(name)),
            _ => Arc::clone(field),
        };
        let fields: Vec<_> = columns.iter().map(|column| respell(&column.field)).collect();
        Self { columns, schema: Arc::new(Schema::new(fields)) }
    }
}

impl MergedTable {
    /// Starts to describe the table at `location`: a file, folder, glob or URL.
    pub fn builder(location: impl AsRef<OsStr>) -> TableBuilder {
        TableBuilder::default().location(location)
    }

    /// The table as its location is now. Only new and changed footers are read.
    pub async fn refresh(&self) -> Result<Self> {
        let snapshot = self.snapshot.spec.open(Some(&self.snapshot)).await?;
        if Arc::ptr_eq(&snapshot, &self.snapshot) {
            Ok(self.clone())
        } else {
            Self::whole(snapshot)
        }
    }

    /// What opening and scanning this table have skipped or changed.
    pub fn notices(&self) -> &Notices {
        &self.snapshot.spec.environment.notices
    }

    /// The options that the table was opened with.
    pub fn options(&self) -> &Options {
        &self.snapshot.spec.options
    }

    /// How many data files the table has, readable or not.
    pub fn file_count(&self) -> usize {
        self.snapshot.inventory.files.len()
    }

    /// How many footers were read for this snapshot, as opposed to remembered.
    pub fn footers_read(&self) -> usize {
        self.snapshot.inventory.footers_read
    }

    pub(crate) fn whole(snapshot: Arc<Snapshot>) -> Result<Self> {
        snapshot.require_columns()?;
        Ok(Self { is_of_moment: false, ..Self::of_moment(snapshot) })
    }

    pub(crate) fn of_moment(snapshot: Arc<Snapshot>) -> Self {
        Self { snapshot, merged: Arc::default(), is_of_moment: true, uses_order: true }
    }

    /// A table of only `columns`, some of which `spelling` may give another letter case.
    pub(crate) fn view<'a>(
        snapshot: Arc<Snapshot>,
        columns: &[u32],
        spelling: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<Self> {
        let merged = Arc::new(Merged::new(&snapshot, columns, spelling).into());
        Ok(Self { merged, ..Self::whole(snapshot)? })
    }

    pub(crate) fn columns(&self) -> &[Arc<MergedColumn>] {
        &self.merged().columns
    }

    fn merged(&self) -> &Merged {
        let all = || Merged::new(&self.snapshot, self.snapshot.model.columns(), |_| None);
        self.merged.get_or_init(all)
    }
}

/// Shows the location, and the number of files, rows, columns and schemas.
impl std::fmt::Display for MergedTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.snapshot.inventory.root.name, self.snapshot.totals())
    }
}

impl std::fmt::Debug for MergedTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("MergedTable").field(&self.snapshot).finish()
    }
}

#[async_trait]
impl TableProvider for MergedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.merged().schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// The scan evaluates filters itself, on merged values, before it decodes other columns.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match scan::is_evaluable(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let args = ScanArgs::default().with_projection(projection.map(Vec::as_slice));
        Ok(self
            .scan_with_args(state, args.with_filters(Some(filters)).with_limit(limit))
            .await?
            .into_inner())
    }

    async fn scan_with_args<'a>(
        &self,
        state: &dyn Session,
        args: ScanArgs<'a>,
    ) -> DataFusionResult<ScanResult> {
        let (Merged { columns, schema }, input) = (self.merged(), self.snapshot.scan_input());
        let order = if self.uses_order { &self.snapshot.order[..] } else { &[] };
        Ok(scan::plan(input, (columns, schema), order, state, args).await?.into())
    }
}

/// The merged table behind `provider`, if it is a [`MergedTable`] or a [`PackedTable`].
pub(crate) fn merged_table_of(provider: &dyn TableProvider) -> Option<&MergedTable> {
    provider
        .downcast_ref()
        .or_else(|| provider.downcast_ref().map(|packed: &PackedTable| &packed.view))
}

/// The files that `provider` reads, if it is one of ours.
pub(crate) fn snapshot_of(provider: &dyn TableProvider) -> Option<&Arc<Snapshot>> {
    let long = || provider.downcast_ref().map(|long: &LongTable| &long.snapshot);
    merged_table_of(provider).map(|table| &table.snapshot).or_else(long)
}
