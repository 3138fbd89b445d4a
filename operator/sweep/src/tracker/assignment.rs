//! Which tasks a worker gets next, and how many workers there is work for.

use std::time::{Duration, Instant};

use super::{TaskTracker, Worker, WorkerId, open::OpenTask};

/// A worker with shorter tasks gets about this much work queued per slot, so that no slot waits for the network.
const QUEUED_WORK: Duration = Duration::from_millis(100);
const MOST_QUEUED_PER_SLOT: u128 = 32;
/// A task is slow once it has run for 1.5 times the mean duration, and for at least this long.
const SLOW: Duration = Duration::from_secs(1);
/// No new tasks begin while this many tasks wait for another host.
const MOST_NEEDING_COPIES: usize = 4096;
/// A worker gets no new tasks while it has failed this many in a row, and as many of its failed tasks are still unsettled.
const MOST_UNCONFIRMED_FAILURES: usize = 8;
/// If this many tasks fail before any succeeds, the same number are sampled from across the sweep.
const SAMPLE_SIZE: usize = 16;

impl TaskTracker {
    /// Assigns a worker its next tasks: first those that need another run, then new tasks, then extra copies of slow tasks.
    pub fn assign_tasks(&mut self, id: WorkerId, now: Instant) -> Vec<u32> {
        let (worker, slots) = (&self.workers[id.0], self.rules.slots);
        let (held, spare) = (worker.held.len(), self.queued_tasks(worker));
        // The queue is refilled in batches, when it is half empty.
        if worker.is_excluded || worker.is_draining || held >= slots + spare.div_ceil(2) {
            return Vec::new();
        }
        let allowed =
            self.rules.max_running.map_or(usize::MAX, |most| most.saturating_sub(self.copies));
        let most = (slots + spare - held).min(allowed);

        let needing_copies = self.needing_copies.iter().copied();
        let mut tasks: Vec<_> =
            needing_copies.filter(|task| self.may_take(id, &self.open[task])).take(most).collect();
        if !self.has_too_many_unconfirmed_failures(id)
            && self.needing_copies.len() < MOST_NEEDING_COPIES
        {
            while let Some(task) = (tasks.len() < most).then(|| self.next_unstarted()).flatten() {
                tasks.push(task);
            }
        }
        let idle = slots.saturating_sub(held).min(most).saturating_sub(tasks.len());
        tasks.extend(self.slowest(id, idle, now));
        for &task in &tasks {
            self.assign(id, task, now);
        }
        tasks
    }

    /// Whether every task of a fair sample has failed.
    pub fn is_hopeless(&self) -> bool {
        self.successes.0 == 0 && self.probes >= SAMPLE_SIZE && self.open.is_empty()
    }

    /// Returns how many hosts the sweep has work for.
    pub fn hosts_wanted(&self, now: Instant) -> usize {
        let super::Rules { slots, quorum, max_running, .. } = self.rules;
        let lacking = |task| self.open[task].wanted(quorum, false) - self.open[task].copies.len();
        let unstarted = self.counts.left() as usize - self.open.len();
        let waiting = self.needing_copies.iter().map(lacking).sum::<usize>()
            + unstarted * quorum
            + self.slow(now).count();
        let busy = self.workers.iter().filter(|worker| !worker.held.is_empty()).count();
        let fewest = if unstarted > 0 { quorum } else { 1 };
        (busy + waiting.div_ceil(slots))
            .min(max_running.map_or(usize::MAX, |most| most.div_ceil(slots).max(quorum)))
            .max(fewest)
    }

    /// Returns the idle hosts that have nothing left to do, because they have already voted on every waiting task.
    pub fn spent(&self) -> impl Iterator<Item = &str> {
        let is_all_out = self.counts.left() as usize == self.open.len()
            || self.needing_copies.len() >= MOST_NEEDING_COPIES;
        let is_spent = move |&(id, worker): &(usize, &Worker)| {
            worker.held.is_empty()
                && self.needing_copies.iter().all(|task| self.open[task].has_vote_of(WorkerId(id)))
        };
        let workers = self
            .workers
            .iter()
            .enumerate()
            .filter(move |_| is_all_out && !self.needing_copies.is_empty());
        workers.filter(is_spent).map(|(_, worker)| worker.name.as_str())
    }

    /// Returns how many tasks a worker may queue beyond its slots.
    /// With `maxRunning` it may queue none, because every assigned task counts as running.
    fn queued_tasks(&self, worker: &Worker) -> usize {
        let recent_duration = worker.recent_duration.filter(|_| self.rules.max_running.is_none());
        let each = recent_duration.map_or(0, |time| {
            (QUEUED_WORK.as_micros() / time.as_micros().max(1)).min(MOST_QUEUED_PER_SLOT)
        });
        self.rules.slots * usize::try_from(each).unwrap_or(0)
    }

    /// Whether the worker may run the task. A task returns to a host on which it has failed only if no other host is left to try.
    fn may_take(&self, id: WorkerId, open: &OpenTask) -> bool {
        !open.has(id) && (!open.has_failed_on(id) || self.untried(open).next().is_none())
    }

    /// Returns the usable hosts that have neither failed the task nor returned a result for it.
    pub(super) fn untried<'a>(&'a self, open: &'a OpenTask) -> impl Iterator<Item = &'a Worker> {
        let is_untried = |id| !open.has_failed_on(id) && !open.has_vote_of(id);
        let workers = self.workers.iter().enumerate();
        workers
            .filter(move |&(id, worker)| worker.is_usable() && is_untried(WorkerId(id)))
            .map(|(_, worker)| worker)
    }

    fn has_too_many_unconfirmed_failures(&self, id: WorkerId) -> bool {
        self.workers[id.0].failure_streak >= MOST_UNCONFIRMED_FAILURES
            && self.open.values().filter(|open| open.has_failed_on(id)).count()
                >= MOST_UNCONFIRMED_FAILURES
    }

    fn next_unstarted(&mut self) -> Option<u32> {
        let first_from =
            |from: usize| (from..self.unstarted.len()).find(|&task| self.unstarted.contains(task));
        self.cursor = first_from(self.cursor).unwrap_or(self.unstarted.len());
        let mut task = Some(self.cursor).filter(|&task| task < self.unstarted.len())?;
        if self.successes.0 == 0 && self.counts.failed as usize >= SAMPLE_SIZE {
            let stride = (self.unstarted.len() - 1 - task) * (self.probes + 1) / SAMPLE_SIZE;
            task =
                first_from(task + stride).or(Some(task)).filter(|_| self.probes < SAMPLE_SIZE)?;
            self.probes += 1;
        }
        self.unstarted.remove(task);
        task.try_into().ok()
    }

    /// Returns up to `count` slow tasks that this worker could run, oldest first.
    fn slowest(&self, id: WorkerId, count: usize, now: Instant) -> Vec<u32> {
        if count == 0 {
            return Vec::new();
        }
        let suits =
            |(_, task): &(_, u32)| !self.open[task].has(id) && !self.open[task].has_failed_on(id);
        let mut slow: Vec<_> = self.slow(now).filter(suits).collect();
        slow.sort_unstable();
        slow.into_iter().take(count).map(|(_, task)| task).collect()
    }

    /// Returns the tasks that need another copy only because they are slow, each with the start time of its oldest copy.
    fn slow(&self, now: Instant) -> impl Iterator<Item = (Instant, u32)> {
        let limit = self.mean().map_or(Duration::MAX, |mean| SLOW.max(mean + mean / 2));
        self.open.iter().filter_map(move |(&task, open)| {
            let since = open.copies.iter().map(|copy| copy.1).min()?;
            let is_slow = now.saturating_duration_since(since) >= limit
                && open.failures.len() <= self.rules.retries;
            let is_short = open.copies.len() < open.wanted(self.rules.quorum, is_slow);
            (is_short && !self.needing_copies.contains(&task)).then_some((since, task))
        })
    }
}
