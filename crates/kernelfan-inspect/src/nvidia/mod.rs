//! NVIDIA's cubins and PTX.

pub(crate) mod cubin;
pub(crate) mod occupancy;
pub(crate) mod ptx;
pub(crate) mod ptxas;
