//! What a run's end means for its task, and for its host.

use std::time::Duration;

use gleaner_files::Digest;
use gleaner_protocol::tasks::Failure;

use super::{
    TaskTracker, Worker, WorkerId,
    open::{FailedRun, OpenTask},
};
use crate::{RunRecord, TaskOutcome};

/// A host is no longer trusted after this many consecutive failures.
const DISTRUST_AFTER: usize = 3;
/// If no host is trusted, a task must fail on this many hosts before the failure is final.
const CONFIRMING_HOSTS: usize = 3;
/// A host is excluded when this many tasks from its current run of failures have succeeded on other hosts.
const EXCLUDE_AFTER: usize = 4;

/// One finished run of a task.
pub struct Try {
    pub task: u32,
    /// Uniquely identifies the run, and stays the same if the run is reported again.
    pub id: u64,
    pub time: Duration,
    /// The fingerprint of the run's result, or its failure.
    pub result: Result<Digest, Failure>,
}

impl TaskTracker {
    /// Records a finished run. Returns None if the run makes no difference, for example when another copy finished first.
    pub fn report(
        &mut self,
        id: WorkerId,
        Try { task, id: run, time, result }: Try,
    ) -> Option<TaskOutcome> {
        if !self.is_unsettled(task) {
            return None;
        }
        let had_changed = self.has_changed;
        self.release(id, task);
        let is_repeated = self
            .edit(task, |open| open.has_vote_of(id) || open.failures.iter().any(|it| it.id == run));
        if is_repeated || self.workers[id.0].is_excluded {
            return None;
        }
        let outcome = match result {
            Ok(result) => self.count_vote(id, task, (result, time)),
            Err(failure) => self.count_failure(id, task, (failure, run)),
        };
        if outcome.is_final() {
            // Releasing the copy set the flag, but the task is now settled and needs no other copy.
            self.has_changed = had_changed;
            self.settle(task, outcome);
        }
        Some(outcome)
    }

    /// Records a failure that took down the whole host, so that no report of it will arrive.
    pub fn blame(&mut self, id: WorkerId, task: u32, failure: Failure) -> Option<TaskOutcome> {
        let outcome =
            self.is_unsettled(task).then(|| self.count_failure(id, task, (failure, 0)))?;
        if outcome.is_final() {
            self.settle(task, outcome);
        }
        Some(outcome)
    }

    /// Replays a run that an earlier tracker recorded. Runs must be replayed in their original order.
    pub fn replay(&mut self, task: u32, RunRecord(outcome, host, milliseconds): &RunRecord) {
        if !self.is_unsettled(task) {
            return;
        }
        let worker = self.worker(host);
        match *outcome {
            TaskOutcome::Vote(result) => self.edit(task, |open| open.votes.push((worker, result))),
            TaskOutcome::Setback(id) => self.edit(task, |open| {
                open.failures.push(FailedRun { worker, id, was_host_trusted: false });
            }),
            TaskOutcome::Succeeded | TaskOutcome::Failed(_) => self.settle(task, *outcome),
        }
        if matches!(outcome, TaskOutcome::Succeeded | TaskOutcome::Vote(_)) {
            self.record_success(worker, Duration::from_millis((*milliseconds).into()));
        }
    }

    fn count_vote(
        &mut self,
        id: WorkerId,
        task: u32,
        (result, time): (Digest, Duration),
    ) -> TaskOutcome {
        self.record_success(id, time);
        self.edit(task, |open| open.votes.push((id, result)));
        let open = &self.open[&task];
        if open.votes_for(result) < self.rules.quorum {
            let has_too_many_votes = open.votes.len() >= 2 * self.rules.quorum;
            return if has_too_many_votes {
                TaskOutcome::Failed(Failure::NoQuorum)
            } else {
                TaskOutcome::Vote(result)
            };
        }
        for &(other, _) in open.votes.iter().filter(|vote| vote.1 != result) {
            self.workers[other.0].is_outvoted = true;
        }
        let refuted: Vec<_> = open.failures.iter().map(|failure| failure.worker).collect();
        for other in refuted {
            self.refute(other);
        }
        TaskOutcome::Succeeded
    }

    fn count_failure(
        &mut self,
        worker: WorkerId,
        task: u32,
        (failure, id): (Failure, u64),
    ) -> TaskOutcome {
        self.workers[worker.0].failure_streak += 1;
        let was_host_trusted = self.workers[worker.0].is_trusted();
        self.edit(task, |open| open.failures.push(FailedRun { worker, id, was_host_trusted }));
        if self.is_exhausted(&self.open[&task]) {
            TaskOutcome::Failed(failure)
        } else {
            TaskOutcome::Setback(id)
        }
    }

    /// Whether the task has failed for good. A broken host fails tasks far faster than a healthy host completes them, so one
    /// untrusted host must not use up a task's retries.
    fn is_exhausted(&self, open: &OpenTask) -> bool {
        let mut failed_hosts: Vec<_> =
            open.failures.iter().map(|failure| failure.worker.0).collect();
        failed_hosts.sort_unstable();
        failed_hosts.dedup();
        let is_worth_trying =
            |worker: &Worker| worker.is_trusted() || failed_hosts.len() < CONFIRMING_HOSTS;
        let is_confirmed = open.failures.iter().any(|failure| failure.was_host_trusted)
            && (open.votes.is_empty() || failed_hosts.len() > 1);
        // A copy that is still running may finish, but it is the last try.
        let allowed_failures = self.rules.retries + usize::from(!open.copies.is_empty());
        open.failures.len() > allowed_failures
            && (is_confirmed || !self.untried(open).any(is_worth_trying))
    }

    fn record_success(&mut self, id: WorkerId, time: Duration) {
        let worker = &mut self.workers[id.0];
        // The estimate rises at once after a long task, and falls gradually after short tasks.
        worker.recent_duration =
            Some(worker.recent_duration.map_or(time, |recent| time.max(recent / 2 + time / 2)));
        (worker.failure_streak, worker.refuted) = (0, 0);
        self.successes =
            (self.successes.0.saturating_add(1), self.successes.1.saturating_add(time));
        self.longest_lost = Duration::ZERO;
    }

    fn refute(&mut self, id: WorkerId) {
        let worker = &mut self.workers[id.0];
        worker.refuted = worker.failure_streak.min(worker.refuted + 1);
        if worker.refuted >= EXCLUDE_AFTER && !std::mem::replace(&mut worker.is_excluded, true) {
            for open in self.open.values_mut() {
                open.failures.retain(|failure| failure.worker != id);
            }
        }
    }

    fn settle(&mut self, task: u32, outcome: TaskOutcome) {
        self.unstarted.remove(task as usize);
        self.needing_copies.remove(&task);
        for (id, _) in self.open.remove(&task).into_iter().flat_map(|open| open.copies) {
            self.workers[id.0].held.retain(|&other| other != task);
            self.workers[id.0].abandoned.push(task);
            (self.copies, self.has_changed) = (self.copies - 1, true);
        }
        *if outcome == TaskOutcome::Succeeded {
            &mut self.counts.succeeded
        } else {
            &mut self.counts.failed
        } += 1;
    }
}

impl Worker {
    fn is_trusted(&self) -> bool {
        self.recent_duration.is_some() && self.failure_streak < DISTRUST_AFTER
    }
}
