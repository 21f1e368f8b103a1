//! A kernel's figures and budgets count the functions that it calls.

use serde_json::Value;

use crate::support::cases;
use crate::support::project::Project;
use crate::support::tools::newer_libraries;

fn figure(unit: &Value, name: &str, key: &str) -> u64 {
    let functions = unit["functions"].as_array().unwrap();
    functions.iter().find(|function| function["name"] == name).unwrap()[key].as_u64().unwrap()
}

/// The bytes of all functions whose symbol holds `name`.
fn symbol_size(project: &Project, unit: &Value, name: &str) -> u64 {
    let symbols = project.shell(&format!("llvm-readelf-22 -s {}", unit["output"].as_str().unwrap()));
    let own = symbols.rsplit("Symbol table").next().unwrap().lines();
    let sizes = own.filter(|line| line.contains("FUNC") && line.contains(name) && !line.contains("kern_imp"));
    sizes.map(|line| line.split_whitespace().nth(2).unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn amd_counts_the_spills_and_code_of_callees() {
    let clobbered: Vec<_> = (0..250).map(|number| format!("\"v{number}\"")).collect();
    let functions = format!(
        "FUNCTION void heavy(GLOBAL int *x) {{ int a = x[0]; __asm__ volatile(\"\" ::: \"memory\", {}); x[1] = a; }}\n\
         FUNCTION void middle(GLOBAL int *x) {{ heavy(x); x[2] = 1; }}\n\
         FUNCTION void array(GLOBAL int *x) {{ volatile int a[64]; a[x[0]] = 1; x[1] = a[x[2]]; }}\n\
         KERNEL void spilling(GLOBAL int *x) {{ middle(x); }}\nKERNEL void clean(GLOBAL int *x) {{ array(x); }}\n",
        clobbered.join(", ")
    );
    let opencl = "#define FUNCTION __attribute__((noinline))\n#define GLOBAL global\n#define KERNEL kernel\n";
    let hip = "#define FUNCTION __attribute__((device, noinline))\n#define GLOBAL\n#define KERNEL extern \"C\" __attribute__((global))\n";
    for (file, start, clang, targets, more) in cases(
        &[1, 2],
        [
            ("k.cl", opencl, 19, "gfx700,gfx900,gfx1030,gfx1100,gfx1201", ""),
            ("k.cl", opencl, 22, "gfx1201", ""),
            ("k.cl", opencl, 19, "gfx900", "link = [\"empty.cl\"]"),
            ("k.hip", hip, 19, "gfx1030", ""),
        ],
    ) {
        let manifest = format!(
            "toolchains.clang = {{ path = \"clang-{clang}\", device-libs = \"{}\" }}\n\
             [[kernel]]\nsource = \"{file}\"\nflags = [\"-w\"]\nbudget = {{ spills = 0 }}\n{more}",
            newer_libraries()
        );
        let project = Project::new(&[
            ("targets.toml", &manifest),
            (file, &format!("{start}{functions}")),
            ("empty.cl", ""),
        ]);
        project.build(&["-t", targets]).exits(1);
        project.shell("rm -r target");
        let run = project
            .build(&["-t", targets])
            .exits(1)
            .compiles(0)
            .says("`spilling` on")
            .says_times("`clean`", 0);
        for unit in run.says_times("Offset", 0).units() {
            assert!(
                figure(unit, "spilling", "spills") > 50 && figure(unit, "clean", "scratch") > 0,
                "{unit:#}"
            );
            let sizes = ["spilling", "middle", "heavy"].map(|name| symbol_size(&project, unit, name));
            assert_eq!(figure(unit, "spilling", "code-size"), sizes.iter().sum::<u64>(), "{unit:#}");
        }
    }
}

#[test]
fn amd_counts_them_without_optimization_too_and_keeps_the_warnings() {
    let source = "void f(global int *x) { __asm__ volatile(\"\" ::: \"v40\", \"v41\"); }\nkernel void k(global int *x) { f(x); }";
    for (start, warnings) in [("", 0), ("#warning mine\n", 1)] {
        let project = Project::with_kernel(&format!("{start}{source}"), "opt-level = 0");
        let run = project.built().says_times("warning: mine", warnings).says_times("Offset", 0);
        assert!(figure(&run.units()[0], "k", "vgpr-spills") >= 2);
        run.assert_commands_reproduce(&project);
    }
}

#[test]
fn nvidia_counts_the_copy_of_a_callee_that_each_kernel_calls() {
    let source = "__device__ __noinline__ void heavy(volatile float *x) {\n float a[60];\n\
        #pragma unroll\nfor (int i = 0; i < 60; i++) a[i] = x[i];\n\
        #pragma unroll\nfor (int i = 0; i < 60; i++) x[i] = a[59 - i];\n}\n\
        __device__ __noinline__ void middle(float *x) { heavy(x); x[1] = 2; }\n\
        extern \"C\" __global__ void spilling(float *x) { middle(x); }\n\
        extern \"C\" __global__ void clean(float *x) { x[0] = 1; }\n\
        extern \"C\" __global__ void __launch_bounds__(64) roomy(float *x) { heavy(x); }\n";
    // With `-G`, all kernels share one `heavy`, in a section of its own.
    for (flag, is_shared) in [("-DPLAIN", false), ("-G", true)] {
        let manifest = format!(
            "targets = [\"sm_90\"]\nflags = [\"-maxrregcount=32\", \"{flag}\"]\nbudget = {{ spills = 0 }}\n[[kernel]]\nsource = \"k.cu\""
        );
        let project = Project::new(&[("targets.toml", &manifest), ("k.cu", source)]);
        let run = project.build(&[]).exits(1).says("`spilling` on sm_90: spills is").says_times("`clean`", 0);
        let unit = &run.units()[0];
        if is_shared {
            let sizes = ["spilling", "middle", "heavy"].map(|name| symbol_size(&project, unit, name));
            assert_eq!(figure(unit, "spilling", "code-size"), sizes.iter().sum::<u64>());
        } else {
            assert_eq!(figure(unit, "roomy", "spills"), 0);
        }
    }
}
