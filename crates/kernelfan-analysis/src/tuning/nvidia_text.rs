//! Reads the functions in nvdisasm's listings. One listing has the source lines and another the live range of each
//! register, since nvdisasm does not print both at once.

use super::code::{Code, Decoded, Kind, Registers, starts_with_any};

const BRANCHES: &str = "BRA BRX JMP JMX CAL RET EXIT BSSY BSYNC BREAK BRK SSY SYNC PBK WARPSYNC";
const SHARED: &str = "LDS STS ATOMS";
const MEMORY: &str = "LD ST ATOM RED. REDG TEX TLD TXD TXQ SU UTMA UBLK CCTL";
const SCALAR: &str = "U R2UR S2UR LDCU NOP BAR DEPBAR MEMBAR ERRBAR YIELD";

/// The code of a kernel's section includes the functions that ptxas has copied into it.
pub fn functions(listing: &str) -> Vec<Code> {
    let (mut all, mut labels) = (Vec::<Code>::new(), Vec::new());
    let (mut places, mut is_new_place, mut first_column) = (Vec::new(), true, 0);
    // Whether this is the code of a routine without source lines, such as a division.
    let mut is_in_routine = false;
    for line in listing.lines() {
        let (text, table) = line.split_once("// |").or_else(|| line.split_once("// +")).unwrap_or((line, ""));
        let (text, registers) = (text.trim(), table.split('|').next().unwrap_or_default());
        if let Some(rest) = text.strip_prefix("//## File \"") {
            // Each inlined function has a line of its own, from the innermost on.
            is_in_routine = false;
            if std::mem::take(&mut is_new_place) {
                places.clear();
            }
            let place =
                |(file, rest): (&str, &str)| Some((file.to_owned(), rest.split(' ').next()?.parse().ok()?));
            places.extend(rest.split_once("\", line ").and_then(place));
        } else if let Some(name) = text.strip_suffix(':') {
            match name.strip_prefix(".text.") {
                Some(symbol) => all.push(Code { symbol: symbol.into(), instructions: Vec::new() }),
                None => labels.push(name.to_owned()),
            }
            labels.retain(|_| !name.starts_with(".text."));
            // nvdisasm names a line only when it changes, even at the start of the next kernel.
            is_in_routine = name.starts_with('$') || is_in_routine && !name.starts_with(".text.");
        } else if let Some((_, text)) = text.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) {
            let marked = |marks: &str| {
                let columns = registers.get(first_column..).unwrap_or_default().chars().enumerate();
                Registers::of(columns.filter(|(_, mark)| marks.contains(*mark)).map(|(number, _)| number))
            };
            let decoded = Decoded {
                labels: std::mem::take(&mut labels),
                places: if is_in_routine { Vec::new() } else { places.clone() },
                written: marked("^x"),
                live_before: marked("vx:"),
                live: marked("^vx:"),
                ..decode(text.trim().trim_end_matches([';', ' ']))
            };
            is_new_place = true;
            all.last_mut().into_iter().for_each(|code| code.instructions.push(decoded.clone()));
        } else if let Some(heading) = registers.find("# 0") {
            first_column = heading + "# ".len();
        }
    }
    all.iter_mut().for_each(Code::drop_padding);
    all
}

fn decode(text: &str) -> Decoded {
    let is_predicated = text.starts_with('@');
    let mut words = text.split_whitespace().skip(usize::from(is_predicated));
    let name = words.next().unwrap_or_default();
    let kind = match name {
        _ if starts_with_any(name, BRANCHES) => Kind::Branch,
        _ if starts_with_any(name, SHARED) => Kind::Shared,
        _ if starts_with_any(name, MEMORY) && !name.starts_with("LDCU") => Kind::Memory,
        _ if starts_with_any(name, SCALAR) => Kind::Scalar,
        _ => Kind::Vector,
    };
    let labels = text.split(['(', ')', ',', ' ', '"']).filter(|word| word.starts_with(".L"));
    let targets: Vec<_> =
        labels.filter(|_| starts_with_any(name, "BRA BRX JMP JMX CALL")).map(String::from).collect();
    // A branch may also have its condition in its name or before its target.
    let is_plain_branch =
        matches!(name, "BRA" | "BRA.U" | "JMP") && words.next().is_some_and(|word| word.starts_with('`'));
    let ends_flow = !is_predicated && (is_plain_branch || starts_with_any(name, "BRX JMX RET EXIT"));
    let routine = text.split(['(', ')']).find(|word| name.starts_with("CALL") && word.starts_with('$'));
    Decoded {
        text: text.into(),
        kind,
        targets,
        ends_flow,
        callee: routine.map(Into::into),
        ..Decoded::default()
    }
}
