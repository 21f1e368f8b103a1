//! A call as one step: a compile of C or C++, or one whose driver's steps are not understood.

use kernelfan_compile::graph::{DEPFILE, Runner, StepFile, in_scratch};
use kernelfan_compile::{Compile, DriverSteps, Word, words};
use kernelfan_engine::path::is_absolute;
use kernelfan_engine::{Outcome, Role, Uncacheable};
use memchr::memmem;

use super::{CallSteps, depfile};
use crate::call::{Driver, Invocation};
use crate::history::is_users;
use crate::{messages, plan};

/// The call's own depfile, where that cannot also tell kernelfan what was read.
const OWN_DEPFILE: &str = "own.d";
/// Starts a command whose messages and status do not count. If it writes no list, every `#include` counts.
const WITHOUT_FAILING: [&str; 4] = ["/bin/sh", "-c", r#"messages=$("$@" 2>&1); exit 0"#, "sh"];

pub(super) fn steps(compile: &Compile, call: &Invocation, runner: &mut Runner) -> CallSteps {
    let (plain, is_nvcc) = (&compile.plan.stages[0].commands[0], call.driver == Driver::Nvcc);
    let colour = (!is_nvcc && call.driver != Driver::Glslc && !messages::chooses_colour(call))
        .then_some(messages::COLOUR);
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
        // kernelfan needs to know of the system's headers too, which takes a run of the preprocessor.
        Some((false, options)) if has_one_list && !is_nvcc => {
            let start = plain.iter().take_while(|word| !matches!(word, Word::Source));
            let list = words![..WITHOUT_FAILING, ..start, Word::Source, "-M", "-MF", in_scratch(DEPFILE)];
            runner.headers.depfiles.push(OWN_DEPFILE.into());
            (vec![listing("-MMD", options, OWN_DEPFILE), list], Some(OWN_DEPFILE))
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

/// Why the inputs of GCC's `outcome` may lack a file that it depends on.
pub(super) fn unlisted_input(call: &Invocation, outcome: &Outcome) -> Option<Uncacheable> {
    let lacks_list = call.depfile.as_ref().is_some_and(|request| !request.has_system_headers);
    let users = outcome.inputs.iter().flat_map(|set| set.iter());
    let users = users.filter(|input| (lacks_list || !outcome.is_silent()) && is_users(input));
    users.filter_map(|input| std::fs::read(&*input.path).ok()).find_map(|text| {
        let after_gcc = || {
            let is_gap = |byte: &&u8| byte.is_ascii_whitespace() || **byte == b'\\';
            let rests = memmem::find_iter(&text, "GCC").map(|at| &text[at + "GCC".len()..]);
            rests.map(move |rest| &rest[rest.iter().take_while(is_gap).count()..])
        };
        // GCC obeys these only when it compiles, so its preprocessor alone may read other headers.
        let defines =
            |rest: &[u8]| ["target", "optimize", "/*"].iter().any(|word| rest.starts_with(word.as_bytes()));
        // A message quotes its line from the file that such a directive names.
        let renames = |rest: &[u8]| rest.starts_with(b"line") || rest.first().is_some_and(u8::is_ascii_digit);
        let is_directive = |line: &[u8]| {
            line.trim_ascii_start().strip_prefix(b"#").is_some_and(|rest| renames(rest.trim_ascii_start()))
        };
        Some(Uncacheable::Construct(match () {
            _ if lacks_list && after_gcc().any(defines) => "#pragma GCC target or optimize under -MMD".into(),
            _ if !outcome.is_silent() && text.split(|byte| *byte == b'\n').any(is_directive) => {
                "#line, and draws a message".into()
            }
            _ => return None,
        }))
    })
}
