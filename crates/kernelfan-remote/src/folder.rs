//! A store in a folder that several machines mount.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernelfan_engine::{Address, BoxFuture, Store};
use reqwest::Url;
use tokio::sync::Semaphore;

use crate::retry::{Activity, CHUNK};
use crate::{MAX_DOWNLOAD, TOO_LARGE, blocking, stored_path};

/// A call on a mount that hangs cannot be cancelled, so at most this many threads can get stuck.
const THREADS: usize = 32;

pub(crate) struct FolderStore {
    root: PathBuf,
    activity: Activity,
    threads: Semaphore,
}

impl FolderStore {
    pub(crate) fn new(url: &Url) -> Result<Self, String> {
        let root = url.to_file_path().map_err(|()| "a folder's URL is file:// and an absolute path")?;
        Ok(Self { root, activity: Activity::default(), threads: Semaphore::new(THREADS) })
    }

    async fn at<T: Send + 'static>(
        &self,
        address: Address,
        work: impl FnOnce(&Path, &Activity) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let (path, activity) = (self.root.join(stored_path(address)), self.activity.clone());
        let result = self.activity.unless_silent(async {
            let _thread = self.threads.acquire().await;
            let result = blocking(move || work(&path, &activity).map_err(|error| error.to_string())).await;
            self.activity.record();
            result
        });
        result.await.map_err(|text| format!("{}: {text}", self.root.display()))
    }
}

impl Store for FolderStore {
    fn get(&self, address: Address) -> BoxFuture<'_, Result<Option<Vec<u8>>, String>> {
        Box::pin(self.at(address, |path, activity| match read(path, activity) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => {
                Ok(None)
            }
            result => result.map(Some),
        }))
    }

    fn put(&self, address: Address, bytes: Arc<Vec<u8>>) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(self.at(address, move |path, activity| write(path, &bytes, activity)))
    }
}

fn read(path: &Path, activity: &Activity) -> io::Result<Vec<u8>> {
    let meta = path.metadata()?;
    if !meta.is_file() {
        return Err(io::Error::other("an entry is not a plain file"));
    }
    if meta.len() > MAX_DOWNLOAD {
        return Err(io::Error::other(TOO_LARGE));
    }
    let (mut file, mut bytes) = (File::open(path)?.take(meta.len()), Vec::with_capacity(meta.len() as usize));
    while (&mut file).take(CHUNK as u64).read_to_end(&mut bytes)? > 0 {
        activity.record();
    }
    Ok(bytes)
}

fn write(path: &Path, bytes: &[u8], activity: &Activity) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // `File::create_new` follows the umask, where tempfile's own mode would hide the file from other users.
    let mut beside = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    for piece in bytes.chunks(CHUNK) {
        beside.write_all(piece)?;
        activity.record();
    }
    Ok(beside.into_temp_path().persist(path)?)
}

#[cfg(test)]
mod tests {
    use kernelfan_engine::Digest;

    use super::*;

    #[tokio::test]
    async fn entries_are_replaced_and_huge_ones_refused() {
        let root = tempfile::tempdir().unwrap();
        let store = FolderStore::new(&Url::from_file_path(root.path()).unwrap()).unwrap();
        let address = Address::Record(Digest::of(b"key"));
        assert_eq!(store.get(address).await, Ok(None));
        for bytes in [vec![1; 3 * CHUNK + 1], Vec::new()] {
            store.put(address, bytes.clone().into()).await.unwrap();
            assert_eq!(store.get(address).await, Ok(Some(bytes)));
        }
        File::create(root.path().join(stored_path(address))).unwrap().set_len(MAX_DOWNLOAD + 1).unwrap();
        assert!(store.get(address).await.unwrap_err().ends_with(TOO_LARGE));
    }
}
