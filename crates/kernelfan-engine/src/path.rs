//! Paths as compilers spell them, and the root that each belongs to. No other module parses paths.
//!
//! Jobs run in the project's folder, so a relative path is the project's and means the same in every checkout.
//! An absolute path belongs to the toolchain in whose folder it lies, or else to the system.
//! On Windows either slash is read, and only `/` is written, which all compilers take.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::os::{SYSTEM, System};

const IS_WINDOWS: bool = matches!(SYSTEM, System::Windows);

/// A path that is relative to the project's folder, or absolute.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FilePath(Arc<str>);

impl FilePath {
    /// Whether it starts at the project's folder, and so moves with the checkout.
    pub fn is_in_project(&self) -> bool {
        !is_absolute(self)
    }
}

impl From<&str> for FilePath {
    fn from(path: &str) -> Self {
        Self(path.into())
    }
}

impl Deref for FilePath {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for FilePath {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

/// What a path starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Root<'a> {
    /// The project's folder.
    Project,
    /// The folder of the toolchain with this name.
    Toolchain(&'a str),
    /// The file system's own root.
    System,
}

/// A path, split into its root and the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RootedPath<'a> {
    /// Where it starts.
    pub root: Root<'a>,
    /// The rest of the path, relative to the root.
    pub rest: &'a str,
}

impl fmt::Display for RootedPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.root {
            Root::Toolchain(name) => write!(f, "<{name}>/{}", self.rest),
            Root::Project | Root::System => f.write_str(self.rest),
        }
    }
}

/// The names and folders of the toolchains that a job uses. Each folder ends in a slash.
#[derive(Clone, Debug, Default)]
pub struct Roots(pub(crate) Vec<(&'static str, Arc<str>)>);

impl Roots {
    /// Adds a toolchain. One that is installed into the system's own folders has no root of its own.
    #[must_use]
    pub fn with(mut self, name: &'static str, folder: &str) -> Self {
        if is_absolute(folder) && !crate::os::SYSTEM_PREFIXES.contains(&folder) {
            self.0.push((name, join(&spell(folder), "").into()));
        }
        self
    }

    /// The root of `path`. Of nested toolchains, the innermost wins.
    pub fn split<'a>(&'a self, path: &'a FilePath) -> RootedPath<'a> {
        let below = |(name, folder): &'a (&str, Arc<str>)| {
            Some(RootedPath { root: Root::Toolchain(name), rest: path.strip_prefix(&**folder)? })
        };
        let otherwise = if path.is_in_project() { Root::Project } else { Root::System };
        let innermost = self.0.iter().filter_map(below).min_by_key(|path| path.rest.len());
        innermost.unwrap_or(RootedPath { root: otherwise, rest: path })
    }
}

/// Converts an operating system path to this module's spelling.
pub fn spell(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    if IS_WINDOWS { spell_for_windows(&text) } else { text.into() }
}

/// Without the prefix `\\?\`, under which Windows takes neither `/` nor `..`. Rust adds it again for a long path.
fn spell_for_windows(path: &str) -> String {
    let path = path.replace('\\', "/").replacen("//?/UNC/", "//", 1);
    let mut path = path.strip_prefix("//?/").unwrap_or(&path).to_owned();
    if path.get(1..2) == Some(":") {
        path[..1].make_ascii_uppercase();
    }
    path
}

/// All the ways in which a tool may write `path`, the longest first.
pub fn spellings(path: &str) -> Vec<String> {
    let slashes: &[_] = if IS_WINDOWS { &[r"\\", r"\", "/"] } else { &["/"] };
    slashes.iter().map(|slash| path.replace('/', slash)).collect()
}

/// Equal for all paths that differ only in what the system ignores.
pub fn folded(path: &str) -> Cow<'_, str> {
    if IS_WINDOWS { spell(path).to_lowercase().into() } else { path.into() }
}

/// Takes the place of `canonicalize`, whose results on Windows no compiler takes.
pub trait RealPath {
    /// The path with all links resolved.
    fn real_path(&self) -> std::io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> std::io::Result<PathBuf> {
        let real = self.canonicalize()?;
        Ok(if IS_WINDOWS { spell(real).into() } else { real })
    }
}

/// Whether `path` means the same from every folder.
pub fn is_absolute(path: &str) -> bool {
    Path::new(path).has_root()
}

/// A word of a command as its option and the path that may follow: `-I` and `/a`, or `--b=` and `/a`.
/// What follows `-D` is the user's text, and no path.
pub fn split_option(word: &str) -> (&str, &str) {
    let length = match word.as_bytes() {
        [b'-', b'I' | b'L', ..] => 2,
        [b'-', second, ..] if *second != b'D' => word.find('=').map_or(0, |equals| equals + 1),
        _ => 0,
    };
    word.split_at(length)
}

/// Whether `path` is one name, which a shell would look for on `PATH`.
pub fn is_bare_name(path: &str) -> bool {
    !path.contains(std::path::is_separator)
}

/// The folder that `path` lies in, which is `.` for a bare name.
pub fn parent(path: &str) -> &str {
    let is_top = |slash: usize| slash == 0 || IS_WINDOWS && path[..slash].ends_with(':');
    path.rfind(std::path::is_separator).map_or(".", |slash| &path[..slash + usize::from(is_top(slash))])
}

/// The last component of `path`.
pub fn file_name(path: &str) -> &str {
    path.rsplit(std::path::is_separator).next().unwrap_or_default()
}

/// The components of `path`, without those that are `.` or empty.
pub fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split(std::path::is_separator).filter(|step| !matches!(*step, "" | "."))
}

/// A working folder inside a scratch folder. It is nested so deeply that none of the relative `paths` leads outside.
pub fn folder_holding<'a>(paths: impl Iterator<Item = &'a String>) -> String {
    "project/".repeat(paths.map(|path| steps(path).filter(|step| *step == "..").count()).max().unwrap_or(0))
}

/// `name` as seen from `folder`, without `.` components and doubled slashes. `..` stays, since what it means depends on
/// links. With an empty `name`, the result is the prefix of all paths in `folder`.
pub fn join(folder: &str, name: &str) -> String {
    let (folder, first) = if is_absolute(name) { ("", name) } else { (folder, folder) };
    let mut path = String::with_capacity(folder.len() + name.len() + 2);
    // On Windows, two slashes start the name of a server, and a drive is an ordinary component.
    let slashes =
        first.chars().take(if IS_WINDOWS { 2 } else { 1 }).take_while(|char| std::path::is_separator(*char));
    path.extend(slashes.map(|_| '/'));
    steps(folder).chain(steps(name)).for_each(|step| path.extend([step, "/"]));
    if !name.is_empty() {
        path.pop();
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_belongs_to_the_project_the_innermost_toolchain_or_the_system() {
        let roots =
            Roots::default().with("rocm", "/opt/rocm").with("clang", "/opt/rocm/llvm").with("gcc", "/usr");
        for (path, root, rest) in [
            ("../inc/a.h", Root::Project, "../inc/a.h"),
            ("/opt/rocm/include/hip.h", Root::Toolchain("rocm"), "include/hip.h"),
            ("/opt/rocm/llvm/bin/clang", Root::Toolchain("clang"), "bin/clang"),
            ("/opt/rocm-6/a.h", Root::System, "/opt/rocm-6/a.h"),
            #[cfg(unix)]
            ("/usr/include/stdio.h", Root::System, "/usr/include/stdio.h"),
        ] {
            assert_eq!(roots.split(&path.into()), RootedPath { root, rest });
        }
    }

    #[test]
    fn windows_paths_get_one_spelling() {
        let spelled = [r"\\?\c:\a b\k.cl", r"\\?\UNC\host\share\k.cl", r"inc\..\é.h"].map(spell_for_windows);
        assert_eq!(spelled, ["C:/a b/k.cl", "//host/share/k.cl", "inc/../é.h"]);
    }

    #[cfg(windows)]
    #[test]
    fn drives_and_servers_are_roots() {
        let joined = [join(r"C:\a", r".\b.h"), join("a", r"D:\b.h"), join(r"\\host\share", "")];
        assert_eq!(joined, ["C:/a/b.h", "D:/b.h", "//host/share/"]);
        assert_eq!(["C:/a", r"C:\a\b"].map(parent), ["C:/", r"C:\a"]);
    }

    #[test]
    fn joining_keeps_only_the_steps_that_matter() {
        assert_eq!(
            [join(".", "./a//b.h"), join("a", "../b.h"), join("a", "/b.h"), join("/a/", "")],
            ["a/b.h", "a/../b.h", "/b.h", "/a/"]
        );
        assert_eq!(["a.h", "/a.h", "a/b.h"].map(parent), [".", "/", "a"]);
    }
}
