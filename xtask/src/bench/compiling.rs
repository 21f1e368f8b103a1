//! darktable's kernels: cold, and after an edit.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Bench;
use super::project::{Project, built, edge, text};
use super::timing::{medians, seconds};

const HEADER: &str = "kernels/common.h";

pub(super) struct Corpus<'a> {
    bench: &'a Bench,
    pub(super) project: Project<'a>,
    clang: u32,
    report: Value,
}

impl<'a> Corpus<'a> {
    pub(super) fn new(bench: &'a Bench, clang: u32, flags: &str) -> Result<Self> {
        let project = Project::darktable(bench)?;
        project
            .prepend("targets.toml", &format!("flags = {:?}\n", Vec::from_iter(flags.split_whitespace())))?;
        let libraries = (clang > 19)
            .then(|| format!("device-libs = {:?}\n", bench.tools.join("rocm/lib/amdgcn/bitcode")));
        project.append(
            "targets.toml",
            format!("[toolchains.clang]\npath = \"clang-{clang}\"\n{}", libraries.unwrap_or_default()),
        )?;
        let report = project.report(&mut project.kernelfan("build"))?;
        // What clang cannot compile, every tool would try again in every build.
        let failed: Vec<_> = report["units"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|unit| unit["output"].is_null())
            .collect();
        for unit in &failed {
            project.append(
                "targets.toml",
                format!(
                    "[[override]]\nkernels = [{}]\ntargets = [{}]\nskip = true\n",
                    unit["kernel"], unit["arch"]
                ),
            )?;
        }
        bench.rows.fact(
            &format!("units that clang {clang} compiles"),
            &format!("{} of {}", report["succeeded"], built(&report).count() + failed.len()),
        );

        let mut compiles = BTreeSet::new();
        project
            .write_ninja("tuned", built(&report).filter(|unit| compiles.insert(compile(unit))).map(edge))?;
        let plain = built(&report).map(edge).map(|(output, source, command)| {
            (output, source, command.replace(" -mllvm -amdgpu-internalize-symbols", ""))
        });
        project.write_ninja("plain", plain)?;
        Ok(Self { bench, project, clang, report })
    }

    pub(super) fn cold(&self) -> Result<()> {
        let project = &self.project;
        let [ours, tuned, plain] = medians(self.bench.runs, |_| {
            project.remove(&["target", "cache", "tuned", "plain"])?;
            Ok([
                seconds(&mut project.kernelfan("build"))?,
                seconds(&mut project.ninja("tuned"))?,
                if self.bench.is_full { seconds(&mut project.ninja("plain"))? } else { 0.0 },
            ])
        })?;
        self.check_bytes()?;
        let workload = format!("cold, clang {}", self.clang);
        self.bench.rows.race(&workload, ours, "tuned Ninja", tuned);
        if self.bench.is_full {
            self.bench.rows.race(&workload, ours, "plain Ninja", plain);
        }
        Ok(())
    }

    pub(super) fn comment(&self) -> Result<()> {
        self.race_after("")?;
        let [ours, tuned] =
            medians(self.bench.runs, |round| self.race_after(&format!("// comment {round}\n")))?;
        self.check_bytes()?;
        self.bench.rows.race("a comment in a header that most kernels include", ours, "tuned Ninja", tuned);
        Ok(())
    }

    pub(super) fn one_arch(&self) -> Result<()> {
        let project = &self.project;
        let added = |round| {
            format!(
                "#if defined __gfx900__ && !defined ADDED{round}\n#define ADDED{round}\nkernel void added{round}() {{}}\n#endif\n"
            )
        };
        let [ours, tuned] = medians(self.bench.runs, |round| self.race_after(&added(round)))?;
        self.check_bytes()?;
        self.bench.rows.race("an edit there for gfx900 alone", ours, "tuned Ninja", tuned);
        project.append(HEADER, added(self.bench.runs))?;
        let report = project.report(&mut project.kernelfan("build"))?;
        let archs: BTreeSet<_> =
            built(&report).filter(|unit| unit["status"] == "built").map(|unit| text(&unit["arch"])).collect();
        self.bench.rows.fact("archs that this edit compiles", &Vec::from_iter(archs).join(", "));
        Ok(())
    }

    fn race_after(&self, addition: &str) -> Result<[f64; 2]> {
        self.project.append(HEADER, addition)?;
        self.project.race()
    }

    /// Every output of kernelfan's equals what Ninja got from the plain command.
    fn check_bytes(&self) -> Result<()> {
        let mut ninjas = HashMap::new();
        for unit in built(&self.report) {
            let theirs =
                ninjas.entry(compile(unit)).or_insert_with(|| self.project.path("tuned").join(edge(unit).0));
            ensure!(
                fs::read(theirs)? == fs::read(self.project.path(text(&unit["output"])))?,
                "{} differs from its command's",
                unit["output"]
            );
        }
        Ok(())
    }
}

fn compile(unit: &Value) -> (&str, &str) {
    (text(&unit["kernel"]), text(&unit["arch"]))
}
