//! A query that only passes on the rows of one scan gives them in the order of their files.

use std::sync::Arc;

use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{Partitioning, replace_children_if_necessary};

use crate::exec::{ExecRef, UnaryExec};
use crate::scan::hints::in_file_order;
use crate::table::Pack;

/// `plan` as one ordered stream, if it is such a query.
pub(super) fn keep(plan: &ExecRef) -> Option<ExecRef> {
    if let Some(spread) = plan.downcast_ref::<RepartitionExec>() {
        let is_for_threads = matches!(spread.partitioning(), Partitioning::RoundRobinBatch(_));
        return is_for_threads.then(|| keep(spread.input()))?;
    }
    let passes_on = plan.is::<CoalescePartitionsExec>()
        || plan.is::<GlobalLimitExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<FilterExec>()
        || plan.is::<ProjectionExec>()
        || plan.is::<UnaryExec<Pack>>();
    if !passes_on {
        return in_file_order(plan);
    }
    replace_children_if_necessary(Arc::clone(plan), vec![keep(plan.children().first()?)?]).ok()
}
