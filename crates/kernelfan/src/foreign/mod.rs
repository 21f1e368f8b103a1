//! What other builds made or describe: ready-made device code, packages, and compilation databases.

mod database;
mod manifest_text;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernelfan_engine::Digest;

use self::database::{ListedCall, distinct_names};
use crate::build::budgets::{breach, unchecked_budgets};
use crate::error::AnyError;
use crate::inspect;
use crate::inspect::ready_made::{describe, modules};
use crate::model::{NameSelector, from_root, resolved};
use crate::package::{INDEX, Index, container};
use crate::plan::ready_made::{self, ReadyMade};
use crate::report::{CompileResult, Folders};
use crate::{Build, Error, Function, Language, Report, Result, Status, Target, Unit, Vendor};

const LARGEST_FILE: u64 = 4 << 30;

/// One piece of code, and what was read from it.
struct Piece {
    identity: ReadyMade,
    code: Vec<u8>,
    file_size: u64,
    functions: Vec<Function>,
}

/// Collects the pieces of one call.
struct Reader {
    root: PathBuf,
    pieces: Vec<Piece>,
    /// The objects of a database that have no figures to trust.
    unbuilt: Vec<(String, String)>,
    warnings: Vec<String>,
}

impl Build {
    /// Whether `path` is for [`Build::inspect`], and neither a source nor a kernel's name.
    pub fn is_ready_made(path: &Path) -> bool {
        let mut start = [0; 24];
        let length =
            path.is_file().then(|| fs::File::open(path).and_then(|mut file| file.read(&mut start)).ok());
        let is_binary =
            length.flatten().is_some_and(|length| start[..length].contains(&0) || inspect::is_bundle(&start));
        let is_source =
            Language::all().any(|language| language.extensions().iter().any(|own| has_extension(path, own)));
        let is_named_so = [
            "json", "ptx", "cubin", "hsaco", "co", "fatbin", "hipfb", "spv", "bin", "o", "obj", "a", "lib",
            "so",
        ];
        is_package(path)
            || path.is_file()
                && !is_source
                && (is_binary || is_named_so.iter().any(|own| has_extension(path, own)))
    }

    /// Reads code that is already built, and compiles nothing. A file may be a code object, a cubin, PTX, SPIR-V, a
    /// fatbin, an offload bundle, a host object, a library, a package, or a `compile_commands.json` whose objects
    /// have been built. Each arch's code is a unit, which is selected and held to the manifest's budgets like any other.
    pub fn inspect(&self, files: &[PathBuf]) -> Result<Report> {
        let root = self.folders()?.root;
        let mut reader =
            Reader { root: root.clone(), pieces: Vec::new(), unbuilt: Vec::new(), warnings: Vec::new() };
        let paths = files.iter().map(|file| resolved(file)).collect::<Result<Vec<_>>>()?;
        for ((path, shown), name) in paths.iter().zip(files).zip(distinct_names(&paths, "/")) {
            let before = reader.pieces.len() + reader.unbuilt.len();
            match path {
                _ if is_package(path) => {
                    reader.package(path).map_err(|error| Error::of_file("read the package", shown, error))?
                }
                _ if has_extension(path, "json") => reader.database(&database::read(shown)?)?,
                _ => reader.file(path, &name, None).map_err(|error| Error::of_file("read", shown, error))?,
            }
            if reader.pieces.len() + reader.unbuilt.len() == before {
                return Err(Error::of_file("read", shown, "it holds no machine code or PTX for a GPU"));
            }
        }

        let Reader { pieces, mut unbuilt, mut warnings, .. } = reader;
        let selection = self.selection()?;
        let identities: Vec<_> = pieces.iter().map(|piece| &piece.identity).collect();
        let planned = if pieces.is_empty() {
            Vec::new()
        } else {
            ready_made::units(&self.manifest, &selection, &root, &identities)?
        };
        let is_partial = planned.iter().any(Option::is_none) || !unbuilt.is_empty();
        let archs: std::collections::BTreeSet<_> =
            identities.iter().map(|piece| piece.target.arch().to_owned()).collect();
        let folders = Arc::new(Folders { root, out_dir: ".".into() });
        let unit = |(planned, Piece { code, functions, file_size, .. }): (Option<_>, _)| {
            let mut unit = Unit::new(planned?, folders.clone());
            let mut compiled = CompileResult::default();
            compiled.set_output(Digest::of(&code), vec![functions]);
            (compiled.size, compiled.versions) = (file_size, vec![inspect::versions(&code)]);
            compiled.ready_made = Some(code);
            unit.compiled = Some(compiled.into());
            unit.problem = breach(&unit).map(Into::into);
            unit.status = if unit.problem.is_some() { Status::Failed } else { Status::Cached };
            Some(unit)
        };
        let units: Vec<_> = planned.into_iter().zip(pieces).filter_map(unit).collect();
        let selected = NameSelector::new(&selection.kernels)?;
        unbuilt.retain(|(name, _)| selected.selects(&[name]));
        if units.is_empty() && unbuilt.is_empty() {
            return Err(Error::new(format!(
                "there is no code for the targets asked, only for {}",
                Vec::from_iter(archs).join(", ")
            )));
        }
        warnings.extend(unchecked_budgets(&units));
        let error = unbuilt.first().map(|(_, first)| match unbuilt.len() {
            1 => format!("{first}; build the project first, or select others with -k"),
            count => format!(
                "{first}, and {} more are like it; build the project first, or select others with -k",
                count - 1
            ),
        });
        Ok(Report { warnings, error, is_partial, ..Report::of_units(folders, units, Vec::new()) })
    }
}

impl Reader {
    fn database(&mut self, calls: &[ListedCall]) -> Result<()> {
        let objects: Vec<_> = calls.iter().map(ListedCall::output).collect();
        for ((listed, object), name) in calls.iter().zip(&objects).zip(distinct_names(&objects, "/")) {
            let (time, shown) = (
                |path: &Path| path.metadata().and_then(|meta| meta.modified()).ok(),
                from_root(&self.root, object),
            );
            let before = self.pieces.len();
            match time(object) {
                None => self.unbuilt.push((name, format!("{shown} is not built"))),
                built if built < time(&listed.source()) => {
                    self.unbuilt.push((name, format!("{shown} is older than its source")))
                }
                _ => {
                    self.file(object, &name, Some(listed))
                        .map_err(|error| Error::of_file("read", object, error))?;
                    let is_unlinked = listed.call.settings().any(|option| option.name == "-fgpu-rdc");
                    if self.pieces.len() == before && is_unlinked {
                        self.warnings.push(format!(
                            "{shown} has no figures: its machine code is made only in the device link"
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, name: &str, listed: Option<&ListedCall>) -> Result<(), AnyError> {
        let meta = path.metadata()?;
        if !meta.is_file() || meta.len() > LARGEST_FILE {
            return Err("it is not a file of at most 4 GiB".into());
        }
        let bytes = crate::file_start::read_if(path, inspect::ready_made::may_have_code)?;
        let (bytes, file) =
            (bytes.ok_or("it is no kind of file that holds GPU code")?, from_root(&self.root, path));
        let source = listed.map_or(file.clone(), |listed| from_root(&self.root, &listed.source()));
        let modules = modules(&bytes).map_err(|damage| format!("it {damage}"))?;
        let members: Vec<_> =
            modules.iter().filter_map(|module| module.member.as_ref().map(PathBuf::from)).collect();
        let (mut members, is_alone) = (distinct_names(&members, "-").into_iter(), modules.len() == 1);
        for (position, module) in modules.into_iter().enumerate() {
            let kernel = members
                .next()
                .unwrap_or_else(|| if is_alone { name.into() } else { format!("{name}#{}", position + 1) });
            for code in module.images.into_iter().filter(|image| !image.starts_with(b"BC\xc0\xde")) {
                let (vendor, arch, functions) =
                    describe(&code).map_err(|damage| format!("its device code {damage}"))?;
                let language = match vendor {
                    Vendor::Nvidia => Language::Cuda,
                    Vendor::Amd => Language::Hip,
                    _ => Language::OpenCl,
                };
                let target = Target::of_arch(&arch, vendor, &arch);
                let identity = ReadyMade {
                    kernel: kernel.clone(),
                    source: source.clone(),
                    file: file.clone(),
                    language,
                    target,
                };
                self.pieces.push(Piece {
                    identity,
                    code: code.into(),
                    file_size: bytes.len() as u64,
                    functions,
                });
            }
        }
        Ok(())
    }

    /// Its index names the kernels and targets, as the build did.
    fn package(&mut self, path: &Path) -> Result<(), AnyError> {
        let mut files = rustc_hash::FxHashMap::default();
        container::each_entry(path, |name, content| {
            let mut bytes = Vec::new();
            content.map(|content| content.take(LARGEST_FILE).read_to_end(&mut bytes)).transpose()?;
            files.insert(name.to_owned(), bytes);
            Ok(())
        })?;
        let index = Index::parse(files.get(INDEX).ok_or("it has no index.json")?)?;
        for unit in index.units {
            let bytes =
                files.get(&unit.file.path).filter(|bytes| Digest::of(bytes).to_string() == unit.file.blake3);
            let bytes = bytes
                .ok_or_else(|| format!("{} is missing, or is not what the index says", unit.file.path))?;
            let damaged = |damage| format!("{} {damage}", unit.file.path);
            let images: Vec<_> =
                modules(bytes).map_err(damaged)?.into_iter().flat_map(|module| module.images).collect();
            let is_alone = images.len() == 1;
            for code in images {
                let (vendor, arch, functions) = describe(&code).map_err(damaged)?;
                if is_alone || arch == unit.arch {
                    let named = Target::parse(&unit.target).ok().and_then(|mut targets| targets.pop());
                    let target = named
                        .filter(|target| target.arch() == unit.arch)
                        .unwrap_or_else(|| Target::of_arch(&unit.target, vendor, &unit.arch));
                    let (file, language) = (from_root(&self.root, path), unit.language.parse()?);
                    let identity = ReadyMade {
                        kernel: unit.kernel.clone(),
                        source: unit.file.path.clone(),
                        file,
                        language,
                        target,
                    };
                    self.pieces.push(Piece {
                        identity,
                        code: code.into(),
                        file_size: bytes.len() as u64,
                        functions,
                    });
                }
            }
        }
        Ok(())
    }
}

fn is_package(path: &Path) -> bool {
    container::is_archive(path) || path.join(INDEX).is_file()
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
