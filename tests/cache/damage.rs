//! Whatever happens to the cache or the process costs only a recompile and at most one warning.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::time::Duration;

use crate::support::project::{BINARY, KERNEL, PLAIN, Project, Run, files_in};
use crate::support::tools::system_path;
use crate::support::{cases, rounds};

fn assert_warns_at_most_once(run: &Run) {
    assert!(run.code == 0 && run.text.matches("warning").count() <= 1, "{}", run.text);
}

#[test]
fn truncated_flipped_or_missing_files_of_any_kind_are_misses() {
    let project = Project::with_kernel(PLAIN, "").cold();
    project.built();
    let expected = project.outputs();
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| (0..bytes.len()).step_by(997).for_each(|position| bytes[position] ^= 4),
        Vec::clear,
    ];
    for kind in [
        "../cache/kernelfan-v1/objects",
        "../cache/kernelfan-v1/records",
        "../cache/kernelfan-v1/index",
        "target/kernels/.kernelfan",
    ] {
        for damage in cases(&[1], damages) {
            let files: Vec<_> = walkdir::WalkDir::new(project.path(kind))
                .into_iter()
                .flatten()
                .filter(|file| file.file_type().is_file())
                .collect();
            assert!(!files.is_empty());
            for file in files {
                let mut bytes = fs::read(file.path()).unwrap();
                damage(&mut bytes);
                if bytes.is_empty() { fs::remove_file(file.path()) } else { fs::write(file.path(), bytes) }
                    .unwrap();
            }
            project.shell("rm -f target/kernels/gfx900/*");
            assert_warns_at_most_once(&project.build(&[]));
            assert!(project.outputs() == expected, "{kind}");
            // Without a snapshot, the build also reads what the cache has on the toolchain.
            project.shell("rm -r target");
            assert_warns_at_most_once(&project.built().compiles(0));
            project.shell("rm -r target");
            project.built().compiles(0).says_times("warning", 0);
        }
    }
}

#[test]
fn a_read_only_cache_serves_hits_and_warns_once_on_a_miss() {
    let mut project = Project::with_kernel(KERNEL, "targets = [\"gfx900\", \"Fiji\"]").cold();
    project.set_variable("PATH", system_path());
    project.build(&["-DVALUE=1"]).exits(0);
    project
        .shell(&format!("rm -r target; cp {BINARY} ../kernelfan; chmod -R a+rwX ..; chmod -R a-w ../cache"));
    let build = |define: &str| {
        let mut command = project.program(project.beside("kernelfan"));
        // Permissions do not bind root.
        if project.shell("id -u") == "0\n" {
            command.uid(65534).gid(65534);
        }
        Run::from(command.args(["build", define]).output().unwrap()).exits(0)
    };
    build("-DVALUE=1").says("(2 cached").says_times("warning", 0);
    build("-DVALUE=2").says("(0 cached").says_times("warning: cannot write to the cache", 1);
    project.shell("chmod -R u+w ../cache");
}

#[test]
fn a_full_disk_under_the_cache_costs_one_warning() {
    let project = Project::with_kernel(PLAIN, "targets = [\"gcn1\"]").cold();
    for size in ["4k", "40k", "120k"] {
        let script = format!(
            "rm -rf target; mkdir -p ../cache; mount -t tmpfs -o size={size} none ../cache; $KERNELFAN build"
        );
        let run = Run::from(
            project
                .program("unshare")
                .args(["--map-root-user", "--mount", "sh", "-ec", &script])
                .output()
                .unwrap(),
        );
        run.exits(0).says("3 succeeded").says_times("warning", 1).says("No space left");
    }
    assert!(project.outputs() == project.clean_outputs());
}

#[test]
fn eight_builds_and_a_prune_finish_while_sled_is_locked() {
    let project =
        Project::with_kernel(KERNEL, "defines = { VALUE = 1 }\ntargets = [\"gfx900\", \"Fiji\"]").cold();
    project.built();
    project.edit("targets.toml", "VALUE = 1", "VALUE = 2");
    let index = File::open(project.beside("cache/kernelfan-v1/index/db")).unwrap();
    index.lock().unwrap();
    let mut builds: Vec<_> =
        (0..8).map(|number| project.spawn(&["build", "--out-dir", &format!("out{number}")])).collect();
    while builds.iter_mut().any(|build| build.try_wait().unwrap().is_none()) {
        project.run(&["cache", "prune", "--max-size", "0"]).exits(0);
        std::thread::sleep(Duration::from_millis(100));
    }
    let expected = project.clean_outputs();
    for (number, build) in builds.into_iter().enumerate() {
        assert_warns_at_most_once(&build.wait_with_output().unwrap().into());
        assert!(files_in(&project.path(&format!("out{number}"))) == expected);
    }
}

#[test]
fn kills_at_random_moments_leave_nothing_wrong() {
    let project = Project::with_kernel(
        &format!("#include \"v.h\"\n{KERNEL}"),
        "targets = [\"Fiji\", \"Baffin\", \"gfx804\", \"Ellesmere\"]",
    )
    .cold();
    let set = |value: usize| {
        project
            .write("v.h", if value == 3 { "#error no\n".into() } else { format!("#define VALUE {value}\n") })
    };
    let expected: Vec<_> = (0..4).map(|value| (set(value), project.clean_outputs()).1).collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut kills = 0;
    while kills < rounds(30, 200) {
        let value = random.usize(..4);
        set(value);
        if random.u8(..25) == 0 {
            project.shell("rm -rf ../cache/kernelfan-v1/records");
        }
        // From a millisecond to half a second, so that both hits and compiles are cut at every stage.
        let mut build = project.spawn(&["build"]);
        std::thread::sleep(Duration::from_secs_f64(0.001 * 500f64.powf(random.f64() * random.f64())));
        kills += usize::from(build.try_wait().unwrap().is_none());
        build.kill().unwrap();
        build.wait().unwrap();
        let is_whole = |(name, bytes): (&String, &Vec<u8>)| {
            expected.iter().any(|outputs| outputs.get(name) == Some(bytes))
        };
        assert!(project.outputs().iter().all(is_whole), "a half-written output after kill {kills}");
        if random.u8(..4) == 0 {
            let value = random.usize(..4);
            set(value);
            project.build(&[]).exits(i32::from(value == 3)).says_times("warning", 0);
            assert!(project.outputs() == expected[value], "stale after kill {kills}");
        }
    }
    project.run(&["cache", "verify"]).exits(0);
}
