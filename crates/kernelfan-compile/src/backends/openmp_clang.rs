//! C or C++ with OpenMP offload to an executable, with clang.

use kernelfan_engine::path::parent;
use kernelfan_engine::{Key, SearchPath};
use kernelfan_model::Problem;

use super::openmp_gcc::{link_inputs, stages};
use crate::argv::words::Word;
use crate::discover::clang::{Clang, common, front_end, line_tables};
use crate::graph::Tracking;
use crate::plan::{CompilePlan, Stage};
use crate::{PlanRequest, Toolchains, words};

const NOISE: &[&str] = &["is not a recognized feature for this target (ignoring feature)"];

pub(super) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let (options, arch) = (&*request.options, request.arch());
    let rocm = toolchains.rocm(request, |clang, _| has_device_runtime(toolchains, clang))?;
    let clang = &rocm.clang.0;
    let offload = |arch: &str| words![&clang.path, "-fopenmp", format!("--offload-arch={arch}")];
    let start = words![..offload(&arch.id), rocm.library_path(), ..common(options), ..line_tables(options)];
    // Clang matches isa(…) against features, and would silently pick the base function. `fiji` is GCC's name.
    let names = [arch.processor()].into_iter().chain((arch.processor() == "gfx803").then(|| "fiji".into()));
    let isa = names.flat_map(|name| words!["-Xclang", "-target-feature", "-Xclang", format!("+{name}")]);
    // The user's flags go to the compile and the link alike, and neither should warn of the other's.
    let quiet = ["-Wno-source-uses-openmp", "-Qunused-arguments"];
    let compile = words![
        ..&start,
        rocm.version(),
        ..isa,
        ..quiet,
        "-c",
        ..front_end(options),
        ..Tracking::Stdout.words(),
        Word::Source,
        "-o",
        Word::Output
    ];
    let link = words![
        ..&start,
        format!("-Wl,-rpath,{}/lib", parent(&clang.bin)),
        "-Qunused-arguments",
        ..link_inputs(options)
    ];

    let language = ["-x", if options.has_cxx { "c++" } else { "c" }];
    let dialect =
        words![..offload("gfx900"), "-nogpulib", "--offload-device-only", ..language, ..front_end(options)];
    let asked = words![..&compile[..1], ..language, ..&compile[1..]];
    let plan =
        toolchains.clang_plan(request, &rocm.clang, &dialect, Tracking::Stdout, asked, link.clone())?;
    let linker = toolchains.system_program("ld")?;
    Ok(CompilePlan {
        stages: stages(Stage::compile(Tracking::Stdout, vec![compile]), link),
        tools: toolchains.with_programs(&plan.tools, &[format!("{}/ld.lld", clang.bin), linker])?,
        // The host's pass skips the device's wrapper folders.
        search: SearchPath { is_unordered: true, ..(*plan.search).clone() }.into(),
        noise: NOISE,
        ..plan
    })
}

fn has_device_runtime(toolchains: &Toolchains, clang: &Clang) -> Result<(), Problem> {
    let is_there = toolchains.probe(Key::new("openmp runtime").part(&clang.bin), |probe| {
        let runtimes = ["libomptarget.devicertl.a", "amdgcn-amd-amdhsa/libompdevice.a"];
        runtimes.iter().any(|name| probe.is_file(&format!("{}/lib/{name}", parent(&clang.bin))))
    });
    let missing = || {
        Problem::missing(
            format!("clang {} has no OpenMP device runtime", clang.version),
            "sudo apt-get install clang-19 lld-19 libomp-19-dev clang-tools-19",
        )
    };
    if *is_there { Ok(()) } else { Err(missing()) }
}
