//! How soon watch mode answers a save, and what it costs to leave it running.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Bench;
use super::project::Project;
use super::rows::time;
use super::timing::medians;

const SOURCE: &str = "kernels/basic.cl";
const SUMMARY: &str = "Build completed";

struct Watch {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

pub(super) fn run(bench: &Bench) -> Result<()> {
    let project = Project::darktable(bench)?;
    let mut watch =
        Watch::start(&project, if bench.is_full { &[] } else { &["-k", "basic", "-t", "gfx900"] })?;
    let original = fs::read_to_string(project.path(SOURCE))?;
    let [start, error, clang] = medians(11, |round| {
        sleep(Duration::from_millis(300));
        let (text, saved) = (format!("{original}\nint wrong{round}(\n"), Instant::now());
        fs::write(project.path(SOURCE), text)?;
        while !watch.has_children()? {
            sleep(Duration::from_micros(200));
        }
        let start = saved.elapsed().as_secs_f64();
        watch.until("basic.cl:")?;
        let error = saved.elapsed().as_secs_f64();
        watch.until(SUMMARY)?;
        let checking = ["-fsyntax-only", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-nogpulib", SOURCE];
        let began = Instant::now();
        project.program("clang-19").args(checking).output()?;
        Ok([start, error, began.elapsed().as_secs_f64()])
    })?;
    bench.rows.fact("watch: from a save to the first compiler", &time(start));
    bench.rows.race("watch: from a save to an error in basic.cl", error, "clang -fsyntax-only", clang);
    sleep(Duration::from_secs(1));
    let before = watch.cpu_ticks()?;
    sleep(Duration::from_secs(5));
    bench.rows.fact("watch: CPU in 5 idle seconds", &format!("{} ms", (watch.cpu_ticks()? - before) * 10));
    drop(watch);

    let (mut watch, rebuilds, mut sizes) = (
        Watch::start(&project, &["-k", "sharpen", "-t", "gfx900"])?,
        if bench.is_full { 1000 } else { 200 },
        Vec::new(),
    );
    for round in 1..=rebuilds {
        project.append("kernels/sharpen.cl", "// a comment\n")?;
        watch.until(SUMMARY)?;
        if round == 100 || round == rebuilds {
            sizes.push(format!("{:.1} MB", watch.resident_bytes()? / 1e6));
        }
    }
    bench.rows.fact(&format!("watch: memory after 100 and {rebuilds} rebuilds"), &sizes.join(", "));
    Ok(())
}

impl Watch {
    fn start(project: &Project, arguments: &[&str]) -> Result<Self> {
        let mut child = project.kernelfan("watch").args(arguments).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("the watch has no output")?).lines();
        let mut watch = Self { child, lines };
        watch.until(SUMMARY)?;
        Ok(watch)
    }

    fn until(&mut self, words: &str) -> Result<()> {
        self.lines
            .by_ref()
            .map_while(Result::ok)
            .find(|line| line.contains(words))
            .map(drop)
            .context("the watch ended")
    }

    fn has_children(&self) -> Result<bool> {
        let mut threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?.flatten();
        Ok(threads.any(|thread| fs::read(thread.path().join("children")).is_ok_and(|list| !list.is_empty())))
    }

    fn cpu_ticks(&self) -> Result<u64> {
        Ok(self.figure("stat", 13)? + self.figure("stat", 14)?)
    }

    fn resident_bytes(&self) -> Result<f64> {
        Ok(self.figure("statm", 1)? as f64 * 4096.0)
    }

    fn figure(&self, file: &str, position: usize) -> Result<u64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?;
        Ok(text.split(' ').nth(position).context("/proc has no such figure")?.parse()?)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
