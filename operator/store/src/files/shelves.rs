//! What a namespace's jobs keep beside its tree. Each shelf is one object, so damage to one harms no other.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use gleaner_files::{Entry, LeftOut, Tree};
use gleaner_protocol::files::{Part, Round};
use jiff::Timestamp;
use object_store::{ObjectMeta, path::Path};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{Error, Space, chunks::Chunks, space::State};
use crate::{
    Audit, Store,
    sealed::{seal, unseal},
};

const READS_AT_ONCE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Shelf {
    /// As they were when the job was applied.
    Inputs,
    /// Likewise the files that are a sweep's parameters.
    Cases,
    /// The latest checkpoint of the task with this index.
    Task(u32),
    Checkpoint {
        round: Round,
        host: usize,
        hosts: usize,
    },
    /// Until all hosts' are in the tree.
    Outputs {
        attempt: u32,
        host: usize,
    },
    /// What the job has put in the tree. It keeps no chunk from being removed.
    Delivered,
}

/// How far a job has come, as far as its shelves care.
#[derive(Clone, Copy)]
pub enum Life {
    /// All attempts before this one are over.
    From {
        attempt: u32,
    },
    Finished,
    Deleted,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    job: String,
    shelf: Shelf,
    pub part: Arc<Part>,
    /// In seconds since 1970.
    pub time: i64,
    /// The outputs for which there was no room.
    #[serde(default)]
    pub left_out: LeftOut,
    /// Whether the job has failed right after this checkpoint was restored.
    #[serde(default)]
    pub is_rejected: bool,
    /// About how many bytes of memory the part takes.
    #[serde(skip)]
    footprint: u64,
}

pub(super) struct Shelves {
    store: Store,
    folder: Path,
    /// By the jobs' UIDs.
    jobs: BTreeMap<String, BTreeMap<Shelf, Arc<Record>>>,
}

impl Record {
    fn new(job: &str, shelf: Shelf, part: Part) -> Self {
        let (left_out, is_rejected, footprint) = Default::default();
        let time = Timestamp::now().as_second();
        Self {
            job: job.to_owned(),
            shelf,
            part: part.into(),
            time,
            left_out,
            is_rejected,
            footprint,
        }
    }

    fn held(&self) -> impl Iterator<Item = &Entry> {
        self.part.tree.iter().map(|(_, entry)| entry).filter(|_| self.shelf != Shelf::Delivered)
    }
}

impl Shelves {
    pub async fn load(store: &Store, folder: Path, chunks: &mut Chunks) -> Result<Self, Error> {
        let read = |object: ObjectMeta| async move {
            let record = store.read(&object.location).await?.and_then(|bytes| unseal(&bytes));
            Ok::<_, Error>((object, record))
        };
        let mut records =
            stream::iter(store.objects_in(&folder).await?).map(read).buffered(READS_AT_ONCE);
        let mut shelves = Self { store: store.clone(), folder, jobs: BTreeMap::new() };
        while let Some((object, record)) = records.try_next().await? {
            if let Some(record) = record {
                shelves.insert(record, chunks);
            } else {
                warn!(path = %object.location, "an object is damaged, and is passed over");
                // It still goes with its job.
                if let Some(job) = object.location.parts().nth(shelves.folder.parts().count()) {
                    shelves.jobs.entry(job.as_ref().to_owned()).or_default();
                }
            }
        }
        Ok(shelves)
    }

    pub fn of(&self, job: &str) -> impl Iterator<Item = (Shelf, &Arc<Record>)> {
        self.jobs.get(job).into_iter().flatten().map(|(&shelf, record)| (shelf, record))
    }

    pub fn get(&self, job: &str, shelf: Shelf) -> Option<&Part> {
        Some(&self.record(job, shelf)?.part)
    }

    pub fn record(&self, job: &str, shelf: Shelf) -> Option<&Record> {
        Some(self.jobs.get(job)?.get(&shelf)?)
    }

    /// What each job has put in the namespace's tree.
    pub fn delivered(&self) -> impl Iterator<Item = &Tree> {
        self.jobs.values().filter_map(|shelves| Some(&shelves.get(&Shelf::Delivered)?.part.tree))
    }

    /// About how many bytes of memory all parts take.
    pub fn footprint(&self) -> u64 {
        let mut counted = HashSet::new();
        let records = self.jobs.values().flat_map(BTreeMap::values);
        records
            .filter(|record| counted.insert(Arc::as_ptr(&record.part)))
            .map(|record| record.footprint)
            .sum()
    }

    pub async fn put(
        &mut self,
        job: &str,
        shelf: Shelf,
        part: Part,
        chunks: &mut Chunks,
    ) -> Result<(), Error> {
        self.write(Record::new(job, shelf, part), chunks).await
    }

    pub async fn put_outputs(
        &mut self,
        job: &str,
        shelf: Shelf,
        tree: Tree,
        left_out: LeftOut,
        chunks: &mut Chunks,
    ) -> Result<(), Error> {
        self.write(Record { left_out, ..Record::new(job, shelf, tree.into()) }, chunks).await
    }

    pub async fn set_rejected(
        &mut self,
        job: &str,
        shelf: Shelf,
        is_rejected: bool,
        chunks: &mut Chunks,
    ) -> Result<(), Error> {
        let Some(record) = self.record(job, shelf).cloned() else { return Ok(()) };
        self.write(Record { is_rejected, ..record }, chunks).await
    }

    /// Compares the objects with the records in memory, and checks that the store has the records' chunks.
    pub async fn audit(&mut self, audit: &mut Audit, chunks: &mut Chunks) -> Result<(), Error> {
        let objects = self.store.objects_in(&self.folder).await?;
        let mut sizes: HashMap<_, _> =
            objects.into_iter().map(|it| (it.location, it.size)).collect();
        let records: Vec<_> = self.jobs.values().flat_map(BTreeMap::values).cloned().collect();
        for record in records {
            let Record { job, shelf, part, .. } = &*record;
            let path = self.path(job, *shelf);
            let is_stored = match sizes.remove(&path) {
                Some(size) if audit.may_read(size) => self
                    .store
                    .read(&path)
                    .await?
                    .is_some_and(|bytes| unseal::<Record>(&bytes).is_some()),
                size => size.is_some(),
            };
            if !is_stored {
                if audit.repairs {
                    self.store.put(&path, seal(&record)).await?;
                }
                audit.repairable(format!("{path} is missing or damaged. The operator has a copy in memory, from which a repair writes it, until the operator restarts."));
            }
            // Outputs may still be on their way, and delivered ones are checked as files.
            if !matches!(shelf, Shelf::Outputs { .. } | Shelf::Delivered)
                && !chunks.has_all(&part.tree)
            {
                if audit.repairs && matches!(shelf, Shelf::Checkpoint { .. } | Shelf::Task(_)) {
                    self.clear(job, |it| it == *shelf, chunks).await?;
                }
                audit.lossy(format!("A file of {path} is damaged."), loss_of(*shelf));
            }
        }
        // These could not be read when the namespace was loaded.
        for path in sizes.into_keys() {
            if audit.repairs {
                self.store.remove(vec![path.clone()]).await?;
            }
            audit.lossy(format!("{path} is damaged."), "It is removed. Outputs that the job has delivered are still among the namespace's files.");
        }
        Ok(())
    }

    async fn write(&mut self, record: Record, chunks: &mut Chunks) -> Result<(), Error> {
        self.store.put(&self.path(&record.job, record.shelf), seal(&record)).await?;
        self.insert(record, chunks);
        Ok(())
    }

    pub async fn clear(
        &mut self,
        job: &str,
        is_cleared: impl Fn(Shelf) -> bool,
        chunks: &mut Chunks,
    ) -> Result<(), Error> {
        let cleared: Vec<_> =
            self.of(job).map(|(shelf, _)| shelf).filter(|&shelf| is_cleared(shelf)).collect();
        self.store.remove(cleared.iter().map(|&shelf| self.path(job, shelf)).collect()).await?;
        for record in cleared.iter().filter_map(|shelf| self.jobs.get_mut(job)?.remove(shelf)) {
            record.held().for_each(|entry| chunks.release(entry));
        }
        Ok(())
    }

    fn insert(&mut self, mut record: Record, chunks: &mut Chunks) {
        // A thousand jobs may wait with the same inputs.
        if record.shelf == Shelf::Inputs {
            let mut others =
                self.jobs.values().rev().filter_map(|shelves| shelves.get(&Shelf::Inputs));
            if let Some(same) = others.find(|other| other.part == record.part) {
                record.part = same.part.clone();
            }
        }
        record.footprint = record.part.tree.footprint();
        record.held().for_each(|entry| chunks.hold(entry));
        let shelves = self.jobs.entry(record.job.clone()).or_default();
        if let Some(before) = shelves.insert(record.shelf, Arc::new(record)) {
            before.held().for_each(|entry| chunks.release(entry));
        }
    }

    fn path(&self, job: &str, shelf: Shelf) -> Path {
        self.folder.clone().join(job).join(match shelf {
            Shelf::Inputs => "inputs".to_owned(),
            Shelf::Cases => "cases".to_owned(),
            Shelf::Task(task) => format!("task-{task}"),
            Shelf::Checkpoint { round: Round { attempt, number }, host, .. } => {
                format!("checkpoint-{attempt}-{number}-{host}")
            }
            Shelf::Outputs { attempt, host } => format!("outputs-{attempt}-{host}"),
            Shelf::Delivered => "delivered".to_owned(),
        })
    }
}

/// Says what a job loses with one of its shelves.
fn loss_of(shelf: Shelf) -> &'static str {
    match shelf {
        Shelf::Checkpoint { .. } | Shelf::Task(_) => "That checkpoint is removed.",
        _ => "That job fails unless its input is put again.",
    }
}

impl Space {
    /// The UIDs of the jobs that have shelves.
    pub async fn jobs(&self) -> Vec<String> {
        self.state.lock().await.shelves.jobs.keys().cloned().collect()
    }

    pub async fn shelved(&self, job: &str, shelf: Shelf) -> Option<Part> {
        self.state.lock().await.shelves.get(job, shelf).cloned()
    }

    /// Keeps a job's inputs, which are made of the namespace's own files and so take no more room.
    pub async fn keep_inputs(&self, job: &str, shelf: Shelf, tree: Tree) -> Result<(), Error> {
        let state = &mut *self.state.lock().await;
        state.check_index(&tree)?;
        state.shelves.put(job, shelf, tree.into(), &mut state.chunks).await
    }

    pub async fn clear_tasks(
        &self,
        job: &str,
        is_settled: impl Fn(u32) -> bool,
    ) -> Result<(), Error> {
        let State { chunks, shelves, .. } = &mut *self.state.lock().await;
        shelves
            .clear(job, |shelf| matches!(shelf, Shelf::Task(task) if is_settled(task)), chunks)
            .await
    }

    /// Clears the shelves that a job needs no more.
    pub async fn tidy(&self, job: &str, life: Life) -> Result<(), Error> {
        let State { chunks, shelves, .. } = &mut *self.state.lock().await;
        let is_done_with = |shelf| match (life, shelf) {
            (Life::Deleted, _)
            | (
                Life::Finished,
                Shelf::Inputs | Shelf::Cases | Shelf::Task(_) | Shelf::Outputs { .. },
            ) => true,
            (Life::From { attempt: next }, Shelf::Outputs { attempt, .. }) => attempt < next,
            _ => false,
        };
        shelves.clear(job, is_done_with, chunks).await?;
        if matches!(life, Life::Deleted) {
            shelves.store.remove_folder(&shelves.folder.clone().join(job)).await?;
            shelves.jobs.remove(job);
        }
        Ok(())
    }
}
