//! What datafusion-distributed must know of our scans: how to deal them out, and how to send them.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse as TaskCount, DistributedExt,
    DistributedLeafExec, ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse,
};
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension as Converter,
};
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalPlanNode};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::operators::{ReadFooters, TaskGuard};
use crate::discover::Reader;
use crate::error::Error;
use crate::table::{GroupByCodes, Node, Operator, Scan, Step, Task};
use crate::wire::{decode, encode, garbled};

/// Adds the codec and the handlers for marquetry's scans to a session of an application's own
/// datafusion-distributed cluster. Its coordinators and its workers both need them.
///
/// Such a worker reads whatever its clients name. Values that `on_bad_value` changes on it show as
/// the scan's metrics `values_nulled` and `values_rounded`, and not as notices.
pub fn with_scans(mut session: SessionStateBuilder) -> SessionStateBuilder {
    let mut reader = Reader::default();
    let runtime = session.runtime_env().as_ref();
    reader.stores.registry = runtime.map(|runtime| Arc::clone(&runtime.object_store_registry));
    with_reader(session, Arc::new(reader))
}

pub(super) fn with_reader(
    session: SessionStateBuilder,
    reader: Arc<Reader>,
) -> SessionStateBuilder {
    session
        .with_distributed_user_codec(Codec(reader))
        .with_distributed_desired_task_count_handler(count_tasks)
        .with_distributed_scale_up_leaf_node_handler(deal)
}

/// As many as there are workers, unless the plan above counts on one.
fn count_tasks(event: DesiredTaskCountEvent<'_>) -> Option<Result<TaskCount>> {
    let scan = Scan::of(event.plan)?;
    let tasks = if scan.is_one_stream() { 1 } else { scan.units().max(2) };
    Some(Ok(TaskCount::maximum(tasks)))
}

fn deal(event: ScaleUpLeafNodeEvent<'_>) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let tasks = Scan::of(event.plan)?.deal(event.task_count).map_err(Into::into);
    let leaf = tasks.and_then(|tasks| DistributedLeafExec::try_new(Arc::clone(event.plan), tasks));
    Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
}

/// `aggregate` over an empty input, so that it can be encoded without its scan.
pub(super) fn alone(aggregate: &AggregateExec) -> Result<Node> {
    let nothing = Arc::new(EmptyExec::new(aggregate.input().schema()));
    replace_children_if_necessary(Arc::new(aggregate.clone()), vec![nothing])
}

#[derive(Serialize, Deserialize)]
enum Sent {
    /// A failure is sent too. Otherwise the worker would wait for its plan, and blame a timeout.
    Scan(Result<Box<Task>, String>),
    GroupByCodes(Vec<u8>),
    TaskGuard,
    ReadFooters,
}

#[derive(Debug)]
struct Codec(Arc<Reader>);

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, node: Node, bytes: &mut Vec<u8>, converter: &dyn Converter) -> Result<()> {
        let sent = if let Some(scan) = Scan::of(&node) {
            let expression = |expr: &PhysicalExprRef| {
                Ok(converter.physical_expr_to_proto(expr, self)?.encode_to_vec())
            };
            Sent::Scan(Task::of(scan, expression).map(Box::new).map_err(|error| error.to_string()))
        } else if let Some(Step { operator: GroupByCodes(aggregate), .. }) = node.downcast_ref() {
            let aggregate = converter.execution_plan_to_proto(&alone(aggregate)?, self)?;
            Sent::GroupByCodes(aggregate.encode_to_vec())
        } else if node.is::<Step<TaskGuard>>() {
            Sent::TaskGuard
        } else if node.is::<Step<ReadFooters>>() {
            Sent::ReadFooters
        } else {
            return internal_err!("{} cannot be sent to a worker", node.name());
        };
        *bytes = encode(&sent)?;
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Node],
        context: &TaskContext,
        converter: &dyn Converter,
    ) -> Result<Node> {
        let context = PhysicalPlanDecodeContext::new(context, self);
        Ok(match (decode(bytes)?, inputs.first().cloned()) {
            (Sent::Scan(Err(message)), _) => return Err(Error::statement(message).into()),
            (Sent::Scan(Ok(task)), _) => task.into_plan(&self.0, |bytes, schema: &Schema| {
                let expr = PhysicalExprNode::decode(bytes).map_err(garbled)?;
                Ok(converter.proto_to_physical_expr(&expr, schema, &context)?)
            })?,
            (Sent::GroupByCodes(aggregate), Some(input)) => {
                let aggregate = PhysicalPlanNode::decode(&aggregate[..]).map_err(garbled)?;
                let aggregate = converter.proto_to_execution_plan(&aggregate, &context)?;
                let aggregate = aggregate.downcast_ref().cloned();
                GroupByCodes(aggregate.ok_or_else(|| garbled("no aggregation"))?).over(input)
            }
            (Sent::TaskGuard, Some(input)) => TaskGuard.over(input),
            (Sent::ReadFooters, Some(input)) => ReadFooters(Arc::clone(&self.0)).over(input),
            (_, None) => return Err(garbled("an operator has no input").into()),
        })
    }
}
