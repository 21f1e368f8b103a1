//! HIP and CUDA with the outputs deleted and the cache warm, beside Ninja with a compiler cache.

use std::process::Command;

use anyhow::{Result, ensure};

use super::Bench;
use super::project::Project;
use super::timing::{medians, seconds};
use crate::programs::output;

const AMD: [&str; 8] = ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx1010", "gfx1030", "gfx1036"];
const NVIDIA: [&str; 8] = ["sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_120"];

pub(super) fn run(bench: &Bench) -> Result<()> {
    let (project, each) = (Project::new(bench)?, if bench.is_full { 10 } else { 1 });
    let (ccache, sccache) = (bench.tools.join("ccache/bin/ccache"), bench.tools.join("peers/bin/sccache"));
    let mut edges = Vec::new();
    // The commands that both peers can cache.
    let hip = &*format!(
        "clang-19 -x hip -O3 --rocm-device-lib-path=/usr/lib/{}-linux-gnu/amdgcn/bitcode \
         --offload-device-only --no-gpu-bundle-output -c --offload-arch=",
        std::env::consts::ARCH
    );
    for (extension, header, archs, command) in
        [("hip", "hip/hip_runtime.h", AMD, hip), ("cu", "cuda_runtime.h", NVIDIA, "nvcc -O3 -c -arch=")]
    {
        for number in 0..each {
            let source = format!("{extension}{number}.{extension}");
            project.append(&source, format!("#include <{header}>\n__global__ void k(float *x) {{ x[threadIdx.x] = sinf(x[{number}]); }}\n"))?;
            // The peers cache nvcc only when it writes host objects, so kernelfan writes one for each arch too.
            let emit = if extension == "cu" { "object" } else { "device" };
            for arch in archs {
                let kernel = format!(
                    "source = '{source}'\nname = '{extension}{number}-{arch}'\ntargets = '{arch}'\nemit = '{emit}'"
                );
                project.append("targets.toml", format!("[[kernel]]\n{kernel}\n"))?;
            }
            edges.extend(
                archs.map(|arch| (format!("{arch}/{source}.o"), source.clone(), format!("{command}{arch}"))),
            );
        }
    }
    for (name, launcher) in [("ccache", &ccache), ("sccache", &sccache)] {
        project.write_ninja(
            name,
            edges.iter().cloned().map(|(output, source, command)| {
                (output, source, format!("{} {command}", launcher.display()))
            }),
        )?;
    }
    let server = project.sccache_server()?;
    let with_server = |mut command: Command| {
        command.env("SCCACHE_SERVER_PORT", server.port.to_string());
        command
    };
    let round = |_| {
        project.remove(&["target", "ccache", "sccache"])?;
        Ok([
            seconds(&mut project.kernelfan("build"))?,
            seconds(&mut project.ninja("ccache"))?,
            seconds(&mut with_server(project.ninja("sccache")))?,
        ])
    };
    round(0)?;
    output(project.program(&ccache).arg("--zero-stats"))?;
    output(with_server(project.program(&sccache)).arg("--zero-stats"))?;
    let [ours, with_ccache, with_sccache] = medians(bench.runs, round)?;

    // A peer that compiled would make the comparison unfair.
    let hits = edges.len() * bench.runs;
    let said = output(project.program(&ccache).arg("--print-stats"))?;
    ensure!(said.contains(&format!("direct_cache_hit\t{hits}\n")), "ccache missed:\n{said}");
    let said = output(with_server(project.program(&sccache)).arg("--show-stats"))?;
    let count =
        |name: &str| said.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<usize>().ok());
    // It counts each of nvcc's steps.
    ensure!(count("Cache hits") >= Some(hits) && count("Cache misses") == Some(0), "sccache missed:\n{said}");
    let workload = format!("outputs deleted, {} HIP and CUDA units", edges.len());
    bench.rows.race(&workload, ours, "Ninja with ccache", with_ccache);
    bench.rows.race(&workload, ours, "Ninja with sccache", with_sccache);
    Ok(())
}
