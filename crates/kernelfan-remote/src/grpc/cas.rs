//! Moves blobs to and from the content-addressable storage: small ones in batches, large ones as streams.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures_util::future::{try_join, try_join_all};
use futures_util::stream;
use tokio::sync::{Semaphore, oneshot};
use tonic::{Code, Response, Status};
use uuid::Uuid;

use super::api::{self, Digest, ReadRequest, WriteRequest};
use super::{BlobSource, Blobs, Server, TrackedChannel, digest_of, inner_status};
use crate::retry::{AttemptError, CHUNK};
use crate::{MAX_DOWNLOAD, TOO_LARGE};

/// What a blob's digest and framing add to a batch, with room to spare.
const OVERHEAD: i64 = 128;
/// Keeps a query for missing blobs well below the limit on a message.
const MAX_DIGESTS: usize = 8192;
/// A blob that was made in memory and is smaller than this is sent without asking whether the server has it.
const ALWAYS_UPLOAD_BELOW: i64 = 16 << 10;
const CONCURRENT_READS: usize = 16;

type Download = Result<Option<Vec<u8>>, String>;

/// Batches small reads. Only so many requests run at once; reads wait here meanwhile, and the next request
/// takes all that fit.
pub(super) struct ReadQueue {
    free: Semaphore,
    waiting: Mutex<VecDeque<(Digest, oneshot::Sender<Download>)>>,
}

impl Default for ReadQueue {
    fn default() -> Self {
        Self { free: Semaphore::new(CONCURRENT_READS), waiting: Mutex::default() }
    }
}

fn size_in_batch(digest: &Digest) -> i64 {
    digest.size_bytes + OVERHEAD
}

/// How many of the first `digests` fit in a batch.
fn fitting<'a>(digests: impl Iterator<Item = &'a Digest>, mut room: i64) -> usize {
    let fits = |digest: &&Digest| {
        room -= size_in_batch(digest);
        room >= 0
    };
    digests.take_while(fits).count()
}

impl Server {
    /// The checked content of an output, or `None` if it was evicted.
    pub(crate) async fn content(self: &Arc<Self>, file: api::OutputFile) -> Download {
        let digest = file.digest.filter(|digest| digest.size_bytes >= 0).ok_or("an output has no digest")?;
        if digest.size_bytes as u64 > MAX_DOWNLOAD {
            return Err(TOO_LARGE.into());
        }
        let batch_size = self.capabilities().await?.batch_size;
        let bytes = if digest.size_bytes == 0 || !file.contents.is_empty() {
            Some(file.contents)
        } else if size_in_batch(&digest) > batch_size {
            self.find(|channel| self.read_stream(channel, &digest)).await?
        } else {
            let (sender, receiver) = oneshot::channel();
            self.reads
                .waiting
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push_back((digest.clone(), sender));
            // The batch is read in a task of its own, so that it goes on for the others if this caller is cancelled.
            tokio::spawn(self.clone().read_waiting(batch_size));
            self.activity.unless_silent(async { receiver.await.map_err(|error| error.to_string())? }).await?
        };
        match bytes {
            Some(bytes) if digest_of(&bytes) != digest => Err("a download does not match its digest".into()),
            bytes => Ok(bytes),
        }
    }

    async fn read_waiting(self: Arc<Self>, batch_size: i64) {
        let _permit = self.reads.free.acquire().await;
        let mut batch = HashMap::<_, Vec<_>>::new();
        {
            let mut waiting = self.reads.waiting.lock().unwrap_or_else(PoisonError::into_inner);
            let count = fitting(waiting.iter().map(|(digest, _)| digest), batch_size);
            for (digest, sender) in waiting.drain(..count).filter(|(_, sender)| !sender.is_closed()) {
                batch.entry(digest).or_default().push(sender);
            }
        }
        if batch.is_empty() {
            return;
        }
        let found = self.activity.retry(|| self.read_batch(batch.keys().cloned().collect())).await;
        for (digest, senders) in batch {
            for sender in senders {
                let _ = sender
                    .send(found.as_ref().map(|found| found.get(&digest).cloned()).map_err(Clone::clone));
            }
        }
    }

    async fn read_batch(&self, digests: Vec<Digest>) -> Result<HashMap<Digest, Vec<u8>>, AttemptError> {
        let request = api::BatchReadBlobsRequest { instance_name: self.instance.clone(), digests };
        let mut found = HashMap::new();
        for blob in self.channel(&self.activity).ask(request).await?.into_inner().responses {
            match inner_status(blob.status) {
                Ok(()) => found.extend(blob.digest.map(|digest| (digest, blob.data))),
                Err(status) if status.code() == Code::NotFound => {}
                Err(status) => return Err(status.into()),
            }
        }
        Ok(found)
    }

    async fn read_stream(
        &self,
        channel: TrackedChannel,
        digest: &Digest,
    ) -> Result<Response<Vec<u8>>, Status> {
        let request = ReadRequest { resource_name: self.resource("", digest) };
        let (mut pieces, mut bytes) = (channel.receive(request).await?, Vec::new());
        while let Some(piece) = pieces.message().await? {
            bytes.extend_from_slice(&piece.data);
            if bytes.len() as i64 > digest.size_bytes {
                return Err(Status::data_loss("a download is longer than its digest says"));
            }
        }
        Ok(Response::new(bytes))
    }

    /// Sends those of `blobs` that the server lacks.
    pub(crate) async fn upload(&self, blobs: &Blobs) -> Result<(), String> {
        let batch_size = self.capabilities().await?.batch_size;
        // Every server has the empty blob.
        let digests = blobs.0.keys().filter(|digest| digest.size_bytes > 0).cloned();
        let is_cheap = |digest: &Digest| {
            digest.size_bytes < ALWAYS_UPLOAD_BELOW && matches!(blobs.0[digest], BlobSource::Memory(_))
        };
        let (cheap, digests): (Vec<_>, Vec<_>) = digests.partition(is_cheap);
        let mut missing: HashSet<_> = cheap.into_iter().collect();
        for digests in digests.chunks(MAX_DIGESTS) {
            missing.extend(self.activity.retry(|| self.find_missing(digests)).await?);
        }
        let (small, large): (Vec<_>, Vec<_>) = (blobs.0.iter())
            .filter(|(digest, _)| missing.contains(digest))
            .partition(|(digest, _)| size_in_batch(digest) <= batch_size);
        let (mut batches, mut rest) = (Vec::new(), &small[..]);
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(fitting(rest.iter().map(|(digest, _)| *digest), batch_size));
            batches.push(self.write_batch(batch));
        }
        let mut streams = Vec::new();
        for (digest, source) in large {
            streams.push(self.write_stream(digest, source));
        }
        try_join(try_join_all(batches), try_join_all(streams)).await.map(drop)
    }

    async fn find_missing(&self, digests: &[Digest]) -> Result<Vec<Digest>, AttemptError> {
        let request = api::FindMissingBlobsRequest {
            instance_name: self.instance.clone(),
            blob_digests: digests.into(),
        };
        Ok(self.channel(&self.activity).ask(request).await?.into_inner().missing_blob_digests)
    }

    async fn write_batch(&self, blobs: &[(&Digest, &BlobSource)]) -> Result<(), String> {
        let mut request =
            api::BatchUpdateBlobsRequest { instance_name: self.instance.clone(), ..Default::default() };
        for &(digest, source) in blobs {
            let (data, digest) = (source.load(digest).await?.into(), Some(digest.clone()));
            request.requests.push(api::Blob { digest, data, status: None });
        }
        let attempt = || async {
            let answers = self.channel(&self.activity).ask(request.clone()).await?.into_inner().responses;
            Ok(answers.into_iter().try_for_each(|answer| inner_status(answer.status))?)
        };
        self.activity.retry(attempt).await
    }

    async fn write_stream(&self, digest: &Digest, source: &BlobSource) -> Result<(), String> {
        let bytes = source.load(digest).await?;
        let attempt = || async {
            // Each try is a new upload, since few servers can resume one.
            let name = self.resource(&format!("uploads/{}/", Uuid::new_v4()), digest);
            let written =
                self.channel(&self.activity).send(stream::iter(pieces(name, bytes.clone()))).await?;
            let is_whole = written.committed_size == digest.size_bytes;
            is_whole
                .then_some(())
                .ok_or_else(|| AttemptError::Transient("the server kept only part of an upload".into()))
        };
        self.activity.retry(attempt).await
    }

    fn resource(&self, upload: &str, digest: &Digest) -> String {
        let slash = if self.instance.is_empty() { "" } else { "/" };
        format!("{}{slash}{upload}blobs/{}/{}", self.instance, digest.hash, digest.size_bytes)
    }
}

fn pieces(name: String, bytes: Bytes) -> impl Iterator<Item = WriteRequest> {
    (0..bytes.len()).step_by(CHUNK).map(move |start| {
        let end = bytes.len().min(start + CHUNK);
        WriteRequest {
            resource_name: name.clone(),
            write_offset: start as i64,
            finish_write: end == bytes.len(),
            data: bytes[start..end].to_vec(),
        }
    })
}
