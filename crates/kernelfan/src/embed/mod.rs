//! A build from a crate's build.rs. It is the only part of the library that prints, because Cargo reads its output.

mod clashes;
mod module;
mod prebuilt;
mod rerun;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kernelfan_compile::Linking;
use kernelfan_engine::path::RealPath;
use kernelfan_model::BundleFormat;
use rustc_hash::FxHashSet;

use self::prebuilt::Search;
use crate::build::WatchedInputs;
use crate::{Build, Bundle, Error, ErrorKind, Event, Manifest, Report, Result, Session, Unit};

const FOLDER: &str = "kernels";
/// The copies of a package's files are kept apart, since a build refuses to replace files that it did not write.
const PREBUILT_FOLDER: &str = "kernels-prebuilt";
const NO_PREBUILT: &str = "KERNELFAN_NO_PREBUILT";
const DOCS_RS: &str = "DOCS_RS";
const MODULE: &str = "kernels.rs";

/// For build.rs: [`Build::embed`] on the manifest at `path`.
pub fn embed(path: impl AsRef<Path>) -> Result<()> {
    Manifest::load(path)?.embed()
}

impl Manifest {
    /// For build.rs: [`Build::embed`] on all that this manifest lists.
    pub fn embed(self) -> Result<()> {
        Build::new(self).embed().map(drop)
    }
}

impl Build {
    /// For build.rs: builds into `OUT_DIR`, writes `kernels.rs` there, links each archive, and tells Cargo of
    /// warnings and of when to run again. A unit that fails is an error here.
    ///
    /// Nothing is compiled if a package that the manifest lists under `prebuilt` fits, and the report then has no
    /// figures, commands or toolchains. Under `DOCS_RS`, the module has no code and the report no units.
    ///
    /// ```text
    /// mod kernels {
    ///     include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
    /// }
    /// let code: &[u8] = kernels::find("saxpy", "gfx90a:sramecc+:xnack-")?.bytes;
    /// ```
    pub fn embed(&self) -> Result<Report> {
        let out_dir = std::env::var_os("OUT_DIR").ok_or_else(|| {
            Error::new("OUT_DIR is not set").with_hint("`embed` is for build.rs; elsewhere, call `run`")
        })?;
        let out_dir = PathBuf::from(out_dir);
        let unwritable = |error| Error::io("write to", &out_dir, &error);
        let real_out_dir = out_dir.real_path().map_err(unwritable)?;
        let mut build = self.clone().incremental(false).out_dir(out_dir.join(FOLDER));
        build.selection.is_whole = true;
        build.selection.generated_dir = Some(real_out_dir.join("generated"));
        let settings = &mut build.selection.settings;
        let cargos =
            std::env::var("TARGET").ok().filter(|target| std::env::var("HOST").as_ref() != Ok(target));
        settings.host_target = settings.host_target.take().or(cargos);
        let write_module = |text: String| match std::fs::read_to_string(out_dir.join(MODULE)) {
            Ok(before) if before == text => Ok(()),
            _ => std::fs::write(out_dir.join(MODULE), text).map_err(unwritable),
        };
        if std::env::var_os(DOCS_RS).is_some() {
            let folders = build.folders()?;
            let names = crate::plan::kernel_names(&build.manifest, &folders.root)?;
            let report = Report::of_units(folders.into(), Vec::new(), Vec::new());
            write_module(module::text(&report, names.iter().map(String::as_str), FOLDER))?;
            // This path never exists. Rerunning every time costs nothing here.
            tell_cargo([format!("rerun-if-changed={}", real_out_dir.join("kernelfan-docs-only").display())]);
            return Ok(report);
        }

        let must_compile = build.forcing_flag().is_some()
            || std::env::var_os(NO_PREBUILT).is_some_and(|value| !value.is_empty() && value != "0");
        let Search { report, mut refusals, mut paths, mut searched } = match must_compile {
            true => Search::default(),
            false => prebuilt::search(&build, &real_out_dir.join(PREBUILT_FOLDER))?,
        };
        let mut listed = BTreeSet::new();
        let (report, folder) = match report {
            Some(report) => {
                refusals.clear();
                (report, PREBUILT_FOLDER)
            }
            None => {
                let (report, watched_inputs) = compile(&build, &refusals)?;
                paths.extend(watched_inputs.paths());
                searched.extend(watched_inputs.sources.searched.iter().cloned());
                listed.extend(watched_inputs.listed_folders());
                (report, FOLDER)
            }
        };
        clashes::check(&report)?;
        // The crate must compile whichever kernels these targets leave out.
        let skipped = report.skipped_kernels.iter().map(|skipped| skipped.kernel.as_str());
        write_module(module::text(&report, report.units().iter().map(Unit::kernel).chain(skipped), folder))?;

        let is_uncacheable = report
            .units()
            .iter()
            .any(|unit| unit.compiled.as_ref().is_some_and(|compiled| compiled.uncacheable.is_some()))
            || report.steps().iter().any(|step| !step.is_reusable);
        let cache = build.cache_location().map(|(folder, _)| folder).unwrap_or_default();
        tell_cargo(
            rerun::instructions(
                report.folder(),
                paths,
                &searched,
                listed,
                [&real_out_dir, &cache],
                is_uncacheable,
            )
            .map_err(unwritable)?,
        );
        let variables = self
            .manifest
            .toolchains
            .iter()
            .flat_map(|entry| &entry.env)
            .chain(&self.manifest.variables.names)
            .chain(&self.manifest.targets_env)
            .chain(self.manifest.steps.iter().flat_map(|step| &step.env));
        let variables = variables.map(String::as_str).chain([DOCS_RS, NO_PREBUILT]);
        tell_cargo(variables.map(|name| format!("rerun-if-env-changed={name}")));
        tell_cargo(link_lines(&report));
        let said = report.units().iter().flat_map(messages).chain(report.warnings().iter().cloned());
        let said = distinct(refusals.into_iter().chain(said));
        tell_cargo(said.iter().flat_map(|text| text.lines()).map(|line| format!("warning={line}")));
        Ok(report)
    }
}

/// Cargo refuses the newer `cargo::` from a crate whose `rust-version` is below 1.77.
fn tell_cargo(instructions: impl IntoIterator<Item = String>) {
    instructions.into_iter().for_each(|instruction| println!("cargo:{instruction}"));
}

/// A failure starts with the `refusals` of packages, since those may be why a compile was needed.
fn compile(build: &Build, refusals: &[String]) -> Result<(Report, WatchedInputs)> {
    let mut watched_inputs = None;
    let report = Session::new(build).run(build, |event| {
        if let Event::Reading(reading) = event {
            watched_inputs = Some(reading.clone());
        }
    })?;
    match watched_inputs.filter(|_| report.is_success()) {
        Some(watched_inputs) => Ok((report, watched_inputs)),
        None => Err(failure(&report, refusals)),
    }
}

/// Cargo's instructions to link the libraries, which come before the runtime libraries that they need.
/// Of an archive and a shared library with one name, the archive is linked.
fn link_lines(report: &Report) -> Vec<String> {
    let all = || {
        report.bundles().iter().filter(|bundle| bundle.planned.format.is_library() && bundle.digest.is_some())
    };
    let is_archive = |bundle: &Bundle| bundle.planned.format == BundleFormat::Archive;
    let linked = || {
        all().filter(|bundle| {
            is_archive(bundle) || !all().any(|other| is_archive(other) && other.name() == bundle.name())
        })
    };
    let library = |name: &str, is_static| {
        format!("rustc-link-lib={}={name}", if is_static { "static" } else { "dylib" })
    };
    let folders = linked().flat_map(|bundle| {
        [report.out_dir()]
            .into_iter()
            .chain(bundle.link_search().iter().map(|folder| report.folder().join(folder)))
    });
    let own = linked().map(|bundle| library(bundle.name(), is_archive(bundle)));
    let needed =
        linked().flat_map(Bundle::link_libraries).map(|name| library(name, Linking::is_static(name)));
    let lacks = linked().filter_map(|bundle| bundle.linking.lack.as_ref());
    let warnings =
        lacks.map(|lack| format!("warning={}: {}", lack.message, lack.hint.as_deref().unwrap_or_default()));
    distinct(
        folders
            .map(|folder| format!("rustc-link-search=native={}", folder.display()))
            .chain(own)
            .chain(needed)
            .chain(warnings),
    )
}

/// The compiler's messages as one text, which is equal for all archs that got the same messages.
fn messages(unit: &Unit) -> Option<String> {
    let text: String = unit.messages().iter().map(ToString::to_string).collect();
    (!text.is_empty()).then(|| text.trim_end().into())
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = FxHashSet::default();
    texts.filter(|text| seen.insert(text.clone())).collect()
}

/// An error that reports each failure once, with the units that it affects.
fn failure(report: &Report, refusals: &[String]) -> Error {
    let describe = |problem: &crate::Problem| {
        let hint = problem.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
        format!("error: {}{hint}", problem.message)
    };
    let failed = report.units().iter().filter(|unit| unit.status().is_failure());
    let units = failed.map(|unit| {
        let text: Vec<_> = messages(unit).into_iter().chain(unit.problem().map(describe)).collect();
        (text.join("\n"), format!("{} for {}", unit.kernel(), unit.target().name()))
    });
    let bundles = report
        .bundles()
        .iter()
        .filter_map(|bundle| Some((describe(bundle.problem()?), bundle.planned.file.to_string())));
    let mut hit = std::collections::BTreeMap::<_, Vec<_>>::new();
    units.chain(bundles).for_each(|(text, name)| hit.entry(text).or_default().push(name));
    let failures: String =
        hit.iter().map(|(text, names)| format!("\n{text}\n  affects: {}", names.join(", "))).collect();
    Error::of_kind(
        ErrorKind::BuildFailed,
        refusals.iter().map(|refusal| format!("{refusal}\n")).collect::<String>()
            + &report.summary()
            + &failures
            + &report.error().map(|error| format!("\nerror: {error}")).unwrap_or_default(),
    )
}
