//! Compares the device code in two host objects.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use object::{Object, ObjectSection};

use crate::programs::output;

const IN_OBJECTS: [&str; 4] = [".nv_fatbin", "__nv_relfatbin", ".hip_fatbin", "__CLANG_OFFLOAD_BUNDLE__hip"];
const IN_CUBINS: [&str; 3] = [".text", ".nv.constant", ".nv.global.init"];

/// Even two plain builds of some sources differ, in the names of static functions and in their PTX. Then the machine
/// code is compared. `program` starts one of the toolkit's.
pub(super) fn is_equal([ours, theirs]: &[PathBuf; 2], program: &dyn Fn(&str) -> Command) -> Result<bool> {
    Ok(sections(ours, &IN_OBJECTS)? == sections(theirs, &IN_OBJECTS)?
        || fs::read(theirs)?.windows(10).any(|bytes| bytes == b".nv_fatbin")
            && machine_code(ours, program)? == machine_code(theirs, program)?)
}

fn sections(path: &Path, starts: &[&str]) -> Result<Vec<Vec<u8>>> {
    let bytes = fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    let is_wanted = |name: &str| starts.iter().any(|start| name.starts_with(start));
    let wanted = file.sections().filter(|section| section.name().is_ok_and(is_wanted));
    wanted.map(|section| Ok(section.data()?.into())).collect()
}

/// The code and data of each cubin, and of the one that each PTX gives.
fn machine_code(object: &Path, program: &dyn Fn(&str) -> Command) -> Result<Vec<Vec<u8>>> {
    let folder = tempfile::tempdir()?;
    for option in ["--extract-elf", "--extract-ptx"] {
        output(program("cuobjdump").args([option, "all"]).arg(object).current_dir(&folder))?;
    }
    let mut files = fs::read_dir(&folder)?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let mut parts = Vec::new();
    for file in files {
        let mut cubin = file.clone();
        if file.extension().is_some_and(|extension| extension == "ptx") {
            cubin = folder.path().join("assembled");
            let text = fs::read_to_string(&file)?;
            let arch =
                text.lines().find_map(|line| line.strip_prefix(".target ")).context("a PTX has no target")?;
            output(program("ptxas").arg(format!("-arch={arch}")).arg(&file).arg("-o").arg(&cubin))?;
        }
        parts.extend(sections(&cubin, &IN_CUBINS)?);
    }
    Ok(parts)
}
