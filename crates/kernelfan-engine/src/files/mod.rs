//! One build's view of the file system: each path is stat'ed once, and hashed only if its stamp is new.

mod absent_names;
mod edits;

use std::fs::{self, File};
use std::io;
use std::io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use kernelfan_cache::{Address, Cache, Digest, Key, add_checksum, verify_checksum};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub(crate) use self::absent_names::{AbsentNames, PREFIX as ABSENT_NAMES};
use crate::FilePath;
use crate::input::{Change, EPOCH, FOLDER, FileEquivalence, Input, Inputs, PathState, ROOT, TRACED};
use crate::os::{self, FileTime, Stamp};

/// From this size on, asking the cache's index is quicker than hashing.
const INDEXED_SIZE: u64 = 8 << 20;
/// Below this many paths, starting threads costs more than it saves.
const PARALLEL_FROM: usize = 1024;

pub(crate) type Hashed = FxHashMap<FilePath, (Stamp, Digest)>;

/// Looks up the state of paths, and caches it. Relative paths start at the project's folder.
pub struct Files {
    root: PathBuf,
    epoch: Option<String>,
    /// Covers the values of the variables that say where programs and libraries are.
    pub(crate) locating_variables: Digest,
    /// Results get [`AbsentNames`] in place of each path where a header is not.
    pub(crate) lists_search_folders: bool,
    cache: Option<Arc<Cache>>,
    earlier: Hashed,
    seen: RwLock<FxHashMap<FilePath, Arc<Observation>>>,
    /// The first observations of the paths that were later checked again.
    replaced: Mutex<Vec<Arc<Observation>>>,
    checked: Mutex<FxHashMap<Digest, Option<Change>>>,
    /// The cached results of [`Files::digest_without`].
    relocated: Mutex<FxHashMap<Digest, Option<Digest>>>,
    learned: AtomicBool,
    shortage: OnceLock<String>,
}

/// What one `stat` found at a path, and the digest of the content once that is asked for.
pub(crate) struct Observation {
    pub(crate) path: FilePath,
    pub(crate) presence: PathState,
    pub(crate) stamp: Option<Stamp>,
    /// When this stamp was first seen.
    since: FileTime,
    content: OnceLock<Option<Content>>,
}

#[derive(Clone, Copy)]
struct Content {
    digest: Digest,
    /// False if the file was hashed so soon after an edit that a second edit could leave the same stamp.
    is_reliable: bool,
}

impl Files {
    pub(crate) fn new(
        root: PathBuf,
        epoch: Option<String>,
        cache: Option<Arc<Cache>>,
        earlier: Hashed,
    ) -> Self {
        let seen = FxHashMap::with_capacity_and_hasher(earlier.len() * 2, Default::default());
        let value = |name| std::env::var_os(name).unwrap_or_default().into_encoded_bytes();
        Self {
            root,
            epoch,
            locating_variables: Key::new("environment").list(os::LOCATING_VARIABLES.map(value)).finish(),
            lists_search_folders: false,
            cache,
            earlier,
            seen: seen.into(),
            replaced: Mutex::default(),
            checked: Mutex::default(),
            relocated: Mutex::default(),
            learned: false.into(),
            shortage: OnceLock::new(),
        }
    }

    /// The project's folder, where jobs run.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `SOURCE_DATE_EPOCH`, as jobs get it.
    pub fn epoch(&self) -> Option<&str> {
        self.epoch.as_deref()
    }

    /// An input that records the content of `path`.
    pub fn content(&self, path: &str) -> Input {
        let value = match path {
            ROOT => self.root.as_os_str().as_encoded_bytes(),
            EPOCH => self.epoch().unwrap_or_default().as_bytes(),
            TRACED => self.locating_variables.as_bytes(),
            _ if path.starts_with(FOLDER) => path.as_bytes(),
            _ if path.starts_with(ABSENT_NAMES) => {
                let digest = AbsentNames::present_digest(&self.root, &path[ABSENT_NAMES.len()..]);
                return Input {
                    path: path.into(),
                    state: digest.map_or(PathState::Unreadable, PathState::Content),
                };
            }
            _ => match FileEquivalence::parse(path) {
                Some((sameness, paths)) => &self.partition(sameness, paths),
                None => return self.content_of(&self.look(path)),
            },
        };
        Input { path: path.into(), state: PathState::Content(Digest::of(value)) }
    }

    /// An input that records whether anything exists at `path`.
    pub fn presence(&self, path: &str) -> Input {
        let seen = self.look(path);
        Input { path: seen.path.clone(), state: seen.presence }
    }

    /// The contents of all `paths`, hashed in parallel.
    pub fn contents(&self, paths: &[String]) -> Inputs {
        let is_known = |path: &String| path == TRACED || self.earlier.contains_key(path.as_str());
        if paths.iter().all(is_known) {
            return Inputs::new(paths.iter().map(|path| self.content(path)).collect());
        }
        Inputs::new(paths.par_iter().map(|path| self.content(path)).collect())
    }

    /// The size of the file at `path`, or 0.
    pub fn size(&self, path: &str) -> u64 {
        self.look(path).stamp.map_or(0, Stamp::size)
    }

    /// The first of these inputs that has changed. This one pass both decides a rebuild and explains it.
    pub fn first_change(&self, sets: &[Inputs]) -> Option<Change> {
        sets.iter().find_map(|set| {
            if let Some(known) = self.checked.lock().unwrap().get(&set.digest()) {
                return known.clone();
            }
            let change = set.iter().find_map(|input| Change::between(input, self.now(input).state));
            self.checked.lock().unwrap().insert(set.digest(), change.clone());
            change
        })
    }

    /// Checks all of these paths in parallel, so that later look-ups find them cached.
    pub fn prefetch(&self, sets: &[Inputs]) {
        if sets.iter().map(|set| set.len()).sum::<usize>() >= PARALLEL_FROM {
            sets.par_iter().flat_map(|set| &set[..]).for_each(|input| drop(self.now(input)));
        }
    }

    /// Every path that was asked about, with true for a folder whose names were read.
    pub fn paths(&self) -> Vec<(FilePath, bool)> {
        let is_listed =
            |seen: &Observation| seen.presence == PathState::Folder && seen.content.get().is_some();
        self.seen.read().unwrap().values().map(|seen| (seen.path.clone(), is_listed(seen))).collect()
    }

    /// Whether any path now differs from any observation that this build made of it.
    pub fn has_changed(&self) -> bool {
        let mut observations: Vec<_> = self.seen.read().unwrap().values().cloned().collect();
        observations.extend(self.replaced.lock().unwrap().iter().cloned());
        observations.iter().any(|seen| {
            let now = self.stat(&seen.path);
            let is_unreliable = |content: &Content| !content.is_reliable || now.stamp != seen.stamp;
            let is_edited = |content: Content| self.digest(&now) != Some(content.digest);
            now.presence != seen.presence
                || seen.presence != PathState::Folder && now.stamp != seen.stamp
                || seen.content.get().copied().flatten().filter(is_unreliable).is_some_and(is_edited)
        })
    }

    /// The first error where this machine lacked the resources to check a file. The file then seemed absent, so
    /// anything concluded from that is wrong.
    pub fn shortage(&self) -> Option<&str> {
        self.shortage.get().map(String::as_str)
    }

    pub(crate) fn note_error(&self, path: &str, error: &io::Error) {
        if os::is_resource_exhaustion(error) {
            let _ = self.shortage.set(format!("cannot open {path}: {error}"));
        }
    }

    /// For each path, the position of the first that counts as the same file.
    fn partition<'a>(&self, sameness: FileEquivalence, paths: impl Iterator<Item = &'a str>) -> Vec<u8> {
        let mut firsts = FxHashMap::default();
        let first = |(position, path): (usize, &str)| {
            let class = self.look(path).stamp.map(|stamp| match sameness {
                FileEquivalence::Identity => Ok(stamp.identity()),
                FileEquivalence::IdentityOrTime => Err(stamp.modified_second()),
            });
            firsts.entry(class).or_insert(position as u32).to_le_bytes()
        };
        paths.enumerate().flat_map(first).collect()
    }

    /// The input that `like` would be now.
    pub fn now(&self, like: &Input) -> Input {
        if like.is_by_content() { self.content(&like.path) } else { self.presence(&like.path) }
    }

    pub(crate) fn look(&self, path: &str) -> Arc<Observation> {
        if let Some(seen) = self.seen.read().unwrap().get(path) {
            return seen.clone();
        }
        let seen = Arc::new(self.stat(path));
        self.seen.write().unwrap().entry(seen.path.clone()).or_insert(seen).clone()
    }

    /// Like `look`, but asks the file system again.
    pub(crate) fn look_again(&self, path: &str) -> Arc<Observation> {
        let now = self.stat(path);
        let holds = |seen: &&Arc<Observation>| {
            let is_unreliable = matches!(seen.content.get(), Some(Some(Content { is_reliable: false, .. })));
            (seen.stamp, seen.presence) == (now.stamp, now.presence)
                && (!is_unreliable || now.stamp.is_some_and(|stamp| stamp.reliable_from().is_far_ahead()))
        };
        if let Some(seen) = self.seen.read().unwrap().get(path).filter(holds) {
            return seen.clone();
        }
        let now = Arc::new(now);
        let before = self.seen.write().unwrap().insert(now.path.clone(), now.clone());
        self.replaced.lock().unwrap().extend(before);
        now
    }

    pub(crate) fn content_of(&self, seen: &Observation) -> Input {
        let content = seen.content.get_or_init(|| self.hash(seen));
        Input {
            path: seen.path.clone(),
            state: match content {
                Some(content) => PathState::Content(content.digest),
                None if seen.presence == PathState::Absent => PathState::Absent,
                None => PathState::Unreadable,
            },
        }
    }

    /// The digest of a tool without the `prefix` that its installer wrote into it. `None` if it is no file, or has changed.
    pub(crate) fn digest_without(&self, tool: &Input, prefix: &str) -> Option<Digest> {
        let digest = tool.file_digest()?;
        let key = Key::new("without prefix").part(digest).part(prefix).finish();
        // The lock is held while the file is read, since all that wait want the same files.
        *self.relocated.lock().unwrap().entry(key).or_insert_with(|| {
            // This is stored as a record and not in the index, which only one process at a time can open, because many
            // launchers ask at once.
            let (cache, address) = (self.cache.as_ref(), Address::Record(key));
            let stored = cache
                .and_then(|cache| <[u8; 32]>::try_from(verify_checksum(key, &cache.get(address)?)?).ok());
            stored.map(Digest::from).or_else(|| {
                let bytes = fs::read(&*tool.path).ok().filter(|bytes| Digest::of(bytes) == digest)?;
                let without = crate::portable::digest_without(&bytes, prefix);
                cache.map(|cache| cache.put(address, &add_checksum(key, without.as_bytes())));
                Some(without)
            })
        })
    }

    /// Whether any file had to be hashed, so that a new snapshot would save the next build that work.
    pub(crate) fn has_learned(&self) -> bool {
        self.learned.load(Ordering::Relaxed)
    }

    pub(crate) fn reliable_digest(&self, path: &str) -> Option<(Stamp, Digest)> {
        let seen = self.seen.read().unwrap().get(path).cloned();
        let now = seen.and_then(|seen| {
            let content = (*seen.content.get()?).filter(|content| content.is_reliable)?;
            Some((seen.stamp?, content.digest))
        });
        now.or_else(|| self.earlier.get(path).copied())
    }

    fn stat(&self, path: &str) -> Observation {
        let meta = Stamp::with_metadata(&self.root.join(path));
        let presence = match &meta {
            Err(error)
                if matches!(error.kind(), NotFound | NotADirectory | InvalidFilename | InvalidInput) =>
            {
                PathState::Absent
            }
            Err(_) => PathState::Unreadable,
            Ok((_, meta)) if meta.is_dir() => PathState::Folder,
            Ok(_) => PathState::Exists,
        };
        let meta = meta.ok();
        // Reading a pipe or a device might never end.
        let is_special = meta.as_ref().is_some_and(|(_, meta)| !meta.is_dir() && !meta.is_file());
        let content = if is_special { OnceLock::from(None) } else { OnceLock::new() };
        Observation {
            path: path.into(),
            presence,
            stamp: meta.map(|(stamp, _)| stamp),
            since: FileTime::now(),
            content,
        }
    }

    fn hash(&self, seen: &Observation) -> Option<Content> {
        let stamp = seen.stamp?;
        if let Some(&(_, digest)) = self.earlier.get(&seen.path).filter(|earlier| earlier.0 == stamp) {
            return Some(Content { digest, is_reliable: true });
        }
        self.learned.store(true, Ordering::Relaxed);
        let index = self.cache.as_ref().filter(|_| stamp.size() >= INDEXED_SIZE).map(|cache| cache.index());
        let key = || Key::new("file").part(format!("{stamp:?}")).finish();
        if let Some(digest) = index.and_then(|index| index.get(key())) {
            return Some(Content { digest: digest.into(), is_reliable: true });
        }
        let (path, start) = (self.root.join(&*seen.path), FileTime::now());
        let digest = self.digest(seen)?;
        let is_reliable = stamp.is_older_than(start) && Stamp::of(&path) == Some(stamp);
        if let Some(index) = index.filter(|_| is_reliable) {
            index.set(key(), digest.as_bytes());
        }
        Some(Content { digest, is_reliable })
    }

    fn digest(&self, seen: &Observation) -> Option<Digest> {
        let path = self.root.join(&*seen.path);
        let digest = match seen.presence {
            PathState::Folder => names_in(&path).map(|names| Key::new("folder").list(names).finish()),
            _ => File::open(path).and_then(Digest::of_reader),
        };
        digest.inspect_err(|error| self.note_error(&seen.path, error)).ok()
    }
}

pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let mut names: Vec<_> = entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    Ok(names)
}
