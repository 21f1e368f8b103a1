//! Reads the steps that `nvcc --dryrun` prints. For a host object they are:
//!
//! ```text
//! preprocess ─ cudafe++ ────────────────────────────────┐
//!                 │ (the module's id)                   │
//! preprocess ─── cicc ─ ptxas ─┬─ fatbinary ─ host compile
//! preprocess ─── cicc ─ ptxas ─┘
//! ```
//!
//! Preprocessed text is large and quick to make, so it is not stored. Views of it are the keys for cudafe++ and
//! cicc, and the PTX is the key for ptxas. `cuda_views` adds those, and then `cuda_host` splits the host's compile.

use kernelfan_engine::os::is_executable;
use kernelfan_engine::path::{file_name, is_bare_name, parent};
use kernelfan_engine::{Role, SCRATCH, os};
use kernelfan_model::Emit;

use super::cuda_views;
use crate::graph::{DEPFILE, Reads, Step, StepFile, Stored, Tracking, in_scratch};
use crate::{CompilePlan, DriverSplit, DriverSteps};

pub const SPLIT: DriverSplit = DriverSplit { question, read };

/// The suffixes of the files that device steps read and write, with true for those that cicc's results are made of.
const DEVICE_FILES: [(&str, bool); 8] = [
    (".cpp1.ii", false),
    (".module_id", true),
    (".cudafe1.stub.c", true),
    (".cudafe1.c", false),
    (".cudafe1.gpu", false),
    (".ptx", true),
    (".ltoir", true),
    (".cubin", false),
];
const FRONT_END_FILES: [(&str, &str); 3] = [
    ("--gen_c_file_name", ".cudafe1.c"),
    ("--stub_file_name", ".cudafe1.stub.c"),
    ("--gen_device_file_name", ".cudafe1.gpu"),
];
/// The variables of nvcc's profile that its programs read.
const PASSED_VARIABLES: [&str; 2] = ["CICC_PATH", "NVVMIR_LIBRARY_DIR"];

/// With `--threads`, nvcc redirects each step's output. kernelfan runs the steps in parallel anyway.
fn question(command: Vec<String>) -> Vec<String> {
    let (mut kept, mut words) = (Vec::<String>::new(), command.into_iter());
    while let Some(word) = words.next() {
        let is_passed_on = kept.last().is_some_and(|last| last.starts_with("-X") && !last.contains('='));
        match ["--threads", "-t"]
            .iter()
            .find_map(|option| word.strip_prefix(option))
            .filter(|_| !is_passed_on)
        {
            Some("") => drop(words.next()),
            Some(count) if count.trim_start_matches('=').parse::<u32>().is_ok() => {}
            _ => kept.push(word),
        }
    }
    // Without --keep, the file names contain the process ID.
    let keep = ["--keep", "--keep-dir", SCRATCH]
        .map(String::from)
        .into_iter()
        .filter(|_| !kept.iter().any(|word| word == "--keep-dir"));
    let added: Vec<_> = keep.chain(["--dryrun".into()]).collect();
    [kept, added].concat()
}

fn read(answer: &str, source: &str, plan: &CompilePlan) -> Option<DriverSteps> {
    let (mut steps, mut messages, mut variables) = (Vec::<Step>::new(), String::new(), Vec::new());
    let stem = std::path::Path::new(source).file_stem()?.to_str()?;
    let device_name = |name: &str| {
        DEVICE_FILES
            .iter()
            .find(|(ending, _)| name.ends_with(ending))
            .map_or(name.into(), |(ending, _)| format!("{stem}{ending}"))
    };
    let with_version = |version: &str| {
        plan.request
            .archs
            .iter()
            .filter(|arch| arch.version() == version)
            .map(|arch| arch.id.clone())
            .collect()
    };
    for line in answer.lines() {
        let Some(line) = line.strip_prefix("#$ ") else {
            messages.extend([line, "\n"]);
            continue;
        };
        if let Some(variable) = line.split_once('=').filter(|(name, _)| !name.contains([' ', '"', '/'])) {
            variables.push(variable);
            continue;
        }
        // Whoever asked for a depfile makes it from the preprocessed texts.
        if line.starts_with("-- Filter Dependencies --") {
            continue;
        }
        let variable = |name: &str| variables.iter().rfind(|(own, _)| *own == name).map(|(_, value)| *value);
        let mut command = plain_words(&line.replacen(
            "\"$CICC_PATH/",
            &format!("\"{}/", variable("CICC_PATH").unwrap_or_default()),
            1,
        ))?;
        if is_bare_name(command.first()?) {
            let folders = std::env::split_paths(variable("PATH")?);
            command[0] = folders
                .filter_map(|folder| Some(format!("{}/{}", folder.to_str()?, command[0])))
                .find(|path| is_executable(path))?;
        }
        drop_overridden_path(&mut command);
        if plan.request.options.emit != Emit::Object && file_name(&command[0]) == "cicc" {
            // nvcc asks cicc for these files with a cubin and not with PTX. If both do alike, one run serves both.
            for (option, ending) in FRONT_END_FILES {
                let position = command.iter().position(|word| word == option);
                position.into_iter().for_each(|position| drop(command.drain(position..position + 2)));
                command.splice(1..1, [option.into(), in_scratch(&format!("{stem}{ending}"))]);
            }
        }
        let has = |option: &str| command.iter().any(|word| word == option);
        let mut step = match file_name(&command[0]) {
            "rm" => continue,
            // This puts the source's own text, with its comments, into the PTX.
            "cicc" if has("--show-src") || has("-show-src") => return None,
            "cicc" => {
                let mut step = Step::connected(Role::DeviceCompile, command, &steps, device_name);
                step.outputs.retain(|file| {
                    DEVICE_FILES.iter().any(|(ending, is_kept)| *is_kept && file.name.ends_with(ending))
                });
                step.outputs
                    .retain(|file| plan.request.options.emit == Emit::Object || file.name.ends_with(".ptx"));
                step.archs = with_version(step.value("-arch")?.strip_prefix("compute_")?);
                let preprocess = steps.iter_mut().find(|earlier| {
                    step.inputs.iter().any(|file| file.name.ends_with(".ii") && earlier.writes(&file.id))
                });
                preprocess?.archs.clone_from(&step.archs);
                step
            }
            "ptxas" => {
                let version = command.iter().find_map(|word| word.strip_prefix("-arch=sm_"));
                let archs = version.map(with_version).unwrap_or_default();
                Step { archs, ..Step::connected(Role::Assemble, command, &steps, device_name) }
            }
            "cudafe++" => Step::connected(Role::HostFrontEnd, command, &steps, str::to_owned),
            "fatbinary" => {
                let mut step = Step::connected(Role::Bundle, command, &steps, str::to_owned);
                step.outputs.retain(|file| file.name.ends_with(".c"));
                // Only the strongest compression takes longer than a look-up.
                if step.has("--compress-mode=size") { step } else { step.unstored() }
            }
            _ if has("-E") && has(source) => {
                let reads = Reads::Source(source.into(), Tracking::Depfile);
                host_step(Role::Preprocess, reads, command, &steps).unstored()
            }
            _ if has("-c") => {
                let mut step = host_step(Role::HostCompile, Reads::IncludesOfInputs, command, &steps);
                // The host's source includes the stubs that one cicc wrote, and those include the fatbin.
                let named =
                    |role, option| steps.iter().find(|step| step.role == role)?.value(option).map(file_name);
                let stubs = named(Role::HostFrontEnd, "--stub_file_name")?;
                for name in [stubs, named(Role::DeviceCompile, "--include_file_name")?] {
                    steps.iter().find(|step| step.writes(name))?;
                    step.inputs.push(StepFile::named(name));
                }
                Step { stored: Stored::IfSilent, ..step }
            }
            _ => return None,
        };
        step.environment.extend(
            PASSED_VARIABLES.iter().filter_map(|name| Some(((*name).into(), variable(name)?.into()))),
        );
        let hides_folder = plan.stages[0].commands[0]
            .iter()
            .any(|word| word.is(&format!("PWD={}", os::WORKING_FOLDER_ALIAS)));
        step.environment.extend(hides_folder.then(|| ("PWD".into(), os::WORKING_FOLDER_ALIAS.into())));
        steps.push(step);
    }
    let toolkit = variables.iter().rfind(|(name, _)| *name == "_HERE_")?.1;
    cuda_views::add(&mut steps, plan, parent(toolkit));
    Some(DriverSteps { steps, messages, splits_passes: false })
}

/// A run of the host compiler, which lists the headers that it reads.
fn host_step(role: Role, reads: Reads, command: Vec<String>, earlier: &[Step]) -> Step {
    let mut step = Step { reads, ..Step::connected(role, command, earlier, str::to_owned) };
    step.commands[0].extend(["-MD", "-MT", "out", "-MF", &in_scratch(DEPFILE)].map(String::from));
    step
}

/// nvcc passes the source's absolute path, and the plan then overrides it. Dropping it lets other
/// checkouts get cache hits.
fn drop_overridden_path(command: &mut Vec<String>) {
    let position = command.iter().position(|word| word == "--orig_src_path_name");
    let is_overridden =
        |position: &usize| command[*position..].iter().any(|word| word.starts_with("--orig_src_path_name="));
    if let Some(position) = position.filter(is_overridden) {
        command.drain(position..position + 2);
    }
}

/// The words of a line for the shell, unless the shell would do more than take the quotes away.
fn plain_words(line: &str) -> Option<Vec<String>> {
    let (mut chars, mut is_quoted) = (line.chars(), false);
    while let Some(char) = chars.next() {
        match char {
            '\\' => drop(chars.next()),
            '"' => is_quoted = !is_quoted,
            '$' | '`' => return None,
            '<' | '>' | '|' | '&' | ';' | '(' | ')' | '*' | '?' | '[' | '~' | '#' | '\'' if !is_quoted => {
                return None;
            }
            _ => {}
        }
    }
    shlex::split(line)
}
