//! What only Windows has.

use std::collections::BTreeSet;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::time::Duration;

use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32NextW, TH32CS_SNAPPROCESS,
};

use crate::everyday::{Running, wait_for_builds, watch};
use crate::support::project::{KERNEL, PLAIN, Project, Run, wait_until};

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

/// The number of each process, and that of its parent.
fn processes() -> BTreeSet<(u32, u32)> {
    let mut entry = PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    let mut all = BTreeSet::new();
    // SAFETY: nothing else owns the handle, and `entry` says its size.
    unsafe {
        let snapshot = OwnedHandle::from_raw_handle(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
        while Process32NextW(snapshot.as_raw_handle(), &mut entry) != 0 {
            all.insert((entry.th32ProcessID, entry.th32ParentProcessID));
        }
    }
    all
}

fn descendants(root: u32, all: &BTreeSet<(u32, u32)>) -> BTreeSet<(u32, u32)> {
    let children = all.iter().filter(|(_, parent)| *parent == root);
    children.flat_map(|child| descendants(child.0, all).into_iter().chain([*child])).collect()
}

#[test]
fn no_compiler_outlives_a_time_limit_or_a_kill() {
    let endless =
        (0..40).map(|n| format!("#define A{} A{n} A{n}\n", n + 1)).collect::<String>() + "#define A0\nA40\n";
    let project = Project::with_kernel(&endless, "timeout = '10s'");
    let start = || {
        let (build, mut compilers) = (project.spawn(&["build"]), BTreeSet::new());
        wait_until("a compiler has run for longer than any probe", || {
            compilers = descendants(build.id(), &processes());
            std::thread::sleep(Duration::from_secs(3));
            !compilers.is_empty() && compilers.is_subset(&processes())
        });
        (build, compilers)
    };
    let (build, compilers) = start();
    drop(Running(build));
    wait_until("it is gone", || compilers.is_disjoint(&processes()));

    let (build, compilers) = start();
    Run::from(build.wait_with_output().unwrap()).exits(1).says("timed out");
    assert!(compilers.is_disjoint(&processes()));
}
