//! `[[bundle]]`, as the vendors' tools read the files.

use super::vendors::{cuobjdump, storing};
use crate::support::project::{KERNEL, Project};
use crate::support::tools::{LIGHT_HIP, newer_libraries};

const BUNDLER: &str = "$TEST_LLVM19/bin/clang-offload-bundler --type=o --input=target/kernels/k.hipfb";

pub(crate) fn bundled(targets: &str, more: &str) -> Project {
    let manifest =
        format!("targets = [{targets}]\n[[kernel]]\nsource = \"*.cl\"\n[[bundle]]\nformat = \"hip\"\n{more}");
    Project::new(&[
        ("targets.toml", &manifest),
        ("k.cl", &format!("#include \"v.h\"\n{KERNEL}")),
        ("v.h", "#define VALUE 1\n"),
    ])
}

#[test]
fn an_offload_bundle_lists_and_unpacks_each_arch_once() {
    for (more, magic) in [("", &b"__CLANG"[..]), ("compress = true", b"CCOB")] {
        let project = bundled(r#""Fiji", "Baffin", "gfx90a:xnack+", "gfx90a:xnack-", "spirv64""#, more);
        let bundle = project.built().report["bundles"][0].clone();
        assert_eq!(
            (&bundle["status"], &bundle["output"]),
            (&"built".into(), &"target/kernels/k.hipfb".into())
        );
        assert!(project.outputs()["k.hipfb"].starts_with(magic));
        assert_eq!(project.shell(&format!("{BUNDLER} --list")).matches("amdgcn").count(), 3);
        for (id, folder) in [("gfx803", "fiji"), ("gfx90a:xnack-", "gfx90a_xnack-")] {
            project
                .shell(&format!("{BUNDLER} --unbundle --targets=hipv4-amdgcn-amd-amdhsa--{id} --output=one"));
            project.shell(&format!("cmp one target/kernels/{folder}/k.hsaco"));
        }
        for change in ["true", "echo >> target/kernels/k.hipfb", "rm -r target"] {
            project.shell(change);
            let again = &project.built().compiles(0).report["bundles"][0];
            assert_eq!(
                (&again["status"], &again["blake3"]),
                (&"cached".into(), &bundle["blake3"]),
                "{change}"
            );
        }
        assert!(project.outputs() == project.clean_outputs());
    }
}

#[test]
fn a_fatbin_holds_cubins_and_ptx() {
    for compress in [false, true] {
        let manifest = format!(
            "targets = [\"8.0+PTX\", \"sm_90a\"]\n[[kernel]]\nsource = \"k.cu\"\nname = \"a,b\"\n[[bundle]]\nformat = \"fatbin\"\ncompress = {compress}"
        );
        let project = Project::new(&[("targets.toml", &manifest), ("k.cu", &storing("k.cu", "1"))]);
        project.built();
        let listed = cuobjdump(&["-lelf", "-lptx"], &project.path("target/kernels/a,b.fatbin"));
        assert!(
            ["sm_80.cubin", "sm_90a.cubin", "sm_80.ptx"].iter().all(|name| listed.contains(name)),
            "{listed}"
        );
    }
}

#[test]
fn no_bundle_is_partial_or_outdated() {
    let project = bundled(r#""gfx900", "gfx906""#, "");
    let has_bundle = || project.outputs().contains_key("k.hipfb");
    project.build(&["-t", "gfx900"]).exits(0).says("k for gfx906 is not in this build");
    assert!(!has_bundle());
    project.build(&["-k", "k"]).exits(0);
    let whole = project.outputs();
    project.build(&["-t", "gfx900"]).exits(0);
    assert!(has_bundle() && project.outputs() == whole);

    project.write("v.h", "#define VALUE 2\n");
    project.build(&["-t", "gfx900"]).exits(0);
    assert!(!has_bundle());
    project.built();
    assert!(has_bundle());
    project.write("v.h", "#define VALUE 2\n#ifdef __gfx906__\n#error no\n#endif\n");
    let run = project.build(&[]).exits(1).says("was not written: k for gfx906 failed");
    assert!(!has_bundle() && run.report["bundles"][0]["output"].is_null());

    project.write("v.h", "#define VALUE 2\n");
    project.built();
    project.edit("targets.toml", "[[bundle]]\nformat = \"hip\"", "");
    project.built();
    assert!(!has_bundle());
}

#[test]
fn a_bundle_that_cannot_be_is_refused_before_anything_is_built() {
    let fiji_only = "[[override]]\ntargets = [\"Fiji\"]\ndefines = { A = 1 }";
    for (targets, more, words) in [
        (r#""gfx90a", "gfx90a:xnack+""#, "", "gfx90a and gfx90a:xnack+ cannot share a bundle"),
        (r#""Fiji", "Baffin""#, fiji_only, "Fiji and Baffin cannot share a bundle"),
        (r#""sm_80""#, "", "this bundle is empty"),
        (r#""gfx900""#, "kernels = [\"kk\"]", "`kk` matches no kernel"),
        (r#""gfx900""#, "[[bundle]]\nformat = \"hip\"", "two bundles would be written to k.hipfb"),
        (r#""gfx900""#, "[[bundle]]\nformat = \"archive\"\nname = \"../a\"", "a library's name"),
        (r#""gfx900""#, "compres = true", "did you mean `compress`?"),
    ] {
        let project = bundled(targets, more);
        project.build(&[]).exits(2).says(words).says("targets.toml:");
        assert!(!project.path("target").exists());
    }
}

#[test]
fn an_archive_holds_host_objects_with_the_code_of_all_targets() {
    let source = |name: &str| {
        format!(
            "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\nnamespace {{ __global__ void k(int *out) {{ *out = 1; }} }}\n\
         extern \"C\" void {name}(int *out) {{ k<<<1, 1>>>(out); }}\n"
        )
    };
    let manifest = "targets = [\"gfx900\", \"gfx906\", \"8.0+PTX\"]\nemit = \"object\"\n[[kernel]]\nsource = [\"a.hip\", \"b.cu\"]\n\
        [[bundle]]\nformat = \"archive\"\nname = \"both\"";
    let project = Project::new(&[
        (
            "targets.toml",
            &format!("std = 'c++14'\n{manifest}\n[[override]]\nlanguages = ['hip']\nflags = '{LIGHT_HIP}'"),
        ),
        ("a.hip", &source("on_amd")),
        ("b.cu", &source("on_nvidia")),
    ]);
    let run = project.built().compiles(2).says("4 succeeded");
    let symbols = project.shell("nm target/kernels/libboth.a");
    assert!(symbols.contains("T on_amd") && symbols.contains("T on_nvidia"), "{symbols}");
    let listed = cuobjdump(&["-lelf", "-lptx"], &project.path("target/kernels/b.o"));
    assert!(listed.contains("sm_80.cubin") && listed.contains("sm_80.ptx"), "{listed}");
    let ids = project.shell("strings target/kernels/a.o");
    assert!(ids.contains("amdhsa--gfx900") && ids.contains("amdhsa--gfx906"));
    run.assert_first_command_reproduces(&project);
}

#[test]
fn an_entry_has_its_archs_very_name_or_there_is_no_bundle() {
    for more in ["", "compress = true"] {
        let libraries = format!("{more}\n[toolchains.clang]\ndevice-libs = \"{}\"", newer_libraries());
        let project = bundled(r#""gfx942", "gfx950:xnack+", "gfx950:xnack-""#, &libraries);
        project.built();
        let listed = project.shell(&format!("{} --list", BUNDLER.replace("19", "22")));
        let mut ids: Vec<_> =
            listed.lines().filter_map(|line| Some(line.split_once("amdhsa--")?.1)).collect();
        ids.sort_unstable();
        assert_eq!(ids, ["gfx942", "gfx950:xnack+", "gfx950:xnack-"]);

        // A clang that knows gfx950, beside a bundler that does not.
        project.shell(
            "mkdir ../bin; cp -L $TEST_LLVM22/bin/clang ../bin/clang; ln -s $TEST_LLVM22/lib ../lib\n\
             ln -s $TEST_LLVM22/bin/ld.lld $TEST_LLVM19/bin/clang-offload-bundler $TEST_LLVM19/bin/llvm-objcopy ../bin",
        );
        project.edit("targets.toml", "device-libs", "path = \"../bin/clang\"\ndevice-libs");
        project.build(&[]).exits(1).says("does not know gfx950:xnack+").says("clang-tools-22");
        assert!(!project.outputs().contains_key("k.hipfb"));
    }
}

#[test]
fn a_fatbin_refuses_an_arch_with_its_family_and_takes_it_with_its_specific_form() {
    let manifest =
        "targets = [\"sm_100f\", \"sm_100\"]\n[[kernel]]\nsource = \"k.cu\"\n[[bundle]]\nformat = \"fatbin\"";
    let project = Project::new(&[("targets.toml", manifest), ("k.cu", &storing("k.cu", "1"))]);
    project.build(&[]).exits(2).says("sm_100 and sm_100f cannot share a bundle");
    project.edit("targets.toml", "\"sm_100\"", "\"sm_100a\"");
    project.built();
}
