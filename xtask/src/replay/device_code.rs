//! Compares the device code in two host objects.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use object::{Object, ObjectSection};

use crate::programs::output;

const IN_OBJECTS: [&str; 4] = [".nv_fatbin", "__nv_relfatbin", ".hip_fatbin", "__CLANG_OFFLOAD_BUNDLE__hip"];
const IN_CUBINS: [&str; 3] = [".text", ".nv.constant", ".nv.global.init"];

/// nvcc puts its process's id into the names of some sources' static functions, so two plain builds differ there too.
pub(super) fn is_equal([ours, theirs]: &[PathBuf; 2], cuobjdump: &dyn Fn() -> Command) -> Result<bool> {
    Ok(sections(ours, &IN_OBJECTS)? == sections(theirs, &IN_OBJECTS)?
        || fs::read(theirs)?.windows(10).any(|bytes| bytes == b".nv_fatbin")
            && without_names(ours, cuobjdump)? == without_names(theirs, cuobjdump)?)
}

fn sections(path: &Path, starts: &[&str]) -> Result<Vec<Vec<u8>>> {
    let bytes = fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    let is_wanted = |name: &str| starts.iter().any(|start| name.starts_with(start));
    let wanted = file.sections().filter(|section| section.name().is_ok_and(is_wanted));
    wanted.map(|section| Ok(section.data()?.into())).collect()
}

/// The code and data of each cubin, and each PTX without the names that have the module's id.
fn without_names(object: &Path, cuobjdump: &dyn Fn() -> Command) -> Result<Vec<Vec<u8>>> {
    let folder = tempfile::tempdir()?;
    for option in ["--extract-elf", "--extract-ptx"] {
        output(cuobjdump().args([option, "all"]).arg(object).current_dir(&folder))?;
    }
    let mut files = fs::read_dir(&folder)?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let mut parts = Vec::new();
    for file in files {
        if file.extension().is_some_and(|extension| extension == "cubin") {
            parts.extend(sections(&file, &IN_CUBINS)?);
            continue;
        }
        let text = fs::read_to_string(file)?;
        let words = text.split_inclusive(|char: char| !char.is_alphanumeric() && char != '_');
        parts.push(words.filter(|word| !word.contains("_INTERNAL_") && !word.contains("_GLOBAL__N_")).collect::<String>().into());
    }
    Ok(parts)
}
