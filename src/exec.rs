//! What our physical operators share: the boilerplate of `ExecutionPlan`, and running work in tasks.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
    SortOrderPushdownResult,
};
use futures::{FutureExt, StreamExt};
use itertools::Itertools;

pub(crate) type ExecRef = Arc<dyn ExecutionPlan>;

/// An operator with one input. By default, no filter, sort or limit is pushed through it.
pub(crate) trait UnaryOperator: fmt::Debug + Clone + Send + Sync + 'static {
    const NAME: &str;
    /// Whether it keeps all rows in their order, and its input's columns under their names. Filters
    /// and sorts on those columns then reach the input.
    const IS_TRANSPARENT: bool = false;

    /// Its schema, partitions and order. By default, those of its input.
    fn properties(&self, input: &ExecRef) -> Arc<PlanProperties> {
        Arc::clone(input.properties())
    }

    fn run(
        &self,
        input: &ExecRef,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        input.execute(partition, context)
    }

    /// What `EXPLAIN` shows.
    fn show(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }

    fn over(self, input: ExecRef) -> ExecRef {
        Arc::new(UnaryExec { properties: self.properties(&input), operator: self, input })
    }
}

#[derive(Debug)]
pub(crate) struct UnaryExec<O> {
    pub operator: O,
    input: ExecRef,
    properties: Arc<PlanProperties>,
}

impl<O: UnaryOperator> UnaryExec<O> {
    /// `plan` without any of these operators.
    pub fn remove_from(plan: ExecRef) -> Result<ExecRef> {
        let input = |node: &ExecRef| node.downcast_ref().map(|own: &Self| Arc::clone(&own.input));
        plan.transform_up(|node| Ok(input(&node).map_or(Transformed::no(node), Transformed::yes)))
            .data()
    }
}

impl<O: UnaryOperator> DisplayAs for UnaryExec<O> {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.show(format, f)
    }
}

impl<O: UnaryOperator> ExecutionPlan for UnaryExec<O> {
    fn name(&self) -> &str {
        O::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&ExecRef> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        match O::IS_TRANSPARENT {
            true => FilterDescription::from_children(filters, &self.children()),
            false => Ok(FilterDescription::all_unsupported(&filters, &self.children())),
        }
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> Result<SortOrderPushdownResult<ExecRef>> {
        let on_input = |sort: &PhysicalSortExpr| {
            let expr = reassign_expr_columns(Arc::clone(&sort.expr), &self.input.schema());
            expr.ok()
                .filter(|_| O::IS_TRANSPARENT)
                .map(|expr| PhysicalSortExpr::new(expr, sort.options))
        };
        let Some(order) = order.iter().map(on_input).collect::<Option<Vec<_>>>() else {
            return Ok(SortOrderPushdownResult::Unsupported);
        };
        let pushed = self.input.try_pushdown_sort(&order)?.into_inexact();
        Ok(pushed.map(|input| self.operator.clone().over(input)))
    }

    fn with_new_children(self: Arc<Self>, children: Vec<ExecRef>) -> Result<ExecRef> {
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

/// The properties of `input` for rows of another `schema`, of which nothing else is known.
pub(crate) fn bare_properties(input: &ExecRef, schema: SchemaRef) -> PlanProperties {
    let PlanProperties { partitioning, emission_type, boundedness, .. } = &**input.properties();
    let partitions = Partitioning::UnknownPartitioning(partitioning.partition_count());
    PlanProperties::new(
        EquivalenceProperties::new(schema),
        partitions,
        *emission_type,
        *boundedness,
    )
}

/// The batches of `input` as `change` makes them, which is in `schema`.
pub(crate) fn map_batches(
    input: SendableRecordBatchStream,
    schema: SchemaRef,
    mut change: impl FnMut(RecordBatch) -> Result<RecordBatch> + Send + 'static,
) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, input.map(move |batch| change(batch?))))
}

/// Starts `work` on any thread. Dropping the result stops it.
pub(crate) fn in_task<T: Send + 'static>(
    work: impl Future<Output = crate::error::Result<T>> + Send + 'static,
) -> futures::future::BoxFuture<'static, crate::error::Result<T>> {
    SpawnedTask::spawn(work)
        .join_unwind()
        .map(|done| done.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?)
        .boxed()
}
