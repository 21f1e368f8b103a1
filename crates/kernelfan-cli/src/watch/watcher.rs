//! Notices that a build is out of date. File events only trigger a check; the build's `WatchedInputs` decide.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use kernelfan::internal::WatchedInputs;
use notify::event::{CreateKind, ModifyKind};
use notify::{Config, ErrorKind, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::{Control, Notice, View};

/// The time between checks when polling, and while a build is still adding watched inputs.
const TICK: Duration = Duration::from_millis(250);
/// One save causes several events. It counts as finished after this long without one, or at the
/// latest after `LONGEST_SAVE`.
const QUIET: Duration = Duration::from_millis(8);
const LONGEST_SAVE: Duration = Duration::from_millis(100);
/// Outputs are polled, because their folders are many and every build floods them with events. The pause between checks
/// is this many times as long as the last check took, and at least a second.
const OUTPUT_PAUSE_FACTOR: u32 = 100;
const SHORTEST_OUTPUT_PAUSE: Duration = Duration::from_secs(1);
const MOST_LINKS: usize = 40;

enum Message {
    Follow(WatchedInputs),
    Complete,
    Files(notify::Result<notify::Event>),
}

pub(super) struct Watcher(mpsc::Sender<Message>);

impl Watcher {
    pub(super) fn new(polls: bool, control: Control, view: Arc<dyn View>) -> Self {
        let (sender, messages) = mpsc::channel();
        let events = sender.clone();
        let mut thread = WatcherThread {
            control,
            view,
            notifier: None,
            watched_inputs: None,
            is_growing: false,
            paths: WatchedPaths::default(),
        };
        if !polls {
            let forward = move |event| drop(events.send(Message::Files(event)));
            match RecommendedWatcher::new(forward, Config::default().with_event_kinds(EventKindMask::CORE)) {
                Ok(notifier) => thread.notifier = Some(notifier),
                Err(error) => thread.fall_back_to_polling(&error),
            }
        }
        std::thread::spawn(move || thread.run(&messages));
        Self(sender)
    }

    /// Asks for one rebuild as soon as any of these inputs has changed.
    pub(super) fn follow(&self, watched_inputs: &WatchedInputs) {
        let _ = self.0.send(Message::Follow(watched_inputs.clone()));
    }

    /// Says that the build has ended, so its watched inputs will not grow any more.
    pub(super) fn complete(&self) {
        let _ = self.0.send(Message::Complete);
    }
}

struct WatcherThread {
    control: Control,
    view: Arc<dyn View>,
    /// The source of file events. There is none when polling.
    notifier: Option<RecommendedWatcher>,
    /// These are dropped once they have changed, so that one change asks for one rebuild.
    watched_inputs: Option<WatchedInputs>,
    is_growing: bool,
    paths: WatchedPaths,
}

impl WatcherThread {
    fn run(mut self, messages: &mpsc::Receiver<Message>) {
        // The times of the first and the last of the events that have not been handled yet.
        let mut unseen: Option<(Instant, Instant)> = None;
        let (mut needs_watches, mut looked) = (false, Instant::now());
        let mut outputs_due = Instant::now();
        loop {
            if outputs_due <= Instant::now() && unseen.is_none() {
                outputs_due = Instant::now() + self.look_at_outputs();
            }
            let is_ticking = self.watched_inputs.is_some() && (self.is_growing || self.notifier.is_none());
            let due = unseen.map(|(first, last)| (last + QUIET).min(first + LONGEST_SAVE));
            let message = match due.or(is_ticking.then_some(looked + TICK)) {
                Some(due) => due
                    .checked_duration_since(Instant::now())
                    .and_then(|wait| messages.recv_timeout(wait).ok()),
                None => match messages.recv_timeout(outputs_due.saturating_duration_since(Instant::now())) {
                    Ok(message) => Some(message),
                    Err(mpsc::RecvTimeoutError::Timeout) => continue,
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                },
            };
            match message {
                Some(Message::Follow(watched_inputs)) => {
                    (self.watched_inputs, self.is_growing, looked) =
                        (Some(watched_inputs), true, Instant::now());
                }
                Some(Message::Complete) => {
                    self.is_growing = false;
                    self.look(true);
                }
                Some(Message::Files(Ok(event))) if !self.paths.are_affected_by(&event) => {}
                Some(Message::Files(event)) => {
                    needs_watches |= !event.is_ok_and(|event| leaves_folders_alone(event.kind));
                    unseen = Some((unseen.map_or_else(Instant::now, |(first, _)| first), Instant::now()));
                }
                None => {
                    self.look(std::mem::take(&mut needs_watches) || self.is_growing);
                    (unseen, looked) = (None, Instant::now());
                }
            }
        }
    }

    /// Asks for a rebuild if the watched inputs have changed. It checks again after adding watches, because a change
    /// made just before a folder was watched sends no event.
    fn look(&mut self, needs_watches: bool) {
        let Some(watched_inputs) = self.watched_inputs.clone() else { return };
        let mut has_changed = watched_inputs.has_changed();
        while !has_changed && needs_watches && self.notifier.is_some() {
            let has_grown = self.watch(WatchedPaths::of(&watched_inputs));
            has_changed = watched_inputs.has_changed();
            if !has_grown {
                break;
            }
        }
        if has_changed {
            self.watched_inputs = None;
            self.control.rebuild();
        }
    }

    /// Asks for lost outputs to be restored, and returns how long to wait before the next check.
    fn look_at_outputs(&mut self) -> Duration {
        let began = Instant::now();
        let Some(watched_inputs) =
            self.watched_inputs.take_if(|watched_inputs| watched_inputs.has_lost_output())
        else {
            return SHORTEST_OUTPUT_PAUSE.max(began.elapsed() * OUTPUT_PAUSE_FACTOR);
        };
        // An `rm -r` of the out-dir would fail if files came back before it was done.
        std::thread::sleep(TICK);
        if watched_inputs.has_changed() {
            self.control.rebuild()
        } else {
            self.control.restore()
        }
        SHORTEST_OUTPUT_PAUSE
    }

    /// Watches these paths, and says whether any folder is new. Known folders are watched afresh too, because one
    /// may have been replaced by another of the same name.
    fn watch(&mut self, paths: WatchedPaths) -> bool {
        let Some(notifier) = &mut self.notifier else { return false };
        let before = std::mem::replace(&mut self.paths, paths).watched;
        before.difference(&self.paths.watched).for_each(|folder| drop(notifier.unwatch(folder)));
        let faults = self
            .paths
            .watched
            .iter()
            .filter_map(|folder| notifier.watch(folder, RecursiveMode::NonRecursive).err());
        if let Some(error) = { faults }.find(|error| matches!(error.kind, ErrorKind::MaxFilesWatch)) {
            self.fall_back_to_polling(&error);
        }
        !self.paths.watched.is_subset(&before)
    }

    fn fall_back_to_polling(&mut self, error: &notify::Error) {
        self.notifier = None;
        let why = notify::Error::to_string(error);
        let why = why.split(" about ").next().unwrap_or_default().trim_end_matches('.');
        self.view.show(Notice::Note(&format!(
            "polling, because file events are not available: {why}; see `sysctl fs.inotify`"
        )));
    }
}

fn leaves_folders_alone(kind: EventKind) -> bool {
    matches!(kind, EventKind::Modify(ModifyKind::Data(_)) | EventKind::Create(CreateKind::File))
}

/// An `#include` may spell a path in another letter case than an event does.
fn key(path: &Path) -> String {
    kernelfan_engine::path::folded(&path.to_string_lossy()).into_owned()
}

/// The watched inputs as file events name them, with every symbolic link resolved.
#[derive(Default)]
struct WatchedPaths {
    /// Every folder entry that one of the paths passes through.
    entries: HashSet<String>,
    /// Folders in which every entry counts.
    listed: HashSet<String>,
    watched: BTreeSet<PathBuf>,
}

impl WatchedPaths {
    fn of(watched_inputs: &WatchedInputs) -> Self {
        let mut paths = Self::default();
        let mut known = std::collections::HashMap::new();
        for path in watched_inputs.paths() {
            // Most paths share their folder with others.
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { continue };
            let real =
                known.entry(folder.to_owned()).or_insert_with(|| paths.trace(PathBuf::new(), folder, &mut 0));
            real.clone().and_then(|real| paths.trace(real, name.as_ref(), &mut 0));
        }
        for folder in watched_inputs.folders() {
            if let Some(real) = paths.trace(PathBuf::new(), &folder, &mut 0).filter(|real| real.is_dir()) {
                paths.watched.insert(real.clone());
                paths.listed.insert(key(&real));
            }
        }
        paths
    }

    /// Follows `path` from the real folder `at`, and returns the real path if it exists.
    fn trace(&mut self, mut at: PathBuf, path: &Path, links: &mut usize) -> Option<PathBuf> {
        for step in path.components() {
            match step {
                std::path::Component::Normal(name) => {
                    let entry = at.join(name);
                    self.watched.insert(at.clone());
                    self.entries.insert(key(&entry));
                    if !entry.symlink_metadata().ok()?.is_symlink() {
                        at = entry;
                    } else if *links < MOST_LINKS {
                        *links += 1;
                        at = self.trace(at, &entry.read_link().ok()?, links)?;
                    } else {
                        return None;
                    }
                }
                std::path::Component::ParentDir => drop(at.pop()),
                std::path::Component::CurDir => {}
                root => at.push(root),
            }
        }
        Some(at)
    }

    fn are_affected_by(&self, event: &notify::Event) -> bool {
        let is_listed = |path: &Path| path.parent().is_some_and(|folder| self.listed.contains(&key(folder)));
        let is_about_names = !matches!(event.kind, EventKind::Modify(ModifyKind::Data(_)));
        event.need_rescan()
            || event
                .paths
                .iter()
                .any(|path| self.entries.contains(&key(path)) || is_about_names && is_listed(path))
    }
}
