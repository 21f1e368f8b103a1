//! A subset of llama.cpp's own CMake build: with no launcher, and with kernelfan, ccache and sccache as that.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Bench;
use super::project::Project;
use super::timing::{medians, seconds};
use crate::programs::output;

const SOURCES: [&str; 3] = ["norm", "scale", "rope"];
const THREE: &str = "75-virtual;86-real;89-real";
const FOUR: &str = "75-virtual;86-real;89-real;90-real";
const HEADER: &str = "llama/ggml/src/ggml-cuda/common.cuh";
const PEERS: [&str; 3] = ["no launcher", "ccache", "sccache"];
const WORKLOADS: [&str; 4] =
    ["cold", "a second build folder", "a comment in a shared header", "one more arch"];

pub(super) fn run(bench: &Bench) -> Result<()> {
    let project = Project::new(bench)?;
    project.copy_in("llama-cpp-sys-2/llama.cpp", "llama")?;
    let launchers = [
        bench.binary.clone(),
        PathBuf::new(),
        bench.tools.join("ccache/bin/ccache"),
        bench.tools.join("peers/bin/sccache"),
    ];
    configure(bench, &project, THREE, "three")?;
    configure(bench, &project, FOUR, "four")?;
    bench.rows.table(&format!("Launcher: {} sources of llama.cpp's CMake build, 3 archs", SOURCES.len()));
    let times: [f64; 16] = medians(bench.runs, |round| {
        project.remove(&["home", "builds"])?;
        let server = project.sccache_server()?;
        let race = |configured: &str, folder: &str| -> Result<Vec<f64>> {
            let time = |(number, launcher): (usize, &PathBuf)| {
                let mut ninja =
                    ninja(bench, &project, configured, &format!("builds/{folder}-{number}"), launcher)?;
                seconds(ninja.env("SCCACHE_SERVER_PORT", server.port.to_string()))
            };
            let times = launchers.iter().enumerate().map(time).collect::<Result<_>>()?;
            check_device_code(&project, folder).map(|()| times)
        };
        let mut all = [race("three", "first")?, race("three", "second")?].concat();
        project.prepend(HEADER, &format!("// comment {round}\n"))?;
        all.extend([race("three", "first")?, race("four", "first")?].concat());
        Ok(all.try_into().expect("there are four races of four"))
    })?;
    let stats = output(project.program(&bench.binary).args(["cache", "stats"]))?;
    ensure!(!stats.contains("plain"), "kernelfan left calls to the plain compiler:\n{stats}");
    for (workload, times) in WORKLOADS.iter().zip(times.chunks(launchers.len())) {
        PEERS
            .iter()
            .zip(&times[1..])
            .for_each(|(peer, theirs)| bench.rows.race(workload, times[0], peer, *theirs));
    }
    Ok(())
}

fn object(source: &str) -> String {
    format!("ggml/src/ggml-cuda/CMakeFiles/ggml-cuda.dir/{source}.cu.o")
}

/// Configures `folder` with a launcher that [`ninja`] replaces, so that CMake runs only once for each list of archs.
fn configure(bench: &Bench, project: &Project, archs: &str, folder: &str) -> Result<()> {
    let cublas = bench.tools.join(format!("cublas/targets/{}-linux", std::env::consts::ARCH));
    let off = [
        "GGML_CCACHE",
        "GGML_NATIVE",
        "GGML_CUDA_NCCL",
        "LLAMA_BUILD_COMMON",
        "LLAMA_BUILD_TESTS",
        "LLAMA_BUILD_TOOLS",
        "LLAMA_BUILD_EXAMPLES",
        "LLAMA_BUILD_APP",
    ];
    let mut cmake = project.program("cmake");
    cmake.args([
        "-S",
        "llama",
        "-B",
        folder,
        "-G",
        "Ninja",
        "-DCMAKE_BUILD_TYPE=Release",
        "-DGGML_CUDA=ON",
        "-DGGML_CUDA_NO_VMM=ON",
    ]);
    cmake.args(off.map(|name| format!("-D{name}=OFF"))).arg(format!("-DCMAKE_CUDA_ARCHITECTURES={archs}"));
    cmake
        .arg("-DCMAKE_CUDA_COMPILER_LAUNCHER=@LAUNCHER@")
        .arg(format!("-DCMAKE_CUDA_FLAGS=-isystem={}/include", cublas.display()));
    // Nothing is linked, so any file serves as these libraries.
    cmake
        .args(["cublas", "cublasLt"].map(|name| format!("-DCUDA_{name}_LIBRARY={}", bench.binary.display())));
    output(&mut cmake).map(drop)
}

/// Ninja, for the objects in `folder`, with the commands that CMake wrote in `configured`.
fn ninja(
    bench: &Bench,
    project: &Project,
    configured: &str,
    folder: &str,
    launcher: &Path,
) -> Result<std::process::Command> {
    let program = bench.tools.join("peers/bin/ninja");
    let listed = output(
        project.program(&program).args(["-C", configured, "-t", "commands", "-s"]).args(SOURCES.map(object)),
    )?;
    let mut text = String::new();
    for (source, command) in SOURCES.iter().zip(listed.lines().filter(|line| line.contains("@LAUNCHER@"))) {
        let (command, object) =
            (command.replace("@LAUNCHER@", &launcher.to_string_lossy()).replace('$', "$$"), object(source));
        text += &format!(
            "rule {source}\n  command = {command}\n  depfile = $out.d\n  deps = gcc\nbuild {object}: {source}\n"
        );
    }
    fs::create_dir_all(project.path(folder))?;
    fs::write(project.path(folder).join("build.ninja"), text)?;
    let mut ninja = project.program(program);
    ninja.args(["-C", folder, &bench.jobs]).env("KERNELFAN_JOBS", &bench.jobs[2..]);
    Ok(ninja)
}

/// The fatbins of kernelfan's objects equal those of the build without a launcher.
fn check_device_code(project: &Project, folder: &str) -> Result<()> {
    let fatbin = |number: usize, source| {
        let object = format!("builds/{folder}-{number}/{}", object(source));
        output(project.program("objcopy").args([
            "-O",
            "binary",
            "--only-section=.nv_fatbin",
            &object,
            "fatbin",
        ]))?;
        anyhow::Ok(fs::read(project.path("fatbin"))?)
    };
    for source in SOURCES {
        let (ours, plain) = (fatbin(0, source)?, fatbin(1, source)?);
        ensure!(
            !plain.is_empty() && ours == plain,
            "the device code of {source}.cu differs from the plain build's"
        );
    }
    Ok(())
}
