//! The plan of a call of nvcc.

use kernelfan_compile::argv::flags::define;
use kernelfan_compile::backends::cuda_steps::{self, without_threads};
use kernelfan_compile::discover::programs::is_launcher_link;
use kernelfan_compile::graph::Tracking;
use kernelfan_compile::{CompilePlan, PlanRequest, Split, Stage, Toolchains, Word, words};
use kernelfan_engine::os::{NULL_DEVICE, is_executable};
use kernelfan_engine::path::{is_bare_name, join};
use kernelfan_engine::{Key, Roots, SearchPath};
use kernelfan_model::{Cause, PassThrough, Problem};

use super::{DriverPlan, check_no_wrapper, search_settings};
use crate::call::{CompilerCall, Declined};

pub(super) fn plan(
    toolchains: &Toolchains,
    request: &PlanRequest,
    nvcc: &str,
    call: &CompilerCall,
) -> Result<DriverPlan, Declined> {
    let (host, passes_over_link) = host_compiler(toolchains, nvcc, call)?;
    check_no_wrapper(toolchains, &host)?;
    let toolkit = toolchains.toolkit(nvcc, Some(&host))?;
    let settings = search_settings(call);
    let facts = toolchains.host_facts(&words![nvcc], &host, &words![..&settings], &settings)?;
    let mut programs = [facts.programs, vec![nvcc.into()]].concat();
    for name in ["cicc", "ptxas", "cudafe++", "fatbinary"] {
        programs.push(toolkit.program(name)?);
    }
    let own_files = [toolkit.profile.clone(), toolkit.libdevice.clone()];
    let toolchain = toolchains.tools(&programs, &own_files)?;
    let files = [facts.files, own_files.into(), toolkit.unlisted_headers(&facts.search)].concat();

    let values =
        call.settings().filter(|option| option.name == "-D").filter_map(|option| option.value.as_deref());
    // nvcc may or may not take a comma for the start of another define.
    let defines: String = values.flat_map(|value| value.split(',').chain([value])).map(define).collect();
    let search = SearchPath { preamble: facts.search.preamble.clone() + &defines, ..facts.search };
    let ccbin = if passes_over_link { words!["-ccbin", &host] } else { Vec::new() };
    // nvcc orders its steps in another way when it writes a depfile.
    let depfile =
        call.depfile.as_ref().map(|request| if request.has_system_headers { "-MD" } else { "-MMD" });
    let dialect = call.named_dialect.iter().flat_map(|name| ["-x", name]);
    let command = words![
        nvcc,
        ..ccbin,
        ..without_threads(call.arguments()),
        ..depfile,
        ..dialect,
        Word::Source,
        "-o",
        Word::Output
    ];
    let stages = vec![Stage::compile(Tracking::Depfile, vec![command])];
    let plan = CompilePlan {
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
    };
    Ok(DriverPlan { plan, toolchain, host })
}

/// The host compiler that nvcc says it would run, and whether a link to a launcher comes before it on PATH.
fn host_compiler(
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
        let places = if is_bare_name(&program) { on_path.collect() } else { vec![program] };
        Ok(places.into_iter().filter(|path| probe.is_file(path)).collect::<Vec<_>>())
    });
    let found: Vec<_> = (*places).clone()?.into_iter().filter(|path| is_executable(path)).collect();
    let position = found
        .iter()
        .position(|path| !is_launcher_link(path.as_ref()))
        .filter(|at| *at == 0 || chosen.is_none());
    let host = position.and_then(|position| Some((toolchains.which(&found[position])?, position > 0)));
    host.ok_or_else(|| Declined::new(PassThrough::Wrapper("its host compiler".into()), found.join(", ")))
}
