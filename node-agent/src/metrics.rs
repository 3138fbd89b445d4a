//! The agent's metrics and health probes. The metrics reveal when somebody used the desktop, so reading them needs a token.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use gleaner_telemetry::{Endpoint, GIVE_BACK_BOUNDS};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, gauge::Gauge, histogram::Histogram},
    registry::{Registry, Unit},
};
use tokio::{sync::Notify, time::timeout};

/// How long the liveness probe waits for the guard. A healthy guard never blocks this long.
const GUARD_LIMIT: Duration = Duration::from_secs(5);

pub struct Metrics {
    pub jobs: Gauge,
    pub can_tell: Gauge,
    pub give_backs: Histogram,
    pub failed_reports: Counter,
    /// Whether the caches of the node's objects have been filled.
    pub has_synced: AtomicBool,
    /// The liveness probe notifies `ping`, and the guard answers on `pong`.
    pub ping: Notify,
    pub pong: Notify,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            jobs: Gauge::default(),
            can_tell: Gauge::default(),
            give_backs: Histogram::new(GIVE_BACK_BOUNDS),
            failed_reports: Counter::default(),
            has_synced: AtomicBool::new(false),
            ping: Notify::new(),
            pong: Notify::new(),
        }
    }

    pub async fn respond(self: Arc<Self>, endpoint: Endpoint) -> Result<String, &'static str> {
        match endpoint {
            Endpoint::Metrics => self.metrics(),
            Endpoint::IsReady if self.has_synced.load(Relaxed) => Ok("ready".to_owned()),
            Endpoint::IsReady => Err("the agent has not heard from the API server yet"),
            Endpoint::IsAlive => {
                let answer = self.pong.notified();
                self.ping.notify_one();
                let answered = timeout(GUARD_LIMIT, answer).await;
                answered.map(|()| "alive".to_owned()).map_err(|_| "the guard does not answer")
            }
        }
    }

    fn metrics(&self) -> Result<String, &'static str> {
        let (mut all, mut text) = (Registry::with_prefix("gleaner_agent"), String::new());
        all.register("jobs", "Job pods on the desktop", self.jobs.clone());
        let help = "Whether the agent can tell if somebody is using the desktop";
        all.register("can_tell", help, self.can_tell.clone());
        let help = "Failed writes to the API server";
        all.register("failed_reports", help, self.failed_reports.clone());
        let help = "Time from noticing a person until the jobs were frozen or killed";
        all.register_with_unit("give_back", help, Unit::Seconds, self.give_backs.clone());
        encode(&mut text, &all).map(|()| text).map_err(|_| "cannot write the metrics")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_is_alive_only_while_the_guard_answers_and_ready_only_once_briefed() {
        let metrics = Arc::new(Metrics::new());
        let guard = async {
            metrics.ping.notified().await;
            metrics.pong.notify_waiters();
        };
        assert!(tokio::join!(metrics.clone().respond(Endpoint::IsAlive), guard).0.is_ok());
        assert!(metrics.clone().respond(Endpoint::IsAlive).await.is_err());
        assert!(metrics.clone().respond(Endpoint::IsReady).await.is_err());
        metrics.has_synced.store(true, Relaxed);
        assert!(metrics.respond(Endpoint::IsReady).await.is_ok());
    }
}
