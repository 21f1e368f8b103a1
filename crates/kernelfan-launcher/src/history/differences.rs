//! What differs between a call and an earlier one: options, variables, tools, files, and declarations in those.

use std::fmt;

use kernelfan_engine::{Address, Blob, Cache, Change, Digest, Files, Input, Inputs};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::StepTrace;
use crate::call::Invocation;
use crate::notes::CallInputs;

/// The files with these in their paths are installed, not edited, and there are many of them.
const INSTALLED: [&str; 2] = ["/site-packages/", "/dist-packages/"];
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/", "/opt/"];
const LARGEST_KEPT_FILE: u64 = 4 << 20;
const MOST_OF_A_KIND: usize = 8;

/// What a call was given besides files, and what its steps were.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Circumstances {
    options: Vec<String>,
    /// A value may be a secret.
    variables: Vec<(String, Digest)>,
    pub steps: Vec<StepTrace>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Difference {
    OptionAdded(String),
    OptionRemoved(String),
    OptionsReordered,
    Variable(String),
    /// A program, a library, or a file that an option names.
    Tool(String),
    /// The declarations are known if the cache still has the file's earlier text.
    Edit {
        path: String,
        declarations: Option<Vec<String>>,
    },
    NowRead(String),
    NoLongerRead(String),
    Other(String),
    /// This many more of the kind before.
    More(usize),
}

impl Circumstances {
    pub(crate) fn of(call: &Invocation, processor: Option<&str>, steps: Vec<StepTrace>) -> Self {
        let processor = processor.map(|text| ("this machine's processor".to_owned(), text.to_owned()));
        let variables = call.variables.iter().cloned().chain(Invocation::locale()).chain(processor);
        let options = call.settings().map(ToString::to_string);
        Self {
            options: options.chain([call.source.clone()]).collect(),
            variables: variables.map(|(name, value)| (name, Digest::of(value.as_bytes()))).collect(),
            steps,
        }
    }
}

/// Whether it is a file that the user might edit.
pub(crate) fn is_users(input: &Input) -> bool {
    input.file_digest().is_some()
        && !SYSTEM_FOLDERS.iter().any(|folder| input.path.starts_with(folder))
        && !INSTALLED.iter().any(|part| input.path.contains(part))
}

/// Keeps the text of each such file in this machine's cache, so that the next compile can say what changed in it.
pub(crate) fn keep_users_files<'a>(inputs: impl Iterator<Item = &'a Input>, files: &Files, cache: &Cache) {
    for input in inputs.filter(|input| is_users(input) && files.size(&input.path) <= LARGEST_KEPT_FILE) {
        if let Some(digest) = input.file_digest().filter(|digest| !cache.touch(*digest))
            && let Ok(text) = std::fs::read(&*input.path).map(Blob::new)
            && text.digest() == digest
        {
            cache.put(Address::Object(digest), text.bytes());
        }
    }
}

pub(crate) fn differences(
    before: (&Circumstances, &CallInputs),
    now: (&Circumstances, &CallInputs),
    cache: &Cache,
) -> Vec<Difference> {
    let only_in = |one: &Circumstances, other: &Circumstances| -> Vec<String> {
        one.options.iter().filter(|option| !other.options.contains(option)).cloned().collect()
    };
    let (added, removed) = (only_in(now.0, before.0), only_in(before.0, now.0));
    let is_reordered = added.is_empty() && removed.is_empty() && before.0.options != now.0.options;
    let variables = [(before.0, now.0), (now.0, before.0)].into_iter().flat_map(|(one, other)| {
        one.variables
            .iter()
            .filter(|variable| !other.variables.contains(variable))
            .map(|(name, _)| name.clone())
    });
    let mut kinds = vec![
        added.into_iter().map(Difference::OptionAdded).collect::<Vec<_>>(),
        removed.into_iter().map(Difference::OptionRemoved).collect(),
        is_reordered.then_some(Difference::OptionsReordered).into_iter().collect(),
        std::collections::BTreeSet::from_iter(variables).into_iter().map(Difference::Variable).collect(),
    ];
    let (old_tools, old_files, new_files) =
        (by_path(&before.1.tools), by_path(&before.1.files), by_path(&now.1.files));
    let tools = sorted(&by_path(&now.1.tools)).into_iter();
    // A file that an option forces into the source is among the headers too.
    let tools =
        tools.filter(|tool| old_tools.get(&*tool.path) != Some(tool) && !new_files.contains_key(&*tool.path));
    kinds.push(tools.map(|tool| Difference::Tool(tool.path.to_string())).collect());

    let change = |input: &Input| {
        let old = old_files.get(&*input.path)?;
        Some(match old.file_digest().zip(input.file_digest()) {
            Some((old, new)) if old != new => {
                let texts = Blob::stored(cache, old).zip(Blob::stored(cache, new));
                let declarations =
                    texts.map(|(old, new)| kernelfan_reach::changed_declarations(old.bytes(), new.bytes()));
                Difference::Edit { path: input.path.to_string(), declarations }
            }
            // A file that is read in only one of the compiles is listed below.
            None if old.file_digest().or(input.file_digest()).is_some() => return None,
            _ => Difference::Other(Change::between(old, input.state)?.to_string()),
        })
    };
    kinds.push(sorted(&new_files).into_iter().filter_map(change).collect());
    for (one, other, difference) in [
        (&new_files, &old_files, Difference::NowRead as fn(String) -> Difference),
        (&old_files, &new_files, Difference::NoLongerRead),
    ] {
        let is_unread = |input: &&Input| {
            input.file_digest().is_some()
                && other.get(&*input.path).is_none_or(|other| other.file_digest().is_none())
        };
        kinds.push(
            sorted(one)
                .into_iter()
                .filter(is_unread)
                .map(|input| difference(input.path.to_string()))
                .collect(),
        );
    }
    let abridged = |kind: Vec<Difference>| {
        let more = kind.len().checked_sub(MOST_OF_A_KIND).filter(|more| *more > 0).map(Difference::More);
        kind.into_iter().take(MOST_OF_A_KIND).chain(more)
    };
    kinds.into_iter().flat_map(abridged).collect()
}

/// One step may read a file that another only looks for, and the content is what counts then.
fn by_path(sets: &[Inputs]) -> FxHashMap<&str, &Input> {
    let mut inputs: Vec<_> = sets.iter().flat_map(|set| set.iter()).collect();
    inputs.sort_by_key(|input| input.file_digest().is_some());
    inputs.into_iter().map(|input| (&*input.path, input)).collect()
}

/// The user's own files come first.
fn sorted<'a>(inputs: &FxHashMap<&str, &'a Input>) -> Vec<&'a Input> {
    let mut list: Vec<_> = inputs.values().copied().collect();
    list.sort_by_cached_key(|input| (!is_users(input), input.path.clone()));
    list
}

impl Difference {
    pub(super) fn is_of_files(&self) -> bool {
        matches!(self, Self::Edit { .. } | Self::NowRead(_) | Self::NoLongerRead(_) | Self::Other(_))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OptionAdded(option) => write!(f, "the command now has {option}"),
            Self::OptionRemoved(option) => write!(f, "the command no longer has {option}"),
            Self::OptionsReordered => f.write_str("the command has its options in another order"),
            Self::Variable(name) => write!(f, "{name} changed"),
            Self::Tool(path) => write!(f, "the tool {path} changed"),
            Self::Edit { path, declarations: None } => write!(f, "{path} changed"),
            Self::Edit { path, declarations: Some(names) } => match names
                .split_at(names.len().min(MOST_OF_A_KIND))
            {
                ([], _) => write!(f, "{path} changed only in comments, spacing or order"),
                (named, []) => write!(f, "{path} changed in {}", named.join(", ")),
                (named, rest) => write!(f, "{path} changed in {} and {} more", named.join(", "), rest.len()),
            },
            Self::NowRead(path) => write!(f, "it now reads {path}"),
            Self::NoLongerRead(path) => write!(f, "it no longer reads {path}"),
            Self::Other(text) => f.write_str(text),
            Self::More(count) => write!(f, "and {count} more"),
        }
    }
}
