//! Subqueries that DataFusion turns into joins which mean something else.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinType, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, SkipType, Subquery, lit, when,
};

use crate::functions::opaque;
use crate::optimizer::Logical;
use crate::optimizer::rewrite::{has_expression, rewrite_node};

pub(crate) fn subqueries(plan: LogicalPlan) -> Logical {
    let is_subquery = |expr: &Expr| {
        matches!(
            expr,
            Expr::InSubquery(_)
                | Expr::Exists(_)
                | Expr::ScalarSubquery(_)
                | Expr::SetComparison(_)
        )
    };
    if !has_expression(&plan, is_subquery)? {
        return Ok(Transformed::no(plan));
    }
    plan.transform_up_with_subqueries(|node| {
        // A row is dropped for NULL as for false, so whole conditions of a filter need less care.
        let conditions = match &node {
            LogicalPlan::Filter(filter) => split_conjunction(&filter.predicate)
                .into_iter()
                .filter(|part| is_subquery(part))
                .cloned()
                .collect(),
            _ => Vec::new(),
        };
        rewrite_node(node, |expr, schema| {
            let mended = match &expr {
                Expr::ScalarSubquery(inner) => scalar(inner)?,
                Expr::Exists(test) => exists(test)?,
                Expr::InSubquery(test) => membership(test, conditions.contains(&expr), schema)?,
                Expr::SetComparison(test) => {
                    check_correlation(&test.subquery.subquery).map(|()| None)?
                }
                _ => None,
            };
            Ok(mended.map_or(Transformed::no(expr), Transformed::yes))
        })
    })
}

fn is_correlated(subquery: &Subquery) -> bool {
    !subquery.outer_ref_columns.is_empty()
}

fn reads_outer(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|node| Ok(node.contains_outer_reference()))
}

fn with_plan(subquery: &Subquery, plan: LogicalPlanBuilder) -> Result<Subquery> {
    Ok(subquery.with_plan(Arc::new(plan.build()?)))
}

/// Whether `plan` is an aggregation without groups, which gives one row even for no input.
fn is_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_total(&projection.input),
        LogicalPlan::SubqueryAlias(alias) => is_total(&alias.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        _ => false,
    }
}

/// DataFusion lifts a condition on an outer column to the top of its subquery, also past operators whose
/// results depend on it.
fn check_correlation(plan: &LogicalPlan) -> Result<()> {
    let obstacle = |node: &LogicalPlan| {
        Ok::<_, datafusion::error::DataFusionError>(match node {
            LogicalPlan::Window(window) if reads_outer(&window.input)? => Some("a window function"),
            LogicalPlan::Limit(limit)
                if !matches!(limit.get_skip_type()?, SkipType::Literal(0))
                    && reads_outer(&limit.input)? =>
            {
                Some("an OFFSET")
            }
            LogicalPlan::Join(join) => {
                let left = matches!(join.join_type, JoinType::Right | JoinType::Full)
                    && reads_outer(&join.left)?;
                let right = matches!(join.join_type, JoinType::Left | JoinType::Full)
                    && reads_outer(&join.right)?;
                (left || right).then_some("an outer join")
            }
            _ => None,
        })
    };
    let refuse = |node: &LogicalPlan| match obstacle(node)? {
        Some(what) => plan_err!(
            "a subquery cannot refer to an outer column from below {what}\n  hint: move that condition up, or write a join"
        ),
        None => Ok(false),
    };
    plan.exists(refuse).map(drop)
}

/// It is NULL where it gives no row, though its column may be declared never to be.
fn scalar(subquery: &Subquery) -> Result<Option<Expr>> {
    check_correlation(&subquery.subquery)?;
    let is_declared_nullable =
        subquery.subquery.schema().fields().iter().all(|field| field.is_nullable());
    let is_misdeclared = !is_declared_nullable && !is_total(&subquery.subquery);
    Ok(is_misdeclared.then(|| opaque(Expr::ScalarSubquery(subquery.clone()))))
}

/// A total has a row for every outer row, and the join that stands for it only for those with a match.
fn exists(test: &Exists) -> Result<Option<Expr>> {
    check_correlation(&test.subquery.subquery)?;
    let mut plan = &*test.subquery.subquery;
    while let LogicalPlan::Projection(projection) = plan {
        plan = &projection.input;
    }
    let found = match plan {
        _ if !is_correlated(&test.subquery) => return Ok(None),
        total if is_total(total) => lit(true),
        LogicalPlan::Filter(having) if is_total(&having.input) && reads_outer(&having.input)? => {
            let verdict = LogicalPlanBuilder::from(Arc::clone(&having.input))
                .project([having.predicate.clone().alias("having")])?;
            Expr::ScalarSubquery(with_plan(&test.subquery, verdict)?).is_true()
        }
        _ => return Ok(None),
    };
    Ok(Some(if test.negated { !found } else { found }))
}

/// `IN` is NULL where nothing matches and something is unknown. DataFusion's joins say false.
fn membership(test: &InSubquery, is_condition: bool, schema: &DFSchema) -> Result<Option<Expr>> {
    let InSubquery { expr: value, subquery, negated } = test;
    check_correlation(&subquery.subquery)?;
    let with_sign = |found: Expr| Some(if *negated { !found } else { found });
    let [item] = &subquery.subquery.schema().columns()[..] else { return Ok(None) };
    if is_correlated(subquery) && is_total(&subquery.subquery) {
        return Ok(with_sign(Expr::eq(*value.clone(), Expr::ScalarSubquery(subquery.clone()))));
    }
    // These two have joins of their own that are right.
    let is_null_aware = !is_correlated(subquery) && value.any_column_refs();
    if is_condition && (!negated || is_null_aware) {
        return Ok(None);
    }
    let any_row = |mut rows: LogicalPlanBuilder| {
        if !is_correlated(subquery) {
            rows = rows.limit(0, Some(1))?;
        }
        with_plan(subquery, rows).map(|subquery| Expr::Exists(Exists::new(subquery, false)))
    };
    let rows = || LogicalPlanBuilder::from(Arc::clone(&subquery.subquery));
    let mut is_unknown = any_row(rows().filter(Expr::Column(item.clone()).is_null())?)?;
    if value.nullable(schema)? {
        is_unknown = is_unknown.or(value.clone().is_null().and(any_row(rows())?));
    }
    let matches = Expr::InSubquery(InSubquery::new(value.clone(), subquery.clone(), false));
    Ok(with_sign(
        when(matches, lit(true))
            .when(is_unknown, lit(ScalarValue::Boolean(None)))
            .otherwise(lit(false))?,
    ))
}
