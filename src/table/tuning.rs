//! The last changes to a plan, once DataFusion has optimised it.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::Count;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use foldhash::HashSet;

use super::grouping::by_codes;
use super::scan::{for_counting, for_top};
use super::step::Node;

#[derive(Debug)]
pub(crate) struct Tuning;

impl PhysicalOptimizerRule for Tuning {
    fn name(&self) -> &str {
        "marquetry_tuning"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, _: &ConfigOptions) -> Result<Node> {
        let changes: [fn(&Node) -> Option<Node>; 4] =
            [counting, |node| by_codes(node.downcast_ref()?), top_k, yielding];
        let tune = |node| {
            changes.iter().try_fold(Transformed::no(node), |so_far, change| {
                so_far.transform_data(|node| {
                    Ok(change(&node).map_or(Transformed::no(node), Transformed::yes))
                })
            })
        };
        plan.transform_up(tune).data()
    }
}

/// Tells the scan below an aggregation which of its columns are only counted.
fn counting(node: &Node) -> Option<Node> {
    let aggregate = node.downcast_ref::<AggregateExec>()?;
    if aggregate.mode().input_mode() != AggregateInputMode::Raw {
        return None;
    }
    let (mut counted, mut others) = (Vec::new(), aggregate.group_expr().input_exprs());
    others.extend(aggregate.filter_expr().iter().flatten().cloned());
    for function in aggregate.aggr_expr() {
        let is_count = function.fun().inner().is::<Count>() && !function.is_distinct();
        for argument in function.expressions() {
            match argument.downcast_ref::<Column>().filter(|_| is_count) {
                Some(column) => counted.push(column.index()),
                None => others.push(argument),
            }
        }
        others.extend(function.order_bys().iter().map(|sort| Arc::clone(&sort.expr)));
    }
    let read: HashSet<_> =
        others.iter().flat_map(collect_columns).map(|column| column.index()).collect();
    counted.retain(|column| !read.contains(column));
    let scan = for_counting(aggregate.input(), counted)?;
    replace_children_if_necessary(Arc::clone(node), vec![scan]).ok()
}

fn top_k(node: &Node) -> Option<Node> {
    let sort = node.downcast_ref::<SortExec>()?;
    let scan = for_top(sort.input(), sort.expr(), sort.fetch()?)?;
    replace_children_if_necessary(Arc::clone(node), vec![scan]).ok()
}

/// A join can give batch after batch without asking its inputs for more. It would keep its thread from
/// all other work, and not hear that its statement was stopped.
fn yielding(node: &Node) -> Option<Node> {
    node.name().ends_with("JoinExec").then(|| Arc::new(CooperativeExec::new(Arc::clone(node))) as _)
}
