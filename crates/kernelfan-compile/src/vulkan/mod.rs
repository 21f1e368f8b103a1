//! GLSL and HLSL to SPIR-V for Vulkan. For an AMD target the output is the same module, and RADV gives its figures.

mod byte_order_mark;
mod compilers;
mod cut_off;
mod messages;
mod radv;

use std::sync::Arc;

use futures_util::future::join_all;
use kernelfan_engine::{Outcome, Task};
use kernelfan_model::{Arch, Emit, Language, Problem, Vendor};

pub use self::compilers::glslc_plan;
pub use self::cut_off::unless_unreached;
pub use self::radv::{Radv, Specialize, combinations};
use crate::{
    Compile, CompileOptions, CompilePlan, Compiled, Notes, PlanRequest, Split, Toolchain, Toolchains,
};

/// What a module for an AMD target is compiled for, unless a flag says otherwise.
const DEFAULT_VERSION: &str = "vulkan1.2";

/// How a shader gets figures for one GPU.
pub struct Figures {
    /// The same for every GPU, so that they share one compile.
    module: CompilePlan,
    /// Keeps the names of constants, which an optimizer drops.
    unoptimized: CompilePlan,
    pub radv: Radv,
}

pub(crate) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let arch = request.arch();
    if arch.vendor != Vendor::Amd || !kernelfan_gpu::HAS_RADV_JOB {
        return compilers::plan(
            toolchains,
            request,
            if arch.vendor == Vendor::Amd { DEFAULT_VERSION } else { &arch.id },
        );
    }
    let module = |is_optimized: bool| {
        let mut options = (*request.options).clone();
        if !is_optimized {
            options.flags.retain(|flag| !flag.starts_with("-O"));
            options.opt_level = '0';
        }
        let arch = Arch { vendor: Vendor::Vulkan, id: DEFAULT_VERSION.into() };
        toolchains.plan(&PlanRequest { options: options.into(), archs: vec![arch] })
    };
    let figures =
        Figures { module: module(true)?, unoptimized: module(false)?, radv: toolchains.radv(arch)? };
    let settings =
        combinations(&request.options.specialize)?.into_iter().map(|constants| constants.join(" "));
    Ok(CompilePlan {
        request: request.clone(),
        tools: figures.radv.with_tools(&figures.module.tools),
        libraries: vec![figures.radv.library.clone()],
        figure_settings: [figures.radv.family.clone()].into_iter().chain(settings).collect(),
        ..figures.module.clone()
    })
    .map(|plan| CompilePlan { split: Some(Split::Shader(Some(Arc::new(figures)))), ..plan })
}

/// The compiler of each language, and the driver.
pub(crate) fn found(toolchains: &Toolchains) -> impl Iterator<Item = Toolchain> {
    let compiler = |language| {
        let archs = vec![Arch { vendor: Vendor::Vulkan, id: DEFAULT_VERSION.into() }];
        let request = PlanRequest { options: CompileOptions::bare(language, Emit::Device).into(), archs };
        Some(Toolchain { why: String::new(), ..compilers::choose(toolchains, &request).ok()?.1 })
    };
    [Language::Glsl, Language::Hlsl].into_iter().filter_map(compiler).chain(toolchains.found_radv())
}

pub(crate) async fn run(compile: &Compile, figures: Option<&Figures>, task: &Task) -> Compiled {
    let Some(Figures { module, unoptimized, radv }) = figures else {
        let produce = Box::pin(byte_order_mark::run_plain(compile, task));
        return messages::corrected(unless_unreached(compile, compile.key(), task, produce).await).into();
    };
    let result_of = async |plan: &CompilePlan| {
        Box::pin(Arc::new(compile.with_plan(plan.clone())).result(task)).await.outcome
    };
    let (module, specialize) = (result_of(module).await, &compile.plan.request.options.specialize);
    let needs_names = module.succeeded() && specialize.iter().any(|(key, _)| key.parse::<u32>().is_err());
    let named = if needs_names { result_of(unoptimized).await } else { module.clone() };
    let (Some(code), Some(names)) = (module.outputs.first(), named.outputs.first()) else {
        return named.into();
    };
    let all = combinations(specialize).unwrap_or_default();
    let reports = join_all(all.iter().map(|constants| radv.compile([code, names], constants, task))).await;
    if let Some(failed) = reports.iter().find(|report| !report.succeeded()) {
        return failed.clone().after(&module).into();
    }
    let functions =
        all.iter().zip(&reports).flat_map(|(constants, report)| radv.functions(report, constants));
    let notes = Notes { driver_figures: Some(functions.collect()), ..Notes::default() };
    Compiled { outcome: reports.iter().fold(module, Outcome::after), notes }
}
