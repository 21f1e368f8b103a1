//! A call of nvcc or clang for a GPU, as the steps that its driver lists.

use kernelfan_compile::graph::{DEPFILE, Reads, Runner, Step, StepFile, in_scratch};
use kernelfan_compile::strategies::{Stop, driver_steps};
use kernelfan_compile::{Compile, DriverSteps, SourcePositions, Split};
use kernelfan_engine::path::is_absolute;
use kernelfan_engine::{Input, Role};
use kernelfan_model::PassThrough;

use super::{CallSteps, depfile};
use crate::call::{Declined, DepfileRequest, Driver, Invocation};
use crate::messages;
use crate::plan::{CallPlan, NATIVE};

/// `None` if the call has no steps that kernelfan understands.
pub(super) async fn list(
    compile: &Compile,
    plan: &CallPlan,
    call: &Invocation,
    runner: &Runner<'_>,
) -> Result<Option<CallSteps>, Declined> {
    let Some(Split::Driver(split)) = &compile.plan.split else { return Ok(None) };
    let mut listed = match driver_steps::list(compile, split, runner).await {
        Ok(listed) => listed,
        Err(Stop::Failed(outcome)) => {
            return Err(Declined::new(PassThrough::OwnFault, format!("{:?}", outcome.ending)));
        }
        Err(Stop::TryNext(obstacle)) => {
            log::debug!("the call runs as one step, since {obstacle}");
            return Ok(None);
        }
    };
    let has_output = listed.steps.iter().any(|step| step.output_position(&compile.output_name()).is_some());
    if !has_output || !listed.steps.iter().any(Step::reads_source) {
        return Ok(None);
    }
    let request = call.depfile.as_ref().filter(|_| call.driver == Driver::Clang);
    let depfile_step = request.map(|request| add_depfile(&mut listed, request, call));
    listed.steps.iter_mut().for_each(|step| adapt(step, plan, call));
    Ok(Some(CallSteps { listed, depfile_step }))
}

/// Sets what a step needs only in a build system's call.
fn adapt(step: &mut Step, plan: &CallPlan, call: &Invocation) {
    if call.driver == Driver::Nvcc && step.reads == Reads::Nothing {
        // Such a step reads no header and no response file, unless its own command names one.
        let mut named = plan.compile.tools.iter().filter(|tool| !plan.toolchain.contains(tool));
        let is_named = |file: &Input| step.commands[0].iter().any(|word| word.contains(&*file.path));
        step.tools = (!named.any(is_named)).then(|| plan.toolchain.clone());
    } else if step.reads != Reads::Nothing {
        step.environment.extend(Invocation::locale().into_iter().filter(|_| call.driver == Driver::Nvcc));
        let option = if step.has("-cc1") { "-fcolor-diagnostics" } else { messages::COLOUR };
        step.commands[0].extend((!messages::chooses_colour(call)).then(|| option.into()));
    }
    if step.has("-cc1") && plan.compile.positions == SourcePositions::None {
        step.commands[0].retain(|word| !word.starts_with("-f") || !word.contains("-compilation-dir="));
    }
    // A worker is sent only the files below the working folder, and small steps are not worth the journey.
    let reads_far_files = step.reads != Reads::Nothing && is_absolute(&call.source);
    step.is_local = reads_far_files || !step.role.makes_device_code();
    if step.has("--gen_module_id_file") {
        step.key_salt.clone_from(&call.object_name);
    } else if step.commands[0].iter().any(|word| word.ends_with(NATIVE)) {
        step.key_salt.clone_from(&plan.processor);
    }
}

/// Has clang's last pass over the source write the call's depfile as its last output, and gives that step's position.
/// Each pass would overwrite the file of the one before.
fn add_depfile(listed: &mut DriverSteps, request: &DepfileRequest, call: &Invocation) -> usize {
    let steps = &mut listed.steps;
    let mut position = steps.iter().rposition(Step::reads_source).expect("a step reads the source");
    if !request.has_system_headers || listed.splits_passes {
        // kernelfan needs to know of the system's headers, and a precompiled header changes their order. So this list
        // takes a run of the preprocessor of its own.
        let compile = steps[position].clone().unstored();
        let mut step = Step { role: Role::Preprocess, reads: Reads::Nothing, outputs: Vec::new(), ..compile };
        step.commands[0].extend(["-Eonly", "-w"].map(String::from));
        position = steps.len();
        steps.push(step);
    }
    let step = &mut steps[position];
    let start = step.commands[0]
        .iter()
        .position(|word| *word == in_scratch(DEPFILE))
        .expect("the pass has a depfile")
        + 1;
    step.commands[0]
        .splice(start..start + ["-MT", "out", "-sys-header-deps"].len(), depfile::cc1_options(request, call));
    step.outputs.push(StepFile::named(DEPFILE));
    position
}
