//! Takes the fatbin out of the host's compile. That then starts before ptxas, and an edit of a kernel does not repeat it.
//!
//! The fatbin is one block of assembly in the host's source. So the host's compiler writes assembly with an empty fatbin,
//! the real one takes its place, and the assembler makes the same object of that as it would have.

use kernelfan_engine::{Blob, Role};
use memchr::memmem;

use crate::graph::{Step, StepFile, Stored, in_scratch};

const EMPTY_FATBIN: &str = "empty.fatbin.c";
const ASSEMBLY: &str = "host.s";
/// Each line of a fatbin's data starts like this, and is a string of its own in the C file.
const DATA: &str = "\".quad ";
const DATA_ARRAY: &str = "fatbinData[";

/// Replaces the host's compile, which is the last of `steps`, if its command has the usual form.
pub(super) fn split(steps: &mut Vec<Step>) -> Option<()> {
    let host = steps.last().filter(|step| step.role == Role::HostCompile)?;
    let bundle = steps.iter().find(|step| step.role == Role::Bundle)?;
    let fatbin = host.inputs.iter().find(|file| bundle.writes(&file.id))?;
    let is_about_images = |word: &&String| {
        ["--image", "--create=", "--embedded-fatbin="].iter().any(|start| word.starts_with(start))
    };
    let command = bundle.commands[0].iter().filter(|word| !is_about_images(word)).cloned();
    let command = command.chain([format!("--embedded-fatbin={}", in_scratch(EMPTY_FATBIN))]).collect();
    let outputs = vec![StepFile::named(EMPTY_FATBIN)];
    let empty = Step { outputs, is_local: true, ..Step::new(Role::Probe, vec![command]) };

    let mut compile =
        Step { outputs: vec![StepFile::named(ASSEMBLY)], stored: Stored::ByHostCode, ..host.clone() };
    compile.inputs.iter_mut().find(|file| file.id == fatbin.id)?.id = EMPTY_FATBIN.into();
    replace(&mut compile.commands[0], "-c", "-S")?;
    replace(&mut compile.commands[0], host.value("-o")?, &in_scratch(ASSEMBLY))?;

    let mut command = without_depfile(host).to_vec();
    replace(&mut command, "c++", "assembler")?;
    replace(&mut command, &in_scratch(&host.inputs.first()?.name), &in_scratch(ASSEMBLY))?;
    let assemble = Step {
        inputs: vec![StepFile::named(ASSEMBLY), StepFile::named(EMPTY_FATBIN), fatbin.clone()],
        prepare: Some(put_fatbin_in),
        outputs: host.outputs.clone(),
        environment: host.environment.clone(),
        is_local: true,
        ..Step::new(Role::HostAssemble, vec![command])
    };
    steps.pop();
    steps.extend([empty, compile, assemble]);
    Some(())
}

/// The host compiler's command as nvcc gave it.
pub(super) fn without_depfile(host: &Step) -> &[String] {
    let command = &host.commands[0];
    &command[..command.iter().rposition(|word| word == "-MD").unwrap_or(command.len())]
}

fn replace(command: &mut [String], old: &str, new: &str) -> Option<()> {
    command.iter_mut().find(|word| *word == old).map(|word| *word = new.into())
}

/// `None` unless the two C files differ only in their data, and the assembly has the empty one's exactly once.
fn put_fatbin_in(files: &[(String, Blob)]) -> Option<Vec<(String, Blob)>> {
    let [(name, assembly), (_, empty), (_, real)] = files else { return None };
    let [(empty_data, empty_rest), (data, rest)] = [data_and_rest(empty)?, data_and_rest(real)?];
    let (assembly, mut places) = (assembly.bytes(), memmem::find_iter(assembly.bytes(), &empty_data));
    let start = places.next().filter(|_| places.next().is_none() && empty_rest == rest)?;
    let spliced = [&assembly[..start], data.as_bytes(), &assembly[start + empty_data.len()..]].concat();
    Some(vec![(name.clone(), Blob::new(spliced))])
}

/// The assembly of a fatbin's data, and the other lines of its C file without the data's length.
fn data_and_rest(file: &Blob) -> Option<(String, Vec<&str>)> {
    let (mut data, mut rest) = (String::new(), Vec::new());
    for line in str::from_utf8(file.bytes()).ok()?.lines() {
        match line.starts_with(DATA) {
            true => data.extend([line[1..].strip_suffix("\\n\"")?, "\n"]),
            false => rest.extend(line.split(DATA_ARRAY).next()),
        }
    }
    (!data.is_empty()).then_some((data, rest))
}
