//! A change to any part of the toolchain or its configuration gives a clean build's bytes.

use crate::support::project::{KERNEL, PLAIN, Project};

/// Runs a private copy of clang and lld, whose files a test may change. Only LLVM's library is large.
pub(crate) fn with_own_clang(source: &str) -> Project {
    let project = Project::with_kernel(
        source,
        "[toolchains.clang]\npath = \"../llvm/bin/clang\"\ndevice-libs = \"../bitcode\"",
    )
    .cold();
    project.shell(
        "cd ..; mkdir -p llvm/bin llvm/lib; cp -r $TEST_BITCODE .; cd llvm
         for tool in clang ld.lld llvm-extract; do cp -L $TEST_LLVM19/bin/$tool bin; done; ln -s $TEST_LLVM19/lib/clang lib",
    );
    project
}

#[test]
fn each_part_of_the_toolchain_is_in_the_key() {
    let mut project = with_own_clang(PLAIN);
    project.set_variable("LD_LIBRARY_PATH", project.beside("llvm/lib"));
    project.built();
    project.shell("cp -L /usr/lib/*/libLLVM.so.19.1 ../llvm/lib");
    project.built().compiles(1);
    for part in [
        "llvm/bin/clang",
        "llvm/bin/ld.lld",
        "llvm/lib/libLLVM.so.19.1",
        "bitcode/ocml.bc",
        "bitcode/oclc_isa_version_900.bc",
    ] {
        project.shell(&format!(
            "cp -p ../{part} ../time; head -c4 /dev/zero >> ../{part}; touch -r ../time ../{part}"
        ));
        let run = project.built().compiles(1);
        assert!(run.column("reason")[0].ends_with(&format!("{part} changed")), "{:?}", run.column("reason"));
    }
    project.shell("head -c4 /dev/zero >> ../bitcode/oclc_isa_version_906.bc");
    project.built().compiles(0);
}

#[test]
fn a_config_file_beside_the_compiler_is_seen_when_it_appears_or_changes() {
    let project = with_own_clang(&format!("#ifndef VALUE\n#define VALUE 0\n#endif\n{KERNEL}"));
    project.write("../llvm/bin/more.cfg", "-DVALUE=1");
    project.assert_rebuilds("clang.cfg appeared", || project.write("../llvm/bin/clang.cfg", "@more.cfg"));
    project.assert_rebuilds("more.cfg changed", || project.write("../llvm/bin/more.cfg", "-DVALUE=2"));
}

#[test]
fn a_response_file_and_those_it_names_are_seen() {
    let project = Project::with_kernel(KERNEL, "flags = [\"@flags\"]").cold();
    project.write("flags", "@inner");
    project.write("inner", "-DVALUE=1");
    project.assert_rebuilds("inner changed", || project.write("inner", "-DVALUE=2"));
    project.assert_rebuilds("flags changed", || project.write("flags", "-DVALUE=3"));
}

#[test]
fn a_wrapper_script_and_the_one_it_calls_are_seen() {
    let project = Project::with_kernel(KERNEL, "[toolchains.clang]\npath = \"./outer\"").cold();
    project.shell(
        r#"printf '#!/bin/sh\nexec "$(dirname "$0")/inner" "$@"\n' > outer
           printf '#!/bin/sh\nexec clang-19 -DVALUE=1 "$@"\n' > inner; chmod +x outer inner"#,
    );
    project.assert_rebuilds("inner changed", || drop(project.shell("sed -i s/=1/=2/ inner")));
    project.assert_rebuilds("outer changed", || {
        drop(project.shell("sed -i 's/$/ -UVALUE -DVALUE=3/;1s/ .*//' outer"))
    });
}

#[test]
fn variables_that_steer_compilers_do_not_reach_them() {
    let source = "#if __has_include(<v.h>) || defined(STEERED)\n#error steered\n#endif\n";
    let manifest = "targets = [\"gfx900\", \"sm_80\"]\n[[kernel]]\nsource = [\"a.cl\", \"b.cu\"]\n";
    let mut project =
        Project::new(&[("a.cl", source), ("b.cu", source), ("inc/v.h", ""), ("targets.toml", manifest)])
            .cold();
    for name in ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
        project.set_variable(name, "inc");
    }
    for (name, value) in [
        ("CCC_OVERRIDE_OPTIONS", "+-DSTEERED"),
        ("NVCC_APPEND_FLAGS", "-DSTEERED"),
        ("NVCC_PREPEND_FLAGS", "-DSTEERED"),
    ] {
        project.set_variable(name, value);
    }
    project.built().says("3 succeeded");
}
