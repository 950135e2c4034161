//! Calls to one worker. They carry the token, their failures name the worker, and what its scans
//! changed comes back as notices.

use std::collections::HashMap;
use std::error::Error as _;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, MaybeEncoded, SetPlanRequest, TaskMetrics, WorkerChannel,
    WorkerToCoordinatorMsg,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderValue};
use tokio::sync::Mutex;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use tower::ServiceExt;
use url::Url;

use super::Access;
use super::access::name_of;
use super::deal::Scan;
use super::metrics::take_in_metrics;
use crate::error::Error;
use crate::proto::wire::garbled;
use crate::storage::spawn;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A frozen or cut-off peer is given up after this plus `PING_TIMEOUT`. A dead one fails at once.
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(3);
pub(super) const PING_TIMEOUT: Duration = Duration::from_secs(12);
pub(super) const STREAM_WINDOW: u32 = 8 << 20;
/// As large as HTTP/2 allows, so that streams that wait for their turn cannot stall the others.
pub(super) const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const METRICS_HEADER: &str = "x-datafusion-distributed-config-distributed.collect_metrics";
const SETTINGS_HEADER: &str = "marquetry-settings";

/// Clones share their connections.
#[derive(Debug, Clone)]
pub(super) struct Channels {
    access: Access,
    open: Arc<Mutex<HashMap<Url, Channel>>>,
}

impl Channels {
    pub fn new(access: Access) -> Self {
        Self { access, open: Arc::default() }
    }

    /// A channel connects when it is first used, and again after a failure.
    async fn channel(&self, url: &Url) -> Result<Channel, String> {
        let mut open = self.open.lock().await;
        if let Some(channel) = open.get(url) {
            return Ok(channel.clone());
        }
        let mut endpoint = Endpoint::from_shared(url.to_string()).map_err(|error| cause(&error))?;
        if url.scheme() == "https" {
            let tls = self.access.tls().timeout(CONNECT_TIMEOUT);
            endpoint = endpoint.tls_config(tls).map_err(|error| cause(&error))?;
        }
        let endpoint = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        // The channel lives on the I/O threads, which answer pings however busy the others are.
        let channel = spawn(async move { Ok(endpoint.connect_lazy()) }).await;
        let channel = channel.map_err(|fault| fault.to_string())?;
        Ok(open.entry(url.clone()).or_insert(channel).clone())
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let (worker, access) = (name_of(url), self.access.clone());
        let channel = self.channel(url).await;
        let channel =
            channel.map_err(|problem| Error::Worker { worker: worker.clone(), problem })?;
        let signed = channel.map_request(move |mut request: http::Request<_>| {
            access.sign(request.headers_mut());
            request
        });
        Ok(Box::new(Line { worker, inner: create_worker_client(BoxCloneSyncChannel::new(signed)) }))
    }
}

struct Line {
    worker: String,
    inner: Box<dyn WorkerChannel>,
}

#[async_trait]
impl WorkerChannel for Line {
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Replies> {
        headers.insert(SETTINGS_HEADER, settings_of(context.session_config())?);
        // Notices come with the metrics, so no setting may turn those off.
        headers.remove(METRICS_HEADER);
        let (mut tables, mut nodes) = (Vec::new(), 0);
        if let MaybeEncoded::Decoded(plan) = &request.plan {
            plan.apply(|node| {
                tables.extend(Scan::of(node).map(|scan| scan.input().clone()));
                nodes += 1;
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        let replies = self.inner.coordinator_channel(headers, request, messages, metrics, context);
        let (replies, worker) = (replies.await.map_err(self.blame())?, self.worker.clone());
        let replies = replies.map_err(self.blame()).map_ok(move |mut reply| {
            if let WorkerToCoordinatorMsg::TaskMetrics(task) = &mut reply {
                let of_nodes = task.pre_order_plan_metrics.iter_mut();
                of_nodes.for_each(|metrics| take_in_metrics(metrics, &worker, &tables));
            }
            reply
        });
        Ok(ending_in_metrics(replies.boxed(), nodes))
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let streams = self.inner.execute_task(headers, request, metrics, context).await;
        let streams = streams.map_err(self.blame())?.into_iter();
        Ok(streams.map(|batches| batches.map_err(self.blame()).boxed()).collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.inner.get_worker_info(request).await.map_err(self.blame())
    }
}

impl Line {
    /// Names the worker in a failure of the call itself. A statement's own errors read as they
    /// would without workers.
    fn blame(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let worker = self.worker.clone();
        move |error| {
            let DataFusionError::External(inner) = error.find_root() else { return error };
            let problem = match inner.downcast_ref::<Status>() {
                None => return DataFusionError::Execution(inner.to_string()),
                Some(status) => match status.code() {
                    Code::Unauthenticated | Code::FailedPrecondition => status.message().to_owned(),
                    _ => unreachable(&status.source().map_or(status.message().to_owned(), cause)),
                },
            };
            Error::Worker { worker: worker.clone(), problem }.into()
        }
    }
}

type Replies = BoxStream<'static, Result<WorkerToCoordinatorMsg>>;

/// Makes sure that `replies` has metrics. A task that a limit made needless sends none, and
/// `EXPLAIN ANALYZE` would wait for ever.
fn ending_in_metrics(replies: Replies, nodes: usize) -> Replies {
    let empty = WorkerToCoordinatorMsg::TaskMetrics(TaskMetrics {
        pre_order_plan_metrics: vec![MetricsSet::new(); nodes],
        task_metrics: MetricsSet::new(),
    });
    let mut has_metrics = false;
    let is_wanted = move |reply: &WorkerToCoordinatorMsg| {
        let is_metrics = matches!(reply, WorkerToCoordinatorMsg::TaskMetrics(_));
        ready(!is_metrics || !std::mem::replace(&mut has_metrics, true))
    };
    replies.chain(stream::iter([Ok(empty)])).try_filter(is_wanted).boxed()
}

pub(super) fn unreachable(why: &str) -> String {
    let says = |words: &[&str]| words.iter().any(|word| why.contains(word));
    let hint = if says(&["certificate"]) {
        "name its certificate's authority in MARQUETRY_CLUSTER_CA, for the client and every worker"
    } else if says(&["refused", "timed out", "lookup"]) {
        "check that it is running, and that the client and every worker can reach it there"
    } else {
        "if it is still running, put https:// before its address if it has a certificate, or \
         http:// if it has --no-tls"
    };
    format!("it cannot be reached: {why}\n  hint: {hint}")
}

pub(super) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string()
}

/// The DataFusion settings that a session has changed, such as its time zone. Extension settings
/// are not sent, as they may be secret.
fn settings_of(config: &SessionConfig) -> Result<HeaderValue> {
    let usual = ConfigOptions::new().entries();
    let changed = config.options().entries().into_iter().zip(usual);
    let changed = changed.filter(|(own, usual)| own.key == usual.key && own.value != usual.value);
    let pairs = changed.filter_map(|(own, _)| Some((own.key, own.value?)));
    let text = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    Ok(HeaderValue::try_from(text).map_err(garbled)?)
}

/// Gives a task on a worker its client's settings.
pub(super) fn apply_settings(headers: &HeaderMap, config: &mut SessionConfig) -> Result<()> {
    let text = headers.get(SETTINGS_HEADER).map_or(&[][..], HeaderValue::as_bytes);
    url::form_urlencoded::parse(text)
        .try_for_each(|(key, value)| config.options_mut().set(&key, &value))
}
