//! The servers that only tests need.

#[path = "../../xtask/src/servers.rs"]
mod shared;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

pub(crate) use shared::{SECRET, Server};

use super::project::Project;
use super::tools::{installed, output_of};

pub(crate) fn buildbox(mounts: &[(PathBuf, PathBuf)]) -> Server {
    Server::buildbox(&installed(""), mounts).unwrap()
}

impl Server {
    /// nginx, which wants TLS, a client's certificate, a token and a header, and then does as `passing` says.
    pub(crate) fn gateway(passing: &str) -> Self {
        Self::start(|port, folder| {
            let certificates = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
                openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
                for name in server client; do
                    openssl req -x509 $key -subj /CN=$name -keyout $name.key -out $name.pem -CA ca.pem -CAkey ca.key \
                        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
                done";
            output_of(Command::new("sh").args(["-ec", certificates]).current_dir(folder));
            let temporary = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"]
                .map(|kind| format!("{kind}_temp_path {kind};"))
                .concat();
            let configuration = format!(
                "user root; daemon off; master_process off; pid pid; events {{}}
                http {{ {temporary} access_log access.log; client_max_body_size 0; server {{
                    listen 127.0.0.1:{port} ssl; http2 on;
                    ssl_certificate server.pem; ssl_certificate_key server.key;
                    ssl_client_certificate ca.pem; ssl_verify_client on;
                    set $given $http_authorization$http_x_team;
                    if ($given != 'Bearer {SECRET}gpu') {{ return 401 $http_authorization; }}
                    location / {{ {passing} }}
                }} }}"
            );
            std::fs::write(folder.join("nginx.conf"), configuration).unwrap();
            let mut nginx = Command::new(installed("ci/sbin/nginx"));
            nginx.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "error.log"]);
Ok(nginx) }).unwrap()
    }

    /// Gives `project` all that a gateway asks for.
    pub(crate) fn admit(&self, project: &mut Project) {
        for (name, file) in
            [("CA_CERTIFICATE", "ca.pem"), ("CLIENT_CERTIFICATE", "client.pem"), ("CLIENT_KEY", "client.key")]
        {
            project.set_variable(&format!("KERNELFAN_REMOTE_{name}"), self.folder.path().join(file));
        }
        project.set_variable("KERNELFAN_REMOTE_TOKEN", SECRET);
        project.set_variable("KERNELFAN_REMOTE_HEADERS", "x-team=gpu");
    }

    pub(crate) fn has_logged(&self, words: &str) -> bool {
        std::fs::read_to_string(self.folder.path().join("access.log")).unwrap().contains(words)
    }
}

pub(crate) type Entries = Arc<Mutex<HashMap<String, Vec<u8>>>>;

/// The least that an HTTP cache can be, GET and PUT, and its port.
pub(crate) fn web_store() -> (Entries, u16) {
    let (listener, entries) = (TcpListener::bind("127.0.0.1:0").unwrap(), Entries::default());
    let found = (entries.clone(), listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| answer(&stream, &entries).unwrap_or_default())
    });
    found
}

fn answer(mut stream: &TcpStream, entries: &Entries) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let (path, mut body) = (head.first()?.split(' ').nth(1)?.to_owned(), vec![0; length.unwrap_or(0)]);
    reader.read_exact(&mut body).ok()?;
    let mut entries = entries.lock().unwrap();
    let found = if head[0].starts_with("PUT") {
        entries.insert(path, body);
        Some(Vec::new())
    } else {
        entries.get(&path).cloned()
    };
    let (status, body) = found.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len())
        .ok()?;
    stream.write_all(&body).ok()
}
