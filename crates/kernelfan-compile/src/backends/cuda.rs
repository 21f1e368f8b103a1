//! CUDA to a cubin, PTX or a host object, with nvcc.

use kernelfan_engine::os::{SYSTEM, System};
use kernelfan_engine::path::parent;
use kernelfan_engine::{Key, Roots, SCRATCH};
use kernelfan_model::{Arch, Cause, Cudart, Emit, HostFormat, Problem};

use super::cuda_steps;
use crate::argv::words::Word;
use crate::discover::cuda_toolkit::{Toolkit, ptx_file};
use crate::discover::host_compiler::CCBIN;
use crate::graph::Tracking;
use crate::plan::{CompilePlan, HostLink, Split, Stage};
use crate::{CompileOptions, DeviceLinking, HostTarget, PlanRequest, SourcePositions, Toolchains, words};

/// The pieces from which the commands for every kind of output are made.
struct Nvcc<'a> {
    toolchains: &'a Toolchains,
    request: &'a PlanRequest,
    toolkit: &'a Toolkit,
    /// Without the flags that choose the host compiler or ask for device linking.
    options: &'a CompileOptions,
    linking: DeviceLinking,
    /// The words that every command starts with.
    start: Vec<Word>,
    /// `debug` or the flags ask for line tables.
    has_lines: bool,
    /// The flag for line tables, unless the user's flags have it.
    lines: Option<&'static str>,
}

pub(super) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    request.options.include.iter().try_for_each(|folder| check_text(folder, &['`', '"', '\\']))?;
    let (linking, flags) = request.options.device_linking();
    let options = &CompileOptions { flags: without_ccbin(flags), ..(*request.options).clone() };
    let (toolkit, why) = toolchains.choose_toolkit(request)?;
    let (target, host) = (HostTarget::of(options)?, toolchains.host_compiler(&request.options)?.path);
    // CUDA's headers are the same for every processor, so a cross build needs no second set.
    let headers = toolkit
        .target_folder
        .iter()
        .filter(|_| target.is_some())
        .flat_map(|folder| ["--target-directory", folder]);
    let program = words![&toolkit.nvcc, ..headers];
    let facts = toolchains.host_facts(&program, &host, &front_end(options), &options.flags)?;
    let has_own_lines = facts.flags.iter().any(|flag| is_lines(flag));
    let has_lines = options.debug || has_own_lines;
    let start =
        words![..toolchains.without_folder(has_lines || options.is_linked)?, ..program, "-ccbin", &host];
    let lines = (options.debug && !has_own_lines).then_some("-lineinfo");
    let nvcc = Nvcc { toolchains, request, toolkit: &toolkit, options, linking, start, has_lines, lines };

    if options.is_linked || linking == DeviceLinking::Optimized {
        toolkit.check_optimizer()?;
    }
    let is_object = options.emit == Emit::Object;
    let stages = match linking {
        _ if is_object => vec![Stage::compile(Tracking::Depfile, vec![nvcc.object()])],
        DeviceLinking::Relocatable | DeviceLinking::Optimized if !request.arch().is_ptx() => {
            nvcc.device_linked()
        }
        _ if options.is_linked => nvcc.inlined()?,
        _ => vec![Stage::compile(Tracking::Depfile, nvcc.single()?)],
    };
    let has_host_code = is_object || linking != DeviceLinking::None;
    let has_link = stages.len() > 1 || linking != DeviceLinking::None;
    let names = [
        ("cicc", true),
        ("ptxas", true),
        ("cudafe++", has_host_code),
        ("fatbinary", is_object || has_link),
        ("nvlink", has_link),
    ];
    let programs = names.iter().filter(|(_, is_used)| *is_used).map(|(name, _)| toolkit.program(name));
    let programs =
        [programs.collect::<Result<Vec<_>, _>>()?, facts.programs, vec![toolkit.nvcc.clone()]].concat();
    let folders = runtime_folders(toolchains, &toolkit, target.as_ref());
    let mut files = [facts.files, vec![toolkit.profile.clone(), toolkit.libdevice.clone()]].concat();
    if has_link {
        let device_runtime = options.host_format().archive("cudadevrt");
        files.extend(folders.iter().flatten().map(|folder| format!("{folder}/{device_runtime}")));
        files.push(toolkit.optimizer());
        files.push(format!("{}/crt/link.stub", parent(&toolkit.profile)));
    }
    if has_host_code {
        files.extend(toolkit.unlisted_headers(&facts.search));
    }
    // A wrapper may set variables for nvcc's programs, which its list of steps would not show. On Windows the steps are
    // in cmd's syntax.
    let may_split = stages.len() == 1 && SYSTEM == System::Linux && !toolchains.is_wrapper(&toolkit.nvcc);
    Ok(CompilePlan {
        ptx_bases: if options.shares_ptx && may_split && !is_object && !has_link && !has_lines {
            ptx_bases(&toolkit, request.arch())
        } else {
            Vec::new()
        },
        split: may_split.then_some(Split::Driver(cuda_steps::SPLIT)),
        roots: Roots::default().with("cuda", toolkit.folder()),
        libraries: vec![toolkit.libdevice.clone()],
        embeds_root: SourcePositions::of(&facts.flags) == SourcePositions::Opaque
            || SYSTEM != System::Linux && (has_lines || has_host_code),
        obeys_epoch: true,
        diagnose: if options.has_own_arch_list { names_with_arch_list } else { |_| None },
        check: |sources, _| sources.iter().try_for_each(|source| check_source(source)),
        host_link: is_object.then(|| HostLink {
            linker: words![&host],
            device_link: nvcc.device_link_object(folders.as_deref().unwrap_or_default()),
            device_linkers: Vec::new(),
            replaces_objects: false,
            folders,
            runtime,
        }),
        ..CompilePlan::new(
            request,
            toolkit.toolchain(why),
            stages,
            toolchains.tools(&programs, &files)?,
            facts.search.into(),
        )
    })
}

/// CUB's and Thrust's namespaces are named after the list of archs, which then differs between host and device code.
fn names_with_arch_list(log: &str) -> Option<Problem> {
    let has_namespace = |line: &str| ["THRUST_", "CUB_", "_V_"].iter().any(|start| line.contains(start));
    let is_sign = |line: &str| line.contains(".stub.c") && line.contains("_SM_") && has_namespace(line);
    log.lines().any(is_sign).then(|| {
        Problem::new(
            Cause::Other,
            "`own-arch-list` does not work for a source that launches kernels of CUB or Thrust",
        )
        .with_hint(
            "their names have the list of archs in them, so set `own-arch-list = false` for this kernel",
        )
    })
}

impl Nvcc<'_> {
    fn compile(&self, what: Vec<Word>, output: Word) -> Vec<Word> {
        let source =
            words![..self.lines, ..front_end(self.options), ..Tracking::Depfile.words(), Word::Source];
        words![..&self.start, "-x", "cu", ..what, ..source, "-o", output]
    }

    /// One source to a cubin or PTX.
    fn single(&self) -> Result<Vec<Vec<Word>>, Problem> {
        let arch = self.request.arch();
        let relocatable = (self.linking != DeviceLinking::None).then_some("-rdc=true");
        let code =
            words![Word::Archs(vec![format!("-arch={}", arch.id)]), ..relocatable, ..identity("-Xcicc")];
        if arch.is_ptx() {
            Ok(vec![self.compile(words!["-ptx", ..code], Word::Output)])
        } else if self.has_lines {
            Ok([vec![self.compile(words!["-ptx", ..code], ptx_file(arch))], self.finish_ptx()?].concat())
        } else {
            Ok(vec![self.compile(words!["-cubin", ..code, ..self.assembler_flags()], Word::Output)])
        }
    }

    /// The sources of `link`, optimized as one program.
    fn inlined(&self) -> Result<Vec<Stage>, Problem> {
        let arch = self.request.arch();
        let join = words![
            "-dlink",
            "-dlto",
            "-cubin",
            "-Xnvlink",
            "--emit-ptx",
            format!("-arch=sm_{}", arch.version()),
            ..self.lines
        ];
        let join =
            words![..&self.start, ..join, ..&self.options.flags, Word::Parts(&[]), "-o", ptx_file(arch)];
        let part = words![
            "-fatbin",
            "-rdc=true",
            code_for(arch, DeviceLinking::Optimized),
            ..self.seed(),
            ..identity("-Xcicc")
        ];
        let part = Stage::compile(Tracking::Depfile, vec![self.compile(part, Word::Output)]);
        Ok(Stage { extension: "fatbin", ..part }.then(Stage::link([vec![join], self.finish_ptx()?].concat())))
    }

    /// A cubin from relocatable code, with the device runtime that launches kernels from kernels.
    fn device_linked(&self) -> Vec<Stage> {
        let optimized = if self.linking == DeviceLinking::Optimized {
            words!["-dlto", ..self.assembler_flags()]
        } else {
            Vec::new()
        };
        let link = words![
            "-dlink",
            "-cubin",
            format!("-arch={}", self.request.arch().id),
            ..optimized,
            ..self.lines
        ];
        let link = words![..&self.start, ..link, ..&self.options.flags, Word::Parts(&[]), "-o", Word::Output];
        // Given a fatbin instead of an object, an optimizing link does not find the device runtime.
        let extension = self.options.host_format().object_extension().trim_start_matches('.');
        Stage { extension, ..Stage::compile(Tracking::Depfile, vec![self.object()]) }
            .then(Stage::link(vec![link]))
    }

    fn object(&self) -> Vec<Word> {
        let codes = self
            .request
            .archs
            .iter()
            .map(|arch| code_for(arch, if arch.is_ptx() { DeviceLinking::None } else { self.linking }));
        let relocatable = (self.linking != DeviceLinking::None).then_some("-rdc=true");
        let device = words![
            ..codes,
            ..relocatable,
            "-Xptxas",
            "-v",
            ..self.seed(),
            ..identity("-Xcudafe"),
            ..self.own_arch_list()
        ];
        self.compile(words!["-c", ..self.host_flags(), ..device], Word::Output)
    }

    /// The object that holds the linked device code of an archive's members. Linked code has no PTX.
    fn device_link_object(&self, folders: &[String]) -> Vec<Word> {
        let mut versions: Vec<_> = self.request.archs.iter().map(Arch::version).collect();
        versions.sort_unstable();
        versions.dedup();
        let codes =
            versions.iter().map(|version| format!("-gencode=arch=compute_{version},code=sm_{version}"));
        let optimized = (self.linking == DeviceLinking::Optimized).then_some("-dlto");
        let link = words![
            "-dlink",
            ..self.host_flags(),
            ..codes,
            ..optimized,
            ..self.lines,
            ..folders.iter().map(|folder| format!("-L{folder}"))
        ];
        words![..&self.start, ..link, ..&self.options.flags, Word::Parts(&[]), "-o", Word::Output]
    }

    fn finish_ptx(&self) -> Result<Vec<Vec<Word>>, Problem> {
        let flags = self.options.flags.iter().filter(|flag| !is_lines(flag));
        self.toolchains.finish_ptx(
            self.request,
            self.has_lines,
            words![..&self.start, "-cubin", ..self.assembler_flags(), ..flags],
        )
    }

    fn level(&self) -> u32 {
        self.options.opt_level.to_digit(10).unwrap_or(2)
    }

    /// A cubin does not record its spills, so ptxas is made to print them.
    fn assembler_flags(&self) -> Vec<Word> {
        words!["-Xptxas", "-v", ..(self.level() < 3).then(|| format!("-Xptxas=-O{}", self.level()))]
    }

    /// Without --keep, the process ID ends up in a symbol.
    fn host_flags(&self) -> Vec<Word> {
        // On Windows, Rust and CMake link the C runtime as a DLL.
        let host = if self.options.host_format() == HostFormat::Coff { "/MD" } else { "-fPIC" };
        words![format!("-O{}", self.level()), "-Xcompiler", host, "--keep", "--keep-dir", SCRATCH]
    }

    /// In a source with no external function, such as one of template instances, nvcc would put the time and the
    /// process ID into symbols.
    fn seed(&self) -> Option<Word> {
        self.toolkit
            .takes_seed
            .then_some(Word::Derived(|names| format!("--frandom-seed={}", names.identity())))
    }

    /// Redefines `__CUDA_ARCH_LIST__` by way of `__CUDA_ARCH__`, which the host's pass leaves unexpanded.
    fn own_arch_list(&self) -> Vec<Word> {
        if !self.options.has_own_arch_list {
            return Vec::new();
        }
        let mut numbers: Vec<_> =
            self.request.archs.iter().filter_map(|arch| Some(arch.rank()?.0 * 10)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let all: Vec<_> = numbers.iter().map(u32::to_string).collect();
        let macros = [
            "__CUDA_ARCH_LIST__=KERNELFAN_ARCHS(__CUDA_ARCH__)".into(),
            "KERNELFAN_ARCHS(arch)=KERNELFAN_ARCHS_OF(arch)".into(),
            "KERNELFAN_ARCHS_OF(arch)=KERNELFAN_ARCHS_##arch".into(),
            format!("KERNELFAN_ARCHS___CUDA_ARCH__={}", all.join(",")),
        ];
        let own = all.iter().map(|number| format!("KERNELFAN_ARCHS_{number}={number}"));
        words!["-U__CUDA_ARCH_LIST__", ..macros.into_iter().chain(own).map(|text| define(&text))]
    }
}

/// Names in anonymous namespaces hold a hash of this, which is otherwise the source's absolute path.
fn identity(tool: &str) -> Vec<Word> {
    words![tool, Word::Derived(|names| format!("--orig_src_path_name={}", names.identity()))]
}

fn code_for(arch: &Arch, linking: DeviceLinking) -> String {
    let code =
        if linking == DeviceLinking::Optimized { &format!("lto_{}", arch.version()) } else { &*arch.id };
    format!("-gencode=arch=compute_{},code={code}", arch.version())
}

/// The archs at which the instruction set grew. The archs between them add no instructions, and each candidate costs a
/// run of the preprocessor. An `a` or `f` target has features that no other arch's PTX can use.
fn ptx_bases(toolkit: &Toolkit, arch: &Arch) -> Vec<String> {
    let Some(own) = arch.version().parse::<u32>().ok().filter(|_| !arch.is_ptx()) else { return Vec::new() };
    let older = [120, 100, 90, 89, 80, 75, 70, 60, 50].into_iter().filter(|version| *version < own);
    older
        .map(|version| version.to_string())
        .filter(|version| toolkit.knows(&format!("sm_{version}")))
        .collect()
}

pub(super) fn runtime(cudart: Cudart, linking: DeviceLinking) -> Vec<&'static str> {
    let own: &[_] = if cudart == Cudart::Static {
        &["cudart_static", "stdc++", "dl", "rt", "pthread"]
    } else {
        &["cudart", "stdc++"]
    };
    (linking != DeviceLinking::None).then_some("cudadevrt").into_iter().chain(own.iter().copied()).collect()
}

/// Where the toolkit has the runtime's libraries for the machine that will run the code.
fn runtime_folders(
    toolchains: &Toolchains,
    toolkit: &Toolkit,
    target: Option<&HostTarget>,
) -> Result<Vec<String>, Problem> {
    let Some(target) = target else { return Ok(toolkit.library_folders.clone()) };
    // NVIDIA calls Arm servers `sbsa`.
    let names = [target.processor].into_iter().chain((target.processor == "aarch64").then_some("sbsa"));
    let mut folders: Vec<_> =
        names.map(|name| format!("{}/targets/{name}-linux/lib", toolkit.folder())).collect();
    let hint = format!("install NVIDIA's cross packages, which put it in {}", folders.join(" or "));
    folders
        .retain(|folder| *toolchains.probe(Key::new("folder").part(folder), |probe| probe.is_folder(folder)));
    if folders.is_empty() {
        Err(Problem::missing(format!("this CUDA toolkit has no runtime library for {}", target.triple), hint))
    } else {
        Ok(folders)
    }
}

fn without_ccbin(flags: Vec<String>) -> Vec<String> {
    let (mut kept, mut flags) = (Vec::new(), flags.into_iter());
    while let Some(flag) = flags.next() {
        match CCBIN.iter().find_map(|option| flag.strip_prefix(option)) {
            Some("") => drop(flags.next()),
            Some(_) => {}
            None => kept.push(flag),
        }
    }
    kept
}

/// nvcc hands its arguments to a shell, inside double quotes.
fn check_source(path: &str) -> Result<(), Problem> {
    let is_expanded = |after: &str| !after.is_empty() && !after.starts_with(['/', ' ', '.']);
    check_text(
        path,
        if path.split('$').skip(1).any(is_expanded) || path.contains("$$") {
            &['$']
        } else {
            &['`', '"', '\\']
        },
    )
}

fn check_text(path: &str, unsafe_chars: &[char]) -> Result<(), Problem> {
    let Some(char) = path.chars().find(|char| unsafe_chars.contains(char)) else { return Ok(()) };
    Err(Problem::new(Cause::Other, format!("nvcc would let a shell interpret the {char} in {path}"))
        .with_hint("rename it"))
}

fn is_lines(flag: &str) -> bool {
    matches!(flag, "-lineinfo" | "--generate-line-info")
}

/// nvcc splits values at commas and undoes one level of backslashes, and then a shell undoes another.
fn define(text: &str) -> String {
    let escapes = [("\\", r"\\\\"), ("$", r"\\$"), ("`", r"\\`"), (",", r"\,"), ("\"", "\\\"")];
    // cmd leaves backslashes, dollars and backquotes alone.
    let escapes = if SYSTEM == System::Windows { &escapes[3..] } else { &escapes };
    escapes.iter().fold(format!("-D{text}"), |text, (plain, escaped)| text.replace(plain, escaped))
}

fn front_end(options: &CompileOptions) -> Vec<Word> {
    let include = options
        .include
        .iter()
        .map(|folder| if folder.contains(',') { format!("-I\"{folder}\"") } else { format!("-I{folder}") });
    words![
        ..options.std.iter().map(|std| format!("-std={std}")),
        ..include,
        Word::Defines(define),
        ..&options.flags
    ]
}
