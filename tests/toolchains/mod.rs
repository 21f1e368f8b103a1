//! Every compiler is found, and builds what it should.

pub(crate) mod building;
pub(crate) mod bundles;
pub(crate) mod catalog;
pub(crate) mod devices;
pub(crate) mod host_compilers;
pub(crate) mod host_libraries;
pub(crate) mod object_identity;
pub(crate) mod opencl;
pub(crate) mod places;
pub(crate) mod vendors;
pub(crate) mod versions;
pub(crate) mod vulkan;
