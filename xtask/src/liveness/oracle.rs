//! Compares the live VGPRs that `disasm --live` gives with those that LLVM lists at the start of each block.

use std::collections::{BTreeSet, HashMap};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// How many blocks have as many live registers as LLVM says, how many more and how many fewer.
#[derive(Debug, Default)]
pub(crate) struct Agreement {
    pub(crate) equal: usize,
    pub(crate) more: usize,
    pub(crate) fewer: usize,
    /// Of those that differ, the ones that do so by at most two.
    pub(crate) near: usize,
    /// The functions whose peak is above the registers that they have.
    pub(crate) impossible: Vec<String>,
}

impl Agreement {
    /// Adds one source for one target. `command` starts a program in the project, whose manifest has `debug = true`.
    pub(crate) fn add(
        &mut self,
        command: &dyn Fn(&str) -> Command,
        kernelfan: &str,
        kernel: &str,
        target: &str,
    ) -> Result<()> {
        let json = |arguments: &[&str]| -> Result<Value> {
            let output = command(kernelfan).args(arguments).args(["-t", target, "--format=json"]).output()?;
            serde_json::from_slice(&output.stdout)
                .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
        };
        let (report, listed) = (json(&["build", "-k", kernel])?, json(&["disasm", kernel, "--live"])?);
        let (unit, items) =
            (&report["units"][0], |list: &Value| list.as_array().cloned().unwrap_or_default());
        let words = items(&unit["command"]);
        let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
        let [program, arguments @ .., _output] = &words[..] else { anyhow::bail!("{kernel} has no command") };
        let output = command(program)
            .args(arguments)
            .args(["-", "-S", "-mllvm", "-print-after=branch-relaxation"])
            .output()?;
        let [assembly, machine_code] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        for (function, figures) in items(&listed["functions"]).iter().zip(items(&unit["functions"])) {
            let symbol = function["symbol"].as_str().unwrap_or_default();
            if function["peak-live"].as_u64() > figures["registers"].as_u64() {
                self.impossible.push(format!("{symbol} on {target}"));
            }
            // Only one of the two has the instructions that pad a loop's start.
            let ours: Vec<_> =
                items(&function["instructions"]).into_iter().filter(|one| one["text"] != "s_nop 0").collect();
            let (starts, length) = block_starts(&assembly, symbol);
            ensure!(
                length == ours.len(),
                "{symbol} on {target} has {length} instructions, and {} are listed",
                ours.len()
            );
            for (block, theirs) in live_at_starts(&machine_code, symbol) {
                let Some(own) =
                    starts.get(&block).and_then(|start| ours.get(*start)?["live-before"].as_u64())
                else {
                    continue;
                };
                let difference = own as i64 - theirs as i64;
                *[&mut self.fewer, &mut self.equal, &mut self.more][(difference.signum() + 1) as usize] += 1;
                self.near += usize::from((1..=2).contains(&difference.abs()));
            }
        }
        Ok(())
    }
}

/// The position of each block's first instruction by the block's number, if it has one, and the count of all.
fn block_starts(assembly: &str, symbol: &str) -> (HashMap<u32, usize>, usize) {
    let body =
        assembly.split(&format!("\n{symbol}: ")).nth(1).unwrap_or_default().split("\n.Lfunc_end").next();
    let (mut starts, mut block, mut count) = (HashMap::new(), None, 0);
    for line in body.unwrap_or_default().lines() {
        let label =
            line.strip_prefix("; %bb.").or_else(|| Some(line.strip_prefix(".LBB")?.split_once('_')?.1));
        block = label.and_then(|label| label.split(':').next()?.parse().ok()).or(block);
        if line
            .strip_prefix('\t')
            .is_some_and(|text| text.starts_with(char::is_lowercase) && text.trim() != "s_nop 0")
        {
            starts.extend(block.take().map(|block| (block, count)));
            count += 1;
        }
    }
    (starts, count)
}

/// Each block's number and the count of its live VGPRs, from lines like `liveins: $vgpr0, $vgpr4_vgpr5:0x000C`.
fn live_at_starts(machine_code: &str, symbol: &str) -> Vec<(u32, usize)> {
    let body = machine_code
        .split(&format!("code for function {symbol}: "))
        .nth(1)
        .unwrap_or_default()
        .split("# End")
        .next();
    let block = |text: &str| {
        let number = text.split(|char: char| !char.is_ascii_digit()).next()?.parse().ok()?;
        let listed = text.lines().find_map(|line| line.strip_prefix("  liveins: ")).unwrap_or_default();
        let mut live = BTreeSet::new();
        for item in listed.split(", ").filter_map(|item| item.strip_prefix('$')) {
            let (names, mask) = item.split_once(":0x").unwrap_or((item, "ffffffffffffffff"));
            // Each register of a tuple has two bits in the mask, one for each of its halves.
            let mask = u64::from_str_radix(mask, 16).ok()?;
            let names = names.split('_').filter(|name| name.starts_with("vgpr")).zip(0..);
            live.extend(names.filter(|(_, position)| mask >> (2 * position) & 3 != 0).map(|(name, _)| name));
        }
        Some((number, live.len()))
    };
    body.unwrap_or_default().split("\nbb.").skip(1).filter_map(block).collect()
}
