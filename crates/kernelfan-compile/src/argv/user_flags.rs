//! Finds what the user's own flags add to a plan's inputs, and whether they keep its results from being stored.
//! The same rules hold for every plan.

use std::io::Read;
use std::sync::Arc;

use kernelfan_engine::{Inputs, Key, Probe, Uncacheable};
use kernelfan_model::{Cause, Problem};
use serde::{Deserialize, Serialize};

use super::flags::{ExpandedFlags, is_for_one_pass};
use super::words::Word;
use crate::graph::{LINK_DEPFILE, in_scratch};
use crate::{CompileOptions, CompilePlan, PlanRequest, SourcePositions, Toolchains};

/// Options that start like this make a compiler read files that it does not list.
const UNKNOWABLE: [&str; 20] = [
    "-fplugin",
    "-fpass-plugin",
    "-load",
    "--load",
    "-plugin=",
    "--plugin=",
    "-fmodule",
    "-fcxx-modules",
    "-fimplicit-module",
    "-fprebuilt-module",
    "-ivfsoverlay",
    "-vfsoverlay",
    "--vfsoverlay",
    "-include-pch",
    "-finput-charset",
    "-fms-compatibility",
    "-remap",
    "-traditional",
    "-iframework",
    "-I-",
];
/// The same, for the options whose effect only clang's driver reveals when asked.
const UNKNOWABLE_FOR_GCC: [&str; 9] = [
    "-B",
    "--prefix",
    "-specs",
    "--specs",
    "-wrapper",
    "-fuse-ld",
    "-fprofile-use",
    "-fauto-profile",
    "-fbranch-probabilities",
];
/// The options that ask for a depfile and take a value, and those that take none.
const DEPFILE_VALUES: [&str; 5] = ["-MF", "-MT", "-MQ", "--dependency-output", "--dependency-target-name"];
const DEPFILE_SWITCHES: [&str; 7] = [
    "-MD",
    "-MMD",
    "-MP",
    "--write-dependencies",
    "--write-user-dependencies",
    "--generate-dependencies-with-compile",
    "--generate-nonsystem-dependencies-with-compile",
];

/// What some flags lead to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FlagInputs {
    /// Files, and places where there is none.
    paths: Vec<String>,
    /// Why there may be more, with any compiler and with GCC.
    uncacheable: Option<Uncacheable>,
    uncacheable_with_gcc: Option<Uncacheable>,
    /// They change what the compiler writes to its depfile.
    alters_depfile: bool,
    /// They give the linker files, which may name further ones.
    has_link_inputs: bool,
    positions: SourcePositions,
    pub(crate) is_for_one_pass: bool,
}

impl FlagInputs {
    pub fn of(probe: &mut Probe, flags: &[String]) -> Result<Self, Problem> {
        let expanded = ExpandedFlags::of_user(probe, flags);
        let pieces = expanded.pieces();
        let unknowable = |starts: &[&str]| {
            let flag = pieces.iter().find(|piece| starts.iter().any(|start| piece.starts_with(start)))?;
            Some(Uncacheable::UnlistedByFlag(flag.to_string()))
        };
        let native = pieces.iter().find(|piece| piece.ends_with("=native") || *piece == "native");
        let mut uncacheable = unknowable(&UNKNOWABLE)
            .or(native.map(|flag| Uncacheable::NativeFlag(flag.to_string())))
            .or(expanded.is_incomplete.then_some(Uncacheable::ResponseFiles));
        let files = probe.engine().clone();
        for path in &expanded.files {
            let place = files.files().root().join(path);
            if place.metadata().is_ok_and(|meta| !meta.is_file()) {
                let message = format!(
                    "the flags name {path}, which is a pipe or a device, and reading it might never end"
                );
                return Err(Problem::new(Cause::Other, message).with_hint("name a regular file"));
            }
            probe.depend_on(path);
            let mut start = [0; 8];
            let _ = std::fs::File::open(place).and_then(|mut file| file.read_exact(&mut start));
            match &start {
                b"!<thin>\n" => uncacheable = Some(Uncacheable::ThinArchive(path.to_string())),
                [b'p', b'a', b'm', b'h', ..] => uncacheable = Some(Uncacheable::HeaderMap(path.to_string())),
                _ => {}
            }
        }
        let has =
            |starts: &[&str]| pieces.iter().any(|piece| starts.iter().any(|start| piece.starts_with(start)));
        let passes_on = |word: &String| {
            ["-Wl,", "-Xlinker", "-Xoffload-linker"].iter().any(|start| word.starts_with(start))
        };
        let is_library = |path: &String| {
            [".a", ".so", ".o", ".ld", ".lds"].iter().any(|extension| path.ends_with(extension))
        };
        Ok(Self {
            uncacheable,
            uncacheable_with_gcc: unknowable(&UNKNOWABLE_FOR_GCC),
            alters_depfile: has(&[
                "-M",
                "-dependency-",
                "--dependency-o",
                "--write-",
                "--user-dep",
                "--generate-dep",
                "--generate-nonsystem",
            ]),
            has_link_inputs: has(&["-l", "-T"])
                || expanded.words.iter().any(passes_on)
                || expanded.files.iter().any(is_library),
            positions: SourcePositions::of(&expanded.words),
            is_for_one_pass: is_for_one_pass(&expanded.words),
            paths: [expanded.files, expanded.missing].concat(),
        })
    }

    /// Adds to `plan`.
    pub fn apply(&self, plan: &mut CompilePlan, toolchains: &Toolchains) {
        if !self.paths.is_empty() {
            let named = toolchains.engine.files().contents(&self.paths);
            plan.tools = Inputs::new(plan.tools.iter().chain(named.iter()).cloned().collect());
        }
        let with_gcc = self.uncacheable_with_gcc.as_ref().filter(|_| plan.search.is_gcc);
        plan.uncacheable = plan.uncacheable.take().or(self.uncacheable.as_ref().or(with_gcc).cloned());
        plan.positions = plan.positions.max(self.positions);
        plan.ignores_depfile |= self.alters_depfile;
        if let (true, Some(option), Some(stage)) =
            (self.has_link_inputs, plan.linker_option, plan.stages.last_mut())
            && !std::mem::replace(&mut stage.lists_libraries, true)
        {
            let words = [option.into(), format!("--dependency-file={}", in_scratch(LINK_DEPFILE))];
            let words = words.map(Word::Tracking);
            stage.commands[0].extend(words.clone());
            if let Some(stage) = plan.fallback.as_mut().and_then(|fallback| fallback.stages.last_mut()) {
                stage.lists_libraries = true;
                stage.commands.last_mut().expect("a stage has a command").extend(words);
            }
        }
    }
}

impl Toolchains {
    pub fn flag_inputs(&self, flags: &[String]) -> Result<FlagInputs, Problem> {
        if flags.is_empty() {
            return Ok(FlagInputs::default());
        }
        (*self.probe(Key::new("flags").list(flags), |probe| FlagInputs::of(probe, flags))).clone()
    }
}

/// `request` without the flags that ask for a depfile. They change no output, and would displace kernelfan's own.
pub(crate) fn without_depfile_flags(request: &PlanRequest) -> PlanRequest {
    let (mut kept, mut flags) = (Vec::<String>::new(), request.options.flags.iter());
    while let Some(flag) = flags.next() {
        let value = DEPFILE_VALUES.iter().find_map(|option| flag.strip_prefix(option));
        match value {
            _ if kept.last().is_some_and(|last| last.starts_with("-X") || last.ends_with("-options")) => {
                kept.push(flag.clone())
            }
            Some("") => drop(flags.next()),
            None if !DEPFILE_SWITCHES.contains(&flag.as_str()) => kept.push(flag.clone()),
            _ => {}
        }
    }
    if kept.len() == request.options.flags.len() {
        return request.clone();
    }
    PlanRequest {
        options: Arc::new(CompileOptions { flags: kept, ..(*request.options).clone() }),
        archs: request.archs.clone(),
    }
}
