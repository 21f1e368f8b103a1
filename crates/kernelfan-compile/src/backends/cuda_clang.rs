//! CUDA to a cubin, PTX or a host object, with clang. It takes the headers, libdevice and ptxas from a CUDA toolkit.

use kernelfan_engine::Key;
use kernelfan_engine::os::{SYSTEM, System};
use kernelfan_engine::path::parent;
use kernelfan_model::{Emit, Problem};

use super::{clang_steps, cuda};
use crate::argv::words::Word;
use crate::discover::clang::{common, front_end, line_tables};
use crate::discover::programs::leading_number;
use crate::graph::Tracking;
use crate::plan::{CompilePlan, HostLink, Split};
use crate::{DeviceLinking, PlanRequest, Toolchains, words};

const TRIPLE: &str = "nvptx64-nvidia-cuda";
/// CUDA 13 dropped headers and options that clang used before version 22.
const OLDEST_FOR_CUDA_13: u32 = 22;
/// Clang includes this header of cuRAND's before every source.
const CURAND_HEADER: &str = "curand_mtgp32_kernel.h";

pub(super) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let options = &*request.options;
    let lacking = [
        (options.is_linked || options.device_linking().0 != DeviceLinking::None, "link device code"),
        (options.host_target.is_some() && options.emit == Emit::Object, "build for another host"),
        (options.shares_ptx, "obey `share-ptx`"),
        (options.has_own_arch_list, "obey `own-arch-list`"),
        (SYSTEM != System::Linux, "build on this system"),
    ];
    if let Some((_, what)) = lacking.iter().find(|(is_asked, _)| *is_asked) {
        return Err(Problem::unsupported(
            format!("with clang as the CUDA compiler, kernelfan cannot {what}"),
            "use nvcc as this kernel's `toolchain`",
        ));
    }
    let (toolkit, _) = toolchains.choose_toolkit(request)?;
    let oldest = if leading_number(&toolkit.version) >= Some(13) { OLDEST_FOR_CUDA_13 } else { 0 };
    let clang = toolchains.choose_clang(options.toolchain.as_deref(), oldest, None, |clang| {
        let unknown =
            request.archs.iter().find(|arch| !toolchains.clang_knows(clang, TRIPLE, &arch.processor()));
        let lack = unknown
            .map(|arch| arch.id.to_string())
            .or((clang.major < oldest).then(|| format!("CUDA {}", toolkit.version)));
        lack.map_or(Ok(()), |lack| {
            Err(Problem::unsupported(
                format!("clang {} does not know {lack}", clang.version),
                "install a newer clang",
            ))
        })
    })?;

    // Conda keeps the headers only below `targets`, and the programs only above.
    let is_folder = |path: String| {
        toolchains.probe(Key::new("folder").part(&path), |probe| probe.is_folder(&path)).then_some(path)
    };
    let target = toolkit.target_folder.as_ref().map(|name| format!("{}/targets/{name}", toolkit.folder()));
    let home = target
        .filter(|_| is_folder(format!("{}/include", toolkit.folder())).is_none())
        .unwrap_or(toolkit.folder().into());
    let libraries =
        is_folder(format!("{home}/include/cccl")).into_iter().flat_map(|folder| ["-isystem".into(), folder]);
    let start = words![
        &clang.0.path,
        ..["-x", "cuda", "-Wno-unknown-cuda-version"],
        format!("--cuda-path={home}"),
        format!("-B{}", parent(&toolkit.profile)),
        ..libraries
    ];
    let archs: Vec<_> =
        request.archs.iter().map(|arch| format!("--offload-arch={}", arch.processor())).collect();
    let with_ptx = request
        .archs
        .iter()
        .filter(|arch| arch.is_ptx())
        .map(|arch| format!("--cuda-include-ptx={}", arch.processor()));
    // A cubin does not record its spills, so ptxas is made to print them.
    let assemble = ["-c", "-Xcuda-ptxas", "-v"];
    let (stage, tracking) = match options.emit {
        Emit::Object => {
            (words![..assemble, "-fPIC", "--no-cuda-include-ptx=all", ..with_ptx], Tracking::Stdout)
        }
        _ if request.arch().is_ptx() => (words!["--offload-device-only", "-S"], Tracking::Depfile),
        _ => (words!["--offload-device-only", ..assemble], Tracking::Depfile),
    };
    let compile = words![
        ..&start,
        ..&archs,
        ..common(options),
        ..line_tables(options),
        ..stage,
        // Clang would hash the absolute path.
        Word::Derived(|names| format!("-cuid={}", names.identity())),
        ..front_end(options),
        ..tracking.words(),
        Word::Source,
        "-o",
        Word::Output
    ];
    let dialect = words![..start, "--offload-device-only", &archs[0], ..front_end(options)];
    let plan = toolchains.clang_plan(request, &clang, &dialect, tracking, compile, Vec::new())?;
    Ok(CompilePlan {
        split: (!toolchains.is_wrapper(&clang.0.path)).then_some(Split::Driver(clang_steps::SPLIT)),
        roots: plan.roots.clone().with("cuda", toolkit.folder()),
        diagnose: |log| {
            let hint = "install cuRAND's headers: libcurand-dev from NVIDIA's repository or from conda-forge";
            log.contains(&format!("'{CURAND_HEADER}' file not found")).then(|| {
                Problem::missing(format!("clang needs {CURAND_HEADER}, which this CUDA toolkit lacks"), hint)
            })
        },
        host_link: (options.emit == Emit::Object).then(|| HostLink {
            linker: words![&clang.0.path],
            device_link: Vec::new(),
            device_linkers: Vec::new(),
            replaces_objects: false,
            folders: Ok(toolkit.library_folders.clone()),
            runtime: cuda::runtime,
        }),
        ..plan
    })
}
