//! Intervals compare field by field, so that `end - start > INTERVAL '1 day'` is never true.

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator};

use crate::functions::comparable_interval;
use crate::optimizer::Logical;
use crate::optimizer::rewrite::rewrite_node;

/// Makes comparisons, sorts and extremes of intervals go by their lengths.
pub(crate) fn interval_order(plan: LogicalPlan) -> Logical {
    plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Sort(sort) => {
            let schema = sort.input.schema().clone();
            node.map_expressions(|key| comparable(key, &schema))
        }
        _ => rewrite_node(node, |expr, schema| match compares(&expr) {
            true => expr.map_children(|operand| comparable(operand, schema)),
            false => Ok(Transformed::no(expr)),
        }),
    })
}

fn compares(expr: &Expr) -> bool {
    use Operator::*;
    match expr {
        Expr::BinaryExpr(binary) => matches!(
            binary.op,
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
        ),
        Expr::ScalarFunction(call) => ["greatest", "least"].contains(&call.name()),
        Expr::AggregateFunction(call) => ["min", "max"].contains(&call.func.name()),
        other => matches!(other, Expr::Between(_) | Expr::InList(_)),
    }
}

fn comparable(value: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    Ok(match value.get_type(schema)? {
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            Transformed::yes(comparable_interval().call(vec![value]))
        }
        _ => Transformed::no(value),
    })
}
