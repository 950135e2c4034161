//! A client's workers.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionContext;
use datafusion_distributed::{
    ChannelResolver, DistributedExt, DistributedLeafExec, GetWorkerInfoRequest,
    NetworkCoalesceExec, ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse,
    SessionStateBuilderExt, WorkerResolver,
};
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use url::Url;

use super::access::{mismatch, name_of, url_of};
use super::channel::{CONNECT_TIMEOUT, Channels, unreachable};
use super::footers;
use super::operators::ReadFooters;
use super::planner::{Spread, distribute};
use super::sendable::touches_other_files;
use super::worker::threads_in;
use super::{Access, VERSION, with_scans};
use crate::discover::{FooterReader, Inspector, Listed, Seen};
use crate::error::{Error, Result};
use crate::exec::{ExecRef, UnaryOperator};
use crate::scan::Distribution;
use crate::storage::spawn;

/// Workers that have answered, for the [`Settings`](crate::Settings) of a session or context.
/// Clones share their connections.
#[derive(Debug, Clone)]
pub struct Workers {
    urls: Arc<[Url]>,
    channels: Channels,
    /// The largest thread count of any worker.
    threads: usize,
}

impl Workers {
    /// Checks that a worker of this version is at each of `addresses`, and accepts the token.
    ///
    /// An address is a host and a port. TLS is used except on loopback; a prefix of `https://` or
    /// `http://` overrides that.
    pub async fn connect(
        addresses: impl IntoIterator<Item = impl AsRef<str>>,
        access: Access,
    ) -> Result<Self> {
        let urls: Vec<_> = addresses.into_iter().map(|at| url_of(at.as_ref())).try_collect()?;
        let (urls, channels) =
            (urls.into_iter().unique().collect::<Arc<[_]>>(), Channels::new(access));
        let threads = try_join_all(urls.iter().map(|url| greet(&channels, url))).await?;
        let threads = threads.into_iter().max();
        let threads = threads.ok_or_else(|| Error::cluster("the list of workers is empty"))?;
        Ok(Self { urls, channels, threads })
    }

    /// A stage of one task would not leave the client, so a lone worker gets two.
    pub(super) fn tasks(&self) -> usize {
        self.urls.len().max(2)
    }

    /// Makes a session's plans run on the workers.
    pub(crate) fn serve(
        &self,
        mut session: SessionStateBuilder,
    ) -> DataFusionResult<SessionStateBuilder> {
        let config = session.config().get_or_insert_default();
        config.set_extension(Arc::new(Distribution { tasks: self.tasks() }));
        // Each task has as many partitions as the plan, and a one-partition plan has no stages.
        config.options_mut().execution.target_partitions = self.threads.max(2);
        // A builder that has no planner yet would get DataFusion's own.
        let default = || Arc::clone(SessionStateBuilder::new().build().query_planner());
        let own = session.query_planner().take().unwrap_or_else(default);
        let mut session = with_scans(session.with_distributed_planner())
            .with_distributed_scale_up_leaf_node_handler(leave_other_files)
            .with_distributed_worker_resolver(self.clone())
            .with_distributed_channel_resolver(self.channels.clone())
            .with_distributed_max_tasks_per_stage(self.tasks())?;
        *session.query_planner() = Some(Arc::new(Spread(own)));
        Ok(session)
    }
}

/// Leaves scans of other file sources as DataFusion planned them, since workers refuse those.
fn leave_other_files(
    event: ScaleUpLeafNodeEvent<'_>,
) -> Option<DataFusionResult<ScaleUpLeafNodeEventResponse>> {
    let unchanged = || Ok(ScaleUpLeafNodeEventResponse::new(Arc::clone(event.plan)));
    touches_other_files(event.plan).then(unchanged)
}

/// Checks a worker's version, and returns its thread count.
async fn greet(channels: &Channels, url: &Url) -> Result<usize> {
    let failed = |problem: String| Error::Worker { worker: name_of(url), problem };
    let mut line = channels.get_worker_client_for_url(url).await?;
    let reply = spawn(async move {
        let reply = line.get_worker_info(GetWorkerInfoRequest {});
        Ok(tokio::time::timeout(2 * CONNECT_TIMEOUT, reply).await.ok())
    });
    let reply =
        reply.await.ok().flatten().ok_or_else(|| failed(unreachable("it does not answer")))?;
    let greeting = reply?.version;
    threads_in(&greeting).ok_or_else(|| failed(mismatch(&format!("\"{greeting}\""), VERSION)))
}

impl WorkerResolver for Workers {
    fn get_urls(&self) -> DataFusionResult<Vec<Url>> {
        Ok(self.urls.to_vec())
    }
}

#[async_trait]
impl FooterReader for Workers {
    async fn inspect(
        &self,
        inspector: &Arc<Inspector>,
        files: Vec<Listed>,
        anonymous: bool,
    ) -> Result<Vec<Seen>> {
        footers::inspect(inspector, files, self.tasks(), anonymous, |requests| self.ask(requests))
            .await
    }
}

impl Workers {
    /// Has the workers answer requests for footers. The replies come in any order.
    async fn ask(&self, requests: Vec<Vec<u8>>) -> Result<BoxStream<'static, Result<Vec<u8>>>> {
        let mut hands = vec![Vec::new(); self.tasks()];
        for (request, task) in requests.into_iter().zip((0..self.tasks()).cycle()) {
            hands[task].push(ReadFooters::batch(request)?);
        }
        let source = |hand| {
            MemorySourceConfig::try_new_exec(&[hand], ReadFooters::schema(), None)
                .map(|source| source as ExecRef)
        };
        let sources: Vec<_> = hands.into_iter().map(source).try_collect()?;
        let leaf = DistributedLeafExec::try_new(source(Vec::new())?, sources)?;
        let stage = ReadFooters::default().over(Arc::new(leaf));
        let replies = NetworkCoalesceExec::try_new(stage, self.tasks(), 1)?;
        let replies = Arc::new(CoalescePartitionsExec::new(Arc::new(replies)));

        let state =
            SessionContext::new_with_state(self.serve(SessionStateBuilder::new())?.build()).state();
        let replies = execute_stream(distribute(replies, &state).await?, state.task_ctx())?;
        Ok(ReadFooters::messages(replies).err_into().boxed())
    }
}
