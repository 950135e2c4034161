//! Makes comparisons of times with constants exact.
//!
//! DataFusion compares in nanoseconds, which cannot hold the year 9999, and then simplifies by
//! cutting the constant down to the column's unit, which changes the answer. This rule runs between
//! the two, and compares in the column's unit with the constant rounded the right way.

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, Offset, TimeZone};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::datetime::to_local_time;
use datafusion::functions::datetime::to_local_time::ToLocalTimeFunc;
use datafusion::logical_expr::expr::{Between, InList};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, binary_expr, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use itertools::Itertools;

use crate::optimizer::zones::is_utc;
use crate::schema::{NANOS_PER_DAY, nanos_per};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

pub(crate) fn exact_time_literals(expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let is_comparison = match expr {
        Expr::BinaryExpr(binary) => {
            binary.op.supports_propagation()
                || matches!(binary.op, Operator::IsDistinctFrom | Operator::IsNotDistinctFrom)
        }
        other => matches!(other, Expr::Between(_) | Expr::InList(_)),
    };
    let has_cast = || {
        expr.exists(|part| {
            Ok(matches!(part, Expr::Cast(cast) if cast.field.data_type().is_temporal()))
        })
    };
    Ok(if is_comparison && has_cast()? { exact(expr, schema) } else { None })
}

fn exact(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let swapped = || Time::of(right, schema)?.compare(op.swap()?, left);
            Time::of(left, schema).and_then(|time| time.compare(*op, right)).or_else(swapped)
        }
        Expr::Between(Between { expr, negated, low, high }) => {
            let time = Time::of(expr, schema)?;
            let inside =
                time.compare(Operator::GtEq, low)?.and(time.compare(Operator::LtEq, high)?);
            Some(if *negated { !inside } else { inside })
        }
        Expr::InList(InList { expr, list, negated }) => {
            let time = Time::of(expr, schema)?;
            let tests: Vec<_> =
                list.iter().map(|item| time.compare(Operator::Eq, item)).collect::<Option<_>>()?;
            let any = time.any_of(tests);
            Some(if *negated { !any } else { any })
        }
        _ => None,
    }
}

/// A date or timestamp that varies by row.
struct Time<'a> {
    value: &'a Expr,
    data_type: DataType,
    /// The nanoseconds in one of its ticks.
    tick: i128,
    schema: &'a DFSchema,
}

impl<'a> Time<'a> {
    /// `expr` without the casts that only make its unit finer.
    fn of(expr: &'a Expr, schema: &'a DFSchema) -> Option<Self> {
        let data_type = expr.get_type(schema).ok().filter(|_| expr.any_column_refs())?;
        let (tick, zone) = match &data_type {
            DataType::Timestamp(unit, zone) => (nanos_per(*unit), zone.as_deref()),
            DataType::Date32 => (NANOS_PER_DAY, None),
            _ => return None,
        };
        let inner = if let Expr::Cast(cast) = expr { Self::of(&cast.expr, schema) } else { None };
        let adds_zone = |inner: &Self| {
            !matches!(inner.data_type, DataType::Timestamp(_, Some(_)))
                && zone.is_some_and(|zone| !is_utc(zone))
        };
        let finer = inner.filter(|inner| inner.tick >= tick && !adds_zone(inner));
        finer.or(Some(Self { value: expr, data_type, tick, schema }))
    }

    fn compare(&self, operator: Operator, constant: &Expr) -> Option<Expr> {
        let Some(nanos) = nanos_of(constant) else {
            // A time that the zone's clocks skip or repeat is no one instant, but it is a wall clock's.
            let (Expr::Cast(plain), DataType::Timestamp(_, Some(_))) = (constant, &self.data_type)
            else {
                return None;
            };
            let wall_clock = to_local_time().call(vec![self.value.clone()]);
            return Time::of(&wall_clock, self.schema)?
                .compare_with(operator, nanos_of(&plain.expr)?);
        };
        // Statistics can rule out rows by their instants, but not by their wall clocks.
        match self.as_instants(nanos) {
            Some((zoned, instant)) => zoned.compare_with(operator, instant),
            None => self.compare_with(operator, nanos),
        }
    }

    /// If this is the wall clock of a zoned time: that time, and the one instant when it shows `nanos`.
    fn as_instants(&self, nanos: i128) -> Option<(Self, i128)> {
        let Expr::ScalarFunction(call) = self.value else { return None };
        let zoned = Self::of(
            call.args.first().filter(|_| call.func.inner().is::<ToLocalTimeFunc>())?,
            self.schema,
        )?;
        let DataType::Timestamp(_, Some(zone)) = call.args[0].get_type(self.schema).ok()? else {
            return None;
        };
        let shown =
            DateTime::from_timestamp(nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?, 0)?
                .naive_utc();
        let offset = zone.parse::<Tz>().ok()?.offset_from_local_datetime(&shown).single()?;
        Some((zoned, nanos - i128::from(offset.fix().local_minus_utc()) * NANOS_PER_SECOND))
    }

    fn compare_with(&self, operator: Operator, nanos: i128) -> Option<Expr> {
        use Operator::*;
        let (least, most): (i128, i128) = if self.data_type == DataType::Date32 {
            (i32::MIN.into(), i32::MAX.into())
        } else {
            (i64::MIN.into(), i64::MAX.into())
        };
        let floor = nanos.div_euclid(self.tick);
        let ticks = ScalarValue::Int64(Some(floor.clamp(least, most) as i64))
            .cast_to(&self.data_type)
            .ok()?;
        let test = |operator| binary_expr(self.value.clone(), operator, lit(ticks.clone()));
        // The constant lies between two ticks, or beyond all of them. NULL must stay NULL.
        let (below, above) = if floor < least { (Lt, GtEq) } else { (LtEq, Gt) };
        Some(match operator {
            _ if nanos % self.tick == 0 && (least..=most).contains(&floor) => test(operator),
            Lt | LtEq => test(below),
            Gt | GtEq => test(above),
            Eq => test(below).and(test(above)),
            NotEq => test(below).or(test(above)),
            IsDistinctFrom | IsNotDistinctFrom => lit(operator == IsDistinctFrom),
            _ => return None,
        })
    }

    /// One of `tests`, with the plain equalities among them as a list again.
    fn any_of(&self, tests: Vec<Expr>) -> Expr {
        let (mut values, mut others) = (Vec::new(), Vec::new());
        let mut listed: Option<Box<Expr>> = None;
        for test in tests {
            match test {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                    if *listed.get_or_insert_with(|| left.clone()) == left =>
                {
                    values.push(*right)
                }
                other => others.push(other),
            }
        }
        let list = listed.map(|value| value.in_list(values, false));
        list.into_iter().chain(others).tree_reduce(Expr::or).unwrap_or(lit(false))
    }
}

/// A constant timestamp's nanoseconds. One that is too far off for those is read in microseconds.
fn nanos_of(constant: &Expr) -> Option<i128> {
    let simplifier = ExprSimplifier::new(SimplifyContext::default());
    let evaluate = |expr: Expr| match simplifier.simplify(expr).ok()?.as_literal()? {
        ScalarValue::TimestampSecond(ticks, _) => {
            Some(i128::from((*ticks)?) * nanos_per(TimeUnit::Second))
        }
        ScalarValue::TimestampMillisecond(ticks, _) => {
            Some(i128::from((*ticks)?) * nanos_per(TimeUnit::Millisecond))
        }
        ScalarValue::TimestampMicrosecond(ticks, _) => {
            Some(i128::from((*ticks)?) * nanos_per(TimeUnit::Microsecond))
        }
        ScalarValue::TimestampNanosecond(ticks, _) => ticks.map(i128::from),
        _ => None,
    };
    let in_micros = |expr: Expr| match &expr {
        Expr::Cast(cast) => match cast.field.data_type() {
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
                Ok(Transformed::yes(Expr::Cast(Cast::new(
                    cast.expr.clone(),
                    DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
                ))))
            }
            _ => Ok(Transformed::no(expr)),
        },
        _ => Ok(Transformed::no(expr)),
    };
    if constant.any_column_refs() {
        return None;
    }
    evaluate(constant.clone())
        .or_else(|| evaluate(constant.clone().transform_up(in_micros).data().ok()?))
}
