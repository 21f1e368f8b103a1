//! Sends each blob once, however many actions need it at the same time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::RwLock;

use super::api::Digest;
use super::{Blobs, Server};

/// One call's upload. That call holds the lock until it ends, and leaves true in it if the server has the blobs.
type Upload = Arc<RwLock<bool>>;

/// The blobs that the server has, or is being sent.
#[derive(Default)]
pub(super) struct Uploads(Mutex<HashMap<Digest, Upload>>);

impl Uploads {
    fn all(&self) -> MutexGuard<'_, HashMap<Digest, Upload>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For an action's output, which is often the next one's input.
    pub(super) fn note_present(&self, digest: Digest) {
        self.all().insert(digest, Arc::new(true.into()));
    }

    /// For blobs of which the server may have evicted some.
    pub(super) fn forget(&self, blobs: &Blobs) {
        let mut all = self.all();
        blobs.0.keys().for_each(|digest| drop(all.remove(digest)));
    }
}

impl Server {
    /// As [`Server::upload`], without the blobs that another call has sent or is sending.
    pub(super) async fn upload_once(&self, blobs: &Blobs) -> Result<(), String> {
        loop {
            let upload = Upload::default();
            let mut is_done = upload.write().await;
            let (mut own, mut others) = (Blobs::default(), Vec::new());
            {
                let mut all = self.uploads.all();
                for (digest, source) in &blobs.0 {
                    match all.get(digest).map(|other| (other, other.try_read().map(|is_done| *is_done))) {
                        Some((_, Ok(true))) => {}
                        Some((other, Err(_))) => others.push(other.clone()),
                        // Nobody has tried, or the call that did has failed or was cancelled.
                        None | Some((_, Ok(false))) => {
                            all.insert(digest.clone(), upload.clone());
                            own.0.insert(digest.clone(), source.clone());
                        }
                    }
                }
            }
            self.upload(&own).await?;
            *is_done = true;
            drop(is_done);
            let mut are_all_there = true;
            for other in others {
                are_all_there &= *other.read().await;
            }
            if are_all_there {
                return Ok(());
            }
        }
    }
}
