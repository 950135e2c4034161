//! Keeps batches bounded in bytes above the scan. DataFusion's operators size theirs by rows alone.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::DisplayFormatType;

use crate::exec::{ExecRef, UnaryOperator};
use crate::scan::ScanSource;
use crate::scan::hints::for_gathering;

/// `plan` with as many rows to a batch as suit the widest rows that it scans.
pub(crate) fn bound_batches(plan: ExecRef, config: &ConfigOptions) -> Result<ExecRef> {
    let usual = config.execution.batch_size.get();
    let mut rows = usual;
    plan.apply(|node| {
        if let Some((_, scan)) = ScanSource::of(node) {
            let fitting = (scan.request.budget.batch_bytes / scan.row_bytes.max(1)).max(1);
            rows = rows.min(if fitting < scan.work.rows { fitting as usize } else { usual });
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let tell =
        |node| Ok(for_gathering(&node, rows).map_or(Transformed::no(node), Transformed::yes));
    let plan = plan.transform_up(tell).data()?;
    Ok(if rows < usual { BatchRows(rows).over(plan) } else { plan })
}

/// Runs its input with this batch size.
#[derive(Debug, Clone)]
struct BatchRows(usize);

impl UnaryOperator for BatchRows {
    const NAME: &str = "BatchRows";

    fn show(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", Self::NAME, self.0)
    }

    fn run(
        &self,
        input: &ExecRef,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let smaller = TaskContext::new(
            task.task_id(),
            task.session_id(),
            task.session_config().clone().with_batch_size(self.0),
            task.scalar_functions().clone(),
            task.higher_order_functions().clone(),
            task.aggregate_functions().clone(),
            task.window_functions().clone(),
            task.runtime_env(),
        );
        input.execute(partition, Arc::new(smaller))
    }
}
