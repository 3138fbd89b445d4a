//! Where every task of a sweep stands, and what the hosts have shown of themselves.

mod assignment;
mod open;
mod outcomes;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use fixedbitset::FixedBitSet;
pub use outcomes::Try;

use self::open::Open;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// On each host.
    pub slots: usize,
    pub retries: usize,
    pub quorum: usize,
    pub max_running: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub total: u32,
    pub succeeded: u32,
    pub failed: u32,
}

impl Counts {
    pub fn left(self) -> u32 {
        self.total - self.succeeded - self.failed
    }
}

/// A desktop, over all the times that the sweep has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerId(usize);

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is independent of the others")]
struct Worker {
    name: String,
    /// Whether the sweep has it now. It may still be starting.
    is_in_crew: bool,
    is_set_aside: bool,
    is_outvoted: bool,
    is_draining: bool,
    /// In the order in which it runs them.
    held: Vec<u32>,
    /// Those that it has yet to be told to give up.
    abandoned: Vec<u32>,
    /// How long its tasks have lately taken, once one has succeeded.
    pace: Option<Duration>,
    /// Its failures since its last success, and how many of those tasks others have completed.
    streak: usize,
    refuted: usize,
}

pub struct TaskTracker {
    rules: Rules,
    counts: Counts,
    /// The tasks that have not begun.
    fresh: FixedBitSet,
    /// None before this is fresh.
    cursor: usize,
    open: BTreeMap<u32, Open>,
    /// The open tasks that have fewer copies than they want.
    wanting: BTreeSet<u32>,
    workers: Vec<Worker>,
    ids: HashMap<String, WorkerId>,
    /// How many copies all workers hold.
    copies: usize,
    /// How many runs have ended well, and their time in all.
    passes: (u32, Duration),
    /// The longest that a copy had run when it was lost, since the last of those.
    longest_lost: Duration,
    /// How many tasks have been taken out of their turn, in search of one that works.
    probes: usize,
    has_news: bool,
}

impl TaskTracker {
    /// `tasks` are the indices that are to run.
    pub fn new(rules: Rules, tasks: FixedBitSet) -> Self {
        let total = tasks.count_ones(..).try_into().unwrap_or(u32::MAX);
        let (cursor, open, wanting, workers, ids, copies, passes, longest_lost, probes, has_news) =
            Default::default();
        let counts = Counts { total, ..Counts::default() };
        Self {
            rules,
            counts,
            fresh: tasks,
            cursor,
            open,
            wanting,
            workers,
            ids,
            copies,
            passes,
            longest_lost,
            probes,
            has_news,
        }
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn worker(&mut self, name: &str) -> WorkerId {
        self.ids.get(name).copied().unwrap_or_else(|| {
            self.workers.push(Worker { name: name.to_owned(), ..Worker::default() });
            *self.ids.entry(name.to_owned()).or_insert(WorkerId(self.workers.len() - 1))
        })
    }

    /// The hosts that the sweep has now.
    pub fn set_hosts(&mut self, names: &[String]) {
        self.workers.iter_mut().for_each(|worker| worker.is_in_crew = false);
        for name in names {
            let id = self.worker(name);
            self.workers[id.0].is_in_crew = true;
        }
    }

    /// These hosts run the tasks that they have, and get no more.
    pub fn drain(&mut self, names: &[String]) {
        for worker in &mut self.workers {
            worker.is_draining = names.contains(&worker.name);
        }
    }

    /// Gives every host that is set aside another chance.
    pub fn clear_exclusions(&mut self) {
        for worker in &mut self.workers {
            (worker.is_set_aside, worker.refuted) = (false, 0);
        }
    }

    /// A worker is there, with these tasks from before and no others.
    pub fn join(&mut self, id: WorkerId, holding: &[u32], now: Instant) {
        self.leave(id, now);
        for &task in holding {
            if !self.is_unsettled(task) {
                self.workers[id.0].abandoned.push(task);
            } else if !self.workers[id.0].held.contains(&task) {
                self.assign(id, task, now);
            }
        }
    }

    /// Its tasks are anybody's again, and no worse off. Gives those that it was running.
    pub fn leave(&mut self, id: WorkerId, now: Instant) -> Vec<u32> {
        self.workers[id.0].abandoned.clear();
        let mut held = self.workers[id.0].held.clone();
        for &task in &held {
            if let Some(since) = self.release(id, task) {
                self.longest_lost = self.longest_lost.max(now.saturating_duration_since(since));
            }
        }
        held.truncate(self.rules.slots);
        held
    }

    /// Whether another worker may have something to do or to give up, since this was last asked.
    pub fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    pub fn take_abandoned(&mut self, id: WorkerId) -> Vec<u32> {
        std::mem::take(&mut self.workers[id.0].abandoned)
    }

    pub fn is_unsettled(&self, task: u32) -> bool {
        self.fresh.contains(task as usize) || self.open.contains_key(&task)
    }

    pub fn is_busy(&self, id: WorkerId) -> bool {
        !self.workers[id.0].held.is_empty()
    }

    pub fn set_aside(&self) -> impl Iterator<Item = &str> {
        self.workers.iter().filter(|worker| worker.is_set_aside).map(|worker| worker.name.as_str())
    }

    pub fn outvoted(&self) -> impl Iterator<Item = &str> {
        self.workers.iter().filter(|worker| worker.is_outvoted).map(|worker| worker.name.as_str())
    }

    /// How long a task is known to take. Tasks that are always lost before they end show a least length.
    pub fn task_length(&self) -> Duration {
        self.mean().unwrap_or_default().max(self.longest_lost)
    }

    /// On the hosts that it has.
    pub fn time_left(&self) -> Option<Duration> {
        let slots =
            self.workers.iter().filter(|worker| worker.is_usable()).count() * self.rules.slots;
        let slots = u32::try_from(slots.min(self.rules.max_running.unwrap_or(slots)))
            .ok()
            .filter(|&slots| slots > 0)?;
        self.time_on(slots)
    }

    /// On one host.
    pub fn work_left(&self) -> Option<Duration> {
        self.time_on(self.rules.slots.try_into().ok()?)
    }

    fn time_on(&self, slots: u32) -> Option<Duration> {
        let runs = self.counts.left().saturating_mul(self.rules.quorum.try_into().ok()?);
        self.mean()?.checked_mul(runs.div_ceil(slots))
    }

    fn mean(&self) -> Option<Duration> {
        self.passes.1.checked_div(self.passes.0)
    }

    fn assign(&mut self, id: WorkerId, task: u32, now: Instant) {
        self.edit(task, |open| open.copies.push((id, now)));
        self.workers[id.0].held.push(task);
        self.copies += 1;
    }

    /// Gives since when the worker has had it.
    fn release(&mut self, id: WorkerId, task: u32) -> Option<Instant> {
        let held = &mut self.workers[id.0].held;
        held.remove(held.iter().position(|&other| other == task)?);
        self.copies -= 1;
        self.edit(task, |open| {
            open.copies.extract_if(.., |copy| copy.0 == id).next().map(|copy| copy.1)
        })
    }

    /// Every change to a task that is not settled goes through here.
    fn edit<T>(&mut self, task: u32, change: impl FnOnce(&mut Open) -> T) -> T {
        self.fresh.remove(task as usize);
        let open = self.open.entry(task).or_default();
        let result = change(open);
        if open.copies.len() < open.wanted(self.rules.quorum, false) {
            self.has_news |= self.wanting.insert(task);
        } else {
            self.wanting.remove(&task);
        }
        result
    }
}

impl Worker {
    fn is_usable(&self) -> bool {
        self.is_in_crew && !self.is_set_aside && !self.is_draining
    }
}
