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
    bedtime::Bedtime,
    cgroup::Cgroup,
    guests::Guests,
    record::{Record, RecordFile},
    sensors::{self, Gauges, Readings, Sensed},
    settings::Settings,
    stopwatch::Stopwatch,
    systemd, uptime,
    verdict::{History, Now, Reason, Treatment, Verdict, judge, minds_a_login},
    vitals::Vitals,
};

/// Too short for the other hosts of a job to take it for a pause.
const FLINCH_LIMIT: Duration = Duration::from_secs(1);

/// What the guard is told of the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Briefing {
    pub spec: Arc<IdleHostSpec>,
    /// The job pods placed on this desktop, by UID.
    pub pods: BTreeMap<String, Allowance>,
    /// Whether the status says so.
    pub is_known_asleep: bool,
}

/// What the guard has found, and has already acted on.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The spec that it went by.
    pub spec: Arc<IdleHostSpec>,
    pub reason: Reason,
    pub open_until: Option<Time>,
    pub pods: BTreeMap<String, Handling>,
    /// How long the last one took.
    pub give_back: Option<Duration>,
    /// It changes after each sleep.
    pub wakes: u32,
    pub declines_sleep: bool,
}

pub struct Guard {
    settings: Settings,
    root: Cgroup,
    record: RecordFile,
    spec: Arc<IdleHostSpec>,
    history: History,
    guests: Guests,
    vitals: Arc<Vitals>,
    stopwatch: Option<Stopwatch>,
    /// The give-backs that are being timed, and the last one's time.
    timing: JoinSet<Duration>,
    give_back: Option<Duration>,
    bedtime: Bedtime,
}

impl Guard {
    pub fn new(root: Cgroup, settings: Settings, vitals: Arc<Vitals>) -> Self {
        let (record, Record { spec, frozen_since, guests }) = RecordFile::open(&settings.state);
        let history = History { frozen_since, ..History::default() };
        let (guests, spec) = (Guests::resume(root.clone(), guests), Arc::new(spec));
        let (stopwatch, timing, give_back) = (None, JoinSet::new(), None);
        Self {
            settings,
            root,
            record,
            spec,
            history,
            guests,
            vitals,
            stopwatch,
            timing,
            give_back,
            bedtime: Bedtime::default(),
        }
    }

    /// When the briefings end the agent is leaving, and no job may run unwatched.
    pub async fn run(
        mut self,
        mut briefings: watch::Receiver<Option<Briefing>>,
        reports: watch::Sender<Option<Report>>,
    ) {
        let (gauges, wanted_gauges) = watch::channel(Gauges::default());
        let (stay_awake, wanted_awake) = watch::channel(false);
        let (give_notice, wanted_notice) = watch::channel(false);
        let (say_goodnight, wanted_goodnight) = watch::channel(false);
        let newcomers = Arc::new(Notify::new());
        let (sensed, mut readings) = watch::channel(None);
        // A job found frozen stays so until this agent has seen the desk quiet for itself.
        let active_at = self.history.frozen_since.map(|_| uptime::now());
        tokio::spawn(sensors::run(
            self.settings.clone(),
            self.root.clone(),
            wanted_gauges,
            active_at,
            newcomers.clone(),
            sensed,
        ));
        tokio::spawn(systemd::inhibit(systemd::NO_SLEEP, wanted_awake));
        tokio::spawn(systemd::inhibit(systemd::NOTICE, wanted_notice));
        tokio::spawn(systemd::inhibit(systemd::GOODNIGHT, wanted_goodnight));

        loop {
            update(&gauges, self.spec.terms().map(Gauges::of).unwrap_or_default());
            let latest = readings.borrow_and_update().clone();
            let mut next_look = None;
            if let Some(readings) = latest {
                let verdict = self.look(&readings);
                let is_needed = self.guests.are_running() || self.spec.orders.keep_awake;
                update(&stay_awake, is_needed && !verdict.is_attended);
                if let Ok(readings) = &readings
                    && self.bedtime.has_come(&self.spec, readings, &verdict.reason, uptime::now())
                {
                    tokio::spawn(systemd::suspend());
                }
                next_look = self.next_look(&verdict);
                update(&say_goodnight, self.bedtime.delays_sleep(&self.spec));
                update(&give_notice, self.guests.are_present());
                self.publish(verdict, &reports);
            }
            tokio::select! {
                biased;
                () = newcomers.notified() => self.flinch(&mut readings).await,
                Ok(()) = readings.changed() => {}
                briefed = briefings.changed() => match briefed {
                    Ok(()) => self.take(briefings.borrow_and_update().clone()),
                    Err(_) => break,
                },
                () = self.guests.departure(), if next_look.is_some() => {}
                Some(Ok(took)) = self.timing.join_next() => {
                    self.vitals.give_backs.observe(took.as_secs_f64());
                    self.give_back = Some(took);
                }
                () = self.vitals.call.notified() => self.vitals.answer.notify_waiters(),
                () = sleep(next_look.unwrap_or(Duration::MAX)) => {}
            }
        }
        self.guests.hold();
        self.save();
    }

    fn take(&mut self, briefing: Option<Briefing>) {
        if let Some(Briefing { spec, pods, is_known_asleep }) = briefing {
            self.spec = spec;
            (self.bedtime.is_known_asleep, self.bedtime.has_guests) =
                (is_known_asleep, !pods.is_empty());
            self.guests.expect(pods);
        }
    }

    /// Logind is at its busiest during a login, and takes tens of milliseconds to
    /// say who it is. Jobs stand still meanwhile, and lose only that if it is cron.
    async fn flinch(&mut self, readings: &mut watch::Receiver<Option<Sensed<Readings>>>) {
        if self.spec.terms().is_some_and(minds_a_login) {
            self.stopwatch = Stopwatch::start(self.guests.running());
            self.guests.freeze();
            timeout(FLINCH_LIMIT, readings.changed()).await.ok();
        }
    }

    /// Judges, and acts.
    fn look(&mut self, readings: &Sensed<Readings>) -> Verdict {
        let stopwatch = self.stopwatch.take().or_else(|| Stopwatch::start(self.guests.running()));
        let now = Now { uptime: uptime::now(), time: Timestamp::now() };
        let verdict = judge(readings, &self.spec, self.history, now);
        self.history = verdict.history;
        match verdict.treatment {
            Treatment::Vacate => self.guests.vacate(verdict.reason.vacating()),
            Treatment::Freeze => self.guests.pause(),
            Treatment::Tolerate => self.guests.take_stock(),
            Treatment::Admit => {
                self.guests.receive_arrivals();
                self.guests.take_stock();
            }
        }
        if verdict.treatment >= Treatment::Freeze && verdict.reason.state() == HostState::InUse {
            self.timing.extend(stopwatch.map(|it| it.stop(verdict.treatment)));
        }
        // Nothing is let run or changed before a successor could find and undo it.
        if self.save() && verdict.treatment <= Treatment::Tolerate {
            self.guests.let_run();
        }
        verdict
    }

    fn next_look(&self, verdict: &Verdict) -> Option<Duration> {
        let arrival =
            self.guests.next_arrival_check().filter(|_| verdict.treatment == Treatment::Admit);
        let upkeep =
            self.guests.need_upkeep().then(|| self.guests.next_go().unwrap_or(go::INTERVAL));
        [verdict.review_in, arrival, upkeep, self.bedtime.review_in()].into_iter().flatten().min()
    }

    fn publish(&self, verdict: Verdict, reports: &watch::Sender<Option<Report>>) {
        let (reason, treatment) = (self.bedtime.report(verdict.reason), verdict.treatment);
        let mut pods = self.guests.handlings();
        pods.retain(|_, handling| (*handling, treatment) != (Handling::RunsOn, Treatment::Admit));
        let opening = self.spec.opening_at(Timestamp::now());
        let open_until = opening.and_then(|opening| opening.until.clone());
        self.vitals.jobs.set(self.guests.count().try_into().unwrap_or(0));
        self.vitals.can_tell.set((reason.state() != HostState::Unknown).into());
        let (spec, give_back) = (self.spec.clone(), self.give_back);
        let report = Report {
            spec,
            reason: reason.clone(),
            open_until,
            pods,
            give_back,
            wakes: self.bedtime.wakes,
            declines_sleep: self.bedtime.declines,
        };
        if update(reports, Some(report)) {
            info!(verdict = ?reason, jobs = ?treatment);
        }
    }

    fn save(&mut self) -> bool {
        let guests = self.guests.handover();
        let frozen_since = self.history.frozen_since.filter(|_| self.guests.are_present());
        let saved = self.record.save(&self.spec, frozen_since, guests);
        saved.inspect_err(|cause| error!(%cause, "cannot save the agent's record")).is_ok()
    }
}

/// Tells the receivers only of a change, and says whether there was one.
pub fn update<T: PartialEq>(channel: &watch::Sender<T>, value: T) -> bool {
    let differs = *channel.borrow() != value;
    if differs {
        channel.send_replace(value);
    }
    differs
}
