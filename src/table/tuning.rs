//! Lets a scan and the operator above it work together, once DataFusion has optimised their plan.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::grouping::by_codes;
use super::scan::for_top;
use super::step::Node;

#[derive(Debug)]
pub(crate) struct TuneScans;

impl PhysicalOptimizerRule for TuneScans {
    fn name(&self) -> &str {
        "marquetry_tune_scans"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, _: &ConfigOptions) -> Result<Node> {
        let tune = |node: Node| {
            let tuned = node.downcast_ref().and_then(by_codes).or_else(|| top_k(&node));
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
