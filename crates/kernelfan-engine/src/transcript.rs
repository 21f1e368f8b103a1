//! Keeps what a job prints, within a bound.

use crate::os::{SYSTEM, System};

pub(crate) const LOG_HEAD: usize = 512 << 10;
/// A launcher must pass on every message, and `ptxas -v` prints megabytes for a source with many kernels.
const LAUNCHER_LOG_HEAD: usize = 64 << 20;
const LOG_TAIL: usize = 32 << 10;
/// Ends the line that replaces the middle of a long log.
pub const LEFT_OUT: &str = "bytes of output left out]";

/// The start and the end of what a job prints, however much that is.
pub(crate) struct Transcript {
    head: usize,
    kept: Vec<u8>,
    dropped: usize,
}

impl Transcript {
    pub(crate) fn of(job: &crate::Job) -> Self {
        Self {
            head: if job.keeps_paths { LAUNCHER_LOG_HEAD } else { LOG_HEAD },
            kept: Vec::new(),
            dropped: 0,
        }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.kept.extend_from_slice(bytes);
        let excess = self.kept.len().saturating_sub(self.head + LOG_TAIL);
        if excess > 0 {
            self.kept.drain(self.head..self.head + excess);
            self.dropped += excess;
        }
    }

    pub(crate) fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.kept.splice(self.head..self.head, format!("\n[{} {LEFT_OUT}\n", self.dropped).bytes());
        }
        let text = String::from_utf8_lossy(&self.kept);
        if SYSTEM == System::Windows { text.replace("\r\n", "\n") } else { text.into_owned() }
    }
}
