//! File modes, links, the null device, and the limit on open files.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Stamp;

/// A path that reads as empty and discards what is written to it.
pub const NULL_DEVICE: &str = "/dev/null";
/// The longest path that the system takes, counting the NUL that ends it, if it takes a path as it is spelled.
pub const LONGEST_PATH: Option<usize> = Some(libc::PATH_MAX as usize);

/// A folder that is held open for [`OpenFolder::stamp`].
pub struct OpenFolder(pub(super) File);

impl OpenFolder {
    /// `None` if it is not there.
    pub fn new(path: &Path) -> Option<Self> {
        File::open(path).ok().map(Self)
    }
}

/// Where programs keep their caches, unless `XDG_CACHE_HOME` says otherwise.
pub fn user_cache_folder() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".cache"))
}

/// What is wrong with `name` as the start of a file's name, other than a slash.
pub fn file_name_error(_name: &str) -> Option<&'static str> {
    None
}

/// Sets a folder's mtime.
pub fn set_folder_time(folder: &Path, time: SystemTime) -> io::Result<()> {
    File::open(folder)?.set_modified(time)
}

/// Whether this is a file that may be run.
pub fn is_executable(path: impl AsRef<Path>) -> bool {
    path.as_ref().metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}

/// Makes a file that must not exist yet, with all the permissions that the user's umask allows.
pub fn create_new(path: &Path, is_executable: bool) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(if is_executable { 0o777 } else { 0o666 }).open(path)
}

/// Lets everyone run the file at `path`.
pub fn make_executable(path: &Path) -> io::Result<()> {
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755))
}

/// Whether `path` stands for a stream that the caller has opened for this process, as `/dev/stdout` does.
pub fn is_open_stream(path: &Path) -> bool {
    ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|name| path.starts_with(name))
}

/// A stream may lead to a log that has lines already, so it is never truncated.
pub(in crate::os) fn write_to_stream(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let stamps = |other: &str| Stamp::of(path).zip(Stamp::of(other.as_ref()));
    let leads_to = |other| stamps(other).is_some_and(|(one, other)| one.is_same_file(other));
    // If reopened, these two would get their own file offset, and later lines would overwrite these bytes.
    if leads_to("/dev/stdout") {
        io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
    } else if leads_to("/dev/stderr") {
        io::stderr().write_all(bytes)
    } else {
        File::options().append(true).open(path)?.write_all(bytes)
    }
}

/// Makes `link` a symbolic link to the file `target`, which need not exist.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// How many files this process may have open. A low limit is first raised, as far as the user's hard limit allows.
pub fn open_file_limit() -> usize {
    const ENOUGH: libc::rlim_t = 1024;
    let mut limit = libc::rlimit { rlim_cur: ENOUGH, rlim_max: ENOUGH };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    let raised = libc::rlimit { rlim_cur: limit.rlim_max.min(ENOUGH), ..limit };
    // SAFETY: `raised` is valid for reading.
    let is_raised =
        limit.rlim_cur < raised.rlim_cur && unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raised) } == 0;
    usize::try_from(if is_raised { raised.rlim_cur } else { limit.rlim_cur }).unwrap_or(usize::MAX)
}

/// Whether an error means that this machine is short of resources, and says nothing about the file.
pub(crate) fn is_resource_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}
