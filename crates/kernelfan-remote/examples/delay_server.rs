//! A stand-in for a cluster of any size, for `cargo xtask bench slots`. It speaks the Remote Execution API on loopback,
//! runs nothing, and answers each action with one code object after a set delay.
//!
//! Arguments: the port, the delay in seconds, and the code object's file.

#[allow(dead_code, reason = "the client needs more of the messages")]
#[path = "../src/grpc/api.rs"]
mod api;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, Request, Response};
use prost::Message;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// What nginx and most gRPC servers allow on one connection.
const STREAMS: u32 = 100;
/// A gRPC message starts with a flag and its length.
const FRAMING: usize = 5;

struct Cluster {
    delay: Duration,
    /// How the name of each output ends, and its digest and content.
    outputs: [(&'static str, api::Digest, Vec<u8>); 3],
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [_, port, delay, code] =
        <[String; 4]>::try_from(std::env::args().collect::<Vec<_>>()).map_err(|_| "PORT SECONDS FILE")?;
    let outputs = [
        ("report", b"0\0\0/kernelfan-work\0".into()),
        (".d", b"out:\n".into()),
        (".hsaco", std::fs::read(code)?),
    ];
    let outputs = outputs.map(|(end, bytes): (_, Vec<u8>)| (end, digest_of(&bytes), bytes));
    let cluster = Arc::new(Cluster { delay: Duration::from_secs_f64(delay.parse()?), outputs });
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port.parse()?)).await?;
    loop {
        let (socket, cluster) = (listener.accept().await?.0, cluster.clone());
        socket.set_nodelay(true)?;
        tokio::spawn(async move {
            let mut connection = h2::server::Builder::new()
                .max_concurrent_streams(STREAMS)
                .initial_connection_window_size(16 << 20)
                .handshake(socket)
                .await?;
            while let Some((request, response)) = connection.accept().await.transpose()? {
                tokio::spawn(cluster.clone().serve(request, response));
            }
            Result::Ok(())
        });
    }
}

fn digest_of(bytes: &[u8]) -> api::Digest {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    api::Digest {
        hash: hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect(),
        size_bytes: bytes.len() as i64,
    }
}

impl Cluster {
    async fn serve(
        self: Arc<Self>,
        request: Request<RecvStream>,
        mut response: SendResponse<Bytes>,
    ) -> Result<()> {
        let ((head, mut body), mut bytes) = (request.into_parts(), Vec::new());
        while let Some(piece) = body.data().await.transpose()? {
            body.flow_control().release_capacity(piece.len())?;
            bytes.extend(piece);
        }
        let method = head.uri.path().rsplit('/').next().unwrap_or_default();
        let answer = self.answer(method, bytes.get(FRAMING..).ok_or("no message")?).await?;
        let mut framed = vec![0];
        framed.put_u32(answer.len() as u32);
        let mut stream = response
            .send_response(Response::builder().header("content-type", "application/grpc").body(())?, false)?;
        stream.send_data([framed, answer].concat().into(), false)?;
        Ok(stream.send_trailers(HeaderMap::from_iter([("grpc-status".parse()?, 0.into())]))?)
    }

    async fn answer(&self, method: &str, request: &[u8]) -> Result<Vec<u8>> {
        Ok(match method {
            "GetCapabilities" => {
                let execution = api::ExecutionCapabilities { exec_enabled: true, ..Default::default() };
                api::ServerCapabilities { execution_capabilities: Some(execution), ..Default::default() }
                    .encode_to_vec()
            }
            "Execute" => {
                tokio::time::sleep(self.delay).await;
                let file = |path: String| {
                    let (_, digest, _) = self.outputs.iter().find(|(end, ..)| path.ends_with(end))?;
                    Some(api::OutputFile { path, digest: Some(digest.clone()), ..Default::default() })
                };
                let output_files = api::ExecuteRequest::decode(request)?
                    .inline_output_files
                    .into_iter()
                    .filter_map(file)
                    .collect();
                let result = Some(api::ActionResult { output_files, ..Default::default() });
                let value = api::ExecuteResponse { result, status: None }.encode_to_vec();
                api::Operation { done: true, response: Some(api::Any { value }), ..Default::default() }
                    .encode_to_vec()
            }
            "BatchReadBlobs" => {
                let blob = |digest: api::Digest| {
                    let (.., data) = self.outputs.iter().find(|(_, own, _)| *own == digest)?;
                    Some(api::Blob { digest: Some(digest), data: data.clone(), status: None })
                };
                let responses = api::BatchReadBlobsRequest::decode(request)?
                    .digests
                    .into_iter()
                    .filter_map(blob)
                    .collect();
                api::BatchReadBlobsResponse { responses }.encode_to_vec()
            }
            // The empty answer says that no blob is missing, or that all were stored.
            _ => Vec::new(),
        })
    }
}
