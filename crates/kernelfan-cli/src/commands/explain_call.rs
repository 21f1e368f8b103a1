//! `kernelfan explain` for an object or a source that the launcher has compiled.

use std::path::Path;

use anyhow::{Result, ensure};
use kernelfan::internal::Verdict;
use kernelfan::internal::history::{CompileRecord, Journal};
use kernelfan::{Build, Manifest, Role};
use kernelfan_engine::Cache;

use crate::args::GlobalOptions;
use crate::render::table::{Format, Table};
use crate::render::terminal::{self, BOLD, duration, say, short_path};

/// False if `path` is left for the manifest to explain.
pub(crate) fn run(options: &GlobalOptions, path: &Path) -> Result<bool> {
    // The launcher reads no manifest, so its cache is not where one says.
    let (folder, _) = options.base_build(Manifest::new(".")).cache_location()?;
    let records = Journal(&Cache::new(&folder)).last_compiles(path);
    if records.is_empty() {
        let may_be_manifests = options.manifest_file().is_some() || !options.targets.is_empty();
        ensure!(
            may_be_manifests && !Build::is_ready_made(path),
            "the launcher has no compile of {} on record, in the cache in {}\n  \
             hint: name an object or a source, not a header, that was built with kernelfan as the compiler's launcher",
            path.display(),
            folder.display()
        );
        return Ok(false);
    }
    if options.wants_json()? {
        terminal::print_json(&serde_json::json!({ "version": 1, "compiles": records }))?;
    } else {
        for (position, record) in records.iter().enumerate() {
            terminal::print(if position > 0 { "\n" } else { "" });
            describe(record);
        }
    }
    Ok(true)
}

fn describe(record: &CompileRecord) {
    let age = duration((CompileRecord::new(None).start - record.end()).max(1.0));
    let (output, source) = (short_path(&record.output_path()), short_path(&record.source_path()));
    say!("{BOLD}{output}{BOLD:#}, from {source}, {age} ago");
    match &record.verdict {
        Verdict::PassThrough(reason) => {
            say!("The plain compiler ran, because {reason}.");
            return record.detail.lines().for_each(|line| say!("  {line}"));
        }
        Verdict::Hit => {
            return say!("It was a whole hit: nothing ran, and it took {}.", duration(record.seconds));
        }
        Verdict::Failed => say!("It failed, after {}.", duration(record.seconds)),
        verdict => say!("It was {verdict}, and took {}.", duration(record.seconds)),
    }
    if !record.detail.is_empty() {
        say!("Its result was not stored, because {}.", record.detail);
    }
    if let Some(other) = &record.compared_with {
        let other = match Path::new(other) {
            other if other == record.output_path() => "its compile before".into(),
            other => format!("the compile of {}", short_path(other)),
        };
        say!(
            "\n{} since {other}{}",
            if record.differences.is_empty() { "Nothing changed" } else { "What changed" },
            if record.differences.is_empty() { "." } else { ":" }
        );
        let here = format!("{}/", std::env::current_dir().unwrap_or_default().display());
        record.differences.iter().for_each(|difference| {
            say!("  {}", difference.to_string().replace(&format!(" {here}"), " ").trim_start_matches(&here))
        });
    }
    let mut table = Table::new(&["step", "arch", "time", "why it ran"]);
    for step in &record.steps {
        let causes: Vec<_> = step.causes.iter().map(ToString::to_string).collect();
        table.push([
            step.role.to_string(),
            step.archs.join(" "),
            step.seconds.map_or("cached".into(), duration),
            causes.join("; "),
        ]);
    }
    for job in &record.jobs {
        let why = match job.role {
            Some(Role::Check) => "to look for errors in changed declarations that the source does not use",
            Some(Role::FrontEnd) => "to see whether the device code changed",
            _ => continue,
        };
        let role = job.role.map(|role| role.to_string()).unwrap_or_default();
        table.push([role, job.archs.join(" "), duration(job.seconds), why.into()]);
    }
    say!("");
    table.print(Format::Human);
}
