//! Runs a child in a job object of its own, so that whatever it starts can be measured and ended with it.

use std::fs::File;
use std::io::{self, Read};
use std::os::windows::io::{AsRawHandle, HandleOrNull, IntoRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::pin::pin;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, ptr};

use futures_util::future::{Either, select};
use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS, WAIT_OBJECT_0};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS, JobObjectBasicAccountingInformation,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED, GetCurrentProcess, GetExitCodeProcess, INFINITE,
    TerminateProcess, WaitForSingleObject,
};

use super::{check, programs, response_file};
use crate::Exit;
use crate::accesses::Accesses;
use crate::os::programs::is_cmd;
use crate::os::shell_line;
use crate::transcript::Transcript;

/// Programs need these to start at all, or to find Visual Studio.
const SYSTEM_VARIABLES: [&str; 9] = [
    "SystemRoot",
    "SystemDrive",
    "windir",
    "ComSpec",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
];
/// A process that was killed still holds its files for a moment, and its scratch folder could not be removed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The standard library keeps no handle of a child's first thread, which `ResumeThread` would need.
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// The command for a job's `words`, with no variable but the system's and those that lead it to its `scratch` folder.
pub(crate) fn job_command(words: &[String], scratch: &str) -> io::Result<Command> {
    let mut command = Command::new(&words[0]);
    match shell_line(words).filter(|_| is_cmd(&words[0])) {
        Some(line) => command = programs::cmd(&words[0], line),
        None => drop(command.args(response_file::fitted(words, scratch)?)),
    }
    command.env_clear().envs(SYSTEM_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    command.envs(["TMP", "TEMP"].map(|name| (name, scratch.replace('/', "\\"))));
    Ok(command)
}

/// Runs `command` to its end, and returns how it ended and its peak memory.
pub(crate) async fn run(
    mut command: Command,
    stdout: Option<File>,
    log: &mut Transcript,
    accesses: Option<&mut Accesses>,
    _process: &std::sync::atomic::AtomicU32,
) -> io::Result<(Exit, u64)> {
    if let Some(accesses) = accesses {
        accesses.extend(Accesses::untraced());
    }
    let (mut reader, writer) = io::pipe()?;
    let stdout = stdout.map_or(Stdio::from(writer.try_clone()?), Stdio::from);
    command.stdin(Stdio::null()).stdout(stdout).stderr(writer);
    let group = ProcessGroup::spawn(command)?;
    let (sender, mut pieces) = tokio::sync::mpsc::channel(1);
    tokio::task::spawn_blocking(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = reader.read(&mut buffer) {
            sender.blocking_send(buffer[..length].to_vec()).ok()?;
        }
        Some(())
    });
    let leader = group.leader.try_clone()?;
    let mut ended = tokio::task::spawn_blocking(move || exit_code(&leader, INFINITE));
    let code = loop {
        match select(&mut ended, pin!(pieces.recv())).await {
            Either::Left((code, _)) => break code,
            Either::Right((Some(piece), _)) => log.push(&piece),
            Either::Right((None, ended)) => break ended.await,
        }
    };
    let code = code?.ok_or_else(io::Error::last_os_error)?;
    let peak = group
        .information::<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation)
        .PeakJobMemoryUsed;
    // That ends any daemon which the tool left behind, and so the pipe.
    drop(group);
    while let Some(piece) = pieces.recv().await {
        log.push(&piece);
    }
    let is_exception = code as u32 >> 28 == 0xC;
    Ok((if is_exception { Exit::Signal(code) } else { Exit::Code(code) }, peak as u64))
}

/// A child and all that it starts. Dropping it kills them, and so does the end of this process, however it comes.
pub struct ProcessGroup {
    job: OwnedHandle,
    leader: OwnedHandle,
    id: u32,
}

impl ProcessGroup {
    /// Starts `command`. It is consumed, so that this process holds no copy of the child's pipes.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let job = new_job()?;
        // It starts nothing before it is in the job. In a group of its own, the console's Ctrl-C does not reach it.
        let mut child = command.creation_flags(CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP).spawn()?;
        // SAFETY: both handles are open.
        let started = check(unsafe { AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) })
            // SAFETY: the handle is open.
            .and_then(|()| check((unsafe { NtResumeProcess(child.as_raw_handle()) } >= 0).into()));
        started.inspect_err(|_| drop(child.kill()))?;
        Ok(Self { job, id: child.id(), leader: child.into() })
    }

    /// Asks every process of the group to end.
    pub fn terminate(&self) {
        // SAFETY: it takes no pointer. The leader's handle keeps its process ID from being reused.
        unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, self.id) };
    }

    /// The child's exit code, once it has ended.
    pub fn status(&self) -> Option<i32> {
        exit_code(&self.leader, 0)
    }

    /// `T` must be the plain struct that goes with `class`. It is all zeros if the system does not answer.
    fn information<T: Default>(&self, class: JOBOBJECTINFOCLASS) -> T {
        let (mut info, size) = (T::default(), size_of::<T>() as u32);
        // SAFETY: the handle is open, and `info` is valid for writing this many bytes.
        unsafe {
            QueryInformationJobObject(
                self.job.as_raw_handle(),
                class,
                (&raw mut info).cast(),
                size,
                ptr::null_mut(),
            )
        };
        info
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job.as_raw_handle(), 1) };
        let count = || {
            self.information::<JOBOBJECT_BASIC_ACCOUNTING_INFORMATION>(JobObjectBasicAccountingInformation)
                .ActiveProcesses
        };
        let killed = Instant::now();
        while count() > 0 && killed.elapsed() < EXIT_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// A job object whose processes are killed when its last handle is closed.
fn new_job() -> io::Result<OwnedHandle> {
    // SAFETY: both arguments may be null, and nothing else owns the new handle.
    let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
    let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    // The second keeps a compiler that crashes from waiting in a dialog.
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
    // SAFETY: the handle is open, and `limits` is the struct of this class.
    check(unsafe { SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size) })?;
    Ok(job)
}

/// Makes every child end with this process, even one that had not yet joined its group. Only a program should call
/// this, because a library must not impose it on its host process.
pub fn end_children_with_this_process() -> io::Result<()> {
    // The handle stays open until the process ends.
    let job = new_job()?.into_raw_handle();
    // SAFETY: both handles are open.
    check(unsafe { AssignProcessToJobObject(job, GetCurrentProcess()) })
}

fn exit_code(process: &OwnedHandle, milliseconds: u32) -> Option<i32> {
    let (handle, mut code) = (process.as_raw_handle(), 0);
    // SAFETY: the handle is open, and `code` is valid for writing.
    let has_ended = unsafe {
        WaitForSingleObject(handle, milliseconds) == WAIT_OBJECT_0
            && GetExitCodeProcess(handle, &mut code) != 0
    };
    has_ended.then_some(code as i32)
}

/// Runs `command` and exits as it does. Returns only if it cannot be started.
pub fn exec_program(command: &mut Command) -> io::Error {
    command.status().map_or_else(|error| error, |status| std::process::exit(status.code().unwrap_or(1)))
}

/// Unlike `ExitProcess`, this unloads no DLL that other threads still use.
pub(in crate::os) fn exit(status: u8) -> ! {
    // SAFETY: the handle is that of this process.
    unsafe { TerminateProcess(GetCurrentProcess(), status.into()) };
    std::process::abort()
}

/// On Windows, no key suspends a console program.
pub(crate) fn is_suspended(_process: u32) -> bool {
    false
}

/// Only the launcher asks, and here it runs the plain compiler.
pub fn ancestors() -> impl Iterator<Item = (String, String)> {
    std::iter::empty()
}

/// The same holds for this.
pub fn boot_id() -> Option<String> {
    None
}

pub(crate) fn host_name() -> Vec<u8> {
    env::var_os("COMPUTERNAME").unwrap_or_default().into_encoded_bytes()
}
