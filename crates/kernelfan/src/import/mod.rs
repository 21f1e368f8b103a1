//! Imports what other builds made or describe: ready-made device code, packages, and compilation databases.

mod manifest_from_database;
mod shaders;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use kernelfan_analysis::database::entries::{Database, ListedCompile, distinct_names};
use kernelfan_analysis::database::staleness::{Staleness, modified};
use kernelfan_analysis::database::{archs, entries as database};
use kernelfan_engine::Digest;
use kernelfan_inspect as inspect;
use kernelfan_inspect::ready_made::{describe, has_module_of, is_relocatable, modules};
use kernelfan_inspect::{HostObject, KernelSymbols};
use kernelfan_model::{AnyError, NameSelector, from_root, resolved};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::budgets::{self, breach, fail_if_unlinked};
use crate::package::{INDEX, Index, container};
use crate::plan::ready_made::{self, ReadyMade, ReadyMadePlan};
use crate::report::{CompileResult, Folders};
use crate::{Build, Error, Function, Language, Report, Result, Status, Target, Unit, Vendor};

const LARGEST_FILE: u64 = 4 << 30;

/// One piece of code, and what was read from it.
#[derive(Clone)]
struct Piece {
    identity: ReadyMade,
    code: Vec<u8>,
    file_size: u64,
    functions: Vec<Function>,
    /// It still needs a device link.
    is_unlinked: bool,
    /// The symbols of its host object, if it has no machine code yet and so no `functions`.
    symbols: Option<Arc<KernelSymbols>>,
    /// The driver that gave a shader its figures.
    radv: Option<kernelfan_compile::vulkan::Radv>,
    /// Why the driver gave a shader no figures, and what it printed.
    problem: Option<(crate::Problem, String)>,
}

impl Piece {
    fn new(identity: ReadyMade, code: Vec<u8>, file_size: usize, functions: Vec<Function>) -> Self {
        Self {
            identity,
            is_unlinked: is_relocatable(&code),
            symbols: None,
            radv: None,
            problem: None,
            code,
            file_size: file_size as u64,
            functions,
        }
    }
}

/// Collects the pieces of one call.
struct Reader {
    root: PathBuf,
    pieces: Vec<Piece>,
    /// The name of each compile of a database that has no figures to trust, and why.
    unbuilt: Vec<(String, String)>,
    /// The same for those whose command or object cannot be read.
    unreadable: Vec<(String, String)>,
    warnings: Vec<String>,
}

impl Build {
    /// Whether `path` is for [`Build::inspect`], and neither a source nor a kernel's name.
    #[doc(hidden)]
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

    /// Reads code that is already built, and compiles nothing. A file may be a code object, a cubin, PTX,
    /// SPIR-V, a fatbin, an offload bundle, a host object, a library, a package, or a `compile_commands.json`
    /// whose objects have been built. Each arch's code is a unit, which is selected and checked against the
    /// manifest's budgets like any other.
    pub fn inspect(&self, files: &[PathBuf]) -> Result<Report> {
        let (root, start) = (self.folders()?.root, Instant::now());
        let mut reader = Reader {
            root: root.clone(),
            pieces: Vec::new(),
            unbuilt: Vec::new(),
            unreadable: Vec::new(),
            warnings: Vec::new(),
        };
        let paths = files.iter().map(|file| resolved(file)).collect::<Result<Vec<_>>>()?;
        for ((path, shown), name) in paths.iter().zip(files).zip(distinct_names(&paths, "/")) {
            let before = reader.found();
            match path {
                _ if is_package(path) => {
                    reader.package(path).map_err(|error| Error::of_file("read the package", shown, error))?
                }
                _ if has_extension(path, "json") => reader.database(database::read(shown)?),
                _ => reader.file(path, &name, None).map_err(|error| Error::of_file("read", shown, error))?,
            }
            if reader.found() == before {
                return Err(Error::of_file("read", shown, "it holds no machine code or PTX for a GPU"));
            }
        }

        reader.apply_linked_code();
        let Reader { pieces, mut unbuilt, mut unreadable, mut warnings, .. } = reader;
        let selection = self.selection()?;
        let pieces = self.for_amd_targets(pieces, &selection)?;
        let identities: Vec<_> = pieces.iter().map(|piece| &piece.identity).collect();
        let ReadyMadePlan { units: planned, has_all_kernels, unused_budgets } = if pieces.is_empty() {
            ReadyMadePlan::default()
        } else {
            ready_made::plan(&self.manifest, &selection, &root, &identities)?
        };
        let is_partial = planned.iter().any(Option::is_none) || !unbuilt.is_empty() || !unreadable.is_empty();
        let archs: BTreeSet<_> = identities.iter().map(|piece| piece.target.arch().to_owned()).collect();
        let folders = Arc::new(Folders { root, out_dir: ".".into() });
        let unit = |(planned, Piece { code, functions, file_size, is_unlinked, radv, problem, .. }): (
            Option<_>,
            _,
        )| {
            let mut unit = Unit::new(planned?, folders.clone());
            let mut compiled = CompileResult::default();
            compiled.set_output(Digest::of(&code), vec![functions]);
            (compiled.size, compiled.versions) = (file_size, vec![inspect::versions(&code)]);
            (compiled.ready_made, compiled.is_unlinked) = (Some(code), is_unlinked);
            let (problem, log) = problem.unzip();
            (compiled.diagnostics, compiled.radv) = (log.unwrap_or_default(), radv);
            unit.compiled = Some(compiled.into());
            unit.problem = problem.or_else(|| breach(&unit)).map(Into::into);
            unit.status = if unit.problem.is_some() { Status::Failed } else { Status::Cached };
            fail_if_unlinked(&mut unit, "link it, and also name the program or library that has it");
            Some(unit)
        };
        let units: Vec<_> = planned.into_iter().zip(pieces).filter_map(unit).collect();
        let selected = NameSelector::new(&selection.kernels)?;
        unbuilt.retain(|(name, _)| selected.selects(&[name]));
        unreadable.retain(|(name, _)| selected.selects(&[name]));
        if units.is_empty() && unbuilt.is_empty() && unreadable.is_empty() {
            return Err(Error::new(format!(
                "there is no code for the targets asked, only for {}",
                Vec::from_iter(archs).join(", ")
            )));
        }
        let unchecked = budgets::unchecked(&units, !is_partial && has_all_kernels);
        warnings.extend(unchecked.warnings);
        let has_database = paths.iter().any(|path| has_extension(path, "json"));
        let unused = unused_budgets.iter().filter(|_| has_database && !is_partial).map(|budget| {
            format!("{budget} checks nothing, since the database has no compile of its sources; correct its `source`")
        });
        let unbuilt = unbuilt.first().map(|(_, first)| match unbuilt.len() {
            1 => format!("{first}; build the project first, or select others with -k"),
            count => format!(
                "{first}, and {} more are like it; build the project first, or select others with -k",
                count - 1
            ),
        });
        let unreadable =
            unreadable.into_iter().map(|(_, message)| format!("{message}; select others with -k"));
        let errors: Vec<_> = unreadable.chain(unbuilt).chain(unused).chain(unchecked.error).collect();
        let error = (!errors.is_empty()).then(|| errors.join("\n"));
        Ok(Report {
            warnings,
            error,
            is_partial,
            elapsed: start.elapsed(),
            ..Report::of_units(folders, units, Vec::new())
        })
    }
}

impl Reader {
    fn found(&self) -> usize {
        self.pieces.len() + self.unbuilt.len() + self.unreadable.len()
    }

    fn database(&mut self, Database { mut compiles, unreadable, .. }: Database) {
        self.unreadable.extend(unreadable);
        for compile in compiles.extract_if(.., |compile| compile.has("-optix-ir")) {
            let shown = from_root(&self.root, &compile.output);
            self.warnings.push(format!("{shown} has no figures: OptiX compiles it when a program runs"));
        }
        let objects: Vec<_> = compiles.iter().map(|compile| compile.output.clone()).collect();
        let mut staleness = Staleness::default();
        for (compile, name) in compiles.iter().zip(distinct_names(&objects, "/")) {
            let shown = from_root(&self.root, &compile.output);
            let why = match modified(&compile.output).map(|built| staleness.changed_input(compile, built)) {
                None => "is not built".into(),
                Some(Some(input)) if input == compile.source => "is older than its source".into(),
                Some(Some(input)) if input.exists() => {
                    format!("is older than {}", from_root(&self.root, &input))
                }
                Some(Some(input)) => {
                    format!("was built from {}, which is gone", from_root(&self.root, &input))
                }
                Some(None) => {
                    if let Err(error) = self.object(compile, &name) {
                        self.unreadable.push((name, format!("cannot read {shown}: {error}")));
                    }
                    continue;
                }
            };
            self.unbuilt.push((name, format!("{shown} {why}")));
        }
    }

    /// An arch whose machine code is made only in the device link gets a piece too, so that its budget is not lost.
    fn object(&mut self, compile: &ListedCompile, name: &str) -> Result<(), AnyError> {
        let before = self.pieces.len();
        self.file(&compile.output, name, Some(compile))?;
        let has_code =
            self.pieces[before..].iter().any(|piece| piece.identity.target.arch.missing_figures().is_none());
        if has_code {
            return Ok(());
        }
        let (bytes, codes) = (fs::read(&compile.output)?, archs::codes(compile));
        let has_bitcode = HostObject::parse(&bytes, None).is_ok_and(|object| object.has_bitcode);
        if !has_bitcode && !compile.is_relocatable() {
            return Ok(());
        }
        let symbols = Arc::new(KernelSymbols::of(&bytes));
        let targets = codes.iter().filter_map(|code| Target::parse(&code.target()).ok());
        let mut targets: Vec<_> =
            targets.flatten().filter(|target| target.arch.missing_figures().is_none()).collect();
        targets.dedup_by(|a, b| a.arch == b.arch);
        if targets.is_empty() && self.pieces.len() == before {
            return Err("its machine code is made only in the device link, for an arch that its command does not name".into());
        }
        for target in targets {
            let identity = ReadyMade {
                kernel: name.into(),
                source: from_root(&self.root, &compile.source),
                has_source: true,
                file: from_root(&self.root, &compile.output),
                language: if target.vendor() == Vendor::Nvidia { Language::Cuda } else { Language::Hip },
                target,
            };
            let (code, functions, symbols) = (Vec::new(), Vec::new(), Some(symbols.clone()));
            self.pieces.push(Piece {
                identity,
                code,
                file_size: bytes.len() as u64,
                functions,
                is_unlinked: true,
                symbols,
                radv: None,
                problem: None,
            });
        }
        Ok(())
    }

    /// Gives each unlinked piece the figures that its functions have in the linked code among the pieces,
    /// unless that is older than it.
    fn apply_linked_code(&mut self) {
        let mut linked = FxHashMap::<_, Vec<_>>::default();
        let (unlinked, others): (Vec<_>, Vec<_>) =
            self.pieces.iter_mut().partition(|piece| piece.is_unlinked);
        for piece in others.iter().filter(|piece| piece.identity.target.arch.missing_figures().is_none()) {
            let functions = piece.functions.iter().map(|function| (function, &**piece));
            linked.entry(piece.identity.target.arch.processor()).or_default().extend(functions);
        }
        let files = others.iter().filter(|piece| piece.identity.target.arch.missing_figures().is_none());
        let files: BTreeSet<_> = files.map(|piece| &piece.identity.file).collect();
        let read = |file: &String| fs::read(self.root.join(file)).unwrap_or_default();
        let files = LazyCell::new(|| Vec::from_iter(files.into_iter().map(read)));
        for piece in unlinked {
            let Some(candidates) = linked.get(&piece.identity.target.arch.processor()) else { continue };
            let own: FxHashSet<_> = piece.functions.iter().map(|function| &function.symbol).collect();
            let is_own = |function: &Function| {
                own.contains(&function.symbol)
                    || piece.symbols.as_ref().is_some_and(|symbols| symbols.has(function))
            };
            let found: Vec<_> = candidates.iter().filter(|(function, _)| is_own(function)).collect();
            // Without a match, the linked code is another object's, unless this one has no kernel that the link keeps.
            let has_kernels =
                !own.is_empty() || piece.symbols.as_ref().is_some_and(|symbols| symbols.registers_kernels);
            let is_in_link = || {
                let object = read(&piece.identity.file);
                files.iter().any(|linked| has_module_of(linked, &object))
            };
            if found.is_empty() && has_kernels && !is_in_link() {
                continue;
            }
            let time = |piece: &Piece| modified(&self.root.join(&piece.identity.file));
            if found.first().is_some_and(|(_, linked)| time(linked) < time(piece)) {
                continue;
            }
            if let Some((_, linked)) = found.first().filter(|_| piece.code.is_empty()) {
                piece.code = linked.code.clone();
            }
            piece.functions = found.into_iter().map(|(function, _)| Function::clone(function)).collect();
            piece.is_unlinked = false;
        }
    }

    fn file(&mut self, path: &Path, name: &str, listed: Option<&ListedCompile>) -> Result<(), AnyError> {
        let meta = path.metadata()?;
        if !meta.is_file() || meta.len() > LARGEST_FILE {
            return Err("it is not a file of at most 4 GiB".into());
        }
        let bytes = kernelfan_model::file_start::read_if(path, inspect::ready_made::may_have_code)?;
        let (bytes, file) =
            (bytes.ok_or("it is no kind of file that holds GPU code")?, from_root(&self.root, path));
        let source = listed.map_or(file.clone(), |listed| from_root(&self.root, &listed.source));
        let modules = modules(&bytes).map_err(|damage| format!("it {damage}"))?;
        let members: Vec<_> =
            modules.iter().filter_map(|module| module.member.as_ref().map(PathBuf::from)).collect();
        let (mut members, is_alone) = (distinct_names(&members, "-").into_iter(), modules.len() == 1);
        for (position, module) in modules.into_iter().enumerate() {
            let kernel = members
                .next()
                .unwrap_or_else(|| if is_alone { name.into() } else { format!("{name}#{}", position + 1) });
            for code in module.images.into_iter().filter(|image| !image.starts_with(b"BC\xc0\xde")) {
                let (vendor, mut arch, functions) =
                    describe(&code).map_err(|damage| format!("its device code {damage}"))?;
                // Only HIP puts SPIR-V into a container.
                let is_hip_spirv = vendor == Vendor::Khronos && *code != *bytes;
                if is_hip_spirv {
                    arch = "amdgcnspirv".into();
                }
                let language = match vendor {
                    _ if is_hip_spirv => Language::Hip,
                    Vendor::Nvidia => Language::Cuda,
                    Vendor::Amd => Language::Hip,
                    Vendor::Vulkan => Language::Glsl,
                    _ => Language::OpenCl,
                };
                let target = Target::of_arch(&arch, vendor, &arch);
                let identity = ReadyMade {
                    kernel: kernel.clone(),
                    source: source.clone(),
                    has_source: listed.is_some(),
                    file: file.clone(),
                    language,
                    target,
                };
                self.pieces.push(Piece::new(identity, code.into(), bytes.len(), functions));
            }
        }
        Ok(())
    }

    /// Its index names the kernels and targets, as the build did.
    fn package(&mut self, path: &Path) -> Result<(), AnyError> {
        let mut files = FxHashMap::default();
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
                // A shader's module is the same for all targets, and gets figures for those that the call names.
                let is_same = |piece: &Piece| piece.identity.kernel == unit.kernel && piece.code == *code;
                if vendor == Vendor::Vulkan
                    && self
                        .pieces
                        .iter()
                        .rev()
                        .take_while(|piece| piece.identity.kernel == unit.kernel)
                        .any(is_same)
                {
                    continue;
                }
                if is_alone || arch == unit.arch {
                    let named = Target::parse(&unit.target).ok().and_then(|mut targets| targets.pop());
                    let target = named
                        .filter(|target| target.arch() == unit.arch)
                        .unwrap_or_else(|| Target::of_arch(&unit.target, vendor, &unit.arch));
                    let target =
                        if vendor == Vendor::Vulkan { Target::of_arch(&arch, vendor, &arch) } else { target };
                    let (file, language) = (from_root(&self.root, path), unit.language.parse()?);
                    let identity = ReadyMade {
                        kernel: unit.kernel.clone(),
                        source: unit.file.path.clone(),
                        has_source: false,
                        file,
                        language,
                        target,
                    };
                    self.pieces.push(Piece::new(identity, code.into(), bytes.len(), functions));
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
