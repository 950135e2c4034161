//! The scan: from a query's columns and filters to batches.
//!
//! Planning cuts the files into *units* of work. A unit's row groups, its *pieces*, are pruned, and
//! then decoded in *runs*: one large piece alone, or many small ones into a single batch.

mod bloom;
mod bounds;
mod coded;
mod columns;
mod examine;
mod filter;
mod layout;
mod literals;
mod long;
mod metrics;
mod needles;
mod pages;
mod piece;
mod plan;
mod prune;
mod read;
mod request;
mod run;
mod schedule;
#[cfg(feature = "cluster")]
mod share;
mod slots;
mod source;
mod substring;
mod survey;
#[cfg(feature = "cluster")]
mod task;
mod units;
mod variants;

use std::sync::Arc;

use datafusion::catalog::{ScanArgs, Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Statistics};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

pub(super) use self::coded::{decoded, is_text};
pub(crate) use self::examine::{contradictions, files_with_nulls};
pub(super) use self::long::Long;
use self::plan::Plan;
use self::request::Request;
pub(crate) use self::run::shrunk;
use self::source::ScanSource;
pub(crate) use self::variants::in_file_order;
pub(super) use self::variants::{for_counting, for_top, with_codes};
#[cfg(feature = "cluster")]
pub(crate) use self::{metrics::take_in_metrics, share::Scan, task::Task};
use super::{LongTable, MergedTable};
use crate::error::Result;
use crate::notice::Notice;
use crate::schema::Finding;

/// Where nobody asked for statistics, they are still gathered for a scan this small.
const CHEAP_SURVEY: (usize, usize) = (4, 256);

/// Beyond this many row groups, workers scan sooner than their client reads the statistics alone.
const LONGEST_SURVEY_BESIDE_WORKERS: usize = 4096;

/// In a session's configuration, says that its scans will be dealt out to this many tasks.
pub(crate) struct Spreading {
    pub tasks: usize,
}

fn tasks_of(state: &dyn Session) -> usize {
    state.config().get_extension::<Spreading>().map_or(1, |spreading| spreading.tasks)
}

pub(super) async fn plan(
    table: &MergedTable,
    state: &dyn Session,
    args: ScanArgs<'_>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (snapshot, whole) = (&table.snapshot, table.schema());
    let filters = args.filters().unwrap_or_default();
    let projected =
        args.projection().map_or_else(|| (0..whole.fields().len()).collect(), <[usize]>::to_vec);
    let mut wanted: IndexSet<usize, RandomState> = projected.iter().copied().collect();
    let mut filtered = IndexSet::<usize, RandomState>::default();
    for column in filters.iter().flat_map(|filter| filter.column_refs()) {
        filtered.insert(whole.index_of(&column.name)?);
    }
    // Filter columns come first, so that filters are planned against those few alone.
    wanted = filtered.iter().copied().chain(wanted).collect();
    let order: Vec<usize> = wanted.iter().copied().collect();
    let schema = Arc::new(whole.project(&order)?);
    let filter_schema = DFSchema::try_from(whole.project(&order[..filtered.len()])?)?;
    let physical = filters
        .iter()
        .map(|filter| state.create_physical_expr(unnormalize_col(filter.clone()), &filter_schema));
    let mut request = Request {
        snapshot: Arc::clone(snapshot),
        columns: order.iter().map(|column| Arc::clone(&table.columns()[*column])).collect(),
        projection: (order != projected).then(|| {
            let places: Vec<_> =
                projected.iter().filter_map(|column| wanted.get_index_of(column)).collect();
            ProjectionExprs::from_indices(&places, &schema)
        }),
        schema,
        filters: physical.collect::<Result<_, _>>()?,
        order: Vec::new(),
        top: None,
        counted: Vec::new(),
        long: None,
        sent_holders: None,
        batch_rows: state.config().batch_size(),
    };
    for finding in request.columns.iter().flat_map(|column| &column.findings) {
        if let Finding::TurnedToText { path, stored, file } = finding {
            snapshot.notify(Notice::TurnedToText {
                column: path.clone(),
                stored: stored.clone(),
                file: snapshot.file_name(*file),
            });
        }
    }

    let files = request.settle_path_filters()?;
    let limit = args.limit().filter(|_| request.filters.is_empty());
    request.batch_rows = request.batch_rows.min(limit.unwrap_or(usize::MAX)).max(1);
    // The first rows are the same ones every time, and in order.
    let threads = if limit.is_some() { 1 } else { state.config().target_partitions() };
    let work = units::cut(snapshot, &files, threads, tasks_of(state), limit);

    let mut statistics = Statistics::new_unknown(&request.schema);
    let cheap = request.columns.len() <= CHEAP_SURVEY.0
        && work.row_groups <= CHEAP_SURVEY.1
        && !work.is_remote;
    if request.filters.is_empty()
        && limit.is_none()
        && (work.tasks == 1 || work.row_groups <= LONGEST_SURVEY_BESIDE_WORKERS)
        && (cheap || !args.statistics_requests().is_empty())
    {
        let plan = Arc::new(Plan::for_survey(&request, None)?);
        // What stops the survey stops the scan too, unless the query never needs that file.
        if let Ok(columns) = survey::statistics(&plan, &work.units, threads).await {
            statistics.column_statistics = columns;
        }
    }
    Ok(ScanSource::new(request, work, threads).into_plan(statistics, args.limit()))
}

pub(super) fn plan_long(
    table: &LongTable,
    state: &dyn Session,
    projection: Option<&Vec<usize>>,
    filters: &[Expr],
) -> Result<Arc<dyn ExecutionPlan>> {
    let fields: Vec<_> = table.columns.iter().map(|column| Arc::clone(&column.field)).collect();
    let keys =
        DFSchema::try_from(arrow::datatypes::Schema::new(fields[..table.long.keys].to_vec()))?;
    let (schema, config) = (Arc::new(arrow::datatypes::Schema::new(fields)), state.config());
    let mut request = Request::all(
        Arc::clone(&table.snapshot),
        Arc::clone(&table.columns),
        schema,
        config.batch_size(),
    );
    request.filters = filters
        .iter()
        .map(|filter| state.create_physical_expr(unnormalize_col(filter.clone()), &keys))
        .collect::<Result<_, _>>()?;
    let work = units::cut(
        &table.snapshot,
        &request.settle_path_filters()?,
        config.target_partitions(),
        tasks_of(state),
        None,
    );
    let request = Request { filters: Vec::new(), long: Some(table.long.clone()), ..request };
    let cells = ScanSource::new(request, work, config.target_partitions())
        .into_plan(Statistics::new_unknown(&table.long.schema), None);
    Ok(match projection {
        Some(columns) => Arc::new(ProjectionExec::try_new(
            ProjectionExprs::from_indices(columns, &table.long.schema).iter().cloned(),
            cells,
        )?),
        None => cells,
    })
}

/// Whether a filter needs nothing but the row at hand.
pub(super) fn is_evaluable(filter: &Expr) -> bool {
    let needs_more = |expr: &Expr| {
        Ok(match expr {
            Expr::ScalarFunction(call) => call.func.as_async().is_some(),
            Expr::ScalarSubquery(_)
            | Expr::Exists(_)
            | Expr::InSubquery(_)
            | Expr::SetComparison(_) => true,
            other => matches!(other, Expr::OuterReferenceColumn(..)),
        })
    };
    !filter.exists(needs_more).unwrap_or(true)
}
