//! The ways in which a build comes to call the launcher.

use super::calls::{contents, jobs_of, run_line, small, take_counts};
use crate::support::project::{BINARY, Project};

fn with_links() -> Project {
    let project = small();
    project.write("k.c", "int f(void) { return 1; }\n");
    project.shell("mkdir links");
    ["nvcc", "gcc", "g++", "c++", "hipcc-9"]
        .iter()
        .for_each(|name| project.link(&format!("links/{name}"), BINARY));
    project
}

#[test]
fn a_link_with_a_compilers_name_runs_the_next_such_program() {
    let project = with_links();
    project.shell("nvcc -c k.cu -o plain.o");
    let linked = |line: &str| format!("PATH=$PWD/links:$PATH; {line}");
    // nvcc finds the link to gcc too, and CMake would name it.
    for line in ["nvcc -c k.cu", "$KERNELFAN nvcc -c k.cu", "links/nvcc -ccbin $PWD/links/g++ -c k.cu"] {
        jobs_of(&project, &linked(line), []);
        assert_eq!(contents(&project, "k.o"), contents(&project, "plain.o"), "{line}");
    }
    project.shell(&linked("gcc -c k.c"));
    assert_eq!(take_counts(&project).iter().sum::<u64>(), 4);
    run_line(&project, &linked("hipcc-9 -c k.cu")).exits(127).says("PATH has no other program of that name");
    project.write("targets.toml", "targets = ['sm_80']\n[[kernel]]\nsource = 'k.cu'");
    project.shell(&linked("$KERNELFAN build"));
    assert_eq!(take_counts(&project), [0; 3]);
}

#[test]
fn any_program_may_follow_the_launcher() {
    let project = with_links();
    project.link("links/kernelfan", BINARY);
    project.shell("PATH=$PATH:$PWD/links; kernelfan kernelfan gcc -c k.c");
    assert_eq!(take_counts(&project), [0, 0, 1]);
    assert_eq!(run_line(&project, "$KERNELFAN env A=1 printenv A").exits(0).text, "1\n");
    run_line(&project, "$KERNELFAN sh -c 'exit 7'").exits(7);
    // A program of that name does not hide kernelfan's own command.
    project.link("links/doctor", "/bin/false");
    run_line(&project, "PATH=$PWD/links:$PATH $KERNELFAN doctor --help").exits(0).says("toolchains");
}

#[test]
fn meson_builds_through_the_launcher() {
    let project = with_links().with_real_headers();
    project.write(
        "meson.build",
        "project('k', 'c', 'cuda')\nstatic_library('k', 'k.c', 'k.cu', cuda_args: '-std=c++14')\n",
    );
    project
        .write("native.ini", format!("[binaries]\nc = ['{BINARY}', 'gcc']\ncuda = ['{BINARY}', 'nvcc']\n"));
    project.shell("LIBRARY_PATH=$(dirname $(which nvcc))/../lib meson setup one --buildtype=release --native-file native.ini");
    project.run(&["cache", "stats", "--zero"]);
    project.shell("ninja -C one; ninja -C one clean; ninja -C one");
    assert_eq!(take_counts(&project), [2, 0, 2]);
    project.edit("k.cu", "VALUE", "2");
    project.shell("ninja -C one");
    assert_eq!(take_counts(&project).iter().sum::<u64>(), 1);
}

#[test]
fn the_cc_crate_builds_through_the_links() {
    let project = with_links();
    let mut build = cc::Build::new();
    let variables = project.program("sh");
    for (name, value) in variables.get_envs() {
        build.env(name, value.unwrap());
    }
    build.env("PATH", project.shell("printf %s $PWD/links:$PATH")).cuda(true).cudart("none");
    let machine = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    build
        .target(&machine)
        .host(&machine)
        .opt_level(2)
        .debug(false)
        .cargo_metadata(false)
        .include(&project.root);
    for _ in 0..2 {
        let objects = build
            .clone()
            .out_dir(project.beside("tmp"))
            .file(project.path("k.cu"))
            .try_compile_intermediates()
            .unwrap();
        assert!(contents(&project, objects[0].to_str().unwrap()).contains(".nv_fatbin"));
    }
    let counts = project.run(&["cache", "stats", "--format=json"]).json()["launcher"].take();
    assert!(counts["hits"] == 1 && counts["misses"] == 1, "{counts}");
}
