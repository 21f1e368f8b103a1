//! Makes a disassembler's text easy to read and to diff: removes addresses, and quotes source lines.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// The lines of all `parts`, tidied. Sources are found from `root`.
pub fn listing(parts: &[&str], root: &Path) -> String {
    let mut sources = SourceTexts::default();
    let lines = parts.iter().flat_map(|part| part.lines()).filter(|line| !line.contains("file format elf"));
    let mut lines: Vec<_> = lines
        .map(|line| with_source_text(line, root, &mut sources).unwrap_or_else(|| without_address(line)))
        .collect();
    drop_padding(&mut lines);
    lines.dedup_by(|a, b| a == b && (a.is_empty() || a.starts_with("; ")));
    lines.join("\n").trim_start_matches('\n').trim_end().to_owned() + "\n"
}

/// llvm-objdump puts a blank line before a branch label as it does before a function, so the function
/// would seem to end there.
pub fn without_gap_before_labels(text: &str) -> String {
    let mut pieces = text.split("\n\n<");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        text + if is_branch_label(piece.split('>').next().unwrap_or_default()) { "\n<" } else { "\n\n<" }
            + piece
    })
}

pub(crate) fn is_branch_label(name: &str) -> bool {
    name.strip_prefix('L').is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Whether an instruction is padding, provided that no real instruction follows it in its function. NVIDIA's padding
/// starts with a branch to its own `label`.
pub(crate) fn is_padding(instruction: &str, label: Option<&str>) -> bool {
    let instruction = instruction.trim().trim_end_matches([';', ' ']);
    matches!(
        instruction,
        "s_nop 0" | "s_code_end" | "..." | "NOP" | "v_illegal" | "v_cndmask_b32_e32 v0, s0, v0, vcc"
    ) || label.is_some_and(|label| instruction == format!("BRA `({label})"))
}

/// Removes the padding at the end of each function, scanning backwards.
fn drop_padding(lines: &mut Vec<String>) {
    let (mut is_at_end, mut kept) = (true, Vec::with_capacity(lines.len()));
    while let Some(line) = lines.pop() {
        let label = lines.last().and_then(|line| line.strip_suffix(':'));
        let heading = line.strip_prefix('<').and_then(|line| line.strip_suffix(">:"));
        if is_at_end && is_padding(&line, label) {
            lines.pop_if(|_| line.contains("BRA"));
            continue;
        }
        let is_instruction = line.starts_with('\t') && !line.trim_start().starts_with('.');
        is_at_end = heading.is_some_and(|name| !is_branch_label(name))
            || line.starts_with("//---")
            || is_at_end && !is_instruction;
        kept.push(line);
    }
    lines.extend(kept.into_iter().rev());
}

/// llvm-objdump puts an instruction's address in a comment after it, and nvdisasm in one before it.
fn without_address(line: &str) -> String {
    match (
        line.split_once("// 0000"),
        line.trim_start().strip_prefix("/*").and_then(|rest| rest.split_once("*/")),
    ) {
        (Some((instruction, _)), _) => instruction.trim_end().into(),
        (_, Some((_, instruction))) => format!("\t{}", instruction.trim()),
        _ => line.trim_end().into(),
    }
}

/// If `line` names a place in the source, a comment with that place and the source text there.
/// The three spellings are those of nvdisasm, of assembly and of llvm-objdump.
fn with_source_text(line: &str, root: &Path, sources: &mut SourceTexts) -> Option<String> {
    let line = line.trim();
    let (file, number) = match (line.strip_prefix("//## File \""), line.strip_prefix(".loc")) {
        (Some(rest), _) => rest.split_once("\", line ")?,
        (_, Some(rest)) => {
            rest.split_once("; ")?.1.split(" @[").next()?.rsplit_once(':')?.0.rsplit_once(':')?
        }
        _ => line.strip_prefix("; ")?.rsplit_once(':')?,
    };
    let (file, number) = (from_project(file, root), number.parse::<u32>().ok()?);
    let text = sources.line(file, number, root);
    Some(format!("; {file}:{number}  {text}").trim_end().into())
}

/// A path in a line table, relative to the project's folder if it is inside that.
pub(crate) fn from_project<'a>(file: &'a str, root: &Path) -> &'a str {
    let folders = [root, kernelfan_engine::os::WORKING_FOLDER_ALIAS.as_ref()];
    let inside = folders.iter().find_map(|folder| Path::new(file).strip_prefix(folder).ok()?.to_str());
    inside.unwrap_or(file).trim_start_matches("./")
}

/// The lines of the files that have been asked for.
#[derive(Default)]
pub struct SourceTexts(HashMap<String, Vec<String>>);

impl SourceTexts {
    /// Without its indentation, and empty if there is no such line.
    pub fn line(&mut self, file: &str, number: u32, root: &Path) -> &str {
        let read = || {
            let bytes =
                Some(root.join(file)).filter(|path| path.is_file()).and_then(|path| fs::read(path).ok());
            String::from_utf8_lossy(&bytes.unwrap_or_default())
                .lines()
                .map(|line| line.trim().into())
                .collect()
        };
        self.0
            .entry(file.into())
            .or_insert_with(read)
            .get((number as usize).wrapping_sub(1))
            .map_or("", String::as_str)
    }
}
