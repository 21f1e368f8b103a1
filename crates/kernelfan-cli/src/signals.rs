//! Ends every command with status 130 on a signal: gracefully during a build, and immediately at any other time.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kernelfan_engine::os;

use crate::exit::ExitStatus;

/// How long a graceful shutdown may take. It can hang, as when nobody reads the pipe that the summary goes to.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

static HAS_ARRIVED: AtomicBool = AtomicBool::new(false);
static REACTION: Mutex<Option<Box<dyn Fn() + Send>>> = Mutex::new(None);

pub(crate) fn listen() -> std::io::Result<()> {
    os::end_children_with_this_process()?;
    os::on_termination(|| {
        // One signal often arrives twice, once for the process and once for its group.
        if HAS_ARRIVED.swap(true, Ordering::SeqCst) {
            return;
        }
        REACTION.lock().unwrap().as_ref().map_or_else(|| exit(), |react| react());
        std::thread::sleep(SHUTDOWN_TIMEOUT);
        exit()
    })
}

pub(crate) fn has_arrived() -> bool {
    HAS_ARRIVED.load(Ordering::SeqCst)
}

pub(crate) fn exit() -> ! {
    os::exit_at_once(ExitStatus::Interrupted as u8)
}

/// While this lives, a signal calls a function, which must make the command end.
#[must_use]
pub(crate) struct Reaction(());

impl Reaction {
    pub(crate) fn new(react: impl Fn() + Send + 'static) -> Self {
        *REACTION.lock().unwrap() = Some(Box::new(react));
        Self(())
    }
}

impl Drop for Reaction {
    fn drop(&mut self) {
        *REACTION.lock().unwrap() = None;
    }
}
