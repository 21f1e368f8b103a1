//! One input for all the places on a search path where a header was looked for and not found.
//!
//! With 3,000 headers and 200 folders there are 300,000 such places, too many to store or to `stat`. So each folder is
//! listed instead. The input names the folders, and says of each name how many of them were searched for it. Its content
//! is which of those do have the name.

use std::path::Path;

use kernelfan_cache::{Digest, Key};
use rustc_hash::FxHashMap;

use crate::{Input, PathState};

pub(crate) const PREFIX: &str = "<names not found>\0";
/// To list a larger folder would take longer than to ask it for each name.
const MOST_ENTRIES: usize = 4096;

/// A folder's names, sorted and in lower case, since its file system may ignore case. `None` if they are not known.
type Listing = Option<Vec<String>>;

pub(crate) struct AbsentNames {
    folders: Vec<String>,
    listings: Vec<Listing>,
    /// For the first component of each header's name, the number of folders that were searched for it.
    searched: FxHashMap<String, usize>,
}

impl AbsentNames {
    pub(crate) fn new(root: &Path, folders: Vec<String>) -> Self {
        let listings = folders.iter().map(|folder| list(&root.join(folder))).collect();
        Self { folders, listings, searched: FxHashMap::default() }
    }

    /// Whether the folder at `position` surely lacks the header `name`. The input then covers that.
    pub(crate) fn rules_out(&mut self, position: usize, name: &str) -> bool {
        let first = name.split(std::path::is_separator).next().unwrap_or_default().to_ascii_lowercase();
        let is_plain = first.is_ascii() && !matches!(&*first, "" | "." | "..") && !first.contains('\0');
        let is_absent = is_plain
            && self.listings[position].as_ref().is_some_and(|names| names.binary_search(&first).is_err());
        if is_absent {
            let searched = self.searched.entry(first).or_default();
            *searched = (position + 1).max(*searched);
        }
        is_absent
    }

    pub(crate) fn into_input(self) -> Input {
        let mut names: Vec<_> = self.searched.iter().map(|(name, count)| format!("{count} {name}")).collect();
        names.sort_unstable();
        let path =
            format!("{PREFIX}{}\0{}\0{}", self.folders.len(), self.folders.join("\0"), names.join("\0"));
        let state = PathState::Content(digest(&self.listings, &|name| self.searched.get(name).copied()));
        Input { path: path.as_str().into(), state }
    }

    /// The content that the input has now. `subject` is its path without the [`PREFIX`].
    pub(crate) fn present_digest(root: &Path, subject: &str) -> Option<Digest> {
        let mut parts = subject.split('\0');
        let count = parts.next()?.parse().ok()?;
        let listings: Vec<_> = parts.by_ref().take(count).map(|folder| list(&root.join(folder))).collect();
        let searched: FxHashMap<_, _> =
            parts.filter_map(|part| part.split_once(' ')).map(|(count, name)| (name, count)).collect();
        Some(digest(&listings, &|name| searched.get(name)?.parse().ok()))
    }
}

fn digest(listings: &[Listing], searched: &dyn Fn(&str) -> Option<usize>) -> Digest {
    let mut key = Key::new("absent names");
    for (position, listing) in listings.iter().enumerate() {
        let present = listing.iter().flatten().filter(|name| searched(name) > Some(position));
        key = key.part([u8::from(listing.is_some())]).list(present);
    }
    key.finish()
}

fn list(folder: &Path) -> Listing {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Some(Vec::new()),
        entries => entries.ok()?,
    };
    let mut names = Vec::new();
    for entry in entries.take(MOST_ENTRIES) {
        let mut name = entry.ok()?.file_name().into_string().unwrap_or_default();
        name.make_ascii_lowercase();
        names.push(name);
    }
    names.sort_unstable();
    (names.len() < MOST_ENTRIES).then_some(names)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Folder;

    #[test]
    fn only_a_name_that_appears_where_it_was_searched_for_changes_the_input() {
        let changes = |path: &str| {
            let folder = Folder::new(&[("one/other.h", ""), ("found/sys/v.h", "")]);
            let mut names =
                AbsentNames::new(&folder.path(""), ["one", "new", "found", "last"].map(Into::into).into());
            assert_eq!([0, 1, 2].map(|position| names.rules_out(position, "sys/v.h")), [true, true, false]);
            assert!(!names.rules_out(0, "../found/sys/v.h") && !names.rules_out(0, "Other.h"));
            let input = names.into_input();
            folder.write(path, "");
            folder.files().now(&input) != input
        };
        let paths = ["one/sys/v.h", "new/SYS/v.h", "last/sys/v.h", "one/w.h", "new/v.h"];
        assert_eq!(paths.map(changes), [true, true, false, false, false]);
    }
}
