//! Only a scan can answer `input_file_name()` and `file_row_index()`. DataFusion may put an operator
//! between the two before it pushes the call down, and then fails.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::projection::ProjectionExec;

use crate::exec::ExecRef;
use crate::optimizer::Logical;
use crate::optimizer::rewrite::{has_expression, our_provider};
use crate::scan::plan::slots::reads_origin;
use crate::table::MergedTable;

/// Pushes such projections down before a repartition can get in their way.
pub(crate) fn push_origin_down(plan: ExecRef, config: &ConfigOptions) -> Result<ExecRef> {
    let asks = |projection: &ProjectionExec| {
        projection.expr().iter().any(|output| reads_origin(&output.expr))
    };
    match plan.exists(|node| Ok(node.downcast_ref().is_some_and(asks)))? {
        true => ProjectionPushdown::new().optimize(plan, config),
        false => Ok(plan),
    }
}

/// The check of a declared order would be in their way too, so such a query sorts for itself.
pub(crate) fn origin_without_order(plan: LogicalPlan) -> Logical {
    let asks = |expr: &Expr| matches!(expr, Expr::ScalarFunction(call) if ["input_file_name", "file_row_index"].contains(&call.name()));
    if !has_expression(&plan, asks)? {
        return Ok(Transformed::no(plan));
    }
    plan.transform_up_with_subqueries(|mut node| {
        if let LogicalPlan::TableScan(scan) = &mut node
            && let Some(mut table) =
                our_provider(scan).and_then(|table| table.downcast_ref::<MergedTable>().cloned())
        {
            table.uses_order = false;
            scan.source = provider_as_source(Arc::new(table));
        }
        Ok(Transformed::yes(node))
    })
}
