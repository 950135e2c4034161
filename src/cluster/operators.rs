//! The operators that only distributed plans have.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::exec_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::channel::oneshot;
use futures::future::Shared;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::footers::answer;
use crate::exec::{ExecRef, UnaryOperator};
use crate::proto::manifest::FileAccess;

/// Stands in for a scan with these properties. Each output partition combines that partition of
/// every task: in task order if the scan is one stream, and otherwise as batches arrive.
#[derive(Debug, Clone)]
pub(super) struct Gather(pub Arc<PlanProperties>);

impl UnaryOperator for Gather {
    const NAME: &str = "Gather";

    fn properties(&self, _: &ExecRef) -> Arc<PlanProperties> {
        Arc::clone(&self.0)
    }

    fn run(
        &self,
        input: &ExecRef,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (each, all) = (
            self.0.partitioning.partition_count(),
            input.properties().partitioning.partition_count(),
        );
        // Reading a first batch starts a task, so do that for all tasks up front.
        let start = |partition| {
            let batches = input.execute(partition, Arc::clone(&context))?;
            let started = SpawnedTask::spawn(batches.into_future()).join_unwind();
            let started = started.map_err(|error| DataFusionError::ExecutionJoin(error.into()));
            Ok(started
                .map_ok(|(first, rest)| stream::iter(first).chain(rest))
                .try_flatten_stream()
                .boxed())
        };
        let tasks = (partition..all).step_by(each).map(start).collect::<Result<Vec<_>>>()?;
        let batches = match each {
            1 => stream::iter(tasks).flatten().boxed(),
            _ => stream::select_all(tasks).boxed(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches)))
    }
}

/// Signals that the task's client has finished or disconnected.
#[derive(Clone)]
pub(super) struct HangUp(pub Shared<oneshot::Receiver<()>>);

/// Fills two gaps in datafusion-distributed. It turns a task's panic into an error, which the
/// client would otherwise take for the end of the stream. And it stops at a [`HangUp`], since a
/// task that feeds a shuffle would otherwise run for as long as its plan is cached.
#[derive(Debug, Clone)]
pub(super) struct TaskGuard;

impl UnaryOperator for TaskGuard {
    const NAME: &str = "TaskGuard";

    fn run(
        &self,
        input: &ExecRef,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut hang_up = context.session_config().get_extension::<HangUp>().as_deref().cloned();
        let mut batches = Some(AssertUnwindSafe(input.execute(partition, context)?).catch_unwind());
        let guarded = stream::poll_fn(move |waker| {
            if hang_up.take_if(|hang_up| hang_up.0.poll_unpin(waker).is_ready()).is_some() {
                batches = None;
                return Poll::Ready(Some(exec_err!("the statement was stopped")));
            }
            let Some(batches) = &mut batches else { return Poll::Ready(None) };
            let panicked = |_| exec_err!("a worker's task ended unexpectedly: see its log");
            batches
                .poll_next_unpin(waker)
                .map(|next| next.map(|batch| batch.unwrap_or_else(panicked)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), guarded)))
    }
}

/// Reads footers. Each input row is a request, and each output row is a reply.
#[derive(Debug, Clone, Default)]
pub(super) struct ReadFooters(pub Arc<FileAccess>);

impl ReadFooters {
    pub fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("message", DataType::LargeBinary, false)]))
    }

    pub fn batch(message: Vec<u8>) -> Result<RecordBatch> {
        let messages = LargeBinaryArray::from_iter_values([message]);
        Ok(RecordBatch::try_new(Self::schema(), vec![Arc::new(messages)])?)
    }

    pub fn messages(
        batches: SendableRecordBatchStream,
    ) -> stream::BoxStream<'static, Result<Vec<u8>>> {
        let of_batch = |batch: RecordBatch| {
            let messages =
                batch.columns().iter().filter_map(|column| column.as_binary_opt::<i64>());
            let messages = messages.flatten().flatten().map(|message| Ok(message.to_vec()));
            stream::iter(messages.collect::<Vec<_>>())
        };
        batches.map_ok(of_batch).try_flatten().boxed()
    }
}

impl UnaryOperator for ReadFooters {
    const NAME: &str = "ReadFooters";

    fn run(
        &self,
        input: &ExecRef,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let file_access = Arc::clone(&self.0);
        let replies = Self::messages(input.execute(partition, context)?).map_ok(move |request| {
            let file_access = Arc::clone(&file_access);
            async move { Self::batch(answer(&request, &file_access).await?) }
        });
        // One request's slowest files are waited for while the next one's are fetched.
        let replies = replies.try_buffer_unordered(2);
        Ok(Box::pin(RecordBatchStreamAdapter::new(Self::schema(), replies)))
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_plan::collect;
    use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

    use super::*;

    #[derive(Debug)]
    struct Panics(SchemaRef);

    impl PartitionStream for Panics {
        fn schema(&self) -> &SchemaRef {
            &self.0
        }

        fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
            let batches = stream::repeat_with(|| panic!("on purpose"));
            Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.0), batches))
        }
    }

    #[tokio::test]
    async fn a_panic_is_an_error_and_not_an_end() {
        let (schema, source) = (ReadFooters::schema(), Arc::new(Panics(ReadFooters::schema())));
        let input = StreamingTableExec::try_new(schema, vec![source], None, [], false, None);
        let outcome = collect(TaskGuard.over(Arc::new(input.unwrap())), Arc::default()).await;
        assert!(outcome.unwrap_err().to_string().contains("ended unexpectedly"));
    }
}
