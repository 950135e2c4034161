//! A join can give batch after batch without asking its inputs for more. It would keep its thread from
//! all other work, and not hear that its statement was stopped.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::coop::CooperativeExec;

use crate::exec::ExecRef;

pub(crate) fn yielding_joins(plan: ExecRef) -> Result<ExecRef> {
    let wrap = |node: ExecRef| match node.name().ends_with("JoinExec") {
        true => Ok(Transformed::yes(Arc::new(CooperativeExec::new(node)) as _)),
        false => Ok(Transformed::no(node)),
    };
    plan.transform_up(wrap).data()
}
