//! Reads and writes objects on the current backend, behind the fence.

use std::sync::Arc;

use bytes::Bytes;
use object_store::{ObjectMeta, ObjectStoreExt, path::Path};
use tokio::sync::{RwLock, watch};
use tracing::warn;

use crate::{
    backend::{Backend, RESERVE},
    fence::Fence,
};

const RESERVE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    /// The backend changes when the store is moved.
    pub backend: watch::Sender<Backend>,
    /// Each write holds this lock shared. The last pass of a move holds it exclusively.
    pub writes: RwLock<()>,
    pub fence: Fence,
}

impl Store {
    /// Opens the store and claims it for this operator. If the claim fails, reads still work, and the next write claims again.
    pub(crate) async fn on(backend: Backend) -> Self {
        let fence = Fence::new();
        if let Err(cause) = fence.claim(&backend).await {
            warn!(%cause, "cannot write to the store");
        }
        Self(Arc::new(Shared {
            backend: watch::Sender::new(backend),
            writes: RwLock::new(()),
            fence,
        }))
    }

    /// For tests.
    pub async fn in_directory(directory: &std::path::Path) -> Self {
        Self::on(Backend::at(directory).expect("the directory exists")).await
    }

    /// Returns once another operator has claimed the store.
    pub async fn deposed(&self) {
        self.0.fence.deposed().await;
    }

    /// The directory of the store, unless it is on an S3 service.
    pub fn directory(&self) -> Option<std::path::PathBuf> {
        self.backend().directory
    }

    /// The UIDs of the jobs that have anything here.
    pub async fn jobs(&self) -> object_store::Result<Vec<String>> {
        self.folders_in(&"jobs".into()).await
    }

    pub async fn remove_job(&self, uid: &str) -> object_store::Result<()> {
        self.remove_folder(&Path::from_iter(["jobs", uid])).await
    }

    pub async fn probe(&self) -> object_store::Result<()> {
        self.put(&"probe".into(), vec![1; 4096].into()).await?;
        self.read(&"probe".into()).await.map(drop)
    }

    /// Creates the reserve object if it is missing.
    pub async fn ensure_reserve(&self) -> object_store::Result<()> {
        if self.backend().objects.head(&RESERVE.into()).await.is_err() {
            // A file system might not allocate space for zeros.
            let mut noise = vec![0; RESERVE_BYTES];
            blake3::Hasher::new().finalize_xof().fill(&mut noise);
            self.put(&RESERVE.into(), noise.into()).await?;
        }
        Ok(())
    }

    /// Renames an object that cannot be read to `NAME.unreadable`.
    pub async fn set_aside(&self, path: &Path) -> object_store::Result<()> {
        let Some(bytes) = self.read(path).await? else { return Ok(()) };
        self.put(&format!("{path}.unreadable").into(), bytes).await?;
        self.remove(vec![path.clone()]).await
    }

    pub(crate) async fn folders_in(&self, folder: &Path) -> object_store::Result<Vec<String>> {
        let folders =
            self.backend().objects.list_with_delimiter(Some(folder)).await?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| Some(folder.filename()?.to_owned())).collect())
    }

    pub async fn objects_in(&self, folder: &Path) -> object_store::Result<Vec<ObjectMeta>> {
        self.backend().list(folder).await
    }

    pub(crate) async fn remove_folder(&self, folder: &Path) -> object_store::Result<()> {
        let objects = self.objects_in(folder).await?;
        self.remove(objects.into_iter().map(|object| object.location).collect()).await
    }

    /// Removes objects, ignoring any that do not exist.
    pub(crate) async fn remove(&self, paths: Vec<Path>) -> object_store::Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let _write = self.0.writes.read().await;
        self.0.fence.remove(&self.backend(), paths).await
    }

    pub(crate) async fn put(&self, path: &Path, bytes: Bytes) -> object_store::Result<()> {
        let _write = self.0.writes.read().await;
        self.0.fence.put(&self.backend(), path, bytes.into()).await
    }

    /// Writes a chunk without the fence. A chunk is named by its hash, so a stale leader could only write identical content.
    pub(crate) async fn put_chunk(&self, path: &Path, bytes: Bytes) -> object_store::Result<()> {
        let _write = self.0.writes.read().await;
        self.backend().objects.put(path, bytes.into()).await.map(drop)
    }

    /// In a directory the copy is a hard link, and uses no space.
    pub(crate) async fn copy_chunk(&self, from: &Path, to: &Path) -> object_store::Result<()> {
        let _write = self.0.writes.read().await;
        self.backend().objects.copy(from, to).await
    }

    pub(crate) async fn read(&self, path: &Path) -> object_store::Result<Option<Bytes>> {
        self.backend().read(path).await
    }

    pub(crate) fn backend(&self) -> Backend {
        self.0.backend.borrow().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn removing_a_job_leaves_the_others() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::in_directory(directory.path()).await;
        for (uid, attempt) in [("a", 1), ("a", 2), ("ab", 1)] {
            store.log(uid, attempt).writer().await.unwrap().append(0, b"x").await.unwrap();
        }
        store.remove_job("a").await.unwrap();
        assert_eq!(store.jobs().await.unwrap(), ["ab"]);
    }
}
