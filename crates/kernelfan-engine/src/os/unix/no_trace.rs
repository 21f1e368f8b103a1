//! Takes the place of `trace.rs` on systems whose calls it does not know.

use std::io;
use std::process::Command;

use tokio::sync::oneshot;

use super::process::ProcessGroup;
use crate::accesses::Accesses;

/// Starts `command`. The receiver is closed, since nothing is learned.
pub(super) fn spawn(command: Command) -> io::Result<(ProcessGroup, oneshot::Receiver<Accesses>)> {
    Ok((ProcessGroup::spawn(command)?, oneshot::channel().1))
}
