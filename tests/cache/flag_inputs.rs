//! Whatever file a flag leads to, the next build gives a clean build's bytes.

use crate::support::cases;
use crate::support::project::{KERNEL, PLAIN, Project};
use crate::toolchains::vendors::{BACKENDS, on_backend, storing};

const CALLER: &str = "int helper(void);\nkernel void k(global int *out) { *out = helper(); }\n";

/// Compiles a `helper` that returns `value`, for gfx900.
fn helper(project: &Project, value: u32, rest: &str) {
    project.write("helper.txt", format!("int helper(void) {{ return {value}; }}"));
    project.shell(&format!(
        "clang-19 -x cl --target=amdgcn-amd-amdhsa -mcpu=gfx900 -nogpulib -O3 -c helper.txt {rest}"
    ));
}

#[test]
fn a_file_that_is_missing_at_first_or_has_no_dot_is_seen() {
    for name in ["h.bc", "plain"] {
        let project =
            Project::with_kernel(CALLER, &format!("flags = '-Xclang -mlink-builtin-bitcode -Xclang {name}'"));
        project.assert_rebuilds(name, || helper(&project, 1, &format!("-emit-llvm -o {name}")));
        project.assert_rebuilds(name, || helper(&project, 2, &format!("-emit-llvm -o {name}")));
        project.built().compiles(0);
    }
}

#[test]
fn each_file_of_a_list_of_response_files_is_seen() {
    let project = on_backend(BACKENDS[6], &storing("k.cu", "VALUE"), "flags = ['-optf', 'first,second']");
    project.write("first", "-DOTHER\r\n");
    project.write("second", "-DVALUE=1");
    project.assert_rebuilds("second changed", || project.write("second", "-DVALUE=2"));
}

#[test]
fn a_library_is_seen_where_it_was_found_and_where_it_was_not() {
    let project = Project::with_kernel(CALLER, "flags = ['-Lfirst', '-L', 'last', '-Wl,-lh']");
    let library = |value, path| {
        helper(&project, value, &format!("-o h.o; mkdir -p first last; llvm-ar-19 rcs {path} h.o"))
    };
    library(1, "last/libh.a");
    project.assert_rebuilds("last/libh.a changed", || library(2, "last/libh.a"));
    project.assert_rebuilds("first/libh.a appeared", || library(3, "first/libh.a"));
    // Only the linker knows what a script leads to.
    project
        .assert_rebuilds("first/libh.so appeared", || project.write("first/libh.so", "INPUT(last/libh.a)"));
    project.assert_rebuilds("last/libh.a changed", || library(4, "last/libh.a"));
    project.built().compiles(0);
    // What a script names is searched for in its turn.
    project.write("first/libh.so", "GROUP ( AS_NEEDED ( -lother ) )");
    library(5, "last/libother.a");
    project.assert_rebuilds("first/libother.a appeared", || library(6, "first/libother.a"));
}

#[test]
fn a_host_library_that_shadows_another_is_seen() {
    for backend in cases(&[1], [BACKENDS[7], BACKENDS[8]]) {
        let project = on_backend(
            backend,
            &format!("int helper(void);\n{}", storing("k.c", "1").replace("return out", "return helper()")),
            "flags = '-Lfirst -Llast -lh'",
        );
        for (value, folder) in [(1, "last"), (2, "first")] {
            project.shell(&format!("mkdir -p first last; echo 'int helper(void) {{ return {value}; }}' | gcc -c -x c - -o h.o; ar rcs {folder}/libh.a h.o"));
            project.built().compiles(1);
        }
    }
}

#[test]
fn the_user_s_own_depfile_flags_hide_no_header() {
    for flags in ["-MMD -MP -MF own.d", "-Wp,-MMD,own.d", "@depfile.rsp"] {
        let project = Project::with_kernel(
            &format!("#include <v.h>\n{KERNEL}"),
            &format!("flags = '{flags} -isystem sys'"),
        );
        project.write("depfile.rsp", "-MMD");
        project.write("sys/v.h", "#define VALUE 1");
        project.assert_rebuilds("sys/v.h changed", || project.write("sys/v.h", "#define VALUE 2"));
    }
}

#[test]
fn what_a_flag_reads_unseen_is_not_cached() {
    let project = Project::with_kernel(CALLER, "flags = '-L. -lh'");
    helper(&project, 1, "-o h.o; llvm-ar-19 rcs --thin libh.a h.o");
    project.built();
    assert!(project.built().compiles(1).column("reason")[0].contains("thin archive"));
    let project = Project::with_kernel(PLAIN, "flags = '-ivfsoverlay overlay.yaml'");
    project.write("overlay.yaml", "{ 'version': 0, 'roots': [] }");
    project.built();
    assert!(project.built().compiles(1).column("reason")[0].contains("-ivfsoverlay"));
}

#[test]
fn a_pipe_among_the_flags_is_refused() {
    for flags in ["@pipe", "-include pipe", "@outer"] {
        let project = Project::with_kernel(PLAIN, &format!("flags = '{flags}'"));
        project.shell("mkfifo pipe; echo @pipe > outer");
        project.build(&[]).exits(1).says("pipe, which is a pipe or a device");
    }
}

#[test]
fn several_options_in_one_string_all_reach_the_compiler() {
    for backend in [BACKENDS[0], BACKENDS[3], BACKENDS[6]] {
        on_backend(backend, &storing(backend.0, "ONE + TWO"), "flags = '-DONE=1 -D TWO=2'").built();
    }
}
