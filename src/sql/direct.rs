//! Plain queries of many columns, without the planner, whose time grows with the square of the width.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType, TableScan};
use datafusion::physical_expr::expressions::{self, lit};
use datafusion::physical_expr::{
    LexOrdering, PhysicalExprRef, PhysicalSortExpr, ScalarFunctionExpr,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::sql::sqlparser::ast::Query;
use itertools::Itertools;

use super::plain::{Output, Plain};
use super::prepare::Opened;
use super::session::as_statement;
use super::vector::ColumnVector;
use crate::error::Result;
use crate::table::{MergedTable, in_file_order};

/// A plan for `query`, if it is [`Plain`].
pub(super) async fn plan(
    opened: &Opened<'_>,
    query: &Query,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let Some(Plain { snapshot, outputs, order, rest }) = Plain::of(opened, query) else {
        return Ok(None);
    };
    let rest = as_statement(Box::new(rest));
    let narrow = opened.state.optimize(&opened.plan_instead(rest).await?)?;
    let Some(Selection { scan, skip, fetch }) = Selection::of(&narrow)? else { return Ok(None) };
    let (filters, filtered) = scan.map(own_filters).transpose()?.unwrap_or_default();

    let columns = match &outputs {
        None => snapshot.model.columns().to_vec(),
        Some(outputs) => {
            let shown = outputs.iter().flat_map(|output| &output.columns);
            let sorted_by = order.iter().map(|(column, _)| column);
            shown.chain(sorted_by).chain(&filtered).copied().unique().collect()
        }
    };
    let view = MergedTable::view(Arc::clone(snapshot), &columns, |_| None)?;
    let (schema, places): (_, foldhash::HashMap<u32, usize>) =
        (view.schema(), columns.into_iter().zip(0..).collect());
    let column = |id: &u32| -> PhysicalExprRef {
        Arc::new(expressions::Column::new(schema.field(places[id]).name(), places[id]))
    };

    let mut rows: Arc<dyn ExecutionPlan> = match scan {
        None => Arc::new(EmptyExec::new(Arc::clone(&schema))),
        Some(scan) => {
            let limit = scan.fetch.filter(|_| order.is_empty());
            let rows = view.scan(opened.state, None, &filters, limit).await?;
            in_file_order(&rows).unwrap_or(rows)
        }
    };
    let key = |(id, options): &(u32, SortOptions)| PhysicalSortExpr::new(column(id), *options);
    if let Some(order) = LexOrdering::new(order.iter().map(key)) {
        let needed = fetch.map(|fetch| fetch.saturating_add(skip).max(1));
        rows = Arc::new(SortExec::new(order, rows).with_fetch(needed));
    }
    rows = Arc::new(GlobalLimitExec::new(rows, skip, fetch));
    let Some(outputs) = outputs else { return Ok(Some(rows)) };
    let computed = outputs.into_iter().map(|output| {
        let columns = output.columns.iter().map(column).collect();
        compute(opened, output, columns, &schema)
    });
    Ok(Some(Arc::new(ProjectionExec::try_new(computed.collect::<Result<Vec<_>>>()?, rows)?)))
}

fn compute(
    opened: &Opened<'_>,
    output: Output,
    mut columns: Vec<PhysicalExprRef>,
    schema: &Schema,
) -> Result<(PhysicalExprRef, String)> {
    let Some(names) = output.vector else { return Ok((columns.swap_remove(0), output.name)) };
    columns.insert(0, lit(names));
    let (function, config) = (ColumnVector::new().into(), opened.state.config_options());
    let call =
        ScalarFunctionExpr::try_new(Arc::new(function), columns, schema, Arc::clone(config))?;
    Ok((Arc::new(call), output.name))
}

/// The rows that a plan of no more than a scan and a limit takes.
struct Selection<'a> {
    /// `None` if no row can pass its filter.
    scan: Option<&'a TableScan>,
    skip: usize,
    fetch: Option<usize>,
}

impl<'a> Selection<'a> {
    fn of(plan: &'a LogicalPlan) -> Result<Option<Self>> {
        let all = |scan| Some(Self { scan, skip: 0, fetch: None });
        Ok(match plan {
            LogicalPlan::Projection(projection) => Self::of(&projection.input)?,
            LogicalPlan::SubqueryAlias(alias) => Self::of(&alias.input)?,
            LogicalPlan::Limit(limit) => {
                match (Self::of(&limit.input)?, limit.get_skip_type()?, limit.get_fetch_type()?) {
                    (
                        Some(Self { scan, skip: 0, fetch: None }),
                        SkipType::Literal(skip),
                        FetchType::Literal(fetch),
                    ) => Some(Self { scan, skip, fetch }),
                    _ => None,
                }
            }
            LogicalPlan::TableScan(scan) => all(Some(scan)),
            LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row => all(None),
            _ => None,
        })
    }
}

/// A scan's filters in the table's own spelling, which its view may not have, and their columns.
fn own_filters(scan: &TableScan) -> Result<(Vec<Expr>, Vec<u32>)> {
    let (view, mut columns) = (source_as_provider(&scan.source)?, Vec::new());
    let mut own_name = |column: &Column| {
        let at = view.schema().index_of(&column.name).ok()?;
        let own = &view.downcast_ref::<MergedTable>()?.columns()[at];
        columns.push(own.id);
        Some(own.field.name().clone())
    };
    let mut respell = |expr: Expr| match expr.try_as_col().and_then(&mut own_name) {
        Some(name) => Ok(Transformed::yes(Expr::Column(Column::new_unqualified(name)))),
        None => Ok(Transformed::no(expr)),
    };
    let filters = scan.filters.iter().map(|filter| filter.clone().transform(&mut respell).data());
    Ok((filters.collect::<Result<_, _>>()?, columns))
}
