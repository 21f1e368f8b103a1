//! How many remote slots one client keeps busy, against a server that only waits.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Bench;
use super::project::{Project, built, text};
use super::rows::time;
use super::timing::take;
use crate::programs::release_program;
use crate::servers::Server;

const SLOTS: usize = 1000;
const ACTIONS: usize = 10 * SLOTS;

pub(super) fn run(bench: &Bench) -> Result<()> {
    let server = release_program(&["--package=kernelfan-remote", "--example=delay_server"])?;
    let project = Project::new(bench)?;
    project.append("k.cl", "__kernel void k(__global int *out) { *out = N; }\n")?;
    // With a flag that is not known to give the same bytes in stages, each unit is one action.
    let manifest = |count: usize| {
        let values: Vec<_> = (0..count).collect();
        let text = format!(
            "targets = ['gfx900']\nflags = ['-fno-ident']\n[[kernel]]\nsource = 'k.cl'\nvariants.N = {values:?}\n"
        );
        std::fs::write(project.path("targets.toml"), text)
    };
    manifest(1)?;
    let report = project.report(&mut project.kernelfan("build"))?;
    std::fs::copy(
        project.path(text(&built(&report).next().context("nothing was built")?["output"])),
        project.path("code"),
    )?;
    manifest(ACTIONS)?;

    bench.rows.table("One client and 1,000 slots");
    for delay in [5.0, 0.0] {
        let server = Server::start(|port, _| {
            let mut command = Command::new(&server);
            command.args([port.to_string(), delay.to_string()]).arg(project.path("code"));
            Ok(command)
        })?;
        project.remove(&["target", "cache"])?;
        let mut build = project.kernelfan("build");
        build.args(["--remote-only", &format!("--remote-jobs={SLOTS}"), "--report=report.json"]);
        let taken = take(build.env("KERNELFAN_REMOTE_EXECUTOR", server.url("grpc")))?;
        let report: Value = serde_json::from_slice(&std::fs::read(project.path("report.json"))?)?;
        ensure!(report["remote-runs"] == ACTIONS, "only {} actions ran", report["remote-runs"]);
        let (rate, cost) = (ACTIONS as f64 / taken.seconds, time(taken.cpu_seconds / ACTIONS as f64));
        let busy = 100.0 * rate * delay / SLOTS as f64;
        bench.rows.fact(
            &format!("{ACTIONS} actions of {delay} s"),
            &format!(
                "{}: {rate:.0} a second, {busy:.1}% of the slots busy, {cost} of CPU for each",
                time(taken.seconds)
            ),
        );
    }
    Ok(())
}
