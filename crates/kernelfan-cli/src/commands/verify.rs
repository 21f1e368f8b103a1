//! `kernelfan verify`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use kernelfan::package::{Verification, verify, verify_and_load};
use serde_json::json;

use crate::args::GlobalOptions;
use crate::exit::ExitStatus;
use crate::render::terminal;
use crate::render::terminal::{BAD, counted, say};

const MOST_FILES_NAMED: usize = 8;

pub(crate) fn run(options: &GlobalOptions, package: &Path, loads: bool) -> Result<ExitStatus> {
    let wants_json = options.wants_json()?;
    let verification = if loads { verify_and_load(package)? } else { verify(package)? };
    let Verification { index, flaws, loaded, untried, .. } = &verification;
    let exit = ExitStatus::of(flaws.is_empty());
    if wants_json {
        let flaws: Vec<_> =
            flaws.iter().map(|flaw| json!({ "path": flaw.path, "flaw": flaw.kind.to_string() })).collect();
        terminal::print_json(&json!({ "version": 1, "flaws": flaws, "loaded": loaded, "untried": untried }))?;
        return Ok(exit);
    }
    loaded.iter().for_each(|file| say!("  {} loaded on {}", file.path, file.device));
    let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
    untried.iter().for_each(|file| by_reason.entry(&file.reason).or_default().push(&file.path));
    for (reason, paths) in by_reason {
        let named = if paths.len() <= MOST_FILES_NAMED || options.verbose {
            paths.join(", ")
        } else {
            format!("{} files (-v lists them)", paths.len())
        };
        say!("  not tried, because {reason}: {named}");
    }
    flaws.iter().for_each(|flaw| say!("{BAD}error{BAD:#}: {} {}", flaw.path.escape_debug(), flaw.kind));
    let tried = if loads && verification.matches_index() {
        format!(" {} loaded, {} not tried.", loaded.len(), untried.len())
    } else {
        String::new()
    };
    match index.as_ref().filter(|_| flaws.is_empty()) {
        Some(index) => {
            say!("{} matches its index of {}.{tried}", package.display(), counted(index.units.len(), "unit"))
        }
        None => say!("{} has {}.{tried}", package.display(), counted(flaws.len(), "flaw")),
    }
    Ok(exit)
}
