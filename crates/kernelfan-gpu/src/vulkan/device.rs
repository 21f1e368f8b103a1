//! Opens a Vulkan device with all of its features for shaders.

use std::ffi::CStr;

use ash::vk;
use libloading::Library;

use super::failed;
use super::pipeline::Module;
use crate::{Driver, Error, library};

pub(super) struct Device {
    pub(super) device: ash::Device,
    pub(super) physical: PhysicalDevice,
}

pub(super) struct PhysicalDevice {
    pub(super) instance: ash::Instance,
    pub(super) handle: vk::PhysicalDevice,
    pub(super) name: String,
    /// The driver's name and version, such as `radv Mesa 22.3.6`.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only RADV's job needs it"))]
    pub(super) driver: String,
    /// The family of the one queue that a device gets.
    pub(super) family: u32,
    vulkan_minor: u32,
}

impl Device {
    /// A GPU comes before a device that runs on the CPU.
    pub(super) fn of_this_machine(module: &Module) -> Result<Self, Error> {
        let loader = library::open(Driver::Vulkan)?;
        PhysicalDevice::find(loader, c"vkGetInstanceProcAddr", module.vulkan_minor())?.open()
    }
}

impl PhysicalDevice {
    /// `library` is the loader or one driver, and has Vulkan's first function under the name `first`.
    pub(super) fn find(library: &'static Library, first: &CStr, minor: u32) -> Result<Self, Error> {
        let unavailable = |reason: &str| Error::unavailable(Driver::Vulkan, reason);
        // SAFETY: the function has this type in every loader and driver, and the library stays loaded. Each call below
        // gets handles that the one before has made, and structures that outlive it.
        unsafe {
            let get_instance_proc_addr =
                *library.get(first).map_err(|_| unavailable("is not in this library"))?;
            let entry = ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr });
            let application =
                vk::ApplicationInfo::default().api_version(vk::make_api_version(0, 1, minor.max(3), 0));
            let instance = entry
                .create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None);
            let instance = instance.map_err(|result| failed("vkCreateInstance")(result).unavailable())?;
            let usable = |physical| {
                let own = instance.get_physical_device_properties(physical);
                let families = instance.get_physical_device_queue_family_properties(physical);
                let family = families
                    .iter()
                    .position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))?;
                (vk::api_version_minor(own.api_version) >= minor.max(2)).then_some((
                    physical,
                    own,
                    family as u32,
                ))
            };
            let all =
                instance.enumerate_physical_devices().unwrap_or_default().into_iter().filter_map(usable);
            let Some((physical, own, family)) =
                all.min_by_key(|(_, own, _)| own.device_type == vk::PhysicalDeviceType::CPU)
            else {
                instance.destroy_instance(None);
                return Err(Error::no_device(Driver::Vulkan, &format!("1.{}", minor.max(2))));
            };
            let mut driver = vk::PhysicalDeviceDriverProperties::default();
            instance.get_physical_device_properties2(
                physical,
                &mut vk::PhysicalDeviceProperties2::default().push_next(&mut driver),
            );
            let text = |text: Result<&CStr, _>| text.unwrap_or_default().to_string_lossy().into_owned();
            let (name, driver) = (text(own.device_name_as_c_str()), text(driver.driver_info_as_c_str()));
            let vulkan_minor = vk::api_version_minor(own.api_version);
            Ok(Self { instance, handle: physical, name, driver, family, vulkan_minor })
        }
    }

    pub(super) fn open(self) -> Result<Device, Error> {
        // SAFETY: `find` took all of these from one physical device.
        let device = unsafe { create(&self.instance, self.handle, self.family, self.vulkan_minor) }?;
        Ok(Device { device, physical: self })
    }
}

/// # Safety
///
/// `physical` is one of `instance`'s, with the queue family `family` and Vulkan 1.`minor`.
unsafe fn create(
    instance: &ash::Instance,
    physical: vk::PhysicalDevice,
    family: u32,
    minor: u32,
) -> Result<ash::Device, Error> {
    // SAFETY: the caller promises the handles, and each structure outlives the calls.
    unsafe {
        let offered = instance.enumerate_device_extension_properties(physical).unwrap_or_default();
        let mut extensions = Vec::new();
        let mut enable = |name: &'static CStr| {
            let is_offered = offered.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name));
            extensions.extend(is_offered.then_some(name.as_ptr()));
            is_offered
        };
        let (mut one, mut two) =
            (vk::PhysicalDeviceVulkan11Features::default(), vk::PhysicalDeviceVulkan12Features::default());
        let mut three = vk::PhysicalDeviceVulkan13Features::default();
        let mut statistics = vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default();
        let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default();
        let mut atomics = vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT::default();
        let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut one).push_next(&mut two);
        if minor >= 3 {
            features = features.push_next(&mut three);
        }
        if enable(ash::khr::pipeline_executable_properties::NAME) {
            features = features.push_next(&mut statistics);
        }
        if enable(ash::khr::cooperative_matrix::NAME) {
            features = features.push_next(&mut matrices);
        }
        if enable(ash::ext::shader_atomic_float::NAME) {
            features = features.push_next(&mut atomics);
        }
        instance.get_physical_device_features2(physical, &mut features);
        // Checks of bounds cost registers, and few programs turn them on.
        features.features.robust_buffer_access = vk::FALSE;
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
        let wanted =
            vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
        let device = instance.create_device(physical, &wanted.push_next(&mut features), None);
        device.map_err(|result| failed("vkCreateDevice")(result).unavailable())
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: all that was made on the device borrows it, and so is gone.
        unsafe { self.device.destroy_device(None) }
    }
}

impl Drop for PhysicalDevice {
    fn drop(&mut self) {
        // SAFETY: a device owns this, and so is gone.
        unsafe { self.instance.destroy_instance(None) }
    }
}
