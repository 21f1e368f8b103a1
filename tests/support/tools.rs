//! Where the tests' compilers and peers are. A missing one fails the test that needs it.

use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const CLANG: &str = "/usr/bin/clang-19";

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
