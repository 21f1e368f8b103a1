//! What CI systems and editors read.

use crate::support::project::{PLAIN, Project};
use crate::toolchains::vendors::{backends, on_backend, storing};

fn mixed() -> Project {
    let project = Project::with_kernel(PLAIN, "targets = [\"gfx900\", \"gfx906\"]");
    project.write("a,<b>.cl", "\n#warning 100% <b>\n#ifdef __gfx906__\n#error ]]> \x01 & more\n#endif\n");
    project
}

#[test]
fn junit_is_well_formed_and_counts_units() {
    let project = mixed();
    project.build(&["--junit", "junit.xml"]).exits(1);
    let ask = |query: &str| {
        project.shell(&format!("xmllint --xpath 'string({query})' junit.xml")).trim().to_owned()
    };
    assert_eq!([ask("/testsuites/@tests"), ask("/testsuites/@failures")], ["4", "1"]);
    assert_eq!([ask("//failure/../@classname"), ask("//failure/../@name")], ["a,<b>", "gfx906"]);
    assert!(ask("//failure").contains("error: ]]>"));
}

#[test]
fn github_gets_each_message_once_with_its_line_and_a_summary() {
    let mut project = mixed();
    project.build(&[]).exits(1).says_times("::error", 0);
    project.set_variable("GITHUB_ACTIONS", "true");
    project.set_variable("GITHUB_WORKSPACE", project.beside(""));
    project.set_variable("GITHUB_STEP_SUMMARY", project.beside("summary.md"));
    let run = project.build(&[]).exits(1).says_times("::error file=project/a%2C<b>.cl,line=4,col=2::", 1);
    let run = run
        .says_times("::warning file=project/a%2C<b>.cl,line=2,col=2::a,<b>.cl:2:2: warning: 100%25 <b>", 1);
    assert!(run.stdout.lines().last().unwrap().starts_with("Build completed"));
    let summary = project.notes("summary.md").join("\n");
    assert!(
        summary.contains("3 succeeded, 1 failed") && summary.contains("a,&lt;b&gt; on gfx906"),
        "{summary}"
    );
    assert_eq!(project.build(&["--format", "json"]).json()["failed"], 1);
}

#[test]
fn clangd_reads_every_backend_with_the_compilation_database() {
    for backend in backends(&[0, 3, 5]) {
        let source = format!("#include <v.h>\n{}", storing(backend.0, "VALUE + MORE"));
        let project = on_backend(backend, &source, "include = [\"inc\"]\ndefines = { MORE = 2 }");
        project.write("inc/v.h", "#define VALUE 1\n");
        // Clang asks for this header of the full toolkit, and uses nothing from it.
        project.write("inc/curand_mtgp32_kernel.h", "");
        project.build(&["--compile-commands"]).exits(0);
        // The second call has to know the database for kernelfan's own.
        project.build(&["--compile-commands"]).exits(0);
        project.shell(&format!("clangd-22 --check=src/{} --check-locations=false", backend.0));
    }
}
