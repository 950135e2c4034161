//! A table for datafusion-python, which has a copy of DataFusion of its own.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion_ffi::proto::logical_extension_codec::FFI_LogicalExtensionCodec;
use datafusion_ffi::table_provider::FFI_TableProvider;
use futures::{StreamExt, TryStreamExt, stream};
use marquetry::{MergedTable, Notices, OnBadFile, OnBadValue};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::wait::{runtime, warn};

pub fn export<'py>(
    table: MergedTable,
    codec: &Bound<'py, PyCapsule>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let pointer = codec.pointer_checked(Some(c"datafusion_logical_extension_codec"))?;
    // SAFETY: a capsule of this name holds such a codec, and it is cloned while the capsule lives.
    let host = unsafe { pointer.cast::<FFI_LogicalExtensionCodec>().as_ref() }.clone();
    let runtime = Some(runtime()?.handle().clone());
    let provider =
        FFI_TableProvider::new_with_ffi_codec(Arc::new(Exported(table)), true, runtime, host);
    PyCapsule::new_with_value(codec.py(), provider, c"datafusion_table_provider")
}

#[derive(Debug)]
struct Exported(MergedTable);

#[async_trait]
impl TableProvider for Exported {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        self.0.table_type()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        // A call back to the host turns constants into arrays, which many functions refuse.
        let is_call = |expr: &Expr| {
            Ok(matches!(expr, Expr::ScalarFunction(_) | Expr::HigherOrderFunction(_)))
        };
        let mut answers = self.0.supports_filters_pushdown(filters)?;
        for (filter, answer) in filters.iter().zip(&mut answers) {
            if filter.exists(is_call)? {
                *answer = TableProviderFilterPushDown::Unsupported;
            }
        }
        Ok(answers)
    }

    async fn scan(
        &self,
        host: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // The host would plan the filters as expressions that this side cannot look into.
        let own = SessionStateBuilder::new().with_config(host.config().clone()).build();
        let (table, projection, filters) = (self.0.clone(), projection.cloned(), filters.to_vec());
        let plan = async move { table.scan(&own, projection.as_ref(), &filters, limit).await };
        let plan =
            crate::wait::spawn(plan).map_err(external)?.join_unwind().await.map_err(external)??;
        tell(self.0.notices())?;
        let options = self.0.options();
        if (options.on_bad_value, options.on_bad_file) == (OnBadValue::Error, OnBadFile::Error) {
            return Ok(plan);
        }
        let partitions = (0..plan.properties().partitioning.partition_count()).map(|partition| {
            let (plan, inbox) = (Arc::clone(&plan), self.0.notices().clone());
            Arc::new(Telling { schema: plan.schema(), plan, partition, inbox }) as _
        });
        let telling =
            StreamingTableExec::try_new(plan.schema(), partitions.collect(), None, [], false, None);
        Ok(Arc::new(telling?))
    }
}

/// One partition of a scan that may skip or change something, and says so at its end.
#[derive(Debug)]
struct Telling {
    schema: SchemaRef,
    plan: Arc<dyn ExecutionPlan>,
    partition: usize,
    inbox: Notices,
}

impl PartitionStream for Telling {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (batches, at_end) =
            (self.plan.execute(self.partition, context), TellOnDrop(self.inbox.clone()));
        let batches = stream::iter([batches]).try_flatten().inspect(move |_| _ = &at_end);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

/// A limit drops a stream before its end.
struct TellOnDrop(Notices);

impl Drop for TellOnDrop {
    fn drop(&mut self) {
        _ = tell(&self.0);
    }
}

fn tell(inbox: &Notices) -> Result<()> {
    Python::try_attach(|py| warn(py, inbox)).unwrap_or(Ok(())).map_err(external)
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
