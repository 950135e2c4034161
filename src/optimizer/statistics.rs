//! Tells a scan when its statistics alone could answer the query, so that it gathers them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::statistics::StatisticsRequest;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::Logical;
use super::rewrite::our_provider;

pub(super) fn request(plan: LogicalPlan) -> Logical {
    plan.transform_down_with_subqueries(|node| {
        let requests = match &node {
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                aggregate.aggr_expr.iter().map(statistic).collect::<Option<Vec<_>>>()
            }
            _ => None,
        };
        match requests {
            Some(requests) => node.map_children(|input| pass_down(input, &requests)),
            None => Ok(Transformed::no(node)),
        }
    })
}

/// Statistics hold only for values that reach the aggregate as they are stored.
fn pass_down(node: LogicalPlan, requests: &[StatisticsRequest]) -> Logical {
    let is_column = |expr: &Expr| match expr {
        Expr::Alias(alias) => matches!(*alias.expr, Expr::Column(_)),
        other => matches!(other, Expr::Column(_)),
    };
    match node {
        LogicalPlan::TableScan(mut scan)
            if scan.statistics_requests.is_empty() && our_provider(&scan).is_some() =>
        {
            scan.statistics_requests.extend(requests.iter().cloned());
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        }
        LogicalPlan::Projection(ref projection) if !projection.expr.iter().all(is_column) => {
            Ok(Transformed::no(node))
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Projection(_) => {
            node.map_children(|input| pass_down(input, requests))
        }
        _ => Ok(Transformed::no(node)),
    }
}

/// The statistic that answers an aggregate.
fn statistic(aggregate: &Expr) -> Option<StatisticsRequest> {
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
