//! DataFusion plans `INTERSECT ALL` and `EXCEPT ALL` as a semi join and an anti join, which ignore how
//! often a row occurs. Numbering each row's copies on both sides makes those joins count.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder};

use crate::optimizer::Logical;

const COPY_NUMBERS: [&str; 2] = ["marquetry:left copy", "marquetry:right copy"];

pub(crate) fn multiset_operations(plan: LogicalPlan) -> Logical {
    plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
        if !is_multiset_operation(join) {
            return Ok(Transformed::no(node));
        }
        let (left, right) =
            (numbered(&join.left, COPY_NUMBERS[0])?, numbered(&join.right, COPY_NUMBERS[1])?);
        let keys = (left.schema().columns(), right.schema().columns());
        let joined = LogicalPlanBuilder::from(left).join_detailed(
            right,
            join.join_type,
            keys,
            None,
            join.null_equality,
        )?;
        joined.project(columns(&node))?.build().map(Transformed::yes)
    })
}

/// No join that is written in SQL takes NULLs for equal before the optimizer has run.
fn is_multiset_operation(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.filter.is_none()
        && [&join.left, &join.right]
            .iter()
            .all(|side| side.schema().fields().len() == join.on.len())
        && !matches!(*join.left, LogicalPlan::Distinct(_))
        && !join.schema.has_column(&Column::new_unqualified(COPY_NUMBERS[0]))
}

fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn numbered(side: &LogicalPlan, name: &str) -> Result<LogicalPlan> {
    let number = row_number().partition_by(columns(side)).build()?.alias(name);
    LogicalPlanBuilder::from(side.clone()).window([number])?.build()
}
