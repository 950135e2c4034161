//! Which plans can run on a worker.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{DistributedCodec, DistributedLeafExec, NetworkBoundaryExt};
use datafusion_proto::physical_plan::{
    DefaultPhysicalProtoConverter, PhysicalExtensionCodec,
    PhysicalProtoConverterExtension as Converter,
};

use crate::table::{Node, Scan};

/// Whether `node` reads or writes files other than through our scan, and so past `--allow`.
pub(super) fn touches_other_files(node: &Node) -> bool {
    let source = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
    let scans_files = source.is_some_and(|source| source.is::<FileScanConfig>());
    (scans_files && Scan::of(node).is_none()) || node.is::<DataSinkExec>()
}

/// Whether all the stages of a distributed plan can be sent, and would be accepted.
pub(super) fn can_be_sent(plan: &Node, config: &SessionConfig) -> bool {
    let rehearsal = Rehearsal(Arc::new(DistributedCodec::new_combined_with_user(config)));
    let is_stuck = |node: &Node| {
        let stages = if node.is_network_boundary() { node.children() } else { Vec::new() };
        // A recursive query runs its inputs again and again, and a stage runs only once.
        Ok(node.is::<RecursiveQueryExec>()
            || stages.into_iter().any(|stage| {
                stage.exists(|node| Ok(touches_other_files(original(node)))).unwrap_or(true)
                    || DefaultPhysicalProtoConverter {}
                        .execution_plan_to_proto(stage, &rehearsal)
                        .is_err()
            }))
    };
    !plan.exists(is_stuck).unwrap_or(true)
}

fn original(node: &Node) -> &Node {
    node.downcast_ref().map_or(node, DistributedLeafExec::original)
}

/// Finds out whether a stage could be encoded, without the cost of encoding its files.
#[derive(Debug)]
struct Rehearsal(Arc<dyn PhysicalExtensionCodec>);

impl PhysicalExtensionCodec for Rehearsal {
    fn try_encode(&self, node: Node, bytes: &mut Vec<u8>, converter: &dyn Converter) -> Result<()> {
        match Scan::of(original(&node)) {
            Some(scan) if scan.snapshot().inventory.can_be_sent() => {
                let encode = |expr| converter.physical_expr_to_proto(expr, self).map(drop);
                scan.expressions().try_for_each(encode)
            }
            Some(_) => datafusion::common::not_impl_err!("its files stay with the client"),
            None if node.is_network_boundary() || node.is::<DistributedLeafExec>() => Ok(()),
            None => self.0.try_encode(node, bytes, converter),
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Node],
        context: &TaskContext,
        converter: &dyn Converter,
    ) -> Result<Node> {
        self.0.try_decode(bytes, inputs, context, converter)
    }
}
