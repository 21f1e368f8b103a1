//! Freshness and the build loop, with no process: an executor in memory stands in for the compiler.

use std::fs;
use std::sync::{Arc, Mutex};

use kernelfan_compile::graph::Tracking;
use kernelfan_compile::{CompilePlan, PlanRequest, Stage, Toolchains, Word};
use kernelfan_engine::{BoxFuture, Call, Executor, Exit, Inputs, Refusal, Remote, RunOutput, SearchPath};

use super::checked::CheckedCall;
use super::{Build, Event, Session, coordinator};
use crate::{Manifest, Problem, Report, Status};

/// Writes PTX that names every input. A source that says `error` gets a compile error, and one that
/// says `hang` never ends.
#[derive(Default)]
struct FakeCompiler {
    compiled: Mutex<Vec<String>>,
}

impl Executor for FakeCompiler {
    fn execute<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<RunOutput, Refusal>> {
        Box::pin(async move {
            let words = &call.job.commands[0];
            self.compiled.lock().unwrap().push(words[1].clone());
            let source = fs::read_to_string(call.root.join(&words[1])).unwrap();
            if source.contains("hang") {
                std::future::pending::<()>().await;
            }
            let ptx = format!(".version 8.0\n.target sm_80\n// {:?} {:?}\n", &words[2..], call.inputs);
            let (code, log) = if source.contains("error") { (1, "a.cu(1): error: no") } else { (0, "") };
            let results = vec![Some(ptx.into_bytes())];
            Ok(RunOutput {
                exit: Exit::Code(code),
                log: log.into(),
                results,
                scratch: "/none".into(),
                peak_memory: 0,
            })
        })
    }

    fn finish(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

fn fake_plan(_: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let toolchain =
        serde_json::from_str(r#"{"name": "fake", "version": "1", "path": "fake", "why": ""}"#).unwrap();
    let command = vec!["fake".into(), Word::Source, Word::Defines(|define| format!("-D{define}"))];
    let stages = vec![Stage::compile(Tracking::Scan, vec![command])];
    Ok(CompilePlan::new(request, toolchain, stages, Inputs::default(), SearchPath::default().into()).finish())
}

struct Project {
    folder: tempfile::TempDir,
    compiler: Arc<FakeCompiler>,
}

impl Project {
    fn new() -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap(), compiler: Arc::default() };
        [("a.cu", "#include \"a.h\""), ("a.h", "1"), ("b.cu", "")]
            .iter()
            .for_each(|(name, text)| project.write(name, text));
        project
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn build(&self) -> Build {
        let manifest =
            Manifest::new(self.folder.path()).amend("targets = 'compute_80'\n[[kernel]]\nsource = '*.cu'");
        Build::new(manifest.unwrap()).cache_dir(self.folder.path().join("cache"))
    }

    fn run_in(&self, session: &mut Session, build: &Build, mut on_event: impl FnMut(Event)) -> Report {
        let remote =
            Remote { executor: Some(self.compiler.clone()), jobs: 8, is_only: true, ..Remote::default() };
        let checked =
            CheckedCall { remote, plan_for: fake_plan, ..CheckedCall::new(build, &session.machine).unwrap() };
        coordinator::run(checked, build, session, &mut on_event).unwrap()
    }

    fn run(&self, build: &Build) -> Report {
        self.run_in(&mut Session::new(build), build, |_| ())
    }

    /// The status of `a.cu`'s unit in a new build, and why it was not up to date.
    fn verdict(&self, build: &Build) -> (Status, String) {
        let report = self.run(build);
        (report.units()[0].status(), report.units()[0].reason().unwrap_or_default().into())
    }
}

#[test]
fn each_change_gives_its_own_reason_and_an_undone_one_comes_from_the_cache() {
    let project = Project::new();
    let (build, output) = (project.build(), "target/kernels/compute_80/a.ptx");
    let expect = |status, reason: &str| assert_eq!(project.verdict(&build), (status, reason.into()));
    expect(Status::Built, "it was not built here before");
    expect(Status::Cached, "");
    project.write("a.h", "1");
    expect(Status::Cached, "");
    project.write("a.h", "2");
    expect(Status::Built, "a.h changed");
    project.write("a.h", "1");
    expect(Status::Cached, "a.h changed");
    project.write(output, "edited");
    expect(Status::Cached, "its output was changed");
    fs::remove_file(project.folder.path().join(output)).unwrap();
    expect(Status::Cached, "its output is missing");
    assert_eq!(
        project.verdict(&build.define("N")),
        (Status::Built, "the command changed: -DN was added".into())
    );
}

#[test]
fn an_error_removes_the_output_and_is_replayed_without_a_compile() {
    let project = Project::new();
    let output = project.run(&project.build()).units()[0].output().unwrap();
    project.write("a.cu", "error");
    for compiles in [3, 3] {
        let report = project.run(&project.build());
        assert_eq!((report.failed(), report.units()[0].diagnostics()), (1, "a.cu(1): error: no"));
        assert!(!output.exists() && project.compiler.compiled.lock().unwrap().len() == compiles);
    }
}

#[test]
fn fail_fast_ends_the_compiles_that_still_run() {
    let project = Project::new();
    project.write("a.cu", "error");
    project.write("b.cu", "hang");
    let report = project.run(&project.build().fail_fast(true));
    assert_eq!(
        report.units().iter().map(|unit| unit.status()).collect::<Vec<_>>(),
        [Status::Failed, Status::Skipped]
    );
}

#[test]
fn a_stop_keeps_what_has_finished() {
    let project = Project::new();
    project.write("b.cu", "hang");
    let (build, mut session) = (project.build(), Session::new(&project.build()));
    let interrupt = session.interrupt();
    let report = project.run_in(&mut session, &build, |event| {
        if let Event::Finished(..) = event {
            interrupt.stop();
        }
    });
    assert!(report.is_interrupted() && (report.succeeded(), report.skipped()) == (1, 1));
    project.write("b.cu", "");
    assert_eq!(project.verdict(&build), (Status::Cached, String::new()));
}
