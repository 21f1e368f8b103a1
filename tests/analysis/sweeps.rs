//! Variants that are pruned, dropped and ranked, and the budgets and versions that a release needs.

use serde_json::{Value, json};

use crate::support::project::{PLAIN, Project};

/// Its shared memory grows with both keys, and `BAD` does not compile.
const TILED: &str = "kernel void k(global float *p) {
    local float tile[A * B * 256];
    tile[get_local_id(0)] = *p;
    barrier(CLK_LOCAL_MEM_FENCE);
    *p = tile[(int)p[1]] + (A == 3 ? BAD : 0);
}
#if A == 3
#error three
#endif
";

fn sweep(keys: &str) -> Project {
    let manifest = format!(
        "targets = ['gfx900', 'gfx1030']\ndefines = {{ BAD = 0 }}\n[[kernel]]\nsource = 'k.cl'\nvariants = {{ A = [1, 2, 3, 4], B = [2, 4, 8] }}\n{keys}"
    );
    Project::new(&[("targets.toml", &manifest), ("k.cl", TILED)])
}

#[test]
fn a_sweep_is_pruned_drops_its_failures_and_gives_each_targets_best() {
    let project =
        sweep("where = ['B / A <= 2', 'A * B < 32']\nbudget = { shared = 12000 }\ndrop-failed = true");
    let run = project.built().says("8 succeeded, 0 failed").says("8 dropped");
    let variants = |is_dropped: bool| {
        let units =
            run.units().iter().filter(|unit| unit["target"] == "gfx900" && unit["dropped"] == is_dropped);
        Vec::from_iter(units.map(|unit| format!("{}x{}", unit["variant"]["A"], unit["variant"]["B"])))
    };
    assert_eq!(variants(false), ["1x2", "2x2", "2x4", "4x2"]);
    assert_eq!(variants(true), ["3x2", "3x4", "3x8", "4x4"]);

    let best = project
        .run(&["analyze", "--where", "shared > 2048", "--sort", "-shared,A", "--top", "2", "--format=json"])
        .exits(0)
        .json();
    let best: Vec<_> = best["functions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["target"], row["variant"]]))
        .collect();
    let of = |target: &str| [json!([target, { "A": 2, "B": 4 }]), json!([target, { "A": 4, "B": 2 }])];
    assert_eq!(best, [of("gfx900"), of("gfx1030")].concat());
    let csv = project.run(&["analyze", "--sort", "shared", "--format=csv"]).stdout;
    assert!(
        csv.lines().next().unwrap().ends_with(",A,B") && csv.lines().nth(1).unwrap().ends_with(",1,2"),
        "{csv}"
    );
    project.run(&["analyze", "--sort", "sharde"]).exits(2).says("`sharde` is no figure");

    project.run(&["package", "-o", "dist", "--header"]).exits(0);
    let index: Value = serde_json::from_str(&project.read("dist/index.json")).unwrap();
    assert_eq!(index["units"].as_array().unwrap().len(), 8);
    assert!(
        index["units"][0]["variant"]["A"].is_u64()
            && project.read("dist/kernels.h").contains(r#"{"A", "4"}, {"B", "2"}"#)
    );

    // A mistake that all variants share is no choice among them.
    project.write("k.cl", "tpyo");
    project.build(&[]).exits(1).says("tpyo");
}

#[test]
fn a_wrong_condition_is_named_with_its_place() {
    for (condition, words) in [
        ("A <= C", "`C` is neither"),
        ("A <", "lacks a name"),
        ("A > 9", "no variant"),
        ("B / (A - 1)", "with A = 1"),
    ] {
        sweep(&format!("where = ['{condition}']")).build(&[]).exits(2).says(words).says("targets.toml:6");
    }
}

#[test]
fn budgets_limit_the_file_and_each_kind_of_spill() {
    let table = "constant int table[1 << 16] = {1, 2};\nkernel void k(global int *p) { *p = table[*p]; }\n";
    let project = Project::with_kernel(table, "budget = { code-size = 1000 }");
    project.built();
    project.edit("targets.toml", "code-size = 1000", "file-size = '100 KiB'");
    project.build(&[]).exits(1).says("file-size");

    let source = super::live_registers::heavy(
        "__attribute__((amdgpu_num_vgpr(32))) kernel void k(global",
        "get_global_id(0)",
    );
    let project = Project::with_kernel(&source, "budget = { sgpr-spills = 0 }");
    project.built();
    project.edit("targets.toml", "sgpr", "vgpr");
    project.build(&[]).exits(1).says("vgpr-spills is");
}

#[test]
fn the_report_and_the_index_have_the_versions_that_the_tools_read() {
    let project =
        Project::with_kernel(PLAIN, "targets = ['gfx900', 'compute_80', 'spirv64']\ncode-object-version = 4");
    let run = project.built();
    project.run(&["package", "-o", "dist"]).exits(0);
    let index: Value = serde_json::from_str(&project.read("dist/index.json")).unwrap();
    for units in [run.units(), index["units"].as_array().unwrap()] {
        let version =
            |arch: &str, key: &str| units.iter().find(|unit| unit["arch"] == arch).unwrap()[key].clone();
        assert_eq!(version("gfx900", "code-object-version"), 4);
        assert!(
            project.read("dist/compute_80/k.ptx").contains(&format!(
                "\n.version {}\n",
                version("compute_80", "ptx-version").as_str().unwrap()
            ))
        );
        assert!(
            project
                .shell("spirv-dis dist/spirv64/k.spv")
                .contains(&format!("Version: {}\n", version("spirv64", "spirv-version").as_str().unwrap()))
        );
    }
}
