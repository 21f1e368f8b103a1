//! Describes a device from its answers to `clGetDeviceInfo`. The caller fetches them.

use crate::{Device, library, target};

const TYPE: u32 = 0x1000;
const VENDOR_ID: u32 = 0x1001;
const MAX_COMPUTE_UNITS: u32 = 0x1002;
const GLOBAL_MEM_SIZE: u32 = 0x101F;
const NAME: u32 = 0x102B;
const VENDOR: u32 = 0x102C;
const DRIVER_VERSION: u32 = 0x102D;
const VERSION: u32 = 0x102F;
const EXTENSIONS: u32 = 0x1030;
const IL_VERSION: u32 = 0x105B;
const MAX_NUM_SUB_GROUPS: u32 = 0x105C;
const SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS: u32 = 0x105D;
const COMPUTE_CAPABILITY_MAJOR_NV: u32 = 0x4000;
const COMPUTE_CAPABILITY_MINOR_NV: u32 = 0x4001;
const WARP_SIZE_NV: u32 = 0x4003;
const WAVEFRONT_WIDTH_AMD: u32 = 0x4043;
const SPIR_VERSIONS: u32 = 0x40E0;
const IP_VERSION_INTEL: u32 = 0x4250;

const TYPE_GPU: u64 = 1 << 2;
const VENDOR_ID_AMD: u32 = 0x1002;

pub(super) fn describe(info: impl Fn(u32) -> Option<Vec<u8>>) -> Device {
    let text = |key| info(key).map(|bytes| library::text(&bytes)).filter(|text| !text.is_empty());
    let uint = |key| Some(u32::from_ne_bytes(info(key)?.try_into().ok()?));
    let ulong = |key| Some(u64::from_ne_bytes(info(key)?.try_into().ok()?));

    let extensions = text(EXTENSIONS).unwrap_or_default();
    let has = |extension| extensions.split_whitespace().any(|listed| listed == extension);
    let mut device = Device {
        driver: "opencl",
        name: text(NAME).unwrap_or_default(),
        vendor: text(VENDOR).unwrap_or_default(),
        version: text(VERSION),
        is_gpu: ulong(TYPE).is_some_and(|kind| kind & TYPE_GPU != 0),
        compute_units: uint(MAX_COMPUTE_UNITS),
        memory: ulong(GLOBAL_MEM_SIZE),
        spir_versions: has("cl_khr_spir").then(|| text(SPIR_VERSIONS)).flatten(),
        ..Device::default()
    };
    if device.version.as_deref().and_then(version) >= Some((2, 1)) {
        device.max_sub_groups = uint(MAX_NUM_SUB_GROUPS);
        device.sub_group_independent_forward_progress =
            uint(SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS).map(|flag| flag != 0);
        device.il_version = text(IL_VERSION);
    }
    // The vendors' CPU devices list these extensions too, and have no target.
    if !device.is_gpu {
        return device;
    }
    if has("cl_nv_device_attribute_query") {
        device.warp_size = uint(WARP_SIZE_NV);
        let capability = uint(COMPUTE_CAPABILITY_MAJOR_NV).zip(uint(COMPUTE_CAPABILITY_MINOR_NV));
        device.target = capability.map(|(major, minor)| target::nvidia(major, minor));
    } else if has("cl_amd_device_attribute_query") || uint(VENDOR_ID) == Some(VENDOR_ID_AMD) {
        device.wavefront_width = uint(WAVEFRONT_WIDTH_AMD);
        device.target = target::amd_from_name(&device.name);
    } else if has("cl_intel_device_attribute_query") {
        let driver = text(DRIVER_VERSION).unwrap_or_default();
        device.target = uint(IP_VERSION_INTEL).and_then(|ip| target::intel(ip, &driver)).map(str::to_owned);
    }
    device
}

/// The numbers in `OpenCL 3.0 anything`.
fn version(text: &str) -> Option<(u32, u32)> {
    let (major, minor) = text.split_whitespace().nth(1)?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(kind: u64, version: &str, extensions: &str) -> Device {
        let uint = |value: u32| value.to_ne_bytes().to_vec();
        describe(|key| match key {
            TYPE => Some(kind.to_ne_bytes().to_vec()),
            NAME => Some(b"gfx90a:xnack-\0".to_vec()),
            VERSION => Some(version.into()),
            EXTENSIONS => Some(extensions.into()),
            IL_VERSION => Some(b"SPIR-V_1.2 \0".to_vec()),
            COMPUTE_CAPABILITY_MAJOR_NV => Some(uint(9)),
            COMPUTE_CAPABILITY_MINOR_NV | MAX_NUM_SUB_GROUPS => Some(uint(0)),
            WARP_SIZE_NV => Some(uint(32)),
            WAVEFRONT_WIDTH_AMD => Some(uint(64)),
            IP_VERSION_INTEL => Some(uint(0x030f_0007)),
            _ => None,
        })
    }

    #[test]
    fn sub_groups_and_il_are_asked_from_2_1_on() {
        let (old, new) = (device(TYPE_GPU, "OpenCL 2.0 ", ""), device(TYPE_GPU, "OpenCL 2.1 NEO", ""));
        assert_eq!((old.max_sub_groups, old.il_version), (None, None));
        assert_eq!((new.max_sub_groups, new.il_version.as_deref()), (Some(0), Some("SPIR-V_1.2")));
    }

    #[test]
    fn only_a_gpu_has_a_target() {
        for (vendor, target, warp, wavefront) in [
            ("nv", "sm_90", Some(32), None),
            ("amd", "gfx90a:xnack-", None, Some(64)),
            ("intel", "pvc", None, None),
        ] {
            let extensions = format!("cl_khr_icd cl_{vendor}_device_attribute_query");
            let gpu = device(TYPE_GPU, "OpenCL 3.0", &extensions);
            assert_eq!(
                (gpu.target.as_deref(), gpu.warp_size, gpu.wavefront_width),
                (Some(target), warp, wavefront)
            );
            assert_eq!(device(1 << 1, "OpenCL 3.0", &extensions).target, None);
        }
    }
}
