//! The scan: from a query's columns and filters to batches.
//!
//! Planning cuts the files into *units* of work. A unit's row groups are pruned, and then decoded
//! in *runs*: one large row group alone, or many small ones into a single batch.

mod audit;
pub(crate) mod hints;
mod input;
mod memory;
pub(crate) mod plan;
mod prune;
mod read;
mod row_group;
mod sorted;
mod source;
mod statistics;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{ScanArgs, Session};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Statistics};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::projection::ProjectionExec;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

pub(crate) use self::audit::{contradictions, files_with_nulls};
pub(crate) use self::input::{ColumnLocations, ScanInput};
pub(crate) use self::memory::{MemoryBudget, Reservation};
pub(crate) use self::plan::request::LongForm;
use self::plan::request::ScanRequest;
use self::plan::{ScanPlan, units};
pub(crate) use self::sorted::SortKey;
pub(crate) use self::source::ScanSource;
use crate::error::Result;
use crate::exec::ExecRef;
use crate::notice::Notice;
use crate::schema::{MergedColumn, brief_type};

/// Beyond this many row groups, a distributed scan beats reading the statistics on the client.
const MOST_STATISTICS_BESIDE_WORKERS: usize = 4096;

/// A session extension: the session's scans are split among this many tasks.
pub(crate) struct Distribution {
    pub tasks: usize,
}

/// The name of the physical rule whose presence says that pushed filters reach the right scan.
pub(crate) const SAFE_PUSHDOWN: &str = "marquetry_filter_pushdown";

fn tasks_of(state: &dyn Session) -> usize {
    state.config().get_extension::<Distribution>().map_or(1, |distribution| distribution.tasks)
}

/// A request for every row of `columns`, perhaps in the `long` form, within the session's limits.
fn request_in(
    state: &dyn Session,
    input: ScanInput,
    columns: Arc<[Arc<MergedColumn>]>,
    schema: SchemaRef,
    long: Option<&LongForm>,
) -> ScanRequest {
    let (config, pool) = (state.config(), &state.runtime_env().memory_pool);
    let width = long.map_or(columns.len(), |long| long.keys);
    ScanRequest {
        budget: MemoryBudget::for_columns(pool, config.target_partitions(), width),
        trusts_pushdown: state
            .physical_optimizers()
            .iter()
            .any(|rule| rule.name() == SAFE_PUSHDOWN),
        ..ScanRequest::all(input, columns, schema, config.batch_size())
    }
}

fn physical(state: &dyn Session, filters: &[Expr], over: Schema) -> Result<Vec<PhysicalExprRef>> {
    let schema = DFSchema::try_from(over)?;
    let plan = |filter: &Expr| state.create_physical_expr(unnormalize_col(filter.clone()), &schema);
    Ok(filters.iter().map(plan).collect::<Result<_, _>>()?)
}

/// Plans a scan of a table with `columns`, named as in `whole`, whose files are each in `order`.
pub(crate) async fn plan(
    input: ScanInput,
    (columns, whole): (&[Arc<MergedColumn>], &Schema),
    order: &[SortKey],
    state: &dyn Session,
    args: ScanArgs<'_>,
) -> Result<ExecRef> {
    let filters = args.filters().unwrap_or_default();
    let projected =
        args.projection().map_or_else(|| (0..whole.fields().len()).collect(), <[usize]>::to_vec);
    // Filter columns come first, so that filters are planned against those few alone.
    let mut wanted = IndexSet::<usize, RandomState>::default();
    for column in filters.iter().flat_map(|filter| filter.column_refs()) {
        wanted.insert(whole.index_of(&column.name)?);
    }
    let filters = physical(state, filters, whole.project(&Vec::from_iter(wanted.clone()))?)?;
    let places: Vec<_> = projected.iter().map(|column| wanted.insert_full(*column).0).collect();
    let read = Vec::from_iter(wanted);
    let schema = Arc::new(whole.project(&read)?);
    let mut request = ScanRequest {
        projection: (read != projected).then(|| ProjectionExprs::from_indices(&places, &schema)),
        filters,
        ..request_in(
            state,
            input,
            read.iter().map(|at| Arc::clone(&columns[*at])).collect(),
            schema,
            None,
        )
    };
    for turned in request.columns.iter().flat_map(|column| column.turned_to_text()) {
        request.input.notices.push(Notice::TurnedToText {
            column: turned.path.clone(),
            stored: brief_type(&turned.stored),
            file: turned.stored_file.clone(),
        });
    }

    let files = request.settle_path_filters()?;
    let limit = args.limit().filter(|_| request.filters.is_empty());
    request.batch_rows = request.batch_rows.min(limit.unwrap_or(usize::MAX)).max(1);
    // One thread makes a `LIMIT` return the same rows every time, in file order.
    let threads = if limit.is_some() { 1 } else { state.config().target_partitions() };
    let work = units::cut(&request.input, &files, threads, tasks_of(state), limit);

    // DataFusion carries exact bounds through casts that reorder values. So it gets them only where
    // our rule has seen that they go straight into an aggregate.
    let mut statistics = Statistics::new_unknown(&request.schema);
    let is_asked = !args.statistics_requests().is_empty();
    if is_asked
        && request.filters.is_empty()
        && limit.is_none()
        && (work.tasks == 1 || work.row_groups <= MOST_STATISTICS_BESIDE_WORKERS)
    {
        let plan = Arc::new(ScanPlan::for_statistics(&request, None)?);
        // An unreadable file fails the scan itself if it is needed, so errors are ignored here.
        if let Ok(columns) = statistics::statistics(&plan, &work.units, threads).await {
            statistics.column_statistics = columns;
        }
    }

    let mut source = ScanSource::new(request, work, threads);
    let ScanSource { request, work, .. } = &source;
    if request.schema.fields().iter().any(|field| plan::has_varying_width(field.data_type())) {
        let dangerous = request.budget.limit / 4 / request.batch_rows as u64;
        let sampled = statistics::sample_row_bytes(request, &work.units, dangerous).await;
        source.row_bytes = source.row_bytes.max(sampled.unwrap_or(0));
    }
    if !is_asked
        && args.limit().is_none()
        && let Some(sorted) = sorted::plan(&source, &files, order).await?
    {
        return Ok(sorted);
    }
    Ok(source.into_plan(statistics, args.limit()))
}

/// Plans a scan of the long form of `columns`. Its `filters` are on partition keys alone.
pub(crate) fn plan_long(
    input: ScanInput,
    (columns, long): (&Arc<[Arc<MergedColumn>]>, &LongForm),
    state: &dyn Session,
    projection: Option<&Vec<usize>>,
    filters: &[Expr],
) -> Result<ExecRef> {
    let fields: Vec<_> = columns.iter().map(|column| Arc::clone(&column.field)).collect();
    let filters = physical(state, filters, Schema::new(&fields[..long.keys]))?;
    let all =
        request_in(state, input, Arc::clone(columns), Arc::new(Schema::new(fields)), Some(long));
    let (mut request, threads) =
        (ScanRequest { filters, ..all }, state.config().target_partitions());
    let files = request.settle_path_filters()?;
    let work = units::cut(&request.input, &files, threads, tasks_of(state), None);
    let request = ScanRequest { filters: Vec::new(), long: Some(long.clone()), ..request };
    let cells = ScanSource::new(request, work, threads)
        .into_plan(Statistics::new_unknown(&long.schema), None);
    Ok(match projection {
        Some(columns) => Arc::new(ProjectionExec::try_new(
            ProjectionExprs::from_indices(columns, &long.schema).iter().cloned(),
            cells,
        )?),
        None => cells,
    })
}

/// Whether a filter needs nothing but the row at hand.
pub(crate) fn is_evaluable(filter: &Expr) -> bool {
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
