//! A host object is built arch by arch, has the plain command's bytes, and has figures for each arch.

use crate::support::project::{Project, Run};

use crate::support::{cases, is_extended};
use crate::toolchains::vendors::cuobjdump;

/// It needs none of HIP's own headers but the launch's.
pub(crate) const LAUNCHER: &str = r#"
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
namespace { __global__ void hidden(float *v) { v[0] = 1; } }
extern "C" __global__ void twice(float *v) { v[1] *= 2; }
extern "C" void launch(float *v) { twice<<<1, 32>>>(v); hidden<<<1, 1>>>(v); }
"#;

/// `file` as a host object.
pub(crate) fn object(file: &str, source: &str, targets: &str, more: &str) -> Project {
    // An older standard has fewer headers to parse.
    let quick = if file.ends_with(".cu") && !is_extended() { "std = 'c++14'" } else { "" };
    let manifest = format!(
        "{quick}\ntargets = {:?}\n[[kernel]]\nsource = '{file}'\nemit = 'object'\n{more}",
        Vec::from_iter(targets.split(' '))
    );
    Project::new(&[("targets.toml", &manifest), (file, source)])
}

/// A build, and how many jobs of each of these roles it ran.
pub(crate) fn build_counting<const N: usize>(
    project: &Project,
    arguments: &[&str],
    roles: [&str; N],
) -> (Run, [usize; N]) {
    let run = project.build(arguments);
    let counts = roles.map(|role| run.jobs(role));
    (run, counts)
}

#[test]
fn a_new_arch_costs_only_its_own_device_code_and_a_subset_none() {
    for (file, [old, new, subset], jobs) in [
        (
            "k.cu",
            ["8.0+PTX,sm_90a", "8.0+PTX,sm_90a,sm_120", "sm_80"],
            ["device-compile", "assemble", "compile"],
        ),
        (
            "k.hip",
            ["gfx900,gfx90a:xnack+", "gfx900,gfx90a:xnack+,gfx1030", "gfx900"],
            ["back-end", "link", "compile"],
        ),
    ] {
        let project = object(file, LAUNCHER, subset, "");
        for (targets, expected) in [(old, 2), (subset, 0), (new, 1)] {
            let (run, counts) = build_counting(&project, &["-t", targets], jobs);
            let run = run.exits(0);
            assert_eq!(counts, [expected, expected, 0], "{targets}");
            if targets == new {
                run.assert_first_command_reproduces(&project);
            }
        }
    }
}

#[test]
fn template_instances_and_every_kind_of_flag_give_the_plain_commands_bytes() {
    let source =
        "template <class T> __global__ void k(T *v) { *v = N; }\ntemplate __global__ void k<int>(int *);\n";
    for flags in cases(
        &[0, 2],
        [
            "-t 2 --use_fast_math -Xfatbin -compress-all",
            "-rdc=true -Xfatbin -compress-all --compress-mode=speed",
            "-dlto",
            "-lineinfo",
        ],
    ) {
        let project = object(
            "k.cu",
            source,
            "sm_80 sm_90",
            &format!("flags = '{flags}'\ndefines = {{ N = '(1, 2)' }}"),
        );
        let (run, counts) = build_counting(&project, &[], ["device-compile", "compile"]);
        assert_eq!(counts, [2, 0], "{flags}");
        let run = run.exits(0);
        assert_eq!(run.units()[1]["functions"][0]["registers"].is_number(), flags != "-dlto", "{flags}");
        run.assert_first_command_reproduces(&project);
    }
}

#[test]
fn a_cubin_and_its_ptx_share_one_run_of_cicc() {
    let project = object("k.cu", LAUNCHER, "8.0+PTX", "");
    project.edit("targets.toml", "emit = 'object'", "");
    let (run, counts) = build_counting(&project, &[], ["device-compile", "assemble"]);
    assert_eq!(counts, [1, 1]);
    run.exits(0).assert_commands_reproduce(&project);
}

#[test]
fn with_its_own_arch_list_a_source_that_reads_the_list_compiles_only_the_new_arch() {
    let source = "constexpr int list[] = {__CUDA_ARCH_LIST__};\n__global__ void k(int *v) { *v = sizeof list; }\n\
                  #ifdef __CUDA_ARCH__\nstatic_assert(!OWN || sizeof list == 4 && list[0] == __CUDA_ARCH__);\n#else\nstatic_assert(sizeof list > 4);\n#endif\n";
    for (is_on, expected) in [(false, 3), (true, 1)] {
        let project = object(
            "k.cu",
            source,
            "sm_80 sm_86",
            &format!("own-arch-list = {is_on}\ndefines = {{ OWN = {} }}", u8::from(is_on)),
        );
        project.built();
        let (run, counts) = build_counting(&project, &["-t", "sm_80,sm_86,sm_90"], ["device-compile"]);
        run.exits(0);
        assert_eq!(counts, [expected]);
    }
}

#[test]
fn an_arch_that_fails_is_named_and_the_others_keep_their_results() {
    for (file, good, bad, test, job) in [
        ("k.cu", "sm_80", "sm_90", "__CUDA_ARCH__ == 900", "device-compile"),
        ("k.hip", "gfx900", "gfx906", "__gfx906__", "device-compile"),
    ] {
        let project = object(
            file,
            &format!("{LAUNCHER}#if {test}\nint bad = tpyo;\n#endif\n"),
            &format!("{good} {bad}"),
            "",
        );
        for _ in 0..2 {
            let run = project
                .build(&[])
                .exits(1)
                .says(&format!("k.o was not written, because its code for {bad} failed"));
            assert_eq!(
                run.units()
                    .iter()
                    .map(|unit| unit["diagnostics"].as_str().unwrap().contains("tpyo"))
                    .collect::<Vec<_>>(),
                [false, true]
            );
        }
        let (run, counts) = build_counting(&project, &["-t", good], [job]);
        run.exits(0);
        assert_eq!(counts, [0]);
    }
}

#[test]
fn a_header_of_one_arch_or_of_the_host_is_seen() {
    for (file, targets, test) in
        [("k.cu", "sm_80 sm_90", "__CUDA_ARCH__ == 800"), ("k.hip", "gfx900 gfx906", "__gfx900__")]
    {
        let source = format!(
            "#if {test}\n#include <device.h>\n#else\n#include <other.h>\n#endif\n#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n__global__ void k(int *v) {{ *v = VALUE; }}\nint host() {{ return VALUE; }}\n"
        );
        let project = object(file, &source, targets, "include = ['first', 'last']");
        ["last/device.h", "last/other.h"].iter().for_each(|path| project.write(path, "#define VALUE 1"));
        project.assert_rebuilds("first/device.h appeared", || {
            project.write("first/device.h", "#define VALUE 2")
        });
        project.built().compiles(0);
        let before = project.outputs();
        project.write("last/other.h", "#define VALUE 3");
        assert!(project.built().compiles(1).code == 0 && project.outputs() != before);
    }
}

#[test]
fn figures_budgets_baselines_and_disassembly_work_for_each_arch() {
    let source = format!(
        "{LAUNCHER}extern \"C\" __global__ void big(int *v) {{\n#if __CUDA_ARCH__ == 900 || __gfx906__\n__shared__ int s[SIZE]; s[*v] = v[2]; __syncthreads(); *v = s[v[1]];\n#endif\n}}"
    );
    for (file, [small, large], instruction) in
        cases(&[1], [("k.cu", ["sm_80", "sm_90"], "STS"), ("k.hip", ["gfx900", "gfx906"], "ds_write")])
    {
        let project = object(
            file,
            &source,
            &format!("{small} {large}"),
            "defines = { SIZE = 64 }\nbudget = { shared = 4096 }",
        );
        project.run(&["analyze", "--save-baseline", "base.tsv"]).exits(0);
        let regressions = project.run(&["analyze", "--baseline", "base.tsv", "-DSIZE=512"]).exits(1);
        regressions.says("1 regression").says(large);
        let run = project.build(&["-DSIZE=2048"]).exits(1).says(&format!("`big` on {large}: shared is"));
        assert_eq!(run.column("status"), ["built", "failed"]);
        for (target, is_there) in [(small, false), (large, true)] {
            assert_eq!(
                project
                    .run(&["disasm", "k", "-t", target, "--function", "big"])
                    .exits(0)
                    .stdout
                    .contains(instruction),
                is_there
            );
        }
    }
}

#[test]
fn each_arch_has_its_own_spills_and_a_budget_on_ptx_is_never_silent() {
    let stress =
        std::fs::read_to_string(crate::support::tools::repository().join("tests/fixtures/stress.cu"))
            .unwrap();
    let more = "flags = '-maxrregcount=24'\nbudget = { registers = 255 }";
    let project = object("k.cu", &stress, "8.0+PTX sm_90", more);
    let run = project
        .built()
        .says("the budget of `k` is not checked on compute_80, which has no figures: PTX gets");
    assert!(run.units()[1]["missing-figures"].is_string() && run.units()[0]["missing-figures"].is_null());
    assert!(cuobjdump(&["-lptx"], &project.path("target/kernels/k.o")).contains("sm_80.ptx"));
    project.run(&["analyze"]).exits(0).says("there are no figures for compute_80");
    project.edit("targets.toml", "emit = 'object'", "");
    let spills = |run: &Run| -> Vec<Vec<_>> {
        run.units()
            .iter()
            .map(|unit| {
                unit["functions"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|function| function["spills"].as_u64())
                    .collect()
            })
            .collect()
    };
    assert_eq!(spills(&run), spills(&project.built().says("is not checked on compute_80")));
    assert!(spills(&run)[0].iter().any(|spills| *spills > Some(0)));
}

#[test]
fn an_override_selects_on_the_lowest_arch_that_is_built() {
    let rules = "[[override]]\nlowest-arch = '<sm_80'\ndefines = { OLD = true }\n[[override]]\ntargets = 'sm_75'\nlanguages = 'cuda'\nskip = false";
    let project = object("k.cu", LAUNCHER, "sm_75 sm_90", rules);
    let defines_old =
        |targets: &str| project.run(&["explain", "-t", targets]).exits(0).text.matches("-DOLD").count();
    assert_eq!([defines_old("sm_75,sm_90"), defines_old("sm_80,sm_90")], [2, 0]);
    project.edit("targets.toml", "skip = false", "skip = true");
    assert_eq!(defines_old("sm_75,sm_90"), 0);
    project.edit("targets.toml", "<sm_80", "<tgllp");
    project.run(&["explain"]).exits(2).says("needs one AMD or NVIDIA arch");
}

#[test]
fn a_hip_object_of_the_new_offload_driver_is_built_in_steps() {
    // Debian's HIP headers are too old for clang 22.
    let settings = format!(
        "flags = '--offload-new-driver -nogpuinc'\ninclude = ['{}']",
        crate::support::tools::LIGHT_HIP_FOLDER
    );
    let manifest =
        format!("targets = ['gfx900', 'gfx90a']\n{settings}\n[[kernel]]\nsource = 'k.hip'\nemit = 'object'");
    let mut project = Project::new(&[("targets.toml", &manifest), ("k.hip", LAUNCHER)]);
    project.set_variable("KERNELFAN_CLANG", "clang-22");
    project.set_variable("HIP_DEVICE_LIB_PATH", crate::support::tools::newer_libraries());
    let run = project.built();
    assert_eq!(["device-compile", "back-end", "compile"].map(|role| run.jobs(role)), [2, 1, 0]);
    assert!(run.units().iter().all(|unit| unit["functions"].as_array().unwrap().len() == 2));
    run.assert_first_command_reproduces(&project);
}
