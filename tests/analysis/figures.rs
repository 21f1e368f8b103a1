//! Each function's figures equal those that the vendor's own tools give.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::cases;
use crate::support::project::{Project, strings};
use crate::support::tools::{newer_libraries, output_of};
use crate::toolchains::vendors::cuobjdump;

fn stress(file: &str, text: &str, settings: &str) -> Project {
    Project::new(&[("targets.toml", &format!("{settings}\n[[kernel]]\nsource = \"{file}\"")), (file, text)])
}

/// Each function's remarks, by their labels.
fn remarks(project: &Project, unit: &Value) -> BTreeMap<String, BTreeMap<String, String>> {
    let words = strings(&unit["command"]);
    let log =
        output_of(project.program(words[0]).args(&words[1..]).arg("-Rpass-analysis=kernel-resource-usage"));
    let (mut all, mut function) = (BTreeMap::<_, BTreeMap<_, _>>::new(), String::new());
    for remark in log.lines().filter_map(|line| line.split_once("remark: ")?.1.split(" [-R").next()) {
        match remark.trim().split_once(": ").unwrap() {
            ("Function Name", name) => function = name.into(),
            (label, value) => drop(
                all.entry(function.clone()).or_default().insert(label.replace("Total", ""), value.into()),
            ),
        }
    }
    all
}

#[test]
fn amd_figures_are_the_compilers_on_every_generation_in_both_wavefront_sizes() {
    let (old, new) = ("gfx600,gfx700,gfx803,gfx900,gfx908,gfx90a,gfx942", "gfx1010,gfx1030,gfx1100,gfx1201");
    for (clang, targets, flags) in cases(
        &[1, 2],
        [
            ("clang-22", &*format!("{old},{new}"), ""),
            ("clang-22", new, "\"-mwavefrontsize64\""),
            ("clang-19", &format!("gfx600,gfx700,gfx803,gfx900,{new}"), ""),
            ("clang-19", new, "\"-mwavefrontsize64\""),
        ],
    ) {
        let toolchain =
            format!("toolchains.clang = {{ path = \"{clang}\", device-libs = \"{}\" }}", newer_libraries());
        let project =
            stress("k.cl", include_str!("../fixtures/stress.cl"), &format!("flags = [{flags}]\n{toolchain}"));
        for unit in project.build(&["-t", targets]).exits(0).units() {
            let (theirs, functions) = (remarks(&project, unit), unit["functions"].as_array().unwrap());
            assert!(functions.iter().any(|function| function["spills"].as_u64() > Some(0)));
            for function in functions {
                for (key, label) in [
                    ("registers", "VGPRs"),
                    ("sgprs", "SGPRs"),
                    ("vgpr-spills", "VGPRs Spill"),
                    ("sgpr-spills", "SGPRs Spill"),
                    ("scratch", "ScratchSize [bytes/lane]"),
                    ("shared", "LDS Size [bytes/block]"),
                    ("occupancy", "Occupancy [waves/SIMD]"),
                ] {
                    let name = function["name"].as_str().unwrap();
                    assert_eq!(
                        function[key].to_string(),
                        theirs[name][label],
                        "{key} of {name}, {clang} {} {flags}",
                        unit["arch"]
                    );
                }
                let is_narrow = flags.is_empty() && new.contains(unit["arch"].as_str().unwrap());
                assert_eq!(function["wavefront-size"], if is_narrow { 32 } else { 64 });
            }
        }
    }
}

#[test]
fn nvidia_figures_are_cuobjdumps_and_names_are_demangled() {
    let project = stress(
        "k.cu",
        include_str!("../fixtures/stress.cu"),
        "targets = [\"sm_75\", \"sm_90a\", \"sm_120\"]",
    );
    for unit in project.built().says_times("ptxas info", 0).units() {
        let usage = cuobjdump(&["-res-usage"], &project.path(unit["output"].as_str().unwrap()));
        let functions = unit["functions"].as_array().unwrap();
        for function in functions {
            let theirs =
                usage.split_once(&format!("Function {}:", function["symbol"].as_str().unwrap())).unwrap().1;
            let ours = format!(
                "REG:{} STACK:{} SHARED:{} ",
                function["registers"], function["scratch"], function["shared"]
            );
            assert!(theirs.trim_start().starts_with(&ours), "{ours} against {theirs}");
            assert_eq!(function["spills"].as_u64() > Some(0), function["name"] == "spills(float*)");
            assert!(function["sgprs"].is_null());
        }
        let template =
            functions.iter().find(|function| function["name"] == "stress::many_registers<100>(float*)");
        assert_eq!(template.unwrap()["limited-by"], "registers");
    }
}

#[test]
fn analyze_puts_the_worst_first_in_every_format() {
    let project =
        stress("k.cl", include_str!("../fixtures/stress.cl"), "targets = [\"Fiji\", \"Baffin\", \"tgllp\"]");
    let rows =
        project.run(&["analyze", "--format", "json", "-t", "Fiji"]).exits(0).json()["functions"].clone();
    let names: Vec<_> = rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(names[..5], ["spills_vgprs", "private_array", "many_vgprs", "spills_sgprs", "much_shared"]);
    assert_eq!(names.last(), Some(&"light"));
    project.run(&["analyze"]).exits(0).says("Fiji, Baffin").says("tgllp");

    let csv = project.run(&["analyze", "--format", "csv"]).exits(0).stdout;
    let theirs = "DEVICE,SCRATCH_MEM,THREADS_PER_WORKGROUP,WAVEFRONT_SIZE,AVAILABLE_LDS_BYTES,USED_LDS_BYTES,AVAILABLE_SGPRs,USED_SGPRs,SGPR_SPILLS,AVAILABLE_VGPRs,USED_VGPRs,VGPR_SPILLS,CL_WORKGROUP_X_DIMENSION,CL_WORKGROUP_Y_DIMENSION,CL_WORKGROUP_Z_DIMENSION,ISA_SIZE";
    let ours = "kernel,function,occupancy,fewer-registers,fewer-sgprs,fewer-shared,vector,scalar,memory,shared-instructions,branch";
    assert_eq!(csv.lines().next().unwrap(), format!("{theirs},{ours}"));
    let row = csv.lines().find(|line| line.starts_with("Fiji") && line.contains("required_size")).unwrap();
    assert!(row.starts_with("Fiji,0,128,64,65536,0,") && row.contains(",0,16,4,2,"), "{row}");
}

#[test]
fn a_kernels_name_stays_text_in_csv_and_markdown() {
    let project = Project::with_kernel(crate::support::project::PLAIN, "");
    project.edit("targets.toml", "source", "name = \"=a|<b>,*c*\"\nsource");
    project.run(&["analyze", "--format", "csv"]).says(",\"'=a|<b>,*c*\",k,");
    project.run(&["analyze", "--format", "markdown"]).says(r"| =a\|&lt;b&gt;,\*c\* | k |");
}
