//! HIP to an AMD code object or a host object, with clang.

use kernelfan_engine::os::{NULL_DEVICE, SYSTEM, System};
use kernelfan_engine::path::{is_absolute, parent};
use kernelfan_engine::{Headers, Job, Key, Probe, Role, SearchPath};
use kernelfan_model::{Emit, HostFormat, Problem};

use super::bitcode_split::SplitFlags;
use super::clang_steps;
use crate::argv::flags;
use crate::argv::words::{Bindings, Word};
use crate::discover::clang::{Clang, common, front_end, line_tables};
use crate::discover::environments::rocm_prefix;
use crate::discover::rocm::Libraries;
use crate::graph::{DEPFILE, Tracking, classify};
use crate::plan::{CompilePlan, HostLink, Split};
use crate::{CompileOptions, DeviceLinking, HostTarget, PlanRequest, Toolchains, words};

pub(crate) const RUNTIME_HEADER: &str = "hip/hip_runtime.h";
/// Clang includes this header before every HIP source.
const CLANG_HEADER: &str = "__clang_hip_runtime_wrapper.h";
/// As `-isystem`, these would break the C++ library's `#include_next`.
const SYSTEM_HEADERS: [&str; 2] = ["/usr/include", "/usr/local/include"];
const ANY_DEVICE: [&str; 3] = ["--offload-device-only", "--offload-arch=gfx900", "-nogpulib"];

const SPLIT_FLAGS: SplitFlags = SplitFlags {
    whole: &[
        "-w",
        "-ffast-math",
        "-munsafe-fp-atomics",
        "-fgpu-flush-denormals-to-zero",
        "-mwavefrontsize64",
        "-mno-wavefrontsize64",
        "-mcumode",
        "-mno-cumode",
        "-fno-exceptions",
        "-fno-rtti",
        "-fno-strict-aliasing",
        "-fPIC",
    ],
    starts: &["-D", "-U", "-I", "-W", "-std=", "--gpu-max-threads-per-block="],
    needing_source: &[],
    last_own_define: None,
};

/// A host object's command may have these too. They are what a build system or hipcc adds, and kernelfan itself.
const OBJECT_FLAGS: SplitFlags = SplitFlags {
    whole: &[
        "-c",
        "-x",
        "hip",
        "-O1",
        "-O2",
        "-O3",
        "-Os",
        "-fPIE",
        "-pthread",
        "-fno-crash-diagnostics",
        "-nogpulib",
        "-nogpuinc",
        "-mllvm",
    ],
    starts: &[
        "-isystem",
        "--offload-arch=",
        "--rocm-path=",
        "--rocm-device-lib-path=",
        "--hip-path=",
        "--hip-device-lib-path=",
        "--driver-mode=",
        "-mcode-object-version=",
        "-cuid=",
        "-fuse-cuid=",
        "-ffile-compilation-dir=",
        "-fvisibility",
        "-amdgpu-early-inline-all=",
        "-amdgpu-function-calls=",
    ],
    ..SPLIT_FLAGS
};

/// Whether the passes of a host object's `command` are known to give the same bytes when they are split.
pub(super) fn may_split_passes(command: &[Word]) -> bool {
    let is_option = |word: &&Word| !matches!(word, Word::Source | Word::Output) && !word.is("-o");
    let words = Bindings::default().fill(&Vec::from_iter(command[1..].iter().filter(is_option).cloned()));
    // Without optimization, the order in which functions are linked shows in the output.
    SplitFlags::allow(&[&SPLIT_FLAGS, &OBJECT_FLAGS], &words)
        && words.iter().any(|word| word.starts_with("-O"))
}

pub(super) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let options = &*request.options;
    let rocm = toolchains.rocm(request, |clang, libraries| {
        reads_runtime_header(
            toolchains,
            clang,
            &words![
                ..start(toolchains, options, clang, libraries),
                ..ANY_DEVICE,
                ..header_flags(toolchains, options)
            ],
        )
    })?;
    let start = start(toolchains, options, &rocm.clang.0, &rocm.libraries);
    let is_object = options.emit == Emit::Object;
    let is_linked = !is_object && (options.is_linked || options.device_linking().0 != DeviceLinking::None);
    let (target, is_coff) = (HostTarget::of(options)?, options.host_format() == HostFormat::Coff);
    if is_object && is_coff && options.device_linking().0 != DeviceLinking::None {
        let message = "HIP's relocatable objects cannot be joined on Windows";
        return Err(Problem::unsupported(
            message,
            "leave -fgpu-rdc out, or build code objects and use `link`",
        ));
    }
    let machine = target.as_ref().map(|target| format!("--target={}", target.triple));
    let (stage, tracking): (&[&str], _) = match is_linked {
        // Rust and CMake link the C runtime as a DLL.
        _ if is_object && is_coff => (&["-fms-runtime-lib=dll", "-c"], Tracking::Stdout),
        _ if is_object => (&["-fPIC", "-c"], Tracking::Stdout),
        true => (
            &["--offload-device-only", "--no-gpu-bundle-output", "-fgpu-rdc", "-emit-llvm", "-c"],
            Tracking::Depfile,
        ),
        false => (&["--offload-device-only", "--no-gpu-bundle-output", "-c"], Tracking::Depfile),
    };
    let archs = request.archs.iter().map(|arch| format!("--offload-arch={}", arch.id));
    let archs = words![..machine.iter(), Word::Archs(archs.collect())];
    // Clang would hash the absolute path.
    let identity = Word::Derived(|names| format!("-cuid={}", names.identity()));
    let compile = words![
        ..&start,
        ..&archs,
        rocm.version(),
        rocm.library_path(),
        ..common(options),
        ..line_tables(options),
        ..stage,
        identity,
        ..front_end(options),
        ..tracking.words(),
        Word::Source,
        "-o",
        Word::Output
    ];
    let compile = if is_object { compile } else { toolchains.with_flush_control(&rocm, compile)? };
    let link = if is_linked { rocm.link_bitcode(request) } else { Vec::new() };
    let dialect = words![..start, ..ANY_DEVICE, ..machine.iter(), ..front_end(options)];
    // Only on Linux have the stages been compared with the plain command.
    let may_split = SYSTEM == System::Linux;
    let split = if is_object || is_linked || !may_split {
        None
    } else {
        toolchains.bitcode_split(&rocm.clang.0, options, &SPLIT_FLAGS, &compile).map(Split::Bitcode)
    };
    let plan = toolchains.clang_plan(request, &rocm.clang, &dialect, tracking, compile, link)?;
    if !is_object {
        return Ok(CompilePlan { split, ..plan });
    }
    let clang = &rocm.clang.0;
    let cross = |target: &HostTarget| toolchains.which(&format!("{}-g++", target.triple)).is_some();
    if let Some(target) = target.as_ref().filter(|target| !cross(target)) {
        return Err(Problem::missing(
            format!("the C++ headers and the linker for {} are not installed", target.triple),
            target.install_hint(),
        ));
    }
    let runtime_folder = installation(&rocm.libraries)
        .unwrap_or_else(|| parent(parent(&rocm.libraries.folder)).into())
        + "/lib";
    let has_runtime =
        target.is_none() && is_absolute(&runtime_folder) && std::path::Path::new(&runtime_folder).is_dir();
    let helpers = ["lld", "llvm-mc", "llvm-objcopy", "clang-offload-bundler"]
        .map(|name| format!("{}/{name}", clang.bin));
    let helpers: Vec<_> = helpers.iter().filter_map(|path| toolchains.which(path)).collect();
    let is_relocatable = options.device_linking().0 != DeviceLinking::None;
    // Host libraries are not linked into a relocatable object.
    let flags = options.flags.iter().filter(|flag| !flag.starts_with("-l"));
    let device_link = words![
        &clang.path,
        "--hip-link",
        "-r",
        "-no-hip-rt",
        "-nostdlib",
        "-Qunused-arguments",
        ..archs,
        rocm.version(),
        rocm.library_path(),
        ..common(options),
        ..flags
    ];
    Ok(CompilePlan {
        // A wrapper may set variables for clang's programs, which its list of steps would not show.
        split: (may_split && !toolchains.is_wrapper(&clang.path))
            .then_some(Split::Driver(clang_steps::SPLIT)),
        // The bundler runs llvm-objcopy to put bitcode into a relocatable object.
        tools: toolchains.with_programs(&plan.tools, if is_relocatable { &helpers } else { &[] })?,
        host_link: Some(HostLink {
            linker: words![&clang.path, ..machine],
            device_link: words![..device_link, Word::Parts(&[]), "-o", Word::Output],
            device_linkers: toolchains
                .which(&target.map_or("ld".into(), |target| format!("{}-ld", target.triple)))
                .into_iter()
                .collect(),
            replaces_objects: true,
            folders: Ok(has_runtime.then_some(runtime_folder).into_iter().collect()),
            runtime: |_, _| vec!["amdhip64", "stdc++"],
        }),
        ..plan
    })
}

/// The ROCm that has HIP's headers, unless clang is left to find it.
fn installation(libraries: &Libraries) -> Option<String> {
    rocm_prefix().map(|(prefix, _)| prefix).or(libraries.hip.clone())
}

/// How every command starts. Clang would look for an installation's headers only after the system's, which may be older.
fn start(
    toolchains: &Toolchains,
    options: &CompileOptions,
    clang: &Clang,
    libraries: &Libraries,
) -> Vec<Word> {
    let (prefix, flagged) = (installation(libraries), header_flags(toolchains, options));
    let named =
        flags::values(&flagged, &["--hip-path"]).pop().or(flags::values(&flagged, &["--rocm-path"]).pop());
    let headers = named.or(prefix.as_deref()).map(|prefix| format!("{prefix}/include")).filter(|folder| {
        let has_runtime = |probe: &mut Probe| probe.is_file(&format!("{folder}/{RUNTIME_HEADER}"));
        !flagged.iter().any(|flag| flag.starts_with("-I"))
            && !SYSTEM_HEADERS.contains(&folder.as_str())
            && *toolchains.probe(Key::new("has HIP").part(folder), has_runtime)
    });
    let headers = headers.into_iter().flat_map(|folder| ["-isystem".into(), folder]);
    words![&clang.path, "-x", "hip", ..prefix.iter().map(|prefix| format!("--rocm-path={prefix}")), ..headers]
}

/// Those of the user's options that say where HIP's headers are.
fn header_flags(toolchains: &Toolchains, options: &CompileOptions) -> Vec<String> {
    let is_about_hip = |flag: &&String| {
        ["--hip-path=", "--rocm-path=", "--hip-version="].iter().any(|start| flag.starts_with(start))
    };
    let has_runtime =
        |folder: &&str| toolchains.engine.files().root().join(folder).join(RUNTIME_HEADER).is_file();
    let folders =
        options.include.iter().map(String::as_str).chain(flags::values(&options.flags, &["-I", "-isystem"]));
    let folders = folders.filter(has_runtime).map(|folder| format!("-I{folder}"));
    options.flags.iter().filter(is_about_hip).cloned().chain(folders).collect()
}

/// HIP's headers and clang change together, and only a test compile shows whether two versions are compatible.
fn reads_runtime_header(toolchains: &Toolchains, clang: &Clang, start: &[Word]) -> Result<(), Problem> {
    let unusable = |why: &str| {
        let message = format!("clang {} cannot compile {RUNTIME_HEADER}: {why}", clang.version);
        Problem::missing(message, "sudo apt-get install libamdhip64-dev clang-19 lld-19, or set ROCM_PATH")
    };
    let search = toolchains.clang_search_path(start).map_err(|problem| unusable(&problem.message))?;
    let trial = words![
        ..start,
        "-fsyntax-only",
        "-include",
        RUNTIME_HEADER,
        ..Tracking::Depfile.words(),
        NULL_DEVICE
    ];
    let command = Bindings { is_tracked: true, ..Bindings::default() }.fill(&trial);
    let tools = toolchains.tools([&clang.path], toolchains.tracing_for([&clang.path]).as_slice())?;
    let verdict = toolchains.probe(Key::new("hip header").list(&command).list(&search.angled), |probe| {
        let preamble = [CLANG_HEADER, RUNTIME_HEADER].map(flags::include).concat();
        let search = SearchPath { preamble, ..search }.into();
        let headers = Headers {
            source: None,
            search,
            defines: String::new(),
            generated: Vec::new(),
            depfiles: vec![DEPFILE.into()],
            obeys_epoch: false,
        };
        let outcome = probe.run(Job {
            headers: Some(headers),
            environment: toolchains.environment.clone(),
            ..Job::new(Role::Probe, vec![command], tools, classify::answer)
        });
        let error = outcome.log.lines().find_map(|line| Some(line.split_once("error: ")?.1));
        if outcome.succeeded() { Ok(()) } else { Err(unusable(error.unwrap_or("it failed"))) }
    });
    (*verdict).clone()
}
