//! A signal ends a command also after its build, and no temporary file stays.

use std::process::Child;

use crate::support::project::{PLAIN, Project, signal, wait_until};

#[track_caller]
fn assert_ends_cleanly(project: &Project, mut child: Child, number: i32) {
    signal(&child, number);
    wait_until("the command ends", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(project.shell("find . ../tmp -name '.kernelfan-*' -o -name '.tmp*'"), "");
}

#[test]
fn a_command_that_waits_to_write_its_file_ends() {
    let project = Project::with_kernel(PLAIN, "");
    project.shell("mkfifo pipe");
    for (call, number) in [
        (&["build", "--html=pipe"][..], libc::SIGINT),
        (&["analyze", "--save-baseline=pipe"], libc::SIGTERM),
        (&["disasm", "k", "--save-code=pipe"], libc::SIGHUP),
    ] {
        let child = project.spawn(&[call, &["--report=report.json"]].concat());
        wait_until("the build is over", || project.path("report.json").exists());
        assert_ends_cleanly(&project, child, number);
        project.shell("rm report.json");
    }
}

#[test]
fn a_package_that_is_half_written_goes_and_the_earlier_one_stays() {
    let project = Project::with_kernel(PLAIN, "");
    project.run(&["package", "-o", "p", "--report=report.json"]).exits(0);
    project.shell("cd target/kernels/gfx900; rm k.hsaco; mkfifo k.hsaco");
    let child = project.spawn(&["package", "-o", "p", "--from=report.json"]);
    wait_until("there is a draft", || project.shell("ls -A").contains(".kernelfan-"));
    assert_ends_cleanly(&project, child, libc::SIGINT);
    project.run(&["verify", "p"]).exits(0);
}

#[test]
fn a_disassembler_that_hangs_ends_with_the_command() {
    let mut project = Project::with_kernel(PLAIN, "");
    project.script_compiler("");
    project.shell(
        r"printf '#!/bin/sh\necho $$ >../pid\nexec sleep 600\n' >../llvm-objdump; chmod +x ../llvm-objdump",
    );
    let child = project.spawn(&["disasm", "k"]);
    wait_until("the disassembler runs", || !project.notes("pid").is_empty());
    assert_ends_cleanly(&project, child, libc::SIGTERM);
    wait_until("the disassembler is gone", || !crate::support::project::is_running(&project.notes("pid")[0]));
}
