//! What DataFusion asks of every operator, once for all of ours that have one input.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use itertools::Itertools;

pub(crate) type Node = Arc<dyn ExecutionPlan>;

/// These join a plan once it is optimised.
pub(crate) trait Operator: fmt::Debug + Clone + Send + Sync + 'static {
    const NAME: &str;

    /// Those of the node that it stands for, since the nodes above it count on them.
    fn properties(&self, input: &Node) -> Arc<PlanProperties> {
        Arc::clone(input.properties())
    }

    fn run(
        &self,
        input: &Node,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream>;

    /// What `EXPLAIN` shows.
    fn show(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }

    fn over(self, input: Node) -> Node {
        Arc::new(Step { properties: self.properties(&input), operator: self, input })
    }
}

#[derive(Debug)]
pub(crate) struct Step<O> {
    pub operator: O,
    input: Node,
    properties: Arc<PlanProperties>,
}

impl<O: Operator> DisplayAs for Step<O> {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.show(format, f)
    }
}

impl<O: Operator> ExecutionPlan for Step<O> {
    fn name(&self) -> &str {
        O::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Node>) -> Result<Node> {
        let input = children.into_iter().exactly_one().map_err(|_| {
            datafusion::common::internal_datafusion_err!("{} takes one input", O::NAME)
        })?;
        Ok(self.operator.clone().over(input))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.operator.run(&self.input, partition, context)
    }
}
