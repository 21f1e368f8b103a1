//! The plan of a call that a build system made: its own compiler, options and environment, and no default of ours.

use std::sync::Arc;

use kernelfan_compile::argv::flags::define;
use kernelfan_compile::argv::words::Word;
use kernelfan_compile::backends::{cuda_steps, hip_steps};
use kernelfan_compile::discover::programs::{is_ccache_symlink, variable};
use kernelfan_compile::graph::Tracking;
use kernelfan_compile::plan::{CompilePlan, Split, Stage};
use kernelfan_compile::{CompileOptions, PlanRequest, SourcePositions, Toolchains, words};
use kernelfan_engine::os::{NULL_DEVICE, is_executable};
use kernelfan_engine::path::{RealPath, is_bare_name, join};
use kernelfan_engine::{Engine, Inputs, Key, PathState, Roots, SearchPath};
use kernelfan_model::{Cause, PassThrough, Problem};

use crate::call::{CallOption, CompilerCall, Declined, Driver, compiler_variables};

/// They hold options that [`CompilerCall`] has read too.
const NVCC_FLAGS: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";

impl From<Problem> for Declined {
    fn from(problem: Problem) -> Self {
        Self::new(PassThrough::Toolchain, problem.message)
    }
}

pub(crate) fn plan(engine: &Arc<Engine>, call: &CompilerCall) -> Result<CompilePlan, Declined> {
    let mut environment = compiler_variables()?;
    let for_probes = environment.iter().filter(|(name, _)| !NVCC_FLAGS.contains(&&**name)).cloned().collect();
    let toolchains = Toolchains::for_variables(engine.clone(), for_probes);
    let missing = || Declined::new(PassThrough::Toolchain, format!("{} was not found", call.program));
    let program = toolchains.which(&call.program).ok_or_else(missing)?;
    check_no_wrapper(&toolchains, &program)?;
    let request = PlanRequest {
        options: CompileOptions::bare(call.driver.language(), call.emit).into(),
        archs: Vec::new(),
    };
    let mut plan = match call.driver {
        Driver::Nvcc => cuda(&toolchains, &request, &program, call)?,
        _ => hip(&toolchains, &request, &program, call)?,
    };

    let written = |option: &CallOption| option.words.clone();
    let mut flags: Vec<_> = call.arguments.iter().cloned().chain(call.settings().flat_map(written)).collect();
    // nvcc's steps name this machine's GPUs, so only the call as a whole depends on which those are.
    if let Some(native) = call.settings().find(|option| option.is_native()) {
        flags.retain(|word| !native.words.contains(word));
        environment.extend(variable(VISIBLE_GPUS).map(|list| (VISIBLE_GPUS.into(), list)));
    }
    toolchains.flag_inputs(&flags)?.apply(&mut plan, &toolchains);
    // Any option value may name a file. One that does not, such as an arch's name, must not be in every step's key.
    plan.tools =
        Inputs::new(plan.tools.iter().filter(|tool| tool.state != PathState::Absent).cloned().collect());
    if plan.positions == SourcePositions::Opaque {
        // Debug information has the working folder, perhaps compressed, and by the name that the shell has for it.
        plan.embeds_root = true;
        let root = engine.files().root();
        let is_alias = |path: &String| {
            root != std::path::Path::new(path)
                && std::path::Path::new(path).real_path().is_ok_and(|real| real == root)
        };
        environment.extend(variable("PWD").filter(is_alias).map(|path| ("PWD".into(), path)));
    }
    match engine.files().shortage() {
        Some(fault) => Err(Declined::new(PassThrough::OwnFault, fault)),
        None => Ok(CompilePlan { environment, keeps_paths: true, ..plan }.finish()),
    }
}

/// The settings that affect where headers are found. Without defines, most of a project's calls share one probe.
fn search_settings(call: &CompilerCall) -> Vec<String> {
    let left_out = ["-D", "-U", "-ccbin", "-t", "-dlto", "-lto"];
    let bears =
        |option: &&CallOption| !option.is_arch() && !option.is_phase() && !left_out.contains(&&*option.name);
    call.settings().filter(bears).flat_map(|option| option.words.clone()).collect()
}

fn cuda(
    toolchains: &Toolchains,
    request: &PlanRequest,
    nvcc: &str,
    call: &CompilerCall,
) -> Result<CompilePlan, Declined> {
    let (host, passes_over_cache) = nvccs_host_compiler(toolchains, nvcc, call)?;
    check_no_wrapper(toolchains, &host)?;
    let toolkit = toolchains.toolkit(nvcc, Some(&host))?;
    let settings = search_settings(call);
    let facts = toolchains.host_facts(&words![nvcc], &host, &words![..&settings], &settings)?;
    let programs = ["cicc", "ptxas", "cudafe++", "fatbinary"].map(|name| toolkit.program(name));
    let programs =
        [programs.into_iter().collect::<Result<_, _>>()?, facts.programs, vec![nvcc.into()]].concat();
    let files = [facts.files, vec![toolkit.profile.clone(), toolkit.libdevice.clone()]].concat();

    let values =
        call.settings().filter(|option| option.name == "-D").filter_map(|option| option.value.as_deref());
    // nvcc may or may not take a comma for the start of another define.
    let defines: String = values.flat_map(|value| value.split(',').chain([value])).map(define).collect();
    let search = SearchPath { preamble: facts.search.preamble.clone() + &defines, ..facts.search };
    let ccbin = if passes_over_cache { words!["-ccbin", &host] } else { Vec::new() };
    // nvcc orders its steps in another way when it writes a depfile.
    let depfile = call.depfile.as_ref().map(|_| "-MD");
    let command =
        words![nvcc, ..ccbin, ..&call.arguments, ..depfile, "-x", "cu", Word::Source, "-o", Word::Output];
    let stages = vec![Stage::compile(Tracking::Depfile, vec![command])];
    Ok(CompilePlan {
        split: Some(Split::Driver(cuda_steps::SPLIT)),
        roots: Roots::default().with("cuda", toolkit.folder()),
        obeys_epoch: true,
        ..CompilePlan::new(
            request,
            toolkit.toolchain(""),
            stages,
            toolchains.tools(&programs, &files)?,
            search.into(),
        )
    })
}

fn hip(
    toolchains: &Toolchains,
    request: &PlanRequest,
    path: &str,
    call: &CompilerCall,
) -> Result<CompilePlan, Declined> {
    let clang = toolchains.clang(path)?;
    let any_device = ["--offload-device-only", "--offload-arch=gfx900", "-nogpulib", "-Qunused-arguments"];
    let dialect = words![path, ..search_settings(call), ..any_device, "-x", "hip"];
    let command = words![path, ..&call.arguments, "-x", "hip", Word::Source, "-o", Word::Output];
    let objcopy = toolchains.which(&format!("{}/llvm-objcopy", clang.bin));
    let plan = toolchains.clang_plan(
        request,
        &(clang, String::new()),
        &dialect,
        Tracking::Depfile,
        command,
        Vec::new(),
    )?;
    Ok(CompilePlan {
        split: Some(Split::Driver(hip_steps::SPLIT)),
        // The bundler runs it to put bitcode into a relocatable object.
        tools: toolchains.with_programs(&plan.tools, objcopy.as_slice())?,
        ..plan
    })
}

/// A wrapper may set variables or add options, which no list of steps shows.
fn check_no_wrapper(toolchains: &Toolchains, program: &str) -> Result<(), Declined> {
    let is_wrapper = is_ccache_symlink(program.as_ref()) || toolchains.is_wrapper(program);
    if is_wrapper { Err(Declined::new(PassThrough::Wrapper, program)) } else { Ok(()) }
}

/// The host compiler that nvcc says it would run, and whether it is reached through a symlink to
/// ccache or a similar tool.
fn nvccs_host_compiler(
    toolchains: &Toolchains,
    nvcc: &str,
    call: &CompilerCall,
) -> Result<(String, bool), Declined> {
    let chosen =
        call.settings().filter(|option| option.name == "-ccbin").last().map(|option| &option.words[..]);
    let question = [nvcc, "--dryrun", "-x", "cu", "-E", NULL_DEVICE].map(String::from);
    let question = [&question, chosen.unwrap_or_default()].concat();
    let places = toolchains.probe(Key::new("host of nvcc").list(&question), |probe| {
        let log = toolchains.ask(probe, question.clone())?.log;
        let lines = || log.lines().rev().filter_map(|line| line.strip_prefix("#$ "));
        let setting = |name: &str| lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        probe.depend_on(&join(setting("_HERE_="), "nvcc.profile"));
        let program = lines()
            .find(|line| line.contains(" -E "))
            .and_then(|line| shlex::split(line)?.into_iter().next());
        let Some(program) = program else {
            probe.forget();
            return Err(Problem::new(Cause::Other, log));
        };
        let on_path = std::env::split_paths(setting("PATH="))
            .map(|folder| folder.join(&program).to_string_lossy().into_owned());
        Ok(if is_bare_name(&program) { on_path.collect() } else { vec![program] })
    });
    let found: Vec<_> = (*places).clone()?.into_iter().filter(|path| is_executable(path)).collect();
    let position = found
        .iter()
        .position(|path| !is_ccache_symlink(path.as_ref()))
        .filter(|at| *at == 0 || chosen.is_none());
    let host = position.and_then(|position| Some((toolchains.which(&found[position])?, position > 0)));
    host.ok_or_else(|| Declined::new(PassThrough::Wrapper, found.join(", ")))
}
