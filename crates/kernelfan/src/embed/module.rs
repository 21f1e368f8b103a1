//! Writes the Rust module that holds a build's outputs. It needs no crate, and compiles in every edition.

use std::collections::BTreeSet;
use std::fmt::{Error, Write};

use rustc_hash::FxHashSet;

use crate::{Emit, Report};

/// The module's source. `folder` is the out-dir's path inside Cargo's `OUT_DIR`.
pub(super) fn text<'a>(report: &Report, kernels: impl Iterator<Item = &'a str>, folder: &str) -> String {
    outputs(report, folder).expect("a string takes all text") + &names(kernels.collect())
}

/// A module with a constant for each kernel. In their own module they clash with nothing beside the `include!`.
fn names(kernels: BTreeSet<&str>) -> String {
    let (mut constants, mut taken) = (String::new(), FxHashSet::default());
    for kernel in kernels {
        let mut constant =
            kernel.to_ascii_uppercase().replace(|char: char| !char.is_ascii_alphanumeric(), "_");
        if !constant.starts_with(|char: char| char.is_ascii_alphabetic()) {
            constant.insert(0, '_');
        }
        while !taken.insert(constant.clone()) {
            constant.push('_');
        }
        let words = format!("The kernel `{}`.", kernel.escape_debug());
        constants += &format!("    /// {words}\n    pub const {constant}: &str = {kernel:?};\n");
    }
    format!(
        "\n/// The kernels' names, for `find` and `bundle`.\n#[allow(dead_code)]\npub mod names {{\n{constants}}}\n"
    )
}

fn outputs(report: &Report, folder: &str) -> Result<String, Error> {
    let mut text = String::from("// Written by kernelfan.\n\n");
    text.extend([include_str!("interface.rs"), "\n", kernelfan_model::LOOKUP_SOURCE, "\n"]);
    // Each file is named by its digest. Equal outputs are thus embedded once, and the text changes whenever an
    // output does, which makes Cargo compile the crate again.
    let mut embedded = FxHashSet::default();
    let mut embed = |file: &str, digest: String, is_text: bool| {
        let name = format!("FILE_{}", digest[..32].to_uppercase());
        let path = format!("concat!(env!(\"OUT_DIR\"), {:?})", format!("/{folder}/{file}"));
        match (embedded.insert(digest), is_text) {
            (true, true) => writeln!(text, "static {name}: &str = concat!(include_str!({path}), \"\\0\");")?,
            (true, false) => {
                writeln!(text, "static {name}: &Aligned<[u8]> = &Aligned(*include_bytes!({path}));")?
            }
            (false, _) => {}
        }
        Ok(name)
    };
    let (mut codes, mut bundles) = (String::new(), String::new());
    for unit in report.units().iter().filter(|unit| unit.planned.settings.options.emit != Emit::Object) {
        let (Some(digest), target) = (unit.blake3(), unit.target()) else { continue };
        let name = embed(&unit.planned.file, digest, target.arch.is_ptx())?;
        let content = match target.arch.is_ptx() {
            true => format!(
                "bytes: before_nul({name}).as_bytes(), ptx: Some(before_nul({name})), with_nul: {name}"
            ),
            false => format!("bytes: &{name}.0, ptx: None, with_nul: \"\""),
        };
        let (kernel, covered, arch, target) =
            (unit.kernel(), target.arch.covers(), target.arch(), target.name());
        writeln!(
            codes,
            "    Code {{ kernel: {kernel:?}, target: {target:?}, arch: {arch:?}, {content}, covered: &{covered:?} }},"
        )?;
    }
    for bundle in report.bundles().iter().filter(|bundle| !bundle.planned.format.is_library()) {
        let Some(digest) = bundle.blake3() else { continue };
        let (name, kernel, format) =
            (embed(&bundle.planned.file, digest, false)?, bundle.name(), bundle.format());
        writeln!(bundles, "    Bundle {{ kernel: {kernel:?}, format: {format:?}, bytes: &{name}.0 }},")?;
    }
    writeln!(text, "\n/// Every kernel for every target.\npub static ALL: &[Code] = &[\n{codes}];")?;
    writeln!(
        text,
        "\n/// Every offload bundle and fatbin.\npub static BUNDLES: &[Bundle] = &[\n{bundles}];"
    )?;
    Ok(text)
}
