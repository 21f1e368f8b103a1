//! The check on real hardware: kernels that kernelfan built load, run, and agree with the CPU.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kernelfan::{Build, Kernel, Manifest, Target};
use kernelfan_gpu::Driver;

use crate::programs::output;

const FACTOR: f32 = 1.5;
/// Not a whole number of blocks.
const LENGTH: usize = 100_003;

pub(crate) fn run(prebuilt: Option<&Path>) -> Result<()> {
    let devices = kernelfan_gpu::survey().devices;
    let device = devices.iter().find(|device| device.driver == "cuda").context("CUDA reports no GPU")?;
    let arch = device.arch().context("the GPU has no target")?;
    println!("{} is {arch}", device.name);
    ensure!(Target::parse("native")?.iter().any(|target| target.arch() == arch), "`native` is not {arch}");

    let (out_dir, ptx) = (tempfile::tempdir()?, arch.replace("sm_", "compute_"));
    let mut manifest = Manifest::new("kernels/vendors")
        .targets(["native", &ptx])
        .kernel(Kernel::new("saxpy.cu").name("saxpy-cuda"));
    if prebuilt.is_none() {
        manifest = manifest.kernel(Kernel::new("saxpy.cl").name("saxpy-opencl"));
    }
    let manifest =
        manifest.amend("[[bundle]]\nkernels = [\"saxpy-cuda\"]\nformat = \"fatbin\"\ncompress = true")?;
    let report = Build::new(manifest).out_dir(out_dir.path()).run()?;
    ensure!(report.is_success(), "{}", serde_json::to_string_pretty(&report)?);
    println!("{}", report.summary());

    let (cuda, opencl) = (out_dir.path(), prebuilt.unwrap_or(out_dir.path()));
    for (folder, file) in [
        (cuda, format!("{arch}/saxpy-cuda.cubin")),
        (cuda, format!("{ptx}/saxpy-cuda.ptx")),
        (cuda, "saxpy-cuda.fatbin".into()),
        (opencl, format!("{arch}/saxpy-opencl.cubin")),
        (opencl, format!("{ptx}/saxpy-opencl.ptx")),
    ] {
        check(arch, &folder.join(&file)).with_context(|| file.clone())?;
        println!("{file} ran, and all {LENGTH} results equal the CPU's");
    }
    check_libraries(arch)?;
    check_shader(prebuilt)
}

/// With `prebuilt`, this machine needs no shader compiler.
fn check_shader(prebuilt: Option<&Path>) -> Result<()> {
    let out_dir = tempfile::tempdir()?;
    if prebuilt.is_none() {
        let manifest =
            Manifest::new("kernels/vendors").targets(["vulkan1.2"]).kernel(Kernel::new("scale.comp"));
        let report = Build::new(manifest).out_dir(out_dir.path()).run()?;
        ensure!(report.is_success(), "{}", serde_json::to_string_pretty(&report)?);
    }
    let code = fs::read(prebuilt.unwrap_or(out_dir.path()).join("vulkan1.2/scale.spv"))
        .context("vulkan1.2/scale.spv")?;
    let mut values: Vec<_> = (0..LENGTH).map(|index| index as f32).collect();
    let device = kernelfan_gpu::run_shader(&code, LENGTH.div_ceil(64) as u32, &mut values)?;
    ensure!(
        (0..).zip(values).all(|(index, value)| value == FACTOR * index as f32),
        "the shader's results differ from the CPU's"
    );
    println!("vulkan1.2/scale.spv ran on {device}, and all {LENGTH} results equal the CPU's");
    Ok(())
}

/// Host launchers in each kind of library, and a cubin whose kernel launches another.
fn check_libraries(arch: &str) -> Result<()> {
    let (manifest, out_dir) = (Manifest::load("kernels/libraries/targets.toml")?, tempfile::tempdir()?);
    let report = Build::new(manifest.targets(["sm_75", arch])).out_dir(out_dir.path()).run()?;
    ensure!(report.is_success(), "{}", serde_json::to_string_pretty(&report)?);
    println!("{}", report.summary());
    let program = out_dir.path().join("check");
    for bundle in report.bundles() {
        let library = bundle.output().context("a bundle was not written")?;
        let folders = bundle.link_search().iter().map(String::as_str).chain(out_dir.path().to_str());
        let mut link = Command::new("gcc");
        link.args([Path::new("kernels/libraries/check.c"), &library, Path::new("-o"), &program]);
        link.args(folders.flat_map(|folder| [format!("-L{folder}"), format!("-Wl,-rpath,{folder}")]));
        link.args(bundle.link_libraries().iter().map(|name| format!("-l{name}"))).arg("-lm");
        output(&mut link)
            .and_then(|_| output(&mut Command::new(&program)))
            .with_context(|| bundle.name().to_owned())?;
        println!("the {} `{}` ran, and all {LENGTH} results equal the CPU's", bundle.format(), bundle.name());
    }
    check(arch, &out_dir.path().join(arch).join("nested.cubin")).context("nested.cubin")?;
    println!("{arch}/nested.cubin launched its child, and all {LENGTH} results equal the CPU's");
    Ok(())
}

fn check(arch: &str, code: &Path) -> Result<()> {
    let x: Vec<_> = (0..LENGTH).map(|index| (index as f32).sin()).collect();
    let mut y: Vec<_> = (0..LENGTH).map(|index| (index as f32).sqrt()).collect();
    let expected: Vec<_> = x.iter().zip(&y).map(|(x, y)| FACTOR.mul_add(*x, *y)).collect();
    kernelfan_gpu::run_saxpy(Driver::Cuda, arch, &fs::read(code)?, FACTOR, &x, &mut y)?;
    ensure!(y == expected, "the GPU's results differ from the CPU's");
    Ok(())
}
