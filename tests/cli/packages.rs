//! `kernelfan package` and `verify`.

use serde_json::Value;

use crate::support::project::{PLAIN, Project, files_in};
use crate::toolchains::bundles::bundled;

fn project() -> Project {
    let project = bundled(r#""Fiji", "Baffin", "gfx900", "gfx906""#, "");
    project.write("odd \"??!é.cl", PLAIN);
    project
}

#[test]
fn a_package_has_an_index_sums_and_a_header_that_compiles() {
    let project = project();
    project.run(&["package", "--output", "out", "--header"]).exits(0).says("Packaged 8 units and 2 bundles");
    project.shell("cd out && sha256sum -c --strict SHA256SUMS");
    let index: Value = serde_json::from_str(&project.read("out/index.json")).unwrap();
    let unit = &index["units"][0];
    assert_eq!((&unit["path"], &unit["arch"]), (&"baffin/k.hsaco".into(), &"gfx803".into()));
    assert_eq!(unit["size"], project.outputs()["baffin/k.hsaco"].len());
    assert_eq!(unit["inputs"]["v.h"], kernelfan_cache::Digest::of(b"#define VALUE 1\n").to_string());
    assert!(unit["toolchain"]["version"].as_str().unwrap().starts_with("19."));
    assert!(unit["flags"].as_array().unwrap().contains(&"-mcpu=gfx803".into()));

    project.write(
        "use.c",
        r#"
        #include <stdio.h>
        #include <string.h>
        #include "out/kernels.h"
        int main(void) {
            for (int i = 0; i < KERNELS_COUNT; i++)
                if (!strcmp(kernels_all[i].kernel, "odd \"?\?!é") && !strcmp(kernels_all[i].target, "gfx906"))
                    fwrite(kernels_all[i].bytes, 1, kernels_all[i].size, stdout);
        }"#,
    );
    project.shell("for cc in 'gcc -std=c99' g++; do $cc -Wall -Werror -pedantic use.c -o use; ./use | cmp - out/gfx906/odd*; done");
}

#[test]
fn verify_finds_every_changed_missing_or_extra_file_in_both_forms() {
    let project = project();
    project.run(&["package", "-o", "good.tar.zst"]).exits(0);
    project
        .run(&["verify", "good.tar.zst", "--load"])
        .exits(0)
        .says("no GPU here runs it")
        .says("0 loaded, 10 not tried");
    for (damage, words) in [
        ("printf x | dd of=fiji/k.hsaco conv=notrunc", "fiji/k.hsaco was changed"),
        ("rm k.hipfb", "k.hipfb is missing"),
        ("touch fiji/.more", "fiji/.more is not in the index"),
        ("sed -i s/-O3/-O2/ index.json", "SHA256SUMS and index.json disagree"),
        ("rm index.json", "it has no index.json"),
        ("sed -i '2s/1/2/' index.json", "it has version 2"),
        ("ln -sf ../baffin/k.hsaco fiji/k.hsaco", "fiji/k.hsaco is not a plain file"),
    ] {
        project.shell(&format!("rm -rf bad; mkdir bad; cd bad; tar -xf ../good.tar.zst; $KERNELFAN verify .; {damage}; tar -caf ../bad.tar.zst ."));
        project.run(&["verify", "bad"]).exits(1).says(words);
        project.run(&["verify", "bad.tar.zst"]).exits(1).says(words);
    }
    project.shell("head -c -3 good.tar.zst > cut.tar.zst");
    project.run(&["verify", "cut.tar.zst"]).exits(1).says("is no whole package");
    project.shell("zstd -dq good.tar.zst; tar -rPf good.tar --transform 's,^,../,' v.h; zstd -qf good.tar");
    project.run(&["verify", "good.tar.zst"]).exits(1).says("../v.h is not a plain file inside the package");
    assert!(!project.beside("v.h").exists());
}

#[test]
fn nothing_is_shipped_after_a_failure_and_only_a_package_is_replaced() {
    let project = project();
    project.run(&["package", "-o", "out"]).exits(0);
    project.run(&["package", "-o", "out", "-k", "k"]).exits(0).says("4 units and 1 bundle ");
    let before = files_in(&project.path("out"));
    assert_eq!(before.len(), 7);
    project.write("v.h", "");
    project
        .run(&["package", "-o", "out"])
        .exits(1)
        .says("no package was written, because k for Fiji and 3 more");
    assert!(files_in(&project.path("out")) == before);
    project.write("out/notes.txt", "mine");
    for output in ["out", ".", "k.cl"] {
        project.run(&["package", "-o", output]).exits(2).says("so it is not replaced");
    }
    project.run(&["package", "-o", "out.zip"]).exits(2).says("ends in .tar.zst");
}

#[test]
fn shards_share_out_the_compiles_and_merge_into_the_same_package() {
    let (whole, gathered) = (project(), project());
    whole.run(&["package", "-o", "p.tar.zst"]).exits(0);
    for number in 1..=3 {
        let shard = project();
        let run = shard.build(&["--shard", &format!("{number}/3")]).exits(0).compiles(2);
        gathered.write(&format!("{number}.json"), run.report.to_string());
        shard
            .outputs()
            .iter()
            .for_each(|(path, bytes)| gathered.write(&format!("target/kernels/{path}"), bytes));
    }
    let merge =
        |reports: &[&str]| gathered.run(&[&["package", "-o", "p.tar.zst", "--from"], reports].concat());
    merge(&["1.json", "3.json"]).exits(2).says("shard 2/3 is missing");
    merge(&["3.json", "1.json", "2.json"]).exits(0);
    gathered.shell(&format!("cmp p.tar.zst {}", whole.path("p.tar.zst").display()));

    gathered.shell("echo >> target/kernels/gfx900/k.hsaco");
    merge(&["1.json", "2.json", "3.json"]).exits(2).says("gfx900/k.hsaco is not the file that was built");
    gathered.shell("rm -r target; echo '#define VALUE 2' >v.h");
    gathered.run(&["build", "--shard", "2/3", "--report", "2.json"]).exits(0);
    merge(&["1.json", "2.json", "3.json"]).exits(2).says("different versions of v.h");
    gathered.build(&["--shard", "4/3"]).exits(2).says("no shard 4/3");
}

#[test]
fn shards_with_different_settings_are_refused() {
    let project = bundled(r#""gfx900", "gfx906""#, "");
    let text = project.read("targets.toml") + "\n[[override]]\ntargets = ['gfx906']\ndefines = { OWN = 1 }\n";
    project.write("targets.toml", &text);
    project.run(&["build", "--shard=1/2", "--report=1.json"]).exits(0);
    let merge_with = |manifest: String, flags: &[&str]| {
        project.write("targets.toml", manifest);
        project.run(&[&["build", "--shard=2/2", "--report=2.json"], flags].concat()).exits(0);
        project.run(&["package", "-o", "p", "--from", "1.json", "2.json"])
    };
    for flag in ["-DMORE=1", "-I."] {
        merge_with(text.clone(), &[flag]).exits(2).says("different -D or -I options");
    }
    merge_with(text.clone(), &["-tgfx900,gfx908"]).exits(2).says("different targets or kernels");
    for manifest in [
        format!("opt-level = 1\n{text}"),
        format!("{text}flags = ['-w']"),
        text.replace("OWN = 1", "OWN = 2"),
    ] {
        merge_with(manifest, &[]).exits(2).says("different settings in targets.toml");
    }
    assert!(!project.path("p").exists());
    merge_with(format!("# A comment.\ntimeout = '1h'\n{text}").replace('\n', "\r\n"), &[]).exits(0);
}
