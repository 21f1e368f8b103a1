//! Reads the compiles of CUDA and HIP from a compilation database, such as CMake's `compile_commands.json`.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::AnyError;
use crate::toolchain::call::{CompilerCall, Declined, Driver};
use crate::{Error, Result};

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: String,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

pub(super) struct ListedCall {
    /// Where the compiler runs.
    pub(super) folder: PathBuf,
    pub(super) call: CompilerCall,
}

impl ListedCall {
    pub(super) fn source(&self) -> PathBuf {
        self.folder.join(&self.call.source).components().collect()
    }

    pub(super) fn output(&self) -> PathBuf {
        self.folder.join(&self.call.output).components().collect()
    }
}

/// There is at least one. Other languages are passed over, but a GPU compile that is not understood is an error.
pub(super) fn read(path: &Path) -> Result<Vec<ListedCall>> {
    let read = || -> Result<_, AnyError> {
        let text = String::from_utf8(crate::file_start::read_json(path)?)?;
        let (mut calls, beside) = (Vec::new(), std::path::absolute(path)?.with_file_name(""));
        for Entry { directory, file, command, arguments } in
            serde_json::from_str::<Vec<Entry>>(text.trim_start_matches('\u{feff}'))?
        {
            let words = arguments
                .or_else(|| shlex::split(&command?))
                .ok_or_else(|| format!("{file} has no command"))?;
            // A launcher may stand before the compiler.
            let Some(start) = words.iter().take(2).position(|word| Driver::of(word).is_some()) else {
                continue;
            };
            let folder = beside.join(directory);
            match CompilerCall::parse(&words[start..], &folder, false) {
                Ok(call) => calls.push(ListedCall { folder, call }),
                Err(Declined { reason: Declined::OTHER_COMPILER, .. }) => {}
                Err(_)
                    if Driver::of(&words[start]) == Some(Driver::Clang)
                        && !words.iter().any(|word| word.ends_with("hip")) => {}
                Err(Declined { reason, detail }) => {
                    return Err(format!("the command for {file} is of no use, as {reason}: {detail}").into());
                }
            }
        }
        if calls.is_empty() {
            Err("it has no compile of CUDA by nvcc, or of HIP by clang or hipcc".into())
        } else {
            Ok(calls)
        }
    };
    read().map_err(|error| Error::of_file("read the compilation database", path, error))
}

/// A name for each of `paths`: its stem, and where that is not enough, the folders above it too.
pub(super) fn distinct_names(paths: &[PathBuf], separator: &str) -> Vec<String> {
    let name = |path: &Path, steps: usize| {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        // CMake calls the object of k.cu `k.cu.o`.
        let mut stem = Path::new(&*file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if let Some(length) =
            [".cu", ".hip", ".cpp"].iter().find_map(|ending| Some(stem.strip_suffix(ending)?.len()))
        {
            stem.truncate(length);
        }
        let above = path.iter().rev().skip(1).take(steps).filter(|step| !Path::new(step).has_root());
        above.fold(stem, |name, step| format!("{}{separator}{name}", step.to_string_lossy()))
    };
    let mut names: Vec<_> = paths.iter().map(|path| name(path, 0)).collect();
    for steps in 1..=paths.iter().map(|path| path.iter().count()).max().unwrap_or(0) + 1 {
        let mut counts = rustc_hash::FxHashMap::<_, usize>::default();
        names.iter().for_each(|name| *counts.entry(name.to_lowercase()).or_default() += 1);
        for (position, (own, path)) in names.iter_mut().zip(paths).enumerate() {
            if counts[&own.to_lowercase()] > 1 {
                *own = if steps < path.iter().count() {
                    name(path, steps)
                } else {
                    format!("{}{separator}{position}", name(path, 0))
                };
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_have_only_as_many_folders_as_tell_them_apart() {
        let paths =
            ["/b/one.dir/src/k.cu.o", "/b/two.dir/src/K.cu.o", "/b/j.v2.hsaco", "/x/m.cubin", "/x/m.ptx"];
        let names = super::distinct_names(&paths.map(Into::into), "/");
        assert_eq!(names, ["one.dir/src/k", "two.dir/src/K", "j.v2", "m/3", "m/4"]);
    }
}
