//! A CMake project gets the launcher from one line, its gates from its database, and a manifest if it wants to migrate.

use super::calls::{contents, logged, run_line};
use crate::support::is_extended;
use crate::support::project::Project;

const LISTS: &str = "cmake_minimum_required(VERSION 3.21)
project(example LANGUAGES CXX CUDA HIP)
add_library(nvidia STATIC src/scale.cu src/more/scale.cu)
target_include_directories(nvidia PRIVATE include)
target_compile_definitions(nvidia PRIVATE FACTOR=3 NAME=\"k\")
target_compile_options(nvidia PRIVATE -maxrregcount=24)
add_library(amd STATIC src/shift.hip)
";
/// Its values are all alive at once, and more than its registers can hold.
pub(crate) const SPILLING: &str = "extern \"C\" __global__ void heavy(double *p) {
    double a[30], s = 1;
#pragma unroll
    for (int i = 0; i < 30; i++) a[i] = ((volatile double *)p)[i];
#pragma unroll
    for (int i = 0; i < 30; i++) s = s * a[29 - i] + a[i];
    *p = s;
}
";
const OBJECTS: [&str; 3] =
    ["nvidia.dir/src/scale.cu.o", "nvidia.dir/src/more/scale.cu.o", "amd.dir/src/shift.hip.o"];

fn project() -> Project {
    logged(&[
        ("CMakeLists.txt", LISTS),
        ("light_hip.h", include_str!("../fixtures/light_hip.h")),
        ("include/factor.h", "#define SCALED(x) ((x) * FACTOR)\n"),
        (
            "src/scale.cu",
            "#include \"factor.h\"\nextern \"C\" __global__ void scale(int *v) { *v = SCALED(NAME[*v]); }\n",
        ),
        ("src/more/scale.cu", "extern \"C\" __global__ void light(double *p) { *p = 1; }\n"),
        (
            "src/shift.hip",
            "#include <hip/hip_runtime.h>\nextern \"C\" __global__ void shift(int *v) { v[*v] <<= 1; }\n",
        ),
        // Debian's HIP has its CMake files where CMake 3.25 does not look.
        ("rocm/lib/cmake/hip-lang/hip-lang-config.cmake", ""),
    ])
}

fn configure(project: &Project, folder: &str, more: &str) {
    let light = if is_extended() {
        String::new()
    } else {
        format!("-nogpuinc -include {}", project.path("light_hip.h").display())
    };
    // To identify the compilers takes longer than to build, so later folders take the first one's answers.
    let known = if folder == "one" || is_extended() {
        ""
    } else {
        project
            .shell(&format!("mkdir -p {folder}/CMakeFiles; cp -r one/CMakeFiles/[0-9]* {folder}/CMakeFiles"));
        "-DCMAKE_PLATFORM_INFO_INITIALIZED=1"
    };
    project.shell(&format!(
        "cmake -B {folder} {known} {more} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_BUILD_TYPE=Release '-DCMAKE_CUDA_ARCHITECTURES=75-real;80' \
         -DCMAKE_HIP_COMPILER=clang++-19 -DCMAKE_HIP_ARCHITECTURES=gfx906 -DCMAKE_HIP_COMPILER_ROCM_ROOT=$PWD/rocm \
         -DCMAKE_CUDA_STANDARD=14 \
         '-DCMAKE_HIP_FLAGS=--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode {light}' -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY \
         -DCMAKE_RANLIB=/usr/bin/ranlib -DCMAKE_TRY_COMPILE_PLATFORM_VARIABLES=CMAKE_RANLIB"
    ));
}

#[test]
fn the_launcher_gives_the_plain_builds_objects_and_the_database_gives_gates_and_a_manifest() {
    let mut project = project();
    project.shell("mv cuda_runtime.h include || true");
    // From the environment, CMake also uses a launcher for its trial compiles.
    for name in ["CMAKE_CUDA_COMPILER_LAUNCHER", "CMAKE_HIP_COMPILER_LAUNCHER"] {
        project.set_variable(name, crate::support::project::BINARY);
    }
    configure(&project, "one", "");
    let counts = || project.run(&["cache", "stats", "--format=json"]).json()["launcher"].clone();
    let trials = counts()["misses"].as_u64().unwrap();
    run_line(&project, "$KERNELFAN analyze one/compile_commands.json")
        .exits(1)
        .says("is not built, and 2 more");
    project.shell("cmake --build one -j2");
    assert_eq!(counts()["misses"], trials + 3, "{}", counts());

    configure(&project, "plain", "-DCMAKE_CUDA_COMPILER_LAUNCHER= -DCMAKE_HIP_COMPILER_LAUNCHER=");
    project.shell("cmake --build plain -j2");
    for object in OBJECTS {
        let [ours, plain] =
            ["one", "plain"].map(|folder| contents(&project, &format!("{folder}/CMakeFiles/{object}")));
        assert!(ours == plain, "{object}");
    }
    // CMake 3.25 asks for no depfile of HIP.
    for object in &OBJECTS[..2] {
        project.shell(&format!("cmp one/CMakeFiles/{object}.d plain/CMakeFiles/{object}.d"));
    }
    configure(&project, "two", "-G Ninja");
    let hits = counts()["hits"].as_u64().unwrap();
    project.shell("cmake --build two");
    // Ninja's command for HIP has other options, and clang puts a hash of those into the object.
    assert_eq!(counts()["hits"], hits + 2, "{}", counts());
    assert!(project.shell("cmake --build two").contains("no work to do"));

    let analyze =
        |more: &str| run_line(&project, &format!("$KERNELFAN analyze two/compile_commands.json {more}"));
    analyze("").exits(0).says("src/scale").says("more/scale").says("shift").says("gfx906").says("sm_75");
    analyze("--save-baseline figures.tsv").exits(0);
    project.edit("include/factor.h", "FACTOR)", "FACTOR) ");
    for folder in ["one", "two"] {
        project
            .run(&["analyze", &format!("{folder}/compile_commands.json")])
            .exits(1)
            .says("older than include/factor.h");
    }
    project.shell("cmake --build two");
    project.write("src/more/scale.cu", SPILLING);
    analyze("--baseline figures.tsv").exits(1).says("older than its source");
    project.shell("cmake --build two");
    analyze("--baseline figures.tsv").exits(1).says("heavy").says("spills");
    project.write("targets.toml", "budget = { spills = 0 }");
    analyze("").exits(1).says("`heavy` on sm_75, sm_80: spills is");
    analyze("-k shift").exits(0);

    project.shell("rm targets.toml");
    let theirs = analyze("--format json").json();
    project.run(&["init", "--from", "two/compile_commands.json"]).exits(0);
    let manifest = project.read("targets.toml");
    assert!(manifest.contains("format = \"archive\"\nname = \"nvidia\""), "{manifest}");
    assert!(!manifest.contains("/tmp/") && !manifest.contains("kernelfan-tools"), "{manifest}");
    let ours = project.run(&["analyze", "--format", "json"]).exits(0).json();
    let figures = |all: &serde_json::Value| {
        let row = |row: &serde_json::Value| {
            ["name", "arch", "registers", "spills", "code-size"].map(|key| row[key].to_string())
        };
        all["functions"].as_array().unwrap().iter().map(row).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(figures(&ours), figures(&theirs), "{}", project.read("targets.toml"));
}

#[test]
fn a_database_that_is_of_no_use_is_named() {
    for (text, words) in [
        ("[{", "EOF while parsing"),
        (r#"[{"directory": ".", "file": "a.c", "command": "cc -c a.c"}]"#, "it has no compile of CUDA"),
        (
            r#"[{"directory": ".", "file": "a.cu", "arguments": ["ccache", "nvcc", "-optf", "gone", "-c", "a.cu"]}]"#,
            "gone",
        ),
    ] {
        let project = Project::new(&[("compile_commands.json", text)]);
        project.run(&["analyze", "compile_commands.json"]).exits(2).says(words);
        project.run(&["init", "--from", "compile_commands.json"]).exits(2).says(words);
        assert!(!project.path("targets.toml").exists());
    }
    Project::new(&[])
        .run(&["analyze", "b/compile_commands.json"])
        .exits(2)
        .says("CMAKE_EXPORT_COMPILE_COMMANDS");
}
