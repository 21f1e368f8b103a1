//! Budgets and baselines fail a build that got worse, also when it comes from the cache.

use crate::support::cases;
use crate::support::project::Project;
use crate::support::tools::LIGHT_HIP;

const SOURCE: &str = "#define LIVE 4
__attribute__((amdgpu_num_vgpr(24))) kernel void reverse(global volatile float *x) {
    float live[LIVE];
    _Pragma(\"unroll\") for (int i = 0; i < LIVE; i++) live[i] = x[i];
    _Pragma(\"unroll\") for (int i = 0; i < LIVE; i++) x[i] = live[LIVE - 1 - i];
}
kernel void calm(global int *x) { *x = 1; }
";

#[test]
fn a_new_spill_fails_the_budget_and_the_baseline_twice_in_a_row() {
    let project = Project::with_kernel(SOURCE, "");
    project.run(&["analyze", "--save-baseline", "base.tsv"]).exits(0);
    project
        .run(&["analyze", "--baseline", "base.tsv"])
        .exits(0)
        .says("0 regressions against the baseline (2 compared");
    project.edit("k.cl", "LIVE 4", "LIVE 48");
    for _ in 0..2 {
        project
            .run(&["analyze", "--baseline", "base.tsv", "--format", "markdown"])
            .exits(1)
            .says("| k | reverse | gfx900 | spills | 0 |");
    }
    project.edit("targets.toml", "[[kernel]]", "budget = { spills = 0 }\n[[kernel]]");
    for _ in 0..2 {
        let run = project
            .build(&[])
            .exits(1)
            .compiles(0)
            .says("`reverse` on gfx900: spills is ")
            .says("over the budget of 0");
        assert_eq!(run.column("output"), ["target/kernels/gfx900/k.hsaco"]);
        assert_eq!(project.outputs().len(), 1);
    }
    project.run(&["disasm", "k", "--function", "reverse"]).exits(0).says("buffer_store_dword");
    let excuse = "[[override]]\nfunctions = [\"rev*\"]\nbudget = { spills = 999, min-occupancy = 1 }";
    project.write("targets.toml", project.read("targets.toml") + excuse);
    project.built().compiles(0);
}

#[test]
fn a_budget_that_checks_nothing_fails_unless_the_build_is_partial() {
    let project = Project::with_kernel(SOURCE, "targets = ['gfx900', 'gfx906']");
    let manifest = project.read("targets.toml");
    project.write(
        "targets.toml",
        manifest.clone() + "[[override]]\nfunctions = ['calm', 'revers']\nbudget = { spills = 0 }",
    );
    project.build(&[]).exits(1).says("targets.toml:7 has `revers` in `functions`, which matches no function");
    project.build(&["-t", "gfx900"]).exits(0).says("`revers`");
    project.run(&["package", "-o", "dist"]).exits(1).says("no package was written");
    project.write("targets.toml", manifest + "budget = { spills = 0 }");
    project.write("k.cl", "void helper(void) {}");
    project.build(&[]).exits(1).says("checks nothing");

    let recursive = "__device__ int f(int n) { return n < 2 ? n : f(n - 1) * f(n - 2) + 1; }\n__global__ void k(int *p) { *p = f(*p); }";
    let manifest = "targets = ['compute_80']\nbudget = { scratch = 4096 }\n[[kernel]]\nsource = 'k.cu'";
    let project = Project::new(&[("targets.toml", manifest), ("k.cu", recursive)]);
    project.build(&[]).exits(1).says("checks nothing");
    project.build(&["-t", "sm_80", "-F=-G"]).exits(1).says("scratch has no bound");
    project.edit("targets.toml", "'k.cu'", &format!("'k.cu'\nlanguage = 'hip'\nflags = '{LIGHT_HIP}'"));
    project.edit("targets.toml", "4096", "100000");
    project.edit("targets.toml", "compute_80", "gfx900");
    project.build(&[]).exits(1).says("scratch has no bound");
}

#[test]
fn budgets_hold_on_linked_code_and_fail_without_it() {
    const HEADER: &str =
        "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n__device__ float heavy(float *, int);\n";
    let caller = "static __global__ void hidden(float *p) { *p = heavy(p, p[1]); }\n\
                  extern \"C\" __global__ void k(float *p, int n) { *p = heavy(p, n); }\n\
                  void launch(float *p) { hidden<<<1, 1>>>(p); k<<<1, 1>>>(p, 1); }";
    let callee = "__device__ float heavy(float *p, int n) { float a[512]; for (int i = 0; i < 512; i++) a[i] = p[i]; return a[n] + a[n * 3]; }\n\
                  extern \"C\" __global__ void calm(float *p) { *p = 1; }";
    for (extension, target, flag, format) in cases(
        &[0, 2],
        [
            ("cu", "sm_80", "-rdc=true", "archive"),
            ("cu", "sm_80", "-dlto", "shared"),
            ("hip", "gfx900", "-fgpu-rdc", "archive"),
        ],
    ) {
        let light = if extension == "hip" { LIGHT_HIP } else { "" };
        let kernels = format!(
            "targets = '{target}'\nstd = 'c++14'\nflags = '{flag} -w {light}'\nbudget = {{ scratch = 64 }}\n[[kernel]]\nsource = '*.{extension}'\nemit = 'object'\n"
        );
        let project = Project::new(&[("targets.toml", &kernels)]);
        project.write(&format!("caller.{extension}"), HEADER.to_owned() + caller);
        project.write(&format!("callee.{extension}"), HEADER.to_owned() + callee);
        project.build(&[]).exits(1).says("without its linked code");
        project.write("targets.toml", format!("{kernels}[[bundle]]\nformat = '{format}'\nname = 'x'"));
        // The library's name is in a symbol of each object, so the first build compiles them again.
        for status in ["built", "cached"] {
            let run = project.build(&[]).exits(1).says(&format!("`k` on {target}: scratch is 20"));
            let run = run.says("`hidden(float*)").says_times("over the budget", 2);
            assert_eq!(run.column("status"), [status, "failed"], "{flag}");
        }
        if flag == "-rdc=true" {
            for shard in ["1", "2"] {
                let arguments =
                    ["build", "--shard", &format!("{shard}/2"), "--report", &format!("{shard}.json")];
                project.run(&arguments).exits(0).says("did not link its library");
            }
            project
                .run(&["package", "--from", "1.json", "--from", "2.json", "-o", "dist"])
                .exits(2)
                .says("over the budget");
        }
        project.edit("targets.toml", "scratch = 64", "scratch = 4096");
        let run = project.built();
        project
            .run(&["analyze", run.report["bundles"][0]["output"].as_str().unwrap()])
            .exits(0)
            .says("hidden");
        assert!(run.units().iter().all(|unit| unit["missing-figures"].is_null()), "{}", run.report);
    }
}

#[test]
fn spills_that_no_compile_has_counted_pass_no_budget() {
    let source =
        "__attribute__((noinline)) void f(global int *x) { volatile int a[64]; a[x[0]] = 1; x[1] = a[x[2]]; }
                  kernel void calling(global int *x) { f(x); }
                  kernel void alone(global int *x) { volatile int a[64]; a[x[0]] = 1; x[1] = a[x[2]]; }";
    let project = Project::with_kernel(source, "budget = { spills = 0 }");
    project.built();
    let run = project.run(&["analyze", "target/kernels/gfx900/k.hsaco"]).exits(1);
    run.says("`calling` on gfx900: spills is not recorded").says_times("`alone`", 0);
}

#[test]
fn a_baseline_allows_todays_spills_and_a_tolerance_and_no_new_function_that_spills() {
    let project = Project::with_kernel(&SOURCE.replace("LIVE 4", "LIVE 48"), "");
    project.run(&["analyze", "--save-baseline", "base.tsv"]).exits(0);
    let check = |more: &[&str]| project.run(&[&["analyze", "--baseline", "base.tsv"], more].concat());
    check(&[]).exits(0);
    project.edit("k.cl", "LIVE 48", "LIVE 50");
    check(&[]).exits(1);
    check(&["--tolerance", "50"]).exits(0);
    check(&["--tolerance", "spills=0,50"]).exits(1).says("1 regression ");
    project.edit("k.cl", "reverse", "renamed");
    check(&["--tolerance", "50"]).exits(1).says("renamed");
}

#[test]
fn a_baseline_is_read_as_people_save_it_and_loses_nothing_to_a_filter() {
    let project = Project::with_kernel(SOURCE, "targets = [\"gfx900\", \"Fiji\"]");
    let version_1 = "kernelfan baseline 1\nkernel\tfunction\ttarget\tregisters\tsgprs\tspills\tscratch\tshared\tcode-size\toccupancy\n\
                     k\tcalm\tfiji\t1\t-\t0\t0\t0\t-\t1\n";
    for text in [version_1.into(), format!("\u{feff}{}", version_1.replace('\n', "\r\n"))] {
        project.write("base.tsv", text);
        let run = project.run(&["analyze", "--baseline", "base.tsv", "--format", "json"]).exits(1);
        assert_eq!(run.json()["regressions"][0]["figure"], "registers");
    }
    project.run(&["analyze", "--save-baseline", "base.tsv", "-t", "gfx900"]).exits(0).says("Wrote 3 rows");
    assert!(project.read("base.tsv").starts_with(version_1));

    project.write("base.tsv", version_1.replace("\t1\t-", "\tone\t-"));
    project.run(&["analyze", "--baseline", "base.tsv"]).exits(2).says("`one` in line 3");
    project.write("base.tsv", version_1.replace("baseline 1", "baseline 2"));
    project.run(&["analyze", "--baseline", "base.tsv"]).exits(2).says("a later kernelfan");
    project.run(&["analyze", "--save-baseline", "k.cl"]).exits(2);
    assert_eq!(project.read("k.cl"), SOURCE);
}

#[test]
fn a_baseline_is_read_whole_however_it_was_saved() {
    let project = Project::with_kernel(crate::support::project::PLAIN, "targets = [\"gfx900\", \"gfx1030\"]");
    project.run(&["analyze", "--save-baseline", "base.tsv"]).exits(0);
    let load = |script: &str| {
        project.shell(&format!("({script}) <base.tsv >edited.tsv"));
        kernelfan::Baseline::load(project.path("edited.tsv")).map_err(|error| error.to_string())
    };
    let saved = load("cat").unwrap();
    assert_eq!(saved.row_count(), 2);
    for script in [
        "sed 2d",
        r"printf '\357\273\277'; sed 's/$/\r/'; echo",
        r"awk -F'\t' -v OFS='\t' 'NR > 1 { a = $1; $1 = $3; $3 = a; a = $4; $4 = $9; $9 = a } 1'",
        "cat - base.tsv",
    ] {
        assert_eq!(load(script).as_ref(), Ok(&saved), "{script}");
    }
    assert!(load("sed s/spills/spoils/").unwrap_err().contains("line 2 lacks the column `spills`"));
    assert!(load("sed '$p' | sed '$s/$/0/'").unwrap_err().contains("line 5 has other figures for `k`"));
}
