//! The folders, besides PATH, in which package managers and vendors put toolchains.

use std::path::Path;

use kernelfan_engine::os::{PYTHON_PACKAGES, SYSTEM, System, program_folders};
use kernelfan_engine::path::{file_name, parent, spell};

use super::programs::variable;

/// Where ROCm's releases, its wheels and conda keep clang, below their own folder.
pub(crate) const CLANG_FOLDERS: [&str; 3] = ["lib/llvm/bin", "llvm/bin", "bin"];
/// The same for the device libraries.
pub(crate) const BITCODE_FOLDERS: [&str; 5] = [
    "amdgcn/bitcode",
    "lib/amdgcn/bitcode",
    "lib/llvm/amdgcn/bitcode",
    "lib/llvm/lib/clang/*/lib/amdgcn/bitcode",
    "llvm/lib/clang/*/lib/amdgcn/bitcode",
];

/// Why a compiler from the project's own environment is chosen.
pub(crate) const PINNED: &str = "it is in the project's pixi environment";

/// Patterns for the folders into which the system's packages and the vendors' installers put things.
#[derive(Default)]
pub(crate) struct Installed {
    pub(crate) rocm: Vec<String>,
    pub llvm: Vec<String>,
    pub(crate) cuda: Vec<String>,
    /// AMD's device libraries, where they are no part of a ROCm.
    pub(crate) bitcode: Vec<String>,
}

impl Installed {
    pub(crate) fn here() -> Self {
        let program_files = |folder| below(folder_in("ProgramFiles"), &[folder]);
        match SYSTEM {
            System::Linux => Self {
                rocm: vec!["/opt/rocm*".into()],
                llvm: vec!["/usr/lib/llvm-*".into()],
                cuda: vec!["/usr/local/cuda*".into(), "/opt/cuda".into()],
                bitcode: vec![
                    format!("/usr/lib/{}-linux-gnu/amdgcn/bitcode", std::env::consts::ARCH),
                    "/usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode".into(),
                    "/usr/lib64/amdgcn/bitcode".into(),
                ],
            },
            System::Windows => Self {
                rocm: program_files("AMD/ROCm/*"),
                llvm: program_files("LLVM"),
                cuda: program_files("NVIDIA GPU Computing Toolkit/CUDA/v*"),
                bitcode: Vec::new(),
            },
            System::MacOs => Self::default(),
        }
    }
}

/// The folder that a variable names, without a slash at its end.
pub(crate) fn folder_in(name: &str) -> Option<String> {
    variable(name).map(|folder| spell(Path::new(&folder).components().as_path()))
}

/// The environments that a project may take its tools from.
#[derive(Default)]
pub(crate) struct Environments {
    /// The project's pixi environment, which takes precedence over all others.
    pub(crate) pinned: Option<String>,
    /// The project's own Python environment.
    python: Option<String>,
}

impl Environments {
    /// Those in `project` or in a folder above it, where a repository's top would be.
    pub(crate) fn of(project: &Path) -> Self {
        let nearest = |name| {
            project
                .ancestors()
                .map(|folder| folder.join(name))
                .find(|path| path.is_dir())
                .map(|path| spell(&path))
        };
        Self { pinned: nearest(".pixi/envs/default"), python: nearest(".venv") }
    }

    /// Conda's: the project's, then the active one.
    pub(crate) fn conda(&self) -> Vec<String> {
        let prefixes = self.pinned.iter().cloned().chain(folder_in("CONDA_PREFIX"));
        // On Windows, everything except Python is one folder deeper.
        prefixes
            .flat_map(|prefix| {
                (SYSTEM == System::Windows).then(|| format!("{prefix}/Library")).into_iter().chain([prefix])
            })
            .collect()
    }

    /// Patterns for the folder `name` that a wheel installs, in each place where pip may have put it.
    pub(crate) fn wheels(&self, name: &str) -> Vec<String> {
        // pyenv and others put an interpreter on PATH, and set no variable.
        let is_pythons = |folder: &String| folder.contains("python") || folder.contains("pyenv/versions");
        let on_path =
            program_folders().into_iter().filter(is_pythons).map(|folder| parent(&folder).to_owned());
        let prefixes = (folder_in("VIRTUAL_ENV")
            .into_iter()
            .chain(self.python.clone())
            .chain(self.conda())
            .chain(on_path))
        .chain(home().map(|home| home + "/.local"));
        let packages = prefixes.map(|prefix| format!("{prefix}/{PYTHON_PACKAGES}"));
        let system = "/usr/local/lib/python3*/*-packages".to_owned();
        packages.chain([system]).map(|folder| format!("{folder}/{name}")).collect()
    }

    /// Patterns for the folders that may hold AMD's compiler and libraries, other than the system's.
    pub(crate) fn amd(&self) -> Vec<String> {
        [self.conda(), self.wheels("_rocm_sdk_devel"), self.wheels("_rocm_sdk_core")].concat()
    }
}

/// Where `cargo xtask build` puts what the system does not offer. It is tried last.
pub(crate) fn own_amd_tools() -> Option<String> {
    home().map(|home| home + "/.cache/kernelfan-tools/amd")
}

/// The folder of the ROCm that the environment names, and the variable that does.
pub(crate) fn rocm_prefix() -> Option<(String, &'static str)> {
    let of_hip = || {
        let hip = folder_in("HIP_PATH").filter(|folder| Path::new(folder).is_dir())?;
        // Before ROCm 6, HIP had a folder of its own inside ROCm's.
        let is_inner = file_name(&hip) == "hip" && Path::new(parent(&hip)).join("amdgcn").is_dir();
        Some((if is_inner { parent(&hip) } else { &hip }.to_owned(), "HIP_PATH"))
    };
    folder_in("ROCM_PATH").map(|prefix| (prefix, "ROCM_PATH")).or_else(of_hip)
}

/// Each of `folders` in each of `prefixes`.
pub(crate) fn below(prefixes: impl IntoIterator<Item = String>, folders: &[&str]) -> Vec<String> {
    prefixes
        .into_iter()
        .flat_map(|prefix| folders.iter().map(move |folder| format!("{prefix}/{folder}")))
        .collect()
}

/// The installation that the device libraries in `folder` are a part of, unless that is the system.
pub(crate) fn installation_of(folder: &str) -> Option<&str> {
    let mut rest = folder.strip_suffix("/amdgcn/bitcode")?;
    rest = rest.strip_suffix("/lib").unwrap_or(rest);
    rest = parent(rest).strip_suffix("/lib/clang").unwrap_or(rest);
    rest = rest.strip_suffix("/lib/llvm").or(rest.strip_suffix("/llvm")).unwrap_or(rest);
    (!matches!(rest, "" | "/usr" | "/usr/local") && !rest.starts_with("/usr/lib")).then_some(rest)
}

fn home() -> Option<String> {
    std::env::home_dir().map(|home| spell(&home))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_leads_back_to_its_installation() {
        for folder in below(["/opt/rocm".into()], &BITCODE_FOLDERS) {
            assert_eq!(installation_of(&folder.replace('*', "20")), Some("/opt/rocm"), "{folder}");
        }
        for folder in
            ["/usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode", "/usr/lib/amdgcn/bitcode", "/a/bitcode"]
        {
            assert_eq!(installation_of(folder), None, "{folder}");
        }
    }
}
