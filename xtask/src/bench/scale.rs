//! Builds of very many units. No compiler's time is measured here, so the compiler is replaced by a script
//! that copies real outputs.

use std::fs;

use anyhow::Result;

use super::Bench;
use super::project::{OUT_DIR, Project};
use super::rows::time;
use super::timing::{Taken, medians, seconds, take};
use crate::programs::output;

const ARCHS: [&str; 10] =
    ["gfx600", "gfx601", "gfx700", "gfx701", "gfx801", "gfx802", "gfx803", "gfx900", "gfx902", "gfx906"];

const STAND_IN: &str = r#"#!/bin/sh
case "$*" in *.cl\ -o\ *) ;; *) exec /usr/bin/clang-19 "$@";; esac
for word; do
    case $word in -mcpu=*) arch=${word#*=};; *.d) depfile=$word;; *.cl) source=$word;; esac
done
echo "$word: $source kernels/common.h /usr/lib/llvm-19/lib/clang/19/include/opencl-c-base.h" > "$depfile"
exec cp "real/$arch/k0.hsaco" "$word"
"#;

pub(super) fn run(bench: &Bench) -> Result<()> {
    bench.rows.table("Nothing changed");
    race(bench, 80, "800 units")?;
    let (project, first) = race(bench, 1000, "10,000 units")?;
    let (mut strace, build) = (project.program("strace"), project.kernelfan("build"));
    output(
        strace
            .args(["-f", "-e", "trace=execve", "-o", "trace"])
            .arg(build.get_program())
            .args(build.get_args()),
    )?;
    let started = fs::read_to_string(project.path("trace"))?.matches("execve(").count() - 1;
    bench.rows.fact("processes that it starts", &started.to_string());
    if bench.is_full {
        let (large, large_first) = built(bench, 10_000)?;
        let [small, ours, megabytes] = medians(11, |_| {
            let (small, taken) =
                (seconds(&mut project.kernelfan("build"))?, take(&mut large.kernelfan("build"))?);
            Ok([small, taken.seconds, taken.megabytes])
        })?;
        let growth = |ours: f64, small: f64, megabytes: f64| {
            format!("{}, {:.1} times that of 10,000; {megabytes:.0} MB", time(ours), ours / small)
        };
        bench.rows.fact("100,000 units", &growth(ours, small, megabytes));
        bench.rows.fact(
            "first build of 100,000 units (one run)",
            &growth(large_first.seconds, first.seconds, large_first.megabytes),
        );
    }
    Ok(())
}

/// Also gives what the first build took.
fn race<'a>(bench: &'a Bench, kernels: usize, name: &str) -> Result<(Project<'a>, Taken)> {
    let (project, first) = built(bench, kernels)?;
    let edge = |(kernel, arch)| {
        (format!("{arch}/k{kernel}.hsaco"), format!("kernels/k{kernel}.cl"), format!("./clang -mcpu={arch}"))
    };
    project
        .write_ninja("tuned", (0..kernels).flat_map(|kernel| ARCHS.map(|arch| (kernel, arch))).map(edge))?;
    seconds(&mut project.ninja("tuned"))?;
    let [ours, ninja] = medians(101, |_| project.race())?;
    bench.rows.race(name, ours, "Ninja", ninja);
    Ok((project, first))
}

fn built(bench: &Bench, kernels: usize) -> Result<(Project<'_>, Taken)> {
    let project = Project::new(bench)?;
    project.append("kernels/common.h", "#define VALUE 1\n")?;
    for kernel in 0..kernels {
        project.append(
            &format!("kernels/k{kernel}.cl"),
            format!("#include \"common.h\"\nkernel void k(global int *out) {{ *out = VALUE + {kernel}; }}\n"),
        )?;
    }
    project
        .append("targets.toml", format!("targets = {ARCHS:?}\n[[kernel]]\nsource = \"kernels/*.cl\"\n"))?;
    output(project.kernelfan("build").args(["-k", "k0"]))?;
    fs::rename(project.path(OUT_DIR), project.path("real"))?;
    project.append("clang", STAND_IN)?;
    output(project.program("chmod").args(["+x", "clang"]))?;
    project.append("targets.toml", "[toolchains.clang]\npath = \"./clang\"\n")?;
    let first = take(&mut project.kernelfan("build"))?;
    Ok((project, first))
}
