//! The scan as a DataFusion `FileSource`.
//!
//! DataFusion's "files" are turns here: each stands for one unit, and idle threads take the next.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::Statistics;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileOpenFuture, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{
    EquivalenceProperties, PhysicalExprRef, PhysicalSortExpr, conjunction_opt,
};
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::{
    DisplayFormatType, ExecutionPlan, SortOrderPushdownResult, apply_expression_roots,
};
use futures::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use object_store::ObjectStore;
use tokio::sync::OnceCell;

use crate::error::Result;
use crate::exec::ExecRef;
use crate::scan::plan::filter::is_dynamic;
use crate::scan::plan::metrics::ScanMetrics;
use crate::scan::plan::request::ScanRequest;
use crate::scan::plan::slots::{is_random, reads_origin};
use crate::scan::plan::units::ScanWork;
use crate::scan::plan::{ScanPlan, width};
use crate::scan::read::schedule::Schedule;
use crate::scan::statistics::best_first;

/// Remote units started before their turn.
const REMOTE_AHEAD: usize = 16;

#[derive(Clone)]
pub(crate) struct ScanSource {
    pub request: ScanRequest,
    pub work: Arc<ScanWork>,
    table_schema: TableSchema,
    pub threads: usize,
    /// Whether one partition gives all rows in the order of their files.
    pub in_order: bool,
    /// The approximate size of a decoded row.
    pub row_bytes: u64,
    /// Made when the first turn is taken, as only then is the request final.
    schedule: Arc<OnceCell<Result<Schedule>>>,
    metrics: ExecutionPlanMetricsSet,
    /// Absorbs DataFusion's metrics, which count turns as files, so that they are never shown.
    hidden_metrics: Option<ExecutionPlanMetricsSet>,
}

/// The number of a turn.
struct Turn(usize);

impl ScanSource {
    pub fn new(request: ScanRequest, work: ScanWork, threads: usize) -> Self {
        Self {
            table_schema: TableSchema::builder(Arc::clone(
                request.long.as_ref().map_or(&request.schema, |long| &long.schema),
            ))
            .build(),
            row_bytes: request
                .long
                .as_ref()
                .map_or(&request.schema, |long| &long.schema)
                .fields()
                .iter()
                .map(|field| width(field.data_type()))
                .sum(),
            request,
            work: Arc::new(work),
            threads,
            in_order: false,
            schedule: Arc::default(),
            metrics: ExecutionPlanMetricsSet::new(),
            hidden_metrics: None,
        }
    }

    /// Downcasts `plan` to a marquetry scan.
    pub fn of(plan: &ExecRef) -> Option<(&FileScanConfig, &Self)> {
        plan.downcast_ref::<DataSourceExec>()?.downcast_to_file_source()
    }

    pub fn into_plan(
        self,
        mut statistics: Statistics,
        limit: Option<usize>,
    ) -> Arc<dyn ExecutionPlan> {
        let row_bytes = self.row_bytes;
        statistics.num_rows = Precision::Exact(self.work.rows as usize);
        statistics.total_byte_size =
            Precision::Inexact(self.work.rows.saturating_mul(row_bytes).min(1 << 56) as usize);
        // An answer from statistics would pass over bad files in silence.
        if !self.work.bad_files.is_empty() || self.request.long.is_some() {
            statistics = statistics.to_inexact();
        }
        // The plan's shape must allow for as many streams as the workers will give.
        let most = if self.work.tasks > 1 { self.threads } else { self.work.units.len() };
        let partitions = self.threads.min(most);
        self.into_partitions(partitions, statistics, limit)
    }

    /// A copy of this scan that reads the units of `work`.
    #[cfg(feature = "cluster")]
    pub fn for_work(&self, work: ScanWork) -> Self {
        Self { in_order: self.in_order, ..Self::new(self.request.clone(), work, self.threads) }
    }

    #[cfg(feature = "proto")]
    pub fn into_task(self, partitions: usize, limit: Option<usize>) -> ExecRef {
        let statistics = Statistics::new_unknown(self.table_schema.table_schema());
        self.into_partitions(partitions, statistics, limit)
    }

    fn into_partitions(
        self,
        partitions: usize,
        statistics: Statistics,
        limit: Option<usize>,
    ) -> ExecRef {
        let groups = self.turns(partitions);
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(self));
        DataSourceExec::from_data_source(
            config.with_file_groups(groups).with_statistics(statistics).with_limit(limit).build(),
        )
    }

    /// The turns, dealt out to `partitions`.
    pub fn turns(&self, partitions: usize) -> Vec<FileGroup> {
        let mut groups = vec![FileGroup::default(); partitions];
        for (turn, unit) in self.work.units.iter().enumerate() {
            groups[turn % partitions].push(
                PartitionedFile::new(format!("unit {turn}"), unit.bytes).with_extension(Turn(turn)),
            );
        }
        groups
    }

    /// Rewrites a sort order on the scan's output in terms of the request's columns.
    pub fn unprojected(
        &self,
        order: &[PhysicalSortExpr],
    ) -> DataFusionResult<Vec<PhysicalSortExpr>> {
        let unproject = |sort: &PhysicalSortExpr| match self.projection() {
            Some(projection) => projection
                .unproject_expr(&sort.expr)
                .map(|expr| PhysicalSortExpr::new(expr, sort.options)),
            None => Ok(sort.clone()),
        };
        order.iter().map(unproject).try_collect()
    }

    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Arc<dyn FileSource> {
        let mut changed = Self { schedule: Arc::default(), ..self.clone() };
        change(&mut changed);
        Arc::new(changed)
    }

    async fn prepare(&self) -> Result<Schedule> {
        let (input, units) = (&self.request.input, &self.work.units);
        let plan = Arc::new(ScanPlan::new(
            &self.request,
            ScanMetrics::new(&self.metrics, input, &self.work),
        )?);
        plan.settle_bad_files(&self.work.bad_files)?;
        input.progress.rows_planned.fetch_add(self.work.rows, Relaxed);
        let mut order = None;
        if let Some(sort) = self
            .request
            .order
            .first()
            .filter(|_| plan.filter.has_top_k() && units.len() > self.threads)
        {
            let by_key = Arc::new(ScanPlan::for_statistics(&self.request, Some(&sort.expr))?);
            order = best_first(&by_key, units, sort.options, self.threads).await;
        }
        let ahead = (usize::from(self.in_order) * self.threads)
            .max(usize::from(self.work.is_remote) * REMOTE_AHEAD);
        Ok(Schedule::new(
            plan,
            Arc::clone(units),
            order.unwrap_or_else(|| (0..units.len()).collect()),
            ahead,
        ))
    }
}

struct UnitOpener {
    source: Arc<ScanSource>,
    output: BaselineMetrics,
}

impl FileOpener for UnitOpener {
    fn open(&self, file: PartitionedFile) -> DataFusionResult<FileOpenFuture> {
        let turn = file
            .extension::<Turn>()
            .ok_or_else(|| {
                datafusion::common::internal_datafusion_err!("a scan was given a foreign file")
            })?
            .0;
        let (source, output) = (Arc::clone(&self.source), self.output.clone());
        let open = async move {
            let schedule = source
                .schedule
                .get_or_init(|| source.prepare())
                .await
                .as_ref()
                .map_err(Clone::clone)?;
            let mut batches = schedule.take(turn);
            let measured = stream::poll_fn(move |context| {
                let _timer = output.elapsed_compute().timer();
                batches.poll_next_unpin(context).map_err(Into::into).map_ok(|batch| {
                    output.record_output(batch.num_rows());
                    batch
                })
            });
            Ok(measured.boxed())
        };
        Ok(open.boxed())
    }
}

impl FileSource for ScanSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> DataFusionResult<Arc<dyn FileOpener>> {
        let mut source = self.clone();
        // A dynamic filter comes from above the limit, so it must not choose the rows for it.
        source.request.filters.retain(|filter| config.limit.is_none() || !is_dynamic(filter));
        Ok(Arc::new(UnitOpener {
            source: Arc::new(source),
            output: BaselineMetrics::new(&self.metrics, partition),
        }))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.table_schema
    }

    /// DataFusion calls this as each partition starts, and all must share one schedule.
    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        let mut running =
            Self { hidden_metrics: Some(ExecutionPlanMetricsSet::new()), ..self.clone() };
        running.request.batch_rows = running.request.batch_rows.min(batch_size);
        Arc::new(running)
    }

    fn filter(&self) -> Option<PhysicalExprRef> {
        conjunction_opt(self.request.filters.iter().cloned())
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.request.projection.as_ref()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.hidden_metrics.as_ref().unwrap_or(&self.metrics)
    }

    fn file_type(&self) -> &str {
        "marquetry"
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inventory = &self.request.input.inventory;
        let files = self.work.whole.files.saturating_sub(self.work.whole.files_pruned);
        let mut facts = vec![
            format!("location={}", inventory.root.name),
            format!("data_files={files} of {}", self.work.whole.files),
        ];
        facts.extend(self.filter().map(|filter| format!("predicate={filter}")));
        match format {
            DisplayFormatType::TreeRender => writeln!(f, "{}", facts.join("\n")),
            _ => write!(f, ", {}", facts.join(", ")),
        }
    }

    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn try_pushdown_filters(
        &self,
        mut filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> DataFusionResult<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        if self.request.long.is_some() {
            return Ok(FilterPushdownPropagation::with_parent_pushdown_result(vec![
                PushedDown::No;
                filters.len()
            ]));
        }
        // A filter on a random output comes with a copy of its expression, which gives other
        // values. Unless it is patched, DataFusion may hand over a filter on another table's column
        // of the same name. Filters on where a row came from are still taken, as nothing else can
        // apply them.
        let is_usable = |filter: &PhysicalExprRef| {
            !is_random(filter)
                && (self.request.trusts_pushdown || is_dynamic(filter) || reads_origin(filter))
        };
        let is_exact = |filter| !is_dynamic(filter) && is_usable(filter);
        let verdicts = filters
            .iter()
            .map(|filter| if is_exact(filter) { PushedDown::Yes } else { PushedDown::No });
        let result = FilterPushdownPropagation::with_parent_pushdown_result(verdicts.collect());
        filters.retain(is_usable);
        Ok(if filters.is_empty() {
            result
        } else {
            result.with_updated_node(self.with(|source| source.request.filters.extend(filters)))
        })
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> DataFusionResult<Option<Arc<dyn FileSource>>> {
        // Merging projections would copy a random expression to each place that reads it.
        let reads_random = |own: &ProjectionExprs| own.iter().any(|output| is_random(&output.expr));
        if self.projection().is_some_and(reads_random) {
            return Ok(None);
        }
        let merged = self
            .projection()
            .map_or_else(|| Ok(projection.clone()), |own| own.try_merge(projection))?;
        Ok(self
            .request
            .long
            .is_none()
            .then(|| self.with(|source| source.request.projection = Some(merged))))
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        _: &EquivalenceProperties,
    ) -> DataFusionResult<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        if self.request.long.is_some() {
            return Ok(SortOrderPushdownResult::Unsupported);
        }
        let order = self.unprojected(order)?;
        Ok(SortOrderPushdownResult::Inexact {
            inner: self.with(|source| source.request.order = order),
        })
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        let outputs = self
            .projection()
            .into_iter()
            .flat_map(ProjectionExprs::iter)
            .map(|output| &output.expr);
        apply_expression_roots(self.request.filters.iter().chain(outputs), visit)
    }
}
