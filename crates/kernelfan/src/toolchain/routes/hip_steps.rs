//! Reads the steps that `clang -###` prints for a HIP host object: for each arch a compile and a link, then the bundler,
//! then the host's compile. With `-fgpu-rdc` there are no links, and the bundler comes last.

use kernelfan_engine::Inputs;
use kernelfan_engine::path::file_name;

use crate::toolchain::driver_steps::{DriverSplit, DriverStep, DriverSteps, StepInput};
use crate::toolchain::route::{DEPFILE, Route, in_scratch};

pub(super) const SPLIT: DriverSplit =
    DriverSplit { question: |command| [command, vec!["-###".into()]].concat(), read };

fn read(answer: &str, source: &str, route: &Route) -> Option<DriverSteps> {
    let (mut steps, mut archs) = (Vec::<DriverStep>::new(), route.request.archs.iter());
    for line in answer.lines().filter(|line| line.starts_with(" \"")) {
        let command = shlex::split(line)?;
        // Each arch has device libraries of its own, and another arch's must not be in this step's key.
        let is_used = |path: &str| {
            !route.libraries.iter().any(|library| library == path) || command.iter().any(|word| word == path)
        };
        let tools =
            Some(Inputs::new(route.tools.iter().filter(|tool| is_used(&tool.path)).cloned().collect()));
        let mut step =
            DriverStep { tools, ..DriverStep::new("bundle", command, &steps, without_random_part) };
        let has = |option: &str| step.command.iter().any(|word| word == option);
        match file_name(&step.command[0]) {
            _ if has("-cc1") && has(source) => {
                step.name = "host compile";
                if has("-fcuda-is-device") {
                    let arch = archs.next();
                    if arch.is_some_and(|arch| step.value("-target-cpu") != Some(&arch.processor())) {
                        return None;
                    }
                    (step.name, step.archs) =
                        ("device compile", arch.iter().map(|arch| arch.id.clone()).collect());
                }
                step.command.splice(
                    2..2,
                    ["-dependency-file", &in_scratch(DEPFILE), "-MT", "out", "-sys-header-deps"]
                        .map(String::from),
                );
                step.input = StepInput::Source;
            }
            "lld" | "ld.lld" => (step.name, step.archs) = ("device link", steps.last()?.archs.clone()),
            name if name.starts_with("clang-offload-bundler") => step.is_stored = false,
            _ => return None,
        }
        steps.push(step);
    }
    let warnings = answer.lines().filter(|line| !line.starts_with(' ') && line.contains(": warning: "));
    Some(DriverSteps { steps, messages: warnings.map(|line| format!("{line}\n")).collect() })
}

/// The driver names a temporary file like `k-gfx900-5665ef.o`, and clang 15 like `k-5665ef/k-gfx900.o`.
fn without_random_part(name: &str) -> String {
    if file_name(name) != name {
        return file_name(name).into();
    }
    let parts =
        name.rsplit_once('.').and_then(|(stem, extension)| Some((stem.rsplit_once('-')?.0, extension)));
    parts.map_or(name.into(), |(stem, extension)| format!("{stem}.part.{extension}"))
}
