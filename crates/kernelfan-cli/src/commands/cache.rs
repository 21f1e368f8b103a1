//! `kernelfan cache`.

use anyhow::Result;
use kernelfan::{Build, CacheStats};
use serde_json::json;

use crate::args::{CacheAction, GlobalOptions};
use crate::exit::ExitStatus;
use crate::render::table::{Format, Table};
use crate::render::terminal;
use crate::render::terminal::{counted, duration, say, size};

pub(crate) fn run(options: &GlobalOptions, action: &CacheAction) -> Result<ExitStatus> {
    let wants_json = !matches!(action, CacheAction::Stats { .. }) && options.wants_json()?;
    let build = options.base_build(options.manifest_or_empty()?);
    let files = |count| counted(count as usize, "file");
    let (figures, text, is_sound) = match action {
        CacheAction::Stats { zero } => return stats(&build, options.format, *zero),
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

fn stats(build: &Build, format: Format, zeroes: bool) -> Result<ExitStatus> {
    let stats = build.cache_stats()?;
    match format {
        Format::Json => terminal::print_json(&stats)?,
        Format::Human => {
            for (name, value, reasons) in rows(&stats) {
                say!("{name:15} {value}");
                reasons.iter().for_each(|(reason, count)| say!("{count:>7} because {reason}"));
            }
        }
        _ => {
            let mut table = Table::new(&["kernelfan's cache", ""]);
            for (name, value, reasons) in rows(&stats) {
                table.push([name.into(), value]);
                reasons.iter().for_each(|(reason, count)| {
                    table.push([format!("{name}, because {reason}"), count.to_string()])
                });
            }
            table.print(format);
        }
    }
    if zeroes {
        build.zero_cache_stats()?;
    }
    Ok(ExitStatus::Success)
}

/// A figure's name and value, with the reasons that it is the sum of.
type Row<'a> = (&'static str, String, Vec<(&'a String, &'a u64)>);

fn rows(stats: &CacheStats) -> Vec<Row<'_>> {
    let launcher = &stats.launcher;
    let compiles = stats.hits.saturating_add(stats.misses);
    let share = |count: u64| match compiles {
        0 => count.to_string(),
        _ => format!("{count} ({:.0}%)", 100.0 * count as f64 / compiles as f64),
    };
    let mut rows = vec![
        ("folder", stats.folder.display().to_string(), Vec::new()),
        (
            "size",
            format!(
                "{} of {}, in {}",
                size(stats.bytes),
                size(stats.limit),
                counted(stats.files as usize, "file")
            ),
            Vec::new(),
        ),
        ("whole hits", share(stats.hits), Vec::new()),
        ("partial hits", share(launcher.partial_hits), Vec::new()),
        ("misses", share(stats.misses - launcher.partial_hits), Vec::new()),
        ("time saved", duration(stats.seconds_saved), Vec::new()),
    ];
    rows.extend((launcher.failed > 0).then(|| ("failed", launcher.failed.to_string(), Vec::new())));
    for (name, reasons) in [("not stored", &launcher.not_stored), ("passed through", &launcher.plain)] {
        let sum = reasons.values().fold(0u64, |sum, count| sum.saturating_add(*count));
        rows.extend((sum > 0).then(|| (name, sum.to_string(), reasons.iter().collect())));
    }
    rows
}
