//! Runs a child in a process group of its own, so that whatever it starts can be ended with it.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::pin::pin;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::{Either, select};
use tokio::net::unix::pipe::Receiver;

use super::{cleanup_process, trace};
use crate::Exit;
use crate::accesses::Accesses;
use crate::transcript::{LOG_HEAD, Transcript};

/// Has glibc's malloc ask for huge pages. Compilers then take fewer page faults, and write the same bytes.
const COMPILER_TUNING: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
/// The unit of `ru_maxrss`.
const MEMORY_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };

/// The command for a job's `words`, with no variable but those that lead it to its `scratch` folder.
pub(crate) fn job_command(words: &[String], scratch: &str) -> io::Result<Command> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs([("TMPDIR", scratch), COMPILER_TUNING]);
    Ok(command)
}

/// Runs `command` to its end, and returns how it ended and its peak memory. With `accesses`, it is traced.
/// `process` gets its ID.
pub(crate) async fn run(
    mut command: Command,
    stdout: Option<File>,
    log: &mut Transcript,
    accesses: Option<&mut Accesses>,
    process: &AtomicU32,
) -> io::Result<(Exit, u64)> {
    let (reader, writer) = io::pipe()?;
    let stdout = stdout.map_or(Stdio::from(writer.try_clone()?), Stdio::from);
    command.stdin(Stdio::null()).stdout(stdout).stderr(writer);
    let (group, traced) = match accesses {
        Some(accesses) => trace::spawn(command).map(|(group, trace)| (group, Some((trace, accesses))))?,
        None => (ProcessGroup::spawn(command)?, None),
    };
    let reader = Receiver::from_owned_fd(reader.into())?;
    let leader = group.leader();
    process.store(leader as u32, Ordering::Relaxed);
    let mut ended = pin!(async {
        // While the child is traced, a wait would also return at each of its stops.
        if let Some((trace, accesses)) = traced {
            accesses.extend(trace.await.unwrap_or_else(|_| Accesses::untraced()));
        }
        tokio::task::spawn_blocking(move || wait_without_reaping(leader, 0)).await
    });
    let mut buffer = vec![0; 64 << 10];
    while let Either::Right((ready, _)) = select(&mut ended, pin!(reader.readable())).await {
        let length = match ready.and_then(|()| reader.try_read(&mut buffer)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            read => read?,
        };
        if length == 0 {
            let _ = ended.await;
            break;
        }
        // A tool that never stops writing must not starve the task that enforces its time limit.
        tokio::task::coop::consume_budget().await;
        log.push(&buffer[..length]);
    }
    let result = group.finish();
    // Waiting for the pipe's end instead would hang on a daemon that the tool left behind.
    let mut rest = File::from(reader.into_nonblocking_fd()?);
    for _ in 0..LOG_HEAD / buffer.len() {
        let Ok(length @ 1..) = io::Read::read(&mut rest, &mut buffer) else { break };
        log.push(&buffer[..length]);
    }
    result
}

/// A child and all that it starts. Dropping it kills them.
/// The child is reaped only then: until that, the group's number cannot pass to another process.
pub struct ProcessGroup(libc::pid_t);

impl ProcessGroup {
    /// Starts `command`. It is consumed, so that this process holds no copy of the child's pipes.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = command.process_group(0).spawn()?.id() as libc::pid_t;
        cleanup_process::update(|groups| groups.push(leader));
        Ok(Self(leader))
    }

    /// Asks every process of the group to end.
    pub fn terminate(&self) {
        // SAFETY: the leader is our child and not yet reaped, so the group is ours.
        unsafe { libc::killpg(self.0, libc::SIGTERM) };
    }

    /// The child's exit code, or the signal that ended it, once it has ended.
    pub fn status(&self) -> Option<i32> {
        wait_without_reaping(self.0, libc::WNOHANG)
    }

    pub(super) fn leader(&self) -> libc::pid_t {
        self.0
    }

    fn finish(self) -> io::Result<(Exit, u64)> {
        std::mem::ManuallyDrop::new(self).kill_and_reap()
    }

    fn kill_and_reap(&self) -> io::Result<(Exit, u64)> {
        let mut status = 0;
        let mut usage = MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: the leader is our child and not yet reaped, so the group is ours.
        unsafe { libc::killpg(self.0, libc::SIGKILL) };
        cleanup_process::update(|groups| groups.retain(|group| *group != self.0));
        // SAFETY: both pointers are valid for writing.
        retry(|| unsafe { libc::wait4(self.0, &mut status, 0, usage.as_mut_ptr()) })?;
        // SAFETY: all zeroes is a valid `rusage`.
        let peak = unsafe { usage.assume_init() }.ru_maxrss;
        let status = ExitStatus::from_raw(status);
        let exit = status.signal().map_or(Exit::Code(status.code().unwrap_or(1)), Exit::Signal);
        Ok((exit, peak as u64 * MEMORY_UNIT))
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = self.kill_and_reap();
    }
}

/// The cleanup process sees to that.
pub fn end_children_with_this_process() -> io::Result<()> {
    Ok(())
}

/// Replaces this process by `command`, and returns only if that cannot be started.
pub fn exec_program(command: &mut Command) -> io::Error {
    command.exec()
}

/// Unlike `exit`, this frees nothing that other threads still use.
pub(in crate::os) fn exit(status: u8) -> ! {
    // SAFETY: it takes no pointer.
    unsafe { libc::_exit(status.into()) }
}

/// Whether a process has been stopped by a signal.
pub(crate) fn is_suspended(process: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('T'))
}

/// The name of each process above this one, the nearest first, with a text that no other process of this boot has.
pub fn ancestors() -> impl Iterator<Item = (String, String)> {
    const START_TIME: usize = 19;
    let mut process = std::os::unix::process::parent_id().to_string();
    std::iter::from_fn(move || {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = fields.split(' ').collect();
        let identity = format!("{process}-{}", fields.get(START_TIME)?);
        process = fields[1].into();
        Some((name.into(), identity))
    })
}

/// A text that differs between machines, and after each restart.
pub fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

pub(crate) fn host_name() -> Vec<u8> {
    std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default()
}

fn wait_without_reaping(child: libc::pid_t, flags: libc::c_int) -> Option<i32> {
    Some(wait_for(Some(child), libc::WEXITED | libc::WNOWAIT | flags)?.status)
}

/// What `waitid` says of a child.
pub(super) struct ChildEvent {
    pub(super) process: libc::pid_t,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the tracer reads it"))]
    pub(super) code: libc::c_int,
    pub(super) status: libc::c_int,
}

/// Waits for `child`, or else for any.
pub(super) fn wait_for(child: Option<libc::pid_t>, flags: libc::c_int) -> Option<ChildEvent> {
    let kind = if child.is_some() { libc::P_PID } else { libc::P_ALL };
    // SAFETY: all zeroes is a valid `siginfo_t`, which `waitid` fills in only for a child that has news.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        retry(|| libc::waitid(kind, child.unwrap_or(0) as _, &mut info, flags)).ok()?;
        let event = ChildEvent { process: info.si_pid(), code: info.si_code, status: info.si_status() };
        (event.process != 0).then_some(event)
    }
}

fn retry(mut call: impl FnMut() -> libc::c_int) -> io::Result<()> {
    while call() < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}
