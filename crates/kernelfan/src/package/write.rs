//! Writes a package. It works from reports alone, so one build and many shards give the same bytes.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf, is_separator};

use kernelfan_compile::Linking;
use kernelfan_engine::os::{TemporaryFolder, uninterrupted};
use kernelfan_engine::rename;
use kernelfan_model::Gpu;

use super::checksums::SUMS;
use super::index::{INDEX, VERSION};
use super::{
    Compiler, File, Index, IndexedBundle, IndexedFunction, IndexedUnit, container, header, reports, verify,
};
use crate::report::provenance::Provenance;
use crate::{
    Build, Bundle, BundleRecord, Emit, Error, ErrorKind, Function, ReportRecord, Result, UnitRecord,
};

const OTHER_ARCHIVES: [&str; 7] = [".tar", ".gz", ".tgz", ".xz", ".bz2", ".zip", ".zst"];

/// A package to write, as `kernelfan package` does.
#[derive(Clone, Debug)]
#[must_use]
pub struct Package {
    path: PathBuf,
    header: Option<String>,
}

/// What [`Package::write`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The package's index.
    pub index: Index,
    /// What became of the bundles that had to be made now, because their members came from several shards.
    pub merged_bundles: Vec<Bundle>,
}

impl Package {
    /// A package at `path`, which is an archive if it ends in `.tar.zst` and otherwise a folder.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), header: None }
    }

    /// Adds a C header of this name that embeds all the code.
    pub fn header(mut self, name: impl Into<String>) -> Self {
        self.header = Some(name.into());
        self
    }

    /// Checks the path and the header's name. A folder or archive that holds anything but an earlier package is
    /// refused. [`Package::write`] checks this too; call it first to catch a mistake before a long build.
    pub fn check(&self) -> Result<()> {
        let is_plain = |name: &str| {
            name.chars().all(|char| char.is_alphanumeric() || "_-.".contains(char))
                && (name.ends_with(".h") || name.ends_with(".hpp"))
        };
        if !self.header.as_deref().is_none_or(is_plain) {
            return Err(Error::new("--header takes a plain name such as kernels.h"));
        }
        let (path, name) = (&self.path, self.path.to_string_lossy().to_lowercase());
        let mistake = if container::is_archive(path) {
            let is_foreign = || path.exists() && !verify::is_only_a_packed_package(path);
            path.is_dir().then_some("is a folder").or_else(|| {
                is_foreign().then_some("is no earlier package or was changed, so it is not replaced")
            })
        } else if OTHER_ARCHIVES.iter().any(|ending| name.ends_with(ending)) {
            Some("names an archive, and the one kind that kernelfan writes ends in .tar.zst")
        } else {
            let is_replaceable = || path.file_name().is_some() && verify::holds_only_a_package(path);
            (path.symlink_metadata().is_ok() && !is_replaceable())
                .then_some("holds files that are no part of a package or were changed, so it is not replaced")
        };
        mistake.map_or(Ok(()), |mistake| Err(Error::new(format!("{} {mistake}", path.display()))))
    }

    /// Packages the outputs that `reports` list: the report of one build, or those of all its shards.
    ///
    /// The outputs are looked for where the reports say, or in `build`'s [out-dir](Build::out_dir) if it has been
    /// given one. No kernel is compiled. If a unit or a bundle in the reports was not built, nothing is written and
    /// the error is of the kind [`ErrorKind::BuildFailed`].
    pub fn write(&self, build: &Build, reports: &[ReportRecord]) -> Result<Written> {
        self.check()?;
        reports::check(reports)?;
        let path =
            std::path::absolute(&self.path).map_err(|error| Error::io("use the path", &self.path, &error))?;
        let beside = path.parent().ok_or_else(|| Error::new("the package needs a folder to lie in"))?;
        let temporary = fs::create_dir_all(beside)
            .and_then(|()| TemporaryFolder::new_in(beside))
            .map_err(|error| Error::io("write to", beside, &error))?;
        let mut draft = Draft { build, folder: temporary.path().join("new"), copied: Vec::new() };
        let mut index = draft.add_units(reports)?;
        let merged_bundles = draft.add_bundles(reports, &mut index)?;
        (draft.add_index(&mut index, self.header.as_deref()).and_then(|()| publish(&draft.folder, &path)))
            .map_err(|error| Error::io("write", &path, &error))?;
        Ok(Written { index, merged_bundles })
    }
}

/// A package that is being put together in a temporary folder.
struct Draft<'a> {
    build: &'a Build,
    folder: PathBuf,
    /// Where the outputs were copied from.
    copied: Vec<PathBuf>,
}

impl Draft<'_> {
    fn add_units(&mut self, reports: &[ReportRecord]) -> Result<Index> {
        let mut units = Vec::new();
        for report in reports {
            for unit in &report.units {
                let Some(output) = &unit.output else { continue };
                let file = self.copy_in(output, unit.blake3.as_deref(), &report.out_dir)?;
                if unit.language.row().emits == [Emit::Executable] {
                    let path = self.folder.join(&file.path);
                    kernelfan_engine::os::make_executable(&path)
                        .map_err(|error| Error::io("write", &path, &error))?;
                }
                let toolchain = unit.toolchain.clone();
                let toolchain = toolchain.ok_or_else(|| {
                    Error::of_kind(ErrorKind::Format, "a report names no toolchain for an output")
                })?;
                units.push(IndexedUnit {
                    kernel: unit.kernel.clone(),
                    language: unit.language.name().into(),
                    target: unit.target.clone(),
                    arch: unit.arch.clone(),
                    file,
                    toolchain: Compiler { name: toolchain.name, version: toolchain.version },
                    flags: portable_flags(unit, &report.out_dir.to_string_lossy()),
                    inputs: unit.inputs.clone(),
                    system_inputs: unit.system_inputs.clone().unwrap_or_default(),
                    variant: unit.variant.clone(),
                    covers: Gpu::named(unit.arch.split(':').next().unwrap_or_default())
                        .iter()
                        .flat_map(|gpu| gpu.covers())
                        .map(Into::into)
                        .collect(),
                    position: unit.position,
                    versions: unit.versions.clone(),
                    functions: entry_points(&unit.functions),
                });
            }
        }
        if units.is_empty() {
            return Err(Error::new("there is nothing to package: every unit was skipped"));
        }
        units.sort_by(|a, b| (&a.kernel, &a.file.path, &a.target).cmp(&(&b.kernel, &b.file.path, &b.target)));
        let provenance =
            Provenance::merged(reports.iter().flat_map(|report| report.provenance.iter().cloned()));
        Ok(Index {
            version: VERSION,
            units,
            bundles: Vec::new(),
            header: None,
            runtime: Vec::new(),
            provenance,
        })
    }

    /// Returns the bundles that it had to make.
    fn add_bundles(&mut self, reports: &[ReportRecord], index: &mut Index) -> Result<Vec<Bundle>> {
        let mut listed: Vec<_> = (reports.iter())
            .flat_map(|report| report.bundles.iter().map(|bundle| (bundle.clone(), report.out_dir.clone())))
            .collect();
        let mut merged = Vec::new();
        // A shard skips each bundle of which it does not have all members.
        if reports.len() > 1 && listed.iter().any(|(bundle, _)| bundle.output.is_none()) {
            merged = self.merge_bundles(&reports[0].out_dir)?;
            listed =
                merged.iter().map(|bundle| (bundle.into(), PathBuf::from(&bundle.folders.out_dir))).collect();
        }
        for (
            BundleRecord {
                kernel, format, archs, output, blake3, link_libraries, link_search, recipe, ..
            },
            out_dir,
        ) in listed
        {
            let Some(output) = output else { continue };
            let file = self.copy_in(&output, blake3.as_deref(), &out_dir)?;
            if !self.build.manifest.prebuilt.is_empty() {
                self.add_runtime(&link_libraries, &link_search, index)?;
            }
            index.bundles.push(IndexedBundle { kernel, format, archs, file, link_libraries, recipe });
        }
        index.bundles.sort_by(|a, b| a.file.path.cmp(&b.file.path));
        Ok(merged)
    }

    /// Copies in those of an archive's `libraries` that come with the compiler, which the package's users may lack.
    fn add_runtime(&self, libraries: &[String], folders: &[String], index: &mut Index) -> Result<()> {
        for library in libraries.iter().filter(|library| Linking::is_static(library)) {
            let file = kernelfan_model::HostFormat::of(None).archive(library);
            let name = format!("runtime/{file}");
            if index.runtime.iter().any(|known| known.path == name) {
                continue;
            }
            let mut paths =
                folders.iter().map(|folder| self.build.manifest.folder().join(folder).join(&file));
            let from = paths.find(|path| path.is_file()).ok_or_else(|| {
                Error::of_kind(
                    ErrorKind::Tool,
                    format!("the package needs {file}, which is not in {folders:?}"),
                )
                .with_hint("write it on a machine with the toolkit that built it")
            })?;
            let bytes = fs::read(&from).map_err(|error| Error::io("read", &from, &error))?;
            let copy = self.put(&name, &bytes);
            index.runtime.push(copy.map_err(|error| Error::io("write", &self.folder.join(&name), &error))?);
        }
        Ok(())
    }

    fn merge_bundles(&self, reported_out_dir: &Path) -> Result<Vec<Bundle>> {
        let out_dir =
            self.build.out_dir.clone().unwrap_or_else(|| self.build.manifest.folder().join(reported_out_dir));
        let bundles = self.build.clone().out_dir(out_dir).bundle(&self.copied)?;
        let describe = |bundle: &Bundle| {
            let problem = bundle.problem().filter(|_| bundle.status().is_failure())?;
            let hint = problem.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
            Some(format!(
                "\nerror: the {} bundle `{}` was not written: {}{hint}",
                bundle.format(),
                bundle.name(),
                problem.message
            ))
        };
        if bundles.iter().any(|bundle| bundle.status().is_failure()) {
            let failures: String = bundles.iter().filter_map(describe).collect();
            return Err(Error::of_kind(ErrorKind::Tool, format!("no package was written{failures}")));
        }
        Ok(bundles)
    }

    /// Copies in an output that a report lists, and checks that the copy has the digest that the report gives.
    fn copy_in(&mut self, listed: &Path, blake3: Option<&str>, out_dir: &Path) -> Result<File> {
        let inner = listed.strip_prefix(out_dir.strip_prefix(".").unwrap_or(out_dir)).unwrap_or(listed);
        let name = container::inner_name(inner).ok_or_else(|| {
            Error::of_kind(ErrorKind::Format, format!("{} lies outside its out-dir", listed.display()))
        })?;
        let from = match &self.build.out_dir {
            Some(folder) => folder.join(&name),
            None => self.build.manifest.folder().join(listed),
        };
        let bytes = fs::read(&from).map_err(|error| Error::io("read", &from, &error))?;
        let file =
            self.put(&name, &bytes).map_err(|error| Error::io("write", &self.folder.join(&name), &error))?;
        if Some(&*file.blake3) != blake3 {
            return Err(Error::of_kind(
                ErrorKind::Format,
                format!("{} is not the file that was built", from.display()),
            ));
        }
        self.copied.push(from);
        Ok(file)
    }

    /// Adds the header if there is one, then the index that lists it, then the checksums that cover both.
    fn add_index(&self, index: &mut Index, header: Option<&str>) -> io::Result<()> {
        if let Some(name) = header {
            let mut out = BufWriter::new(fs::File::create(self.folder.join(name))?);
            header::write(&mut out, name, index, &self.folder).and_then(|()| out.flush())?;
            index.header = Some(File::of(name, fs::File::open(self.folder.join(name))?)?);
        }
        let own = self.put(INDEX, (serde_json::to_string_pretty(index)? + "\n").as_bytes())?;
        self.put(SUMS, index.sums(&own).as_bytes()).map(drop)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<File> {
        let path = self.folder.join(name);
        // After a signal has removed the temporary folder, this must not recreate it.
        uninterrupted(|| fs::create_dir_all(path.parent().unwrap_or(&self.folder)))?;
        fs::write(&path, bytes)?;
        File::of(name, bytes)
    }
}

/// Puts the draft at `path` by renaming, so that `path` is never half a package.
/// An earlier package is moved beside the draft, and is deleted with the temporary folder.
fn publish(draft: &Path, path: &Path) -> io::Result<()> {
    let other = draft.with_file_name("other");
    if container::is_archive(path) {
        container::pack(draft, &other)?;
        return rename(&other, path);
    }
    uninterrupted(|| {
        if path.exists() {
            rename(path, &other)?;
        }
        rename(draft, path).inspect_err(|_| drop(rename(&other, path)))
    })
}

/// The words of a unit's commands, without what differs between machines: the out-dir, and the folders of tools.
/// A word may have a path after an option, as `-I/usr/include` does, so it is read as text first.
fn portable_flags(unit: &UnitRecord, out_dir: &str) -> Vec<String> {
    let portable = |word: &String| {
        let word =
            word.strip_prefix(out_dir).and_then(|rest| rest.strip_prefix(is_separator)).unwrap_or(word);
        match word.split_once(is_separator) {
            Some((option, path))
                if !option.starts_with("-D")
                    && (matches!(option, "" | "-I" | "-L") || option.ends_with(['=', ','])) =>
            {
                format!("{option}{}", path.rsplit(is_separator).next().unwrap_or(path))
            }
            _ => word.to_owned(),
        }
    };
    unit.command.iter().chain(unit.commands.iter().flatten()).flatten().map(portable).collect()
}

/// A shader has figures for each combination of constants, but a driver knows only its entry points.
fn entry_points(functions: &[Function]) -> Vec<IndexedFunction> {
    let entry_point = |function: &Function| match function
        .symbol
        .split_once('@')
        .filter(|_| function.figures_from.is_some())
    {
        Some((name, _)) => IndexedFunction { name: name.into(), symbol: name.into(), ..function.into() },
        None => function.into(),
    };
    let mut seen = rustc_hash::FxHashSet::default();
    functions.iter().map(entry_point).filter(|function| seen.insert(function.symbol.clone())).collect()
}
