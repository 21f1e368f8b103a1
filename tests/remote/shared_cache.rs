//! `[remote] cache`, on every kind of server.

use std::net::TcpListener;

use crate::support::project::{KERNEL, Project, files_in};
use crate::support::servers::{SECRET, Server, buildbox, web_store};

/// Each has its own checkout and an empty cache.
fn machine(url: &str, uploads: bool) -> Project {
    let settings = format!(
        "targets = [\"Fiji\", \"Baffin\", \"gfx900\"]\nremote = {{ cache = \"{url}\", upload = {uploads} }}"
    );
    let project = Project::with_kernel(&format!("#include \"v.h\"\n{KERNEL}"), &settings);
    project.write("v.h", "#warning kept\n#define VALUE 1\n");
    project
}

fn assert_shares(url: &str, prepare: impl Fn(&mut Project)) {
    let machine = |uploads| {
        let mut project = machine(url, uploads);
        // Also a store that asks for no secret is given one, or the search for it below could not fail.
        project.set_variable("KERNELFAN_REMOTE_TOKEN", SECRET);
        prepare(&mut project);
        project
    };
    let (reader, writer, second) = (machine(false), machine(true), machine(false));
    // More than any batch of gRPC's may hold.
    let large = "constant char large[5000000] = {1}; kernel void k(global int *out) { *out = large[*out]; }";
    [&writer, &second].iter().for_each(|project| project.write("large.cl", large));
    reader.built().compiles(2);
    assert_eq!(writer.built().compiles(4).report["warnings"], serde_json::json!([]));
    let run = second
        .built()
        .compiles(0)
        .says("6 cached, 0 local hits, 6 remote hits, 0 remote runs")
        .says("warning: kept");
    assert_eq!(run.report["remote-hits"], 6);
    assert!(second.outputs() == writer.outputs());
    second.shell("rm -r target");
    second.built().says("6 local hits, 0 remote hits");
    second.write("v.h", "#define VALUE 2\n");
    second.built().compiles(2).says_times(SECRET, 0);
    for project in [&writer, &second] {
        // The planted copy shows that the search works.
        project.write("../cache/planted", SECRET);
        assert_eq!(
            project.shell(&format!("grep -rl {SECRET} . ../cache ../report.json")),
            "../cache/planted\n"
        );
    }
}

#[test]
fn a_folder_is_shared() {
    let folder = tempfile::tempdir().unwrap();
    assert_shares(&format!("file://{}", folder.path().display()), |_| ());
    let stored = files_in(folder.path());
    assert!(!stored.is_empty());
    assert!(stored.values().all(|bytes| !String::from_utf8_lossy(bytes).contains(SECRET)));
}

#[test]
fn an_s3_bucket_is_shared() {
    let server = Server::s3(&crate::support::tools::installed("")).unwrap();
    let sign_in = |project: &mut Project, secret: &str| {
        project.set_variable("AWS_ENDPOINT_URL", server.url("http"));
        project.set_variable("AWS_EC2_METADATA_DISABLED", "true");
        project.set_variable("AWS_ACCESS_KEY_ID", "builder");
        project.set_variable("AWS_SECRET_ACCESS_KEY", secret);
    };
    assert_shares("s3://kernels/team", |project| sign_in(project, SECRET));
    let mut stranger = machine("s3://kernels/team", false);
    sign_in(&mut stranger, "guessed");
    stranger
        .built()
        .compiles(2)
        .says_times("the shared cache failed", 1)
        .says("403")
        .says_times("guessed", 0);
}

#[test]
fn an_action_cache_is_shared() {
    let server = buildbox(&[]);
    assert_shares(&server.url("grpc"), |project| project.set_variable("KERNELFAN_REMOTE_INSTANCE", "main"));
}

#[test]
fn a_web_server_is_shared_behind_tls_and_keeps_a_wrong_token_out_of_the_log() {
    let gateway = Server::gateway(&format!("proxy_pass http://127.0.0.1:{};", web_store().1));
    assert_shares(&gateway.url("https"), |project| gateway.admit(project));
    let mut stranger = machine(&gateway.url("https"), false);
    stranger.built().compiles(2).says_times("the shared cache failed", 1);
    gateway.admit(&mut stranger);
    stranger.set_variable("KERNELFAN_REMOTE_TOKEN", "guessed");
    stranger.build(&["-t", "gfx906"]).exits(0).says("401").says_times("guessed", 0);
}

#[test]
fn damage_costs_one_warning_and_is_mended_and_no_failure_is_uploaded() {
    let (entries, port) = web_store();
    let url = format!("http://127.0.0.1:{port}/cache");
    let first = machine(&url, true);
    first.write("v.h", "#error no\n");
    first.build(&[]).exits(1);
    assert!(entries.lock().unwrap().is_empty());
    for kind in ["/objects/", "/records/"] {
        let first = machine(&url, true);
        first.built();
        entries
            .lock()
            .unwrap()
            .iter_mut()
            .filter(|(path, _)| path.contains(kind))
            .for_each(|(_, bytes)| bytes[0] ^= 1);
        let second = machine(&url, true);
        second.built().compiles(2).says_times("does not match its digest", 1);
        assert!(second.outputs() == first.outputs());
        machine(&url, false).built().compiles(0).says_times("does not match", 0);
    }
}

#[test]
fn a_server_that_is_down_or_silent_costs_one_warning() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, closed) = (silent.local_addr().unwrap().port(), buildbox(&[]).port);
    std::thread::scope(|scope| {
        for url in ["http", "grpc"]
            .into_iter()
            .flat_map(|scheme| [port, closed].map(|port| format!("{scheme}://127.0.0.1:{port}")))
        {
            scope.spawn(move || {
                machine(&url, true).built().compiles(2).says_times("the shared cache failed", 1)
            });
        }
    });
}

#[test]
fn the_environment_beats_the_manifest_and_mistakes_show_no_password() {
    let folder = tempfile::tempdir().unwrap();
    let mut project = machine(&format!("ftp://me:{SECRET}@127.0.0.1"), false);
    project.build(&[]).exits(2).says("a cache's URL starts with").says_times(SECRET, 0);
    project.set_variable("KERNELFAN_REMOTE_CACHE", format!("file://{}", folder.path().display()));
    project.built();
    assert!(files_in(folder.path()).is_empty());
    project.build(&["--remote-only"]).exits(2).says("needs an executor");
    project.set_variable("KERNELFAN_REMOTE_UPLOAD", "true");
    project.shell("rm -r target");
    project.built().compiles(0);
    assert!(!files_in(folder.path()).is_empty());
    project.set_variable("KERNELFAN_REMOTE_CACHE", format!("http://127.0.0.1:{}", web_store().1));
    project.set_variable("KERNELFAN_REMOTE_CA_CERTIFICATE", "absent.pem");
    project.built().says_times("warning: the remote `cache` cannot be used: cannot read absent.pem", 1);
}
