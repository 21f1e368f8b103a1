//! CMake builds with no launcher, and with kernelfan, ccache and sccache as that: llama.cpp, small HIP sources, and many headers.

use std::fs;

use anyhow::{Result, ensure};

use super::Bench;
use super::device_code::write_small_hip_sources;
use super::project::Project;
use super::timing::medians;
use crate::replay::race::{Launcher, Race};

const PEERS: [Launcher; 3] = [Launcher::Plain, Launcher::Ccache, Launcher::Sccache];
const ARCHS: &str = "75-virtual;86-real;89-real";
/// An even sample of the back end's objects, in which template instances have their real share.
const SAMPLE: usize = 12;
const COMMON: &str = "source/ggml/src/ggml-cuda/common.cuh";

/// A workload's name, a file, a text in it, and what is put after that text.
type Edit = (&'static str, &'static str, &'static str, &'static str);

const GGML_EDITS: [Edit; 3] = [
    (
        "an unused declaration in ggml.h",
        "source/ggml/include/ggml.h",
        "GGML_API void    ggml_time_init(void);",
        "\n    GGML_API struct ggml_tensor * ggml_added(struct ggml_tensor * a, int n);",
    ),
    (
        "a member in a host struct of common.cuh",
        COMMON,
        "struct ggml_backend_cuda_context {",
        "\n    int added = 0;",
    ),
    (
        "a device function of common.cuh that few sources call",
        COMMON,
        "x = fmaxf(x, __shfl_xor_sync(0xffffffff, x, offset, width))",
        " + 1e-30f",
    ),
];

const HIP_EDITS: [Edit; 3] = [
    ("a reworded comment", "source/shared.h", "// Shared", " by all"),
    ("an unused declaration", "source/shared.h", "int launches;", "\nint added(int);"),
    ("a host edit", "source/shared.h", "{ launches", " += 1, launches"),
];

fn llama_arguments() -> Vec<String> {
    let off = "GGML_CCACHE GGML_NATIVE GGML_CUDA_NCCL LLAMA_BUILD_COMMON LLAMA_BUILD_TESTS LLAMA_BUILD_TOOLS \
               LLAMA_BUILD_EXAMPLES LLAMA_BUILD_APP";
    off.split(' ').map(|name| format!("-D{name}=OFF")).chain(["-DCMAKE_BUILD_TYPE=Release".into()]).collect()
}

fn copy_llama(project: &Project) -> Result<()> {
    project.copy_in("llama-cpp-sys-2/llama.cpp", "source")
}

pub(super) fn host_code(bench: &Bench) -> Result<()> {
    bench.rows.table(&format!("Launcher: {SAMPLE} of llama.cpp's C and C++ sources"));
    run(bench, &PEERS, &llama_arguments(), (SAMPLE, true), &[], copy_llama)
}

pub(super) fn many_headers(bench: &Bench) -> Result<()> {
    const HEADERS: usize = 3000;
    const FOLDERS: usize = 200;
    bench.rows.table(&format!("Launcher: {SAMPLE} sources with {HEADERS} headers in {FOLDERS} folders"));
    run(bench, &[Launcher::Ccache], &[], (SAMPLE, true), &[], |project| {
        let cmake = "cmake_minimum_required(VERSION 3.21)\nproject(many C)\nfile(GLOB sources *.c)\n\
                     file(GLOB folders folder*)\nadd_library(many ${sources})\ninclude_directories(${folders})\n";
        project.append("source/CMakeLists.txt", cmake)?;
        for number in 0..HEADERS {
            project.append(
                &format!("source/folder{}/h{number}.h", number % FOLDERS),
                format!("int f{number}(void);\n"),
            )?;
        }
        let includes: String = (0..HEADERS).map(|number| format!("#include <h{number}.h>\n")).collect();
        (0..SAMPLE).try_for_each(|number| {
            project.append(&format!("source/k{number}.c"), format!("{includes}int v{number};\n"))
        })
    })
}

pub(super) fn ggml(bench: &Bench) -> Result<()> {
    let cublas = bench.tools.join(format!("cublas/targets/{}-linux", std::env::consts::ARCH));
    let mut arguments = llama_arguments();
    arguments.extend(["-DGGML_CUDA=ON", "-DGGML_CUDA_NO_VMM=ON"].map(String::from));
    arguments.push(format!("-DCMAKE_CUDA_ARCHITECTURES={ARCHS}"));
    arguments.push(format!("-DCMAKE_CUDA_FLAGS=-isystem={}/include", cublas.display()));
    // Nothing is linked, so any file serves as these libraries.
    arguments.extend(
        ["cublas", "cublasLt"].map(|name| format!("-DCUDA_{name}_LIBRARY={}", bench.binary.display())),
    );
    bench.rows.table(&format!("Launcher: {SAMPLE} sources of ggml's CUDA back end, 3 archs"));
    run(bench, &PEERS, &arguments, (SAMPLE, false), &GGML_EDITS, copy_llama)
}

pub(super) fn hip(bench: &Bench) -> Result<()> {
    let arguments = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_COMPILER=clang++-19"].map(String::from);
    let libraries = format!("/usr/lib/{}-linux-gnu/amdgcn/bitcode", std::env::consts::ARCH);
    let project = format!(
        "cmake_minimum_required(VERSION 3.21)\nproject(small CXX)\nfile(GLOB sources *.hip)\n\
         set_source_files_properties(${{sources}} PROPERTIES LANGUAGE CXX)\nadd_library(small ${{sources}})\n\
         target_compile_options(small PRIVATE -x hip --rocm-device-lib-path={libraries}\n\
         --offload-arch=gfx900 --offload-arch=gfx90a --offload-arch=gfx1030)\n"
    );
    bench.rows.table("Launcher: 20 small HIP sources, 3 archs");
    run(bench, &[Launcher::Ccache], &arguments, (20, false), &HIP_EDITS, |folder| {
        folder.append("source/CMakeLists.txt", &project)?;
        write_small_hip_sources(folder, "source/")
    })
}

/// A cold build of a sample of the objects for the GPU or the host. Then one in a second build folder, the same after the
/// objects were deleted, and one after each edit.
fn run(
    bench: &Bench,
    peers: &[Launcher],
    arguments: &[String],
    (sample, is_for_host): (usize, bool),
    edits: &[Edit],
    write_source: impl Fn(&Project) -> Result<()>,
) -> Result<()> {
    const WIDTH: usize = PEERS.len() + 1;
    let times: [f64; 6 * WIDTH] = medians(bench.runs, |_| {
        let project = Project::new(bench)?;
        write_source(&project)?;
        let mut race = Race::new(&project.path(""), &bench.binary, peers, bench.jobs[2..].parse()?)?;
        race.is_for_host = is_for_host;
        let mut rows = Vec::new();
        for folder in ["first", "second"] {
            race.configure(folder, arguments)?;
            race.sample(sample)?;
            rows.push(race.build()?);
        }
        let again = |_| race.clean().and_then(|()| race.build()).map(|times| padded::<WIDTH>(&times));
        rows.push(medians(9, again)?.into());
        for (_, file, anchor, added) in edits {
            let text = fs::read_to_string(project.path(file))?;
            ensure!(text.contains(anchor), "{file} lacks `{anchor}`");
            fs::write(project.path(file), text.replacen(anchor, &format!("{anchor}{added}"), 1))?;
            rows.push(race.build()?);
        }
        Ok(padded(&rows.iter().flat_map(|row| padded::<WIDTH>(row)).collect::<Vec<_>>()))
    })?;
    let workloads = ["cold", "a second build folder", "objects deleted"]
        .into_iter()
        .chain(edits.iter().map(|edit| edit.0));
    for (workload, times) in workloads.zip(times.chunks(WIDTH)) {
        for (peer, theirs) in peers.iter().zip(&times[1..]) {
            bench.rows.race(workload, times[0], &peer.to_string(), *theirs);
        }
    }
    Ok(())
}

fn padded<const N: usize>(times: &[f64]) -> [f64; N] {
    std::array::from_fn(|at| times.get(at).copied().unwrap_or_default())
}
