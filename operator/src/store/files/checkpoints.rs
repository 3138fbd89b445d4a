//! Which of a job's checkpoints count: those with a part from every host, and every chunk of each.

use std::{collections::BTreeMap, time::Duration};

use gleaner_protocol::files::Round;

use super::{Error, Shelf, Space, shelves::Record, space::State};

/// How many are kept.
const KEPT: usize = 2;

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
}

impl State {
    /// The newest first.
    fn checkpoints(&self, job: &str) -> impl Iterator<Item = Saved> {
        self.rounds(job).into_iter().rev().filter_map(|((round, hosts), records)| {
            let trees = || records.iter().map(|record| &record.part.tree);
            let is_whole = records.len() == hosts && trees().all(|tree| self.chunks.has_all(tree));
            is_whole.then(|| Saved {
                round,
                hosts,
                work: records.iter().map(|record| record.part.work).max().unwrap_or_default(),
                time: records.iter().map(|record| record.time).max().unwrap_or_default(),
                files: trees().map(|tree| tree.files().count()).sum(),
                bytes: trees().map(gleaner_files::Tree::size).sum(),
            })
        })
    }

    /// Leaves the last that count, and the newest, whose parts may still be coming.
    pub(super) async fn prune_checkpoints(&mut self, job: &str) -> Result<(), Error> {
        let mut kept: Vec<_> = self.checkpoints(job).take(KEPT).map(|saved| saved.round).collect();
        kept.extend(self.rounds(job).last_key_value().map(|(&(round, _), _)| round));
        let is_old =
            |shelf| matches!(shelf, Shelf::Checkpoint { round, .. } if !kept.contains(&round));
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
