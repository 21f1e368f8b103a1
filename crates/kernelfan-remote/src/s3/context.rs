//! What reqsign may use to find credentials: the environment, files, HTTP, programs and hashes.

use std::collections::HashMap;
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use reqwest::Client;
use ring::{digest, hmac};

use crate::connection::root_cause;

/// No profile, token or answer with credentials comes near this many bytes.
const LARGEST_INPUT: u64 = 16 << 20;
const EXIT_POLL: Duration = Duration::from_millis(5);

pub(super) fn new(client: Client) -> Context {
    let host = Host { client };
    Context::new()
        .with_env(StaticEnv { home_dir: std::env::home_dir(), envs: aws_variables() })
        .with_file_read(host.clone())
        .with_http_send(host.clone())
        .with_command_execute(host)
        .with_crypto(Ring)
}

/// CI sets a variable to nothing when its secret is missing, and a pasted secret often ends in a newline.
fn aws_variables() -> HashMap<String, String> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.to_str()?.trim().to_owned())));
    variables.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()).collect()
}

#[derive(Clone, Debug)]
struct Host {
    client: Client,
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(read_bounded(std::fs::File::open(path)?)?)
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let failed = |error: &(dyn std::error::Error + 'static)| Error::unexpected(root_cause(error));
        let request = request.try_into().map_err(|error: reqwest::Error| failed(&error))?;
        let response = self.client.execute(request).await.map_err(|error| failed(&error))?;
        let (head, body) = http::Response::from(response).into_parts();
        let body = Limited::new(body, LARGEST_INPUT as usize).collect().await;
        Ok(http::Response::from_parts(head, body.map_err(|error| failed(&*error))?.to_bytes()))
    }
}

impl CommandExecute for Host {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        // The program's messages may hold secrets, so they are dropped.
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = KilledOnDrop(command.spawn()?);
        let (pipe, (sender, receiver)) = (child.0.stdout.take(), tokio::sync::oneshot::channel());
        // The runtime would wait for one of its own threads at the end, however long the program hangs.
        std::thread::Builder::new().spawn(move || sender.send(pipe.map(read_bounded)))?;
        let stdout = receiver.await.ok().flatten().transpose()?.unwrap_or_default();
        loop {
            if let Some(status) = child.0.try_wait()? {
                return Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr: Vec::new() });
            }
            tokio::time::sleep(EXIT_POLL).await;
        }
    }
}

struct KilledOnDrop(Child);

impl Drop for KilledOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn read_bounded(reader: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(LARGEST_INPUT).read_to_end(&mut bytes).map(|_| bytes)
}

/// TLS already brings ring, so reqsign's own providers would only add crates.
#[derive(Debug)]
struct Ring;

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        to_array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        to_array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        to_array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

fn to_array<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}
