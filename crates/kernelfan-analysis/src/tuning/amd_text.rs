//! Reads the functions in llvm-objdump's listing of AMD's code, or in clang's assembly.

use std::collections::HashMap;

use super::amd_operands::{accesses, kind};
use super::code::{Code, Decoded, starts_with_any};
use crate::tidy::is_branch_label;

pub fn functions(listing: &str) -> Vec<Code> {
    let (mut all, mut labels, mut places) = (Vec::<Code>::new(), Vec::new(), Vec::new());
    for line in listing.lines() {
        let (text, comment) = line.split_once(" // ").or_else(|| line.split_once(';')).unwrap_or((line, ""));
        let text = text.trim();
        match text.strip_suffix(':').map(|name| name.trim_start_matches('<').trim_end_matches('>')) {
            Some(name) if name.contains(' ') => {}
            Some(name) if name.starts_with(".LBB") || is_branch_label(name) => labels.push(name.to_owned()),
            Some(name) if name.starts_with('.') => {}
            Some(symbol) => all.push(Code { symbol: symbol.into(), instructions: Vec::new() }),
            None if text.starts_with(".loc") => places = comment.split(" @[").filter_map(place).collect(),
            None if line.starts_with('\t') && text.starts_with(|char: char| char.is_ascii_lowercase()) => {
                let address = comment
                    .split_once(':')
                    .and_then(|(address, _)| u64::from_str_radix(address.trim(), 16).ok());
                let decoded = Decoded {
                    address,
                    labels: std::mem::take(&mut labels),
                    places: places.clone(),
                    ..decode(text)
                };
                all.last_mut().into_iter().for_each(|code| code.instructions.push(decoded.clone()));
            }
            None => {}
        }
    }
    all.retain(|code| !code.instructions.is_empty());
    let starts =
        all.iter().filter_map(|code| Some((code.instructions[0].address?, code.symbol.clone()))).collect();
    for code in &mut all {
        code.drop_padding();
        follow_far_jumps(code, &starts);
    }
    all
}

/// Reads `k.cl:12:3`.
fn place(text: &str) -> Option<(String, u32)> {
    let (file, line) = text.trim_matches([' ', ']']).rsplit_once(':')?.0.rsplit_once(':')?;
    Some((file.into(), line.parse().ok()?))
}

fn decode(text: &str) -> Decoded {
    let (read, written) = accesses(text);
    let target = starts_with_any(text, "s_branch s_cbranch").then(|| text.rsplit(' ').next()).flatten();
    Decoded {
        text: text.into(),
        kind: kind(text),
        targets: target.into_iter().map(Into::into).collect(),
        ends_flow: starts_with_any(text, "s_branch s_setpc s_set_pc s_endpgm"),
        read,
        written,
        ..Decoded::default()
    }
}

/// A call, and a branch too far for its own instruction, go to an address that is computed from the program counter.
fn follow_far_jumps(code: &mut Code, starts: &HashMap<u64, String>) {
    // What each pair of SGPRs was last made to point at, and the pair that is being added to.
    let (mut pointers, mut counter) = (HashMap::<String, String>::new(), None);
    for position in 0..code.instructions.len() {
        let Decoded { text, address, .. } = code.instructions[position].clone();
        let last = text.rsplit(' ').next().unwrap_or_default();
        if starts_with_any(&text, "s_getpc s_get_pc") {
            counter = Some((last.to_owned(), address.map(|address| address.wrapping_add(4))));
        } else if let Some((pair, after)) =
            counter.take_if(|_| starts_with_any(&text, "s_add_u32 s_add_co_u32"))
        {
            let offset = last.strip_prefix("0x").map_or(last.parse().ok(), |digits| {
                u32::from_str_radix(digits, 16).ok().map(|bits| bits as i32)
            });
            let name = match after.zip(offset).map(|(after, offset)| after.wrapping_add_signed(offset.into()))
            {
                Some(target) => starts.get(&target).cloned().or_else(|| label_at(code, target)),
                None => last.trim_start_matches('(').split(['@', '-']).next().map(Into::into),
            };
            pointers.extend(name.map(|name| (pair, name)));
        } else if let Some(name) =
            pointers.get(last).filter(|_| starts_with_any(&text, "s_swappc s_swap_pc s_setpc s_set_pc"))
        {
            let instruction = &mut code.instructions[position];
            if name.starts_with(".L") {
                instruction.targets.push(name.clone())
            } else {
                instruction.callee = Some(name.clone())
            }
        }
    }
}

/// Gives the instruction at `address` a label.
fn label_at(code: &mut Code, address: u64) -> Option<String> {
    let position =
        code.instructions.binary_search_by_key(&Some(address), |instruction| instruction.address).ok()?;
    code.instructions[position].labels.push(format!(".L{position}"));
    Some(format!(".L{position}"))
}
