//! A wrong manifest or call exits 2 with the place and the cause, before anything is built or removed.

use crate::support::project::{PLAIN, Project, manifest};

#[test]
fn each_mistake_is_placed_and_nothing_is_touched() {
    let project = Project::with_kernel(PLAIN, "");
    project.write("sub/K.cl", PLAIN);
    project.write("prog.c", "");
    project.built();
    let before = project.outputs();
    let start = "targets = [\"gfx900\"]\n[[kernel]]\nsource = \"k.cl\"\n";
    let many = format!("[{}]", (0..200).map(|value| value.to_string()).collect::<Vec<_>>().join(","));
    for (text, line, cause) in [
        ("tragets = []\n".into(), 1, "did you mean `targets`?"),
        (start.replace("gfx900", "Fijji"), 1, "did you mean `Fiji`?"),
        (start.replace("gfx900", "gfx9000"), 1, "unknown target `gfx9000`"),
        (start.replace("gfx900", "gfx1030:xnack+"), 1, "not a feature of gfx1030"),
        (start.replace("gfx900", "Radeon R9 200"), 1, "several archs"),
        (start.replace("k.cl", "*.cll"), 3, "`*.cll` matches no file"),
        (start.replace("k.cl", "kk.cl"), 3, "did you mean `k.cl`?"),
        (start.replace("k.cl", "prog.c"), 3, "cannot tell the language"),
        (start.replace("\"k.cl\"", "[\"k.cl\", \"sub/K.cl\"]"), 3, "differ only in case"),
        (start.replace("source", "sorce"), 3, "did you mean `source`?"),
        (start.replace("\"k.cl\"", "k.cl"), 3, "quoted"),
        (format!("{start}[[kernel]]\nsource = \"k.cl\"\n"), 5, "two kernels are named `k`"),
        (format!("{start}name = \"../../escape\"\n"), 4, "would leave its folder"),
        (format!("{start}name = \"{{T}}\"\n"), 4, "neither {stem} nor a key"),
        (format!("{start}out-dir = \"x\"\n"), 4, "belongs at the top"),
        (format!("{start}spills = 0\n"), 4, "`budget = { spills = 0 }`"),
        (format!("{start}language = \"cuda\"\n"), 3, "reaches none of the targets"),
        (format!("{start}defines = {{ X = 1.5 }}\n"), 4, "must be quoted"),
        (format!("{start}defines = {{ \"a b\" = 1 }}\n"), 4, "cannot be the name of a macro"),
        (format!("{start}timeout = \"soon\"\n"), 4, "must be a time"),
        (format!("{start}toolchain = \"clnag\"\n"), 4, "did you mean `clang`?"),
        (format!("{start}emit = \"object\"\n"), 4, "only HIP and CUDA"),
        (format!("{start}budget = {{ register = 1 }}\n"), 4, "did you mean `registers`?"),
        (
            format!("{start}variants = {{ A = {many}, B = {many}, C = {many}, D = {many} }}\n"),
            2,
            "limit of a million",
        ),
        (format!("{start}[[override]]\nkernels = [\"gemm\"]\n"), 5, "`gemm` matches no kernel"),
        (format!("{start}[[override]]\ntargets = [\"!rdna9\"]\n"), 5, "unknown target `rdna9`"),
        (format!("version = 2\n{start}"), 1, "needs a later kernelfan"),
    ] {
        project.write("targets.toml", &text);
        project.build(&[]).exits(2).says(&format!("targets.toml:{line}:")).says(cause);
        // The whole manifest is judged, whatever the filter.
        project.build(&["-k", "k", "-t", "gfx900"]).exits(2);
        assert!(project.outputs() == before, "{text}");
    }
}

#[test]
fn wrong_calls_exit_2() {
    let project = Project::new(&[("k.cl", PLAIN)]);
    project.build(&[]).exits(2).says("there is no targets.toml");
    project.build(&["k.cl"]).exits(2).says("no targets to build for");
    project.build(&["missing.cl", "-t", "gfx900"]).exits(2).says("missing.cl");
    project.build(&["k.cl", "-t", "gfx900", "-j0"]).exits(2);
    project.build(&["k.cl", "-t", "gfx900", "-D=1"]).exits(2).says("name of a macro");
    project.write("targets.toml", manifest(""));
    project.build(&["-k", "other"]).exits(2).says("matches no kernel");
    project.build(&["-t", ""]).exits(2).says("names no target");
    project.write("targets.toml", vec![b'#'; 17 << 20]);
    project.build(&[]).exits(2).says("limit of 16 MiB");
    assert!(!project.path("target").exists());
}

#[test]
fn a_manifest_with_a_bom_and_crlf_gives_the_clean_one_s_result() {
    let project = Project::with_kernel(PLAIN, "targets = [\"CAPE verde\"]");
    project.built();
    project.write("targets.toml", format!("\u{feff}{}", project.read("targets.toml").replace('\n', "\r\n")));
    assert_eq!(project.built().compiles(0).column("output"), ["target/kernels/capeverde/k.hsaco"]);
}

#[test]
fn a_wrong_file_of_gigabytes_is_refused_by_its_start() {
    let project = Project::with_kernel(crate::support::project::PLAIN, "");
    project.shell("echo '[1' >list.json; truncate -s 3G wrong wrong.json list.json");
    for call in [
        "analyze --baseline wrong",
        "analyze --save-baseline wrong",
        "analyze wrong",
        "analyze wrong.json",
        "build --compile-commands list.json",
        "disasm k --save-code wrong",
        "disasm k --cfg wrong",
        "package -o new --from wrong.json",
    ] {
        // Reading it whole would end in an abort or in `out of memory`.
        let said = project.shell(&format!("ulimit -d 1000000; $KERNELFAN {call} 2>&1 || echo status $?"));
        assert!(said.ends_with("status 2\n") && !said.contains("memory"), "{call}: {said}");
    }
}

#[test]
fn the_command_in_a_hint_runs_as_it_is_printed() {
    let project = Project::with_kernel(crate::support::project::PLAIN, "budget = { registers = 1 }");
    project.shell("mv k.cl 'my (k).cl'");
    let said = project.build(&[]).exits(1).text;
    let (arguments, _) = said.split_once("hint: `kernelfan ").unwrap().1.split_once('`').unwrap();
    assert!(project.shell(&format!("$KERNELFAN {arguments}")).contains("s_endpgm"));
}
