//! An AMD code object records no spills for the functions that its kernels call, so clang is asked for them.
//! That takes a second compile. Few sources need it, since the optimizer leaves few calls.

use std::collections::BTreeMap;

use kernelfan_engine::{Ending, Key, Outcome, Task};
use kernelfan_inspect as inspect;
use kernelfan_inspect::CalleeSpills;
use kernelfan_model::{Arch, Emit, Vendor};

use super::{Obstacle, Stop};
use crate::compile::{Compile, Compiled, Notes};
use crate::{CompilePlan, DESCRIBE_FRAMES};

/// Without optimization every built-in is a call, so the first compile asks already.
pub(super) fn are_likely(compile: &Compile) -> bool {
    let (options, archs) = (&compile.plan.request.options, &compile.plan.request.archs);
    let wants_remarks = options.flags.iter().any(|flag| flag.starts_with("-R"));
    archs[0].vendor == Vendor::Amd
        && options.emit == Emit::Device
        && options.opt_level == '0'
        && !wants_remarks
}

/// The plain commands with clang's remarks, unless clang has more to say, which those would bury.
pub(super) async fn run_described(compile: &Compile, task: &Task) -> Result<Compiled, Stop> {
    let described = describing_frames(compile, (*compile.plan).clone()).run_plain(task).await;
    match described.ending {
        Ending::Succeeded if !described.log.contains("warning: ") => {
            let spills =
                [(compile.plan.request.arch().id.to_string(), inspect::callee_spills(&described.log))];
            let notes = Notes { callee_spills: Some(spills.into()), ..Notes::default() };
            Ok(Compiled { outcome: Outcome { log: String::new(), ..described }, notes })
        }
        Ending::Succeeded => Err(Obstacle::Messages.into()),
        Ending::Cancelled | Ending::TimedOut => Err(Stop::Failed(described.into())),
        _ => Err(Obstacle::StepFailed.into()),
    }
}

/// `compiled` with the spills of called functions in its notes. Each arch that needs it is compiled again alone.
pub(super) async fn add(compile: &Compile, mut compiled: Compiled, task: &Task) -> Compiled {
    let (request, mut spills) = (&compile.plan.request, BTreeMap::new());
    let lacks_spills = request.arch().vendor == Vendor::Amd
        && matches!(request.options.emit, Emit::Device | Emit::Object)
        && !request.options.language.is_shader()
        && compiled.notes.callee_spills.is_none();
    let Some(output) = compiled.outcome.outputs.first().filter(|_| lacks_spills).cloned() else {
        return compiled;
    };
    for arch in &request.archs {
        let (own, own_arch, bytes) = (compile.clone(), arch.clone(), output.clone());
        let may_spill = move |_: &_| {
            own.device_code(bytes.bytes().into(), &own_arch)
                .is_ok_and(|code| inspect::callees_may_spill(&code))
        };
        if !task.compute(may_spill).await {
            continue;
        }
        // Equal code has equal spills, so an edit that changes no code needs no second compile.
        let key = Key::new("spills of callees").part(output.digest()).part(&*arch.id).finish();
        let described = task.cached(key, Box::pin(describe(compile, arch, &compiled.outcome, task))).await;
        if !described.succeeded() {
            return described.into();
        }
        spills.insert(arch.id.to_string(), described.metadata::<CalleeSpills>());
        compiled.outcome = compiled.outcome.after(&described);
    }
    compiled.notes.callee_spills = Some(spills);
    compiled
}

/// An outcome whose metadata is the spills for `arch`.
async fn describe(compile: &Compile, arch: &Arch, first: &Outcome, task: &Task) -> Outcome {
    let plan = match compile.plan.request.options.emit {
        Emit::Object => compile
            .plan
            .with_archs(vec![format!("--offload-arch={}", arch.id), "--offload-device-only".into()]),
        _ => (*compile.plan).clone(),
    };
    let described = describing_frames(compile, plan).run_plain(task).await;
    let spills = inspect::callee_spills(&described.log);
    match described.outputs.first() {
        Some(code) if code.digest() == first.outputs[0].digest() => Outcome::bare(Ending::Succeeded),
        // Only what it read ties it to the first compile's code.
        Some(_) => Outcome { log: String::new(), outputs: Vec::new(), ..described },
        // The source compiled a moment ago, so this failure is not the source's, and must not be stored.
        None if described.is_reusable() => Outcome { ending: Ending::Failed, ..described },
        None => described,
    }
    .with_metadata(&spills)
}

fn describing_frames(compile: &Compile, mut plan: CompilePlan) -> Compile {
    let last = plan.stages.last_mut().and_then(|stage| stage.commands.last_mut());
    last.expect("a plan has a command").insert(1, DESCRIBE_FRAMES.into());
    compile.with_plan(plan)
}
