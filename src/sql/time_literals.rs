//! Makes comparisons of times with constants exact.
//!
//! DataFusion compares in nanoseconds, which cannot hold the year 9999, and then simplifies by
//! cutting the constant down to the column's unit, which changes the answer. This rule runs between
//! the two, and compares in the column's unit with the constant rounded the right way.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Between, InList};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit, when,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use arrow::datatypes::{DataType, TimeUnit};

use super::statistics::is_ours;
use crate::schema::{NANOS_PER_DAY, nanos_per};

#[derive(Debug)]
pub(super) struct ExactTimeLiterals;

impl AnalyzerRule for ExactTimeLiterals {
    fn name(&self) -> &str {
        "marquetry_exact_time_literals"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        // An application's other queries are none of our business.
        let mut reads_ours = false;
        plan.apply_with_subqueries(|node| {
            reads_ours |= matches!(node, LogicalPlan::TableScan(scan) if is_ours(scan));
            Ok(TreeNodeRecursion::Continue)
        })?;
        if reads_ours { plan.transform_up_with_subqueries(rewrite_node).data() } else { Ok(plan) }
    }
}

fn rewrite_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    node.map_expressions(|expr| {
        if !expr.exists(|inner| Ok(matches!(inner, Expr::Cast(_))))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        let rewritten = expr.transform_up(|expr| {
            Ok(exact(&expr, &schema).map_or_else(|| Transformed::no(expr), Transformed::yes))
        })?;
        Ok(rewritten.update_data(|expr| name.restore(expr)))
    })
}

fn exact(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if op.supports_propagation()
                || matches!(op, Operator::IsDistinctFrom | Operator::IsNotDistinctFrom) =>
        {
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
    /// Whether `value` is a cast that puts it in a zone, which DataFusion must not undo.
    adds_zone: bool,
}

impl<'a> Time<'a> {
    /// `expr` without the casts that only make its unit finer.
    fn of(expr: &'a Expr, schema: &DFSchema) -> Option<Self> {
        let data_type = expr.get_type(schema).ok().filter(|_| expr.any_column_refs())?;
        let (tick, zone) = match &data_type {
            DataType::Timestamp(unit, zone) => (nanos_per(*unit), zone.as_deref()),
            DataType::Date32 => (NANOS_PER_DAY, None),
            _ => return None,
        };
        let inner = if let Expr::Cast(cast) = expr { Self::of(&cast.expr, schema) } else { None };
        let adds_zone = inner.as_ref().is_some_and(|inner| {
            inner.adds_zone
                || (!matches!(inner.data_type, DataType::Timestamp(_, Some(_)))
                    && zone.is_some_and(|zone| zone != "UTC" && zone != "+00:00"))
        });
        let finer = inner.filter(|inner| inner.tick >= tick && !adds_zone);
        finer.or(Some(Self { value: expr, data_type, tick, adds_zone }))
    }

    fn compare(&self, operator: Operator, constant: &Expr) -> Option<Expr> {
        use Operator::*;
        let nanos = nanos_of(constant)?;
        let (least, most): (i128, i128) = if self.data_type == DataType::Date32 {
            (i32::MIN.into(), i32::MAX.into())
        } else {
            (i64::MIN.into(), i64::MAX.into())
        };
        let floor = nanos.div_euclid(self.tick);
        let value = if self.adds_zone {
            when(self.value.clone().is_not_null(), self.value.clone()).end().ok()?
        } else {
            self.value.clone()
        };
        let ticks = ScalarValue::Int64(Some(floor.clamp(least, most) as i64))
            .cast_to(&self.data_type)
            .ok()?;
        let test = |operator| binary_expr(value.clone(), operator, lit(ticks.clone()));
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
        let (mut values, mut never) = (Vec::new(), lit(false));
        let mut value = self.value.clone();
        for test in tests {
            match test {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
                    value = *left;
                    values.push(*right);
                }
                between_ticks => never = between_ticks,
            }
        }
        if values.is_empty() { never } else { value.in_list(values, false) }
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
