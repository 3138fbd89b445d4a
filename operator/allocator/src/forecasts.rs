//! The learned history of the desktops and the jobs. It is updated from each snapshot, and saved in the store.

use anyhow::Context;
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use gleaner_common::settings::Settings;
use gleaner_crds::{HostState, VirtualCluster};
use gleaner_forecast::{History, Runs};
use gleaner_planner::Usage;
use gleaner_protocol::api::{HostOutlook, Hosts};
use gleaner_store::Store;
use gleaner_units::{Duration, Hazard, Instant, Percent};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::host_view::HostView;

/// The most bytes a second that are written to the store, on average.
const WRITE_RATE: usize = 10_000;
const HOUR: Duration = Duration::from_hours(1);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Forecasts {
    pub history: History,
    runs: Runs,
    /// The time of the next write, and the earliest time to which an event may bring that write forward.
    #[serde(skip)]
    due: Option<(Instant, Instant)>,
}

impl Forecasts {
    pub async fn load(store: &Store) -> anyhow::Result<Self> {
        let Some(stored) = store.history().await.context("cannot read the stored history")? else {
            return Ok(Self::default());
        };
        match serde_json::from_slice(&stored) {
            Ok(forecasts) => Ok(forecasts),
            Err(cause) => {
                warn!(%cause, "the stored history is damaged; it is set aside, and learning begins anew");
                store.set_history_aside().await.context("cannot set the history aside")?;
                Ok(Self::default())
            }
        }
    }

    /// Records the current state of each desktop in the history.
    pub fn observe(&mut self, desktops: &[HostView], settings: &Settings, now: Instant) {
        self.history.advance(now, settings.time_zone.offset(now));
        let seen =
            desktops.iter().map(|desktop| (desktop.name(), &*desktop.room, desktop.presence()));
        let is_taken = self.history.observe_all(seen);
        let names: HashSet<_> = desktops.iter().map(HostView::name).collect();
        self.history.retain_desktops(|name| names.contains(name));
        if is_taken {
            self.store_soon();
        }
    }

    pub fn record_run(&mut self, namespace: &str, walltime: Duration, ran: Duration) {
        self.runs.record(namespace, walltime, ran);
        self.store_soon();
    }

    /// Predicts how much of its walltime a cluster will use. A standing cluster holds its hosts until its end.
    pub fn usage(&self, cluster: &VirtualCluster) -> Usage {
        let namespace = cluster.spec.job.as_ref().and(cluster.metadata.namespace.as_deref());
        self.runs.usage(namespace.unwrap_or_default(), cluster.spec.demand.walltime.0)
    }

    /// Returns the serialized forecasts if a write is due, and schedules the next write.
    pub fn take_due(&mut self, now: Instant) -> Option<Bytes> {
        if self.next_write().is_some_and(|due| now < due) {
            return None;
        }
        let text = serde_json::to_vec(self).ok()?;
        let soonest = now + Duration::from_secs((1 + text.len() / WRITE_RATE) as u64);
        self.due = Some((now.next(Hazard::STEP).max(soonest), soonest));
        Some(text.into())
    }

    pub fn next_write(&self) -> Option<Instant> {
        self.due.map(|(due, _)| due)
    }

    pub fn hosts(&self, desktops: &[HostView], now: Instant) -> Hosts {
        let risks: HashMap<_, _> = self.history.risks(HOUR).collect();
        let outlook = |desktop: &HostView| {
            let (state, reason) = desktop.state();
            let closes =
                desktop.offer.window_from(now).is_some_and(|window| window.until < now + HOUR);
            let risk = if closes { Some(Percent::ALL) } else { risks.get(desktop.name()).copied() };
            HostOutlook {
                name: desktop.name().to_owned(),
                room: desktop.room.to_string(),
                state: format!("{state:?}"),
                reason: reason.to_owned(),
                cpus: desktop.offer.capacity.get("cpu").map_or(0, |cpu| cpu.whole()),
                stays_free: risk.filter(|_| state == HostState::Idle).map(|risk| {
                    Percent::from_fraction(1.0 - risk.as_fraction()).rounded().to_string()
                }),
            }
        };
        Hosts {
            is_learning: !self.history.has_enough_data(),
            hosts: desktops.iter().map(outlook).collect(),
        }
    }

    fn store_soon(&mut self) {
        self.due = self.due.map(|(_, soonest)| (soonest, soonest));
    }
}

#[cfg(test)]
mod tests {
    use gleaner_common::settings::Settings;
    use serde_json::json;

    use super::*;
    use crate::host_view::tests::desktop;

    fn at(second: i64) -> Instant {
        Instant::from_unix(second)
    }

    fn in_state(state: &str) -> [HostView; 1] {
        [desktop("a", |_, host| host["status"]["state"] = json!(state))]
    }

    #[test]
    fn the_history_is_stored_soon_after_an_interruption_and_otherwise_each_quarter_of_an_hour() {
        let mut forecasts = Forecasts::default();
        let mut is_stored = |state, second| {
            forecasts.observe(&in_state(state), &Settings::for_tests(), at(second));
            forecasts.take_due(at(second)).is_some()
        };
        let steps = [
            ("Idle", 0),
            ("Idle", 899),
            ("Idle", 900),
            ("Closed", 910),
            ("InUse", 920),
            ("Idle", 930),
            ("Offline", 940),
        ];
        assert_eq!(
            steps.map(|(state, second)| is_stored(state, second)),
            [true, false, true, false, false, false, true]
        );
    }

    #[test]
    fn an_orderly_shutdown_takes_a_desktop() {
        let closing = desktop("a", |_, host| {
            (host["status"]["state"], host["status"]["reason"]) =
                (json!("Closed"), json!("ShuttingDown"));
        });
        let mut forecasts = Forecasts::default();
        forecasts.observe(&in_state("Idle"), &Settings::for_tests(), at(0));
        forecasts.observe(&[closing], &Settings::for_tests(), at(600));
        forecasts.observe(&in_state("Offline"), &Settings::for_tests(), at(640));
        assert!(json!(forecasts)["history"]["desktops"]["a"]["tally"][0].as_f64() > Some(0.0));
    }

    #[test]
    fn a_history_of_the_first_format_is_read() {
        let week = json!(vec![[1.0, 9.0]; 168]);
        let room =
            json!({"week": week, "hour": [0, 1], "off": week, "rush": [1, 1], "hoursEmpty": 0});
        let desktop = json!({"room": "r", "tally": [1, 2], "hoursOff": 9.5, "hoursAway": 0});
        let history = json!({
            "rooms": {"r": room}, "desktops": {"a": desktop}, "spell": [1, 1], "hoursWatched": 30, "countedUntil": [60, 0],
        });
        let Forecasts { history, .. } = serde_json::from_value(
            json!({"history": history, "runs": {"namespaces": {}, "recorded": 0}}),
        )
        .unwrap();
        assert!(history.has_enough_data() && history.is_often_off("a"));
    }

    #[test]
    fn only_an_idle_desktop_that_stays_open_has_a_chance_of_staying_free() {
        let chance = |state, second| {
            let mut forecasts = Forecasts::default();
            forecasts.observe(&in_state(state), &Settings::for_tests(), at(second));
            forecasts.hosts(&in_state(state), at(second)).hosts.remove(0).stays_free
        };
        let chances = [chance("Idle", 100), chance("Idle", 3601), chance("InUse", 100)];
        assert_eq!(chances, [Some("100%".into()), Some("0%".into()), None]);
    }

    #[tokio::test]
    async fn a_damaged_history_is_set_aside() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::in_directory(directory.path()).await;
        store.keep_history("{".into()).await.unwrap();
        assert!(Forecasts::load(&store).await.unwrap().history.is_empty());
        assert_eq!(std::fs::read(directory.path().join("history.unreadable")).unwrap(), b"{");
    }
}
