//! No number wraps: operators and sums of exact numbers become functions that check their results.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Expr, ExprSchemable, Operator, WindowFunctionDefinition,
};

use crate::functions::{Arithmetic, checked, checked_sum};

pub(super) fn checked_operators(expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let (arithmetic, operands) = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            (Arithmetic::Binary(*op), vec![&**left, &**right])
        }
        Expr::Negative(value) => (Arithmetic::Negate, vec![&**value]),
        _ => return Ok(None),
    };
    if !Arithmetic::ALL.contains(&arithmetic) {
        return Ok(None);
    }
    // The right side is the short one in a chain, and it has the type of the left.
    let operand = operands[operands.len() - 1].get_type(schema)?;
    let may_overflow = match operand {
        // Arrow checks the division of integers itself.
        _ if operand.is_integer() => {
            arithmetic != Arithmetic::Binary(Operator::Divide)
                && operands[0].get_type(schema)?.is_integer()
        }
        // A result's precision has room for any value until it reaches the most that its type allows.
        _ if operand.is_decimal() => matches!(
            expr.get_type(schema)?,
            DataType::Decimal32(9, _)
                | DataType::Decimal64(18, _)
                | DataType::Decimal128(38, _)
                | DataType::Decimal256(76, _)
        ),
        _ => false,
    };
    Ok(may_overflow.then(|| checked(arithmetic, &operands)))
}

pub(super) fn checked_sums(expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let wraps = |function: &AggregateUDF, arguments: &[Expr]| {
        let is_exact = |of: DataType| {
            of.is_integer() || of.is_decimal() || matches!(of, DataType::Duration(_))
        };
        function.inner().is::<Sum>()
            && arguments.iter().all(|value| value.get_type(schema).is_ok_and(is_exact))
    };
    Ok(match expr {
        Expr::AggregateFunction(call) if wraps(&call.func, &call.params.args) => {
            let mut call = call.clone();
            call.func = checked_sum();
            Some(Expr::AggregateFunction(call))
        }
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function)
                if wraps(function, &call.params.args) =>
            {
                let mut call = call.clone();
                call.fun = checked_sum().into();
                Some(Expr::WindowFunction(call))
            }
            _ => None,
        },
        _ => None,
    })
}
