//! Scalar and aggregate functions. Table functions are in `sql/`, as they open tables.

mod checked_arithmetic;
mod checked_sum;
mod column_vector;
mod comparable_interval;
mod float_aggregates;
mod list_length;
mod list_sum;
mod opaque;
mod positive_nan;

pub(crate) use checked_arithmetic::{Arithmetic, checked};
pub(crate) use checked_sum::checked_sum;
pub(crate) use column_vector::ColumnVector;
pub(crate) use comparable_interval::comparable_interval;
pub(crate) use float_aggregates::FloatAggregate;
pub(crate) use list_length::ListLength;
pub(crate) use list_sum::ListSum;
pub(crate) use opaque::opaque;
pub(crate) use positive_nan::PositiveNan;
#[cfg(feature = "proto")]
use {
    datafusion::logical_expr::{AggregateUDF, ScalarUDF},
    std::sync::Arc,
};

/// The scalar functions that marquetry puts into plans, which whoever decodes one must know.
#[cfg(feature = "proto")]
pub(crate) fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    let all = [
        ColumnVector::new().into(),
        ListLength::new().into(),
        ListSum::new().into(),
        opaque::function(),
        PositiveNan::function(),
        comparable_interval(),
        checked_arithmetic::function(),
    ];
    all.map(Arc::new).into()
}

/// The aggregate functions that marquetry puts into plans.
#[cfg(feature = "proto")]
pub(crate) fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    FloatAggregate::ALL.map(FloatAggregate::function).into_iter().chain([checked_sum()]).collect()
}
