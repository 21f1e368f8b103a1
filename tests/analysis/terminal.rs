//! What a terminal shows of templated code.

use crate::support::project::Project;

/// The lines that kernelfan prints on a terminal with so many columns, none of which is longer.
#[track_caller]
fn on_terminal(project: &Project, columns: usize, arguments: &str) -> String {
    let line = format!("stty cols {columns} rows 40; $KERNELFAN {arguments} --color never 2> errors");
    let text = project.shell(&format!("script -qec '{line}' /dev/null")).replace('\r', "");
    assert!(text.lines().all(|line| line.chars().count() <= columns), "{text}");
    text
}

#[test]
fn tables_fit_the_terminal_with_short_names_a_summary_and_a_legend() {
    let instances: String = (0..25)
        .map(|size| format!("template __global__ void ns::rope<float, {size}, true>(float *, int);\n"))
        .collect();
    let template = "namespace ns { template <class T, int N, bool B> __global__ void rope(T *v, int n) { v[n] = N; } }\n";
    let project = Project::new(&[("k.cu", &(template.to_owned() + &instances))]);
    project.build(&["k.cu", "-t", "8.0+PTX"]).says("for 1 device and PTX: 2 succeeded");
    let narrow = on_terminal(&project, 70, "analyze k.cu -t 8.0+PTX");
    assert!(narrow.starts_with("25 functions in 1 kernel, on 1 target. With spills: 0"), "{narrow}");
    assert!(narrow.contains("rope<…, 10, …>") && narrow.contains("first 20 of 25 rows"), "{narrow}");
    assert!(
        !narrow.contains("sgprs") && !narrow.contains("compute_80") && !narrow.contains("v/s/mem"),
        "{narrow}"
    );
    let wide = on_terminal(&project, 200, "analyze k.cu -t sm_80 --all");
    assert_eq!([wide.matches("rope<").count(), wide.matches("v/s/mem/sh/br").count()], [25, 2], "{wide}");
    project
        .run(&["analyze", "k.cu", "-t", "sm_80", "--format", "csv", "--function", "rope<…, 10, …>"])
        .says("ns::rope<float, 10, true>(float*, int)")
        .says_times("rope", 1);
    assert!(on_terminal(&project, 60, "targets rdna2").contains("gfx1030"));
}

#[test]
fn a_peak_in_a_routine_or_in_a_second_instance_has_its_line() {
    let source = "__global__ void divide(double *v, int n) {\n    v[0] = v[1] / v[n];\n    v[2] = 2;\n}\n\
        template <class T> __global__ void one(T *v) { *v *= 3; }\n\
        template __global__ void one<int>(int *);\ntemplate __global__ void one<float>(float *);\n";
    let project = Project::new(&[("k.cu", source)]);
    let listed = project.run(&["disasm", "k.cu", "-t", "sm_80", "--live", "--format", "json"]).json();
    let lines: Vec<_> =
        listed["functions"].as_array().unwrap().iter().map(|one| &one["peak-source"]["line"]).collect();
    assert_eq!(lines, [2, 5, 5]);
}

#[test]
fn own_arch_list_with_a_namespace_that_has_the_list_gets_a_hint() {
    let source = "#define JOIN(a, b, ...) CUB_SM_ ## a ## _ ## b\n#define NAME(...) JOIN(__VA_ARGS__, 0, 0)\n\
        namespace NAME(__CUDA_ARCH_LIST__) { __global__ void k() {} }\n";
    let manifest =
        "targets = 'sm_80 sm_90'\nown-arch-list = true\n[[kernel]]\nsource = 'k.cu'\nemit = 'object'";
    let project = Project::new(&[("k.cu", source), ("targets.toml", manifest)]);
    project.build(&[]).exits(1).says("set `own-arch-list = false`");
}
