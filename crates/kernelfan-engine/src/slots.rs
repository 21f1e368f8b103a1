//! Hands out slots for running processes, following the schedule and, under Cargo or make, their jobserver.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;

use jobserver::{Acquired, Client, HelperThread};
use tokio::sync::oneshot;

use crate::os;
use crate::schedule::{Need, Schedule, must_make_room};
use crate::slot_locks::SlotLock;

/// How often the memory of a running job is measured.
const MEMORY_POLL: Duration = Duration::from_millis(50);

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
    /// The memory of each running job, by the number of its slot. Those rise.
    resident: BTreeMap<u64, u64>,
}

/// Held while a job runs.
pub(crate) struct Slot {
    slots: Arc<Slots>,
    number: u64,
    reservation: u64,
    pub(crate) slot_lock: Option<SlotLock>,
}

impl Slots {
    pub(crate) fn new(limit: usize, memory: u64) -> Arc<Self> {
        let tokens = has_jobserver().then(Vec::new);
        let state = Queue {
            schedule: Schedule::new(memory),
            tokens,
            is_token_requested: false,
            resident: BTreeMap::new(),
        };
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
            let number = state.resident.last_key_value().map_or(0, |(last, _)| last + 1);
            state.resident.insert(number, 0);
            granted.push((number, ready));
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
        for (number, (reservation, sender)) in granted {
            let _ = sender.send(Slot { slots: self.clone(), number, reservation, slot_lock: None });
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

impl Slot {
    /// Follows the memory of the job's `process`, and gives it once the job must make room for older ones.
    pub(crate) async fn outgrown_by(&mut self, process: &AtomicU32) -> u64 {
        loop {
            tokio::time::sleep(MEMORY_POLL).await;
            let resident = os::memory::resident(process.load(Ordering::Relaxed));
            if self.is_outgrown(resident) {
                return resident;
            }
        }
    }

    fn is_outgrown(&mut self, resident: u64) -> bool {
        let mut state = self.slots.state.lock().unwrap();
        state.schedule.reserve_more(resident.saturating_sub(self.reservation));
        self.reservation = resident.max(self.reservation);
        state.resident.insert(self.number, resident);
        let older = state.resident.range(..self.number).map(|(_, bytes)| bytes).sum();
        let is_outgrown = must_make_room(resident, older, state.schedule.budget());
        drop(state);
        is_outgrown || self.slot_lock.as_mut().is_some_and(|lock| lock.is_outgrown(resident))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.update(|state| {
            state.resident.remove(&self.number);
            state.schedule.finish(self.reservation);
        });
    }
}
