//! One file for each language and vendor, which spells out the commands that build it.

#[cfg(feature = "launcher")]
pub(crate) mod called;
mod cuda;
mod cuda_steps;
mod hip;
mod hip_steps;
mod opencl_amd;
mod opencl_intel;
pub(super) mod opencl_nvidia;
mod opencl_nvidia_built_ins;
mod opencl_spirv;
mod openmp_clang;
mod openmp_gcc;

use super::{HostTarget, Route, RouteRequest, Toolchains};
use crate::model::ToolKind;
use crate::{Cause, Language, Problem, Vendor};

type MakeRoute = fn(&Toolchains, &RouteRequest) -> Result<Route, Problem>;

const ROUTES: [(Language, Vendor, MakeRoute); 7] = [
    (Language::OpenCl, Vendor::Amd, opencl_amd::route),
    (Language::OpenCl, Vendor::Nvidia, opencl_nvidia::route),
    (Language::OpenCl, Vendor::Intel, opencl_intel::route),
    (Language::OpenCl, Vendor::Khronos, opencl_spirv::route),
    (Language::Hip, Vendor::Amd, hip::route),
    (Language::Cuda, Vendor::Nvidia, cuda::route),
    (Language::OpenMp, Vendor::Amd, openmp),
];

pub(super) fn of(language: Language, vendor: Vendor) -> Option<MakeRoute> {
    ROUTES.iter().find(|route| (route.0, route.1) == (language, vendor)).map(|route| route.2)
}

/// Unless the manifest picks one, GCC builds the archs for which it has a device runtime, and clang the rest.
fn openmp(toolchains: &Toolchains, request: &RouteRequest) -> Result<Route, Problem> {
    if let Some(target) = HostTarget::of(&request.options)? {
        let message =
            format!("an OpenMP executable can be built only for this machine, and not for {}", target.triple);
        return Err(Problem::unsupported(message, "build it on such a machine, or set `optional` or `skip`"));
    }
    match toolchains.chosen_kind(request) {
        Some(ToolKind::Gcc) => openmp_gcc::route(toolchains, request),
        Some(_) => openmp_clang::route(toolchains, request),
        None => openmp_gcc::route(toolchains, request).or_else(|problem| match problem.cause {
            Cause::Other => Err(problem),
            _ => openmp_clang::route(toolchains, request),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_of_languages_names_exactly_the_routes_that_exist() {
        let listed = Language::all()
            .flat_map(|language| language.row().vendors.iter().map(move |(vendor, _)| (language, *vendor)));
        assert_eq!(listed.collect::<Vec<_>>(), ROUTES.map(|(language, vendor, _)| (language, vendor)));
    }
}
