//! The plan of a call that a build system made: its own compiler, options and environment, and no default of ours.

mod gcc;
mod nvcc;

use std::sync::Arc;

use kernelfan_compile::argv::flags::ExpandedFlags;
use kernelfan_compile::argv::words::Word;
use kernelfan_compile::backends::clang_steps;
use kernelfan_compile::discover::programs::{is_launcher_link, variable};
use kernelfan_compile::graph::Tracking;
use kernelfan_compile::plan::{CompilePlan, Split};
use kernelfan_compile::{CompileOptions, PlanRequest, SourcePositions, Toolchains, vulkan, words};
use kernelfan_engine::os::{self, NULL_DEVICE};
use kernelfan_engine::path::{file_name, is_bare_name};
use kernelfan_engine::{Engine, Inputs, Key, PathState};
use kernelfan_model::{PassThrough, Problem};

use crate::call::{CallOption, CompilerCall, Declined, Dialect, Driver, Invocation, NVCC_FLAGS};

const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";
/// Ends an option that asks for this machine's processor.
pub(crate) const NATIVE: &str = "=native";

pub(crate) struct CallPlan {
    pub compile: Arc<CompilePlan>,
    /// The plan's tools without the files that options name.
    pub toolchain: Inputs,
    /// What options such as `-march=native` mean on this machine.
    pub processor: Option<String>,
}

/// What differs between drivers.
struct DriverPlan {
    plan: CompilePlan,
    toolchain: Inputs,
    /// The compiler for the host's code.
    host: String,
}

impl From<Problem> for Declined {
    fn from(problem: Problem) -> Self {
        Self::new(PassThrough::Toolchain, problem.message)
    }
}

pub(crate) fn plan(engine: &Arc<Engine>, call: &Invocation) -> Result<CallPlan, Declined> {
    let mut environment = call.variables.clone();
    let for_probes = environment.iter().filter(|(name, _)| !NVCC_FLAGS.contains(&&**name)).cloned().collect();
    let toolchains = Toolchains::for_variables(engine.clone(), for_probes);
    let missing = || Declined::new(PassThrough::Toolchain, format!("{} was not found", call.program));
    let program = toolchains.which(&call.program).ok_or_else(missing)?;
    check_no_wrapper(&toolchains, &program)?;
    let request = PlanRequest {
        options: CompileOptions::bare(call.dialect.language(), call.emit).into(),
        archs: Vec::new(),
    };
    let DriverPlan { mut plan, toolchain, host } = match call.driver {
        Driver::Nvcc => nvcc::plan(&toolchains, &request, &program, call)?,
        Driver::Glslc => {
            let plan = vulkan::glslc_plan(&toolchains, &request, &program, command(&program, call))?;
            DriverPlan { toolchain: plan.tools.clone(), plan, host: program }
        }
        Driver::Gcc if !gcc::is_clang(&toolchains, &program)? => {
            gcc::plan(&toolchains, &request, &program, call)?
        }
        _ => clang(&toolchains, &request, &program, call)?,
    };

    // The probes have shown which programs `-B` leads to, nothing is linked, and `=native` is in the key by its meaning.
    let is_covered = |option: &&CallOption| {
        option.name == "-B" || option.name.starts_with("-fuse-ld") || option.is_native()
    };
    let options = call.response_files().chain(call.settings().filter(|option| !is_covered(option)));
    let flags: Vec<_> =
        options.flat_map(|option| &option.words).map(|word| word.replace(NATIVE, "")).collect();
    toolchains.flag_inputs(&flags)?.apply(&mut plan, &toolchains);
    if let Some(why) = plan.uncacheable {
        return Err(PassThrough::UnknownInputs(why.to_string()).into());
    }
    // Any option value may name a file. One that does not, such as an arch's name, must not be in every step's key.
    plan.tools =
        Inputs::new(plan.tools.iter().filter(|tool| tool.state != PathState::Absent).cloned().collect());
    // nvcc's steps name this machine's GPUs, so only the call as a whole depends on which those are.
    if call.settings().any(CallOption::is_native) {
        environment.extend(variable(VISIBLE_GPUS).map(|list| (VISIBLE_GPUS.into(), list)));
    }
    // Debug information has the working folder, perhaps compressed, and by the name that the shell has for it.
    plan.embeds_root = plan.positions == SourcePositions::Opaque && !call.hides_folder();
    let alias = call.folder_alias.clone().filter(|_| plan.embeds_root || call.hides_folder());
    environment.extend(alias.map(|path| ("PWD".into(), path)));
    plan.embeds_root |= call.settings().any(|option| option.name == "-fdiagnostics-absolute-paths");
    let processor = processor(&toolchains, &host, call)?;
    if let Some(fault) = engine.files().shortage() {
        return Err(Declined::new(PassThrough::OwnFault, fault));
    }
    let compile = CompilePlan { environment, is_for_launcher: true, ..plan }.finish().into();
    Ok(CallPlan { compile, toolchain, processor })
}

/// The settings that affect where headers are found. Without defines, most of a project's calls share one probe.
fn search_settings(call: &CompilerCall) -> Vec<String> {
    let left_out = ["-D", "-U", "-ccbin", "-t", "-dlto", "-lto"];
    let bears = |option: &&CallOption| {
        !option.is_arch()
            && !option.is_phase()
            && !left_out.contains(&&*option.name)
            && !option.name.starts_with("-cuid=")
            && !option.value.as_ref().is_some_and(|value| value.starts_with("--orig_src_path_name="))
    };
    call.settings().filter(bears).flat_map(|option| option.words.clone()).collect()
}

/// The command for clang or GCC. They warn of some sources whose language no `-x` names, so none is added.
fn command(program: &str, call: &CompilerCall) -> Vec<Word> {
    let dialect = call.named_dialect.iter().flat_map(|name| ["-x", name]);
    words![program, ..call.arguments(), ..dialect, Word::Source, "-o", Word::Output]
}

fn clang(
    toolchains: &Toolchains,
    request: &PlanRequest,
    path: &str,
    call: &CompilerCall,
) -> Result<DriverPlan, Declined> {
    if let Some(option) = call.settings().find(|option| option.has_clang_record_command()) {
        return Err(PassThrough::Option(option.to_string()).into());
    }
    let clang = toolchains.clang(path)?;
    let any_device: &[_] = match call.dialect {
        Dialect::Hip => &["--offload-device-only", "--offload-arch=gfx900", "-nogpulib"],
        Dialect::Cuda => &["--offload-host-only"],
        _ => &[],
    };
    // With OpenMP, the archs decide which headers there are.
    let archs = call.settings().filter(|option| option.is_arch() && !call.dialect.is_for_gpu());
    let settings = words![..search_settings(call), ..archs.flat_map(|option| &option.words), ..any_device];
    let dialect = words![path, ..settings, "-Qunused-arguments", "-x", call.dialect.name()];
    // The driver is asked about a source without a name.
    let asked = words![path, ..call.arguments(), "-x", call.dialect.name(), Word::Source, "-o", Word::Output];
    let objcopy =
        call.dialect.is_for_gpu().then(|| toolchains.which(&format!("{}/llvm-objcopy", clang.bin))).flatten();
    let mut plan = toolchains.clang_plan(
        request,
        &(clang, String::new()),
        &dialect,
        Tracking::Depfile,
        asked,
        Vec::new(),
    )?;
    plan.stages[0].commands[0] = command(path, call);
    plan.split = call.dialect.is_for_gpu().then_some(Split::Driver(clang_steps::SPLIT));
    // The bundler runs it to put bitcode into a relocatable object.
    plan.tools = toolchains.with_programs(&plan.tools, objcopy.as_slice())?;
    Ok(DriverPlan { toolchain: plan.tools.clone(), plan, host: path.into() })
}

/// A wrapper may set variables or add options, which no list of steps shows.
fn check_no_wrapper(toolchains: &Toolchains, program: &str) -> Result<(), Declined> {
    let is_wrapper = is_launcher_link(program.as_ref()) || toolchains.is_wrapper(program);
    if is_wrapper {
        Err(Declined::new(PassThrough::Wrapper(file_name(program).into()), program))
    } else {
        Ok(())
    }
}

/// The options that ask for this machine's processor.
pub(crate) fn native_options(call: &CompilerCall) -> Vec<String> {
    let options = call.settings().filter(|option| option.words.iter().any(|word| word.contains(NATIVE)));
    let pieces = options.flat_map(|option| ExpandedFlags::pieces_of(&option.words));
    pieces.filter(|piece| piece.starts_with("-m") && piece.ends_with(NATIVE)).collect()
}

/// What the `host` compiler makes of those options. Machines may share a cache folder, so it is asked on each.
fn processor(toolchains: &Toolchains, host: &str, call: &CompilerCall) -> Result<Option<String>, Declined> {
    let options = native_options(call);
    let Some(first) = options.first() else { return Ok(None) };
    let machine = os::boot_id().ok_or_else(|| PassThrough::Option(first.clone()))?;
    let question =
        [&[host.into()], &options[..], &["-###", "-E", "-x", "c", NULL_DEVICE].map(String::from)].concat();
    let answer = toolchains.probe(Key::new("processor").part(machine).list(&question), |probe| {
        let log = toolchains.ask(probe, question.clone())?.log;
        let words = log.lines().filter(|line| line.starts_with(' ')).flat_map(str::split_whitespace);
        Ok::<_, Problem>(words.filter(|word| is_bare_name(word)).collect::<Vec<_>>().join(" "))
    });
    Ok(Some((*answer).clone()?))
}
