//! The lines that `ptxas -v` and `nvlink -v` print: reads spills from them, and hides them from users.

use std::collections::HashMap;

/// The log without the information lines of `ptxas -v` and `nvlink -v`. Warnings and errors stay.
pub fn without_figures(log: &str) -> String {
    log.split_inclusive('\n')
        .filter(|line| information(line).is_none() && spill_stores(line).is_none())
        .collect()
}

/// The part of a host object's log that is about `arch`. Each run of ptxas starts with its total of global memory, and
/// names the arch with each kernel.
pub fn log_of_arch(log: &str, arch: &str) -> String {
    let (lines, name): (Vec<_>, _) = (log.split_inclusive('\n').collect(), format!(" for '{arch}'"));
    let sections = lines.chunk_by(|_, line| !line.contains(" bytes gmem"));
    let own = sections.filter(|section| section.iter().any(|line| line.trim_end().ends_with(&name)));
    own.flatten().copied().collect()
}

/// Bytes of spill stores by symbol. ptxas may copy a callee into each kernel, and name that copy `$kernel$callee`.
/// The log does not say whether it has, so a callee is listed under both names.
pub(crate) fn spills(log: &str) -> HashMap<String, u32> {
    let mut spills = HashMap::new();
    let (mut kernel, mut symbol) = ("", None);
    for line in log.lines() {
        let after = |start| information(line)?.strip_prefix(start);
        if let Some(rest) = after("Compiling entry function '") {
            kernel = rest.split('\'').next().unwrap_or_default();
        } else if let Some(name) = after("Function properties for ") {
            symbol = Some(name);
        } else if let Some(bytes) = spill_stores(line)
            && let Some(symbol) = symbol.take()
        {
            spills.insert(symbol.into(), bytes);
            spills.extend((symbol != kernel).then(|| (format!("${kernel}${symbol}"), bytes)));
        }
    }
    spills
}

fn information(line: &str) -> Option<&str> {
    let (head, text) = line.split_once(':')?;
    matches!(head.trim_end(), "ptxas info" | "nvlink info").then(|| text.trim())
}

/// Reads the line that follows "Function properties", which has no prefix.
fn spill_stores(line: &str) -> Option<u32> {
    let (frame, rest) = line.trim_start().split_once(" bytes stack frame, ")?;
    frame.parse::<u32>().ok()?;
    rest.split_once(" bytes spill stores")?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "\
a.cu(3): warning #177-D: variable \"x\" was declared but never referenced
ptxas info    : Compiling entry function 'f' for 'sm_90'
ptxas info    : Function properties for f
    88 bytes stack frame, 84 bytes spill stores, 80 bytes spill loads
ptxas info    : Used 64 registers, used 0 barriers
ptxas warning : Registers are spilled to local memory in function 'f', 84 bytes spill stores
ptxas info    : Function properties for g
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
nvlink info    : 0 bytes gmem
nvlink error   : Undefined reference to 'h'
";

    #[test]
    fn spills_belong_to_the_function_named_before_them() {
        assert_eq!(spills(LOG), HashMap::from([("f".into(), 84), ("g".into(), 0), ("$f$g".into(), 0)]));
    }

    #[test]
    fn warnings_and_errors_stay() {
        let kept =
            LOG.split_inclusive('\n').filter(|line| line.contains("warning") || line.contains("error"));
        assert_eq!(without_figures(LOG), kept.collect::<String>());
    }
}
