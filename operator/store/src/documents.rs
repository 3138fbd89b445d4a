//! The objects that belong to no namespace: the operator's own documents, calendars, and the checks of jobs' records.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use object_store::{ObjectMeta, Result, path::Path};
use serde::de::{DeserializeOwned, IgnoredAny};
use tracing::warn;

use crate::{audit::Audit, store::Store};

/// A JSON object that one part of the operator rewrites as a whole.
#[derive(Clone, Copy)]
pub enum Document {
    /// The planner's bookings.
    Plan,
    /// The forecast's counts.
    History,
    /// The dashboard's last week.
    Census,
}

impl Document {
    pub fn path(self) -> Path {
        Path::from(match self {
            Self::Plan => "plan",
            Self::History => "history",
            Self::Census => "census",
        })
    }
}

/// Serializes one of the operator's own records. All maps in the record must have string keys.
pub fn json(record: &impl serde::Serialize) -> Bytes {
    serde_json::to_vec(record).expect("its keys are text").into()
}

fn calendar(key: &str) -> Path {
    Path::from_iter(["calendars", key])
}

impl Store {
    /// Reads a document, or returns the default if there is none. A damaged document is renamed, and counts as absent.
    pub async fn document<T: DeserializeOwned + Default>(&self, document: Document) -> Result<T> {
        let path = document.path();
        let Some(stored) = self.read(&path).await? else { return Ok(T::default()) };
        match serde_json::from_slice(&stored) {
            Ok(value) => Ok(value),
            Err(cause) => {
                warn!(%cause, "the stored {path} is damaged; it is renamed to {path}.unreadable, and starts empty");
                self.set_aside(&path).await.map(|()| T::default())
            }
        }
    }

    pub async fn put_document(&self, document: Document, json: Bytes) -> Result<()> {
        self.put(&document.path(), json).await
    }

    pub async fn calendar(&self, key: &str) -> Result<Option<Bytes>> {
        self.read(&calendar(key)).await
    }

    pub async fn put_calendar(&self, key: &str, text: Bytes) -> Result<()> {
        self.put(&calendar(key), text).await
    }

    /// Returns the keys of the stored calendars.
    pub async fn calendars(&self) -> Result<Vec<String>> {
        let objects = self.objects_in(&"calendars".into()).await?;
        Ok(objects.iter().filter_map(|it| Some(it.location.filename()?.to_owned())).collect())
    }

    pub async fn remove_calendar(&self, key: &str) -> Result<()> {
        self.remove(vec![calendar(key)]).await
    }

    /// Audits the plan, the rooms' history, and the jobs' logs, attempts and lists of tasks.
    pub async fn audit_records(&self, audit: &mut Audit) -> Result<()> {
        for (document, loss) in [
            (Document::Plan, "Waiting jobs may get new promised starts."),
            (Document::History, "The forecast may have to learn the rooms' login patterns again."),
            (Document::Census, "The dashboard's last week may be gone."),
        ] {
            self.audit_record(audit, &document.path(), loss).await?;
        }

        let (mut logs, mut sweeps) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for object in self.objects_in(&"jobs".into()).await? {
            let path = object.location.to_string();
            match path.split('/').collect::<Vec<_>>()[1..] {
                [job, "logs", attempt, _] => {
                    logs.entry((job.to_owned(), attempt.parse().unwrap_or(0)))
                        .or_default()
                        .push(object);
                }
                [job, "sweep" | "sweep.copy"] if audit.may_read(object.size) => {
                    sweeps.insert(job.to_owned());
                }
                [_, "attempts", _] if audit.may_read(object.size) => {
                    let loss = "The dashboard no longer lists that attempt.";
                    self.audit_record(audit, &object.location, loss).await?;
                }
                _ => {}
            }
        }
        for job in sweeps {
            self.audit_sweep_plan(audit, &job).await?;
        }
        for ((job, attempt), blocks) in logs {
            let size =
                |block: &ObjectMeta| Some((block.location.filename()?.parse().ok()?, block.size));
            self.log(&job, attempt).audit(audit, &blocks.iter().filter_map(size).collect()).await?;
        }
        Ok(())
    }

    /// A repair removes the object if it cannot be read.
    async fn audit_record(&self, audit: &mut Audit, path: &Path, loss: &str) -> Result<()> {
        let is_json = |bytes: &[u8]| serde_json::from_slice::<IgnoredAny>(bytes).is_ok();
        if self.read(path).await?.is_some_and(|bytes| !is_json(&bytes)) {
            if audit.repairs {
                self.remove(vec![path.clone()]).await?;
            }
            audit.lossy(format!("{path} is damaged."), loss);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_damaged_document_is_renamed_and_counts_as_absent() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::in_directory(directory.path()).await;
        store.put_document(Document::History, "[7]".into()).await.unwrap();
        assert_eq!(store.document::<Vec<u8>>(Document::History).await.unwrap(), [7]);
        store.put_document(Document::History, "{".into()).await.unwrap();
        assert!(store.document::<Vec<u8>>(Document::History).await.unwrap().is_empty());
        assert_eq!(std::fs::read(directory.path().join("history.unreadable")).unwrap(), b"{");
    }
}
