//! `disasm --live` and `--cfg`, and what `analyze` adds for a tuner.

#[path = "../../xtask/src/liveness/oracle.rs"]
mod oracle;

use serde_json::Value;

use crate::support::project::{BINARY, Project};
use crate::support::tools::repository;

/// Line 4 loads 60 values, which all stay alive through the loop of line 6.
pub(crate) fn heavy(start: &str, thread: &str) -> String {
    format!(
        "{start} float *p, int n) {{
    float a[60], s = 0; p += {thread};
#pragma unroll
    for (int i = 0; i < 60; i++) a[i] = p[i * n];
#pragma unroll 1
    for (int round = 0; round < n; round++)
#pragma unroll
        for (int i = 0; i < 60; i++) s = s * a[i] + 1;
    *p = s;
}}
"
    )
}

pub(crate) fn heavy_project() -> Project {
    Project::new(&[
        (
            "targets.toml",
            "[[kernel]]\nsource = 'amd.cl'\ntargets = 'gfx900'\n[[kernel]]\nsource = 'nvidia.cu'\ntargets = 'sm_80'",
        ),
        ("amd.cl", &heavy("kernel void heavy(global", "get_global_id(0)")),
        ("nvidia.cu", &heavy("extern \"C\" __global__ void heavy(", "threadIdx.x")),
    ])
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn the_peak_leads_to_the_line_whose_values_fill_the_registers() {
    let project = heavy_project();
    for (kernel, file) in [("amd", "amd.cl"), ("nvidia", "nvidia.cu")] {
        let figures = &project.run(&["analyze", "-k", kernel, "--format=json"]).json()["functions"][0];
        let listed = project.run(&["disasm", kernel, "--live", "--format=json"]).exits(0).json();
        let function = &listed["functions"][0];
        assert_eq!(function["name"], "heavy");
        assert!((61..=number(&figures["registers"])).contains(&number(&function["peak-live"])), "{listed}");
        assert_eq!(function["holders"][0]["source"]["line"], 4, "{}", function["holders"]);
        let in_loop = function["blocks"].as_array().unwrap().iter().filter(|block| block["loop-depth"] == 1);
        assert!(in_loop.map(|block| number(&block["peak-live"])).max() > Some(60), "{}", function["blocks"]);
        // Sixty loads and a store. Arguments come from memory that counts as the scalar unit's, or as an operand.
        assert!((61..=68).contains(&number(&figures["mix"]["memory"])), "{figures}");
        assert_eq!(figures["mix"], function["mix"]);

        project.run(&["disasm", kernel, "--live"]).says("<- peak").says(&format!("{file}:4  for (int i"));
        project.run(&["disasm", kernel, "--cfg", "flow.svg"]).exits(0);
        assert_eq!(project.shell("xmllint --noout flow.svg"), "");
        assert_eq!(
            project.read("flow.svg").matches("data-start").count(),
            function["blocks"].as_array().unwrap().len()
        );
    }
    project.run(&["disasm", "amd", "--cfg", "flow.dot"]).exits(0);
    assert!(project.read("flow.dot").contains("->"));
    project.run(&["disasm", "amd", "--cfg", "amd.cl"]).exits(2).says("amd.cl");
    project.run(&["disasm", "amd.cl", "-t", "spirv64", "--live"]).exits(2);
}

#[test]
fn a_function_with_all_255_registers_is_followed() {
    let project = heavy_project();
    project.edit("nvidia.cu", "60", "300");
    let figures = &project.run(&["analyze", "-k", "nvidia", "--format=json"]).json()["functions"][0];
    assert_eq!(figures["registers"], 255);
    let listed =
        &project.run(&["disasm", "nvidia", "--live", "--format=json"]).exits(0).json()["functions"][0];
    assert!((245..=253).contains(&number(&listed["peak-live"])), "{}", listed["peak-live"]);
    assert_eq!(listed["holders"][0]["source"]["line"], 4, "{}", listed["holders"]);
}

#[test]
fn live_registers_agree_with_llvms_own() {
    let read = |path: &str| std::fs::read_to_string(repository().join(path)).unwrap();
    let branching = heavy("kernel void branching(global", "get_global_id(0)")
        .replace("s = s * a[i] + 1;", "if (s < a[i]) p[i] = s = sin(s);");
    let source = read("kernels/gemm/gemm.cl") + &branching.replace("60", "6");
    let project = Project::with_kernel(
        &source,
        "targets = ['Tahiti', 'gfx906', 'gfx1030']\ndebug = true\ndefines = { MWG = 32, NWG = 32, KWG = 8, MDIM = 8, NDIM = 8 }",
    );
    let mut agreement = oracle::Agreement::default();
    for target in ["Tahiti", "gfx906", "gfx1030"] {
        agreement.add(&|program| project.program(program), BINARY, "k", target).unwrap();
    }
    let differing = agreement.more + agreement.fewer;
    assert!(
        agreement.equal > 60 && differing * 5 < agreement.equal && agreement.near * 2 >= differing,
        "{agreement:?}"
    );
    assert!(agreement.impossible.is_empty(), "{agreement:?}");
}

#[test]
fn so_many_registers_fewer_do_gain_a_wave_and_one_less_would_not() {
    let project = heavy_project();
    let figures = |flag: &str| {
        project.run(&["analyze", "-k", "nvidia", "--format=json", "-F", flag]).json()["functions"][0].clone()
    };
    let free = figures("-DA");
    let enough = number(&free["registers"]) - number(&free["fewer-registers"]);
    let occupancy = |registers: u64| number(&figures(&format!("-maxrregcount={registers}"))["occupancy"]);
    assert!(
        occupancy(enough) > number(&free["occupancy"]) && occupancy(enough + 1) == number(&free["occupancy"]),
        "{free}"
    );
}

#[test]
fn one_wave_is_worse_than_a_little_scratch() {
    let scratch = "kernel void scratch(global int *p) { volatile int a[3] = {0}; *p = a[*p]; }\n";
    let source = heavy("kernel void crowded(global", "get_global_id(0)").replace("60", "150") + scratch;
    let rows =
        Project::with_kernel(&source, "").run(&["analyze", "--format=json"]).json()["functions"].clone();
    assert!(
        rows[0]["occupancy"] == 1 && rows[0]["scratch"] == 0 && number(&rows[1]["scratch"]) > 0,
        "{rows}"
    );
}
