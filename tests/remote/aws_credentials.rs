//! An S3 cache finds its credentials where AWS's SDKs do, and no fault of theirs fails a build.
//! One server on the loopback address plays S3, STS, a container's endpoint and the instance metadata service.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::support::project::{PLAIN, Project, Run};

/// A project, and the head and body of each request that its builds have sent.
struct Mocked {
    project: Project,
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mocked {
    fn new() -> Self {
        let (listener, requests) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| answer(&stream, &seen).unwrap_or_default())
        });
        let mut project = Project::with_kernel(PLAIN, "remote.cache = 's3://bucket/prefix'");
        for name in ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_STS", "AWS_METADATA_ENDPOINT"] {
            project.set_variable(name, &url);
        }
        project.write("token", "hush\n");
        Self { project, url, requests }
    }

    /// A build that must succeed, and its requests. `variables` has `NAME=VALUE` without `AWS_`, and `URL` for the server.
    fn build(&self, variables: &[&str]) -> (Run, String) {
        self.project.shell("rm -rf target ../cache/*/records");
        let mut command = self.project.command(&["build"]);
        for (name, value) in variables.iter().filter_map(|variable| variable.split_once('=')) {
            command.env(format!("AWS_{name}"), value.replace("URL", &self.url));
        }
        let run = Run::from(command.output().unwrap()).exits(0).says_times("hush", 0);
        (run, std::mem::take(&mut *self.requests.lock().unwrap()).concat())
    }

    #[track_caller]
    fn assert_signs_with(&self, key: &str, variables: &[&str]) -> String {
        let (run, requests) = self.build(variables);
        assert!(requests.contains(&format!("Credential={key}/")), "{}\n{requests}", run.text);
        run.says_times("warning", 0);
        requests
    }
}

fn credentials(key: &str) -> String {
    let secrets = r#""SecretAccessKey": "s", "Token": "t", "Expiration": "2099-01-01T00:00:00Z""#;
    format!(r#"{{"Version": 1, "Code": "Success", "AccessKeyId": "{key}", {secrets}}}"#)
}

fn answer(mut stream: &TcpStream, seen: &Mutex<Vec<String>>) -> Option<()> {
    const ASSUMED: &str = "<R><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>WEB</AccessKeyId>\
        <SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>\
        </Credentials></AssumeRoleWithWebIdentityResult></R>";
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut request = head.join("\n") + "\n";
    reader.take(length.unwrap_or(0)).read_to_string(&mut request).ok()?;
    let (status, body) = match head.first()?.split(' ').nth(1)? {
        "/" => (200, ASSUMED.into()),
        "/container" => (200, credentials("CONTAINER")),
        "/refusing" => (403, request.clone()),
        "/latest/api/token" | "/latest/meta-data/iam/security-credentials/" => (200, "role".into()),
        "/latest/meta-data/iam/security-credentials/role" => (200, credentials("INSTANCE")),
        _ => (404, "<Error><Code>NoSuchKey</Code></Error>".into()),
    };
    seen.lock().unwrap().push(request);
    write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        .ok()
}

#[test]
fn each_place_in_the_chain_beats_those_after_it() {
    let mocked = Mocked::new();
    mocked.assert_signs_with("INSTANCE", &["ACCESS_KEY_ID=", "SECRET_ACCESS_KEY=", "PROFILE=", "REGION="]);

    let container = "CONTAINER_CREDENTIALS_FULL_URI=URL/container";
    let requests =
        mocked.assert_signs_with("CONTAINER", &[container, "CONTAINER_AUTHORIZATION_TOKEN_FILE=token"]);
    assert_eq!(requests.matches("authorization: hush\n").count(), 1, "{requests}");

    mocked.project.write("printed", credentials("PROGRAM"));
    mocked
        .project
        .write("../.aws/credentials", "[default]\naws_access_key_id = FILE\naws_secret_access_key = s\n");
    let config = "[default]\nregion = eu-west-3\n[profile other]\ncredential_process = cat printed\n";
    mocked.project.write("../.aws/config", config);
    assert!(mocked.assert_signs_with("FILE", &[container]).contains("/eu-west-3/s3/"));
    mocked.assert_signs_with("PROGRAM", &[container, "PROFILE=other"]);

    let web = ["ROLE_ARN=arn:aws:iam::1:role/r", "WEB_IDENTITY_TOKEN_FILE=token"];
    assert!(mocked.assert_signs_with("WEB", &web).contains("WebIdentityToken=hush&"));
    let keys = ["ACCESS_KEY_ID=KEY\n", "SECRET_ACCESS_KEY=hush", "SESSION_TOKEN=", "ENDPOINT_URL="];
    assert!(!mocked.assert_signs_with("KEY", &[&web[..], &keys].concat()).contains("x-amz-security-token"));
}

#[test]
fn a_fault_in_the_credentials_costs_one_warning_and_no_other_place_is_tried() {
    let mocked = Mocked::new();
    for (variables, words) in [
        (&["EC2_METADATA_DISABLED=true"][..], "there are no AWS credentials"),
        (&["ACCESS_KEY_ID=KEY"], "only one of"),
        (&["ACCESS_KEY_ID=K\nEY", "SECRET_ACCESS_KEY=hush"], "HTTP does not allow"),
        (&["PROFILE=absent"], "the profile `absent`"),
        (&["REGION=no region"], "AWS_REGION is not valid"),
        (
            &["CONTAINER_CREDENTIALS_FULL_URI=URL/refusing", "CONTAINER_AUTHORIZATION_TOKEN=hush"],
            "the container's endpoint: permission denied",
        ),
    ] {
        let (run, requests) = mocked.build(variables);
        run.says_times("warning", 1).says(words);
        assert!(!requests.contains("/latest/") && !requests.contains("/bucket/"), "{requests}");
    }
}
