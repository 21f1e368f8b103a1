//! Where the tests' compilers and peers are. A missing one fails the test that needs it.

use std::path::{Path, PathBuf};
use std::process::Command;

/// The folder with the programs that stand in for Debian's, if `cargo xtask test` had to take them from conda-forge.
pub(crate) fn from_conda_forge() -> Option<String> {
    Some(std::env::var("KERNELFAN_TEST_SYSTEM").ok()? + "/links")
}

/// A value for PATH that has clang and the everyday programs, and no CUDA.
pub(crate) fn system_path() -> String {
    from_conda_forge().map_or(String::new(), |links| links + ":") + "/usr/bin:/bin"
}

/// The folder that has this LLVM's `bin` and `lib`.
pub(crate) fn llvm(version: u32) -> String {
    match from_conda_forge() {
        Some(_) => installed(&format!("llvm-{version}")).display().to_string(),
        None => format!("/usr/lib/llvm-{version}"),
    }
}

/// The device libraries that kernelfan finds by itself.
pub(crate) fn device_libraries() -> String {
    from_conda_forge().map_or("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode".into(), |_| newer_libraries())
}

/// The compiler that kernelfan chooses for AMD by itself.
pub(crate) fn clang() -> String {
    from_conda_forge().unwrap_or("/usr/bin".into()) + "/clang-19"
}

/// Flags that replace HIP's headers, for a test that is not about those.
pub(crate) const LIGHT_HIP: &str =
    concat!("-nogpuinc -include ", env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/light_hip.h");

/// The same as a folder, for a source that includes HIP's header.
pub(crate) const LIGHT_HIP_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/light");

/// A folder that `cargo xtask test` fills.
pub(crate) fn installed(name: &str) -> PathBuf {
    let path = std::env::home_dir().unwrap().join(".cache/kernelfan-tools").join(name);
    assert!(path.exists(), "{} is missing: run `cargo xtask test`", path.display());
    path
}

/// Device libraries that reach to gfx1201.
pub(crate) fn newer_libraries() -> String {
    installed("rocm/lib/amdgcn/bitcode").display().to_string()
}

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().into()
}

/// All that a command prints. It must succeed.
pub(crate) fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{text}");
    text
}

/// The processor that an AMD code object is for, as LLVM's own tool reads it.
pub(crate) fn amd_processor(path: &Path) -> String {
    let header = output_of(Command::new("llvm-readelf-22").arg("-h").arg(path));
    assert!(header.contains("DYN (Shared object file)"), "{header}");
    header.split(", ").find(|flag| flag.starts_with("gfx")).unwrap().split_whitespace().next().unwrap().into()
}

pub(crate) fn symbols(path: &Path) -> String {
    output_of(Command::new("llvm-readelf-22").arg("-s").arg(path))
}
