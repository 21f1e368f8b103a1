//! The part of this machine's file system that a job reads outside the project, as a folder of the input root. With it,
//! a worker needs no toolchain.
//!
//! Clang's `-cc1` process is shown that folder as `/`, so every path that it sees and writes is the one that it has
//! here. Other programs get the paths in their arguments rewritten to point there.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use kernelfan_engine::path::{file_name, spell, split_option, steps};
use kernelfan_engine::{Digest, Input, Job, Key, PathState, Refusal, os};

use super::hashes::Sha256Cache;
use super::program::Program;
use super::tree::{Node, Tree};
use crate::grpc::{BlobSource, Blobs, api};

/// The folder's name in the input root.
pub(super) const MIRROR: &str = "kernelfan-root";
/// Its own entries, beside this machine's: links to all shared libraries, a link to their loader, and clang's
/// overlay, which `worker.sh` writes.
const LIBRARIES: &str = ".libraries";
const LOADER: &str = ".loader";
const OVERLAY: &str = ".overlay";

pub(super) struct Mirror {
    pub(super) digest: api::Digest,
    pub(super) blobs: Blobs,
    /// Each input as it is spelled, and the folders above it.
    paths: HashSet<PathBuf>,
}

/// Most jobs of a build have the same mirror, and all have the same few programs.
#[derive(Default)]
pub(super) struct Mirrors(Mutex<Known>);

#[derive(Default)]
struct Known {
    mirrors: HashMap<Digest, Option<Arc<Mirror>>>,
    programs: HashMap<Digest, Option<Arc<Program>>>,
    /// The libraries that are in no key, as they do not affect an output.
    libraries: HashMap<PathBuf, Digest>,
}

/// Whether the command sees the mirror as `/`.
pub(super) fn takes_overlay(command: &[String]) -> bool {
    command.get(1).is_some_and(|word| word == "-cc1")
}

impl Mirrors {
    /// The mirror of a job's `inputs` that are not the project's.
    pub(super) fn of(
        &self,
        job: &Job,
        inputs: &[&Input],
        hashes: &Sha256Cache,
    ) -> Result<Arc<Mirror>, Refusal> {
        let present: Vec<_> =
            inputs.iter().filter(|input| input.state != PathState::Absent).copied().collect();
        let is_tool = |input: &Input| job.tools.binary_search_by(|tool| tool.path.cmp(&input.path)).is_ok();
        // A driver would look for the system's headers in the worker's own folders.
        let is_out_of_reach = |input: &&Input| !is_tool(input) && !job.roots.holds(&input.path);
        if !job.is_relocatable || !takes_overlay(&job.commands[0]) && present.iter().any(is_out_of_reach) {
            return Err(Refusal::Here);
        }
        let called: Vec<_> = job.commands.iter().map(|command| command[0].as_str()).collect();
        let key = present.iter().fold(Key::new("mirror").list(&called), |key, input| {
            key.part(&*input.path).list(input.file_digest())
        });
        let (key, mut known) = (key.finish(), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        if !known.mirrors.contains_key(&key) {
            let builder =
                Builder { known: &mut known, hashes, tree: Tree::default(), blobs: Blobs::default() };
            let mirror = builder.build(&present, &called, is_tool);
            known.mirrors.insert(key, mirror.map(Arc::new));
        }
        known.mirrors[&key].clone().ok_or(Refusal::Here)
    }
}

impl Mirror {
    /// `command` as a worker runs it, where the mirror lies at `place`.
    pub(super) fn relocate(&self, command: &[String], place: &str) -> Vec<String> {
        let moved = |word: &String| match split_option(word) {
            (option, path) if self.paths.contains(Path::new(path)) => format!("{option}{place}{path}"),
            _ => word.clone(),
        };
        if !takes_overlay(command) {
            return command.iter().map(moved).collect();
        }
        let overlay =
            [moved(&command[0]), command[1].clone(), "-ivfsoverlay".into(), format!("{place}/{OVERLAY}")];
        overlay.into_iter().chain(command[2..].iter().cloned()).collect()
    }

    /// The variable with which its programs find their libraries.
    pub(super) fn library_variable(place: &str) -> (String, String) {
        ("LD_LIBRARY_PATH".into(), format!("{place}/{LIBRARIES}"))
    }
}

struct Builder<'a> {
    known: &'a mut Known,
    hashes: &'a Sha256Cache,
    tree: Tree,
    blobs: Blobs,
}

impl Builder<'_> {
    /// `None` if something cannot be mirrored, such as a script or the whole of a folder.
    fn build(
        mut self,
        inputs: &[&Input],
        called: &[&str],
        is_tool: impl Fn(&Input) -> bool,
    ) -> Option<Mirror> {
        let (mut paths, mut programs) = (HashSet::new(), Vec::new());
        for input in inputs {
            let path = Path::new(&*input.path);
            let real = self.add_ancestors(path)?;
            // Clang's overlay takes `..` out of a path without asking where links lead.
            if path.components().any(|step| step == Component::ParentDir)
                && self.add_ancestors(&without_parents(path))? != real
            {
                return None;
            }
            let is_program =
                is_tool(input) && os::is_executable(path) && !file_name(&input.path).contains(".so");
            let node = match input.state {
                PathState::Content(digest) => {
                    match is_program.then(|| self.program(path, digest)).flatten() {
                        Some(program) => {
                            self.blobs
                                .0
                                .insert(program.digest.clone(), BlobSource::Memory(program.bytes.clone()));
                            programs.push((&*input.path, program.clone()));
                            Node::Program(program.digest.clone())
                        }
                        None => self.file(&real, digest)?,
                    }
                }
                PathState::Exists => Node::Stub,
                PathState::Folder => Node::Folder(Tree::default()),
                PathState::Absent | PathState::Unreadable => return None,
            };
            self.tree.insert(&spell(&real), node)?;
            paths.extend(path.ancestors().filter(|step| step.parent().is_some()).map(PathBuf::from));
        }
        called.iter().all(|path| programs.iter().any(|(own, _)| own == path)).then_some(())?;
        // Of two libraries with one name, that of a program which is sure to run is taken.
        programs.sort_by_key(|(path, _)| !called.contains(path));
        for (_, program) in programs {
            let libraries = program
                .libraries
                .iter()
                .map(|(name, path)| (format!("{LIBRARIES}/{}", file_name(name)), path));
            for (link, path) in libraries.chain(program.loader.iter().map(|path| (LOADER.into(), path))) {
                self.add_library(&link, Path::new(path))?;
            }
        }
        Some(Mirror { digest: self.tree.encode(0, &mut self.blobs), blobs: self.blobs, paths })
    }

    fn program(&mut self, path: &Path, digest: Digest) -> Option<Arc<Program>> {
        self.known.programs.entry(digest).or_insert_with(|| Program::read(path, digest).map(Arc::new)).clone()
    }

    fn file(&mut self, path: &Path, digest: Digest) -> Option<Node> {
        let sum = self.hashes.of(path, digest).ok()??;
        self.blobs.0.entry(sum.clone()).or_insert_with(|| BlobSource::File(path.into()));
        Some(if os::is_executable(path) { Node::Program(sum) } else { Node::File(sum) })
    }

    fn add_library(&mut self, link: &str, path: &Path) -> Option<()> {
        let real = self.add_ancestors(path)?;
        if !self.tree.has(&spell(&real)) {
            let known = self.known.libraries.get(&real).copied();
            let digest = known.or_else(|| std::fs::File::open(&real).and_then(Digest::of_reader).ok())?;
            self.known.libraries.insert(real.clone(), digest);
            let node = self.file(&real, digest)?;
            self.tree.insert(&spell(&real), node)?;
        }
        self.tree.insert(link, link_to(&real)).map(drop)
    }

    /// Adds the links and folders that `path` passes through, and returns the resolved path.
    fn add_ancestors(&mut self, path: &Path) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        for step in path.components() {
            if step == Component::ParentDir {
                self.tree.insert(&spell(&real), Node::Folder(Tree::default()))?;
                real.pop();
                continue;
            }
            real.push(step);
            if real.is_symlink() {
                let target = real.canonicalize().ok()?;
                self.tree.insert(&spell(&real), link_to(&target))?;
                real = target;
            }
        }
        Some(real)
    }
}

fn link_to(real: &Path) -> Node {
    Node::Link(steps(&spell(real)).map(Into::into).collect())
}

fn without_parents(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut kept, step| {
        if step == Component::ParentDir {
            kept.pop();
        } else {
            kept.push(step);
        }
        kept
    })
}
