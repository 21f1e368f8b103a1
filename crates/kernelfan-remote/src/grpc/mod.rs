//! One server of the Remote Execution API: its channel, its capabilities and what its errors mean.

mod action_cache;
pub(crate) mod api;
mod cas;
mod digest;
mod operation;
mod uploads;

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::Stream;
use http::uri::PathAndQuery;
use http::{HeaderMap, Request, Response};
use kernelfan_engine::BoxFuture;
use reqwest::Url;
use tokio::sync::Mutex;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::codegen::Service;
use tonic::transport::{self, Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstCodec;

pub(crate) use self::action_cache::ActionCache;
use self::api::{Method, SHA256};
pub(crate) use self::digest::{BlobSource, Blobs, Hasher, digest_of};
use crate::connection::{Connection, Redactor, root_cause};
use crate::retry::{Activity, AttemptError, SILENCE_LIMIT, TrackedBody};

/// The limit on a batch of blobs. Buildbarn names no limit, and its usual deployments refuse messages of 2 MiB.
const LARGEST_BATCH: i64 = 1 << 20;
/// Servers and proxies allow 100 streams or more on a connection, and a running action holds one.
const ACTIONS_PER_CONNECTION: usize = 80;
/// The size limit on a response. It is generous, since the server decides which outputs it inlines.
const LARGEST_ANSWER: usize = 64 << 20;

pub(crate) struct Server {
    pub(crate) redactor: Redactor,
    pub(crate) platform: api::Platform,
    instance: String,
    endpoint: Endpoint,
    headers: Arc<HeaderMap>,
    /// Made on first use, since that needs a runtime.
    channel: OnceLock<Channel>,
    /// The connections for running actions. Each action holds a reference to its own.
    action_channels: std::sync::Mutex<Vec<Arc<Channel>>>,
    /// The activity of calls to the blob store and the action cache. Executions have their own, in `liveness`.
    activity: Activity,
    capabilities: Mutex<Option<(Instant, Result<Capabilities, String>)>>,
    reads: cas::ReadQueue,
    uploads: uploads::Uploads,
    liveness: operation::Liveness,
}

#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    batch_size: i64,
    pub(crate) executes: bool,
}

impl Server {
    pub(crate) fn new(url: &Url, connection: &Connection) -> Result<Arc<Self>, String> {
        let mut properties = connection.platform.clone();
        properties.sort();
        let properties = properties.into_iter().map(|(name, value)| api::Property { name, value });
        Ok(Arc::new(Self {
            redactor: Redactor::new(url, connection),
            platform: api::Platform { properties: properties.collect() },
            instance: connection.instance.clone(),
            endpoint: endpoint(url, connection)?,
            headers: connection.header_map()?.into(),
            channel: OnceLock::new(),
            action_channels: Default::default(),
            uploads: uploads::Uploads::default(),
            activity: Activity::default(),
            capabilities: Mutex::default(),
            reads: cas::ReadQueue::default(),
            liveness: operation::Liveness::default(),
        }))
    }

    fn channel(&self, activity: &Activity) -> TrackedChannel {
        let channel = self.channel.get_or_init(|| self.endpoint.connect_lazy()).clone();
        TrackedChannel { channel, headers: self.headers.clone(), activity: activity.clone() }
    }

    /// A connection with room for one more action, for as long as it is held.
    fn action_channel(&self) -> Arc<Channel> {
        let mut channels = self.action_channels.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let free =
            channels.iter().find(|channel| Arc::strong_count(channel) <= ACTIONS_PER_CONNECTION).cloned();
        free.unwrap_or_else(|| {
            let channel = Arc::new(self.endpoint.connect_lazy());
            channels.push(channel.clone());
            channel
        })
    }

    /// Makes a call, with retries. The status `NOT_FOUND` gives `None`.
    async fn find<T, F>(&self, mut call: impl FnMut(TrackedChannel) -> F) -> Result<Option<T>, String>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        let attempt = || {
            let answer = call(self.channel(&self.activity));
            async {
                match answer.await {
                    Ok(response) => Ok(Some(response.into_inner())),
                    Err(status) if status.code() == Code::NotFound => Ok(None),
                    Err(status) => Err(status.into()),
                }
            }
        };
        self.activity.retry(attempt).await
    }

    /// What the server can do. It is asked once. If that fails, the callers that were waiting get the same error,
    /// and the next caller asks again.
    pub(crate) async fn capabilities(&self) -> Result<Capabilities, String> {
        let asked = Instant::now();
        let mut known = self.capabilities.lock().await;
        if let Some((_, answer)) = known.as_ref().filter(|(when, answer)| answer.is_ok() || *when >= asked) {
            return answer.clone();
        }
        let answer =
            self.activity.retry(|| self.fetch_capabilities(&self.activity)).await.and_then(Capabilities::of);
        *known = Some((Instant::now(), answer.clone()));
        answer
    }

    async fn fetch_capabilities(&self, activity: &Activity) -> Result<api::ServerCapabilities, AttemptError> {
        let request = api::GetCapabilitiesRequest { instance_name: self.instance.clone() };
        Ok(self.channel(activity).ask(request).await?.into_inner())
    }
}

impl Capabilities {
    fn of(offered: api::ServerCapabilities) -> Result<Self, String> {
        let cache = offered.cache_capabilities.unwrap_or_default();
        if !cache.digest_functions.is_empty() && !cache.digest_functions.contains(&SHA256) {
            return Err("the server does not offer SHA-256 digests".into());
        }
        let executes = offered.execution_capabilities.is_some_and(|execution| {
            let functions = &execution.digest_functions;
            let is_default = functions.is_empty() && matches!(execution.digest_function, 0 | SHA256);
            execution.exec_enabled && (is_default || functions.contains(&SHA256))
        });
        let limit = cache.max_batch_total_size_bytes;
        Ok(Self { batch_size: if limit > 0 { limit.min(LARGEST_BATCH) } else { LARGEST_BATCH }, executes })
    }
}

fn endpoint(url: &Url, connection: &Connection) -> Result<Endpoint, String> {
    let is_plain = url.username().is_empty() && url.password().is_none() && url.query().is_none();
    let host = url.host_str().filter(|_| is_plain && matches!(url.path(), "" | "/"));
    let host = host.ok_or(
        "a gRPC URL is grpc[s]://HOST:PORT; the instance and credentials have settings of their own",
    )?;
    let (scheme, port) = if url.scheme() == "grpcs" { ("https", 443) } else { ("http", 80) };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{host}:{}", url.port().unwrap_or(port)))
        .map_err(|error| root_cause(&error))?
        .connect_timeout(SILENCE_LIMIT * 2);
    if scheme == "http" {
        return Ok(endpoint);
    }
    let mut tls = ClientTlsConfig::new()
        .domain_name(host.trim_matches(['[', ']']))
        .ca_certificates(connection.authority()?.map(Certificate::from_pem));
    if let Some((certificate, key)) = connection.identity()? {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    // A bare container has no root certificates, and needs none with `ca-certificate`.
    let with_system_roots = endpoint.clone().tls_config(tls.clone().with_native_roots());
    let endpoint = with_system_roots.or_else(|_| endpoint.tls_config(tls));
    endpoint.map_err(|error| format!("cannot set up TLS: {}", root_cause(&error)))
}

impl From<Status> for AttemptError {
    fn from(status: Status) -> Self {
        use Code::{Aborted, Cancelled, DeadlineExceeded, Internal, ResourceExhausted, Unavailable, Unknown};
        let text =
            status.source().map_or_else(|| format!("{:?}: {}", status.code(), status.message()), root_cause);
        match status.code() {
            Aborted | Cancelled | DeadlineExceeded | Internal | ResourceExhausted | Unavailable | Unknown => {
                Self::Transient(text)
            }
            _ => Self::Permanent(text),
        }
    }
}

/// Checks a status that came within an answer, such as that of one blob in a batch.
fn inner_status(status: Option<api::Status>) -> Result<(), Status> {
    match status {
        Some(status) if status.code != 0 => Err(Status::new(status.code.into(), status.message)),
        _ => Ok(()),
    }
}

/// A channel that adds our headers to each request, and records the activity of both bodies.
#[derive(Clone)]
struct TrackedChannel {
    channel: Channel,
    headers: Arc<HeaderMap>,
    activity: Activity,
}

impl TrackedChannel {
    async fn client(self) -> Result<Grpc<Self>, Status> {
        let mut client = Grpc::new(self).max_decoding_message_size(LARGEST_ANSWER);
        client.ready().await.map_err(|error| Status::from_error(error.into()))?;
        Ok(client)
    }

    /// Calls a method that takes one request and gives one answer.
    async fn ask<M: Method>(self, request: M) -> Result<tonic::Response<M::Answer>, Status> {
        let (request, path) = (tonic::Request::new(request), PathAndQuery::from_static(M::PATH));
        self.client().await?.unary(request, path, ProstCodec::default()).await
    }

    /// Calls a method that answers with a stream.
    async fn receive<M: Method>(self, request: M) -> Result<Streaming<M::Answer>, Status> {
        let (request, path) = (tonic::Request::new(request), PathAndQuery::from_static(M::PATH));
        Ok(self.client().await?.server_streaming(request, path, ProstCodec::default()).await?.into_inner())
    }

    /// Calls a method that takes a stream.
    async fn send<M: Method>(
        self,
        requests: impl Stream<Item = M> + Send + 'static,
    ) -> Result<M::Answer, Status> {
        let (request, path) = (tonic::Request::new(requests), PathAndQuery::from_static(M::PATH));
        Ok(self.client().await?.client_streaming(request, path, ProstCodec::default()).await?.into_inner())
    }
}

impl Service<Request<Body>> for TrackedChannel {
    type Response = Response<TrackedBody<Body>>;
    type Error = transport::Error;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.channel.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        request.headers_mut().extend(HeaderMap::clone(&self.headers));
        let activity = self.activity.clone();
        let response =
            self.channel.call(request.map(|body| Body::new(TrackedBody::request(body, &activity))));
        Box::pin(async move { Ok(response.await?.map(|body| TrackedBody::response(body, &activity))) })
    }
}
