//! Starts the compiles that are out of date, in the best order, and waits for their outcomes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kernelfan_compile::Compiled;
use kernelfan_engine::{Change, Ending, Need, Outcome, Task, Usage};
use rustc_hash::FxHashMap;

use super::freshness::BuildState;
use super::history::Cost;
use super::reason::Reason;
use super::session::{CompileMessage, EndNotice, Running, Session};
use crate::Build;

/// Enough to keep every slot and a high-latency cache busy, and few enough to bound memory.
const MOST_RUNNING: usize = 512;
/// The first few compiles are started one by one, each this long after the last or as soon as that has a slot or a
/// cached result. Otherwise a short compile with a quick look-up could take the slot that is meant for the longest.
const HEAD_START: Duration = Duration::from_millis(100);
/// A priority is an expected time in milliseconds. Each step of urgency adds this, which outweighs any time.
const URGENT: u64 = 1 << 48;

/// A compile that is out of date.
pub(super) struct Outdated {
    pub(super) group: usize,
    pub(super) reason: Reason,
    pub(super) cost: Option<Cost>,
    need: Need,
    timeout: Duration,
}

impl Outdated {
    /// With `is_interactive`, a user is waiting for feedback on an edit, which matters more than the total time.
    pub(super) fn new(state: &BuildState, group: usize, reason: Reason, is_interactive: bool) -> Self {
        let (compile, saved_compile) =
            (&state.groups[group].compile, state.last_entry(group).map(|entry| &entry.value));
        let cost =
            saved_compile.and_then(|saved| saved.cost).or_else(|| Cost::recorded(compile, &state.engine));
        let expected = cost.unwrap_or_else(|| Cost::guessed(compile, &state.engine));
        let has_failed = saved_compile.is_some_and(|saved| saved.compiled.problem.is_some());
        let is_edited = match &reason {
            Reason::Input(Change::Edited(path)) => compile.sources.iter().any(|source| **source == **path),
            reason => matches!(reason, Reason::New),
        };
        // A compile that is only being tried again, as after a crash, says nothing about the edit.
        let is_retry = matches!(reason, Reason::Uncacheable(_));
        let urgency = if is_interactive && !is_retry {
            1 + 2 * u64::from(has_failed) + u64::from(is_edited)
        } else {
            0
        };
        let profiles = || state.groups[group].units.iter().map(|&unit| &state.units[unit].planned.settings);
        let memory = profiles().filter_map(|settings| settings.memory).max().unwrap_or(expected.memory);
        let timeout = profiles().map(|settings| settings.timeout).max().unwrap_or_default();
        Self {
            group,
            reason,
            cost,
            need: Need { priority: urgency * URGENT + expected.milliseconds, memory },
            timeout,
        }
    }
}

pub(super) enum DispatchEvent {
    Started(usize),
    Ended(Outdated, Box<Compiled>, Usage),
}

pub(super) struct Dispatcher<'a> {
    session: &'a mut Session,
    /// In order of priority, with the next to start at the end.
    waiting: Vec<Outdated>,
    /// The flag is true for a compile that an earlier build started.
    running: FxHashMap<u64, (Outdated, bool)>,
    head_starts: usize,
    rechecks: bool,
    most: usize,
    /// The end of the latest compile's head start.
    head_start_end: Option<Instant>,
}

impl<'a> Dispatcher<'a> {
    /// Takes over the session's running compiles that are still wanted, and ends the others.
    pub(super) fn new(
        session: &'a mut Session,
        state: &BuildState,
        outdated: Vec<Outdated>,
        build: &Build,
    ) -> Self {
        let usable =
            session.running.iter().filter(|(_, compile)| compile.has_started && !compile.task.is_outdated());
        let mut usable: FxHashMap<_, _> = usable.map(|(number, compile)| (compile.key, *number)).collect();
        let (mut waiting, mut running) = (Vec::new(), FxHashMap::default());
        for outdated in outdated.into_iter().rev() {
            match usable.remove(&state.groups[outdated.group].key) {
                Some(number) => drop(running.insert(number, (outdated, true))),
                None => waiting.push(outdated),
            }
        }
        session.abort(|number, _| !running.contains_key(&number));
        waiting.sort_by_key(|outdated| outdated.need.priority);
        let head_starts = if state.engine.has_remote() {
            0
        } else {
            session.machine.width().min(8).saturating_sub(running.len())
        };
        let most = MOST_RUNNING.saturating_add(build.remote_jobs.map_or(0, usize::from));
        Self { rechecks: build.recheck, most, head_starts, head_start_end: None, session, waiting, running }
    }

    /// The compiles that were taken over.
    pub(super) fn running(&self) -> impl Iterator<Item = usize> {
        self.running.values().map(|(outdated, _)| outdated.group)
    }

    /// `None` when all have ended, or the build is interrupted.
    pub(super) fn next(&mut self, state: &BuildState) -> Option<DispatchEvent> {
        while !self.session.interrupt.is_set() {
            let may_start = self.head_start_end.is_none() && self.running.len() < self.most;
            if let Some(outdated) = self.waiting.pop_if(|_| may_start) {
                self.start(state, outdated);
                self.head_start_end = (self.head_starts > 0).then(|| Instant::now() + HEAD_START);
                self.head_starts = self.head_starts.saturating_sub(1);
                continue;
            }
            let message = match self.head_start_end {
                Some(end) => {
                    self.session.receiver.recv_timeout(end.saturating_duration_since(Instant::now())).ok()
                }
                None if self.running.is_empty() => return None,
                None => self.session.receiver.recv().ok(),
            };
            self.head_start_end =
                self.head_start_end.filter(|_| matches!(message, Some(CompileMessage::Wake)));
            if let Some(event) = message.and_then(|message| self.receive(state, message)) {
                return Some(event);
            }
        }
        None
    }

    /// Returns the compiles that did not end. Their processes are ended, unless the next build may want them.
    pub(super) fn finish(self) -> Vec<Outdated> {
        let interrupt = self.session.interrupt.clone();
        self.session
            .abort(|_, running| interrupt.is_stopped() || !interrupt.is_set() || !running.has_started);
        self.waiting.into_iter().chain(self.running.into_values().map(|(outdated, _)| outdated)).collect()
    }

    fn receive(&mut self, state: &BuildState, message: CompileMessage) -> Option<DispatchEvent> {
        match message {
            CompileMessage::Wake => None,
            CompileMessage::Started(number) => {
                let was_running =
                    std::mem::replace(&mut self.session.running.get_mut(&number)?.has_started, true);
                (!was_running).then_some(DispatchEvent::Started(self.running.get(&number)?.0.group))
            }
            CompileMessage::Ended(number, compiled) => {
                let (running, (outdated, is_taken_over)) =
                    (self.session.running.remove(&number)?, self.running.remove(&number)?);
                let compiled = compiled.unwrap_or_else(|| {
                    let ending = Ending::NotRun("kernelfan itself failed on this compile".into());
                    Box::new(Outcome::bare(ending).into())
                });
                let outcome = &compiled.outcome;
                // What an earlier build began may depend on files as they were then.
                if outcome.ending == Ending::Cancelled
                    || is_taken_over && state.engine.files().first_change(&outcome.inputs).is_some()
                {
                    self.waiting.push(outdated);
                    return None;
                }
                Some(DispatchEvent::Ended(outdated, compiled, running.task.usage()))
            }
        }
    }

    fn start(&mut self, state: &BuildState, outdated: Outdated) {
        self.session.started_count += 1;
        let (number, sender) = (self.session.started_count, self.session.interrupt.sender.clone());
        let mut notice = EndNotice { number, sender: sender.clone(), outcome: None };
        let on_start = move || drop(sender.send(CompileMessage::Started(number)));
        let task = Arc::new(
            Task::new(state.engine.clone(), outdated.need, outdated.timeout, on_start)
                .rechecking(self.rechecks),
        );
        let (group, own_task) = (&state.groups[outdated.group], task.clone());
        let compile = group.compile.clone();
        let handle = self.session.machine.spawn(async move {
            notice.set(compile.result(&own_task).await);
        });
        self.session.running.insert(
            number,
            Running { key: group.key, task, handle: handle.abort_handle(), has_started: false },
        );
        self.running.insert(number, (outdated, false));
    }
}
