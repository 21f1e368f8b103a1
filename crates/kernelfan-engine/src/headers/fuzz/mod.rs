//! Compares the scanner with real compilers, and feeds damaged input to it and to the depfile parser.
//! `cargo xtask fuzz` runs these tests for longer.

mod agreement;
mod sources;

use std::process::Command;
use std::sync::Arc;

use fastrand::Rng;
use kernelfan_fuzz::mutations;

use super::depfile;
use super::directives::Directives;
use super::macros::Macros;
use crate::testing::Folder;

#[global_allocator]
static ALLOCATOR: kernelfan_fuzz::Allocator = kernelfan_fuzz::Allocator;

#[test]
fn fuzz_scanner() {
    let real = ["/usr/include/features.h", "/usr/include/assert.h"].map(|path| std::fs::read(path).unwrap());
    let random = &mut Rng::with_seed(1);
    let generated = std::iter::repeat_with(|| sources::source(random));
    let generated = generated.filter(|source| Directives::scan(source).untracked.is_none()).take(30);
    let words = [sources::MARKS, &["__has_include(", "\n#define ", "\n#include ", "\n#if ", ".include", ","]]
        .concat();
    mutations(generated.chain(real).collect(), words.leak(), |_, bytes| {
        let scan = Arc::new(Directives::scan(bytes));
        let mut macros = Macros::default();
        macros.new_names(&[("".into(), scan.clone())]);
        macros.unknown_sites();
        scan.untracked.is_none()
    });
}

const ODD_NAMES: [&str; 8] = ["a b.h", "#c.h", "$d.h", "e: f.h", "é.h", "g\\ h.h", "i%;=.h", "j\tk.h"];

/// What each compiler writes for a source that includes the odd names.
fn depfiles() -> [Vec<u8>; 2] {
    let folder = Folder::new(&ODD_NAMES.map(|name| (name, "")));
    folder.write("k.c", &ODD_NAMES.map(|name| format!("#include \"{name}\"\n")).concat());
    ["clang-19", "gcc"].map(|compiler| {
        let arguments = ["-M", "-MT", "out", "-nostdinc", "k.c"];
        Command::new(compiler).args(arguments).current_dir(folder.path("")).output().unwrap().stdout
    })
}

#[test]
fn fuzz_depfile() {
    mutations(depfiles().into(), &["\\", "\\\n", " ", ": ", "$", "#", "\r\n", "é"], |_, bytes| {
        !depfile::prerequisites(&String::from_utf8_lossy(bytes)).is_empty()
    });
}
