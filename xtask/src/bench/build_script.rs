//! What the library costs a crate that has kernels: a cold `cargo build` of `examples/embed`, without its kernels.

use std::fs;

use anyhow::Result;

use super::Bench;
use super::timing::{medians, take};
use crate::programs::{cargo, repository};

pub(super) fn run(bench: &Bench) -> Result<()> {
    let (folder, examples) = (tempfile::tempdir()?, repository().join("examples/Cargo.toml"));
    fs::copy(repository().join("Cargo.lock"), examples.with_extension("lock"))?;
    let [seconds] = medians(bench.runs, |round| {
        let mut build = cargo();
        build.args(["build", "--quiet", "--package=embed", &bench.jobs, "--manifest-path"]).arg(&examples);
        // Under DOCS_RS no kernel is compiled. Cargo compiles no crate of a registry incrementally.
        build.env("DOCS_RS", "1").env("CARGO_INCREMENTAL", "0");
        Ok([take(build.env("CARGO_TARGET_DIR", folder.path().join(round.to_string())))?.cpu_seconds])
    })?;
    bench.rows.table("A build script");
    bench.rows.fact("CPU time of a cold `cargo build`", &format!("{seconds:.0} s"));
    Ok(())
}
