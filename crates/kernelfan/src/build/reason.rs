//! Decides whether a compile is up to date, and if not, says why.

use std::fmt;

use kernelfan_compile::Compile;
use kernelfan_engine::{Change, Entry, Files, Uncacheable};

use super::snapshot::{SavedCompile, SnapshotHeader};

#[derive(Clone, Debug)]
pub(super) enum Reason {
    New,
    Input(Change),
    /// The words that are gone, and those that are new.
    Command(Vec<String>, Vec<String>),
    Toolchain,
    /// The last result could not be kept, for this reason.
    Uncacheable(Uncacheable),
    OutputMissing,
    OutputEdited,
    Asked(&'static str),
}

impl Reason {
    /// Why an earlier result is not valid for this compile, whether or not its key is the same.
    /// Outputs are not checked.
    pub(super) fn against(
        earlier: &Entry<SavedCompile>,
        is_same_key: bool,
        compile: &Compile,
        header: &SnapshotHeader,
        files: &Files,
    ) -> Option<Self> {
        let saved = &earlier.value;
        if let Some(change) = files.first_change(&earlier.inputs) {
            return Some(Self::Input(change));
        }
        if is_same_key {
            return saved.compiled.uncacheable.clone().map(Self::Uncacheable);
        }
        let words = |outline: &[String], sources: &[String], defines: &[String]| -> Vec<String> {
            outline
                .iter()
                .chain(sources)
                .cloned()
                .chain(defines.iter().map(|define| format!("-D{define}")))
                .collect()
        };
        let before =
            words(header.plans.get(&saved.plan).map_or(&[], Vec::as_slice), &saved.sources, &saved.defines);
        let now = words(&compile.plan.outline(), &compile.sources, &compile.defines);
        let only_in = |these: &[String], those: &[String]| {
            these.iter().filter(|word| !those.contains(word)).cloned().collect()
        };
        if before != now {
            return Some(Self::Command(only_in(&before, &now), only_in(&now, &before)));
        }
        let was_tool = |path: &str| {
            earlier.inputs.first().is_some_and(|tools| tools.iter().any(|tool| *tool.path == *path))
        };
        let new_tool = compile.plan.tools.iter().find(|tool| !was_tool(&tool.path));
        Some(new_tool.map_or(Self::Toolchain, |tool| Self::Input(Change::Appeared(tool.path.clone()))))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::New => f.write_str("it was not built here before"),
            Self::Input(change) => change.fmt(f),
            Self::Command(gone, new) => match (gone.join(" ").as_str(), new.join(" ").as_str()) {
                ("", "") => f.write_str("the command changed: its arguments are in another order"),
                ("", new) => write!(f, "the command changed: {new} was added"),
                (gone, "") => write!(f, "the command changed: {gone} was removed"),
                (gone, new) => write!(f, "the command changed: {gone} became {new}"),
            },
            Self::Toolchain => f.write_str("the toolchain's files or header folders changed"),
            Self::Uncacheable(why) => write!(f, "its last result was not kept: {why}"),
            Self::OutputMissing => f.write_str("its output is missing"),
            Self::OutputEdited => f.write_str("its output was changed"),
            Self::Asked(flag) => write!(f, "{flag} was given"),
        }
    }
}
