//! Gives cudafe++ and cicc their looser views of the preprocessed text, with the commands that those need.

use std::collections::BTreeSet;
use std::sync::Arc;

use kernelfan_engine::{Blob, Key, Role, SCRATCH};

use super::cuda_host;
use crate::graph::{Lowering, PATH_OPTIONS, PREFIX, Step, Views, in_scratch};
use crate::{CompilePlan, SourcePositions};

/// nvcc gives cicc this option for `-fdevice-syntax-only`, which it has from this version on.
const FRONT_END_ONLY: (&str, [u32; 2]) = ("--device-syntax-only", [12, 8]);
const SEED: (&str, [u32; 2]) = ("--frandom-seed", [12, 9]);
/// Each of these has a compiler emit functions that nothing uses.
const KEEPING_UNUSED: [&str; 4] = ["keep-inline", "keep-static", "keep-device-functions", "emit-all-decls"];
const STUBS: &str = "prefix.stub.c";
/// The code that cudafe++ writes declares this function, and leaves its definition to cicc's stubs.
const STUBS_TEXT: &str = "static char __nv_init_managed_rt_with_module(void **) { return 0; }\n";

/// `toolkit` is the folder that has nvcc's own headers.
pub(super) fn add(steps: &mut Vec<Step>, plan: &CompilePlan, toolkit: &str) {
    // nvcc's profile and its variables may add options that the plan has not seen.
    let is_hosts = |step: &Step| matches!(step.role, Role::Preprocess | Role::HostCompile);
    let has_positions = |step: &Step| SourcePositions::of(&step.commands[0]) != SourcePositions::None;
    let host_has_positions = plan.positions != SourcePositions::None || steps.iter().any(has_positions);
    // Of the plan's variables, only nvcc's own show in the steps.
    let hidden = plan.environment.iter().filter(|(name, _)| !name.starts_with("NVCC_"));
    let hidden: Vec<_> = hidden.flat_map(|(_, value)| value.split(' ')).map(String::from).collect();
    if steps.iter().any(|step| !is_hosts(step) && has_positions(step))
        || SourcePositions::of(&hidden) != SourcePositions::None
    {
        return;
    }
    steps.iter_mut().for_each(|step| step.may_embed_root = is_hosts(step));
    let words = || steps.iter().flat_map(|step| &step.commands[0]);
    // In clang, the name of a lambda or an unnamed type has its file and line, and `__PRETTY_FUNCTION__` shows it.
    let is_for_clang = words().any(|word| word == "--clang");
    if is_for_clang || words().any(|word| KEEPING_UNUSED.iter().any(|part| word.contains(part))) {
        return;
    }
    let version: Vec<u32> = plan.toolchain.version.split('.').filter_map(|part| part.parse().ok()).collect();
    let front_end_only = (version[..] >= FRONT_END_ONLY.1[..]).then_some(FRONT_END_ONLY.0);
    if version[..] >= SEED.1[..] {
        seed_module_id(steps);
    }
    let host_compile = steps.iter().find(|step| step.role == Role::HostCompile).cloned();
    // The host's compile includes the stubs of one arch, so only that arch's front end is sure to be needed.
    let has_stubs = |step: &Step| {
        let mut inputs = host_compile.iter().flat_map(|host| &host.inputs);
        step.role == Role::DeviceCompile && inputs.any(|file| step.writes(&file.id))
    };
    let (lead, toolkit) = (steps.iter().position(has_stubs), Arc::<str>::from(toolkit));
    for (position, step) in steps.iter_mut().enumerate() {
        let (mut check, mut lowering) = (check_of(step), None);
        match (step.role, &host_compile) {
            (Role::HostFrontEnd, Some(host)) if !host_has_positions => {
                check.commands.push(host_check(host));
                check.given.push((STUBS.into(), Blob::new(STUBS_TEXT.into())));
            }
            (Role::DeviceCompile, _)
                if step.outputs.last().is_some_and(|file| file.name.ends_with(".ptx")) =>
            {
                check.commands[0].splice(1..1, front_end_only.map(String::from));
                let own_id = step.has("--gen_module_id_file").then_some("--module_id_file_name");
                let values =
                    ["--gen_device_file_name"].into_iter().chain(own_id).map(|option| step.value(option));
                let files = values.map(|path| Some(path?.strip_prefix(&in_scratch(""))?.to_owned()));
                // The lead cannot start before a step that writes the module's id has ended. And older toolkits
                // declare some host functions, such as those for bfloat16, only for some archs.
                let lead =
                    lead.filter(|lead| *lead != position && own_id.is_none() && front_end_only.is_some());
                lowering = files.collect::<Option<_>>().map(|files| Lowering { files, front_end_only, lead });
            }
            _ => continue,
        }
        // The host's debug information has the line numbers of the stubs.
        let check = (!host_has_positions || lead != Some(position)).then(|| check.into());
        step.views = Some(Views { toolkit: toolkit.clone(), check, lowering });
    }
    if !host_has_positions {
        cuda_host::split(steps);
    }
}

/// A source with no external definition gets a random module's id, which can reach its PTX. Each edit of host code would
/// then compile the device code too. So the id is made of the defines, which tell two objects of one source apart.
fn seed_module_id(steps: &mut [Step]) {
    let preprocess =
        steps.iter().filter(|step| step.reads_source()).flat_map(|step| step.commands[0].windows(2));
    // nvcc's own defines are joined to their option, and the user's are not.
    let defines: BTreeSet<_> = preprocess.filter(|pair| pair[0] == "-D").map(|pair| &pair[1]).collect();
    let seed =
        u32::from_le_bytes(*Key::new("module").list(defines).finish().as_bytes().first_chunk().unwrap());
    // The ids of relocatable objects must differ even then.
    let is_random =
        |step: &&mut Step| step.has("--gen_module_id_file") && !step.has(SEED.0) && !step.has("--device-c");
    for step in steps.iter_mut().filter(is_random) {
        step.commands[0].splice(1..1, [SEED.0.into(), seed.to_string()]);
    }
}

/// The same command on [`PREFIX`], with no trace of the source's name, so that sources share it.
fn check_of(step: &Step) -> Step {
    let mut command = with_prefix_files(&step.commands[0]);
    if !step.has("--gen_module_id_file") {
        command.insert(1, "--gen_module_id_file".into());
    }
    Step { environment: step.environment.clone(), is_local: true, ..Step::new(Role::Check, vec![command]) }
}

fn host_check(host: &Step) -> Vec<String> {
    [&with_prefix_files(cuda_host::without_depfile(host))[..], &["-fsyntax-only".into()]].concat()
}

fn with_prefix_files(command: &[String]) -> Vec<String> {
    let renamed = |(before, word): (&String, &String)| {
        let (folder, name) = match word.strip_prefix(&in_scratch("")) {
            Some(name) => (in_scratch(""), name),
            None => (String::new(), word.as_str()),
        };
        let names_file =
            word.starts_with(SCRATCH) || before.ends_with("_file_name") || PATH_OPTIONS.contains(&&**before);
        match name.rsplit_once('.') {
            _ if word.starts_with("--orig_src_path_name=") || word == SEED.0 || before == SEED.0 => None,
            Some((_, "ii")) if names_file => Some(folder + PREFIX),
            _ if names_file && name.ends_with(".stub.c") => Some(folder + STUBS),
            Some((_, extension)) if names_file => Some(format!("{folder}prefix.{extension}")),
            _ => Some(word.clone()),
        }
    };
    [command[0].clone()].into_iter().chain(command.iter().zip(&command[1..]).filter_map(renamed)).collect()
}
