//! Executes one action, and reconnects if its stream is dropped. It does not depend on what the action runs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kernelfan_engine::Refusal;
use prost::Message;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, RwLock};
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::{Blobs, Server, TrackedChannel, api, inner_status};
use crate::retry::{Activity, AttemptError, BACK_OFF, SILENCE_LIMIT};

const PAST_LIMIT: &str = "the action ran past the server's time limit";
const POLL_PAUSE: Duration = Duration::from_secs(1);
/// A stream that lasted this long was ended by a proxy's limit, and not by a failing server.
const HEALTHY_STREAM: Duration = Duration::from_secs(2);

/// A queued or running action may be silent for any length of time. To tell that from a dead server, the server is
/// asked for its capabilities once a second.
/// HTTP/2 pings would not do: servers hang up on clients that send them often.
#[derive(Default)]
pub(super) struct Liveness {
    activity: Activity,
    /// The action that holds this lock polls the server on behalf of all waiting actions.
    turn: Mutex<()>,
    /// Each cancellation in progress holds this for reading, so taking it for writing waits for them all.
    cancelling: Arc<RwLock<()>>,
}

/// Cancels the operation of this name on the server, when the job that waits for it is dropped.
struct CancelOnDrop {
    server: Arc<Server>,
    name: Option<String>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        let (Some(name), Ok(runtime)) = (self.name.take(), Handle::try_current()) else { return };
        let channel = self.server.channel(&Activity::default());
        let hold = self.server.liveness.cancelling.clone().try_read_owned();
        runtime.spawn(async move {
            let _ = timeout(SILENCE_LIMIT, channel.ask(api::CancelOperationRequest { name })).await;
            drop(hold);
        });
    }
}

impl Server {
    /// Uploads `blobs`, and runs the action among them to its end.
    pub(crate) async fn execute(
        self: &Arc<Self>,
        action: &api::Digest,
        blobs: &Blobs,
        outputs: &[String],
    ) -> Result<api::ActionResult, Refusal> {
        let request = api::ExecuteRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(action.clone()),
            skip_cache_lookup: true,
            inline_stderr: true,
            inline_output_files: outputs.into(),
        };
        let (mut running, mut pauses) = (CancelOnDrop { server: self.clone(), name: None }, BACK_OFF.iter());
        self.upload_once(blobs).await?;
        loop {
            let start = Instant::now();
            let follow = async {
                tokio::select! {
                    result = self.follow(&request, &mut running.name) => Ok(result),
                    never = self.poll_server() => match never {},
                }
            };
            let status = match self.liveness.activity.unless_silent(follow).await? {
                Ok(result) => {
                    let outputs = result.output_files.iter().filter_map(|file| file.digest.clone());
                    outputs.for_each(|digest| self.uploads.note_present(digest));
                    return Ok(result);
                }
                Err(status) if status.message() == PAST_LIMIT => return Err(Refusal::Job(PAST_LIMIT.into())),
                Err(status) => status,
            };
            let code = status.code();
            // The server forgot the operation or evicted its blobs. Not all say which, so both are sent again.
            // BuildBox calls a missing input an internal error.
            let is_lost = matches!(code, Code::NotFound | Code::FailedPrecondition)
                || code == Code::Internal && running.name.is_none();
            let text = match AttemptError::from(status) {
                AttemptError::Permanent(text) if !is_lost => return Err(text.into()),
                AttemptError::Permanent(text) | AttemptError::Transient(text) => text,
            };
            if is_lost {
                running.name = None;
            }
            if running.name.is_some() && start.elapsed() >= HEALTHY_STREAM {
                continue;
            }
            sleep(*pauses.next().ok_or(text)?).await;
            if is_lost {
                self.uploads.forget(blobs);
                self.upload_once(blobs).await?;
            }
        }
    }

    pub(crate) async fn finish_cancelling(&self) {
        drop(self.liveness.cancelling.write().await);
    }

    /// Reads one stream. `name` is set for as long as there is an operation to come back to.
    async fn follow(
        &self,
        request: &api::ExecuteRequest,
        name: &mut Option<String>,
    ) -> Result<api::ActionResult, Status> {
        let held = self.action_channel();
        let channel = TrackedChannel { channel: (*held).clone(), ..self.channel(&self.liveness.activity) };
        let mut updates = match name.clone() {
            Some(name) => channel.receive(api::WaitExecutionRequest { name }).await?,
            None => channel.receive(request.clone()).await?,
        };
        while let Some(update) = updates.message().await? {
            if update.done {
                *name = None;
                return action_result(update);
            }
            if !update.name.is_empty() {
                *name = Some(update.name);
            }
        }
        Err(Status::unavailable("the stream ended before the action did"))
    }

    async fn poll_server(&self) -> Infallible {
        let _turn = self.liveness.turn.lock().await;
        // If actions finish before any pause expires, their results already show that the server is alive.
        loop {
            sleep(POLL_PAUSE).await;
            let _ = self.fetch_capabilities(&self.liveness.activity).await;
        }
    }
}

fn action_result(operation: api::Operation) -> Result<api::ActionResult, Status> {
    let response = match operation.response {
        Some(any) => api::ExecuteResponse::decode(&any.value[..])
            .map_err(|_| Status::data_loss("the action's result cannot be read"))?,
        None => api::ExecuteResponse { status: operation.error, result: None },
    };
    match inner_status(response.status) {
        // `worker.sh` enforces the job's own timeout, so this is the server's limit, and a retry would hit it too.
        Err(status) if status.code() == Code::DeadlineExceeded => Err(Status::out_of_range(PAST_LIMIT)),
        Err(status) => Err(status),
        Ok(()) => response.result.ok_or_else(|| Status::data_loss("the action ended without a result")),
    }
}
