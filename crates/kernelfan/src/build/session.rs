//! A series of builds on one set of job slots, and the ways to follow and end them.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use kernelfan_compile::Compiled;
use kernelfan_engine::{Digest, Machine, Stop, Task};
use rustc_hash::FxHashMap;
use tokio::task::AbortHandle;

use super::checked::CheckedCall;
use super::{WatchedInputs, coordinator};
use crate::{Build, Report, Result, Step, Unit};

/// Something that happens during a build. Positions are those in [`Report::units`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Another build holds this out-dir, and this one waits its turn.
    Waiting(&'a Path),
    /// The build records the paths that it looks at in this set.
    #[doc(hidden)]
    Reading(&'a WatchedInputs),
    /// This `[[generate]]` step is out of date, and is being run or restored from the cache.
    Generating(&'a Step),
    /// These units will be brought up to date. Each is `Skipped` until it has finished.
    Planned(&'a [Unit]),
    /// A compiler has started for the unit at this position.
    Started(usize),
    /// The unit at this position has its result.
    Finished(usize, &'a Unit),
}

pub(super) enum CompileMessage {
    /// The compile with this number has started a job.
    Started(u64),
    /// It has ended, without an outcome if it was aborted.
    Ended(u64, Option<Box<Compiled>>),
    /// The interrupt was set, and the build should look at it.
    Wake,
}

/// A compile under way.
pub(super) struct Running {
    pub(super) key: Digest,
    pub(super) task: Arc<Task>,
    pub(super) handle: AbortHandle,
    pub(super) has_started: bool,
}

/// Ends a session's build from another thread.
#[derive(Clone, Debug)]
pub struct Interrupt {
    stop: Stop,
    is_superseded: Arc<AtomicBool>,
    pub(super) sender: mpsc::Sender<CompileMessage>,
}

impl Interrupt {
    /// Ends every compiler, permanently. The build returns with what had finished.
    pub fn stop(&self) {
        self.stop.set();
        let _ = self.sender.send(CompileMessage::Wake);
    }

    /// Makes the build return at once, and leaves its compilers running. The session's next build takes
    /// over those that it still needs, and ends the rest.
    #[doc(hidden)]
    pub fn supersede(&self) {
        self.is_superseded.store(true, Ordering::SeqCst);
        let _ = self.sender.send(CompileMessage::Wake);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.is_set()
    }

    pub(super) fn is_set(&self) -> bool {
        self.is_stopped() || self.is_superseded.load(Ordering::SeqCst)
    }
}

/// Runs builds one after another, with progress and interruption. Dropping it ends its compilers.
pub struct Session {
    pub(super) machine: Arc<Machine>,
    pub(super) interrupt: Interrupt,
    pub(super) receiver: mpsc::Receiver<CompileMessage>,
    pub(super) running: FxHashMap<u64, Running>,
    pub(super) started_count: u64,
    /// A build has finished, so a user is now waiting for feedback on an edit.
    pub(super) has_built: bool,
}

impl Session {
    /// A session with the `jobs` and `memory` of this build.
    pub fn new(build: &Build) -> Self {
        let (stop, (sender, receiver)) = (Stop::default(), mpsc::channel());
        let interrupt = Interrupt { stop: stop.clone(), is_superseded: Arc::default(), sender };
        Self {
            machine: build.machine(stop),
            interrupt,
            receiver,
            running: FxHashMap::default(),
            started_count: 0,
            has_built: false,
        }
    }

    /// A handle for other threads.
    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    /// As [`Build::run`]. `on_event` is called on this thread.
    pub fn run(&mut self, build: &Build, mut on_event: impl FnMut(Event)) -> Result<Report> {
        self.interrupt.is_superseded.store(false, Ordering::SeqCst);
        let report = CheckedCall::new(build, &self.machine)
            .and_then(|checked| coordinator::run(checked, build, self, &mut on_event));
        self.has_built = true;
        report
    }

    /// Ends these compiles, and waits until their processes are gone.
    pub(super) fn abort(&mut self, is_unwanted: impl Fn(u64, &Running) -> bool) {
        let mut unwanted: FxHashMap<_, _> =
            self.running.extract_if(|number, running| is_unwanted(*number, running)).collect();
        unwanted.values().for_each(|running| running.handle.abort());
        let mut others = Vec::new();
        while !unwanted.is_empty() {
            match self.receiver.recv() {
                Ok(CompileMessage::Ended(number, _)) if unwanted.remove(&number).is_some() => {}
                message => others.extend(message),
            }
        }
        others.into_iter().for_each(|message| drop(self.interrupt.sender.send(message)));
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.abort(|_, _| true);
    }
}

/// Tells the session that a compile has ended, however it does.
pub(super) struct EndNotice {
    pub(super) number: u64,
    pub(super) sender: mpsc::Sender<CompileMessage>,
    pub(super) outcome: Option<Box<Compiled>>,
}

impl EndNotice {
    pub(super) fn set(&mut self, outcome: Compiled) {
        self.outcome = Some(outcome.into());
    }
}

impl Drop for EndNotice {
    fn drop(&mut self) {
        let _ = self.sender.send(CompileMessage::Ended(self.number, self.outcome.take()));
    }
}
