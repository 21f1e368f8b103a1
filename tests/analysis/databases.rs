//! `analyze compile_commands.json` passes only the objects that it has checked.

use serde_json::json;

use crate::support::cases;
use crate::support::project::Project;

const HEAVY: &str = "#include \"n.h\"
__global__ void k(float *p, int n) { float a[N]; for (int i = 0; i < N; i++) a[i] = p[i]; *p = a[n] + a[n / 3]; }";

/// Writes a database with a command for each file.
pub(crate) fn write_database(project: &Project, folder: &str, entries: &[(&str, &str)]) {
    let entry = |(file, command): &(&str, &str)| json!({ "directory": project.path(folder), "file": file, "command": command });
    project.write("db.json", json!(Vec::from_iter(entries.iter().map(entry))).to_string());
}

#[test]
fn every_gpu_compile_is_checked_or_named() {
    let project =
        Project::new(&[("k.cu", HEAVY), ("inc/n.h", "#define N 512"), ("ok.cu", "__global__ void ok() {}")]);
    project.write(
        "s.hip",
        "__attribute__((global)) void s(float *p) { p[__builtin_amdgcn_workitem_id_x()] *= 2; }",
    );
    project.shell(
        "mkdir out bin; nvcc -arch=sm_80 -Iinc -fatbin k.cu -o out/k.fatbin; nvcc -arch=sm_80 -cubin ok.cu
         ln -s $(command -v clang-offload-bundler-19) bin/clang-offload-bundler
         PATH=$PWD/bin:$PATH clang++-22 -nogpuinc -nogpulib -O2 --offload-arch=gfx90a,amdgcnspirv -use-spirv-backend \
             --offload-device-only -c s.hip -o s.hipfb",
    );
    let analyze = |more: &[(&str, &str)]| {
        let always = [
            ("ok.cu", "nvcc -arch=sm_80 -cubin ok.cu -o ok.cubin"),
            ("ok.cu", "nvcc -optix-ir ok.cu -o ray.optixir"),
            ("s.hip", "clang++ --offload-device-only -c s.hip -o s.hipfb"),
        ];
        write_database(&project, "", &[&always, more].concat());
        project.run(&["analyze", "db.json"])
    };
    analyze(&[])
        .exits(0)
        .says("ray.optixir has no figures")
        .says("gfx90a")
        .says("no figures for amdgcnspirv");
    analyze(&[("k.cu", "nvcc -optf gone k.cu")])
        .exits(1)
        .says("the command for k.cu cannot be read")
        .says("ok      ok ");

    let kernel = "[[kernel]]\nsource = 'k.cu'\nname = 'fast'\n";
    project.write("targets.toml", format!("{kernel}budget = {{ scratch = 64 }}"));
    analyze(&[]).exits(1).says("the database has no compile of its sources");
    let fatbin = [("k.cu", "env A=1 ccache nvcc -Iinc -fatbin k.cu -o out/k.fatbin")];
    for entry in [
        fatbin[0],
        ("k.cu", "clang++ -x cuda --cuda-gpu-arch=sm_80 -c k.cu -o out/k.fatbin"),
        ("k.cu", "mpicxx -x hip -c k.cu -o out/k.fatbin"),
        (r".\k.cu", r#""C:\Program Files\CUDA\nvcc.exe" -fatbin .\k.cu -o out\k.fatbin"#),
    ] {
        analyze(&[entry]).exits(1).says("scratch is 2048");
    }
    project.write(
        "targets.toml",
        format!("{kernel}[[override]]\nkernels = 'fast'\nbudget = {{ scratch = 64 }}"),
    );
    analyze(&fatbin).exits(1).says("scratch is 2048");

    project.remove("targets.toml");
    analyze(&fatbin).exits(0);
    project.write("inc/n.h", "#define N 2");
    analyze(&fatbin).exits(1).says("out/k.fatbin is older than inc/n.h");
}

#[test]
fn a_relocatable_object_is_checked_by_the_code_that_it_is_linked_into() {
    let callee = "__device__ float f(float *p) { float a[512]; for (int i = 0; i < 512; i++) a[i] = p[i]; return a[(int)*p]; }
                  __global__ void unused() {}";
    let caller = "__device__ float f(float *); __global__ void k(float *p) { *p = f(p); }
                  void launch(float *p) { k<<<1, 1>>>(p); }";
    let manifest = "[[kernel]]\nsource = '*.cu'\nbudget = { scratch = 64 }";
    let project = Project::new(&[("targets.toml", manifest), ("k.cu", caller), ("f.cu", callee)]);
    for flags in cases(&[0], ["-arch=sm_80", "-arch=sm_80 -dlto"]) {
        let [k, f] = ["k", "f"].map(|stem| format!("nvcc -std=c++14 {flags} -dc {stem}.cu -o {stem}.o"));
        project.shell(&format!("{k}; {f}; nvcc {flags} -dlink k.o f.o -o linked.o"));
        write_database(&project, "", &[("k.cu", &k), ("f.cu", &f)]);
        project.run(&["analyze", "db.json"]).exits(1).says("without its linked code");
        project
            .run(&["analyze", "db.json", "linked.o"])
            .exits(1)
            .says("scratch is 20")
            .says_times("without its", 0);
        project.shell("touch k.o");
        project.run(&["analyze", "db.json", "linked.o", "-k", "k"]).exits(1).says("without its linked code");
    }
}
