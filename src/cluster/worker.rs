//! The server that reads files and computes for clients.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion_distributed::{
    DistributedExt, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use futures::FutureExt;
use futures::channel::oneshot;
use http_body_util::BodyExt;
use tokio::runtime::Runtime;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tower::ServiceExt;

use super::access::read;
use super::channel::{
    CONNECTION_WINDOW, Channels, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW, apply_settings, cause,
};
use super::codec::with_file_access;
use super::operators::HangUp;
use super::sendable::touches_other_files;
use super::{Access, VERSION};
use crate::error::{Error, Result};
use crate::proto::AllowList;
use crate::proto::manifest::FileAccess;
use crate::resources::{Resources, computing_threads};
use crate::storage::{Fault, spawn};

tokio::task_local! {
    /// The hang-up signal of the call being answered.
    static HANG_UP: HangUp;
}

/// Describes a worker. It takes calls only from clients that have its token, and reads with its own
/// cloud credentials.
#[must_use]
pub struct Worker {
    access: Access,
    allow_list: AllowList,
    identity: Option<Identity>,
    needs_tls: bool,
    context: Option<SessionContext>,
}

impl Worker {
    /// A worker for the clients, and the other workers, that have the same `access`.
    pub fn new(access: Access) -> Self {
        Self {
            access,
            allow_list: AllowList::default(),
            identity: None,
            needs_tls: true,
            context: None,
        }
    }

    /// Allows reading below `location`. Once any location is allowed, all others are refused.
    pub fn allow(mut self, location: &str) -> Result<Self> {
        self.allow_list.allow(location)?;
        Ok(self)
    }

    /// Serves TLS, with the certificate chain and the private key in these PEM files.
    pub fn tls(self, certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        let identity = Identity::from_pem(read(certificate.as_ref())?, read(key.as_ref())?);
        Ok(Self { identity: Some(identity), ..self })
    }

    /// Allows listening off loopback without TLS, so that the token and rows travel in the clear.
    pub fn without_tls(self) -> Self {
        Self { needs_tls: false, ..self }
    }

    /// Uses the functions, object stores and memory pool of `context`, and one thread for each of
    /// its target partitions.
    pub fn context(self, context: SessionContext) -> Self {
        Self { context: Some(context), ..self }
    }

    /// Binds to `address`. Port 0 picks any free port.
    pub fn listen(self, address: &str) -> Result<Listening> {
        let failed = |problem: &dyn std::fmt::Display| {
            Error::cluster(format!("cannot listen on {address}: {problem}"))
        };
        let places: Vec<_> = address.to_socket_addrs().map_err(|error| failed(&error))?.collect();
        let is_exposed = places.iter().any(|place| !place.ip().is_loopback());
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        if let Some(identity) = self.identity {
            server =
                server.tls_config(ServerTlsConfig::new().identity(identity)).map_err(|error| {
                    failed(&format!("the certificate or its key cannot be used: {}", cause(&error)))
                })?;
        } else if is_exposed && self.needs_tls {
            return Err(failed(
                &"off loopback, the token and the rows need TLS\n  hint: give --tls-cert and \
                  --tls-key, or on a network that you trust, --no-tls",
            ));
        }
        let listener = TcpListener::bind(&places[..]).map_err(|error| failed(&error))?;
        listener.set_nonblocking(true).map_err(|error| failed(&error))?;
        let state = self.context.map_or_else(|| Resources::default().context(), Ok)?.state();
        let mut file_access = FileAccess { allow_list: self.allow_list, ..FileAccess::default() };
        file_access.stores.registry = Some(Arc::clone(&state.runtime_env().object_store_registry));
        Ok(Listening {
            address: listener.local_addr().map_err(|error| failed(&error))?,
            listener,
            server,
            tasks: Tasks { state, file_access, channels: Channels::new(self.access.clone()) },
            access: self.access,
        })
    }
}

/// A [`Worker`] that is bound to its port.
#[must_use]
pub struct Listening {
    address: SocketAddr,
    listener: TcpListener,
    server: Server,
    access: Access,
    tasks: Tasks,
}

impl Listening {
    /// The address that the worker listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Takes calls until the future is dropped.
    ///
    /// Connections live on the I/O threads, so that they answer pings however busy the tasks are.
    pub async fn serve(self) -> Result<()> {
        let Self { listener, server, access, tasks, .. } = self;
        let threads = tasks.state.config().target_partitions();
        let (runtime, tasks) = (Arc::clone(tasks.state.runtime_env()), Arc::new(tasks));
        let sessions = move |query| std::future::ready(tasks.session(query));
        let worker = datafusion_distributed::Worker::from_session_builder(sessions)
            .with_runtime_env(runtime)
            .with_version(format!("{VERSION}, threads: {threads}"))
            .into_worker_server();
        let threads = Arc::new(Threads(Some(computing_threads(threads)?)));
        let service = tower::service_fn(move |call: http::Request<Body>| {
            let (admitted, threads) = (access.admit(call.headers()), Arc::clone(&threads));
            let is_greeting = call.uri().path().ends_with("/GetWorkerInfo");
            // A client keeps the call that brings a plan open for as long as it wants the task.
            let (is_open, hang_up) = oneshot::channel::<()>();
            let call = call.map(|body| body.map_frame(move |frame| (frame, &is_open).0));
            let reply = HANG_UP.scope(HangUp(hang_up.shared()), worker.clone().oneshot(call));
            async move {
                let reply = match admitted {
                    Ok(()) if is_greeting => Ok(reply.await),
                    Ok(()) => threads.run(reply).await,
                    Err(refusal) => Err(refusal),
                };
                reply.unwrap_or_else(|status| Ok(status.into_http()))
            }
        });
        let serve = spawn(async move {
            let calls = TcpIncoming::from(tokio::net::TcpListener::from_std(listener)?);
            let served = server.serve_with_incoming(service, calls.with_nodelay(Some(true))).await;
            served.map_err(|error| Fault::Failed(cause(&error)))
        });
        serve.await.map_err(|fault| Error::cluster(fault.to_string()))
    }
}

/// The runtime that tasks run on. Every connection keeps it alive, since a task that stopped while
/// its connection lived on would look complete to its client.
struct Threads(Option<Runtime>);

impl Threads {
    async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Status> {
        let task = {
            let _inside = self.0.as_ref().map(Runtime::enter);
            SpawnedTask::spawn(work)
        };
        task.await
            .map_err(|_| Status::internal("the call ended unexpectedly: see the worker's log"))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// The thread count in a worker's `greeting`, if the worker runs this version.
pub(super) fn threads_in(greeting: &str) -> Option<usize> {
    greeting.strip_prefix(VERSION)?.strip_prefix(", threads: ")?.parse().ok()
}

/// What all of a worker's tasks share.
struct Tasks {
    state: SessionState,
    file_access: FileAccess,
    channels: Channels,
}

impl Tasks {
    fn session(&self, query: WorkerQueryContext) -> DataFusionResult<SessionState> {
        let mut session = with_file_access(query.builder, self.file_access.clone())
            .with_distributed_channel_resolver(self.channels.clone())
            .with_distributed_worker_plan_rewrite_handler(refuse_other_files);
        let config = session.config().get_or_insert_default();
        apply_settings(&query.headers, config)?;
        _ = HANG_UP.try_with(|hang_up| config.set_extension(Arc::new(hang_up.clone())));
        let scalars = self.state.scalar_functions().values().cloned();
        session.scalar_functions().get_or_insert_default().extend(scalars);
        let aggregates = self.state.aggregate_functions().values().cloned();
        session.aggregate_functions().get_or_insert_default().extend(aggregates);
        let windows = self.state.window_functions().values().cloned();
        session.window_functions().get_or_insert_default().extend(windows);
        Ok(session.build())
    }
}

fn refuse_other_files(
    event: WorkerPlanRewriteEvent<'_>,
) -> DataFusionResult<WorkerPlanRewriteEventResponse> {
    match event.plan.exists(|node| Ok(touches_other_files(node)))? {
        true => exec_err!("a worker reads merged tables only, and writes no files"),
        false => Ok(WorkerPlanRewriteEventResponse::new(event.plan)),
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker").field("allow_list", &self.allow_list).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Listening {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Listening").field("address", &self.address).finish_non_exhaustive()
    }
}
