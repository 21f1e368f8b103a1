//! `cargo xtask liveness`: how often `disasm --live` agrees with LLVM on darktable's kernels.

mod oracle;

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::programs::{output, release_binary};

const TARGETS: [&str; 3] = ["gfx803", "gfx906", "gfx1030"];

pub(crate) fn run() -> Result<()> {
    let (binary, project) = (release_binary()?, tempfile::tempdir()?);
    let kernels = project.path().join("kernels");
    output(
        Command::new("cp")
            .arg("-r")
            .arg(crate::setup::tools("darktable/usr/share/darktable/kernels")?)
            .arg(&kernels),
    )?;
    let manifest = format!(
        "targets = {TARGETS:?}\ninclude = 'kernels'\ndebug = true\ncache-dir = 'cache'\n[[kernel]]\nsource = 'kernels/*.cl'"
    );
    fs::write(project.path().join("targets.toml"), manifest)?;
    let command = |program: &str| {
        let mut command = Command::new(program);
        command.current_dir(project.path());
        command
    };
    let binary = binary.to_string_lossy();
    output(command(&binary).arg("build"))?;
    for target in TARGETS {
        let mut agreement = oracle::Agreement::default();
        for file in fs::read_dir(&kernels)? {
            if let Some(kernel) = file?.file_name().to_string_lossy().strip_suffix(".cl") {
                agreement.add(&command, &binary, kernel, target)?;
            }
        }
        println!("{target}: {agreement:?}");
        ensure!(agreement.impossible.is_empty(), "a peak is above the function's registers");
    }
    Ok(())
}
