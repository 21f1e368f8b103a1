//! The result of one kernel for one target.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use kernelfan_compile::{Compile, DeviceLinking, Notes};
use kernelfan_engine::{Digest, Input, Inputs, JobOrigin, Key, Uncacheable};
use kernelfan_inspect::ready_made::linked_images;
use serde::{Deserialize, Serialize};

use crate::plan::PlannedUnit;
use crate::{
    Cause, CodeVersions, Diagnostic, Emit, Error, ErrorKind, Function, JobRecord, Language, Problem, Result,
    Target, Toolchain, VariantValue,
};

/// How a unit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// A compiler ran for it in this build.
    Built,
    /// It was up to date, or came from a cache.
    Cached,
    /// It did not compile, or it broke a gate.
    Failed,
    /// No toolchain here can build it.
    Unsupported,
    /// It was left out, or the build ended before it.
    Skipped,
}

impl Status {
    /// Built or cached.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Built | Self::Cached)
    }

    /// Failed or unsupported.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Unsupported)
    }
}

/// Where a unit's result came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// It was up to date, or in this machine's cache.
    LocalCache,
    /// It was in the cache that machines share.
    SharedCache,
    /// A compiler ran on another machine.
    RemoteRun,
    /// A compiler ran on this machine.
    LocalRun,
}

/// The result of a compile. Its units share it, and the out-dir's snapshot keeps it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CompileResult {
    pub(crate) problem: Option<Problem>,
    pub(crate) diagnostics: String,
    pub(crate) digest: Option<Digest>,
    /// The output's bytes.
    pub(crate) size: u64,
    /// For each of the compile plan's archs.
    pub(crate) versions: Vec<CodeVersions>,
    /// The digest of the most recent output that differed from this one.
    pub(crate) earlier_digest: Option<Digest>,
    pub(crate) notes: Notes,
    /// Set if the next build has to compile again.
    pub(crate) uncacheable: Option<Uncacheable>,
    /// The encoded `functions`, a list for each of the compile plan's archs.
    /// They are decoded on demand, so a build with nothing to do does not pay for them.
    #[serde(with = "serde_bytes")]
    figures: Vec<u8>,
    #[serde(skip)]
    functions: OnceLock<Vec<Vec<Function>>>,
    /// The device code, if it was found in a file that another build made.
    #[serde(skip)]
    pub(crate) ready_made: Option<Vec<u8>>,
    /// The driver that gave that code its figures, if it is a shader.
    #[serde(skip)]
    pub(crate) radv: Option<kernelfan_compile::vulkan::Radv>,
    /// That code still needs a device link.
    #[serde(skip)]
    pub(crate) is_unlinked: bool,
    /// The library whose linked code the figures are from.
    #[serde(skip)]
    pub(crate) linked_into: Option<PathBuf>,
}

impl CompileResult {
    pub(crate) fn failed(problem: Problem) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }

    pub(crate) fn set_output(&mut self, digest: Digest, functions: Vec<Vec<Function>>) {
        self.digest = Some(digest);
        self.figures = rmp_serde::to_vec(&functions).unwrap_or_default();
    }

    fn functions(&self, position: usize) -> &[Function] {
        self.functions
            .get_or_init(|| rmp_serde::from_slice(&self.figures).unwrap_or_default())
            .get(position)
            .map_or(&[], Vec::as_slice)
    }
}

/// What this build did for a compile.
#[derive(Debug)]
pub(crate) struct WorkDone {
    pub(crate) reason: String,
    pub(crate) origin: Option<JobOrigin>,
    pub(crate) jobs: Vec<JobRecord>,
}

impl WorkDone {
    pub(crate) fn has_run(&self) -> bool {
        self.origin.is_some_and(JobOrigin::is_run)
    }
}

/// Where a project and its outputs are.
#[derive(Debug)]
pub(crate) struct Folders {
    pub(crate) root: PathBuf,
    /// The out-dir's path from `root`, or its absolute path if it lies outside.
    pub(crate) out_dir: String,
}

impl Folders {
    /// The path of a file in the out-dir, as reports and commands spell it.
    pub(crate) fn shown(&self, file: &str) -> String {
        format!("{}/{file}", self.out_dir).trim_start_matches("./").into()
    }

    /// These folders, with the project's own in place of the out-dir.
    pub(crate) fn project(&self) -> Self {
        Self { root: self.root.clone(), out_dir: ".".into() }
    }

    pub(crate) fn unwritable(&self, file: &str, error: &std::io::Error) -> Problem {
        Problem::new(crate::Cause::Other, format!("cannot write {}: {error}", self.shown(file)))
    }
}

/// One kernel for one target.
#[derive(Clone)]
pub struct Unit {
    pub(crate) planned: PlannedUnit,
    pub(crate) folders: Arc<Folders>,
    pub(crate) status: Status,
    pub(crate) compile: Option<Arc<Compile>>,
    pub(crate) compiled: Option<Arc<CompileResult>>,
    pub(crate) work: Option<Arc<WorkDone>>,
    pub(crate) inputs: Option<Arc<[Inputs]>>,
    /// A problem of this unit alone, such as a broken budget. Its compile's problem is in `compiled`.
    pub(crate) problem: Option<Arc<Problem>>,
}

impl Unit {
    /// One that has not been built.
    pub(crate) fn new(planned: PlannedUnit, folders: Arc<Folders>) -> Self {
        let status = Status::Skipped;
        Self {
            planned,
            folders,
            status,
            compile: None,
            compiled: None,
            work: None,
            inputs: None,
            problem: None,
        }
    }

    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        &self.planned.kernel.name
    }

    /// The kernel's source, from the manifest's folder.
    pub fn source(&self) -> &Path {
        self.planned.kernel.sources[0].as_ref()
    }

    /// The language in which its source is compiled.
    pub fn language(&self) -> Language {
        self.planned.settings.options.language
    }

    /// The values of its kernel's variant, by their keys. A kernel without variants has none.
    pub fn variant(&self) -> BTreeMap<String, VariantValue> {
        self.planned
            .kernel
            .variant
            .iter()
            .map(|(key, value)| (key.clone(), VariantValue::new(value)))
            .collect()
    }

    /// Whether it is a variant that `drop-failed` has left out. It is then skipped, and has no output.
    pub fn is_dropped(&self) -> bool {
        self.status == Status::Skipped && self.may_be_dropped()
    }

    pub(crate) fn may_be_dropped(&self) -> bool {
        self.planned.settings.may_be_dropped
            && self.problem().is_some_and(|problem| matches!(problem.cause, Cause::Source | Cause::Budget))
    }

    /// Whether its code was found in a file, and not compiled by the call that gave this unit.
    #[doc(hidden)]
    pub fn is_ready_made(&self) -> bool {
        self.compiled.as_ref().is_some_and(|compiled| compiled.ready_made.is_some())
    }

    /// The version of the format that its code is in.
    pub fn versions(&self) -> CodeVersions {
        let versions = self
            .compiled
            .as_ref()
            .zip(self.arch_position())
            .and_then(|(compiled, position)| compiled.versions.get(position));
        versions.cloned().unwrap_or_default()
    }

    /// The target.
    pub fn target(&self) -> &Target {
        &self.planned.target
    }

    /// How it ended.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The absolute path of its output, if it compiled.
    pub fn output(&self) -> Option<PathBuf> {
        self.shown_output().map(|path| self.folders.root.join(path))
    }

    /// The bytes that a GPU loads. That is its output, or for OpenMP the code object inside the executable.
    pub fn device_code(&self) -> Result<Vec<u8>> {
        if let Some(code) = self.compiled.as_ref().and_then(|compiled| compiled.ready_made.clone()) {
            let lack =
                || Error::new(format!("`{}` has no machine code before its device link", self.kernel()));
            return Some(code).filter(|code| !code.is_empty()).ok_or_else(lack);
        }
        let missing = || Error::new(format!("`{}` has no output that a GPU loads", self.kernel()));
        let (path, compile) = self.output().zip(self.compile.as_ref()).ok_or_else(missing)?;
        let bytes = std::fs::read(&path).map_err(|error| Error::io("read", &path, &error))?;
        let own = compile.device_code(bytes, &self.target().arch);
        own.or_else(|damage| self.linked_code().ok_or(damage)).map_err(|damage| {
            match self.missing_figures() {
                Some(why) => Error::new(format!(
                    "`{}` has no code for {} yet: {why}",
                    self.kernel(),
                    self.target().arch()
                )),
                None => Error::of_kind(ErrorKind::Format, format!("{} {damage}", path.display())),
            }
        })
    }

    /// The code in its library that has its functions.
    fn linked_code(&self) -> Option<Vec<u8>> {
        let library = std::fs::read(self.compiled.as_ref()?.linked_into.as_ref()?).ok()?;
        let symbol = &self.functions().first()?.symbol;
        let mut images = linked_images(&library).ok()?.into_iter();
        let image = images.find(|image| {
            image.is_for(self.target().arch()) && image.functions.iter().any(|own| own.symbol == *symbol)
        });
        Some(image?.code.into())
    }

    /// Whether a device link has yet to make its machine code, or to add the resource usage of the
    /// functions that it calls.
    pub(crate) fn is_unlinked(&self) -> bool {
        let options = &self.planned.settings.options;
        let is_relocatable =
            || options.emit == Emit::Object && options.device_linking().0 != DeviceLinking::None;
        self.compiled.as_ref().is_some_and(|compiled| {
            compiled.digest.is_some()
                && compiled.linked_into.is_none()
                && self.target().arch.missing_figures().is_none()
                && (compiled.is_unlinked || is_relocatable())
        })
    }

    /// Replaces its figures with those that its functions have in the linked code of `library`.
    pub(crate) fn set_linked(&mut self, library: PathBuf, mut functions: Vec<Function>) {
        let Some((compiled, position)) = self.compiled.as_deref().zip(self.arch_position()) else { return };
        // Before CUDA 13 a cubin may not mark its spills, and then only the compile has counted them.
        for function in functions.iter_mut().filter(|function| function.spills.is_none()) {
            let own = self.functions().iter().find(|own| own.symbol == function.symbol);
            function.spills = own.and_then(|own| own.spills);
        }
        let mut lists = vec![Vec::new(); position];
        lists.push(functions);
        let linked =
            CompileResult { functions: lists.into(), linked_into: Some(library), ..compiled.clone() };
        self.compiled = Some(linked.into());
    }

    /// The BLAKE3 digest of its output, in hexadecimal.
    pub fn blake3(&self) -> Option<String> {
        Some(self.compiled.as_ref().filter(|_| !self.is_dropped())?.digest?.to_string())
    }

    /// The plain calls that, run in the manifest's folder, write the same output or fail the same way.
    /// There are none if it [is incremental](Self::is_incremental).
    pub fn commands(&self) -> Vec<Vec<String>> {
        if self.is_incremental() { Vec::new() } else { self.whole_commands() }
    }

    /// Whether its output was linked from parts by an [incremental](crate::Build::incremental) build.
    /// Until it has compiled, this says whether it may be.
    pub fn is_incremental(&self) -> bool {
        self.compile.as_ref().is_some_and(|compile| compile.plan.is_incremental())
            && self.compiled.as_ref().is_none_or(|compiled| compiled.notes.is_in_parts)
    }

    /// The plain calls, also where an incremental build did not follow them.
    pub(crate) fn whole_commands(&self) -> Vec<Vec<String>> {
        self.compile_that_ran()
            .map(|compile| compile.commands(&self.folders.shown(&self.planned.file)))
            .unwrap_or_default()
    }

    /// For each of its sources, a command that clangd understands, as compile_commands.json has them.
    #[doc(hidden)]
    pub fn editor_commands(&self) -> Vec<(PathBuf, Vec<String>)> {
        let commands = |compile: &Arc<Compile>| {
            compile.sources.iter().map(|source| (source.into(), compile.editor_command(source))).collect()
        };
        self.compile_that_ran().as_ref().map(commands).unwrap_or_default()
    }

    /// The compiler that was chosen for it.
    pub fn toolchain(&self) -> Option<&Toolchain> {
        Some(&self.compile.as_ref()?.plan.toolchain)
    }

    /// The device libraries that it links.
    pub fn libraries(&self) -> &[String] {
        self.compile.as_ref().map_or(&[], |compile| &compile.plan.libraries)
    }

    /// The compiler's warnings and errors, also on a cache hit.
    pub fn diagnostics(&self) -> &str {
        self.compiled
            .as_ref()
            .filter(|_| !self.failed_for_other_archs())
            .map_or("", |compiled| &compiled.diagnostics)
    }

    /// [`Unit::diagnostics`], split into messages that each have a severity and a place.
    pub fn messages(&self) -> Vec<Diagnostic> {
        Diagnostic::parse(self.diagnostics())
    }

    /// What went wrong. An optional unit that is skipped has one too.
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_deref().or_else(|| self.compiled.as_ref()?.problem.as_ref())
    }

    /// Why it was not up to date, or why it was skipped.
    pub fn reason(&self) -> Option<&str> {
        match (self.planned.skipped, self.status, self.problem()) {
            (Some(why), ..) => Some(why),
            (_, Status::Skipped, Some(problem)) => Some(&problem.message),
            _ => Some(&self.work.as_ref()?.reason),
        }
    }

    /// Its entry points and their figures.
    pub fn functions(&self) -> &[Function] {
        let compiled = self.compiled.as_ref().filter(|_| !self.is_dropped());
        compiled.zip(self.arch_position()).map_or(&[], |(compiled, position)| compiled.functions(position))
    }

    /// Among the archs of its compile.
    fn arch_position(&self) -> Option<usize> {
        self.compile.as_ref().map_or(Some(0), |compile| {
            compile.plan.request.archs.iter().position(|arch| *arch == self.target().arch)
        })
    }

    /// Why its functions have no figures although it compiled, as with PTX.
    pub fn missing_figures(&self) -> Option<&str> {
        self.compiled.as_ref().filter(|compiled| compiled.linked_into.is_none())?.digest?;
        let arch = &self.target().arch;
        let is_graphics = self.language().is_shader()
            && arch.vendor == crate::Vendor::Amd
            && self.problem.is_none()
            && self.functions().iter().all(|function| function.registers.is_none());
        match &self.compile {
            _ if is_graphics && kernelfan_gpu::HAS_RADV_JOB => Some("only the compute stage gets figures"),
            Some(compile) => compile.missing_figures(arch),
            None if self.is_unlinked() && self.functions().is_empty() => {
                Some("its machine code is made only in the device link")
            }
            None => arch.missing_figures(),
        }
    }

    /// Whether it is part of a host object that was not written only because other archs failed.
    pub(crate) fn failed_for_other_archs(&self) -> bool {
        let failed = self.compiled.as_ref().map_or(&[][..], |compiled| &compiled.notes.failed_archs);
        !failed.is_empty() && !failed.iter().any(|arch| arch == self.target().arch())
    }

    /// The jobs that ran for it.
    pub fn jobs(&self) -> &[JobRecord] {
        self.work.as_ref().map_or(&[], |work| &work.jobs)
    }

    /// Each of the project's files that it read, by its path from the manifest's folder, with its BLAKE3 digest.
    pub fn inputs(&self) -> BTreeMap<String, String> {
        let own = self.all_inputs().filter(|input| !is_system(input));
        own.filter_map(|input| Some((String::from(&*input.path), input.file_digest()?.to_string()))).collect()
    }

    /// One digest for the content of all other files that it read, such as its tools and their headers.
    pub fn system_inputs(&self) -> Option<String> {
        self.inputs.as_ref()?;
        let system = self.all_inputs().filter(|input| is_system(input));
        let mut digests: Vec<_> = system.filter_map(Input::file_digest).collect();
        digests.sort_unstable();
        digests.dedup();
        Some(Key::new("system").list(digests).finish().to_string())
    }

    /// Where its result came from, if it has one.
    pub fn origin(&self) -> Option<Origin> {
        self.compiled.as_ref()?;
        let Some(work) = &self.work else { return Some(Origin::LocalCache) };
        Some(match work.origin? {
            JobOrigin::Cache => Origin::LocalCache,
            JobOrigin::SharedCache => Origin::SharedCache,
            JobOrigin::RemoteRun => Origin::RemoteRun,
            JobOrigin::Run => Origin::LocalRun,
        })
    }

    fn compile_that_ran(&self) -> Option<Arc<Compile>> {
        let compile = self.compile.as_ref()?;
        match self.compiled.as_ref().map(|compiled| &compiled.notes) {
            Some(Notes { fell_back: true, .. }) => compile.fallback().map(Arc::new),
            Some(Notes { ptx_base: Some(version), .. }) => Some(compile.with_ptx_of(version).into()),
            _ => Some(compile.clone()),
        }
    }

    pub(super) fn all_inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().flat_map(|sets| sets.iter()).flat_map(|set| set.iter())
    }

    pub(crate) fn shown_output(&self) -> Option<String> {
        self.compiled
            .as_ref()
            .filter(|_| !self.is_dropped())?
            .digest
            .map(|_| self.folders.shown(&self.planned.file))
    }
}

impl std::fmt::Debug for Unit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} for {}: {:?}", self.kernel(), self.target().name(), self.status)
    }
}

fn is_system(input: &Input) -> bool {
    !input.path.is_in_project()
}
