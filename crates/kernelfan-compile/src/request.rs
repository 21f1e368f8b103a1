//! The request for a plan: a language, options and archs.

use std::sync::Arc;

use kernelfan_model::{Arch, Emit, HostFormat, Language, Vendor};

/// The settings that determine a plan. Defines are not among them, so that variants share a plan.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CompileOptions {
    pub language: Language,
    pub emit: Emit,
    pub is_linked: bool,
    /// An OpenMP program has a C++ source.
    pub has_cxx: bool,
    pub include: Vec<String>,
    pub flags: Vec<String>,
    pub std: Option<String>,
    pub opt_level: char,
    pub debug: bool,
    pub strip_unused: bool,
    pub incremental: bool,
    pub code_object_version: Option<u8>,
    pub toolchain: Option<String>,
    pub has_own_arch_list: bool,
    pub shares_ptx: bool,
    /// The triple of the machine that runs a host object, if one was asked for.
    pub host_target: Option<String>,
    /// The values to try for each of a shader's constants.
    pub specialize: Vec<(String, Vec<String>)>,
}

/// Whether device code is linked across sources, as the compilers' own flags ask for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceLinking {
    None,
    Relocatable,
    /// Each source stops at nvcc's intermediate form, and the link optimizes them together.
    Optimized,
}

impl CompileOptions {
    /// For a command that has all of its options already.
    pub fn bare(language: Language, emit: Emit) -> Self {
        Self {
            language,
            emit,
            is_linked: false,
            has_cxx: false,
            include: Vec::new(),
            flags: Vec::new(),
            std: None,
            opt_level: '0',
            debug: false,
            strip_unused: false,
            incremental: false,
            code_object_version: None,
            toolchain: None,
            has_own_arch_list: false,
            shares_ptx: false,
            host_target: None,
            specialize: Vec::new(),
        }
    }

    /// Also returns the flags without the ones that request device linking.
    pub fn device_linking(&self) -> (DeviceLinking, Vec<String>) {
        let (mut is_relocatable, mut is_optimized, mut others) = (false, false, Vec::new());
        let mut flags = self.flags.iter();
        while let Some(flag) = flags.next() {
            match flag.split_once('=').unwrap_or((flag, "")) {
                ("-rdc" | "--relocatable-device-code", "") => {
                    is_relocatable = flags.next().is_some_and(|value| value == "true")
                }
                ("-rdc" | "--relocatable-device-code", value @ ("true" | "false")) => {
                    is_relocatable = value == "true"
                }
                ("-dc" | "--device-c" | "-fgpu-rdc", "") => is_relocatable = true,
                ("-fno-gpu-rdc", "") => is_relocatable = false,
                ("-dlto" | "--dlink-time-opt", "") => is_optimized = true,
                _ => others.push(flag.clone()),
            }
        }
        let linking = if is_relocatable { DeviceLinking::Relocatable } else { DeviceLinking::None };
        (if is_optimized { DeviceLinking::Optimized } else { linking }, others)
    }

    pub fn host_format(&self) -> HostFormat {
        HostFormat::of(self.host_target.as_deref())
    }

    /// Whether `std` or a flag asks for OpenCL C 2.0 or later, or for C++ for OpenCL.
    pub(crate) fn is_opencl_2(&self) -> bool {
        let flagged = self.flags.iter().rev().find_map(|flag| flag.strip_prefix("-cl-std="));
        let std = flagged.or(self.std.as_deref()).unwrap_or("CL").to_ascii_uppercase();
        std != "CL" && !std.starts_with("CL1")
    }
}

/// The request that a plan is made for.
#[derive(Clone, Debug)]
pub struct PlanRequest {
    pub options: Arc<CompileOptions>,
    /// One arch, or for a host object all that it holds. A build system's call has none, as only its compiler reads them.
    pub archs: Vec<Arch>,
}

impl PlanRequest {
    pub fn arch(&self) -> &Arch {
        &self.archs[0]
    }
}

pub fn extension(&CompileOptions { emit, language, .. }: &CompileOptions, arch: &Arch) -> &'static str {
    match arch.vendor {
        _ if language.is_shader() => ".spv",
        _ if emit == Emit::Executable => "",
        _ if emit == Emit::Object => HostFormat::of(None).object_extension(),
        Vendor::Amd => ".hsaco",
        Vendor::Nvidia if arch.is_ptx() => ".ptx",
        Vendor::Nvidia => ".cubin",
        Vendor::Intel => ".bin",
        _ => ".spv",
    }
}
