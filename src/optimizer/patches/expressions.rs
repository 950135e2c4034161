//! Expressions that DataFusion simplifies or evaluates to something else.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{InList, ScalarFunction, WindowFunction};
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, Like, Operator, TryCast, WindowFrameBound, binary_expr,
    cast, lit, when,
};

use super::floats::without_negative_zero;
use crate::functions::opaque;
use crate::optimizer::zones::is_utc;
use crate::schema::holds;

pub(crate) fn expressions(expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let mended = match expr {
        Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field }) => {
            let may_give_null = matches!(expr, Expr::TryCast(_));
            let is_lossy = value.any_column_refs()
                && changes_values(&value.get_type(schema)?, field.data_type(), may_give_null);
            is_lossy.then(|| opaque(expr.clone()))
        }
        Expr::InList(test) => null_out_of_list(test),
        Expr::BinaryExpr(binary) => keeping_null(binary),
        Expr::SimilarTo(test) => Some(anchored(test, schema)?),
        Expr::ScalarFunction(call) => function(call, schema)?,
        Expr::WindowFunction(call) => bounded_frame(call),
        _ => None,
    };
    Ok(without_negative_zero(mended.as_ref().unwrap_or(expr), schema)?.or(mended))
}

/// In a comparison with a constant, DataFusion drops a cast even if it changes the values.
fn changes_values(from: &DataType, to: &DataType, may_give_null: bool) -> bool {
    use DataType::*;
    let scale = |of: &DataType| match of {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            Some(*scale)
        }
        _ => of.is_integer().then_some(0),
    };
    match (from, to, scale(from).zip(scale(to))) {
        (Timestamp(_, None) | Date32 | Date64, Timestamp(_, Some(zone)), _) => !is_utc(zone),
        (.., Some((before, after))) => after < before || (may_give_null && !holds(to, from)),
        _ => false,
    }
}

/// Lists on one value are merged as sets, as though none held a NULL.
fn null_out_of_list(test: &InList) -> Option<Expr> {
    fn is_null(item: &Expr) -> bool {
        match item {
            Expr::Cast(cast) => is_null(&cast.expr),
            other => other.as_literal().is_some_and(ScalarValue::is_null),
        }
    }
    test.list.iter().find(|item| is_null(item))?;
    let known: Vec<_> = test.list.iter().filter(|item| !is_null(item)).cloned().collect();
    let (unknown, operator) =
        (lit(ScalarValue::Boolean(None)), if test.negated { Operator::And } else { Operator::Or });
    Some(match known.is_empty() {
        true => unknown,
        false => binary_expr(test.expr.clone().in_list(known, test.negated), operator, unknown),
    })
}

/// The value that `expr` tests against a list, however that is written, and whether the test is negated.
fn listed_value(expr: &Expr) -> Option<(&Expr, bool)> {
    match expr {
        Expr::InList(test) => Some((&test.expr, test.negated)),
        Expr::Not(inner) => listed_value(inner).map(|(value, negated)| (value, !negated)),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => match (&**left, &**right)
        {
            (_, Expr::BinaryExpr(BinaryExpr { left: value, op: Operator::Eq, .. })) => {
                Some((value, false))
            }
            _ => None,
        },
        _ => None,
    }
}

/// These fold to a constant, which is wrong for a value that is NULL.
fn keeping_null(BinaryExpr { left, op, right }: &BinaryExpr) -> Option<Expr> {
    let folds = match op {
        Operator::And | Operator::Or => {
            let ((b, b_negated), (a, a_negated)) = (listed_value(right)?, listed_value(left)?);
            // Only these can come to an empty list.
            a == b
                && if *op == Operator::And {
                    !(a_negated && b_negated)
                } else {
                    a_negated || b_negated
                }
        }
        Operator::BitwiseXor => left == right,
        Operator::RegexMatch
        | Operator::RegexIMatch
        | Operator::RegexNotMatch
        | Operator::RegexNotIMatch => {
            return matches_anything(right)
                .then(|| binary_expr(*left.clone(), *op, anything(right)));
        }
        _ => false,
    };
    folds.then(|| binary_expr(*left.clone(), *op, opaque(*right.clone())))
}

fn matches_anything(pattern: &Expr) -> bool {
    match pattern {
        Expr::Cast(cast) => matches_anything(&cast.expr),
        other => other.as_literal().and_then(ScalarValue::try_as_str) == Some(Some(".*")),
    }
}

/// A pattern that means what `.*` does, in the type of `pattern`.
fn anything(pattern: &Expr) -> Expr {
    let same = lit(".*.*");
    match pattern {
        Expr::Cast(typed) => cast(same, typed.field.data_type().clone()),
        _ => same,
    }
}

/// `SIMILAR TO` must match the whole text.
fn anchored(test: &Like, schema: &DFSchema) -> Result<Expr> {
    let text = test.pattern.get_type(schema)?;
    let join = |a, b| binary_expr(a, Operator::StringConcat, b);
    let whole =
        join(join(cast(lit("^(?:"), text.clone()), *test.pattern.clone()), cast(lit(")$"), text));
    Ok(Expr::SimilarTo(Like { pattern: Box::new(whole), ..test.clone() }))
}

fn function(call: &ScalarFunction, schema: &DFSchema) -> Result<Option<Expr>> {
    if !["regexp_like", "lpad", "rpad"].contains(&call.name()) {
        return Ok(None);
    }
    let mut arguments = call.args.clone();
    match (call.name(), arguments.get_mut(1)) {
        ("regexp_like", Some(pattern)) if matches_anything(pattern) => *pattern = anything(pattern),
        // A negative length in a column panics.
        ("lpad" | "rpad", Some(length)) if length.any_column_refs() => {
            let zero = cast(lit(0), length.get_type(schema)?);
            *length = when(length.clone().lt(zero.clone()), zero).otherwise(length.clone())?;
        }
        _ => return Ok(None),
    }
    Ok(Some(call.func.call(arguments)))
}

/// Adding a frame's length to a row's number would wrap.
fn bounded_frame(call: &WindowFunction) -> Option<Expr> {
    const LONGEST: u64 = 1 << 62;
    let mut call = call.clone();
    let frame = &mut call.params.window_frame;
    let too_long =
        [&mut frame.start_bound, &mut frame.end_bound].into_iter().filter_map(
            |bound| match bound {
                WindowFrameBound::Following(ScalarValue::UInt64(Some(rows))) if *rows > LONGEST => {
                    Some(rows)
                }
                _ => None,
            },
        );
    (too_long.map(|rows| *rows = LONGEST).count() > 0).then(|| call.into())
}
