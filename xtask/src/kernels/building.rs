//! `cargo xtask build`: the repository's kernel, for the devices of its manifest and for today's GPUs.

use anyhow::{Result, ensure};
use kernelfan::{Build, Manifest, Report};

use crate::programs::repository;
use crate::setup;

const TODAYS_GPUS: &str = "rdna3,rdna3.5,rdna4,cdna2,cdna3,cdna4";

pub(crate) fn run() -> Result<()> {
    let manifests = Build::new(Manifest::load(repository().join("targets.toml"))?);
    let todays = manifests.clone().target(TODAYS_GPUS).out_dir(repository().join("target/kernels-today"));
    let lacks_tools =
        |build: &Build| anyhow::Ok(build.explain()?.units().iter().any(|unit| unit.problem().is_some()));
    if lacks_tools(&todays)? || lacks_tools(&manifests)? {
        setup::for_building()?;
    }
    let reports = [todays.run()?, manifests.run()?];
    reports.iter().for_each(print);
    ensure!(reports.iter().all(Report::is_success), "not every kernel was built");
    Ok(())
}

fn print(report: &Report) {
    for unit in report.units() {
        let result = match (unit.problem(), unit.output()) {
            (Some(problem), _) => problem.message.clone(),
            (_, output) => output.unwrap_or_default().display().to_string(),
        };
        println!("  {:14} {:7} {result}", unit.target().name(), unit.target().arch());
    }
    print!("{}", report.units().iter().map(|unit| unit.diagnostics()).max().unwrap_or_default());
    println!("{}", report.summary());
}
