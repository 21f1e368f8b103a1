//! OpenCL C to an AMD code object, with clang and ROCm's device libraries, with the same options and
//! built-ins as AMD's own driver.
//!
//! That driver declares every built-in, optimizes the source, links the libraries and optimizes again. Only `printf`
//! and the media built-ins need those slow steps. So the usual command leaves them out and fails on such a source,
//! which is then compiled again with them.

use kernelfan_engine::SearchPath;
use kernelfan_model::{Arch, Problem};

use super::bitcode_split::SplitFlags;
use crate::argv::flags;
use crate::argv::words::Word;
use crate::discover::clang::{LINKED_PARTS, RAW_BITCODE, common, front_end, line_tables};
use crate::discover::programs::leading_number;
use crate::discover::rocm::{Rocm, TRIPLE};
use crate::graph::{Tracking, in_scratch};
use crate::plan::{CompilePlan, Fallback, Split, Stage};
use crate::{PlanRequest, Toolchains, words};

/// Older libraries define a `printf` that prints nothing. Under this name, a call of it fails to link.
const HIDE_PRINTF: &str = "printf(...)=__unbound_printf(__VA_ARGS__)";
/// What the usual command prints for a source that calls or redefines `printf`, or calls a media built-in.
const FALLBACK_SIGNS: &[&str] =
    &["__unbound_printf", "'printf'", "undeclared identifier 'amd_", "function 'amd_"];
const ALL_BUILT_INS: &str = "opencl-c.h";
const STRIP: [&str; 2] = ["-mllvm", "-amdgpu-internalize-symbols"];
/// From this version on, clang leaves `printf` unbound under `-flto`, and its linker needs no `-flto` to know the arch.
const LINKS_BITCODE_BY_DEFAULT_FROM: u32 = 21;

const SPLIT_FLAGS: SplitFlags = SplitFlags {
    whole: &[
        "-w",
        "-mwavefrontsize64",
        "-mno-wavefrontsize64",
        "-mcumode",
        "-mno-cumode",
        "-cl-denorms-are-zero",
        "-cl-fp32-correctly-rounded-divide-sqrt",
        "-cl-single-precision-constant",
    ],
    starts: &["-D", "-I", "-U", "-W", "-cl-std=", "-include"],
    needing_source: &[
        "-cl-fast-relaxed-math",
        "-cl-finite-math-only",
        "-cl-mad-enable",
        "-cl-no-signed-zeros",
        "-cl-unsafe-math-optimizations",
        "-fapprox-func",
        "-fassociative-math",
        "-ffast-math",
        "-ffinite-math-only",
        "-ffp-contract=fast",
        "-ffp-contract=off",
        "-ffp-contract=on",
        "-fno-honor-infinities",
        "-fno-honor-nans",
        "-fno-signed-zeros",
        "-freciprocal-math",
        "-funsafe-math-optimizations",
    ],
    last_own_define: Some(HIDE_PRINTF),
};

pub(super) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let options = &*request.options;
    let rocm = toolchains.rocm(request, |_, _| Ok(()))?;
    let (stage, link): (&[&str], _) = match options {
        _ if options.is_linked => (&["-flto", "-c"], rocm.link_bitcode(request)),
        _ if options.strip_unused => (&STRIP, Vec::new()),
        _ => (&[], Vec::new()),
    };
    let bare =
        source_command(request, &rocm, words![rocm.library_path(), format!("-D{HIDE_PRINTF}"), ..stage]);
    let compile = toolchains.with_flush_control(&rocm, bare.clone())?;
    let libraries = words![..&compile[1..=compile.len() - bare.len()], rocm.library_path()];

    let dialect = words![
        &rocm.clang.0.path,
        ..["-x", "cl", &format!("--target={TRIPLE}"), "-mcpu=gfx900", "-nogpulib"],
        ..front_end(options)
    ];
    let split = || toolchains.bitcode_split(&rocm.clang.0, options, &SPLIT_FLAGS, &compile);
    let split = (!options.is_linked).then(split).flatten().map(Split::Bitcode);
    let plan = toolchains.clang_plan(request, &rocm.clang, &dialect, Tracking::Depfile, compile, link)?;
    let preamble = flags::include(ALL_BUILT_INS) + &plan.search.preamble;
    let fallback = Fallback {
        signs: FALLBACK_SIGNS,
        stages: full_builtin_stages(request, &rocm, libraries),
        search: SearchPath { preamble, ..(*plan.search).clone() }.into(),
    };
    Ok(CompilePlan { split, fallback: Some(fallback), ..plan })
}

/// Stages that declare all built-ins, and that link the libraries only after the optimizer has bound `printf`.
fn full_builtin_stages(request: &PlanRequest, rocm: &Rocm, libraries: Vec<Word>) -> Vec<Stage> {
    let options = &*request.options;
    let declare = ["-include", ALL_BUILT_INS];
    let strip = options.strip_unused.then_some(STRIP).into_iter().flatten();
    if !options.is_linked {
        // The linker is given bitcode, and so it optimizes for the second time.
        let level = options.opt_level.to_digit(10).unwrap_or(2);
        let bitcode = match rocm.clang.0.major {
            ..LINKS_BITCODE_BY_DEFAULT_FROM => words!["-flto"],
            _ => words!["-Xclang", "-emit-llvm-bc", format!("-Wl,--lto-O{level},--lto-CGO{level}")],
        };
        let late = ["-Xclang", "-mlink-builtin-bitcode-postopt"];
        let command =
            source_command(request, rocm, words![..libraries, ..declare, ..strip, ..late, ..bitcode]);
        return vec![Stage::compile(Tracking::Depfile, vec![command])];
    }
    // The optimizer numbers the formats of `printf` from 1 in each module, so the sources are joined before it runs.
    let part = source_command(request, rocm, words!["-nogpulib", ..declare, ..RAW_BITCODE]);
    let start = words![&rocm.clang.0.path, ..target(request, rocm), "-Qunused-arguments", ..&options.flags];
    let joined = in_scratch("joined.bc");
    let join = words![..&start, "-nogpulib", "-c", "-emit-llvm", "-x", "ir", LINKED_PARTS, "-o", &joined];
    let link = words![..&start, ..libraries, ..strip, "-x", "ir", &joined, "-o", Word::Output];
    Stage::compile(Tracking::Depfile, vec![part]).then(Stage::link(vec![join, link]))
}

fn target(request: &PlanRequest, rocm: &Rocm) -> Vec<Word> {
    let options = &*request.options;
    let processor = format!("-mcpu={}", request.arch().id);
    words![format!("--target={TRIPLE}"), processor, rocm.version(), ..common(options), ..line_tables(options)]
}

/// A command that reads a source. The user's options come after `more`, so they take precedence.
fn source_command(request: &PlanRequest, rocm: &Rocm, more: Vec<Word>) -> Vec<Word> {
    words![
        &rocm.clang.0.path,
        "-x",
        "cl",
        ..target(request, rocm),
        ..drivers_options(request),
        ..more,
        ..front_end(&request.options),
        ..Tracking::Depfile.words(),
        Word::Source,
        "-o",
        Word::Output
    ]
}

/// What ROCm's runtime adds to each compile. Its list of extensions is left out, since clang enables the same ones.
fn drivers_options(request: &PlanRequest) -> Vec<Word> {
    let arch = request.arch();
    let version = if matches!(number(arch), 600..900) { 120 } else { 200 };
    // The driver takes this size from the card's memory. It is the least that OpenCL allows.
    let variable_size = request.options.is_opencl_2().then_some("-DCL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE=65536");
    words![
        "-cl-kernel-arg-info",
        format!("-D__OPENCL_VERSION__={version}"),
        ..has_images(arch).then_some("-D__IMAGE_SUPPORT__=1"),
        ..variable_size
    ]
}

/// The digits that follow `gfx`: 803, or 90 for gfx90a.
fn number(arch: &Arch) -> u32 {
    leading_number(arch.id.trim_start_matches("gfx")).unwrap_or_default()
}

/// The compute GPUs from CDNA 3 on have no image instructions.
fn has_images(arch: &Arch) -> bool {
    !["gfx94", "gfx95", "gfx9-4-", "gfx125", "gfx12-5-"].iter().any(|start| arch.id.starts_with(start))
}
