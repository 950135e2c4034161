//! A subquery's reference to an outer column keeps the type that the column had before type coercion.
//! Above a union that is the first input's type, and comparisons with it then fail or lose digits.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use crate::optimizer::Logical;

pub(crate) fn outer_reference_types(plan: LogicalPlan, config: &ConfigOptions) -> Logical {
    plan.transform_up_with_subqueries(|node| {
        let mut is_correlated = false;
        node.apply_subqueries(|subquery| {
            is_correlated |= matches!(subquery, LogicalPlan::Subquery(inner) if !inner.outer_ref_columns.is_empty());
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        })?;
        if !is_correlated {
            return Ok(Transformed::no(node));
        }
        let coerced = node.inputs().into_iter().map(|input| TypeCoercion::new().analyze(input.clone(), config));
        let outer = merge_schema(&coerced.collect::<Result<Vec<_>>>()?.iter().collect::<Vec<_>>());
        // A subquery further in has its own outer columns, which may have the same names.
        node.map_subqueries(|subquery| subquery.transform_up(|inner| retype(inner, &outer)))
    })
}

fn retype(mut node: LogicalPlan, outer: &DFSchema) -> Logical {
    let retype = |expr: Expr| {
        expr.transform_up(|part| match part {
            Expr::OuterReferenceColumn(stale, column) => {
                let field = outer
                    .maybe_index_of_column(&column)
                    .map_or(stale, |at| Arc::clone(outer.field(at)));
                Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
            }
            other => Ok(Transformed::no(other)),
        })
    };
    if let LogicalPlan::Subquery(subquery) = &mut node {
        let references = std::mem::take(&mut subquery.outer_ref_columns).into_iter();
        subquery.outer_ref_columns = references
            .map(|reference| retype(reference).map(|done| done.data))
            .collect::<Result<_>>()?;
        return Ok(Transformed::yes(node));
    }
    node.map_expressions(retype)
}
