//! Which tasks a worker gets next, and how many workers there is work for.

use std::time::{Duration, Instant};

use super::{TaskTracker, Worker, WorkerId, open::Open};

/// A worker with shorter tasks gets about this much work queued per slot, so that no slot waits for the network.
const IN_HAND: Duration = Duration::from_millis(100);
const MOST_IN_HAND: u128 = 32;
/// A task is slow once it has run for 1.5 times the mean duration, and for at least this long.
const SLOW: Duration = Duration::from_secs(1);
/// No new tasks begin while this many tasks wait for another host.
const MOST_WANTING: usize = 4096;
/// A worker gets no new tasks while it has failed this many in a row, and as many of its failed tasks are still unsettled.
const MOST_DOUBTS: usize = 8;
/// If this many tasks fail before any succeeds, the same number are sampled from across the sweep.
const TRIAL: usize = 16;

impl TaskTracker {
    /// Assigns a worker its next tasks: first those that need another run, then new tasks, then extra copies of slow tasks.
    pub fn assign_tasks(&mut self, id: WorkerId, now: Instant) -> Vec<u32> {
        let (worker, slots) = (&self.workers[id.0], self.rules.slots);
        let (held, spare) = (worker.held.len(), self.queued_tasks(worker));
        // The queue is refilled in batches, when it is half empty.
        if worker.is_set_aside || worker.is_draining || held >= slots + spare.div_ceil(2) {
            return Vec::new();
        }
        let allowed =
            self.rules.max_running.map_or(usize::MAX, |most| most.saturating_sub(self.copies));
        let most = (slots + spare - held).min(allowed);

        let wanting = self.wanting.iter().copied();
        let mut tasks: Vec<_> =
            wanting.filter(|task| self.may_take(id, &self.open[task])).take(most).collect();
        if !self.is_in_doubt(id) && self.wanting.len() < MOST_WANTING {
            while let Some(task) = (tasks.len() < most).then(|| self.next_fresh()).flatten() {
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
        self.passes.0 == 0 && self.probes >= TRIAL && self.open.is_empty()
    }

    /// Returns how many hosts the sweep has work for.
    pub fn hosts_wanted(&self, now: Instant) -> usize {
        let super::Rules { slots, quorum, max_running, .. } = self.rules;
        let lacking = |task| self.open[task].wanted(quorum, false) - self.open[task].copies.len();
        let fresh = self.counts.left() as usize - self.open.len();
        let waiting = self.wanting.iter().map(lacking).sum::<usize>()
            + fresh * quorum
            + self.slow(now).count();
        let busy = self.workers.iter().filter(|worker| !worker.held.is_empty()).count();
        let fewest = if fresh > 0 { quorum } else { 1 };
        (busy + waiting.div_ceil(slots))
            .min(max_running.map_or(usize::MAX, |most| most.div_ceil(slots).max(quorum)))
            .max(fewest)
    }

    /// Returns the idle hosts that have nothing left to do, because they have already voted on every waiting task.
    pub fn spent(&self) -> impl Iterator<Item = &str> {
        let is_all_out =
            self.counts.left() as usize == self.open.len() || self.wanting.len() >= MOST_WANTING;
        let is_spent = move |&(id, worker): &(usize, &Worker)| {
            worker.held.is_empty()
                && self.wanting.iter().all(|task| self.open[task].has_vote_of(WorkerId(id)))
        };
        let workers =
            self.workers.iter().enumerate().filter(move |_| is_all_out && !self.wanting.is_empty());
        workers.filter(is_spent).map(|(_, worker)| worker.name.as_str())
    }

    /// Returns how many tasks a worker may queue beyond its slots.
    /// With `maxRunning` it may queue none, because every assigned task counts as running.
    fn queued_tasks(&self, worker: &Worker) -> usize {
        let pace = worker.pace.filter(|_| self.rules.max_running.is_none());
        let each = pace
            .map_or(0, |pace| (IN_HAND.as_micros() / pace.as_micros().max(1)).min(MOST_IN_HAND));
        self.rules.slots * usize::try_from(each).unwrap_or(0)
    }

    /// Whether the worker may run the task. A task returns to a host on which it has failed only if no other host is left to try.
    fn may_take(&self, id: WorkerId, open: &Open) -> bool {
        !open.has(id) && (!open.has_failed_on(id) || self.untried(open).next().is_none())
    }

    /// Returns the usable hosts that have neither failed the task nor returned a result for it.
    pub(super) fn untried<'a>(&'a self, open: &'a Open) -> impl Iterator<Item = &'a Worker> {
        let is_untried = |id| !open.has_failed_on(id) && !open.has_vote_of(id);
        let workers = self.workers.iter().enumerate();
        workers
            .filter(move |&(id, worker)| worker.is_usable() && is_untried(WorkerId(id)))
            .map(|(_, worker)| worker)
    }

    fn is_in_doubt(&self, id: WorkerId) -> bool {
        self.workers[id.0].streak >= MOST_DOUBTS
            && self.open.values().filter(|open| open.has_failed_on(id)).count() >= MOST_DOUBTS
    }

    fn next_fresh(&mut self) -> Option<u32> {
        let first_from =
            |from: usize| (from..self.fresh.len()).find(|&task| self.fresh.contains(task));
        self.cursor = first_from(self.cursor).unwrap_or(self.fresh.len());
        let mut task = Some(self.cursor).filter(|&task| task < self.fresh.len())?;
        if self.passes.0 == 0 && self.counts.failed as usize >= TRIAL {
            let stride = (self.fresh.len() - 1 - task) * (self.probes + 1) / TRIAL;
            task = first_from(task + stride).or(Some(task)).filter(|_| self.probes < TRIAL)?;
            self.probes += 1;
        }
        self.fresh.remove(task);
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
            (is_short && !self.wanting.contains(&task)).then_some((since, task))
        })
    }
}
