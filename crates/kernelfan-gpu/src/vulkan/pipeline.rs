//! Makes a compute pipeline, with the layout that its module's own declarations imply.

use std::collections::BTreeMap;
use std::ffi::CString;

use ash::vk;
use spirq::prelude::{DescriptorType, EntryPoint, ExecutionModel, ReflectConfig, Variable};

use super::device::Device;
use super::failed;
use crate::{Driver, Error};

const MAGIC: u32 = 0x0723_0203;
/// The length of an array of descriptors that the module leaves open.
const OPEN_LENGTH: u32 = 16;
/// No driver has more sets.
const MOST_SETS: u32 = 64;

pub(super) struct Module {
    words: Vec<u32>,
    /// Those of the compute stage.
    pub(super) entry_points: Vec<EntryPoint>,
}

/// A specialisation constant's id and bytes.
pub(super) type Constant = (u32, Vec<u8>);

pub(super) struct Pipeline<'a> {
    device: &'a ash::Device,
    shader: vk::ShaderModule,
    pub(super) sets: Vec<vk::DescriptorSetLayout>,
    pub(super) layout: vk::PipelineLayout,
    pub(super) handle: vk::Pipeline,
}

impl Module {
    pub(super) fn new(code: &[u8]) -> Result<Self, Error> {
        let (words, rest) = code.as_chunks();
        let words: Vec<_> = words.iter().copied().map(u32::from_le_bytes).collect();
        if !rest.is_empty() || words.len() < 5 || words[0] != MAGIC {
            return Err(Error::Invalid { reason: "it is no SPIR-V module" });
        }
        // The library panics on some instructions that are newer than it is.
        let reflected = std::panic::catch_unwind(|| {
            ReflectConfig::new().spv(without_expressions(&words)).ref_all_rscs(true).reflect()
        });
        let mut entry_points = reflected
            .unwrap_or_else(|_| Err(spirq::error::anyhow!("unknown instruction")))
            .map_err(|error| {
                Error::unavailable(
                    Driver::Vulkan,
                    format!("cannot be given a layout for this module: {error}"),
                )
            })?;
        entry_points.retain(|entry_point| entry_point.exec_model == ExecutionModel::GLCompute);
        entry_points.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(Self { words, entry_points })
    }

    /// The oldest Vulkan 1.x that takes its version of SPIR-V.
    pub(super) fn vulkan_minor(&self) -> u32 {
        match self.words[1].to_le_bytes()[1] {
            ..=3 => 1,
            4 | 5 => 2,
            _ => 3,
        }
    }

    pub(super) fn pipeline<'a>(
        &self,
        Device { device, .. }: &'a Device,
        entry_point: &EntryPoint,
        constants: &[Constant],
        flags: vk::PipelineCreateFlags,
    ) -> Result<Pipeline<'a>, Error> {
        const STAGE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;
        // Several declarations may view one binding.
        let (mut bindings, mut pushed) = (BTreeMap::new(), Vec::new());
        for variable in &entry_point.vars {
            match variable {
                Variable::Descriptor { desc_bind, desc_ty, nbind, .. } => {
                    let binding = vk::DescriptorSetLayoutBinding::default()
                        .binding(desc_bind.bind())
                        .stage_flags(STAGE);
                    let binding = binding.descriptor_count(if *nbind == 0 { OPEN_LENGTH } else { *nbind });
                    bindings
                        .insert((desc_bind.set(), desc_bind.bind()), binding.descriptor_type(kind(desc_ty)));
                }
                Variable::PushConstant { ty, .. } => {
                    let size = ty.nbyte().unwrap_or(0).next_multiple_of(4).max(4) as u32;
                    pushed = vec![vk::PushConstantRange::default().stage_flags(STAGE).size(size)];
                }
                _ => {}
            }
        }
        let count = bindings.keys().next_back().map_or(0, |(set, _)| set.saturating_add(1));
        if count > MOST_SETS {
            return Err(Error::Invalid { reason: "it uses a descriptor set that no driver has" });
        }
        let (mut entries, mut values) = (Vec::new(), Vec::new());
        for (id, bytes) in constants {
            entries.push(vk::SpecializationMapEntry {
                constant_id: *id,
                offset: values.len() as u32,
                size: bytes.len(),
            });
            values.extend(bytes);
        }
        let specialization = vk::SpecializationInfo::default().map_entries(&entries).data(&values);
        let name = CString::new(&*entry_point.name).unwrap_or_default();
        let refused = |call| move |result| failed(call)(result).refused();
        let (shader, layout, handle) = Default::default();
        let mut made = Pipeline { device, shader, sets: Vec::new(), layout, handle };
        // SAFETY: each structure outlives its call, and each handle is this device's. The driver trusts the module.
        unsafe {
            for set in 0..count {
                let own = Vec::from_iter(bindings.range((set, 0)..(set + 1, 0)).map(|(_, binding)| *binding));
                let set = device.create_descriptor_set_layout(
                    &vk::DescriptorSetLayoutCreateInfo::default().bindings(&own),
                    None,
                );
                made.sets.push(set.map_err(refused("vkCreateDescriptorSetLayout"))?);
            }
            let layout =
                vk::PipelineLayoutCreateInfo::default().set_layouts(&made.sets).push_constant_ranges(&pushed);
            made.layout =
                device.create_pipeline_layout(&layout, None).map_err(refused("vkCreatePipelineLayout"))?;
            let shader = vk::ShaderModuleCreateInfo::default().code(&self.words);
            made.shader =
                device.create_shader_module(&shader, None).map_err(refused("vkCreateShaderModule"))?;
            let stage =
                vk::PipelineShaderStageCreateInfo::default().stage(STAGE).module(made.shader).name(&name);
            let wanted = vk::ComputePipelineCreateInfo::default().flags(flags).layout(made.layout);
            let wanted = [wanted.stage(stage.specialization_info(&specialization))];
            let handles = device.create_compute_pipelines(vk::PipelineCache::null(), &wanted, None);
            made.handle = handles.map_err(|(_, result)| refused("vkCreateComputePipelines")(result))?[0];
        }
        Ok(made)
    }
}

/// The reflection library fails on most expressions of constants, and a layout needs none. So each integer one becomes 1
/// here, and the others are left out.
fn without_expressions(words: &[u32]) -> Vec<u32> {
    use spirq::spirv::Op;
    let (mut kept, mut rest, mut integers) = (words[..5].to_vec(), &words[5..], Vec::new());
    while let Some((instruction, after)) =
        rest.first().and_then(|first| rest.split_at_checked((*first as usize >> 16).max(1)))
    {
        match (Op::from_u32(instruction[0] & 0xffff), &instruction[1..]) {
            (Some(Op::SpecConstantOp), [kind, id, ..]) if integers.contains(kind) => {
                kept.extend([4 << 16 | Op::Constant as u32, *kind, *id, 1])
            }
            (None | Some(Op::SpecConstantOp | Op::SpecConstantComposite), _) => {}
            (operation, operands) => {
                if let (Some(Op::TypeInt), [id, 32, _]) = (operation, operands) {
                    integers.push(*id);
                }
                kept.extend(instruction);
            }
        }
        rest = after;
    }
    kept
}

fn kind(reflected: &DescriptorType) -> vk::DescriptorType {
    match reflected {
        DescriptorType::Sampler() => vk::DescriptorType::SAMPLER,
        DescriptorType::CombinedImageSampler() => vk::DescriptorType::COMBINED_IMAGE_SAMPLER,
        DescriptorType::SampledImage() => vk::DescriptorType::SAMPLED_IMAGE,
        DescriptorType::StorageImage(_) => vk::DescriptorType::STORAGE_IMAGE,
        DescriptorType::UniformTexelBuffer() => vk::DescriptorType::UNIFORM_TEXEL_BUFFER,
        DescriptorType::StorageTexelBuffer(_) => vk::DescriptorType::STORAGE_TEXEL_BUFFER,
        DescriptorType::UniformBuffer() => vk::DescriptorType::UNIFORM_BUFFER,
        DescriptorType::StorageBuffer(_) => vk::DescriptorType::STORAGE_BUFFER,
        DescriptorType::InputAttachment(_) => vk::DescriptorType::INPUT_ATTACHMENT,
        DescriptorType::AccelStruct() => vk::DescriptorType::ACCELERATION_STRUCTURE_KHR,
    }
}

impl Drop for Pipeline<'_> {
    fn drop(&mut self) {
        // SAFETY: each handle is this device's or null, and nothing uses it any more.
        unsafe {
            self.device.destroy_pipeline(self.handle, None);
            self.device.destroy_shader_module(self.shader, None);
            self.device.destroy_pipeline_layout(self.layout, None);
            self.sets.iter().for_each(|set| self.device.destroy_descriptor_set_layout(*set, None));
        }
    }
}
