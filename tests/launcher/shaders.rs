//! glslc through the launcher.

use super::calls::{assert_same, jobs_of, logged, take_counts};
use crate::support::rounds;

const SOURCE: &str = "#version 450\n#include \"types.glsl\"\nlayout(binding = 0) buffer V { T p[]; };\nvoid main() { p[0] = used(p[N]); }\n";
const TYPES: &str = "shared float open[];\n#if KIND == 1\n#define T float\n#else\n#define T int\n#endif\nT used(T x) { return x * 2; }\n// END\n";

#[test]
fn glslc_gives_its_own_module_depfile_and_messages_also_through_a_link() {
    let project = logged(&[("k.comp", SOURCE), ("inc/types.glsl", TYPES), ("out/.keep", "")]);
    let call = "^glslc -fshader-stage=compute --target-env=vulkan1.2 $PWD/k.comp -I inc -O -DN=1";
    assert_same(&project, &format!("{call} -o out/k.spv -MD -MF k.d"), &["out/k.spv", "k.d"]).exits(0);
    assert_same(&project, &format!("{call} -o another.spv -MD"), &["another.spv", "another.spv.d"]).exits(0);
    assert_eq!(take_counts(&project), [3, 0, 1]);
    assert_same(&project, "echo old > k.spv; ^glslc k.comp -Iinc -o k.spv", &["k.spv"])
        .exits(1)
        .says("undeclared identifier");
    project.shell("ln -s $KERNELFAN out/glslc; out/glslc k.comp -Iinc -DN=2 -o k.spv 2> errors; test -s k.spv -a ! -s errors");
    assert_eq!(take_counts(&project), [0, 0, 1]);
}

#[test]
fn an_edit_compiles_only_the_variants_that_it_reaches() {
    let project = logged(&[("k.comp", SOURCE), ("types.glsl", TYPES)]);
    let calls = ["-DKIND=1 -DN=1", "-DKIND=1 -DN=2", "-DKIND=2 -DN=1"].map(|defines| {
        format!("$KERNELFAN glslc -O {defines} k.comp -o ours.spv; a=$?; glslc -O {defines} k.comp -o plain.spv; test $a = $? && cmp ours.spv plain.spv || exit 1")
    });
    // Each row has an edit, and the compiles and trials that it takes.
    for (old, new, expected) in [
        ("// END", "// END", [3, 0]),
        ("// END", "/* Two\nlines. */\n// END", [0, 0]),
        ("#define T int", "#define T uint", [1, 0]),
        ("// END", "T unused(T x) { return x + 1; }\n// END", [0, 4]),
        // This unused function makes the array longer.
        ("// END", "void longer() { open[9] = 1.0; }\n// END", [3, 4]),
        ("// END", "void wrong() { tpyo; }\n// END", [3, 4]),
    ] {
        project.edit("types.glsl", old, new);
        let [compiles, trials] = jobs_of(&project, &calls.join("\n"), ["compile", "check"]);
        assert!(
            compiles == expected[0] && trials <= expected[1] && (trials > 0) == (expected[1] > 0),
            "{new}: {compiles} and {trials}"
        );
    }
}

#[test]
fn after_any_edits_the_module_and_the_status_are_glslcs() {
    let pieces = [
        "T f(T x) { return x + 1; }",
        "T f(T x) { return x + 2; }",
        "T g(T x) { return f(x); }",
        "T used(int x, int y) { return 1; }",
        "struct S { T a; };",
        "S s;",
        "#define used f",
        "#undef KIND",
        "#define KIND 1",
        "#if 0\nint a = 0x;\n#endif",
        "#if KIND - 1\n#error\n#endif",
        "#ifdef GL_EXT_shader_16bit_storage\n#undef N\n#define N 3\n#endif",
        "void h() { open[4] = 1.0; }",
        "// \\\nint hidden;",
        "#define P(a, b) a##b\nT k(T x) { return P(us, ed)(x); }",
        "float sin(T x, T y) { return 0.0; }",
        "/* */",
    ];
    let (project, mut random) = (logged(&[("k.comp", SOURCE)]), fastrand::Rng::with_seed(7));
    let mut added = Vec::new();
    for _ in 0..rounds(20, 600) {
        added.insert(random.usize(..=added.len()), *random.choice(&pieces).unwrap());
        project.write("types.glsl", TYPES.to_owned() + &added.join("\n") + "\n");
        let run = |launcher: &str| {
            project.shell(&format!(
                "rm -f k.spv; {launcher} glslc -DKIND=1 -DN=1 k.comp -o k.spv 2>&1 && cksum k.spv; true"
            ))
        };
        let plain = run("");
        assert_eq!(run("$KERNELFAN"), plain, "{added:#?}");
        if plain.contains("error") || added.len() > 4 {
            added.clear();
        }
    }
}

#[test]
fn edits_that_look_harmless_give_glslcs_result() {
    let project = logged(&[]);
    let compute = "#version 450\n#define CAT(a, b) a##b\nlayout(binding = 0) buffer V { int x; };\n";
    let geometry = "#version 450\nlayout(points) in; layout(points, max_vertices = 1) out;\n@\nlayout(location = 0) out vec4 c;\nvoid main() { c = vec4(1); }\n";
    // Each source is compiled without its `@`, and then with the edit in that place.
    for (name, source, edit) in [
        ("k.geom", geometry, "void u() { EmitStreamVertex(0); }"),
        ("k.comp", &format!("{compute}@void main() {{ x = CAT(__LI, NE__); }}\n"), "// A line.\n"),
        (
            "k.comp",
            &format!("{compute}#define ADD(a, b) a + b\nvoid main() {{ x = ADD(1,\n@2); }}\n"),
            "#if 0\n#endif\n",
        ),
        ("k.comp", "#version 450@\nvoid main() {}\n", " //needed_for_buffers"),
        (
            "k.comp",
            "#version 450\n@#pragma shader_stage(compute)\nvoid main() {}\n",
            "struct S { int a; };\n",
        ),
        ("k.vert", "#version 330\n#define A @1\nvoid main() {}\n", "\\\n"),
    ] {
        for text in ["", edit] {
            project.write(name, source.replace('@', text));
            let plain = assert_same(&project, &format!("^glslc {name} -o k.spv"), &["k.spv"]);
            assert!(plain.code == 0 || text == edit, "{}", plain.text);
        }
    }
    project.write("k.hlsl", "[numthreads(1, 1, 1)] void main() {}\n[numthreads(2, 1, 1)] void other() {}\n");
    assert_same(&project, "^glslc -fshader-stage=comp k.hlsl -fentry-point=other -o k.spv", &["k.spv"])
        .exits(0);
    project.write("k.comp", format!("{compute}#include \"n.h\"\nvoid main() {{ x = N; }}\n"));
    for (folder, change) in [(1, "true"), (1, "echo // >> k.comp"), (2, "true")] {
        project.shell(&format!("{change}; mkdir -p {folder}; echo '#define N {folder}' > {folder}/n.h"));
        assert_same(&project, &format!("cd {folder}; ^glslc -I$PWD ../k.comp -o ../k.spv"), &["k.spv"])
            .exits(0);
    }
}
