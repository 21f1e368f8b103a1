//! The benchmark. Every figure is shown beside a competing tool's from the same run, and runs of the two alternate.

mod build_script;
mod compiling;
mod device_code;
mod incremental;
mod launcher;
mod objects;
mod project;
mod remote;
mod restoring;
mod rows;
mod scale;
mod shaders;
mod slots;
mod timing;
mod watching;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use rows::Rows;

use crate::programs::release_binary;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Cold,
    Edits,
    Flags,
    Incremental,
    Hip,
    Cuda,
    Objects,
    Ggml,
    HipLauncher,
    Cpp,
    Headers,
    Shaders,
    Restore,
    NoChange,
    Watch,
    Remote,
    Slots,
    BuildScript,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only these
    workloads: Vec<Workload>,
    /// OpenCL for all 22 devices, with both clangs and beside plain Ninja too, and 100,000 units
    #[arg(long)]
    full: bool,
    /// How many runs each median of a long workload is taken from
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// For kernelfan and its peers alike [default: one per core]
    #[arg(short, long)]
    jobs: Option<usize>,
    /// Draw the ratios in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

struct Bench {
    binary: PathBuf,
    tools: PathBuf,
    jobs: String,
    runs: usize,
    is_full: bool,
    rows: Rows,
}

pub(crate) fn run(options: Options) -> Result<()> {
    let jobs = options.jobs.unwrap_or(std::thread::available_parallelism()?.get());
    let (binary, tools) = (release_binary()?, crate::setup::tools("")?);
    let bench = Bench {
        binary,
        tools,
        jobs: format!("-j{jobs}"),
        runs: options.runs.into(),
        is_full: options.full,
        rows: Rows::default(),
    };
    let wants = |workload| options.workloads.is_empty() || options.workloads.contains(&workload);
    if [Workload::Cold, Workload::Edits, Workload::Remote].into_iter().any(wants) {
        bench.rows.table("OpenCL: darktable's kernels");
        let corpus = compiling::Corpus::new(&bench, 19, "")?;
        if wants(Workload::Cold) {
            corpus.cold()?;
            options.full.then(|| compiling::Corpus::new(&bench, 22, "")?.cold()).transpose()?;
        }
        wants(Workload::Edits).then(|| corpus.comment().and_then(|()| corpus.one_arch())).transpose()?;
        // This comes last, since it leaves a cache without the steps that an edit reuses.
        wants(Workload::Remote).then(|| remote::run(&bench, &corpus.project)).transpose()?;
    }
    if wants(Workload::Flags) {
        for flags in ["-cl-fast-relaxed-math", "-include kernels/common.h"] {
            bench.rows.table(&format!("OpenCL with {flags}"));
            let corpus = compiling::Corpus::new(&bench, 19, flags)?;
            corpus.cold().and_then(|()| corpus.comment())?;
        }
    }
    wants(Workload::Incremental).then(|| incremental::run(&bench)).transpose()?;
    wants(Workload::NoChange).then(|| scale::run(&bench)).transpose()?;
    wants(Workload::Hip).then(|| device_code::hip(&bench)).transpose()?;
    wants(Workload::Cuda).then(|| device_code::cuda(&bench)).transpose()?;
    wants(Workload::Objects).then(|| objects::run(&bench)).transpose()?;
    wants(Workload::Ggml).then(|| launcher::ggml(&bench)).transpose()?;
    wants(Workload::HipLauncher).then(|| launcher::hip(&bench)).transpose()?;
    wants(Workload::Cpp).then(|| launcher::host_code(&bench)).transpose()?;
    wants(Workload::Headers).then(|| launcher::many_headers(&bench)).transpose()?;
    wants(Workload::Shaders).then(|| shaders::run(&bench)).transpose()?;
    wants(Workload::Slots).then(|| slots::run(&bench)).transpose()?;
    wants(Workload::BuildScript).then(|| build_script::run(&bench)).transpose()?;
    if wants(Workload::Restore) || wants(Workload::Watch) {
        bench.rows.table("Restoring and watching");
    }
    wants(Workload::Restore).then(|| restoring::run(&bench)).transpose()?;
    wants(Workload::Watch).then(|| watching::run(&bench)).transpose()?;
    Ok(options.chart.iter().try_for_each(|path| std::fs::write(path, bench.rows.chart()))?)
}
