//! `analyze` and `disasm` on files that are already built.

use std::collections::BTreeSet;

use crate::launcher::calls::hip;
use crate::support::project::Project;
use crate::support::tools::LIGHT_HIP;

const CUDA: &str = "extern \"C\" __global__ void k(int *v) { v[*v] = 0x7f5a1717; }\n";

fn rows(project: &Project, arguments: &[&str]) -> BTreeSet<String> {
    let all = project.run(&[&["analyze", "--format=json"], arguments].concat()).exits(0).json();
    let row = |row: &serde_json::Value| {
        format!("{} {} {} {}", row["name"], row["arch"], row["registers"], row["code-size"])
    };
    all["functions"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn every_container_gives_the_figures_of_the_build_and_a_damaged_one_an_error() {
    let clang = hip();
    let manifest = "[[kernel]]\nsource = 'n.cu'\nstd = 'c++14'\ntargets = ['sm_75', 'sm_80']\n[[kernel]]\nsource = 'a.hip'\ntargets = ['gfx900', 'gfx906']";
    let manifest = &format!("{manifest}\nflags = '{LIGHT_HIP}'");
    let hip_text = format!("#include <hip/hip_runtime.h>\n{CUDA}");
    let project = Project::new(&[("targets.toml", manifest), ("n.cu", CUDA), ("a.hip", &hip_text)]);
    let [nvidia, amd] = ["n", "a"].map(|kernel| rows(&project, &["-k", kernel]));
    project.shell(&format!(
        "$KERNELFAN package -o all.tar.zst; cp target/kernels/sm_80/n.cubin target/kernels/gfx900/a.hsaco .; rm targets.toml
         archs='-gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80'
         nvcc -std=c++14 $archs -fatbin -Xfatbin -compress-all n.cu; nvcc -std=c++14 $archs -Xcompiler -fPIC -c n.cu
         hip='{clang} {LIGHT_HIP} -O3 --offload-arch=gfx900,gfx906 -fPIC -c a.hip'; $hip --offload-device-only -o a.hipfb; $hip
         echo '__attribute__((global)) void k(int *v) {{ *v = 1; }}' > w.hip
         {clang} --target=x86_64-pc-windows-msvc -nogpuinc -nogpulib -fno-hip-new-launch-api --offload-arch=gfx906 -c w.hip -o w.obj; llvm-ar-19 rcs w.lib w.obj
         ar rcs both.a n.o a.o; g++ -shared -Wl,-z,muldefs n.o a.o -o both.so; echo 'int f;' | gcc -xc -c - -o plain.o"
    ));
    let both = &nvidia | &amd;
    for (file, expected) in [
        ("n.fatbin", &nvidia),
        ("n.o", &nvidia),
        ("a.hipfb", &amd),
        ("a.o", &amd),
        ("both.a", &both),
        ("both.so", &both),
        ("all.tar.zst", &both),
    ] {
        assert_eq!(rows(&project, &[file]), *expected, "{file}");
        let target = if expected == &amd { "gfx906" } else { "sm_80" };
        project.run(&["disasm", file, "-t", target]).exits(0).says("0x7f5a1717");
    }
    assert!(rows(&project, &["n.cubin", "a.hsaco"]).intersection(&both).count() == 2);
    for windows in ["w.obj", "w.lib"] {
        project.run(&["analyze", windows]).exits(0).says("gfx906");
    }
    project.run(&["disasm", "a.hsaco", "--live"]).exits(0).says("no line tables");
    project.run(&["analyze", "plain.o"]).exits(2).says("holds no machine code");
    for file in ["n.cubin", "a.hsaco", "n.fatbin", "n.o", "a.hipfb", "both.a", "both.so", "all.tar.zst"] {
        let bytes = std::fs::read(project.path(file)).unwrap();
        project.write(file, &bytes[..bytes.len() * 2 / 3]);
        project.run(&["analyze", file]).exits(2).says("cannot read").says(file);
    }
}
