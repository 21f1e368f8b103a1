//! OpenCL C to SPIR-V, with clang's own back end.

use kernelfan_model::Problem;

use crate::argv::words::Word;
use crate::discover::clang::{Clang, LINKED_PARTS, RAW_BITCODE, common, front_end};
use crate::graph::Tracking;
use crate::plan::CompilePlan;
use crate::{PlanRequest, Toolchains, words};

/// Older versions call a separate translator.
const OLDEST: u32 = 20;

pub(super) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let options = &*request.options;
    let suits = |clang: &Clang| {
        let message =
            format!("clang {} has no back end for SPIR-V, which came with clang {OLDEST}", clang.version);
        if clang.major >= OLDEST {
            Ok(())
        } else {
            Err(Problem::missing(message, "sudo apt-get install clang-22 spirv-tools"))
        }
    };
    let clang = toolchains.choose_clang(options.toolchain.as_deref(), OLDEST, None, suits)?;
    let start = words![&clang.0.path, "--target=spirv64", "-fintegrated-objemitter", ..common(options)];
    let stage: &[&str] = if options.is_linked { &RAW_BITCODE } else { &["-c"] };
    let dialect = words![..&start, "-x", "cl", ..front_end(options)];
    let compile = words![..&dialect, ..stage, ..Tracking::Depfile.words(), Word::Source, "-o", Word::Output];
    let link = words![
        ..&start,
        "-c",
        "-Qunused-arguments",
        ..&options.flags,
        "-x",
        "ir",
        LINKED_PARTS,
        "-o",
        Word::Output
    ];
    let mut plan = toolchains.clang_plan(
        request,
        &clang,
        &dialect,
        Tracking::Depfile,
        compile,
        if options.is_linked { link } else { Vec::new() },
    )?;
    // Clang writes invalid modules for some valid sources, without any message.
    let missing = || Problem::missing("spirv-val is not installed", "sudo apt-get install spirv-tools");
    let validator = toolchains.pinned_or_on_path("spirv-val").ok_or_else(missing)?;
    plan.append([words![&validator, Word::Output]]);
    Ok(CompilePlan { tools: toolchains.with_programs(&plan.tools, &[validator])?, ..plan })
}
