//! A live sweep: its task tracker, and the results that are waiting to be stored.
//!
//! The tracker is ahead of the store by at most one write. A result is acknowledged only after it is stored, so a new operator
//! that reads the store loses nothing that was acknowledged.

mod session;
mod storing;

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use gleaner_crds::HarvestJob;
use gleaner_files::{Bundle, FileFilter, Name, Parcel, Tree};
use gleaner_protocol::tasks::{Failure, Report, Task, log_name};
use gleaner_store::{
    Store, SweepPlan,
    files::{Artifact, Error, Files, NamespaceStore, Results},
};
use gleaner_sweep::{
    Counts, Rules, RunRecord, TaskOutcome, TaskTracker, Try, WorkerId, fingerprint,
};
use kube::ResourceExt;
pub use session::serve;
use tokio::sync::{Notify, watch};

/// How long a new operator waits for a sweep's hosts to report their running tasks, before it assigns any tasks.
const RECONNECT_WAIT: Duration = Duration::from_secs(5);

/// Assigns one sweep's tasks to its hosts, and stores their results.
pub struct Dispatch {
    pub plan: SweepPlan,
    pub results: Results,
    job_uid: String,
    namespace_store: Arc<NamespaceStore>,
    /// The files that the tasks' parameter values name.
    cases: Tree,
    /// Whether what a task prints is part of what a quorum must agree on.
    compares_logs: bool,
    state: Mutex<State>,
    stored: watch::Sender<Stored>,
    /// Notifies the sessions that there may be new work for their workers.
    work_changed: watch::Sender<()>,
    has_unstored: Notify,
}

struct State {
    tracker: TaskTracker,
    unstored: Batch,
    /// How many task runs have been recorded, whether stored yet or not.
    runs: u64,
    /// Keyed by the attempt's serial.
    connections: HashMap<u32, HostConnection>,
    /// The attempts that began under an earlier operator and have not reconnected, and the deadline for them to do so.
    awaited: (Vec<u32>, Instant),
    first_failure: Option<(u32, Failure)>,
    is_closed: bool,
}

/// One attempt's connection.
#[derive(Default)]
struct HostConnection {
    /// The number of the latest connection. Earlier connections get no more tasks.
    connection: u64,
    idle_since: Option<Instant>,
    /// The tasks that the host was running when its connection was last lost.
    last_running: Vec<u32>,
}

#[derive(Default)]
struct Batch {
    parcels: Vec<u8>,
    tasks: Option<Range<u32>>,
    large: Tree,
}

/// The part of the tracker's state that has been stored.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    runs: u64,
    pub counts: Counts,
    /// Why results cannot be stored, and whether that error is transient.
    pub fault: Option<(String, bool)>,
}

/// A snapshot of a live sweep.
#[derive(Clone, Debug, Default)]
pub struct DispatchStatus {
    pub stored: Stored,
    /// Whether all that the tracker knows is stored.
    pub is_stored: bool,
    /// Whether every task of a representative sample has failed.
    pub is_hopeless: bool,
    pub first_failure: Option<(u32, Failure)>,
    /// The variables of the first task that failed, as `NAME=VALUE`.
    pub failed_case: Vec<String>,
    pub hosts_wanted: usize,
    pub task_length: Duration,
    pub time_left: Option<Duration>,
    pub work_left: Option<Duration>,
    pub set_aside: Vec<String>,
    pub outvoted: Vec<String>,
    /// The hosts that have already run every task that is waiting.
    pub spent: Vec<String>,
    /// The attempts that began under an earlier operator, and have not connected for tasks since.
    pub unheard: Vec<u32>,
    /// For how long each attempt has had nothing to do.
    pub idle: HashMap<u32, Duration>,
}

impl Dispatch {
    /// Rebuilds the sweep's state from the store. Returns `None` if the sweep has no plan yet.
    pub(super) async fn load(
        store: &Store,
        files: &Files,
        job: &HarvestJob,
    ) -> Result<Option<Arc<Self>>, Error> {
        let job_uid = job.uid().unwrap_or_default();
        let Some(plan) = store.sweep_plan(&job_uid).await? else { return Ok(None) };
        let namespace_store = files.namespace_store(&job.namespace().unwrap_or_default()).await?;
        let results = Results::new(namespace_store.clone(), plan.folder.clone());
        let (mut tracker, mut first_failure) =
            (TaskTracker::new(rules(job), plan.task_set()), None);
        let replay = |Parcel(task, run_record, _): Parcel<RunRecord>| {
            tracker.replay(task, &run_record);
            if let TaskOutcome::Failed(failure) = run_record.0 {
                first_failure.get_or_insert((task, failure));
            }
        };
        results.scan(0..u32::MAX, replay).await?;

        let exclude = job.spec.files.outputs.as_ref().map_or(&[][..], |outputs| &outputs.exclude);
        let awaited = job
            .status
            .as_ref()
            .map(|status| status.sweep.host_attempts.clone())
            .unwrap_or_default();
        let (unstored, runs, connections, is_closed, work_changed, has_unstored) =
            Default::default();
        let dispatch = Arc::new(Self {
            cases: namespace_store
                .artifact(&job_uid, Artifact::Cases)
                .await
                .unwrap_or_default()
                .tree,
            compares_logs: FileFilter::new(&[], exclude)
                .is_ok_and(|chooser| chooser.takes(&log_name(), true)),
            stored: watch::Sender::new(Stored { counts: tracker.counts(), ..Stored::default() }),
            state: Mutex::new(State {
                tracker,
                unstored,
                runs,
                connections,
                awaited: (awaited, Instant::now() + RECONNECT_WAIT),
                first_failure,
                is_closed,
            }),
            plan,
            results,
            job_uid,
            namespace_store,
            work_changed,
            has_unstored,
        });
        Ok(Some(dispatch))
    }

    /// Tells the tracker the sweep's current `hosts`, and returns a snapshot. `attempts` are the serials of those hosts'
    /// attempts.
    pub fn status(&self, hosts: &[String], attempts: &[u32]) -> DispatchStatus {
        let (state, stored) = (&mut *self.state(), self.stored.borrow().clone());
        state.tracker.set_hosts(hosts);
        state.connections.retain(|serial, _| {
            attempts.contains(serial) || attempts.iter().all(|other| other < serial)
        });
        let (tracker, names) = (&state.tracker, |names: &mut dyn Iterator<Item = &str>| {
            names.map(str::to_owned).collect()
        });
        DispatchStatus {
            is_stored: stored.runs == state.runs,
            stored,
            is_hopeless: tracker.is_hopeless(),
            first_failure: state.first_failure,
            failed_case: state.first_failure.map_or_else(Vec::new, |(task, _)| {
                let values = self.plan.grid.names().zip(self.plan.grid.values(task));
                values.map(|(name, value)| format!("{name}={value}")).collect()
            }),
            unheard: state.awaited.0.clone(),
            hosts_wanted: tracker.hosts_wanted(Instant::now()),
            task_length: tracker.task_length(),
            time_left: tracker.time_left(),
            work_left: tracker.work_left(),
            set_aside: names(&mut tracker.set_aside()),
            outvoted: names(&mut tracker.outvoted()),
            spent: names(&mut tracker.spent()),
            idle: state
                .connections
                .iter()
                .filter_map(|(&serial, entry)| Some((serial, entry.idle_since?.elapsed())))
                .collect(),
        }
    }

    /// Makes the sweep fail, because its further results could not be stored.
    pub(super) fn give_up(&self, cause: &Error) {
        self.stored.send_modify(|stored| stored.fault = Some((cause.to_string(), false)));
    }

    /// Replaces the set of draining hosts, which get no more tasks.
    pub fn drain(&self, hosts: &[String]) {
        self.state().tracker.drain(hosts);
    }

    pub fn clear_exclusions(&self) {
        self.state().tracker.clear_exclusions();
    }

    /// Blames the tasks that an attempt was running when its whole container was killed, since one of them caused the kill.
    pub fn blame(&self, (host, serial): (&str, u32), failure: Failure) {
        let state = &mut *self.state();
        let worker = state.tracker.worker(host);
        let mut tasks = state.tracker.leave(worker, Instant::now());
        tasks.extend(state.connections.remove(&serial).unwrap_or_default().last_running);
        for task in tasks {
            if let Some(outcome) = state.tracker.blame(worker, task, failure) {
                self.record(
                    state,
                    &Parcel(task, RunRecord(outcome, host.to_owned(), 0), Bundle::default()),
                    &Tree::default(),
                );
            }
        }
        self.work_changed.send_replace(());
    }

    /// Writes `results.csv`, and returns the number of tasks that have a result.
    pub async fn write_results_csv(&self) -> Result<u32, Error> {
        self.results.write_results_csv(&self.plan.grid, &self.plan.tasks).await
    }

    /// Stops storing results.
    pub(super) fn close(&self) {
        self.state().is_closed = true;
        self.has_unstored.notify_one();
    }

    fn task(&self, index: u32) -> Task {
        let values = self.plan.grid.values(index);
        let case = |path: &String| {
            let name = Name::new(path).ok()?;
            self.cases.get(&name).cloned().map(|entry| (name, entry))
        };
        Task {
            index,
            files: self.plan.grid.files_among(&values).filter_map(case).collect(),
            values,
        }
    }

    fn receive_reports(
        &self,
        state: &mut State,
        (worker, host, serial): (WorkerId, &str, u32),
        report: Report,
    ) {
        let Report { number, task, time, failure, small, large } = report;
        let log = log_name();
        let compared = small
            .0
            .iter()
            .chain(large.iter())
            .filter(|(name, _)| self.compares_logs || **name != log);
        let result = failure.map_or_else(|| Ok(fingerprint(compared)), Err);
        let run = Try { task, id: u64::from(serial) << 32 | u64::from(number), time, result };
        let Some(outcome) = state.tracker.report(worker, run) else { return };
        let (small, large) = if outcome.is_final() { (small, large) } else { Default::default() };
        let run_record =
            RunRecord(outcome, host.to_owned(), time.as_millis().try_into().unwrap_or(u32::MAX));
        self.record(state, &Parcel(task, run_record, small), &large);
    }

    fn record(&self, state: &mut State, parcel: &Parcel<RunRecord>, large: &Tree) {
        let (Parcel(task, RunRecord(outcome, ..), _), batch) = (parcel, &mut state.unstored);
        parcel.append_to(&mut batch.parcels);
        let tasks = batch.tasks.take().unwrap_or(*task..*task);
        batch.tasks = Some(tasks.start.min(*task)..tasks.end.max(task + 1));
        for (name, entry) in large.iter() {
            if let Ok(name) = Name::new(task.to_string()).and_then(|folder| folder.join(name)) {
                batch.large.insert(name, entry.clone());
            }
        }
        if let TaskOutcome::Failed(failure) = outcome {
            state.first_failure.get_or_insert((*task, *failure));
        }
        state.runs += 1;
        self.has_unstored.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn rules(job: &HarvestJob) -> Rules {
    let sweep = job.spec.sweep.as_ref();
    Rules {
        slots: crate::slots::slots(&job.spec) as usize,
        retries: job.spec.retries as usize,
        quorum: sweep.and_then(|sweep| sweep.quorum).unwrap_or(1) as usize,
        max_running: sweep.and_then(|sweep| sweep.max_running).map(|most| most as usize),
    }
}
