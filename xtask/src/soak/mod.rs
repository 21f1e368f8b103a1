//! A long-running test of the central property: after any sequence of edits, an incremental build equals a clean one.

mod edits;
mod launcher;
mod project;
pub(crate) mod stand_in;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use project::Project;

use crate::programs::{child_processor_time, release_binary};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only the backends whose names start like this
    backend: Option<String>,
    /// How many edits the stand-in compiler gets
    #[arg(long, default_value_t = 100_000)]
    edits: usize,
    /// How many edits the real compilers share
    #[arg(long, default_value_t = 2000)]
    real_edits: usize,
    /// How many edits of C++ the launcher gets, which are compared with the plain compiler
    #[arg(long, default_value_t = 2000)]
    launcher_edits: usize,
    /// Repeats an earlier run [default: a new one]
    #[arg(long)]
    seed: Option<u64>,
    /// The kernelfan to try [default: a release build of this checkout]
    #[arg(long)]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Compiler {
    StandIn,
    Clang,
    Nvcc,
    Ocloc,
    OpenMp,
}

struct Backend {
    name: &'static str,
    extension: &'static str,
    target: &'static str,
    compiler: Compiler,
    /// The command that compiles a C function for a library, if the kernel calls one.
    library: Option<&'static str>,
    /// Its percentage of the real edits, and how many of them come before each build. Slow compilers get fewer builds.
    share: usize,
    batch: usize,
}

const AMD_LIBRARY: &str = "clang-19 -x cl --target=amdgcn-amd-amdhsa -mcpu=gfx900 -nogpulib -O3";

#[rustfmt::skip]
const BACKENDS: [Backend; 11] = {
    use Compiler::*;
    const fn backend(
        name: &'static str, extension: &'static str, target: &'static str, compiler: Compiler,
        library: Option<&'static str>, share: usize, batch: usize,
    ) -> Backend {
        Backend { name, extension, target, compiler, library, share, batch }
    }
    [
        backend("stand-in",           "cl",  "spirv64",    StandIn, None,              0,  100),
        backend("opencl-amd",         "cl",  "gfx900",     Clang,   None,              16, 4),
        backend("opencl-amd-library", "cl",  "gfx900",     Clang,   Some(AMD_LIBRARY), 14, 4),
        backend("opencl-nvidia",      "cl",  "sm_80",      Clang,   None,              12, 5),
        backend("opencl-spirv",       "cl",  "spirv64",    Clang,   None,              16, 4),
        backend("opencl-intel",       "cl",  "tgllp",      Ocloc,   None,              10, 6),
        backend("hip",                "hip", "gfx90a",     Clang,   None,              8,  6),
        backend("cuda-cubin",         "cu",  "sm_80",      Nvcc,    None,              7,  7),
        backend("cuda-ptx",           "cu",  "compute_80", Nvcc,    None,              5,  7),
        backend("openmp-gcc",         "c",   "gfx900",     OpenMp,  Some("gcc -x c"),  7,  7),
        backend("openmp-clang",       "c",   "gfx1030",    OpenMp,  Some("gcc -x c"),  5,  7),
    ]
};

/// The stand-in's project has this many kernels, each with headers of its own. So one build tries many short runs of
/// edits, and an edit that is noticed seldom hides one that is not.
const STAND_IN_KERNELS: usize = 32;
/// The stand-in's outputs are compared with its own function after each build, and with a clean build this often.
const CLEAN_EVERY: usize = 25;

pub(crate) fn run(options: &Options) -> Result<()> {
    let wanted = options.backend.as_deref().unwrap_or_default();
    let is_wanted = |backend: &&Backend| backend.name.starts_with(wanted);
    let names = [&BACKENDS.map(|backend| backend.name)[..], &launcher::names()].concat();
    let exists = names.iter().any(|name| name.starts_with(wanted));
    ensure!(exists, "there is no such backend. These exist: {}", names.join(", "));
    let binary = options.binary.clone().map_or_else(release_binary, |path| Ok(std::path::absolute(path)?))?;
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("Soaking with --seed {seed}");
    println!("{:18}  edits  builds  outputs checked  not compiled  distinct  CPU seconds", "backend");
    for backend in BACKENDS.iter().filter(is_wanted) {
        let is_real = backend.compiler != Compiler::StandIn;
        let edits = if is_real { (options.real_edits * backend.share).div_ceil(100) } else { options.edits };
        if edits > 0 {
            soak(
                backend,
                &binary,
                edits.div_ceil(backend.batch),
                &mut Rng::with_seed(seed + backend.share as u64),
            )?;
        }
    }
    launcher::run(&binary, wanted, options.launcher_edits, seed)?;
    println!("Nothing was stale.");
    Ok(())
}

fn soak(backend: &'static Backend, binary: &Path, builds: usize, random: &mut Rng) -> Result<()> {
    let (start, is_real) = (child_processor_time(), backend.compiler != Compiler::StandIn);
    let mut project = Project::new(backend, binary, if is_real { 1 } else { STAND_IN_KERNELS })?;
    edits::begin(&mut project, random)?;
    project.build()?;
    let (hasher, mut distinct, mut reused) = (RandomState::new(), HashSet::new(), 0);
    for build in 1..=builds {
        let made =
            (0..backend.batch).map(|_| edits::make(&mut project, random)).collect::<Result<Vec<_>>>()?;
        let (outputs, compiles) = project.build()?;
        let mut expected = Vec::new();
        if is_real || build % CLEAN_EVERY == 0 {
            expected.push(project.clean_build()?);
        }
        if !is_real {
            expected.push(project.stand_in_outputs()?);
        }
        for expected in expected {
            ensure!(expected.len() == project.kernels, "{}: a clean build lacks outputs", backend.name);
            if let Some((name, _)) = expected.iter().find(|(name, bytes)| outputs.get(*name) != Some(bytes)) {
                let (made, folder) = (made.join("\n  "), project.keep());
                bail!(
                    "{}: {name} is stale in build {build}, in {}, after:\n  {made}",
                    backend.name,
                    folder.display()
                );
            }
        }
        reused += project.kernels.saturating_sub(compiles);
        distinct.extend(outputs.values().map(|bytes| hasher.hash_one(bytes)));
    }
    let (edits, checked, distinct) = (builds * backend.batch, builds * project.kernels, distinct.len());
    let seconds = (child_processor_time() - start).as_secs();
    println!("{:18} {edits:6} {builds:7} {checked:16} {reused:13} {distinct:9} {seconds:12}", backend.name);
    // Otherwise the comparison says nothing about the cache.
    ensure!(checked < 40 || distinct * 10 > checked, "{}: the edits hardly change the outputs", backend.name);
    ensure!(checked < 400 || reused > 0, "{}: everything was compiled every time", backend.name);
    Ok(())
}
