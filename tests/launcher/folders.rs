//! What hits in another checkout or build folder.

use super::calls::{contents, hip, jobs_of, logged, run_line, take_counts};
use crate::graph::objects::LAUNCHER;
use crate::support::project::Project;
use crate::support::tools::LIGHT_HIP;

/// Two checkouts, each with a build folder that has a header of its own.
fn checkouts(source: &str) -> Project {
    let project = logged(&[
        ("one/k.cu", &format!("#include \"config.h\"\n{source}")),
        ("one/build/gen/config.h", "#define VALUE 1\n"),
    ]);
    // ptxas writes a source's modification time into line tables.
    project.shell("cp cuda_runtime.h one/build || true; cp -rp one two");
    project
}

#[test]
fn device_code_hits_with_an_options_file_debug_information_for_the_host_and_its_own_path_in_host_code() {
    let project = checkouts(
        "__global__ void k(int *v) { *v = VALUE; }\nconst char *run(int *v) { k<<<1, 1>>>(v); return __FILE__; }\n",
    );
    let call = "nvcc -g -optf includes.rsp -arch=sm_80 -gencode arch=compute_90,code=sm_90 -c ${PWD%/*}/k.cu";
    let build = |checkout: &str| {
        let line =
            format!("cd {checkout}/build; echo \"-I\\\"$PWD/gen\\\"\" > includes.rsp; $KERNELFAN {call}");
        jobs_of(&project, &line, ["device-compile", "assemble", "host-compile"])
    };
    assert_eq!(build("one"), [2, 2, 1]);
    project.edit("two/k.cu", "\n", "\n// The lines move.\n");
    assert_eq!(build("two"), [0, 0, 1]);
    project.shell(&format!("cd two/build; {call} -o plain.o"));
    let [ours, plain] = ["k.o", "plain.o"].map(|name| {
        let lines = project.shell(&format!("cd two/build; llvm-dwarfdump-19 --debug-line {name} | grep ^0x | cut -c1-32; llvm-strip-19 -g {name}"));
        lines + &contents(&project, &format!("two/build/{name}"))
    });
    assert!(ours == plain);
}

#[test]
fn below_a_base_dir_the_whole_object_hits_and_names_no_checkout() {
    let mut project = checkouts(&format!("{LAUNCHER}\nconst char *name() {{ return __FILE__; }}\n"));
    project.write("one/k.c", "#include \"config.h\"\nconst char *name = __FILE__ + VALUE;\n");
    project.shell("cp one/k.c two; ln -s two alias");
    project.set_variable("KERNELFAN_RECHECK", "1");
    for (command, source) in [
        ("nvcc -g -lineinfo".into(), "k.cu"),
        (format!("{} {LIGHT_HIP} -g --offload-arch=gfx900 -x hip", hip()), "k.cu"),
        ("gcc -g -ffile-prefix-map=$TOP=/src".to_owned(), "k.c"),
    ] {
        for checkout in ["one", "alias"] {
            let call = format!(
                "$KERNELFAN {command} -I$PWD/gen -MD -MT k.o -MF $PWD/k.d -c $TOP/{source} -o $PWD/k.o"
            );
            let skips = if checkout == "one" { "KERNELFAN_RECHECK=" } else { "" };
            project
                .shell(&format!("cd {checkout}; TOP=$PWD; cd build; {skips} KERNELFAN_BASE_DIR=$TOP {call}"));
        }
        assert_eq!(take_counts(&project), [1, 0, 1], "{command}");
        assert!(project.read("two/build/k.d").contains(" gen/config.h"), "{command}");
        run_line(&project, &format!("grep -c {} two/build/k.o", project.root.display())).exits(1);
    }
    assert!(project.shell("llvm-dwarfdump-19 two/build/k.o").contains("\"/src/build\""));
    project.shell("KERNELFAN_BASE_DIR=. $KERNELFAN gcc -Ione/build/gen -c one/k.c");
    project.run(&["cache", "stats"]).says("KERNELFAN_BASE_DIR has a wrong value");
}

#[test]
fn a_path_stays_absolute_if_a_link_would_lead_the_relative_one_elsewhere() {
    let project =
        logged(&[("base/k.c", "int value = 1;\n"), ("far/k.c", "int value = 2;\n"), ("far/build/.keep", "")]);
    project.link("base/build", "../far/build");
    project.shell("BASE=$PWD/base; cd base/build; KERNELFAN_BASE_DIR=$BASE $KERNELFAN gcc -c $BASE/k.c -o ours.o; gcc -c $BASE/k.c; cmp k.o ours.o");
}

#[test]
fn device_code_hits_although_its_private_names_have_a_hash_of_the_path() {
    let project = checkouts(&format!(
        "{LAUNCHER}\nstatic __device__ int counter;\n__global__ void count() {{ counter++; }}\nconst char *name() {{ return __FILE__; }}\n"
    ));
    let call =
        "nvcc -arch=sm_80 -gencode arch=compute_120,code=sm_120 -Xptxas -v -Ibuild/gen -Ibuild -c $PWD/k.cu";
    for (checkout, expected) in [("one", [2, 2]), ("two", [0, 0])] {
        let line = format!("cd {checkout}; $KERNELFAN {call} 2> ours; {call} -o plain.o 2> plain");
        assert_eq!(jobs_of(&project, &line, ["device-compile", "assemble"]), expected);
        let [ours, plain] = ["k.o", "plain.o"].map(|name| contents(&project, &format!("{checkout}/{name}")));
        let [our_names, plain_names] =
            ["ours", "plain"].map(|name| project.shell(&format!("grep _GLOBAL__N {checkout}/{name} | sort")));
        assert!(ours == plain && our_names == plain_names && !our_names.is_empty());
    }
}
