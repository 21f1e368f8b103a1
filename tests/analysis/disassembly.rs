//! `kernelfan disasm`.

use crate::support::project::Project;

const SOURCE: &str = "kernel void one(global int *out) {\n    *out = 0x11111111;\n}\n\
                      kernel void two(global int *out) {\n    *out = 0x7f5a1717;\n}\n";

#[test]
fn one_function_of_each_vendor_is_listed() {
    let project = Project::with_kernel(SOURCE, "");
    for (target, instruction, other) in [
        ("Tahiti", "buffer_store_dword", "0x7f5a1717"),
        ("gfx1030", "global_store_dword", "0x7f5a1717"),
        ("sm_80", "STG.E", "0x7f5a1717"),
        ("compute_80", "st.global", "2136610583"),
        ("tgllp", "send", "<two>"),
        ("spirv64", "OpStore", "2136610583"),
    ] {
        let all = project.run(&["disasm", "k", "-t", target]).exits(0).stdout;
        assert!(all.contains(other), "{all}");
        let one = project.run(&["disasm", "k", "-t", target, "--function", "one"]).exits(0).says(instruction);
        one.says_times(other, 0).says_times("0x7f5a1717", 0);
    }
    project.run(&["disasm", "k", "--function", "three"]).exits(2).says("only one, two");
    project.run(&["disasm", "k", "-t", "gcn1"]).exits(2).says("name one target");
}

#[test]
fn source_lines_come_on_request_and_leave_the_outputs_alone() {
    let project = Project::with_kernel(SOURCE, "");
    for target in ["Tahiti", "gfx900", "sm_80"] {
        project
            .run(&["disasm", "k.cl", "-t", target, "--source"])
            .exits(0)
            .says("; k.cl:5  *out = 0x7f5a1717;");
    }
    assert!(project.outputs().is_empty());
}

#[test]
fn two_targets_give_a_diff() {
    let project = Project::with_kernel(SOURCE, "");
    let run = project.run(&["disasm", "k", "-t", "Fiji,gfx900"]).exits(0).says("--- Fiji\n+++ gfx900\n");
    run.says("\n-\tflat_store_dword").says("\n+\tglobal_store_dword").says("\n \ts_endpgm");
}

#[test]
fn the_padding_after_a_function_is_dropped() {
    let project = Project::with_kernel(SOURCE, "");
    project
        .run(&["disasm", "k", "-t", "gfx1030"])
        .exits(0)
        .says_times("s_endpgm", 2)
        .says_times("s_code_end", 0)
        .says_times("s_nop", 0);
    project.run(&["disasm", "k", "-t", "sm_80"]).exits(0).says_times("EXIT", 2).says_times("NOP", 0);
}

#[test]
fn the_intermediate_form_is_llvm_ir_or_ptx() {
    let project = Project::with_kernel(SOURCE, "");
    let run = project.run(&["disasm", "k", "--ir", "--function", "two"]).exits(0);
    run.says_times("define ", 1).says("store i32 2136610583");
    project.run(&["disasm", "k", "-t", "sm_80", "--ir"]).exits(0).says(".entry two(").says("st.global");
}

#[test]
fn two_variants_and_the_last_edit_give_a_diff() {
    let project = Project::new(&[
        (
            "targets.toml",
            "targets = 'gfx900'\n[[kernel]]\nsource = 'k.cl'\nname = 'k{VALUE}'\nvariants = { VALUE = [4369, 8738] }",
        ),
        ("k.cl", crate::support::project::KERNEL),
    ]);
    let has_changed = |arguments: &[&str], old: &str, new: &str| {
        let text = project.run(arguments).exits(0).stdout;
        let has =
            |sign: char, value: &str| text.lines().any(|line| line.starts_with(sign) && line.contains(value));
        assert!(has('-', old) && has('+', new), "{text}");
    };
    has_changed(&["disasm", "k4369", "k8738"], "0x1111", "0x2222");
    project.run(&["disasm", "k4369", "--last-edit"]).exits(2).says("no earlier code");
    project.built();
    project.edit("k.cl", "VALUE", "VALUE + 1");
    // It is the same whether or not the edit has been built, and a comment is no edit of the code.
    for _ in 0..3 {
        has_changed(&["disasm", "k4369", "--last-edit"], "0x1111", "0x1112");
        project.write("k.cl", project.read("k.cl") + "// A comment.\n");
        project.built();
    }
}
