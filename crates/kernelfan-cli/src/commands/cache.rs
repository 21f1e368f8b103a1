//! `kernelfan cache`.

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::json;

use crate::args::{CacheAction, GlobalOptions};
use crate::exit::ExitStatus;
use crate::render::terminal;
use crate::render::terminal::{counted, say};

pub(crate) fn run(options: &GlobalOptions, action: &CacheAction) -> Result<ExitStatus> {
    let wants_json = options.wants_json()?;
    let build = options.base_build(options.manifest_or_empty()?);
    let size = |bytes| ByteSize(bytes).display().si().to_string();
    let files = |count| counted(count as usize, "file");
    let (figures, text, is_sound) = match action {
        CacheAction::Stats => {
            let stats = build.cache_stats()?;
            let (folder, used, limit) = (stats.folder.display(), size(stats.bytes), size(stats.limit));
            let (files, hits, misses) = (files(stats.files), stats.hits, stats.misses);
            let mut text = format!(
                "folder  {folder}\nsize    {used} of {limit}, in {files}\nhits    {hits}\nmisses  {misses}"
            );
            let plain = &stats.launcher.plain;
            if !plain.is_empty() {
                let calls = counted(
                    plain.values().fold(0u64, |sum, count| sum.saturating_add(*count)) as usize,
                    "call",
                );
                text += &format!("\nplain   {calls} of the launcher ran the plain compiler");
                text.extend(plain.iter().map(|(reason, count)| format!("\n{count:>7} because {reason}")));
            }
            (json!(stats), text, true)
        }
        CacheAction::Prune { max_size } => {
            let pruning = build.prune_cache(max_size.map(|size| size.as_u64()))?;
            let (files, removed, left) =
                (files(pruning.removed_files), size(pruning.removed_bytes), size(pruning.bytes));
            (json!(pruning), format!("Removed {files} ({removed}); {left} is left."), true)
        }
        CacheAction::Verify => {
            let check = build.verify_cache()?;
            let text = format!("{} whole, {} damaged and removed.", files(check.whole), check.damaged);
            (json!(check), text, check.damaged == 0)
        }
    };
    if wants_json {
        terminal::print_json(&figures)?
    } else {
        say!("{text}")
    }
    Ok(ExitStatus::of(is_sound))
}
