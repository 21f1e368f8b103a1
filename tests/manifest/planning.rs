//! What the manifest and the filters make of globs, variants and overrides. `explain` shows it without compiling.

use crate::support::project::{PLAIN, Project, strings};

/// Each unit as `kernel@target`, with those of its arguments that start with one of `starts`.
fn plan(project: &Project, arguments: &[&str], starts: &[&str]) -> Vec<String> {
    let explained = project.run(&[&["explain", "--format", "json"], arguments].concat()).exits(0).json();
    let describe = |unit: &serde_json::Value| {
        let command = if unit["command"].is_null() { vec!["skipped"] } else { strings(&unit["command"]) };
        let words = command
            .into_iter()
            // The backend adds these itself: the driver's macros, and the one that notices a `printf`.
            .filter(|word| !word.starts_with("-D__") && !word.starts_with("-Dprintf("))
            .filter(|word| *word == "skipped" || starts.iter().any(|start| word.starts_with(start)));
        words.fold(
            format!("{}@{}", unit["kernel"].as_str().unwrap(), unit["target"].as_str().unwrap()),
            |text, word| text + " " + word,
        )
    };
    explained["units"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn globs_stop_at_a_slash_unless_doubled_and_skip_hidden_files() {
    let files =
        ["src/a.cl", "src/inc_b.cl", "src/.#a.cl", "src/deep/c.cl", "odd[1].cl"].map(|path| (path, PLAIN));
    let project = Project::new(&files);
    let with = |kernel: &str| {
        project.write(
            "targets.toml",
            format!("targets = [\"gfx900\", \"GFX900\", \"Radeon RX Vega 64\"]\n[[kernel]]\n{kernel}"),
        );
        plan(&project, &[], &[])
    };
    assert_eq!(with("source = \"src/*.cl\""), ["a@gfx900", "inc_b@gfx900"]);
    assert_eq!(with("source = \"./src/**/*.cl\"\nexclude = [\"**/inc_*.cl\"]"), ["a@gfx900", "c@gfx900"]);
    assert_eq!(with("source = [\"odd[1].cl\", \"src/a.cl\", \"src/a*.cl\"]"), ["odd[1]@gfx900", "a@gfx900"]);
}

#[test]
fn variants_multiply_and_are_named_by_key_order_or_template() {
    let manifest = "targets = [\"gfx900\"]\n[[kernel]]\nsource = \"k.cl\"\nvariants = { TILE = [16, 32], FAST = [true] }\n\
                    [[kernel]]\nsource = \"k.cl\"\nname = \"{stem}{N}\"\nvariants = [{ N = [1, 2] }, { N = [2, 3] }]\n";
    let project = Project::new(&[("k.cl", PLAIN), ("targets.toml", manifest)]);
    let expected = [
        "k-FAST_1-TILE_16@gfx900 -DFAST=1 -DTILE=16",
        "k-FAST_1-TILE_32@gfx900 -DFAST=1 -DTILE=32",
        "k1@gfx900 -DN=1",
        "k2@gfx900 -DN=2",
        "k3@gfx900 -DN=3",
    ];
    assert_eq!(plan(&project, &[], &["-D"]), expected);
}

#[test]
fn settings_add_up_from_top_to_kernel_to_override_to_command_line() {
    let manifest = r##"
        targets = ["Fiji", "Baffin", "gfx1030", "gfx1036"]
        defines = { N = 1, FAST = true, "STR(x)" = "#x" }
        flags = ["-Wall"]
        [[kernel]]
        source = "k.cl"
        defines = { N = 2 }
        [[override]]
        targets = ["rdna2", "!gfx1036"]
        defines = { FAST = false }
        flags = ["-Wextra"]
        opt-level = 2
        [[override]]
        targets = ["Fiji"]
        languages = ["opencl"]
        kernels = ["k*"]
        skip = true
    "##;
    let project = Project::new(&[("k.cl", PLAIN), ("targets.toml", manifest)]);
    let usual = "-O3 -DN=2 -DFAST -DSTR(x)=#x -Wall";
    let expected = [
        "k@Fiji skipped",
        &format!("k@Baffin {usual}"),
        "k@gfx1030 -O2 -DN=2 -DSTR(x)=#x -Wall -Wextra",
        &format!("k@gfx1036 {usual}"),
    ];
    assert_eq!(plan(&project, &[], &["-D", "-W", "-O"]), expected);
    assert_eq!(plan(&project, &["-t", "gfx900", "-DN=9"], &["-DN"]), ["k@gfx900 -DN=9"]);
}

#[test]
fn a_target_filter_replaces_the_top_list_and_narrows_a_kernel_s_own() {
    let manifest = "targets = [\"gfx900\"]\n[[kernel]]\nsource = \"a.cl\"\n[[kernel]]\nsource = \"b.cl\"\ntargets = [\"gfx906\", \"gfx908\"]\n";
    let mut project = Project::new(&[("a.cl", PLAIN), ("b.cl", PLAIN), ("targets.toml", manifest)]);
    assert_eq!(plan(&project, &["-t", "gfx906;Fiji"], &[]), ["a@gfx906", "a@Fiji", "b@gfx906"]);
    project.run(&["explain", "b", "-t", "Fiji"]).exits(2).says("nothing is left to build");
    project.set_variable("KERNELFAN_TARGETS", "gfx908");
    assert_eq!(plan(&project, &[], &[]), ["a@gfx908", "b@gfx908"]);
    assert_eq!(plan(&project, &["-t", "Fiji"], &[]), ["a@Fiji"]);
}

#[test]
fn the_manifest_is_found_upward_and_a_named_file_takes_its_settings() {
    let manifest = "targets = [\"gfx900\"]\n[[kernel]]\nsource = \"src/*.cl\"\ndefines = { VALUE = 3 }\n";
    let project = Project::new(&[
        ("src/a.cl", crate::support::project::KERNEL),
        ("src/b.cl", "broken"),
        ("targets.toml", manifest),
    ]);
    assert!(project.shell("cd src; $KERNELFAN build a.cl").contains("1 succeeded, 0 failed"));
    assert_eq!(project.outputs().into_keys().collect::<Vec<_>>(), ["gfx900/a.hsaco"]);
}
