//! One CMake project, built in turn under kernelfan and under its peers.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;

use super::device_code::is_equal;
use crate::programs::output;
use crate::servers::Server;
use crate::setup;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Launcher {
    #[value(skip)]
    Kernelfan,
    Plain,
    Ccache,
    Sccache,
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["kernelfan", "no launcher", "ccache", "sccache"][*self as usize])
    }
}

/// The project is in the folder `source`. Each launcher has its own cache and build folder beside that.
pub(crate) struct Race {
    folder: PathBuf,
    /// kernelfan comes first.
    launchers: Vec<(Launcher, PathBuf)>,
    jobs: usize,
    path: OsString,
    sccache: Option<Server>,
    /// The name that each build folder has while it is in use, since paths reach the code.
    build: String,
    /// The objects are those of C and C++, and not those of CUDA and HIP.
    pub(crate) is_for_host: bool,
    /// If set, only the objects whose paths end in one of these are built.
    wanted: Option<Vec<String>>,
}

impl Race {
    pub(crate) fn new(folder: &Path, kernelfan: &Path, peers: &[Launcher], jobs: usize) -> Result<Self> {
        let own = ["ccache/bin", "peers/bin", "cuda/bin"]
            .map(setup::tools)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(std::env::split_paths(&path).chain(own))?;
        let find = |name: &str| {
            which::which_in(name, Some(&path), folder).or_else(|_| {
                setup::for_benchmarking()?;
                anyhow::Ok(which::which_in(name, Some(&path), folder)?)
            })
        };
        find("ninja")?;
        let mut launchers = vec![(Launcher::Kernelfan, kernelfan.into())];
        for &peer in peers {
            launchers.push((
                peer,
                if peer == Launcher::Plain { PathBuf::new() } else { find(&peer.to_string())? },
            ));
        }
        let (folder, build) = (folder.into(), String::new());
        let mut race =
            Self { folder, launchers, jobs, path, sccache: None, build, is_for_host: false, wanted: None };
        let sccache = race.launchers.iter().find(|(launcher, _)| *launcher == Launcher::Sccache);
        race.sccache = sccache.map(|(_, program)| Server::sccache(race.program(program))).transpose()?;
        Ok(race)
    }

    fn remove(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        if path.exists() {
            fs::remove_dir_all(path)?;
        }
        Ok(())
    }

    fn program(&self, program: impl AsRef<Path>) -> Command {
        let (mut command, caches) = (Command::new(program.as_ref()), self.folder.join("caches"));
        command
            .current_dir(&self.folder)
            .env("PATH", &self.path)
            .env("KERNELFAN_JOBS", self.jobs.to_string());
        command
            .envs(["KERNELFAN_CACHE_DIR", "CCACHE_DIR", "SCCACHE_DIR"].map(|name| (name, caches.join(name))));
        command.envs(self.sccache.iter().map(|server| ("SCCACHE_SERVER_PORT", server.port.to_string())));
        command
    }

    /// Does `work` for each launcher, with its program, while its build folder is in place.
    fn in_turn<T>(&self, work: impl Fn(&Path) -> Result<T>) -> Result<Vec<T>> {
        let one = |(launcher, program): &(Launcher, PathBuf)| {
            let (parked, in_use) =
                (self.folder.join(format!("parked/{launcher}")), self.folder.join(&self.build));
            fs::create_dir_all(&parked)?;
            fs::rename(&parked, &in_use)?;
            let result = work(program).with_context(|| format!("with {launcher}"))?;
            fs::rename(&in_use, &parked)?;
            Ok(result)
        };
        self.launchers.iter().map(one).collect()
    }

    /// Starts afresh in a build folder of this name.
    pub(crate) fn configure(&mut self, build: &str, arguments: &[String]) -> Result<()> {
        self.build = build.into();
        self.remove("parked")?;
        self.in_turn(|program| {
            let mut cmake = self.program("cmake");
            cmake.args(["-S", "source", "-B", build, "-G", "Ninja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]);
            cmake.args(
                ["C", "CXX", "CUDA", "HIP"]
                    .map(|language| format!("-DCMAKE_{language}_COMPILER_LAUNCHER={}", program.display())),
            );
            output(cmake.args(arguments))
        })
        .map(drop)
    }

    /// Has CMake look at the source again, so that this is not part of any build's time.
    pub(crate) fn regenerate(&self) -> Result<()> {
        self.in_turn(|_| output(self.program("cmake").arg(&self.build))).map(drop)
    }

    /// Deletes the objects.
    pub(crate) fn clean(&self) -> Result<()> {
        self.in_turn(|_| output(self.program("ninja").args(["-C", &self.build, "-t", "clean"]))).map(drop)
    }

    /// From now on, builds only the objects whose paths end in one of these.
    pub(crate) fn select(&mut self, endings: Vec<String>) {
        self.wanted = Some(endings);
    }

    pub(crate) fn sample(&mut self, count: usize) -> Result<()> {
        let all = self.objects()?;
        let count = count.min(all.len());
        self.select(
            (0..count).map(|number| all[(2 * number + 1) * all.len() / (2 * count)].clone()).collect(),
        );
        Ok(())
    }

    /// The paths in the build folder of the objects to build, sorted.
    fn objects(&self) -> Result<Vec<String>> {
        let database = fs::read(self.folder.join("parked/kernelfan/compile_commands.json"))?;
        let object = |entry: &Value| {
            let words = shlex::split(entry["command"].as_str()?)?;
            let is_for_gpu =
                words.windows(2).any(|pair| pair[0] == "-x" && ["cu", "hip"].contains(&&*pair[1]));
            (is_for_gpu != self.is_for_host).then_some(())?;
            Some(words.windows(2).find(|pair| pair[0] == "-o")?[1].clone())
        };
        let mut objects: Vec<_> =
            serde_json::from_slice::<Vec<Value>>(&database)?.iter().filter_map(object).collect();
        objects.retain(|path| {
            self.wanted.as_ref().is_none_or(|wanted| wanted.iter().any(|end| path.ends_with(end)))
        });
        objects.sort();
        ensure!(!objects.is_empty(), "CMake compiles no CUDA or HIP source with these arguments");
        Ok(objects)
    }

    pub(crate) fn object_names(&self) -> Result<Vec<String>> {
        Ok(self.objects()?.iter().filter_map(|path| Some(path.rsplit('/').next()?.into())).collect())
    }

    /// The seconds that each launcher takes. It fails unless kernelfan's device code is that of the first peer.
    pub(crate) fn build(&self) -> Result<Vec<f64>> {
        let objects = self.objects()?;
        let seconds = self.in_turn(|_| {
            let (start, jobs) = (Instant::now(), format!("-j{}", self.jobs));
            output(self.program("ninja").args(["-C", &self.build, &jobs]).args(&objects))?;
            Ok(start.elapsed().as_secs_f64())
        })?;
        for object in &objects {
            let (peer, program) = (self.launchers[1].0, |name: &str| self.program(name));
            let paths = [Launcher::Kernelfan, peer]
                .map(|launcher| self.folder.join(format!("parked/{launcher}/{object}")));
            let is_same = if self.is_for_host {
                fs::read(&paths[0])? == fs::read(&paths[1])?
            } else {
                is_equal(&paths, &program)?
            };
            ensure!(is_same, "the code of {object} differs from that with {peer}");
        }
        let stats = output(self.program(&self.launchers[0].1).args(["cache", "stats"]))?;
        ensure!(!stats.contains("passed through"), "kernelfan left calls to the plain compiler:\n{stats}");
        Ok(seconds)
    }
}
