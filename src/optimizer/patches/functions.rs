//! Calls that DataFusion takes with a meaning that nobody intends.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::math::round::RoundFunc;
use datafusion::functions::unicode::character_length::CharacterLengthFunc;
use datafusion::functions_nested::array_sum::ArraySum;
use datafusion::functions_nested::cardinality::cardinality_udf;
use datafusion::functions_nested::length::ArrayLength;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF, cast, lit};
use itertools::Itertools;

use crate::functions::{ListLength, ListSum};

/// `length` of a list would count the characters of its text, and `list_sum` would add in floats.
pub(crate) fn list_functions(expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let Expr::ScalarFunction(call) = expr else { return Ok(None) };
    let (function, [list]) = (call.func.inner(), &call.args[..]) else { return Ok(None) };
    let of_list = |function: ScalarUDF| function.call(vec![list.clone()]);
    Ok(if function.is::<ArrayLength>() {
        Some(of_list(ListLength::new().into()))
    } else if function.is::<ArraySum>() {
        ListSum::sum_type(&list.get_type(schema)?).map(|_| of_list(ListSum::new().into()))
    } else if function.is::<CharacterLengthFunc>() {
        let items = match list.get_type(schema)? {
            DataType::Map(..) => of_list(ScalarUDF::clone(&cardinality_udf())),
            other if other.is_list() => of_list(ListLength::new().into()),
            _ => return Ok(None),
        };
        Some(cast(items, expr.get_type(schema)?))
    } else {
        None
    })
}

/// The type of `round(decimal, 1)` would change when the cast around its digits is folded. A join on it
/// would then match nothing.
pub(crate) fn round_digits(expr: &Expr, _: &DFSchema) -> Result<Option<Expr>> {
    Ok(match expr {
        Expr::ScalarFunction(call) if call.func.inner().is::<RoundFunc>() => match &call.args[..] {
            [value, Expr::Literal(ScalarValue::Int64(Some(digits)), _)] => i32::try_from(*digits)
                .ok()
                .map(|digits| call.func.call(vec![value.clone(), lit(digits)])),
            _ => None,
        },
        _ => None,
    })
}

/// An aggregate that is ordered by one key twice panics. `DISTINCT ON` is planned as such aggregates.
pub(crate) fn distinct_order_keys(expr: &Expr, _: &DFSchema) -> Result<Option<Expr>> {
    let Expr::AggregateFunction(call) = expr else { return Ok(None) };
    let keys = call.params.order_by.iter().unique_by(|key| &key.expr).cloned().collect_vec();
    Ok((keys.len() < call.params.order_by.len()).then(|| {
        let mut call = call.clone();
        call.params.order_by = keys;
        Expr::AggregateFunction(call)
    }))
}
