//! `SELECT *` from a wide table, without the planner, whose time grows with the square of the width.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr as LogicalExpr, FetchType, LogicalPlan, SkipType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Expr, Query, SelectItem, SetExpr, Value, WildcardAdditionalOptions,
};

use super::functions::Relation;
use super::planner::tag_of;
use super::prepare::Opened;
use crate::error::Result;
use crate::table::{MergedTable, Snapshot, in_file_order};

/// Below this the planner is quick enough.
const WIDE: usize = 100;

/// The table that `query` takes all columns of, and the query with a constant in their place.
pub(super) fn star<'a>(
    opened: &'a Opened<'_>,
    query: &Query,
) -> Option<(&'a Arc<Snapshot>, Query)> {
    let mut constant = query.clone();
    let SetExpr::Select(select) = &mut *constant.body else { return None };
    let ([SelectItem::Wildcard(options)], [from]) = (&select.projection[..], &select.from[..])
    else {
        return None;
    };
    let is_plain = *options == WildcardAdditionalOptions::default()
        && matches!(&from.relation, ast::TableFactor::Table { alias, .. } if alias.as_ref().is_none_or(|alias| alias.columns.is_empty()))
        && matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && (from.joins.is_empty()
            && select.distinct.is_none()
            && query.order_by.is_none()
            && query.pipe_operators.is_empty());
    let (_, Relation::Merged(snapshot)) =
        opened.relations.get(tag_of(&from.relation)?)?.as_ref()?
    else {
        return None;
    };
    select.projection = vec![SelectItem::UnnamedExpr(Expr::value(Value::Boolean(true)))];
    is_plain.then_some((snapshot, constant))
}

/// A plan for `query`, if it is `SELECT *` from one wide table, with no more than a filter and a limit.
pub(super) async fn plan(
    opened: &Opened<'_>,
    query: &Query,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let Some((snapshot, constant)) =
        star(opened, query).filter(|(snapshot, _)| snapshot.model.columns().len() >= WIDE)
    else {
        return Ok(None);
    };
    let narrow = opened
        .plan_instead(Statement::Statement(Box::new(ast::Statement::Query(Box::new(constant)))))
        .await?;
    let (optimised, mut limit) = (opened.state.optimize(&narrow)?, None);
    let mut node = &optimised;
    let scan = loop {
        node = match node {
            LogicalPlan::Projection(projection) => &projection.input,
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::Limit(bounds) if limit.is_none() => {
                match (bounds.get_skip_type()?, bounds.get_fetch_type()?) {
                    (SkipType::Literal(skip), FetchType::Literal(fetch)) => {
                        limit = Some((skip, fetch));
                        &bounds.input
                    }
                    _ => return Ok(None),
                }
            }
            LogicalPlan::TableScan(scan) => break Some(scan),
            LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row => break None,
            _ => return Ok(None),
        };
    };
    let whole = MergedTable::whole(Arc::clone(snapshot))?;
    let Some(scan) = scan else {
        return Ok(Some(Arc::new(datafusion::physical_plan::empty::EmptyExec::new(
            whole.schema(),
        ))));
    };
    // The narrow view may spell a name otherwise.
    let view = source_as_provider(&scan.source)?;
    let own_name = |column: &Column| {
        let at = view.schema().index_of(&column.name).ok()?;
        Some(view.downcast_ref::<MergedTable>()?.columns[at].field.name().clone())
    };
    let respell = |expr: LogicalExpr| match expr.try_as_col().and_then(own_name) {
        Some(name) => Ok(Transformed::yes(LogicalExpr::Column(Column::new_unqualified(name)))),
        None => Ok(Transformed::no(expr)),
    };
    let filters = scan
        .filters
        .iter()
        .map(|filter| filter.clone().transform(respell).data())
        .collect::<Result<Vec<_>, _>>()?;
    let rows = whole.scan(opened.state, None, &filters, scan.fetch).await?;
    let rows = in_file_order(&rows).unwrap_or(rows);
    Ok(Some(match limit {
        Some((skip, fetch)) => Arc::new(GlobalLimitExec::new(rows, skip, fetch)),
        None => rows,
    }))
}
