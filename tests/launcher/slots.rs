//! Launchers that know nothing of each other keep to one limit on compilers, and one that dies holds nothing.

use std::fs;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use super::calls::logged;
use crate::support::project::{Project, signal, wait_until};

const ARCHS: &str = "-gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_80,code=sm_80";

/// `slow.cu` waits in its preprocessor, for ever, to open a pipe.
fn project() -> Project {
    let project = logged(&[("slow.cu", "#include \"pipe.h\"\n")]);
    (0..3).for_each(|number| {
        project.write(&format!("k{number}.cu"), format!("__global__ void k(int *v) {{ *v = {number}; }}"))
    });
    project.shell("mkfifo pipe.h");
    project
}

fn launcher(project: &Project, source: &str, variables: &[(&str, &str)]) -> Command {
    let mut command = project.command(
        &[&["nvcc", "-std=c++14", "-c", source], &ARCHS.split(' ').collect::<Vec<_>>()[..]].concat(),
    );
    command.envs(variables.iter().copied()).stderr(Stdio::null());
    command
}

/// Whether at least `count` preprocessors have been started.
fn has_started(project: &Project, count: usize) -> bool {
    project.notes("log").concat().matches("job `preprocess` starts").count() >= count
}

/// The most runs of cicc that the launchers of these sources had at once.
fn most_at_once(variables: &[(&str, &str)], sources: usize) -> usize {
    let project = project();
    let spawn = |number| launcher(&project, &format!("k{number}.cu"), variables).spawn().unwrap();
    let (mut children, mut most): (Vec<Child>, _) = ((0..sources).map(spawn).collect(), 0);
    let scratch = project.beside("tmp").display().to_string();
    wait_until("the launchers end", || {
        let lines = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|process| fs::read_to_string(process.path().join("cmdline")).ok());
        most = most.max(lines.filter(|line| line.contains("/cicc\0") && line.contains(&scratch)).count());
        children
            .iter_mut()
            .all(|child| child.try_wait().unwrap().inspect(|status| assert!(status.success())).is_some())
    });
    most
}

#[test]
fn launchers_share_the_slots_and_the_memory_and_a_lone_one_gets_them_all() {
    assert_eq!(most_at_once(&[("KERNELFAN_JOBS", "2")], 3), 2);
    assert_eq!(most_at_once(&[("KERNELFAN_JOBS", "9"), ("KERNELFAN_MEMORY", "1MB")], 2), 1);
    assert_eq!(most_at_once(&[("KERNELFAN_JOBS", "9")], 1), 2);
}

#[test]
fn a_launcher_that_is_killed_or_suspended_keeps_no_other_waiting() {
    for sent in [libc::SIGKILL, libc::SIGSTOP] {
        let (project, one) = (project(), [("KERNELFAN_JOBS", "1")]);
        let mut slow = launcher(&project, "slow.cu", &one).spawn().unwrap();
        wait_until("the slow launcher has the slot", || has_started(&project, 1));
        let mut waiting =
            project.command(&["nvcc", "-ptx", "k0.cu", "-o", "k0.ptx"]).envs(one).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(500));
        assert!(waiting.try_wait().unwrap().is_none() && !has_started(&project, 2));
        signal(&slow, sent);
        wait_until("the other launcher ends", || waiting.try_wait().unwrap().is_some());
        assert!(project.path("k0.ptx").exists());
        slow.kill().and_then(|()| slow.wait()).unwrap();
        wait_until("no scratch folder is left", || fs::read_dir(project.beside("tmp")).unwrap().count() == 0);
    }
}

#[test]
fn a_first_launcher_that_is_suspended_while_it_examines_the_compiler_is_passed_over() {
    let project = project();
    let mut first = launcher(&project, "slow.cu", &[]).spawn().unwrap();
    wait_until("it asks the compiler", || project.notes("log").concat().contains("job `probe` starts"));
    signal(&first, libc::SIGSTOP);
    let mut second = project.command(&["nvcc", "-ptx", "k0.cu", "-o", "k0.ptx"]).spawn().unwrap();
    wait_until("the second launcher ends", || second.try_wait().unwrap().is_some());
    assert!(project.path("k0.ptx").exists());
    first.kill().and_then(|()| first.wait()).unwrap();
}

#[test]
fn a_jobserver_gives_the_slots_and_gets_them_back_from_a_killed_launcher() {
    use std::os::unix::fs::OpenOptionsExt;
    let project = project();
    project.shell("mkfifo ../tokens");
    let path = project.beside("tokens");
    let mut tokens =
        fs::File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap();
    tokens.write_all(b"+").unwrap();
    let flags = format!("-j2 --jobserver-auth=fifo:{}", path.display());
    let mut slow = launcher(&project, "slow.cu", &[("MAKEFLAGS", &flags)]).spawn().unwrap();
    wait_until("it runs two of its three preprocessors", || has_started(&project, 2));
    assert!(tokens.read(&mut [0; 9]).is_err() && !has_started(&project, 3));
    slow.kill().and_then(|()| slow.wait()).unwrap();
    wait_until("the token is back", || tokens.read(&mut [0; 9]).is_ok_and(|count| count == 1));
}

#[test]
fn a_hit_reads_no_tool_while_another_launcher_has_the_index() {
    let project = project();
    assert!(launcher(&project, "k0.cu", &[]).status().unwrap().success());
    let opened = project.shell(&format!(
        "mkdir -p ../cache/kernelfan-v1/index
         flock ../cache/kernelfan-v1/index/lock strace -f -e trace=openat $KERNELFAN nvcc -c k0.cu {ARCHS} 2>&1"
    ));
    assert!(opened.contains("/records/") && !opened.contains("/cicc\""), "{opened}");
}
