//! `cargo xtask replay`: builds the last commits of a CMake project under each launcher, and compares the times.

mod device_code;
pub(crate) mod race;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::race::{Launcher, Race};
use crate::programs::{output, release_binary};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A git repository's folder or URL
    repo: String,
    /// How many of its last commits to build, after one cold build of the commit before them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    commits: u16,
    /// Count only the commits that touch these paths
    #[arg(long, value_name = "PATH")]
    touching: Vec<String>,
    /// Build only this many of the CUDA and HIP objects, spread evenly over their sorted names
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    sample: Option<u16>,
    /// The peers of kernelfan. Its device code must equal the first one's
    #[arg(long, value_delimiter = ',', default_value = "plain,ccache,sccache")]
    peers: Vec<Launcher>,
    /// For all launchers alike [default: one per core]
    #[arg(short, long)]
    jobs: Option<usize>,
    /// The kernelfan to try [default: a release build of this checkout]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// For CMake's configure step
    #[arg(last = true)]
    cmake_args: Vec<String>,
}

pub(crate) fn run(options: Options) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("source");
    output(
        Command::new("git").args(["clone", "--quiet", "--recurse-submodules", &options.repo]).arg(&source),
    )?;
    let most = format!("--max-count={}", options.commits);
    let log = git(
        &source,
        &["log", "--first-parent", "--reverse", "--format=%h %s", &most, "--"],
        &options.touching,
    )?;
    let commits: Vec<_> = log.lines().filter_map(|line| line.split_once(' ')).collect();
    ensure!(commits.len() == usize::from(options.commits), "only {} commits match", commits.len());
    let check_out =
        |commit: &str| git(&source, &["checkout", "--quiet", "--recurse-submodules", commit], &[]);
    check_out(&format!("{}~", commits[0].0)).context("the first of these commits has none before it")?;

    let binary = options.binary.map_or_else(release_binary, |path| Ok(std::path::absolute(path)?))?;
    let jobs = options.jobs.unwrap_or(std::thread::available_parallelism()?.get());
    let mut race = Race::new(folder.path(), &binary, &options.peers, jobs)?;
    race.configure("build", &options.cmake_args)?;
    options.sample.iter().try_for_each(|count| race.sample(usize::from(*count)))?;
    println!("Objects: {}\n", race.object_names()?.join(" "));
    let names = [Launcher::Kernelfan].iter().chain(&options.peers).map(|launcher| format!(" {launcher} |"));
    println!("| commit |{}\n|---|{}", names.collect::<String>(), "--:|".repeat(options.peers.len() + 1));
    print_row("cold", &race.build()?);
    let mut sums = vec![0.0; options.peers.len() + 1];
    for (commit, subject) in &commits {
        check_out(commit)?;
        race.regenerate()?;
        let seconds = race.build().with_context(|| format!("at commit {commit}"))?;
        sums.iter_mut().zip(&seconds).for_each(|(sum, more)| *sum += more);
        print_row(&format!("{commit} {}", subject.replace('|', "\\|")), &seconds);
    }
    print_row(&format!("sum of {} commits", commits.len()), &sums);
    Ok(())
}

fn git(repository: &Path, words: &[&str], paths: &[String]) -> Result<String> {
    output(Command::new("git").current_dir(repository).args(words).args(paths))
}

/// Each peer's time stands with how many times as fast kernelfan was.
fn print_row(name: &str, seconds: &[f64]) {
    let peers = seconds[1..].iter().map(|theirs| format!(" {theirs:.1} s ({:.2}) |", theirs / seconds[0]));
    println!("| {name} | {:.1} s |{}", seconds[0], peers.collect::<String>());
}
