//! Implements the engine's `Store` and `Executor` over the network. It is independent of GPUs,
//! manifests and the terminal.
//!
//! Nothing here connects before it is used, and every error comes after a bounded wait.
//!
//! Internal to kernelfan: this API may change in any release.

mod connection;
mod execute;
mod folder;
mod grpc;
mod retry;
mod s3;
mod web;

use std::sync::Arc;

use SetupError::Settings;
pub use connection::Connection;
use kernelfan_engine::{Address, Executor, Store};
use reqwest::Url;

/// The folder that holds all entries of a shared cache. Its name changes when their format does.
const FORMAT: &str = "kernelfan-v1";
const MAX_DOWNLOAD: u64 = 1 << 30;
const TOO_LARGE: &str = "refused a download of more than 1 GiB";

/// Why a server cannot be used at all.
#[derive(Debug)]
pub enum SetupError {
    /// The URL names no kind of server, which is a mistake on every machine.
    Url(String),
    /// Something else is wrong, such as a certificate or a secret that this machine lacks.
    Settings(String),
}

/// The shared cache at an `s3://`, `http[s]://`, `grpc[s]://` or `file://` URL.
pub fn store(url: &str, connection: &Connection) -> Result<Arc<dyn Store>, SetupError> {
    let url = parse(url)?;
    Ok(match url.scheme() {
        "s3" => Arc::new(s3::S3Store::new(&url, connection).map_err(Settings)?),
        "http" | "https" => Arc::new(web::HttpStore::new(url, connection).map_err(Settings)?),
        "grpc" | "grpcs" => {
            Arc::new(grpc::ActionCache(grpc::Server::new(&url, connection).map_err(Settings)?))
        }
        "file" => Arc::new(folder::FolderStore::new(&url).map_err(Settings)?),
        _ => {
            return Err(SetupError::Url(
                "a cache's URL starts with s3://, http[s]://, grpc[s]:// or file://".into(),
            ));
        }
    })
}

/// The Remote Execution API service at a `grpc[s]://` URL.
pub fn executor(url: &str, connection: &Connection) -> Result<Arc<dyn Executor>, SetupError> {
    let url = parse(url)?;
    match url.scheme() {
        "grpc" | "grpcs" => Ok(Arc::new(execute::RemoteExecutor::new(
            grpc::Server::new(&url, connection).map_err(Settings)?,
            connection.sends_toolchain,
        ))),
        _ => Err(SetupError::Url("an executor's URL starts with grpc:// or grpcs://".into())),
    }
}

fn parse(url: &str) -> Result<Url, SetupError> {
    // Text that does not parse cannot be cleaned of secrets, so it is not repeated.
    Url::parse(url).map_err(|error| SetupError::Url(format!("not a URL: {error}")))
}

/// Where `address` lies below a store's prefix.
fn stored_path(address: Address) -> String {
    format!("{FORMAT}/{}", address.path())
}

/// Runs `work` on a thread that may block, so that it holds up no other task.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
