//! Places where DataFusion tells 0.0 from -0.0, or mishandles NaN and the infinities.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, LogicalPlan, WindowFunctionDefinition, lit,
};

use crate::functions::{FloatAggregate, PositiveNan};
use crate::optimizer::Logical;
use crate::optimizer::rewrite::rewrite_node;

/// A long `IN` list is a set of bit patterns, so one that has either zero needs both.
pub(crate) fn both_zeros_in_list(expr: &Expr, _: &DFSchema) -> Result<Option<Expr>> {
    let Expr::InList(test) = expr else { return Ok(None) };
    let mut zeros = test.list.iter().filter_map(Expr::as_literal).filter(|value| match value {
        ScalarValue::Float64(value) => *value == Some(0.0),
        ScalarValue::Float32(value) => *value == Some(0.0),
        _ => false,
    });
    let Some(zero) = zeros.next() else { return Ok(None) };
    if zeros.any(|other| other != zero) {
        return Ok(None);
    }
    let mut test = test.clone();
    test.list.push(lit(zero.arithmetic_negate()?));
    Ok(Some(Expr::InList(test)))
}

/// The NaN that a processor makes of `0.0 / 0.0` may be negative, and so less than every number.
pub(crate) fn computed_nans(expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    const PARTIAL: [&str; 14] = [
        "acos", "acosh", "asin", "atanh", "cos", "cot", "ln", "log", "log10", "log2", "power",
        "sin", "sqrt", "tan",
    ];
    // The last operand has the type of the result, and is the short one in a chain.
    let typed = match expr {
        Expr::BinaryExpr(binary) if binary.op.is_numerical_operators() => &binary.right,
        Expr::ScalarFunction(call) if PARTIAL.contains(&call.name()) => expr,
        Expr::Negative(value) => value,
        _ => return Ok(None),
    };
    if !typed.get_type(schema)?.is_floating() {
        return Ok(None);
    }
    // Once around a whole formula is enough.
    let bare = |operand: Expr| {
        Ok(PositiveNan::argument(&operand)
            .cloned()
            .map_or(Transformed::no(operand), Transformed::yes))
    };
    Ok(Some(PositiveNan::function().call(vec![expr.clone().map_children(bare)?.data])))
}

/// Windows, `DISTINCT` in aggregates, and `nullif` compare bit patterns. Adding zero turns -0.0 into 0.0.
pub(super) fn without_negative_zero(expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let mut expr = match expr {
        Expr::WindowFunction(_) => expr.clone(),
        Expr::AggregateFunction(call) if call.params.distinct && call.func.name() == "count" => {
            expr.clone()
        }
        Expr::ScalarFunction(call) if call.name() == "nullif" => expr.clone(),
        _ => return Ok(None),
    };
    let compared: Vec<&mut Expr> = match &mut expr {
        Expr::WindowFunction(call) => {
            let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            keys.chain(&mut call.params.partition_by).collect()
        }
        Expr::AggregateFunction(call) => call.params.args.iter_mut().collect(),
        Expr::ScalarFunction(call) => call.args.iter_mut().collect(),
        _ => Vec::new(),
    };
    let mut has_floats = false;
    for value in compared {
        let data_type = value.get_type(schema)?;
        if data_type.is_floating() {
            (*value, has_floats) = (value.clone() + lit(ScalarValue::new_zero(&data_type)?), true);
        }
    }
    Ok(has_floats.then_some(expr))
}

/// Swaps in the aggregates of [`FloatAggregate`].
pub(crate) fn float_aggregates(plan: LogicalPlan) -> Logical {
    use FloatAggregate::*;
    plan.transform_up_with_subqueries(|node| {
        let kinds = match &node {
            LogicalPlan::Aggregate(aggregate) if !aggregate.group_expr.is_empty() => {
                [GroupedMin, GroupedMax]
            }
            LogicalPlan::Window(_) => [SlidingSum, SlidingAverage],
            _ => return Ok(Transformed::no(node)),
        };
        rewrite_node(node, |mut expr, schema| {
            let stand_in = |function: &AggregateUDF, arguments: &[Expr]| {
                let kind = kinds.iter().find(|kind| *kind.original() == *function)?;
                matches!(
                    arguments.first()?.get_type(schema).ok()?,
                    DataType::Float32 | DataType::Float64
                )
                .then(|| kind.function())
            };
            let is_swapped = match &mut expr {
                Expr::AggregateFunction(call) => {
                    stand_in(&call.func, &call.params.args).map(|ours| call.func = ours)
                }
                Expr::WindowFunction(call) => match &call.fun {
                    WindowFunctionDefinition::AggregateUDF(function) if !call.params.distinct => {
                        stand_in(function, &call.params.args).map(|ours| call.fun = ours.into())
                    }
                    _ => None,
                },
                _ => None,
            };
            Ok(Transformed::new_transformed(expr, is_swapped.is_some()))
        })
    })
}
