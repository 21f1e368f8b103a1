//! `[remote] executor`, on buildbox-casd.

use crate::support::cases;
use crate::support::project::{PLAIN, Project, Run, signal, wait_until};
use crate::support::servers::{Server, buildbox};
use crate::toolchains::vendors::{BACKENDS, on_backend, storing};

const ON_A_WORKER: &str = "case $PWD in *kernelfan-work*) true;; *) false;; esac";

fn send_to(project: &mut Project, url: &str) {
    project.set_variable("KERNELFAN_REMOTE_EXECUTOR", url);
    project.set_variable("KERNELFAN_REMOTE_INSTANCE", "main");
}

fn local_outputs(project: &mut Project) -> std::collections::BTreeMap<String, Vec<u8>> {
    project.set_variable("KERNELFAN_REMOTE_EXECUTOR", "");
    project.clean_outputs()
}

/// With a scripted compiler, which the worker has too.
fn scripted(targets: &str, script: &str) -> (Project, Server) {
    let mut project =
        Project::with_kernel(PLAIN, &format!("targets = [{targets}]\nremote.platform.OSFamily = \"linux\""));
    project.script_compiler(script);
    let server = buildbox(&[(project.beside(""), project.beside(""))]);
    send_to(&mut project, &server.url("grpc"));
    (project, server)
}

#[test]
fn a_worker_gives_the_bytes_and_errors_of_a_local_build() {
    let server = buildbox(&[]);
    for backend in cases(&[0], BACKENDS.into_iter().filter(|backend| backend.0 != "k.c")) {
        let runtime = if backend.0 == "k.hip" { "#include <hip/hip_runtime.h>\n" } else { "" };
        let mut project = on_backend(
            backend,
            &format!("{runtime}#include \"v.h\"\n{}", storing(backend.0, "VALUE")),
            "include = [\"../outside\"]",
        );
        // Too large for a batch.
        project
            .write("../outside/v.h", format!("#define VALUE sizeof(__FILE__)\n//{}\n", "x".repeat(5 << 20)));
        send_to(&mut project, &server.url("grpc"));
        assert_eq!(
            project.build(&["--remote-only"]).exits(0).says("1 remote run,").report["remote-runs"],
            1,
            "{backend:?}"
        );
        let outputs = project.outputs();
        project.write("src/v.h", "#define VALUE tpyo\n");
        let failed = project.build(&["--remote-only"]).exits(1).says("tpyo").says_times("kernelfan-work", 0);
        assert_eq!(failed.units()[0]["problem"]["cause"], "source");
        project.shell("rm src/v.h");
        assert!(outputs == local_outputs(&mut project), "{backend:?}");
    }
}

#[test]
fn a_shader_from_a_worker_or_the_shared_cache_has_the_bytes_and_figures_of_a_local_build() {
    let server = buildbox(&[]);
    let source = "#version 450\n#include \"v.glsl\"\nlayout(binding = 0) buffer V { int x; };\nvoid main() { x = VALUE; }\n";
    let checkout = || {
        Project::new(&[
            ("targets.toml", "targets = 'vulkan1.2 gfx1030'\n[[kernel]]\nsource = 'k.comp'\n"),
            ("k.comp", source),
            ("v.glsl", "#define VALUE 7\n"),
        ])
    };
    let (local, mut sending, mut fetching) = (checkout(), checkout(), checkout());
    local.built();
    send_to(&mut sending, &server.url("grpc"));
    let shared = format!("file://{}", sending.beside("shared").display());
    sending.set_variable("KERNELFAN_REMOTE_UPLOAD", "1");
    for project in [&mut sending, &mut fetching] {
        project.set_variable("KERNELFAN_REMOTE_CACHE", &shared);
    }
    // RADV runs on this machine, so the AMD unit does not count as a remote run.
    sending.build(&["--remote-only"]).exits(0).says("1 remote run,");
    fetching.built().compiles(0).says("2 remote hits,");
    let figures = |project: &Project| project.run(&["analyze", "--format", "csv"]).exits(0).stdout;
    for project in [&sending, &fetching] {
        assert!(project.outputs() == local.outputs());
        assert_eq!(figures(project), figures(&local));
    }
    sending.write("v.glsl", "#define VALUE tpyo\n");
    sending.build(&["--remote-only"]).exits(1).says("tpyo");
}

#[test]
fn a_worker_with_other_libraries_yields_nothing() {
    let mut project = Project::with_kernel(PLAIN, "targets = [\"gcn1\"]");
    project.shell("cd ..; cp -rL $TEST_BITCODE ours; cp -r ours theirs; cp theirs/oclc_finite_only_on.bc theirs/oclc_finite_only_off.bc");
    project.set_variable("HIP_DEVICE_LIB_PATH", project.beside("ours"));
    let server = buildbox(&[(project.beside("theirs"), project.beside("ours"))]);
    send_to(&mut project, &server.url("grpc"));
    project
        .build(&["--remote-only"])
        .exits(1)
        .says("oclc_finite_only_off.bc is missing or has other content there");
    assert!(project.outputs().is_empty());
    project.build(&["-j1"]).exits(0).says_times("the worker differs", 1).says("0 remote runs");
}

#[test]
fn local_slots_work_beside_remote_ones_and_take_over_when_the_server_dies() {
    // Without optimization each compile is one job.
    let (mut project, server) =
        (Project::with_kernel(PLAIN, "targets = ['gcn1']\nopt-level = 0"), buildbox(&[]));
    send_to(&mut project, &server.url("grpc"));
    let run = project.build(&["-j1", "--remote-jobs=1"]).exits(0);
    assert!((1..3).contains(&run.report["remote-runs"].as_u64().unwrap()), "{}", run.text);

    signal(&server.child, libc::SIGSTOP);
    project.set_variable("KERNELFAN_LOG", project.beside("log"));
    let build = project.spawn(&["build", "-j1", "--no-cache"]);
    wait_until("a job waits for the server", || project.notes("log").concat().contains("remote: execute"));
    drop(server);
    Run::from(build.wait_with_output().unwrap())
        .exits(0)
        .says_times("remote execution failed", 1)
        .says("3 succeeded");
    let outputs = project.outputs();
    project.build(&["--remote-only", "--no-cache"]).exits(1).says_times("remote execution failed", 1);
    assert!(outputs == local_outputs(&mut project));
}

#[test]
fn a_dropped_stream_is_resumed_and_ctrl_c_cancels_behind_tls() {
    let (mut project, server) = scripted(r#""gfx900""#, "sleep 4");
    let gateway = Server::gateway(&format!("grpc_pass {}; grpc_read_timeout 3s;", server.url("grpc")));
    gateway.admit(&mut project);
    send_to(&mut project, &gateway.url("grpcs"));
    project.build(&["--remote-only"]).exits(0);
    assert!(gateway.has_logged("/WaitExecution"));
    assert_eq!(project.take_compiles().len(), 1);

    let build = project.spawn(&["build", "--remote-only", "--no-cache"]);
    wait_until("a worker compiles", || !project.notes("compiles").is_empty());
    signal(&build, libc::SIGINT);
    Run::from(build.wait_with_output().unwrap()).exits(130);
    wait_until("the server hears of it", || gateway.has_logged("/CancelOperation"));
}

#[test]
fn what_no_worker_can_build_is_built_here_or_refused() {
    let (server, mut project) = (buildbox(&[]), on_backend(BACKENDS[7], &storing("k.c", "1"), ""));
    send_to(&mut project, &server.url("grpc"));
    project.build(&["--remote-only"]).exits(1).says("it cannot run remotely");
    project.built().says("0 remote runs").says_times("warning", 0);
}

#[test]
fn a_worker_without_a_compiler_is_sent_one_and_gives_the_local_bytes() {
    let server = Server::bare_buildbox(&crate::support::tools::installed("")).unwrap();
    for backend in cases(&[0], [BACKENDS[0], BACKENDS[2], BACKENDS[4], BACKENDS[5]]) {
        let runtime = if backend.0 == "k.hip" { "#include <hip/hip_runtime.h>\n" } else { "" };
        let source = format!("{runtime}#include \"v.h\"\n{}", storing(backend.0, "VALUE"));
        let mut project = on_backend(backend, &source, "");
        project.write("src/v.h", "#define VALUE sizeof(__FILE__)\n");
        send_to(&mut project, &server.url("grpc"));
        project.build(&["--remote-only"]).exits(1).says("the worker differs");

        project
            .write("targets.toml", format!("remote.send-toolchain = true\n{}", project.read("targets.toml")));
        project.set_variable("KERNELFAN_LOG", "1");
        let run = project.build(&["--remote-only"]).exits(0).says_times("with a sent toolchain", 0);
        assert_eq!(run.report["remote-runs"], 1, "{backend:?}: {}", run.text);
        let outputs = project.outputs();
        project.write("src/v.h", "#define VALUE tpyo\n");
        let failed = project.build(&["--remote-only"]).exits(1).says("tpyo");
        assert_eq!(failed.units()[0]["problem"]["cause"], "source");
        project.write("src/v.h", "#define VALUE sizeof(__FILE__)\n");
        assert!(outputs == local_outputs(&mut project), "{backend:?}");
    }
}

#[test]
fn a_blob_that_is_evicted_in_mid_build_is_sent_again() {
    let script = format!(
        "if {ON_A_WORKER}; then echo >> $HERE/there; while [ -e $HERE/hold ]; do sleep 0.1; done; fi"
    );
    let (project, server) = scripted(r#""gcn1""#, &script);
    project.write("../hold", "");
    let build = project.spawn(&["build", "--remote-only", "--remote-jobs=1"]);
    wait_until("a worker compiles", || !project.notes("there").is_empty());
    let sum = project.shell("sha256sum k.cl");
    let source = server.folder.path().join(format!("cas/objects/{}/{}", &sum[..2], &sum[2..64]));
    std::fs::remove_file(&source).unwrap();
    project.shell("rm ../hold");
    Run::from(build.wait_with_output().unwrap()).exits(0).says("3 remote runs").says_times("warning", 0);
    assert!(source.exists());
}
