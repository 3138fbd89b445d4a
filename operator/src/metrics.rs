//! The operator's metrics and probes. Every label has a fixed set of values.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use gleaner_common::clock;
use gleaner_controllers::allocation::cycle_timer::CycleTimer;
use gleaner_crds::{HarvestJob, HostState, JobPhase};
use gleaner_dashboard::{Sleep, service::Dashboard};
use gleaner_informers::informers::Informers;
use gleaner_ledger::Ledger;
use gleaner_store::Store;
use gleaner_telemetry::{Endpoint, GIVE_BACK_BOUNDS};
use gleaner_units::Instant;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::ConstCounter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::{Registry, Unit},
};
use tokio::time::{sleep, timeout};

const STORE_CHECK: Duration = Duration::from_mins(1);
const STORE_LIMIT: Duration = Duration::from_secs(3);

pub struct Metrics {
    pub give_backs: Histogram,
    pub cycles: Arc<CycleTimer>,
    store_works: Gauge,
    /// Set once this operator is the leader and has started all of its parts.
    pub sources: OnceLock<Sources>,
}

pub struct Sources {
    pub informers: Arc<Informers>,
    pub ledger: Arc<Ledger>,
    pub dashboard: Arc<Dashboard>,
    pub store: Store,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            give_backs: Histogram::new(GIVE_BACK_BOUNDS),
            cycles: Arc::default(),
            store_works: Gauge::default(),
            sources: OnceLock::new(),
        }
    }

    pub async fn check_store(self: Arc<Self>, store: Store) -> anyhow::Result<()> {
        loop {
            self.store_works
                .set(matches!(timeout(STORE_CHECK, store.probe()).await, Ok(Ok(()))).into());
            sleep(STORE_CHECK).await;
        }
    }

    pub async fn answer(self: Arc<Self>, endpoint: Endpoint) -> Result<String, &'static str> {
        match (endpoint, self.sources.get()) {
            (Endpoint::IsAlive, _) if self.cycles.is_stuck() => Err("the allocator is stuck"),
            (Endpoint::IsAlive, _) => Ok("alive".to_owned()),
            (_, None) => Err("it does not lead, or has not read the cluster and the store yet"),
            (Endpoint::IsReady, Some(_)) => Ok("ready".to_owned()),
            (Endpoint::Metrics, Some(sources)) => {
                let (mut all, mut text) = (Registry::with_prefix("gleaner"), String::new());
                for (name, help, histogram) in [
                    (
                        "give_back",
                        "The time from an agent's noticing a user until the jobs were frozen or gone",
                        &self.give_backs,
                    ),
                    ("cycle", "The duration of the allocator's cycles", &self.cycles.seconds),
                ] {
                    all.register_with_unit(name, help, Unit::Seconds, histogram.clone());
                }
                let help = "Whether the last check could write and read the store";
                all.register("store_works", help, self.store_works.clone());
                sources.count_objects(&mut all);
                sources.count_sleep(&mut all);
                sources.measure_store(&mut all).await;
                encode(&mut text, &all).map(|()| text).map_err(|_| "cannot write the metrics")
            }
        }
    }
}

impl Sources {
    fn count_objects(&self, all: &mut Registry) {
        use HostState::{Asleep, Closed, Idle, InUse, Offline, Unknown};
        use JobPhase::{
            Cancelled, Failed, Paused, Pending, Running, Starting, Succeeded, Suspended,
        };
        let (hosts, jobs, clusters) =
            (self.informers.hosts.all(), self.informers.all_jobs(), self.informers.clusters.all());
        let states = [Idle, InUse, Closed, Asleep, Offline, Unknown];
        let by_state = count_by_kind("state", &states, || hosts.iter().map(|it| it.state()));
        all.register("desktops", "Desktops by state", by_state);
        let phases = [Pending, Starting, Running, Paused, Suspended, Succeeded, Failed, Cancelled];
        let by_phase = count_by_kind("phase", &phases, || jobs.iter().map(|it| it.phase()));
        all.register("jobs", "HarvestJobs by phase", by_phase);
        let granted: std::collections::HashSet<_> =
            clusters.iter().filter_map(|it| it.grant()).flat_map(|it| &it.host_names).collect();
        let help = "Desktops that a job or a reservation holds";
        all.register("granted_desktops", help, ConstGauge::new(granted.len() as u64));
        let late = jobs.iter().map(|job| lateness(job, clock::now())).max().unwrap_or(0);
        let help = "The longest that a job waits past its planned start, or for a first answer";
        all.register_with_unit("queue_overdue", help, Unit::Seconds, ConstGauge::new(late));
    }

    fn count_sleep(&self, all: &mut Registry) {
        let Sleep { slept, woken } = self.dashboard.sleep();
        for (name, help, seconds) in [
            ("slept_host", "The time that desktops have slept", slept),
            ("woken_host", "The time that jobs have held desktops that were woken", woken),
        ] {
            all.register_with_unit(name, help, Unit::Seconds, ConstCounter::new(seconds));
        }
        let hosts = self.informers.hosts.all();
        let unwakeable =
            hosts.iter().filter_map(|it| it.status.as_ref()?.assessment.failed_wakes).count();
        let help = "Desktops whose last wake-up failed";
        all.register("unwakeable_desktops", help, ConstGauge::new(unwakeable as u64));
    }

    async fn measure_store(&self, all: &mut Registry) {
        if let Some(Ok(disk)) = self.store.directory().map(rustix::fs::statvfs) {
            for (name, help, blocks) in [
                ("store_size", "The size of the store's volume", disk.f_blocks),
                ("store_free", "The free space on the store's volume", disk.f_bavail),
            ] {
                let bytes = ConstGauge::new(blocks * disk.f_frsize);
                all.register_with_unit(name, help, Unit::Bytes, bytes);
            }
        }
        if let Ok(Ok(totals)) = timeout(STORE_LIMIT, self.ledger.totals()).await {
            let kept: f64 = totals.iter().map(|it| it.cpu_hours).sum();
            let lost = totals.iter().map(|it| it.lost_cpu_hours).sum();
            for (name, help, hours) in [
                ("harvested_cpu", "Work that was kept", kept),
                ("lost_cpu", "Work that was lost to interruptions", lost),
            ] {
                all.register_with_unit(
                    name,
                    help,
                    Unit::Seconds,
                    ConstCounter::new(hours * 3600.0),
                );
            }
        }
    }
}

/// Counts the items of each kind. Every one of `kinds` gets a series, even if its count is 0.
fn count_by_kind<K: std::fmt::Debug + PartialEq, I: Iterator<Item = K>>(
    label: &'static str,
    kinds: &[K],
    seen: impl Fn() -> I,
) -> Family<[(&'static str, String); 1], Gauge> {
    let family = Family::<_, Gauge>::default();
    for kind in kinds {
        let count = seen().filter(|it| it == kind).count();
        family.get_or_create(&[(label, format!("{kind:?}"))]).set(count.try_into().unwrap_or(0));
    }
    family
}

/// Returns how many seconds a job is overdue.
/// A job with no planned start counts only if it has no status yet, or its reason is `Queued`.
fn lateness(job: &HarvestJob, now: Instant) -> u64 {
    let due = match &job.status {
        None => &job.metadata.creation_timestamp,
        Some(status) if status.phase != JobPhase::Pending => &None,
        Some(status)
            if status.summary.reason == gleaner_crds::names::QUEUED
                && status.estimate.planned_start.is_none() =>
        {
            if status.eligible_time.is_some() {
                &status.eligible_time
            } else {
                &job.metadata.creation_timestamp
            }
        }
        Some(status) => &status.estimate.planned_start,
    };
    due.as_ref().map_or(0, |due| now.since(clock::instant(due)).as_secs())
}

#[cfg(test)]
mod tests {
    use gleaner_controllers::allocation::cycle_timer::LONGEST_CYCLE;
    use serde_json::{from_value, json};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_is_not_ready_before_it_leads_and_not_alive_once_a_cycle_is_stuck() {
        let metrics = Arc::new(Metrics::new());
        let is_alive_after = async |time| {
            sleep(time).await;
            metrics.clone().answer(Endpoint::IsAlive).await.is_ok()
        };
        assert!(metrics.clone().answer(Endpoint::IsReady).await.is_err());
        assert!(metrics.cycles.time(is_alive_after(LONGEST_CYCLE / 2)).await);
        assert!(!metrics.cycles.time(is_alive_after(LONGEST_CYCLE * 2)).await);
        assert!(is_alive_after(LONGEST_CYCLE * 2).await);
    }

    #[test]
    fn a_job_is_late_past_its_planned_start_or_with_no_answer() {
        let time = |second| clock::time(Instant::from_unix(second));
        let cases = [
            ("Pending", "Queued", None, 100),
            ("Pending", "Queued", Some(70), 30),
            ("Pending", "Queued", Some(170), 0),
            ("Pending", "NeverFits", None, 0),
            ("Running", "Started", None, 0),
        ];
        for (phase, reason, start, expected) in cases {
            let status = json!({
                "phase": phase, "reason": reason, "plannedStart": start.map(time),
                "attempts": 0, "interruptions": 0, "failures": 0, "refusals": 0,
            });
            let job = json!({"metadata": {"creationTimestamp": time(0)}, "spec": {"image": "i", "command": ["c"]}, "status": status});
            assert_eq!(
                lateness(&from_value(job).unwrap(), Instant::from_unix(100)),
                expected,
                "{reason}"
            );
        }
    }
}
