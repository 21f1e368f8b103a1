//! One file for each language and vendor, which spells out the commands that build it.

pub(crate) mod bitcode_split;
pub mod clang_steps;
mod cuda;
mod cuda_clang;
mod cuda_host;
pub mod cuda_steps;
mod cuda_views;
pub(crate) mod hip;
mod opencl_amd;
mod opencl_intel;
pub(crate) mod opencl_nvidia;
mod opencl_nvidia_built_ins;
mod opencl_spirv;
mod openmp_clang;
mod openmp_gcc;

use kernelfan_model::{Cause, Language, Problem, ToolKind, Vendor};

use crate::{CompilePlan, HostTarget, PlanRequest, Toolchains};

type Backend = fn(&Toolchains, &PlanRequest) -> Result<CompilePlan, Problem>;

const BACKENDS: [(Language, Vendor, Backend); 11] = [
    (Language::OpenCl, Vendor::Amd, opencl_amd::plan),
    (Language::OpenCl, Vendor::Nvidia, opencl_nvidia::plan),
    (Language::OpenCl, Vendor::Intel, opencl_intel::plan),
    (Language::OpenCl, Vendor::Khronos, opencl_spirv::plan),
    (Language::Hip, Vendor::Amd, hip::plan),
    (Language::Cuda, Vendor::Nvidia, cuda),
    (Language::OpenMp, Vendor::Amd, openmp),
    (Language::Glsl, Vendor::Vulkan, crate::vulkan::plan),
    (Language::Glsl, Vendor::Amd, crate::vulkan::plan),
    (Language::Hlsl, Vendor::Vulkan, crate::vulkan::plan),
    (Language::Hlsl, Vendor::Amd, crate::vulkan::plan),
];

pub fn of(language: Language, vendor: Vendor) -> Option<Backend> {
    BACKENDS.iter().find(|plan| (plan.0, plan.1) == (language, vendor)).map(|plan| plan.2)
}

fn cuda(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    match toolchains.chosen_kind(request) {
        Some(ToolKind::Clang) => cuda_clang::plan(toolchains, request),
        _ => cuda::plan(toolchains, request),
    }
}

/// Unless the manifest picks one, GCC builds the archs for which it has a device runtime, and clang the rest.
fn openmp(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    if let Some(target) = HostTarget::of(&request.options)? {
        let message =
            format!("an OpenMP executable can be built only for this machine, and not for {}", target.triple);
        return Err(Problem::unsupported(message, "build it on such a machine, or set `optional` or `skip`"));
    }
    match toolchains.chosen_kind(request) {
        Some(ToolKind::Gcc) => openmp_gcc::plan(toolchains, request),
        Some(_) => openmp_clang::plan(toolchains, request),
        None => openmp_gcc::plan(toolchains, request).or_else(|problem| match problem.cause {
            Cause::Other => Err(problem),
            _ => openmp_clang::plan(toolchains, request),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_of_languages_names_exactly_the_plans_that_exist() {
        let listed = Language::all()
            .flat_map(|language| language.row().vendors.iter().map(move |(vendor, _)| (language, *vendor)));
        assert_eq!(listed.collect::<Vec<_>>(), BACKENDS.map(|(language, vendor, _)| (language, vendor)));
    }
}
