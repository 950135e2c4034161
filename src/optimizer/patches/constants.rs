//! DataFusion takes a column for constant above operators that give it other values, and then drops it
//! from sorts and groups: an outer join and grouping sets add NULLs, and each input of a union has its own.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{AcrossPartitions, EquivalenceProperties};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::union::UnionExec;

use crate::exec::{ExecRef, UnaryOperator};

pub(crate) fn forget_unsound_constants(plan: ExecRef) -> Result<ExecRef> {
    let forget = |node: ExecRef| {
        Ok(if is_unsound(&node) {
            Transformed::yes(ForgetConstants.over(node))
        } else {
            Transformed::no(node)
        })
    };
    plan.transform_up(forget).data()
}

fn is_unsound(node: &ExecRef) -> bool {
    let known = &node.properties().eq_properties;
    let join = node.downcast_ref().map(|join: &HashJoinExec| *join.join_type());
    let join = join.or(node.downcast_ref().map(|join: &NestedLoopJoinExec| *join.join_type()));
    if let (Some(join), [left, right]) =
        (join.or(node.downcast_ref().map(SortMergeJoinExec::join_type)), &node.children()[..])
    {
        // Two columns that are equal stay so when both turn NULL. Nothing else need.
        let has_constants = |input: &ExecRef| {
            let known = &input.properties().eq_properties;
            let mut members = known.eq_group().iter().flat_map(|class| class.iter());
            !known.constants().is_empty() || members.any(|member| !member.is::<Column>())
        };
        (matches!(join, JoinType::Right | JoinType::Full) && has_constants(left))
            || (matches!(join, JoinType::Left | JoinType::Full) && has_constants(right))
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        !aggregate.group_expr().is_single() && !known.eq_group().is_empty()
    } else {
        node.is::<UnionExec>()
            && known.constants().iter().any(|constant| {
                !matches!(constant.across_partitions, AcrossPartitions::Uniform(Some(_)))
            })
    }
}

#[derive(Debug, Clone)]
struct ForgetConstants;

impl UnaryOperator for ForgetConstants {
    const NAME: &str = "ForgetConstants";

    fn properties(&self, input: &ExecRef) -> Arc<PlanProperties> {
        Arc::new(
            PlanProperties::clone(input.properties())
                .with_eq_properties(EquivalenceProperties::new(input.schema())),
        )
    }
}
