//! A task that has begun and is not settled, and the one rule: how many copies it wants.

use std::time::Instant;

use gleaner_files::Digest;

use super::WorkerId;

#[derive(Default)]
pub struct Open {
    /// Who has it, and since when.
    pub copies: Vec<(WorkerId, Instant)>,
    pub votes: Vec<(WorkerId, Digest)>,
    pub failures: Vec<Setback>,
}

pub struct Setback {
    pub worker: WorkerId,
    /// Tells its report from any other.
    pub id: u64,
    /// Whether its host was then known to complete tasks.
    pub is_credible: bool,
}

impl Open {
    /// As many as would make a quorum if they all agreed with the leading result, and one more for a slow task.
    /// So a copy that is lost, fails or disagrees is replaced.
    pub fn wanted(&self, quorum: usize, is_slow: bool) -> usize {
        let leading = self.votes.iter().map(|&(_, result)| self.votes_for(result)).max();
        quorum.saturating_sub(leading.unwrap_or(0)) + usize::from(is_slow)
    }

    pub fn votes_for(&self, result: Digest) -> usize {
        self.votes.iter().filter(|vote| vote.1 == result).count()
    }

    /// Whether a run by this worker would add nothing.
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
