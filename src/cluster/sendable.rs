//! Which plans mean the same on a worker as here.

use std::sync::Arc;

use datafusion::common::not_impl_err;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{DistributedCodec, DistributedLeafExec, NetworkBoundaryExt};
use datafusion_proto::physical_plan::{
    DefaultPhysicalExtensionCodec, DefaultPhysicalProtoConverter, PhysicalExtensionCodec,
    PhysicalProtoConverterExtension as Converter,
};
use datafusion_proto::protobuf::Schema;
use prost::Message;

use super::deal::Scan;
use crate::exec::{ExecRef, UnaryExec};
use crate::optimizer::GroupByCodes;

/// The operators whose encodings are known to hold all that they do. Others encode without an error
/// and lose something: a window drops its `FILTER` and its `IGNORE NULLS`.
const FAITHFUL: [&str; 22] = [
    "AggregateExec",
    "BroadcastExec",
    "ChildrenIsolatorUnionExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "CrossJoinExec",
    "DataSourceExec",
    "DistributedLeafExec",
    "EmptyExec",
    "FilterExec",
    "GroupByCodes",
    "HashJoinExec",
    "NestedLoopJoinExec",
    "NetworkBroadcastExec",
    "NetworkCoalesceExec",
    "NetworkShuffleExec",
    "PlaceholderRowExec",
    "ProjectionExec",
    "RepartitionExec",
    "SortExec",
    "SortExec(TopK)",
    "UnnestExec",
];

/// Whether `node` reads or writes files other than through our scan, which bypasses `--allow`.
pub(super) fn touches_other_files(node: &ExecRef) -> bool {
    let source = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    let scans_files = source.is_some_and(|source| source.is::<FileScanConfig>());
    (scans_files && Scan::of(node).is_none()) || node.is::<DataSinkExec>()
}

pub(super) fn can_send_scan(scan: Scan<'_>) -> bool {
    let codec = DefaultPhysicalExtensionCodec {};
    let encode = |expr| DefaultPhysicalProtoConverter {}.physical_expr_to_proto(expr, &codec);
    scan.input().inventory.can_be_sent()
        && arrives(Schema::try_from(scan.columns()))
        && scan.expressions().map(encode).all(arrives)
}

/// Whether all the stages of a distributed plan can be sent, and would be accepted.
pub(super) fn can_send_stages(plan: &ExecRef, config: &SessionConfig) -> bool {
    let rehearsal = Rehearsal(Arc::new(DistributedCodec::new_combined_with_user(config)));
    let is_unfit = |node: &ExecRef| {
        // A shuffle mixes the rows of its tasks in any order.
        let needs_order = node.downcast_ref().is_some_and(RepartitionExec::preserve_order);
        Ok(needs_order || !FAITHFUL.contains(&node.name()) || touches_other_files(original(node)))
    };
    let is_stuck = |stage: &ExecRef| {
        stage.exists(is_unfit).unwrap_or(true)
            || !arrives(DefaultPhysicalProtoConverter {}.execution_plan_to_proto(stage, &rehearsal))
    };
    let has_stuck_stage = |node: &ExecRef| {
        Ok(node.is_network_boundary() && node.children().into_iter().any(is_stuck))
    };
    !plan.exists(has_stuck_stage).unwrap_or(true)
}

/// Whether `message` was built and decodes again, which fails if it is nested too deeply.
fn arrives<M: Message + Default, E>(message: Result<M, E>) -> bool {
    message.is_ok_and(|message| M::decode(&message.encode_to_vec()[..]).is_ok())
}

fn original(node: &ExecRef) -> &ExecRef {
    node.downcast_ref().map_or(node, DistributedLeafExec::original)
}

/// Finds out whether a stage could be encoded, without the cost of encoding its files.
#[derive(Debug)]
struct Rehearsal(Arc<dyn PhysicalExtensionCodec>);

impl PhysicalExtensionCodec for Rehearsal {
    fn try_encode(
        &self,
        node: ExecRef,
        bytes: &mut Vec<u8>,
        converter: &dyn Converter,
    ) -> Result<()> {
        if let Some(UnaryExec::<GroupByCodes> { operator, .. }) = node.downcast_ref() {
            let aggregate = converter.execution_plan_to_proto(&operator.alone()?, self);
            return if arrives(aggregate) { Ok(()) } else { not_impl_err!("it is too deep") };
        }
        match Scan::of(original(&node)).map(can_send_scan) {
            Some(true) => Ok(()),
            Some(false) => not_impl_err!("this scan stays with the client"),
            None if node.is_network_boundary() => Ok(()),
            None => self.0.try_encode(node, bytes, converter),
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[ExecRef],
        context: &TaskContext,
        converter: &dyn Converter,
    ) -> Result<ExecRef> {
        self.0.try_decode(bytes, inputs, context, converter)
    }
}
