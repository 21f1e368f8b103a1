//! The plan of a call of GCC, for C or C++.

use kernelfan_compile::argv::flags::{ExpandedFlags, define, include};
use kernelfan_compile::discover::search_path::search_path;
use kernelfan_compile::graph::Tracking;
use kernelfan_compile::{CompilePlan, PlanRequest, Stage, Toolchain, Toolchains};
use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::path::parent;
use kernelfan_engine::{Key, Probe, SearchPath};
use kernelfan_model::{Cause, PassThrough, Problem};
use serde::{Deserialize, Serialize};

use super::{DriverPlan, command, search_settings};
use crate::call::{CompilerCall, Declined};

/// What the driver says of itself, given some options.
#[derive(Clone, Serialize, Deserialize)]
struct Facts {
    version: String,
    /// The compiler proper, and the assembler, which may be a bare name.
    programs: Vec<String>,
    /// Spec files, and what the options name.
    files: Vec<String>,
    search: SearchPath,
}

pub(super) fn is_clang(toolchains: &Toolchains, program: &str) -> Result<bool, Problem> {
    let ask = |probe: &mut Probe| {
        Ok(toolchains.ask(probe, vec![program.into(), "--version".into()])?.log.contains("clang version"))
    };
    (*toolchains.probe(Key::new("is clang").part(program), ask)).clone()
}

pub(super) fn plan(
    toolchains: &Toolchains,
    request: &PlanRequest,
    gcc: &str,
    call: &CompilerCall,
) -> Result<DriverPlan, Declined> {
    let start =
        [vec![gcc.into()], search_settings(call), vec!["-x".into(), call.dialect.name().into()]].concat();
    let facts = toolchains.probe(Key::new("gcc").list(&start), |probe| ask(toolchains, probe, &start));
    let Facts { version, programs, files, mut search } = (*facts).clone()?;
    let mut found = vec![gcc.to_owned()];
    for program in programs {
        found.push(
            toolchains
                .which(&program)
                .ok_or_else(|| Declined::new(PassThrough::Toolchain, format!("{program} was not found")))?,
        );
    }
    let defines =
        call.settings().filter(|option| option.name == "-D").filter_map(|option| option.value.as_deref());
    search.preamble.extend(defines.map(define));
    let (stages, tools) = (
        vec![Stage::compile(Tracking::Depfile, vec![command(gcc, call)])],
        toolchains.tools(&found, &files)?,
    );
    let plan =
        CompilePlan::new(request, Toolchain::new("gcc", &version, gcc), stages, tools.clone(), search.into());
    Ok(DriverPlan { plan: CompilePlan { obeys_epoch: true, ..plan }, toolchain: tools, host: gcc.into() })
}

/// Has the command that begins with `start` preprocess an empty source.
fn ask(toolchains: &Toolchains, probe: &mut Probe, start: &[String]) -> Result<Facts, Problem> {
    let given = ExpandedFlags::new(probe, &start[1..]);
    let mut answer = |more: &[&str]| {
        let question = start.iter().cloned().chain(more.iter().map(|word| word.to_string())).collect();
        toolchains.ask(probe, question).map(|outcome| outcome.log)
    };
    let (log, assembler) =
        (answer(&["-E", "-v", NULL_DEVICE, "-o", NULL_DEVICE])?, answer(&["-print-prog-name=as"])?);
    let search = search_path(probe, &log, include("stdc-predef.h") + &given.preamble());
    let pass = log.lines().find(|line| line.starts_with(' ') && line.contains(" -E "));
    let (Some(search), Some(compiler)) = (search, pass.and_then(|line| line.split(" -E ").next())) else {
        probe.forget();
        return Err(Problem::new(
            Cause::Other,
            log.lines().filter(|line| line.contains("error")).collect::<String>(),
        ));
    };
    // An assembler or a spec file that appeared there would be used.
    probe.depend_on(parent(compiler.trim()));
    let specs = log.lines().filter_map(|line| line.strip_prefix("Reading specs from ")).map(String::from);
    let files: Vec<_> = specs.chain(given.files).collect();
    files.iter().for_each(|file| probe.depend_on(file));
    Ok(Facts {
        version: log
            .split("\ngcc version ")
            .nth(1)
            .and_then(|rest| rest.split(' ').next())
            .unwrap_or_default()
            .into(),
        programs: vec![compiler.trim().into(), assembler.lines().last().unwrap_or("as").into()],
        files,
        search: SearchPath { is_gcc: true, ..search },
    })
}
