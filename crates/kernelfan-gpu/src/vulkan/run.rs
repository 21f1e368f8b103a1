//! Runs a compute shader, to prove that built code works.

use ash::vk;

use super::device::Device;
use super::failed;
use super::pipeline::Module;
use crate::Error;
use crate::library::Defer;

/// Runs `groups` work-groups of the module's first entry point, with `values` as the storage buffer at binding 0. Gives the
/// name of the device.
///
/// # Errors
///
/// As for [`load`](crate::load).
pub fn run_shader(code: &[u8], groups: u32, values: &mut [f32]) -> Result<String, Error> {
    let module = Module::new(code)?;
    let own = Device::of_this_machine(&module)?;
    let entry_point =
        module.entry_points.first().ok_or(Error::Invalid { reason: "it is no compute shader" })?;
    let pipeline = module.pipeline(&own, entry_point, &[], vk::PipelineCreateFlags::empty())?;
    let (device, size) = (&own.device, size_of_val(values) as u64);
    // SAFETY: each handle is this device's and is destroyed after its last use. The mapped memory has room for `values`.
    let mut run = || unsafe {
        let buffer = vk::BufferCreateInfo::default().size(size).usage(vk::BufferUsageFlags::STORAGE_BUFFER);
        let buffer = device.create_buffer(&buffer, None)?;
        let _buffer = Defer(|| (device.destroy_buffer(buffer, None), 0).1);
        let (needs, kinds) = (
            device.get_buffer_memory_requirements(buffer),
            own.physical.instance.get_physical_device_memory_properties(own.physical.handle),
        );
        let shared = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        let suits = |kind: &u32| {
            needs.memory_type_bits >> kind & 1 == 1
                && kinds.memory_types[*kind as usize].property_flags.contains(shared)
        };
        let kind = (0..kinds.memory_type_count).find(suits).ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
        let memory = device.allocate_memory(
            &vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind),
            None,
        )?;
        let _memory = Defer(|| (device.free_memory(memory, None), 0).1);
        device.bind_buffer_memory(buffer, memory, 0)?;
        let mapped = device.map_memory(memory, 0, size, vk::MemoryMapFlags::empty())?.cast::<f32>();
        mapped.copy_from(values.as_ptr(), values.len());

        let sizes = [vk::DescriptorPoolSize { ty: vk::DescriptorType::STORAGE_BUFFER, descriptor_count: 1 }];
        let pool = device.create_descriptor_pool(
            &vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes),
            None,
        )?;
        let _pool = Defer(|| (device.destroy_descriptor_pool(pool, None), 0).1);
        let sets = device.allocate_descriptor_sets(
            &vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&pipeline.sets),
        )?;
        let whole = [vk::DescriptorBufferInfo::default().buffer(buffer).range(size)];
        let write = vk::WriteDescriptorSet::default()
            .dst_set(sets[0])
            .descriptor_type(sizes[0].ty)
            .buffer_info(&whole);
        device.update_descriptor_sets(&[write], &[]);

        let commands = device.create_command_pool(
            &vk::CommandPoolCreateInfo::default().queue_family_index(own.physical.family),
            None,
        )?;
        let _commands = Defer(|| (device.destroy_command_pool(commands, None), 0).1);
        let lists = device.allocate_command_buffers(
            &vk::CommandBufferAllocateInfo::default().command_pool(commands).command_buffer_count(1),
        )?;
        device.begin_command_buffer(lists[0], &vk::CommandBufferBeginInfo::default())?;
        device.cmd_bind_pipeline(lists[0], vk::PipelineBindPoint::COMPUTE, pipeline.handle);
        device.cmd_bind_descriptor_sets(
            lists[0],
            vk::PipelineBindPoint::COMPUTE,
            pipeline.layout,
            0,
            &sets,
            &[],
        );
        device.cmd_dispatch(lists[0], groups, 1, 1);
        let visible = [vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::SHADER_WRITE)
            .dst_access_mask(vk::AccessFlags::HOST_READ)];
        let (from, to) = (vk::PipelineStageFlags::COMPUTE_SHADER, vk::PipelineStageFlags::HOST);
        device.cmd_pipeline_barrier(lists[0], from, to, vk::DependencyFlags::empty(), &visible, &[], &[]);
        device.end_command_buffer(lists[0])?;
        device.queue_submit(
            device.get_device_queue(own.physical.family, 0),
            &[vk::SubmitInfo::default().command_buffers(&lists)],
            vk::Fence::null(),
        )?;
        device.device_wait_idle()?;
        mapped.copy_to(values.as_mut_ptr(), values.len());
        Ok(())
    };
    run().map_err(|result| failed("a call of the dispatch")(result).refused())?;
    Ok(own.physical.name.clone())
}
