//! A package that a crate ships is used if, and only if, it holds what compiling would give.
//!
//! `build_scripts.rs` calls this with a compiled build script, since a second one would compile the library again.

use std::path::Path;

use crate::support::project::{KERNEL, Project, Run, files_in};
use crate::support::tools::repository;

const MANIFEST: &str = r#"targets = ["gfx900", "gfx1030"]
prebuilt = "shipped"
include = ["first", "inc", "${SDK}"]
defines = { A = 1 }
flags = ["-Wall"]

[[generate]]
command = "mkdir -p gen; cat data/* > gen/made.h"
inputs = "data/*"
outputs = "gen/made.h"

[[kernel]]
source = "*.cl"

[[bundle]]
format = "hip"
"#;
const INCLUDES: &str = "#include <v.h>\n#include <sdk.h>\n#include \"gen/made.h\"\n\
    #ifdef __gfx1030__\n#include \"rdna.h\"\n#endif\n";

pub(crate) fn check(script: &Path) {
    let mut project = Project::new(&[
        ("targets.toml", MANIFEST),
        ("k.cl", &format!("{INCLUDES}{KERNEL}")),
        ("inc/v.h", "#define VALUE 1\n"),
        ("rdna.h", "\n"),
        ("data/one", "\n"),
        ("../sdk/sdk.h", "\n"),
    ]);
    project.set_variable("SDK", project.beside("sdk"));
    project.run(&["package", "-o", "shipped"]).exits(0);
    project.run(&["verify", "shipped"]).exits(0);
    project.run(&["clean"]).exits(0);

    // Each case starts from a copy in another folder, as an installer has it, and with no compiler.
    let install = |edit: &str, variables: &[(&str, &str)]| -> Run {
        project.shell(&format!(
            "cd ..; rm -rf copy out; mkdir copy out; cp -r project sdk copy; cd copy/project; {edit}"
        ));
        let mut command = project.program(script);
        command.current_dir(project.beside("copy/project")).env("OUT_DIR", project.beside("out"));
        command.env("SDK", project.beside("copy/sdk")).env("KERNELFAN_CLANG", "/none");
        command.envs(variables.iter().copied()).output().unwrap().into()
    };
    let one_target = &[("KERNELFAN_TARGETS", "gfx900")];

    install("echo '# a comment' >> targets.toml; touch inc/other.h", &[]).exits(0).says_times("warning", 0);
    let mut shipped = files_in(&project.path("shipped"));
    shipped.retain(|name, _| !["index.json", "SHA256SUMS"].contains(&name.as_str()));
    assert!(shipped.len() == 3 && files_in(&project.beside("out/kernels-prebuilt")) == shipped);
    install("true", one_target).exits(0).says("shipped/index.json");
    let module = project.read("../out/kernels.rs");
    assert!(module.contains("arch: \"gfx900\"") && !module.contains("arch: \"gfx1030\""), "{module}");

    let released =
        format!("rm -r shipped; cp -r {:?} shipped", repository().join("tests/released/project/package"));
    for (edit, why) in [
        ("echo >> k.cl", "k.cl changed"),
        ("echo >> inc/v.h", "inc/v.h changed"),
        ("rm inc/v.h", "inc/v.h is missing"),
        ("mkdir first; cp inc/v.h first", "appeared"),
        ("touch inc/sdk.h", "inc/sdk.h appeared"),
        ("echo >> ../sdk/sdk.h", "copy/sdk/sdk.h changed"),
        ("echo >> data/one", "data/one changed"),
        ("touch data/two", "differs in its [[generate]] steps"),
        ("sed -i s/cat/tac/ targets.toml", "differs in its [[generate]] steps"),
        ("sed -i 's/A = 1/A = 2/' targets.toml", "differs in its defines"),
        ("sed -i s/Wall/Wextra/ targets.toml", "differs in its flags"),
        ("sed -i 's/\"first\", //' targets.toml", "differs in its header folders"),
        ("sed -i '1a opt-level = 1' targets.toml", "differs in its settings"),
        ("sed -i s/gfx900/gfx906/ targets.toml", "it lacks `k` for gfx906"),
        ("cp k.cl new.cl", "it lacks `new` for gfx900"),
        ("echo >> shipped/gfx900/k.hsaco", "its gfx900/k.hsaco is damaged"),
        ("rm shipped/k.hipfb", "its k.hipfb cannot be read"),
        ("echo >> shipped/index.json x", "index.json"),
        (&format!("{released}; mv k.cl fill.cl"), "it is too old"),
    ] {
        install(edit, &[]).exits(1).says("the package in shipped is not used, because").says(why);
    }
    // The bundle has gfx1030's code, whether or not it is asked for.
    install("echo >> rdna.h", one_target).exits(1).says("rdna.h changed");
    let edit = r"printf '[[override]]\ntargets = \042gfx1030\042\ndebug = true' >> targets.toml";
    install(edit, one_target).exits(1).says("`k` for gfx1030 differs in its settings");

    install("true", &[("KERNELFAN_NO_PREBUILT", "1")]).exits(1).says_times("the package in", 0);
    let clang = crate::support::tools::clang();
    let clang = &[("KERNELFAN_CLANG", &*clang)];
    install("echo '#define VALUE 2' > inc/v.h", clang).exits(0).says("cargo:warning=the package in shipped");
    assert!(files_in(&project.beside("out/kernels"))["gfx900/k.hsaco"] != shipped["gfx900/k.hsaco"]);

    let edit = "rm -r shipped; for name in a-b a_b 2d all; do touch $name.cl; done";
    install(edit, &[("DOCS_RS", "1"), ("SDK", ""), ("KERNELFAN_TARGETS", "native")]).exits(0);
    let module = project.read("../out/kernels.rs");
    for line in ["A_B: &str = \"a-b\"", "A_B_: &str = \"a_b\"", "_2D: &str", "ALL: &str", "K: &str"] {
        assert!(module.contains(&format!("pub const {line}")), "{module}");
    }
}
