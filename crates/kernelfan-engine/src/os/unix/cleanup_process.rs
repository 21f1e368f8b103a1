//! Ends the compilers, returns the jobserver's tokens and removes the scratch folders if this process dies without doing
//! so, as after `kill -9` or a Ctrl-C in a build script. A small shell waits on a pipe, which the kernel closes when this process is gone.

use std::fs::{File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use super::programs::fallback_program_folders;

/// The prefix of this process's scratch folders, which no other process uses.
static PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("kernelfan-{:016x}-", RandomState::new().hash_one(std::process::id())));
static CLEANUP_PROCESS: LazyLock<Mutex<Guardian>> =
    LazyLock::new(|| Guardian { pipe: start(), groups: Vec::new(), tokens: 0 }.into());

struct Guardian {
    /// This is `None` on a system without a shell.
    pipe: Option<ChildStdin>,
    groups: Vec<libc::pid_t>,
    tokens: usize,
}

impl Guardian {
    fn tell(&mut self) {
        let groups: String = self.groups.iter().map(|group| format!(" {group}")).collect();
        let line = format!("{}{groups}\n", self.tokens);
        let _ = self.pipe.as_mut().map(|pipe| pipe.write_all(line.as_bytes()));
    }
}

/// The pipe that takes tokens back, as make and Cargo name it.
fn jobserver_pipe() -> Option<File> {
    let flags =
        ["CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"].into_iter().find_map(|name| std::env::var(name).ok())?;
    let named = flags.rsplit_once("--jobserver-auth=")?.1.split(' ').next()?;
    let by_number = || Some(format!("/dev/fd/{}", named.split_once(',')?.1));
    let path = named.strip_prefix("fifo:").map(String::from).or_else(by_number)?;
    // Opened for writing alone, a pipe would wait for a reader.
    crate::slots::has_jobserver().then(|| File::options().read(true).write(true).open(path).ok())?
}

fn start() -> Option<ChildStdin> {
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", include_str!("cleanup_process.sh"), "kernelfan-cleanup_process"])
        .arg(std::path::absolute(std::env::temp_dir()).ok()?.join(&*PREFIX));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = fallback_program_folders().into_iter().map(Into::into).chain(std::env::split_paths(&path));
    shell.env_clear().env("PATH", std::env::join_paths(folders).ok()?).current_dir("/");
    // In a group of its own, so that a signal to this process's group does not reach it.
    shell
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(jobserver_pipe().map_or_else(Stdio::null, Stdio::from))
        .stderr(Stdio::null())
        .spawn()
        .ok()?
        .stdin
}

/// A new private folder in the temporary one.
pub(crate) fn scratch_folder() -> io::Result<tempfile::TempDir> {
    LazyLock::force(&CLEANUP_PROCESS);
    tempfile::Builder::new().prefix(&*PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()
}

/// Changes the list of the process groups that must not outlive this process.
pub(super) fn update(change: impl FnOnce(&mut Vec<libc::pid_t>)) {
    let mut cleanup_process = CLEANUP_PROCESS.lock().unwrap();
    change(&mut cleanup_process.groups);
    cleanup_process.tell();
}

/// Tells the cleanup process how many jobserver tokens this process holds.
pub(crate) fn set_held_tokens(count: usize) {
    let mut cleanup_process = CLEANUP_PROCESS.lock().unwrap();
    if std::mem::replace(&mut cleanup_process.tokens, count) != count {
        cleanup_process.tell();
    }
}
