//! Paths as compilers spell them, and the root that each belongs to. Only this module knows their syntax.
//!
//! Jobs run in the project's folder, so a relative path is the project's and means the same in every checkout.
//! An absolute path belongs to the toolchain in whose folder it lies, or else to the system.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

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
    /// The way from there.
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
            self.0.push((name, join(folder, "").into()));
        }
        self
    }

    /// The root of `path`. Of nested toolchains, the innermost has it.
    pub fn split<'a>(&'a self, path: &'a FilePath) -> RootedPath<'a> {
        let below = |(name, folder): &'a (&str, Arc<str>)| {
            Some(RootedPath { root: Root::Toolchain(name), rest: path.strip_prefix(&**folder)? })
        };
        let otherwise = if path.is_in_project() { Root::Project } else { Root::System };
        let innermost = self.0.iter().filter_map(below).min_by_key(|path| path.rest.len());
        innermost.unwrap_or(RootedPath { root: otherwise, rest: path })
    }
}

/// A path of the system's, as this module and the compilers spell it.
pub fn spell(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into()
}

/// Where `path` leads, without links.
pub fn real_path(path: impl AsRef<Path>) -> std::io::Result<std::path::PathBuf> {
    path.as_ref().canonicalize()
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
    path.rfind(std::path::is_separator).map_or(".", |slash| &path[..slash.max(1)])
}

/// The last step of `path`.
pub fn file_name(path: &str) -> &str {
    path.rsplit(std::path::is_separator).next().unwrap_or_default()
}

/// The steps of `path`, without those that are `.` or empty.
pub fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split(std::path::is_separator).filter(|step| !matches!(*step, "" | "."))
}

/// `name` as seen from `folder`, without `.` steps and doubled slashes. `..` stays, since what it means depends on
/// links. With an empty `name`, the result is the prefix of all paths in `folder`.
pub fn join(folder: &str, name: &str) -> String {
    let folder = if is_absolute(name) { "/" } else { folder };
    let mut path = String::with_capacity(folder.len() + name.len() + 2);
    if is_absolute(folder) {
        path.push('/');
    }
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
            ("/usr/include/stdio.h", Root::System, "/usr/include/stdio.h"),
        ] {
            assert_eq!(roots.split(&path.into()), RootedPath { root, rest });
        }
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
