//! A build through an executor, and a clean checkout that a shared cache fills.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Bench;
use super::project::{Project, built};
use super::rows::time;
use super::timing::{medians, seconds, take};
use crate::servers::{SECRET, Server};

const ROUND_TRIP: Duration = Duration::from_millis(50);

pub(super) fn run(bench: &Bench, project: &Project) -> Result<()> {
    let (buildbox, s3) = (Server::buildbox(&bench.tools, &[])?, Server::s3(&bench.tools)?);
    let build = |scheme: &str, port: u16| {
        let (mut build, address) = (project.kernelfan("build"), format!("127.0.0.1:{port}"));
        build.envs([
            ("KERNELFAN_REMOTE_INSTANCE", "main"),
            ("AWS_ACCESS_KEY_ID", "builder"),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
        ]);
        build.env("AWS_ENDPOINT_URL", format!("http://{address}"));
        build.env(
            "KERNELFAN_REMOTE_CACHE",
            if scheme == "s3" { "s3://kernels".into() } else { format!("grpc://{address}") },
        );
        build
    };
    let digests = |report: &Value| built(report).map(|unit| unit["blake3"].clone()).collect::<Vec<_>>();
    let local = digests(&project.report(&mut project.kernelfan("build"))?);
    // Starts from nothing, and compares the result with the local build's.
    let afresh = |build: &mut Command, count: &str| {
        project.remove(&["target", "cache"])?;
        let taken = take(build.arg("--report=report.json"))?;
        let report: Value = serde_json::from_slice(&std::fs::read(project.path("report.json"))?)?;
        ensure!(
            digests(&report) == local && report[count] == local.len(),
            "{build:?} gave other bytes, or too few {count}: {}",
            report["warnings"]
        );
        Ok((taken, report["compiles"].as_f64().unwrap_or_default()))
    };

    let mut executed = build("grpc", buildbox.port);
    executed.env("KERNELFAN_REMOTE_EXECUTOR", buildbox.url("grpc")).env("KERNELFAN_REMOTE_UPLOAD", "true");
    let (taken, actions) = afresh(executed.arg("--remote-only"), "remote-runs")?;
    let cost = format!("{} for each of {actions} compiles", time(taken.cpu_seconds / actions));
    bench.rows.fact("the client's CPU in a build through buildbox-casd (one run)", &cost);
    let (bare, mut sending) = (Server::bare_buildbox(&bench.tools)?, project.kernelfan("build"));
    sending.envs([("KERNELFAN_REMOTE_INSTANCE", "main"), ("KERNELFAN_REMOTE_SEND_TOOLCHAIN", "true")]);
    let (taken, _) = afresh(
        sending.env("KERNELFAN_REMOTE_EXECUTOR", bare.url("grpc")).arg("--remote-only"),
        "remote-runs",
    )?;
    let cost = format!("{}, and {} of the client's CPU", time(taken.seconds), time(taken.cpu_seconds));
    bench.rows.fact("the same through a worker that has no compiler (one run)", &cost);
    project.remove(&["target"])?;
    seconds(build("s3", s3.port).env("KERNELFAN_REMOTE_UPLOAD", "true"))?;

    let stores = [
        ("S3", "s3", s3.port),
        ("gRPC", "grpc", buildbox.port),
        ("S3, 50 ms away", "s3", delayed(s3.port)?),
        ("gRPC, 50 ms away", "grpc", delayed(buildbox.port)?),
    ];
    let [cold, restores @ ..] = medians::<5>(bench.runs, |_| {
        project.remove(&["target", "cache"])?;
        let mut round = [seconds(&mut project.kernelfan("build"))?; 5];
        for (figure, (_, scheme, port)) in round[1..].iter_mut().zip(stores) {
            *figure = afresh(&mut build(scheme, port), "remote-hits")?.0.seconds;
        }
        Ok(round)
    })?;
    for ((name, ..), restore) in stores.iter().zip(restores) {
        bench.rows.race(&format!("a clean checkout from {name}"), restore, "its own cold build", cold);
    }
    Ok(())
}

/// A port that leads to `port`, with a delay each way.
fn delayed(port: u16) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let own = listener.local_addr()?.port();
    thread::spawn(move || {
        for client in listener.incoming() {
            let (client, server) = (client?, TcpStream::connect(("127.0.0.1", port))?);
            // The handshake takes a round trip too.
            relay(client.try_clone()?, server.try_clone()?, Instant::now() + ROUND_TRIP)?;
            relay(server, client, Instant::now())?;
        }
        anyhow::Ok(())
    });
    Ok(own)
}

fn relay(mut from: TcpStream, mut to: TcpStream, opens: Instant) -> Result<()> {
    to.set_nodelay(true)?;
    let (sender, pieces) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now().max(opens) + ROUND_TRIP / 2, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
