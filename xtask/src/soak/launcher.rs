//! Edits C++ in ways that are meant to fool the launcher's looser keys, and has it compare each result with the plain
//! compiler's.

#[path = "../../../tests/support/cpp_edits.rs"]
mod cpp_edits;

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use serde_json::Value;

use self::cpp_edits::{LIGHT_HEADERS, Library, commands};
use crate::programs::{child_processor_time, output, repository};
use crate::setup;

/// The percentage of the edits that each of the commands gets.
const SHARES: [usize; 4] = [40, 10, 15, 35];
/// An edit that none of these jobs runs for was served by a looser key.
const BACK_ENDS: [&str; 2] = ["device-compile", "back-end"];

pub(super) fn names() -> [&'static str; 4] {
    commands().map(|(name, _)| name)
}

/// Runs the commands whose names start with `wanted`.
pub(super) fn run(binary: &Path, wanted: &str, edits: usize, seed: u64) -> Result<()> {
    println!(
        "{:18}  edits  failing  with warnings  no back end  checks  front ends  CPU seconds",
        "launcher"
    );
    for ((name, command), share) in
        commands().iter().zip(SHARES).filter(|((name, _), _)| name.starts_with(wanted))
    {
        soak(name, command, binary, (edits * share).div_ceil(100), &mut Rng::with_seed(seed))?;
    }
    Ok(())
}

fn soak(name: &str, command: &str, binary: &Path, edits: usize, random: &mut Rng) -> Result<()> {
    let (start, folder, mut library) = (child_processor_time(), tempfile::tempdir()?, Library::new());
    let path = format!("{}:{}", std::env::var("PATH")?, setup::tools("cuda/bin")?.display());
    let shell = |line: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(&folder).env("PATH", &path).env("KERNELFAN", binary);
        shell.env("LIGHT", repository().join(LIGHT_HEADERS)).env("KERNELFAN_CACHE_DIR", "cache");
        shell.env("KERNELFAN_RECHECK", "1");
        shell
    };
    let stats = || -> Result<Value> {
        let text = output(&mut shell("$KERNELFAN cache stats --format json"))?;
        Ok(serde_json::from_str::<Value>(&text)?["launcher"].take())
    };
    let jobs = |stats: &Value, role: &str| stats["jobs"][role].as_u64().unwrap_or(0);
    let back_ends = || stats().map(|stats| BACK_ENDS.map(|role| jobs(&stats, role)));
    let (mut failing, mut warning, mut spared, mut last) = (0, 0, 0, String::new());
    for number in 0..=edits {
        library.write(folder.path())?;
        let (before, ran) = (back_ends()?, shell(&format!("$KERNELFAN {command}")).output()?);
        let messages = String::from_utf8_lossy(&ran.stderr);
        if messages.contains("kernelfan: error") || number == 0 && !messages.is_empty() {
            bail!("{name}, edit {number} in {}: {last}\n{messages}", folder.keep().display());
        }
        failing += usize::from(!ran.status.success());
        warning += usize::from(ran.status.success() && !messages.is_empty());
        spared += usize::from(ran.status.success() && before == back_ends()?);
        // A long run starts with each edit alone, where no other can hide it.
        let alone = library.edits().get(number).copied().filter(|_| edits >= library.edits().len());
        if alone.is_some() {
            library = Library::new();
        }
        last = library.edit(alone.unwrap_or_else(|| library.random_edit(random)), random);
    }
    let (stats, seconds) = (stats()?, (child_processor_time() - start).as_secs());
    let (checks, front_ends) = (jobs(&stats, "check"), jobs(&stats, "front-end"));
    println!(
        "{name:18} {edits:6} {failing:8} {warning:14} {spared:12} {checks:7} {front_ends:11} {seconds:12}"
    );
    // Otherwise the comparison says nothing about the keys.
    let passed_through: u64 =
        stats["plain"].as_object().into_iter().flatten().filter_map(|(_, n)| n.as_u64()).sum();
    ensure!(passed_through == 0, "{name}: the plain compiler ran: {stats}");
    ensure!(edits < 40 || spared * 10 > edits && failing * 3 < edits, "{name}: hardly any edit tries a key");
    Ok(())
}
