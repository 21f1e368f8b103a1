//! AMD's code objects.

pub(crate) mod calls;
pub(crate) mod code_object;
pub(crate) mod frame_remarks;
pub(crate) mod occupancy;
pub(crate) mod radv;
