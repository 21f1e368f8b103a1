//! Equal inputs give equal bytes, wherever and by whomever they are built.

use crate::support::project::{KERNEL, Project};
use crate::toolchains::vendors::{BACKENDS, on_backend, storing};

#[test]
fn two_checkouts_give_the_same_archive_on_every_backend() {
    // Clang's OpenMP puts the source's inode number in symbols.
    let backends = BACKENDS.into_iter().filter(|backend| (backend.0, backend.1) != ("k.c", "gfx1030"));
    for (backend, debug) in backends.flat_map(|backend| [(backend, false), (backend, true)]) {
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
