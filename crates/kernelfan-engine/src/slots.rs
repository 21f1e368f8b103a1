//! Hands out slots for running processes, following the schedule and, under Cargo or make, their jobserver.

use std::sync::{Arc, LazyLock, Mutex, Weak};

use jobserver::{Acquired, Client, HelperThread};
use tokio::sync::oneshot;

use crate::os;
use crate::schedule::{Need, Schedule};
use crate::slot_locks::SlotLock;

static JOBSERVER: LazyLock<Option<Client>> = LazyLock::new(|| {
    // SAFETY: this runs once, and checks that the descriptors named in the environment are open pipes.
    unsafe { Client::from_env_ext(true) }.client.ok()
});

/// Looks for a jobserver. Call it before opening files, which could reuse the descriptors of a closed jobserver.
pub(crate) fn has_jobserver() -> bool {
    JOBSERVER.is_some()
}

pub(crate) struct Slots {
    limit: usize,
    state: Mutex<Queue>,
    tokens_on_request: Mutex<Option<HelperThread>>,
}

struct Queue {
    schedule: Schedule<oneshot::Sender<Slot>>,
    /// The tokens from the jobserver. The first job runs on the token that this process was started with.
    tokens: Option<Vec<Acquired>>,
    is_token_requested: bool,
}

/// Held while a job runs.
pub(crate) struct Slot {
    slots: Arc<Slots>,
    reservation: u64,
    pub(crate) slot_lock: Option<SlotLock>,
}

impl Slots {
    pub(crate) fn new(limit: usize, memory: u64) -> Arc<Self> {
        let tokens = has_jobserver().then(Vec::new);
        let state = Queue { schedule: Schedule::new(memory), tokens, is_token_requested: false };
        Arc::new(Self { limit, state: state.into(), tokens_on_request: Mutex::new(None) })
    }

    pub(crate) async fn acquire(self: &Arc<Self>, need: Need) -> Slot {
        let (sender, receiver) = oneshot::channel();
        self.update(|state| state.schedule.push(need, sender));
        receiver.await.expect("the schedule drops only senders that nobody waits for")
    }

    /// Stops asking the jobserver. This must not happen on the helper's own thread, as a drop might.
    pub(crate) fn close(&self) {
        let helper = self.tokens_on_request.lock().unwrap().take();
        drop(helper);
    }

    fn update(self: &Arc<Self>, change: impl FnOnce(&mut Queue)) {
        let mut granted = Vec::new();
        let mut guard = self.state.lock().unwrap();
        let state = &mut *guard;
        change(state);
        let allowed = state.tokens.as_ref().map_or(self.limit, |tokens| self.limit.min(tokens.len() + 1));
        loop {
            state.schedule.drop_head_while(oneshot::Sender::is_closed);
            let Some(ready) = state.schedule.take_ready(allowed) else { break };
            granted.push(ready);
        }
        if let Some(tokens) = &mut state.tokens {
            let kept = tokens.len().min(state.schedule.running().saturating_sub(1));
            os::set_held_tokens(kept);
            tokens.truncate(kept);
        }
        let wants_token = !state.is_token_requested && state.schedule.is_ready(self.limit);
        state.is_token_requested |= wants_token;
        drop(guard);
        if wants_token {
            self.request_token();
        }
        // This happens outside the lock, because a slot that nobody receives is released at once, which locks again.
        for (reservation, sender) in granted {
            let _ = sender.send(Slot { slots: self.clone(), reservation, slot_lock: None });
        }
    }

    /// If the jobserver fails, the request stays open and jobs go on one at a time.
    fn request_token(self: &Arc<Self>) {
        let mut helper = self.tokens_on_request.lock().unwrap();
        if helper.is_none() {
            let slots = Arc::downgrade(self);
            let receive = move |token: std::io::Result<Acquired>| {
                if let (Some(slots), Ok(token)) = (Weak::upgrade(&slots), token) {
                    slots.update(|state| {
                        state.is_token_requested = false;
                        state.tokens.get_or_insert_default().push(token);
                    });
                }
            };
            *helper = JOBSERVER.clone().and_then(|client| client.into_helper_thread(receive).ok());
        }
        helper.iter().for_each(HelperThread::request_token);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.update(|state| state.schedule.finish(self.reservation));
    }
}
