//! The extension codec.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{internal_err, not_impl_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension as Converter,
};
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalPlanNode};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::manifest::FileAccess;
use super::task::Task;
use super::wire::{decode, encode, garbled};
use crate::error::Error;
use crate::exec::{ExecRef, UnaryExec, UnaryOperator};
use crate::functions::{aggregate_functions, scalar_functions};
use crate::optimizer::GroupByCodes;
use crate::scan::ScanSource;

/// Encodes and decodes marquetry's scans, and the functions that its rules put into plans.
///
/// ```
/// use datafusion::physical_plan::collect;
/// use datafusion::prelude::SessionContext;
/// use marquetry::proto::ScanCodec;
/// use marquetry::proto::datafusion_proto::bytes::{
///     physical_plan_from_bytes_with_extension_codec as decode,
///     physical_plan_to_bytes_with_extension_codec as encode,
/// };
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let here = SessionContext::new();
/// marquetry::register(&here)?;
/// let query = here.sql("SELECT day, sum(event_id * 2) FROM 'sample/events' GROUP BY day").await?;
/// let bytes = encode(query.create_physical_plan().await?, &ScanCodec::default())?;
///
/// let there = SessionContext::new().task_ctx();
/// let batches = collect(decode(&bytes, &there, &ScanCodec::default())?, there).await?;
/// assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 6);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone, Default)]
pub struct ScanCodec(pub(crate) FileAccess);

#[derive(Serialize, Deserialize)]
enum Encoded {
    /// A failure is sent too. Otherwise a worker would wait for its plan, and blame a timeout.
    Scan(Result<Box<Task>, String>),
    GroupByCodes(Vec<u8>),
}

impl GroupByCodes {
    /// The aggregation over an empty input, so that it can be encoded without its scan.
    pub(crate) fn alone(&self) -> Result<ExecRef> {
        let nothing = Arc::new(EmptyExec::new(self.0.input().schema()));
        replace_children_if_necessary(Arc::new(self.0.clone()), vec![nothing])
    }
}

impl PhysicalExtensionCodec for ScanCodec {
    fn try_encode(
        &self,
        node: ExecRef,
        bytes: &mut Vec<u8>,
        converter: &dyn Converter,
    ) -> Result<()> {
        let encoded = if let Some(scan) = ScanSource::of(&node) {
            let expression = |expr: &PhysicalExprRef| {
                Ok(converter.physical_expr_to_proto(expr, self)?.encode_to_vec())
            };
            Encoded::Scan(
                Task::of(scan, expression).map(Box::new).map_err(|error| error.to_string()),
            )
        } else if let Some(UnaryExec::<GroupByCodes> { operator, .. }) = node.downcast_ref() {
            Encoded::GroupByCodes(
                converter.execution_plan_to_proto(&operator.alone()?, self)?.encode_to_vec(),
            )
        } else {
            return internal_err!("{} cannot be encoded", node.name());
        };
        *bytes = encode(&encoded)?;
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[ExecRef],
        task: &TaskContext,
        converter: &dyn Converter,
    ) -> Result<ExecRef> {
        let context = PhysicalPlanDecodeContext::new(task, self);
        Ok(match (decode(bytes)?, inputs.first().cloned()) {
            (Encoded::Scan(Err(message)), _) => return Err(Error::statement(message).into()),
            (Encoded::Scan(Ok(scan)), _) => {
                let mut files = self.0.clone();
                files.stores.registry = Some(Arc::clone(&task.runtime_env().object_store_registry));
                scan.into_plan(&files, task.memory_pool(), |bytes, schema: &Schema| {
                    let expr = PhysicalExprNode::decode(bytes).map_err(garbled)?;
                    Ok(converter.proto_to_physical_expr(&expr, schema, &context)?)
                })?
            }
            (Encoded::GroupByCodes(aggregate), Some(input)) => {
                let aggregate = PhysicalPlanNode::decode(&aggregate[..]).map_err(garbled)?;
                let aggregate = converter.proto_to_execution_plan(&aggregate, &context)?;
                let aggregate = aggregate.downcast_ref::<AggregateExec>().cloned();
                GroupByCodes(aggregate.ok_or_else(|| garbled("no aggregation"))?).over(input)
            }
            (_, None) => return Err(garbled("an operator has no input").into()),
        })
    }

    fn try_decode_udf(&self, name: &str, _: &[u8]) -> Result<Arc<ScalarUDF>> {
        let found = scalar_functions().into_iter().find(|function| function.name() == name);
        found.ok_or_else(|| not_impl_datafusion_err!("there is no function {name}"))
    }

    fn try_decode_udaf(&self, name: &str, _: &[u8]) -> Result<Arc<AggregateUDF>> {
        let found = aggregate_functions().into_iter().find(|function| function.name() == name);
        found.ok_or_else(|| not_impl_datafusion_err!("there is no aggregate function {name}"))
    }
}
