//! Turns a plan for one process into one for the workers.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::display::{PlanType, StringifiedPlan};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion_distributed::{
    BroadcastExec, DistributedExec, NetworkBoundaryExt, NetworkCoalesceExec,
    SessionStateBuilderExt, display_plan_ascii,
};

use super::deal::Scan;
use super::operators::{Gather, TaskGuard};
use super::sendable::{can_send_scan, can_send_stages};
use crate::exec::{ExecRef, UnaryOperator};
use crate::scan::Distribution;

/// Wraps a query planner, and distributes the plans that it makes.
#[derive(Debug)]
pub(super) struct Spread(pub Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for Spread {
    async fn create_physical_plan(
        &self,
        logical: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<ExecRef> {
        let plan = self.0.create_physical_plan(logical, session).await?;
        if let (LogicalPlan::Explain(explained), Some(explain)) = (logical, plan.downcast_ref()) {
            let spread = self.create_physical_plan(&explained.plan, session).await;
            let spread = spread.ok().filter(|spread| spread.is::<DistributedExec>());
            return Ok(spread.map_or(Arc::clone(&plan), |spread| showing(explain, &spread)));
        }
        let Some(analyze) = plan.downcast_ref::<AnalyzeExec>() else {
            return spread(plan, session).await;
        };
        let input = spread(Arc::clone(analyze.input()), session).await?;
        match input.is::<DistributedExec>() {
            true => distribute(replace_children_if_necessary(plan, vec![input])?, session).await,
            false => Ok(plan),
        }
    }
}

/// Distributes `plan` over the session's workers: whole if possible, or else only its scans.
async fn spread(plan: ExecRef, session: &dyn Session) -> Result<ExecRef> {
    let Some(distribution) = session.config().get_extension::<Distribution>() else {
        return Ok(plan);
    };
    // A recursive query runs its inputs again and again, and a stage runs only once.
    if !plan.exists(|node| Ok(Scan::of(node).is_some()))?
        || plan.exists(|node| Ok(node.is::<RecursiveQueryExec>()))?
    {
        return Ok(plan);
    }
    let whole = distribute(Arc::clone(&plan), session).await.and_then(|whole| {
        let is_fit = whole.is::<DistributedExec>() && can_send_stages(&whole, session.config());
        is_fit.then(|| guarded(whole)).transpose()
    });
    // Errors are ignored here: any that is not about stages recurs below.
    if let Ok(Some(whole)) = whole {
        return Ok(whole);
    }
    let scans = Arc::clone(&plan).transform_up(|node| gathered(node, distribution.tasks))?;
    if !scans.transformed {
        return Ok(plan);
    }
    guarded(distribute(Arc::new(CoalescePartitionsExec::new(scans.data)), session).await?)
}

/// Moves `node` to the workers if it is a sendable scan. Nothing changes for the nodes above it.
fn gathered(node: ExecRef, tasks: usize) -> Result<Transformed<ExecRef>> {
    let Some(scan) = Scan::of(&node).filter(|scan| scan.units() > 0 && can_send_scan(*scan)) else {
        return Ok(Transformed::no(node));
    };
    let tasks = NetworkCoalesceExec::try_new(Arc::clone(&node), tasks, 1)?;
    let rows = Gather(Arc::clone(node.properties())).over(Arc::new(tasks));
    Ok(Transformed::yes(match scan.limit() {
        Some(limit) => Arc::new(LocalLimitExec::new(rows, limit)),
        None => rows,
    }))
}

/// Cuts `plan` into stages. datafusion-distributed offers that only through a query planner.
pub(super) async fn distribute(plan: ExecRef, session: &dyn Session) -> Result<ExecRef> {
    #[derive(Debug)]
    struct Ready(ExecRef);

    #[async_trait]
    impl QueryPlanner for Ready {
        async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<ExecRef> {
            Ok(Arc::clone(&self.0))
        }
    }

    let ready = SessionStateBuilder::new().with_query_planner(Arc::new(Ready(Arc::clone(&plan))));
    let Some(planner) = ready.with_distributed_planner().query_planner().take() else {
        return Ok(plan);
    };
    planner.create_physical_plan(&LogicalPlanBuilder::empty(false).build()?, session).await
}

/// Puts a guard at the top of each stage, below the node that a worker swaps for one of its own.
fn guarded(plan: ExecRef) -> Result<ExecRef> {
    fn guard_input(node: ExecRef) -> Result<ExecRef> {
        let guard =
            |input: &ExecRef| match input.is::<RepartitionExec>() || input.is::<BroadcastExec>() {
                true if node.is_network_boundary() => guard_input(Arc::clone(input)),
                _ => Ok(TaskGuard.over(Arc::clone(input))),
            };
        let inputs = node.children().into_iter().map(guard).collect::<Result<_>>()?;
        replace_children_if_necessary(node, inputs)
    }
    let guard = |node: ExecRef| match node.is_network_boundary() {
        true => guard_input(node).map(Transformed::yes),
        false => Ok(Transformed::no(node)),
    };
    plan.transform_up(guard).data()
}

/// `explain` with the stages of `spread` as its physical plan.
fn showing(explain: &ExplainExec, spread: &ExecRef) -> ExecRef {
    let shown = explain.stringified_plans().iter().map(|stage| match stage.plan_type {
        PlanType::FinalPhysicalPlan => {
            StringifiedPlan::new(PlanType::FinalPhysicalPlan, display_plan_ascii(&**spread, false))
        }
        _ => stage.clone(),
    });
    Arc::new(ExplainExec::new(explain.schema(), shown.collect(), explain.verbose()))
}
