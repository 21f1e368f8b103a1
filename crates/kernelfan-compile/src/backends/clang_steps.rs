//! Reads the steps that `clang -###` prints for a HIP or CUDA source. Each arch has a compile, and the host one more:
//!
//! | for | between them |
//! |---|---|
//! | HIP | lld for each arch, and the bundler. With `-fgpu-rdc` there is only the bundler, which comes last |
//! | HIP with the new offload driver | llvm-offload-binary, and clang-linker-wrapper for the machine code of all archs |
//! | CUDA | ptxas for each arch, and fatbinary |

use kernelfan_engine::path::file_name;
use kernelfan_engine::{Inputs, Role};
use kernelfan_model::Language;

use crate::discover::clang::OLDEST_TESTED;
use crate::graph::{DEPFILE, Reads, Step, Stored, Tracking, in_scratch};
use crate::{CompilePlan, DriverSplit, DriverSteps};

pub const SPLIT: DriverSplit =
    DriverSplit { question: |command| [command, vec!["-###".into()]].concat(), read };

const BUNDLERS: [&str; 4] =
    ["clang-offload-bundler", "clang-offload-packager", "llvm-offload-binary", "fatbinary"];

fn read(answer: &str, source: &str, plan: &CompilePlan) -> Option<DriverSteps> {
    let (mut steps, mut archs) = (Vec::<Step>::new(), plan.request.archs.iter());
    for line in answer.lines().filter(|line| line.starts_with(" \"")) {
        let command = shlex::split(line)?;
        // Each arch has device libraries of its own, and another arch's must not be in this step's key.
        let is_used = |path: &str| {
            !plan.libraries.iter().any(|library| library == path) || command.iter().any(|word| word == path)
        };
        let tools =
            Some(Inputs::new(plan.tools.iter().filter(|tool| is_used(&tool.path)).cloned().collect()));
        let program = file_name(&command[0]).to_owned();
        let mut step = Step { tools, ..Step::connected(Role::Bundle, command, &steps, without_random_part) };
        match program.as_str() {
            _ if step.has("-cc1") && step.has(source) => {
                step.role = Role::HostCompile;
                if step.has("-fcuda-is-device") {
                    let processor = step.value("-target-cpu")?;
                    let named: Vec<_> = match step.value("-x")? {
                        "cuda" => {
                            plan.request.archs.iter().filter(|arch| arch.processor() == processor).collect()
                        }
                        // Two of AMD's archs may differ only in a feature, so their order tells them apart.
                        _ => archs.next().into_iter().collect(),
                    };
                    if named.iter().any(|arch| arch.processor() != processor) {
                        return None;
                    }
                    let unnamed = named.is_empty().then(|| processor.into());
                    (step.role, step.archs) = (
                        Role::DeviceCompile,
                        named.iter().map(|arch| arch.id.clone()).chain(unnamed).collect(),
                    );
                }
                let tracking = ["-dependency-file", &in_scratch(DEPFILE), "-MT", "out", "-sys-header-deps"];
                step.commands[0].extend(tracking.map(String::from));
                step.reads = Reads::Source(source.into(), Tracking::Depfile);
            }
            "lld" | "ld.lld" => (step.role, step.archs) = (Role::Link, steps.last()?.archs.clone()),
            "ptxas" => (step.role, step.archs) = (Role::Assemble, steps.last()?.archs.clone()),
            name if name.starts_with("clang-linker-wrapper") => step.role = Role::BackEnd,
            name if BUNDLERS.iter().any(|bundler| name.starts_with(bundler)) => step.stored = Stored::Never,
            _ => return None,
        }
        steps.push(step);
    }
    let warnings = answer.lines().filter(|line| !line.starts_with(' ') && line.contains(": warning: "));
    let major = plan.toolchain.version.split('.').next().and_then(|major| major.parse().ok());
    let splits_passes = major >= Some(OLDEST_TESTED)
        && !answer.lines().any(|line| line.starts_with("Configuration file: "))
        && plan.request.options.language == Language::Hip
        && super::hip::may_split_passes(&plan.stages[0].commands[0]);
    Some(DriverSteps { steps, messages: warnings.map(|line| format!("{line}\n")).collect(), splits_passes })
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
