//! Builds every manifest that the README and the manual show, and runs their `kernelfan` commands.

use std::fs;

use crate::support::is_extended;
use crate::support::project::{PLAIN, Project};
use crate::support::tools::{installed, newer_libraries, repository};

/// It includes the vendor's header, as real sources do, since a define in an example may break that.
const HIP: &str = "#include <hip/hip_runtime.h>\n__global__ void k(int *out) { *out = threadIdx.x; }\n";
const CUDA: &str = "__global__ void k(int *out) { *out = threadIdx.x; }\n";
const SHADER: &str = "#version 450\nlayout(constant_id = 0) const int BLOCK_SIZE = 1;\nvoid main() {}\n";

/// Each block in this language, with its page's name.
pub(super) fn blocks(language: &str) -> Vec<(String, String)> {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut blocks = Vec::new();
    for page in pages
        .chain([repository().join("README.md")])
        .filter(|page| page.extension().is_some_and(|end| end == "md"))
    {
        let (name, text) = (page.file_name().unwrap().to_string_lossy(), fs::read_to_string(&page).unwrap());
        let starts = text.split(&format!("```{language}\n")).skip(1).map(str::to_owned).collect::<Vec<_>>();
        blocks.extend(
            starts.iter().map(|start| (name.to_string(), start.split_once("```").unwrap().0.to_owned())),
        );
    }
    blocks
}

/// A project with this manifest, what a fragment lacks of a whole one, and a file for each path that it names.
fn project_of(example: &str) -> Project {
    let mut manifest = example
        .replace("\"native\"", "\"sm_80\"")
        .replace("/opt/rocm/amdgcn/bitcode", &newer_libraries())
        .replace("/usr/local/cuda-12.8", installed("cuda").to_str().unwrap());
    if !manifest.lines().take_while(|line| !line.starts_with('[')).any(|line| line.starts_with("targets =")) {
        manifest.insert_str(0, "targets = [\"Tahiti\"]\n");
    }
    if !manifest.contains("[[kernel]]") {
        manifest += "[[kernel]]\nsource = \"gemm.cl\"\n";
    }
    let mut project = Project::new(&[("targets.toml", &manifest)]);
    for (line, path) in
        manifest.lines().flat_map(|line| line.split('"').skip(1).step_by(2).map(move |text| (line, text)))
    {
        let text = match path.rsplit('.').next().unwrap() {
            _ if !["source", "exclude", "link"].iter().any(|key| line.starts_with(key)) => continue,
            _ if line.starts_with("link") => "",
            "cl" => &PLAIN.replace(" k(", " blur_h("),
            "hip" => HIP,
            "comp" => SHADER,
            _ => CUDA,
        };
        project.write(&path.replace('*', "k"), text);
    }
    project.write("table.py", "print('#define SIZES', open('sizes.csv').read())");
    project.write("sizes.csv", "1, 2");
    project.set_variable("CUTLASS_DIR", project.beside("cutlass"));
    project
}

#[test]
fn every_manifest_in_the_manual_builds() {
    let mut examples = blocks("toml");
    examples.retain(|(_, example)| !example.contains("dependencies]"));
    assert!(examples.len() >= 10);
    let mut failures = Vec::new();
    for (page, example) in examples {
        let project = project_of(&example);
        // Its servers are made up, so it is only read.
        if example.contains("[remote]") {
            drop(kernelfan::Manifest::load(project.path("targets.toml")).unwrap());
            continue;
        }
        // To compile every example takes about a minute, so the short form only plans all but the README's.
        let run =
            if is_extended() || page == "README.md" { project.build(&[]) } else { project.run(&["explain"]) };
        failures.extend((run.code != 0).then(|| format!("in {page}:\n{example}\n{}", run.text)));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_command_in_the_manual_succeeds() {
    let manifest = "targets = [\"gfx900\", \"gfx1030\"]\n[[kernel]]\nsource = \"blur.cl\"\n";
    let mut count = 0;
    // `recipes.rs` follows these two from top to bottom.
    for (page, example) in
        blocks("sh").into_iter().filter(|(page, _)| !["tutorial.md", "launcher.md"].contains(&&**page))
    {
        let project = Project::new(&[("saxpy.cl", PLAIN), ("scale.comp", SHADER)]);
        if !example.contains("kernelfan init") {
            project.write("targets.toml", manifest);
            project.write("blur.cl", PLAIN.replace(" k(", " blur_h("));
        }
        // The other lines install software or start servers, and `--load` needs a GPU.
        for line in example
            .lines()
            .filter(|line| line.starts_with("kernelfan ") || line.ends_with(" kernelfan build"))
        {
            println!("in {page}: {line}");
            project.shell(&line.replace("kernelfan ", "$KERNELFAN ").replace(" --load", ""));
            count += 1;
        }
    }
    assert!(count >= 8);
}

#[test]
fn all_rust_in_the_manual_is_compiled() {
    let words = |text: &str| text.split_whitespace().collect::<String>();
    let scripts = fs::read_dir(repository().join("examples")).unwrap();
    let scripts = scripts.filter_map(|entry| fs::read_to_string(entry.unwrap().path().join("build.rs")).ok());
    let compiled = words(&scripts.chain([include_str!("rust.rs").into()]).collect::<String>());
    // The generated module exists only under Cargo, where `cargo.rs` uses it.
    for (page, example) in blocks("rust").iter().filter(|(_, example)| !example.contains("include!(")) {
        assert!(compiled.contains(&words(example)), "copy this from {page} to rust.rs:\n{example}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_the_index_has_every_page() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages: Vec<_> = pages.filter(|page| page.extension().is_some_and(|end| end == "md")).collect();
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|char| char.is_alphanumeric() || " -_".contains(*char));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    let (mut broken, index) = (Vec::new(), fs::read_to_string(repository().join("docs/README.md")).unwrap());
    for page in pages
        .iter()
        .cloned()
        .chain(["README.md", "ARCHITECTURE.md", "CHANGELOG.md"].map(|name| repository().join(name)))
    {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        for link in prose
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&file)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            broken.extend(
                (!file.exists() || !heading.is_empty() && !has_heading())
                    .then(|| format!("{}: {link}", page.display())),
            );
        }
    }
    let names = pages.iter().map(|page| page.file_name().unwrap().to_str().unwrap());
    broken.extend(
        names.filter(|name| *name != "README.md" && !index.contains(&format!("({name})"))).map(String::from),
    );
    assert_eq!(broken, [""; 0]);
}
