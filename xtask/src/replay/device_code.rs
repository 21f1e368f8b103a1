//! Compares the device code in two host objects.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::programs::output;

const OF_CUDA: [&str; 2] = [".nv_fatbin", "__nv_relfatbin"];
const OF_HIP: [&str; 2] = [".hip_fatbin", "__CLANG_OFFLOAD_BUNDLE__hip"];
const MACHINE_CODE: [&str; 4] = [".text", ".rodata", ".nv.constant", ".nv.global.init"];
/// A HIP bundle aligns its code objects to this.
const BUNDLE_ALIGNMENT: usize = 4096;
const ENTRY_OFFSET: std::ops::Range<usize> = 16..24;

/// Even two plain builds of some CUDA sources differ, in the names of static functions and in their PTX. And ccache
/// changes clang's command, a hash of which names a symbol. So where the bytes differ, the machine code is compared.
/// `program` starts one of CUDA's.
pub(super) fn is_equal(paths: &[PathBuf; 2], program: &dyn Fn(&str) -> Command) -> Result<bool> {
    let (ours, theirs) = (fs::read(&paths[0])?, fs::read(&paths[1])?);
    let both = |starts| anyhow::Ok([sections(&ours, starts)?, sections(&theirs, starts)?]);
    let [ours, theirs] = match (both(&OF_CUDA)?, both(&OF_HIP)?) {
        ([ours, theirs], _) if ours != theirs => [of_cuda(&paths[0], program)?, of_cuda(&paths[1], program)?],
        (_, [ours, theirs]) if ours != theirs => [of_hip(&ours.concat())?, of_hip(&theirs.concat())?],
        _ => return Ok(true),
    };
    Ok(!ours.is_empty() && ours == theirs)
}

fn sections(file: &[u8], starts: &[&str]) -> Result<Vec<Vec<u8>>> {
    let file = object::File::parse(file)?;
    let is_wanted = |name: &str| starts.iter().any(|start| name.starts_with(start));
    let wanted = file.sections().filter(|section| section.name().is_ok_and(is_wanted));
    wanted.map(|section| Ok(section.data()?.into())).collect()
}

fn of_hip(bundle: &[u8]) -> Result<Vec<Vec<u8>>> {
    let rests = (0..bundle.len()).step_by(BUNDLE_ALIGNMENT).map(|start| &bundle[start..]);
    let code = rests.filter(|rest| rest.starts_with(b"\x7fELF"));
    let code = code.map(|rest| sections(&without_entry_offsets(rest)?, &MACHINE_CODE));
    Ok(code.collect::<Result<Vec<_>>>()?.concat())
}

/// A kernel's descriptor has the distance to its code, which the length of a symbol's name can change.
fn without_entry_offsets(code_object: &[u8]) -> Result<Vec<u8>> {
    let (file, mut bytes) = (object::File::parse(code_object)?, code_object.to_vec());
    for descriptor in
        file.dynamic_symbols().filter(|symbol| symbol.name().is_ok_and(|name| name.ends_with(".kd")))
    {
        let section =
            file.section_by_index(descriptor.section_index().context("a descriptor is undefined")?)?;
        let start = section.file_range().unwrap_or_default().0 + descriptor.address() - section.address();
        bytes[start as usize..][ENTRY_OFFSET].fill(0);
    }
    Ok(bytes)
}

/// The code and data of each cubin, and of the one that each PTX gives.
fn of_cuda(object: &Path, program: &dyn Fn(&str) -> Command) -> Result<Vec<Vec<u8>>> {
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
            let text = fs::read_to_string(&file)?;
            let arch =
                text.lines().find_map(|line| line.strip_prefix(".target ")).context("a PTX has no target")?;
            cubin = folder.path().join("assembled");
            output(program("ptxas").arg(format!("-arch={arch}")).arg(&file).arg("-o").arg(&cubin))?;
        }
        parts.extend(sections(&fs::read(cubin)?, &MACHINE_CODE)?);
    }
    Ok(parts)
}
