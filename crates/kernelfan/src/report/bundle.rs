//! The result for one file that holds code for many GPUs.

use std::path::PathBuf;
use std::sync::Arc;

use kernelfan_compile::Linking;
use kernelfan_engine::Digest;

use crate::plan::PlannedBundle;
use crate::report::Folders;
use crate::{Function, Problem, Status};

/// What a library's device link made of the functions of one member, for one arch.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct LinkedMember {
    pub(crate) file: Arc<str>,
    pub(crate) arch: Arc<str>,
    pub(crate) functions: Vec<Function>,
}

/// An offload bundle or a fatbin of one kernel, or a static or shared library of several.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub(crate) planned: Arc<PlannedBundle>,
    pub(crate) folders: Arc<Folders>,
    pub(crate) status: Status,
    pub(crate) digest: Option<Digest>,
    pub(crate) archs: Vec<Arc<str>>,
    pub(crate) linking: Linking,
    pub(crate) linked: Arc<[LinkedMember]>,
    pub(crate) problem: Option<Problem>,
    pub(crate) reason: Option<String>,
}

impl Bundle {
    /// Its kernel's name, or the archive's.
    pub fn name(&self) -> &str {
        &self.planned.name
    }

    /// `hip`, `fatbin`, `archive` or `shared`.
    pub fn format(&self) -> &'static str {
        self.planned.format.name()
    }

    /// How it ended. It is skipped when a member failed, or is not in this build.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The absolute path of its file, if this build wrote it or found it up to date.
    pub fn output(&self) -> Option<PathBuf> {
        self.shown_output().map(|path| self.folders.root.join(path))
    }

    /// The BLAKE3 digest of its file, in hexadecimal.
    pub fn blake3(&self) -> Option<String> {
        self.digest.map(|digest| digest.to_string())
    }

    /// For a library, the others that a program must link after it, each as `-l` takes it.
    pub fn link_libraries(&self) -> &[String] {
        &self.linking.libraries
    }

    /// The folders in which those are, besides the system's. A relative one starts at the manifest's folder.
    pub fn link_search(&self) -> &[String] {
        &self.linking.folders
    }

    /// What went wrong.
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    /// Why it was skipped.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    pub(super) fn shown_output(&self) -> Option<String> {
        self.digest.map(|_| self.folders.shown(&self.planned.file))
    }
}
