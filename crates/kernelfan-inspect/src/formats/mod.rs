//! The containers and intermediate forms that hold device code.

pub mod bitcode;
pub(crate) mod coff;
pub(crate) mod device_code;
pub(crate) mod elf;
pub(crate) mod executable;
pub(crate) mod fatbin;
pub(crate) mod host_object;
pub(crate) mod offload_bundle;
pub(crate) mod spirv;
