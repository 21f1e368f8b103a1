//! What reaches standard output and standard error, and what happens when it cannot.

use std::fs::File;

use crate::support::project::{PLAIN, Project, Run};

#[test]
fn every_command_fails_on_a_full_disk_and_is_quiet_on_a_closed_pipe() {
    let project = Project::with_kernel(PLAIN, "");
    let calls = "build,build --format=json,analyze --format=csv,analyze,disasm k,package -o p,verify p,explain,\
        targets gfx900,devices --format=json,cache stats,clean,man,completions bash,--help,--version";
    for call in calls.split(',').chain(["watch"]) {
        let mut command = project.command(&call.split(' ').collect::<Vec<_>>());
        let full = File::options().write(true).open("/dev/full").unwrap();
        Run::from(command.stdout(full).output().unwrap()).exits(2).says("cannot write to standard output");
        if call != "watch" {
            let (_, closed) = std::io::pipe().unwrap();
            assert_eq!(Run::from(command.stdout(closed).output().unwrap()).exits(0).text, "", "{call}");
        }
    }
}

/// The lines in which GitHub's runner would look for a command, other than our own annotations.
fn commands(text: &str) -> Vec<&str> {
    let is_own = |line: &str| line.starts_with("::warning file=") || line.starts_with("::error file=");
    let is_command = |line: &&str| line.trim_start().starts_with("::") || line.contains("##[");
    text.split(['\n', '\r']).filter(|line| !is_own(line)).filter(is_command).collect()
}

#[test]
fn users_text_is_no_command_to_github() {
    let source = "#pragma message(\"a\\n::add-mask::b\\r ::error::c ##[error]d\")\n";
    let mut project = Project::new(&[
        ("targets.toml", "targets = ['gfx900']\n[[kernel]]\nsource = '*.cl'\nname = 'k'"),
        ("::notice::##[group].cl", &format!("{source}{PLAIN}")),
    ]);
    assert_ne!(commands(&project.built().text), [""; 0]);
    let plain = project.build(&["--format=json"]).json();
    project.set_variable("GITHUB_ACTIONS", "true");
    for call in [
        &["build", "-v"][..],
        &["build", "--color=always"],
        &["build", "--format=json"],
        &["build", "--junit=/dev/stdout", "--report=/dev/stderr"],
        &["explain"],
        &["disasm", "k", "--source"],
        &["build", "-t", "a\n::error::b"],
        &["##[error]"],
    ] {
        assert_eq!(commands(&project.run(call).text), [""; 0], "{call:?}");
    }
    project.built().says("| ::notice::## [group].cl:1:").says_times("::warning file=", 1);
    assert_eq!(project.build(&["--format=json"]).json()["units"], plain["units"]);
}
