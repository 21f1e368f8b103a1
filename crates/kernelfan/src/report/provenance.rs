//! What an output was made from, in a form that another machine can check without a compiler.
//!
//! It has the settings, and the state of every input among the project's files and the header folders that the settings
//! name. It leaves out the compiler and its own headers, since a package's user need not have those.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts::{ARCH, OS};
use std::path::Path;

use kernelfan_compile::{CompileOptions, HostTarget, header_paths};
use kernelfan_engine::os::{SYSTEM, System};
use kernelfan_engine::{Digest, Input, Key, PathState, os, path};
use serde::{Deserialize, Serialize};

use super::{Folders, Report, Unit};
use crate::plan::{PlannedBundle, PlannedStep, PlannedUnit};
use crate::{Emit, Manifest};

pub(crate) const ABSENT: &str = "absent";
pub(crate) const FILE: &str = "file";
pub(crate) const FOLDER: &str = "folder";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Provenance {
    /// A digest for each kind of setting, keyed by the name that a refusal's message uses for it.
    pub(crate) settings: BTreeMap<String, String>,
    /// For each path as [`Places`] names it: the digest of its content, [`ABSENT`], [`FILE`] or [`FOLDER`].
    pub(crate) files: BTreeMap<String, String>,
    /// The outputs that it applies to, relative to the out-dir.
    pub(crate) outputs: BTreeSet<String>,
}

impl Provenance {
    /// Those of all outputs whose inputs are known.
    pub(super) fn all_of(report: &Report) -> Vec<Self> {
        Self::merged(report.units.iter().filter_map(|unit| Self::of(unit, report.common_inputs.as_ref()?)))
    }

    /// Joins those that differ only in their outputs, as most of one kernel do. The order of `all` does not matter.
    pub(crate) fn merged(all: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut merged = BTreeMap::<_, BTreeSet<_>>::new();
        all.for_each(|one| merged.entry((one.settings, one.files)).or_default().extend(one.outputs));
        merged.into_iter().map(|((settings, files), outputs)| Self { settings, files, outputs }).collect()
    }

    fn of(unit: &Unit, common: &CommonInputs) -> Option<Self> {
        let compiled = unit.compiled.as_ref()?;
        if compiled.digest.is_none() || compiled.uncacheable.is_some() || unit.inputs.is_none() {
            return None;
        }
        let places = Places::of(&unit.planned, &unit.folders);
        let mut files = common.files.clone();
        for input in unit.all_inputs().filter(|input| input.is_file()) {
            // Two sets of inputs may have the same path, and then the one with its content is the more informative.
            if let Some(name) = places.name(&input.path).filter(|name| !common.is_generated(name))
                && (input.file_digest().is_some() || !files.contains_key(&name))
            {
                files.insert(name, state(input)?);
            }
        }
        let settings = settings(&unit.planned, &places, common);
        Some(Self { settings, files, outputs: [unit.planned.file.to_string()].into() })
    }
}

/// What all outputs of a build depend on. A generated file is represented by its step's command and inputs, so that a
/// package's user need not run the step.
#[derive(Clone, Debug)]
pub(crate) struct CommonInputs {
    /// Those that are passed on to a toolchain.
    variables: Vec<String>,
    /// A digest of each step, without the content of its inputs.
    steps: Vec<String>,
    generated: BTreeSet<String>,
    /// The digests of the steps' inputs.
    files: BTreeMap<String, String>,
}

impl CommonInputs {
    /// Without the content of any file.
    pub(crate) fn new<'a>(manifest: &Manifest, steps: impl Iterator<Item = &'a PlannedStep> + Clone) -> Self {
        let assigned = |name: &String| Some(format!("{name}={}", std::env::var_os(name)?.display()));
        let digest = |step: &PlannedStep| {
            let key = Key::new("step").list(&step.command).list(&step.outputs).list(data_of(step));
            key.list(step.env.iter().filter_map(assigned)).finish().to_string()
        };
        Self {
            variables: manifest.toolchains.iter().flat_map(|entry| &entry.env).filter_map(assigned).collect(),
            steps: steps.clone().map(digest).collect(),
            generated: steps.flat_map(|step| step.outputs.iter().cloned()).collect(),
            files: BTreeMap::new(),
        }
    }

    pub(crate) fn with_files<'a>(
        mut self,
        steps: impl Iterator<Item = &'a PlannedStep>,
        digest_of: impl Fn(&PlannedStep, &str) -> Option<Digest>,
    ) -> Option<Self> {
        for step in steps {
            for name in data_of(step).filter(|name| !self.generated.contains(*name)) {
                self.files.insert(name.clone(), digest_of(step, name)?.to_string());
            }
        }
        Some(self)
    }

    /// `name` is spelled as a compiler reached it, which may be through `..`.
    fn is_generated(&self, name: &str) -> bool {
        let mut steps = Vec::new();
        for step in path::steps(name) {
            match (step, steps.last()) {
                ("..", Some(&last)) if last != ".." => drop(steps.pop()),
                _ => steps.push(step),
            }
        }
        self.generated.contains(&steps.join("/"))
    }
}

/// A step's inputs, without the installed programs among them.
fn data_of(step: &PlannedStep) -> impl Iterator<Item = &String> {
    let is_program = |name: &str| os::is_executable(name);
    step.inputs.iter().filter(move |name| !(path::is_absolute(name) && is_program(name)))
}

/// What a bundle was made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BundleRecipe {
    pub(crate) settings: String,
    /// Their files, from the out-dir.
    pub(crate) members: BTreeSet<String>,
}

impl BundleRecipe {
    pub(crate) fn of(bundle: &PlannedBundle) -> Self {
        let PlannedBundle { name: _, format: _, file: _, is_compressed, cudart, members } = bundle;
        Self {
            settings: format!("compress={is_compressed} cudart={cudart:?}").to_lowercase(),
            members: members.iter().map(|member| member.file.to_string()).collect(),
        }
    }
}

/// How [`Provenance::files`] spells what was found.
pub(crate) fn state(input: &Input) -> Option<String> {
    match input.state {
        PathState::Absent => Some(ABSENT.into()),
        PathState::Exists => Some(FILE.into()),
        PathState::Folder => Some(FOLDER.into()),
        PathState::Content(digest) => Some(digest.to_string()),
        PathState::Unreadable => None,
    }
}

/// The value of [`Provenance::settings`] for a unit.
pub(crate) fn settings(
    unit: &PlannedUnit,
    places: &Places,
    common: &CommonInputs,
) -> BTreeMap<String, String> {
    // No `..` here: a new option must either be added below, or be known not to change the code.
    let CompileOptions {
        language,
        emit,
        is_linked: _,
        // Code that was linked from parts is never packaged.
        incremental: _,
        has_cxx: _,
        specialize: _,
        include,
        flags,
        std,
        opt_level,
        debug,
        strip_unused,
        code_object_version,
        toolchain,
        has_own_arch_list,
        shares_ptx,
        host_target,
    } = &*unit.settings.options;
    let named =
        |paths: &[String]| paths.iter().map(|path| places.name(path).unwrap_or(path.clone())).collect();
    let mut defines = unit.settings.defines.to_vec();
    defines.sort();
    let host = match HostTarget::of(&unit.settings.options) {
        _ if *emit == Emit::Device => String::new(),
        Ok(Some(target)) => target.processor.into(),
        // A bare processor means Linux.
        Ok(None) if SYSTEM == System::Linux => ARCH.into(),
        Ok(None) => format!("{ARCH} {OS}"),
        Err(_) => host_target.clone().unwrap_or_default(),
    };
    let rest = (
        emit,
        std,
        opt_level,
        debug,
        strip_unused,
        code_object_version,
        toolchain,
        has_own_arch_list,
        shares_ptx,
    );
    let lists: [(&str, Vec<String>); 8] = [
        ("sources", named(&unit.kernel.sources)),
        ("defines", defines),
        ("flags", flags.iter().map(|flag| places.named_in(flag)).collect()),
        ("header folders", named(include)),
        ("host machine", vec![host]),
        ("variables for the toolchain", common.variables.clone()),
        ("[[generate]] steps", common.steps.clone()),
        ("settings", vec![language.name().into(), format!("{rest:?}")]),
    ];
    let digest = |list: Vec<String>| Key::new("setting").list(list).finish().to_string();
    lists.into_iter().map(|(subject, list)| (subject.into(), digest(list))).collect()
}

/// The folders of a unit that lie elsewhere on another machine, each with a name that is the same on all.
pub(crate) struct Places(Vec<(String, String)>);

impl Places {
    pub(crate) fn of(unit: &PlannedUnit, folders: &Folders) -> Self {
        let options = &unit.settings.options;
        let sources = unit.kernel.sources.iter().map(|source| path::parent(source).to_owned());
        let out_dir = folders.root.join(&folders.out_dir);
        let outside = sources
            .chain(options.include.iter().cloned())
            .chain(header_paths(&options.flags))
            .filter(|folder| {
                let is_inside = |known: &Path| Path::new(folder).starts_with(known);
                path::is_absolute(folder) && !is_inside(&out_dir) && !is_inside(&folders.root)
            });
        let mut places = vec![(".".to_owned(), folders.root.to_string_lossy().into_owned())];
        places.extend((out_dir != folders.root).then(|| ("<out-dir>".into(), folders.out_dir.clone())));
        places
            .extend(outside.enumerate().map(|(number, folder)| (format!("<folder {}>", number + 1), folder)));
        Self(places)
    }

    /// `None` for a path of the system or a toolchain.
    fn name(&self, path: &str) -> Option<String> {
        let inside = |(name, folder): &(String, String)| {
            Some((name.clone(), Path::new(path).strip_prefix(folder).ok().map(path::spell)?))
        };
        match self.0.iter().filter_map(inside).min_by_key(|(_, rest)| rest.len()) {
            Some((name, rest)) if rest.is_empty() => Some(name),
            Some((name, rest)) => Some(path::join(&name, &rest)),
            None => (!path::is_absolute(path)).then(|| path.into()),
        }
    }

    fn named_in(&self, flag: &str) -> String {
        let absolute = self.0.iter().rev().filter(|(_, folder)| path::is_absolute(folder));
        absolute.fold(flag.into(), |flag, (name, folder)| flag.replace(folder, name))
    }

    /// The path on this machine that has this name.
    pub(crate) fn path(&self, name: &str) -> String {
        let inside = |(known, folder): &(String, String)| {
            Some(format!("{folder}{}", name.strip_prefix(known)?)).filter(|_| known != ".")
        };
        self.0.iter().find_map(inside).unwrap_or(name.into())
    }
}
