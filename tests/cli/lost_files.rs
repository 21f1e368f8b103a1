//! No output replaces or deletes a file that is somebody else's.

use crate::support::project::{PLAIN, Project, files_in, manifest};
use crate::toolchains::vendors::{backends, on_backend, storing};

const OUTPUT: &str = "target/kernels/gfx900/k.hsaco";
const FILE_FLAGS: [&[&str]; 7] = [
    &["build", "--report"],
    &["build", "--compile-commands"],
    &["build", "--html"],
    &["build", "--junit"],
    &["analyze", "--save-baseline"],
    &["disasm", "k", "--save-code"],
    &["package", "-o", "../package", "--report"],
];

#[test]
fn no_flag_replaces_a_foreign_file_and_nothing_is_built_first() {
    let project = Project::with_kernel(PLAIN, "");
    let foreign = [
        ("v.h", "// .version 8.0\n"),
        ("empty.h", ""),
        ("package.json", r#"{"version": 1, "name": "mine"}"#),
        ("cmake.json", r#"[{"directory": "/", "file": "a.c", "command": "cc a.c"}]"#),
        (
            "bear.json",
            r#"[{"directory": "/", "file": "a.cu", "arguments": ["clang", "-x", "cuda", "-c", "a.cu"]}]"#,
        ),
        ("index.html", "<!doctype html>\n<html lang=en><title>Mine</title>"),
        ("tests.xml", "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"pytest\"/>"),
    ];
    foreign.iter().for_each(|(name, text)| project.write(name, text));
    project.shell("ln -s k.cl soft.json; ln k.cl hard.json; ln -s empty.h blank.json; cp /bin/true program");
    let before = files_in(&project.root);
    let others = ["k.cl", "targets.toml", "soft.json", "hard.json", "blank.json", "program"];
    for name in foreign.map(|(name, _)| name).into_iter().chain(others) {
        for flag in FILE_FLAGS.into_iter().chain([&["watch", "--report"][..]]) {
            project.run(&[flag, &[name]].concat()).exits(2).says(name);
        }
    }
    project.run(&["build", "--html", "both", "--junit", "./both"]).exits(2).says("both name");
    assert!(files_in(&project.root) == before);
}

#[test]
fn each_flag_replaces_an_empty_file_and_its_own_also_through_a_link() {
    let project = Project::with_kernel(PLAIN, "");
    project.link("link", "file");
    for flag in FILE_FLAGS {
        project.write("file", "");
        for name in ["file", "file", "link", "/dev/null"] {
            project.run(&[flag, &[name]].concat()).exits(0);
        }
        assert!(project.path("file").metadata().unwrap().len() > 0 && project.path("link").is_symlink());
    }
    project.shell("$KERNELFAN build --compile-commands; $KERNELFAN build --compile-commands");
    project.shell("echo first >log; $KERNELFAN build --report /dev/stdout >>log");
    let log = project.read("log");
    assert!(
        log.starts_with("first\n") && log.contains("\"succeeded\": 1") && log.contains("Build completed")
    );
}

#[test]
fn an_empty_file_that_the_build_reads_is_no_placeholder() {
    let project = Project::with_kernel(&format!("#include \"tuning\"\n{PLAIN}"), "");
    project.write("tuning", "");
    for flag in FILE_FLAGS {
        project.run(&[flag, &["tuning"]].concat()).exits(2).says("which the build reads");
    }
    assert_eq!(project.read("tuning"), "");
}

#[test]
fn a_packed_package_replaces_only_a_package() {
    let project = Project::with_kernel(PLAIN, "");
    project
        .shell("tar -caf backup.tar.zst k.cl; cp backup.tar.zst copy; ln -s k.cl link.tar.zst; : >p.tar.zst");
    project.shell("$KERNELFAN package -o edited --header; echo '// mine' >>edited/kernels.h");
    for name in ["backup.tar.zst", "link.tar.zst", "edited"] {
        project.run(&["package", "-o", name]).exits(2).says("so it is not replaced");
    }
    project
        .shell("cmp backup.tar.zst copy; $KERNELFAN package -o p.tar.zst; $KERNELFAN package -o p.tar.zst");
}

#[test]
fn an_output_or_a_bundle_replaces_no_file_that_the_ledger_lacks() {
    let project = crate::toolchains::bundles::bundled(r#""gfx900""#, "");
    for file in [OUTPUT, "target/kernels/k.hipfb"] {
        project.shell("rm -rf target");
        project.write(file, "mine");
        project.build(&[]).exits(1).says("kernelfan did not write");
        project.run(&["clean"]).exits(0);
        assert_eq!(project.read(file), "mine");
    }
    // Outputs that were copied from another machine come without a ledger.
    project.shell("rm -r target; $KERNELFAN build; rm -r target/kernels/.kernelfan; cp v.h first.h");
    let copied = project.outputs();
    project.write("v.h", "#define VALUE 2\n");
    project.build(&[]).exits(1).says("kernelfan did not write");
    assert!(project.outputs() == copied);
    // Once a build has arrived at the same bytes, they are its own.
    project.shell("cp first.h v.h; $KERNELFAN build; echo '#define VALUE 2' >v.h");
    project.built();
    assert!(project.outputs() == project.clean_outputs());
}

#[test]
fn saved_code_replaces_only_what_was_saved_there() {
    let project = Project::with_kernel(PLAIN, "targets = ['gfx900', 'gfx906']");
    project.write("hand.ptx", ".version 8.0\n.target sm_80\n");
    project.shell("$KERNELFAN build; ar rc lib.a target/kernels/gfx900/k.hsaco");
    let save = |from, target, to| project.run(&["disasm", from, "-t", target, "--save-code", to]);
    save("k", "gfx900", "saved").exits(0);
    save("k", "gfx906", "saved").exits(0);
    project.shell("cp saved copy");
    let before = files_in(&project.root);
    for file in ["hand.ptx", "lib.a", "copy"] {
        save("lib.a", "gfx900", file).exits(2).says("--save-code would replace");
    }
    assert!(files_in(&project.root) == before);
}

#[test]
fn a_project_replaces_neither_the_output_nor_the_database_of_another() {
    let project = Project::new(&[("a/k.cl", PLAIN), ("b/k.cl", &PLAIN.replace('1', "2"))]);
    for path in ["a/targets.toml", "b/targets.toml"] {
        project.write(path, manifest("out-dir = '../target/kernels'"));
    }
    project.build(&["--manifest-path=a/targets.toml", "--compile-commands"]).exits(0);
    let (outputs, database) = (project.outputs(), project.read("compile_commands.json"));
    let second = |more: &[&str]| project.build(&[&["--manifest-path=b/targets.toml"], more].concat());
    second(&[]).exits(1).compiles(0).says("project/a wrote the file that is there");
    second(&["--out-dir=own", "--compile-commands"]).exits(2).says("has the commands of the project in");
    assert!(project.outputs() == outputs && project.read("compile_commands.json") == database);
    project.shell("rm -r a");
    second(&["--compile-commands"]).exits(0);
    assert!(project.outputs() != outputs);
}

#[test]
fn the_ledger_grows_by_a_line_for_each_output_that_a_failure_removes() {
    let project = Project::with_kernel(PLAIN, "targets = ['gfx900', 'gfx906']");
    project.built();
    let ledger = || project.read("target/kernels/.kernelfan/outputs-v1");
    let before = ledger();
    project.write("k.cl", "broken");
    // A filtered build does not sweep, which is what writes the ledger whole.
    project.build(&["-k", "k"]).exits(1);
    assert!(project.outputs().is_empty() && ledger().starts_with(&before));
    project.write(OUTPUT, "mine");
    project.write("k.cl", PLAIN);
    project.build(&[]).exits(1).says("kernelfan did not write");
}

#[test]
fn a_host_object_or_an_executable_in_the_project_s_folder_spares_the_user_s() {
    let text = "targets = ['sm_80']\nout-dir = '.'\n[[kernel]]\nsource = 'k.cu'\nemit = 'object'\n\
        [[kernel]]\nsource = 'gfx900/main'\nlanguage = 'openmp'\ntargets = ['gfx900']";
    let project = Project::new(&[
        ("targets.toml", text),
        ("k.cu", "__global__ void k() {}\n"),
        ("gfx900/main", "int main(void) {}\n"),
    ]);
    project.shell("echo 'int mine;' | gcc -xc -c - -o k.o");
    let before = files_in(&project.root);
    project.build(&[]).exits(1).compiles(0).says("cannot write k.o").says("it is a source of this build");
    assert!(files_in(&project.root) == before);
}

#[test]
fn a_replaced_output_is_never_deleted_and_is_put_back() {
    let project = crate::toolchains::bundles::bundled(r#""gfx900""#, "");
    project.write("other.cl", PLAIN);
    let (text, source) = (project.read("targets.toml"), project.read("k.cl"));
    project.built();
    let built = project.outputs();
    for change in [
        r#"printf '\n[[override]]\nkernels = ["k"]\nskip = true\n' >>targets.toml"#,
        "echo broken >k.cl",
        "rm k.cl",
    ] {
        let files = [OUTPUT, "target/kernels/k.hipfb"];
        files.iter().for_each(|file| project.write(file, "patched"));
        project.shell(change);
        assert!(project.build(&[]).code < 2);
        assert_eq!(files.map(|file| project.read(file)), ["patched"; 2], "after {change}");
        project.write("targets.toml", &text);
        project.write("k.cl", &source);
        project.built().says_times("the changed file is now target/kernels/.kernelfan/edited/", 2);
        assert!(project.outputs() == built, "after {change}");
        assert_eq!(project.shell("cat target/kernels/.kernelfan/edited/*/gfx900/k.hsaco"), "patched");
    }
    project.shell(&format!("mv {OUTPUT} kept; ln -s $PWD/kept {OUTPUT}; echo broken >k.cl"));
    project.build(&[]).exits(1).says("is out of date, but is not removed");
    project.run(&["clean"]).exits(0);
    assert!(project.path(OUTPUT).is_symlink());
}

#[test]
fn projects_whose_out_dirs_are_one_folder_keep_each_other_s_outputs() {
    let project = Project::new(&[("a b/a.cl", PLAIN), ("c/c.cl", PLAIN), ("c/old.cl", PLAIN)]);
    ["a b/targets.toml", "c/targets.toml"].iter().for_each(|path| project.write(path, manifest("")));
    project.shell("mkdir target; ln -s ../target 'a b/target'; ln -s ../target c/target");
    let names_after = |script: &str| {
        project.shell(script);
        project
            .outputs()
            .into_keys()
            .collect::<Vec<_>>()
            .join(" ")
            .replace("gfx900/", "")
            .replace(".hsaco", "")
    };
    assert_eq!(names_after("(cd 'a b'; $KERNELFAN build); cd c; $KERNELFAN build"), "a c old");
    assert_eq!(names_after("cd c; rm old.cl; $KERNELFAN build --out-dir ../target/kernels"), "a c");
    assert_eq!(names_after("cd c; echo broken >a.cl; ! $KERNELFAN build"), "a c");
    assert_eq!(names_after("cd c; $KERNELFAN clean"), "a");
    assert_eq!(names_after("$KERNELFAN clean --out-dir target/kernels"), "");
}

#[test]
fn builds_without_file_locks_leave_nothing_stale() {
    let mut project = Project::with_kernel(crate::support::project::KERNEL, "");
    project.write(
        "../flock.c",
        "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }",
    );
    project.shell("gcc -shared -fPIC ../flock.c -o ../flock.so");
    project.set_variable("LD_PRELOAD", project.beside("flock.so"));
    let defines = ["-DVALUE=1", "-DVALUE=2", "-DVALUE=3"];
    let alone = defines.map(|define| {
        project.build(&[define]).exits(0);
        project.outputs()
    });
    for (define, expected) in defines.iter().zip(&alone) {
        for build in defines.map(|define| project.spawn(&["build", define])) {
            crate::support::project::Run::from(build.wait_with_output().unwrap())
                .exits(0)
                .says_times("Waiting", 0);
        }
        project.build(&[define]).exits(0);
        assert!(project.outputs() == *expected);
    }
    // One build may take the output of another for an edited one.
    assert_eq!(project.shell("ls -I edited target/kernels/.kernelfan"), "lock\noutputs-v1\nsnapshot\n");
}

#[test]
fn the_output_of_every_backend_is_known_as_gpu_code() {
    for backend in backends(&[0, 2, 3, 6, 8]) {
        let project = on_backend(backend, &storing(backend.0, "1"), "");
        project.built();
        let outputs = project.outputs();
        assert!(!outputs.is_empty());
        for (name, bytes) in outputs {
            assert!(kernelfan::internal::has_device_code(&bytes), "{name} of {}", backend.0);
        }
    }
}
