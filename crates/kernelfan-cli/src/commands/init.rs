//! `kernelfan init`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use kernelfan::internal::Sample;
use kernelfan::{Language, Manifest, Target};
use kernelfan_engine::path::RealPath;

use super::pixi;
use crate::args::GlobalOptions;
use crate::exit::ExitStatus;
use crate::render::terminal::say;

/// The folders in which sources are looked for, as glob prefixes.
const FOLDERS: [&str; 4] = ["", "kernels/", "shaders/", "src/"];

pub(crate) fn run(
    options: &GlobalOptions,
    folder: &Path,
    database: Option<&Path>,
    pins: bool,
) -> Result<ExitStatus> {
    let (manifest, pixi) = (folder.join("targets.toml"), folder.join("pixi.toml"));
    if pins && pixi.exists() {
        bail!("{} exists already", pixi.display());
    }
    if !(pins && manifest.exists() && database.is_none()) {
        write_manifest(options, &manifest, folder, database)?;
    }
    if pins {
        let units = options.base_build(Manifest::load(&manifest)?).explain()?;
        let real = folder.real_path()?;
        let (text, lacking) =
            pixi::manifest(&real.file_name().unwrap_or_default().to_string_lossy(), units.units())?;
        create(&pixi, &text)?;
        lacking.iter().for_each(|tool| say!("It does not pin {tool}, which must come from the system."));
    }
    say!(
        "Run {}`kernelfan build`{}.",
        if pins { "`pixi install` and " } else { "" },
        if folder == Path::new(".") { String::new() } else { format!(" in {}", folder.display()) }
    );
    Ok(ExitStatus::Success)
}

fn write_manifest(
    options: &GlobalOptions,
    manifest: &Path,
    folder: &Path,
    database: Option<&Path>,
) -> Result<()> {
    if manifest.exists() {
        bail!("{} exists already", manifest.display());
    }
    let (text, variables) = match database {
        Some(_) if !options.targets.is_empty() => {
            bail!("--from takes the targets from its file, so leave -t out")
        }
        Some(database) => Manifest::text_from_compile_commands(database, folder)?,
        None => (for_sources_in(options, folder)?, Vec::new()),
    };
    create(manifest, &text)?;
    if !variables.is_empty() {
        say!("It has no path of this machine. For the same compilers and folders, set these variables:");
        variables.iter().for_each(|(name, value)| say!("  {name}={}", kernelfan_engine::os::quoted(value)));
    }
    Ok(())
}

/// The manifest for the sources that are there, or for an example that is written now.
fn for_sources_in(options: &GlobalOptions, folder: &Path) -> Result<String> {
    let mut targets: Vec<_> = options.targets.iter().flat_map(|list| Target::split(list)).collect();
    targets.iter().try_for_each(|name| Target::parse(name).map(drop))?;

    let (mut globs, mut languages) = (Vec::new(), Vec::new());
    for below in FOLDERS {
        for language in Language::all() {
            for extension in
                language.extensions().iter().filter(|extension| has_files(&folder.join(below), extension))
            {
                globs.push(format!("{below}*.{extension}"));
                languages.push(language);
            }
        }
    }
    if globs.is_empty() {
        let Sample { extension, text, .. } = Language::OpenCl.sample();
        create(&folder.join("kernels").join("saxpy").with_extension(extension), text)?;
        globs.push(format!("kernels/*.{extension}"));
        languages.push(Language::OpenCl);
    }
    if targets.is_empty() {
        let used = Language::all().filter(|language| languages.contains(language));
        for target in used.flat_map(Language::starter_targets) {
            if !targets.contains(target) {
                targets.push(target);
            }
        }
    }
    let kernels: String = globs.iter().map(|glob| format!("\n[[kernel]]\nsource = \"{glob}\"\n")).collect();
    let list = serde_json::to_string(&targets)?.replace("\",\"", "\", \"");
    Ok(format!("# `kernelfan targets` lists the names and groups.\ntargets = {list}\n{kernels}"))
}

fn has_files(folder: &Path, extension: &str) -> bool {
    let mut files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.any(|file| file.path().extension().is_some_and(|own| own == extension))
}

fn create(path: &Path, text: &str) -> Result<()> {
    let made = fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| File::create_new(path)?.write_all(text.as_bytes()));
    made.with_context(|| format!("cannot write {}", path.display()))?;
    say!("Wrote {}", path.strip_prefix(".").unwrap_or(path).display());
    Ok(())
}
