//! Tells a scan when its statistics alone could answer the query, so that it gathers them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::statistics::StatisticsRequest;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::table::{LiveTable, MergedTable};

pub(super) fn is_ours(scan: &TableScan) -> bool {
    source_as_provider(&scan.source)
        .is_ok_and(|table| table.is::<MergedTable>() || table.is::<LiveTable>())
}

#[derive(Debug)]
pub(super) struct AskForStatistics;

impl OptimizerRule for AskForStatistics {
    fn name(&self) -> &str {
        "marquetry_ask_for_statistics"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let requests = aggregate.aggr_expr.iter().map(request).collect::<Option<Vec<_>>>();
        let Some(requests) = requests.filter(|_| aggregate.group_expr.is_empty()) else {
            return Ok(Transformed::no(plan));
        };
        plan.map_children(|input| {
            input
                .transform_down(|node| match node {
                    LogicalPlan::TableScan(mut scan)
                        if is_ours(&scan) && scan.statistics_requests.is_empty() =>
                    {
                        scan.statistics_requests.extend(requests.iter().cloned());
                        Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
                    }
                    LogicalPlan::SubqueryAlias(_) | LogicalPlan::Projection(_) => {
                        Ok(Transformed::no(node))
                    }
                    _ => Ok(Transformed::new(node, false, TreeNodeRecursion::Stop)),
                })
                .map(|done| Transformed::new_transformed(done.data, done.transformed))
        })
    }
}

/// The statistic that answers an aggregate.
fn request(aggregate: &Expr) -> Option<StatisticsRequest> {
    let Expr::AggregateFunction(call) = aggregate.clone().unalias_nested().data else {
        return None;
    };
    match (call.func.name(), &call.params.args[..]) {
        _ if call.params.distinct || call.params.filter.is_some() => None,
        ("min", [Expr::Column(column)]) => Some(StatisticsRequest::Min(Arc::new(column.clone()))),
        ("max", [Expr::Column(column)]) => Some(StatisticsRequest::Max(Arc::new(column.clone()))),
        ("count", [Expr::Column(column)]) => {
            Some(StatisticsRequest::NullCount(Arc::new(column.clone())))
        }
        ("count", [Expr::Literal(..)]) => Some(StatisticsRequest::RowCount),
        _ => None,
    }
}
