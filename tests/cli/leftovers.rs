//! However kernelfan ends, and however tight its limits are, it leaves nothing behind and says what is wrong.

use crate::support::project::{PLAIN, Project, is_running, signal, wait_until};

#[test]
fn no_compiler_or_scratch_folder_outlives_a_kill() {
    let mut project = Project::with_kernel(PLAIN, "");
    project.script_compiler("sleep 600 & echo $! >> $HERE/pids; echo $$ >> $HERE/pids; wait");
    let mut child = project.spawn(&["build"]);
    wait_until("the compiler runs", || project.notes("pids").len() == 2);
    let scratch_folders = || project.beside("tmp").read_dir().unwrap().count();
    assert_eq!(scratch_folders(), 1);
    signal(&child, libc::SIGKILL);
    child.wait().unwrap();
    wait_until("all is gone", || {
        scratch_folders() == 0 && !project.notes("pids").iter().any(|pid| is_running(pid))
    });
}

#[test]
fn few_file_descriptors_slow_a_build_down_or_are_named_as_the_cause() {
    let project = Project::with_kernel(PLAIN, "targets = ['gcn3', 'gfx900', 'gfx906']");
    let limited = |limit: u32| project.shell(&format!("ulimit -n {limit}; $KERNELFAN build -j16 || true"));
    for limit in [8, 16, 31] {
        assert!(limited(limit).contains(&format!("may open only {limit} files")), "{}", limited(limit));
    }
    let said = limited(32);
    assert!(said.contains(" 0 failed"), "{said}");
}

#[test]
fn the_debug_log_shows_jobs_keys_and_their_inputs() {
    let mut project = Project::with_kernel(&format!("#include \"v.h\"\n{PLAIN}"), "");
    project.write("v.h", "");
    project.set_variable("KERNELFAN_LOG", "1");
    project
        .built()
        .says("job `front-end` starts here")
        .says("is the compile of [\"k.cl\"]")
        .says("\n    v.h: af1349b9")
        .says("\n    <clang>/");
    project.set_variable("KERNELFAN_LOG", "build.log");
    project.shell("rm -r target");
    project.built().says_times("hit in", 0);
    assert!(project.read("build.log").contains("hit in Cache"));
}
