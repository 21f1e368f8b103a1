//! `[[generate]]`: programs that write sources and headers.

use crate::support::project::{KERNEL, PLAIN, Project, Run, files_in};

/// Notes each run in `runs`, beside the project.
const SCRIPT: &str = "#!/bin/sh\necho run >> $HOME/runs\necho \"#define VALUE $(cat value.txt)\" > gen/v.h\n";
pub(crate) const MANIFEST: &str = r#"targets = ["gfx900"]
[[kernel]]
source = "src/*.cl"
[[generate]]
command = ["./table.sh"]
inputs = ["value.txt"]
outputs = ["gen/v.h"]
env = ["HOME"]
"#;

/// `src/k.cl` needs the generated header, and `src/other.cl` does not.
pub(crate) fn with_generated_header() -> Project {
    Project::new(&[
        ("targets.toml", MANIFEST),
        ("table.sh", SCRIPT),
        ("value.txt", "1"),
        ("src/k.cl", &format!("#include \"../gen/v.h\"\n{KERNEL}")),
        ("src/other.cl", PLAIN),
    ])
}

fn with_steps(steps: &[(&str, &str, &str)]) -> Project {
    let mut manifest = String::from("targets = [\"gfx900\"]\n[[kernel]]\nsource = \"gen/*.cl\"\n");
    for (command, inputs, outputs) in steps {
        manifest += &format!(
            "[[generate]]\ncommand = '{command}'\ninputs = [{inputs}]\noutputs = [{outputs}]\nenv = \"HOME\"\n"
        );
    }
    Project::new(&[("targets.toml", &manifest), ("k.in", PLAIN)])
}

#[test]
fn a_step_runs_again_only_when_what_it_rests_on_has_changed() {
    let mut project = with_generated_header();
    let runs = |project: &Project| project.notes("runs").len();
    project.run(&["explain"]).exits(0).says("would run: it has not run here before");
    assert!(runs(&project) == 0 && !project.path("gen").exists());
    project.built().compiles(2).says("Generating gen/v.h");
    project.set_variable("KERNELFAN_LOG", "1");
    project.built().compiles(0).says_times("starts here", 0);

    project.write("value.txt", "2");
    let explained = project.run(&["explain"]).says("would run: value.txt changed");
    explained
        .says("k for gfx900 (gfx900): would rebuild: gen/v.h")
        .says("other for gfx900 (gfx900): up to date");
    project.built().compiles(1);
    assert_eq!((runs(&project), project.read("gen/v.h").trim()), (2, "#define VALUE 2"));

    for damage in ["rm -r gen", "echo '#error' > gen/v.h", "rm -r target; echo 1 | tr -d '\\n' > value.txt"] {
        project.shell(damage);
        project.built().compiles(0);
    }
    assert_eq!((runs(&project), project.read("gen/v.h").trim()), (2, "#define VALUE 1"));

    project.shell("cp /bin/dash ../shell");
    project.edit("table.sh", "/bin/sh", project.beside("shell").to_str().unwrap());
    project.built().compiles(0);
    project.shell("cp /bin/bash ../shell");
    project.run(&["explain"]).says("shell changed");
    project.built().compiles(0);
    assert_eq!(runs(&project), 4);
    assert!(project.outputs() == project.clean_outputs());

    assert_eq!(project.shell("cd .kernelfan/generated; cat edited/*/gen/v.h; rm -r edited"), "#error\n");
    project.run(&["clean"]).exits(0);
    assert_eq!(
        project.shell("ls -A | grep -v target$").replace('\n', " "),
        "src table.sh targets.toml value.txt "
    );
}

#[test]
fn a_step_that_fails_takes_only_its_own_kernels_with_it() {
    let project = with_generated_header();
    project.built();
    for (script, words) in [
        ("echo no such table >&2; exit 3", "no such table"),
        ("echo nothing to say", "did not write gen/v.h"),
        ("cat src/k.cl > gen/v.h", "a step sees only"),
    ] {
        project.write("table.sh", format!("#!/bin/sh\n{script}\n"));
        let run = project
            .build(&[])
            .exits(1)
            .says_times(words, 1)
            .says("the step `./table.sh`")
            .says_times("repeat:", 0);
        assert_eq!(run.column("status"), ["failed", "cached"]);
        assert!(!project.path("gen/v.h").exists());
        assert_eq!(Vec::from_iter(project.outputs().keys()), ["gfx900/other.hsaco"]);
    }
    project.build(&["-k", "other"]).exits(1).says("the step `./table.sh` failed");
    project.write("table.sh", "#!/bin/sh\nsleep 600\n");
    project.write("targets.toml", format!("{MANIFEST}timeout = \"1s\""));
    project.build(&[]).exits(1).says("timed out");
    project.write("table.sh", SCRIPT);
    project.write("targets.toml", MANIFEST);
    project.built();
}

#[test]
fn a_file_of_the_user_s_is_neither_replaced_nor_cleaned() {
    let project = with_generated_header();
    project.write("gen/v.h", "#define VALUE 9\n");
    let run = project.build(&[]).exits(1).says("a file is there that kernelfan did not write");
    assert_eq!(run.column("status"), ["failed", "built"]);
    project.run(&["clean"]).exits(0);
    assert_eq!(project.read("gen/v.h"), "#define VALUE 9\n");
}

#[test]
fn steps_feed_each_other_and_globs_see_exactly_the_declared_outputs() {
    let project = with_steps(&[
        ("cat parts/* > gen/a.cl; cp gen/a.cl gen/b.cl", "\"parts/*\"", "\"gen/a.cl\", \"gen/b.cl\""),
        ("cp k.in parts/k", "", "\"parts/k\""),
    ]);
    assert_eq!(project.built().column("kernel"), ["a", "b"]);
    project.edit("k.in", "= 1", "= 2");
    project.run(&["explain"]).says("would run: parts/k may change");
    project.built().compiles(2);
    project.edit("targets.toml", ", \"gen/b.cl\"", "");
    project.edit("targets.toml", "; cp gen/a.cl gen/b.cl", "");
    assert_eq!(project.built().column("kernel"), ["a"]);
    assert!(!project.path("gen/b.cl").exists());
}

#[test]
fn a_shell_line_may_have_crlf_and_a_log_that_is_not_its_input() {
    let project = with_steps(&[("LINE", "", "\"gen/a.cl\"")]);
    let log = project.beside("runs").display().to_string();
    project.edit("targets.toml", "'LINE'", &format!("'''\ncp k.in gen/a.cl\necho run >> {log}\n'''"));
    project.edit("targets.toml", "\n", "\r\n");
    (0..2).for_each(|_| drop(project.built()));
    assert_eq!(project.notes("runs"), ["run"]);
}

#[test]
fn independent_steps_run_at_the_same_time() {
    let meeting = |own, other| {
        format!("touch $HOME/{own}; until test -e $HOME/{other}; do sleep 0.05; done; cp k.in gen/{own}.cl")
    };
    let project =
        with_steps(&[(&meeting("a", "b"), "", "\"gen/a.cl\""), (&meeting("b", "a"), "", "\"gen/b.cl\"")]);
    project.edit("targets.toml", "targets =", "timeout = \"60s\"\ntargets =");
    project.build(&["-j2", "--memory", "4GB"]).exits(0);
}

#[test]
fn mistakes_in_steps_are_found_before_anything_runs() {
    let first = ("touch $HOME/ran", "\"b\"", "\"gen/a.cl\"");
    for (second, words) in [
        (("true", "\"gen/*\"", "\"b\""), "has a cycle: gen/a.cl needs b needs gen/a.cl"),
        (("true", "\"b\"", "\"b\""), "has a cycle: b needs b"),
        (("true", "", "\"b\", \"./gen/A.cl\""), "is listed twice"),
        (("true", "", "\"../b\""), "is not below the manifest's folder"),
        (("true", "", "\"*.h\""), "is a glob"),
        (("true", "", ""), "has no `outputs`"),
        (("true", "\"k.inn\"", "\"b\""), "did you mean `k.in`"),
    ] {
        let project = with_steps(&[first, second]);
        project.build(&[]).exits(2).says(words);
        assert!(!project.beside("ran").exists());
    }
}

/// Runs `embed` in a child process, with the variable that Cargo would set.
pub(crate) fn embed(project: &Project) -> Run {
    std::fs::create_dir_all(project.beside("out")).unwrap();
    let mut script = project.program(std::env::current_exe().unwrap());
    script.args(["--ignored", "--exact", "--nocapture", "manifest::generating::build_script"]);
    script.env("OUT_DIR", project.beside("out")).output().unwrap().into()
}

#[test]
#[ignore = "it is the build.rs that `embed` above runs"]
fn build_script() {
    // `--extended` runs every ignored test, and then there is no project.
    if std::env::var_os("KERNELFAN").is_none() {
        return;
    }
    if let Err(error) = kernelfan::embed("targets.toml") {
        println!("{error}");
        std::process::exit(1);
    }
}

#[test]
fn in_build_rs_generated_files_stay_out_of_the_crate_and_are_found_all_the_same() {
    let project = with_generated_header();
    project.write("src/near.h", "#define VALUE 5\n");
    project.write("made.in", format!("#include \"near.h\"\n{KERNEL}"));
    project.write(
        "targets.toml",
        format!("{MANIFEST}[[generate]]\ncommand = \"cp made.in src/made.cl\"\noutputs = \"src/made.cl\""),
    );
    let before = files_in(&project.root);
    let run = embed(&project).exits(0).says("/value.txt\n").says("/table.sh\n").says("/near.h\n");
    run.says("rerun-if-env-changed=HOME").says_times("/generated/", 0);
    assert!(files_in(&project.root) == before && !project.path(".kernelfan").exists());
    project.built();
    assert!(files_in(&project.beside("out/kernels")) == project.outputs());

    project.write("value.txt", "2");
    embed(&project).exits(1).says("gen/v.h is out of date").says("affects: k for gfx900\n");
    project.run(&["clean"]).exits(0);
    embed(&project).exits(0);
    assert!(files_in(&project.beside("out/kernels")) == project.clean_outputs());
}
