//! Learns which files a process and its children use, by stopping them at each system call with ptrace.
//!
//! A seccomp filter would stop them less often. But a call that waits for a seccomp listener can fail with `EINTR`, which
//! shells take for a missing file, and the filter would stay on any daemon that the job starts.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use libc::{c_int, c_long, pid_t};
use tokio::sync::oneshot;

use super::process::{ProcessGroup, wait_for};
use crate::TraceGap;
use crate::accesses::Accesses;

/// How the kernel names this processor's own set of system calls.
const NATIVE_CALLS: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };
const GET_SYSCALL_INFO: c_long = 0x420e;
const AT_ENTRY: u8 = 1;
const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;
const OWN_TRACEES: c_int = libc::__WALL | libc::__WNOTHREAD;
/// The C library asks these services for the names of users, which do not affect an output.
const NAME_SERVICES: [&str; 4] = ["/var/run/nscd", "/run/nscd", "/run/systemd/userdb", "/var/lib/sss"];
/// The kernel reads no more than this of a script's first line.
const LONGEST_SHEBANG: u64 = 256;

/// The start of the kernel's `ptrace_syscall_info`.
#[repr(C)]
#[derive(Default)]
struct SystemCall {
    stage: u8,
    calls: u32,
    _pointers: [u64; 2],
    number: c_long,
    arguments: [u64; 6],
}

/// Starts `command`. The receiver gets its accesses when it has ended, or when they can no longer be followed.
pub(super) fn spawn(mut command: Command) -> io::Result<(ProcessGroup, oneshot::Receiver<Accesses>)> {
    let (started, has_started) = std::sync::mpsc::channel();
    let (ended, has_ended) = oneshot::channel();
    // SAFETY: the closure makes one system call. If that is refused, the program runs untraced and never stops.
    unsafe {
        command.pre_exec(|| {
            request(libc::PTRACE_TRACEME.into(), 0, 0, 0);
            Ok(())
        })
    };
    // Only the thread that started a process may trace it, and the kernel detaches all tracees when that thread ends.
    std::thread::Builder::new().spawn(move || {
        let mut accesses = Accesses::default();
        note_program(&mut accesses, Path::new(command.get_program()));
        let group = ProcessGroup::spawn(command);
        let leader = group.as_ref().map(ProcessGroup::leader).ok();
        let _ = started.send(group);
        if let Some(leader) = leader {
            follow(leader, &mut accesses);
            let _ = ended.send(accesses);
        }
    })?;
    Ok((has_started.recv().map_err(io::Error::other)??, has_ended))
}

/// Returns when `leader` has ended, and leaves it for its owner to reap.
fn follow(leader: pid_t, accesses: &mut Accesses) {
    let mut is_traced = false;
    while let Some(event) = wait_for(None, libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | OWN_TRACEES) {
        let has_ended = matches!(event.code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED);
        if has_ended && event.process == leader {
            break;
        }
        let kind = if has_ended { libc::WEXITED } else { libc::WSTOPPED };
        wait_for(Some(event.process), kind | libc::WNOHANG | OWN_TRACEES);
        if event.code != libc::CLD_TRAPPED {
            continue;
        }
        let signal = match event.status {
            libc::SIGTRAP if !is_traced => {
                let children =
                    libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
                let options = children | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC;
                is_traced = request(libc::PTRACE_SETOPTIONS.into(), leader, 0, options as usize);
                0
            }
            SYSCALL_STOP => {
                note_call(event.process, accesses);
                0
            }
            // A new child starts with this signal, and a status above 255 indicates a fork or an exec.
            libc::SIGSTOP | 256.. => 0,
            signal => signal,
        };
        // Once there is a gap, tracing gains nothing, and some programs that cause one fail while they are traced.
        let resume = if accesses.gap.is_some() { libc::PTRACE_DETACH } else { libc::PTRACE_SYSCALL };
        request(resume.into(), event.process, 0, signal as usize);
    }
    if !is_traced {
        accesses.gap.get_or_insert(TraceGap::NotPermitted);
    }
}

fn request(request: c_long, process: pid_t, address: usize, data: usize) -> bool {
    // SAFETY: the one request that writes to memory is given the address and the size of a `SystemCall`.
    unsafe { libc::syscall(libc::SYS_ptrace, request, process, address, data) >= 0 }
}

fn note_call(process: pid_t, accesses: &mut Accesses) {
    let mut call = SystemCall::default();
    if !request(GET_SYSCALL_INFO, process, size_of::<SystemCall>(), &raw mut call as usize) {
        // A process that was killed meanwhile makes no further call.
        if io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH) {
            accesses.gap.get_or_insert(TraceGap::NotPermitted);
        }
        return;
    }
    if call.stage != AT_ENTRY {
        return;
    }
    let [first, second, third, ..] = call.arguments;
    let (here, tracee) = (libc::AT_FDCWD as u64, Tracee(process));
    let mut note = |folder, name, flags: u64| {
        let flags = flags as c_int;
        if flags & libc::O_ACCMODE != libc::O_WRONLY {
            tracee.path(folder, name)?.inspect(|path| accesses.note(path, flags & libc::O_PATH == 0));
        }
        Ok(())
    };
    let status_only = libc::O_PATH as u64;
    let noted = match call.number {
        _ if call.calls != NATIVE_CALLS => Err(TraceGap::Opaque),
        libc::SYS_openat => note(first, second, third),
        libc::SYS_openat2 => note(first, second, libc::O_RDONLY as u64),
        libc::SYS_newfstatat
        | libc::SYS_statx
        | libc::SYS_faccessat
        | libc::SYS_faccessat2
        | libc::SYS_readlinkat
        | libc::SYS_linkat
        | libc::SYS_renameat2 => note(first, second, status_only),
        libc::SYS_chdir => note(here, first, status_only),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => note(here, first, second),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_renameat => note(first, second, status_only),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_stat
        | libc::SYS_lstat
        | libc::SYS_access
        | libc::SYS_readlink
        | libc::SYS_link
        | libc::SYS_rename => note(here, first, status_only),
        libc::SYS_execve | libc::SYS_execveat => {
            let (folder, name) =
                if call.number == libc::SYS_execve { (here, first) } else { (first, second) };
            tracee.path(folder, name).map(|path| path.iter().for_each(|path| note_program(accesses, path)))
        }
        libc::SYS_connect => tracee.check_connection(second),
        // A sanitizer starts such a child to trace its own process.
        libc::SYS_clone if first & libc::CLONE_UNTRACED as u64 != 0 => Err(TraceGap::Opaque),
        libc::SYS_io_uring_setup | libc::SYS_ptrace => Err(TraceGap::Opaque),
        libc::SYS_chroot | libc::SYS_pivot_root | libc::SYS_mount | libc::SYS_setns => {
            Err(TraceGap::Container)
        }
        _ => Ok(()),
    };
    accesses.gap = accesses.gap.or(noted.err());
}

/// The kernel opens a script's interpreter by itself, with no call that would show it.
fn note_program(accesses: &mut Accesses, program: &Path) {
    let is_new = !accesses.has(program);
    accesses.note(program, false);
    let Some(meta) = program.metadata().ok().filter(|meta| meta.is_file()) else { return };
    if meta.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 {
        accesses.gap.get_or_insert(TraceGap::Privileged);
    }
    let mut start = Vec::new();
    let _ = File::open(program).and_then(|file| file.take(LONGEST_SHEBANG).read_to_end(&mut start));
    let line = start.strip_prefix(b"#!").unwrap_or_default().trim_ascii_start();
    let interpreter =
        line.split(u8::is_ascii_whitespace).next().map(|name| Path::new(OsStr::from_bytes(name)));
    match interpreter.filter(|path| path.is_absolute()) {
        Some(interpreter) if is_new => note_program(accesses, interpreter),
        Some(interpreter) => accesses.note(interpreter, false),
        None => {}
    }
}

/// A process that is stopped at the start of a system call.
struct Tracee(pid_t);

impl Tracee {
    /// Resolves the name at `address` against the open `folder`, to an absolute path. An empty name means no path.
    fn path(&self, folder: u64, address: u64) -> Result<Option<PathBuf>, TraceGap> {
        let bytes = self.memory(address)?;
        let name = until_nul(&bytes);
        if name.is_absolute() || name.as_os_str().is_empty() {
            return Ok(name.is_absolute().then(|| name.into()));
        }
        let link = match folder as c_int {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0),
            descriptor => format!("/proc/{}/fd/{descriptor}", self.0),
        };
        Ok(Some(std::fs::read_link(link).map_err(|_| TraceGap::NotPermitted)?.join(name)))
    }

    /// A connection makes the trace incomplete, since a server may answer anything. Only the name services are exempt.
    fn check_connection(&self, address: u64) -> Result<(), TraceGap> {
        let bytes = self.memory(address)?;
        let (family, name) = bytes.split_first_chunk().ok_or(TraceGap::Server)?;
        let socket = until_nul(name);
        let is_harmless = c_int::from(u16::from_ne_bytes(*family)) == libc::AF_UNIX
            && NAME_SERVICES.iter().any(|folder| socket.starts_with(folder));
        if is_harmless { Ok(()) } else { Err(TraceGap::Server) }
    }

    /// As many bytes as a path can have, or those up to the end of the mapping.
    fn memory(&self, address: u64) -> Result<Vec<u8>, TraceGap> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let memory = File::open(format!("/proc/{}/mem", self.0)).map_err(|_| TraceGap::NotPermitted)?;
        // The call itself will fail on an address that cannot be read.
        let length = memory.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(length);
        Ok(bytes)
    }
}

fn until_nul(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).as_ref()
}
