//! The out-dir: one build at a time, outputs replaced atomically, and a ledger of which files are ours.
//!
//! A file is deleted only while it holds bytes that we wrote. It is replaced only if it is empty or the ledger lists it
//! for this project, and if it was edited since, a copy is kept. A source is never replaced.
//!
//! The folder that generated files go to is kept in the same way, with a lock and a ledger of its own. That ledger is
//! stored with those files, so it outlives the out-dir.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use kernelfan_engine::{Blob, Digest, Stamp, os, path};
use kernelfan_inspect::has_device_code;

use super::WatchedInputs;
use super::owner::Owner;
use crate::report::Folders;
use crate::{Error, Manifest, Result};

const STATE: &str = ".kernelfan";
const GENERATED_STATE: &str = ".kernelfan/generated";
const LOCK: &str = "lock";
const SNAPSHOT: &str = "snapshot";
/// Lines of `digest owner path`, appended before the file is written so that a kill leaves no orphan.
const LEDGER: &str = "outputs-v1";
/// Replaces the digest in the line of a file that was removed. Older readers of the ledger skip such a line.
const REMOVED: &str = "-";
/// The folder with the copies of edited outputs.
const EDITED: &str = "edited";
/// A larger file in an output's place is not read before the compile.
const LARGEST_PREVIEWED: u64 = 64 << 20;
const GIT_IGNORE: &str = ".gitignore";
const UNFINISHED: &str = "unfinished";
const LOCK_POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
struct LedgerEntry {
    owner: String,
    /// The file may have any of these digests, if a build was killed while replacing it.
    digests: Vec<Digest>,
}

pub(super) struct OutDir {
    folder: PathBuf,
    /// `STATE` or `GENERATED_STATE`.
    state_folder: &'static str,
    owner: Owner,
    ledger: Option<BTreeMap<String, LedgerEntry>>,
    /// There is none on a file system that has no locks.
    lock: Option<File>,
    /// The stamps of the files that no output may replace.
    sources: LazyCell<HashSet<Stamp>, Box<dyn FnOnce() -> HashSet<Stamp>>>,
    /// The outputs that should have been removed, but that somebody else has changed.
    pub(super) left_in_place: BTreeSet<String>,
    /// Each edited output that was replaced, and its copy.
    copies: Vec<(String, String)>,
}

impl OutDir {
    /// Waits for any other build. `keep_waiting` is asked each time that the lock is held.
    pub(super) fn open(
        manifest: &Manifest,
        folders: &Folders,
        keep_waiting: impl FnMut() -> bool,
    ) -> Result<Option<Self>> {
        Self::open_with(STATE, manifest, folders, keep_waiting)
    }

    /// The same for the generated files below `folders.out_dir`.
    pub(super) fn open_generated(
        manifest: &Manifest,
        folders: &Folders,
        keep_waiting: impl FnMut() -> bool,
    ) -> Result<Option<Self>> {
        let opened = Self::open_with(GENERATED_STATE, manifest, folders, keep_waiting)?;
        if let Some(ignore) =
            opened.as_ref().map(|folder| folder.state(GIT_IGNORE)).filter(|path| !path.exists())
        {
            let _ = fs::write(ignore, "*\n");
        }
        Ok(opened)
    }

    /// The files below `folders.out_dir` that this manifest generated, other than the `wanted`. It takes no lock.
    pub(super) fn leftovers(
        manifest: &Manifest,
        folders: &Folders,
        wanted: &BTreeSet<String>,
    ) -> Vec<String> {
        let folder = folders.root.join(&folders.out_dir);
        let Some(Ok(owner)) = folder.join(GENERATED_STATE).is_dir().then(|| Owner::new(manifest, folders))
        else {
            return Vec::new();
        };
        let mut unlocked = Self::new(folder, GENERATED_STATE, owner, None);
        let ledger = std::mem::take(unlocked.ledger()).into_iter();
        let left = ledger.filter(|(file, entry)| {
            entry.owner == unlocked.owner.name
                && !wanted.contains(file)
                && unlocked.is_as_written(file, entry)
        });
        left.map(|(file, _)| file).collect()
    }

    fn open_with(
        state_folder: &'static str,
        manifest: &Manifest,
        folders: &Folders,
        mut keep_waiting: impl FnMut() -> bool,
    ) -> Result<Option<Self>> {
        let folder = folders.root.join(&folders.out_dir);
        let action = if state_folder == STATE { "write to the out-dir" } else { "write generated files to" };
        let unusable = |error| Error::io(action, &folder, &error);
        let path = folder.join(state_folder).join(LOCK);
        let lock = loop {
            let open = || File::options().create(true).truncate(false).write(true).open(&path);
            let lock = open()
                .or_else(|_| fs::create_dir_all(folder.join(state_folder)).and_then(|()| open()))
                .map_err(unusable)?;
            match lock.try_lock() {
                // `clean` may have removed the file between our opening and locking it.
                Ok(()) if Stamp::of(&path) != Stamp::of_file(&lock).ok() => {}
                Ok(()) => break Some(lock),
                Err(TryLockError::WouldBlock) if keep_waiting() => std::thread::sleep(LOCK_POLL),
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(_)) => break None,
            }
        };
        let owner = Owner::new(manifest, folders).map_err(unusable)?;
        Ok(Some(Self::new(folder, state_folder, owner, lock)))
    }

    fn new(folder: PathBuf, state_folder: &'static str, owner: Owner, lock: Option<File>) -> Self {
        let sources = LazyCell::new(Box::new(HashSet::new) as _);
        Self {
            folder,
            state_folder,
            owner,
            ledger: None,
            lock,
            sources,
            left_in_place: BTreeSet::new(),
            copies: Vec::new(),
        }
    }

    /// From now on, no output replaces a source of this build or its manifest.
    pub(super) fn protect(&mut self, watched_inputs: &WatchedInputs) {
        let (sources, manifest) = (watched_inputs.sources.clone(), watched_inputs.manifest_path());
        let stamps = move || sources.files().chain(manifest).filter_map(|path| Stamp::of(&path)).collect();
        self.sources = LazyCell::new(Box::new(stamps));
    }

    pub(super) fn owner(&self) -> &str {
        &self.owner.name
    }

    /// Reading it needs no lock, since it is replaced atomically.
    pub(super) fn snapshot_path(folder: &Path) -> PathBuf {
        folder.join(STATE).join(SNAPSHOT)
    }

    pub(super) fn write_snapshot(&self, bytes: &[u8]) -> io::Result<()> {
        self.replace(&self.state(SNAPSHOT), bytes, false).map(drop)
    }

    pub(super) fn ledger_path(&self) -> PathBuf {
        self.state(LEDGER)
    }

    /// Changes whenever an output is written or removed as unwanted.
    pub(super) fn ledger_stamp(&self) -> Option<Stamp> {
        Stamp::of(&self.ledger_path())
    }

    /// Fails before a compile if its output can neither replace what is at `file` nor turn out to equal it.
    pub(super) fn check_replaceable(&mut self, file: &str) -> io::Result<()> {
        // Outputs that were gathered from other machines come without a ledger.
        let may_be_equal = |path: &Path, size| {
            path.is_file()
                && (size > LARGEST_PREVIEWED || fs::read(path).is_ok_and(|bytes| has_device_code(&bytes)))
        };
        self.check_existing_file(file, may_be_equal)
    }

    /// Fails if this project may not replace what is at `file`. `is_allowed` decides for a file
    /// that is not in the ledger.
    fn check_existing_file(&mut self, file: &str, is_allowed: impl Fn(&Path, u64) -> bool) -> io::Result<()> {
        let path = self.folder.join(file);
        let Ok((stamp, meta)) = Stamp::of_link(&path) else { return Ok(()) };
        let is_generated = self.state_folder == GENERATED_STATE;
        let other = if is_generated { "other `outputs`" } else { "another `name` or `out-dir`" };
        let mistake = if self.sources.contains(&stamp) {
            "it is a source of this build".into()
        } else if meta.is_dir() {
            "it is a folder".into()
        } else if let Some(LedgerEntry { owner, .. }) = self.entry(file) {
            let Some(project) = self.owner.neighbour(&owner) else { return Ok(()) };
            format!(
                "the project in {} wrote the file that is there; delete it, or choose {other}",
                project.display()
            )
        } else if !is_generated
            && (meta.is_file() && meta.len() == 0
                || is_allowed(&path, path.metadata().map_or(0, |meta| meta.len())))
        {
            return Ok(());
        } else {
            format!("a file is there that kernelfan did not write; move it away, or choose {other}")
        };
        Err(io::Error::new(ErrorKind::AlreadyExists, mistake))
    }

    /// Without a lock, another build may have added to the ledger since it was read.
    fn entry(&mut self, file: &str) -> Option<LedgerEntry> {
        if self.lock.is_none() && !self.ledger().contains_key(file) {
            self.ledger = None;
        }
        self.ledger().get(file).cloned()
    }

    fn is_neighbours(&mut self, file: &str) -> bool {
        self.ledger().get(file).cloned().is_some_and(|entry| self.owner.neighbour(&entry.owner).is_some())
    }

    /// Copies aside the file that is about to be replaced, if somebody has changed it. Equal edits share one copy.
    fn keep_edit(&mut self, file: &str) -> io::Result<()> {
        let path = self.folder.join(file);
        let Some((content, _)) = open_plain(&path).filter(|(_, stamp)| stamp.size() > 0) else {
            return Ok(());
        };
        let digest = Digest::of_reader(content)?;
        if self.entry(file).is_some_and(|entry| entry.digests.contains(&digest)) {
            return Ok(());
        }
        let copy = format!("{}/{EDITED}/{}/{file}", self.state_folder, &digest.to_string()[..16]);
        fs::create_dir_all(self.folder.join(path::parent(&copy)))?;
        // An earlier copy may be read-only, as the edited file was.
        let _ = fs::remove_file(self.folder.join(&copy));
        fs::copy(&path, self.folder.join(&copy))?;
        self.copies.push((file.into(), copy));
        Ok(())
    }

    /// Warnings that say where the edited outputs were copied before they were replaced.
    pub(super) fn copy_warnings(&self, folders: &Folders) -> Vec<String> {
        let warning = |(file, copy): &(String, String)| {
            let (file, copy) = (folders.shown(file), folders.shown(copy));
            format!(
                "{file} was changed after kernelfan wrote it, and is put back; the changed file is now {copy}"
            )
        };
        self.copies.iter().map(warning).collect()
    }

    /// The stamp of `file` if it has this digest. Both come from one open file, which no other build can swap.
    pub(super) fn stamp_if_digest_matches(&self, file: &str, digest: Digest) -> Option<Stamp> {
        let (mut file, stamp) = open_plain(&self.folder.join(file))?;
        (Digest::of_reader(&mut file).ok()? == digest).then_some(stamp)
    }

    /// Makes `file` hold `blob`, and leaves it untouched if it does.
    pub(super) fn place(
        &mut self,
        file: &str,
        blob: &Blob,
        is_executable: bool,
    ) -> io::Result<Option<Stamp>> {
        let path = self.folder.join(file);
        let same = open_plain(&path).and_then(|(mut file, stamp)| {
            let mut bytes = Vec::new();
            let is_same = stamp.size() == blob.bytes().len() as u64
                && (!is_executable || os::is_executable(&path))
                && file.read_to_end(&mut bytes).is_ok()
                && bytes == blob.bytes();
            is_same.then_some(stamp)
        });
        if same.is_none() {
            self.check_existing_file(file, |_, _| false)?;
            self.keep_edit(file)?;
        } else if self.is_neighbours(file) {
            // Claiming the file would let this project later delete the other project's output.
            return Ok(same);
        }
        // The user may have deleted the whole out-dir during the build.
        self.claim(file, blob.digest()).or_else(|_| {
            fs::create_dir_all(self.folder.join(self.state_folder))?;
            self.claim(file, blob.digest())
        })?;
        if same.is_some() {
            return Ok(same);
        }
        let written = self.replace(&path, blob.bytes(), is_executable).or_else(|_| {
            fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
            self.replace(&path, blob.bytes(), is_executable)
        });
        written.map(Some)
    }

    /// Removes the output of a unit that has none now, unless somebody else has changed it or owns it.
    pub(super) fn withdraw(&mut self, file: &str) -> io::Result<()> {
        if self.folder.join(file).symlink_metadata().is_err() {
            return Ok(());
        }
        let Some(entry) = self.ledger().get(file).cloned() else { return Ok(()) };
        if self.owner.neighbour(&entry.owner).is_some() {
            return Ok(());
        }
        if !self.is_as_written(file, &entry) {
            self.left_in_place.insert(file.into());
            return Ok(());
        }
        self.remove(file)?;
        self.append_to_ledger(REMOVED, file)
    }

    /// Makes the folder of a unit that failed. Run by hand, its command then fails for the same reason, and not because
    /// the folder is missing.
    pub(super) fn make_folder(&mut self, name: &str) {
        if !self.folder.join(name).exists() {
            let _ = self.claim(name, Digest::of(&[])).and_then(|()| fs::create_dir(self.folder.join(name)));
        }
    }

    /// Removes this manifest's outputs that are no longer wanted. One that somebody else has replaced stays.
    pub(super) fn sweep(&mut self, is_wanted: impl Fn(&str) -> bool) -> io::Result<()> {
        self.ledger();
        let entries = self.ledger.iter_mut().flat_map(BTreeMap::values_mut);
        entries
            .filter(|entry| self.owner.is_called(&entry.owner))
            .for_each(|entry| entry.owner.clone_from(&self.owner.name));
        let owner = self.owner.name.clone();
        self.remove_where(|file, entry| entry.owner == owner && !is_wanted(file))?;
        self.write_ledger()
    }

    pub(super) fn clean(
        manifest: &Manifest,
        folders: &Folders,
        spares_neighbours: bool,
    ) -> Result<Vec<PathBuf>> {
        let folder = folders.root.join(&folders.out_dir);
        if !folder.join(STATE).is_dir() {
            return Ok(Vec::new());
        }
        let Some(mut out_dir) = Self::open(manifest, folders, || true)? else { return Ok(Vec::new()) };
        let unclean = |error| Error::io("clean", &folder, &error);
        let mut spared: HashSet<_> = out_dir.ledger().values().map(|entry| entry.owner.clone()).collect();
        spared.retain(|name| spares_neighbours && out_dir.owner.neighbour(name).is_some());
        let removed = out_dir.remove_where(|_, entry| !spared.contains(&entry.owner)).map_err(unclean)?;
        if !spared.is_empty() {
            out_dir.write_ledger().map_err(unclean)?;
            return Ok(removed);
        }
        let names = fs::read_dir(folder.join(STATE)).map_err(unclean)?.flatten();
        let names = names.filter_map(|entry| entry.file_name().into_string().ok());
        for name in
            names.filter(|name| name.starts_with(UNFINISHED)).chain([SNAPSHOT, LEDGER, LOCK].map(Into::into))
        {
            let _ = fs::remove_file(out_dir.state(&name));
        }
        // These fail, as they should, if anything else is inside.
        let _ = fs::remove_dir(folder.join(STATE)).and_then(|()| fs::remove_dir(&folder));
        Ok(removed)
    }

    /// Removes this manifest's generated files, and their ledger once that lists nothing.
    pub(super) fn clean_generated(manifest: &Manifest, folders: &Folders) -> Result<Vec<PathBuf>> {
        let state = folders.root.join(GENERATED_STATE);
        let opened = state.is_dir().then(|| Self::open_generated(manifest, folders, || true));
        let Some(mut folder) = opened.transpose()?.flatten() else { return Ok(Vec::new()) };
        let (owner, unclean) = (folder.owner.name.clone(), |error| Error::io("clean", &folders.root, &error));
        let removed = folder.remove_where(|_, entry| entry.owner == owner).map_err(unclean)?;
        folder.write_ledger().map_err(unclean)?;
        if folder.ledger().is_empty() {
            [LEDGER, GIT_IGNORE, LOCK].iter().for_each(|name| drop(fs::remove_file(folder.state(name))));
            let _ = fs::remove_dir(state).and_then(|()| fs::remove_dir(folders.root.join(STATE)));
        }
        Ok(removed)
    }

    fn claim(&mut self, file: &str, digest: Digest) -> io::Result<()> {
        self.append_to_ledger(&digest.to_string(), file)
    }

    /// Only `sweep` rewrites the whole ledger, so that a build's work is not quadratic in its units.
    fn append_to_ledger(&mut self, digest: &str, file: &str) -> io::Result<()> {
        let line = format!("{digest} {} {file}", self.owner.name);
        self.ledger.iter_mut().for_each(|ledger| add_line(ledger, &line));
        // The newline comes first, to end any line that a full disk cut short.
        File::options()
            .create(true)
            .append(true)
            .open(self.state(LEDGER))?
            .write_all(format!("\n{line}").as_bytes())
    }

    fn remove_where(&mut self, is_unwanted: impl Fn(&str, &LedgerEntry) -> bool) -> io::Result<Vec<PathBuf>> {
        let (unwanted, kept): (BTreeMap<_, _>, _) =
            std::mem::take(self.ledger()).into_iter().partition(|(file, entry)| is_unwanted(file, entry));
        *self.ledger() = kept;
        let mut removed = Vec::new();
        // In reverse order, a folder comes after its files.
        for (file, owned) in unwanted.into_iter().rev() {
            let path = self.folder.join(&file);
            if self.is_as_written(&file, &owned) {
                self.remove(&file)?;
                removed.push(path);
            } else if path.is_file() {
                // It stays listed, so that its unit can put it back if that returns to the manifest.
                self.ledger().insert(file, owned);
            } else if owned.digests.contains(&Digest::of(&[])) {
                let _ = fs::remove_dir(path);
            }
        }
        Ok(removed)
    }

    /// kernelfan writes no links, so a link is the user's even if its target has our bytes.
    fn is_as_written(&self, file: &str, entry: &LedgerEntry) -> bool {
        let path = self.folder.join(file);
        path.symlink_metadata().is_ok_and(|meta| meta.is_file())
            && File::open(&path)
                .and_then(Digest::of_reader)
                .is_ok_and(|digest| entry.digests.contains(&digest))
    }

    fn remove(&self, file: &str) -> io::Result<()> {
        fs::remove_file(self.folder.join(file))
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        if !path::is_bare_name(file) {
            let _ = fs::remove_dir(self.folder.join(path::parent(file)));
        }
        Ok(())
    }

    fn ledger(&mut self) -> &mut BTreeMap<String, LedgerEntry> {
        let path = self.state(LEDGER);
        self.ledger.get_or_insert_with(|| {
            let mut ledger = BTreeMap::new();
            String::from_utf8_lossy(&fs::read(path).unwrap_or_default())
                .lines()
                .for_each(|line| add_line(&mut ledger, line));
            ledger
        })
    }

    fn write_ledger(&mut self) -> io::Result<()> {
        const KEPT_DIGESTS: usize = 2;
        let mut text = String::new();
        for (file, LedgerEntry { owner, digests }) in self.ledger().iter() {
            let latest = &digests[digests.len().saturating_sub(KEPT_DIGESTS)..];
            text.extend(latest.iter().map(|digest| format!("{digest} {owner} {file}\n")));
        }
        self.replace(&self.state(LEDGER), text.as_bytes(), false).map(drop)
    }

    /// Returns the stamp of the file that it wrote, even if another has taken its place by now.
    fn replace(&self, path: &Path, bytes: &[u8], is_executable: bool) -> io::Result<Stamp> {
        let mut builder = tempfile::Builder::new();
        // Under the lock one temporary name is enough, so leftovers from killed builds do not pile up.
        if self.lock.is_some() {
            let _ = fs::remove_file(self.state(UNFINISHED));
            builder.rand_bytes(0);
        }
        let create = |path: &Path| os::create_new(path, is_executable);
        let made = builder.prefix(UNFINISHED).make_in(self.folder.join(self.state_folder), create);
        let (mut file, unfinished) = made?.into_parts();
        file.write_all(bytes)?;
        // The wall clock is finer than the file clock, so even an edit within this tick gives another stamp.
        file.set_modified(SystemTime::now())?;
        // A program cannot be run while it is open for writing.
        drop(file);
        let written = File::open(&unfinished)?;
        kernelfan_engine::persist(unfinished, path)?;
        Stamp::of_file(&written)
    }

    fn state(&self, name: &str) -> PathBuf {
        self.folder.join(self.state_folder).join(name)
    }
}

/// Opens only a regular file, since opening a pipe would wait for a writer.
fn open_plain(path: &Path) -> Option<(File, Stamp)> {
    let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let stamp = Stamp::of_file(&file).ok()?;
    Some((file, stamp))
}

fn add_line(ledger: &mut BTreeMap<String, LedgerEntry>, line: &str) {
    let [digest, owner, file] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return };
    let stays_inside = Path::new(file).components().all(|step| matches!(step, Component::Normal(_)));
    if digest == REMOVED {
        ledger.remove(file);
    } else if let Some(digest) = Digest::parse(digest).filter(|_| stays_inside) {
        let owned = ledger.entry(file.into()).or_default();
        owned.owner = owner.into();
        owned.digests.retain(|known| *known != digest);
        owned.digests.push(digest);
    }
}
