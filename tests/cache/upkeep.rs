//! `cache-size`, and the `cache` commands.

use crate::support::project::{KERNEL, PLAIN, Project, files_in};

#[test]
fn the_cache_stays_under_its_cap_and_keeps_the_newest() {
    const CAP: usize = 400_000;
    // Random numbers are not compressed.
    let mut random = fastrand::Rng::with_seed(1);
    let numbers: Vec<_> = (0..12000).map(|_| random.i32(..).to_string()).collect();
    let table = format!("__constant int table[] = {{VALUE, {}}};", numbers.join(", "));
    let source = format!("{table}\n{}", KERNEL.replace("VALUE", "table[*out]"));
    let project = Project::with_kernel(&source, &format!("cache-size = {CAP}")).cold();
    let build = |value: u32| project.build(&[&format!("-DVALUE={value}")]).exits(0).says_times("warning", 0);
    for value in 1..8 {
        build(value);
        assert!(files_in(&project.beside("cache")).values().map(Vec::len).sum::<usize>() <= CAP);
    }
    build(6).compiles(0);
    build(1).compiles(1);

    project.edit("targets.toml", &CAP.to_string(), "\"10kB\"");
    project
        .build(&["-DVALUE=9"])
        .exits(0)
        .says_times("warning: `cache-size` (10000 bytes) is smaller than this one build", 1);
}

#[test]
fn stats_verify_and_prune_work_and_touch_nothing_else() {
    let project = Project::with_kernel(PLAIN, "").cold();
    let foreign = [
        "../cache/notes.txt",
        "../cache/kernelfan-v1/objects/0/mine",
        &format!("../cache/objects/0/{}", "0".repeat(64)),
    ];
    foreign.iter().for_each(|path| project.write(path, "mine"));
    project.built();
    project.shell("rm -r target");
    let digest = project.built().column("blake3")[0].to_owned();
    let stats = || project.run(&["cache", "stats", "--format", "json"]).exits(0).json();
    assert_eq!((&stats()["hits"], &stats()["misses"]), (&1.into(), &1.into()));

    project.run(&["cache", "verify"]).exits(0).says("0 damaged");
    project.write(&format!("../cache/kernelfan-v1/objects/{}/{digest}", &digest[..1]), "damaged");
    project.run(&["cache", "verify"]).exits(1).says("1 damaged and removed");
    project.run(&["cache", "prune"]).exits(0).says("Removed 0 files");
    project.run(&["cache", "prune", "--max-size", "0"]).exits(0);
    assert_eq!(stats()["bytes"], 0);
    assert!(foreign.iter().all(|path| project.read(path) == "mine"));
}
