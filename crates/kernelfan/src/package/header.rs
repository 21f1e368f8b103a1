//! A C header that embeds a package's code.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use super::index::{Index, IndexedUnit};

/// In `header.h`, where its text starts, and what the tables replace.
const START: &str = "#include <string.h>\n\n";
const TABLES: &str = "extern const struct kernels_code kernels_all[];\n";

/// Writes the header called `name`, whose stem starts every identifier in it. The code is read from `folder`.
pub(super) fn write(out: &mut impl Write, name: &str, index: &Index, folder: &Path) -> io::Result<()> {
    let stem = Path::new(name)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .replace(|char: char| !char.is_ascii_alphanumeric(), "_");
    let prefix = if stem.starts_with(|char: char| char.is_ascii_alphabetic()) {
        stem
    } else {
        format!("kernels_{stem}")
    };
    let upper = prefix.to_uppercase();
    let units = index.units.iter().filter(|unit| super::load::driver(&unit.file.path).is_some());
    let bundles =
        index.bundles.iter().filter(|bundle| !matches!(bundle.format.as_str(), "archive" | "shared"));
    let rows: Vec<_> = (units.map(|unit| ([&unit.kernel, &unit.target, &unit.arch], &unit.file, Some(unit))))
        .chain(bundles.map(|bundle| ([&bundle.kernel, &bundle.format, &bundle.format], &bundle.file, None)))
        .collect();
    write!(
        out,
        "/* Written by kernelfan. */\n#ifndef {upper}_H\n#define {upper}_H\n\n#include <stddef.h>\n#include <string.h>\n\n"
    )?;
    let mut written = HashSet::new();
    for (_, file, _) in rows.iter().filter(|(_, file, _)| written.insert(&file.blake3)) {
        let array = format!("unsigned char bytes[{}]; long double alignment;", file.size + 1);
        writeln!(out, "static const union {{ {array} }} {prefix}_{} = {{{{", &file.blake3[..32])?;
        for line in std::fs::read(folder.join(&file.path))?.chunks(32) {
            line.iter().try_for_each(|byte| write!(out, "{byte},"))?;
            writeln!(out)?;
        }
        writeln!(out, "0}}}};\n")?;
    }
    let named = |text: &str| {
        text.replace("kernels_", &format!("{prefix}_")).replace("KERNELS_", &format!("{upper}_"))
    };
    let (types, functions) =
        include_str!("header.h").split_once(TABLES).expect("the template has a place for the tables");
    out.write_all(named(types.split_once(START).map_or(types, |(_, types)| types)).as_bytes())?;
    let mut variants = Vec::new();
    let mut variant_of = |unit: Option<&IndexedUnit>| -> io::Result<usize> {
        let pairs = unit.iter().flat_map(|unit| &unit.variant);
        let pairs: String = pairs
            .map(|(key, value)| format!("{{{}, {}}}, ", literal(key), literal(&value.to_string())))
            .collect();
        // The units of a kernel follow each other.
        if variants.last() != Some(&pairs) {
            writeln!(
                out,
                "static const struct {prefix}_value {prefix}_variant_{}[] = {{{pairs}{{NULL, NULL}}}};",
                variants.len()
            )?;
            variants.push(pairs);
        }
        Ok(variants.len() - 1)
    };
    let numbers = rows.iter().map(|(.., unit)| variant_of(*unit)).collect::<io::Result<Vec<_>>>()?;
    writeln!(out, "\nstatic const struct {prefix}_code {prefix}_all[] = {{")?;
    for ((names, file, unit), variant) in rows.iter().zip(numbers) {
        let (names, digest) = (names.map(|name| literal(name)).join(", "), &file.blake3[..32]);
        let covers = unit.map_or("NULL".into(), |unit| literal(&unit.covers.join(" ")));
        let position = unit.map_or(0, |unit| unit.position);
        writeln!(
            out,
            "    {{{names}, {prefix}_{digest}.bytes, {}, {prefix}_variant_{variant}, {covers}, {position}}},",
            file.size
        )?;
    }
    writeln!(
        out,
        "    {{NULL, NULL, NULL, NULL, 0, NULL, NULL, 0}}\n}};\n\n#define {upper}_COUNT {}",
        rows.len()
    )?;
    writeln!(out, "{}\n#endif", named(functions))
}

/// `text` as a C string. Escapes are octal because those end after three digits, whatever follows.
/// `?` is escaped too, since it could start a trigraph.
fn literal(text: &str) -> String {
    let spell = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(spell).collect::<String>())
}
