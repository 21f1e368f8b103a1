//! However a header is reached or changed, the next build gives a clean build's bytes.

use crate::support::project::{KERNEL, Project};

const ONE: &str = "#define VALUE 1\n";
const TWO: &str = "#define VALUE 2\n";

fn including(directives: &str, settings: &str) -> Project {
    Project::with_kernel(&format!("{directives}\n{KERNEL}"), settings)
}

#[test]
fn a_header_edit_is_seen_however_the_header_is_reached() {
    for (directives, settings, header) in [
        ("#include <v.h>", "include = [\"inc\"]", "inc/v.h"),
        ("#include <v.h>", "flags = [\"-isystem\", \"sys\"]", "sys/v.h"),
        ("#include NAME", "defines = { NAME = '\"v.h\"' }", "v.h"),
        ("#define STR(x) #x\n#include STR(v.h)", "", "v.h"),
        ("", "flags = [\"-include\", \"v.h\"]", "v.h"),
        ("#include \"v.h\"", "include = [\"a b#c$d\"]", "a b#c$d/v.h"),
        ("#include \"../outside/v.h\"", "", "../outside/v.h"),
    ] {
        let project = including(directives, settings);
        project.write(header, ONE);
        project.assert_rebuilds(&format!("{header} changed"), || project.write(header, TWO));
        project.built().compiles(0);
    }
}

#[cfg(unix)]
#[test]
fn a_repointed_link_to_a_header_or_a_folder_is_seen() {
    let project = including("#include \"v.h\"", "include = [\"inc\"]");
    project.write("one/v.h", ONE);
    project.write("two/v.h", TWO);
    project.link("inc", "one");
    project.assert_rebuilds("inc/v.h changed", || project.link("inc", "two"));
    project.link("v.h", "two/v.h");
    project.assert_rebuilds("v.h changed", || project.link("v.h", "one/v.h"));
}

#[test]
fn a_header_that_one_arch_reads_rebuilds_only_that_arch() {
    let project = including(
        "#ifdef __gfx900__\n#include \"v.h\"\n#else\n#define VALUE 0\n#endif",
        "targets = [\"gfx900\", \"gfx906\"]",
    );
    project.write("v.h", ONE);
    assert_eq!(
        project.assert_rebuilds("v.h changed", || project.write("v.h", TWO)).column("status"),
        ["built", "cached"]
    );
}

#[test]
fn a_new_header_that_shadows_an_old_one_is_seen() {
    for (directives, shadow) in [
        ("#include <v.h>", "first/v.h"),
        ("#include <v.h>", "missing/v.h"),
        ("#include \"v.h\"", "v.h"),
        ("#include \"nested/outer.h\"", "nested/v.h"),
        ("#define STR(x) #x\n#include STR(v.h)", "missing/v.h"),
        ("#include <next.h>", "missing/next.h"),
    ] {
        let project = including(directives, "include = [\"first\", \"missing\", \"last\"]");
        for (path, text) in [
            ("last/v.h", ONE),
            ("last/next.h", ONE),
            ("first/next.h", "#include_next <next.h>"),
            ("nested/outer.h", "#include \"v.h\""),
        ] {
            project.write(path, text);
        }
        project.assert_rebuilds(&format!("{shadow} appeared"), || project.write(shadow, TWO));
        project.assert_rebuilds(&format!("{shadow} was removed"), || project.remove(shadow));
    }
}

#[test]
fn a_file_that_shadows_the_compiler_s_own_header_is_seen() {
    let project = including("#ifndef VALUE\n#define VALUE 1\n#endif", "");
    project.assert_rebuilds("opencl-c-base.h appeared", || project.write("opencl-c-base.h", TWO));
}

#[test]
fn a_has_include_whose_answer_changes_is_seen() {
    for condition in [
        "#if __has_include(\"extra.h\")",
        "#define HAS(name) __has_include(name)\n#if HAS(<extra.h>)",
        "#define NAME \"extra.h\"\n#if __has_include(NAME)",
    ] {
        let project = including(&format!("{condition}\n{TWO}#else\n{ONE}#endif"), "include = [\".\"]");
        project.assert_rebuilds("extra.h appeared", || project.write("extra.h", ""));
        project.assert_rebuilds("extra.h was removed", || project.remove("extra.h"));
        project.built().compiles(0);
    }
}

#[test]
fn what_cannot_be_tracked_is_not_cached() {
    for (source, why) in [
        (
            "#define STR(x) #x\n#if __has_include(STR(extra.h))\n#endif",
            "computes the name in a __has_include",
        ),
        ("__constant char when[] = __DATE__;", "__DATE__ or __TIME__"),
        ("__constant char when[] = __TIME__;", "__DATE__ or __TIME__"),
        ("__constant char when[] = __TIMESTAMP__;", "__TIMESTAMP__"),
        ("__asm__(\".rodata\\n.incbin \\\"targets.toml\\\"\");", ".incbin"),
    ] {
        let project = including(&format!("{source}\n{ONE}"), "");
        project.built();
        assert!(project.built().compiles(1).column("reason")[0].contains(why), "{source}");
    }
}

#[test]
fn source_date_epoch_fixes_the_date_and_matters_only_where_it_is_used() {
    let mut project = including("#define VALUE __DATE__[10]", "");
    project.write("other.cl", crate::support::project::PLAIN);
    project.set_variable("SOURCE_DATE_EPOCH", "0");
    project.built();
    project.built().compiles(0);
    let before = project.outputs();
    project.set_variable("SOURCE_DATE_EPOCH", "40000000");
    assert_eq!(project.built().column("reason"), ["SOURCE_DATE_EPOCH changed", "null"]);
    assert!(project.outputs() != before && project.outputs() == project.clean_outputs());
}

#[test]
fn file_not_found_heals_when_the_file_appears() {
    let project = including("#include \"outer.h\"", "include = [\"generated\"]");
    project.write("outer.h", "#include <v.h>\n");
    project.build(&[]).exits(1).says("'v.h' file not found");
    project.build(&[]).exits(1).compiles(0);
    project.assert_rebuilds("generated/v.h appeared", || project.write("generated/v.h", ONE));
}

#[test]
fn an_edit_of_equal_length_with_the_old_mtime_is_seen() {
    let project = including("#include \"v.h\"", "");
    project.write("v.h", ONE);
    project.assert_rebuilds("v.h changed", || {
        let before = project.path("v.h").metadata().unwrap().modified().unwrap();
        project.write("v.h", TWO);
        std::fs::File::options().write(true).open(project.path("v.h")).unwrap().set_modified(before).unwrap();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn an_edit_during_the_compile_is_never_stored_under_the_wrong_content() {
    let (edit, undo) = ("echo '#define VALUE 2' > inc/v.h", "echo '#define VALUE 1' > inc/v.h");
    for (before, after) in [
        (":", edit),
        (edit, undo),
        ("ln -sfn two inc", "ln -sfn one inc"),
        ("mv one x; mv two one", "mv one two; mv x one"),
    ] {
        let mut project = including("#include \"v.h\"", "include = [\"inc\"]");
        project.write("one/v.h", ONE);
        project.write("two/v.h", TWO);
        project.link("inc", "one");
        project.script_compiler(&format!(
            "if mkdir $HERE/once 2>/dev/null; then {before}; real \"$@\"; {after}; exit; fi"
        ));
        project.built();
        assert!(project.outputs() == project.clean_outputs(), "{before}; {after}");
        project.shell(&format!("rm -r target; {undo}"));
        project.built();
        assert!(project.outputs() == project.clean_outputs(), "{before}; {after}");
    }
}

#[test]
fn text_that_only_looks_like_a_comment_hides_no_directive() {
    for (target, line) in [("gfx900", "#warning see tune/*.h"), ("tgllp", "#if 0\ndon't /*\n#endif")] {
        if target == "tgllp" && !cfg!(target_os = "linux") {
            continue;
        }
        let choice = format!(
            "{line}\n#if __has_include(\"v.h\")\n#include \"v.h\"\n#else\n#define VALUE 0\n#endif\n/* */"
        );
        let project = including(&choice, &format!("targets = [\"{target}\"]"));
        project.assert_rebuilds("v.h appeared", || project.write("v.h", ONE));
        project.assert_rebuilds("v.h changed", || project.write("v.h", TWO));
    }
}

#[cfg(unix)]
#[test]
fn a_link_that_becomes_a_copy_is_seen_under_pragma_once() {
    let project = including("#define VALUE __COUNTER__\n#include \"a.h\"\n#include \"b.h\"", "");
    project.write("a.h", "#pragma once\n#if __COUNTER__\n#endif\n");
    project.link("b.h", "a.h");
    project.assert_rebuilds("are one file", || drop(project.shell("rm b.h; cp a.h b.h")));
}
