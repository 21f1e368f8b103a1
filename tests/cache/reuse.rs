//! Changes that must not cause a recompile.

use crate::support::project::{KERNEL, Project};

#[test]
fn nothing_is_compiled_for_what_does_not_bear_on_the_output() {
    let settings = "targets = [\"gfx900\", \"Fiji\"]\ninclude = [\"inc\", \"later\"]\ndebug = true";
    let mut project = Project::with_kernel(&format!("#include <v.h>\n{KERNEL}"), settings);
    project.write("inc/v.h", "#define VALUE __FILE__[2]\n");
    project.write("later/other.h", "");
    project.script_compiler("");
    project.built();
    assert_eq!(project.take_compiles().len(), 2);
    let built = project.outputs();

    project.edit("inc/v.h", "[2]", "[3]");
    project.built();
    project.take_compiles();
    project.edit("inc/v.h", "[3]", "[2]");
    project.built();
    project.shell("touch k.cl inc/v.h targets.toml ../compiler; echo > inc/unrelated.h; echo > later/v.h");
    project.built();
    project.shell(
        "TERM=dumb LANG=de_DE $KERNELFAN build -j7 -t Fiji,gfx900; cp -r . ../copy; mv ../copy/target ../old",
    );
    project.root = project.beside("copy");
    project.built();
    project.shell("cd ..; mv copy moved");
    project.root = project.beside("moved");
    project.built();
    assert_eq!(project.take_compiles(), [""; 0]);
    assert!(project.outputs() == built && built == project.clean_outputs());
    project.take_compiles();

    project.edit("targets.toml", "\"Fiji\"", "\"Fiji\", \"Baffin\", \"gfx906\"");
    assert_eq!(project.built().column("status"), ["cached", "cached", "cached", "built"]);
    assert_eq!(project.take_compiles().len(), 1);
}

#[test]
fn an_output_that_holds_the_checkout_s_path_is_not_shared_between_checkouts() {
    let mut project =
        Project::with_kernel(crate::support::project::PLAIN, "flags = [\"-g\", \"-ffile-compilation-dir=\"]");
    project.built();
    project.shell("cp -r . ../copy");
    project.root = project.beside("copy");
    assert_eq!(project.built().column("reason"), ["the project's path changed"]);
    assert!(project.outputs() == project.clean_outputs());
}
