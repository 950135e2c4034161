//! Refuses to order, or to take as a number, a column that is a number in some files and text in others.
//!
//! It follows each such column through the plan. A cast or a text function ends the trail, since the
//! user has then said what the values are.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::expr_fn::coalesce;
use datafusion::logical_expr::expr::{InList, Sort};
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, merge_schema};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, ExprSchemable, LogicalPlan, Operator, TableScan, cast, try_cast,
};
use itertools::Itertools;

use super::Logical;
use super::rewrite::{our_provider, our_scans, rewrite_node};
use crate::schema::{MergedColumn, TurnedToText};
use crate::table::{LongTable, merged_table_of};

/// Functions whose results depend on the order of their arguments' values.
const ORDERING: [&str; 8] =
    ["min", "max", "greatest", "least", "array_min", "array_max", "array_sort", "median"];
/// Functions that give back one of their arguments' values, or a part of it.
const SELECTING: [&str; 13] = [
    "coalesce",
    "nvl",
    "nvl2",
    "nullif",
    "array_element",
    "array_any_value",
    "array_first",
    "first_value",
    "last_value",
    "nth_value",
    "any_value",
    "lag",
    "lead",
];

/// Where in a value there is a column that turned to text.
#[derive(Clone)]
struct Trace {
    /// The way down through structs, such as `.geo.alt`. Lists add nothing to it.
    below: String,
    column: Arc<TurnedToText>,
}

type Traces = Vec<Trace>;

/// The columns that an expression can see, with the traces in each.
struct Scope<'a> {
    schema: DFSchemaRef,
    traces: Vec<Traces>,
    outer: Option<&'a Scope<'a>>,
}

/// Fails on such a use. A test for equality with a number is made to pass over values that are none.
pub(super) fn check(plan: LogicalPlan) -> Logical {
    let has_any = |columns: &[Arc<MergedColumn>]| {
        columns.iter().any(|column| column.turned_to_text().next().is_some())
    };
    let is_affected =
        our_scans(&plan)?.iter().any(|table| match table.downcast_ref::<LongTable>() {
            Some(long) => has_any(&long.columns),
            None => merged_table_of(table.as_ref()).is_some_and(|table| has_any(table.columns())),
        });
    if is_affected {
        follow(plan, None).map(|(plan, _)| Transformed::yes(plan))
    } else {
        Ok(Transformed::no(plan))
    }
}

/// Checks `plan`, and gives the traces in each of its columns.
fn follow(plan: LogicalPlan, outer: Option<&Scope<'_>>) -> Result<(LogicalPlan, Vec<Traces>)> {
    let mut inputs = Vec::new();
    let plan = plan
        .map_children(|input| {
            let (input, traces) = follow(input, outer)?;
            inputs.push(traces);
            Ok(Transformed::yes(input))
        })?
        .data;
    let schema = Arc::new(merge_schema(&plan.inputs()));
    let scope = Scope { schema, traces: inputs.concat(), outer };
    let sorted_by: &[Sort] = match &plan {
        LogicalPlan::Sort(sort) => &sort.expr,
        LogicalPlan::Distinct(Distinct::On(on)) => on.sort_expr.as_deref().unwrap_or_default(),
        _ => &[],
    };
    sorted_by.iter().try_for_each(|key| scope.refuse(&key.expr))?;
    let mut plan = rewrite_node(plan, |expr, _| scope.check(expr))?.data;
    if let LogicalPlan::Join(join) = &mut plan {
        for (left, right) in &mut join.on {
            if let Some([a, b]) = scope
                .as_comparable([&*left, &*right])?
                .and_then(|both| both.into_iter().collect_array())
            {
                (*left, *right) = (a, b);
            }
        }
    }

    let each = |exprs: Vec<&Expr>| {
        exprs.into_iter().map(|expr| scope.traces(expr)).collect::<Result<Vec<_>>>()
    };
    let width = plan.schema().fields().len();
    let mut traces = match &plan {
        LogicalPlan::TableScan(scan) => of_scan(scan),
        LogicalPlan::Projection(projection) => each(projection.expr.iter().collect())?,
        LogicalPlan::Distinct(Distinct::On(on)) => each(on.select_expr.iter().collect())?,
        LogicalPlan::Window(window) => {
            [inputs.concat(), each(window.window_expr.iter().collect())?].concat()
        }
        LogicalPlan::Aggregate(aggregate) => {
            let mut keys = each(grouping_set_to_exprlist(&aggregate.group_expr)?)?;
            keys.resize(width - aggregate.aggr_expr.len(), Vec::new());
            [keys, each(aggregate.aggr_expr.iter().collect())?].concat()
        }
        LogicalPlan::Unnest(unnest) => {
            unnest.dependency_indices.iter().map(|at| scope.traces[*at].clone()).collect()
        }
        LogicalPlan::Join(_) => {
            plan.schema().columns().iter().map(|column| scope.of_column(column)).collect()
        }
        // Unions, and the nodes that pass their input's columns on.
        _ => (0..width)
            .map(|at| inputs.iter().filter_map(|input| input.get(at)).flatten().cloned().collect())
            .collect(),
    };
    traces.resize(width, Vec::new());
    Ok((plan, traces))
}

fn of_scan(scan: &TableScan) -> Vec<Traces> {
    let of_column = |column: &Arc<MergedColumn>| {
        let trace = |turned: &Arc<TurnedToText>| Trace {
            below: turned
                .path
                .get(column.field.name().len()..)
                .unwrap_or_default()
                .replace("[]", ""),
            column: Arc::clone(turned),
        };
        column.turned_to_text().map(trace).collect_vec()
    };
    let Some(provider) = our_provider(scan) else { return Vec::new() };
    let all = match (provider.downcast_ref::<LongTable>(), merged_table_of(provider.as_ref())) {
        (Some(long), _) => {
            let (keys, cells) = long.columns.split_at(long.long.keys);
            keys.iter()
                .map(of_column)
                .chain([Vec::new(), cells.iter().flat_map(of_column).collect()])
                .collect()
        }
        // A wide selection's struct is only passed on, and the columns before it are its table's first.
        (_, Some(table)) => {
            table.columns().iter().take(provider.schema().fields().len()).map(of_column).collect()
        }
        _ => Vec::new(),
    };
    match &scan.projection {
        Some(columns) => columns.iter().map(|at| all[*at].clone()).collect(),
        None => all,
    }
}

impl Scope<'_> {
    fn of_column(&self, column: &Column) -> Traces {
        let found = self.schema.maybe_index_of_column(column);
        found.and_then(|at| self.traces.get(at)).cloned().unwrap_or_default()
    }

    fn of_subquery(&self, subquery: &LogicalPlan) -> Result<Traces> {
        Ok(follow(subquery.clone(), Some(self))?.1.concat())
    }

    fn traces(&self, expr: &Expr) -> Result<Traces> {
        let of_all = |exprs: &mut dyn Iterator<Item = &Expr>| {
            exprs.map(|expr| self.traces(expr)).flatten_ok().collect()
        };
        let (name, arguments) = match expr {
            Expr::Column(column) => return Ok(self.of_column(column)),
            Expr::OuterReferenceColumn(_, column) => {
                let scopes = std::iter::successors(self.outer, |scope| scope.outer);
                return Ok(scopes.flat_map(|scope| scope.of_column(column)).collect());
            }
            Expr::Alias(alias) => return self.traces(&alias.expr),
            Expr::Case(case) => {
                return of_all(
                    &mut case
                        .when_then_expr
                        .iter()
                        .map(|(_, then)| &**then)
                        .chain(case.else_expr.as_deref()),
                );
            }
            Expr::ScalarSubquery(inner) => return self.of_subquery(&inner.subquery),
            Expr::ScalarFunction(call) => (call.name(), &call.args),
            Expr::AggregateFunction(call) => (call.func.name(), &call.params.args),
            Expr::WindowFunction(call) => (call.fun.name(), &call.params.args),
            _ => return Ok(Vec::new()),
        };
        let traces: Traces = of_all(&mut arguments.iter())?;
        if traces.is_empty() {
            return Ok(traces);
        }
        let text = |expr: &Expr| {
            expr.as_literal()
                .and_then(ScalarValue::try_as_str)
                .flatten()
                .unwrap_or_default()
                .to_owned()
        };
        Ok(match (name, &arguments[..]) {
            ("get_field", [base, ..])
                if matches!(base.get_type(&self.schema)?, DataType::Map(..)) =>
            {
                traces.into_iter().filter_map(|trace| trace.within("value")).collect()
            }
            ("get_field", [_, fields @ ..]) => {
                let descend = |trace: Trace| {
                    fields.iter().try_fold(trace, |trace, field| trace.within(&text(field)))
                };
                traces.into_iter().filter_map(descend).collect()
            }
            ("named_struct", _) => {
                let field = |(name, value): (&Expr, &Expr)| {
                    let nest = |trace: Trace| Trace {
                        below: format!(".{}{}", text(name), trace.below),
                        ..trace
                    };
                    Ok(self.traces(value)?.into_iter().map(nest).collect_vec())
                };
                arguments.iter().tuples().map(field).flatten_ok().collect::<Result<_>>()?
            }
            _ if SELECTING.contains(&name) || expr.get_type(&self.schema)?.is_nested() => traces,
            _ => Vec::new(),
        })
    }

    fn refuse(&self, expr: &Expr) -> Result<()> {
        refuse(self.traces(expr)?)
    }

    /// Checks one part of an expression, whose own parts have been checked.
    fn check(&self, expr: Expr) -> Result<Transformed<Expr>> {
        use Operator::*;
        let refuse_operands = || {
            expr.apply_children(|operand| {
                self.refuse(operand).map(|()| TreeNodeRecursion::Continue)
            })
            .map(drop)
        };
        let mut equated = Vec::new();
        match &expr {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom,
                right,
            }) => equated = vec![&**left, right],
            Expr::InList(InList { expr, list, .. }) => {
                equated = [&**expr].into_iter().chain(list).collect()
            }
            Expr::BinaryExpr(BinaryExpr {
                op: Lt | LtEq | Gt | GtEq | Plus | Minus | Multiply | Divide | Modulo,
                ..
            })
            | Expr::Between(_)
            | Expr::Negative(_) => refuse_operands()?,
            Expr::ScalarFunction(call) => self.check_call(call.name(), &call.args, &[])?,
            Expr::AggregateFunction(call) => {
                self.check_call(call.func.name(), &call.params.args, &call.params.order_by)?
            }
            Expr::WindowFunction(call) => {
                self.check_call(call.fun.name(), &call.params.args, &call.params.order_by)?
            }
            Expr::Exists(exists) => _ = self.of_subquery(&exists.subquery.subquery)?,
            Expr::InSubquery(test) => {
                self.check_against(&test.expr, Eq, &test.subquery.subquery)?
            }
            Expr::SetComparison(test) => {
                self.check_against(&test.expr, test.op, &test.subquery.subquery)?
            }
            _ => {}
        }
        // A `CASE` or `coalesce` that also gives numbers takes the text as one.
        let traces = self.traces(&expr)?;
        if !traces.is_empty() && expr.get_type(&self.schema)?.is_numeric() {
            refuse(traces)?;
        }
        let Some(operands) = self.as_comparable(equated)? else { return Ok(Transformed::no(expr)) };
        let mut operands = operands.into_iter();
        expr.map_children(|old| Ok(Transformed::yes(operands.next().unwrap_or(old))))
    }

    /// Checks the values that a call puts in order: its sort keys, and for some functions its arguments.
    fn check_call(&self, name: &str, arguments: &[Expr], order: &[Sort]) -> Result<()> {
        let ordered = if ORDERING.contains(&name) { arguments } else { &[] };
        order.iter().map(|key| &key.expr).chain(ordered).try_for_each(|value| self.refuse(value))
    }

    /// Checks a comparison of `value` with the rows of `subquery`.
    fn check_against(
        &self,
        value: &Expr,
        operator: Operator,
        subquery: &LogicalPlan,
    ) -> Result<()> {
        let traces = [self.traces(value)?, self.of_subquery(subquery)?].concat();
        let has_number = value.get_type(&self.schema)?.is_numeric()
            || subquery.schema().fields().iter().any(|field| field.data_type().is_numeric());
        if has_number || !matches!(operator, Operator::Eq | Operator::NotEq) {
            refuse(traces)
        } else {
            Ok(())
        }
    }

    /// Where `values` are tested for equality, and both numbers and such a column are among them: each as
    /// text, with all spellings of one number made the same.
    fn as_comparable<'e>(
        &self,
        values: impl IntoIterator<Item = &'e Expr> + Clone,
    ) -> Result<Option<Vec<Expr>>> {
        let traces: Traces = values
            .clone()
            .into_iter()
            .map(|value| self.traces(value))
            .flatten_ok()
            .try_collect()?;
        let Some(trace) = traces.first() else { return Ok(None) };
        let schema: &DFSchema = &self.schema;
        let types: Vec<_> =
            values.clone().into_iter().map(|value| value.get_type(schema)).try_collect()?;
        let number = match types.iter().chain([&trace.column.stored]).any(DataType::is_floating) {
            true => DataType::Float64,
            false => DataType::Decimal256(76, 30),
        };
        let spell = |value: &Expr| {
            let [number, text] = [try_cast(value.clone(), number.clone()), value.clone()]
                .map(|value| cast(value, DataType::Utf8View));
            coalesce(vec![number, text])
        };
        Ok(types.iter().any(DataType::is_numeric).then(|| values.into_iter().map(spell).collect()))
    }
}

impl Trace {
    /// The same trace from inside a struct's `field`, if it leads there.
    fn within(self, field: &str) -> Option<Self> {
        let rest = self.below.strip_prefix('.')?.strip_prefix(field)?;
        (rest.is_empty() || rest.starts_with('.'))
            .then(|| Self { below: rest.to_owned(), column: Arc::clone(&self.column) })
    }
}

fn refuse(traces: Traces) -> Result<()> {
    traces.first().map_or(Ok(()), |trace| Err(trace.column.misused().into()))
}
