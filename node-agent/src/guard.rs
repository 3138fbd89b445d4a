//! The loop that protects the person at the desk. It needs nothing but the desktop.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gleaner_crds::{Handling, HostState, IdleHostSpec};
use gleaner_protocol::go;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::{error, info};

use crate::{
    allowance::Allowance,
    cgroup::Cgroup,
    job_pods::JobPods,
    metrics::Metrics,
    record::{Record, RecordFile},
    sensors::{self, Gauges, Readings, Sensed},
    settings::Settings,
    sleep::SleepOrder,
    stopwatch::Stopwatch,
    systemd, uptime,
    verdict::{History, Now, Reason, Treatment, Verdict, judge, stops_at_login},
};

/// The longest that jobs stay frozen while logind identifies a new session. It is too short for a job's other hosts to treat as a
/// pause.
const LOGIN_FREEZE_LIMIT: Duration = Duration::from_secs(1);

/// The cluster state that the guard needs.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterInput {
    pub spec: Arc<IdleHostSpec>,
    /// The job pods placed on this desktop, by UID.
    pub pods: BTreeMap<String, Allowance>,
    /// Whether the `IdleHost`'s status already says Asleep.
    pub is_known_asleep: bool,
}

/// What the guard has found, and has already acted on.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The spec on which the verdict was based.
    pub spec: Arc<IdleHostSpec>,
    pub reason: Reason,
    pub open_until: Option<Time>,
    pub pods: BTreeMap<String, Handling>,
    /// How long the last give-back took: the time from noticing a person until the jobs were frozen or gone.
    pub give_back: Option<Duration>,
    /// A counter that changes after each sleep.
    pub wakes: u32,
    pub declines_sleep: bool,
}

/// Reads the sensors, computes the verdict, and applies it to the job pods.
pub struct Guard {
    settings: Settings,
    root: Cgroup,
    record: RecordFile,
    spec: Arc<IdleHostSpec>,
    history: History,
    job_pods: JobPods,
    metrics: Arc<Metrics>,
    stopwatch: Option<Stopwatch>,
    /// The give-backs that are still being timed.
    timing: JoinSet<Duration>,
    give_back: Option<Duration>,
    sleep_order: SleepOrder,
}

impl Guard {
    pub fn new(root: Cgroup, settings: Settings, metrics: Arc<Metrics>) -> Self {
        let (record, Record { spec, frozen_since, job_pods }) = RecordFile::open(&settings.state);
        let history = History { frozen_since, ..History::default() };
        Self {
            job_pods: JobPods::resume(root.clone(), job_pods),
            settings,
            root,
            record,
            spec: Arc::new(spec),
            history,
            metrics,
            stopwatch: None,
            timing: JoinSet::new(),
            give_back: None,
            sleep_order: SleepOrder::default(),
        }
    }

    /// Runs until `cluster_inputs` closes, which means that the agent is shutting down. All jobs are then stopped, since no job
    /// may run without an agent.
    pub async fn run(
        mut self,
        mut cluster_inputs: watch::Receiver<Option<ClusterInput>>,
        reports: watch::Sender<Option<Report>>,
    ) {
        let (gauges, wanted_gauges) = watch::channel(Gauges::default());
        let (stay_awake, wanted_awake) = watch::channel(false);
        let (delay_for_vacate, wanted_vacate_delay) = watch::channel(false);
        let (delay_for_report, wanted_report_delay) = watch::channel(false);
        let new_sessions = Arc::new(Notify::new());
        let (sensed, mut readings) = watch::channel(None);
        // A job that an earlier agent froze stays frozen until this agent has itself seen a quiet period.
        let active_at = self.history.frozen_since.map(|_| uptime::now());
        tokio::spawn(sensors::run(
            self.settings.clone(),
            self.root.clone(),
            wanted_gauges,
            active_at,
            new_sessions.clone(),
            sensed,
        ));
        tokio::spawn(systemd::inhibit(systemd::NO_SLEEP, wanted_awake));
        tokio::spawn(systemd::inhibit(systemd::DELAY_FOR_VACATE, wanted_vacate_delay));
        tokio::spawn(systemd::inhibit(systemd::DELAY_FOR_REPORT, wanted_report_delay));

        loop {
            update(&gauges, self.spec.terms().map(Gauges::of).unwrap_or_default());
            let latest = readings.borrow_and_update().clone();
            let mut next_evaluation = None;
            if let Some(readings) = latest {
                let verdict = self.evaluate(&readings);
                let is_needed = self.job_pods.are_running() || self.spec.orders.keep_awake;
                update(&stay_awake, is_needed && !verdict.is_attended);
                if let Ok(readings) = &readings
                    && self.sleep_order.should_suspend(
                        &self.spec,
                        readings,
                        &verdict.reason,
                        uptime::now(),
                    )
                {
                    tokio::spawn(systemd::suspend());
                }
                next_evaluation = self.next_evaluation(&verdict);
                update(&delay_for_report, self.sleep_order.delays_sleep(&self.spec));
                update(&delay_for_vacate, self.job_pods.are_present());
                self.publish(verdict, &reports);
            }
            tokio::select! {
                biased;
                () = new_sessions.notified() => self.pause_during_login(&mut readings).await,
                Ok(()) = readings.changed() => {}
                changed = cluster_inputs.changed() => match changed {
                    Ok(()) => self.apply_cluster_input(cluster_inputs.borrow_and_update().clone()),
                    Err(_) => break,
                },
                () = self.job_pods.launcher_exit(), if next_evaluation.is_some() => {}
                Some(Ok(took)) = self.timing.join_next() => {
                    self.metrics.give_backs.observe(took.as_secs_f64());
                    self.give_back = Some(took);
                }
                () = self.metrics.ping.notified() => self.metrics.pong.notify_waiters(),
                () = sleep(next_evaluation.unwrap_or(Duration::MAX)) => {}
            }
        }
        self.job_pods.hold();
        self.save();
    }

    fn apply_cluster_input(&mut self, cluster_input: Option<ClusterInput>) {
        if let Some(ClusterInput { spec, pods, is_known_asleep }) = cluster_input {
            self.spec = spec;
            self.sleep_order.is_known_asleep = is_known_asleep;
            self.sleep_order.has_job_pods = !pods.is_empty();
            self.job_pods.set_placed(pods);
        }
    }

    /// Freezes the jobs until logind says whether a new session is a person's. Logind is busiest during a login, and takes tens
    /// of milliseconds to answer. If the session is only cron's, the jobs lose no more than that time.
    async fn pause_during_login(
        &mut self,
        readings: &mut watch::Receiver<Option<Sensed<Readings>>>,
    ) {
        if self.spec.terms().is_some_and(stops_at_login) {
            self.stopwatch = Stopwatch::start(self.job_pods.running());
            self.job_pods.freeze();
            timeout(LOGIN_FREEZE_LIMIT, readings.changed()).await.ok();
        }
    }

    /// Computes the verdict, and applies it to the job pods.
    fn evaluate(&mut self, readings: &Sensed<Readings>) -> Verdict {
        let stopwatch = self.stopwatch.take().or_else(|| Stopwatch::start(self.job_pods.running()));
        let now = Now { uptime: uptime::now(), time: Timestamp::now() };
        let verdict = judge(readings, &self.spec, self.history, now);
        self.history = verdict.history;
        match verdict.treatment {
            Treatment::Vacate => self.job_pods.vacate(verdict.reason.vacating()),
            Treatment::Freeze => self.job_pods.pause(),
            Treatment::Tolerate => self.job_pods.remove_unfit(),
            Treatment::Admit => {
                self.job_pods.adopt_new_pods();
                self.job_pods.remove_unfit();
            }
        }
        if verdict.treatment >= Treatment::Freeze && verdict.reason.state() == HostState::InUse {
            self.timing.extend(stopwatch.map(|it| it.stop(verdict.treatment)));
        }
        // The record is saved before any job runs or any weight is lowered, so that a restarted agent can undo both.
        if self.save() && verdict.treatment <= Treatment::Tolerate {
            self.job_pods.let_run();
        }
        verdict
    }

    fn next_evaluation(&self, verdict: &Verdict) -> Option<Duration> {
        let arrival =
            self.job_pods.next_arrival_check().filter(|_| verdict.treatment == Treatment::Admit);
        let upkeep =
            self.job_pods.need_upkeep().then(|| self.job_pods.next_go().unwrap_or(go::INTERVAL));
        let delays = [verdict.review_in, arrival, upkeep, self.sleep_order.review_in()];
        delays.into_iter().flatten().min()
    }

    fn publish(&self, verdict: Verdict, reports: &watch::Sender<Option<Report>>) {
        let (reason, treatment) = (self.sleep_order.report(verdict.reason), verdict.treatment);
        let mut pods = self.job_pods.handlings();
        pods.retain(|_, handling| (*handling, treatment) != (Handling::RunsOn, Treatment::Admit));
        let opening = self.spec.opening_at(Timestamp::now());
        let open_until = opening.and_then(|opening| opening.until.clone());
        self.metrics.jobs.set(self.job_pods.count().try_into().unwrap_or(0));
        self.metrics.can_tell.set((reason.state() != HostState::Unknown).into());
        let (spec, give_back) = (self.spec.clone(), self.give_back);
        let report = Report {
            spec,
            reason: reason.clone(),
            open_until,
            pods,
            give_back,
            wakes: self.sleep_order.wakes,
            declines_sleep: self.sleep_order.declines,
        };
        if update(reports, Some(report)) {
            info!(verdict = ?reason, jobs = ?treatment);
        }
    }

    fn save(&mut self) -> bool {
        let job_pods = self.job_pods.handover();
        let frozen_since = self.history.frozen_since.filter(|_| self.job_pods.are_present());
        let saved = self.record.save(&self.spec, frozen_since, job_pods);
        saved
            .inspect_err(|cause| error!(%cause, "cannot save the agent's state, so no job may run"))
            .is_ok()
    }
}

/// Sends `value` only if it differs from the channel's current value. Returns whether it did.
pub fn update<T: PartialEq>(channel: &watch::Sender<T>, value: T) -> bool {
    let differs = *channel.borrow() != value;
    if differs {
        channel.send_replace(value);
    }
    differs
}
