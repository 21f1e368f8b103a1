//! The one kernel that this crate can run, to prove that built code computes the right thing on a GPU.

use std::ffi::CStr;

pub(crate) const ENTRY: &CStr = c"saxpy";
pub(crate) const BLOCK: u32 = 64;

/// The kernel's arguments. `x` and `y` both hold `n` values, and `n` is not zero.
pub(crate) struct Saxpy<'a> {
    pub a: f32,
    pub x: &'a [f32],
    pub y: &'a mut [f32],
    pub n: u32,
}
