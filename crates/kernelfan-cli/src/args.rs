//! The command line, and the build that it describes.

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::{Args, ColorChoice, Parser, Subcommand};
use kernelfan::{Build, Language, Manifest, Target, Tolerance};

use crate::render::table::Format;

/// Builds GPU kernels for many GPUs at once, and only what has changed
#[derive(Parser)]
#[command(name = "kernelfan", version, max_term_width = 110)]
#[command(
    override_usage = "kernelfan [OPTIONS] <COMMAND>\n       kernelfan <COMPILER> [ARGS]...",
    after_help = "Before nvcc, hipcc, clang or GCC, kernelfan is a compiler launcher, as for CMAKE_CUDA_COMPILER_LAUNCHER.\n\n\
        Exit status: 0 all succeeded, 1 a unit or a gate failed, 2 a wrong call or manifest, 130 interrupted."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) options: GlobalOptions,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Bring the outputs up to date
    Build(BuildArgs),
    /// Build, and build again after every change
    Watch(WatchArgs),
    /// List the GPUs that kernelfan knows, and whether this machine can build for them
    Targets {
        /// Only these targets, groups, products or vendors
        names: Vec<String>,
    },
    /// List the GPUs in this machine
    Devices,
    /// Find the toolchains, try each, and say how to install what is missing
    Doctor,
    /// Say why the launcher compiled a file, or why a manifest's kernels would be rebuilt
    Explain {
        /// An object or a source, or a glob for the names or stems of kernels
        #[arg(value_name = "FILE_OR_KERNEL")]
        name: Option<String>,
    },
    /// Show where the last build's time and memory went
    Profile(ProfileArgs),
    /// Show each function's registers, spills, memory and occupancy, or compare them with a baseline
    Analyze(AnalyzeArgs),
    /// Show a kernel's instructions and where its registers go, or how two differ
    Disasm(DisasmArgs),
    /// Build, and put the outputs, an index and checksums in a folder or a .tar.zst
    Package(PackageArgs),
    /// Check a package against its index
    Verify {
        /// The folder or .tar.zst
        path: PathBuf,
        /// Also have this machine's GPU drivers load the code that is meant for them
        #[arg(long)]
        load: bool,
    },
    /// Write a targets.toml, and an example kernel if there is none
    Init {
        /// The folder to write them in
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Take the sources, targets and options from this compile_commands.json
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Write a pixi.toml with the compilers that the manifest needs, and the manifest only if there is none
        #[arg(long)]
        pixi: bool,
    },
    /// Delete the outputs that kernelfan wrote
    Clean,
    /// Show, prune or check the cache
    #[command(subcommand)]
    Cache(CacheAction),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page, in roff
    Man,
}

#[derive(Args, Clone, Default)]
pub(crate) struct BuildArgs {
    /// Build only these sources; with -t they need no manifest. `analyze` also takes built code, or a compile_commands.json
    pub(crate) files: Vec<PathBuf>,
    #[arg(long, help = language_help())]
    language: Option<Language>,
    /// Give shaders figures for these values of a specialisation constant, as in BLOCK_SIZE=32,64 or 0=32
    #[arg(long, value_name = "NAME=VALUE", value_parser = constant)]
    specialize: Vec<(String, String)>,
    /// Write a page with the results, figures and timeline here
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    /// Put the source, instructions, live registers and graph of the N worst functions in the page, or of `all`
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "50", value_parser = count, requires = "html")]
    pub(crate) listings: Option<usize>,
    /// Write the results as JUnit XML here
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
    /// Write a compilation database for clangd
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "compile_commands.json")]
    pub(crate) compile_commands: Option<PathBuf>,
    /// Compile everything, and fail each unit whose output differs from the cached one
    #[arg(long, conflicts_with = "no_cache")]
    recheck: bool,
    /// Compile sources for AMD in parts, so that an edit compiles only the functions near it; the bytes may differ
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    incremental: Option<bool>,
    /// Split the units into N shards and build only shard K, counted from 1
    #[arg(long, value_name = "K/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
}

fn language_help() -> String {
    let names: Vec<_> = Language::all().map(Language::name).collect();
    let (last, others) = names.split_last().expect("there are languages");
    format!("The language of files that are not in the manifest: {} or {last}", others.join(", "))
}

fn count(text: &str) -> Result<usize, &'static str> {
    if text == "all" { Ok(usize::MAX) } else { text.parse().map_err(|_| "it is a number, or `all`") }
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let parsed = text.split_once('/').and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
    parsed.ok_or("a shard is two numbers, such as 1/4")
}

#[derive(Args)]
pub(crate) struct PackageArgs {
    /// A folder, or a file that ends in .tar.zst
    #[arg(short, long, value_name = "PATH")]
    pub(crate) output: PathBuf,
    /// Add a C header that embeds all the code
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = "kernels.h")]
    pub(crate) header: Option<String>,
    /// Compile nothing, and take the outputs that these reports list, such as those of all shards
    #[arg(long, value_name = "REPORT", num_args = 1..)]
    pub(crate) from: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct AnalyzeArgs {
    #[command(flatten)]
    pub(crate) build: BuildArgs,
    /// Write the figures to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) save_baseline: Option<PathBuf>,
    /// List what got worse since this file was saved, and fail if anything did
    #[arg(long, value_name = "FILE")]
    pub(crate) baseline: Option<PathBuf>,
    /// How much worse a figure may get [default: 0 for spills, scratch and occupancy, 5 for the rest]
    #[arg(long, value_name = "[FIGURE=]PERCENT", requires = "baseline", value_delimiter = ',')]
    pub(crate) tolerance: Vec<Tolerance>,
    #[command(flatten)]
    pub(crate) ranking: Ranking,
}

#[derive(Args)]
#[group(multiple = true, conflicts_with_all = ["baseline", "save_baseline"])]
pub(crate) struct Ranking {
    /// Order by these figures or variant keys, the best first; a - before one turns it round [default: the worst first]
    #[arg(long, value_name = "FIGURE", value_delimiter = ',', allow_hyphen_values = true)]
    pub(crate) sort: Vec<String>,
    /// Only the first N rows of each target
    #[arg(long, value_name = "N")]
    pub(crate) top: Option<NonZero<usize>>,
    /// Show every row, also of a large library in a terminal
    #[arg(long, conflicts_with = "top")]
    pub(crate) all: bool,
    /// Only the rows for which this holds, such as 'spills == 0 && occupancy >= 4'
    #[arg(long = "where", value_name = "CONDITION")]
    pub(crate) conditions: Vec<String>,
    /// Only this function
    #[arg(long, value_name = "NAME")]
    pub(crate) function: Option<String>,
}

#[derive(Args)]
pub(crate) struct DisasmArgs {
    /// A kernel's name, a source file, or a file with built code
    #[arg(value_name = "KERNEL")]
    pub(crate) name: String,
    /// Another, such as a second variant, to compare it with
    #[arg(conflicts_with_all = ["cfg", "last_edit", "save_code"])]
    pub(crate) other: Option<String>,
    /// Show the live registers beside each instruction, and the source lines that lead to their peak
    #[arg(long, conflicts_with_all = ["ir", "save_code"])]
    pub(crate) live: bool,
    /// Draw a function's control-flow graph here: as SVG, or for Graphviz if the name ends in .dot
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ir", "save_code"])]
    pub(crate) cfg: Option<PathBuf>,
    /// Show the LLVM IR or the PTX
    #[arg(long, conflicts_with_all = ["source", "save_code"])]
    pub(crate) ir: bool,
    /// Compare with the code from before the last edit
    #[arg(long, conflicts_with_all = ["source", "live", "cfg", "ir", "save_code"])]
    pub(crate) last_edit: bool,
    /// Only this function
    #[arg(long, value_name = "NAME")]
    pub(crate) function: Option<String>,
    /// Show the source line before its instructions
    #[arg(long)]
    pub(crate) source: bool,
    /// Write the device's binary here instead; for OpenMP, the image inside the executable
    #[arg(long, value_name = "FILE", conflicts_with = "function")]
    pub(crate) save_code: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct WatchArgs {
    #[command(flatten)]
    pub(crate) build: BuildArgs,
    /// Run this shell command after each good build, ending its last run first
    #[arg(long, value_name = "COMMAND")]
    pub(crate) exec: Option<String>,
    /// Look for changes four times a second, where there are no file events: NFS, WSL, container mounts
    #[arg(long)]
    pub(crate) poll: bool,
}

#[derive(Args)]
pub(crate) struct ProfileArgs {
    /// Write a page with the tables and a timeline here
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    /// Write each job here in Chrome's trace format, for Perfetto
    #[arg(long, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,
    /// How many of the slowest sources to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub(crate) top: usize,
}

#[derive(Subcommand)]
pub(crate) enum CacheAction {
    /// Show where the cache is, its size, how often it has hit and the time that saved
    Stats {
        /// Then set the counts to zero
        #[arg(long)]
        zero: bool,
    },
    /// Delete the least recently used results, down to `cache-size`
    Prune {
        /// Go down to this size instead, such as 500MB; 0 empties the cache
        #[arg(long, value_name = "SIZE")]
        max_size: Option<ByteSize>,
    },
    /// Check every stored file, and delete the damaged ones
    Verify,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Shared options")]
pub(crate) struct GlobalOptions {
    /// The manifest [default: the nearest targets.toml, looking upward]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) manifest_path: Option<PathBuf>,
    /// Build for these targets, in place of the top-level list; separate several with , or ; or spaces
    #[arg(short, long = "target", global = true, value_name = "TARGET")]
    pub(crate) targets: Vec<String>,
    /// Only the kernels whose name or stem matches this glob
    #[arg(short, long = "kernel", global = true, value_name = "GLOB")]
    pub(crate) kernels: Vec<String>,
    /// Define a macro; this takes precedence over the manifest
    #[arg(short = 'D', global = true, value_name = "NAME[=VALUE]")]
    defines: Vec<String>,
    /// Add a header folder
    #[arg(short = 'I', global = true, value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// Pass a flag to every compiler, after the manifest's
    #[arg(short = 'F', long = "flag", global = true, value_name = "FLAG", allow_hyphen_values = true)]
    flags: Vec<String>,
    /// Build host objects for this machine, such as aarch64-unknown-linux-gnu [default: this one]
    #[arg(long, global = true, value_name = "TRIPLE")]
    host_target: Option<String>,
    /// Compilers to run at once [default: what a jobserver allows, or one per core]
    #[arg(short, long, global = true, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Memory for all compilers together, such as 16GB [default: what is free]
    #[arg(long, global = true, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Where outputs go [default: target/kernels]
    #[arg(long, global = true, value_name = "FOLDER")]
    pub(crate) out_dir: Option<PathBuf>,
    /// Where the cache is [default: ~/.cache/kernelfan]
    #[arg(long, global = true, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
    /// Compile everything, and neither read nor write a cache
    #[arg(long, global = true)]
    pub(crate) no_cache: bool,
    /// Stop at the first failure
    #[arg(long, global = true)]
    fail_fast: bool,
    /// Jobs to give the remote executor at once, in addition to those of -j [default: 64]
    #[arg(long, global = true, value_name = "N")]
    remote_jobs: Option<NonZero<usize>>,
    /// Compile nothing on this machine, and fail if a server fails
    #[arg(long, global = true)]
    remote_only: bool,
    /// Write the JSON report here, also after a failed build
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) report: Option<PathBuf>,
    /// How to print results; csv and markdown are for tables
    #[arg(long, global = true, value_enum, default_value_t = Format::Human, ignore_case = true)]
    pub(crate) format: Format,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value_t = ColorChoice::Auto)]
    color: ColorChoice,
    /// Show each unit, why it is rebuilt, and its command
    #[arg(short, long, global = true)]
    pub(crate) verbose: bool,
    /// Show only problems, the summary and what the command is asked for
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub(crate) quiet: bool,
}

impl GlobalOptions {
    pub(crate) fn apply_color(&self) {
        match self.color {
            ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
            ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
            ColorChoice::Auto => {}
        }
    }

    pub(crate) fn manifest_file(&self) -> Option<PathBuf> {
        let nearest = || {
            let path = Manifest::find(".")?;
            Some(
                std::env::current_dir()
                    .ok()
                    .and_then(|here| path.strip_prefix(here).ok().map(Into::into))
                    .unwrap_or(path),
            )
        };
        self.manifest_path.clone().or_else(nearest)
    }

    pub(crate) fn manifest_or_empty(&self) -> Result<Manifest> {
        Ok(self.manifest_file().map_or(Ok(Manifest::new(".")), Manifest::load)?)
    }

    /// A build with the options that say where things go and how to use the machine.
    /// Those that select units or change their settings are left to [`Self::selection`].
    pub(crate) fn base_build(&self, manifest: Manifest) -> Build {
        let mut build = Build::new(manifest).no_cache(self.no_cache).fail_fast(self.fail_fast);
        build = self.jobs.into_iter().fold(build, Build::jobs);
        build = self.remote_jobs.into_iter().fold(build, Build::remote_jobs).remote_only(self.remote_only);
        build = self.memory.map(|size| size.as_u64()).into_iter().fold(build, Build::memory);
        build = self.out_dir.iter().fold(build, Build::out_dir);
        self.cache_dir.iter().fold(build, Build::cache_dir)
    }

    /// Finds the mistakes in the call itself. `watch` stops on these, because no edit of a file can put them right.
    pub(crate) fn check_call(&self, args: &BuildArgs) -> Result<()> {
        if args.files.is_empty() && self.manifest_file().is_none() {
            bail!(
                "there is no targets.toml here or above\n  hint: `kernelfan init` writes one, and `kernelfan build FILE -t TARGET` needs none"
            );
        }
        if let Some(file) =
            args.files.iter().find(|file| file.ends_with("compile_commands.json") && !file.exists())
        {
            bail!(
                "there is no {}\n  hint: CMake writes it with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
                file.display()
            );
        }
        if self.targets.iter().any(|list| Target::split(list).is_empty()) {
            bail!("-t names no target");
        }
        Ok(())
    }

    /// The build of the project, or of the files named.
    pub(crate) fn project(&self, args: &BuildArgs) -> Result<Build> {
        self.check_call(args)?;
        Ok(self.selection(self.manifest_or_empty()?, args))
    }

    /// The part of `manifest` that the call asks for.
    pub(crate) fn selection(&self, manifest: Manifest, args: &BuildArgs) -> Build {
        let mut build = self.base_build(manifest);
        build = self.targets.iter().fold(build, Build::target);
        build = self.kernels.iter().fold(build, Build::kernel);
        build = self.host_target.iter().fold(build, Build::host_target);
        build = self.defines.iter().fold(build, Build::define);
        build = self.include.iter().fold(build, Build::include);
        build = self.flags.iter().fold(build, Build::flag);
        build = args.language.into_iter().fold(build, Build::language);
        for (name, _) in &args.specialize {
            let lists = args.specialize.iter().filter(|(other, _)| other == name);
            build = build.specialize(name, lists.flat_map(|(_, values)| values.split(',')));
        }
        build = args.shard.into_iter().fold(build, |build, (number, count)| build.shard(number, count));
        build = args.incremental.into_iter().fold(build.recheck(args.recheck), Build::incremental);
        args.files.iter().fold(build, Build::file)
    }

    /// Whether to print JSON. The commands that print no table ask this, so it refuses the formats of tables.
    pub(crate) fn wants_json(&self) -> Result<bool> {
        match self.format {
            Format::Csv | Format::Markdown => {
                bail!("this command prints no table, so --format is human or json")
            }
            format => Ok(format == Format::Json),
        }
    }
}

fn constant(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((name, values)) if !name.is_empty() && !values.is_empty() => Ok((name.into(), values.into())),
        _ => bail!("write it as NAME=VALUE, such as BLOCK_SIZE=32,64"),
    }
}
