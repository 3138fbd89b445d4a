//! Tracks the state of a sweep's tasks, and the reliability of its hosts.

mod assignment;
mod open;
mod outcomes;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use fixedbitset::FixedBitSet;
pub use outcomes::Try;

use self::open::OpenTask;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// How many tasks each host runs at once.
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

/// Identifies a desktop. The id stays the same if the sweep loses the desktop and gets it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerId(usize);

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is independent of the others")]
struct Worker {
    name: String,
    /// Whether the sweep currently has this host. The host may still be starting.
    is_in_grant: bool,
    is_excluded: bool,
    is_outvoted: bool,
    is_draining: bool,
    /// The assigned tasks, in the order in which the worker runs them.
    held: Vec<u32>,
    /// The tasks that the worker has yet to be told to stop.
    abandoned: Vec<u32>,
    /// The recent duration of the worker's tasks. It is None until a task has succeeded.
    recent_duration: Option<Duration>,
    /// The number of failures since the worker's last success.
    failure_streak: usize,
    /// How many of those failed tasks have since succeeded on another host.
    refuted: usize,
}

pub struct TaskTracker {
    rules: Rules,
    counts: Counts,
    /// The tasks that have not begun.
    unstarted: FixedBitSet,
    /// Every task below this index has begun.
    cursor: usize,
    /// The tasks that have begun and are not settled.
    open: BTreeMap<u32, OpenTask>,
    /// The open tasks that have fewer copies than they need.
    needing_copies: BTreeSet<u32>,
    workers: Vec<Worker>,
    ids: HashMap<String, WorkerId>,
    /// How many copies all workers hold.
    copies: usize,
    /// The number of successful runs, and their total duration.
    successes: (u32, Duration),
    /// The longest time that a copy had run before its host was lost, since the last successful run.
    longest_lost: Duration,
    /// How many tasks have been sampled out of order, in search of a task that succeeds.
    probes: usize,
    has_changed: bool,
}

impl TaskTracker {
    /// `tasks` are the indices that are to run.
    pub fn new(rules: Rules, tasks: FixedBitSet) -> Self {
        let total = tasks.count_ones(..).try_into().unwrap_or(u32::MAX);
        let (
            cursor,
            open,
            needing_copies,
            workers,
            ids,
            copies,
            successes,
            longest_lost,
            probes,
            has_changed,
        ) = Default::default();
        let counts = Counts { total, ..Counts::default() };
        Self {
            rules,
            counts,
            unstarted: tasks,
            cursor,
            open,
            needing_copies,
            workers,
            ids,
            copies,
            successes,
            longest_lost,
            probes,
            has_changed,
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

    /// Sets the hosts that the sweep currently has.
    pub fn set_hosts(&mut self, names: &[String]) {
        self.workers.iter_mut().for_each(|worker| worker.is_in_grant = false);
        for name in names {
            let id = self.worker(name);
            self.workers[id.0].is_in_grant = true;
        }
    }

    /// Sets the draining hosts, which finish their assigned tasks and get no more.
    pub fn drain(&mut self, names: &[String]) {
        for worker in &mut self.workers {
            worker.is_draining = names.contains(&worker.name);
        }
    }

    /// Gives every excluded host another chance.
    pub fn clear_exclusions(&mut self) {
        for worker in &mut self.workers {
            (worker.is_excluded, worker.refuted) = (false, 0);
        }
    }

    /// Records that a worker has connected, and that it holds exactly these tasks from an earlier connection.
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

    /// Releases a worker's tasks for reassignment, without counting a failure. Returns the tasks that the worker was running.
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

    /// Whether any worker may have tasks to start or to stop since the last call.
    pub fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub fn take_abandoned(&mut self, id: WorkerId) -> Vec<u32> {
        std::mem::take(&mut self.workers[id.0].abandoned)
    }

    pub fn is_unsettled(&self, task: u32) -> bool {
        self.unstarted.contains(task as usize) || self.open.contains_key(&task)
    }

    pub fn is_busy(&self, id: WorkerId) -> bool {
        !self.workers[id.0].held.is_empty()
    }

    pub fn set_aside(&self) -> impl Iterator<Item = &str> {
        self.workers.iter().filter(|worker| worker.is_excluded).map(|worker| worker.name.as_str())
    }

    pub fn outvoted(&self) -> impl Iterator<Item = &str> {
        self.workers.iter().filter(|worker| worker.is_outvoted).map(|worker| worker.name.as_str())
    }

    /// Estimates a task's duration. If runs are lost before they end, their running time is a lower bound.
    pub fn task_length(&self) -> Duration {
        self.mean().unwrap_or_default().max(self.longest_lost)
    }

    /// Estimates the remaining time on the sweep's current hosts.
    pub fn time_left(&self) -> Option<Duration> {
        let slots =
            self.workers.iter().filter(|worker| worker.is_usable()).count() * self.rules.slots;
        let slots = u32::try_from(slots.min(self.rules.max_running.unwrap_or(slots)))
            .ok()
            .filter(|&slots| slots > 0)?;
        self.time_on(slots)
    }

    /// Estimates the remaining time on a single host.
    pub fn work_left(&self) -> Option<Duration> {
        self.time_on(self.rules.slots.try_into().ok()?)
    }

    fn time_on(&self, slots: u32) -> Option<Duration> {
        let runs = self.counts.left().saturating_mul(self.rules.quorum.try_into().ok()?);
        self.mean()?.checked_mul(runs.div_ceil(slots))
    }

    fn mean(&self) -> Option<Duration> {
        self.successes.1.checked_div(self.successes.0)
    }

    fn assign(&mut self, id: WorkerId, task: u32, now: Instant) {
        self.edit(task, |open| open.copies.push((id, now)));
        self.workers[id.0].held.push(task);
        self.copies += 1;
    }

    /// Takes a task from a worker, and returns when the task was assigned.
    fn release(&mut self, id: WorkerId, task: u32) -> Option<Instant> {
        let held = &mut self.workers[id.0].held;
        held.remove(held.iter().position(|&other| other == task)?);
        self.copies -= 1;
        self.edit(task, |open| {
            open.copies.extract_if(.., |copy| copy.0 == id).next().map(|copy| copy.1)
        })
    }

    /// Every change to an unsettled task goes through this function, which keeps `needing_copies` up to date.
    fn edit<T>(&mut self, task: u32, change: impl FnOnce(&mut OpenTask) -> T) -> T {
        self.unstarted.remove(task as usize);
        let open = self.open.entry(task).or_default();
        let result = change(open);
        if open.copies.len() < open.wanted(self.rules.quorum, false) {
            self.has_changed |= self.needing_copies.insert(task);
        } else {
            self.needing_copies.remove(&task);
        }
        result
    }
}

impl Worker {
    fn is_usable(&self) -> bool {
        self.is_in_grant && !self.is_excluded && !self.is_draining
    }
}
