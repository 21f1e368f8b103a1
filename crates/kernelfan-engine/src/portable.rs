//! Rewrites paths and inputs without their toolchain's folder, so that a copy of a toolchain gets the original's cache
//! hits. A result that does depend on such a folder has an input that records it.

use std::borrow::Cow;
use std::sync::Arc;

use kernelfan_cache::{Digest, Key};
use memchr::memmem;

use crate::input::FOLDER;
use crate::path::{self, Root, RootedPath};
use crate::{Files, Input, Inputs, PathState, Roots};

/// Precedes a toolchain's name, which replaces its folder. No realistic path starts with it.
const MARK: char = '\u{1}';

impl Roots {
    /// Covers the names and the folders.
    pub(crate) fn digest(&self) -> Digest {
        Key::new("roots").list(self.0.iter().flat_map(|(name, folder)| [*name, folder])).finish()
    }

    /// Whether `path` lies in one of the toolchains.
    pub fn holds(&self, path: &str) -> bool {
        self.0.iter().any(|(_, folder)| path.starts_with(&**folder))
    }

    /// A path or a command's word, with a mark for the toolchain's folder that it or its option's value starts with.
    pub fn portable<'a>(&self, word: &'a str) -> Cow<'a, str> {
        let (option, value) = path::split_option(word);
        if self.0.is_empty() || !path::is_absolute(value) {
            return word.into();
        }
        // With the slash, the toolchain's own folder counts as inside it.
        match self.split(&format!("{value}/").as_str().into()) {
            RootedPath { root: Root::Toolchain(name), rest } => {
                let rest = format!("/{rest}");
                format!("{option}{MARK}{name}{MARK}{}", &rest[..rest.len() - 1]).into()
            }
            _ => word.into(),
        }
    }

    /// Undoes [`Roots::portable`] for the path of an input. `None` if it names another toolchain.
    pub(crate) fn local(&self, subject: &str) -> Option<String> {
        let local = |path: &str| {
            let Some(marked) = path.strip_prefix(MARK) else { return Some(path.to_owned()) };
            let (name, rest) = marked.split_once(MARK)?;
            let (_, folder) = self.0.iter().find(|(own, _)| *own == name)?;
            Some(format!("{}{rest}", &folder[..folder.len() - 1]))
        };
        Some(subject.split('\0').map(local).collect::<Option<Vec<_>>>()?.join("\0"))
    }

    /// The inputs, with marks in place of toolchain folders.
    pub(crate) fn portable_inputs(&self, facts: &Inputs) -> Inputs {
        if self.0.is_empty() {
            return facts.clone();
        }
        let portable = |input: &Input| {
            let paths: Vec<_> = input.path.split('\0').map(|path| self.portable(path)).collect();
            Input { path: paths.join("\0").as_str().into(), state: input.state }
        };
        Inputs::new(facts.iter().map(portable).collect())
    }

    /// Covers the files of `tools`, and not where their toolchains lie.
    pub fn portable_digest(&self, tools: &Inputs, files: &Files) -> Digest {
        // Conda writes an environment's folder into its programs when it installs them.
        let is_conda = |folder: &&str| std::path::Path::new(folder).join("conda-meta").is_dir();
        let prefixes: Vec<_> = self.folders().filter(is_conda).collect();
        let relocated = |tool: &Input| match prefixes.iter().find(|prefix| tool.path.starts_with(**prefix)) {
            Some(prefix) => files.digest_without(tool, prefix).map_or_else(
                || tool.clone(),
                |digest| Input { state: PathState::Content(digest), ..tool.clone() },
            ),
            None => tool.clone(),
        };
        self.portable_inputs(&Inputs::new(tools.iter().map(relocated).collect())).digest()
    }

    /// Inputs that change when a toolchain moves: one for each toolchain whose folder `is_relied_on`.
    pub fn pins(&self, files: &Files, is_relied_on: impl Fn(&str) -> bool) -> Option<Inputs> {
        let pin = |folder| files.content(&format!("{FOLDER}{folder}"));
        let pins: Vec<_> = self.folders().filter(|folder| is_relied_on(folder)).map(pin).collect();
        (!pins.is_empty()).then(|| Inputs::new(pins))
    }

    /// Whether `bytes` hold the path of the project, other than as the start of a toolchain's that lies inside it.
    pub(crate) fn finds_project(&self, project: &str, bytes: &[u8]) -> bool {
        let inner: Vec<&Arc<str>> = (self.0.iter().map(|(_, folder)| folder))
            .filter(|folder| folder.len() > project.len() + 1 && folder.starts_with(project))
            .collect();
        memmem::find_iter(bytes, project)
            .any(|at| !inner.iter().any(|folder| bytes[at..].starts_with(folder.as_bytes())))
    }

    fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, folder)| &folder[..folder.len() - 1])
    }
}

/// The digest of a file into which an installer wrote `prefix`, as if it had not. In a program, the installer
/// shortens each string that has the prefix, and fills the rest with zeros.
pub(crate) fn digest_without(mut bytes: &[u8], prefix: &str) -> Digest {
    let (finder, mut key) = (memmem::Finder::new(prefix), Key::new("without prefix"));
    while let Some(at) = finder.find(bytes) {
        key = key.part(&bytes[..at]);
        bytes = &bytes[at + prefix.len()..];
        let next = finder.find(bytes).unwrap_or(bytes.len());
        if let Some(end) = memchr::memchr(0, &bytes[..next]) {
            key = key.part(&bytes[..end]).part("zeros");
            bytes = &bytes[end + bytes[end..].iter().take_while(|byte| **byte == 0).count()..];
        }
    }
    key.part(bytes).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_copies_spell_their_paths_alike_and_each_gets_its_own_back() {
        let roots =
            |folder: &str| Roots::default().with("clang", folder).with("libs", &format!("{folder}/lib/bc"));
        let (one, other) = (roots("/a"), roots("/opt/b"));
        for rest in ["", "/", "/bin/../x.h", "/lib/bc", "/lib/bc/ocml.bc"] {
            for option in ["", "-I", "--path="] {
                assert_eq!(
                    one.portable(&format!("{option}/a{rest}")),
                    other.portable(&format!("{option}/opt/b{rest}"))
                );
            }
            assert_eq!(other.local(&one.portable(&format!("/a{rest}"))), Some(format!("/opt/b{rest}")));
        }
        for word in ["/ab/x.h", "/usr/a/x.h", "a/x.h", "-Isrc/a", "-DHOME=/a/x"] {
            assert_eq!(one.portable(word), word);
        }
        assert_eq!(Roots::default().local(&one.portable("/a/x.h")), None);
    }

    #[test]
    fn an_installers_prefix_and_its_padding_leave_no_trace() {
        let digest = |text: &str, prefix| digest_without(text.as_bytes(), prefix);
        let short = digest("x\0-I/a/i:/a/j\0\0\0\0\0y /a\n", "/a");
        assert_eq!(short, digest("x\0-I/bcd/i:/bcd/j\0y /bcd\n", "/bcd"));
        assert_ne!(short, digest("x\0-I/bcd/i:/bcd/k\0y /bcd\n", "/bcd"));
        assert_ne!(short, digest("x\0-I/bcd/i:/bcd/j\0z /bcd\n", "/bcd"));
    }

    #[test]
    fn a_toolchain_inside_the_project_does_not_count_as_its_path() {
        let roots = Roots::default().with("clang", "/p/.pixi/env");
        assert!(!roots.finds_project("/p", b"# 1 \"/p/.pixi/env/a.h\""));
        assert!(roots.finds_project("/p", b"/p/.pixi/env/a.h /p/k.cu"));
        assert!(Roots::default().with("clang", "/p").finds_project("/p", b"/p/k.cu"));
    }
}
