//! `kernelfan profile`.

use anyhow::{Context, Result};
use kernelfan::Manifest;
use kernelfan::internal::history::{CompileRecord, Journal};
use kernelfan_engine::Cache;
use kernelfan_engine::path::RealPath;

use crate::args::{GlobalOptions, ProfileArgs};
use crate::exit::ExitStatus;
use crate::files::destination::{self, Content, Destination};
use crate::html;
use crate::profile::{Profile, trace};
use crate::render::table::{Format, markdown_text};
use crate::render::terminal::{self, BOLD, say};

pub(crate) fn run(options: &GlobalOptions, args: &ProfileArgs) -> Result<ExitStatus> {
    anyhow::ensure!(
        options.format != Format::Csv,
        "a profile has several tables, so --format is human, markdown or json"
    );
    let files = [
        ("--html", &args.html, html::profile_page as fn(&Profile) -> String),
        ("--trace", &args.trace, trace::document),
    ];
    let files = files.map(|(flag, path, render)| {
        Some((Destination { flag, path: path.as_deref()?, content: Content::Report }, render))
    });
    destination::check_all(&Vec::from_iter(files.iter().flatten().map(|(file, _)| *file)))?;
    let records = last_build(options)?;
    let profile = Profile::of(&records);
    files.iter().flatten().try_for_each(|(file, render)| file.write_checked(render(&profile).as_bytes()))?;
    if options.format == Format::Json {
        terminal::print_json(&profile)?;
        return Ok(ExitStatus::Success);
    }
    terminal::print_wrapped(&profile.summary());
    for (title, table) in profile.tables(args.top) {
        if options.format == Format::Markdown {
            say!("\n### {}\n", markdown_text(&title))
        } else {
            terminal::print_wrapped(&format!("\n{BOLD}{title}{BOLD:#}"))
        }
        table.print(options.format);
    }
    Ok(ExitStatus::Success)
}

/// A manifest may have a cache of its own, which the launcher does not use.
fn last_build(options: &GlobalOptions) -> Result<Vec<CompileRecord>> {
    let (here, mut folders) = (std::env::current_dir()?.real_path()?, Vec::new());
    for manifest in [options.manifest_or_empty()?, Manifest::new(".")] {
        folders.push(options.base_build(manifest).cache_location()?.0);
    }
    folders.dedup();
    let builds = folders
        .iter()
        .map(|folder| Journal(&Cache::new(folder)).last_build(&here))
        .filter(|build| !build.is_empty());
    builds.max_by(|one, other| one[0].start.total_cmp(&other[0].start)).with_context(|| {
        format!(
            "no build is on record, in the cache in {}\n  hint: run `kernelfan build`, or a build with kernelfan as the compiler's launcher",
            folders[0].display()
        )
    })
}
