//! Equal inputs give equal bytes, wherever and by whomever they are built.

use kernelfan_cache::{Digest, add_checksum, verify_checksum};

use crate::support::cases;
use crate::support::project::{KERNEL, Project, files_in};
use crate::toolchains::vendors::{BACKENDS, on_backend, storing};

#[test]
fn two_checkouts_give_the_same_archive_on_every_backend() {
    // Clang's OpenMP puts the source's inode number in symbols.
    let backends = BACKENDS.into_iter().filter(|backend| (backend.0, backend.1) != ("k.c", "gfx1030"));
    for (backend, debug) in
        cases(&[1, 9, 11], backends.flat_map(|backend| [(backend, false), (backend, true)]))
    {
        let source = format!("#include \"v.h\"\n{}", storing(backend.0, "VALUE + sizeof(__FILE__)"));
        let archives = [("short", "1"), ("a longer/path é", "2")].map(|(folder, jobs)| {
            let mut project = on_backend(backend, &source, &format!("debug = {debug}\ninclude = [\"inc\"]"));
            project.write("inc/v.h", "enum { VALUE = sizeof(__FILE__) };\n");
            project.shell(&format!(
                "touch -d 200{jobs}-01-01 src/* inc/*; mkdir -p '../{folder}'; cp -a . '../{folder}'"
            ));
            project.root = project.beside(folder);
            project.set_variable("USER", format!("user{jobs}"));
            project.shell(&format!(
                "umask 0{jobs}7; $KERNELFAN package -j{jobs} --out-dir out{jobs} --header -o p.tar.zst"
            ));
            std::fs::read(project.path("p.tar.zst")).unwrap()
        });
        assert!(archives[0] == archives[1], "{backend:?} with debug = {debug}");
    }
}

#[test]
fn recheck_replaces_a_wrong_result_of_a_step_too() {
    let project = Project::with_kernel(KERNEL, "");
    let digest_with = |arguments: &[&str]| {
        Digest::parse(project.build(arguments).exits(0).units()[0]["blake3"].as_str().unwrap()).unwrap()
    };
    let (wrong, right) = (digest_with(&["-DVALUE=2"]), digest_with(&["-DVALUE=1"]));
    swap_in_records(&project, right, wrong);
    project.shell("rm -r target");
    assert_eq!(digest_with(&["-DVALUE=1"]), wrong);
    project.build(&["-DVALUE=1", "--recheck"]).exits(1).says("differs from the cached one");
    project.write("k.cl", format!("{KERNEL}// Only the back end's result can serve now."));
    assert_eq!(digest_with(&["-DVALUE=1"]), right);
}

#[test]
fn recheck_names_the_units_that_differ_from_the_cache() {
    let mut project = Project::with_kernel(KERNEL, "targets = [\"gfx900\", \"gfx906\"]");
    project.script_compiler(
        r#"case "$*" in *gfx906*) set -- -DVALUE=$$ "$@";; *) set -- -DVALUE=1 "$@";; esac"#,
    );
    project.built();
    let run = project
        .build(&["--recheck"])
        .exits(1)
        .compiles(2)
        .says("differs from the cached one")
        .says("affects: gfx906");
    assert_eq!(run.column("status"), ["built", "failed"]);
    project.build(&["--recheck", "-t", "gfx900"]).exits(0).compiles(1);
}

/// Every record of the right code then names the wrong code, as if an input were missing from their keys.
pub(crate) fn swap_in_records(project: &Project, right: Digest, wrong: Digest) {
    let records = project.beside("cache/kernelfan-v1/records");
    for (path, bytes) in files_in(&records) {
        let key = Digest::parse(path.rsplit('/').next().unwrap()).unwrap();
        let mut record = verify_checksum(key, &bytes).unwrap().to_vec();
        if let Some(at) = record.windows(32).position(|window| window == right.as_bytes()) {
            record[at..at + 32].copy_from_slice(wrong.as_bytes());
            std::fs::write(records.join(path), add_checksum(key, &record)).unwrap();
        }
    }
}
