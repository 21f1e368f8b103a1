//! Checks a package's files against its index.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::path::Path;

use kernelfan_model::AnyError;

use super::checksums::SUMS;
use super::container::each_entry;
use super::index::{INDEX, VERSION};
use super::{File, Index};
use crate::report::read_versioned;
use crate::{Error, Result};

const LARGEST_INDEX: u64 = 1 << 30;

/// What a check of a package found. The package is good if `flaws` is empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The package's index, unless the package cannot be read.
    pub index: Option<Index>,
    /// All that is wrong with it.
    pub flaws: Vec<Flaw>,
    /// The files that a driver loaded. Only [`verify_and_load`](super::verify_and_load) has any.
    pub loaded: Vec<Loaded>,
    /// The files that `verify_and_load` could not try on this machine.
    pub untried: Vec<Untried>,
}

/// One thing that is wrong with a package.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flaw {
    /// The file's name in the package, or the package's own path if all of it is meant.
    pub path: String,
    /// What is wrong.
    pub kind: FlawKind,
}

/// What is wrong with a file. `Display` completes a sentence that starts with its path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlawKind {
    /// The package or its index cannot be read, for this reason.
    Unreadable(String),
    /// Its size or a digest is not what the index says.
    Changed,
    /// The index lists it, and it is not there.
    Missing,
    /// It is there, and the index does not list it.
    Unlisted,
    /// The archive has it twice.
    Duplicate,
    /// It is a link or a device, or its name leads out of the package.
    NotPlain,
    /// `SHA256SUMS` does not agree with the index.
    SumsDisagree,
    /// A driver refused it, in these words.
    DoesNotLoad(String),
}

/// A file that a driver loaded.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Loaded {
    /// Its name in the package.
    pub path: String,
    /// The arch of the GPU that took it.
    pub device: String,
}

/// A file that no driver was asked to load.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Untried {
    /// Its name in the package.
    pub path: String,
    /// Why not.
    pub reason: String,
}

impl Verification {
    /// Whether the files are exactly those that the index lists, whatever a driver says of them.
    pub fn matches_index(&self) -> bool {
        self.flaws.iter().all(|flaw| matches!(flaw.kind, FlawKind::DoesNotLoad(_)))
    }
}

impl fmt::Display for FlawKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(why) => write!(f, "is no whole package: {why}"),
            Self::Changed => f.write_str("was changed"),
            Self::Missing => f.write_str("is missing"),
            Self::Unlisted => f.write_str("is not in the index"),
            Self::Duplicate => f.write_str("is there twice"),
            Self::NotPlain => f.write_str("is not a plain file inside the package"),
            Self::SumsDisagree => f.write_str("and index.json disagree, so one of them was changed"),
            Self::DoesNotLoad(why) => write!(f, "does not load: {why}"),
        }
    }
}

/// Checks the folder or `.tar.zst` at `package` against its index, and unpacks nothing. Damage is not an error, but is
/// listed in the result's `flaws`. It is an error if there is nothing at `package`.
pub fn verify(package: impl AsRef<Path>) -> Result<Verification> {
    let package = package.as_ref();
    if !package.exists() {
        return Err(Error::new(format!("there is no package at {}", package.display())));
    }
    Ok(check(package).unwrap_or_else(|error| {
        let causes = std::iter::successors(Some::<&dyn std::error::Error>(&*error), |error| error.source());
        let kind = FlawKind::Unreadable(causes.last().map(ToString::to_string).unwrap_or_default());
        Verification {
            flaws: vec![Flaw { path: package.display().to_string(), kind }],
            ..Verification::default()
        }
    }))
}

/// Whether replacing this folder loses nothing but a package.
pub(super) fn holds_only_a_package(folder: &Path) -> bool {
    let is_empty = folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    !folder.is_symlink() && (is_empty || folder.is_dir() && has_no_foreign_file(folder))
}

/// Whether this file is empty, or an archive of a package and nothing else.
pub(super) fn is_only_a_packed_package(file: &Path) -> bool {
    let is_empty = file.metadata().is_ok_and(|meta| meta.len() == 0);
    file.is_file() && (is_empty || has_no_foreign_file(file))
}

fn has_no_foreign_file(package: &Path) -> bool {
    let is_foreign =
        |flaw: &Flaw| matches!(flaw.kind, FlawKind::Unlisted | FlawKind::NotPlain | FlawKind::Changed);
    check(package).is_ok_and(|found| !found.flaws.iter().any(is_foreign))
}

fn check(package: &Path) -> Result<Verification, AnyError> {
    let no_index = || format!("it has no {INDEX}");
    if package.is_dir() && !package.join(INDEX).is_file() {
        return Err(no_index().into());
    }
    let (mut found, mut flaws, mut json) = (BTreeMap::new(), Vec::new(), None);
    let mut add_flaw = |path: &str, kind| flaws.push(Flaw { path: path.into(), kind });
    each_entry(package, |name, content| {
        let file = match content {
            None => {
                add_flaw(name, FlawKind::NotPlain);
                return Ok(());
            }
            Some(content) if name == INDEX => {
                let json = json.insert(Vec::new());
                if content.take(LARGEST_INDEX).read_to_end(json)? >= LARGEST_INDEX as usize {
                    return Err("its index is past the limit of 1 GiB".into());
                }
                File::of(name, &json[..])?
            }
            Some(content) => File::of(name, content)?,
        };
        if found.insert(name.to_owned(), file).is_some() {
            add_flaw(name, FlawKind::Duplicate);
        }
        Ok(())
    })?;
    let (json, own) = json.zip(found.remove(INDEX)).ok_or_else(no_index)?;
    let index: Index =
        read_versioned(&json, VERSION).map_err(|error| format!("{INDEX} cannot be read: {error}"))?;
    let sums = File::of(SUMS, index.sums(&own).as_bytes())?;
    let mut expected: Vec<_> = index.files().chain([&sums]).collect();
    expected.sort_by_key(|file| &file.path);
    expected.dedup();
    for file in expected {
        match found.remove(&file.path) {
            Some(found) if found == *file => {}
            Some(_) if file.path == SUMS => add_flaw(SUMS, FlawKind::SumsDisagree),
            Some(_) => add_flaw(&file.path, FlawKind::Changed),
            None => add_flaw(&file.path, FlawKind::Missing),
        }
    }
    found.keys().for_each(|name| add_flaw(name, FlawKind::Unlisted));
    Ok(Verification { index: Some(index), flaws, ..Verification::default() })
}
