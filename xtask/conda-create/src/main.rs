//! `conda-create FOLDER [--no-deps] PACKAGE…` installs packages of conda-forge. The conda project's own command for
//! that needs CMake and a C++ compiler to be built, and its libraries do not.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rattler::install::Installer;
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, Matches, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::VirtualPackages;

#[tokio::main]
async fn main() -> Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).context("name a folder and packages")?);
    let (no_deps, packages): (Vec<_>, Vec<_>) = env::args().skip(2).partition(|word| word == "--no-deps");
    let specs = packages.iter().map(|package| package.parse()).collect::<Result<Vec<MatchSpec>, _>>()?;

    let channel =
        Channel::from_str("conda-forge", &ChannelConfig::default_with_root_dir(env::current_dir()?))?;
    let subdirs = [Subdir::current().context("conda has no packages for this system")?, Subdir::NoArch];
    let offered = Gateway::new().query([channel], subdirs, specs.clone()).recursive(true).await?;
    let system = VirtualPackages::detect(&Default::default(), None)?;
    let task = SolverTask {
        specs: specs.clone(),
        virtual_packages: system.into_generic_virtual_packages().collect(),
        ..SolverTask::from_iter(offered.iter())
    };
    let mut records = resolvo::Solver.solve(task)?.records;
    records.retain(|record| no_deps.is_empty() || specs.iter().any(|spec| spec.matches(record)));
    Installer::new().install(folder, records).await?;
    Ok(())
}
