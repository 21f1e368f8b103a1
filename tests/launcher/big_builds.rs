//! Builds that outgrow the memory, and servers that do not answer.

use std::net::TcpListener;

use super::calls::{logged, run_line};
use crate::support::project::Project;

/// Takes 10 MB every 10 ms up to 300 MB, keeps them for a while, and runs the program that it stands in for. No real
/// compiler needs that much for so little time.
const GREEDY: &str = r#"#include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    int main(int count, char **words) {
        for (int round = 0; round < 30; round++) { memset(malloc(10 << 20), 1, 10 << 20); usleep(10000); }
        usleep(700000);
        return execv(REAL, words);
    }"#;

/// The most memory that the processes called `as` had together, in MB.
fn most_memory(project: &Project, line: &str) -> u64 {
    let mut build = project.program("sh").args(["-ec", line]).spawn().unwrap();
    let (own, mut most) = (project.path("bin/as"), 0);
    while build.try_wait().unwrap().inspect(|status| assert!(status.success())).is_none() {
        let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let greedy =
            processes.filter(|process| process.join("exe").read_link().is_ok_and(|program| program == own));
        let pages = |process: std::path::PathBuf| {
            std::fs::read_to_string(process.join("statm")).ok()?.split(' ').nth(1)?.parse::<u64>().ok()
        };
        most = most.max(greedy.filter_map(pages).sum::<u64>() * 4096 / 1_000_000);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    most
}

#[test]
fn a_first_build_stays_under_the_memory_cap_whatever_its_jobs_grow_to() {
    let mut project = logged(&[("greedy.c", GREEDY), ("k.c", "int value = N;\n")]);
    project.shell("mkdir bin; gcc -DREAL=\"\\\"$(which as)\\\"\" greedy.c -o bin/as");
    project.set_variable("KERNELFAN_JOBS", "8");
    project.set_variable("KERNELFAN_MEMORY", "810MB");
    let most = most_memory(
        &project,
        "seq 3 | xargs -P3 -I@ $KERNELFAN gcc -B bin/ -DN=@ -c k.c -o @.o; ls 1.o 2.o 3.o > /dev/null",
    );
    assert!((300..850).contains(&most), "{most} MB");
    assert!(project.read("../log").contains("makes room for older ones"));
}

#[test]
fn a_dead_shared_cache_costs_a_build_one_wait_and_one_warning() {
    let (mut project, server) =
        (logged(&[("k.c", "int value = N;\n")]), TcpListener::bind("127.0.0.1:0").unwrap());
    project.write("Makefile", "all:\n\tfor n in 1 2 3; do $(KERNELFAN) gcc -DN=$$n -c k.c || exit; done\n");
    project.set_variable("KERNELFAN_REMOTE_CACHE", format!("http://{}", server.local_addr().unwrap()));
    run_line(&project, "make").exits(0).says_times("kernelfan: warning: the shared cache failed: ", 1);
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.incoming().map_while(Result::ok).count(), 1);
    project.set_variable("KERNELFAN_REMOTE_PLATFORM", "linux");
    run_line(&project, "make").exits(0).says_times("KERNELFAN_REMOTE_PLATFORM must be NAME=VALUE", 1);
}
