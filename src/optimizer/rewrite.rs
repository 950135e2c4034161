//! Ways to walk and rewrite logical plans, which the passes share.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use super::Logical;
use crate::table::{Snapshot, snapshot_of};

/// Gives what should stand in place of an expression over a schema, if anything.
pub(super) type ExprPass = fn(&Expr, &DFSchema) -> Result<Option<Expr>>;

/// The provider that `scan` reads, if it is one of ours.
pub(super) fn our_provider(scan: &TableScan) -> Option<Arc<dyn TableProvider>> {
    source_as_provider(&scan.source)
        .ok()
        .filter(|provider| snapshot_of(provider.as_ref()).is_some())
}

/// Those of all scans in `plan`, with its subqueries.
pub(super) fn our_scans(plan: &LogicalPlan) -> Result<Vec<Arc<dyn TableProvider>>> {
    let mut providers = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            providers.extend(our_provider(scan));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(providers)
}

/// The files of every merged table that `plan` reads.
pub(crate) fn snapshots_read_by(plan: &LogicalPlan) -> Result<Vec<Arc<Snapshot>>> {
    Ok(our_scans(plan)?
        .iter()
        .filter_map(|provider| snapshot_of(provider.as_ref()).cloned())
        .collect())
}

/// Whether any expression in `plan`, at any depth, passes `test`.
pub(super) fn has_expression(plan: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    let stop_at =
        |found: bool| if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue };
    let end = plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| expr.exists(|part| Ok(test(part))).map(stop_at))
    })?;
    Ok(end == TreeNodeRecursion::Stop)
}

/// Applies `passes` in turn to every part of every expression, from the leaves up.
pub(super) fn rewrite_expressions(plan: LogicalPlan, passes: &[ExprPass]) -> Logical {
    plan.transform_up_with_subqueries(|node| {
        rewrite_node(node, |expr, schema| {
            passes.iter().try_fold(Transformed::no(expr), |so_far, pass| {
                Ok(pass(&so_far.data, schema)?.map_or(so_far, Transformed::yes))
            })
        })
    })
}

/// Applies `change` to every part of the expressions of one node. Its columns keep their names.
pub(super) fn rewrite_node(
    node: LogicalPlan,
    mut change: impl FnMut(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Logical {
    let schema = match (&node, &node.inputs()[..]) {
        (LogicalPlan::TableScan(scan), _) if !scan.filters.is_empty() => Arc::new(
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?,
        ),
        (_, [only]) => Arc::clone(only.schema()),
        (_, inputs) => Arc::new(merge_schema(inputs)),
    };
    let names = NamePreserver::new(&node);
    let mut rewrite = |expr: Expr| {
        if matches!(expr, Expr::Column(_)) {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        let done = expr.transform_up(|part| change(part, &schema))?;
        Ok(if done.transformed { done.update_data(|expr| name.restore(expr)) } else { done })
    };
    // Each member of a grouping set is a column of its own.
    node.map_expressions(|expr| {
        if matches!(expr, Expr::GroupingSet(_)) {
            expr.map_children(&mut rewrite)
        } else {
            rewrite(expr)
        }
    })
}
