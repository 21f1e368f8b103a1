//! A call as one step: a compile of C or C++, or one whose driver's steps are not understood.

use kernelfan_compile::graph::{DEPFILE, Runner, StepFile, in_scratch};
use kernelfan_compile::{Compile, DriverSteps, Word, words};
use kernelfan_engine::Role;
use kernelfan_engine::path::is_absolute;

use super::{CallSteps, depfile};
use crate::call::{Driver, Invocation};
use crate::{messages, plan};

/// The call's own depfile, where that cannot also tell kernelfan what was read.
const OWN_DEPFILE: &str = "own.d";

pub(super) fn steps(compile: &Compile, call: &Invocation, runner: &mut Runner) -> CallSteps {
    let (plain, is_nvcc) = (&compile.plan.stages[0].commands[0], call.driver == Driver::Nvcc);
    let colour = (!is_nvcc && !messages::chooses_colour(call)).then_some(messages::COLOUR);
    // nvcc's command has that switch already, if the call asks for a depfile.
    let listing = |switch: &str, options: Vec<String>, file: &str| {
        let switch = Some(switch).filter(|_| !is_nvcc || call.depfile.is_none());
        words![..plain, ..colour, ..switch, ..options, "-MF", in_scratch(file)]
    };
    let for_kernelfan = || listing("-MD", vec!["-MT".into(), "out".into()], DEPFILE);
    let has_one_list = !compile.plan.has_several_passes && !compile.plan.ignores_depfile;
    let request =
        call.depfile.as_ref().map(|request| (request.has_system_headers, depfile::options(request, call)));
    let (commands, depfile) = match request {
        None if has_one_list => (vec![for_kernelfan()], None),
        Some((true, options)) if has_one_list => (vec![listing("-MD", options, DEPFILE)], Some(DEPFILE)),
        // kernelfan needs to know of the system's headers too, so the call's list takes a run of the preprocessor.
        Some((false, options)) if has_one_list && !is_nvcc => {
            let start = plain.iter().take_while(|word| !matches!(word, Word::Source));
            let list = words![..start, Word::Source, "-MM", "-w", ..options, "-MF", in_scratch(OWN_DEPFILE)];
            (vec![for_kernelfan(), list], Some(OWN_DEPFILE))
        }
        // No list has all that was read, so every `#include` counts.
        request => {
            runner.headers.depfiles.clear();
            match request {
                Some((is_full, options)) => (
                    vec![listing(if is_full { "-MD" } else { "-MMD" }, options, OWN_DEPFILE)],
                    Some(OWN_DEPFILE),
                ),
                None => (vec![words![..plain, ..colour]], None),
            }
        }
    };
    let mut step = compile.source_step(Role::Compile, &commands, &compile.output_name()).unstored();
    step.outputs.extend(depfile.map(StepFile::named));
    step.environment.extend(Invocation::locale());
    // A worker is sent only the files below the working folder, and has another processor.
    step.is_local = is_absolute(&call.source) || !plan::native_options(call).is_empty();
    let listed = DriverSteps { steps: vec![step], messages: String::new(), splits_passes: false };
    CallSteps { listed, depfile_step: depfile.map(|_| 0) }
}
