//! Creates compute pipelines from SPIR-V: on this machine's device, or with Mesa's RADV for a GPU that is not there.

mod device;
mod pipeline;
#[cfg(target_os = "linux")]
mod radv;
#[cfg(feature = "launch")]
mod run;

use ash::vk;

use self::device::Device;
use self::pipeline::Module;
#[cfg(feature = "launch")]
pub use self::run::run_shader;
use crate::error::Failure;
use crate::{Driver, Error};

/// Gives the name of the device that took every compute entry point.
pub(crate) fn load(code: &[u8]) -> Result<String, Error> {
    let module = Module::new(code)?;
    let device = Device::of_this_machine(&module)?;
    if module.entry_points.is_empty() {
        return Err(Error::unavailable(Driver::Vulkan, "makes no pipeline of a graphics stage alone"));
    }
    for entry_point in &module.entry_points {
        module.pipeline(&device, entry_point, &[], vk::PipelineCreateFlags::empty())?;
    }
    Ok(device.physical.name.clone())
}

fn failed(call: &'static str) -> impl Fn(vk::Result) -> Failure {
    move |result| Failure { driver: Driver::Vulkan, call, name: format!("VK_{result:?}") }
}
