//! Changes scans to suit the operators above them, once DataFusion has optimised the plan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::Count;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use foldhash::HashSet;

use super::grouping::by_codes;
use crate::exec::ExecRef;
use crate::scan::hints::{for_counting, for_top};

pub(super) fn give(plan: ExecRef) -> Result<ExecRef> {
    let changes: [fn(&ExecRef) -> Option<ExecRef>; 3] =
        [counting, |node| by_codes(node.downcast_ref()?), top_k];
    let tune = |node| {
        let apply = |so_far: Transformed<_>, change: &fn(&ExecRef) -> _| {
            Option::map_or(change(&so_far.data), so_far, Transformed::yes)
        };
        Ok(changes.iter().fold(Transformed::no(node), apply))
    };
    plan.transform_up(tune).data()
}

/// Tells the scan below an aggregation which of its columns are only counted.
fn counting(node: &ExecRef) -> Option<ExecRef> {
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

fn top_k(node: &ExecRef) -> Option<ExecRef> {
    let sort = node.downcast_ref::<SortExec>()?;
    let scan = for_top(sort.input(), sort.expr(), sort.fetch()?)?;
    replace_children_if_necessary(Arc::clone(node), vec![scan]).ok()
}
