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

/// The suffixes of the files that device steps read and write.
const DEVICE_FILES: [&str; 8] =
    [".cpp1.ii", ".module_id", ".cudafe1.stub.c", ".cudafe1.c", ".cudafe1.gpu", ".ptx", ".ltoir", ".cubin"];
const FRONT_END_FILES: [(&str, &str); 3] = [
    ("--gen_c_file_name", ".cudafe1.c"),
    ("--stub_file_name", ".cudafe1.stub.c"),
    ("--gen_device_file_name", ".cudafe1.gpu"),
];
/// The variables of nvcc's profile that its programs read.
const PASSED_VARIABLES: [&str; 2] = ["CICC_PATH", "NVVMIR_LIBRARY_DIR"];

/// With `--threads`, nvcc redirects each step's output. kernelfan runs the steps in parallel anyway.
pub fn without_threads(command: Vec<String>) -> Vec<String> {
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
    kept
}

fn question(command: Vec<String>) -> Vec<String> {
    let kept = without_threads(command);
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
    let is_object = plan.request.options.emit == Emit::Object;
    let device_name = |name: &str| {
        DEVICE_FILES
            .iter()
            .find(|ending| name.ends_with(*ending))
            .map_or(name.into(), |ending| format!("{stem}{ending}"))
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
        if !is_object && file_name(&command[0]) == "cicc" {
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
                step.outputs
                    .retain(|file| !file.name.ends_with(".cudafe1.c") && !file.name.ends_with(".gpu"));
                step.archs = with_version(step.value("-arch")?.strip_prefix("compute_")?);
                step
            }
            "ptxas" => {
                let version = command.iter().find_map(|word| word.strip_prefix("-arch=sm_"));
                let named = version
                    .filter(|_| plan.request.archs.is_empty())
                    .map(|version| vec![format!("sm_{version}").into()]);
                let archs = named.or(version.map(with_version)).unwrap_or_default();
                Step { archs, ..Step::connected(Role::Assemble, command, &steps, device_name) }
            }
            "cudafe++" => Step::connected(Role::HostFrontEnd, command, &steps, str::to_owned),
            "fatbinary" => {
                let mut step = Step::connected(Role::Bundle, command, &steps, str::to_owned);
                step.outputs.retain(|file| !is_object || file.name.ends_with(".c"));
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
    if !is_object {
        drop_unused_front_end_files(&mut steps);
    }
    name_archs(&mut steps);
    let toolkit = variables.iter().rfind(|(name, _)| *name == "_HERE_")?.1;
    cuda_views::add(&mut steps, plan, parent(toolkit));
    Some(DriverSteps { steps, messages, splits_passes: false })
}

/// Without a host's compile, the stubs and perhaps the module's id are of no use, and would tie a result to its path.
fn drop_unused_front_end_files(steps: &mut [Step]) {
    let used: Vec<_> = steps.iter().flat_map(|step| &step.inputs).map(|file| file.id.clone()).collect();
    let is_needed = |file: &StepFile| {
        used.contains(&file.id) || !file.name.ends_with(".stub.c") && !file.name.ends_with(".module_id")
    };
    steps.iter_mut().for_each(|step| step.outputs.retain(is_needed));
}

/// Where no manifest has named the archs of a run of cicc, they are those of the cubins that are made from its PTX. Its
/// preprocessor works for the same archs.
fn name_archs(steps: &mut [Step]) {
    for position in (0..steps.len()).rev() {
        let (earlier, later) = steps.split_at_mut(position + 1);
        let step = &mut earlier[position];
        if step.archs.is_empty() && matches!(step.role, Role::DeviceCompile | Role::Preprocess) {
            let readers =
                later.iter().filter(|reader| reader.inputs.iter().any(|file| step.writes(&file.id)));
            step.archs = readers.flat_map(|reader| reader.archs.clone()).collect();
        }
        if step.archs.is_empty() && step.role == Role::DeviceCompile {
            step.archs = step.value("-arch").map(Into::into).into_iter().collect();
        }
    }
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
    let (mut chars, mut quote, mut starts_word) = (line.chars(), None, true);
    while let Some(char) = chars.next() {
        match (char, quote) {
            (_, Some(open)) if char == open => quote = None,
            (_, Some('\'')) => {}
            ('\\', _) => drop(chars.next()),
            ('$' | '`', _) => return None,
            (_, Some(_)) => {}
            ('"' | '\'', _) => quote = Some(char),
            ('<' | '>' | '|' | '&' | ';' | '(' | ')' | '*' | '?' | '[' | '{', _) => return None,
            ('~' | '#', _) if starts_word => return None,
            _ => {}
        }
        starts_word = char.is_whitespace();
    }
    shlex::split(line)
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_are_taken_away_and_a_line_that_the_shell_would_expand_is_refused() {
        let words = super::plain_words(r#"gcc '-fPIC' -D "A=\"it's\"" 'a "$b" \' /a~1/k#2.cu \$c"#).unwrap();
        assert_eq!(words, ["gcc", "-fPIC", "-D", r#"A="it's""#, r#"a "$b" \"#, "/a~1/k#2.cu", "$c"]);
        for line in ["a \"$b\"", "a \"'`b`'\"", "a ~/b", "a #b", "a > b", "a *.c", "a 'b"] {
            assert_eq!(super::plain_words(line), None, "{line}");
        }
    }
}
