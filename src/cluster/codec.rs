//! What datafusion-distributed must know of our scans: how to deal them out, and how to send them.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse as TaskCount, DistributedExt,
    DistributedLeafExec, ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse,
};
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalProtoConverterExtension as Converter,
};

use super::deal::Scan;
use super::operators::{ReadFooters, TaskGuard};
use crate::exec::{ExecRef, UnaryExec, UnaryOperator};
use crate::functions::{aggregate_functions, scalar_functions};
use crate::proto::ScanCodec;
use crate::proto::manifest::FileAccess;

/// Adds the codec and the handlers for marquetry's scans to a session of an application's own
/// datafusion-distributed cluster. Its coordinators and its workers both need them.
///
/// Such a worker reads whatever its clients name. Values that `on_bad_value` changes on it show as
/// the scan's metrics `values_nulled` and `values_rounded`, and not as notices.
pub fn with_scans(session: SessionStateBuilder) -> SessionStateBuilder {
    with_file_access(session, FileAccess::default())
}

pub(super) fn with_file_access(
    mut session: SessionStateBuilder,
    files: FileAccess,
) -> SessionStateBuilder {
    session.scalar_functions().get_or_insert_default().extend(scalar_functions());
    session.aggregate_functions().get_or_insert_default().extend(aggregate_functions());
    session
        .with_distributed_user_codec(ClusterCodec(ScanCodec(files)))
        .with_distributed_desired_task_count_handler(count_tasks)
        .with_distributed_scale_up_leaf_node_handler(deal)
}

/// Allows a scan up to one task per unit, unless the plan above relies on a single stream.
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

/// The scan codec, plus the two stateless operators that only workers run, each encoded by name.
#[derive(Debug)]
struct ClusterCodec(ScanCodec);

impl PhysicalExtensionCodec for ClusterCodec {
    fn try_encode(
        &self,
        node: ExecRef,
        bytes: &mut Vec<u8>,
        converter: &dyn Converter,
    ) -> Result<()> {
        if node.is::<UnaryExec<TaskGuard>>() || node.is::<UnaryExec<ReadFooters>>() {
            *bytes = node.name().into();
            return Ok(());
        }
        self.0.try_encode(node, bytes, converter)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[ExecRef],
        context: &TaskContext,
        converter: &dyn Converter,
    ) -> Result<ExecRef> {
        match inputs {
            [input] if bytes == TaskGuard::NAME.as_bytes() => Ok(TaskGuard.over(Arc::clone(input))),
            [input] if bytes == ReadFooters::NAME.as_bytes() => {
                Ok(ReadFooters(Arc::new(self.0.0.clone())).over(Arc::clone(input)))
            }
            _ => self.0.try_decode(bytes, inputs, context, converter),
        }
    }
}
