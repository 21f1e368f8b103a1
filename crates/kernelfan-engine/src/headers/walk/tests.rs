use super::*;
use crate::SearchPath;
use crate::testing::Folder;

/// Walks `k.c` along `first`, `last`. `read` is the compiler's depfile, if it wrote one.
fn walk(folder: &Folder, files: &Files, read: Option<&[&str]>) -> Dependencies {
    let search = SearchPath {
        angled: vec!["first".into(), "last".into()],
        is_gcc: folder.path("gcc").exists(),
        ..SearchPath::default()
    };
    let headers = Headers {
        source: Some("k.c".into()),
        search: search.into(),
        defines: String::new(),
        generated: Vec::new(),
        depfiles: Vec::new(),
        obeys_epoch: false,
    };
    let read: Option<Vec<String>> = read.map(|read| read.iter().map(|path| (*path).into()).collect());
    let tools = Inputs::default();
    Walk::run(
        files,
        &Scans::default(),
        &headers,
        read.as_deref().map(|paths| Listed { paths, tools: &tools }),
    )
}

/// Each path with `+` if its content counts, `?` if only its presence does, and `-` if it is absent. Or else why the result
/// is uncacheable.
fn facts(sources: &[(&str, &str)], read: Option<&[&str]>) -> String {
    let folder = Folder::new(sources);
    let found = walk(&folder, &folder.files(), read);
    let mut paths: Vec<_> = found.paths.values().filter(|(seen, _)| &*seen.path != "k.c").collect();
    paths.sort_by_key(|(seen, _)| &seen.path);
    let sign = |seen: &Observation, is_read| {
        if is_read {
            '+'
        } else if seen.stamp.is_some() {
            '?'
        } else {
            '-'
        }
    };
    let shown = paths.iter().map(|(seen, is_read)| format!("{}{}", sign(seen, *is_read), seen.path));
    found.uncacheable.as_ref().map_or_else(|| shown.collect::<Vec<_>>().join(" "), ToString::to_string)
}

#[test]
fn a_search_notes_each_place_up_to_the_one_that_has_the_file() {
    let sources =
        [("k.c", "#include \"a.h\"\n#include <b.h>"), ("first/a.h", "#include_next <a.h>"), ("last/b.h", "")];
    assert_eq!(facts(&sources, None), "-a.h +first/a.h -first/b.h -last/a.h +last/b.h");
    assert_eq!(facts(&sources, Some(&["k.c"])), "-a.h ?first/a.h -first/b.h ?last/b.h");
}

#[test]
fn a_file_that_no_scan_foresaw_is_uncacheable_unless_a_computed_name_explains_it() {
    let read = Some(&["k.c", "last/a.h"][..]);
    assert_eq!(
        facts(&[("k.c", ""), ("last/a.h", "")], read),
        "the compiler read last/a.h, which no scan foresaw"
    );
    let computed = [("k.c", "#include STR(a.h)"), ("last/a.h", "")];
    assert!(facts(&computed, read).starts_with("-a.h -first/a.h"));
    assert_eq!(facts(&computed, None), "a macro computes the name of an #include");
}

#[test]
fn a_has_include_is_followed_through_macros_or_is_uncacheable() {
    let tested = |source| facts(&[("k.c", source)], None);
    assert_eq!(
        tested("#define N <a.h>\n#define M N\n#if defined(__has_include) && __has_include(M)"),
        "-first/a.h -last/a.h"
    );
    assert_eq!(
        tested("#define H(x) __has_include(x)\n#define G H\n#if G(<a.h>)"),
        "-a.h -first/a.h -last/a.h"
    );
    for source in [
        "int a = __has_include(<a~.h>);",
        "#if undefined(__has_include(<a~.h>))",
        "#if __has_include(<a??-.h>)",
    ] {
        assert!(tested(source).contains("-last/a~.h"), "{source}");
    }
    for source in [
        "#define H(x) __has_include(<x.h>)\n#if H(a)",
        "#define H(x, y) __has_include(y)\n#if H(\"a\", \"b\")",
        "#define a b\n#define H(x) __has_include(x)\n#if H(<a.h>)",
        "#if APPLY(__has_include, <a.h>)",
        "#define N <a  b.h>\n#if __has_include(N)",
        "#define N <linux/a.h>\n#if __has_include(N)",
        "#if __has_include(__FILE__)",
        "#if __has_include(<a.h>x)",
        "#define € __has_include",
        &format!("#if {}", "__has_include(<a.h>) || ".repeat(2000)),
    ] {
        assert_eq!(tested(source), "a macro computes the name in a __has_include", "{source}");
    }
}

/// With each definition expanded at each use, this would take 4 to the power of 2000 steps.
#[test]
fn long_chains_of_aliases_and_of_computed_includes_end() {
    let aliases: String =
        (0..2000).map(|n| format!("#define A{n} A{}\n#include A{n}\n", n + 1).repeat(4)).collect();
    assert_eq!(facts(&[("k.c", &(aliases + "#define A2000 <a.h>")), ("first/a.h", "")], None), "+first/a.h");
    let folder = Folder::new(&[("k.c", "#include \"0.h\"")]);
    (0..1000).for_each(|n| {
        folder.write(&format!("{n}.h"), &format!("#define N{n} \"{}.h\"\n#include N{n}", n + 1))
    });
    assert!(walk(&folder, &folder.files(), None).paths.contains_key("last/1000.h"));
}

#[cfg(unix)]
#[test]
fn which_paths_are_one_file_counts_under_pragma_once() {
    for (text, matters) in [("#pragma once", true), ("int a;", false)] {
        let folder = Folder::new(&[("k.c", "#include \"a.h\"\n#include \"b.h\""), ("a.h", text)]);
        crate::os::symlink("a.h".as_ref(), &folder.path("b.h")).unwrap();
        let files = folder.files();
        let inputs = walk(&folder, &files, None).inputs(&files, &Default::default());
        assert_eq!(folder.files().first_change(&inputs), None);
        std::fs::remove_file(folder.path("b.h")).unwrap();
        folder.write("b.h", text);
        let change = folder.files().first_change(&inputs).map(|change| change.to_string());
        assert_eq!(change.as_deref(), matters.then_some("which of a.h, b.h are one file changed"));
    }
}

#[cfg(unix)]
#[test]
fn a_place_that_cannot_be_examined_is_not_absent() {
    let folder = Folder::new(&[("k.c", "#include <a.h>"), ("last/a.h", "")]);
    let files = folder.files();
    let inputs = walk(&folder, &files, None).inputs(&files, &Default::default());
    crate::os::symlink("first".as_ref(), &folder.path("first")).unwrap();
    assert!(folder.files().first_change(&inputs).is_some());
    assert_eq!(
        walk(&folder, &folder.files(), None).uncacheable.unwrap().to_string(),
        "first/a.h cannot be examined"
    );
}

#[test]
fn a_precompiled_header_that_gcc_would_take_is_uncacheable() {
    let sources = [("gcc", ""), ("k.c", "#include \"a.h\""), ("a.h", ""), ("a.h.gch", "")];
    assert!(facts(&sources[..3], None).contains("-a.h.gch"));
    assert_eq!(facts(&sources, None), "GCC may read the precompiled header a.h.gch");
    for source in ["#define N \"a.h\"\n#include N", "#include STR(a.h)", "#if __has_include(\"a.h\")"] {
        let sources = [("gcc", ""), ("k.c", source), ("a.h", ""), ("a.h.gch", "")];
        assert_eq!(facts(&sources, Some(&["k.c", "a.h"])), "GCC may read the precompiled header a.h.gch");
    }
}
