//! Host objects from llama.cpp's sources: cold, after an edit of host code, and with one more arch.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::project::{Project, built, text};
use super::timing::{medians, seconds};
use crate::servers::Server;

const SEVEN: &str = "sm_75,sm_80,sm_86,sm_89,sm_90,sm_100,sm_120";
const EIGHT: &str = "sm_75,sm_80,sm_86,sm_89,sm_90,sm_100,sm_103,sm_120";
const SOURCE: &str = "ggml/src/ggml-cuda/norm.cu";
const OBJECT: &str = "target/kernels/norm.o";

pub(super) fn run(bench: &Bench) -> Result<()> {
    let project = Project::new(bench)?;
    project.copy_in("llama-cpp-sys-2/llama.cpp/ggml", "ggml")?;
    let cublas = bench.tools.join(format!("cublas/targets/{}-linux/include", std::env::consts::ARCH));
    let settings = "emit = 'object'\nown-arch-list = true\nflags = '--use_fast_math -DNDEBUG'";
    project.append(
        "targets.toml",
        format!(
            "include = ['ggml/include', 'ggml/src', {cublas:?}]\n{settings}\n[[kernel]]\nsource = '{SOURCE}'"
        ),
    )?;
    project.append(SOURCE, "int edited() { return 0; }\n")?;
    bench.rows.table("A host object: llama.cpp's norm.cu, 7 archs");
    let times: [f64; 9] = medians(bench.runs, |round| {
        project.remove(&["target", "cache", "home"])?;
        let server = project.sccache_server()?;
        let cold = race(bench, &project, &server, SEVEN)?;
        let source = fs::read_to_string(project.path(SOURCE))?;
        fs::write(
            project.path(SOURCE),
            source.replace(
                &format!("edited() {{ return {round};"),
                &format!("edited() {{ return {};", round + 1),
            ),
        )?;
        let all = [cold, race(bench, &project, &server, SEVEN)?, race(bench, &project, &server, EIGHT)?];
        Ok(all.concat().try_into().expect("there are three races of three"))
    })?;
    for (workload, times) in ["cold", "an edit of host code", "an eighth arch"].iter().zip(times.chunks(3)) {
        bench.rows.race(workload, times[0], "nvcc's one call", times[1]);
        bench.rows.race(workload, times[0], "sccache", times[2]);
    }
    Ok(())
}

/// The seconds of kernelfan, of its own command, and of that command through sccache.
fn race(bench: &Bench, project: &Project, server: &Server, targets: &str) -> Result<[f64; 3]> {
    let build = || {
        let mut build = project.kernelfan("build");
        build.args(["-t", targets]);
        build
    };
    let ours = seconds(&mut build())?;
    let (report, object) = (project.report(&mut build())?, fs::read(project.path(OBJECT))?);
    let command = &built(&report).next().context("the object was not built")?["command"];
    let mut words: Vec<_> = command.as_array().into_iter().flatten().map(text).collect();
    let plain = seconds(project.program(words[0]).args(&words[1..]).stderr(Stdio::null()))?;
    ensure!(fs::read(project.path(OBJECT))? == object, "{OBJECT} differs from its command's");
    // sccache does not cache a command that keeps its files.
    let keep = words.iter().position(|word| *word == "--keep").context("the command has no --keep")?;
    words.drain(keep..keep + 3);
    *words.last_mut().context("the command is empty")? = "sccache.o";
    let sccache = || {
        let mut sccache: Command = project.program(bench.tools.join("peers/bin/sccache"));
        sccache.env("SCCACHE_SERVER_PORT", server.port.to_string());
        sccache
    };
    let cached = seconds(sccache().args(words).stderr(Stdio::null()))?;
    let said = crate::programs::output(sccache().arg("--show-stats"))?;
    ensure!(!said.contains("Non-cacheable reasons"), "sccache did not take the command:\n{said}");
    Ok([ours, plain, cached])
}
