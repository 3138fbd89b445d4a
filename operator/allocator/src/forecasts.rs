//! The learned history of the desktops and the jobs. It is updated from each snapshot, and saved in the store.

use std::sync::Arc;

use foldhash::HashSet;
use gleaner_common::settings::Settings;
use gleaner_forecast::{History, Runs};
use gleaner_planner::Usage;
use gleaner_units::{Duration, Hazard, Instant};
use serde::{Deserialize, Serialize};

use crate::{host_view::HostView, request::Request};

/// The most bytes a second that are written to the store, on average.
const WRITE_RATE: usize = 10_000;
const COPY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Forecasts {
    pub history: History,
    runs: Runs,
    /// The time of the next write, and the earliest time to which an event may bring that write forward.
    #[serde(skip)]
    due: Option<(Instant, Instant)>,
    /// A copy of the history for other tasks to read, and when it is next replaced if no desktop is taken before then.
    #[serde(skip)]
    pub(crate) copy: (Arc<History>, Option<Instant>),
}

/// A job that has run to its own end.
pub struct FinishedRun {
    pub namespace: String,
    pub walltime: Duration,
    pub ran: Duration,
}

impl Forecasts {
    /// Records the current state of each desktop in the history.
    pub fn observe(&mut self, desktops: &[HostView], settings: &Settings, now: Instant) {
        self.history.advance(now, settings.time_zone.offset(now));
        let is_taken = self.history.observe_all(desktops.iter().map(HostView::observation));
        let names: HashSet<_> = desktops.iter().map(HostView::name).collect();
        self.history.retain_desktops(|name| names.contains(name));
        if is_taken {
            self.store_soon();
        }
        if is_taken || self.copy.1 <= Some(now) {
            self.copy = (Arc::new(self.history.clone()), Some(now + COPY_INTERVAL));
        }
    }

    pub fn record_run(&mut self, run: &FinishedRun) {
        self.runs.record(&run.namespace, run.walltime, run.ran);
        self.store_soon();
    }

    /// Predicts how much of its walltime a cluster will use. A standing cluster holds its hosts until its end.
    pub(crate) fn usage(&self, request: Request<'_>) -> Usage {
        let namespace = request.job().map_or("", |_| request.namespace());
        self.runs.usage(namespace, request.demand.walltime.0)
    }

    /// Returns the serialized forecasts if a write is due, and schedules the next write.
    pub fn take_due(&mut self, now: Instant) -> Option<Vec<u8>> {
        if self.next_write().is_some_and(|due| now < due) {
            return None;
        }
        let text = serde_json::to_vec(self).ok()?;
        let soonest = now + Duration::from_secs((1 + text.len() / WRITE_RATE) as u64);
        self.due = Some((now.next(Hazard::STEP).max(soonest), soonest));
        Some(text)
    }

    pub fn next_write(&self) -> Option<Instant> {
        self.due.map(|(due, _)| due)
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
}
