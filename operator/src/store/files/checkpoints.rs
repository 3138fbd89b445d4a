//! Which of a job's checkpoints count: those with a part from every host, and every chunk of each.

use std::{collections::BTreeMap, time::Duration};

use gleaner_files::Name;
use gleaner_protocol::files::Round;

use super::{Error, Shelf, Space, shelves::Record, space::State};

/// How many are kept.
pub(super) const KEPT: usize = 2;

/// A checkpoint that counts.
#[derive(Debug, PartialEq, Eq)]
pub struct Saved {
    pub round: Round,
    pub hosts: usize,
    pub work: Duration,
    /// In seconds since 1970.
    pub time: i64,
    pub files: usize,
    pub bytes: u64,
}

impl Space {
    pub async fn latest_checkpoint(&self, job: &str) -> Option<Saved> {
        self.state.lock().await.checkpoints(job).next()
    }

    /// Hands in the chosen files of the latest checkpoint as an attempt's outputs.
    pub async fn salvage(
        &self,
        job: &str,
        attempt: u32,
        is_chosen: impl Fn(&Name) -> bool,
    ) -> Result<(), Error> {
        let state = &mut *self.state.lock().await;
        let Some(Saved { round, hosts, .. }) = state.checkpoints(job).next() else { return Ok(()) };
        for host in 0..hosts {
            let part = state.shelves.get(job, Shelf::Checkpoint { round, host, hosts });
            let mut tree = part.map(|part| part.tree.clone()).unwrap_or_default();
            tree.retain(|name, _| is_chosen(name));
            state
                .shelves
                .put(job, Shelf::Outputs { attempt, host }, tree.into(), &mut state.chunks)
                .await?;
        }
        Ok(())
    }
}

impl State {
    /// The newest first.
    fn checkpoints(&self, job: &str) -> impl Iterator<Item = Saved> {
        self.rounds(job).into_iter().rev().filter_map(|((round, hosts), records)| {
            let trees = || records.iter().map(|record| &record.part.tree);
            let is_whole = records.len() == hosts && trees().all(|tree| self.chunks.has_all(tree));
            let works = records.iter().map(|record| (record.part.has_state, record.part.work));
            is_whole.then(|| Saved {
                round,
                hosts,
                work: works.max().unwrap_or_default().1,
                time: records.iter().map(|record| record.time).max().unwrap_or_default(),
                files: trees().map(|tree| tree.files().count()).sum(),
                bytes: trees().map(gleaner_files::Tree::size).sum(),
            })
        })
    }

    /// Leaves the last `count` that count, and any from the round of the part that is `coming` on.
    pub(super) async fn prune_checkpoints(
        &mut self,
        job: &str,
        count: usize,
        coming: Shelf,
    ) -> Result<(), Error> {
        let kept: Vec<_> = self.checkpoints(job).take(count).map(|saved| saved.round).collect();
        let is_coming =
            |round| matches!(coming, Shelf::Checkpoint { round: first, .. } if round >= first);
        let is_old = |shelf| matches!(shelf, Shelf::Checkpoint { round, .. } if !kept.contains(&round) && !is_coming(round));
        self.shelves.clear(job, is_old, &mut self.chunks).await
    }

    /// The parts of each round, with how many it takes.
    fn rounds(&self, job: &str) -> BTreeMap<(Round, usize), Vec<&Record>> {
        let mut rounds = BTreeMap::<_, Vec<_>>::new();
        for (shelf, record) in self.shelves.of(job) {
            if let Shelf::Checkpoint { round, hosts, .. } = shelf {
                rounds.entry((round, hosts)).or_default().push(&**record);
            }
        }
        rounds
    }
}
