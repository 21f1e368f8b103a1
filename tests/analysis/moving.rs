//! The manifest that `init --from` writes builds the code that the database's commands build.

use super::databases::write_database;
use crate::launcher::calls::hip;
use crate::support::project::Project;
use crate::support::tools::installed;
use crate::toolchains::vendors::cuobjdump;

const SOURCE: &str = r#"#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#include "near.h"
#include "far.h"
#ifdef GONE
#error GONE is defined
#endif
extern "C" __attribute__((global)) void k(int *v) { v[0] = NEAR; v[1] = FAR; v[2] = X; v[3] = FORCED; }
"#;

/// The compilers run in `build`, and one header lies outside the project.
fn project(source: &str) -> (Project, String) {
    let project = Project::new(&[
        (source, SOURCE),
        ("build/near/near.h", "#define NEAR 11"),
        ("build/forced.h", "#define FORCED 13"),
        ("../sdk/include/far.h", "#define FAR 12"),
    ]);
    project.shell("cp *.h build || true");
    let far = project.beside("sdk/include").display().to_string();
    (project, far)
}

/// Runs the command, and then builds the manifest that is made from it.
fn build_both_ways(project: &mut Project, file: &str, command: &str) {
    project.shell(&format!("cd build; mkdir -p CMakeFiles/math.dir; {command}"));
    write_database(project, "build", &[(file, command)]);
    let said = project.run(&["init", "--from", "db.json"]).exits(0).stdout;
    for (name, value) in said.lines().filter_map(|line| line.strip_prefix("  ")?.split_once('=')) {
        project.set_variable(name, value);
    }
    let manifest = project.read("targets.toml");
    assert!(
        !manifest.contains(project.beside("").to_str().unwrap()) && !manifest.contains("kernelfan-tools"),
        "{manifest}"
    );
    project.built();
}

#[test]
fn nvcc_gives_the_same_cubins_and_ptx() {
    let (mut project, far) = project("k.cu");
    let command = format!(
        "{} -arch=sm_90a -gencode arch=compute_80,code=sm_80 -UX -DX=3 -DGONE -UGONE -Dmath_EXPORTS -isystem {far} \
         -Xcompiler -fPIC,-Inear -Xcompiler=-include -Xcompiler=forced.h -c ../k.cu -o CMakeFiles/math.dir/k.cu.o",
        installed("cuda/bin/nvcc").display()
    );
    build_both_ways(&mut project, "../k.cu", &command);
    let code = |path: &str| {
        let text = cuobjdump(&["-sass", "-ptx"], &project.path(path));
        let is_code = |line: &&str| !line.starts_with("ptxasOptions") && !line.is_empty();
        let image = |image: &str| image.lines().filter(is_code).collect::<Vec<_>>().join("\n");
        text.split("Fatbin ").map(image).collect::<std::collections::BTreeSet<_>>()
    };
    let theirs = code("build/CMakeFiles/math.dir/k.cu.o");
    assert_eq!(theirs.iter().filter(|image| image.contains("arch = sm_")).count(), 4);
    assert_eq!(code("target/kernels/k.o"), theirs);
    assert!(project.path("target/kernels/libmath.so").is_file());
}

#[test]
fn clang_gives_the_same_instructions() {
    let clang = hip();
    let (mut project, far) = project("k.hip");
    let command = format!(
        "{clang} --offload-arch=gfx900,gfx906 --no-offload-arch=gfx900 -Ofast -O1 -UX -DX=3 -I{far} -Wp,-I,near \
         -Xclang -include -Xclang forced.h -c ../k.hip -o k.o"
    );
    build_both_ways(&mut project, "../k.hip", &command);
    let code = |path| project.run(&["disasm", path]).exits(0).stdout;
    assert_eq!(code("target/kernels/k.o"), code("build/k.o"));
    assert!(project.path("target/kernels/libkernels.a").is_file());
}

#[test]
fn what_a_manifest_cannot_express_is_refused_by_name() {
    let (project, far) = project("k.cu");
    let outside = format!("nvcc -arch=sm_80 -Xcompiler -I{far} -c e.cu");
    let entries = [
        ("a.cu", "nvcc -gencode arch=compute_80,code=sm_86 -c a.cu"),
        ("b.cu", "nvcc -arch=compute_80 -code=sm_80,sm_89 -c b.cu"),
        ("c.cu", "nvcc -optix-ir c.cu -o c.optixir"),
        ("d.cu", "clang++ --cuda-gpu-arch=sm_80 -c d.cu"),
        ("e.cu", &outside),
        ("f.cu", "env NVCC_APPEND_FLAGS=-G nvcc -arch=sm_80 -c f.cu"),
    ];
    write_database(&project, "", &entries);
    let run = project.run(&["init", "--from", "db.json"]).exits(2);
    let reasons =
        ["sm_86 from compute_80", "sm_89 from compute_80", "OptiX", "clang's", &far, "NVCC_APPEND_FLAGS"];
    for ((file, _), reason) in entries.iter().zip(reasons) {
        assert!(run.text.lines().any(|line| line.contains(file) && line.contains(reason)), "{}", run.text);
    }
    assert!(!project.path("targets.toml").exists());
}
