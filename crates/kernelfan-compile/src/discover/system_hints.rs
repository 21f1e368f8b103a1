//! The plans' hints name Debian's packages. This says what to do on Windows and on macOS instead.

use kernelfan_engine::os::{SYSTEM, System};
use kernelfan_model::{Language, Problem, Vendor};

use crate::PlanRequest;

pub(crate) fn adapted(problem: Problem, request: &PlanRequest) -> Problem {
    let is_debians =
        problem.hint.as_ref().is_some_and(|hint| hint.contains("apt-get") || hint.contains("--pixi"));
    match hint(SYSTEM, request.options.language, request.arch().vendor).filter(|_| is_debians) {
        Some(hint) => problem.with_hint(hint),
        None => problem,
    }
}

fn hint(system: System, language: Language, vendor: Vendor) -> Option<&'static str> {
    Some(match (system, language, vendor) {
        (System::Linux, ..) => return None,
        (System::MacOs, ..) => {
            "no GPU vendor has a compiler for macOS. Write a package on Linux or Windows with `kernelfan package`, and \
             list it under `prebuilt`: build.rs then needs no compiler"
        }
        _ if language.is_shader() => "install the Vulkan SDK",
        (_, Language::OpenMp, _) | (_, Language::OpenCl, Vendor::Nvidia) => "build this on Linux",
        (_, _, Vendor::Amd) => "install AMD's HIP SDK, and set HIP_PATH if it is not in the usual folder",
        (_, _, Vendor::Nvidia) => {
            "install NVIDIA's CUDA toolkit and Visual Studio's C++ build tools, and set CUDA_PATH if the toolkit is \
             not in the usual folder"
        }
        (_, _, Vendor::Intel) => "build this on Linux",
        _ => "install LLVM 22 or later, and SPIRV-Tools",
    })
}
