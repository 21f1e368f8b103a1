//! Replaces `trace.rs` on systems whose system calls it does not support.

use std::io;
use std::process::Command;

use tokio::sync::oneshot;

use super::process::ProcessGroup;
use crate::accesses::Accesses;

/// Starts `command`. The receiver is closed, since nothing is traced.
pub(super) fn spawn(command: Command) -> io::Result<(ProcessGroup, oneshot::Receiver<Accesses>)> {
    Ok((ProcessGroup::spawn(command)?, oneshot::channel().1))
}
