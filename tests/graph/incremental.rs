//! An incremental build compiles a source in parts. Its bytes depend on the inputs alone, and are never shipped.

use serde_json::Value;

use crate::support::cases;
use crate::support::project::{Project, Run};

const SHARED: &str = "constant int table[4] = {1, 2, 3, 4};\n\
    __attribute__((noinline)) float helper(float x) { return sin(x) + 1.5f; }\n";

/// Twelve kernels, which make four parts. `k3` ends with `last`.
fn source(last: &str) -> String {
    let kernel = |number| {
        let last = if number == 3 { last } else { "" };
        format!(
            "kernel void k{number}(global float *o, int i) {{ o[{number}] = helper(*o) * table[i]; {last} }}\n"
        )
    };
    SHARED.to_owned() + &(0..12).map(kernel).collect::<String>()
}

fn unit(run: &Run) -> &Value {
    &run.units()[0]
}

fn count(run: &Run, list: &str) -> usize {
    unit(run)[list].as_array().unwrap().len()
}

/// The lines of the output's table of symbols that define `name`.
fn definitions(project: &Project, name: &str) -> usize {
    let symbols = project.shell("llvm-nm-19 --defined-only target/kernels/gfx900/k.hsaco");
    symbols.lines().filter(|line| line.ends_with(&format!(" {name}"))).count()
}

#[test]
fn an_edit_compiles_one_part_and_gives_a_clean_builds_bytes() {
    for settings in cases(
        &[0],
        ["", "flags = [\"-cl-fast-relaxed-math\"]\ndebug = true\n[toolchains.clang]\npath = \"clang-22\""],
    ) {
        let project = Project::with_kernel(&source("o[20] = 1;"), &format!("incremental = true\n{settings}"));
        let run = project.built();
        assert_eq!((&unit(&run)["incremental"], count(&run, "functions")), (&true.into(), 12));
        assert!(unit(&run)["command"].is_null() && unit(&run)["commands"].is_null());
        assert_eq!((definitions(&project, "table"), definitions(&project, "helper")), (1, 4));

        // The front end, its assembly, one part and the link. A new built-in needs a new extract of the library too.
        let run = project.assert_rebuilds("k.cl", || project.edit("k.cl", "o[20] = 1", "o[20] = 2"));
        assert_eq!(count(&run, "jobs"), 4);
        let run = project.assert_rebuilds("k.cl", || project.edit("k.cl", "o[20] = 2", "o[20] = cos(*o)"));
        assert!(count(&run, "jobs") <= 6);
        project.assert_rebuilds("k.cl", || project.edit("k.cl", "{1, 2,", "{7, 2,"));
        project.edit("k.cl", "4};", "4}; // a comment");
        // Debug information has the source's digest, so there the bitcode changes, and only the parts stay the same.
        assert_eq!(count(&project.built(), "jobs"), if settings.contains("debug") { 3 } else { 1 });
        assert_eq!(unit(&project.build(&["--recheck"]).exits(0))["incremental"], true);
    }
}

#[test]
fn the_flag_overrules_the_setting_and_the_modes_share_no_result() {
    let project = Project::with_kernel(&source(""), "");
    let whole = project.built();
    let parts = project.build(&["--incremental"]).exits(0);
    assert_ne!(unit(&whole)["blake3"], unit(&parts)["blake3"]);
    project.edit("targets.toml", "targets =", "incremental = true\ntargets =");
    assert_eq!(unit(&project.built().compiles(0))["blake3"], unit(&parts)["blake3"]);
    project.run(&["explain"]).says("no plain command gives these bytes");
    project.run(&["disasm", "k", "--function", "k3"]).exits(0).says("s_endpgm");
    project.build(&["--incremental=false"]).exits(0).assert_commands_reproduce(&project);
}

#[test]
fn a_source_that_cannot_be_split_or_has_something_to_say_is_compiled_whole() {
    let unvectorized = "\n#pragma clang loop vectorize(enable)\nwhile (*o) o += (int)*o;";
    for (last, code, words) in [
        ("printf(\"%d\", i);", 0, "1 succeeded"),
        (unvectorized, 0, "k.cl:6:13: warning: loop not vectorized"),
        ("void absent(void); absent();", 1, "absent"),
        ("__asm volatile(\"\" : : \"q\"(i));", 1, "k.cl:6:"),
    ] {
        let project = Project::with_kernel(&source(last), "incremental = true");
        let run = project.build(&[]).exits(code).says(words);
        assert!(unit(&run)["incremental"] == false && unit(&run)["command"].is_array());
        run.assert_commands_reproduce(&project);
    }
}

#[test]
fn figures_and_budgets_count_the_spills_of_called_functions() {
    let spill = "__asm volatile(\"\" : : : \"v40\", \"v41\", \"v42\"); return sin";
    let project = Project::with_kernel(&source("").replace("return sin", spill), "");
    let spills = |run: Run| {
        let functions = unit(&run)["functions"].as_array().unwrap().iter();
        functions.map(|function| function["spills"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    let whole = spills(project.built());
    assert!(whole[0] > 0);
    assert_eq!(spills(project.build(&["--incremental"]).exits(0)), whole);
    project.edit("targets.toml", "targets =", "budget = { spills = 0 }\ntargets =");
    assert_eq!(unit(&project.build(&["--incremental"]).exits(1))["problem"]["cause"], "budget");
}

#[test]
fn packages_and_baselines_have_the_whole_compile() {
    let project = Project::with_kernel(&source(""), "incremental = true");
    project.build(&["--incremental=false"]).exits(0);
    let whole = project.outputs();
    for call in [&["package", "-o", "dist"][..], &["analyze", "--incremental", "--save-baseline", "base.csv"]]
    {
        project.built();
        assert!(project.outputs() != whole);
        project.run(call).exits(0);
        assert!(project.outputs() == whole, "{call:?}");
    }
    project.run(&["build", "--report", "parts.json"]).exits(0);
    project.run(&["package", "-o", "other", "--from", "parts.json"]).exits(2).says("incremental build");
}

#[test]
fn hip_is_compiled_in_parts_that_share_their_variables() {
    let start = "#include <hip/hip_runtime.h>\n\
        __device__ int counter; __constant__ float gain[11]; static __device__ int own = 3;\n\
        template<int N> __global__ void t(float *o) { o[N] = sinf(gain[N]); atomicAdd(&counter, own++); }\n\
        __global__ void says(float *o) { printf(\"%f\", o[20]); }\n";
    let instances = (0..11).map(|number| format!("template __global__ void t<{number}>(float *);\n"));
    let manifest = "targets = [\"gfx900\"]\nincremental = true\n[[kernel]]\nsource = \"k.hip\"\n";
    let source = start.to_owned() + &instances.collect::<String>();
    let project = Project::new(&[("targets.toml", manifest), ("k.hip", &source)]).with_real_headers();
    let run = project.built();
    assert_eq!((&unit(&run)["incremental"], count(&run, "functions")), (&true.into(), 12));
    assert_eq!(["counter", "gain", "_ZL3own"].map(|name| definitions(&project, name)), [1; 3]);
    project.edit("k.hip", "o[20]", "o[21]");
    assert_eq!(count(&project.built().compiles(1), "jobs"), 4);
    assert!(project.outputs() == project.clean_outputs());
}
