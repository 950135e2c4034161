//! Intervals in a form that compares by length. Arrow compares months, then days, then nanoseconds.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};
use arrow::error::ArrowError;
use datafusion::functions::utils::make_scalar_function;
use datafusion::logical_expr::{ScalarUDF, Volatility, create_udf};

use crate::schema::NANOS_PER_DAY;

/// As in PostgreSQL and DuckDB.
const DAYS_PER_MONTH: i128 = 30;

/// Gives an interval of the same length, with less than a month of days and less than a day of nanoseconds.
pub(crate) fn comparable_interval() -> ScalarUDF {
    // Functions are equal only if they share their closure.
    static FUNCTION: LazyLock<ScalarUDF> = LazyLock::new(define);
    FUNCTION.clone()
}

fn define() -> ScalarUDF {
    let interval = DataType::Interval(IntervalUnit::MonthDayNano);
    let carry = make_scalar_function(
        |arguments| {
            let intervals = arguments[0].as_primitive::<IntervalMonthDayNanoType>();
            Ok(Arc::new(intervals.try_unary::<_, IntervalMonthDayNanoType, _>(carried)?))
        },
        Vec::new(),
    );
    let invoke = Arc::new(carry);
    create_udf(
        "comparable_interval",
        vec![interval.clone()],
        interval,
        Volatility::Immutable,
        invoke,
    )
}

fn carried(interval: IntervalMonthDayNano) -> Result<IntervalMonthDayNano, ArrowError> {
    let nanos = i128::from(interval.nanoseconds);
    let days = i128::from(interval.days) + nanos.div_euclid(NANOS_PER_DAY);
    let months = i128::from(interval.months) + days.div_euclid(DAYS_PER_MONTH);
    Ok(IntervalMonthDayNano {
        months: months
            .try_into()
            .map_err(|_| ArrowError::ArithmeticOverflow("an interval is too long".into()))?,
        days: days.rem_euclid(DAYS_PER_MONTH) as i32,
        nanoseconds: nanos.rem_euclid(NANOS_PER_DAY) as i64,
    })
}
