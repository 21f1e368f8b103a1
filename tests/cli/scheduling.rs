//! Order, memory, jobservers, time limits and signals, with a script around the real compiler.

use crate::support::project::{PLAIN, Project, Run, is_running, signal, wait_until};

const FOUR_ARCHS: &str = "targets = [\"gfx900\", \"gfx902\", \"gfx904\", \"gfx906\"]";
/// Defines `await CONDITION`. It gives up after a while, so that a wrong schedule fails an assertion.
const AWAIT: &str = "await() { for try in $(seq 1500); do eval \"$1\" && break; sleep 0.02; done; }";
/// Notes its start and its end, and between them waits until as many have started as `meet` asks for.
const NOTE_OVERLAP: &str = "echo 1 >> $HERE/overlap
    await '[ $(grep -c ^1 $HERE/overlap) -ge $(cat $HERE/meeting) ]'
    real \"$@\"; echo -1 >> $HERE/overlap; exit";
const HANG: &str = "sleep 600 & echo $! >> $HERE/pids; echo $$ >> $HERE/pids; wait";

fn scripted(settings: &str, script: &str) -> Project {
    let mut project = Project::with_kernel(PLAIN, settings);
    project.script_compiler(&format!("{AWAIT}\n{script}"));
    project
}

/// Has the next compiles wait for each other until `count` of them run, however slow the machine is.
fn meet(project: &Project, count: i32) {
    project.write("../meeting", count.to_string());
}

/// The most compiles that ran at once since the last call.
pub(crate) fn take_most_at_once(project: &Project) -> i32 {
    let steps = project.notes("overlap");
    project.write("../overlap", "");
    let running = steps.iter().scan(0, |running, step| {
        *running += step.parse::<i32>().unwrap();
        Some(*running)
    });
    running.max().unwrap()
}

#[test]
fn the_longest_recorded_compile_goes_first() {
    let project = scripted(FOUR_ARCHS, "case \"$*\" in *gfx904*) sleep 2;; esac");
    project.built();
    project.take_compiles();
    project.shell("rm -r target; echo >> k.cl");
    project.build(&["-j1"]).exits(0);
    assert!(project.take_compiles()[0].contains("gfx904"));
}

#[test]
fn jobs_keep_within_the_slots_and_the_memory_budget() {
    let project = scripted(&format!("{FOUR_ARCHS}\njob-memory = \"4GB\""), NOTE_OVERLAP);
    for (arguments, most) in
        [(["-j3", "--memory=99GB"], 3), (["-j4", "--memory=9GB"], 2), (["-j4", "--memory=1GB"], 1)]
    {
        meet(&project, most);
        project.build(&[&arguments[..], &["--no-cache"]].concat()).exits(0);
        assert_eq!(take_most_at_once(&project), most, "{arguments:?}");
    }
}

#[test]
fn a_job_s_peak_memory_is_learned() {
    let project = scripted(
        FOUR_ARCHS,
        &NOTE_OVERLAP.replace("real ", "dd if=/dev/zero of=/dev/null bs=200M count=1 2>/dev/null; real "),
    );
    meet(&project, 2);
    project.build(&["-j4", "--memory=99GB"]).exits(0);
    assert!(take_most_at_once(&project) > 1);
    project.shell("rm -r target; echo >> k.cl");
    meet(&project, 1);
    project.build(&["-j4", "--memory=370MB"]).exits(0);
    assert_eq!(take_most_at_once(&project), 1);
}

#[test]
fn slots_come_from_make_s_jobserver_by_pipe_or_fifo() {
    let project = scripted(FOUR_ARCHS, NOTE_OVERLAP);
    project.write("Makefile", "all: a b\na b:\n\t+$(KERNELFAN) build --no-cache -j8 --out-dir $@.out\n");
    meet(&project, 3);
    project.shell("make -j3");
    assert_eq!(take_most_at_once(&project), 3);
    // No tokens is how a jobserver says -j1. Every token must come back.
    for tokens in ["", "x"] {
        meet(&project, tokens.len() as i32 + 1);
        let left = project.shell(&format!(
            "rm -f fifo; mkfifo fifo; exec 7<>fifo; printf '{tokens}' >&7
             MAKEFLAGS=--jobserver-auth=fifo:$PWD/fifo $KERNELFAN build --no-cache >/dev/null; echo >&7; head -n1 <&7"
        ));
        assert_eq!((take_most_at_once(&project), left.trim()), (tokens.len() as i32 + 1, tokens));
    }
}

#[test]
fn a_killed_job_is_tried_once_more_alone_and_never_cached() {
    // The first compile kills itself once the three others run. They wait until it is dead and then linger,
    // so a retry that took the free slot would start in their midst.
    let script = r#"arch=$(echo "$*" | grep -o 'gfx90.' | head -n1)
        if mkdir $HERE/once 2>/dev/null; then
            await '[ $(grep -cs start $HERE/steps) -ge 3 ]' 2>/dev/null
            echo $$ > $HERE/once/$arch; kill -9 $$
        fi
        [ -e $HERE/once/$arch ] && who=retry || who=other
        echo $who start >> $HERE/steps
        await 'pid=$(cat $HERE/once/*) && [ -n "$pid" ] && ! kill -0 $pid' 2>/dev/null
        [ $who = retry ] || sleep 1
        real "$@"; echo $who end >> $HERE/steps; exit"#;
    let project = scripted(FOUR_ARCHS, script);
    project.build(&["-j4", "--memory=99GB"]).exits(0).says("4 succeeded");
    assert_eq!(project.take_compiles().len(), 5);
    let expected = [&["other start"; 3][..], &["other end"; 3], &["retry start", "retry end"]].concat();
    assert_eq!(project.notes("steps"), expected);

    let project = scripted("", "kill -9 $$");
    for _ in 0..2 {
        project.build(&[]).exits(1).says("killed by signal SIGKILL, also when run alone");
        assert_eq!(project.take_compiles().len(), 2);
    }
}

#[test]
fn a_timeout_ends_the_whole_tree_and_is_not_cached() {
    let project = scripted("timeout = \"1s\"", HANG);
    project.build(&[]).exits(1).says("timed out").says("raise `timeout`");
    wait_until("the tree is gone", || !project.notes("pids").iter().any(|pid| is_running(pid)));
    project.build(&[]).exits(1).compiles(1);
}

#[test]
fn a_flood_of_output_is_bounded() {
    let project = scripted("", "yes 'k.cl:1:1: warning: again' | head -c 50000000; echo the end");
    let run = project.built();
    let kept = run.column("diagnostics")[0];
    assert!(kept.len() < 600_000 && kept.contains("bytes of output left out") && kept.ends_with("the end\n"));
    assert!(run.text.len() < 10_000);
}

#[test]
fn a_signal_ends_every_compiler_and_keeps_finished_work() {
    for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let script = format!(
            "trap '' INT TERM HUP; case \"$*\" in *gfx900*) [ -e $HERE/calm ] || {{ {HANG}; }};; esac"
        );
        let project = scripted("targets = [\"gfx900\", \"Fiji\"]", &script);
        let build = project.spawn(&["build", "-j2"]);
        wait_until("one is done and one hangs", || {
            project.outputs().len() == 1 && project.notes("pids").len() == 2
        });
        signal(&build, number);
        Run::from(build.wait_with_output().unwrap())
            .exits(130)
            .says("Build interrupted for 2 devices: 1 succeeded, 0 failed.");
        wait_until("the tree is gone", || !project.notes("pids").iter().any(|pid| is_running(pid)));
        project.write("../calm", "");
        project.built().compiles(1);
    }
}

#[test]
fn a_closed_pipe_does_not_stop_the_build() {
    let project = Project::with_kernel(PLAIN, FOUR_ARCHS);
    let said = project
        .shell("{ $KERNELFAN build; echo status $? >&2; } | head -n1; $KERNELFAN completions bash | true");
    assert!(said.contains("status 0") && !said.contains("panic"), "{said}");
    assert_eq!(project.outputs().len(), 4);
}
