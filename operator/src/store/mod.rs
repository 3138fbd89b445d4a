//! The store: what outlasts pods, kept as objects that are each written whole.
//!
//! ```text
//! FORMAT                          the version of this layout
//! calendars/KEY                   the last good text of a policy's calendar
//! census                          each room's last week, and how fast desktops were given back
//! history                         counts of when desktops were taken, and of the walltime that jobs used
//! jobs/UID/attempts/ATTEMPT       an attempt's hosts, times and outcome
//! jobs/UID/logs/ATTEMPT/BLOCK     an attempt's output, in blocks of one size
//! jobs/UID/sweep                  a sweep's tasks, and where their results are
//! ledger/sheet                    the holds, what each namespace has spent, and the latest charges
//! ledger/pages/NUMBER             earlier charges
//! namespaces/NAME/                a namespace's files, as the module `files` lays them out
//! plan                            the promises and reservations, as they are booked
//! probe                           written and read to see that the store works
//! reserve                         room that is given up when the store is full, so that files can still be removed
//! ```

mod attempts;
mod backend;
pub mod files;
mod log;
mod sweep;

use std::{path::PathBuf, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
pub use log::{Log, LogWriter};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, path::Path};
pub use sweep::SweepPlan;

const FORMAT: &str = "1";
const RESERVE: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot open the store in {}: {cause}", place.display())]
    Unusable { place: PathBuf, cause: object_store::Error },
    #[error("the store has format {0:?}, and this Gleaner reads format {FORMAT}; upgrade Gleaner")]
    Format(String),
}

/// Of the operator's own records, whose maps all have text for keys.
pub fn json(record: &impl serde::Serialize) -> Bytes {
    serde_json::to_vec(record).expect("its keys are text").into()
}

#[derive(Clone)]
pub struct Store(Arc<dyn ObjectStore>);

impl Store {
    /// `place` is a directory, or `s3://BUCKET/PREFIX`.
    pub async fn open(place: &std::path::Path) -> Result<Self, OpenError> {
        let unusable = |cause| OpenError::Unusable { place: place.to_owned(), cause };
        let store = Self(backend::connect(place).map_err(unusable)?);
        match store.format().await.map_err(unusable)? {
            format if format.trim() == FORMAT => Ok(store),
            format => Err(OpenError::Format(format.trim().to_owned())),
        }
    }

    /// A new store is given today's format.
    async fn format(&self) -> object_store::Result<String> {
        let path = Path::from("FORMAT");
        if let Some(format) = self.read(&path).await? {
            return Ok(String::from_utf8_lossy(&format).into_owned());
        }
        self.0.put(&path, format!("{FORMAT}\n").into()).await?;
        Ok(FORMAT.to_owned())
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
        self.0.put(&"probe".into(), vec![1; 4096].into()).await?;
        self.0.get(&"probe".into()).await?.bytes().await.map(drop)
    }

    pub async fn keep_reserve(&self) -> object_store::Result<()> {
        if self.0.head(&"reserve".into()).await.is_err() {
            // A file system might not give zeros any room.
            let mut noise = vec![0; RESERVE];
            blake3::Hasher::new().finalize_xof().fill(&mut noise);
            self.0.put(&"reserve".into(), noise.into()).await?;
        }
        Ok(())
    }

    pub async fn calendar(&self, key: &str) -> object_store::Result<Option<Bytes>> {
        self.read(&calendar(key)).await
    }

    pub async fn keep_calendar(&self, key: &str, text: Bytes) -> object_store::Result<()> {
        self.0.put(&calendar(key), text.into()).await.map(drop)
    }

    /// The keys of the calendars that are kept.
    pub async fn calendars(&self) -> object_store::Result<Vec<String>> {
        let objects = self.0.list_with_delimiter(Some(&"calendars".into())).await?.objects;
        Ok(objects
            .iter()
            .filter_map(|object| Some(object.location.filename()?.to_owned()))
            .collect())
    }

    pub async fn remove_calendar(&self, key: &str) -> object_store::Result<()> {
        self.0.delete(&calendar(key)).await
    }

    pub async fn plan(&self) -> object_store::Result<Option<Bytes>> {
        self.read(&"plan".into()).await
    }

    pub async fn keep_plan(&self, plan: Bytes) -> object_store::Result<()> {
        self.0.put(&"plan".into(), plan.into()).await.map(drop)
    }

    pub async fn ledger(&self) -> object_store::Result<Option<Bytes>> {
        self.read(&"ledger/sheet".into()).await
    }

    pub async fn keep_ledger(&self, sheet: Bytes) -> object_store::Result<()> {
        self.0.put(&"ledger/sheet".into(), sheet.into()).await.map(drop)
    }

    pub async fn ledger_page(&self, number: u32) -> object_store::Result<Option<Bytes>> {
        self.read(&ledger_page(number)).await
    }

    pub async fn keep_ledger_page(&self, number: u32, page: Bytes) -> object_store::Result<()> {
        self.0.put(&ledger_page(number), page.into()).await.map(drop)
    }

    pub async fn history(&self) -> object_store::Result<Option<Bytes>> {
        self.read(&"history".into()).await
    }

    pub async fn keep_history(&self, history: Bytes) -> object_store::Result<()> {
        self.0.put(&"history".into(), history.into()).await.map(drop)
    }

    /// Moves one that cannot be read out of the way of the next.
    pub async fn set_history_aside(&self) -> object_store::Result<()> {
        self.0.rename(&"history".into(), &"history.unreadable".into()).await
    }

    pub async fn census(&self) -> object_store::Result<Option<Bytes>> {
        self.read(&"census".into()).await
    }

    pub async fn keep_census(&self, census: Bytes) -> object_store::Result<()> {
        self.0.put(&"census".into(), census.into()).await.map(drop)
    }

    pub async fn set_census_aside(&self) -> object_store::Result<()> {
        self.0.rename(&"census".into(), &"census.unreadable".into()).await
    }

    async fn folders_in(&self, folder: &Path) -> object_store::Result<Vec<String>> {
        let folders = self.0.list_with_delimiter(Some(folder)).await?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| Some(folder.filename()?.to_owned())).collect())
    }

    async fn objects_in(&self, folder: &Path) -> object_store::Result<Vec<ObjectMeta>> {
        self.0.list(Some(folder)).try_collect().await
    }

    async fn remove_folder(&self, folder: &Path) -> object_store::Result<()> {
        let objects = self.objects_in(folder).await?;
        self.remove(objects.into_iter().map(|object| object.location).collect()).await
    }

    /// Those that are gone already are no error.
    async fn remove(&self, paths: Vec<Path>) -> object_store::Result<()> {
        let mut results = self.0.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(result) = results.next().await {
            match result {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn read(&self, path: &Path) -> object_store::Result<Option<Bytes>> {
        match self.0.get(path).await {
            Ok(object) => object.bytes().await.map(Some),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn ledger_page(number: u32) -> Path {
    Path::from_iter(["ledger", "pages", &number.to_string()])
}

fn calendar(key: &str) -> Path {
    Path::from_iter(["calendars", key])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_new_store_gets_a_format_and_a_later_format_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("FORMAT");
        Store::open(directory.path()).await.unwrap();
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "1\n");

        std::fs::write(file, "2\n").unwrap();
        let refusal = Store::open(directory.path()).await.err().unwrap().to_string();
        assert!(refusal.starts_with("the store has format \"2\""), "{refusal}");
    }

    #[tokio::test]
    async fn removing_a_job_leaves_the_others() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path()).await.unwrap();
        for (uid, attempt) in [("a", 1), ("a", 2), ("ab", 1)] {
            store.log(uid, attempt).writer().await.unwrap().append(0, b"x").await.unwrap();
        }
        store.remove_job("a").await.unwrap();
        assert_eq!(store.jobs().await.unwrap(), ["ab"]);
    }
}
