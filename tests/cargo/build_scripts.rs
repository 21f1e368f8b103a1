//! The library in build.rs, under the real Cargo. All crates share one workspace, so that it is compiled once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::support::is_extended;
use crate::support::project::{KERNEL, PLAIN, Project, Run, files_in};
use crate::support::tools::repository;

const BUILD_SCRIPT: &str = "fn main() -> kernelfan::Result<()> { kernelfan::embed(\"targets.toml\") }";

/// Amends the manifest with a generated source.
const GENERATING_SCRIPT: &str = r#"fn main() -> kernelfan::Result<()> {
    let source = std::env::var("OUT_DIR").unwrap() + "/made.cl";
    std::fs::write(&source, "kernel void made(global int *out) { *out = 7; }").unwrap();
    let manifest = kernelfan::Manifest::load("targets.toml")?.kernel(kernelfan::Kernel::new(source));
    kernelfan::Build::new(manifest).embed().map(drop)
}"#;

const DUMP: &str = r#"#![deny(warnings)]
include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
fn main() {
    for code in ALL.iter().filter(|code| code.kernel != "made") {
        assert_eq!(code.bytes.as_ptr().addr() % 16, 0);
        println!("{}/{}.hsaco {:?}", code.arch, code.kernel, code.bytes);
    }
}"#;

fn package(name: &str) -> String {
    format!(
        "[package]\nname = \"{name}\"\nedition = \"2024\"\n[build-dependencies]\nkernelfan.workspace = true\n"
    )
}

fn workspace() -> Project {
    let mut project =
        Project::with_kernel(&format!("#include \"v.h\"\n{KERNEL}"), "include = [\"first\", \"inc\"]");
    let library = repository().join("crates/kernelfan");
    let examples = std::fs::read_to_string(repository().join("examples/Cargo.toml")).unwrap();
    let profile = &examples[examples.find("[profile").unwrap()..];
    let members =
        format!("[workspace]\nmembers = [\"activations\", \"embed\", \"launch\", \"three/*\"]\n{profile}");
    let dependencies = format!("[workspace.dependencies]\nkernelfan.path = {library:?}");
    project.write("Cargo.toml", format!("{}{members}\n{dependencies}", package("top")));
    project.write("Cargo.lock", std::fs::read(repository().join("Cargo.lock")).unwrap());
    project.write("build.rs", GENERATING_SCRIPT);
    project.write("src/main.rs", [DUMP, include_str!("../released/embed.rs")].join("\n"));
    project.write("inc/v.h", "#define VALUE 1\n");
    for example in ["activations", "embed", "launch"] {
        let files = files_in(&repository().join("examples").join(example));
        files.iter().for_each(|(path, text)| project.write(&format!("{example}/{path}"), text));
    }
    for name in ["a", "b", "c"] {
        project.write(&format!("three/{name}/Cargo.toml"), package(name));
        project.write(&format!("three/{name}/build.rs"), BUILD_SCRIPT);
        project.write(&format!("three/{name}/src/lib.rs"), "");
        project.write(
            &format!("three/{name}/targets.toml"),
            crate::support::project::manifest("targets = [\"gcn1\"]"),
        );
        project.write(&format!("three/{name}/{name}.cl"), PLAIN);
    }
    let home = std::env::home_dir().unwrap();
    project
        .set_variable("CARGO_HOME", std::env::var_os("CARGO_HOME").map_or(home.join(".cargo"), Into::into));
    project.set_variable("RUSTC", std::path::Path::new(env!("CARGO")).with_file_name("rustc"));
    project.set_variable("CARGO_TARGET_DIR", target_folder());
    std::env::var("CARGO_INCREMENTAL")
        .into_iter()
        .for_each(|value| project.set_variable("CARGO_INCREMENTAL", value));
    let members =
        ["top", "activations", "embed", "launch", "a", "b", "c"].map(|name| format!("--package={name}"));
    cargo(&project, &[&["clean"], &members.each_ref().map(String::as_str)[..]].concat()).exits(0);
    project
}

/// That of the examples, in which `cargo xtask lint` has compiled the library already.
fn target_folder() -> PathBuf {
    repository().join("examples/target")
}

fn cargo(project: &Project, arguments: &[&str]) -> Run {
    project.program(env!("CARGO")).arg("--offline").args(arguments).output().unwrap().into()
}

#[test]
fn build_scripts_are_good_cargo_citizens() {
    let mut project = workspace();
    the_examples_work(&project);
    the_module_compiles_in_every_edition(&project);
    an_ml_library_builds_from_source_for_docs_and_from_its_package(&project);
    super::prebuilt::check(&output_of_script("embed", "build-script-build"));
    project.script_compiler(
        "touch $HERE/running.$$; ls $HERE | grep -c running >> $HERE/counts; sleep 0.2; rm $HERE/running.$$",
    );
    three_crates_share_two_jobs(&project);
    project.script_compiler("");
    every_edit_is_embedded_and_no_edit_runs_nothing(&project);
    another_compiler_on_path_is_noticed(&project);
    the_compilers_words_reach_the_user(&project);
}

fn the_examples_work(project: &Project) {
    let run = cargo(project, &["run", "-p", "embed", "sm_86", "12.0", "gfx90a:sramecc+:xnack-", "gfx1100"])
        .exits(0);
    let run = run.says("sm_86: sm_80, ").says("12.0: compute_80, ").says("lines of PTX");
    run.says("xnack-: gfx90a:xnack-, ").says("gfx1100: no code").says_times("fatbin has 0 bytes", 0);
    // Without a GPU, CUDA's runtime answers through the launcher.
    let run = cargo(project, &["run", "-p", "launch"]);
    assert!(
        run.text.contains("squared 1000 numbers") || run.text.contains("Error: \"cudaError"),
        "{}",
        run.text
    );
    cargo(project, &["build", "-v", "-p", "embed", "-p", "launch"]).exits(0).says_times("Running", 0);

    if !is_extended() {
        return;
    }
    project.edit("launch/targets.toml", r#"["8.0+PTX", "sm_90"]"#, "[\"gfx900\"]");
    project.edit("launch/targets.toml", "emit", "language = \"hip\"\nemit");
    project.shell("sed -i 's/cuda/hip/g; 1i #include <hip/hip_runtime.h>' launch/kernels/square.cu");
    let run = cargo(project, &["run", "-p", "launch"]);
    assert!(
        run.text.contains("squared 1000 numbers") || run.text.contains("Error: \"hipError"),
        "{}",
        run.text
    );
}

/// A file in one of the two folders that Cargo keeps for a crate's build script.
fn output_of_script(name: &str, file: &str) -> PathBuf {
    let mut folders = target_folder().join("debug/build").read_dir().unwrap().flatten();
    let is_it = |folder: &std::fs::DirEntry| {
        folder.file_name().to_string_lossy().starts_with(&format!("{name}-"))
            && folder.path().join(file).exists()
    };
    folders.find(is_it).unwrap().path().join(file)
}

fn the_module_compiles_in_every_edition(project: &Project) {
    let source = r#"#![deny(warnings)]
        mod kernels { include!(concat!(env!("OUT_DIR"), "/kernels.rs")); }
        fn main() {
            let code = kernels::find(kernels::names::SCALE, "12.0").unwrap();
            assert_eq!(code.ptx_c_str().unwrap().to_bytes().as_ptr_range(), code.bytes.as_ptr_range());
            assert_eq!(code.ptx.unwrap().as_bytes(), &include_bytes!(concat!(env!("OUT_DIR"), "/kernels/compute_80/scale.ptx"))[..]);
            assert!(kernels::find("scale", "8.6").unwrap().ptx_c_str().is_none());
        }"#;
    project.write("../old.rs", source);
    let out_dir = output_of_script("embed", "out");
    for edition in ["2015", "2018"] {
        project.shell(&format!("cd ..; OUT_DIR={out_dir:?} $RUSTC --edition {edition} old.rs; ./old"));
    }
    let instructions = std::fs::read_to_string(output_of_script("embed", "output")).unwrap();
    assert!(instructions.contains("cargo:rerun-if-changed=") && !instructions.contains("cargo::"));
}

fn an_ml_library_builds_from_source_for_docs_and_from_its_package(project: &Project) {
    let cargo_with = |variables: &[&[(&str, &str)]], line: &str| -> Run {
        let mut command = project.program(env!("CARGO"));
        command.envs(variables.concat()).arg("--offline").args(line.split(' ')).output().unwrap().into()
    };
    let launches = |run: Run, runtime: &str| {
        let words = ["softmax: Ok([[0.500, 0.500], [0.250, 0.750]])".into(), format!("Err(\"{runtime}Error")];
        assert!(words.iter().any(|words: &String| run.text.contains(words)), "{}", run.text);
        run
    };
    let (ada, vega) = (&[("CUDA_COMPUTE_CAP", "89")][..], &[("GPU_TARGETS", "gfx900")][..]);
    let bare = &[("PATH", "/usr/bin:/bin"), ("KERNELFAN_NVCC", "/none"), ("KERNELFAN_CLANG", "/none")][..];
    let run = "run -p activations 8.9 8.6 gfx900";

    let compiled = launches(cargo_with(&[ada], run).exits(0), "cuda");
    let compiled = compiled.says("8.9: compute_89").says("8.6: no code").says(".entry silu_f64");
    let amd =
        is_extended().then(|| launches(cargo_with(&[vega], run).exits(0), "hip").says("gfx900: gfx900"));
    assert!(!project.path("activations/kernels/types.h").exists());

    cargo_with(&[bare, &[("DOCS_RS", "1")]], "check -p activations").exits(0);
    cargo_with(&[bare, ada], "check -p activations").exits(101);

    let package = "$KERNELFAN package -D FAST_EXP=false -o ../project/activations/prebuilt";
    project.shell(&format!(
        "cp -r activations ../release; cd ../release; CUDA_COMPUTE_CAP='80;89' {package}/cuda"
    ));
    if let Some(amd) = amd {
        project.shell(&format!("cd ../release; GPU_TARGETS=gfx900 {package}/hip"));
        assert_eq!(cargo_with(&[bare, vega], run).exits(0).says_times("warning", 0).stdout, amd.stdout);
    }
    assert_eq!(cargo_with(&[bare, ada], run).exits(0).says_times("warning", 0).stdout, compiled.stdout);
    cargo_with(&[bare, ada], "build -v -p activations").exits(0).says_times("Running", 0);
    if is_extended() {
        cargo_with(&[bare, ada], "check -p activations -F fast-exp")
            .exits(101)
            .says("differs in its defines");
    }
    project.edit("activations/scripts/types.txt", "f64 double\n", "");
    cargo_with(&[bare, ada], run).exits(101).says("scripts/types.txt changed");
}

fn three_crates_share_two_jobs(project: &Project) {
    cargo(project, &["build", "-j2", "-p", "a", "-p", "b", "-p", "c"]).exits(0);
    let counts = project.notes("counts");
    assert_eq!(counts.len(), 9);
    assert!(counts.iter().all(|count| count == "1" || count == "2"), "{counts:?}");
}

fn every_edit_is_embedded_and_no_edit_runs_nothing(project: &Project) {
    let mut before = BTreeMap::new();
    for edit in [
        "true",
        "echo '#define VALUE 2' > inc/v.h",
        "sed -i '1a opt-level = 0' targets.toml",
        "mkdir first; echo '#define VALUE 3' > first/v.h; touch -d 2001-01-01 first/v.h",
        "cp k.cl new.cl",
        "rm k.cl",
    ] {
        let expected = {
            project.shell(edit);
            project.clean_outputs()
        };
        let listed: String = expected.iter().map(|(path, bytes)| format!("{path} {bytes:?}\n")).collect();
        assert!(cargo(project, &["run"]).exits(0).stdout == listed, "stale after {edit}");
        assert!(std::mem::replace(&mut before, expected) != before, "{edit} made no difference");
        cargo(project, &["build", "-v"]).exits(0).says_times("Running", 0);
    }
    assert!(!project.path("target/kernels").exists());
    project.take_compiles();
    cargo(project, &["clean", "-p", "top"]).exits(0);
    cargo(project, &["build", "-v"]).exits(0).says("build-script-build`");
    assert_eq!(project.take_compiles(), [""; 0]);
}

fn another_compiler_on_path_is_noticed(project: &Project) {
    project.shell("mkdir ../first ../second; ln -s /usr/lib/llvm-22/bin/clang ../second/clang");
    let embedded = |folders: &[&str]| {
        let folders = folders.iter().map(|name| project.beside(name)).chain(["/usr/bin".into()]);
        let mut command = project.program(env!("CARGO"));
        command.env_remove("KERNELFAN_CLANG").env("PATH", std::env::join_paths(folders).unwrap());
        Run::from(command.args(["--offline", "run"]).output().unwrap()).exits(0).stdout
    };
    let by_19 = embedded(&["first"]);
    assert!(embedded(&["first", "second"]) != by_19);
    project.link("../first/clang", "/usr/lib/llvm-19/bin/clang");
    assert!(embedded(&["first", "second"]) == by_19);
}

fn the_compilers_words_reach_the_user(project: &Project) {
    project.write("first/v.h", "#warning mind this\n#define VALUE 4\n");
    cargo(project, &["build"]).exits(0).says("warning: top@0.0.0: first/v.h:1:2: warning: mind this");
    project.write("first/v.h", "#define VALUE tpyo\n");
    cargo(project, &["build"])
        .exits(101)
        .says("undeclared identifier 'tpyo'")
        .says("affects: new for gfx900");
}

#[test]
fn the_library_works_inside_a_runtime_and_brings_no_terminal_or_network() {
    let project = Project::with_kernel(PLAIN, "");
    let build = kernelfan::Build::new(kernelfan::Manifest::load(project.path("targets.toml")).unwrap())
        .no_cache(true);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(runtime.block_on(async { build.run() }).unwrap().succeeded(), 1);

    let (library, command) = (crates_of("kernelfan"), crates_of("kernelfan-cli"));
    let has = |crates: &BTreeSet<String>, name| crates.iter().any(|it| it.starts_with(&format!("{name} v")));
    for name in ["clap", "notify", "indicatif", "hyper", "tonic", "rustls", "sled"] {
        assert!(!has(&library, name), "{name}");
    }
    for name in ["rayon", "tokio", "indicatif", "notify", "blake3", "sled"] {
        assert!(has(&command, name), "{name}");
    }
}

fn crates_of(package: &str) -> BTreeSet<String> {
    let arguments = ["tree", "--offline", "--edges=normal,build", "--prefix=none", "--package", package];
    let tree = crate::support::tools::output_of(std::process::Command::new(env!("CARGO")).args(arguments));
    tree.lines().map(|line| line.trim_end_matches(" (*)").into()).collect()
}
