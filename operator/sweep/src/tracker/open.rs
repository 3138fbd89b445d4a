//! A task that has begun and is not settled, and the rule for how many copies of it should run.

use std::time::Instant;

use gleaner_files::Digest;

use super::WorkerId;

#[derive(Default)]
pub struct OpenTask {
    /// The workers that hold a copy of the task, each with the time of assignment.
    pub copies: Vec<(WorkerId, Instant)>,
    pub votes: Vec<(WorkerId, Digest)>,
    pub failures: Vec<FailedRun>,
}

pub struct FailedRun {
    pub worker: WorkerId,
    /// Uniquely identifies the failed run's report.
    pub id: u64,
    /// Whether the host was trusted when it reported the failure.
    pub was_host_trusted: bool,
}

impl OpenTask {
    /// Returns how many copies should run: enough for a quorum if they all agree with the leading result, plus one for a slow
    /// task. So a copy that is lost, fails or disagrees is replaced.
    pub fn wanted(&self, quorum: usize, is_slow: bool) -> usize {
        let leading = self.votes.iter().map(|&(_, result)| self.votes_for(result)).max();
        quorum.saturating_sub(leading.unwrap_or(0)) + usize::from(is_slow)
    }

    pub fn votes_for(&self, result: Digest) -> usize {
        self.votes.iter().filter(|vote| vote.1 == result).count()
    }

    /// Whether the worker already holds a copy or has voted, so that another run there would add nothing.
    pub fn has(&self, id: WorkerId) -> bool {
        self.has_vote_of(id) || self.copies.iter().any(|copy| copy.0 == id)
    }

    pub fn has_vote_of(&self, id: WorkerId) -> bool {
        self.votes.iter().any(|vote| vote.0 == id)
    }

    pub fn has_failed_on(&self, id: WorkerId) -> bool {
        self.failures.iter().any(|failure| failure.worker == id)
    }
}
