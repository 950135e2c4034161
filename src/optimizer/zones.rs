//! Time zones. Instants compare as instants, and a zoned timestamp is on the wall clock of its zone.
//!
//! That zone is part of its type. `AT TIME ZONE` sets it, and so does `SET timezone` for every column.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::functions::datetime::now::NowFunc;
use datafusion::functions::datetime::to_local_time;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, Projection, TryCast, WriteOp,
    cast,
};

use super::Logical;
use crate::text::parse_zone;

pub(super) fn is_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "+00:00")
}

/// Puts the zoned columns of every table into the zone of `SET timezone`.
pub(super) fn show_in_session_zone(plan: LogicalPlan, config: &ConfigOptions) -> Logical {
    let Some(zone) = &config.execution.time_zone else { return Ok(Transformed::no(plan)) };
    let zone = parse_zone(zone).map_err(|problem| plan_datafusion_err!("{problem}"))?;
    let rezone = |plan: LogicalPlan| {
        plan.transform_up_with_subqueries(|node| match &node {
            LogicalPlan::TableScan(scan) => {
                let types: Vec<_> = scan
                    .projected_schema
                    .fields()
                    .iter()
                    .map(|field| in_zone(field.data_type(), &zone))
                    .collect();
                with_types(node, &types)
            }
            _ => Ok(Transformed::no(node)),
        })
    };
    match &plan {
        // The rows go into a table whose types are fixed.
        LogicalPlan::Dml(write) if matches!(write.op, WriteOp::Insert(_)) => {
            plan.map_children(|rows| {
                let types: Vec<_> =
                    rows.schema().fields().iter().map(|field| field.data_type().clone()).collect();
                let rezoned = rezone(rows)?
                    .data
                    .transform_up(|node| node.recompute_schema().map(Transformed::yes))?;
                with_types(rezoned.data, &types).map(|done| Transformed::yes(done.data))
            })
        }
        LogicalPlan::Dml(_) => Ok(Transformed::no(plan)),
        _ => rezone(plan),
    }
}

fn with_types(plan: LogicalPlan, types: &[DataType]) -> Logical {
    let schema = Arc::clone(plan.schema());
    if schema.fields().iter().map(|field| field.data_type()).eq(types) {
        return Ok(Transformed::no(plan));
    }
    let columns = schema.iter().zip(types).map(|((table, field), wanted)| {
        let column = Expr::Column(Column::from((table, field)));
        match field.data_type() == wanted {
            true => column,
            false => cast(column, wanted.clone()).alias_qualified(table.cloned(), field.name()),
        }
    });
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(
        columns.collect(),
        Arc::new(plan),
    )?)))
}

fn in_zone(data_type: &DataType, zone: &Arc<str>) -> DataType {
    use DataType::*;
    let inner = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(in_zone(field.data_type(), zone)))
    };
    match data_type {
        Timestamp(unit, Some(_)) => Timestamp(*unit, Some(Arc::clone(zone))),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        List(item) => List(inner(item)),
        LargeList(item) => LargeList(inner(item)),
        FixedSizeList(item, size) => FixedSizeList(inner(item), *size),
        Map(entries, sorted) => Map(inner(entries), *sorted),
        other => other.clone(),
    }
}

/// `now()` is an instant. Without `SET timezone`, DataFusion gives it as a plain timestamp.
pub(super) fn zoned_now(expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    match expr {
        Expr::ScalarFunction(call) if call.func.inner().is::<NowFunc>() => {
            match expr.get_type(schema)? {
                DataType::Timestamp(unit, None) => {
                    Ok(Some(cast(expr.clone(), DataType::Timestamp(unit, Some("UTC".into())))))
                }
                _ => Ok(None),
            }
        }
        _ => Ok(None),
    }
}

/// Mends the casts between plain and zoned timestamps, whether the user or type coercion made them.
pub(super) fn wall_clock_casts(expr: &Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        expr
    else {
        return Ok(None);
    };
    let target = field.data_type();
    if let DataType::Timestamp(_, Some(zone)) = target {
        parse_zone(zone).map_err(|problem| plan_datafusion_err!("{problem}"))?;
    } else if !matches!(target, DataType::Timestamp(..) | DataType::Date64) {
        return Ok(None);
    }
    let mended = match (value.get_type(schema)?, target) {
        // Arrow would give the wall clock of UTC.
        (DataType::Timestamp(_, Some(zone)), DataType::Timestamp(_, None) | DataType::Date64)
            if !is_utc(&zone) =>
        {
            to_local_time().call(vec![value.as_ref().clone()])
        }
        (DataType::Timestamp(unit, None), DataType::Timestamp(_, Some(zone)))
            if !is_utc(zone) && is_instant(value, schema) =>
        {
            cast(value.as_ref().clone(), DataType::Timestamp(unit, Some("UTC".into())))
        }
        _ => return Ok(None),
    };
    let mut operand = Some(mended);
    expr.clone()
        .map_children(|old| Ok(Transformed::yes(operand.take().unwrap_or(old))))
        .map(|done| Some(done.data))
}

/// Whether a plain timestamp was made from an instant, and so is in UTC: from a count since the epoch,
/// or from text that has an offset.
fn is_instant(expr: &Expr, schema: &DFSchema) -> bool {
    let fixes_instant =
        |source: &Expr| match source.as_literal().and_then(|value| value.try_as_str()?) {
            // The date has two hyphens of its own.
            Some(text) => text
                .trim()
                .get("2024-01-01".len()..)
                .is_some_and(|time| time.contains(['+', '-', 'Z', 'z'])),
            None => source.get_type(schema).is_ok_and(|of| of.is_numeric()),
        };
    match expr {
        Expr::Cast(Cast { expr, .. }) => fixes_instant(expr) || is_instant(expr, schema),
        Expr::ScalarFunction(call)
            if call.name().starts_with("to_timestamp") || call.name() == "from_unixtime" =>
        {
            call.args.first().is_some_and(fixes_instant)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, .. }) => {
            is_instant(left, schema)
        }
        _ => false,
    }
}
