//! nvcc's host compiler, the variables that a toolchain is given, and objects for other machines.

use crate::graph::objects::{LAUNCHER, object};
use crate::support::cases;
use crate::support::project::{KERNEL, Project, strings};

/// Makes a program beside the project, and returns its path.
fn script(project: &Project, path: &str, body: &str) -> String {
    project.write("../script.text", format!("#!/bin/sh\n{body}\n"));
    project.shell(&format!("install -D ../script.text ../{path}"));
    project.beside(path).display().to_string()
}

fn put_first_on_path(project: &mut Project, folder: &str) {
    let path = format!("{}:{}", project.beside(folder).display(), project.shell("printf %s \"$PATH\""));
    project.set_variable("PATH", path);
}

fn chosen(project: &Project) -> String {
    let unit = &project.run(&["explain", "--format", "json"]).exits(0).json()["units"][0];
    let command =
        unit["command"].as_array().map(|_| strings(&unit["command"])).unwrap_or_else(|| panic!("{unit:#}"));
    assert_eq!(command.iter().filter(|word| word.starts_with("-ccbin")).count(), 1);
    command[command.iter().position(|word| *word == "-ccbin").unwrap() + 1].into()
}

#[test]
fn each_way_to_name_the_host_compiler_beats_the_one_before_and_serves_the_probes() {
    let mut project = object("k.cu", LAUNCHER, "sm_80", "");
    script(&project, "site/gcc", "exit 127");
    put_first_on_path(&mut project, "site");
    let paths = ["conda", "cmake", "nvcc", "table", "flag"]
        .map(|name| script(&project, &format!("{name}/gcc"), "exec /usr/bin/g++ \"$@\""));
    project.set_variable("NVCC_PREPEND_FLAGS", format!(" -ccbin={} -DLEAK", paths[0]));
    assert_eq!(chosen(&project), paths[0]);
    project.set_variable("CUDAHOSTCXX", &paths[1]);
    assert_eq!(chosen(&project), paths[1]);
    project.set_variable("NVCC_CCBIN", project.beside("nvcc"));
    assert_eq!(chosen(&project), paths[2]);
    project.write(
        "targets.toml",
        project.read("targets.toml") + &format!("#\n[toolchains.nvcc]\nhost-compiler = '{}'", paths[3]),
    );
    assert_eq!(chosen(&project), paths[3]);
    project.edit("targets.toml", "#", &format!("flags = ['--compiler-bindir', '{}']", paths[4]));
    assert_eq!(chosen(&project), paths[4]);
    project.built();
}

#[test]
fn ccache_s_link_is_passed_over_and_a_compiler_that_is_too_new_gets_a_hint() {
    let mut project = object("k.cu", LAUNCHER, "sm_80", "").with_real_headers();
    script(&project, "ccache", "exit 1");
    project.shell("mkdir ../links; ln -s ../ccache ../links/gcc");
    put_first_on_path(&mut project, "links");
    assert_eq!(chosen(&project), "/usr/bin/gcc");
    script(&project, "new/gcc", "exec /usr/bin/gcc -U__GNUC__ -D__GNUC__=99 \"$@\"");
    put_first_on_path(&mut project, "new");
    project
        .build(&[])
        .exits(1)
        .says("new/gcc is too new for this nvcc: gcc versions later than")
        .says("set NVCC_CCBIN=/usr/bin/g++");
    project.set_variable("NVCC_CCBIN", "absent++");
    project.build(&[]).exits(1).says("absent++ was not found").says("NVCC_CCBIN names it");
}

#[test]
fn env_passes_variables_on_and_keys_them() {
    let mut project = Project::with_kernel(KERNEL, "");
    let clang = script(&project, "site/clang", "exec clang-19 -DVALUE=${SITE_VALUE:?} \"$@\"");
    project.set_variable("KERNELFAN_CLANG", clang);
    project.set_variable("SITE_VALUE", "1111");
    project.build(&[]).exits(1).says("withholds the environment");
    project.write(
        "targets.toml",
        project.read("targets.toml")
            + "[toolchains.clang]\nenv = ['SITE_VALUE']\n[toolchains.nvcc]\nenv = 'OTHER'",
    );
    project.built();
    let before = project.outputs();
    project.set_variable("OTHER", "1");
    project.built().compiles(0);
    project.set_variable("SITE_VALUE", "2222");
    let run = project.built().compiles(1);
    assert!(run.column("reason")[0].contains("$SITE_VALUE") && !run.column("reason")[0].contains("2222"));
    assert!(project.outputs() != before && project.outputs() == project.clean_outputs());
}

#[test]
fn objects_for_another_machine_are_for_it_or_the_error_says_what_is_missing() {
    let cross = ["--host-target", "aarch64-unknown-linux-gnu"];
    for (file, target) in cases(&[0], [("k.cu", "sm_87"), ("k.hip", "gfx90a")]) {
        let mut project = object(file, LAUNCHER, target, "[[bundle]]\nformat = 'archive'\nname = 'k'");
        project.set_variable("NVCC_CCBIN", "/usr/bin/g++");
        let run = project.build(&cross).exits(0);
        assert!(project.shell("readelf -h target/kernels/libk.a").contains("AArch64"));
        assert!(project.shell("aarch64-linux-gnu-nm -s target/kernels/libk.a").contains("launch in k.o"));
        run.assert_first_command_reproduces(&project);
        project
            .build(&["--host-target", "riscv64gc-unknown-linux-gnu"])
            .exits(1)
            .says("apt-get install g++-riscv64-linux-gnu");
        project
            .build(&["--host-target", "aarch64-apple-darwin"])
            .exits(1)
            .says("host code cannot be built for `aarch64-apple-darwin`");
    }
    let project = object("k.cu", LAUNCHER, "sm_87", "[[bundle]]\nformat = 'shared'\nname = 'k'");
    project.build(&cross).exits(1).says("has no runtime library for aarch64-linux-gnu");
}
