//! A cache that knows this machine's compilers, and no test's sources. To hash and probe those takes longer than most
//! tests' own work, so each project starts with a copy.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::project::Project;

const MANIFEST: &str = "targets = ['gfx900', 'gfx906', 'gfx90a:xnack+', 'gfx1030', 'sm_80', 'spirv64', 'tgllp']
[[kernel]]\nsource = 'opencl.cl'
[[kernel]]\nsource = 'hip.hip'
[[kernel]]\nsource = 'cuda.cu'
[[kernel]]\nsource = ['hip.hip', 'cuda.cu']\nname = '{stem}-object'\nemit = 'object'\ntargets = ['gfx900', 'sm_80']\nstd = 'c++14'
[[kernel]]\nsource = 'openmp.c'\nlanguage = 'openmp'\ntargets = ['gfx900', 'gfx1030']";

/// `any_system` needs only the first kernel's compiler.
const OPENCL_MANIFEST: &str = "targets = ['gfx900']\n[[kernel]]\nsource = 'opencl.cl'";

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources = ["opencl.cl", "hip.hip", "cuda.cu", "openmp.c"].map(|name| (name, "typedef int warm;\n"));
    let is_full = env!("CARGO_CRATE_NAME") == "end_to_end";
    let project = Project::with_empty_cache(
        &[&sources[..], &[("targets.toml", if is_full { MANIFEST } else { OPENCL_MANIFEST })]].concat(),
    )
    .with_real_headers();
    // `explain` asks all that a build would, and compiles nothing.
    project.run(&["explain"]).says("would");
    // Several tests run `doctor`, which asks about every toolchain.
    if is_full {
        project.remove("targets.toml");
        project.run(&["doctor"]);
    }
    let folder =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("warm-cache-{}", env!("CARGO_CRATE_NAME")));
    let _ = fs::remove_dir_all(&folder);
    copy(&project.beside("cache"), &folder);
    let _ = fs::remove_file(folder.join("kernelfan-v1/index/counts"));
    folder
});

pub(super) fn copy_to(folder: &Path) {
    copy(&FOLDER, folder);
}

fn copy(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from) {
        let (entry, copy) =
            entry.map(|entry| (entry.clone(), to.join(entry.path().strip_prefix(from).unwrap()))).unwrap();
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)
        } else {
            fs::copy(entry.path(), copy).map(drop)
        }
        .unwrap();
    }
}
