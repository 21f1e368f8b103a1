//! Writes the `pixi.toml` that pins a project's compilers. Installing and locking them is pixi's work.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use kernelfan::{Language, Unit, Vendor};

const CLANG: (&str, &str) = ("clang", "22.*");
const AMD: [(&str, &str); 4] =
    [CLANG, ("lld", CLANG.1), ("llvm-tools", CLANG.1), ("rocm-device-libs", "6.4.*")];
/// CUDA 13 builds for nothing older.
const OLDEST_IN_CUDA_13: u32 = 75;

/// The file's text, and the units' requirements that it cannot provide.
pub(crate) fn manifest(name: &str, units: &[Unit]) -> Result<(String, BTreeSet<&'static str>)> {
    let (mut packages, mut lacking) = (BTreeMap::new(), BTreeSet::new());
    let cuda = if units.iter().any(needs_cuda_12) { "12.9.*" } else { "13.0.*" };
    let nvidia = ["cuda-nvcc", "cuda-cuobjdump", "cuda-nvdisasm"].map(|name| (name, "*"));
    let nvidia = [&nvidia[..], &[("cuda-version", cuda)]].concat();
    for unit in units {
        let (needed, missing) = match (unit.language(), unit.target().vendor()) {
            (language, vendor) if language.is_shader() => (
                vec![("shaderc", "*"), ("spirv-tools", "*")],
                (vendor == Vendor::Amd).then_some("Mesa's RADV"),
            ),
            (Language::OpenCl, Vendor::Amd) => (AMD.into(), None),
            (Language::OpenCl, Vendor::Khronos) => (vec![CLANG, ("spirv-tools", "*")], None),
            (Language::OpenCl, Vendor::Nvidia) => ([&nvidia[..], &[CLANG]].concat(), Some("libclc")),
            (Language::Hip, _) => ([&AMD[..], &[("clangxx", CLANG.1)]].concat(), Some("HIP's headers")),
            (Language::Cuda, _) => (nvidia.clone(), None),
            (_, Vendor::Intel) => (Vec::new(), Some("ocloc")),
            _ => (Vec::new(), Some("an OpenMP compiler")),
        };
        packages.extend(needed);
        lacking.extend(missing);
    }
    if packages.is_empty() {
        bail!(
            "there is nothing to pin: install {} from the system's packages",
            Vec::from_iter(lacking).join(" and ")
        );
    }
    let dependencies: String =
        packages.iter().map(|(name, version)| format!("{name} = \"{version}\"\n")).collect();
    let text = format!(
        "# The compilers for targets.toml. Commit this file and pixi.lock, and not the folder .pixi.\n\
         [workspace]\nname = {}\nchannels = [\"conda-forge\"]\nplatforms = [\"linux-64\"]\n\n[dependencies]\n{dependencies}",
        serde_json::to_string(name)?
    );
    Ok((text, lacking))
}

fn needs_cuda_12(unit: &Unit) -> bool {
    let digits = unit.target().arch().trim_matches(|char: char| !char.is_ascii_digit());
    unit.target().vendor() == Vendor::Nvidia
        && digits.parse().is_ok_and(|sm: u32| sm < OLDEST_IN_CUDA_13 || sm == 101)
}
