//! What only Windows has.

use std::os::windows::fs::OpenOptionsExt;
use std::time::Duration;

use kernelfan_engine::os::shell_command;

use crate::everyday::{Running, wait_for_builds, watch};
use crate::project::{KERNEL, PLAIN, Project, wait_until};

#[test]
fn paths_may_have_a_drive_either_slash_any_case_spaces_and_any_length() {
    let project =
        Project::new(&[("Src/K.CL", &format!("#include <V.H>\n#include \"..\\Sub\\W.h\"\n{KERNEL}"))]);
    let deep = format!("../Far Away/{}", "a long name/".repeat(25));
    let absolute = project.beside(&deep[3..]).display().to_string().to_uppercase().replace('/', "\\");
    let manifest =
        format!("targets = ['gfx900']\ninclude = ['{absolute}']\n[[kernel]]\nsource = 'src\\*.cl'");
    project.write("targets.toml", manifest);
    project.write("sub/w.h", "#define W 1\n");
    project.write(&format!("{deep}v.h"), "#define VALUE W\n");
    project.assert_rebuilds("W.h changed", || project.write("sub/w.h", "#define W 2\n"));
    project.assert_rebuilds("V.H changed", || project.write(&format!("{deep}v.h"), "#define VALUE -W\n"));
    project.built().compiles(0);
    project.build(&[&project.path("SRC\\k.cl").display().to_string().to_lowercase()]).exits(0).compiles(0);

    let (before, _watch) = (project.outputs(), watch(&project, &[]));
    wait_for_builds(&project, 1);
    project.write("sub/w.h", "#define W 3\n");
    wait_for_builds(&project, 2);
    assert!(project.outputs() != before);
}

#[test]
fn a_name_that_windows_forbids_is_refused() {
    for (name, flaw) in [("aux", "device"), ("a:b", "forbids"), ("why?", "forbids")] {
        let manifest = format!("targets = ['gfx900']\n[[kernel]]\nsource = 'k.cl'\nname = '{name}'");
        Project::new(&[("targets.toml", &manifest), ("k.cl", PLAIN)]).run(&["build"]).exits(2).says(flaw);
    }
}

#[test]
fn a_rename_waits_for_a_reader_to_close_the_file() {
    const SHARES_ONLY_READING: u32 = 1;
    let project = Project::new(&[("old", "old"), ("new", "new")]);
    let reader = std::fs::File::options()
        .read(true)
        .share_mode(SHARES_ONLY_READING)
        .open(project.path("old"))
        .unwrap();
    assert!(std::fs::rename(project.path("new"), project.path("old")).is_err());
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(100));
        drop(reader);
    });
    kernelfan_engine::os::replace_file(&project.path("old"), b"newer").unwrap();
    assert_eq!(project.read("old"), "newer");
}

#[test]
fn no_compiler_outlives_a_time_limit_or_a_kill() {
    let endless =
        (0..40).map(|n| format!("#define A{} A{n} A{n}\n", n + 1)).collect::<String>() + "#define A0\nA40\n";
    let project = Project::with_kernel(&endless, "timeout = '20s'");
    let compilers = || {
        let mut list = shell_command(
            "wmic process get commandline || powershell -c \"(gcim Win32_Process).CommandLine\"",
        );
        let text = String::from_utf8_lossy(&list.output().unwrap().stdout).replace('\0', "");
        text.lines().filter(|line| line.contains("OUTLIVING")).filter(|line| line.contains("-cc1")).count()
    };
    let build = Running(project.spawn(&["build", "-D", "OUTLIVING"]));
    wait_until("a compiler runs", || compilers() > 0);
    drop(build);
    wait_until("it is gone", || compilers() == 0);

    project.edit("targets.toml", "20s", "2s");
    project.build(&["-D", "OUTLIVING"]).exits(1).says("timed out");
    assert_eq!(compilers(), 0);
}
