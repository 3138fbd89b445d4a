//! The store: the data that outlasts pods, kept as objects that are each written atomically.
//!
//! ```text
//! FORMAT, ID                      the version of this layout, and which store this is
//! LEADER, LOCK                    which operator may write, as the module `fence` explains
//! MOVED, COPYING                  left by `gleaner store copy`, as the module `copy` explains
//! calendars/KEY                   the last good text of a policy's calendar
//! census                          each room's last week, and how fast desktops were given back
//! history                         counts of when desktops were taken, and of the walltime that jobs used
//! jobs/UID/attempts/ATTEMPT       an attempt's hosts, times and outcome
//! jobs/UID/logs/ATTEMPT/BLOCK     an attempt's output, in blocks of one size
//! jobs/UID/sweep                  a sweep's tasks, and where their results are
//! ledger/sheet                    the holds, what each namespace has spent, and the latest charges
//! ledger/pages/NUMBER             earlier charges
//! namespaces/NAME/                a namespace's files, as the module `files` lays them out
//! owners                          which namespace has which of those folders
//! plan                            the promises and reservations, as they are booked
//! probe                           written and read to see that the store works
//! reserve                         space that is freed when the store is full, so that files can still be removed
//! ```

mod attempts;
mod audit;
mod backend;
pub mod checksum;
pub mod copy;
mod fence;
pub mod files;
pub mod identity;
mod log;
pub mod mirrored;
pub mod owners;
mod sweep;

use std::sync::Arc;

pub use attempts::PastAttempt;
pub use audit::Audit;
use bytes::Bytes;
pub use log::{Log, LogWriter};
use object_store::{ObjectMeta, ObjectStoreExt, path::Path};
pub use sweep::SweepPlan;
use tokio::sync::{RwLock, watch};
use tracing::warn;

use self::{backend::Backend, fence::Fence};

const RESERVE: &str = "reserve";
const RESERVE_BYTES: usize = 1 << 20;

/// Serializes one of the operator's own records. All maps in the record must have string keys.
pub fn json(record: &impl serde::Serialize) -> Bytes {
    serde_json::to_vec(record).expect("its keys are text").into()
}

fn random_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    /// The backend changes when the store is moved.
    backend: watch::Sender<Backend>,
    /// Each write holds this lock shared. The last pass of a move holds it exclusively.
    writes: RwLock<()>,
    fence: Fence,
}

impl Store {
    /// Opens the store and claims it for this operator. If the claim fails, reads still work, and the next write claims again.
    async fn on(backend: Backend) -> Self {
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

    pub fn log(&self, job_uid: &str, attempt: u32) -> Log {
        Log::new(self.clone(), Path::from_iter(["jobs", job_uid, "logs", &attempt.to_string()]))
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
    pub async fn keep_reserve(&self) -> object_store::Result<()> {
        if self.backend().objects.head(&RESERVE.into()).await.is_err() {
            // A file system might not allocate space for zeros.
            let mut noise = vec![0; RESERVE_BYTES];
            blake3::Hasher::new().finalize_xof().fill(&mut noise);
            self.put(&RESERVE.into(), noise.into()).await?;
        }
        Ok(())
    }

    pub async fn calendar(&self, key: &str) -> object_store::Result<Option<Bytes>> {
        self.read(&calendar(key)).await
    }

    pub async fn keep_calendar(&self, key: &str, text: Bytes) -> object_store::Result<()> {
        self.put(&calendar(key), text).await
    }

    /// The keys of the calendars that are kept.
    pub async fn calendars(&self) -> object_store::Result<Vec<String>> {
        let objects = self.objects_in(&"calendars".into()).await?;
        Ok(objects
            .iter()
            .filter_map(|object| Some(object.location.filename()?.to_owned()))
            .collect())
    }

    pub async fn remove_calendar(&self, key: &str) -> object_store::Result<()> {
        self.remove(vec![calendar(key)]).await
    }

    pub async fn plan(&self) -> object_store::Result<Option<Bytes>> {
        self.read(&"plan".into()).await
    }

    pub async fn keep_plan(&self, plan: Bytes) -> object_store::Result<()> {
        self.put(&"plan".into(), plan).await
    }

    pub async fn history(&self) -> object_store::Result<Option<Bytes>> {
        self.read(&"history".into()).await
    }

    pub async fn keep_history(&self, history: Bytes) -> object_store::Result<()> {
        self.put(&"history".into(), history).await
    }

    /// Renames an unreadable history, so that the next history does not overwrite it.
    pub async fn set_history_aside(&self) -> object_store::Result<()> {
        self.set_aside(&"history".into()).await
    }

    pub async fn census(&self) -> object_store::Result<Option<Bytes>> {
        self.read(&"census".into()).await
    }

    pub async fn keep_census(&self, census: Bytes) -> object_store::Result<()> {
        self.put(&"census".into(), census).await
    }

    pub async fn set_census_aside(&self) -> object_store::Result<()> {
        self.set_aside(&"census".into()).await
    }

    /// Renames an object that cannot be read to `NAME.unreadable`.
    pub async fn set_aside(&self, path: &Path) -> object_store::Result<()> {
        let Some(bytes) = self.read(path).await? else { return Ok(()) };
        self.put(&format!("{path}.unreadable").into(), bytes).await?;
        self.remove(vec![path.clone()]).await
    }

    async fn folders_in(&self, folder: &Path) -> object_store::Result<Vec<String>> {
        let folders =
            self.backend().objects.list_with_delimiter(Some(folder)).await?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| Some(folder.filename()?.to_owned())).collect())
    }

    pub async fn objects_in(&self, folder: &Path) -> object_store::Result<Vec<ObjectMeta>> {
        self.backend().list(folder).await
    }

    async fn remove_folder(&self, folder: &Path) -> object_store::Result<()> {
        let objects = self.objects_in(folder).await?;
        self.remove(objects.into_iter().map(|object| object.location).collect()).await
    }

    /// Removes objects, ignoring any that do not exist.
    async fn remove(&self, paths: Vec<Path>) -> object_store::Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let _write = self.0.writes.read().await;
        self.0.fence.remove(&self.backend(), paths).await
    }

    async fn put(&self, path: &Path, bytes: Bytes) -> object_store::Result<()> {
        let _write = self.0.writes.read().await;
        self.0.fence.put(&self.backend(), path, bytes.into()).await
    }

    /// Writes a chunk without the fence. A chunk is named by its hash, so a stale leader could only write identical content.
    async fn put_chunk(&self, path: &Path, bytes: Bytes) -> object_store::Result<()> {
        let _write = self.0.writes.read().await;
        self.backend().objects.put(path, bytes.into()).await.map(drop)
    }

    /// In a directory the copy is a hard link, and uses no space.
    async fn copy_chunk(&self, from: &Path, to: &Path) -> object_store::Result<()> {
        let _write = self.0.writes.read().await;
        self.backend().objects.copy(from, to).await
    }

    async fn read(&self, path: &Path) -> object_store::Result<Option<Bytes>> {
        self.backend().read(path).await
    }

    fn backend(&self) -> Backend {
        self.0.backend.borrow().clone()
    }
}

fn calendar(key: &str) -> Path {
    Path::from_iter(["calendars", key])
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
