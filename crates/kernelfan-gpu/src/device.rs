//! What a survey finds, as plain data. It does not query any driver.

use serde::Serialize;

/// The devices of every driver that answered, and why the others did not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Survey {
    /// The devices, in each driver's own order.
    pub devices: Vec<Device>,
    /// One sentence for each driver that is absent or failed.
    pub notes: Vec<String>,
}

/// One device as one driver describes it. A figure that the driver does not give is `None`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Device {
    /// The driver that reported it: `opencl`, `cuda` or `amdkfd`.
    pub driver: &'static str,
    /// The driver's name for the device.
    pub name: String,
    /// Who made the device.
    pub vendor: String,
    /// The device's OpenCL version string, or the newest CUDA that the driver supports (`CUDA 13.0`).
    pub version: Option<String>,
    /// False for a CPU or another kind of accelerator.
    pub is_gpu: bool,
    /// Compute units, which NVIDIA calls multiprocessors.
    pub compute_units: Option<u32>,
    /// Global memory, in bytes.
    pub memory: Option<u64>,
    /// Threads in a warp (NVIDIA).
    pub warp_size: Option<u32>,
    /// Work-items in a wavefront (AMD).
    pub wavefront_width: Option<u32>,
    /// The versions of SPIR (not SPIR-V) that the device takes, separated by spaces.
    pub spir_versions: Option<String>,
    /// The most sub-groups in a work-group, from OpenCL 2.1 on. Zero means that it has no sub-groups.
    pub max_sub_groups: Option<u32>,
    /// Whether sub-groups advance independently of each other, from OpenCL 2.1 on.
    pub sub_group_independent_forward_progress: Option<bool>,
    /// The intermediate languages that the device takes, separated by spaces, from OpenCL 2.1 on.
    pub il_version: Option<String>,
    /// kernelfan's name for the GPU: `sm_90`, `gfx90a:sramecc+:xnack-`, `acm-g10`.
    /// `None` for a CPU, and for a GPU that its driver does not identify.
    pub target: Option<String>,
}

impl Device {
    /// The target without its features: `gfx90a` for `gfx90a:sramecc+:xnack-`.
    pub fn arch(&self) -> Option<&str> {
        self.target.as_deref().map(crate::target::arch)
    }
}
