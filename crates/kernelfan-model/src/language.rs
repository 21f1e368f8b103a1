//! The one table of languages, and of the compilers that build them. A new language is a variant and a row here, a file
//! in kernelfan-compile's `backends/`, and its tests.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Result, Vendor};

/// The language of a kernel's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// OpenCL C.
    OpenCl,
    /// HIP.
    Hip,
    /// CUDA.
    Cuda,
    /// C or C++ with OpenMP offload.
    OpenMp,
    /// GLSL for Vulkan.
    Glsl,
    /// HLSL for Vulkan.
    Hlsl,
}

/// What a unit's output is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Emit {
    /// Code that a GPU's driver loads.
    Device,
    /// A host program with the device code inside.
    Executable,
    /// One host object with the device code for all of the kernel's targets inside.
    Object,
    /// PTX for each NVIDIA target, in place of its cubin. Other vendors' targets get their device code.
    Ptx,
}

/// Which form of CUDA's runtime a library of host objects links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cudart {
    /// `libcudart_static.a`, which needs nothing but the driver where it runs.
    Static,
    /// `libcudart.so`.
    Shared,
}

impl Cudart {
    #[doc(hidden)]
    pub const NAMES: [(&str, Self); 2] = [("static", Self::Static), ("shared", Self::Shared)];
}

/// All that differs between languages, except how their compilers are called.
pub struct LanguageRow {
    language: Language,
    name: &'static str,
    /// As a sentence spells it.
    pub display_name: &'static str,
    /// Sources with these extensions are of this language unless the manifest says otherwise.
    extensions: &'static [&'static str],
    /// The vendors that it can be built for, each with the compilers that are used for it.
    pub vendors: &'static [(Vendor, &'static [ToolKind])],
    /// It builds the language too, but only if the `toolchain` setting asks for it.
    pub other_compiler: Option<ToolKind>,
    /// What it can be built into. The first is the default.
    pub emits: &'static [Emit],
    /// The compiler's option for the `std` setting.
    pub std_option: &'static str,
    /// Makes clang read a source that another compiler builds, for an editor's sake.
    pub editor_flags: &'static [&'static str],
    /// The milliseconds and mebibytes that the scheduler expects of a small source that it has not timed yet.
    pub first_run: (u64, u64),
    sample: Sample,
    /// The targets that a new project in this language starts with.
    starter_targets: &'static [&'static str],
    /// For each way of building it: its place in the list of all languages' [`Trial`]s, its name and its target.
    trials: &'static [(u8, &'static str, &'static str)],
}

/// A tiny source that every toolchain of its language can compile.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// The extension that its file needs, without the dot.
    pub extension: &'static str,
    /// The source.
    pub text: &'static str,
}

/// A language and a target whose [`Sample`] shows whether one way of building works on this machine.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// What it shows, such as `HIP for AMD`.
    pub name: &'static str,
    /// The language.
    pub language: Language,
    /// A target that most versions of the toolchain know.
    pub target: &'static str,
}

impl Trial {
    /// At least one for each language and each vendor that it can be built for, in the order of `kernelfan doctor`.
    pub fn all() -> Vec<Self> {
        let mut all: Vec<_> =
            LANGUAGES.iter().flat_map(|row| row.trials.iter().map(|trial| (trial, row.language))).collect();
        all.sort_by_key(|((place, ..), _)| *place);
        all.into_iter().map(|(&(_, name, target), language)| Self { name, language, target }).collect()
    }
}

/// Debian's device libraries cover these.
const AMD_STARTER_TARGETS: &[&str] = &["gfx900", "gfx90a", "gfx1030"];

/// In the order of [`Language`]'s variants.
const LANGUAGES: [LanguageRow; 6] = [
    LanguageRow {
        language: Language::OpenCl,
        name: "opencl",
        display_name: "OpenCL C",
        extensions: &["cl"],
        vendors: &[
            (Vendor::Amd, &[ToolKind::Clang]),
            (Vendor::Nvidia, &[ToolKind::Clang, ToolKind::Nvcc]),
            (Vendor::Intel, &[ToolKind::Ocloc]),
            (Vendor::Khronos, &[ToolKind::Clang]),
        ],
        other_compiler: None,
        emits: &[Emit::Device, Emit::Ptx],
        std_option: "-cl-std",
        editor_flags: &["-x", "cl", "--target=spir64"],
        first_run: (200, 256),
        sample: Sample { extension: "cl", text: include_str!("samples/saxpy.cl") },
        starter_targets: AMD_STARTER_TARGETS,
        trials: &[
            (1, "OpenCL C for AMD", "gfx900"),
            (4, "OpenCL C for NVIDIA", "sm_80"),
            (5, "OpenCL C for SPIR-V", "spirv64"),
            (6, "OpenCL C for Intel", "tgllp"),
        ],
    },
    LanguageRow {
        language: Language::Hip,
        name: "hip",
        display_name: "HIP",
        extensions: &["hip"],
        vendors: &[(Vendor::Amd, &[ToolKind::Clang])],
        other_compiler: None,
        emits: &[Emit::Device, Emit::Object],
        std_option: "-std",
        editor_flags: &["-x", "hip"],
        first_run: (1500, 1024),
        sample: Sample { extension: "hip", text: include_str!("samples/trial.hip") },
        starter_targets: AMD_STARTER_TARGETS,
        trials: &[(2, "HIP for AMD", "gfx900")],
    },
    LanguageRow {
        language: Language::Cuda,
        name: "cuda",
        display_name: "CUDA",
        extensions: &["cu"],
        vendors: &[(Vendor::Nvidia, &[ToolKind::Nvcc])],
        other_compiler: Some(ToolKind::Clang),
        emits: &[Emit::Device, Emit::Object, Emit::Ptx],
        std_option: "-std",
        editor_flags: &["-x", "cuda", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"],
        first_run: (1500, 1024),
        sample: Sample { extension: "cu", text: include_str!("samples/trial.cu") },
        starter_targets: &["sm_80", "sm_90"],
        trials: &[(3, "CUDA for NVIDIA", "sm_80")],
    },
    LanguageRow {
        language: Language::OpenMp,
        name: "openmp",
        display_name: "OpenMP",
        extensions: &[],
        vendors: &[(Vendor::Amd, &[ToolKind::Gcc, ToolKind::Clang])],
        other_compiler: None,
        emits: &[Emit::Executable],
        std_option: "-std",
        editor_flags: &["-fopenmp"],
        first_run: (1500, 1024),
        sample: Sample { extension: "c", text: include_str!("samples/trial.c") },
        starter_targets: AMD_STARTER_TARGETS,
        trials: &[(7, "OpenMP for older AMD", "gfx900"), (8, "OpenMP for newer AMD", "gfx1030")],
    },
    LanguageRow {
        language: Language::Glsl,
        name: "glsl",
        display_name: "GLSL",
        extensions: &[
            "comp", "vert", "frag", "geom", "tesc", "tese", "mesh", "task", "rgen", "rint", "rahit", "rchit",
            "rmiss", "rcall",
        ],
        vendors: &[
            (Vendor::Vulkan, &[ToolKind::Glslc, ToolKind::Glslang]),
            (Vendor::Amd, &[ToolKind::Glslc, ToolKind::Glslang]),
        ],
        other_compiler: None,
        emits: &[Emit::Device],
        std_option: "-std",
        editor_flags: &[],
        first_run: (300, 256),
        sample: Sample { extension: "comp", text: include_str!("samples/trial.comp") },
        starter_targets: &["vulkan1.2"],
        trials: &[(9, "GLSL for Vulkan", "vulkan1.2"), (11, "GLSL with AMD figures", "gfx1030")],
    },
    LanguageRow {
        language: Language::Hlsl,
        name: "hlsl",
        display_name: "HLSL",
        extensions: &["hlsl"],
        vendors: &[
            (Vendor::Vulkan, &[ToolKind::Dxc, ToolKind::Glslc]),
            (Vendor::Amd, &[ToolKind::Dxc, ToolKind::Glslc]),
        ],
        other_compiler: None,
        emits: &[Emit::Device],
        std_option: "-std",
        editor_flags: &[],
        first_run: (300, 256),
        sample: Sample { extension: "hlsl", text: include_str!("samples/trial.hlsl") },
        starter_targets: &["vulkan1.2"],
        trials: &[(10, "HLSL for Vulkan", "vulkan1.2"), (12, "HLSL with AMD figures", "gfx1030")],
    },
];

impl Language {
    /// Every language.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        LANGUAGES.iter().map(|row| row.language)
    }

    /// As the manifest spells it.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The extensions, without the dot, by which a source is known to be of this language.
    #[doc(hidden)]
    pub fn extensions(self) -> &'static [&'static str] {
        self.row().extensions
    }

    /// A tiny source in this language.
    #[doc(hidden)]
    pub fn sample(self) -> Sample {
        self.row().sample
    }

    /// The targets that `kernelfan init` gives a project in this language.
    #[doc(hidden)]
    pub fn starter_targets(self) -> &'static [&'static str] {
        self.row().starter_targets
    }

    /// Whether it is compiled to SPIR-V for Vulkan, whatever the target.
    #[doc(hidden)]
    pub fn is_shader(self) -> bool {
        self.reaches(Vendor::Vulkan)
    }

    /// Whether it can be built for this vendor's GPUs.
    #[doc(hidden)]
    pub fn reaches(self, vendor: Vendor) -> bool {
        !self.tools(vendor).is_empty()
    }

    #[doc(hidden)]
    pub fn row(self) -> &'static LanguageRow {
        &LANGUAGES[self as usize]
    }

    /// The compilers that are used to build it for `vendor`.
    #[doc(hidden)]
    pub fn tools(self, vendor: Vendor) -> &'static [ToolKind] {
        self.row().vendors.iter().find(|(own, _)| *own == vendor).map_or(&[], |(_, tools)| tools)
    }

    #[doc(hidden)]
    pub fn names() -> Vec<(&'static str, Self)> {
        Self::all().map(|language| (language.name(), language)).collect()
    }

    /// `names` as a sentence lists them, with `last` before the last.
    #[doc(hidden)]
    pub fn listed(names: impl Iterator<Item = &'static str>, last: &str) -> String {
        let names: Vec<_> = names.collect();
        match &names[..] {
            [others @ .., one] if !others.is_empty() => format!("{} {last} {one}", others.join(", ")),
            _ => names.concat(),
        }
    }
}

impl Serialize for Language {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Language {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl std::str::FromStr for Language {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::all().find(|language| language.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::new(format!("the languages are {}", Self::listed(Self::all().map(Self::name), "and")))
        })
    }
}

/// The compilers that kernelfan can drive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ToolKind {
    Clang,
    Nvcc,
    Ocloc,
    Gcc,
    Glslc,
    Glslang,
    Dxc,
}

impl ToolKind {
    pub const NAMES: [(&str, Self); 7] = [
        ("clang", Self::Clang),
        ("nvcc", Self::Nvcc),
        ("ocloc", Self::Ocloc),
        ("gcc", Self::Gcc),
        ("glslc", Self::Glslc),
        ("glslang", Self::Glslang),
        ("dxc", Self::Dxc),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind)
    }

    /// The variable that names the program, overriding the manifest.
    pub fn own_variable(self) -> String {
        format!("KERNELFAN_{}", self.name().to_uppercase())
    }

    /// Other tools' variables that kernelfan reads to find this one and its libraries.
    pub fn vendor_variables(self) -> &'static [&'static str] {
        match self {
            Self::Clang => &["ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"],
            Self::Nvcc => &[
                "CUDACXX",
                "NVCC",
                "CUDA_PATH",
                "CUDA_HOME",
                "CONDA_PREFIX",
                "VIRTUAL_ENV",
                "NVCC_CCBIN",
                "CUDAHOSTCXX",
                "NVCC_PREPEND_FLAGS",
            ],
            _ => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendor_of_each_language_has_a_trial() {
        let vendor = |trial: &Trial| crate::Target::parse(trial.target).unwrap()[0].vendor();
        for row in &LANGUAGES {
            for (reached, _) in row.vendors {
                let is_for_it = |trial: &Trial| trial.language == row.language && vendor(trial) == *reached;
                assert!(Trial::all().iter().any(is_for_it), "{} for {reached:?}", row.name);
            }
        }
    }

    #[test]
    fn each_language_finds_its_own_row() {
        assert!(Language::all().all(|language| language.row().language == language));
    }
}
