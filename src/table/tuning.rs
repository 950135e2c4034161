//! The last changes to a plan, once DataFusion has optimised it.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::grouping::by_codes;
use super::scan::for_top;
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
        let tune = |node: Node| {
            let tuned = node.downcast_ref().and_then(by_codes).or_else(|| top_k(&node));
            let tuned = tuned.or_else(|| yielding(&node));
            Ok(tuned.map_or(Transformed::no(node), Transformed::yes))
        };
        plan.transform_up(tune).data()
    }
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
